"""statsmodels' plots of a chain, for columns of any kind."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import pandas as pd
from statsmodels.imputation.mice import MICEData

from svymi.arrays import Floats
from svymi.data.frames import require_columns
from svymi.imputation.sampler import Sampler
from svymi.reporting.figures import plain


def plot(
    sampler: Sampler,
    method: str,
    names: Sequence[str],
    *arguments: Any,
    fitted: Floats | None = None,
    **options: Any,
) -> Any:
    """They do arithmetic on the frame, and add jitter to it in place, so they get one of
    numbers.
    """
    plan = sampler.plan
    require_columns(names, plan.missing)
    keys = ["x", "y"][: len(names)]
    values = pd.DataFrame(
        {key: sampler.values[name] for key, name in zip(keys, names, strict=True)}
    ).dropna()
    observed = pd.DataFrame(
        {key: plan.observed[name] for key, name in zip(keys, names, strict=True)}
    ).loc[values.index]
    view = MICEData(observed.assign(one=1.0), rng=0)
    view.data[keys] = values.to_numpy()
    if fitted is not None:
        view.results["x"], view.conditional_formula["x"] = (
            SimpleNamespace(predict=lambda exog: fitted[values.index]),
            "one ~ 1",
        )
    figure = getattr(view, method)(*keys, *arguments, **options)
    axes = next(each for each in figure.axes if each.get_xlabel().startswith("x"))
    for axis in (axes.xaxis, axes.yaxis):
        key, _, rest = axis.get_label_text().partition(" ")
        if key in keys:
            column = plan.columns[names[keys.index(key)]]
            axis.set_label_text(plain(f"{column.name} {rest}".strip()))
            if column.labels and rest != "fitted":
                axis.set_ticks(range(len(column.labels)), list(map(plain, column.labels)))
    return figure
