"""Any frame that a reader gives comes back from a saved file as it was."""

import io
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import svymi

ROWS = 4
TEXT = st.text("abé'\"<=, 1", max_size=4)
WHOLE = st.integers(-(2**62), 2**62)
DATES = st.dates(pd.Timestamp("1900").date(), pd.Timestamp("2100").date())
MOMENTS = st.datetimes(pd.Timestamp("1900").to_pydatetime(), pd.Timestamp("2100").to_pydatetime())
SCALARS = [TEXT, WHOLE, st.integers(0, 3), st.floats(width=32), st.booleans(), DATES, MOMENTS]
NESTED = [
    st.lists(st.none() | st.integers(0, 9), max_size=2),
    st.lists(st.lists(TEXT, max_size=2), max_size=2),
    st.fixed_dictionaries({"a": st.none() | WHOLE, "b": st.lists(TEXT, max_size=2)}),
    st.binary(max_size=3),
    st.decimals(-99, 99, places=2),
    st.times(),
]
RAGGED = st.recursive(
    TEXT | st.integers(0, 9) | st.booleans(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(TEXT, inner, max_size=2),
    max_leaves=3,
)
NAMES = st.sampled_from(["a", "b c", "é.1", "__svymi_x", "__svymi_counted", "__index_level_0__"])
BACKENDS = st.sampled_from([{}, {"dtype_backend": "numpy_nullable"}, {"dtype_backend": "pyarrow"}])


def columns(*kinds):
    def of_one_kind(kind):
        return st.lists(st.none() | kind, min_size=ROWS, max_size=ROWS)

    return st.dictionaries(NAMES, st.sampled_from(kinds).flatmap(of_one_kind), min_size=1)


@st.composite
def from_csv(draw):
    text = pd.DataFrame(draw(columns(*SCALARS, st.integers())), dtype=object).to_csv()
    return pd.read_csv(io.StringIO(text), **draw(BACKENDS))


@st.composite
def from_json(draw):
    text = pd.DataFrame(draw(columns(RAGGED)), dtype=object).to_json()
    return pd.read_json(io.StringIO(text))


@st.composite
def from_excel(draw):
    file, cells = io.BytesIO(), st.one_of(st.integers(0, 9), st.just("n.a."), DATES, st.times())
    pd.DataFrame(draw(columns(cells)), dtype=object).to_excel(file)
    return pd.read_excel(file)


@st.composite
def from_feather(draw):
    table, file = pa.table(draw(columns(*SCALARS, *NESTED))), io.BytesIO()
    if draw(st.booleans()):
        table = table.append_column("dictionary", pa.array([3, None, 1, 3]).dictionary_encode())
    with pa.ipc.new_file(file, table.schema) as writer:
        writer.write_table(table)
    return pd.read_feather(file, **draw(BACKENDS))


@st.composite
def rearranged(draw, frames):
    """With some columns as categories or as the index."""
    frame = draw(frames)
    names = st.lists(st.sampled_from(list(frame.columns)), max_size=2, unique=True)
    frame = frame.astype(dict.fromkeys(draw(names), "category"))
    index = draw(names)
    return frame.set_index(index, drop=False) if index else frame


def reloaded(survey):
    with tempfile.TemporaryDirectory() as folder:
        survey.save(Path(folder, "file"))
        return svymi.load(Path(folder, "file"))


def assert_comes_back(frame):
    survey = svymi.ImputedSurvey.from_frames([frame], svymi.Design())
    before, after = survey.completed(0), reloaded(survey).completed(0)
    pd.testing.assert_index_equal(after.index, before.index)
    pd.testing.assert_series_equal(after.dtypes, before.dtypes)
    for name in before:
        assert repr(after[name].dropna().tolist()) == repr(before[name].dropna().tolist())
        assert after[name].isna().tolist() == before[name].isna().tolist()


@given(rearranged(from_csv()) | from_json() | from_excel() | from_feather())
@settings(max_examples=40)
def test_a_frame_from_a_pandas_reader(frame):
    assert_comes_back(frame)


@given(columns(*SCALARS, *NESTED), st.sampled_from([pl.Categorical, pl.Enum(["b", "z", "a"])]))
def test_a_polars_frame(cells, category):
    labels = pl.Series(["a", None, "b", "a"], dtype=category)
    assert_comes_back(pl.DataFrame(cells).with_columns(labels=labels))


def test_a_stata_scale_that_is_labelled_only_at_its_ends(tmp_path):
    answers = pd.DataFrame({"trust": np.resize([1, 2, 3, 4, 5, np.nan], 60), "x": np.arange(60.0)})
    answers.to_stata(tmp_path / "file", value_labels={"trust": {1: "None at all", 5: "Complete"}})
    frame = pd.read_stata(tmp_path / "file")
    survey = svymi.impute(frame, svymi.Design(), ["trust", "x"], m=2, seed=1)
    loaded = reloaded(survey)
    pd.testing.assert_frame_equal(loaded.extend(1).completed(2), survey.extend(1).completed(2))
    assert list(loaded.proportion("trust").params.index) == ["None at all", 2, 3, 4, "Complete"]


@pytest.mark.parametrize(
    ("write", "read"),
    [
        (pyreadstat.write_sav, pd.read_spss),
        (
            lambda frame, path: pyreadstat.write_xport(frame, path, file_format_version=5),
            lambda path: pd.read_sas(path, format="xport", encoding=None),
        ),
    ],
)
def test_a_frame_from_spss_or_sas(write, read, tmp_path):
    days = pd.to_datetime(["2020-01-01", None, "1950-06-30", "2020-01-01"])
    frame = pd.DataFrame({"y": [1, 0, None, 3], "text": ["é", "", "b", "b"], "day": days})
    write(frame, str(tmp_path / "file"))
    frame = read(str(tmp_path / "file"))
    survey = svymi.impute(frame, svymi.Design(), ["y"], m=2, seed=1)
    pd.testing.assert_frame_equal(reloaded(survey).completed(1), survey.completed(1))
