"""Which model and which predictors each column gets."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from graphlib import TopologicalSorter

import numpy as np

from svymi.arrays import Floats, Ints
from svymi.data.columns import Column
from svymi.imputation.encoders import PROPENSITY_TERMS, WEIGHT, Bend, Propensity
from svymi.imputation.features import Block, Features
from svymi.imputation.gates import read_gates
from svymi.imputation.models.choice import Choice, choose_model
from svymi.imputation.models.external import StatsmodelsModel
from svymi.imputation.nested import Hierarchy
from svymi.imputation.propensity import propensity_score
from svymi.imputation.regression import Layout
from svymi.imputation.specification import Specification
from svymi.imputation.terms import Terms, declared_categories, informing_outcomes

ROWS_TO_JUDGE_NORMALITY = 5000


@dataclass(frozen=True, eq=False)
class Target:
    """A column with a model: it is incomplete, or its likelihood guides one that is.

    Attributes:
        predictors: The columns whose association with it the model keeps.
        outcomes: Those whose likelihood weights its draws, instead of predicting it.
        steady: None of its predictors is ever imputed, so their sums need computing only once.
        score: Each row's propensity score, if it has one.
        score_spans: The features that hold the score's place.
    """

    name: str
    choice: Choice
    layout: Layout
    missing: Ints
    predictors: frozenset[str]
    outcomes: tuple[str, ...]
    steady: bool
    score: Floats | None
    score_spans: tuple[slice, ...]

    def scored(self, matrix: Floats, rows: Ints | slice = slice(None)) -> Floats:
        """Put its score into these rows of the shared features, in place."""
        if self.score is not None:
            for span in self.score_spans:
                matrix[:, span] *= self.score[rows, None]
        return matrix


class TargetBuilder:
    def __init__(
        self, specification: Specification, columns: Mapping[str, Column], hierarchy: Hierarchy
    ) -> None:
        self.specification, self.columns, self.hierarchy = specification, columns, hierarchy
        self.gates = read_gates(specification, columns)
        self.terms = Terms(specification, columns)
        self.missing = {
            name: np.flatnonzero(
                np.isnan(column.values)
                & (self.gates[name].possible if name in self.gates else True)
            )
            for name, column in columns.items()
        }
        self.incomplete = {name for name, rows in self.missing.items() if len(rows)}
        self.outcomes = informing_outcomes(
            specification.analyses, self.incomplete, set(self.terms.scores)
        )
        self.design = {WEIGHT, *self.terms.group_weights}
        products = list(self.terms.products())
        # The models are chosen on straight lines, and then say whether they need curves.
        self.features = Features(products, self.incomplete)
        modelled = (name for name in columns if name in self.incomplete or name in self.outcomes)
        self.choices = {name: self._choice(name) for name in modelled}
        self.scores = dict(self._scores())
        if any(choice.curved for choice in self.choices.values()):
            products += self.terms.bends()
        for name in self.scores:
            products += self.terms.propensity_terms(name)
        self.features = Features(products, self.incomplete)

    def targets(self) -> dict[str, Target]:
        """In visiting order: the least missing first, but a gate before its follow-ups."""
        names = sorted(self.choices, key=lambda name: len(self.missing[name]))
        gated_by = {n: self.gates[n].condition.columns if n in self.gates else () for n in names}
        return {
            n: self._target(n) for n in TopologicalSorter(gated_by).static_order() if n in names
        }

    def _target(self, name: str) -> Target:
        outcomes, choice = self._outcomes(name), self.choices[name]
        blocks = self._blocks(name, choice.curved, scored=name in self.scores)
        active, used = _features_and_columns(blocks)
        spans = _joined([b.span for b in blocks if isinstance(b.ordered[0], Propensity)])
        layout = Layout(self.hierarchy, self.features.width, active, self.features.prior_sd[active])
        steady = not used & self.incomplete and not (outcomes and name in self.incomplete)
        # A constant column makes no feature, yet it is in the model.
        constant = {other for other, encoder in self.terms.main.items() if not encoder.width}
        predictors = used.union(outcomes, constant, self._follow_ups(name)) - self.design
        return Target(
            name,
            choice,
            layout,
            self.missing[name],
            predictors,
            outcomes,
            steady,
            self.scores.get(name),
            spans,
        )

    def _outcomes(self, name: str) -> tuple[str, ...]:
        return () if name in self.specification.imputers else self.outcomes.get(name, ())

    def _follow_ups(self, name: str) -> list[str]:
        return [other for other, gate in self.gates.items() if name in gate.upstream]

    def _blocks(self, name: str, curved: bool = False, scored: bool = False) -> list[Block]:
        # A follow-up is empty exactly where its gate is shut, so it would freeze the gate's draws.
        barred = {name, *self._outcomes(name), *self._follow_ups(name)}
        if name in self.specification.imputers:
            barred.update(self.terms.group_weights)
        left_out = (*PROPENSITY_TERMS, *(() if curved else (Bend,)))
        own = set(map(frozenset, self.terms.propensity_terms(name))) if scored else set()
        blocks = [
            block
            for block in self.features.blocks
            if not block.columns & barred
            and (block.encoders in own or not isinstance(block.ordered[0], left_out))
        ]
        if name in self.specification.formulas:
            wanted = set(map(frozenset, self.terms.products_of(self.specification.formulas[name])))
            return [b for b in blocks if b.encoders in wanted or b.columns <= self.design]
        if (allowed := self.specification.rule(name).predictors) is not None:
            return [b for b in blocks if b.columns <= self.design.union(allowed)]
        return blocks

    def _scores(self) -> Iterator[tuple[str, Floats]]:
        drawn = (n for n in self.choices if n in self.incomplete - set(self.specification.imputers))
        if not (names := [name for name in drawn if self.terms.propensity_terms(name)]):
            return
        matrix = self.features.matrix({name: c.values for name, c in self.columns.items()})
        for name in names:
            uncrossed = self.terms.uncrossed(name, self.features)
            blocks = [b for b in self._blocks(name) if len(b.ordered) == 1]
            active, _ = _features_and_columns(blocks)
            wanted, _ = _features_and_columns([b for b in blocks if b.columns <= uncrossed])
            observed = np.flatnonzero(~np.isnan(self.columns[name].values))
            score = propensity_score(
                matrix[:, active], np.isin(active, wanted[1:]), observed, self.missing[name]
            )
            if score is not None:
                yield name, score

    def _choice(self, name: str) -> Choice:
        column, rule = self.columns[name], self.specification.rule(name)
        observed = np.flatnonzero(~np.isnan(column.values))
        if imputer := self.specification.imputers.get(name):
            recode = not column.is_numeric or len(np.unique(column.values[observed])) == 2
            start = partial(
                StatsmodelsModel,
                imputer=imputer,
                observed=observed,
                missing=self.missing[name],
                recode=recode,
            )
            return Choice(f"statsmodels {imputer.model_class.__name__}", start, 20)
        residuals = partial(self._residuals, name, observed)
        return choose_model(column, self._method(name), rule.bounds, residuals)

    def _method(self, name: str) -> str | None:
        grouped = self.columns[name].is_numeric and name in declared_categories(self.specification)
        return self.specification.rule(name).method or ("categorical" if grouped else None)

    def _residuals(self, name: str, observed: Ints) -> Floats:
        """Of least squares on some rows, complete ones if there are enough."""
        active, used = _features_and_columns(self._blocks(name))
        rows = observed[:: max(1, len(observed) // ROWS_TO_JUDGE_NORMALITY)]
        gaps = sum(
            (np.isnan(self.columns[other].values[rows]) for other in used), np.zeros(len(rows))
        )
        if np.count_nonzero(gaps == 0) > max(10 * len(active), len(rows) / 5):
            rows = rows[gaps == 0]
        values = {other: column.values[rows] for other, column in self.columns.items()}
        matrix = self.features.matrix(values)[:, active]
        gram = matrix.T @ matrix + np.diag(self.features.prior_sd[active] ** -2)
        centred = values[name] - values[name].mean()
        return centred - matrix @ np.linalg.solve(gram, centred @ matrix)


def _features_and_columns(blocks: list[Block]) -> tuple[Ints, frozenset[str]]:
    """The positions of the intercept and the blocks' features, and the columns behind them."""
    active = np.concatenate([[0], *(np.arange(b.span.start, b.span.stop) for b in blocks)])
    return active, frozenset().union(*(block.columns for block in blocks))


def _joined(spans: list[slice]) -> tuple[slice, ...]:
    """Neighbours as one span, since each span costs a pass over the rows."""
    starts, stops = {span.start for span in spans}, {span.stop for span in spans}
    return tuple(map(slice, sorted(starts - stops), sorted(stops - starts)))
