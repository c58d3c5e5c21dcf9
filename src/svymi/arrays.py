"""The kinds of array that pass between the parts, and how long ones are walked."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Mask: TypeAlias = NDArray[np.bool_]

ROWS_IN_CACHE = 8192
CELLS_IN_CACHE, LEAST_ROWS_IN_A_BLOCK = 24_000, 64


def blocks(size: int) -> Iterator[slice]:
    """Runs of rows short enough to stay in the processor's cache through several operations."""
    return (slice(start, start + ROWS_IN_CACHE) for start in range(0, size, ROWS_IN_CACHE))


def blocks_of_cells(rows: int, width: int) -> Iterator[slice]:
    """Runs of rows that stay in the processor's cache, where each has `width` numbers."""
    length = max(CELLS_IN_CACHE // max(width, 1), LEAST_ROWS_IN_A_BLOCK)
    return (slice(start, start + length) for start in range(0, rows, length))


def summing_matrix(groups: Ints, count: int, dtype: type = float) -> sparse.csc_array:
    """Its product with a matrix sums the rows by group, far faster than `np.add.reduceat`."""
    size = len(groups)
    return sparse.csc_array((np.ones(size, dtype), groups, np.arange(size + 1)), (count, size))
