"""A scikit-learn regressor or classifier as a column model, with proper draws.

A learner predicts, but it has no posterior and knows no clusters. So in every sweep it is fitted
to a bootstrap sample of each half of the observed rows, and predicts the other half. The built-in
nested model then regresses the column on those predictions, and makes the draws.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from svymi.arrays import Floats
from svymi.data.columns import Column
from svymi.data.rules import Rule
from svymi.errors import SvymiError
from svymi.imputation.encoders import Linear, NormalScore
from svymi.imputation.features import FeatureStore, Layout, Predictors
from svymi.imputation.groups import WEIGHT
from svymi.imputation.mixed.hierarchy import Hierarchy
from svymi.imputation.models.build import build_model
from svymi.imputation.models.contract import ColumnModel, Shift
from svymi.imputation.models.nested import NestedModel
from svymi.imputation.models.term_choice import PROBIT_PRIOR_SD, OptionalTerms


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
    return LearnerModel(method, column.take(slice(0)), rule.bounds)


class LearnerModel(ColumnModel):
    def __init__(self, learner: Any, column: Column, bounds: Any) -> None:
        from sklearn.base import is_classifier

        self._learner, self._column, self._classifies = learner, column, is_classifier(learner)
        if not (self._classifies or column.is_numeric):
            raise SvymiError(
                f"{column.name!r} holds categories, so it needs a classifier, and {self.name} is "
                "none."
            )
        if self._classifies and not hasattr(learner, "predict_proba"):
            raise SvymiError(
                f"{self.name} cannot impute {column.name!r}, since it has no predict_proba."
            )
        self._rule = Rule(bounds=bounds, method="categorical" if self._classifies else None)
        self._fits: list[Any] = []
        self._nested: NestedModel | None = None

    @property
    def name(self) -> str:
        return type(self._learner).__name__

    @property
    def correlations(self) -> Floats | None:
        return self._nested and self._nested.correlations

    def update(self, predictors: Predictors, values: Floats, rng: np.random.Generator) -> None:
        from sklearn.base import clone

        self._levels, matrix = np.unique(values), predictors.matrix.astype(float)
        response = np.searchsorted(self._levels, values) if self._classifies else values
        half = rng.permutation(len(values)) % 2
        self._fits = []
        for rows in (np.flatnonzero(half == side) for side in (1, 0)):
            seeds = {
                name: int(rng.integers(2**31))
                for name in self._learner.get_params()
                if name.endswith("random_state")
            }
            # One row of each level is always there, or a classifier could be left with one class.
            firsts = np.unique(response, return_index=True)[1] if self._classifies else rows[:0]
            chosen = np.append(rng.choice(rows, len(rows)), firsts)
            self._fits.append(
                clone(self._learner).set_params(**seeds).fit(matrix[chosen], response[chosen])
            )
        found = self._predictions(predictors, half)
        if self._nested is None:
            encoders = [Linear.of(name, column) for name, column in found.items()]
            scores = [] if self._classifies else [NormalScore.of("0", found["0"])]
            self._layout = Layout(
                {(e,): 4 * PROBIT_PRIOR_SD for e in (*encoders, *scores)}, 4 * PROBIT_PRIOR_SD
            )
            stacked = self._stacked(predictors, found)
            self._nested, _ = build_model(
                self._column, values, stacked, values, OptionalTerms(), self._rule
            )
        self._nested.update(self._stacked(predictors, found), values, rng)

    def draw(self, predictors: Predictors, rng: np.random.Generator, shift: Shift = 0) -> Floats:
        assert self._nested is not None
        found = self._predictions(predictors, rng.integers(2, size=len(predictors)))
        return self._nested.draw(self._stacked(predictors, found), rng, shift)

    def log_likelihood(self, predictors: Predictors, values: Floats) -> Floats:
        assert self._nested is not None
        return self._nested.log_likelihood(
            self._stacked(predictors, self._predictions(predictors, predictors.rows % 2)), values
        )

    def _predictions(self, predictors: Predictors, half: Any) -> dict[str, Floats]:
        matrix = predictors.matrix.astype(float)
        found = np.empty((len(matrix), len(self._levels) if self._classifies else 1))
        for side, fit in enumerate(self._fits):
            if len(rows := np.flatnonzero(half == side)):
                chosen = matrix[rows]
                found[rows] = (
                    ndtri(fit.predict_proba(chosen).clip(0.005, 0.995))
                    if self._classifies
                    else fit.predict(chosen).reshape(-1, 1)
                )
        return {str(place): column for place, column in enumerate(found.T)} | {
            WEIGHT: predictors.column(WEIGHT).values
        }

    def _stacked(self, predictors: Predictors, found: dict[str, Floats]) -> Predictors:
        nesting = predictors.hierarchy
        hierarchy = Hierarchy(
            nesting.names, predictors.cluster, nesting.parents, nesting.first_children
        )
        return Predictors(
            FeatureStore({}, found), self._layout, hierarchy, np.arange(len(predictors))
        )
