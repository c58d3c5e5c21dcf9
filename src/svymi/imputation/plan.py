"""Everything about an imputation model that is settled before the first draw."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svymi.arrays import Floats, Ints, Mask
from svymi.data.columns import Column
from svymi.imputation.constraints import Constraint, Equation
from svymi.imputation.features import Groups, Layout
from svymi.imputation.gates import Gate
from svymi.imputation.mixed.hierarchy import Hierarchy
from svymi.imputation.models.contract import ColumnModel, Shift

# Sweeps between two imputations. Every parameter is drawn again within them.
LEAST_SPACING = 5
# What a model gets wrong, or leaves undrawn, matters in proportion to the share that it imputes.
# Below this share it gets less room for terms, and its parameters are drawn less often.
SHARE_FOR_FULL_EFFORT = 0.2
MOST_FEATURES_KEPT = 150_000_000


@dataclass(frozen=True, eq=False)
class Conditional:
    """One model of a column, and the missing units that it draws.

    Attributes:
        units: A mask over the target's `units`.
        learns_from_imputed: It lacks a column on which being observed may depend, so the observed
            rows alone are a selected sample.
    """

    model: ColumnModel
    layout: Layout
    units: Mask
    learns_from_imputed: bool


@dataclass(frozen=True, eq=False)
class Target:
    """A column with a model: it is incomplete, or its likelihood guides one that is.

    Attributes:
        missing: The rows whose cells are imputed.
        groups: If the column has one value in each cluster, the clusters. They are then its units.
        hierarchy: The nesting of its units.
        units: Those with no observed value: rows, or clusters.
        conditionals: The first has all its predictors. Each other lacks the columns that nearly
            repeat it, and serves the units where those are missing too.
        predictors: The columns whose association with it the model keeps, unshrunk.
        partners: Those that nearly repeat it, and are missing with it.
        outcomes: Those whose likelihood weights its draws, instead of predicting it.
        share_imputed: Its own, or that of a column which it guides.
    """

    name: str
    missing: Ints
    groups: Groups | None
    hierarchy: Hierarchy
    units: Ints
    conditionals: Sequence[Conditional]
    predictors: frozenset[str]
    partners: frozenset[str]
    outcomes: tuple[str, ...]
    share_imputed: float

    @property
    def can_redraw(self) -> bool:
        return type(self.conditionals[0].model).redraw is not ColumnModel.redraw

    def rows_of(self, units: Ints) -> tuple[Ints, Ints]:
        """The rows of some units, and for each its place in `units`."""
        return (units, np.arange(len(units))) if self.groups is None else self.groups.members(units)


def by_unit(groups: Groups | None, values: Floats) -> Floats:
    """A column's value in each unit, from any of its rows that has one."""
    if groups is None:
        return values
    found, known = np.full(len(groups.sizes), np.nan), ~np.isnan(values)
    found[groups.of_row[known]] = values[known]
    return found


@dataclass(frozen=True, eq=False)
class Plan:
    """Arrays here cover only the modelled rows, whose positions in the frame are `rows`.

    Attributes:
        missing: For each imputed or computed column, the rows whose cells it fills.
        targets: In the order in which a sweep visits them.
        categories: The columns that predict with an effect for each of their values.
        background: The imputations of the columns that are not drawn again, if this is a redraw.
        scenarios: Each gives a set of imputations, with these columns' values shifted.
    """

    rows: Ints
    columns: Mapping[str, Column]
    hierarchy: Hierarchy
    missing: Mapping[str, Ints]
    targets: Mapping[str, Target]
    gates: Mapping[str, Gate]
    equations: Mapping[str, Equation]
    constraints: Sequence[Constraint]
    categories: frozenset[str]
    background: Mapping[str, tuple[Ints, Floats]]
    scenarios: Sequence[Mapping[str, Shift]] = ({},)

    @cached_property
    def observed(self) -> dict[str, Floats]:
        return {name: column.values for name, column in self.columns.items()}

    @cached_property
    def filled(self) -> list[str]:
        """The columns that get imputations."""
        return [
            n
            for n in (*self.targets, *self.equations)
            if len(self.missing[n]) and n not in self.background
        ]

    @cached_property
    def periods(self) -> dict[str, int]:
        """Every how many sweeps each model's parameters are drawn."""
        return {
            name: int(
                np.clip(SHARE_FOR_FULL_EFFORT / max(target.share_imputed, 1e-9), 1, LEAST_SPACING)
            )
            if target.can_redraw
            else 1
            for name, target in self.targets.items()
        }

    @cached_property
    def kept(self) -> set[str]:
        """The models whose matrices stay in memory between sweeps: the most used that fit."""
        names = sorted(self.targets, key=self.periods.__getitem__)
        room = (
            np.cumsum([self._width(name) * len(self.rows) for name in names]) <= MOST_FEATURES_KEPT
        )
        return {name for name, fits in zip(names, room, strict=True) if fits}

    def seconds_per_sweep(self, names: Collection[str]) -> float:
        """A rough figure, to decide whether workers are worth having."""

        def seconds(name: str) -> float:
            equations = sum(
                len(getattr(each.model, "regressions", range(20)))
                for each in self.targets[name].conditionals
            )
            return 2e-9 * self._width(name) * len(self.rows) + equations * (
                4e-4 + 2e-8 * len(self.rows)
            )

        return sum(
            seconds(name) / self.periods[name] + 2e-4 for name in self.targets if name in names
        )

    def _width(self, name: str) -> int:
        return sum(each.layout.width for each in self.targets[name].conditionals)
