"""The residual SD of an ordered model's latent value, row by row."""

import numpy as np

from svymi.arrays import Floats
from svymi.imputation.regression import CANDIDATES

# The growth of the log SD for each SD of the prediction has a normal prior.
GROWTH_PRIOR_SD = 0.25
# Past this many SDs of the prediction the spread stays level, so that no row takes over the fit.
FARTHEST = 3.0
# Predictions that vary less than this are mostly noise, which standardising would magnify.
LEAST_PREDICTION_SD = 0.2


class Spread:
    """exp(growth × the standardised Xβ), with the β of the sweep before.

    Counts and amounts often vary more where they are expected to be high, in a way that no
    transformation undoes. The cluster effects are left out of the prediction, because they hold a
    part of each row's own residual.
    """

    def __init__(self, width: int) -> None:
        self.direction: Floats = np.zeros(width)
        self.centre, self.growth = 0.0, 0.0

    def of(self, matrix: Floats) -> Floats:
        return np.exp(self.growth * self._positions(matrix))

    def update(
        self, matrix: Floats, slopes: Floats, residuals: Floats, rng: np.random.Generator
    ) -> None:
        predictions = matrix @ slopes
        unit = max(predictions.std(), LEAST_PREDICTION_SD)
        self.direction, self.centre = slopes / unit, predictions.mean() / unit
        self.growth = _draw_growth(self.growth, self._positions(matrix), residuals, rng)

    def _positions(self, matrix: Floats) -> Floats:
        return (matrix @ self.direction - self.centre).clip(-FARTHEST, FARTHEST)


def _draw_growth(
    current: float, positions: Floats, residuals: Floats, rng: np.random.Generator
) -> float:
    """A Metropolis step with several proposals, at the scale of the posterior (Tjelmeland 2004)."""
    offsets = rng.standard_normal(CANDIDATES)
    stride = (positions @ positions + GROWTH_PRIOR_SD**-2) ** -0.5
    candidates = current + stride * (offsets - offsets[0])
    log_posterior = (
        -candidates * positions.sum()
        - np.exp(-2 * np.outer(candidates, positions)) @ residuals**2 / 2
        - (candidates / GROWTH_PRIOR_SD) ** 2 / 2
    )
    return float(candidates[np.argmax(log_posterior + rng.gumbel(size=CANDIDATES))])
