"""Finding the cells in which versions of a column differ. Two empty cells are alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from svymi.arrays import Mask

NESTED = (list, tuple, dict, np.ndarray)


def varying_cells(versions: Sequence[pd.Series]) -> Mask:
    """Those in which any version differs from the first."""
    varying = np.zeros(len(versions[0]), dtype=bool)
    for version in versions[1:]:
        varying |= differing_cells(versions[0], version)
    return varying


def differing_cells(first: pd.Series, second: pd.Series) -> Mask:
    """By position and by value, whatever the two dtypes."""
    if all(isinstance(s.dtype, np.dtype) and s.dtype.kind in "biuf" for s in (first, second)):
        left, right = first.to_numpy(), second.to_numpy()
        # Frames made by assign share the memory of the columns that they left alone.
        if left.__array_interface__ == right.__array_interface__:
            return np.zeros(len(left), dtype=bool)
        return (left != right) & ~(np.isnan(left) & np.isnan(right))
    if first.dtype != np.dtype(object) and first.array.equals(second.array):
        return np.zeros(len(first), dtype=bool)
    if types.is_numeric_dtype(first.dtype) and types.is_numeric_dtype(second.dtype):
        left, right = (s.to_numpy(dtype=float, na_value=np.nan) for s in (first, second))
        return (left != right) & ~(np.isnan(left) & np.isnan(right))
    left, right = (s.astype(object).to_numpy(na_value=None) for s in (first, second))
    if any(issubclass(kind, NESTED) for kind in set(map(type, left))):
        return np.array([not _alike(*cells) for cells in zip(left, right, strict=True)])
    return left != right


def _alike(first: Any, second: Any) -> bool:
    if not (isinstance(first, NESTED) and isinstance(second, NESTED)):
        if isinstance(first, NESTED) or isinstance(second, NESTED):
            return False
        blanks = pd.isna(first), pd.isna(second)
        return all(blanks) if any(blanks) else bool(first == second)
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_alike(first[k], second[k]) for k in first)
    return len(first) == len(second) and all(map(_alike, first, second))
