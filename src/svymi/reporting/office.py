"""Tables, figures and paragraphs in Word, and tables in Excel."""

import io
import re
from collections.abc import Iterable, Sequence
from importlib import import_module
from os import PathLike, fspath
from typing import Any

import numpy as np

from svymi.errors import SvymiError
from svymi.reporting.cells import Number
from svymi.reporting.grid import Grid, is_indented, one_line

FONT, TABLE_POINTS, NOTE_POINTS = "Times New Roman", 9, 8
# The width of a character at TABLE_POINTS, and of the text on a page, in inches.
CHARACTER, PORTRAIT, LANDSCAPE = 0.064, 6.5, 9.0
# XML has no place for these.
CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")


def _library(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise SvymiError(
            f"This needs the {module} package: install svymi's {extra!r} extra."
        ) from error


def to_docx(path: str | PathLike[str], parts: Iterable[Any]) -> None:
    """Write tables, figures and paragraphs to one Word document, in the order given.

    It needs the `word` extra. A table that is too wide for the page gets a landscape one.

    Args:
        path: The file to write.
        parts: Each a `Table`, a matplotlib figure, or text. Text is a paragraph, such as a caption.

    Raises:
        SvymiError: If a part is none of these, or python-docx is not installed.

    Examples:
        >>> import pathlib, tempfile, svymi
        >>> result = svymi.simulated.survey().mean("bmi", by="sex")
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     svymi.to_docx(
        ...         pathlib.Path(folder, "paper.docx"), [result.to_table(), result.methods()]
        ...     )
    """
    docx = _library("docx", "word")
    document = docx.Document()
    normal = document.styles["Normal"]
    normal.font.name, normal.font.size = FONT, docx.shared.Pt(11)
    section = document.sections[0]
    section.left_margin = section.right_margin = docx.shared.Inches(1)
    for part in parts:
        if isinstance(part, Grid):
            for grid in (part, *part.continued):
                _add_table(docx, document, grid)
        elif isinstance(part, str):
            _turn_page(docx, document, landscape=False)
            for paragraph in part.split("\n"):
                document.add_paragraph(CONTROL.sub("", paragraph)) if paragraph else None
        elif hasattr(part, "savefig"):
            _turn_page(docx, document, landscape=False)
            part.savefig(image := io.BytesIO(), format="png", dpi=300)
            width, height = part.get_size_inches()
            document.add_picture(
                image, width=docx.shared.Inches(min(width, PORTRAIT, 8.3 * width / height))
            )
            document.paragraphs[-1].paragraph_format.keep_with_next = True
        else:
            raise SvymiError(
                f"to_docx takes tables, figures and text; got a {type(part).__name__}. Use its "
                "to_table()."
            )
    document.save(fspath(path))


def _turn_page(docx: Any, document: Any, landscape: bool) -> None:
    section = document.sections[-1]
    if landscape != (section.page_width > section.page_height):
        if document.paragraphs:
            section = document.add_section()
        section.orientation = docx.enum.section.WD_ORIENT(int(landscape))
        section.page_width, section.page_height = section.page_height, section.page_width


def _add_table(docx: Any, document: Any, grid: Grid) -> None:
    points, inches = docx.shared.Pt, docx.shared.Inches
    # Headers and labels may wrap, and numbers may not.
    words = [max(map(len, header.split()), default=0) + 1 for header in grid.headers]
    widths = [
        CHARACTER * max(words[j], *(len(row[j]) for row in grid.rows or [grid.headers])) + 0.17
        for j in range(1, len(words))
    ]
    label = CHARACTER * max(len(row[0]) for row in (grid.headers, *grid.rows)) + 0.3
    page = PORTRAIT if sum(widths) + min(label, 1.7) <= PORTRAIT else LANDSCAPE
    _turn_page(docx, document, page == LANDSCAPE)
    widths.insert(0, max(min(label, page - sum(widths)), 1.2))
    widths = [width * min(page / sum(widths), 1.3) for width in widths]
    title = document.add_paragraph()
    title.add_run(CONTROL.sub("", grid.title)).bold = True
    title.paragraph_format.keep_with_next, title.paragraph_format.space_before = True, points(12)
    table = document.add_table(0, len(widths))
    table.autofit = False
    for column, width in zip(table.columns, widths, strict=True):
        column.width = inches(width)
    for place, texts in enumerate((grid.headers, *grid.rows)):
        row = table.add_row()
        for flag in ["cantSplit"] + ["tblHeader"] * (not place):
            row._tr.get_or_add_trPr().append(docx.oxml.OxmlElement(f"w:{flag}"))
        rules = ["top", "bottom"] if not place else ["bottom"] * (place == len(grid.rows))
        for column, (cell, text) in enumerate(zip(row.cells, texts, strict=True)):
            paragraph = cell.paragraphs[0]
            run = paragraph.add_run(CONTROL.sub("", one_line(text) if place else text))
            run.bold, run.font.size = not place, points(TABLE_POINTS)
            layout = paragraph.paragraph_format
            layout.space_before = layout.space_after = points(1.5)
            layout.line_spacing = 1
            # A short table stays on one page, and a heading stays with its first row.
            layout.keep_with_next = len(grid.rows) < 30 or not place or not any(texts[1:])
            layout.alignment = docx.enum.text.WD_ALIGN_PARAGRAPH.RIGHT if column else None
            layout.left_indent = inches(0.15 * (not column and is_indented(text)))
            _rule(docx, cell, rules)
            cell.vertical_alignment = docx.enum.table.WD_CELL_VERTICAL_ALIGNMENT.BOTTOM
    notes = document.add_paragraph()
    notes.add_run(CONTROL.sub("", "\n".join(grid.remarks))).font.size = points(NOTE_POINTS)
    notes.paragraph_format.space_before, notes.paragraph_format.line_spacing = points(3), 1


def _rule(docx: Any, cell: Any, sides: Sequence[str]) -> None:
    borders = docx.oxml.OxmlElement("w:tcBorders")
    for side in sides:
        line = {
            docx.oxml.ns.qn(f"w:{key}"): value for key, value in (("val", "single"), ("sz", "6"))
        }
        borders.append(docx.oxml.OxmlElement(f"w:{side}", line))
    cell._tc.get_or_add_tcPr().append(borders)


def to_excel(grids: Sequence[Grid], path: str | PathLike[str]) -> None:
    """Each number gets a cell of its own, unrounded and with a format. Text is never a formula."""
    with _library("xlsxwriter", "excel").Workbook(fspath(path)) as book:
        for grid in grids:
            sheet, (headers, rows) = book.add_worksheet(), grid.spreadsheet()
            sheet.write_string(0, 0, grid.title, book.add_format({"bold": True}))
            for column, header in enumerate(headers):
                style = {
                    "bold": True,
                    "top": 1,
                    "bottom": 1,
                    "text_wrap": True,
                    "align": "right" if column else "left",
                }
                sheet.write_string(1, column, header, book.add_format(style))
            for place, row in enumerate(rows, 2):
                for column, cell in enumerate(row):
                    style = {"bottom": int(place == len(rows) + 1), "valign": "top"}
                    if isinstance(cell, Number) and np.isfinite(cell.value):
                        sheet.write_number(
                            place,
                            column,
                            cell.value,
                            book.add_format(style | {"num_format": _format(cell)}),
                        )
                    elif column:
                        text = "" if isinstance(cell, Number) else cell
                        sheet.write_string(
                            place, column, text, book.add_format(style | {"align": "right"})
                        )
                    else:
                        style |= {"indent": int(is_indented(str(cell))), "text_wrap": True}
                        sheet.write_string(place, 0, one_line(str(cell)), book.add_format(style))
            widths = _column_widths(headers, rows)
            for column, width in enumerate(widths):
                sheet.set_column(column, column, width)
            note = book.add_format({"font_size": 9, "text_wrap": True, "valign": "top"})
            for place, remark in enumerate(grid.remarks, len(rows) + 2):
                sheet.merge_range(place, 0, place, len(widths) - 1, "", note)
                sheet.write_string(place, 0, remark, note)
                sheet.set_row(place, 13 * (len(remark) // int(1.15 * sum(widths)) + 1))
            sheet.freeze_panes(2, 1)
            sheet.hide_gridlines(2)
            sheet.set_landscape()
            sheet.fit_to_pages(1, 0)


def _format(number: Number) -> str:
    plain = "#,##0" + ("." + "0" * number.decimals) * bool(number.decimals)
    return plain if number.floor is None else f'[<{number.floor}]"<{number.floor:g}";{plain}'


def _column_widths(headers: Sequence[str], rows: Sequence[Sequence[str | Number]]) -> list[int]:
    lengths = [
        [len(cell.text() if isinstance(cell, Number) else cell) for cell in row] for row in rows
    ]
    words = [max(map(len, header.split()), default=0) for header in headers]
    return [int(np.clip(longest + 3, 9, 50)) for longest in np.max([words, *lengths], axis=0)]
