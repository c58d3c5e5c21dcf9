"""Whether some of a column's values lie apart from the rest, by more than chance."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import pdtrc

from svymi.arrays import Floats, Ints

GREATEST_CHANCE = 1e-4
# The tail is judged from this many rows. A value with this many ends a scale, and is no tail.
TAIL_ROWS, ROWS_AT_THE_END_OF_A_SCALE = 30, 20
# A gap is no accident if this many rows were to be expected in it.
ROWS_LACKING = 10
# A spike has this many times the rows of each of this many values on either side of it.
SPIKE_HEIGHT, NEIGHBOURS, MOST_SPIKES_TOGETHER = 10, 10, 4


@dataclass(frozen=True)
class Tally:
    """A column's distinct values, ascending, and the number of rows that have each."""

    values: Floats
    counts: Ints

    @classmethod
    def of(cls, column: Floats) -> "Tally":
        return cls(*np.unique(column[~np.isnan(column)], return_counts=True))

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, part: slice) -> "Tally":
        return Tally(self.values[part], self.counts[part])

    @property
    def rows(self) -> int:
        return int(self.counts.sum())

    def mirrored(self) -> "Tally":
        """Of the values' negatives, so that a rule for the top serves for the bottom too."""
        return Tally(-self.values[::-1], self.counts[::-1])


def stands_apart(below: Tally, above: Tally) -> bool:
    """Whether the values `above` lie beyond a gap that those `below` cannot explain."""
    last = below[-TAIL_ROWS:]
    spacing, gap = np.diff(last.values), above.values[0] - last.values[-1]
    step = min(spacing.min(initial=1), 1)
    if gap < 1.5 * step:
        return False
    # An uneven scale, such as 0, 2, 4, 8, goes on with values as common as its others.
    widest = (spacing[-3:] if len(spacing) else np.diff(above.values)).max(initial=0)
    uneven = len(below) < TAIL_ROWS and widest > 1
    if uneven and gap <= 2 * widest and are_as_common(above, below):
        return False
    # The values above are the bulk, as in an Apgar score, and those below its stragglers.
    if below.rows < min(above.rows, TAIL_ROWS) and gap <= np.ptp(above.values) + 1:
        return False
    ends_abruptly = last.counts[-1] >= min(ROWS_AT_THE_END_OF_A_SCALE, below.rows / 5)
    if ends_abruptly and last.counts[-1] * (gap / step - 1) >= ROWS_LACKING:
        return True
    chances = chance_of(above.counts, _expected_in_the_tail(last, above.values, step))
    clearly = chances[0] < 0.05 and chances.min() < GREATEST_CHANCE**2
    return bool(chances[0] < GREATEST_CHANCE or clearly)


def are_as_common(some: Tally, others: Tally) -> bool:
    """Whether each of some values has about the rows that a step of the same scale would."""
    typical = others.counts.mean()
    return bool(typical / 3 < some.counts.min() and some.counts.max() < 5 * typical)


def spikes(tally: Tally, may_be: Callable[[float], bool]) -> list[float]:
    """Those values that `may_be` spikes, and have far more rows than the values near them.

    One at an end of the range is left out, since a top code or a floor looks the same.
    """
    if len(tally) <= 2 * NEIGHBOURS:
        return []
    candidates = tally.counts >= SPIKE_HEIGHT
    candidates[[0, -1]] = False
    candidates[candidates] = [may_be(value) for value in tally.values[candidates]]
    found = []
    for place in np.flatnonzero(candidates):
        value, around = tally.values[place], slice(max(place - NEIGHBOURS, 0), place + NEIGHBOURS)
        near = np.abs(tally.values[around] - value) <= max(abs(value) / 10, NEIGHBOURS)
        high = near & (SPIKE_HEIGHT * tally.counts[around] > tally.counts[place])
        if candidates[around][high].all() and high.sum() <= MOST_SPIKES_TOGETHER:
            found.append(value)
    return found


def chance_of(counts: Ints, expected: Floats) -> Floats:
    """The Poisson probability of so many rows, or more."""
    return pdtrc(counts - 1, expected)


def _expected_in_the_tail(last: Tally, values: Floats, step: float) -> Floats:
    """The rows that a generalised Pareto tail of shape 1/4 would put at each of `values`."""
    size = min(TAIL_ROWS, last.rows // 2 + 1)
    tail = np.repeat(last.values, np.minimum(last.counts, TAIL_ROWS))[-size:]
    scale = np.mean(tail - tail[0]) + step / 4
    distances = 1 + (values - tail[0]) / (4 * scale)
    if values[0] - tail[-1] <= scale:
        # So near, a value may be a top code, which gathers all the rows beyond it.
        return len(tail) * distances**-4
    return len(tail) * step / scale * distances**-5
