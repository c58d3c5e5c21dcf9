import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import complete, refused

from svymi import Design

FRAME = pd.DataFrame(
    {"bmi": [22.0, 31.0, np.nan, np.nan], "age": [30, 70, 30, 70], "my sex": ["F", "M", None, "F"]}
)


def evaluate(text, frame=FRAME):
    found = complete(frame, Design()).assign(result=text).completed(0)["result"]
    return [None if pd.isna(value) else value for value in found]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("bmi >= 30", [False, True, None, None]),
        ("~(bmi >= 30)", [True, False, None, None]),
        ("bmi >= 30 & age > 65", [False, True, False, None]),
        ("bmi >= 30 | age > 65", [False, True, None, True]),
        ("`my sex` != 'F'", [False, True, None, False]),
        ("`my sex` in ['F', 'M']", [True, True, None, True]),
        ("bmi.notna()", [True, True, False, False]),
        ("age.between(bmi, 50)", [True, False, None, None]),
        ("20 <= bmi < 25", [True, False, None, None]),
        ("cut(age, [30, 70, inf], ['young', 'old'])", ["young", "old", "young", "old"]),
    ],
)
def test_three_valued_logic(text, expected):
    assert evaluate(text) == expected


comparisons = st.builds(
    "{} {} {}".format,
    st.sampled_from(["a", "b", "a + b", "a * 2 - b", "abs(a)"]),
    st.sampled_from(["<", "<=", "==", "!=", ">"]),
    st.integers(-2, 2),
)


@given(
    st.recursive(
        comparisons,
        lambda part: st.builds("{} {} ~({})".format, part, st.sampled_from("&|"), part),
        max_leaves=4,
    )
)
def test_complete_data_agree_with_pandas(text):
    frame = pd.DataFrame({"a": np.repeat(range(-2, 3), 5), "b": np.tile(range(-2, 3), 5)})
    assert evaluate(text, frame) == frame.eval(text).tolist()


def test_the_callers_variables_are_read_with_an_at_sign():
    limit = 50  # noqa: F841
    survey = complete(FRAME, Design())
    assert survey.mean("age", where="age > @limit").params.item() == 70


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age = 30", "Write =="),
        ("Age > 30", "Did you mean 'age'"),
        ("`my sex` == 'f'", "Did you mean 'F'"),
        ("`my sex` == 1", "has the labels"),
        ("age == '30'", "holds numbers"),
        ("age ^ 2", "for powers"),
        ("open(age)", "is not supported"),
        ("age.to_csv('file')", "is not supported"),
    ],
)
def test_what_cannot_be_meant_is_refused(text, message):
    with refused(message):
        evaluate(text)
