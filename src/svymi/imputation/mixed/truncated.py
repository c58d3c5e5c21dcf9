"""The standard normal distribution on an interval, accurate far into the tails.

scipy.stats.truncnorm does the same about 100 times more slowly, and these run in every sweep.
"""

from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from svymi.arrays import Floats

# The table for `draw_below` has a row for each of these limits, and a column for each random byte.
TABLED_LIMITS = np.linspace(-6, 6, 385)


def draw_below(upper: Floats, rng: np.random.Generator) -> Floats:
    """Draws below `upper`, looked up in a table, which is five times faster than inverting Φ.

    Each is the mean of one of 256 equally likely slices, so that a sum of them has the right mean
    and all but 0.2% of the variance.
    """
    farthest, step = float(TABLED_LIMITS[-1]), float(TABLED_LIMITS[1] - TABLED_LIMITS[0])
    inside = upper.clip(-farthest, farthest)
    places = (inside * (1 / step) + len(TABLED_LIMITS) / 2).astype(np.intp)
    places <<= 8
    places += rng.bit_generator.random_raw(len(upper) // 8 + 1).view(np.uint8)[: len(upper)]
    draws = _slice_means().take(places, mode="clip")
    return draws + np.minimum(upper - inside, 0) if upper.min(initial=0) < -farthest else draws


@cache
def _slice_means() -> Floats:
    chances = ndtr(TABLED_LIMITS)[:, None] * np.linspace(0, 1, 257)
    density = np.exp(-(ndtri(chances) ** 2) / 2) / np.sqrt(2 * np.pi)
    return (-np.diff(density) / np.diff(chances)).astype(np.float32).ravel()


def draw_between(lower: Floats, upper: Floats, rng: np.random.Generator) -> Floats:
    side, near, far = _in_left_tail(lower, upper)
    floor = ndtr(far)
    chance = floor + (ndtr(near) - floor) * rng.random(len(floor))
    return side * np.clip(ndtri(np.clip(chance, np.finfo(float).tiny, 1 - 1e-16)), far, near)


def log_chance_between(lower: Floats, upper: Floats) -> Floats:
    _, near, far = _in_left_tail(lower, upper)
    return np.log(np.maximum(ndtr(near) - ndtr(far), np.finfo(float).tiny))


def _in_left_tail(lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
    """Mirror intervals on the right, where the distribution function rounds to 1."""
    side = 1 - 2.0 * (lower > 0)
    ends = side * lower, side * upper
    return side, np.maximum(*ends), np.minimum(*ends)
