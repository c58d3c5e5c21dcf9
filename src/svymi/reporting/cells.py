"""Numbers as the text of a table's cells, which still know their values for a spreadsheet."""

from dataclasses import dataclass
from typing import Any

import numpy as np

MISSING, WITHHELD = "-", "*"


@dataclass(frozen=True)
class Number:
    """`name` heads its column in a spreadsheet. A value below `floor` is shown as "<floor"."""

    value: float
    decimals: int
    name: str = ""
    floor: float | None = None

    def text(self, separator: str = ",") -> str:
        if np.isnan(self.value):
            return MISSING
        if self.floor is not None and self.value < self.floor:
            return f"<{self.floor:g}"
        text = f"{self.value:z{separator}.{self.decimals}f}"
        return text if len(text) <= 19 else f"{self.value:.4g}"


class Cell(str):
    """The text of one or more numbers, such as "1.25 (0.98 to 1.60)"."""

    numbers: tuple[Number, ...]

    @classmethod
    def of(cls, pattern: str, *numbers: Number) -> "Cell":
        known = any(not np.isnan(number.value) for number in numbers)
        cell = cls(pattern.format(*(number.text() for number in numbers)) if known else MISSING)
        cell.numbers = numbers
        return cell


def fixed(value: float, decimals: int) -> Cell:
    return Cell.of("{}", Number(value, decimals))


def interval(low: float, high: float, decimals: int) -> Cell:
    return Cell.of("{} to {}", Number(low, decimals, "low"), Number(high, decimals, "high"))


def with_interval(estimate: float, low: float, high: float, decimals: int) -> Cell:
    return Cell.of(
        "{} ({} to {})", Number(estimate, decimals), *interval(low, high, decimals).numbers
    )


def p_value(p: float) -> Cell:
    return Cell.of("{}", Number(p, 3, floor=0.001))


def decimals_for(value: float, se: float, digits: int = 3) -> int:
    """Enough to show some significant digits of the standard error."""
    size = se if se > 0 else abs(value) / 10
    if not 0 < size < np.inf:
        return 4
    decimals = int(np.clip(digits - 1 - np.floor(np.log10(size)), 0, 12))
    return min(decimals, 4) if size >= 1e-3 else decimals


def ratio_decimals(low: float, high: float) -> int:
    """Two, or more for an interval that they would hide."""
    return int(np.clip(1 - np.floor(np.log10(high - low)), 2, 6)) if 0 < high - low < np.inf else 2


def effect(row: Any, as_ratio: bool) -> Cell:
    """A coefficient with its interval, from a row of a result's frame; or their exponentials."""
    values = np.array([row.estimate, row.ci_low, row.ci_high])
    with np.errstate(over="ignore"):
        estimate, low, high = np.exp(values) if as_ratio else values
    return with_interval(
        estimate,
        low,
        high,
        ratio_decimals(low, high) if as_ratio else decimals_for(estimate, row.se, 2),
    )


def count_of(cases: float | None, rows: float) -> Cell:
    return (
        fixed(rows, 0)
        if cases is None
        else Cell.of("{} / {}", Number(cases, 0, "cases"), Number(rows, 0, "n"))
    )


def p_in_words(p: float) -> str:
    text = p_value(p)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"
