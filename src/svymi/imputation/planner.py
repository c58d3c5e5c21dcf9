"""Which model and which predictors each column gets."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from svymi.arrays import Floats, Ints, Mask
from svymi.data.columns import Column
from svymi.data.completed import CompletedData
from svymi.data.rows import AnalysedRows
from svymi.data.survival import SurvivalOutcome
from svymi.design.contract import Sample
from svymi.imputation import screening
from svymi.imputation.compatibility import informing_outcomes
from svymi.imputation.constraints import read_bounds, read_equations
from svymi.imputation.encoders import Encoder
from svymi.imputation.features import FeatureStore, Groups, Layout, Predictors
from svymi.imputation.gates import read_gates
from svymi.imputation.groups import (
    WEIGHT,
    group_weights,
    is_constant_in_clusters,
    level_of,
    read_hierarchy,
)
from svymi.imputation.mixed.hierarchy import Hierarchy
from svymi.imputation.models.build import OptionalTerms, build_model
from svymi.imputation.models.contract import ColumnModel
from svymi.imputation.models.hazard import HazardModel
from svymi.imputation.models.learner import as_column_model
from svymi.imputation.plan import Conditional, Plan, Target, by_unit
from svymi.imputation.shifts import read_shifts
from svymi.imputation.specification import Specification
from svymi.imputation.terms import Terms
from svymi.parallel import one_blas_thread, progress_bar

# Terms are chosen on a sample of the rows of a larger file.
MOST_ROWS_TO_CHOOSE_ON = 100_000
# Partners are sought among the columns that this share of a column's missing rows lack too, and a
# pattern of them gets a model of its own if it has this share of those rows.
LEAST_SHARED_GAPS, MOST_PATTERNS = 0.05, 3


def make_plan(
    data: CompletedData,
    sample: Sample,
    specification: Specification,
    redrawn: Collection[str] | None = None,
) -> Plan:
    """With `redrawn`, the other columns keep the imputations that `data` has for them."""
    with one_blas_thread():
        plan = _Planner(data, sample, specification, redrawn).plan()
    return replace(plan, scenarios=[read_shifts(plan, specification, {})])


class _Planner:
    def __init__(
        self,
        data: CompletedData,
        sample: Sample,
        specification: Specification,
        redrawn: Collection[str] | None,
    ) -> None:
        self.specification, self.rows = specification, np.flatnonzero(data.counted)
        variables = list(map(data.variable, specification.columns))
        self.columns = columns = {
            v.name: v.column.with_values(v.observed()[self.rows]) for v in variables
        }
        # Single precision makes rescaled weights give the very same imputations.
        relative = (sample.weights[self.rows] / sample.weights[self.rows].mean()).astype(np.float32)
        columns[WEIGHT] = Column(WEIGHT, relative.astype(float))
        self.hierarchy = read_hierarchy(data.frame, sample, specification.clusters, data.counted)
        columns |= group_weights(self.hierarchy, columns[WEIGHT].values)
        self.gates, self.equations = (
            read_gates(specification, columns),
            read_equations(specification, columns),
        )
        self.background = {
            v.name: (np.searchsorted(self.rows, v.rows), v.draws)
            for v in variables
            if redrawn is not None and v.name not in redrawn and len(v.rows)
        }
        self.missing = {
            name: np.flatnonzero(
                np.isnan(columns[name].values)
                & (self.gates[name].possible if name in self.gates else True)
            )
            for name in specification.columns
        }
        survival = filter(
            None, (SurvivalOutcome.of(formula.outcome) for formula in specification.analyses)
        )
        self.hazards = {outcome.key: outcome for outcome in survival}
        for key in self.hazards:
            columns[key], self.missing[key] = Column(key, np.zeros(len(self.rows))), self.rows[:0]
        rough = {name: self._roughly_filled(name, data) for name in columns}
        encoded = {
            **columns,
            **{name: columns[name].with_values(rough[name]) for name in self.equations},
        }
        self.terms = Terms(
            specification,
            encoded,
            AnalysedRows.counted(data, sample.weights),
            specification.categories,
            {
                name
                for name, column in columns.items()
                if is_constant_in_clusters(column.values, self.hierarchy)
            },
        )
        self.store = FeatureStore(columns, rough)
        drawn = [
            n
            for n in specification.columns
            if len(self.missing[n]) and n not in {*self.equations, *self.background}
        ]
        self.levels = {
            name: level_of(columns[name].values, self.hierarchy)
            for name in {*drawn, *specification.declared_columns}
        }
        self.outcomes = self._outcomes(drawn)
        guiding = {name for outcomes in self.outcomes.values() for name in outcomes}
        self.modelled = [
            name
            for name in (*specification.columns, *self.hazards)
            if name in drawn or name in guiding
        ]

    def plan(self) -> Plan:
        predictors = {
            name: self._predictors(name) for name in self.modelled if name not in self.hazards
        }
        for key in self.hazards.keys() & self.modelled:
            # It has all that its covariates are conditioned on, so that together they make one
            # model.
            guided = (
                n
                for name, own in self.outcomes.items()
                if key in own
                for n in (name, *predictors.get(name, ()))
            )
            wanted = {*guided, *self.specification.declared_columns}.difference(
                self._follow_ups(key)
            )
            predictors[key] = [name for name in self.specification.columns if name in wanted]
        partners = {name: self._partners(name, predictors[name]) for name in self.modelled}
        for name, found in partners.items():
            for other in found:
                partners[other].add(name)
        order, targets = self._order(partners), {}
        with progress_bar("Choosing terms", len(order), "column") as bar:
            for place, name in enumerate(order):
                later = [
                    other
                    for other in order[place:]
                    if other in partners[name] and other in predictors[name]
                ]
                targets[name] = self._target(
                    name, predictors[name], frozenset(partners[name]), later
                )
                bar.update()
        for equation in self.equations.values():
            equation.solve_for(order, self.columns)
        constraints = [*read_bounds(self.specification, self.columns), *self.equations.values()]
        categories = frozenset(
            name for name, each in self.terms.encoders.items() if each.is_category
        )
        return Plan(
            self.rows,
            self.columns,
            self.hierarchy,
            self.missing,
            targets,
            self.gates,
            self.equations,
            constraints,
            categories,
            self.background,
        )

    def _roughly_filled(self, name: str, data: CompletedData) -> Floats:
        """The values on which terms are chosen. A gap stands at the average."""
        if name in self.equations:
            equation, values = self.equations[name], self.columns[name].values
            computed = equation.compute(
                {source: self.columns[source].values for source in equation.columns}
            )
            return np.where(np.isnan(values), computed, values)
        return (
            data.variable(name).values(0)[self.rows]
            if name in self.background
            else self.columns[name].values
        )

    def _outcomes(self, drawn: Sequence[str]) -> dict[str, tuple[str, ...]]:
        specification, encoders = self.specification, self.terms.encoders
        skewed = [name for name in specification.columns if encoders[name].is_skewed]
        inputs = {name: equation.columns for name, equation in self.equations.items()}
        found = informing_outcomes(specification.analyses, drawn, skewed, inputs)
        return {
            name: tuple(
                o
                for o in outcomes
                if self.levels.get(o) is None and o not in self._follow_ups(name)
            )
            for name, outcomes in found.items()
            if isinstance(specification.rule(name).method, str | None)
        }

    def _share_imputed(self, name: str) -> float:
        """Of the column itself, or of any that it guides."""
        names = [name, *(other for other, outcomes in self.outcomes.items() if name in outcomes)]
        sizes = (
            (
                len(self.missing[n]) * (n not in self.background),
                np.count_nonzero(~np.isnan(self.columns[n].values)),
            )
            for n in names
        )
        return max(missing / max(missing + observed, 1) for missing, observed in sizes)

    def _follow_ups(self, name: str) -> list[str]:
        """The columns that it decides: by opening a question, or by entering a formula."""
        if name in self.hazards:
            return list(self.hazards[name].columns)
        gated = [other for other, gate in self.gates.items() if name in gate.upstream]
        return gated + [
            other for other, equation in self.equations.items() if name in equation.columns
        ]

    def _units(self, name: str) -> tuple[Groups | None, Hierarchy]:
        level = self.levels.get(name)
        if level is None:
            return None, self.hierarchy
        return Groups(list(self.hierarchy.groups())[level]), self.hierarchy.above(level)

    def _training(self, name: str, layout: Layout) -> tuple[Predictors, Floats]:
        """The observed units, or a sample of them, and their values."""
        groups, hierarchy = self._units(name)
        values = by_unit(groups, self.columns[name].values)
        units = np.flatnonzero(~np.isnan(values))
        if len(units) > MOST_ROWS_TO_CHOOSE_ON:
            units = np.sort(
                np.random.default_rng(0).choice(units, MOST_ROWS_TO_CHOOSE_ON, replace=False)
            )
        return Predictors(self.store, layout, hierarchy, units, groups), values[units]

    def _main_features(self, name: str, others: Sequence[str]) -> tuple[dict[str, Floats], Floats]:
        """Some columns' main effects in the rows where this one is observed, and its own."""
        rows, _ = self._training(name, self.terms.layout(()))
        features = {
            other: np.concatenate(
                [rows.encoded(encoder) for encoder in self.terms.encoders[other].unshrunk]
            )
            for other in others
        }
        return features, rows.encoded(self._response(name))

    def _response(self, name: str) -> Encoder:
        encoders = self.terms.encoders[name]
        return encoders.unshrunk[0] if encoders.is_category else encoders.crossable[0]

    def _predictors(self, name: str) -> list[str]:
        specification = self.specification
        # A follow-up is empty exactly where its gate is shut, so it would freeze the gate's draws.
        outcomes = self.outcomes.get(name, ())
        barred = {
            name,
            *outcomes,
            *self._follow_ups(name),
            *(n for o in outcomes for n in self._follow_ups(o)),
        }
        chosen = (
            specification.formulas[name].predictors
            if name in specification.formulas
            else specification.rule(name).predictors
        )
        allowed = [
            n for n in specification.columns if n not in barred and (chosen is None or n in chosen)
        ]
        widths = {
            n: sum(encoder.width for encoder in self.terms.encoders[n].unshrunk) for n in allowed
        }
        if (
            chosen is not None
            or sum(widths.values()) <= screening.MOST_MAIN_FEATURES
            or not self._response(name).width
        ):
            return allowed
        required = specification.declared_columns
        shortlist = self._shortlist(name, [n for n in allowed if widths[n]], widths, required)
        best = screening.best_predictors(*self._main_features(name, shortlist), required)
        return [n for n in allowed if n in best or not widths[n]]

    def _shortlist(
        self, name: str, allowed: list[str], widths: Mapping[str, int], required: Collection[str]
    ) -> list[str]:
        """The columns that are most correlated with it, which are all that selection need try."""
        observed = ~np.isnan(self.columns[name].values)
        response = self.store[self._response(name)] * observed
        response -= (response.sum(axis=1, keepdims=True) / observed.sum()).astype(
            np.float32
        ) * observed
        probes = np.vstack([response, observed.astype(np.float32)]).T
        strengths = {}
        for other in allowed:
            features = self.store[self.terms.encoders[other].unshrunk[0]]
            products = features @ probes[:, :-1]
            squares = (
                np.square(features) @ probes[:, -1]
                - np.square(features @ probes[:, -1]) / observed.sum()
            ).clip(0) + 1
            strengths[other] = (
                np.inf
                if other in required
                else np.sum(products.T**2 / squares) / np.sqrt(widths[other])
            )
        ranked = sorted(allowed, key=lambda other: -strengths[other])
        room = np.cumsum([widths[other] for other in ranked]) <= 2 * screening.MOST_MAIN_FEATURES
        return [
            other for other, fits in zip(ranked, room, strict=True) if fits or other in required
        ]

    def _partners(self, name: str, predictors: Sequence[str]) -> set[str]:
        """The columns that nearly repeat it and are missing with it."""
        gaps, built_in = (
            self.missing[name],
            isinstance(self.specification.rule(name).method, str | None),
        )
        candidates = [
            other
            for other in predictors
            if other in self.modelled
            and self.levels.get(other) == self.levels.get(name)
            and not (name in self.gates and other in self.gates[name].upstream)
            and len(np.intersect1d(gaps, self.missing[other], assume_unique=True))
            >= max(LEAST_SHARED_GAPS * len(gaps), 1)
        ]
        if not (candidates and built_in and self._response(name).width):
            return set()
        return screening.partners(*self._main_features(name, predictors), candidates)

    def _order(self, partners: Mapping[str, set[str]]) -> list[str]:
        """The least missing first, but a gate before its follow-ups, and partners side by side."""
        names: dict[str, None] = {}

        def visit(name: str) -> None:
            if name not in names:
                for gate in self.gates[name].condition.columns if name in self.gates else ():
                    if gate in partners:
                        visit(gate)
                names[name] = None

        # A shift reaches only those partners that are drawn after its column.
        by_gaps = sorted(
            self.modelled,
            key=lambda name: (self.specification.rule(name).shift is None, len(self.missing[name])),
        )
        for name in by_gaps:
            family = {name}
            while more := set().union(*map(partners.__getitem__, family)) - family:
                family |= more
            for member in filter(family.__contains__, by_gaps):
                visit(member)
        return list(names)

    def _target(
        self, name: str, predictors: list[str], partners: frozenset[str], later_partners: list[str]
    ) -> Target:
        (groups, hierarchy), outcomes = self._units(name), self.outcomes.get(name, ())
        missing = self.missing[name][: 0 if name in self.background else None]
        units = missing
        if groups is not None:
            empty = np.isnan(by_unit(groups, self.columns[name].values))
            units = np.unique(groups.of_row[missing])
            units = units[empty[units]]
        conditionals, rest = [], np.ones(len(units), dtype=bool)
        for lacking, served in self._patterns(groups, units, later_partners):
            kept = [other for other in predictors if other not in lacking]
            conditionals.append(
                Conditional(*self._model(name, kept), served, learns_from_imputed=True)
            )
            rest &= ~served
        conditionals.insert(0, Conditional(*self._model(name, predictors), rest, bool(outcomes)))
        held = frozenset(
            [
                *predictors,
                *outcomes,
                *self._follow_ups(name),
                *(n for o in outcomes for n in self._follow_ups(o)),
            ]
        )
        return Target(
            name,
            missing,
            groups,
            hierarchy,
            units,
            conditionals,
            held,
            partners,
            outcomes,
            self._share_imputed(name),
        )

    def _patterns(
        self, groups: Groups | None, units: Ints, partners: list[str]
    ) -> Iterator[tuple[list[str], Mask]]:
        """The commonest sets of partners that are missing, and the units that lack each."""
        if not partners:
            return
        gaps = np.column_stack(
            [np.isnan(by_unit(groups, self.columns[p].values))[units] for p in partners]
        )
        patterns, which, counts = np.unique(gaps, axis=0, return_inverse=True, return_counts=True)
        common = [
            k
            for k in np.argsort(-counts, kind="stable")
            if patterns[k].any() and counts[k] >= LEAST_SHARED_GAPS * len(units)
        ]
        for k in common[:MOST_PATTERNS]:
            yield (
                [name for name, gap in zip(partners, patterns[k], strict=True) if gap],
                which.ravel() == k,
            )

    def _model(self, name: str, predictors: list[str]) -> tuple[ColumnModel, Layout]:
        specification, column, rule = (
            self.specification,
            self.columns[name],
            self.specification.rule(name),
        )
        formula = specification.formulas.get(name)
        layout = self.terms.layout(predictors, formula and self.terms.of_formula(formula))
        if name in self.hazards:
            return HazardModel(self.hazards[name], layout), layout
        if not isinstance(rule.method, str | None):
            return as_column_model(rule.method, column, rule), layout
        if rule.method is None and column.is_numeric and name in specification.categories:
            rule = replace(rule, method="categorical")
        observed = by_unit(self._units(name)[0], column.values)
        optional = (
            OptionalTerms()
            if formula
            else self.terms.optional(predictors, self._share_imputed(name))
        )
        return build_model(
            column, observed[~np.isnan(observed)], *self._training(name, layout), optional, rule
        )
