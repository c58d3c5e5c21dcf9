import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import complete, refused

from svymi import Design


def test_no_events_in_24_rows():
    frame = pd.DataFrame({"event": [False] * 24 + [True, False] * 10, "part": [1] * 24 + [2] * 20})
    row = complete(frame, Design()).proportion("event", by="part").to_frame().loc[(1, True)]
    assert (row["ci_low"], round(row["ci_high"], 3)) == (0, 0.142)


def test_a_quantile_at_a_top_code_has_a_note_in_place_of_an_se(frame):
    table = (
        complete(frame.assign(y=frame["y"].clip(upper=0.5))).quantile("y", [0.3, 0.9]).to_frame()
    )
    assert table.loc[0.3, "se"] > 0
    assert table.loc[0.9, "estimate"] == 0.5
    assert np.isnan(table.loc[0.9, "se"])
    assert "top code" in table.loc[0.9, "note"]


@given(
    st.lists(st.tuples(st.integers(-9, 9), st.integers(1, 4)), min_size=2, max_size=20),
    st.sampled_from([0.25, 0.5, 0.75]),
)
def test_whole_weights_act_as_repeated_rows(rows, q):
    frame = pd.DataFrame(rows, columns=["y", "w"])
    found = complete(frame, Design(weights="w")).quantile("y", q).params.item()
    assert found == np.quantile(np.repeat(frame["y"], frame["w"]), q, method="inverted_cdf")


def test_standardising_to_the_sample_itself_changes_no_estimate(frame):
    own = {"group": frame.groupby("group")["w"].sum().to_dict()}
    survey = complete(frame)
    assert survey.proportion("sick", standardize=own).params.tolist() == pytest.approx(
        survey.proportion("sick").params.tolist()
    )


def test_a_standard_group_without_rows_costs_only_its_domain(frame):
    frame.loc[frame["sex"] == "Male", "group"] = "a"
    standard = {"group": {"a": 1, "b": 1, "c": 2}}
    table = complete(frame).mean("y", by="sex", standardize=standard).to_frame()
    assert table["estimate"].isna().tolist() == [False, True]
    with refused("no share for 'c'"):
        complete(frame).mean("y", standardize={"group": {"a": 1, "b": 1}})


def test_terms_are_labelled_as_documented(survey):
    assert list(survey.ratio("y", "w").params.index) == ["y/w"]
    assert list(survey.total("sick").params.index) == ["No", "Yes"]
    assert survey.quantile("y", by="sex").params.index.names == ["sex", "term"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda s: s.mean("sex"), "Use proportion"),
        (lambda s: s.mean("~y"), "without R's tilde"),
        (lambda s: s.quantile("y", 50), "shares from 0 to 1"),
        (lambda s: s.mean("y", engine="survey"), "is not known"),
    ],
)
def test_mistakes_are_explained(survey, call, message):
    with refused(message):
        call(survey)
