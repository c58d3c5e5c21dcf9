"""A survey in one Parquet file. `docs/saving.md` describes the format."""

import base64
import dataclasses
import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from svymi.analysis.study import Outside, Study
from svymi.data.columns import Column
from svymi.data.completed import CompletedData, Variable
from svymi.data.formulas import Formula, is_inert
from svymi.design import Design, ReplicateDesign
from svymi.errors import SvymiError
from svymi.imputation.impute import Imputation
from svymi.imputation.run import Run
from svymi.imputation.specification import Rule, Specification

FORMAT_VERSION = 1
VERSION_KEY, CONTENT_KEY, DIGEST_KEY = b"svymi.version", b"svymi.content", b"svymi.sha256"
PREFIX = "__svymi_"
DESIGNS: dict[str, Any] = {"Design": Design, "ReplicateDesign": ReplicateDesign}
CALLERS_CODE = (
    "This survey's imputation model used your own code (a function in a formula, or set_imputer), "
    "which is not saved. Impute again to extend or examine the model."
)


def save(study: Study, path: str | os.PathLike[str]) -> None:
    data = study.data
    frame = data.frame.drop(columns=list(data.derivations))
    stored = [variable for name, variable in data.stored.items() if name not in data.derivations]
    table, dtypes = _frame_to_arrow(frame)
    table = table.append_column(f"{PREFIX}counted", pa.array(data.counted))
    for place, variable in enumerate(stored):
        table = table.append_column(f"{PREFIX}values_{place}", pa.array(variable.column.values))
        table = table.append_column(f"{PREFIX}draws_{place}", _draws_to_arrow(variable, len(frame)))
    content = {
        "m": data.m,
        "design": [type(study.design).__name__, dataclasses.asdict(study.design)],
        "dtypes": dtypes,
        "variables": [_variable_to_json(variable) for variable in stored],
        "derivations": dict(data.derivations),
        "origin": _origin_to_json(study.origin),
    }
    text = json.dumps(
        content, default=lambda v: sorted(v) if isinstance(v, frozenset) else v.tolist()
    ).encode()
    pandas_metadata = table.schema.metadata[b"pandas"]
    metadata = {
        b"pandas": pandas_metadata,
        VERSION_KEY: str(FORMAT_VERSION),
        CONTENT_KEY: text,
        DIGEST_KEY: _digest(text, pandas_metadata),
    }
    target = Path(path).resolve()
    if not target.parent.is_dir() or target.is_dir():
        raise SvymiError(f"Cannot save to {str(path)!r}: give a file name in a folder that exists.")
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        draft = Path(folder) / target.name
        with draft.open("wb") as file:
            pq.write_table(
                table.replace_schema_metadata(metadata),
                file,
                compression="zstd",
                write_page_checksum=True,
            )
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)


def load(path: str | os.PathLike[str]) -> Study:
    with Path(path).open("rb") as file:
        try:
            parquet = pq.ParquetFile(file, page_checksum_verification=True)
            metadata = parquet.schema_arrow.metadata or {}
            _require_known_version(path, metadata)
            if _digest(metadata[CONTENT_KEY], metadata[b"pandas"]) != metadata[DIGEST_KEY]:
                raise ValueError("its description fails the checksum")
            return _read_study(parquet.read(), json.loads(metadata[CONTENT_KEY]))
        except SvymiError:
            raise
        except (OSError, ValueError, LookupError, TypeError, pa.ArrowException) as error:
            raise SvymiError(
                f"{str(path)!r} is damaged, or is not a file from ImputedSurvey.save: {error}"
            ) from error


def _require_known_version(path: str | os.PathLike[str], metadata: dict[bytes, bytes]) -> None:
    if VERSION_KEY not in metadata:
        raise SvymiError(
            f"{str(path)!r} is a Parquet file, but not from ImputedSurvey.save. Use "
            "pandas.read_parquet."
        )
    if (version := int(metadata[VERSION_KEY])) > FORMAT_VERSION:
        raise SvymiError(
            f"{str(path)!r} has format version {version}, and this svymi reads up to "
            f"{FORMAT_VERSION}. Upgrade svymi."
        )


def _read_study(table: pa.Table, content: dict[str, Any]) -> Study:
    own = [name for name in table.column_names if name.startswith(PREFIX)]
    frame = _frame_from_arrow(table.drop_columns(own), content["dtypes"])
    stored = {}
    for place, entry in enumerate(content["variables"]):
        lists = table[f"{PREFIX}draws_{place}"].combine_chunks()
        draws = lists.flatten().to_numpy(zero_copy_only=False).reshape(-1, content["m"]).T
        levels = None if entry["levels"] is None else _unpack(entry["levels"])
        values = table[f"{PREFIX}values_{place}"].to_numpy()
        column = Column(
            entry["name"], values, levels, entry["ordered"], entry["declared"], entry["integer"]
        )
        rows = np.flatnonzero(lists.value_lengths().to_numpy())
        stored[column.name] = Variable(
            column, rows, np.ascontiguousarray(draws), frozenset([column.name]), entry["skips"]
        )
    data = CompletedData(frame, content["m"], table[f"{PREFIX}counted"].to_numpy(), stored)
    for name, text in content["derivations"].items():
        data = data.assign(name, text)
    kind, arguments = content["design"]
    design = DESIGNS[kind](**arguments)
    return Study(
        data, design, design.index(frame), _origin_from_json(content["origin"], list(frame.columns))
    )


def _frame_to_arrow(frame: pd.DataFrame) -> tuple[pa.Table, dict[str, Any]]:
    """Parquet loses some categories and text dtypes, so those are recorded beside the table."""
    plain, dtypes = frame.copy(deep=False), dict[str, Any]()
    for name, series in frame.items():
        if isinstance(series.dtype, pd.CategoricalDtype):
            dtypes[name] = {
                "categories": _pack(series.cat.categories),
                "ordered": bool(series.cat.ordered),
            }
            plain[name] = series.cat.codes
        elif isinstance(series.dtype, pd.ArrowDtype):
            dtypes[name] = "arrow"
        elif series.dtype == object:
            dtypes[name] = "object"
        elif isinstance(series.dtype, pd.StringDtype) and series.dtype.na_value is pd.NA:
            dtypes[name] = f"string[{series.dtype.storage}]"
    try:
        return pa.Table.from_pandas(plain), dtypes
    except (pa.ArrowException, TypeError) as error:
        raise SvymiError(
            f"Cannot save the frame: {error.args[-1]}. Give that column one type, or drop it."
        ) from error


def _frame_from_arrow(table: pa.Table, dtypes: dict[str, Any]) -> pd.DataFrame:
    frame = table.to_pandas()
    for name, dtype in dtypes.items():
        if isinstance(dtype, dict):
            frame[name] = pd.Categorical.from_codes(
                frame[name], _unpack(dtype["categories"]), dtype["ordered"]
            )
        elif dtype == "arrow":
            frame[name] = pd.arrays.ArrowExtensionArray(table[name])
        elif dtype == "object":
            frame[name] = pd.Series(table[name].to_pylist(), frame.index, dtype=object)
        else:
            frame[name] = frame[name].astype(dtype)
    return frame


def _draws_to_arrow(variable: Variable, size: int) -> pa.Array:
    lengths = np.zeros(size + 1, dtype=np.int64)
    lengths[variable.rows + 1] = len(variable.draws)
    return pa.LargeListArray.from_arrays(np.cumsum(lengths), variable.draws.T.ravel())


def _variable_to_json(variable: Variable) -> dict[str, Any]:
    column = variable.column
    flags = {name: getattr(column, name) for name in ("name", "ordered", "declared", "integer")}
    return flags | {
        "levels": None if column.levels is None else _pack(column.levels),
        "skips": variable.skips,
    }


def _origin_to_json(origin: Imputation | Outside) -> dict[str, Any]:
    if isinstance(origin, Outside):
        return dataclasses.asdict(origin)
    wanted = origin.specification
    specification = vars(wanted) | {
        "rules": {name: dataclasses.asdict(rule) for name, rule in wanted.rules.items()},
        "analyses": [formula.text for formula in wanted.analyses],
        "formulas": {name: formula.text for name, formula in wanted.formulas.items()},
        "imputers": {},
    }
    obstacle = CALLERS_CODE if wanted.imputers else origin.obstacle
    return vars(origin) | {
        "specification": specification,
        "runs": list(map(vars, origin.runs)),
        "obstacle": obstacle,
    }


def _origin_from_json(entry: dict[str, Any], known: list[str]) -> Imputation | Outside:
    if "specification" not in entry:
        return Outside(**entry)
    wanted = entry["specification"]
    inert = all(
        is_inert(text, known) for text in (*wanted["analyses"], *wanted["formulas"].values())
    )
    specification = Specification(
        columns=tuple(wanted["columns"]),
        listed=tuple(wanted["listed"]),
        conditions=tuple(wanted["conditions"]),
        clusters=tuple(wanted["clusters"]),
        by_default=wanted["by_default"],
        where=wanted["where"],
        domains=tuple(map(tuple, wanted["domains"])),
        rules={name: Rule(**rule) for name, rule in wanted["rules"].items()},
        analyses=tuple(Formula.parse(text, known, borrow=False) for text in wanted["analyses"]),
        formulas={
            name: Formula.parse(text, known, borrow=False)
            for name, text in wanted["formulas"].items()
        },
    )
    runs = (
        Run(
            run["burn_in"],
            run["thin"],
            *(
                {n: np.array(v) for n, v in run[part].items()}
                for part in ("traces", "correlations")
            ),
        )
        for run in entry["runs"]
    )
    return Imputation(
        specification=specification,
        strict=entry["strict"],
        entropy=entry["entropy"],
        levels=tuple(entry["levels"]),
        models=entry["models"],
        predictors={name: frozenset(names) for name, names in entry["predictors"].items()},
        categories=frozenset(entry["categories"]),
        runs=tuple(runs),
        obstacle=entry["obstacle"] if inert else CALLERS_CODE,
    )


def _pack(levels: pd.Index) -> str:
    """Levels of any type (text, bytes, intervals) as an Arrow stream in base64."""
    table, sink = pa.Table.from_pandas(pd.DataFrame({"level": levels})), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return ("object:" if levels.dtype == object else ":") + base64.b64encode(
        sink.getvalue()
    ).decode()


def _unpack(text: str) -> pd.Index:
    dtype, stream = text.split(":")
    levels = pa.ipc.open_stream(base64.b64decode(stream)).read_pandas()["level"]
    return pd.Index(levels, dtype=object if dtype else None).rename(None)


def _digest(*parts: bytes) -> bytes:
    return hashlib.sha256(b"".join(parts)).hexdigest().encode()
