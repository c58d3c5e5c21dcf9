"""Estimates stay unbiased where an answer's slopes change with the weight or the domain."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit

import svymi
from svymi import Design, Rule
from svymi.imputation.propensity import FARTHEST_SCORE, SIGNIFICANCE, propensity_score

WEIGHTED = Design(weights="w")


def weighted_sample(rng, size):
    weights = np.exp(0.85 * rng.normal(size=size)).clip(max=12)
    columns = {"x": rng.normal(size=size), "group": rng.choice(list("abc"), size)}
    return pd.DataFrame({"w": weights, **columns, "noise": rng.normal(size=size)})


def hide(frame, risk, rng):
    hidden = rng.random(len(frame)) < expit(0.8 * stats.zscore(risk.astype(float)) - 1)
    return frame.assign(y=frame["y"].mask(hidden))


@pytest.mark.parametrize(
    ("answer", "risk"),
    [
        ("0.2 * w * x + noise", "x"),
        ("0.2 * w * x + noise > 0.5", "x"),
        ("0.4 * w * (group == 'b') + noise", "group == 'b'"),
        ("sqrt(w) + noise", "log(w)"),
        ("0.5 * log(w) + 0.5 * x + noise", "log(w) + x"),
    ],
)
def test_a_weighted_mean_is_that_of_the_complete_data(answer, risk):
    rng = np.random.default_rng(1)
    frame = weighted_sample(rng, 20_000)
    frame["y"] = frame.eval(answer).astype(float)
    incomplete = hide(frame, frame.eval(risk), rng)
    survey = svymi.impute(incomplete, WEIGHTED, ["y", "x", "group"], m=20, seed=1)
    found = survey.mean("y").to_frame().iloc[0]
    error = found["estimate"] - np.average(frame["y"], weights=frame["w"])
    assert abs(error) < 3 * np.sqrt(found["between"])


@pytest.mark.parametrize("design", [WEIGHTED, Design()])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ 1", {"by": "group"}),
        ("y ~ 1", {"where": "group == 'b'"}),
        ("y ~ group", {}),
        ("y ~ b", {}),
    ],
)
def test_groups_keep_their_means_where_a_slope_differs_between_them(design, formula, options):
    rng = np.random.default_rng(1)
    frame = weighted_sample(rng, 20_000)
    frame["b"] = (frame["group"] == "b").astype(int)
    frame["y"] = frame.eval("b * x + noise")
    incomplete = hide(frame, frame["x"], rng)
    found, whole = (
        svymi.fit(formula, data, design, auxiliary=["x"], m=20, seed=1, **options).to_frame()
        for data in (incomplete, frame)
    )
    assert all(abs(found["estimate"] - whole["estimate"]) < 3 * np.sqrt(found["between"]))


def test_each_column_is_crossed_with_its_own_score():
    rng = np.random.default_rng(1)
    frame = weighted_sample(rng, 20_000).assign(u=rng.normal(size=20_000))
    frame["y"], frame["z"] = frame.eval("0.2 * w * x + noise"), frame.eval("0.2 * w * u")
    frame["z"] += rng.normal(size=20_000)
    incomplete = hide(frame, frame["x"], rng)
    incomplete["z"] = hide(frame.assign(y=frame["z"]), frame["u"], rng)["y"]
    survey = svymi.impute(incomplete, WEIGHTED, ["y", "z", "x", "u"], m=20, seed=1)
    for name in ("y", "z"):
        found = survey.mean(name).to_frame().iloc[0]
        error = found["estimate"] - np.average(frame[name], weights=frame["w"])
        assert abs(error) < 3 * np.sqrt(found["between"])


@pytest.mark.parametrize(("name", "crossed"), [("y", [[], ["a"], ["b"]]), ("a", [[]])])
def test_only_its_outcome_is_crossed_with_a_regressions_terms(name, crossed):
    rng = np.random.default_rng(1)
    frame = weighted_sample(rng, 500).assign(a=rng.normal(size=500), b=rng.normal(size=500))
    frame["y"] = frame.eval("a + b + noise")
    frame[name] = frame[name].mask(frame["x"] > rng.normal(size=500))
    chain = svymi.SurveyMICEData(frame, WEIGHTED, ["y", "a", "b", "x"], analyses="y ~ a + b", rng=1)
    plan = chain._sampler.plan
    scored = {at for span in plan.targets[name].score_spans for at in range(span.start, span.stop)}
    blocks = [b for b in plan.features.blocks if b.span.start in scored]
    assert [sorted(b.columns.intersection(frame)) for b in blocks] == crossed


def test_a_column_that_a_rule_leaves_out_is_not_in_the_score():
    rng = np.random.default_rng(1)
    frame = weighted_sample(rng, 500).eval("y = w * x + noise")
    frame = hide(frame, frame.eval("x + log(w)"), rng)
    options = {"rules": {"y": Rule(predictors=["group"])}, "m": 2, "seed": 1}
    first, second = (
        svymi.impute(data, WEIGHTED, ["y", "x", "group"], **options).completed(0)["y"]
        for data in (frame, frame.assign(x=rng.permutation(frame["x"])))
    )
    assert_array_equal(first, second)


@given(seed=st.integers(0, 10**6), strength=st.floats(0, 0.5))
def test_the_score_and_its_test_are_those_of_least_squares_on_the_asked_rows(seed, strength):
    rng, scored = np.random.default_rng(seed), np.array([False, False, True, True])
    predictors = sm.add_constant(rng.normal(size=(1500, 3)) + rng.normal(size=(1500, 1)))
    asked = predictors[:1000]
    blank = rng.random(1000) < expit(asked @ [-1, 1, strength, 0])
    score = propensity_score(predictors, scored, np.flatnonzero(~blank), np.flatnonzero(blank))
    fitted = sm.OLS(blank.astype(float), asked).fit()
    p_value = fitted.f_test(np.eye(4)[scored]).pvalue
    # The ridge moves the p-value a little.
    if score is None:
        assert p_value > SIGNIFICANCE / 1.2
    else:
        assert p_value < SIGNIFICANCE * 1.2
        expected = stats.zscore(asked @ (fitted.params * scored))
        assert_allclose(score[:1000], expected.clip(-FARTHEST_SCORE, FARTHEST_SCORE), atol=0.02)


def test_there_is_no_score_without_spare_rows():
    predictors = sm.add_constant(np.random.default_rng(1).normal(size=(4, 3)))
    assert propensity_score(predictors, np.arange(4) > 0, np.arange(2), np.arange(2, 4)) is None
