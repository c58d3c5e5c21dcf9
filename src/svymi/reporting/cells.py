"""Numbers as the text of a table's cells, which still know their values for a spreadsheet."""

from dataclasses import dataclass
from typing import Any

import numpy as np

MISSING, WITHHELD = "-", "*"
LONGEST_NUMBER = 19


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
        return text if len(text) <= LONGEST_NUMBER else f"{self.value:.4g}"


class Cell(str):
    """Text such as "1.25 (0.98 to 1.60)". In a spreadsheet each of its `parts` gets a column."""

    parts: tuple[Number | str, ...]

    @classmethod
    def of(cls, pattern: str, *parts: Number | str) -> "Cell":
        texts = [part.text() if isinstance(part, Number) else part for part in parts]
        cell = cls(MISSING if set(texts) == {MISSING} else pattern.format(*texts))
        cell.parts = parts
        return cell

    def marked(self, marks: str) -> "Cell":
        """With the marks of some footnotes after it."""
        if not marks:
            return self
        cell = Cell(self + marks)
        cell.parts = (*self.parts, marks.strip())
        return cell


def fixed(value: float, decimals: int) -> Cell:
    return Cell.of("{}", Number(value, decimals))


def interval(low: float, high: float, decimals: int) -> Cell:
    return Cell.of("{} to {}", Number(low, decimals, "low"), Number(high, decimals, "high"))


def with_interval(estimate: float, low: float, high: float, decimals: int) -> Cell:
    limits = interval(low, high, decimals).parts
    pattern = "{} (no interval)" if np.isnan([low, high]).all() else "{} ({} to {})"
    return Cell.of(pattern, Number(estimate, decimals, "estimate"), *limits)


def p_value(p: float) -> Cell:
    return Cell.of("{}", Number(p, 3, floor=0.001))


def p_in_words(p: float) -> str:
    text = p_value(p)
    return f"p < {text[1:]}" if text.startswith("<") else f"p = {text}"


def count_of(cases: float | None, rows: float) -> Cell:
    if cases is None:
        return fixed(rows, 0)
    return Cell.of("{} / {}", Number(cases, 0, "cases"), Number(rows, 0, "n"))


def decimals_for(value: float, se: float, digits: int = 3) -> int:
    """Enough to show some significant digits of the standard error."""
    size = se if se > 0 else abs(value) / 10
    if not 0 < size < np.inf:
        return 4
    decimals = int(np.clip(digits - 1 - np.floor(np.log10(size)), 0, 12))
    return min(decimals, 4) if size >= 1e-3 else decimals


def ratio_decimals(low: float, high: float) -> int:
    """Two, or more if they would hide the interval's width or round its lower limit to zero."""
    if not 0 < low < high < np.inf:
        return 2
    smallest = min((high - low) / 3, max(low, high / 100))
    return int(np.clip(-np.floor(np.log10(smallest)), 2, 8))


def effect_decimals(row: Any, as_ratio: bool) -> int:
    if as_ratio:
        return ratio_decimals(*_exponentials(row)[1:])
    return decimals_for(row.estimate, row.se, 2)


def effect(row: Any, as_ratio: bool, decimals: int | None = None) -> Cell:
    """A coefficient with its interval, from a row of a result's frame; or their exponentials."""
    estimate, low, high = (
        _exponentials(row) if as_ratio else (row.estimate, row.ci_low, row.ci_high)
    )
    if decimals is None:
        decimals = effect_decimals(row, as_ratio)
    return with_interval(estimate, low, high, decimals)


def common_decimals(frame: Any, as_ratio: bool) -> int:
    """For a column of like effects: what a typical one of them needs."""
    each = [effect_decimals(row, as_ratio) for row in frame.itertuples() if row.se > 0]
    return int(np.ceil(np.median(each))) if each else 2


def reference_cell(as_ratio: bool) -> Cell:
    return Cell.of("{} ({})", Number(1, 2) if as_ratio else Number(0, 0), "reference")


def _exponentials(row: Any) -> tuple[float, float, float]:
    with np.errstate(over="ignore"):
        estimate, low, high = np.exp([row.estimate, row.ci_low, row.ci_high])
    return estimate, low, high
