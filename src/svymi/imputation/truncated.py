"""The standard normal distribution on an interval, accurate far into the tails.

scipy.stats.truncnorm does the same about 100 times more slowly, and these run in every sweep.
"""

import numpy as np
from scipy.special import ndtr, ndtri

from svymi.arrays import Floats

SMALLEST = 1e-300


def draw_below(upper: Floats, rng: np.random.Generator) -> Floats:
    """Draws below `upper`. Most limits are loose, so a plain draw is tried first."""
    draws = rng.standard_normal(len(upper))
    rejected = np.flatnonzero(draws > upper)
    limits = upper[rejected]
    inside = ndtri(np.maximum(ndtr(limits) * rng.random(len(limits)), SMALLEST))
    draws[rejected] = np.minimum(inside, limits)
    return draws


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
