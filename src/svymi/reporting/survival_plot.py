"""Survival curves with their bands, above a table of the numbers at risk."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from svymi.reporting.cells import p_in_words
from svymi.reporting.figures import COLOURS, draw_band, new_figure, plain
from svymi.reporting.labels import Labels

# The size of the table's text in points, and the height of one of its rows in inches.
POINTS, LINE = 9, 0.21
LONGEST_LABEL = 38
DASHES = ("-", "--", "-.", ":")

# A group's name, and its rows of the result by time.
Curve = tuple[str, pd.DataFrame]


def plot_survival(
    frame: pd.DataFrame,
    ticks: Sequence[float],
    time: str,
    p_value: float,
    labels: Labels,
    cumulative: bool,
) -> Any:
    """`frame` has the same times for every group, and `ticks` are among them."""
    curves = _curves(frame, labels)
    figure = new_figure((6.5, 4.4 + LINE * len(curves)))
    ax, table = figure.subplots(2, sharex=True, height_ratios=[3.6, LINE * len(curves)])
    for (name, curve), colour, dashes in zip(curves, cycle(COLOURS), cycle(DASHES), strict=False):
        shares = curve[["estimate", "ci_low", "ci_high"]]
        percent = 100 * (1 - shares if cumulative else shares)
        draw_band(ax, curve.index, percent, False, colour, step=True, label=name, linestyle=dashes)
    ax.set(
        xticks=ticks,
        xlabel=plain(labels.column(time)),
        ylabel="Cumulative risk, %" if cumulative else "Survival, %",
    )
    ax.tick_params(labelbottom=True)
    ax.margins(x=0.05)
    ax.spines[["top", "right"]].set_visible(False)
    if len(curves) > 1:
        ax.legend(
            title=None if np.isnan(p_value) else f"Log-rank {p_in_words(p_value)}",
            frameon=False,
            fontsize="small",
            title_fontsize="small",
            alignment="left",
            loc="upper left" if cumulative else "lower left",
        )
    _draw_numbers_at_risk(table, curves, ticks)
    return figure


def _curves(frame: pd.DataFrame, labels: Labels) -> list[Curve]:
    """Those of the groups that have members."""
    columns = frame.index.names[:-1]
    if not columns:
        return [("All", frame)]
    groups, curves = frame.index.droplevel(-1), []
    for number, levels in enumerate(groups.unique()):
        curve = frame[groups.factorize()[0] == number].droplevel(list(range(len(columns))))
        name = ", ".join(map(labels.group, columns, levels if len(columns) > 1 else [levels]))
        if len(name) > LONGEST_LABEL:
            name = name[: LONGEST_LABEL - 1] + "…"
        if curve["n"].iloc[0] > 0:
            curves.append((plain(name), curve))
    return curves


def _draw_numbers_at_risk(ax: Any, curves: Sequence[Curve], ticks: Sequence[float]) -> None:
    for row, (_, curve) in enumerate(curves):
        for tick in ticks:
            count = f"{curve.loc[tick, 'at_risk']:,.0f}"
            ax.text(tick, row, count, ha="center", va="center", fontsize=POINTS)
    ax.set_title("Number at risk (unweighted)", fontsize=POINTS, loc="left", weight="bold")
    names = [name for name, _ in curves]
    ax.set(ylim=(len(curves) - 0.5, -0.5), yticks=range(len(curves)), yticklabels=names)
    ax.tick_params(length=0, labelbottom=False, labelsize=POINTS)
    ax.spines[:].set_visible(False)
