"""What all the plots share."""

import math
from typing import Any

from svymi.errors import SvymiError

# Told apart by colour-blind readers (Okabe and Ito).
BLUE, ORANGE, GREEN, PINK, GREY = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#8A8A8A"


def new_axes(ax: Any, size: tuple[float, float]) -> Any:
    return panels(1, size)[0] if ax is None else ax


def panels(count: int, size: tuple[float, float], across: int = 3) -> list[Any]:
    """Axes in rows of `across`, each of the given size in inches."""
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise SvymiError("Plots need matplotlib: install svymi's 'plot' extra.") from error
    columns, rows = min(count, across), math.ceil(count / across)
    figure = pyplot.figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = [figure.add_subplot(rows, columns, place + 1) for place in range(count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
    return axes


def plain(label: Any) -> str:
    """A label from the data, which matplotlib must not read as mathematics."""
    parts = label if isinstance(label, tuple) else (label,)
    return ", ".join(map(str, parts)).replace("$", r"\$")
