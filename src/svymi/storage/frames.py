"""A pandas frame as an Arrow table, with a record of what Parquet would lose of its dtypes."""

import base64
import json
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from svymi.data.columns import is_dictionary, without_dictionary
from svymi.data.comparison import differing_cells
from svymi.errors import SvymiError, listing
from svymi.storage.values import objects, plain, restored

ARROW_ERRORS = (pa.ArrowException, TypeError, ValueError, OverflowError)
# Object columns of these kinds are stored as they are, and all others as JSON text.
PLAIN_KINDS = {"string", "bytes", "boolean", "floating", "empty"}


def cannot_save(what: str, why: object) -> SvymiError:
    return SvymiError(f"Cannot save {what}: {why}.", "Give it a plain type, or drop it.")


def to_arrow(frame: pd.DataFrame) -> tuple[pa.Table, dict[str, Any]]:
    """The table, and each column's dtype. The frame must have a `RangeIndex`."""
    columns, dtypes = {}, {}
    for name, series in frame.items():
        try:
            columns[name], dtypes[name] = _encoded(series)
            pa.array(columns[name], from_pandas=True)
        except ARROW_ERRORS as error:
            raise cannot_save(repr(name), error) from error
    encoded = pd.DataFrame(columns, frame.index, copy=False).set_axis(frame.columns, axis=1)
    return pa.Table.from_pandas(encoded), dtypes


def from_arrow(table: pa.Table, dtypes: dict[str, Any]) -> pd.DataFrame:
    """The inverse of `to_arrow`. It reads the dtypes of format version 1 too."""
    # pandas cannot read back its own name for every Arrow type, so those columns go round it.
    apart = [name for name, dtype in dtypes.items() if _is_arrow(dtype)]
    described = table.schema.pandas_metadata
    described["columns"] = [c for c in described["columns"] if c["field_name"] not in apart]
    stand_ins, filler = table, pa.array(np.zeros(len(table), dtype=bool))
    for name in apart:
        stand_ins = stand_ins.set_column(table.column_names.index(name), name, filler)
    frame = stand_ins.replace_schema_metadata({"pandas": json.dumps(described)}).to_pandas()
    for name, dtype in dtypes.items():
        frame[name] = _decoded(frame[name], table[name], dtype)
    return frame


def require_same(saved: pd.DataFrame, read: pd.DataFrame) -> None:
    """Refuse a frame that did not come back as it was."""
    changed = [
        name
        for name in saved
        if read[name].dtype != saved[name].dtype or differing_cells(saved[name], read[name]).any()
    ]
    if changed:
        raise cannot_save(listing(changed), "Parquet would not give it back as it is")


def pack(levels: pd.Index) -> dict[str, Any]:
    """Levels as an Arrow stream in base64, with their dtype."""
    series = pd.Series(levels.array, dtype=levels.dtype)
    encoded, dtype = _encoded(series)
    table, sink = pa.Table.from_pandas(encoded.to_frame("level")), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return {"stream": base64.b64encode(sink.getvalue()).decode(), "dtype": dtype}


def unpack(packed: dict[str, Any] | str) -> pd.Index:
    """The inverse of `pack`. Format version 1 has "dtype:stream"."""
    if isinstance(packed, str):
        dtype, stream = packed.split(":")
        packed = {"stream": stream, "dtype": dtype or None}
    table = pa.ipc.open_stream(base64.b64decode(packed["stream"])).read_all()
    levels = from_arrow(table, {"level": packed["dtype"]})["level"]
    return pd.Index(levels.array, dtype=levels.dtype, tupleize_cols=False)


def _encoded(series: pd.Series) -> tuple[pd.Series, Any]:
    """What Parquet gets, and what `_decoded` needs besides."""
    dtype = series.dtype
    if is_dictionary(series):
        codes, categories = _encoded(without_dictionary(series))
        return codes, categories | {"dictionary": _type_as_text(dtype.pyarrow_dtype)}
    match dtype:
        case pd.CategoricalDtype():
            described = {"categories": pack(dtype.categories), "ordered": bool(dtype.ordered)}
            return series.cat.codes, described
        case pd.ArrowDtype():
            return series, {"arrow": _type_as_text(dtype.pyarrow_dtype)}
        case pd.StringDtype():
            return series, {"text": dtype.storage, "nullable": dtype.na_value is pd.NA}
        case pd.DatetimeTZDtype():
            return series, {"unit": dtype.unit}
    if not pd.api.types.is_object_dtype(dtype):
        return series, str(dtype) if dtype.kind in "mM" else None
    if pd.api.types.infer_dtype(series, skipna=True) in PLAIN_KINDS:
        blanks = series[series.isna()]
        return series, {"blank": plain(blanks.iloc[0]) if len(blanks) else None}
    return pd.Series([json.dumps(plain(cell)) for cell in series], series.index, object), "json"


def _decoded(series: pd.Series, column: pa.ChunkedArray, dtype: Any) -> Any:
    match dtype:
        case None:
            return series
        case {"categories": packed, "ordered": ordered}:
            categorical = pd.Categorical.from_codes(series, unpack(packed), ordered)
            if "dictionary" not in dtype:
                return categorical
            encoded = pa.array(categorical).cast(_type_from_text(dtype["dictionary"]))
            return pd.arrays.ArrowExtensionArray(encoded)
        case {"arrow": text}:
            return pd.arrays.ArrowExtensionArray(column.cast(_type_from_text(text)))
        case "arrow":
            return pd.arrays.ArrowExtensionArray(column)
        case {"text": storage, "nullable": nullable}:
            arguments = (storage,) if nullable else (storage, np.nan)
            return series.astype(pd.StringDtype(*arguments))
        case {"unit": unit}:
            return series.dt.as_unit(unit)
        case "object":
            cells = column.to_pylist()
        case {"blank": blank}:
            cells = [blank if cell is None else cell for cell in column.to_pylist()]
        case "json":
            cells = [restored(json.loads(text)) for text in column.to_pylist()]
        case _:
            return series.astype(dtype)
    return pd.Series(objects(cells), series.index, object)


def _is_arrow(dtype: Any) -> bool:
    return dtype == "arrow" or (isinstance(dtype, dict) and "arrow" in dtype)


def _type_as_text(kind: pa.DataType) -> str:
    return base64.b64encode(pa.schema({"column": kind}).serialize()).decode()


def _type_from_text(text: str) -> pa.DataType:
    return pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text))).types[0]
