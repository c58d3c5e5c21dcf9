"""Single values as JSON, which by itself has no tuples, no dates and no keys but text."""

import datetime
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

# Each tag's type, and how it is written and read. A subclass comes before its parent.
AS_TEXT: dict[str, tuple[type, Callable[[Any], str], Callable[[str], Any]]] = {
    "timestamp": (pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "duration": (datetime.timedelta, lambda span: pd.Timedelta(span).isoformat(), pd.Timedelta),
    "decimal": (Decimal, str, Decimal),
    "uuid": (UUID, str, UUID),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
}


def plain(value: Any) -> Any:
    """The value as numbers, text, lists, and dicts whose one key names a type."""
    if value is pd.NA or value is pd.NaT:
        return None
    match value:
        case np.datetime64():
            return plain(pd.Timestamp(value))
        case np.timedelta64():
            return plain(pd.Timedelta(value))
        case np.generic():
            return plain(value.item())
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [plain(item) for item in value]
        case tuple():
            return {"tuple": plain(list(value))}
        case Mapping():
            return {"pairs": [[plain(key), plain(item)] for key, item in value.items()]}
        case np.ndarray():
            return {"array": [value.dtype.str, plain(list(value))]}
        case pd.Interval():
            return {"interval": plain([value.left, value.right, value.closed])}
    for tag, (kind, write, _) in AS_TEXT.items():
        if isinstance(value, kind):
            return {tag: write(value)}
    raise TypeError(f"it holds a value of type {type(value).__name__}")


def restored(value: Any) -> Any:
    """The inverse of `plain`."""
    match value:
        case list():
            return [restored(item) for item in value]
        case {"tuple": items}:
            return tuple(restored(items))
        case {"pairs": pairs}:
            return {restored(key): restored(item) for key, item in pairs}
        case {"array": [dtype, items]}:
            return objects(restored(items)) if dtype == "|O" else np.array(restored(items), dtype)
        case {"interval": parts}:
            return pd.Interval(*restored(parts))
        case dict():
            ((tag, text),) = value.items()
            return AS_TEXT[tag][2](text)
    return value


def objects(items: list[Any]) -> np.ndarray:
    """An array with one element for each item, even if the items are lists."""
    return np.fromiter(items, dtype=object, count=len(items))
