"""A table as plain text, Markdown, HTML, LaTeX or CSV. Labels from the data stay text in each."""

import html
import re
import textwrap
from collections.abc import Callable, Sequence

import numpy as np
from tabulate import tabulate

from svymi.reporting.cells import Number
from svymi.reporting.grid import Grid, is_indented, one_line

WIDTH = 100
LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "≥": r"$\geq$", "≤": r"$\leq$"}
)


def as_text(grid: Grid) -> str:
    """It fits 100 columns if the cells allow."""
    cells = [grid.headers, *grid.rows]
    widths = [
        max(len(line) for row in cells for line in row[j].split("\n"))
        for j in range(1, len(grid.headers))
    ]
    gap = " " if sum(widths) + 2 * len(widths) > WIDTH - 20 else "  "
    room = min(
        max(WIDTH - sum(widths) - len(gap) * len(widths), 12), max(len(row[0]) for row in cells)
    )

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
    rule = "-" * (room + sum(widths) + len(gap) * len(widths))
    margin = max((len(name) for name, _ in grid.preamble), default=0) + 2
    preamble = [_fill(f"{name}:".ljust(margin) + text, margin) for name, text in grid.preamble]
    return "\n".join(
        [
            _fill(grid.title, 2),
            *preamble,
            rule,
            *heading,
            rule,
            *body,
            rule,
            *(_fill(n, 2) for n in grid.notes),
        ]
    )


def as_markdown(grid: Grid) -> str:
    def escape(text: str) -> str:
        return re.sub(r"([\\`*_\[\]|$~])", r"\\\1", html.escape(one_line(text), quote=False))

    return (
        "\n\n".join(
            [
                f"**{escape(grid.title)}**",
                _tabulated(grid, escape, "pipe"),
                *map(escape, grid.remarks),
            ]
        )
        + "\n"
    )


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

    def line(row: Sequence[str]) -> str:
        return r"\quad " * is_indented(row[0]) + " & ".join(map(escape, row)) + r" \\"

    return "\n".join(
        [
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{escape(grid.title)}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(grid.headers) - 1)}}}",
            *(r"\toprule", line(grid.headers), r"\midrule", *map(line, grid.rows), r"\bottomrule"),
            r"\end{tabular}",
            *(rf"\par{{\footnotesize\raggedright {escape(text)}\par}}" for text in grid.remarks),
            "\\end{table}\n",
        ]
    )


def as_csv_rows(grid: Grid) -> list[list[str]]:
    """The headers, the rows, and a row for each remark."""

    def inert(cell: str | Number) -> str:
        if isinstance(cell, Number):
            return "" if np.isnan(cell.value) else cell.text(separator="")
        text = one_line(cell)
        return (
            "'" + text
            if re.match(r"[-=+@]", text) and not re.fullmatch(r"-[\d.,]*", text)
            else text
        )

    headers, rows = grid.spreadsheet()
    remarks = ([remark] + [""] * (len(headers) - 1) for remark in grid.remarks)
    return [list(map(inert, row)) for row in (headers, *rows, *remarks)]


def _tabulated(grid: Grid, escape: Callable[[str], str], style: str) -> str:
    rows = [
        ["&emsp;" * is_indented(row[0]) + escape(row[0]), *map(escape, row[1:])]
        for row in grid.rows
    ]
    alignment = ["left"] + ["right"] * (len(grid.headers) - 1)
    return str(
        tabulate(
            rows, list(map(escape, grid.headers)), style, disable_numparse=True, colalign=alignment
        )
    )


def _fill(text: str, indent: int) -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent=" " * indent)
