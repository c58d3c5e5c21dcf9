"""Negative binomial regression, whose dispersion α is estimated: the variance is μ + αμ²."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma
from statsmodels.genmod import families

from svymi.arrays import Floats
from svymi.design.contract import Estimate
from svymi.estimators.glm import GLM
from svymi.estimators.newton import Fit
from svymi.estimators.scoring import fisher_scoring

LEAST_ALPHA, GREATEST_ALPHA, MOST_ROUNDS = 1e-6, 1e4, 50


def dispersion(counts: Floats, means: Floats, weights: Floats) -> float:
    """The α that maximises the weighted likelihood at these means."""
    distinct, which = np.unique(counts, return_inverse=True)
    totals = np.bincount(which, weights)

    def score(log_alpha: float) -> float:
        theta = np.exp(-log_alpha)
        own = totals @ (digamma(distinct + theta) - digamma(theta))
        return float(own + weights @ ((means - counts) / (means + theta) - np.log1p(means / theta)))

    low, high = np.log([LEAST_ALPHA, GREATEST_ALPHA])
    if weights @ ((counts - means) ** 2 - counts) <= 0 or score(low) >= 0:
        return LEAST_ALPHA
    if score(high) <= 0:
        return GREATEST_ALPHA
    return float(np.exp(brentq(score, low, high, xtol=1e-12)))


@dataclass(frozen=True, eq=False)
class NegativeBinomial(GLM):
    """α and the coefficients are fitted in turn, in each replicate too.

    Their estimates are asymptotically uncorrelated, so the influence values are those at a fixed α.
    """

    family: families.Family = field(default_factory=lambda: families.NegativeBinomial(alpha=1))

    def fit(self, response: tuple[Floats, Floats], matrix: Floats, weights: Floats) -> Fit | None:
        (counts, offset), alpha = response, LEAST_ALPHA
        for _ in range(MOST_ROUNDS):
            family = families.NegativeBinomial(alpha=alpha)
            fit = fisher_scoring(counts, matrix, offset, weights, family)
            if fit is None:
                return None
            before = alpha
            alpha = dispersion(counts, np.exp(matrix @ fit.coefficients + offset), weights)
            if abs(alpha - before) < 1e-8 * (1 + alpha):
                return fit
        return None

    def estimate(
        self, response: tuple[Floats, Floats], matrix: Floats, weights: Floats
    ) -> Estimate:
        found = super().estimate(response, matrix, weights)
        means = np.exp(matrix @ found.values + response[1])
        alpha = dispersion(response[0], means, weights) if np.isfinite(means).all() else np.nan
        return replace(found, facts={"alpha": np.full(len(found.values), alpha)})
