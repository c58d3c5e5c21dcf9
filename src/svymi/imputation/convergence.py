"""Judging chains from their traces. A trace array is chains × sweeps × statistics."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property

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


@dataclass(frozen=True)
class Verdict:
    """On one column: the R-hat and the autocorrelation that are worst against their limits."""

    rhat: float
    rhat_limit: float
    autocorrelation: float
    autocorrelation_limit: float

    @property
    def converged(self) -> bool:
        return self.rhat <= self.rhat_limit and self.autocorrelation <= self.autocorrelation_limit


def judge(traces: Floats, thin: int, negligible: Floats | float = 0) -> Verdict:
    """The autocorrelation between imputations may exceed 0.1 by 2.5 of Bartlett's standard errors.

    A statistic whose whole variance is `negligible` has no limits: no estimate can depend on it.
    """
    rhat, at_thin = split_rhat(traces), autocorrelation(traces, thin)
    earlier = sum(autocorrelation(traces, lag) ** 2 for lag in range(1, thin))
    error = np.sqrt((1 + 2 * earlier) / (traces.shape[0] * (traces.shape[1] - thin)))
    free = np.where(traces.var(axis=(0, 1)) < negligible, np.inf, 0)
    rhat_limit, limit = MAX_RHAT + free, MAX_AUTOCORRELATION + 2.5 * error + free
    a, b = np.argmax(np.where(free, -np.inf, rhat)), np.argmax(at_thin - limit)
    return Verdict(float(rhat[a]), float(rhat_limit[a]), float(at_thin[b]), float(limit[b]))


@dataclass(frozen=True, eq=False)
class ChainHistory:
    """The history of one set of chains.

    Attributes:
        burn_in: Sweeps before the first kept imputation.
        traces: For each column, chains × sweeps × statistics of its imputed values.
        correlations: For each column, its mean intraclass correlation at each level.
        traced_levels: For each column, the levels whose shares are traced; none for a mean and an
            SD.
        negligible: For each column, the variance of each statistic below which it cannot matter.
    """

    burn_in: int
    thin: int
    traces: Mapping[str, Floats]
    correlations: Mapping[str, Floats]
    traced_levels: Mapping[str, Floats]
    negligible: Mapping[str, Floats] = field(default_factory=dict)

    @cached_property
    def verdicts(self) -> dict[str, Verdict]:
        return {
            n: judge(t[:, self.burn_in :], self.thin, self.negligible.get(n, 0))
            for n, t in self.traces.items()
        }

    @property
    def unconverged(self) -> list[str]:
        return [name for name, verdict in self.verdicts.items() if not verdict.converged]

    @property
    def chains(self) -> int:
        return len(next(iter(self.traces.values())))

    def without(self, names: Collection[str]) -> "ChainHistory | None":
        """None if no column is left."""
        parts = self.traces, self.correlations, self.traced_levels, self.negligible
        kept = [
            {name: value for name, value in part.items() if name not in names} for part in parts
        ]
        return ChainHistory(self.burn_in, self.thin, *kept) if kept[0] else None
