"""Which shrunken terms the data give any support to, judged from one quick fit.

A term that fails here would be shrunk to nearly nothing in every sweep, so it is not computed.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit, logsumexp

from svymi.arrays import Floats, Ints

# The SDs of a term's coefficients over which its Bayes factor is averaged, in residual SDs.
PLAUSIBLE_SDS = np.array([0.015, 0.04, 0.1, 0.25, 0.6], dtype=np.float32)
# The clusters' effects are given this variance here, which is enough to keep them out of the terms.
ROUGH_EFFECT_VARIANCE = 0.1
LOGIT_OVER_PROBIT = 1.75


@dataclass(frozen=True)
class QuickFit:
    """A posterior mode. `scores` and `weights` are each row's gradient and information."""

    coefficients: Floats
    scores: Floats
    weights: Floats

    def without_clusters(self, cluster: Ints) -> "QuickFit":
        if not cluster.any():
            return self
        effects = np.bincount(cluster, self.scores) / (
            np.bincount(cluster, self.weights) + 1 / ROUGH_EFFECT_VARIANCE
        )
        return QuickFit(
            self.coefficients,
            self.scores - self.weights * effects.astype(np.float32)[cluster],
            self.weights,
        )


def fit_line(features: Floats, response: Floats, precisions: Floats) -> tuple[QuickFit, float]:
    """Least squares on the scale of the residual SD, and that SD."""
    response = response.astype(np.float32)
    coefficients = _solve(features @ features.T, precisions, features @ response)
    residuals = response - coefficients.astype(np.float32) @ features
    sd = max(float(residuals.std()) / np.sqrt(max(1 - len(features) / len(response), 0.5)), 1e-3)
    return QuickFit(
        coefficients / sd, residuals / np.float32(sd), np.ones(len(response), dtype=np.float32)
    ), sd


def fit_step(features: Floats, yes: Floats, precisions: Floats, start: Floats | None) -> QuickFit:
    """A probit, by a few Newton steps on the logistic curve that is nearest to it."""
    scale, coefficients = np.float32(LOGIT_OVER_PROBIT), np.zeros(len(features))
    if start is None:
        coefficients[0] = np.log((yes.sum() + 0.5) / (len(yes) - yes.sum() + 0.5)) / scale
    else:
        coefficients[: len(start)] = start
    for left in range(8, -1, -1):
        chances = expit(scale * (coefficients.astype(np.float32) @ features))
        scores, weights = scale * (yes - chances), scale * scale * chances * (1 - chances)
        if not left or not len(yes):
            break
        weighted, gradient = (
            features * np.sqrt(weights),
            features @ scores - precisions * coefficients,
        )
        step = _solve(weighted @ weighted.T, precisions, gradient)
        if step @ gradient < 2 + len(features) / 10:
            break
        # A rare answer's first steps overshoot, so no row's predictor may move far.
        coefficients += step / max(
            1, np.quantile(np.abs(step.astype(np.float32) @ features[:, ::7]), 0.99) / 1.5
        )
    return QuickFit(coefficients, scores, weights)


def support(features: Floats, widths: Sequence[int], fit: QuickFit) -> tuple[Floats, Floats]:
    """For each run of features, its log Bayes factor and the likeliest SD of its coefficients."""
    evidence = _log_bayes_factors(features @ fit.scores, np.square(features) @ fit.weights)
    return _averaged(np.add.reduceat(evidence, _starts(widths), axis=1))


def support_of_products(
    features: Floats, widths: Sequence[int], fit: QuickFit
) -> tuple[Floats, Floats]:
    """The same for the products of each two runs, as square matrices."""
    squares = np.square(features) * np.sqrt(fit.weights)
    evidence = _log_bayes_factors((features * fit.scores) @ features.T, squares @ squares.T)
    return _averaged(
        np.add.reduceat(np.add.reduceat(evidence, _starts(widths), axis=1), _starts(widths), axis=2)
    )


def _log_bayes_factors(score: Floats, information: Floats) -> Floats:
    """Of one coefficient that is normal around zero with each of the plausible SDs, against
    zero.
    """
    variances = np.square(PLAUSIBLE_SDS).reshape(-1, *[1] * score.ndim)
    gain = 1 + variances * information
    return (variances * score**2 / gain - np.log(gain)) / 2


def _averaged(evidence: Floats) -> tuple[Floats, Floats]:
    return logsumexp(evidence, axis=0) - np.log(len(evidence)), PLAUSIBLE_SDS[
        evidence.argmax(axis=0)
    ]


def _starts(widths: Sequence[int]) -> Ints:
    return np.cumsum([0, *widths[:-1]])


def _solve(gram: Floats, precisions: Floats, moments: Floats) -> Floats:
    gram = gram.astype(float)
    gram[np.diag_indices_from(gram)] = gram.diagonal() * (1 + 1e-5) + precisions
    return cho_solve(cho_factor(gram, check_finite=False), moments, check_finite=False)
