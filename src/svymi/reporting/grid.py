"""The content of a table, apart from the formats that it can be written in."""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from svymi.reporting.cells import MISSING, Cell, Number

INDENT = "  "


@dataclass(frozen=True, eq=False, repr=False)
class Grid:
    """A title, rows of text, and remarks.

    Attributes:
        rows: The label, then the cells. A label that starts with two spaces is indented.
        numbers: The unrounded values.
        preamble: Named lines above the table.
        notes: Footnotes.
        continued: Further tables that go with this one.
    """

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    numbers: pd.DataFrame
    preamble: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = ()
    continued: Sequence["Grid"] = ()

    @property
    def remarks(self) -> list[str]:
        return [*(f"{name}: {text}" for name, text in self.preamble), *self.notes]

    def spreadsheet(self) -> tuple[list[tuple[str, list[str]]], list[list[str | Number]]]:
        """The table with a column for each number, so that "1.2 to 3.4" makes two.

        Each header comes with the names of the columns that it spans.
        """
        headers = []
        rows: list[list[str | Number]] = [[] for _ in self.rows]
        for place, header in enumerate(self.headers):
            cells = [_parts(row[place], is_label=not place) for row in self.rows]
            width = max(map(len, cells), default=1)
            padded = [[*parts, *[""] * (width - len(parts))] for parts in cells]
            names = [_name_of(column) for column in zip(*padded, strict=True)]
            headers.append((header, names if width > 1 else [""]))
            for row, parts in zip(rows, padded, strict=True):
                row += parts
        return headers, rows


def _parts(cell: str, is_label: bool) -> Sequence[str | Number]:
    if isinstance(cell, Cell):
        return cell.parts
    return [""] if cell == MISSING and not is_label else [cell]


def _name_of(column: Sequence[str | Number]) -> str:
    names = (part.name for part in column if isinstance(part, Number) and part.name)
    is_marks = all(isinstance(part, str) and part[:1] in ("", "[") for part in column)
    return "note" if is_marks and any(column) else " / ".join(dict.fromkeys(names))


def one_line(text: str) -> str:
    return " ".join(text.split())


def depth_of(label: str) -> int:
    """How many times it is indented."""
    return (len(label) - len(label.lstrip(" "))) // len(INDENT)
