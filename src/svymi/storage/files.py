"""Writing and reading the file."""

import hashlib
import json
import os
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from svymi.data.columns import Column
from svymi.data.completed import CompletedData, Variable
from svymi.design import replicate, taylor  # noqa: F401  # A file's design is sought among loaded classes.
from svymi.design.calibration import Calibration
from svymi.engine.sample import ImputedSample
from svymi.errors import SvymiError
from svymi.storage import description, frames, version_1

FORMAT_VERSION = 2
VERSION_KEY, CONTENT_KEY, DIGEST_KEY = b"svymi.version", b"svymi.content", b"svymi.sha256"
COLUMN_FIELDS = ("name", "ordered", "declared", "integer", "capacity", "single")


def save(sample: ImputedSample, path: str | os.PathLike[str]) -> None:
    target = Path(path).resolve()
    if not target.parent.is_dir() or target.is_dir():
        raise SvymiError(f"Cannot save to {str(path)!r}: give a file name in a folder that exists.")
    table = _as_table(sample)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder) / target.name
        with draft.open("wb") as file:
            _write(table, file)
            file.flush()
            os.fsync(file.fileno())
        frames.require_same(sample.data.frame, load(draft).data.frame)
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)


def load(path: str | os.PathLike[str]) -> ImputedSample:
    with Path(path).open("rb") as file:
        try:
            parquet = pq.ParquetFile(file, page_checksum_verification=True)
            metadata = parquet.schema_arrow.metadata or {}
            version = _known_version(path, metadata)
            if _digest(metadata[CONTENT_KEY], metadata[b"pandas"]) != metadata[DIGEST_KEY]:
                raise ValueError("its description fails the checksum")
            return _from_table(parquet.read(), json.loads(metadata[CONTENT_KEY]), version)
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
        if len(table.column_names) == 1:
            raise SvymiError(
                f"Cannot save {table.column_names[0]!r}: {error}.",
                "Give it a plain type, or drop it.",
            ) from error
        for name in table.column_names:
            _write(table.select([name]), pa.BufferOutputStream())
        raise


def _as_table(sample: ImputedSample) -> pa.Table:
    data = sample.data
    table, dtypes = frames.to_arrow(data.frame)
    prefix = "__svymi_"
    while any(name.startswith(prefix) for name in table.column_names):
        prefix += "_"
    table = table.append_column(f"{prefix}counted", pa.array(data.counted))
    for place, variable in enumerate(data.stored.values()):
        lengths = np.zeros(len(table) + 1, dtype=np.int64)
        lengths[variable.rows + 1] = data.m
        table = table.append_column(f"{prefix}values_{place}", pa.array(variable.column.values))
        table = table.append_column(
            f"{prefix}draws_{place}",
            pa.LargeListArray.from_arrays(np.cumsum(lengths), variable.draws.T.ravel()),
        )
    content = {
        "m": data.m,
        "design": description.design_to_json(sample.design),
        "dtypes": dtypes,
        "variables": [_variable_to_json(variable) for variable in data.stored.values()],
        "derivations": {
            name: description.derivation_to_json(each) for name, each in data.derivations.items()
        },
        "origin": description.origin_to_json(sample.origin),
        "answers": sample.answers,
        "calibration": sample.calibration
        and [description.plain(sample.calibration.margins), sample.calibration.method],
    }
    text, of_pandas = (
        json.dumps(content, default=_as_list).encode(),
        table.schema.metadata[b"pandas"],
    )
    return table.replace_schema_metadata(
        {
            b"pandas": of_pandas,
            VERSION_KEY: str(FORMAT_VERSION),
            CONTENT_KEY: text,
            DIGEST_KEY: _digest(text, of_pandas),
        }
    )


def _from_table(table: pa.Table, content: dict[str, Any], version: int) -> ImputedSample:
    # svymi's own columns come last, whatever the frame's are called.
    first = table.num_columns - 1 - 2 * len(content["variables"])
    frame, (counted, *own) = (
        frames.from_arrow(table.select(range(first)), content["dtypes"]),
        table.columns[first:],
    )
    variables = map(
        _variable_from_json, content["variables"], own[::2], own[1::2], [content["m"]] * len(own)
    )
    data = CompletedData(
        frame, content["m"], counted.to_numpy(), {variable.name: variable for variable in variables}
    )
    design = description.design_from_json(
        version_1.design(content["design"]) if version == 1 else content["design"]
    )
    indexed = design.index(frame)
    if version == 1:
        data = version_1.with_derived(
            version_1.with_column_types(data), indexed, content["derivations"]
        )
        return ImputedSample(
            data,
            design,
            indexed,
            description.origin_from_json(version_1.origin(content["origin"], data), data.names),
        )
    derivations = {
        name: description.derivation_from_json(entry, data.names)
        for name, entry in content["derivations"].items()
    }
    calibration = content["calibration"] and Calibration(
        *description.restored(content["calibration"])
    )
    return ImputedSample(
        replace(data, derivations=derivations),
        design,
        indexed,
        description.origin_from_json(content["origin"], data.names),
        content["answers"],
        calibration,
    )


def _variable_to_json(variable: Variable) -> dict[str, Any]:
    column = variable.column
    levels = None if column.levels is None else frames.pack(column.levels)
    return {name: getattr(column, name) for name in COLUMN_FIELDS} | {
        "levels": levels,
        "skips": variable.skips,
        "sources": variable.sources,
    }


def _variable_from_json(
    entry: dict[str, Any], values: pa.ChunkedArray, draws: pa.ChunkedArray, m: int
) -> Variable:
    lists, levels = (
        draws.combine_chunks(),
        None if entry["levels"] is None else frames.unpack(entry["levels"]),
    )
    column = Column(
        values=values.to_numpy(),
        levels=levels,
        **{name: entry[name] for name in COLUMN_FIELDS if name in entry},
    )
    by_imputation = np.ascontiguousarray(
        lists.flatten().to_numpy(zero_copy_only=False).reshape(-1, m).T
    )
    return Variable(
        column,
        np.flatnonzero(lists.value_lengths().to_numpy()),
        by_imputation,
        frozenset(entry.get("sources", [column.name])),
        entry["skips"],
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
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    raise SvymiError(
        f"Cannot save {value!r}, which a rule, a margin or the design holds.",
        "Use numbers and text.",
    )


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).hexdigest().encode()
