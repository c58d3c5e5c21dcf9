"""A Cox model of a survival outcome, whose likelihood guides the draws of its covariates.

Time and event as predictors of a covariate contradict proportional hazards, and pull a hazard ratio
toward 1. The model's own likelihood does not (Bartlett et al. 2015).
"""

import numpy as np
from scipy.linalg import cho_solve, solve_triangular

from svymi.arrays import Floats, Ints
from svymi.data.survival import SurvivalOutcome
from svymi.imputation.features import Layout
from svymi.imputation.models.contract import ColumnModel
from svymi.imputation.models.term_choice import PROBIT_PRIOR_SD
from svymi.imputation.predictors import Predictors
from svymi.risk_sets import PartialLikelihood, RiskSets

# A Newton step that changes some row's log hazard by more than this may overshoot.
LONGEST_STEP = 5


class HazardModel(ColumnModel):
    """It imputes nothing. β is drawn around its posterior mode, and the baseline is estimated.

    Ties are Efron's, whichever the analysis has. Breslow's would charge those who died with the
    hazard of the whole month or year, and so weaken every effect where times are coarse.
    """

    def __init__(self, outcome: SurvivalOutcome, layout: Layout) -> None:
        self._outcome = outcome
        self._precisions = np.minimum(layout.prior_sd, PROBIT_PRIOR_SD) ** -2.0
        self._mode = self._coefficients = np.zeros(layout.width)
        # For each modelled row: whether it had the event, the baseline hazard that it lived
        # through, and the linear predictor to which that baseline belongs.
        self._events, self._hazards, self._origins = np.zeros((3, 0))

    def update(self, predictors: Predictors, values: Floats, rng: np.random.Generator) -> None:
        rows, sets = self._risk_sets(predictors)
        matrix, ones = predictors.matrix[rows].astype(float), np.ones(len(rows))
        root = self._climb_to_mode(sets, matrix)
        self._coefficients = self._mode + solve_triangular(root.T, rng.standard_normal(len(root)))
        linear = matrix @ self._coefficients
        likelihood = PartialLikelihood(sets, matrix, linear, ones)
        places, size = predictors.rows[rows], len(predictors.hierarchy.cluster)
        self._events, self._hazards, self._origins = np.zeros((3, size))
        self._events[places[sets.events]] = 1
        self._hazards[places] = likelihood.cumulative_hazard
        self._origins[places] = sets.highest(linear)

    def draw(self, predictors: Predictors, rng: np.random.Generator, shift: object = 0) -> Floats:
        """Never called with a row, since the hazard has no missing cell."""
        return np.zeros(len(predictors))

    def log_likelihood(self, predictors: Predictors, values: Floats) -> Floats:
        """δη − H₀(t) exp(η), for the event indicator δ and the linear predictor η."""
        if not len(self._events):  # A covariate may be drawn before the first update.
            return np.zeros(len(values))
        rows = predictors.rows
        # A proposed value may lie far outside the data, and its risk must not overflow.
        linear = np.minimum(predictors.dot(self._coefficients) - self._origins[rows], 30)
        return self._events[rows] * linear - self._hazards[rows] * np.exp(linear)

    def _risk_sets(self, predictors: Predictors) -> tuple[Ints, RiskSets]:
        """Of the rows that have an outcome. One that skipped a question about it has none."""
        outcome = self._outcome
        columns = {name: predictors.column(name) for name in (*outcome.columns, *outcome.strata)}
        skipped = np.isnan([columns[name].values for name in outcome.columns]).any(axis=0)
        rows = np.flatnonzero(~skipped)
        return rows, outcome.risk_sets({name: each.take(rows) for name, each in columns.items()})

    def _climb_to_mode(self, sets: RiskSets, matrix: Floats) -> Floats:
        """Newton steps from the last mode. Returns the Cholesky factor of the precision."""
        ones = np.ones(len(matrix))
        for _ in range(25):  # One is enough, except in the first sweeps.
            likelihood = PartialLikelihood(sets, matrix, matrix @ self._mode, ones)
            root = np.linalg.cholesky(likelihood.information() + np.diag(self._precisions))
            gradient = likelihood.gradient() - self._precisions * self._mode
            step = cho_solve((root, True), gradient)
            self._mode = self._mode + step / max(np.abs(matrix @ step).max() / LONGEST_STEP, 1)
            # A step within the posterior's own spread ends at the mode, but for a small error.
            if gradient @ step < len(step):
                break
        return root
