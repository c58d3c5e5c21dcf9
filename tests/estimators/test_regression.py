import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from samples import DESIGN, complete, refused, simulated

from svymi import ImputedSurvey


@pytest.mark.parametrize(
    "recode",
    [
        lambda sick: sick,
        lambda sick: sick == "Yes",
        lambda sick: (sick == "Yes").astype("boolean"),
        lambda sick: (sick == "Yes").astype(int),
        lambda sick: pd.Categorical(sick, ["Yes", "No"]),
    ],
)
def test_a_logistic_model_gives_the_odds_of_yes(frame, recode):
    expected = sm.GLM(
        (frame["sick"] == "Yes").astype(float),
        sm.add_constant(frame["x"]),
        sm.families.Binomial(),
        var_weights=frame["w"],
    ).fit()
    result = complete(frame.assign(sick=recode(frame["sick"]))).glm("sick ~ x", "binomial")
    assert_allclose(result.params, expected.params, rtol=1e-7)
    assert any(f"sick = {event}" in str(result) for event in ("Yes", "True", "1"))


def test_19_coefficients_on_15_df_have_intervals():
    frame = simulated(strata=15, psus=2)
    frame["level"] = np.arange(len(frame)) % 19
    result = complete(frame).glm("y ~ C(level)")
    table = result.to_frame()
    assert len(table) == 19 and (table["df"] == 15).all()
    assert table[["ci_low", "ci_high", "p_value"]].notna().all(axis=None)
    assert "only 15 degrees of freedom" in result.wald_test_terms().loc["C(level)", "note"]


def test_a_duplicated_predictor_is_named(frame):
    table = complete(frame.assign(twin=2 * frame["x"])).glm("y ~ x + twin + sex").to_frame()
    assert table["estimate"].isna().to_dict() == {
        "Intercept": False, "sex[T.Male]": False, "x": True, "twin": True,
    }  # fmt: skip
    assert "repeats other terms" in table.loc["twin", "note"]


@pytest.mark.parametrize(
    "family",
    [
        *("binomial", "poisson", "negative_binomial", "multinomial"),
        sm.families.Binomial(sm.families.links.Probit()),
        sm.families.Binomial(sm.families.links.CLogLog()),
    ],
)
def test_separation_gives_a_note_and_no_huge_coefficient(frame, family):
    frame["event"] = ((frame["sick"] == "Yes") & (frame["group"] != "c")).astype(int)
    table = complete(frame).glm("event ~ group + x", family).to_frame()
    assert table["estimate"].isna().tolist() == [False, False, True, False]
    assert "separation" in table["note"].iloc[2]
    others = complete(frame).glm("event ~ group + x", family, where="group != 'c'")
    assert_allclose(table["se"].dropna(), others.bse, rtol=1e-5)


def test_a_log_binomial_model_has_no_risk_ratio_for_a_group_without_events(frame):
    frame["event"] = (frame["sick"] == "Yes") & (frame["group"] != "c")
    family = sm.families.Binomial(sm.families.links.Log())
    table = complete(frame).glm("event ~ group + sex", family).to_frame()
    assert table["estimate"].isna().tolist() == [False, False, True, False]
    assert "'group' predicts the outcome perfectly" in table.loc["group[T.c]", "note"]
    others = complete(frame).glm("event ~ group + sex", family, where="group != 'c'")
    assert_allclose(table["se"].dropna(), others.bse, rtol=1e-5)


@pytest.mark.parametrize("separated", [False, True])
def test_a_large_file_gets_the_same_fit_as_its_repeated_part(frame, separated):
    frame["event"] = (frame["sick"] == "Yes") & ~(separated & (frame["group"] == "c"))
    small, large = (
        complete(pd.concat([frame] * copies)).glm("event ~ group + x", "binomial").to_frame()
        for copies in (1, 300)
    )
    assert_allclose(large[["estimate", "se"]], small[["estimate", "se"]], rtol=1e-6)


@pytest.mark.parametrize(
    ("family", "outcome"),
    [
        ("gaussian", lambda x: 1e9 + 2 * x),
        ("poisson", lambda x: np.exp(20 + 2 * x)),
        ("gamma", lambda x: 1 / (9 + 2 * x)),
    ],
)
def test_an_exact_fit_converges(frame, family, outcome):
    result = complete(frame.assign(y=outcome(frame["x"]))).glm("y ~ x", family)
    assert result.params["x"] == pytest.approx(2)


def test_complete_separation_on_a_number(frame):
    table = complete(frame).glm("I(x > 0) ~ x", "binomial").to_frame()
    assert np.isnan(table.loc["x", "estimate"]) and table.loc["x", "note"]


def test_splines_have_one_coding_in_all_imputations(frame):
    frames = [frame, frame.assign(x=frame["x"].where(frame.index % 3 > 0, frame["x"] + 2))]
    formula = "cr(x, df=3, constraints='center')"
    coding = patsy.dmatrix(formula, pd.concat(frames)).design_info
    fits = [sm.WLS(d["y"], patsy.dmatrix(coding, d), d["w"]).fit().params for d in frames]
    pooled = ImputedSurvey.from_frames(frames, DESIGN).glm(f"y ~ {formula}")
    assert_allclose(pooled.params, np.mean(fits, axis=0))


@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_the_units_of_a_predictor_do_not_matter(frame, scale):
    plain, scaled = (
        complete(frame.assign(x=(frame["x"] + 2000) * s)).glm("sick ~ x", "binomial")
        for s in (1, scale)
    )
    assert_allclose(plain.tvalues, scaled.tvalues, rtol=1e-6)


def test_a_joint_test_does_not_depend_on_the_reference_level(survey):
    first, second = (
        survey.glm(f"y ~ C(group, Treatment('{level}'))").wald_test_terms().iloc[1, :4]
        for level in "ac"
    )
    assert_allclose(first.astype(float), second.astype(float))


def test_a_linear_margin_difference_is_the_coefficient(survey):
    difference = survey.margins("y ~ sex + x", "sex").t_test({"Male": 1, "Female": -1})
    coefficient = survey.glm("y ~ sex + x").to_frame().loc["sex[T.Male]"]
    assert_allclose([*difference.params, *difference.bse], list(coefficient[["estimate", "se"]]))


def test_margins_at_chosen_values(frame):
    survey = complete(frame)
    line = survey.glm("y ~ x").params
    assert_allclose(survey.margins("y ~ x", "x", at=[0, 1]).params, np.cumsum(line))


@pytest.mark.parametrize(
    ("formula", "family", "message"),
    [
        ("group ~ x", "binomial", "this model needs two"),
        ("psu ~ x", "binomial", "cannot have"),
        ("group ~ x", "ordinal", "ordered Categorical"),
        ("y ~ np.log(x)", "gaussian", "no finite value"),
        ("y ~ x", "logit", "is not known"),
    ],
)
def test_impossible_models_are_refused(frame, formula, family, message):
    with refused(message):
        complete(frame).glm(formula, family)


def test_margins_refuse_terms_that_would_not_follow_the_setting(frame):
    survey = complete(frame).assign(square="x ** 2")
    with refused("'square' would have to change with 'x'"):
        survey.margins("y ~ x + square", "x", at=[0, 2])
    with refused("depends on other rows"):
        survey.margins("y ~ I(x.rank())", "x", at=[0, 2])
    with refused("must list values"):
        survey.margins("y ~ x", "x", at=[])


@pytest.mark.parametrize("formula", ["y ~ group", "sick ~ group"])
def test_a_coefficient_from_one_psu_has_no_standard_error(frame, formula):
    frame["group"] = np.where(frame.index < 15, "a", "b")
    table = complete(frame).glm(formula, "binomial" if "sick" in formula else "gaussian").to_frame()
    assert table["se"].isna().tolist() == [True, False]
    assert "one PSU" in table.loc["Intercept", "note"]


def test_an_ordinal_model_with_no_predictor_gives_the_cumulative_odds(frame):
    survey = complete(frame)
    below = survey.proportion("psu").params.cumsum()[:2]
    assert_allclose(survey.glm("psu ~ 1", "ordinal").params, np.log(below / (1 - below)))


def test_a_predictor_may_share_its_name_with_a_part_of_the_output(frame):
    survey = complete(frame.assign(thresholds=frame["x"], Intercept=frame["x"]))
    assert list(survey.glm("psu ~ thresholds", "ordinal").wald_test_terms().index) == ["thresholds"]
    with refused("cannot be called 'Intercept'"):
        survey.glm("y ~ Intercept")
