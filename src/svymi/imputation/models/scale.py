"""How a number's values lie on the scale of its latent normal regression.

Each possible value owns an interval of the latent scale, as in an ordinal probit. The thresholds
are a monotone, piecewise linear function of the values' normal scores, so a dozen parameters serve
any number of values. They are drawn too, which carries the doubt about the shape into the
imputations. Where the residuals are normal as they stand, the function is a straight line in the
values.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.special import exprel, ndtr, ndtri

from svymi.arrays import Floats, Ints
from svymi.imputation.encoders import ROWS_A_PARAMETER
from svymi.imputation.mixed.truncated import draw_below, draw_between, log_chance_between
from svymi.imputation.models.limits import Limits
from svymi.imputation.models.thresholds import ThresholdPosterior

KNOT_SPACING = 0.4
# A tail is judged from this many rows, and goes on for this many normal scores.
TAIL_ROWS, TAIL_LENGTH = 20, 1.25
# The top tenth's mean excess over its distance from the median: 0.13 if uniform, 0.37 if normal.
LEAST_TAPER = 0.3


class Scale(Protocol):
    @property
    def parameters(self) -> int:
        """How many thresholds are free, besides the scale's unit."""

    def rescale(self, factor: float) -> None: ...

    def latent(
        self, values: Floats, means: Floats, sds: Floats, rng: np.random.Generator
    ) -> Floats:
        """Draw each observed value's place on the latent scale, and the scale's own parameters."""

    def draw(
        self, means: Floats, sds: Floats, shift: float, rng: np.random.Generator
    ) -> Floats: ...

    def log_likelihood(self, values: Floats, means: Floats, sds: Floats) -> Floats: ...


@dataclass
class LinearScale:
    centre: float
    unit: float
    limits: Limits
    parameters = 0

    def rescale(self, factor: float) -> None:
        self.unit /= factor

    def latent(
        self, values: Floats, means: Floats, sds: Floats, rng: np.random.Generator
    ) -> Floats:
        return (values - self.centre) / self.unit

    def draw(self, means: Floats, sds: Floats, shift: float, rng: np.random.Generator) -> Floats:
        centres, sds = self.centre + shift + self.unit * means.astype(float), self.unit * sds
        values = centres + sds * rng.standard_normal(len(centres))
        outside = np.flatnonzero((values < self.limits.low) | (values > self.limits.high))
        if len(outside):
            lower, upper = (
                (end - centres[outside]) / sds[outside]
                for end in (self.limits.low, self.limits.high)
            )
            values[outside] = centres[outside] + sds[outside] * draw_between(lower, upper, rng)
        # Single precision halves the memory of the imputations, where it is fine enough.
        if self.limits.decimals is None and abs(self.centre) < 100 * self.unit < 1e30:
            values = values.astype(np.float32).astype(float)
        return self.limits.apply(values)

    def log_likelihood(self, values: Floats, means: Floats, sds: Floats) -> Floats:
        return -0.5 * (((values - self.centre) / self.unit - means) / sds) ** 2 - np.log(sds)


class FreeScale:
    """`support` has the possible values, `scores` the normal score between each two of them."""

    def __init__(self, observed: Floats, limits: Limits) -> None:
        support, counts = np.unique(observed, return_counts=True)
        below = np.cumsum(counts)[:-1]
        scores, ordered = ndtri(below / len(observed)), np.repeat(support, counts)
        lower, lower_scores = _tail(
            -ordered[::-1], Limits(-limits.high, -limits.low, limits.decimals, limits.single)
        )
        upper, upper_scores = _tail(ordered, limits)
        self.support = np.concatenate([-lower[::-1], support, upper])
        self.scores = np.concatenate([-lower_scores[::-1], scores, upper_scores])
        self.knots = np.concatenate(
            [self.scores[:1], scores[_inner_knots(scores, below)], self.scores[-1:]]
        )
        self.cuts = self.knots.copy()
        self._ranked: tuple[Floats, Ints] | None = None

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_ranked": None}

    @property
    def parameters(self) -> int:
        return len(self.cuts)

    @property
    def thresholds(self) -> Floats:
        return np.interp(self.scores, self.knots, self.cuts)

    def rescale(self, factor: float) -> None:
        self.cuts = factor * self.cuts

    def latent(
        self, values: Floats, means: Floats, sds: Floats, rng: np.random.Generator
    ) -> Floats:
        rank, thresholds = self._rank_again(values), self.thresholds
        # Within an interval this narrow, the normal density is as good as flat.
        widths = np.diff(thresholds, prepend=thresholds[0], append=thresholds[-1])
        lower, width = np.append(thresholds[0], thresholds).take(rank), widths.take(rank)
        latent = lower + width * rng.random(len(rank), dtype=np.float32)
        wide = np.flatnonzero(width > 0.1 * sds)
        centres, steps = means[wide], sds[wide]
        start = (lower[wide] - centres) / steps
        latent[wide] = centres + steps * draw_between(start, start + width[wide] / steps, rng)
        ends = np.flatnonzero(width == 0)
        steps = np.where(rank[ends] == 0, 1, -1) * sds[ends]
        latent[ends] = means[ends] + steps * draw_below((lower[ends] - means[ends]) / steps, rng)
        return self._move_cuts(rank, ends, latent, means, sds**-2.0, rng)

    def draw(self, means: Floats, sds: Floats, shift: float, rng: np.random.Generator) -> Floats:
        latent = means + sds * rng.standard_normal(len(means))
        return shifted(
            self.support[np.searchsorted(self.thresholds, latent)], shift, self.support, rng
        )

    def log_likelihood(self, values: Floats, means: Floats, sds: Floats) -> Floats:
        edges, rank = np.concatenate([[-np.inf], self.thresholds, [np.inf]]), self._rank(values)
        return log_chance_between((edges[rank] - means) / sds, (edges[rank + 1] - means) / sds)

    def _rank(self, values: Floats) -> Ints:
        return np.searchsorted(self.support, values).clip(max=len(self.support) - 1)

    def _rank_again(self, values: Floats) -> Ints:
        """From one sweep to the next, only imputed values change."""
        if self._ranked is None or len(self._ranked[0]) != len(values):
            self._ranked = values, self._rank(values)
        last, rank = self._ranked
        changed = np.flatnonzero(last != values)
        rank[changed], self._ranked = self._rank(values[changed]), (values, rank)
        return rank

    def _move_cuts(
        self,
        rank: Ints,
        ends: Ints,
        latent: Floats,
        means: Floats,
        precisions: Floats,
        rng: np.random.Generator,
    ) -> Floats:
        """Draw the cuts with each latent value keeping its relative place between them.

        Holding the latent values themselves would pin the cuts between their neighbours. A value
        beyond the outer cuts keeps its distance from them.
        """
        cuts, size = self.cuts, len(self.cuts) - 1
        segment = (
            (np.searchsorted(self.knots, np.append(self.scores, np.inf)) - 1)
            .clip(0, size - 1)
            .take(rank)
        )
        place = (latent - cuts.take(segment)) * (1 / np.diff(cuts)).take(segment)
        place[ends] = rank[ends] > 0
        beyond = latent[ends] - np.where(rank[ends] > 0, cuts[-1], cuts[0])
        targets = means.astype(float)
        targets[ends] -= beyond
        placed = precisions * place
        terms = precisions, placed, placed * place, precisions * targets, placed * targets
        total, first, second, mean, crossed = (
            np.bincount(segment, term, size).astype(float) for term in terms
        )
        counts = np.bincount(segment, minlength=size) - np.bincount(segment[ends], minlength=size)
        diagonal = np.append(total - 2 * first + second, 0) + np.append(0, second)
        linear = np.append(mean - crossed, 0) + np.append(0, crossed)
        self.cuts = ThresholdPosterior(diagonal, first - second, linear, counts).step(cuts, rng)
        moved = self.cuts.take(segment) + place * np.diff(self.cuts).take(segment)
        moved[ends] += beyond
        return moved


def shifted(values: Floats, shift: float, support: Floats, rng: np.random.Generator) -> Floats:
    """values + shift, rounded at random to a neighbouring possible value, which keeps the mean."""
    chances = rng.random(len(values))
    if not shift:
        return values
    place = np.interp(values + shift, support, np.arange(len(support)))
    return support[(place + chances).astype(int)]


def _inner_knots(scores: Floats, below: Ints) -> list[int]:
    chosen = [0]
    while True:
        # A heap on one value is wider than the spacing, so it gets knots on both sides.
        by_score = np.searchsorted(scores, scores[chosen[-1]] + KNOT_SPACING, side="right") - 1
        by_count = np.searchsorted(below, below[chosen[-1]] + ROWS_A_PARAMETER)
        following = int(max(by_score, by_count))
        if following >= len(scores) - 1 or below[-1] - below[following] < ROWS_A_PARAMETER:
            return chosen[1:]
        chosen.append(following)


def _tail(ordered: Floats, limits: Limits) -> tuple[Floats, Floats]:
    """Values past the last of `ordered`, and the normal score at which each begins.

    They share half of the last row's chance, so that an outlier is drawn no more often than it was
    seen. They follow the curve a + b exp(gz), a lognormal that turns normal as g goes to 0, through
    the median, the tenth value from the end, and the score halfway between.
    """
    if not _tapers(ordered):
        return np.empty(0), np.empty(0)
    halfway, last = -ndtri(TAIL_ROWS / 2 / len(ordered)) / 2, -ndtri(0.5 / len(ordered))
    near, far = np.diff(np.quantile(ordered, ndtr([0, halfway, 2 * halfway]), method="hazen"))
    with np.errstate(divide="ignore"):
        skew = np.clip(np.log(far / near) / halfway, 0, 1)
    slope = far * np.exp(skew * (last - halfway)) / (halfway * exprel(skew * halfway))
    starts, cell = np.linspace(0, TAIL_LENGTH, 30, endpoint=False, retstep=True)
    middles = starts + cell / 2
    values, firsts = np.unique(
        limits.apply(ordered[-1] + slope * middles * exprel(skew * middles)), return_index=True
    )
    kept = (ordered[-1] < values) & (values < limits.high)
    return values[kept], last + starts[firsts[kept]]


def _tapers(ordered: Floats) -> bool:
    """Whether the values thin out, as they would not at a top code, a heap or a natural limit."""
    median, decile = np.quantile(ordered, [0.5, 0.9])
    return bool(
        len(ordered) > 2 * TAIL_ROWS
        and ordered[-2] < ordered[-1]
        and len(np.unique(ordered[-TAIL_ROWS:])) >= 0.75 * TAIL_ROWS
        and np.mean(ordered[ordered >= decile] - decile) > LEAST_TAPER * (decile - median)
    )
