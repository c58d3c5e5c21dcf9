"""Columns that would make an imputation model meaningless: identifiers, free text, empty ones."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from svymi.checks.findings import Finding
from svymi.data.columns import Column
from svymi.errors import listing

MAX_LEVELS = 200
IDENTIFIER_NAME = re.compile(
    r"(.*[_. ])?(id|seqn|key|caseid|rowid|index)|unnamed: \d+", re.IGNORECASE
)
LEAVE_OUT = "List the columns to model without it; the others are carried along unchanged."


def too_few_values(column: Column) -> Iterator[Finding]:
    observed = np.count_nonzero(~np.isnan(column.values))
    if observed < min(2, len(column.values)):
        yield Finding(
            column.name,
            "empty",
            f"Column {column.name!r} has {'only one' if observed else 'no'} observed value in the "
            f"{len(column.values):,} rows to be modelled, so there is nothing to impute it from.",
            LEAVE_OUT,
        )


def too_many_labels(column: Column) -> Iterator[Finding]:
    observed = column.values[~np.isnan(column.values)]
    distinct = pd.unique(observed)
    nearly_unique = len(distinct) >= 20 and len(distinct) > len(observed) / 2 and not column.ordered
    if len(distinct) > MAX_LEVELS or nearly_unique:
        yield Finding(
            column.name,
            "identifier",
            f"Column {column.name!r} has {len(distinct):,} different labels in {len(observed):,} "
            f"answers ({listing(column.labels_of(distinct[:3]))}, ...), like an identifier or free "
            f"text; the limit is {MAX_LEVELS}.",
            f"Leave it out, group its labels, or pass clusters={column.name!r}.",
        )


def row_numbers(column: Column, by_default: bool) -> Iterator[Finding]:
    """A column that the user listed is taken for an identifier only if its name says so too."""
    values, size = column.values, len(column.values)
    if size < 20 or (values != values.round()).any() or len(pd.unique(values)) < size:
        return
    if IDENTIFIER_NAME.fullmatch(column.name) or (by_default and np.ptp(values) < 5 * size):
        yield Finding(
            column.name,
            "identifier",
            f"Column {column.name!r} has a different whole number in every row, like an "
            "identifier.",
            LEAVE_OUT,
        )
