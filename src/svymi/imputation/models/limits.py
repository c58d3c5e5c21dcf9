"""What an imputed number that nobody gave must keep to."""

from dataclasses import dataclass

import numpy as np

from svymi.arrays import Floats
from svymi.data.columns import Column

SHARE, PERCENTAGE, DAYS_OF_A_YEAR = 1.0, 100.0, 365.0


@dataclass(frozen=True)
class Limits:
    """The least and greatest value, and the decimal places if the observed values are rounded."""

    low: float
    high: float
    decimals: int | None

    @classmethod
    def of(cls, column: Column, bounds: tuple[float, float]) -> "Limits":
        low, high = np.clip(bounds, *column.capacity)
        observed = column.values[~np.isnan(column.values)]
        decimals = next((d for d in range(7) if np.array_equal(observed, observed.round(d))), None)
        return cls(low, high, 0 if column.integer else decimals)


def natural_bounds(observed: Floats) -> tuple[float, float]:
    """Amounts that were never negative stay so, as do shares and percentages below their whole."""
    if observed.min() < 0:
        return -np.inf, (0.0 if observed.max() <= 0 else np.inf)
    near = (whole for whole in (SHARE, PERCENTAGE) if 0.9 * whole <= observed.max() <= whole)
    # Above zero, not at it: the analysis may take logarithms.
    return observed.min() / 10, next(near, np.inf)


def tail_bounds(observed: Floats) -> tuple[float, float]:
    """A long tail can reach a whole from far below it, so any whole not yet passed is a bound."""
    low, high = natural_bounds(observed)
    wholes = (whole for whole in (SHARE, PERCENTAGE, DAYS_OF_A_YEAR) if observed.max() <= whole)
    return low, min([high, *wholes])
