"""Which model each column gets, and in which order a sweep visits them."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import TypeVar

import numpy as np

from svymi.arrays import Ints, Mask
from svymi.data.columns import Column
from svymi.data.completed import CompletedData
from svymi.design.contract import Sample
from svymi.imputation.compatibility import informing_outcomes
from svymi.imputation.constraints import Constraint, read_bounds
from svymi.imputation.features import Layout
from svymi.imputation.model_data import ModelData
from svymi.imputation.models.build import build_model
from svymi.imputation.models.contract import ColumnModel
from svymi.imputation.models.hazard import HazardModel
from svymi.imputation.models.learner import as_column_model
from svymi.imputation.models.term_choice import OptionalTerms
from svymi.imputation.plan import Conditional, Plan, Target, by_unit, reachable
from svymi.imputation.predictors import Groups
from svymi.imputation.selection import LEAST_SHARED_GAPS, choose_predictors, find_partners
from svymi.imputation.shifts import read_shifts
from svymi.imputation.specification import Specification
from svymi.parallel import in_threads, one_blas_thread, progress_bar

Choice = TypeVar("Choice")
# For each equation of the model, over a whole run.
SECONDS_A_ROW = 2e-5


def make_plan(
    data: CompletedData,
    sample: Sample,
    specification: Specification,
    redrawn: Collection[str] | None = None,
    n_jobs: int | None = 1,
) -> Plan:
    """With `redrawn`, the other columns keep the imputations that `data` has for them."""
    with one_blas_thread():
        plan = _Planner(ModelData(data, sample, specification, redrawn), n_jobs).plan()
    return replace(plan, scenarios=[read_shifts(plan, specification, {})])


def rough_seconds(columns: Iterable[Column], rows: int) -> float:
    """What a run on these incomplete columns will take. About a fifth of that is planning."""
    return SECONDS_A_ROW * rows * sum(max(len(column.labels) - 1, 1) for column in columns)


class _Planner:
    """`outcomes` has, for each drawn column, those whose likelihood guides its draws."""

    def __init__(self, data: ModelData, n_jobs: int | None) -> None:
        self.data, self.specification, self._n_jobs = data, data.specification, n_jobs
        self.outcomes = self._outcomes()
        needed = {*data.drawn}.union(*self.outcomes.values())
        self.modelled = [n for n in (*self.specification.columns, *data.hazards) if n in needed]

    def plan(self) -> Plan:
        data, predictors = self.data, self._predictors()
        partners = self._for_each(
            self.modelled,
            lambda name: find_partners(data, name, predictors[name], self.modelled),
            "Finding near copies",
        )
        for name, found in partners.items():
            for other in found:
                partners[other].add(name)
        order = self._order(partners)

        def target(name: str) -> Target:
            rest = order[order.index(name) :]
            later = [n for n in rest if n in partners[name] and n in predictors[name]]
            return self._target(name, predictors[name], partners[name], later)

        targets = self._for_each(order, target, "Choosing terms")
        for equation in data.equations.values():
            equation.solve_for(order, data.columns)
        constraints: list[Constraint] = [
            *read_bounds(self.specification, data.columns),
            *data.equations.values(),
        ]
        return Plan(
            data.rows,
            data.columns,
            data.hierarchy,
            data.missing,
            targets,
            data.gates,
            data.equations,
            constraints,
            frozenset(name for name, each in data.terms.encoders.items() if each.is_category),
            data.background,
        )

    def _for_each(
        self, names: list[str], choose: Callable[[str], Choice], description: str
    ) -> dict[str, Choice]:
        """In threads, since the choices share their encoders, and are mostly matrix products."""
        seconds = rough_seconds((self.data.columns[name] for name in names), len(self.data.rows))
        found = in_threads(choose, names, self._n_jobs, seconds / 5)
        return dict(zip(names, progress_bar(description, len(names), "column", found), strict=True))

    def _outcomes(self) -> dict[str, tuple[str, ...]]:
        data, specification = self.data, self.specification
        skewed = [name for name in specification.columns if data.terms.encoders[name].is_skewed]
        inputs = {name: equation.columns for name, equation in data.equations.items()}
        found = informing_outcomes(specification.analyses, data.drawn, skewed, inputs)
        return {
            name: tuple(
                outcome
                for outcome in outcomes
                if data.levels.get(outcome) is None and outcome not in data.follow_ups(name)
            )
            for name, outcomes in found.items()
            if data.has_built_in_model(name)
        }

    def _guided_by(self, outcome: str) -> list[str]:
        return [name for name, outcomes in self.outcomes.items() if outcome in outcomes]

    def _predictors(self) -> dict[str, list[str]]:
        data, specification = self.data, self.specification
        predictors = self._for_each(
            [name for name in self.modelled if name not in data.hazards],
            lambda name: choose_predictors(data, name, self.outcomes.get(name, ())),
            "Choosing predictors",
        )
        for key in data.hazards.keys() & self.modelled:
            # A hazard has all that its covariates are conditioned on, so that they make one model.
            wanted = set(specification.declared_columns)
            for name in self._guided_by(key):
                wanted |= {name, *predictors.get(name, ())}
            wanted -= set(data.follow_ups(key))
            predictors[key] = [name for name in specification.columns if name in wanted]
        return predictors

    def _order(self, partners: Mapping[str, set[str]]) -> list[str]:
        """The least missing first, but a gate before its follow-ups, and partners side by side."""
        names: dict[str, None] = {}
        gates, missing = self.data.gates, self.data.missing

        def visit(name: str) -> None:
            if name not in names:
                for gate in gates[name].columns if name in gates else ():
                    if gate in partners:
                        visit(gate)
                names[name] = None

        # A shift reaches only those partners that are drawn after its column.
        by_gaps = sorted(
            self.modelled,
            key=lambda name: (self.specification.rule(name).shift is None, len(missing[name])),
        )
        for name in by_gaps:
            family = reachable([name], partners.__getitem__)
            for member in filter(family.__contains__, by_gaps):
                visit(member)
        return list(names)

    def _target(
        self, name: str, predictors: list[str], partners: set[str], later_partners: list[str]
    ) -> Target:
        data, outcomes = self.data, self.outcomes.get(name, ())
        groups, hierarchy = data.units(name)
        missing = units = data.missing[name][: 0 if name in data.background else None]
        if groups is not None:
            empty = np.isnan(by_unit(groups, data.columns[name].values))
            units = np.unique(groups.of_row[missing])
            units = units[empty[units]]
        patterns = list(self._patterns(groups, units, later_partners))
        rest = ~np.any([np.zeros(len(units), bool), *(served for _, served in patterns)], axis=0)
        conditionals = [self._conditional(name, predictors, rest, has_all=True)]
        for lacking, served in patterns:
            fewer = [other for other in predictors if other not in lacking]
            conditionals.append(self._conditional(name, fewer, served, has_all=False))
        held = frozenset([*predictors, *outcomes]).union(*map(data.follow_ups, (name, *outcomes)))
        return Target(
            name,
            missing,
            groups,
            hierarchy,
            units,
            conditionals,
            held,
            frozenset(partners),
            outcomes,
        )

    def _conditional(
        self, name: str, predictors: list[str], units: Mask, has_all: bool
    ) -> Conditional:
        own = self.data.share_imputed(name) * units.sum() / max(len(units), 1)
        guided = self._guided_by(name) if has_all else []
        share = max([own, *map(self.data.share_imputed, guided)])
        learns_from_imputed = not has_all or bool(self.outcomes.get(name))
        return Conditional(*self._model(name, predictors, share), units, learns_from_imputed, share)

    def _patterns(
        self, groups: Groups | None, units: Ints, partners: list[str]
    ) -> Iterator[tuple[list[str], Mask]]:
        """The common sets of partners that are missing, and the units that lack each."""
        if not partners:
            return
        gaps = np.column_stack(
            [np.isnan(by_unit(groups, self.data.columns[p].values))[units] for p in partners]
        )
        patterns, which, counts = np.unique(gaps, axis=0, return_inverse=True, return_counts=True)
        common = [
            k
            for k in np.argsort(-counts, kind="stable")
            if patterns[k].any() and counts[k] >= LEAST_SHARED_GAPS * len(units)
        ]
        for k in common:
            lacking = [name for name, gap in zip(partners, patterns[k], strict=True) if gap]
            yield lacking, which.ravel() == k

    def _model(
        self, name: str, predictors: list[str], share_imputed: float
    ) -> tuple[ColumnModel, Layout]:
        data, specification = self.data, self.specification
        column, rule = data.columns[name], specification.rule(name)
        formula = specification.formulas.get(name)
        layout = data.terms.layout(predictors, data.terms.of_formula(formula) if formula else None)
        if name in data.hazards:
            # A stratum's own baseline cannot score a draw that would move a row out of it.
            outcome = data.hazards[name].without_strata_of(self._guided_by(name))
            return HazardModel(outcome, layout), layout
        if not data.has_built_in_model(name):
            return as_column_model(rule.method, column, rule), layout
        if rule.method is None and column.is_numeric and name in specification.categories:
            rule = replace(rule, method="categorical")
        values = by_unit(data.units(name)[0], column.values)
        optional = OptionalTerms()
        if not formula:
            optional = data.terms.optional(predictors, share_imputed)
        observed = values[~np.isnan(values)]
        training = data.training(name, layout, self._guided_by(name))
        return build_model(column, observed, *training, optional, rule)
