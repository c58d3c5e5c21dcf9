"""Tables, figures and paragraphs in Word."""

import io
import re
from collections.abc import Iterable, Sequence
from importlib import import_module
from os import PathLike, fspath
from string import ascii_lowercase
from typing import Any

from svymi.errors import SvymiError
from svymi.reporting.grid import Grid, depth_of, one_line

FONT, TEXT_POINTS, TABLE_POINTS, NOTE_POINTS = "Times New Roman", 11, 9, 8
# In inches: the text of a page, a column's padding, the least for a long label, and one indent.
PORTRAIT, LANDSCAPE, TALLEST_FIGURE = 6.5, 9.0, 8.3
PADDING, LEAST_FOR_LABELS, INDENTATION = 0.18, 1.6, 0.13
ROWS_KEPT_TOGETHER = 36
NOT_IN_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
MARKS_AT_END, MARK_AT_START = re.compile(r"( \[\d+\])+$"), re.compile(r"\[(\d+)\] ")


def optional_library(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise SvymiError(
            f"This needs the {module} package: install svymi's {extra!r} extra."
        ) from error


def to_docx(path: str | PathLike[str], parts: Iterable[Any]) -> None:
    """Write tables, figures and paragraphs to one Word document, in the order given.

    It needs the `word` extra. A table that is too wide for the page gets a landscape one, and one
    that is wider still is continued below itself.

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
    document = _Document(optional_library("docx", "word"))
    for part in parts if isinstance(parts, Iterable) and not isinstance(parts, str) else [parts]:
        if isinstance(part, Grid):
            for grid in (part, *part.continued):
                document.add_table(grid)
        elif isinstance(part, str):
            document.add_text(part)
        elif hasattr(part, "savefig"):
            document.add_figure(part)
        else:
            raise SvymiError(
                f"to_docx takes tables, figures and text; got a {type(part).__name__}.",
                "Use its to_table() or plot().",
            )
    document.file.save(fspath(path))


class _Document:
    def __init__(self, docx: Any) -> None:
        self.docx, self.file = docx, docx.Document()
        self.points, self.inches = docx.shared.Pt, docx.shared.Inches
        font = self.file.styles["Normal"].font
        font.name, font.size = FONT, self.points(TEXT_POINTS)
        section = self.file.sections[0]
        section.left_margin = section.right_margin = self.inches(1)
        self.file.core_properties.author = self.file.core_properties.comments = ""

    def add_text(self, text: str) -> None:
        self._turn_page(PORTRAIT)
        for paragraph in filter(None, text.split("\n")):
            self.file.add_paragraph(NOT_IN_XML.sub("", paragraph))

    def add_figure(self, figure: Any) -> None:
        self._turn_page(PORTRAIT)
        figure.savefig(image := io.BytesIO(), format="png", dpi=300)
        width, height = figure.get_size_inches()
        fitting = min(width, PORTRAIT, TALLEST_FIGURE * width / height)
        self.file.add_picture(image, width=self.inches(fitting))
        # Its caption comes next.
        self.file.paragraphs[-1].paragraph_format.keep_with_next = True

    def add_table(self, grid: Grid) -> None:
        longest_label, *widths = _column_widths(grid)
        least = min(longest_label, LEAST_FOR_LABELS)
        page = PORTRAIT if least + sum(widths) <= PORTRAIT else LANDSCAPE
        self._turn_page(page)
        letters = _footnote_letters(grid.notes)
        for number, block in enumerate(_blocks(grid.headers[1:], widths, page - least)):
            own = [widths[column] for column in block]
            own.insert(0, max(least, min(longest_label, page - sum(own))))
            rows = [[row[0], *(row[1 + j] for j in block)] for row in (grid.headers, *grid.rows)]
            self._add_title(f"{grid.title} (continued)" if number else grid.title)
            self._add_rows(rows, [width * min(page / sum(own), 1.5) for width in own], letters)
        self._add_remarks(grid.remarks, letters)

    def _turn_page(self, width: float) -> None:
        section, landscape = self.file.sections[-1], width == LANDSCAPE
        if landscape != (section.page_width > section.page_height):
            if self.file.paragraphs:
                section = self.file.add_section()
            section.orientation = self.docx.enum.section.WD_ORIENT(int(landscape))
            section.page_width, section.page_height = section.page_height, section.page_width

    def _add_title(self, title: str) -> None:
        paragraph = self.file.add_paragraph()
        self._add_run(paragraph, title, TEXT_POINTS).bold = True
        layout = paragraph.paragraph_format
        layout.keep_with_next = True
        layout.space_before, layout.space_after = self.points(12), self.points(6)

    def _add_rows(
        self, rows: Sequence[Sequence[str]], widths: Sequence[float], letters: dict[str, str]
    ) -> None:
        """The first row has the headers, which are repeated on each page."""
        table = self.file.add_table(0, len(widths))
        table.autofit = False
        for column, width in zip(table.columns, widths, strict=True):
            column.width = self.inches(width)
        for place, texts in enumerate(rows):
            row, is_header, is_last = table.add_row(), place == 0, place == len(rows) - 1
            for flag in ("cantSplit", "tblHeader") if is_header else ("cantSplit",):
                row._tr.get_or_add_trPr().append(self.docx.oxml.OxmlElement(f"w:{flag}"))
            # A short table stays on one page, and in a long one a heading stays with its rows.
            heads_next = not is_last and depth_of(rows[place + 1][0]) > depth_of(texts[0])
            stays = len(rows) <= ROWS_KEPT_TOGETHER or is_header or is_last or heads_next
            for column, (cell, text) in enumerate(zip(row.cells, texts, strict=True)):
                self._rule(cell, top=is_header, bottom=is_header or is_last)
                self._fill(cell, text, column == 0, is_header, letters)
                cell.paragraphs[0].paragraph_format.keep_with_next = stays

    def _fill(
        self, cell: Any, text: str, is_label: bool, is_header: bool, letters: dict[str, str]
    ) -> None:
        paragraph, enum = cell.paragraphs[0], self.docx.enum
        layout = paragraph.paragraph_format
        layout.space_before = layout.space_after = self.points(1.5)
        layout.line_spacing = 1
        if is_label:
            layout.left_indent = self.inches(INDENTATION * (depth_of(text) + 0.5))
            layout.first_line_indent = self.inches(-INDENTATION / 2)
        else:
            layout.alignment = enum.text.WD_ALIGN_PARAGRAPH.RIGHT
        sides = enum.table.WD_CELL_VERTICAL_ALIGNMENT
        cell.vertical_alignment = sides.BOTTOM if is_header else sides.TOP
        text, marks = _without_marks(text if is_header else one_line(text), letters)
        self._add_run(paragraph, text, TABLE_POINTS).bold = is_header
        if marks:
            self._add_run(paragraph, marks, TABLE_POINTS).font.superscript = True
        # An empty cell takes its height from the paragraph's own mark.
        size = self._element("sz", val=str(2 * TABLE_POINTS))
        paragraph._p.get_or_add_pPr().append(mark := self._element("rPr"))
        mark.append(size)

    def _add_remarks(self, remarks: Sequence[str], letters: dict[str, str]) -> None:
        paragraph = self.file.add_paragraph()
        layout = paragraph.paragraph_format
        layout.space_before, layout.line_spacing, layout.keep_together = self.points(3), 1, True
        for place, remark in enumerate(remarks, 1):
            if (mark := MARK_AT_START.match(remark)) and mark[1] in letters:
                self._add_run(paragraph, letters[mark[1]], NOTE_POINTS).font.superscript = True
                remark = remark[mark.end() - 1 :]
            self._add_run(paragraph, remark + "\n" * (place < len(remarks)), NOTE_POINTS)

    def _add_run(self, paragraph: Any, text: str, points: float) -> Any:
        run = paragraph.add_run(NOT_IN_XML.sub("", text))
        run.font.size = self.points(points)
        return run

    def _rule(self, cell: Any, **sides: bool) -> None:
        borders = self._element("tcBorders")
        for side in filter(sides.get, sides):
            borders.append(self._element(side, val="single", sz="6"))
        cell._tc.get_or_add_tcPr().append(borders)

    def _element(self, tag: str, **attributes: str) -> Any:
        """For what python-docx has no property for."""
        oxml = self.docx.oxml
        named = {oxml.ns.qn(f"w:{name}"): value for name, value in attributes.items()}
        return oxml.OxmlElement(f"w:{tag}", named)


def _inches(text: str) -> float:
    """About the width of a text in the table's font, which has digits of half an em."""
    ems = sum(
        0.3 if c in " .,:;()/-ijlft" else 0.75 if c.isupper() or c in "mw%" else 0.52 for c in text
    )
    return ems * TABLE_POINTS / 72


def _column_widths(grid: Grid) -> list[float]:
    """Labels and long headers may wrap, and numbers may not."""
    widths = []
    for header, *cells in zip(grid.headers, *grid.rows, strict=True):
        lines = [min(1.1 * _inches(line), 1.0) for line in header.split("\n")]
        words = [1.1 * _inches(word) for word in header.split()]
        widths.append(max([*lines, *words, *map(_inches, cells)]) + PADDING)
    return [widths[0] + INDENTATION, *widths[1:]]


def _blocks(headers: Sequence[str], widths: Sequence[float], room: float) -> list[list[int]]:
    """The columns in runs that each fit the room: as few runs as can be, and of like widths."""
    units: list[list[int]] = []
    for column, header in enumerate(headers):
        if units and header == "p":  # It belongs with the estimate before it.
            units[-1].append(column)
        else:
            units.append([column])

    def filled(limit: float) -> list[list[int]]:
        blocks: list[list[int]] = [[]]
        for unit in units:
            if blocks[-1] and sum(widths[j] for j in blocks[-1] + unit) > limit:
                blocks.append([])
            blocks[-1] += unit
        return blocks

    limits = (room * percent / 100 for percent in range(50, 101, 5))
    return min(map(filled, limits), key=len)


def _footnote_letters(notes: Sequence[str]) -> dict[str, str]:
    """Journals mark a table's footnotes with letters, since a number would be a citation."""
    numbers = [mark[1] for note in notes if (mark := MARK_AT_START.match(note))]
    return dict(zip(numbers, ascii_lowercase, strict=False))


def _without_marks(text: str, letters: dict[str, str]) -> tuple[str, str]:
    marks = MARKS_AT_END.search(text)
    numbers = re.findall(r"\d+", marks[0]) if marks else []
    if not marks or not letters.keys() >= set(numbers):
        return text, ""
    return text[: marks.start()], ",".join(letters[number] for number in numbers)
