"""A Cox model of a survival outcome, whose likelihood guides the draws of its covariates.

Time and event as predictors of a covariate contradict proportional hazards, and pull a hazard ratio
toward 1. The model's own likelihood does not (Bartlett et al. 2015).
"""

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from svymi.arrays import Floats
from svymi.data.survival import SurvivalOutcome
from svymi.imputation.features import Layout, Predictors
from svymi.imputation.models.build import PROBIT_PRIOR_SD
from svymi.imputation.models.contract import ColumnModel
from svymi.risk_sets import PartialLikelihood

MOST_STEPS = 25


class HazardModel(ColumnModel):
    """It imputes nothing. β is drawn around its posterior mode, and the baseline is Breslow's."""

    def __init__(self, outcome: SurvivalOutcome, layout: Layout) -> None:
        self._outcome, self._precisions = (
            outcome,
            np.minimum(layout.prior_sd, PROBIT_PRIOR_SD) ** -2.0,
        )
        self._mode = self._coefficients = np.zeros(layout.width)

    def update(self, predictors: Predictors, values: Floats, rng: np.random.Generator) -> None:
        columns = {
            name: predictors.column(name)
            for name in (*self._outcome.columns, *self._outcome.strata)
        }
        # A row that skipped a question about the outcome has none.
        rows = np.flatnonzero(
            ~np.isnan(sum(columns[name].values for name in self._outcome.columns))
        )
        sets, _ = self._outcome.risk_sets(
            {name: column.take(rows) for name, column in columns.items()}
        )
        matrix, ones = predictors.matrix[rows].astype(float), np.ones(len(rows))
        for _ in range(MOST_STEPS):
            likelihood = PartialLikelihood(sets, matrix, matrix @ self._mode, ones, efron=False)
            root = np.linalg.cholesky(likelihood.information() + np.diag(self._precisions))
            gradient = likelihood.gradient() - self._precisions * self._mode
            step = cho_solve((root, True), gradient)
            # A step that changes some row's risk a hundredfold may overshoot.
            self._mode = self._mode + step / max(np.abs(matrix @ step).max() / 5, 1)
            if gradient @ step < len(step):
                break
        self._coefficients = self._mode + solve_triangular(root.T, rng.standard_normal(len(step)))
        linear = matrix @ self._coefficients
        self._top, (self._events, self._hazards) = (
            linear.max(),
            np.zeros((2, len(predictors.hierarchy.cluster))),
        )
        self._hazards[predictors.rows[rows]] = PartialLikelihood(
            sets, matrix, linear, ones, efron=False
        ).cumulative_hazard
        self._events[predictors.rows[rows[sets.events]]] = 1

    def log_likelihood(self, predictors: Predictors, values: Floats) -> Floats:
        linear = np.minimum(predictors.dot(self._coefficients) - self._top, 30)
        return self._events[predictors.rows] * linear - self._hazards[predictors.rows] * np.exp(
            linear
        )
