"""A measurement whose residuals are normal."""

import numpy as np

from svymi.arrays import Floats
from svymi.imputation.models.limits import Limits
from svymi.imputation.regression import Layout, NestedRegression
from svymi.imputation.training import Rows, Training
from svymi.imputation.truncated import draw_between


class NormalModel:
    def __init__(
        self,
        layout: Layout,
        rng: np.random.Generator,
        *,
        centre: float,
        spread: float,
        limits: Limits,
    ) -> None:
        self.regression = NestedRegression(layout, rng)
        self.centre, self.residual_sd = centre, spread
        self.limits = limits
        # Single precision halves the memory of the imputations, where it is fine enough.
        self.single_precision = limits.decimals is None and abs(centre) < 100 * spread < 1e30

    @property
    def correlations(self) -> Floats:
        return self.regression.correlations

    def update(self, training: Training, rng: np.random.Generator) -> None:
        response = (training.answers.values - self.centre) / self.residual_sd
        self.regression.update(training, response, rng)
        response -= self.regression.predict(training)
        self.residual_sd /= self.regression.rescale(response, rng)

    def draw(self, rows: Rows, rng: np.random.Generator, widen: float = 1) -> Floats:
        means = self.centre + self.residual_sd * self.regression.predict(rows)
        spread = widen * self.residual_sd
        values = means + spread * rng.standard_normal(len(means))
        low, high, decimals = self.limits.low, self.limits.high, self.limits.decimals
        outside = np.flatnonzero((values < low) | (values > high))
        if len(outside):
            lower, upper = ((bound - means[outside]) / spread for bound in (low, high))
            values[outside] = means[outside] + spread * draw_between(lower, upper, rng)
        if decimals is not None:
            unit = 10.0**decimals
            values = values.round(decimals)
            low, high = np.ceil(low * unit) / unit, np.floor(high * unit) / unit
        elif self.single_precision:
            values = values.astype(np.float32).astype(float)
        return np.clip(values, low, high)

    def log_likelihood(self, rows: Rows, values: Floats, widen: float = 1) -> Floats:
        residuals = (values - self.centre) / self.residual_sd - self.regression.predict(rows)
        return -0.5 * (residuals / widen) ** 2
