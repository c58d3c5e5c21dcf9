"""Quantiles, with Woodruff's standard errors."""

from dataclasses import replace

import numpy as np
from scipy.special import stdtrit

from svymi.arrays import Floats
from svymi.design.contract import Estimate
from svymi.estimation.descriptive import mean


def quantile(values: Floats, weights: Floats, *, probabilities: Floats) -> Estimate:
    """The smallest value at which the weighted distribution function F reaches each probability.

    Woodruff (1952) puts a 95% interval on F at the quantile and carries it back through F. The
    standard error is that interval's width over 2t.
    """
    order = np.argsort(values)
    ranked, cumulative = values[order], np.cumsum(weights[order]) / weights.sum()

    def inverse(shares: Floats) -> Floats:
        # The allowance keeps an exact half from being missed by rounding in the running sum.
        found = ranked.take(np.searchsorted(cumulative, shares - 1e-12), mode="clip")
        return np.where((shares >= 0) & (shares <= 1 + 1e-12), found, np.nan)

    quantiles = inverse(probabilities)
    below = mean((values[:, None] <= quantiles).astype(float), weights)

    def woodruff(share_errors: Floats, df: float) -> Floats:
        t = stdtrit(df, 0.975)
        return (
            inverse(below.values + t * share_errors) - inverse(below.values - t * share_errors)
        ) / (2 * t)

    return replace(below, values=quantiles, rescale=woodruff)
