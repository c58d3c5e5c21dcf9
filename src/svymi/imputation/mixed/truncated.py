"""The standard normal distribution on an interval, accurate far into the tails.

scipy.stats.truncnorm does the same about 100 times more slowly, and these run in every sweep.
"""

from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from svymi.arrays import Floats

SMALLEST = 1e-300
# The table for `draw_below` has limits in this range and step, and a column for each random byte.
FARTHEST_LIMIT, STEPS_IN_AN_SD = 6, 32


def draw_below(upper: Floats, rng: np.random.Generator) -> Floats:
    """Draws below `upper`, looked up in a table, which is five times faster than inverting Φ.

    Each is the mean of one of 256 equally likely slices, so that a sum of them has the right mean
    and all but 0.2% of the variance.
    """
    inside = upper.clip(-FARTHEST_LIMIT, FARTHEST_LIMIT)
    places = (inside * STEPS_IN_AN_SD + (FARTHEST_LIMIT * STEPS_IN_AN_SD + 0.5)).astype(np.intp)
    places <<= 8
    places += rng.bit_generator.random_raw(len(upper) // 8 + 1).view(np.uint8)[: len(upper)]
    draws = _slice_means().take(places, mode="clip")
    return (
        draws + np.minimum(upper - inside, 0) if upper.min(initial=0) < -FARTHEST_LIMIT else draws
    )


@cache
def _slice_means() -> Floats:
    limits = np.linspace(-FARTHEST_LIMIT, FARTHEST_LIMIT, 2 * FARTHEST_LIMIT * STEPS_IN_AN_SD + 1)
    chances = ndtr(limits)[:, None] * np.linspace(0, 1, 257)
    density = np.exp(-(ndtri(chances) ** 2) / 2) / np.sqrt(2 * np.pi)
    return (-np.diff(density) / np.diff(chances)).astype(np.float32).ravel()


def draw_between(lower: Floats, upper: Floats, rng: np.random.Generator) -> Floats:
    side, near, far = _in_left_tail(lower, upper)
    floor = ndtr(far)
    chance = floor + (ndtr(near) - floor) * rng.random(len(floor))
    return side * np.clip(ndtri(np.clip(chance, SMALLEST, 1 - 1e-16)), far, near)


def log_chance_between(lower: Floats, upper: Floats) -> Floats:
    _, near, far = _in_left_tail(lower, upper)
    return np.log(np.maximum(ndtr(near) - ndtr(far), SMALLEST))


def _in_left_tail(lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
    """Mirror intervals on the right, where the distribution function rounds to 1."""
    side = 1 - 2.0 * (lower > 0)
    ends = side * lower, side * upper
    return side, np.maximum(*ends), np.minimum(*ends)
