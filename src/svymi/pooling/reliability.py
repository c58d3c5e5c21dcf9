"""The NCHS presentation standards.

Each gives "show", "footnote", "review" or "suppress", and why.
"""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from svymi.arrays import Floats, Mask

Verdicts: TypeAlias = tuple[list[str], list[str]]


def proportion_standard(
    proportion: Floats, effective_n: Floats, n: Floats, df: Floats, width: Floats
) -> Verdicts:
    """Vital and Health Statistics 2(175). `width` is that of the 95% Korn-Graubard interval."""
    wide = width > 0.05
    return _first_that_applies(
        (n < 30, "suppress", "fewer than 30 rows"),
        (np.isnan(width), "suppress", "no confidence interval"),
        (effective_n < 30, "suppress", "effective sample size below 30"),
        (width >= 0.30, "suppress", "interval is 0.30 or wider"),
        (
            wide & (width > 1.3 * proportion),
            "suppress",
            "interval is wider than 130% of the estimate",
        ),
        ((proportion <= 0) | (proportion >= 1), "review", "no events, or nothing else"),
        (df < 8, "review", "fewer than 8 degrees of freedom"),
        (wide & (width > 1.3 * (1 - proportion)), "footnote", "its complement is unreliable"),
    )


def count_standard(
    count: Floats, effective_n: Floats, n: Floats, df: Floats, width: Floats
) -> Verdicts:
    """Vital and Health Statistics 2(200).

    `width` is that of the 95% interval from the log scale.
    """
    return _first_that_applies(
        (n < 10, "suppress", "fewer than 10 rows"),
        (np.isnan(width), "suppress", "no confidence interval"),
        (effective_n < 10, "suppress", "effective sample size below 10"),
        (width > 1.6 * count, "suppress", "interval is wider than 160% of the estimate"),
        (df < 8, "review", "fewer than 8 degrees of freedom"),
    )


def _first_that_applies(*rules: tuple[Mask, str, str]) -> Verdicts:
    conditions: Sequence[Mask]
    conditions, flags, reasons = zip(*rules, strict=True)
    flag, reason = np.select(conditions, flags, "show"), np.select(conditions, reasons, "")
    return flag.tolist(), reason.tolist()
