"""A measurement, an amount or a long count: a latent normal whose mean and variance have
predictors.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import lapack

from svymi.arrays import Floats
from svymi.imputation.mixed.regression import NestedRegression, Rows
from svymi.imputation.mixed.shrinkage import Priors
from svymi.imputation.models.scale import Scale

# No row's residual SD is further than this from the typical one, on the log scale.
FARTHEST_LOG_SD = 1.5


class Heteroscedasticity:
    """log σ = γᵀx, less its mean over the observed rows."""

    def __init__(self, priors: Priors, width: int) -> None:
        self.priors, self.coefficients, self._centre = priors, np.zeros(width), 0.0
        self._information: Floats | None = None

    def sds(self, linear: Floats) -> Floats:
        return np.exp((linear - np.float32(self._centre)).clip(-FARTHEST_LOG_SD, FARTHEST_LOG_SD))

    def update(self, features: Floats, standard: Floats, rng: np.random.Generator) -> Floats:
        """A scoring step for γ from the standardised residuals, plus its sampling error; the new
        SDs.

        `features` holds those of `priors` alone.
        """
        own, priors = self.coefficients[self.priors.features], self.priors
        if self._information is None:
            centred = features - features.mean(axis=1, keepdims=True)
            self._information = 2.0 * (centred @ centred.T).astype(float)
            self._information[np.diag_indices(len(own))] *= 1.001
        # One wild residual must not throw the step.
        squares = np.minimum(np.square(standard, dtype=np.float32), 25)
        gradient = features @ (squares / squares.mean() - 1) - priors.precisions * own
        root, move, _ = lapack.dposv(self._information + np.diag(priors.precisions), gradient)
        own = own + move + lapack.dtrtrs(root, rng.standard_normal(len(own)))[0]
        self.coefficients[priors.features] = own
        priors.update(own, rng)
        linear = own.astype(np.float32) @ features
        self._centre = float(linear.mean())
        return self.sds(linear)


class Amount:
    def __init__(
        self, scale: Scale, regression: NestedRegression, variance: Heteroscedasticity | None
    ) -> None:
        self.scale, self.regression, self.variance = scale, regression, variance

    @property
    def coefficients(self) -> list[Floats]:
        """Those of the mean, and of the log SD if it varies."""
        return [part.coefficients for part in (self.regression, self.variance) if part]

    def update(
        self, rows: Rows, values: Floats, rng: np.random.Generator, parent: Floats | None
    ) -> None:
        regression, variance, sds = (
            self.regression,
            self.variance,
            np.ones(len(values), dtype=np.float32),
        )
        fixed = regression.fixed_part(rows)
        means = fixed + regression.random_part(rows.cluster)
        if variance:
            features = rows.features[variance.priors.features]
            sds = variance.sds(
                variance.coefficients[variance.priors.features].astype(np.float32) @ features
            )
        latent = self.scale.latent(values, means, sds, rng).astype(np.float32)
        errors = latent - means
        if variance:
            sds = variance.update(features, errors / sds, rng)
            rows = replace(rows, precisions=1 / (sds * sds))
        factor = regression.rescale(errors / sds, rng, self.scale.parameters)
        self.scale.rescale(factor)
        regression.update(rows, factor * (latent - fixed), rng, parent)

    def sds(self, linear: Floats) -> Floats:
        """From the rows of `coefficients` times the predictors."""
        return self.variance.sds(linear[1]) if self.variance else np.ones(linear.shape[1])
