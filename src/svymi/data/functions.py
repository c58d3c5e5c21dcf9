"""The one list of functions and methods for formulas, `where`, `assign` and rules."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from svymi.data.columns import Column, read_column
from svymi.data.contrasts import ContrastMatrix, Diff, Helmert, Poly, Sum, Treatment
from svymi.data.operators import (
    conjunction,
    elementwise,
    equality,
    in_precision_of,
    missing,
    numbers,
    ordering,
    truth,
)
from svymi.data.splines import restricted_cubic
from svymi.errors import SvymiError, listing


@dataclass(frozen=True, eq=False)
class Categories(Column):
    """What `C(...)` gives. With `listed` levels, one that no row has still gets a coefficient."""

    contrast: Any = None
    listed: bool = False


def categories(column: Column, contrast: Any = None, levels: Sequence[Any] | None = None) -> Column:
    if column.is_numeric:
        codes, distinct = pd.factorize(column.values, sort=True)
        labels = pd.Index(column.labels_of(distinct))
        column = Column(column.name, np.where(codes < 0, np.nan, codes), labels, ordered=True)
    if levels is None:
        fields = column.name, column.values, column.levels, column.ordered, column.declared
        return Categories(*fields, contrast=contrast)
    listed = pd.Index(list(levels))
    values = column.recode(listed.get_indexer(column.labels))
    if (values < 0).any():
        absent = column.labels_of(np.unique(column.values[values < 0]))
        raise SvymiError(f"{column.name!r} has {listing(absent)}, which levels= leaves out.")
    return Categories(column.name, values, listed, True, True, contrast=contrast, listed=True)


def cut(
    column: Column, edges: Sequence[float], labels: Sequence[Any] | None = None, right: bool = False
) -> Column:
    """Ordered groups. Each includes its lower edge, as age groups do, unless `right`."""
    if np.ndim(edges) != 1 or numbers(column).ndim != 1:
        raise SvymiError("cut takes one number in each row, and a list of edges.")
    limits = np.array([in_precision_of(edge, column) for edge in edges], dtype=float)
    brackets = "({:g}, {:g}]" if right else "[{:g}, {:g})"
    labels = [brackets.format(*pair) for pair in pairwise(edges)] if labels is None else labels
    if len(limits) < 2 or not (limits[1:] > limits[:-1]).all():
        raise SvymiError(f"cut needs two or more edges that rise; got {listing(edges)}.")
    if not len(set(labels)) == len(labels) == len(limits) - 1:
        raise SvymiError(
            f"cut makes {len(limits) - 1} group(s), which need as many different labels; got "
            f"{listing(labels)}."
        )
    # pandas.cut takes a millisecond a call, and this runs in every sweep. NaN sorts last.
    codes = np.searchsorted(limits, numbers(column), "left" if right else "right") - 1
    values = np.where((codes >= 0) & (codes < len(labels)), codes, np.nan)
    return Column(column.name, values, pd.Index([*labels]), ordered=True, declared=True)


def where(condition: Any, chosen: Any, otherwise: Any) -> Column:
    """One of two numbers or labels in each row; missing where the condition is unknown."""
    holds = truth(condition)
    sides = [np.nan if side is None else side for side in (chosen, otherwise)]
    levels = [_labels(side) for side in sides]
    has_text = any(not isinstance(label, Real | np.bool_) for label in levels[0] + levels[1])
    has_numbers = any(
        not own and not _is_gap(side) for own, side in zip(levels, sides, strict=True)
    )
    if not has_text and (has_numbers or not any(levels)):
        values = np.where(holds == 1, *map(numbers, sides)) + 0 * holds
        return Column("", values, integer=all(isinstance(side, int) for side in sides))
    labels = pd.Index(dict.fromkeys(levels[0] + levels[1]))
    if not any(isinstance(side, Column) and side.declared for side in sides):
        labels = labels.sort_values()
    codes = [_codes_among(labels, side) for side in sides]
    return Column("", np.where(holds == 1, *codes) + 0 * holds, labels, declared=True)


def _labels(side: Any) -> list[Any]:
    if isinstance(side, Column):
        return side.labels
    return [side] if isinstance(side, str | bool) else []


def _is_gap(side: Any) -> bool:
    return isinstance(side, float) and np.isnan(side)


def _codes_among(labels: pd.Index, side: Any) -> Any:
    if own := _labels(side):
        places = labels.get_indexer(own)
        return side.recode(places) if isinstance(side, Column) else places[0]
    if not _is_gap(side):
        raise SvymiError("where() would mix labels with numbers.", "Give it one kind or the other.")
    return np.nan


def is_missing(column: Column) -> Column:
    gaps = missing(column)
    return Column.of_truth("", gaps if column.imputed is None else gaps | column.imputed)


def is_present(column: Column) -> Column:
    return Column.of_truth("", is_missing(column).values == 0)


def fill(column: Column, filler: Any) -> Column:
    gaps = Column.of_truth("", missing(column))
    if column.is_numeric or column.is_boolean or isinstance(filler, Column):
        return where(gaps, filler, column)
    labels = pd.Index(dict.fromkeys([*column.labels, filler]))
    values = np.where(gaps.values == 1, labels.get_loc(filler), column.values)
    return Column(column.name, values, labels, column.ordered, declared=True)


def between(column: Column, low: Any, high: Any, inclusive: str = "both") -> Column:
    above = np.greater_equal if inclusive in ("both", "left") else np.greater
    below = np.less_equal if inclusive in ("both", "right") else np.less
    inside = conjunction(ordering(above, column, low), ordering(below, column, high))
    return Column.of_truth("", inside.values, missing(column, low, high))


def rounded(column: Column, decimals: int = 0) -> Column:
    return Column("", np.round(numbers(column), decimals), integer=column.integer)


def clipped(column: Column, lower: Any = None, upper: Any = None) -> Column:
    for limit, keep in ((lower, np.maximum), (upper, np.minimum)):
        column = column if limit is None else elementwise(keep, column, limit)
    return column


def scaled(column: Column, mean: Any, sd: Any) -> Column:
    return Column("", (numbers(column) - np.asarray(mean)) / np.asarray(sd))


def scored(column: Column, levels: Sequence[Any], scores: Sequence[float]) -> Column:
    column, by_level = categories(column), dict(zip(levels, scores, strict=True))
    return Column("", column.recode([by_level.get(label, np.nan) for label in column.labels]))


def spline(column: Column, knots: Sequence[float]) -> Column:
    return Column("", restricted_cubic(numbers(column), np.asarray(knots, dtype=float)))


def through_pandas(function: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Call a function that takes Series, on the rows where none of them is missing."""
    columns = [
        each for each in _flattened([*arguments, *options.values()]) if isinstance(each, Column)
    ]
    if not columns:
        return function(*arguments, **options)
    known = np.flatnonzero(~missing(*columns))

    def converted(value: Any) -> Any:
        if isinstance(value, list | tuple):
            return type(value)(map(converted, value))
        if not isinstance(value, Column):
            return value
        if value.values.ndim > 1:
            return value.values[known]
        series = value.as_series(value.values[known])
        return series.astype(bool) if value.is_boolean else series

    result = function(*map(converted, arguments), **{k: converted(v) for k, v in options.items()})
    # Quantiles come labelled by their shares, however many rows there are.
    summary = isinstance(result, pd.Series) and result.index.dtype.kind == "f"
    if summary or np.shape(result)[:1] != (len(known),):
        return np.asarray(result).tolist()
    column = as_column(result)
    values = np.full((len(columns[0].values), *column.values.shape[1:]), np.nan)
    values[known] = column.values
    return column.with_values(values)


def _flattened(values: Sequence[Any]) -> list[Any]:
    nested = (_flattened(each) if isinstance(each, list | tuple) else [each] for each in values)
    return [item for items in nested for item in items]


def as_column(result: Any) -> Column:
    """What a function of the caller's returned."""
    if np.ndim(result) > 1:
        return Column("", np.asarray(result, dtype=float))
    series = pd.Series(result, name="")
    if series.dtype.kind == "f":
        return Column("", series.to_numpy(dtype=float, na_value=np.nan))
    is_text = pd.api.types.infer_dtype(series) == "string"
    return read_column(series.astype("category") if is_text else series)


def _series_method(path: str, series: pd.Series, *arguments: Any, **options: Any) -> Any:
    found: Any = series
    for part in path.split("."):
        found = getattr(found, part)
    return found(*arguments, **options) if callable(found) else found


def _time_to_event(*parts: Any, **named: Any) -> Any:
    raise SvymiError(
        "Surv() is the outcome of a model for the time to an event.",
        "Use survey.cox or survey.survival.",
    )


def _as_is(value: Any) -> Any:
    return value


MATHEMATICS = "abs ceil exp expm1 floor log log2 log10 log1p maximum minimum sqrt"
NUMPY = (
    "array asarray around average column_stack digitize interp isin linspace arange max mean "
    "median min nan_to_num percentile quantile select std sum var"
)
SERIES_METHODS = (
    "astype cat.codes eq ge gt le lt map mask max mean median min ne pow quantile rank replace std "
    "str.contains str.endswith str.lower str.startswith str.strip str.upper sum to_numpy values "
    "var where"
)

CONSTANTS = {
    "inf": np.inf,
    "nan": np.nan,
    "np.inf": np.inf,
    "np.nan": np.nan,
    "np.pi": np.pi,
    "np.e": np.e,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: partial(elementwise, getattr(np, name)) for name in MATHEMATICS.split()},
    **{f"np.{n}": partial(elementwise, f) for n, f in vars(np).items() if isinstance(f, np.ufunc)},
    **{f"np.{name}": partial(through_pandas, getattr(np, name)) for name in NUMPY.split()},
    **{kind.__name__: kind for kind in (ContrastMatrix, Diff, Helmert, Poly, Sum, Treatment)},
    **{kind.__name__: kind for kind in (bool, float, int, list, range, str)},
    "np.where": where,
    "np.clip": clipped,
    "np.round": rounded,
    "np.isnan": is_missing,
    "I": _as_is,
    "C": categories,
    "cut": cut,
    "where": where,
    "scale": scaled,
    "rcs": spline,
    "round": rounded,
    "score": scored,
    "Surv": _time_to_event,
}
METHODS: dict[str, Callable[..., Any]] = {
    **{
        name: partial(through_pandas, partial(_series_method, name))
        for name in SERIES_METHODS.split()
    },
    "isna": is_missing,
    "isnull": is_missing,
    "notna": is_present,
    "notnull": is_present,
    "fillna": fill,
    "isin": equality,
    "between": between,
    "clip": clipped,
    "round": rounded,
    "abs": FUNCTIONS["abs"],
}
# These have a value even where their column is missing.
ABOUT_MISSINGNESS = ("isna", "isnull", "notna", "notnull", "fillna", "np.isnan")
