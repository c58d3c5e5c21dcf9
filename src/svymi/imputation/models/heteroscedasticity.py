"""How the spread of an amount's latent errors varies with its predictors."""

import numpy as np
from scipy.linalg import lapack

from svymi.arrays import Floats
from svymi.imputation.mixed.shrinkage import Priors

# No row's residual SD is further than this from the typical one, on the log scale.
FARTHEST_LOG_SD = 1.5


def scores(standard: Floats) -> Floats:
    """Each row's gradient for log σ. One wild residual must not throw a step."""
    squares = np.minimum(np.square(standard, dtype=np.float32), 25)
    return squares / max(squares.mean(), 1e-6) - 1


class Heteroscedasticity:
    """log σ = γᵀx, less its mean over the observed rows.

    Its `features` are those of `priors` alone.
    """

    def __init__(self, priors: Priors, width: int) -> None:
        self.priors, self.coefficients, self._centre = priors, np.zeros(width), 0.0
        self._information: Floats | None = None

    def sds(self, linear: Floats) -> Floats:
        return np.exp((linear - np.float32(self._centre)).clip(-FARTHEST_LOG_SD, FARTHEST_LOG_SD))

    def of_rows(self, features: Floats) -> Floats:
        return self.sds(self.coefficients[self.priors.features].astype(np.float32) @ features)

    def update(self, features: Floats, standard: Floats, rng: np.random.Generator) -> None:
        """A scoring step for γ from the standardised residuals, plus its sampling error."""
        own, priors, means = (
            self.coefficients[self.priors.features],
            self.priors,
            features.mean(axis=1),
        )
        if self._information is None:
            centred = features - means[:, None]
            self._information = 2.0 * (centred @ centred.T).astype(float)
            self._information[np.diag_indices(len(own))] *= 1.001
        gradient = features @ scores(standard) - priors.precisions * own
        root, move, _ = lapack.dposv(self._information + np.diag(priors.precisions), gradient)
        own = own + move + lapack.dtrtrs(root, rng.standard_normal(len(own)))[0]
        self.coefficients[priors.features], self._centre = own, float(own @ means)
        priors.update(own, rng)
