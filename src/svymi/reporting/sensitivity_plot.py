"""An estimate against the size of a departure from missing at random."""

import textwrap
from typing import Any

import numpy as np
import pandas as pd

from svymi.reporting.figures import BLUE, GREY, ORANGE, draw_band, log_axis, new_axes, plain


def plot_shifts(
    frame: pd.DataFrame,
    tipping_point: float,
    null: float,
    names: tuple[str, str],
    ratio: bool,
    ax: Any,
) -> Any:
    """`frame` has a row for each shift, and `names` are those of the two axes."""
    ax = new_axes(ax, (6, 4.2))
    draw_band(ax, frame.index.to_numpy(), frame, ratio, BLUE, marker="o", markersize=3.5)
    low, high = frame["ci_low"].min(), frame["ci_high"].max()
    # A null value far from the band would flatten it.
    if low - (high - low) <= null <= high + (high - low):
        level = np.exp(null) if ratio else null
        ax.axhline(level, color=GREY, linewidth=0.8, linestyle="--", zorder=0)
    if not np.isnan(tipping_point):
        label = f"Tipping point, {tipping_point:.3g}"
        ax.axvline(tipping_point, color=ORANGE, linewidth=1.2, linestyle=":", label=label)
        ax.legend(frameon=False, fontsize="small")
    if ratio:
        log_axis(ax.yaxis)
    ax.set(xlabel=plain(textwrap.fill(names[0], 70)), ylabel=plain(textwrap.fill(names[1], 45)))
    return ax.figure
