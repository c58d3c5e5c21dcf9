"""One table of text, written as plain text, Markdown, HTML, LaTeX or CSV."""

import html
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field
from os import PathLike

import numpy as np
import pandas as pd
from tabulate import tabulate

WIDTH = 100
INDENT = "  "
LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
    }
    | {"≥": r"$\geq$", "≤": r"$\leq$"}
)


@dataclass(frozen=True, eq=False)
class Table:
    """A table to print or publish. Labels from the data stay text in every format.

    Attributes:
        rows: The label, then the cells. A label that starts with two spaces is indented.
        preamble: Named lines above the table.
        numbers: The unrounded values.
    """

    title: str
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    numbers: pd.DataFrame
    preamble: Sequence[tuple[str, str]] = ()
    notes: Sequence[str] = field(default_factory=tuple)

    def to_frame(self) -> pd.DataFrame:
        """The unrounded values."""
        return self.numbers.copy()

    def to_text(self) -> str:
        """Plain text. It fits 100 columns if the cells allow."""
        cells = [self.headers, *self.rows]
        widths = [
            max(len(line) for row in cells for line in row[j].split("\n"))
            for j in range(1, len(self.headers))
        ]
        gap = " " if sum(widths) + 2 * len(widths) > WIDTH - 20 else "  "
        room = min(
            max(WIDTH - sum(widths) - len(gap) * len(widths), 12), max(len(row[0]) for row in cells)
        )

        def line(label: str, rest: Sequence[str]) -> str:
            return gap.join([label.ljust(room), *map(str.rjust, rest, widths)]).rstrip()

        depth = max(header.count("\n") for header in self.headers) + 1
        stacked = [([""] * depth + header.split("\n"))[-depth:] for header in self.headers]
        heading = [line(parts[0][:room], parts[1:]) for parts in zip(*stacked, strict=True)]
        body = []
        for label, *rest in self.rows:
            # A label with no room gets a line of its own, above its numbers.
            if len(label) > room or not any(rest):
                body.append(_fill(label, 4))
            if any(rest):
                body.append(line("" if len(label) > room else label, rest))
        rule = "-" * (room + sum(widths) + len(gap) * len(widths))
        margin = max((len(name) for name, _ in self.preamble), default=0) + 2
        preamble = [_fill(f"{name}:".ljust(margin) + text, margin) for name, text in self.preamble]
        notes = [_fill(note, 2) for note in self.notes]
        return "\n".join(
            [_fill(self.title, 2), *preamble, rule, *heading, rule, *body, rule, *notes]
        )

    def to_markdown(self) -> str:
        def escape(text: str) -> str:
            return re.sub(r"([\\`*_\[\]|$~])", r"\\\1", html.escape(_one_line(text), quote=False))

        rows = [
            ["&emsp;" * _is_indented(row[0]) + escape(row[0]), *map(escape, row[1:])]
            for row in self.rows
        ]
        grid = self._tabulate(rows, [escape(header) for header in self.headers], "pipe")
        return (
            "\n\n".join([f"**{escape(self.title)}**", grid, *map(escape, self._remarks())]) + "\n"
        )

    def to_html(self) -> str:
        def escape(text: str) -> str:
            return html.escape(_one_line(text))

        rows = [
            ["&emsp;" * _is_indented(row[0]) + escape(row[0]), *map(escape, row[1:])]
            for row in self.rows
        ]
        grid = self._tabulate(rows, [escape(header) for header in self.headers], "unsafehtml")
        grid = grid.replace("<td>", '<td style="text-align: left;">')
        grid = grid.replace("<table>", f"<table>\n<caption>{escape(self.title)}</caption>", 1)
        remarks = "<p><small>" + "<br>\n".join(map(escape, self._remarks())) + "</small></p>"
        return f'<div class="tex2jax_ignore mathjax_ignore">\n{grid}\n{remarks}\n</div>\n'

    def to_latex(self) -> str:
        """A `table` environment. It needs the booktabs package."""

        def escape(text: str) -> str:
            return _one_line(text).translate(LATEX_ESCAPES)

        def line(row: Sequence[str]) -> str:
            return r"\quad " * _is_indented(row[0]) + " & ".join(map(escape, row)) + r" \\"

        return "\n".join(
            [
                r"\begin{table}",
                r"\centering\small",
                rf"\caption{{{escape(self.title)}}}",
                rf"\begin{{tabular}}{{l{'r' * (len(self.headers) - 1)}}}",
                *(
                    r"\toprule",
                    line(self.headers),
                    r"\midrule",
                    *map(line, self.rows),
                    r"\bottomrule",
                ),
                r"\end{tabular}",
                *(
                    rf"\par{{\footnotesize\raggedright {escape(text)}\par}}"
                    for text in self._remarks()
                ),
                "\\end{table}\n",
            ]
        )

    def to_csv(self, path: str | PathLike[str] | None = None) -> str | None:
        """The cells for a spreadsheet, where a label that looks like a formula stays text."""

        def inert(text: str) -> str:
            text = _one_line(text)
            return (
                "'" + text
                if re.match(r"[-=+@]", text) and not re.fullmatch(r"-[\d.,]*", text)
                else text
            )

        cells = pd.DataFrame(
            [map(inert, row) for row in self.rows], columns=list(map(inert, self.headers))
        )
        return cells.to_csv(path, index=False)

    def as_text(self) -> str:
        """statsmodels' name for `to_text`."""
        return self.to_text()

    def __repr__(self) -> str:
        return self.to_text()

    def _repr_html_(self) -> str:
        return self.to_html()

    def _remarks(self) -> list[str]:
        return [*(f"{name}: {text}" for name, text in self.preamble), *self.notes]

    def _tabulate(self, rows: list[list[str]], headers: list[str], style: str) -> str:
        alignment = ["left"] + ["right"] * (len(headers) - 1)
        return str(tabulate(rows, headers, style, disable_numparse=True, colalign=alignment))


def fixed(value: float, decimals: int) -> str:
    return "-" if np.isnan(value) else f"{value:z.{decimals}f}"


def like_its_error(value: float, se: float) -> str:
    """A number to the third significant digit of its standard error, in at most 10 characters."""
    size = se if se > 0 else abs(value) / 10
    decimals = int(np.clip(2 - np.floor(np.log10(size)), 0, 12)) if 0 < size < np.inf else 4
    text = fixed(value, min(decimals, 4) if size >= 1e-3 else decimals)
    return text if len(text) <= 10 else f"{value:.4g}"


def p_text(p: float) -> str:
    return "<0.001" if p < 0.001 else fixed(p, 3)


def _fill(text: str, indent: int) -> str:
    return textwrap.fill(text, WIDTH, subsequent_indent=" " * indent)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _is_indented(label: str) -> bool:
    return label.startswith(INDENT)
