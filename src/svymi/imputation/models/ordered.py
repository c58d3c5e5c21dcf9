"""Ordered scales, counts and skewed, heaped, bounded or top-coded amounts.

Each possible value owns an interval of a latent normal regression, as in an ordinal probit. The
thresholds are a monotone, piecewise linear function of the values' normal scores, so a few dozen
parameters serve any number of values. Those parameters are drawn too, which carries the uncertainty
about the distribution's shape into the imputations.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from svymi.arrays import Floats, Ints
from svymi.imputation.models.scale import Scale
from svymi.imputation.models.spread import Spread
from svymi.imputation.regression import Layout, NestedRegression
from svymi.imputation.training import Rows, Training
from svymi.imputation.truncated import draw_below, draw_between, log_chance_between

# Within a latent interval this narrow, the normal density is as good as flat.
NARROW = 0.1
PROPOSAL_DF = 40


@dataclass(frozen=True, eq=False)
class _Ranks:
    """The training rows at the lowest value, at the highest, and between."""

    lowest: Ints
    highest: Ints
    inner: Ints
    rank: Ints
    segment: Ints


class OrderedModel:
    def __init__(self, layout: Layout, rng: np.random.Generator, *, scale: Scale) -> None:
        self.regression = NestedRegression(layout, rng)
        self.scale, self.spread = scale, Spread(layout.width)
        self.cuts = scale.knots.copy()

    @property
    def correlations(self) -> Floats:
        return self.regression.correlations

    @property
    def thresholds(self) -> Floats:
        return np.interp(self.scale.scores, self.scale.knots, self.cuts)

    def update(self, training: Training, rng: np.random.Generator) -> None:
        ranks = training.answers.derive("ranks", self._rank)
        means = self.regression.predict(training)
        latent = self._draw_latent(ranks, means, self.spread.of(training.matrix), rng)
        slopes = self.regression.coefficients[: self.regression.width]
        sds = self.spread.update(training.matrix, slopes, latent - means, rng)
        precisions = sds**-2
        self._move_cuts(ranks, latent, means, precisions, rng)
        factor = self.regression.rescale((latent - means) / sds, rng, cuts=len(self.cuts))
        self.cuts = factor * self.cuts
        self.regression.update(training.with_precisions(precisions), factor * latent, rng)

    def draw(self, rows: Rows, rng: np.random.Generator, widen: float = 1) -> Floats:
        sds = widen * self.spread.of(rows.matrix)
        latent = self.regression.predict(rows) + sds * rng.standard_normal(len(sds))
        return self.scale.support[np.searchsorted(self.thresholds, latent)]

    def log_likelihood(self, rows: Rows, values: Floats, widen: float = 1) -> Floats:
        edges = np.concatenate([[-np.inf], self.thresholds, [np.inf]])
        rank, means = np.searchsorted(self.scale.support, values), self.regression.predict(rows)
        sds = widen * self.spread.of(rows.matrix)
        return log_chance_between((edges[rank] - means) / sds, (edges[rank + 1] - means) / sds)

    def _rank(self, values: Floats) -> _Ranks:
        scale = self.scale
        rank, top = np.searchsorted(scale.support, values), len(scale.support) - 1
        inner = np.flatnonzero((rank > 0) & (rank < top))
        segment = np.searchsorted(scale.knots, scale.scores)[rank[inner]] - 1
        return _Ranks(
            np.flatnonzero(rank == 0), np.flatnonzero(rank == top), inner, rank[inner], segment
        )

    def _draw_latent(
        self, ranks: _Ranks, means: Floats, sds: Floats, rng: np.random.Generator
    ) -> Floats:
        thresholds, latent = self.thresholds, means.copy()
        for end, rows, side in ((0, ranks.lowest, 1), (-1, ranks.highest, -1)):
            steps = side * sds[rows]
            latent[rows] += steps * draw_below((thresholds[end] - means[rows]) / steps, rng)
        lower, upper = thresholds[ranks.rank - 1], thresholds[ranks.rank]
        width = upper - lower
        inner = lower + width * rng.random(len(lower))
        wide = np.flatnonzero(width > NARROW * sds[ranks.inner])
        centres, steps = means[ranks.inner[wide]], sds[ranks.inner[wide]]
        limits = (lower[wide] - centres) / steps, (upper[wide] - centres) / steps
        inner[wide] = centres + steps * draw_between(*limits, rng)
        latent[ranks.inner] = inner
        return latent

    def _move_cuts(
        self,
        ranks: _Ranks,
        latent: Floats,
        means: Floats,
        precisions: Floats,
        rng: np.random.Generator,
    ) -> None:
        """Draw the cuts with each latent value keeping its relative place between them.

        Holding the latent values themselves would pin the cuts between their neighbours.
        """
        cuts, segment, size = self.cuts, ranks.segment, len(self.cuts) - 1
        place = (latent[ranks.inner] - cuts[segment]) / np.diff(cuts)[segment]
        weight = precisions[ranks.inner]
        placed, weighted_means = weight * place, weight * means[ranks.inner]
        terms = None, weight, placed, placed * place, weighted_means, place * weighted_means
        count, total, first, second, mean, crossed = (
            np.bincount(segment, term, size).astype(float) for term in terms
        )
        diagonal = np.append(total - 2 * first + second, 0) + np.append(0, second)
        linear = np.append(mean - crossed, 0) + np.append(0, crossed)
        for end, rows in ((0, ranks.lowest), (-1, ranks.highest)):
            diagonal[end] += precisions[rows].sum()
            linear[end] += precisions[rows] @ (means[rows] - latent[rows] + cuts[end])
        self.cuts = _draw_cuts(cuts, _CutPosterior(diagonal, first - second, linear, count), rng)
        latent[ranks.inner] = self.cuts[segment] + place * np.diff(self.cuts)[segment]
        latent[ranks.lowest] += self.cuts[0] - cuts[0]
        latent[ranks.highest] += self.cuts[-1] - cuts[-1]


@dataclass(frozen=True)
class _CutPosterior:
    """log p(c) = −cᵀAc/2 + bᵀc + Σ nₖ log(cₖ₊₁ − cₖ), where A is tridiagonal."""

    diagonal: Floats
    beside: Floats
    linear: Floats
    counts: Floats

    def log_density(self, cuts: Floats) -> float:
        gaps = cuts[1:] - cuts[:-1]
        if gaps.min() <= 0:
            return -np.inf
        quadratic = self.diagonal @ cuts**2 / 2 + self.beside @ (cuts[1:] * cuts[:-1])
        return float(self.linear @ cuts - quadratic + self.counts @ np.log(gaps))

    def mode(self, cuts: Floats) -> tuple[Floats, Floats]:
        """The mode by Newton's method, and the upper Cholesky factor of the curvature there."""
        matrix = np.diag(self.diagonal) + np.diag(self.beside, 1) + np.diag(self.beside, -1)
        differences = np.diff(np.eye(len(cuts)), axis=0)
        for _ in range(100):
            gaps = differences @ cuts
            gradient = self.linear - matrix @ cuts + (self.counts / gaps) @ differences
            curvature = matrix + (differences.T * (self.counts / gaps**2)) @ differences
            root, step, _ = lapack.dposv(curvature, gradient)
            cuts = cuts + step / max(1, 2 * np.max(-(differences @ step) / gaps))
            if gradient @ step < 1e-4:
                break
        return cuts, np.triu(root)


def _draw_cuts(current: Floats, posterior: _CutPosterior, rng: np.random.Generator) -> Floats:
    """An independence Metropolis step. The proposal's t tails keep a far start from sticking."""
    mode, root = posterior.mode(current)

    def log_weight(cuts: Floats) -> float:
        distance = np.sum((root @ (cuts - mode)) ** 2)
        return posterior.log_density(cuts) + (PROPOSAL_DF + len(cuts)) / 2 * np.log1p(
            distance / PROPOSAL_DF
        )

    noise = rng.standard_normal(len(mode)) * np.sqrt(PROPOSAL_DF / rng.chisquare(PROPOSAL_DF))
    proposal = mode + lapack.dtrtrs(root, noise)[0]
    return proposal if log_weight(proposal) - log_weight(current) > -rng.exponential() else current
