"""The residual SD of an ordered model's latent value, row by row."""

import numpy as np

from svymi.arrays import Floats
from svymi.imputation.metropolis import metropolis_step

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
        self.slopes: Floats = np.zeros(width)
        self.centre, self.unit, self.growth = 0.0, 1.0, 0.0

    def of(self, matrix: Floats) -> Floats:
        return np.exp(self.growth * self._positions(matrix @ self.slopes))

    def update(
        self, matrix: Floats, slopes: Floats, residuals: Floats, rng: np.random.Generator
    ) -> Floats:
        """Follow new slopes, draw the growth, and give the rows' new SDs."""
        # The regression overwrites its coefficients in place.
        self.slopes, predictions = slopes.copy(), matrix @ slopes
        self.centre, self.unit = predictions.mean(), max(predictions.std(), LEAST_PREDICTION_SD)
        positions = self._positions(predictions)
        self.growth = _draw_growth(self.growth, positions, residuals, rng)
        return np.exp(self.growth * positions)

    def _positions(self, predictions: Floats) -> Floats:
        return ((predictions - self.centre) / self.unit).clip(-FARTHEST, FARTHEST)


def _draw_growth(
    current: float, positions: Floats, residuals: Floats, rng: np.random.Generator
) -> float:
    def log_posterior(candidates: Floats) -> Floats:
        growths = candidates[:, 0]
        return (
            -growths * positions.sum()
            - np.exp(-2 * candidates * positions) @ residuals**2 / 2
            - (growths / GROWTH_PRIOR_SD) ** 2 / 2
        )

    # About the posterior's SD, so no tuning is needed.
    stride = (positions @ positions + GROWTH_PRIOR_SD**-2) ** -0.5
    return metropolis_step(np.array([current]), stride, log_posterior, rng).item()
