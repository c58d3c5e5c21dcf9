"""Writing and reading the file."""

import hashlib
import json
import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from svymi.data.columns import Column
from svymi.data.completed import CompletedData, Variable

# A file's design is sought among the classes that have been loaded.
from svymi.design import replicate, taylor  # noqa: F401
from svymi.design.calibration import Calibration
from svymi.design.contract import SurveyDesign
from svymi.engine.sample import ImputedSample
from svymi.errors import SvymiError
from svymi.storage import description, frames, version_1
from svymi.storage.values import plain, restored

FORMAT_VERSION = 2
VERSION_KEY, CONTENT_KEY, DIGEST_KEY = b"svymi.version", b"svymi.content", b"svymi.sha256"
COLUMN_FIELDS = ("name", "ordered", "declared", "integer", "capacity", "single")


def save(sample: ImputedSample, path: str | os.PathLike[str]) -> None:
    """Write a draft, and put it in the file's place once it has been read back whole."""
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir() or target.is_dir():
        raise SvymiError(f"Cannot save to {str(path)!r}: give a file name in a folder that exists.")
    table = _as_table(sample)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder) / target.name
        with draft.open("wb") as file:
            _write(table, file)
            file.flush()
            os.fsync(file.fileno())
        read = load(draft).data.frame
        prefix = _free_prefix(read)
        frames.require_same(_unindexed(sample.data.frame, prefix), _unindexed(read, prefix))
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)


def load(path: str | os.PathLike[str], design: SurveyDesign | None = None) -> ImputedSample:
    """Read a file of any version so far. `design` replaces the one in it."""
    with Path(path).expanduser().open("rb") as file:
        try:
            parquet = pq.ParquetFile(file, page_checksum_verification=True)
            metadata = parquet.schema_arrow.metadata or {}
            version = _known_version(path, metadata)
            if _digest(metadata[CONTENT_KEY], metadata[b"pandas"]) != metadata[DIGEST_KEY]:
                raise ValueError("its description fails the checksum")
            table, content = parquet.read(), json.loads(metadata[CONTENT_KEY])
            data = _data_from_table(table, content)
            if version == 1:
                return version_1.upgraded(data, content, design)
            return _sample(data, content, design)
        except SvymiError:
            raise
        except (OSError, ValueError, LookupError, TypeError, pa.ArrowException) as error:
            raise SvymiError(
                f"{str(path)!r} is damaged, or is not a file from ImputedSurvey.save: {error}"
            ) from error


def _write(table: pa.Table, file: Any) -> None:
    try:
        pq.write_table(table, file, compression="zstd", write_page_checksum=True)
    except pa.ArrowException as error:
        if table.num_columns == 1:
            raise frames.cannot_save(repr(table.column_names[0]), error) from error
        # Arrow does not say which column it was.
        for name in table.column_names:
            _write(table.select([name]), pa.BufferOutputStream())
        raise


def _free_prefix(frame: pd.DataFrame) -> str:
    """For svymi's own columns."""
    prefix = "__svymi_"
    while any(name.startswith(prefix) for name in frame.columns):
        prefix += "_"
    return prefix


def _has_plain_index(frame: pd.DataFrame) -> bool:
    return isinstance(frame.index, pd.RangeIndex) and frame.index.name is None


def _unindexed(frame: pd.DataFrame, prefix: str) -> pd.DataFrame:
    """With the levels of its index as its last columns, where their dtypes are kept too."""
    if _has_plain_index(frame):
        return frame
    flat = frame.reset_index(drop=True)
    for place in range(frame.index.nlevels):
        level = frame.index.get_level_values(place)
        flat[f"{prefix}index_{place}"] = pd.Series(level.array, dtype=level.dtype)
    return flat


def _as_table(sample: ImputedSample) -> pa.Table:
    data, prefix = sample.data, _free_prefix(sample.data.frame)
    table, dtypes = frames.to_arrow(_unindexed(data.frame, prefix))
    table = table.append_column(f"{prefix}counted", pa.array(data.counted))
    for place, variable in enumerate(data.stored.values()):
        lengths = np.zeros(len(table) + 1, dtype=np.int64)
        lengths[variable.rows + 1] = data.m
        draws = pa.LargeListArray.from_arrays(np.cumsum(lengths), variable.draws.T.ravel())
        table = table.append_column(f"{prefix}values_{place}", pa.array(variable.column.values))
        table = table.append_column(f"{prefix}draws_{place}", draws)
    try:
        text = json.dumps(_content(sample) | {"dtypes": dtypes}, default=_as_list).encode()
    except TypeError as error:
        raise frames.cannot_save("a rule, a margin or the design", error) from error
    of_pandas = table.schema.metadata[b"pandas"]
    return table.replace_schema_metadata(
        {
            b"pandas": of_pandas,
            VERSION_KEY: str(FORMAT_VERSION),
            CONTENT_KEY: text,
            DIGEST_KEY: _digest(text, of_pandas),
        }
    )


def _content(sample: ImputedSample) -> dict[str, Any]:
    data, calibration = sample.data, sample.calibration
    return {
        "m": data.m,
        "index": [] if _has_plain_index(data.frame) else plain(list(data.frame.index.names)),
        "design": description.design_to_json(sample.design),
        "variables": [_variable_to_json(variable) for variable in data.stored.values()],
        "derivations": {
            name: description.derivation_to_json(each) for name, each in data.derivations.items()
        },
        "origin": description.origin_to_json(sample.origin),
        "answers": plain(sample.answers),
        "calibration": calibration and plain([calibration.margins, calibration.method]),
    }


def _data_from_table(table: pa.Table, content: dict[str, Any]) -> CompletedData:
    # svymi's own columns come last, whatever the frame's are called.
    first = table.num_columns - 1 - 2 * len(content["variables"])
    frame = frames.from_arrow(table.select(range(first)), content["dtypes"])
    if names := restored(content.get("index")):
        levels = [frame.pop(name) for name in frame.columns[-len(names) :]]
        index = [pd.Index(each.array, dtype=each.dtype, tupleize_cols=False) for each in levels]
        frame.index = pd.MultiIndex.from_arrays(index) if len(index) > 1 else index[0]
        frame.index.names = names
    counted, *own = table.columns[first:]
    stored = {
        entry["name"]: _variable_from_json(entry, values, draws, content["m"])
        for entry, values, draws in zip(content["variables"], own[::2], own[1::2], strict=True)
    }
    return CompletedData(frame, content["m"], counted.to_numpy(), stored)


def _sample(
    data: CompletedData, content: dict[str, Any], design: SurveyDesign | None
) -> ImputedSample:
    design = design or description.design_from_json(content["design"])
    derivations = {
        name: description.derivation_from_json(entry, data.names)
        for name, entry in content["derivations"].items()
    }
    return ImputedSample(
        replace(data, derivations=derivations),
        design,
        description.indexed(design, data),
        description.origin_from_json(content["origin"], data.names),
        restored(content["answers"]),
        content["calibration"] and Calibration(*restored(content["calibration"])),
    )


def _variable_to_json(variable: Variable) -> dict[str, Any]:
    column = variable.column
    return {name: getattr(column, name) for name in COLUMN_FIELDS} | {
        "levels": None if column.levels is None else frames.pack(column.levels),
        "skips": variable.skips,
        "sources": variable.sources,
    }


def _variable_from_json(
    entry: dict[str, Any], values: pa.ChunkedArray, draws: pa.ChunkedArray, m: int
) -> Variable:
    column = Column(
        values=values.to_numpy(),
        levels=None if entry["levels"] is None else frames.unpack(entry["levels"]),
        **{name: entry[name] for name in COLUMN_FIELDS if name in entry},
    )
    lists = draws.combine_chunks()
    by_row = lists.flatten().to_numpy(zero_copy_only=False).reshape(-1, m)
    return Variable(
        column,
        rows=np.flatnonzero(lists.value_lengths().to_numpy()),
        draws=np.ascontiguousarray(by_row.T),
        sources=frozenset(entry.get("sources", [column.name])),
        skips=entry["skips"],
    )


def _known_version(path: str | os.PathLike[str], metadata: dict[bytes, bytes]) -> int:
    if VERSION_KEY not in metadata:
        raise SvymiError(
            f"{str(path)!r} is a Parquet file, but not from ImputedSurvey.save.",
            "Use pandas.read_parquet.",
        )
    if (version := int(metadata[VERSION_KEY])) > FORMAT_VERSION:
        raise SvymiError(
            f"{str(path)!r} has format version {version}, and this svymi reads up to "
            f"{FORMAT_VERSION}.",
            "Upgrade svymi.",
        )
    return version


def _as_list(value: Any) -> Any:
    if isinstance(value, frozenset):
        return sorted(value)
    return value.tolist() if isinstance(value, np.ndarray) else plain(value)


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).hexdigest().encode()
