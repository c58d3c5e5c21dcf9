"""How much of each term of an analysis the imputation model holds, from the terms' values.

Only unshrunk terms count, since shrinking pulls a coefficient toward zero as leaving it out does.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np

from svymi.arrays import Floats, Mask
from svymi.data.columns import Column
from svymi.data.formulas import Formula
from svymi.engine.sample import ImputedSample
from svymi.imputation.encoders import Transformed
from svymi.imputation.features import Term, columns_of, multiply, width_of
from svymi.imputation.groups import WEIGHT
from svymi.imputation.record import ImputationRecord
from svymi.imputation.specification import Specification
from svymi.imputation.terms import Terms

MOST_ROWS_COMPARED = 20_000
# Past this, comparing would take longer than drawing again.
MOST_FEATURES_COMPARED = 400
# What is left of a feature after projecting is rounding error if it is under this share of it.
ROUNDING = 1e-6


def follows_specification(record: ImputationRecord, name: str) -> bool:
    """After a redraw, the columns that kept their imputations lack the terms that it added."""
    return not record.redrawn or name in record.redrawn_columns


class HeldTerms:
    """One formula beside the models by which its columns were imputed.

    Attributes:
        terms: The formula's terms and their lower-order products, the plainest first.
    """

    def __init__(self, sample: ImputedSample, formula: Formula) -> None:
        self._record, self._formula = sample.record, formula
        variables = [sample.data.variable(name) for name in formula.predictors]
        counted = np.flatnonzero(sample.data.counted)
        self._rows = counted[:: len(counted) // MOST_ROWS_COMPARED + 1]
        self._values = {v.name: v.values(0)[self._rows] for v in variables}
        columns = {v.name: v.column.with_values(self._values[v.name]) for v in variables}
        self._model = Terms(
            Specification(formula.predictors, rules=self._record.specification.rules),
            columns | {WEIGHT: Column(WEIGHT, np.ones(1))},
            sample.counted_rows,
            self._record.categories,
        )
        self.terms = sorted(dict.fromkeys(self._model.of_formula(formula)), key=_complexity)
        self._listed: dict[str, tuple[Term, ...]] = {}
        self._bases: dict[tuple[Term, ...], Floats] = {}

    def columns_behind(self, term: Term) -> set[str]:
        """Those whose imputations its coefficient depends on most."""
        return {*self._formula.outcome.columns, *columns_of(term)}

    def describe(self, term: Term) -> str:
        name = " × ".join(encoder.name for encoder in term)
        return f"a linear effect of {name}" if _complexity(term) == (1, False) else name

    def is_listed(self, term: Term, name: str) -> bool:
        """Whether the model of one column has the very term, so that no values need comparing."""
        return not width_of(term) or any({*term} == {*each} for each in self._held_by(name))

    def unexplained(self, term: Term, name: str) -> float:
        """The share of what the term adds to the analysis that one column's model lacks."""
        if self.is_listed(term, name):
            return 0
        if term not in self._added:
            return 1
        held = self._held_by(name)
        if held not in self._bases:
            features = np.hstack([self._constant, *map(self._features, held)])
            self._bases[held] = _directions(features, features)
        return _largest_share(_residuals(self._added[term], self._bases[held]))

    def leverage(self, term: Term, rows: Mask) -> float:
        """The share of the information on the term's coefficients that lies in some rows."""
        return _largest_share(self._added[term][rows[self._rows]]) if term in self._added else 0

    @cached_property
    def _added(self) -> dict[Term, Floats]:
        """For each term, orthonormal columns for what it adds to those before it."""
        if sum(map(width_of, self.terms)) > MOST_FEATURES_COMPARED:
            return {}
        added, so_far = {}, self._constant
        for term in filter(width_of, self.terms):
            features = self._features(term)
            added[term] = _directions(_residuals(features, so_far), features)
            so_far = np.hstack([so_far, added[term]])
        return added

    @cached_property
    def _constant(self) -> Floats:
        return np.full((len(self._rows), 1), len(self._rows) ** -0.5)

    def _features(self, term: Term) -> Floats:
        return multiply([encoder.encode(self._values).astype(float) for encoder in term]).T

    def _held_by(self, name: str) -> tuple[Term, ...]:
        """The terms among the formula's predictors that one column's imputations agree with."""
        if name not in self._listed:
            main_effects = list(self._model.layout(self._formula.predictors).unshrunk)
            own = self._model.encoders.get(name)
            if own and own.is_skewed and self._record.models[name] != "normal":
                # It was drawn as a normal score, which agrees with a line in that score alone.
                main_effects.remove((own.unshrunk[0],))
            planned = self._model.of_formula(self._planned(name))
            self._listed[name] = tuple(dict.fromkeys([*main_effects, *filter(width_of, planned)]))
        return self._listed[name]

    def _planned(self, name: str) -> Formula:
        """The outcome's model has every planned term. A covariate's has those of this outcome."""
        formula, specification = self._formula, self._record.specification
        if not follows_specification(self._record, name):
            return replace(formula, terms=())
        outcome, predictors = {*formula.outcome.columns}, {*formula.predictors}
        terms = [*specification.domains] if name in outcome else []
        for analysis in specification.analyses:
            if name in outcome or outcome.issubset(analysis.outcome.columns):
                terms += analysis.terms
        usable = (tuple(f for f in term if predictors.issuperset(f.columns)) for term in terms)
        return replace(formula, terms=tuple(usable))


def _complexity(term: Term) -> tuple[int, bool]:
    return len(term), any(isinstance(encoder, Transformed) for encoder in term)


def _residuals(columns: Floats, basis: Floats) -> Floats:
    return columns - basis @ (basis.T @ columns)


def _directions(columns: Floats, original: Floats) -> Floats:
    """An orthonormal basis of some columns, less what is only the rounding of the `original`."""
    directions, lengths, _ = np.linalg.svd(columns, full_matrices=False)
    return directions[:, lengths > ROUNDING * np.linalg.norm(original, axis=0).max()]


def _largest_share(part: Floats) -> float:
    """The largest squared length that any unit combination of orthonormal columns has in a part."""
    return float(np.linalg.eigvalsh(part.T @ part).max()) if part.size else 0
