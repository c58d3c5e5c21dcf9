"""Curves and products that nobody declared are kept where the data have them, and only there."""

import numpy as np
import pandas as pd
import pytest
from samples import NHANES, real_file, with_blanks

import svymi
from svymi import Design


def imputed_and_true(frame, hidden, groups):
    survey = svymi.impute(frame.assign(y=frame["y"].mask(hidden)), Design(), m=5, seed=1)
    imputed = np.mean([survey.completed(i)["y"] for i in range(5)], axis=0)
    both = frame.assign(imputed=imputed)[["imputed", "y"]]
    return both[hidden].groupby([group[hidden] for group in groups]).mean()


@pytest.mark.parametrize("answer", [lambda z: z, lambda z: 1.0 * (z > 1), lambda z: np.exp(z / 4)])
@pytest.mark.parametrize("mean", [lambda x, g: x**2, lambda x, g: x * (2 * g - 1)])
def test_a_curve_or_a_product_reaches_every_kind_of_answer(answer, mean):
    rng = np.random.default_rng(1)
    x, g = rng.uniform(-2, 2, 6000), rng.integers(2, size=6000)
    frame = pd.DataFrame({"x": x, "g": g, "y": answer(mean(x, g) + rng.normal(size=6000))})
    means = imputed_and_true(frame, rng.random(6000) < 0.5, [g, np.digitize(x, [-1, 1])])
    # A cell has 375 hidden rows or more, so this is about three SEs. Main effects miss by 0.8.
    assert abs(means["imputed"] - means["y"]).max() < 0.15 * frame["y"].std()


def test_terms_that_the_data_lack_cost_a_small_sample_little():
    """Against the exact posterior of the linear model, whose variance is known."""
    ratios = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(200, 5))
        y = x.sum(axis=1) + rng.normal(size=200)
        frame = pd.DataFrame(x).add_prefix("x").assign(y=np.where(np.arange(200) < 80, np.nan, y))
        survey = svymi.impute(frame, Design(), m=5, seed=seed)
        ratios += [np.mean((survey.completed(i)["y"] - y)[:80] ** 2) / 2.1 for i in range(5)]
    assert np.mean(ratios) < 1.2


def test_few_old_people_are_imputed_as_uninsured():
    """A line in age gives 5.2%."""
    people = pd.read_csv(real_file("nhanes2017_2018.csv.gz")).dropna(subset="insured")
    people["uninsured"] = 1.0 * (people["insured"].str.lower() == "no")
    weights = people["wtmec2yr"] * (people["age"] >= 65)
    hidden = with_blanks(people, "uninsured", share=0.3)
    survey = svymi.impute(hidden, NHANES, ["uninsured", "age", "sex"], m=10, seed=1)
    found = survey.mean("uninsured", where="age >= 65").params.item()
    assert found == pytest.approx(np.average(people["uninsured"], weights=weights), abs=0.008)
