"""Frames as they come from files, and in every dtype."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from numpy.testing import assert_allclose
from samples import DESIGN, refused, simulated, with_blanks

import svymi

CLEAN = with_blanks(simulated(strata=4, size=10).round(2), "y", "group", "sick")
CLEAN.loc[::2, "x"] = 0
DTYPES = {
    "category": lambda d: pd.Categorical(d["group"], ["c", "unused", "a", "b"]),
    "ordered": lambda d: pd.Categorical(d["group"], ["c", "a", "b"], ordered=True),
    "intervals": lambda d: pd.cut(d["y"], [-9, 0, 1, 9]),
    "object": lambda d: d["group"].astype(object),
    "string": lambda d: d["group"].astype("string"),
    "bytes": lambda d: d["group"].astype(object).str.encode("utf-8"),
    "arrow text": lambda d: d["group"].astype(pd.ArrowDtype(pa.string())),
    "arrow float": lambda d: d["y"].astype(pd.ArrowDtype(pa.float64())),
    "arrow bool": lambda d: (d["y"] > 0).mask(d["y"].isna()).astype(pd.ArrowDtype(pa.bool_())),
    "boolean": lambda d: (d["y"] > 0).astype("boolean").mask(d["y"].isna()),
    "object bool": lambda d: (d["y"] > 0).astype(object).mask(d["y"].isna()),
    "Int64": lambda d: (d["y"] * 100).round().astype("Int64"),
    "Int8": lambda d: (d["y"] * 20).round().astype("Int8"),
    "Float32": lambda d: d["y"].astype("Float32"),
    "float32": lambda d: d["y"].astype("float32"),
}


@pytest.mark.parametrize("dtype", DTYPES)
def test_dtypes_levels_and_index_come_back_unchanged(dtype, tmp_path):
    frame = CLEAN.assign(**{"my vàr.1": DTYPES[dtype](CLEAN)})
    frame.index = pd.Index([f"row {n // 2}" for n in range(len(frame))], name="label")
    before = frame.copy()
    survey = svymi.impute(frame, DESIGN, ["my vàr.1", "x"], m=2, seed=1)
    completed, seen = survey.completed(1), frame["my vàr.1"].notna().to_numpy()

    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(completed[seen], frame[seen])
    assert completed["my vàr.1"].notna().all()
    survey.save(tmp_path / "saved")
    loaded = svymi.load(tmp_path / "saved").completed(1)
    pd.testing.assert_series_equal(loaded["my vàr.1"], completed["my vàr.1"])


def through_csv(frame, path):
    frame.to_csv(path, index=False)
    return pd.read_csv(path, dtype_backend="pyarrow")


def through_stata(frame, path):
    frame.astype({"group": "category"}).to_stata(path, write_index=False)
    return pd.read_stata(path, order_categoricals=False)


def through_spss(frame, path):
    pyreadstat.write_sav(frame.fillna({"group": "", "sick": ""}), path)
    return pd.read_spss(path)


def through_xpt(frame, path):
    pyreadstat.write_xport(frame.fillna({"group": "", "sick": ""}), path, file_format_version=5)
    return pd.read_sas(path, format="xport", encoding=None)


def through_parquet(frame, path):
    frame.to_parquet(path)
    return pd.read_parquet(path, dtype_backend="numpy_nullable")


def through_polars(frame, path):
    frame.to_csv(path, index=False)
    return pl.read_csv(path).with_columns(
        pl.col("group").cast(pl.Enum(["a", "b", "c"])).cast(pl.String)
    )


@pytest.mark.parametrize(
    "read", [through_csv, through_stata, through_spss, through_xpt, through_parquet, through_polars]
)
def test_every_file_format_gives_the_clean_result(read, tmp_path):
    def analyse(data):
        options = {"family": "binomial", "auxiliary": "y", "where": "sex == 'Male' | x == 0"}
        return svymi.fit("sick ~ group + x", data, DESIGN, m=2, seed=1, **options).to_frame()

    found, clean = analyse(read(CLEAN, str(tmp_path / "file"))), analyse(CLEAN)
    assert list(found.index) == list(clean.index)
    assert_allclose(found[["estimate", "se"]], clean[["estimate", "se"]], rtol=1e-6)


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (["1,5", "2,25", "3"], "'1,5'"),
        (["12 ", "13", "14"], "'12 '"),
        (["1", "2", "."], r"'\.'"),
        (["Yes", "yes", "No"], "'Yes', 'yes'"),
        (["Yes", "Yes ", "No"], "'Yes', 'Yes '"),
        (["Yes", "No", "NA"], "'NA'"),
        (["Yes", 1, 2], "mixes text"),
        (["Yes", "No", "-9"], "'-9'"),
        ([[1], [2], [3]], "neither numbers nor labels"),
        (pd.to_datetime(["2020-01-01", "2021-01-01", "2022-01-01"]), "a date to an age"),
    ],
)
def test_misread_columns_show_their_values(values, shown):
    frame = CLEAN.assign(odd=list(values) * (len(CLEAN) // 3))
    with refused(f"'odd'.*{shown}"):
        svymi.impute(frame, DESIGN)


def test_a_partly_labelled_stata_variable_is_refused(tmp_path):
    frame = CLEAN.assign(pressure=np.where(CLEAN.index % 5, CLEAN.index + 80, 999))
    frame.to_stata(tmp_path / "file", value_labels={"pressure": {999: "Not measured"}})
    with refused("mixes numbers with the label.*Not measured"):
        svymi.fit("I(pressure >= 140) ~ 1", pd.read_stata(tmp_path / "file"), DESIGN)


def test_a_csv_with_semicolons_and_decimal_commas():
    text = CLEAN.to_csv(sep=";", decimal=",", index=False)
    with refused("sep=';'"):
        svymi.fit("y ~ 1", pd.read_csv(io.StringIO(text), usecols=[0], index_col=False), DESIGN)
    with refused("decimal=','"):
        svymi.fit("y ~ 1", pd.read_csv(io.StringIO(text), sep=";"), DESIGN)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones((3, 3)), "must be a pandas or polars DataFrame"),
        (CLEAN.head(0), "no rows"),
        (pd.concat([CLEAN, CLEAN["x"]], axis=1), "More than one column is named 'x'"),
    ],
)
def test_unusable_frames_are_refused(data, message):
    with refused(message):
        svymi.impute(data, DESIGN)
