"""The figures of a paper: a forest plot with its table, and a dose-response curve."""

import textwrap
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from svymi.arrays import Floats
from svymi.reporting.figures import (
    BLUE,
    COLOURS,
    GREY,
    draw_band,
    log_axis,
    new_axes,
    new_figure,
    plain,
    wrapped,
)
from svymi.reporting.grid import Grid, depth_of

POINTS, LONGEST_LABEL = 8, 34
# In inches: a row, each further line of its label, an indent, a gap, and the plot's width.
ROW, LINE, INDENTATION, GAP, FOREST = 0.19, 0.13, 0.12, 0.15, 2.0
DASHES = ("-", "--", "-.", ":")
MOST_BINS = 40


def plot_forest_table(table: Grid, drawn: Floats, label: str, ratio: bool) -> Any:
    """A table's labels, counts, estimates and p-values, with the intervals drawn before the third.

    `drawn` has each row's estimate and limits. The figure is laid out in inches, to fit its text.
    """
    figure = new_figure((1, 1), layout=None)
    rows = [
        table.headers,
        *([textwrap.fill(row[0].strip(), LONGEST_LABEL), *row[1:]] for row in table.rows),
    ]
    indents = [0.0, *(INDENTATION * depth_of(row[0]) for row in table.rows)]
    heights = np.array([ROW + LINE * max(text.count("\n") for text in row) for row in rows])

    def write(text: str, **style: Any) -> Any:
        place = {"transform": figure.dpi_scale_trans, "fontsize": POINTS, "va": "center"}
        return figure.text(0, 0, plain(text), **place | style)

    def inches(text: Any) -> Floats:
        return text.get_window_extent().size / figure.dpi

    names = [
        write(row[0], weight="normal" if indent else "bold")
        for row, indent in zip(rows, indents, strict=True)
    ]
    columns = [
        [write(row[j], ha="right", weight="normal" if k else "bold") for k, row in enumerate(rows)]
        for j in (1, 2, 3)
    ]
    of_names = max(inches(text)[0] + indent for text, indent in zip(names, indents, strict=True))
    counts, estimates, tests = (max(inches(text)[0] for text in own) for own in columns)
    ends = np.cumsum(GAP + np.array([of_names, counts, FOREST, estimates, tests]))
    marked = [textwrap.fill(n, int(16 * ends[-1])) for n in table.notes if n.startswith("[")]
    notes = write("\n".join(marked), fontsize=POINTS - 1, va="bottom")
    notes.set_position((GAP, 0.05))

    title = textwrap.fill(label, 60)
    bottom = 0.5 + LINE * title.count("\n") + (inches(notes)[1] + 0.05 if marked else 0)
    top = bottom + heights.sum()
    size = np.array([ends[-1] + GAP, top + 0.1])
    figure.set_size_inches(size)
    middles = top - np.cumsum(heights) + heights / 2
    for text, indent, y in zip(names, indents, middles, strict=True):
        text.set_position((GAP + indent, y))
    for column, x in zip(columns, ends[[1, 3, 4]], strict=True):
        for text, y in zip(column, middles, strict=True):
            text.set_position((x, y))

    body = heights[1:].sum()
    ax = figure.add_axes(np.array([ends[1] + GAP, bottom, FOREST, body]) / np.tile(size, 2))
    _draw_intervals(ax, drawn, middles[1:], ratio)
    ax.set(ylim=(bottom, bottom + body), yticks=[])
    ax.set_xlabel(plain(title), fontsize=POINTS)
    ax.tick_params(labelsize=POINTS)
    ax.spines[["top", "right", "left"]].set_visible(False)
    rule = {"color": "black", "linewidth": 0.8, "transform": figure.dpi_scale_trans}
    for y in (top, bottom + body):
        ax.plot([GAP, ends[-1]], [y, y], clip_on=False, scalex=False, scaley=False, **rule)
    return figure


def _draw_intervals(ax: Any, values: Floats, places: Floats, ratio: bool) -> None:
    """An interval that is far longer than the others ends in an arrow."""
    estimate, low, high = values.T
    reach = 1.5 * np.nanmedian(np.append(high - low, 1e-9))
    least, greatest = np.nanmin([0, *estimate]), np.nanmax([0, *estimate])
    first = max(np.nanmin([least, *low]), least - reach)
    last = min(np.nanmax([greatest, *high]), greatest + reach)
    scale = np.exp if ratio else np.asarray
    ax.hlines(places, scale(low.clip(first)), scale(high.clip(max=last)), color=BLUE, linewidth=1.2)
    ax.plot(scale(estimate), places, "s", color=BLUE, markersize=4.5)
    for beyond, end, marker in ((low < first, first, "<"), (high > last, last, ">")):
        ax.plot(scale(np.full(beyond.sum(), end)), places[beyond], marker, color=BLUE, markersize=4)
    ax.axvline(float(ratio), color=GREY, linewidth=0.8, linestyle="--", zorder=0)
    margin = 0.05 * (last - first) or 1
    ax.set_xlim(scale(np.array([first - margin, last + margin])))
    if ratio:
        log_axis(ax.xaxis)
    else:
        ax.locator_params(axis="x", nbins=4)


def plot_curves(
    curves: Sequence[tuple[str, pd.DataFrame]],
    reference: float,
    distribution: tuple[Floats, Floats],
    names: tuple[str, str],
    tests: str,
    ratio: bool,
    ax: Any,
) -> Any:
    """Each named curve is indexed by the exposure. `names` are those of the two axes."""
    ax, x = new_axes(ax, (6, 4.2)), curves[0][1].index.to_numpy(dtype=float)
    lines = []
    for (_, curve), colour, dashes in zip(curves, cycle(COLOURS), cycle(DASHES), strict=False):
        draw_band(ax, x, curve, ratio, colour, linestyle=dashes)
        lines.append(ax.lines[-1])
    ax.axhline(float(ratio), color=GREY, linewidth=0.8, linestyle="--", zorder=0)
    (point,) = ax.plot([reference], [float(ratio)], "o", color="black", markersize=4.5)
    if ratio:
        ax.set_yscale("log")
    # The distribution gets the bottom of the plot to itself, and the legend the top.
    ax.margins(x=0.01, y=0.2)
    if ratio:
        log_axis(ax.yaxis)
    ax.set_xlabel(wrapped(names[0], 70))
    ax.set_ylabel(wrapped(names[1], 48))
    entries = [(line, name) for line, (name, _) in zip(lines, curves, strict=True) if name]
    entries.append((point, f"Reference, {reference:,.6g}"))
    ax.legend(
        [handle for handle, _ in entries],
        [wrapped(name, LONGEST_LABEL) for _, name in entries],
        title=tests,
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        alignment="left",
    )
    _draw_distribution(ax, *distribution, x.min(), x.max())
    return ax.figure


def _draw_distribution(ax: Any, values: Floats, weights: Floats, low: float, high: float) -> None:
    """A bin is a whole number of the data's own steps, so that rounded values show no heaps."""
    if not low < high:
        return
    step = np.median(np.diff(np.unique(values)))
    width = step * np.ceil((high - low) / MOST_BINS / step)
    edges = np.arange(low - step / 2, high + width, width)
    shares = np.histogram(values, edges, weights=weights)[0]
    limits = ax.get_xlim()
    ax.stairs(
        0.12 * shares / max(shares.max(), 1e-300),
        edges,
        fill=True,
        color=GREY,
        alpha=0.35,
        transform=ax.get_xaxis_transform(),
        zorder=0,
    )
    ax.set_xlim(limits)
