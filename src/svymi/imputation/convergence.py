"""Judging chains from their traces. A trace array is chains × sweeps × statistics."""

import numpy as np

from svymi.arrays import Floats

MAX_RHAT = 1.1
MAX_AUTOCORRELATION = 0.1


def split_rhat(traces: Floats) -> Floats:
    """Gelman and Rubin's R-hat over the halves of each chain; 1 for a constant statistic."""
    length = traces.shape[1] // 2
    halves = np.concatenate([traces[:, :length], traces[:, -length:]])
    within = halves.var(axis=1, ddof=1).mean(axis=0)
    between = halves.mean(axis=1).var(axis=0, ddof=1)
    varies = np.ptp(halves, axis=(0, 1)) > 0
    ratio = np.divide(between, within, out=np.full(len(within), np.inf), where=within > 0)
    return np.where(varies, np.sqrt((length - 1) / length + ratio), 1.0)


def autocorrelation(traces: Floats, lag: int) -> Floats:
    """Around the mean of all chains, so that chains which have not met look correlated."""
    centred = traces - traces.mean(axis=(0, 1))
    variance = np.mean(centred**2, axis=(0, 1))
    covariance = np.mean(centred[:, lag:] * centred[:, :-lag], axis=(0, 1))
    varies = np.ptp(traces, axis=(0, 1)) > 0
    return np.divide(covariance, variance, out=np.zeros(len(variance)), where=varies)


def judge(traces: Floats, thin: int) -> tuple[Floats, Floats, Floats]:
    """Each statistic's R-hat, its autocorrelation between imputations, and whether both pass.

    The autocorrelation may exceed its limit by 2.5 of Bartlett's standard errors.
    """
    rhat, at_thin = split_rhat(traces), autocorrelation(traces, thin)
    earlier = sum(autocorrelation(traces, lag) ** 2 for lag in range(1, thin))
    error = np.sqrt((1 + 2 * earlier) / (traces.shape[0] * (traces.shape[1] - thin)))
    return rhat, at_thin, (rhat <= MAX_RHAT) & (at_thin <= MAX_AUTOCORRELATION + 2.5 * error)
