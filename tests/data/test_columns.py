"""Frames as they come from files, and in every dtype."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from numpy.testing import assert_allclose
from samples import DESIGN, complete, refused, simulated, with_blanks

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


HBA1C = np.resize([5.0, 5.6, 5.7, 5.8, 6.5], len(CLEAN))


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float[pyarrow]"])
@pytest.mark.parametrize(
    ("condition", "rows"),
    [
        ("hba1c >= 5.7", 72),
        ("hba1c > 5.7", 48),
        ("hba1c == 5.7", 24),
        ("hba1c in [5.7, 5.8]", 48),
        ("hba1c.between(5.7, 5.8)", 48),
        ("10 * hba1c >= 57", 72),
        ("hba1c >= np.float32(5.7)", 72),
        ("cut(hba1c, [0, 5.7, 9], ['low', 'high']) == 'high'", 72),
    ],
)
def test_single_precision_is_compared_as_pandas_compares_it(dtype, condition, rows):
    survey = complete(CLEAN.assign(hba1c=HBA1C).astype({"hba1c": dtype}))
    assert survey.mean("x", where=condition).to_frame()["n"].item() == rows


def test_single_precision_gives_the_results_of_double_in_formulas_and_groups():
    def analyse(data):
        survey = svymi.impute(data, DESIGN, ["hba1c", "x"], m=2, seed=1, strict=False)
        return survey.glm("x ~ I(hba1c >= 5.7)").params, survey.mean("x", by="hba1c").params

    double = with_blanks(CLEAN.assign(hba1c=HBA1C), "hba1c")
    for found, expected in zip(
        *map(analyse, [double.astype({"hba1c": "float32"}), double]), strict=True
    ):
        pd.testing.assert_series_equal(found, expected)


@pytest.mark.parametrize(
    ("dtype", "largest"),
    [("int64", 9e6), ("Int32", 9e6), ("int64[pyarrow]", 9e6), ("int16", 3e4), ("uint8", 250)],
)
@pytest.mark.parametrize("term", ["I(income**3)", "I(income * income * income)", "I(5 - income)"])
def test_arithmetic_on_whole_numbers_does_not_overflow(dtype, largest, term):
    floats = CLEAN.assign(income=np.linspace(0, largest, len(CLEAN)).round())
    found, expected = (
        complete(data).glm(f"x ~ {term}").params
        for data in (floats.astype({"income": dtype}), floats)
    )
    assert expected.notna().all()
    assert_allclose(found, expected)


@pytest.mark.parametrize("dtype", [pl.Int64, pl.UInt64, pl.Int128])
def test_long_identifiers_with_a_null_stay_apart(dtype):
    ids = [None, *range(2**60, 2**60 + len(CLEAN) - 1)]
    frame = pl.from_pandas(CLEAN).with_columns(id=pl.Series(ids, dtype=dtype))
    survey = svymi.impute(frame, DESIGN, ["y", "x"], m=2, seed=1)
    assert survey.completed(1)["id"].dropna().tolist() == ids[1:]
    assert len(survey.count(by="id", where="id.notna()", strict=False).params) == 119
