"""The statistics of a paper, on three given imputations, against tests/reference/manuscript.R."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import DESIGN, ROOT, complete

import svymi

REFERENCE = ROOT / "tests" / "reference"
R = json.loads((REFERENCE / "manuscript.json").read_text())
OUTCOMES = {
    "linear": ("y", "gaussian"),
    "logistic": ("sick", "binomial"),
    "cox": ("Surv(y, sick)", None),
    "negative_binomial": ("I(visits**2)", "negative_binomial"),
    "ordinal": ("age", "ordinal"),
    "multinomial": ("age", "multinomial"),
}
every_regression = pytest.mark.parametrize("kind", OUTCOMES)


@cache
def data_sets():
    long = pd.read_csv(REFERENCE / "simulated.csv")
    long["group"] = pd.Categorical(long["group"], ordered=True)
    long["age"] = pd.Categorical(long["age"], ["young", "middle", "old"], ordered=True)
    parts = long.groupby("imputation")
    return [part.drop(columns="imputation").reset_index(drop=True) for _, part in parts]


@cache
def given():
    observed, *completed = data_sets()
    return svymi.ImputedSurvey.from_frames(completed, DESIGN, observed=observed)


@cache
def model(kind, right="group + x"):
    outcome, family = OUTCOMES[kind]
    formula = f"{outcome} ~ {right}"
    return given().glm(formula, family) if family else given().cox(formula)


def agree(found, expected):
    if isinstance(expected, dict):
        for name, values in expected.items():
            agree(found[name], values)
    else:
        assert_allclose(np.ravel(found), np.ravel(expected), rtol=1e-6, atol=1e-6)


@every_regression
def test_a_regression_table(kind):
    expected, numbers = (
        R["regressions"][kind],
        svymi.regression_table(model(kind), "group").to_frame(),
    )
    level = numbers.index.get_level_values("level")
    agree(numbers[level.isin(["b", "c"])], expected["levels"])
    agree(numbers.loc[level == "p for trend", "p_value"], expected["trend"]["p_value"])
    if kind != "multinomial":
        agree(numbers.loc[level == "", "p_value"], expected["p_joint"])


@every_regression
def test_a_trend(kind):
    found = model(kind).trend("group").to_frame()
    agree(found[found.index.str.endswith("group")], R["regressions"][kind]["trend"])


@every_regression
def test_subgroups_of_an_imputed_column(kind):
    expected = R["regressions"][kind]
    found = model(kind, "x + rare + group").subgroups("x", by="group").to_frame()
    for level, own in zip("abc", expected["subgroups"], strict=True):
        agree(found.xs(level, level="level"), own)
    if "p_interaction" in expected:
        agree(found["p_interaction"].iloc[0], expected["p_interaction"])


@every_regression
def test_a_dose_response_curve(kind):
    expected = R["regressions"][kind]
    curve = model(kind).dose_response("x", [1.5, 2.5, 3.5, 4.5], reference=2, at=[1.2, 3, 4.8])
    agree(curve.to_frame(), expected["curve"])
    agree([curve.p_overall, curve.p_nonlinear], [expected["p_overall"], expected["p_nonlinear"]])


@every_regression
def test_predictions(kind):
    new = pd.DataFrame({"group": ["a", "b"], "x": [2, 4]})
    agree(model(kind).predict(new), R["regressions"][kind]["predict"])


def test_margins_over_two_columns_and_their_ratios():
    risks = given().margins("sick ~ group * rare + x", ["group", "rare"], "binomial")
    agree(risks.to_frame(), R["margins"])
    agree(risks.ratios("a").to_frame(), R["risk_ratios"])


def test_margins_of_a_multinomial_model():
    chances = given().margins("group ~ rare + x", "rare", "multinomial")
    agree(chances.to_frame(), R["multinomial_margins"])


def test_table_one():
    expected = R["table_one"]
    numbers = given().table_one(["y", "group"], by="sick", medians="x").to_frame()
    y, group, x = (numbers.loc[name].drop("Overall", level=0) for name in ("y", "group", "x"))
    agree(y, {"estimate": expected["mean"], "variance": expected["variance"]})
    agree(group, {"estimate": expected["share"], "count": expected["count"]})
    agree(x["estimate"], expected["quartiles"])
    agree([y["smd"].iloc[0], group["smd"].iloc[0]], [expected["smd_mean"], expected["smd_levels"]])


@pytest.mark.parametrize(("place", "by"), [(0, "sick"), (1, "group")])
def test_the_tests_of_table_one(place, by):
    p = given().table_one("y", by=by, medians="visits").to_frame()["p_value"]
    agree(p["y"].iloc[0], R["table_one"]["p_mean"][place])
    agree(p["visits"].iloc[0], R["table_one"]["p_rank"][place])


def test_without_ties_the_rank_statistic_is_svyranktests():
    first = data_sets()[1]
    table = complete(first.assign(y=first["y"] + first["id"] / 1e7)).table_one(
        "y", by="sick", medians="y"
    )
    agree(table.to_frame()["p_value"].iloc[0], R["table_one"]["p_svyranktest"])


def test_rates():
    population = {"a": 900, "b": 1500, "c": 2000}
    agree(given().total("group").per(population).to_frame(), R["rates"])
    table = given().count_table("group", {"group": population}).to_frame()
    agree(table.xs(("group", "rate"), level=[0, 1]), R["rates"])
    agree(given().count(by="group").per(population).params, R["rates"]["estimate"])
