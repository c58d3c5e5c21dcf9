import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from samples import DESIGN, NAMCS, ROOT, complete, real_file, refused, with_blanks
from scipy.special import expit

import svymi
from svymi import Design

R = json.loads((ROOT / "tests" / "reference" / "intervals.json").read_text())
LIMITS = ["estimate", "ci_low", "ci_high"]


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


@pytest.fixture(scope="module")
def as_in_r():
    """The data of reference/intervals.R."""
    row = np.arange(360)
    age = row % 11 % 3
    people = {
        "stratum": row // 45,
        "psu": row // 15 % 3,
        "w": 1 + row % 7,
        "age": np.array(["a", "b", "c"])[age],
        "percent": 100 * (row * 37 % 101 / 101) ** 3,
        "sick": row // 5 * 13 % 17 < np.array([1, 4, 14])[age],
        "rare": row % 50 == 0,
    }
    return complete(pd.DataFrame(people))


@pytest.mark.parametrize(
    ("name", "where", "alpha"),
    [("quantiles", None, 0.05), ("quantiles_90", None, 0.1), ("domain_quantiles", "w == 3", 0.05)],
)
def test_quantiles_have_woodruffs_limits_as_in_r(as_in_r, name, where, alpha):
    result = as_in_r.quantile("percent", [0.3, 0.5, 0.7], where=where)
    assert_allclose(np.column_stack([result.params, result.conf_int(alpha)]), R[name])


def test_a_pooled_quantiles_limits_stay_within_the_data(frame):
    frame["percent"] = 100 * expit(3 * frame["y"] - 3)
    survey = svymi.impute(with_blanks(frame, "percent"), DESIGN, ["percent", "x"], m=5, seed=1)
    table = survey.quantile("percent", by="stratum").to_frame()
    assert (table["estimate"] - 2 * table["se"]).min() < 0 < table["ci_low"].min()
    table = table.dropna(subset="se")
    assert table["estimate"].between(table["ci_low"], table["ci_high"]).all()


def test_a_standardised_proportion_has_the_effective_sample_size_of_nchs(as_in_r):
    result = as_in_r.proportion("sick", standardize={"age": {"a": 0.5, "b": 0.3, "c": 0.2}})
    assert_allclose(result.to_frame().loc[True, LIMITS].astype(float), R["standardised"])


def test_a_thin_count_has_its_own_n_positive_limits_and_a_flag(as_in_r):
    table = as_in_r.total("rare").to_frame()
    assert_allclose(table.loc[True, LIMITS].astype(float), R["count"])
    assert table["n"].tolist() == [352, 8]
    assert table["reliability"].tolist() == ["show", "suppress"]


def test_thin_counts_in_namcs_are_positive_and_suppressed():
    visits = complete(pd.read_csv(real_file("namcs2008.csv.gz")), NAMCS)
    table = visits.total("race6_nchs", by="specialty").to_frame().query("0 < n < 10")
    assert len(table) > 10 and (table["ci_low"].dropna() > 0).all()
    assert (table["reliability"] == "suppress").all()
