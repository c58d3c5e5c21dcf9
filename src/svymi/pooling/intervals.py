"""Confidence limits from pooled estimates."""

import numpy as np
from scipy.special import betaincinv, stdtrit

from svymi.arrays import Floats


def t_interval(estimate: Floats, se: Floats, df: Floats, alpha: float) -> tuple[Floats, Floats]:
    margin = stdtrit(df, 1 - alpha / 2) * se
    return estimate - margin, estimate + margin


def effective_sample_size(proportion: Floats, variance: Floats, n: Floats) -> Floats:
    """p(1 − p)/T, and n where p is 0 or 1."""
    spread = proportion * (1 - proportion)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(spread <= 1e-15, n, spread / variance)


def korn_graubard(
    proportion: Floats, variance: Floats, n: Floats, df: Floats, alpha: float
) -> tuple[Floats, Floats]:
    """Clopper-Pearson limits on n_eff = p(1 − p)/T × (t_{n−1}/t_ν)², which is at most n."""
    p = np.clip(proportion, 0, 1)
    adjustment = (stdtrit(n - 1, 1 - alpha / 2) / stdtrit(df, 1 - alpha / 2)) ** 2
    size = np.minimum(effective_sample_size(p, variance, n) * adjustment, n)
    size = np.where(p * (1 - p) <= 1e-15, n, size)
    events = size * p
    low = np.where(p == 0, 0, betaincinv(events, size - events + 1, alpha / 2))
    high = np.where(p == 1, 1, betaincinv(events + 1, size - events, 1 - alpha / 2))
    undefined = np.isnan(variance) | ~(df > 0)
    return np.where(undefined, np.nan, low), np.where(undefined, np.nan, high)
