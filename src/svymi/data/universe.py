"""The rows that an imputation model covers."""

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Mask
from svymi.data.columns import read_column
from svymi.data.expressions import Expression
from svymi.errors import SvymiError


def universe_rows(frame: pd.DataFrame, weights: Floats, where: str | None) -> Mask:
    """Rows that have a weight and meet `where`, which the observed data must settle."""
    weighted = weights > 0
    if where is None:
        return weighted
    universe = observed_truth(frame, weights, Expression.parse(where, list(frame.columns)))
    if unknown := np.count_nonzero(np.isnan(universe) & weighted):
        raise SvymiError(
            f"where={where!r} is unknown in {unknown:,} row(s), because a column that it uses is "
            "missing there. Impute without it and pass it to the estimator, or settle those rows "
            "with .isna() or .notna()."
        )
    rows = weighted & (universe == 1)
    if not rows.any():
        raise SvymiError(f"No row with a positive weight has {where}.")
    return rows


def observed_truth(frame: pd.DataFrame, weights: Floats, condition: Expression) -> Floats:
    """A condition on the observed data: 1, 0 or NaN in each row."""
    weighted = weights > 0
    columns = {name: read_column(frame[name], weighted) for name in condition.columns}
    if condition.learns:
        condition = condition.learn(
            {n: c.take(weighted) for n, c in columns.items()}, weights[weighted]
        )
    return condition.holds(columns)


def split_where(
    frame: pd.DataFrame, weights: Floats, where: str
) -> tuple[str | None, list[Expression]]:
    """The part of a condition that the observed data settle, and the other parts.

    A part such as `x.isna() | ...` is left over too: its rows might have no x to learn from.
    """
    parts = Expression.parse(where, list(frame.columns)).conjuncts()
    inside, settled, left = weights > 0, [], []
    for part in parts:
        truth = observed_truth(frame, weights, part)
        known = (inside & (truth == 1)).any() and not (inside & np.isnan(truth)).any()
        mixed = part.asks_missingness and not part.is_about_missingness
        if known and not mixed and not part.uses_callers_code:
            inside = inside & (truth == 1)
            settled.append(part)
        else:
            left.append(part)
    if not left:
        return where, []
    return " & ".join(f"({part.text})" for part in settled) or None, left
