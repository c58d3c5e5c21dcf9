"""Graham, Olchowski and Gilreath (2007): the power that too few imputations lose."""

from bisect import bisect_left
from typing import Any

import numpy as np
from scipy.special import gammaincinv, ndtr, ndtri, stdtrit

from svymi.arrays import Floats
from svymi.errors import SvymiError

# The power of the paper's simulation with nothing lost to imputation.
GRAHAM_POWER = 0.7839
MOST_IMPUTATIONS = 2**20
_NODES, _NODE_WEIGHTS = np.polynomial.legendre.leggauss(96)


def power(fmi: Any, m: Any, full_power: Any = 0.8) -> Any:
    """The power of a two-sided 5% test with m imputations, if infinitely many give `full_power`.

    With total variance 1 at infinite m and FMI γ, the estimate has variance 1 + γ/m, W = 1 − γ, and
    B is γ χ²(m − 1)/(m − 1). The t test's rejection rate is integrated over B. Arrays broadcast.

    Args:
        fmi: The fraction of missing information.
        m: The number of imputations.
        full_power: The power with infinitely many.

    Returns:
        The power, as a number or an array.

    Raises:
        SvymiError: If `fmi` is not a fraction, `m` is below 2, or `full_power` is not between 0.05
            and 1.

    Examples:
        >>> round(float(power(0.5, 5)), 2)
        0.69
    """
    gamma, count, full = (
        np.asarray(value, dtype=float)[..., None] for value in (fmi, m, full_power)
    )
    _require_fraction(gamma)
    if (count < 2).any() or not ((full > 0.05) & (full < 1)).all():
        raise SvymiError("m must be at least 2, and full_power between 0.05 and 1.")
    effect, df = ndtri(0.975) + ndtri(full), count - 1
    between = gamma * gammaincinv(df / 2, (_NODES + 1) / 2) * 2 / df
    added = (1 + 1 / count) * between
    total = 1 - gamma + added
    with np.errstate(divide="ignore"):
        critical = stdtrit(df * (total / added) ** 2, 0.975) * np.sqrt(total)
    spread = np.sqrt(1 + gamma / count)
    rejection = ndtr((effect - critical) / spread) + ndtr((-effect - critical) / spread)
    return (rejection @ _NODE_WEIGHTS / 2)[()]


def imputations_needed(fmi: Any, power_loss: float = 0.01, full_power: float = GRAHAM_POWER) -> Any:
    """The fewest imputations that lose less than the share `power_loss` of the power.

    Args:
        fmi: The fraction of missing information, or an array of them. One that was estimated from
            few imputations is noisy, so pass its upper limit, `fmi_high`.
        power_loss: The share of the power that may be lost.
        full_power: The power with infinitely many imputations; by default the paper's.

    Returns:
        A whole number, or an array of them.

    Raises:
        SvymiError: If `fmi` is not a fraction, or `power_loss` is not from 0.00001 up to 1.

    Examples:
        >>> imputations_needed([0.1, 0.5]).tolist()
        [7, 52]
    """
    fractions = np.asarray(fmi, dtype=float)
    _require_fraction(fractions)
    if np.isnan(fractions).any() or not 1e-5 <= power_loss < 1:
        raise SvymiError("fmi must not be NaN, and power_loss is a share from 0.00001 up to 1.")
    enough = (1 - power_loss) * full_power

    def fewest(gamma: float) -> int:
        return bisect_left(
            range(MOST_IMPUTATIONS), True, 2, key=lambda m: power(gamma, m, full_power) > enough
        )

    needed = np.vectorize(fewest, otypes=[int])(fractions)
    return int(needed) if needed.ndim == 0 else needed


def _require_fraction(fmi: np.ndarray) -> None:
    if ((fmi < 0) | (fmi > 1)).any():
        raise SvymiError("fmi is a fraction from 0 to 1, not a percentage.")


def imputations_wanted(fmi_high: Floats) -> int:
    """The m that loses under 1% of power at the upper limit of the largest of some FMIs."""
    return int(imputations_needed(np.nan_to_num(fmi_high).max(initial=0)))
