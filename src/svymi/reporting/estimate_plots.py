"""Plots of a result's frame, or of several frames joined by `pandas.concat`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from svymi.errors import SvymiError, require_choice
from svymi.information.he import he_fmi, se_ratio
from svymi.reporting.figures import BLUE, GREY, log_axis, new_axes, panels, wrapped

LONGEST_NAME = 36
CURVE_DEFFS = (1, 2, 5, 10, 20, 40)
CURVE_RATES = (0.05, 0.1, 0.2, 0.3, 0.5)
SE_RATIO = "SE ratio, multiple to single imputation"


def plot_forest(
    frame: pd.DataFrame, names: Sequence[str], label: str, reference: float | None, ax: Any = None
) -> Any:
    """A reference line at 1 marks ratios, which go on a log scale."""
    names = [wrapped(name, LONGEST_NAME) for name in names]
    lines = 1 + max(name.count("\n") for name in names)
    ax = new_axes(ax, (7, 1.2 + (0.12 + 0.18 * lines) * len(frame)))
    places = np.arange(len(frame))
    ax.hlines(places, frame["ci_low"], frame["ci_high"], color=BLUE)
    ax.plot(frame["estimate"], places, "s", color=BLUE, markersize=5)
    ax.set_yticks(places, names)
    ax.set(ylim=(len(frame) - 0.5, -0.5), xlabel=wrapped(f"{label} (95% CI)", 50))
    if reference is not None:
        ax.axvline(reference, color=GREY, linewidth=0.8, linestyle="--", zorder=0)
    if reference == 1:
        log_axis(ax.xaxis)
    return ax.figure


def plot_se_ratio(frame: pd.DataFrame, against: str = "p_missing", ax: Any = None) -> Any:
    """Each estimate's SE ratio over the curves of He's (4), as in his Figures 1 and 2.

    Args:
        frame: A result's `to_frame()`, or several joined by `pandas.concat`.
        against: `"p_missing"` or `"deff"`, for the horizontal axis.
        ax: The matplotlib axes to draw on. By default a new figure's.

    Returns:
        The figure.

    Examples:
        >>> import svymi
        >>> figure = svymi.plot_se_ratio(svymi.simulated.survey().mean("bmi", by="sex").to_frame())
    """
    require_choice("against", against, ("p_missing", "deff"))
    frame, ax = _with_he(frame), new_axes(ax, (6.4, 4.4))
    if against == "p_missing":
        x, grid = (
            frame["p_missing"],
            np.linspace(0, min(0.9, max(0.35, 1.1 * frame["p_missing"].max()))),
        )
        curves = {f"{deff}": he_fmi(grid, deff, "completed") for deff in CURVE_DEFFS}
        legend, xlabel = "He (4) at design effect", "Share of rows imputed"
    else:
        x = frame["deff_com"]
        grid = np.geomspace(min(1, x.min()), max(40, 1.1 * x.max()))
        curves = {f"{rate:.0%}": he_fmi(rate, grid, "completed") for rate in CURVE_RATES[::-1]}
        legend, xlabel = "He (4) at missing rate", "Design effect of the completed data"
    for (name, fmi), shade in zip(curves.items(), np.linspace(0.05, 0.8, len(curves)), strict=True):
        ax.plot(grid, se_ratio(fmi), color=str(shade), linewidth=1.1, label=name)
    _points(ax, x, frame)
    if against == "deff":
        log_axis(ax.xaxis)
    ax.set(xlabel=xlabel, ylabel=SE_RATIO)
    ax.legend(title=legend, frameon=False, ncols=2, fontsize="small", title_fontsize="small")
    return ax.figure


def plot_predicted(frame: pd.DataFrame) -> Any:
    """Predicted against actual SE ratios: He's (4), his (3), and any `fmi_forecast` column.

    Args:
        frame: A result's `to_frame()`, or several joined by `pandas.concat`.

    Returns:
        The figure.

    Examples:
        >>> import svymi
        >>> figure = svymi.plot_predicted(svymi.simulated.survey().mean("bmi", by="sex").to_frame())
    """
    frame = _with_he(frame)
    titles = {"fmi_he_com": "He (4)", "fmi_he_obs": "He (3)", "fmi_forecast": "Forecast"}
    predicted = {title: se_ratio(frame[name]) for name, title in titles.items() if name in frame}
    top = np.ma.masked_invalid([frame["se_ratio"], *predicted.values()]).max()
    limits = (1 - 0.03 * (top - 1) - 1e-3, 1 + 1.12 * (top - 1) + 1e-3)
    axes = panels(len(predicted), (3.6, 3.8))
    for ax, (title, ratios) in zip(axes, predicted.items(), strict=True):
        ax.axline((1, 1), slope=1, color=GREY, linewidth=0.8, linestyle="--")
        _points(ax, ratios, frame)
        ax.set(title=title, xlabel="Predicted SE ratio", xlim=limits, ylim=limits, aspect="equal")
    axes[0].set_ylabel("Actual SE ratio (95% Monte Carlo interval)")
    return axes[0].figure


def _with_he(frame: pd.DataFrame) -> pd.DataFrame:
    usable = frame.dropna(subset=["se_ratio", "deff_com", "p_missing"])
    if usable.empty:
        raise SvymiError("No estimate here has a missing rate and a design effect to plot.")
    return usable


def _points(ax: Any, x: pd.Series, frame: pd.DataFrame) -> None:
    ax.vlines(
        x,
        se_ratio(frame["fmi_low"]),
        se_ratio(frame["fmi_high"]),
        color=BLUE,
        alpha=0.3,
        linewidth=0.8,
    )
    ax.plot(x, frame["se_ratio"], "o", color=BLUE, markersize=3.5)
