"""A column of any pandas dtype as an array of numbers, and back."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from svymi.arrays import Floats, Ints, Mask
from svymi.data.labels import as_label, check_labels, is_blank
from svymi.errors import SvymiError, listing

# pandas.read_sas gives this, the smallest IBM float, for the zeros of an XPT file.
XPT_ZERO = 16.0**-65
NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers, or positions in `levels`, with NaN for a missing value.

    Attributes:
        levels: The categories as the user stored them; None for a numeric column.
        declared: The dtype itself lists the levels, so an unused one still belongs in a table.
        integer: The dtype holds whole numbers, which then label groups without a decimal point.
        capacity: The least and greatest number that the dtype can hold.
    """

    name: str
    values: Floats
    levels: pd.Index | None = None
    ordered: bool = False
    declared: bool = False
    integer: bool = False
    capacity: tuple[float, float] = (-np.inf, np.inf)

    @property
    def is_numeric(self) -> bool:
        return self.levels is None

    @property
    def is_boolean(self) -> bool:
        return self.levels is not None and self.levels.inferred_type == "boolean"

    @cached_property
    def labels(self) -> list[Any]:
        """The levels as a user would type them."""
        return [] if self.levels is None else [as_label(level) for level in self.levels]

    @cached_property
    def _category_dtype(self) -> pd.CategoricalDtype:
        return pd.CategoricalDtype(self.labels, self.ordered)

    def labels_of(self, values: Floats) -> list[Any]:
        """The label of each value; a number labels itself."""
        if not self.is_numeric:
            return [self.labels[int(value)] for value in values]
        return values.astype(int if self.integer else float).tolist()

    def with_values(self, values: Floats) -> "Column":
        return replace(self, values=values)

    def as_series(self, values: Floats) -> pd.Series:
        """Values of this column as floats, nullable booleans or a Categorical."""
        if self.is_numeric:
            return pd.Series(values, dtype=float, name=self.name)
        missing = np.isnan(values)
        codes = np.where(missing, -1, values).astype(int)
        if self.is_boolean:
            truth = np.array(self.labels, dtype=bool)[codes]
            return pd.Series(pd.arrays.BooleanArray(truth, missing), name=self.name)
        categories = pd.Categorical.from_codes(codes, dtype=self._category_dtype, validate=False)
        return pd.Series(categories, name=self.name)

    def write(self, series: pd.Series, rows: Ints, values: Floats) -> pd.Series:
        """A copy of `series`, in its own dtype, with `values` at the positions `rows`."""
        present = ~np.isnan(values)
        stored = values[present]
        stored = stored if self.levels is None else self.levels.take(stored.astype(int)).to_numpy()
        filled = series.reset_index(drop=True).copy()
        if present.any():
            filled.iloc[rows[present]] = pd.Series(stored).astype(series.dtype).array
        if not present.all():
            filled = blank_out(filled, rows[~present])
        return filled.set_axis(series.index)


def read_column(series: pd.Series, counted: Mask | None = None) -> Column:
    """Type a column, refusing what cannot be read one way. Only `counted` rows are judged."""
    name = str(series.name)
    counted = np.ones(len(series), dtype=bool) if counted is None else counted
    if isinstance(series.dtype, pd.CategoricalDtype):
        return _categorical(name, series.array, counted, declared=True)
    if types.is_bool_dtype(series.dtype) or _holds(series, {"boolean"}):
        values = series.astype("boolean").to_numpy(dtype=float, na_value=np.nan)
        return Column(name, values, pd.Index([False, True]), declared=True)
    if _is_numeric(series):
        values = _as_floats(series)
        if infinite := np.count_nonzero(np.isinf(values) & counted):
            raise SvymiError(
                f"Column {name!r} has {infinite:,} infinite value(s). Correct them or make them "
                "NaN."
            )
        if not types.is_integer_dtype(series.dtype):
            return Column(name, values)
        whole = np.iinfo(getattr(series.dtype, "numpy_dtype", int))
        return Column(name, values, integer=True, capacity=(whole.min, whole.max))
    codes, uniques = _factorize(series)
    stored = pd.Index(np.asarray(uniques, dtype=object), dtype=object)
    if odd := [value for value in stored if not isinstance(value, str | bytes)]:
        text = [value for value in stored if isinstance(value, str | bytes)]
        found = f"mixes text ({listing(text, 4)}) with" if text else "holds"
        raise SvymiError(
            f"Column {name!r} {found} values such as {listing(odd, 3)}. Convert it to numbers "
            "(a date to an age or a year) or to labels, or leave it out."
        )
    categories = pd.Categorical.from_codes(codes, stored)
    in_order = pd.Index(sorted(stored, key=as_label), dtype=object)
    return _categorical(name, categories.reorder_categories(in_order), counted, declared=False)


def read_numbers(series: pd.Series, role: str, counted: Mask | None = None) -> Floats:
    """A column that must be numeric, such as a weight."""
    column = read_column(series, counted)
    if not column.is_numeric:
        raise SvymiError(
            f"The {role} column {column.name!r} must hold numbers; found "
            f"{listing(column.labels, 4)}."
        )
    return column.values


def missing_cells(series: pd.Series) -> Mask:
    """Empty cells. SAS, Stata and SPSS write missing text as blanks."""
    if isinstance(series.dtype, np.dtype) and series.dtype != object:
        return series.isna().to_numpy()
    if types.is_float_dtype(series.dtype):
        return np.isnan(_as_floats(series))
    codes, uniques = _factorize(series)
    return np.array([*(is_blank(value) for value in uniques), True])[codes]


def blank_out(series: pd.Series, rows: Ints) -> pd.Series:
    """A copy of `series` that is missing at the positions `rows`."""
    hidden = np.zeros(len(series), dtype=bool)
    hidden[rows] = True
    if hidden.any() and series.dtype == bool:
        series = series.astype("boolean")
    return series.mask(hidden)


def _factorize(series: pd.Series) -> tuple[Ints, Any]:
    try:
        return pd.factorize(series)
    except (TypeError, NotImplementedError) as error:
        raise SvymiError(
            f"Column {series.name!r} holds values that are neither numbers nor labels ({error}). "
            "Convert it, or leave it out."
        ) from error


def _holds(series: pd.Series, kinds: set[str]) -> bool:
    return series.dtype == object and types.infer_dtype(series, skipna=True) in kinds


def _is_numeric(series: pd.Series) -> bool:
    if types.is_complex_dtype(series.dtype):
        return False
    return types.is_numeric_dtype(series.dtype) or _holds(series, NUMBER_KINDS)


def _as_floats(series: pd.Series) -> Floats:
    values = series.to_numpy(dtype=float, na_value=np.nan)
    from_xpt = values == XPT_ZERO
    return np.where(from_xpt, 0.0, values) if from_xpt.any() else values


def _categorical(name: str, categories: pd.Categorical, counted: Mask, declared: bool) -> Column:
    if blanks := [level for level in categories.categories if is_blank(level)]:
        categories = categories.remove_categories(blanks)
    codes, levels = np.asarray(categories.codes), categories.categories
    used = np.bincount(codes[counted] + 1, minlength=len(levels) + 1)[1:] > 0
    check_labels(name, [as_label(level) for level in levels[used]], declared)
    values = np.where(codes < 0, np.nan, codes)
    return Column(name, values, levels, bool(categories.ordered), declared)
