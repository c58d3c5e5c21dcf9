"""A pandas frame as an Arrow table, with a record of what Parquet would lose of its dtypes."""

import base64
import json
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from svymi.data.external import varying_cells
from svymi.errors import SvymiError, listing

ARROW_ERRORS = (pa.ArrowException, TypeError, ValueError, OverflowError)


def to_arrow(frame: pd.DataFrame) -> tuple[pa.Table, dict[str, Any]]:
    plain, dtypes = frame.copy(deep=False), dict[str, Any]()
    try:
        for name, series in frame.items():
            plain[name], dtypes[name] = _encoded(series)
            pa.array(plain[name], from_pandas=True)
        name = "the index"
        return pa.Table.from_pandas(plain), dtypes
    except ARROW_ERRORS as error:
        raise SvymiError(
            f"Cannot save {name!r}: {error.args[0]}.", "Give it a plain type, or drop it."
        ) from error


def from_arrow(table: pa.Table, dtypes: dict[str, Any]) -> pd.DataFrame:
    # pandas cannot read back its own name for every Arrow type, so those columns go round it.
    apart = [
        name
        for name, dtype in dtypes.items()
        if dtype == "arrow" or (isinstance(dtype, dict) and "arrow" in dtype)
    ]
    described = table.schema.pandas_metadata
    names = [name for name in table.column_names if name not in described["index_columns"]]
    described["columns"] = [
        entry for entry in described["columns"] if entry["field_name"] not in apart
    ]
    stand_ins = table
    for name in apart:
        stand_ins = stand_ins.set_column(
            table.column_names.index(name), name, pa.array(np.zeros(len(table), dtype=bool))
        )
    frame = stand_ins.replace_schema_metadata({"pandas": json.dumps(described)}).to_pandas()
    for name in filter(dtypes.__contains__, names):
        frame[name] = _decoded(frame[name], table[name], dtypes[name])
    return frame


def require_same(saved: pd.DataFrame, read: pd.DataFrame) -> None:
    same_index = read.index.equals(saved.index)
    changed = (
        [
            name
            for name in saved
            if read[name].dtype != saved[name].dtype or not _same(saved[name], read[name])
        ]
        if same_index
        else ["the index"]
    )
    if changed:
        raise SvymiError(
            f"Cannot save {listing(changed)}: Parquet would not give it back as it is.",
            "Give it a plain type, or drop it.",
        )


def pack(levels: pd.Index) -> Any:
    """Levels of one type as an Arrow stream in base64; of several, a list of those."""
    if levels.dtype == object and len({type(level) for level in levels}) > 1:
        return [pack(levels[[place]]) for place in range(len(levels))]
    table, sink = pa.Table.from_pandas(pd.DataFrame({"level": levels})), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return ("object:" if levels.dtype == object else ":") + base64.b64encode(
        sink.getvalue()
    ).decode()


def unpack(packed: Any) -> pd.Index:
    if isinstance(packed, list):
        return pd.Index([unpack(each)[0] for each in packed], dtype=object)
    dtype, stream = packed.split(":")
    levels = pa.ipc.open_stream(base64.b64decode(stream)).read_pandas()["level"]
    return pd.Index(levels, dtype=object if dtype else None).rename(None)


def _encoded(series: pd.Series) -> tuple[pd.Series, Any]:
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return series.cat.codes, {
            "categories": pack(series.cat.categories),
            "ordered": bool(dtype.ordered),
        }
    if isinstance(dtype, pd.ArrowDtype):
        return series, {
            "arrow": base64.b64encode(
                pa.schema({"column": dtype.pyarrow_dtype}).serialize()
            ).decode()
        }
    if isinstance(dtype, pd.StringDtype):
        return series, {"text": dtype.storage, "nullable": dtype.na_value is pd.NA}
    if not pd.api.types.is_object_dtype(dtype):
        return series, str(dtype) if dtype.kind in "mM" and not hasattr(dtype, "tz") else {
            "unit": getattr(dtype, "unit", None)
        }
    kinds = {type(cell) for cell in series.dropna()}
    if len(kinds) > 1 and not kinds & {list, dict, np.ndarray}:
        # With its type beside it, 1 stays apart from 1.0 and True.
        codes, pairs = pd.factorize(
            pd.Series(
                [(type(cell), cell) for cell in series.where(series.notna(), None)], series.index
            )
        )
        return pd.Series(codes, series.index), {
            "cells": [
                cell is not None and pack(pd.Index([cell], dtype=object)) for _, cell in pairs
            ]
        }
    return series, "arrays" if np.ndarray in kinds else "object"


def _decoded(series: pd.Series, column: pa.ChunkedArray, dtype: Any) -> Any:
    match dtype:
        case {"categories": packed, "ordered": ordered}:
            return pd.Categorical.from_codes(series, unpack(packed), ordered)
        case {"arrow": schema}:
            return pd.arrays.ArrowExtensionArray(
                column.cast(pa.ipc.read_schema(pa.py_buffer(base64.b64decode(schema))).types[0])
            )
        case "arrow":
            return pd.arrays.ArrowExtensionArray(column)
        case {"text": storage, "nullable": nullable}:
            return series.astype(
                pd.StringDtype(storage) if nullable else pd.StringDtype(storage, np.nan)
            )
        case {"cells": cells}:
            return pd.Series(
                pd.Index([unpack(cell)[0] if cell else None for cell in cells], dtype=object).take(
                    series
                ),
                series.index,
                object,
            )
        case {"unit": unit}:
            return series.dt.as_unit(unit) if unit else series
        case "object":
            return pd.Series(column.to_pylist(), series.index, dtype=object)
        case "arrays":
            return series
    return series.astype(dtype)


def _same(saved: pd.Series, read: pd.Series) -> bool:
    if isinstance(saved.dtype, pd.ArrowDtype):
        return bool(saved.array.equals(read.array) or repr(saved.tolist()) == repr(read.tolist()))
    return bool(
        saved.equals(read)
        or not varying_cells([saved, read]).any()
        or repr(saved.dropna().tolist()) == repr(read.dropna().tolist())
    )
