"""Reading and checking the design's columns."""

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints, Mask
from svymi.data.columns import missing_cells, read_numbers
from svymi.data.labels import as_label, check_spellings
from svymi.errors import SvymiError


def require_name(argument: str, name: object) -> None:
    if name is not None and not isinstance(name, str):
        raise SvymiError(
            f"{argument} takes the name of one column; got a {type(name).__name__}. "
            "A design holds names only, and the data go to fit or impute."
        )


def read_weights(frame: pd.DataFrame, name: str | None) -> Floats:
    if name is None:
        return np.ones(len(frame))
    weights = read_numbers(frame[name], "weight")
    for fault, wrong in (("missing", np.isnan(weights)), ("negative", weights < 0)):
        if wrong.any():
            raise SvymiError(
                f"The weight column {name!r} has {wrong.sum():,} {fault} value(s).",
                "Give weight 0 to rows that are not part of this sample, and keep them in the "
                "frame.",
            )
    if not weights.any():
        raise SvymiError(f"The weight column {name!r} is zero in every row.")
    return weights


def read_groups(series: pd.Series, role: str, needed: Mask | None = None) -> tuple[Ints, pd.Index]:
    """Number the groups of an identifier column from 0, and give their labels."""
    missing = missing_cells(series)
    if absent := np.count_nonzero(missing if needed is None else missing & needed):
        raise SvymiError(
            f"The {role} column {series.name!r} is missing in {absent:,} row(s).",
            f"Every row needs its {role}.",
        )
    codes, labels = pd.factorize(series, sort=True, use_na_sentinel=False)
    if not pd.api.types.is_numeric_dtype(labels):
        check_spellings(str(series.name), [as_label(label) for label in labels])
    return codes, pd.Index(labels)


def nest(parent: Ints, child: Ints) -> Ints:
    """Number each pair of parent and child from 0, in the parents' order."""
    return pd.factorize(parent.astype(np.int64) * (int(child.max()) + 1) + child, sort=True)[0]


def parents_of(child: Ints, parent: Ints) -> Ints:
    """The parent of each group, from the codes of the rows."""
    parents = np.empty(int(child.max()) + 1, dtype=int)
    parents[child] = parent
    return parents
