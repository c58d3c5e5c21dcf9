"""The values that an ordered model can draw, and their places on the normal scale."""

from dataclasses import dataclass

import numpy as np
from scipy.special import exprel, ndtr, ndtri

from svymi.arrays import Floats, Ints
from svymi.imputation.models.limits import Limits

KNOT_SPACING = 0.4
FEWEST_BETWEEN_KNOTS = 6
# More than a scale from 0 to 100 has: a scale may well end at the last value seen.
FEWEST_VALUES_FOR_A_TAIL = 102
TAIL_ROWS, FEWEST_VALUES_IN_TAIL_ROWS = 20, 15
# The top tenth's mean excess over its distance from the median: 0.13 if uniform, 0.37 if normal.
LEAST_TAPER = 0.3
# A tail's cells and their whole length, in normal scores.
TAIL_CELL, TAIL_LENGTH = 0.05, 1.25
MOST_TAIL_SKEW = 1.0


@dataclass(frozen=True, eq=False)
class Scale:
    """The possible values, the normal score between each two, and the scores that are knots."""

    support: Floats
    scores: Floats
    knots: Floats

    @classmethod
    def of(cls, observed: Floats, limits: Limits) -> "Scale":
        support, counts = np.unique(observed, return_counts=True)
        below = np.cumsum(counts)[:-1]
        scores = ndtri(below / len(observed))
        inner_knots = scores[_inner_knots(scores, below)]
        if len(support) >= FEWEST_VALUES_FOR_A_TAIL:
            ordered = np.repeat(support, counts)
            lower, lower_scores = _tail(-ordered[::-1], -limits.low, limits.decimals)
            upper, upper_scores = _tail(ordered, limits.high, limits.decimals)
            support = np.concatenate([-lower[::-1], support, upper])
            scores = np.concatenate([-lower_scores[::-1], scores, upper_scores])
        return cls(support, scores, np.concatenate([scores[:1], inner_knots, scores[-1:]]))


def _inner_knots(scores: Floats, below: Ints) -> list[int]:
    chosen = [0]
    while True:
        # A heap on one value is wider than the spacing, so it gets knots on both sides.
        by_score = np.searchsorted(scores, scores[chosen[-1]] + KNOT_SPACING, side="right") - 1
        by_count = np.searchsorted(below, below[chosen[-1]] + FEWEST_BETWEEN_KNOTS)
        following = int(max(by_score, by_count))
        if following >= len(scores) - 1 or below[-1] - below[following] < FEWEST_BETWEEN_KNOTS:
            return chosen[1:]
        chosen.append(following)


def _tail(ordered: Floats, limit: float, decimals: int | None) -> tuple[Floats, Floats]:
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
        skew = np.clip(np.log(far / near) / halfway, 0, MOST_TAIL_SKEW)
    slope = far * np.exp(skew * (last - halfway)) / (halfway * exprel(skew * halfway))
    middles = np.arange(TAIL_CELL / 2, TAIL_LENGTH, TAIL_CELL)
    values = ordered[-1] + slope * middles * exprel(skew * middles)
    values, firsts = np.unique(
        values if decimals is None else values.round(decimals), return_index=True
    )
    kept = (ordered[-1] < values) & (values <= limit)
    return values[kept], last + TAIL_CELL * firsts[kept]


def _tapers(ordered: Floats) -> bool:
    """Whether the values thin out, as they would not at a top code, a heap or a natural limit."""
    median, decile = np.quantile(ordered, [0.5, 0.9])
    return bool(
        ordered[-2] < ordered[-1]
        and len(np.unique(ordered[-TAIL_ROWS:])) >= FEWEST_VALUES_IN_TAIL_ROWS
        and np.mean(ordered[ordered >= decile] - decile) > LEAST_TAPER * (decile - median)
    )
