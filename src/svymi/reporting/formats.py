"""A table as plain text, Markdown, HTML, LaTeX or CSV. Labels from the data stay text in each."""

import html
import re
import textwrap
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np
from tabulate import tabulate

from svymi.reporting.cells import Number
from svymi.reporting.grid import Grid, depth_of, one_line

WIDTH, NARROWEST_LABELS, LONG_LABEL = 100, 20, 40
# pdfLaTeX has these only as mathematics, under their Unicode names.
GREEK = {letter: unicodedata.name(letter).split()[-1].lower() for letter in "αβγδεθκμπρστφχω"}
LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "≥": r"$\geq$", "≤": r"$\leq$", "−": "$-$"}
    | {letter: f"$\\{name}$" for letter, name in (GREEK | {"Δ": "Delta", "λ": "lambda"}).items()}
)


def as_text(grid: Grid) -> str:
    """It fits 100 columns if the cells allow."""
    cells = [grid.headers, *grid.rows]
    longest, *widths = (
        max(len(line) for text in column for line in text.split("\n"))
        for column in zip(*cells, strict=True)
    )
    gap = "  "
    if sum(widths) + len(widths) <= WIDTH - NARROWEST_LABELS < sum(widths) + 2 * len(widths):
        gap = " "
    taken = sum(widths) + len(gap) * len(widths)
    # A table that cannot fit gains nothing by crowding its labels.
    room = min(longest, WIDTH - taken if WIDTH - taken >= NARROWEST_LABELS else LONG_LABEL)

    def line(label: str, rest: Sequence[str]) -> str:
        return gap.join([label.ljust(room), *map(str.rjust, rest, widths)]).rstrip()

    depth = max(header.count("\n") for header in grid.headers) + 1
    stacked = [([""] * depth + header.split("\n"))[-depth:] for header in grid.headers]
    heading = [line(parts[0][:room], parts[1:]) for parts in zip(*stacked, strict=True)]
    body = []
    for label, *rest in grid.rows:
        # A label with no room gets a line of its own, above its numbers.
        if len(label) > room or not any(rest):
            body.append(_fill(label, 4))
        if any(rest):
            body.append(line("" if len(label) > room else label, rest))
    rule = "-" * (room + taken)
    margin = max((len(name) for name, _ in grid.preamble), default=0) + 2
    preamble = [_fill(f"{name}:".ljust(margin) + text, margin) for name, text in grid.preamble]
    notes = [_fill(note, 2) for note in grid.notes]
    return "\n".join([_fill(grid.title, 2), *preamble, rule, *heading, rule, *body, rule, *notes])


def as_markdown(grid: Grid) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]|$~])", r"\\\1", html.escape(one_line(text), quote=False))

    blocks = [f"**{escape(grid.title)}**", _tabulated(grid, escape, "pipe")]
    return "\n\n".join([*blocks, *map(escape, grid.remarks)]) + "\n"


def as_html(grid: Grid) -> str:
    def escape(text: str) -> str:
        return html.escape(one_line(text))

    table = _tabulated(grid, escape, "unsafehtml").replace("<td>", '<td style="text-align: left;">')
    table = table.replace("<table>", f"<table>\n<caption>{escape(grid.title)}</caption>", 1)
    remarks = "<p><small>" + "<br>\n".join(map(escape, grid.remarks)) + "</small></p>"
    return f'<div class="tex2jax_ignore mathjax_ignore">\n{table}\n{remarks}\n</div>\n'


def as_latex(grid: Grid) -> str:
    def escape(text: str) -> str:
        return one_line(text).translate(LATEX_ESCAPES)

    def stacked(header: str, side: str) -> str:
        lines = [escape(line) for line in header.split("\n")]
        joined = r"\\".join(lines)
        return rf"\shortstack[{side}]{{{joined}}}" if len(lines) > 1 else joined

    def line(row: Sequence[str]) -> str:
        label, *cells = map(escape, row)
        if len(row[0]) > LONG_LABEL:
            label = rf"\parbox[t]{{0.33\linewidth}}{{\raggedright {label}\strut}}"
        return r"\quad " * depth_of(row[0]) + " & ".join([label, *cells]) + r" \\"

    sides = "l" + "r" * (len(grid.headers) - 1)
    return "\n".join(
        [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{escape(grid.title)}}}",
            rf"\begin{{tabular}}{{{sides}}}",
            r"\toprule",
            " & ".join(map(stacked, grid.headers, sides)) + r" \\",
            r"\midrule",
            *map(line, grid.rows),
            r"\bottomrule",
            r"\end{tabular}",
            *(rf"\par{{\footnotesize\raggedright {escape(text)}\par}}" for text in grid.remarks),
            "\\end{table}\n",
        ]
    )


def as_csv_rows(grid: Grid) -> list[list[str]]:
    """The headers, the rows, and a row for each remark."""
    spans, rows = grid.spreadsheet()
    headers = [f"{header} {name}" for header, names in spans for name in names]
    remarks = ([remark] + [""] * (len(headers) - 1) for remark in grid.remarks)
    lines: list[Sequence[str | Number]] = [headers, *rows, *remarks]
    return [[_inert(cell) for cell in line] for line in lines]


def _inert(cell: str | Number) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe first."""
    if isinstance(cell, Number):
        return "" if np.isnan(cell.value) else cell.text(separator="")
    text = one_line(cell)
    is_formula = re.match(r"[-=+@]", text) and not re.fullmatch(r"-[\d.,]*", text)
    return f"'{text}" if is_formula else text


def _tabulated(grid: Grid, escape: Callable[[str], str], style: str) -> str:
    rows = [
        ["&emsp;" * depth_of(row[0]) + escape(row[0]), *map(escape, row[1:])] for row in grid.rows
    ]
    alignment = ["left"] + ["right"] * (len(grid.headers) - 1)
    return str(
        tabulate(
            rows, list(map(escape, grid.headers)), style, disable_numparse=True, colalign=alignment
        )
    )


def _fill(text: str, indent: int) -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent=" " * indent)
