"""Tables in Excel. Each number gets a cell of its own, unrounded, and text is never a formula."""

import math
import textwrap
from collections.abc import Sequence
from os import PathLike, fspath
from typing import Any

from svymi.reporting.cells import Number
from svymi.reporting.grid import Grid, depth_of, one_line
from svymi.reporting.office import optional_library

# Widths are in characters, and heights in points.
NARROWEST, WIDEST, LINE_HEIGHT, NOTE_HEIGHT = 8, 50, 15, 12.5
WRAPPED = {"text_wrap": True, "valign": "top"}


def to_excel(grids: Sequence[Grid], path: str | PathLike[str]) -> None:
    # Opened here, so that a path that cannot be written raises the usual OSError.
    library = optional_library("xlsxwriter", "excel")
    with open(fspath(path), "wb") as file, library.Workbook(file) as book:
        for grid in grids:
            _Sheet(book, grid).write()


class _Sheet:
    def __init__(self, book: Any, grid: Grid) -> None:
        self.book, self.sheet, self.grid = book, book.add_worksheet(), grid
        self.spans, self.rows = grid.spreadsheet()
        self.names = [name for _, names in self.spans for name in names]
        self.widths = self._column_widths()

    def write(self) -> None:
        sheet = self.sheet
        for column, width in enumerate(self.widths):
            sheet.set_column(column, column, width)
        self._write_across(0, self.grid.title, {"bold": True}, LINE_HEIGHT)
        first = self._write_headers()
        last = first + len(self.rows) - 1
        for place, row in enumerate(self.rows, first):
            sheet.set_row(place, LINE_HEIGHT * _lines(_text(row[0]), self.widths[0]))
            for column, cell in enumerate(row):
                self._write_cell(place, column, cell, {"bottom": int(place == last)})
        for place, remark in enumerate(self.grid.remarks, last + 1):
            self._write_across(place, remark, {"font_size": 9}, NOTE_HEIGHT)
        sheet.freeze_panes(first, 1)
        sheet.hide_gridlines(2)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)

    def _write_headers(self) -> int:
        """A header spans the numbers of its cells, which a second row names. Gives the next row."""
        has_names, start, lines = any(self.names), 0, 1
        for header, names in self.spans:
            side = "left" if not start else "center" if len(names) > 1 else "right"
            style = {"bold": True, "text_wrap": True, "align": side, "top": 1}
            end = start + len(names)
            self._write_text(1, start, header, style | {"bottom": int(not has_names)}, end - 1)
            lines = max(lines, _lines(header, sum(self.widths[start:end])))
            start = end
        self.sheet.set_row(1, LINE_HEIGHT * lines)
        if not has_names:
            return 2
        for column, name in enumerate(self.names):
            style = {"italic": True, "text_wrap": True, "align": "right", "bottom": 1}
            self._write_text(2, column, name, style)
        self.sheet.set_row(2, LINE_HEIGHT * max(map(_lines, self.names, self.widths)))
        return 3

    def _write_cell(self, row: int, column: int, cell: str | Number, style: dict[str, Any]) -> None:
        if isinstance(cell, Number) and math.isfinite(cell.value):
            style = style | {"valign": "top", "num_format": _number_format(cell)}
            self.sheet.write_number(row, column, cell.value, self.book.add_format(style))
        elif column:
            self._write_text(row, column, _text(cell), style | {"valign": "top", "align": "right"})
        else:
            style = style | WRAPPED | {"align": "left", "indent": depth_of(_text(cell))}
            self._write_text(row, 0, one_line(_text(cell)), style)

    def _write_across(self, row: int, text: str, style: dict[str, Any], height: float) -> None:
        self._write_text(row, 0, text, style | WRAPPED, len(self.widths) - 1)
        self.sheet.set_row(row, height * _lines(text, sum(self.widths) * LINE_HEIGHT / height))

    def _write_text(
        self, row: int, column: int, text: str, style: dict[str, Any], last_column: int = 0
    ) -> None:
        formatted = self.book.add_format(style)
        if last_column > column:
            self.sheet.merge_range(row, column, row, last_column, "", formatted)
        if not text:
            self.sheet.write_blank(row, column, None, formatted)
        elif text.startswith("<r>"):
            # XlsxWriter takes such a string for its own XML, unless it comes in pieces.
            self.sheet.write_rich_string(row, column, "<", "r", text[2:], formatted)
        else:
            self.sheet.write_string(row, column, text, formatted)

    def _column_widths(self) -> list[float]:
        widths: list[float] = []
        for header, names in self.spans:
            longest_word = max(map(len, header.split()), default=0)
            for name in names:
                texts = [*name.split(), *(_text(row[len(widths)]) for row in self.rows)]
                longest = max([longest_word / len(names), *map(len, texts)])
                widths.append(min(max(longest + 2, NARROWEST), WIDEST))
        return widths


def _text(cell: str | Number) -> str:
    if isinstance(cell, Number):
        return "" if math.isnan(cell.value) else cell.text()
    return cell


def _lines(text: str, width: float) -> int:
    """How many it takes in a cell. Spreadsheets do not all fit a row's height to wrapped text."""
    return sum(len(textwrap.wrap(line, int(width) - 1)) or 1 for line in text.split("\n"))


def _number_format(number: Number) -> str:
    plain = "#,##0." + "0" * number.decimals if number.decimals else "#,##0"
    return plain if number.floor is None else f'[<{number.floor}]"<{number.floor:g}";{plain}'
