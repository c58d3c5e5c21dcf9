"""Reading the shifts by which missing values are not missing at random."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from svymi.data.columns import Column
from svymi.errors import SvymiError, listing
from svymi.imputation.models.contract import Shift
from svymi.imputation.plan import Plan
from svymi.imputation.specification import Specification


def read_shifts(
    plan: Plan, specification: Specification, instead: Mapping[str, Any]
) -> dict[str, Shift]:
    """Those of the rules, with some others `instead`, for the columns that the plan draws."""
    given = {name: rule.shift for name, rule in specification.rules.items() if rule.shift}
    given.update(instead)
    if computed := [name for name in given if name in plan.equations]:
        raise SvymiError(
            f"{listing(computed)} is computed from other columns.", "Shift one of those."
        )
    return {
        name: _read(plan.columns[name], shift, name in plan.categories)
        for name, shift in given.items()
        if name in plan.filled
    }


def _read(column: Column, shift: Any, is_category: bool) -> Shift:
    levels = np.unique(column.values[~np.isnan(column.values)])
    name = column.name
    codes = dict(zip(column.labels_of(levels), levels.tolist(), strict=True))
    if not isinstance(shift, Mapping):
        # Added to a 0/1 code, a number would shift the chance itself, and not its log odds.
        if not column.is_numeric or len(codes) == 2:
            raise SvymiError(
                f"{name!r} holds categories, so its shift is in the log odds of one of them.",
                f"Write shift={{{next(reversed(codes))!r}: {shift}}}.",
            )
        return float(shift)
    if absent := [label for label in shift if label not in codes]:
        raise SvymiError(
            f"The shift of {name!r} names {listing(absent)}, but its answers are {listing(codes)}."
        )
    if not is_category:
        raise SvymiError(
            f"{name!r} is a number, so its shift is one too, in the column's own units."
        )
    return {codes[label]: float(amount) for label, amount in shift.items()}
