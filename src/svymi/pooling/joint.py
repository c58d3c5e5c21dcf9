"""Pooled tests of several parameters at once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import chdtrc, fdtrc, fdtri

from svymi.arrays import Floats
from svymi.errors import SvymiError
from svymi.pooling.rubin import NEGLIGIBLE, barnard_rubin_df


@dataclass(frozen=True)
class FTest:
    """A test statistic and its F reference distribution.

    Attributes:
        statistic: The F statistic.
        df_num: Its numerator degrees of freedom.
        df_denom: Its denominator degrees of freedom.
        note: What a summary would say of the imputations, if they were redrawn or not checked.

    Examples:
        >>> import svymi
        >>> round(svymi.FTest(4.0, 2, 30).p_value, 3)
        0.029
    """

    statistic: float
    df_num: float
    df_denom: float
    note: str = ""

    @property
    def p_value(self) -> float:
        """The chance of a larger statistic under the null hypothesis."""
        if np.isinf(self.df_denom):
            return float(chdtrc(self.df_num, self.df_num * self.statistic))
        return float(fdtrc(self.df_num, self.df_denom, self.statistic))

    @property
    def pvalue(self) -> float:
        """statsmodels' name for `p_value`."""
        return self.p_value

    def __repr__(self) -> str:
        df = f"{self.df_num:.3g}, {self.df_denom:.4g}"
        return f"F({df}) = {self.statistic:.4g}, p = {self.p_value:.3g}\n{self.note}".rstrip()


def as_row(test: Callable[[], FTest]) -> dict[str, Any]:
    """A test as a row of a table, where one that cannot be made must not cost the others."""
    try:
        found, note = test(), ""
    except SvymiError as error:
        found, note = FTest(np.nan, np.nan, np.nan), str(error)
    numbers = ("statistic", "df_num", "df_denom", "p_value")
    return {**{name: getattr(found, name) for name in numbers}, "note": note}


def wald_test(
    estimate: Floats, within: Floats, between: Floats, m: int, df_complete: float, scattered: bool
) -> FTest:
    """D1 of Li, Raghunathan and Rubin (1991), adjusted for a design's few degrees of freedom.

    D1 = θᵀW⁻¹θ / (k(1 + r)), where r = (1 + 1/m) tr(BW⁻¹)/k. W rests on ν_com degrees of freedom,
    so as for Hotelling's T² the statistic is scaled by (ν_com − k + 1)/ν_com, and ν_com − k + 1
    stands for the complete-data df.

    Reiter's df assume that missing values take their share of the df with them. Where they are
    `scattered`, so that every PSU keeps observed rows, none is lost, and W is only 1/(1 + r) of T:
    by Satterthwaite's rule it then counts for ν_com (1 + r)² df.
    """
    k, errors = len(estimate), np.sqrt(np.diag(within))
    scale = np.outer(errors, errors)
    if k > df_complete or not errors.all() or np.linalg.eigvalsh(within / scale)[0] < 1e-10:
        raise SvymiError(
            f"These {k} parameters cannot be tested together: their covariance is singular, or the "
            f"design has only {df_complete:g} degrees of freedom. Test fewer."
        )
    precision = np.linalg.inv(within / scale) / scale
    increase = (1 + 1 / m) * float(np.sum(between * precision)) / k
    statistic = float(estimate @ precision @ estimate) / (k * (1 + increase))
    if scattered and k > 1 and increase > NEGLIGIBLE:
        df_within = df_complete * (1 + increase) ** 2
        df = 1 / (1 / _d1_df(increase, k, m, np.inf) + 1 / (df_within - k + 1))
        return within_df(FTest(statistic * (1 - (k - 1) / df_within), k, df), df_complete - k + 1)
    return FTest(
        statistic * (1 - (k - 1) / df_complete), k, _d1_df(increase, k, m, df_complete - k + 1)
    )


def within_df(test: FTest, most: float) -> FTest:
    """The test on no more df than the design has, scaled to reject alike at 5% and less beyond."""
    df = min(test.df_denom, most)
    scale = fdtri(test.df_num, df, 0.95) / fdtri(test.df_num, test.df_denom, 0.95)
    return FTest(test.statistic * float(scale), test.df_num, df)


def _d1_df(increase: float, k: int, m: int, df_complete: float) -> float:
    """Reiter's (2007) df where its expansion holds, else Barnard and Rubin's on k(m − 1)."""
    t = k * (m - 1)
    fallback = float(
        barnard_rubin_df(np.array(increase / (1 + increase)), t, np.array(df_complete))
    )
    if k == 1 or t <= 4 or increase < NEGLIGIBLE:
        return fallback
    a = increase * t / (t - 2)
    if np.isinf(df_complete):
        return 4 + (t - 4) * (1 + 1 / a) ** 2
    adjusted = df_complete * (df_complete + 1) / (df_complete + 3)
    c1, c2 = adjusted - 2 * (1 + a), adjusted - 4 * (1 + a)
    if c2 <= 1:
        return fallback
    terms = (
        c1 / ((1 + a) ** 2 * c2)
        + 8 * c1 / ((1 + a) * c2**2)
        + 4 / ((1 + a) * c2)
        + 4 / (c2 * c1)
        + 16 * c1 / c2**3
        + 8 / c2**2
    )
    return 4 + 1 / (1 / c2 + a**2 * terms / (t - 4))
