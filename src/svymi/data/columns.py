"""A column of any pandas dtype as an array of numbers, and back."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from svymi.arrays import Floats, Ints, Mask
from svymi.data.labels import as_label, check_labels, is_blank
from svymi.errors import SvymiError, listing

# pandas.read_sas gives 5.4e-79 for the zeros of an XPT file, and users then rescale it.
LARGEST_ZERO = 1e-60
LARGEST_EXACT_WHOLE_NUMBER = 2**53
TRUTH = pd.Index([False, True])
NUMBER_KINDS = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers, or positions in `levels`, with NaN for a missing value.

    Attributes:
        levels: The categories as the user stored them; None for a numeric column.
        declared: The dtype itself lists the levels, so an unused one still belongs in a table.
        integer: The dtype holds whole numbers, which then label groups without a decimal point.
        capacity: The least and greatest number that the dtype can hold.
        single: The dtype is float32. `values` are then the decimals that its numbers stand for.
        imputed: The rows that `.isna()` counts although they were filled.
    """

    name: str
    values: Floats
    levels: pd.Index | None = None
    ordered: bool = False
    declared: bool = False
    integer: bool = False
    capacity: tuple[float, float] = (-np.inf, np.inf)
    single: bool = False
    imputed: Mask | None = None

    @classmethod
    def of_truth(cls, name: str, truth: Mask | Floats, unknown: Mask | None = None) -> "Column":
        """A condition, which is true, false or unknown in each row."""
        values = truth.astype(float)
        if unknown is not None:
            values[unknown] = np.nan
        return cls(name, values, TRUTH, declared=True)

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

    def take(self, rows: Ints | Mask | slice) -> "Column":
        imputed = None if self.imputed is None else self.imputed[rows]
        return replace(self, values=self.values[rows], imputed=imputed)

    def recode(self, by_level: Any) -> Floats:
        """Each row's entry in a list that has one for each level; NaN where the row is missing."""
        return np.append(np.asarray(by_level, dtype=float), np.nan)[self.codes]

    @property
    def codes(self) -> Ints:
        """Positions among the levels, and -1 for a missing value."""
        return np.fmax(self.values, -1).astype(np.intp)

    def as_series(self, values: Floats) -> pd.Series:
        """Values of this column as floats, nullable booleans or a Categorical."""
        if self.is_numeric:
            return pd.Series(values, dtype=float, name=self.name)
        codes = self.with_values(values).codes
        if self.is_boolean:
            truth = np.array(self.labels, dtype=bool)[codes]
            return pd.Series(pd.arrays.BooleanArray(truth, codes < 0), name=self.name)
        categories = pd.Categorical.from_codes(codes, dtype=self._category_dtype, validate=False)
        return pd.Series(categories, name=self.name)

    def write(self, series: pd.Series, rows: Ints, values: Floats) -> pd.Series:
        """A copy of `series`, in its own dtype, with `values` at the positions `rows`."""
        present = ~np.isnan(values)
        stored = values[present]
        stored = stored if self.levels is None else self.levels.take(stored.astype(int)).to_numpy()
        filled = without_dictionary(series).reset_index(drop=True).copy()
        if present.any():
            filled.iloc[rows[present]] = pd.Series(stored).astype(filled.dtype).array
        if not present.all():
            filled = blank_out(filled, rows[~present])
        return _in_dtype_of(series, filled)


def read_column(series: pd.Series, counted: Mask | None = None) -> Column:
    """Type a column, refusing what cannot be read one way. Only `counted` rows are judged."""
    name, series = str(series.name), without_dictionary(series)
    counted = np.ones(len(series), dtype=bool) if counted is None else counted
    if isinstance(series.dtype, pd.CategoricalDtype):
        return _categorical(name, series.array, counted, declared=True)
    if types.is_bool_dtype(series.dtype) or _holds(series, {"boolean"}):
        values = series.astype("boolean").to_numpy(dtype=float, na_value=np.nan)
        return Column.of_truth(name, values)
    if _is_numeric(series):
        values = _as_floats(series)
        if infinite := np.count_nonzero(np.isinf(values) & counted):
            raise SvymiError(
                f"Column {name!r} has {infinite:,} infinite value(s).",
                "Correct them or make them NaN.",
            )
        if not (types.is_integer_dtype(series.dtype) or _holds(series, {"integer"})):
            return Column(name, values, single=_is_narrow(series))
        if (np.abs(values) >= LARGEST_EXACT_WHOLE_NUMBER).any():
            # Such numbers are identifiers, and floats would merge them.
            labels = pd.Categorical.from_codes(*pd.factorize(series, sort=True))
            return _categorical(name, labels, counted, declared=True)
        whole = np.iinfo(getattr(series.dtype, "numpy_dtype", int))
        return Column(name, values, integer=True, capacity=(whole.min, whole.max))
    codes, uniques = _factorize(series)
    stored = pd.Index(np.asarray(uniques, dtype=object), dtype=object)
    if odd := [value for value in stored if not isinstance(value, str | bytes)]:
        text = [value for value in stored if isinstance(value, str | bytes)]
        found = f"mixes text ({listing(text, 4)}) with" if text else "holds"
        raise SvymiError(
            f"Column {name!r} {found} values such as {listing(odd, 3)}.",
            "Convert it to numbers (a date to an age or a year) or to labels, or leave it out.",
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
        return np.isnan(series.to_numpy(dtype=float, na_value=np.nan))
    try:
        codes, uniques = _factorize(without_dictionary(series))
    except SvymiError:  # Lists and the like are only carried along.
        return series.isna().to_numpy()
    return np.array([*(is_blank(value) for value in uniques), True])[codes]


def blank_out(series: pd.Series, rows: Ints) -> pd.Series:
    """A copy of `series` that is missing at the positions `rows`."""
    hidden = np.zeros(len(series), dtype=bool)
    hidden[rows] = True
    if hidden.any() and series.dtype == bool:
        series = series.astype("boolean")
    return _in_dtype_of(series, without_dictionary(series).mask(hidden))


def as_decimals(values: Floats) -> Floats:
    """Numbers in single precision as the decimals they stand for: 5.7, and not 5.69999981."""
    with np.errstate(over="ignore"):
        narrow = pa.array(np.ravel(values).astype(np.float32))
    return np.array(narrow.cast(pa.string()).cast(pa.float64())).reshape(np.shape(values))


def is_dictionary(series: pd.Series) -> bool:
    dtype = series.dtype
    return isinstance(dtype, pd.ArrowDtype) and pa.types.is_dictionary(dtype.pyarrow_dtype)


def without_dictionary(series: pd.Series) -> pd.Series:
    """An Arrow dictionary column, on which pandas can do little, as a Categorical."""
    if not is_dictionary(series):
        return series
    return pa.array(series).to_pandas().set_axis(series.index).rename(series.name)


def _in_dtype_of(original: pd.Series, changed: pd.Series) -> pd.Series:
    if is_dictionary(original):
        encoded = pa.array(changed).cast(original.dtype.pyarrow_dtype)
        return pd.Series(encoded, original.index, original.dtype, original.name)
    return changed.set_axis(original.index)


def _factorize(series: pd.Series) -> tuple[Ints, Any]:
    try:
        return pd.factorize(series)
    except (TypeError, NotImplementedError) as error:
        raise SvymiError(
            f"Column {series.name!r} holds values that are neither numbers nor labels ({error}).",
            "Convert it, or leave it out.",
        ) from error


def _holds(series: pd.Series, kinds: set[str]) -> bool:
    return series.dtype == object and types.infer_dtype(series, skipna=True) in kinds


def _is_numeric(series: pd.Series) -> bool:
    if types.is_complex_dtype(series.dtype):
        return False
    return types.is_numeric_dtype(series.dtype) or _holds(series, NUMBER_KINDS)


def _is_narrow(series: pd.Series) -> bool:
    return bool(types.is_float_dtype(series.dtype) and series.dtype.itemsize < 8)


def _as_floats(series: pd.Series) -> Floats:
    values = series.to_numpy(dtype=float, na_value=np.nan)
    if _is_narrow(series):
        return as_decimals(values)
    zeros = (values < LARGEST_ZERO) & (values > 0)
    return np.where(zeros, 0.0, values) if zeros.any() else values


def _categorical(name: str, categories: pd.Categorical, counted: Mask, declared: bool) -> Column:
    if blanks := [level for level in categories.categories if is_blank(level)]:
        categories = categories.remove_categories(blanks)
    codes, levels = np.asarray(categories.codes), categories.categories
    if levels.dtype == np.float32:
        levels = pd.Index(as_decimals(levels.to_numpy()))
    used = np.bincount(codes[counted] + 1, minlength=len(levels) + 1)[1:] > 0
    check_labels(name, [as_label(level) for level in levels[used]], declared)
    values = np.where(codes < 0, np.nan, codes)
    return Column(name, values, levels, bool(categories.ordered), declared)
