"""Everything about an imputation model that is settled before the first draw."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svymi.arrays import Floats, Ints, Mask
from svymi.data.columns import Column
from svymi.imputation.constraints import Constraint, Equation
from svymi.imputation.encoders import Transformed
from svymi.imputation.features import Layout
from svymi.imputation.gates import Gate
from svymi.imputation.mixed.hierarchy import Hierarchy
from svymi.imputation.models.contract import ColumnModel, Shift
from svymi.imputation.models.hazard import HazardModel
from svymi.imputation.models.nested import NestedModel
from svymi.imputation.predictors import Groups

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
        share_imputed: That of the column's values which it draws, or of a column which it guides.
    """

    model: ColumnModel
    layout: Layout
    units: Mask
    learns_from_imputed: bool
    share_imputed: float

    @property
    def can_redraw(self) -> bool:
        return type(self.model).redraw is not ColumnModel.redraw

    @cached_property
    def period(self) -> int:
        """Every how many sweeps the model reads its rows."""
        longest = LEAST_SPACING if self.can_redraw else 1
        return int(np.clip(SHARE_FOR_FULL_EFFORT / max(self.share_imputed, 1e-9), 1, longest))

    def seconds_per_sweep(self, rows: int) -> float:
        """A rough figure, to decide whether workers are worth having."""
        equations = len(getattr(self.model, "regressions", range(20)))
        update = 4e-9 * self.layout.width * rows + equations * (8e-4 + 4e-8 * rows)
        return update / self.period + 4e-4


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
        predictors: The columns whose association with it the model keeps.
        partners: Those that nearly repeat it, and are missing with it.
        outcomes: Those whose likelihood weights its draws, instead of predicting it.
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

    @property
    def restrained(self) -> frozenset[str]:
        """The predictors that a model which draws it has only in shrunken terms."""
        return frozenset().union(
            *(
                each.model.shrunk_columns(each.layout)
                for each in self.conditionals
                if isinstance(each.model, NestedModel) and each.units.any()
            )
        )

    def rows_of(self, units: Ints) -> tuple[Ints, Ints]:
        """The rows of some units, and for each its place in `units`."""
        return (units, np.arange(len(units))) if self.groups is None else self.groups.members(units)


def reachable(names: Iterable[str], neighbours: Callable[[str], set[str]]) -> set[str]:
    found = set(names)
    while more := set().union(*map(neighbours, found)) - found:
        found |= more
    return found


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

    @property
    def runs_callers_code(self) -> bool:
        """Whether a column's model, or a function in one of its terms, is the caller's own."""
        return any(
            not isinstance(each.model, NestedModel | HazardModel)
            or any(
                isinstance(encoder, Transformed) and encoder.factor.expression.uses_callers_code
                for encoder in each.layout.encoders
            )
            for each in self._conditionals(self.targets)
        )

    def kept(self, names: Collection[str]) -> set[Conditional]:
        """The models whose matrices stay in memory between sweeps: all, or else the busiest."""
        models = sorted(self._conditionals(names), key=lambda each: each.period)
        features = np.cumsum([each.layout.width * len(self.rows) for each in models])
        fitting = models[: np.searchsorted(features, MOST_FEATURES_KEPT, "right")]
        return {each for each in fitting if len(fitting) == len(models) or each.period == 1}

    def tied_to(self, names: Collection[str]) -> set[str]:
        """With the columns that cannot keep their values while these move."""
        followers = defaultdict[str, set[str]](set)
        # A partner that stood still would fix the column's differences between the chains for good.
        for name, target in self.targets.items():
            followers[name] |= target.partners
        for name, gate in self.gates.items():
            for source in gate.columns:
                followers[source].add(name)
        for constraint in self.constraints:
            for name in constraint.columns:
                followers[name].update(constraint.columns)
        tied = reachable(names, lambda name: followers[name].intersection(self.filled))
        return tied.union(*map(self.outcomes, tied))

    def outcomes(self, name: str) -> tuple[str, ...]:
        return self.targets[name].outcomes if name in self.targets else ()

    def seconds_per_sweep(self, names: Collection[str]) -> float:
        return sum(each.seconds_per_sweep(len(self.rows)) for each in self._conditionals(names))

    def _conditionals(self, names: Collection[str]) -> list[Conditional]:
        return [c for n, target in self.targets.items() if n in names for c in target.conditionals]
