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

    def spreadsheet(self) -> tuple[list[str], list[list[str | Number]]]:
        """The headers and rows with a column for each number, so that "1.2 to 3.4" makes two."""
        headers: list[str] = []
        rows: list[list[str | Number]] = [[] for _ in self.rows]
        for place, header in enumerate(self.headers):
            cells = [
                row[place].numbers if isinstance(row[place], Cell) else (row[place],)
                for row in self.rows
            ]  # type: ignore[attr-defined]
            width = max(map(len, cells), default=1)
            for part in range(width):
                names = (
                    each[part].name
                    for each in cells
                    if part < len(each) and isinstance(each[part], Number)
                )
                headers.append(
                    one_line(
                        f"{header} {' / '.join(filter(None, dict.fromkeys(names))) * (width > 1)}"
                    )
                )
            for row, each in zip(rows, cells, strict=True):
                row += ["" if place and cell == MISSING else cell for cell in each] + [""] * (
                    width - len(each)
                )
        return headers, rows


def one_line(text: str) -> str:
    return " ".join(text.split())


def is_indented(label: str) -> bool:
    return label.startswith(INDENT)
