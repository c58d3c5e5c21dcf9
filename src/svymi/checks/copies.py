"""Columns that say the same as another wherever both are observed."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from svymi.arrays import Floats
from svymi.checks.findings import Finding
from svymi.data.columns import Column

LEAST_CORRELATION = 0.9999
FEWEST_ROWS, MOST_LEVELS = 50, 30


def copies(columns: Sequence[Column]) -> Iterator[Finding]:
    """A copy is the same number in other units, or the same categories under other labels."""
    if len(columns) < 2:
        return
    levels = [len(pd.unique(column.values[~np.isnan(column.values)])) for column in columns]
    whole = [not (column.values % 1 > 0).any() for column in columns]
    correlation, rows = pairwise_correlations(np.array([column.values for column in columns]))
    reported = set()
    for a, b in combinations(range(len(columns)), 2):
        if b in reported or rows[a, b] < FEWEST_ROWS:
            continue
        if abs(correlation[a, b]) > LEAST_CORRELATION:
            # Nested identifiers are correlated too, so whole numbers must match one to one.
            is_copy = not (whole[a] and whole[b]) or match_one_to_one(columns[a], columns[b], 2)
        else:
            alike = levels[a] == levels[b] <= MOST_LEVELS
            is_copy = alike and levels[a] > 2 and match_one_to_one(columns[a], columns[b], 3)
        if is_copy:
            reported.add(b)
            yield _finding(columns[b], columns[a])


def pairwise_correlations(values: Floats) -> tuple[Floats, Floats]:
    """Between the rows of a matrix with gaps, and the number of pairs that each rests on."""
    seen = (~np.isnan(values)).astype(float)
    centred = np.nan_to_num(
        values - np.nansum(values, 1, keepdims=True) / seen.sum(1, keepdims=True).clip(1)
    )
    pairs, sums = seen @ seen.T, centred @ seen.T
    with np.errstate(divide="ignore", invalid="ignore"):
        raw = np.square(centred) @ seen.T
        squares = raw - sums**2 / pairs
        squares[squares < 1e-9 * raw] = np.nan
        return (centred @ centred.T - sums * sums.T / pairs) / np.sqrt(squares * squares.T), pairs


def match_one_to_one(first: Column, second: Column, fewest_levels: int) -> bool:
    """Whether each column gives the other wherever both are observed."""
    # The first rows tell most pairs apart.
    for rows in (slice(200), slice(None)):
        pairs = first.values[rows] + 1j * second.values[rows]
        distinct = np.unique(pairs[~np.isnan(pairs)])
        if not len(distinct) == len(set(distinct.real)) == len(set(distinct.imag)):
            return False
    return len(distinct) >= fewest_levels


def _finding(copy: Column, original: Column) -> Finding:
    filled = np.count_nonzero(np.isnan(copy.values) != np.isnan(original.values))
    found = f"Column {copy.name!r} repeats {original.name!r} wherever both are observed."
    remedy = f"One is enough: data.drop(columns={copy.name!r})."
    if filled:
        fuller = min(copy, original, key=lambda column: np.isnan(column.values).sum())
        found += f" In {filled:,} rows only one of them has a value."
        remedy = (
            f"If {fuller.name!r} holds someone's imputations, they would pass for answers: leave "
            f"it out with data.drop(columns={fuller.name!r})."
        )
    return Finding(copy.name, "copy", found, remedy, stops=False)
