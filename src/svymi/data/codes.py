"""Numbers that stand for a missing answer by the conventions of survey files."""

import numpy as np

from svymi.arrays import Floats
from svymi.errors import listing

NEGATIVE_CODES = (-9999, -999, -99, -98, -97, -88, -77, -9, -8, -7)
HIGH_CODES = (
    *(int(d * n + last) for n in range(1, 8) for d, last in ("99", "98", "97", "88", "77")),
    *(99.9, 99.99, 999.9, 999.99, 9999.9),
)
# NHANES codes a refusal on a short scale as 7, and "don't know" as 9.
SHORT_SCALE_CODES = (7, 9)


def missing_value_codes(values: Floats) -> list[float]:
    """Conventional codes, such as -9 or 999, that stand apart from every other value."""
    ends = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    if not np.isin(ends, (-1, *NEGATIVE_CODES, *HIGH_CODES, *SHORT_SCALE_CODES)).any():
        return []
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    low, high = np.isin(distinct, NEGATIVE_CODES), np.isin(distinct, HIGH_CODES)
    others = distinct[~low & ~high & (distinct != -1)]
    if not len(others) or counts.sum() < 30:
        return []
    # -1 can be a real step of a scale that passes through zero.
    apart = len(others) > 2 and (others[0] > 0 or (others != others.round()).any())
    negative = (low | ((distinct == -1) & (counts > 1) & apart)) & (others[0] >= 0)
    # 77 or 99 alone can be an ordinary outlier.
    beyond = high & (distinct > 1.5 * others[-1])
    beyond &= (counts > 1) | (distinct > max(100, 2 * others[-1]))
    short = np.isin(distinct, SHORT_SCALE_CODES)
    scale = distinct[~short & ~negative & ~beyond]
    is_short_scale = 2 <= len(scale) <= 5 and np.array_equal(scale, np.arange(1, len(scale) + 1))
    found = distinct[negative | beyond | (short & is_short_scale & (counts.sum() >= 100))]
    return [int(code) if code.is_integer() else code for code in found.tolist()]


def describe_codes(name: str, codes: list[float]) -> str:
    return (
        f"Column {name!r} has the value(s) {listing(codes)}, far from the rest, which look like "
        f"codes for a missing answer. Use data.replace({{{name!r}: {codes}}}, numpy.nan)."
    )
