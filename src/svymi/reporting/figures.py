"""What all the plots share."""

import math
import textwrap
from typing import Any

import numpy as np
import pandas as pd

from svymi.errors import SvymiError

# Told apart by colour-blind readers (Okabe and Ito).
BLUE, ORANGE, GREEN, PINK, GREY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#8A8A8A"
COLOURS = (BLUE, ORANGE, GREEN, PINK, "#E69F00", "#56B4E9", "black")


def new_axes(ax: Any, size: tuple[float, float]) -> Any:
    return panels(1, size)[0] if ax is None else ax


def new_figure(size: tuple[float, float], layout: str | None = "constrained") -> Any:
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise SvymiError("Plots need matplotlib: install svymi's 'plot' extra.") from error
    return pyplot.figure(figsize=size, layout=layout)


def panels(count: int, size: tuple[float, float], across: int = 3) -> list[Any]:
    """Axes in rows of `across`, each of the given size in inches."""
    columns, rows = min(count, across), math.ceil(count / across)
    figure = new_figure((size[0] * columns, size[1] * rows))
    axes = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return axes


def plain(label: Any) -> str:
    """A label from the data, which matplotlib must not read as mathematics."""
    parts = label if isinstance(label, tuple) else (label,)
    return ", ".join(map(str, parts)).replace("$", r"\$")


def wrapped(label: Any, width: int) -> str:
    """A label from the data, on lines of at most `width` characters."""
    return plain(textwrap.fill(str(label), width))


def draw_band(
    ax: Any, x: Any, frame: pd.DataFrame, ratio: bool, colour: str, step: bool = False, **line: Any
) -> None:
    """A frame's estimates as a line inside their limits; with `ratio`, their exponentials."""
    values = frame[["estimate", "ci_low", "ci_high"]].to_numpy().T
    estimate, low, high = np.exp(values) if ratio else values
    ax.fill_between(
        x, low, high, color=colour, alpha=0.16, linewidth=0, step="post" if step else None
    )
    style = "steps-post" if step else "default"
    ax.plot(x, estimate, color=colour, linewidth=1.5, drawstyle=style, **line)


def log_axis(axis: Any) -> None:
    """A logarithmic scale whose ticks are plain numbers, however narrow its range."""
    from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    low, high = axis.get_view_interval()
    steps = (1,) if high / low > 500 else (1, 2, 5) if high / low > 6 else (1, 1.5, 2, 3, 5, 7)
    axis.set_major_locator(
        LogLocator(subs=steps) if high / low > 3 else MaxNLocator(5, steps=[1, 2, 5, 10])
    )
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())
