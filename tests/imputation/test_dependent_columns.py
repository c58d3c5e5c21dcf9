"""Columns that are constant in a cluster, that repeat each other, or that bound each other."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import DESIGN, real_file, refused, simulated, with_blanks

import svymi
from svymi import Design, Rule


def imputations(survey):
    return survey.to_long().query("`.imp` > 0")


def households(rng):
    """100 of 6, in which 40% do not give their income."""
    home = np.repeat(np.arange(100), 6)
    income = rng.normal(50, 10, 100)
    y = 0.1 * income[home] + 0.5 * rng.normal(size=100)[home] + rng.normal(size=600)
    answers = np.where(rng.random(100) < 0.4, np.nan, income)
    return pd.DataFrame({"home": home, "income": answers[home], "y": y})


def test_a_households_answer_is_imputed_once_and_keeps_its_slope():
    """Row by row, the slope is 0.083 and the intervals cover 80% of the time."""
    results = [
        svymi.fit(
            "y ~ income", households(np.random.default_rng(n)), Design(psu="home"), m=10, seed=n
        )
        for n in range(16)
    ]
    table = pd.DataFrame([result.to_frame().loc["income"] for result in results])
    assert abs(table["estimate"].mean() - 0.1) < 3 * table["estimate"].sem() < 0.015
    assert ((table["ci_low"] < 0.1) & (table["ci_high"] > 0.1)).sum() >= 13
    assert (imputations(results[0].survey).groupby([".imp", "home"])["income"].nunique() == 1).all()
    assert results[0].survey.diagnostics().loc["income", "one_value_per"] == "PSU"


def test_a_member_who_left_the_households_answer_blank_gets_it():
    frame = households(np.random.default_rng(1)).dropna()
    completed = svymi.impute(with_blanks(frame, "income"), Design(psu="home"), m=2, seed=1)
    assert completed.completed(0)["income"].equals(frame["income"])


def test_each_nhis_family_gets_one_income():
    people = pd.read_csv(real_file("nhis2017_persons.csv.gz")).query("pstrat < 106 and wtfa > 0")
    design, columns = Design(strata="pstrat", psu="ppsu", weights="wtfa"), ["fam_income", "age"]
    survey = svymi.impute(people, design, columns, clusters=["household", "family"], m=2, seed=1)
    assert people["fam_income"].isna().mean() > 0.05
    assert (survey.completed(1).groupby("family")["fam_income"].nunique() == 1).all()


@pytest.mark.parametrize("decimals", [12, 1])
def test_a_copy_in_other_units_does_not_hold_a_column_back(decimals):
    rng = np.random.default_rng(1)
    x = rng.normal(size=2000)
    mg = np.where(rng.logistic(size=2000) < 2 * x, np.nan, 100 + 20 * x + rng.normal(0, 10, 2000))
    frame = pd.DataFrame({"x": x, "mg": mg, "mmol": (mg / 18).round(decimals)})
    alone, both = (svymi.impute(frame, Design(), names, seed=1) for names in (["x", "mg"], None))
    expected, found = alone.mean("mg"), both.mean("mg")
    # Three Monte Carlo errors of the difference.
    assert found.params.item() == pytest.approx(expected.params.item(), abs=0.35)
    assert found.bse.item() == pytest.approx(expected.bse.item(), rel=0.25)
    assert_allclose(imputations(both)["mmol"], imputations(both)["mg"] / 18, atol=0.2)
    assert both.diagnostics()["thin"].max() <= 10


@pytest.fixture(scope="module")
def children():
    """Simulated growth, which stops at 17. Height, weight and BMI are missing together."""
    rng = np.random.default_rng(1)
    age = rng.uniform(0, 21, 750)
    height = (50 + 134 * (age.clip(max=17) / 17) ** 0.65) * rng.normal(1, 0.04, 750)
    bmi = (16 + 0.015 * age**2) * rng.lognormal(0, 0.1, 750)
    frame = pd.DataFrame({"height": height, "weight": bmi * (height / 100) ** 2, "bmi": bmi})
    return frame.mask(np.tile(rng.random((750, 1)) < 0.3, 3)).assign(age=age)


@pytest.mark.parametrize("columns", [["age", "height", "weight"], None])
def test_heights_follow_the_growth_curve(children, columns):
    found = imputations(svymi.impute(children, Design(), columns, m=10, seed=1))
    assert found.query("age >= 18")["height"].mean() == pytest.approx(184, abs=2)
    assert found["height"].max() < 220 and found.query("age >= 11")["height"].min() > 120


def test_a_computed_column_holds_in_every_imputation(children):
    # Some rows give the BMI and one of its two inputs, which fixes the other.
    frame = with_blanks(children, "height", "weight", "bmi", share=0.1)
    rules = {"bmi": Rule(equals="weight / (height / 100)**2")}
    found = imputations(svymi.impute(frame, Design(), rules=rules, m=3, seed=1))
    assert_allclose(found["bmi"], found["weight"] / (found["height"] / 100) ** 2, rtol=1e-3)


def test_a_formula_that_the_answers_contradict_is_refused(children):
    with refused("'bmi' differs from"):
        svymi.impute(children, Design(), rules={"bmi": Rule(equals="weight / height**2")})


def test_a_bound_that_is_another_column_holds_whichever_is_missing():
    frame = simulated()
    frame["hdl"] = 50 + 8 * frame["y"]
    frame["cholesterol"] = frame["hdl"] + np.random.default_rng(1).exponential(10, len(frame))
    frame = with_blanks(frame[["stratum", "psu", "w", "hdl", "cholesterol"]], "hdl", "cholesterol")
    free, bounded = (
        imputations(svymi.impute(frame, DESIGN, rules=rules, m=5, seed=1))
        for rules in (None, {"hdl": Rule(bounds=(0, "cholesterol"))})
    )
    assert (free["hdl"] > free["cholesterol"]).any()
    assert (bounded["hdl"] <= bounded["cholesterol"]).all()
