"""Accepting a user's frame and finding columns in it."""

import re
from collections.abc import Collection, Iterable
from typing import Any, TypeAlias

import pandas as pd
from pandas.api import types

from svymi.errors import SvymiError, listing, suggestion

Names: TypeAlias = str | Iterable[str] | None
R_NAMES = {"TRUE": "True", "FALSE": "False", "NA": "x.isna() or x.notna()"}


class UnknownColumnError(SvymiError):
    """`name` is no column."""

    name = ""


def as_frame(data: Any, argument: str = "data") -> pd.DataFrame:
    """A pandas or polars frame as a pandas frame. It may share memory with the caller's."""
    if type(data).__module__.startswith("polars") and hasattr(data, "get_columns"):
        data = _from_polars(data)
    if not isinstance(data, pd.DataFrame):
        raise SvymiError(
            f"{argument} must be a pandas or polars DataFrame; got {type(data).__name__}. "
            "Read a file with pandas first. The design comes after the data."
        )
    if len(data) == 0:
        raise SvymiError(f"{argument} has no rows.")
    if unnamed := [name for name in data.columns if not isinstance(name, str)]:
        raise SvymiError(
            f"Column names must be text; found {listing(unnamed)}. "
            "Rename them, for instance with data.rename(columns=str)."
        )
    if data.columns.has_duplicates:
        repeated = data.columns[data.columns.duplicated()].unique()
        raise SvymiError(f"More than one column is named {listing(repeated)}. Keep one of each.")
    return data


def _from_polars(data: Any) -> pd.DataFrame:
    columns = {}
    for column in data.get_columns():
        kind = str(column.dtype)
        if kind.endswith("Int128"):
            columns[column.name] = pd.Series(column.to_list(), dtype=object)
        elif column.dtype.is_integer() and column.null_count():
            # polars would make floats of these, which cannot hold a long identifier.
            dtype = types.pandas_dtype(kind)
            columns[column.name] = pd.Series(dtype.__from_arrow__(column.to_arrow()))
        else:
            columns[column.name] = column.to_frame().to_pandas()[column.name]
    return pd.DataFrame(columns, copy=False)


def as_names(names: Names, argument: str) -> tuple[str, ...]:
    """One column name or several as a tuple without repeats."""
    if names is None:
        return ()
    if isinstance(names, str):
        return (names,)
    is_list = isinstance(names, Iterable) and not isinstance(names, pd.Series | pd.DataFrame)
    listed = list(names) if is_list else [names]
    if not all(isinstance(name, str) for name in listed):
        raise SvymiError(
            f"{argument} takes column names, not values; got a {type(names).__name__}. "
            "Put the values in the frame and pass the column's name."
        )
    return tuple(dict.fromkeys(str(name) for name in listed))


def require_columns(names: Iterable[str], known: Collection[str]) -> None:
    """Refuse a name that is not a column, with the likeliest reason."""
    for name in names:
        if name not in known:
            error = UnknownColumnError(f"There is no column {name!r}.{_why_absent(name, known)}")
            error.name = name
            raise error


def _why_absent(name: str, known: Collection[str]) -> str:
    for separator in ";\t|":
        if any(separator in column and name in column for column in known):
            return (
                f" The column names contain {separator!r}, so the file was read with the wrong "
                f"separator: use read_csv(..., sep={separator!r}), with decimal=',' if its numbers "
                "have decimal commas."
            )
    if name.startswith("~"):
        return f" Give the name without R's tilde: {name.lstrip('~ ')!r}."
    if name in R_NAMES:
        return f" Write {R_NAMES[name]}."
    if re.search(r"\w\(.*\)", name):
        return " Compute it first, with survey.assign or in the frame."
    if "+" in name:
        return " Give several columns as a list."
    if "~" in name:
        return " This looks like a formula, and a column name is needed here."
    return suggestion(name, known) or f" The columns are {listing(known, 12)}."
