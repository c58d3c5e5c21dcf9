"""Plots of what was missing, how the chains moved, and what they imputed."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from svymi.arrays import Mask
from svymi.data.completed import CompletedData, Variable
from svymi.errors import SvymiError, listing
from svymi.imputation.record import ImputationRecord
from svymi.reporting.figures import BLUE, GREEN, GREY, ORANGE, PINK, new_axes, panels, wrapped

PATTERNS_SHOWN = 15
# The longest lines of a panel's title and of a tick's label, in characters.
TITLE, TICK = 30, 22
OBSERVED: dict[str, Any] = {"color": GREY, "alpha": 0.5, "label": "Observed"}
IMPUTED: dict[str, Any] = {"color": BLUE, "label": "Imputed"}


def plot_missing(data: CompletedData, variables: Sequence[Variable], ax: Any = None) -> Any:
    cells = {v.name: data.imputed_rows([v])[data.counted] for v in variables}
    missing = pd.DataFrame(dict(sorted(cells.items(), key=lambda item: -item[1].mean())))
    patterns = missing.value_counts()
    shown = patterns.head(PATTERNS_SHOWN)
    ax = new_axes(ax, (4 + 0.55 * len(variables), 2.6 + 0.27 * len(shown)))
    grid = shown.index.to_frame().to_numpy(dtype=float)
    ax.pcolormesh(grid, cmap="Blues", vmin=-0.15, vmax=1.3, edgecolors="white", linewidth=2)
    labels = [wrapped(f"{name} ({share:.1%})", TITLE) for name, share in missing.mean().items()]
    ax.set_xticks(
        np.arange(len(labels)) + 0.5, labels, rotation=45, ha="right", rotation_mode="anchor"
    )
    ax.set_yticks(np.arange(len(shown)) + 0.5, [f"{count:,}" for count in shown])
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    title = f"Imputed cells (dark):\n{len(shown)} commonest of {len(patterns)} patterns"
    ax.set(ylim=(len(shown), 0), ylabel="Rows", title=title)
    return ax.figure


def plot_traces(record: ImputationRecord, variables: Sequence[Variable]) -> Any:
    if derived := [variable.name for variable in variables if variable.name not in record.models]:
        raise SvymiError(
            f"{listing(derived)} is computed from imputed columns. Plot the traces of those."
        )
    axes = panels(len(variables), (3.8, 2.3))
    for ax, variable in zip(axes, variables, strict=True):
        run = record.runs_of(variable.name)[0]
        traces = run.traces[variable.name][:, :, 0]
        for trace, colour in zip(traces, cycle((BLUE, ORANGE, GREEN, PINK))):
            ax.plot(np.arange(1, len(trace) + 1), trace, color=colour, linewidth=0.6, alpha=0.8)
        ax.axvspan(0, run.burn_in, color=GREY, alpha=0.15, linewidth=0)
        levels = run.traced_levels[variable.name]
        statistic = f"Share {variable.column.labels_of(levels)[0]}" if len(levels) else "Mean"
        title = f"{variable.name} (R-hat {run.verdicts[variable.name].rhat:.2f})"
        ax.set(
            title=wrapped(title, TITLE), ylabel=wrapped(statistic, TICK), xlim=(0, traces.shape[1])
        )
    axes[0].figure.supxlabel(
        "Sweep (burn-in shaded); each line is the imputed values of one chain", fontsize="medium"
    )
    return axes[0].figure


def plot_imputed(variables: Sequence[Variable], counted: Mask) -> Any:
    axes = panels(len(variables), (3.8, 2.7))
    for ax, variable in zip(axes, variables, strict=True):
        observed, imputed = (
            v[~np.isnan(v)] for v in (variable.observed()[counted], variable.draws.ravel())
        )
        levels = variable.distinct(counted)
        if variable.column.is_numeric and len(levels) > 15:
            edges = _bin_edges(levels, observed if len(observed) else imputed)
            outline = IMPUTED | {"histtype": "step", "linewidth": 1.5}
            for values, style in ((observed, OBSERVED), (imputed, outline)):
                ax.hist(
                    values, edges, weights=np.full(len(values), 1 / max(len(values), 1)), **style
                )
            ax.set_ylabel("Share")
        else:
            places = np.arange(len(levels))
            for values, shift, style in ((observed, -0.2, OBSERVED), (imputed, 0.2, IMPUTED)):
                counts = np.bincount(np.searchsorted(levels, values), minlength=len(levels))
                ax.barh(places + shift, counts / max(len(values), 1), 0.4, **style)
            ax.set_yticks(
                places, [wrapped(label, TICK) for label in variable.column.labels_of(levels)]
            )
            ax.set(xlabel="Share", ylim=(len(levels) - 0.5, -0.5))
        ax.set_title(wrapped(f"{variable.name} ({len(variable.rows):,} imputed)", TITLE))
    figure = axes[0].figure
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
    )
    return figure


def _bin_edges(levels: np.ndarray, values: np.ndarray) -> np.ndarray:
    """About 25 bins, each a multiple of the data's own step, so that none looks heaped."""
    low, high = np.quantile(values, [0.001, 0.999])
    step = np.diff(levels).min()
    width = step * max(1, np.round((high - low) / 25 / step))
    return np.arange(low - step / 2, high + width, width)
