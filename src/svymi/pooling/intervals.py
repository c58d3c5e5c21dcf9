"""The kinds of confidence interval that an estimator can declare."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy.special import betaincinv, stdtr, stdtrit

from svymi.arrays import Floats
from svymi.pooling.reliability import Verdicts, count_standard, proportion_standard
from svymi.pooling.variances import Pooled

Pair: TypeAlias = tuple[Floats, Floats]
# Keys of `Estimate.facts` that intervals read. They are not shown in a result.
BINOMIAL_VARIANCE, IMPUTATION_LIMITS = "_binomial variance", "_limits"


class Interval:
    """The estimate ± t × SE.

    In each method, `facts` has a row for each estimate, with `n` and the design effects.
    """

    name = "t"
    # The value that p-values are for.
    null = 0.0

    def limits(self, pooled: Pooled, facts: pd.DataFrame, alpha: float) -> Pair:
        margin = stdtrit(pooled.df, 1 - alpha / 2) * pooled.se
        return pooled.estimate - margin, pooled.estimate + margin

    def p_values(self, pooled: Pooled) -> Floats:
        return _two_sided(pooled.estimate, pooled.se, pooled.df)

    def for_pooling(self, values: Floats, variances: Floats) -> Pair:
        """What Rubin's rules get, from each imputation's estimates and variances."""
        return values, variances

    def reliability(self, pooled: Pooled, facts: pd.DataFrame) -> Verdicts | None:
        """Whether each estimate may be published, if a standard goes with the interval."""
        return None


@dataclass(frozen=True)
class Transformed(Interval):
    """A t interval on another scale, by the delta method, carried back."""

    name: str = field()
    forward: Callable[[Floats], Floats]
    slope: Callable[[Floats], Floats]
    back: Callable[[Floats], Floats]

    def limits(self, pooled: Pooled, facts: pd.DataFrame, alpha: float) -> Pair:
        with np.errstate(all="ignore"):
            centre = self.forward(pooled.estimate)
            margin = stdtrit(pooled.df, 1 - alpha / 2) * pooled.se * self.slope(pooled.estimate)
            return self.back(centre - margin), self.back(centre + margin)


class RatioInterval(Transformed):
    """Its p-values are for a ratio of 1, and agree with its limits."""

    null = 1.0

    def p_values(self, pooled: Pooled) -> Floats:
        with np.errstate(all="ignore"):
            return _two_sided(np.log(pooled.estimate), pooled.se / pooled.estimate, pooled.df)


class PooledOnScale(Transformed):
    """The estimates are pooled on its scale too, unless some imputation's lies at an end of it."""

    def for_pooling(self, values: Floats, variances: Floats) -> Pair:
        with np.errstate(all="ignore"):
            scaled = self.forward(values)
            centre = self.back(scaled.mean(axis=0))
            # Carried back along the tangent, they give the same pooled variance on either scale.
            slope = self.slope(centre)
            on_tangent = centre + (scaled - scaled.mean(axis=0)) / slope
            rescaled = variances * (self.slope(values) / slope) ** 2
            usable = np.isfinite(scaled).all(axis=0) & (np.ptp(values, axis=0) > 0)
        return np.where(usable, on_tangent, values), np.where(usable, rescaled, variances)


def _log_log(survival: Floats) -> Floats:
    return -np.log(-np.log(survival))


def _log_log_slope(survival: Floats) -> Floats:
    return -1 / (survival * np.log(survival))


def _from_log_log(scaled: Floats) -> Floats:
    return np.exp(-np.exp(-scaled))


COMPLEMENTARY_LOG_LOG = PooledOnScale(
    "complementary log-log t", _log_log, _log_log_slope, _from_log_log
)
LOG_SCALE = Transformed("log-scale t", np.log, np.reciprocal, np.exp)
RATIO_SCALE = RatioInterval(**vars(LOG_SCALE))


class CountInterval(Interval):
    """From the log scale, so that it stays positive, with the NCHS standard for counts."""

    name = LOG_SCALE.name

    def limits(self, pooled: Pooled, facts: pd.DataFrame, alpha: float) -> Pair:
        return LOG_SCALE.limits(pooled, facts, alpha)

    def reliability(self, pooled: Pooled, facts: pd.DataFrame) -> Verdicts:
        low, high = self.limits(pooled, facts, 0.05)
        n, analyses = facts["n"].to_numpy(), pooled.analyses
        with np.errstate(divide="ignore", invalid="ignore"):
            effective = n / facts["deff_com"].to_numpy() * analyses.within / pooled.variance
        return count_standard(pooled.estimate, effective, n, analyses.df_complete, high - low)


class KornGraubard(Interval):
    """Clopper-Pearson limits on the effective sample size, with NCHS's standard for them."""

    name = "Korn-Graubard"

    def limits(self, pooled: Pooled, facts: pd.DataFrame, alpha: float) -> Pair:
        effective, n = self._effective_n(pooled, facts), facts["n"].to_numpy()
        low, high = korn_graubard(pooled.estimate, effective, n, pooled.df, alpha)
        undefined = np.isnan(pooled.variance) | ~(pooled.df > 0)
        return np.where(undefined, np.nan, low), np.where(undefined, np.nan, high)

    def reliability(self, pooled: Pooled, facts: pd.DataFrame) -> Verdicts:
        low, high = self.limits(pooled, facts, 0.05)
        sizes = self._effective_n(pooled, facts), facts["n"].to_numpy()
        return proportion_standard(pooled.estimate, *sizes, pooled.analyses.df_complete, high - low)

    def _effective_n(self, pooled: Pooled, facts: pd.DataFrame) -> Floats:
        """n × the binomial variance / T, which is p(1 − p)/T unless p is standardised."""
        p, n = pooled.estimate, facts["n"].to_numpy()
        spread = p * (1 - p)
        if BINOMIAL_VARIANCE in facts:
            spread = n * facts[BINOMIAL_VARIANCE].to_numpy()
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(spread <= 1e-15, n, spread / pooled.variance)


class Woodruff(Interval):
    """Each imputation's limits at t × √(T/W) of its own standard errors, averaged."""

    name = "Woodruff"

    def limits(self, pooled: Pooled, facts: pd.DataFrame, alpha: float) -> Pair:
        with np.errstate(divide="ignore", invalid="ignore"):
            multiples = (
                stdtrit(pooled.df, 1 - alpha / 2) * pooled.se / np.sqrt(pooled.analyses.within)
            )
        found = np.full((len(facts), 2), np.nan)
        for place in np.flatnonzero(np.isfinite(multiples)):
            each = facts[IMPUTATION_LIMITS].iloc[place]
            found[place] = np.mean([limits(multiples[place]) for limits in each], axis=0)
        return found[:, 0], found[:, 1]


def korn_graubard(
    proportion: Floats, effective_n: Floats, n: Floats, df: Floats, alpha: float
) -> Pair:
    """Clopper-Pearson limits on n_eff × (t_{n−1}/t_ν)², which is at most n."""
    p = np.clip(proportion, 0, 1)
    adjustment = (stdtrit(n - 1, 1 - alpha / 2) / stdtrit(df, 1 - alpha / 2)) ** 2
    size = np.where(p * (1 - p) <= 1e-15, n, np.minimum(effective_n * adjustment, n))
    events = size * p
    low = np.where(p == 0, 0, betaincinv(events, size - events + 1, alpha / 2))
    return low, np.where(p == 1, 1, betaincinv(events + 1, size - events, 1 - alpha / 2))


def _two_sided(estimate: Floats, se: Floats, df: Floats) -> Floats:
    return 2 * stdtr(df, -np.abs(estimate / np.where(se > 0, se, np.nan)))
