import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from samples import DESIGN, complete, refused, simulated, with_blanks

import svymi

SEX, GROUP = {"Female": 520, "Male": 480}, {"a": 300, "b": 330, "c": 370}
MARGINS = {"sex": SEX, "group": GROUP}


@given(st.integers(0, 1000), st.sampled_from([1e-6, 1, 1e6]), st.sampled_from(["raking", "linear"]))
def test_the_margins_are_met_from_weights_of_any_scale(seed, scale, method):
    frame = simulated(seed, strata=4).assign(w=lambda d: d["w"] * scale)
    survey = complete(frame).calibrate(MARGINS | {"x": 0}, method)
    weighted = survey.to_long().query("`.imp` == 1")
    for name, margin in MARGINS.items():
        assert weighted.groupby(name)["w"].sum().to_dict() == pytest.approx(margin)
    assert weighted["w"] @ weighted["x"] == pytest.approx(0, abs=1e-6)


def test_an_imputed_margin_is_met_in_every_imputation(survey):
    totals = survey.calibrate(MARGINS).total("group").to_frame()
    assert totals["estimate"].to_dict() == pytest.approx(GROUP)
    assert not totals[["se", "fmi"]].to_numpy().any()


def test_margins_may_differ_in_their_sums_by_rounding(frame):
    survey = complete(frame).calibrate({"sex": SEX, "group": GROUP | {"a": 300.005}})
    assert survey.total("sex").params.to_dict() == pytest.approx(SEX, rel=1e-5)


def test_the_totals_are_those_of_the_universe():
    frame = with_blanks(simulated(), "y")
    survey = svymi.impute(frame, DESIGN, ["y", "x", "sex"], where="x > 0", m=2, seed=1)
    assert survey.calibrate({"sex": SEX}).count().params.item() == pytest.approx(1000)


def test_a_function_is_recalibrated_without_each_psu(frame):
    frame["y"] += 5 * frame["x"]
    survey = complete(frame).calibrate({"sex": SEX, "x": 0})
    own = survey.apply(lambda rows, weights: np.average(rows["y"], weights=weights), columns="y")
    assert own.bse.item() == pytest.approx(survey.mean("y").bse.item(), rel=0.02)
    assert own.bse.item() < 0.5 * complete(frame).mean("y").bse.item()


def test_margins_may_be_series_and_codes_of_any_type(frame):
    coded = complete(frame.assign(sex=(frame["sex"] == "Male") + 1.0))
    found = coded.calibrate({"sex": pd.Series({1: 520, 2: 480})}).mean("y")
    assert_allclose(found.bse, complete(frame).calibrate({"sex": SEX}).mean("y").bse)


@pytest.mark.parametrize(
    ("margins", "message"),
    [
        ({"sex": SEX, "group": GROUP | {"a": 400}}, "contradict.*'sex' to 1,000; 'group' to 1,100"),
        ({"sex": SEX, "copy": {"Female": 400, "Male": 600}}, "they contradict each other"),
        ({"sex": SEX, "x": 1e5}, "No calibration of the weights meets"),
        ({"group": GROUP | {"d": 5}}, "No row has 'group' = 'd'"),
        ({"sex": {"female": 520, "Male": 480}}, "no count for 'Female'.*Did you mean 'female'"),
        ({"sex": {"Female": np.nan, "Male": 480}}, "none missing or negative"),
        ({"sex": {"Female": "520", "Male": 480}}, "needs a count for each level"),
        ({"x": np.nan}, "margin of 'x' needs"),
        ({"sex": 1000}, "'sex' holds categories"),
        ({"gaps": SEX}, "'gaps' is missing in 4 row"),
        ({"sx": SEX}, "Did you mean 'sex'"),
        ({("sex", "group"): {("Male", "a"): 9}}, "To cross columns"),
        ({}, "takes a margin"),
    ],
)
def test_margins_that_cannot_be_met_are_refused(frame, margins, message):
    survey = complete(frame.assign(copy=frame["sex"], gaps=frame["sex"].mask(frame.index < 4)))
    with refused(message):
        survey.calibrate(margins)


def test_linear_weights_must_stay_positive(frame):
    with refused("zero or less.*method='raking'"):
        complete(frame).calibrate({"sex": SEX, "x": 900}, "linear")
