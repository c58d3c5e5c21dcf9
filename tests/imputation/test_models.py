"""Every kind of answer gets values that could have been answers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import DESIGN, refused, simulated, with_blanks

import svymi
from svymi import Design, Rule


def imputed_values(survey, frame, name):
    return np.array([survey.completed(i)[name][frame[name].isna()] for i in range(survey.m)])


@pytest.mark.parametrize(
    ("make", "model"),
    [
        (lambda y: y, "normal"),
        (lambda y: y > 0, "binary"),
        (lambda y: pd.cut(y, [-9, -1, 0, 1, 9]), "categorical"),
        (lambda y: np.exp(y).round(2), "ordered"),
        (lambda y: np.exp(y).clip(upper=3), "ordered"),
        (lambda y: np.exp(3 + y).round() * (y > 0), "two_part"),
        (lambda y: np.ceil(np.exp(0.5 + y)), "two_part"),
        (lambda y: (y * 100).round().mod(30).map("level {}".format), "categorical"),
    ],
)
def test_the_model_suits_the_data(frame, make, model):
    frame = with_blanks(frame.assign(y=make(frame["y"])), "y")
    survey = svymi.impute(frame, DESIGN, ["y", "x"], m=3, seed=1)
    assert survey.diagnostics().loc["y", "model"] == model
    unseen = set(imputed_values(survey, frame, "y").ravel()) - set(frame["y"].dropna())
    if model != "normal" and unseen:
        assert frame["y"].nlargest(20).nunique() >= 15 and frame["y"].nlargest(2).is_unique
        assert min(unseen) > frame["y"].max()


def skewed(size, level, shape, whole=True):
    """Gamma amounts, or counts around them, missing most where high; and the missing ones' mean."""
    rng = np.random.default_rng(1)
    x = rng.normal(size=size)
    mean, hidden = level * np.exp(0.4 * x), rng.logistic(size=size) < x - 1
    y = mean * rng.gamma(shape, 1 / shape, size)
    y = rng.poisson(y) if whole else y
    return pd.DataFrame({"x": x, "y": np.where(hidden, np.nan, y)}), mean[hidden].mean()


@pytest.mark.parametrize(
    ("level", "shape", "whole"),
    [(0.8, 1e6, True), (4, 1.5, True), (12, 3, True), (12, 1e6, True), (1, 3, False)],
)
def test_imputed_counts_and_amounts_do_not_run_low(level, shape, whole):
    frame, truth = skewed(100_000, level, shape, whole)
    values = imputed_values(svymi.impute(frame, Design(), m=8, seed=1), frame, "y")
    # Three SEs of the noisiest. One line and one spread for all rows give about 3% too little.
    assert values.mean() == pytest.approx(truth, rel=0.02)


def test_imputations_vary_more_where_the_answers_do():
    rng = np.random.default_rng(1)
    x = rng.normal(size=20_000)
    y = x + np.exp(0.3 * x) * rng.normal(size=len(x))
    frame = pd.DataFrame({"x": x, "y": np.where(np.arange(len(x)) % 2, np.nan, y)})
    survey = svymi.impute(frame, Design(), rules={"y": Rule(method="ordered")}, m=2, seed=1)
    residuals = pd.DataFrame({"true": y - x, "imputed": survey.completed(0)["y"] - x})[1::2]
    spreads = residuals.groupby(pd.cut(x[1::2], [-9, -1, 0, 1, 9]), observed=True).std()
    assert np.allclose(spreads["imputed"], spreads["true"], rtol=0.1)


def test_a_count_from_one_is_imputed_like_a_count_from_zero():
    frame, _ = skewed(600, 4, 1.5)
    from_zero, from_one = (
        imputed_values(svymi.impute(data, Design(), m=2, seed=1), frame, "y")
        for data in (frame, frame.assign(y=frame["y"] + 1))
    )
    assert np.array_equal(from_zero + 1, from_one)


@settings(max_examples=20)
@given(
    st.lists(st.none() | st.integers(0, 6) | st.floats(0, 1e6, width=32), min_size=5, max_size=27)
)
def test_any_small_column_is_completed_and_kept(values):
    frame = pd.DataFrame({"y": [*values, 1, 1], "x": np.arange(len(values) + 2) % 3}, dtype=float)
    completed = svymi.impute(frame, Design(), m=2, seed=1).completed(0)["y"]
    assert (completed >= 0).all() and np.isfinite(completed).all()
    assert completed[frame["y"].notna()].equals(frame["y"].dropna())


def test_a_false_order_as_read_stata_gives_does_no_harm():
    frame = simulated(size=100)
    middle = frame["y"] > 0.5
    frame["group"] = pd.Categorical(
        frame["group"].replace("b", "c").mask(middle, "b"), ordered=True
    )
    incomplete = with_blanks(frame, "group", share=0.5)
    imputed = svymi.impute(incomplete, DESIGN, ["group", "y"], m=2, seed=1).completed(0)["group"]
    assert ((imputed == "b") == middle).mean() > 0.95


def test_bounds_hold_for_a_normal_model(frame):
    frame = with_blanks(frame.assign(y=frame["y"].clip(-1, 1)), "y")
    rules = {"y": Rule(method="normal", bounds=(-1, 1))}
    values = imputed_values(svymi.impute(frame, DESIGN, rules=rules, m=5, seed=1), frame, "y")
    assert np.abs(values).max() <= 1 and len(np.unique(values)) > 400
    with refused("outside its bounds"):
        svymi.impute(frame, DESIGN, rules={"y": Rule(bounds=(0, 1))})


def test_perfect_prediction_stays_nearly_perfect():
    x = np.repeat([0, 1], 200)
    frame = pd.DataFrame(
        {"x": x, "y": np.where(np.arange(400) % 2, np.nan, x * (np.arange(400) % 4 == 0))}
    )
    values = imputed_values(svymi.impute(frame, Design(), m=40, seed=1), frame, "y")
    assert values[:, :100].mean(axis=1).max() <= 0.1
    assert values[:, :100].mean() < 0.02 and 0.4 < values[:, 100:].mean() < 0.6


def test_a_cluster_with_nothing_observed_gets_a_fresh_effect():
    rng, psu = np.random.default_rng(1), np.repeat(np.arange(40), 20)
    y = 2 * rng.normal(size=40)[psu] + rng.normal(size=800)
    frame = pd.DataFrame(
        {"psu": psu, "y": np.where((psu == 0) | (np.arange(800) // 10 == 2), np.nan, y)}
    )
    values = imputed_values(svymi.impute(frame, Design(psu="psu"), m=100, seed=1), frame, "y")
    unseen, half_seen = values[:, :20].mean(axis=1).std(), values[:, 20:].mean(axis=1).std()
    assert 1.4 < unseen < 2.8 and half_seen < 0.6


def test_constant_and_identical_columns_are_harmless(frame):
    frame = with_blanks(frame.assign(one=1.0, same="a", twin=frame["x"]), "y", "one", "same")
    completed = svymi.impute(frame, DESIGN, m=2, seed=1).completed(0)
    assert completed.notna().all(axis=None)
    assert set(completed["one"]) == {1} and set(completed["same"]) == {"a"}
    assert completed["y"][frame["y"].isna()].corr(frame["x"]) > 0.4


def test_rows_without_weight_do_not_reach_the_model(frame):
    frame = with_blanks(frame, "y")
    padded = pd.concat([frame, frame.head(3).assign(w=0, y=[999, 999, np.nan])], ignore_index=True)
    plain, other = (svymi.impute(d, DESIGN, m=2, seed=1).completed(0)["y"] for d in (frame, padded))
    assert other[:-3].equals(plain) and np.isnan(other.iloc[-1])


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("empty", lambda n: np.full(n, np.nan), "no observed value"),
        ("once", lambda n: np.where(np.arange(n), np.nan, 1.5), "only one observed value"),
        ("SEQN", lambda n: np.arange(n) + 93703, "like an identifier"),
        ("comment", lambda n: [f"text {i}" for i in range(n)], "identifier or free text"),
        ("age", lambda n: np.where(np.arange(n) % 9, np.arange(n) % 80, -9), "codes for a missing"),
        (
            "age",
            lambda n: np.where(np.arange(n) % 9, np.arange(n) % 80, 999),
            "codes for a missing",
        ),
        ("smokes", lambda n: np.resize([1, 2, 2, 1, 7, 9], n), "codes for a missing"),
    ],
)
def test_meaningless_columns_are_named(frame, name, values, message):
    with refused(f"'{name}'.*{message}"):
        svymi.impute(with_blanks(frame, "y").assign(**{name: values(len(frame))}), DESIGN)


def test_too_many_predictors_are_refused():
    frame = with_blanks(simulated(size=40), "y")
    frame = frame.assign(a=frame.index % 50, b=frame.index % 49)
    with refused("over 1,500 predictor columns"):
        svymi.impute(frame, DESIGN, domains=[("a", "b")])


def test_draws_fit_a_small_integer_dtype(frame):
    frame = with_blanks(
        frame.assign(y=(100 + 12 * frame["y"]).round().clip(upper=127).astype("Int8")), "y"
    )
    survey = svymi.impute(frame, DESIGN, rules={"y": Rule(method="normal")}, seed=1)
    assert survey.to_long()["y"].max() == 127
