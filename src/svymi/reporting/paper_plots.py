"""The figures of a paper: a forest plot with its table, curves with bands, and survival curves."""

import textwrap
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from svymi.arrays import Floats
from svymi.reporting.cells import p_in_words
from svymi.reporting.figures import (
    BLUE,
    COLOURS,
    GREY,
    ORANGE,
    log_axis,
    new_axes,
    new_figure,
    plain,
)
from svymi.reporting.grid import Grid
from svymi.reporting.labels import Labels

# Sizes in inches, for text of 9 points.
POINTS, CHARACTER, LINE, FOREST = 9, 0.072, 0.21, 2.3
LONGEST_LABEL = 38
DASHES = ("-", "--", "-.", ":")


def plot_forest_table(table: Grid, drawn: Sequence[Any], label: str, ratio: bool) -> Any:
    """The table's columns as text, with the intervals drawn before its estimates."""
    indents = [(len(row[0]) - len(row[0].lstrip())) * CHARACTER for row in table.rows]
    names = [textwrap.fill(row[0].strip(), LONGEST_LABEL) for row in table.rows]
    heights = np.array([LINE * (1 + 0.7 * name.count("\n")) for name in names])
    places, header = np.cumsum(heights) - heights / 2, 2 * LINE
    columns = [
        [table.headers[0], *names],
        *([table.headers[j], *(row[j] for row in table.rows)] for j in (1, 2, 3)),
    ]
    widths = [
        CHARACTER * max(len(line) for text in column for line in text.split("\n")) + 0.2
        for column in columns
    ]
    edges = 0.1 + np.cumsum([0, widths[0] + max(indents), widths[1], FOREST + 0.3, *widths[2:]])
    notes = [
        textwrap.fill(note, int(edges[-1] / CHARACTER * 1.1))
        for note in table.notes
        if note.startswith("[")
    ]
    below = 0.6 + 0.14 * sum(note.count("\n") + 1 for note in notes)
    size = edges[-1] + 0.1, heights.sum() + header + below + 0.1
    figure = new_figure(size, layout=None)
    ax = figure.add_axes(
        (((edges[2] + 0.2) / size[0]), below / size[1], FOREST / size[0], heights.sum() / size[1])
    )
    top = size[1] - 0.1 - header
    style = {"transform": figure.dpi_scale_trans, "fontsize": POINTS, "va": "center"}
    for column, x, side in zip(
        columns, edges[[0, 2, 4, 5]], ("left", "right", "right", "right"), strict=True
    ):
        figure.text(x, top + header / 2, plain(column[0]), ha=side, weight="bold", **style)
        for text, place, indent in zip(column[1:], places, indents, strict=True):
            bold = side == "left" and not indent
            figure.text(
                x + indent * (side == "left"),
                top - place,
                plain(text),
                ha=side,
                weight="bold" if bold else "normal",
                **style,
            )
    figure.text(
        edges[0], 0.05, plain("\n".join(notes)), **style | {"fontsize": POINTS - 2, "va": "bottom"}
    )
    for y in (top, top + header):
        ax.plot(
            edges[[0, -1]],
            [y, y],
            color="black",
            linewidth=0.8,
            transform=figure.dpi_scale_trans,
            clip_on=False,
            scalex=False,
            scaley=False,
        )
    _draw_intervals(ax, np.array([each or [np.nan] * 3 for each in drawn]), places, ratio)
    ax.set(ylim=(heights.sum(), 0), yticks=[])
    ax.set_xlabel(plain(textwrap.fill(label, 50)), fontsize=POINTS)
    ax.tick_params(labelsize=POINTS - 1)
    ax.spines[["top", "right", "left"]].set_visible(False)
    return figure


def _draw_intervals(ax: Any, values: Floats, places: Floats, ratio: bool) -> None:
    """An interval that is far longer than the others ends in an arrow."""
    estimate, low, high = values.T
    reach = 2.5 * np.nanmedian(np.append(high - low, 1e-9))
    first = np.nanmin([0, *estimate, *np.maximum(low, np.nanmin(np.append(estimate, 0)) - reach)])
    last = np.nanmax([0, *estimate, *np.minimum(high, np.nanmax(np.append(estimate, 0)) + reach)])
    scale, margin = np.exp if ratio else np.asarray, 0.05 * (last - first) or 1
    ax.hlines(places, scale(low.clip(first)), scale(high.clip(max=last)), color=BLUE, linewidth=1.2)
    ax.plot(scale(estimate), places, "s", color=BLUE, markersize=4.5)
    for beyond, end, marker in ((low < first, first, "<"), (high > last, last, ">")):
        ax.plot(scale(np.full(beyond.sum(), end)), places[beyond], marker, color=BLUE, markersize=4)
    ax.axvline(float(ratio), color=GREY, linewidth=0.8, linestyle="--", zorder=0)
    ax.set_xlim(scale([first - margin, last + margin]))
    if ratio:
        log_axis(ax.xaxis)
    else:
        ax.locator_params(axis="x", nbins=5)


def _band(
    ax: Any, x: Any, frame: pd.DataFrame, ratio: bool, colour: str, step: bool = False, **line: Any
) -> None:
    values = frame[["estimate", "ci_low", "ci_high"]].to_numpy().T
    estimate, low, high = np.exp(values) if ratio else values
    ax.fill_between(
        x, low, high, color=colour, alpha=0.16, linewidth=0, step="post" if step else None
    )
    ax.plot(
        x,
        estimate,
        color=colour,
        linewidth=1.5,
        drawstyle="steps-post" if step else "default",
        **line,
    )


def plot_curve(
    frame: pd.DataFrame,
    reference: float,
    distribution: tuple[Floats, Floats],
    names: tuple[str, str],
    tests: str,
    ratio: bool,
    ax: Any,
) -> Any:
    ax, x = new_axes(ax, (6, 4.2)), frame.index.get_level_values(-1).to_numpy(dtype=float)
    curves = frame.groupby(level=0, sort=False) if frame.index.nlevels > 1 else [(None, frame)]
    for (level, part), colour in zip(curves, cycle(COLOURS), strict=False):
        _band(
            ax, x[: len(part)], part, ratio, colour, label=level if level is None else plain(level)
        )
    ax.axhline(float(ratio), color=GREY, linewidth=0.8, linestyle="--", zorder=0)
    ax.plot(
        [reference],
        [float(ratio)],
        "o",
        color="black",
        markersize=4.5,
        label=f"Reference, {reference:.4g}",
    )
    if ratio:
        log_axis(ax.yaxis)
    ax.set(xlabel=plain(names[0]), ylabel=names[1])
    # The distribution gets the bottom of the plot to itself, and the legend the top.
    ax.margins(x=0.01, y=0.2)
    values, weights = distribution
    bins = np.linspace(x.min(), x.max() + 1e-9, min(40, len(np.unique(values))) + 1)
    shares = np.histogram(values, bins, weights=weights)[0]
    ax.stairs(
        0.12 * shares / max(shares.max(), 1e-300),
        bins,
        fill=True,
        color=GREY,
        alpha=0.35,
        transform=ax.get_xaxis_transform(),
        zorder=0,
    )
    ax.legend(
        title=tests, frameon=False, fontsize="small", title_fontsize="small", alignment="left"
    )
    return ax.figure


def plot_shifts(
    frame: pd.DataFrame,
    tipping_point: float,
    null: float,
    names: tuple[str, str],
    ratio: bool,
    ax: Any,
) -> Any:
    ax = new_axes(ax, (6, 4.2))
    _band(ax, frame.index.to_numpy(), frame, ratio, BLUE, marker="o", markersize=3.5)
    low, high = frame["ci_low"].min(), frame["ci_high"].max()
    if 2 * low - high <= null <= 2 * high - low:
        ax.axhline(
            np.exp(null) if ratio else null, color=GREY, linewidth=0.8, linestyle="--", zorder=0
        )
    if not np.isnan(tipping_point):
        ax.axvline(
            tipping_point,
            color=ORANGE,
            linewidth=1,
            linestyle=":",
            label=f"Tipping point, {tipping_point:.3g}",
        )
        ax.legend(frameon=False, fontsize="small")
    if ratio:
        log_axis(ax.yaxis)
    ax.set(xlabel=plain(textwrap.fill(names[0], 70)), ylabel=plain(textwrap.fill(names[1], 45)))
    return ax.figure


def plot_survival(
    frame: pd.DataFrame, ticks: Sequence[float], time: str, p: float, given: Any, cumulative: bool
) -> Any:
    labels, size = Labels(given), frame.index.get_level_values(-1).nunique()
    curves = [
        part
        for start in range(0, len(frame), size)
        if (part := frame.iloc[start : start + size])["n"].iloc[0] > 0
    ]
    names = [
        ", ".join(map(labels.group, frame.index.names, part.index[0][:-1]))
        if frame.index.nlevels > 1
        else "All"
        for part in curves
    ]
    names = [
        plain(textwrap.shorten(name, LONGEST_LABEL, placeholder="…") if " " in name else name)
        for name in names
    ]
    figure = new_figure((6.5, 4.4 + LINE * len(curves)))
    ax, table = figure.subplots(2, sharex=True, height_ratios=[3.6, LINE * len(curves)])
    for row, (part, name, colour, dashes) in enumerate(
        zip(curves, names, cycle(COLOURS), cycle(DASHES), strict=False)
    ):
        times, shares = (
            part.index.get_level_values(-1).to_numpy(dtype=float),
            part[["estimate", "ci_low", "ci_high"]],
        )
        _band(
            ax,
            times,
            100 * (1 - shares if cumulative else shares),
            False,
            colour,
            step=True,
            label=name,
            linestyle=dashes,
        )
        for tick in ticks:
            table.text(
                tick,
                row,
                f"{part['at_risk'].iloc[np.searchsorted(times, tick)]:,.0f}",
                ha="center",
                va="center",
                fontsize=POINTS,
            )
    ax.set(
        xticks=ticks,
        xlabel=plain(labels.column(time)),
        ylabel="Cumulative risk, %" if cumulative else "Survival, %",
    )
    ax.tick_params(labelbottom=True)
    ax.margins(x=0.05)
    ax.spines[["top", "right"]].set_visible(False)
    if len(curves) > 1:
        title = None if np.isnan(p) else f"Log-rank {p_in_words(p)}"
        ax.legend(
            title=title,
            frameon=False,
            fontsize="small",
            title_fontsize="small",
            alignment="left",
            loc="upper left" if cumulative else "lower left",
        )
    table.set_title("Number at risk (unweighted)", fontsize=POINTS, loc="left", weight="bold")
    table.set(ylim=(len(curves) - 0.5, -0.5), yticks=range(len(curves)), yticklabels=names)
    table.tick_params(length=0, labelbottom=False, labelsize=POINTS)
    table.spines[:].set_visible(False)
    return figure
