"""Which shrunken terms the data give any support to, judged from one quick fit.

A term that fails here would be shrunk to nearly nothing in every sweep, so it is not computed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import expit, logsumexp, softmax

from svymi.arrays import Floats, Ints, blocks
from svymi.imputation.mixed.hierarchy import Covariance, Hierarchy, marginal_terms
from svymi.imputation.mixed.regression import STARTING_STEPS
from svymi.imputation.mixed.shrinkage import plausible_sds

# The clusters' effects get at least this variance here, which keeps them out of the terms.
LEAST_EFFECT_VARIANCE = 0.1
LEAST_CHANCE = 0.01
LOGIT_OVER_PROBIT = 1.75


@dataclass(frozen=True)
class QuickFit:
    """A posterior mode. `scores` and `weights` are each row's gradient and information, and
    `factor` is the Cholesky factor of the precision. A probit's `step` is its answers and its
    linear predictor."""

    coefficients: Floats
    scores: Floats
    weights: Floats
    factor: tuple[Floats, bool]
    step: tuple[Floats, Floats] | None = None

    def without_clusters(self, cluster: Ints) -> "QuickFit":
        if not cluster.any():
            return self
        totals, information = np.bincount(cluster, self.scores), np.bincount(cluster, self.weights)
        variance = (totals @ totals - information.sum()) / max(information @ information, 1e-9)
        effects = totals / (information + 1 / max(variance, LEAST_EFFECT_VARIANCE))
        return replace(
            self, scores=self.scores - self.weights * effects.astype(np.float32)[cluster]
        )


class ClusterStart(NamedTuple):
    """What turns a fit that ignores the clusters into a start for one that has their effects.

    Attributes:
        factor: √(1 + Στ²), by which its coefficients grow.
        intercept: What is then added to its intercept.
        effects, sds: Each cluster's effect, and how uncertain that is.
    """

    factor: float
    intercept: float
    effects: Floats
    sds: Floats


def cluster_start(fit: QuickFit, cluster: Ints, hierarchy: Hierarchy) -> ClusterStart:
    """By penalised quasi-likelihood. A chain of latent values would need dozens of sweeps."""
    if not (depth := len(hierarchy.names)):
        return ClusterStart(1, 0, np.zeros(0), np.zeros(0))
    effects, variances = np.zeros(hierarchy.cluster_count), np.full(depth, 0.05)
    factor, intercept = 1.0, 0.0
    # Each level's variance is tried as it is, larger and smaller, by ever shorter steps.
    changes = np.vstack([np.zeros(depth), np.eye(depth), -np.eye(depth)])
    for step in np.geomspace(4, 1.3, STARTING_STEPS):
        own = (intercept + effects).astype(np.float32)[cluster]
        if fit.step is None:
            scores, weights = factor * fit.scores - own, fit.weights
        else:
            scores, weights = _step_terms(fit.step[0], factor * fit.step[1] + own)
        counts = np.bincount(cluster, weights, len(effects)).astype(float)
        totals = np.bincount(cluster, scores, len(effects)) + counts * effects
        # What all clusters share must not pass for their variance, which would then run away.
        trust = 1 - Covariance(hierarchy, variances, counts).effects(counts)
        shared = float(np.clip(trust @ totals / (trust @ counts + 1), -1, 1))
        intercept, totals = intercept + shared, totals - shared * counts
        candidates = variances * step**changes
        log_determinant, explained = marginal_terms(hierarchy, candidates, counts, totals)
        here, *moved = explained - log_determinant
        up, down = np.reshape(moved, (2, depth))
        direction = np.where(np.maximum(up, down) > here, np.sign(up - down), 0)
        variances = (variances * step**direction).clip(1e-4, 9)
        effects += (Covariance(hierarchy, variances, counts).effects(totals) - effects).clip(-1, 1)
        factor = float(np.sqrt(1 + variances.sum()))
    return ClusterStart(factor, intercept, effects, (counts + 1 / variances[0]) ** -0.5)


def _step_terms(yes: Floats, linear: Floats) -> tuple[Floats, Floats]:
    """Each row's gradient and information, on the logistic curve that is nearest to the probit."""
    scale = np.float32(LOGIT_OVER_PROBIT)
    chances = expit(scale * linear)
    return scale * (yes - chances), scale * scale * chances * (1 - chances)


def fit_line(features: Floats, response: Floats, precisions: Floats) -> tuple[QuickFit, float]:
    """Least squares on the scale of the residual SD, and that SD."""
    response = response.astype(np.float32)
    factor = _factored(features @ features.T, precisions)
    coefficients = cho_solve(factor, features @ response, check_finite=False)
    residuals = response - coefficients.astype(np.float32) @ features
    sd = max(float(residuals.std()) / np.sqrt(max(1 - len(features) / len(response), 0.5)), 1e-3)
    return QuickFit(
        coefficients / sd,
        residuals / np.float32(sd),
        np.ones(len(response), dtype=np.float32),
        factor,
    ), sd


def fit_step(features: Floats, yes: Floats, precisions: Floats, start: Floats | None) -> QuickFit:
    """A probit, by a few Newton steps on the logistic curve that is nearest to it."""
    scale, coefficients = np.float32(LOGIT_OVER_PROBIT), np.zeros(len(features))
    if start is None:
        coefficients[0] = np.log((yes.sum() + 0.5) / (len(yes) - yes.sum() + 0.5)) / scale
    else:
        coefficients[: len(start)] = start
    for left in range(8, -1, -1):
        linear = coefficients.astype(np.float32) @ features
        scores, weights = _step_terms(yes, linear)
        gradient, roots = features @ scores - precisions * coefficients, np.sqrt(weights)
        information = np.zeros((len(features),) * 2, dtype=np.float32)
        for rows in blocks(len(yes)):
            weighted = features[:, rows] * roots[rows]
            information += weighted @ weighted.T
        factor = _factored(information, precisions)
        step = cho_solve(factor, gradient, check_finite=False)
        if not left or not len(yes) or step @ gradient < 2 + len(features) / 10:
            break
        # A rare answer's first steps overshoot, so no row's predictor may move far.
        coefficients += step / max(
            1, np.quantile(np.abs(step.astype(np.float32) @ features[:, ::7]), 0.99) / 1.5
        )
    return QuickFit(coefficients, scores, weights, factor, (yes, linear))


def support(
    features: Floats, widths: Sequence[int], fit: QuickFit, fitted: Floats
) -> tuple[Floats, Floats]:
    """For each run of features, its log Bayes factor and the likeliest SD of its coefficients.

    Only the part of a feature that the `fitted` ones leave can tell anything.
    """
    crossed = fitted @ (features * fit.weights).T
    information = np.square(features) @ fit.weights
    explained = np.sum(crossed * cho_solve(fit.factor, crossed, check_finite=False), axis=0)
    information = np.maximum(information - explained, 1e-3 * information)
    evidence = _log_bayes_factors(features @ fit.scores, information)
    return _averaged(np.add.reduceat(evidence, _starts(widths), axis=1))


def support_of_products(
    features: Floats, widths: Sequence[int], fit: QuickFit
) -> tuple[Floats, Floats]:
    """The same for the products of each two runs, as square matrices.

    Centred where the information lies, a product has little in common with its two main effects.
    """
    features = features - (features @ fit.weights / max(fit.weights.sum(), 1e-9))[:, None]
    squares = np.square(features) * np.sqrt(fit.weights)
    evidence = _log_bayes_factors((features * fit.scores) @ features.T, squares @ squares.T)
    return _averaged(
        np.add.reduceat(np.add.reduceat(evidence, _starts(widths), axis=1), _starts(widths), axis=2)
    )


def worth_keeping(log_bayes_factors: Floats) -> list[int]:
    """The terms with some posterior chance, at the share of real terms that all together suggest.

    Where the data have no curves or products, that share is near zero, and none is kept.
    """
    shares = np.geomspace(0.002, 0.6, 12)[:, None]
    odds = np.log(shares / (1 - shares)) + log_bayes_factors
    against_none = (np.logaddexp(0, odds) + np.log1p(-shares)).sum(axis=1)
    likely = softmax(against_none) @ expit(odds) > LEAST_CHANCE
    return np.flatnonzero(likely & (log_bayes_factors > 0)).tolist()


def _log_bayes_factors(score: Floats, information: Floats) -> Floats:
    """Of a coefficient that is normal with each of the plausible SDs, against its being zero."""
    variances = np.square(plausible_sds()).reshape(-1, *[1] * score.ndim)
    gain = 1 + variances * information
    return (variances * score**2 / gain - np.log(gain)) / 2


def _averaged(evidence: Floats) -> tuple[Floats, Floats]:
    likeliest = plausible_sds()[evidence.argmax(axis=0)]
    return logsumexp(evidence, axis=0) - np.log(len(evidence)), likeliest


def _starts(widths: Sequence[int]) -> Ints:
    return np.cumsum([0, *widths[:-1]])


def _factored(gram: Floats, precisions: Floats) -> tuple[Floats, bool]:
    gram = gram.astype(float)
    gram[np.diag_indices_from(gram)] = gram.diagonal() * (1 + 1e-5) + precisions
    return cho_factor(gram, check_finite=False)
