"""A scikit-learn regressor or classifier as a column model, with proper draws.

A learner predicts, but it has no posterior and knows no clusters. So in every sweep it is fitted
to a bootstrap sample of each half of the observed rows, and predicts the other half. The built-in
nested model then regresses the column on those predictions, and makes the draws.

That regression keeps the ordinary predictors too. A learner's predictions are noisy and shrunken,
and draws from them alone would weaken every association, as a mismeasured covariate does.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from svymi.arrays import Floats, Ints
from svymi.data.columns import Column
from svymi.data.rules import Rule
from svymi.errors import SvymiError
from svymi.imputation.encoders import MOST_CODES, Linear, NormalScore
from svymi.imputation.features import FeatureStore, Layout, Term
from svymi.imputation.mixed.hierarchy import Hierarchy
from svymi.imputation.models.build import build_model
from svymi.imputation.models.contract import ColumnModel, Shift
from svymi.imputation.models.nested import NestedModel
from svymi.imputation.models.term_choice import OptionalTerms
from svymi.imputation.predictors import Predictors
from svymi.imputation.terms import SLOPE_PRIOR_SD


def as_column_model(method: Any, column: Column, rule: Rule) -> ColumnModel:
    if ColumnModel in type(method).__mro__:
        return method
    if isinstance(method, type) or not all(
        hasattr(method, name) for name in ("fit", "predict", "get_params")
    ):
        raise SvymiError(
            f"The method of {column.name!r} must be a name, an instance of a subclass of "
            f"svymi.ColumnModel, or a scikit-learn regressor or classifier; got {method!r}."
        )
    return LearnerModel(method, column, rule.bounds)


class LearnerModel(ColumnModel):
    def __init__(self, learner: Any, column: Column, bounds: Any) -> None:
        from sklearn.base import is_classifier

        self._learner, self._classifies = learner, is_classifier(learner)
        name, values = column.name, column.values[~np.isnan(column.values)]
        if not (self._classifies or column.is_numeric):
            raise SvymiError(f"{name!r} holds categories, and {self.name} is no classifier.")
        if self._classifies and not hasattr(learner, "predict_proba"):
            raise SvymiError(f"{self.name} cannot impute {name!r}, since it has no predict_proba.")
        if self._classifies and column.is_numeric and len(np.unique(values)) > MOST_CODES:
            raise SvymiError(
                f"{name!r} is a number with many values, and {self.name} is a classifier.",
                "Use a regressor.",
            )
        self._column = column.take(slice(0))
        self._rule = Rule(bounds=bounds, method="categorical" if self._classifies else None)
        self._fits: list[Any] = []
        self._nested: NestedModel | None = None

    @property
    def name(self) -> str:
        return type(self._learner).__name__

    @property
    def correlations(self) -> Floats | None:
        return None if self._nested is None else self._nested.correlations

    def update(self, predictors: Predictors, values: Floats, rng: np.random.Generator) -> None:
        self._cross_fit(predictors, values, rng)
        if self._nested is None:
            self._layout = self._stacked_layout(predictors)
        stacked = self._stacked(predictors)
        if self._nested is None:
            self._nested, _ = build_model(
                self._column, values, stacked, values, OptionalTerms(), self._rule
            )
        self._nested.update(stacked, values, rng)

    def draw(self, predictors: Predictors, rng: np.random.Generator, shift: Shift = 0) -> Floats:
        assert self._nested is not None
        return self._nested.draw(self._stacked(predictors), rng, shift)

    def log_likelihood(self, predictors: Predictors, values: Floats) -> Floats:
        assert self._nested is not None
        return self._nested.log_likelihood(self._stacked(predictors), values)

    def _cross_fit(self, predictors: Predictors, values: Floats, rng: np.random.Generator) -> None:
        """Split all the rows in two, and fit for each half a learner that has not seen it."""
        from sklearn.base import clone

        self._half = rng.integers(2, size=len(predictors.hierarchy.cluster))
        self._half[predictors.rows] = rng.permutation(len(values)) % 2
        matrix, always = predictors.matrix.astype(float), np.zeros(0, dtype=int)
        response: Floats | Ints = values
        if self._classifies:
            # One row of each level is in every fit, so that each gives all the probabilities.
            _, always, response = np.unique(values, return_index=True, return_inverse=True)
        seeded = [name for name in self._learner.get_params() if name.endswith("random_state")]
        self._fits = []
        for half in (0, 1):
            others = np.flatnonzero(self._half[predictors.rows] != half)
            chosen = np.append(rng.choice(others, len(others)), always)
            seeds = {name: int(rng.integers(2**31)) for name in seeded}
            learner = clone(self._learner).set_params(**seeds)
            self._fits.append(learner.fit(matrix[chosen], response[chosen]))

    def _predictions(self, predictors: Predictors) -> dict[str, Floats]:
        """The predicted value, or the probit of each level's probability."""
        matrix, halves = predictors.matrix.astype(float), self._half[predictors.rows]
        levels = len(self._fits[0].classes_) if self._classifies else 1
        found = np.empty((len(matrix), levels))
        for half in np.unique(halves):
            fit, rows = self._fits[half], halves == half
            if self._classifies:
                # No fit can tell a chance of zero from that of one row.
                chances, least = fit.predict_proba(matrix[rows]), 1 / len(self._half)
                found[rows] = ndtri(chances.clip(least, 1 - least))
            else:
                found[rows] = fit.predict(matrix[rows]).reshape(-1, 1)
        # Of two levels, one says it all.
        kept = found.T[1:] if levels == 2 else found.T
        return {f"prediction {place}": column for place, column in enumerate(kept)}

    def _stacked_layout(self, predictors: Predictors) -> Layout:
        _, *sds = predictors.layout.prior_sd
        terms: dict[Term, float] = {
            (Linear(f"feature {place}", 0, 1),): sd for place, sd in enumerate(sds)
        }
        for name, prediction in self._predictions(predictors).items():
            terms[Linear.of(name, prediction),] = SLOPE_PRIOR_SD
            if not self._classifies:
                # A skewed column is modelled on a normal scale, so it needs its prediction on one.
                terms[NormalScore.of(name, prediction),] = SLOPE_PRIOR_SD
        return Layout(terms, SLOPE_PRIOR_SD)

    def _stacked(self, predictors: Predictors) -> Predictors:
        """The same rows, with the learner's predictions beside their features."""
        features = predictors.matrix.T[1:]
        values = {f"feature {place}": feature for place, feature in enumerate(features)}
        store = FeatureStore({}, values | self._predictions(predictors))
        nesting = predictors.hierarchy
        hierarchy = Hierarchy(
            nesting.names, predictors.cluster, nesting.parents, nesting.first_children
        )
        return Predictors(store, self._layout, hierarchy, np.arange(len(predictors)))
