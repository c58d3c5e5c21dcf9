"""The NCHS presentation standard for proportions (Vital and Health Statistics 2(175))."""

import numpy as np

from svymi.arrays import Floats
from svymi.pooling.intervals import effective_sample_size


def nchs_reliability(
    proportion: Floats, variance: Floats, n: Floats, df: Floats, width: Floats
) -> tuple[list[str], list[str]]:
    """For each proportion, "show", "footnote", "review" or "suppress", and the reason.

    `width` is that of its 95% Korn-Graubard interval. The first rule that applies decides.
    """
    wide = width > 0.05
    rules = [
        (n < 30, "suppress", "fewer than 30 rows"),
        (np.isnan(width), "suppress", "no confidence interval"),
        (
            effective_sample_size(proportion, variance, n) < 30,
            "suppress",
            "effective sample size below 30",
        ),
        (width >= 0.30, "suppress", "interval is 0.30 or wider"),
        (
            wide & (width > 1.3 * proportion),
            "suppress",
            "interval is wider than 130% of the estimate",
        ),
        ((proportion <= 0) | (proportion >= 1), "review", "no events, or nothing else"),
        (df < 8, "review", "fewer than 8 degrees of freedom"),
        (wide & (width > 1.3 * (1 - proportion)), "footnote", "its complement is unreliable"),
    ]
    conditions, flags, reasons = zip(*rules, strict=True)
    return np.select(conditions, flags, "show").tolist(), np.select(
        conditions, reasons, ""
    ).tolist()
