"""Rubin's rules, with the degrees of freedom of Barnard and Rubin (1999)."""

import numpy as np

from svymi.arrays import Floats

# Missing information below this is rounding error.
NEGLIGIBLE = 1e-14
# So is a relative difference between estimates below this.
ROUNDING = 1e-13


def centred(estimates: Floats) -> Floats:
    """Each imputation's estimates less their mean; exactly zero where all are the same."""
    shifted = estimates - estimates[0]
    # A calibrated total is the same in every imputation, but for the rounding of its sum.
    is_rounding = np.abs(shifted).max(axis=0) <= ROUNDING * np.abs(estimates[0])
    return np.where(is_rounding, 0, shifted - shifted.mean(axis=0))


def between_variance(estimates: Floats) -> Floats:
    """B, the variance of each column of the m × k estimates."""
    return np.square(centred(estimates)).sum(axis=0) / max(len(estimates) - 1, 1)


def between_covariance(estimates: Floats) -> Floats:
    deviations = centred(estimates)
    return deviations.T @ deviations / max(len(estimates) - 1, 1)


def total_variance(within: Floats, between: Floats, m: int) -> Floats:
    """T = W + (1 + 1/m)B."""
    return within + (1 + 1 / m) * between


def missing_information(within: Floats, between: Floats, m: int) -> Floats:
    """λ = (1 + 1/m)B / T, and 0 where nothing varies."""
    total = total_variance(within, between, m)
    return (1 + 1 / m) * between / np.where(total == 0, 1, total)


def barnard_rubin_df(fmi: Floats, between_df: float, df_complete: Floats) -> Floats:
    """1/ν = λ²/(m − 1) + 1/ν_obs, where ν_obs = ν_com (1 − λ)(ν_com + 1)/(ν_com + 3).

    Where λ is zero but for rounding, ν = ν_com: complete data give the ordinary survey result.
    Where W is zero, as in a census, B's own m − 1 are the df. The formula can fall below 1,
    where a t distribution has no mean and its limits run to infinity, so ν stops at 1.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        observed = df_complete * (1 - fmi) * (1 - 2 / (df_complete + 3))
        pooled = 1 / (fmi**2 / between_df + np.where(np.isinf(df_complete), 0, 1 / observed))
    census = np.minimum(between_df, df_complete)
    return np.select(
        [fmi < NEGLIGIBLE, fmi == 1],
        [df_complete, census],
        np.maximum(pooled, np.minimum(df_complete, 1)),
    )


def rubin_fmi(fmi: Floats, df: Floats) -> Floats:
    """(r + 2/(ν + 3)) / (r + 1), where r = λ/(1 − λ): Rubin's version for a finite m."""
    return fmi + (1 - fmi) * 2 / (df + 3)
