"""Refusing columns that would make an imputation model meaningless."""

import re

import numpy as np

from svymi.arrays import Floats
from svymi.data.codes import describe_codes, missing_value_codes
from svymi.data.columns import Column
from svymi.errors import SvymiError, listing
from svymi.imputation.specification import Specification

MAX_LEVELS = 200
IDENTIFIER_NAME = re.compile(
    r"(.*[_. ])?(id|seqn|key|caseid|rowid|index)|unnamed: \d+", re.IGNORECASE
)


def require_observed(column: Column) -> None:
    observed = np.count_nonzero(~np.isnan(column.values))
    if observed < min(2, len(column.values)):
        raise SvymiError(
            f"Column {column.name!r} has {'only one' if observed else 'no'} observed value in the "
            f"{len(column.values):,} rows to be modelled, so there is nothing to impute it from. "
            "Leave it out."
        )


def screen(column: Column, specification: Specification, categorical: bool) -> None:
    """Check a column's observed values in the modelled rows."""
    name, rule = column.name, specification.rule(column.name)
    observed = column.values[~np.isnan(column.values)]
    distinct = np.unique(observed)
    if categorical:
        _screen_levels(column, distinct, len(observed))
    if rule.bounds is not None:
        _require_within(column, distinct, rule.bounds)
    elif column.is_numeric:
        if name in specification.listed:
            _refuse_identifier(name, distinct, len(column.values), specification.by_default)
        if codes := missing_value_codes(observed):
            rule_text = f"{{{name!r}: svymi.Rule(bounds=({distinct[0]:.10g}, None))}}"
            raise SvymiError(
                f"{describe_codes(name, codes)} If they are real, say so with rules={rule_text}."
            )


def _screen_levels(column: Column, distinct: Floats, answers: int) -> None:
    nearly_unique = len(distinct) >= 20 and len(distinct) > answers / 2 and not column.ordered
    if len(distinct) > MAX_LEVELS or nearly_unique:
        raise SvymiError(
            f"Column {column.name!r} has {len(distinct):,} different labels in {answers:,} answers "
            f"({listing(column.labels_of(distinct[:3]))}, ...), like an identifier or free text; "
            f"the limit is {MAX_LEVELS}. Leave it out, group its labels, or pass it as clusters=."
        )


def _require_within(column: Column, distinct: Floats, bounds: tuple[float, float]) -> None:
    if not column.is_numeric:
        raise SvymiError(f"bounds are for numbers, but {column.name!r} holds categories.")
    outside = distinct[(distinct < bounds[0]) | (distinct > bounds[1])]
    if len(outside):
        raise SvymiError(
            f"Column {column.name!r} has observed values outside its bounds {bounds}: "
            f"{listing(outside)}. Correct them, make them missing, or widen the bounds."
        )


def _refuse_identifier(name: str, distinct: Floats, size: int, by_default: bool) -> None:
    if size < 20 or len(distinct) < size or (distinct != distinct.round()).any():
        return
    if IDENTIFIER_NAME.fullmatch(name) or (by_default and np.ptp(distinct) < 5 * size):
        raise SvymiError(
            f"Column {name!r} has a different whole number in every row, like an identifier. "
            "List the columns to model without it; the others are carried along unchanged."
        )
