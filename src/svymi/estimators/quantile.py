"""Quantiles, with Woodruff's standard errors."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from svymi.arrays import Floats
from svymi.data.coding import Factor
from svymi.data.expressions import Expression
from svymi.data.rows import AnalysedRows, CompletedRows
from svymi.design.contract import Estimate, Limits
from svymi.errors import SvymiError
from svymi.estimators.contract import Estimator, Traits
from svymi.estimators.means import mean
from svymi.estimators.outcomes import as_numbers
from svymi.pooling.intervals import Woodruff

AT_A_LIMIT = (
    "no standard error: the quantile's interval reaches a top code, a heap or the end of the data"
)
# A result keeps the distribution function within this many standard errors of each quantile.
ERRORS_KEPT = 30


@dataclass(frozen=True)
class WoodruffLimits:
    """The values at which the distribution function F is `share` ± a multiple of its `error`."""

    ranked: Floats
    cumulative: Floats
    share: float
    error: float

    @classmethod
    def near(
        cls, ranked: Floats, cumulative: Floats, share: float, error: float
    ) -> "WoodruffLimits":
        low, high = np.searchsorted(cumulative, share + ERRORS_KEPT * error * np.array([-1, 1]))
        kept = np.r_[0, max(low - 1, 0) : min(high + 1, len(ranked)), -1]
        return cls(ranked[kept], cumulative[kept], share, error)

    def __call__(self, multiple: float) -> Floats:
        return _inverse(
            self.ranked, self.cumulative, self.share + multiple * self.error * np.array([-1, 1])
        )

    def standard_error(self, df: float) -> float:
        """The width of the 95% interval over 2t, unless that interval runs off the data."""
        t = stdtrit(df, 0.975)
        inside = t * self.error <= min(self.share, 1 + 1e-12 - self.share)
        return float(np.diff(self(t))[0] / (2 * t)) if inside else np.nan


def quantile(values: Floats, weights: Floats, *, probabilities: Floats) -> Estimate:
    """The smallest value at which the weighted distribution function F reaches each probability.

    Woodruff (1952) puts a 95% interval on F at the quantile and carries it back through F. The
    standard error is that interval's width over 2t.
    """
    order = np.argsort(values)
    ranked, cumulative = values[order], np.cumsum(weights[order]) / weights.sum()

    quantiles = _inverse(ranked, cumulative, probabilities)
    below = mean((values[:, None] <= quantiles).astype(float), weights)

    def invert(errors: Floats, df: float) -> tuple[Floats, list[Limits]]:
        each = [
            WoodruffLimits.near(ranked, cumulative, *pair)
            for pair in zip(below.values, errors, strict=True)
        ]
        return np.array([limits.standard_error(df) for limits in each]), list(each)

    return replace(below, values=quantiles, invert=invert)


def _inverse(ranked: Floats, cumulative: Floats, shares: Floats) -> Floats:
    # The allowance keeps an exact half from being missed by rounding in the running sum.
    return ranked.take(np.searchsorted(cumulative, shares - 1e-12), mode="clip")


@dataclass(frozen=True, eq=False)
class Quantile(Estimator):
    factor: Factor
    terms: list[float] = field()

    @classmethod
    def of(cls, variable: Expression, q: Any) -> "Quantile":
        shares = np.atleast_1d(q)
        if (
            shares.dtype.kind not in "fi"
            or not shares.size
            or not ((shares >= 0) & (shares <= 1)).all()
        ):
            raise SvymiError(
                f"q is one or more shares from 0 to 1, such as 0.5 for the median; got {q!r}."
            )
        return cls(Factor(variable), list(dict.fromkeys(shares.astype(float).ravel().tolist())))

    @property
    def columns(self) -> tuple[str, ...]:
        return self.factor.expression.columns

    @property
    def traits(self) -> Traits:
        return Traits(
            f"Quantiles of {self.factor.name}",
            Woodruff(),
            zero_variance_note=AT_A_LIMIT,
            outcome=self.factor.expression,
        )

    def bind(self, rows: AnalysedRows) -> Estimator:
        return replace(self, factor=Factor.learn(self.factor.expression, rows))

    def arrays(self, rows: CompletedRows) -> tuple[Floats]:
        return (as_numbers(self.factor, rows),)

    def estimate(self, values: Floats, weights: Floats) -> Estimate:
        return quantile(values, weights, probabilities=np.array(self.terms))
