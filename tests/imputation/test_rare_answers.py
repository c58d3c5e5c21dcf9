"""Answers that too few people gave to estimate a coefficient for every predictor."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import ndtr

import svymi
from svymi import Design
from svymi.imputation.models.outline import _splits

SIZE, PREDICTORS = 3000, 90


@cache
def rare():
    """About 2% say yes, which depends on the first predictor alone. Half did not answer."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(SIZE, PREDICTORS))).add_prefix("x")
    frame["x1"] = np.exp(frame["x1"])
    chances = ndtr(-2.6 + 0.8 * frame["x0"])
    frame["yes"] = (rng.random(SIZE) < chances).astype(float).mask(np.arange(SIZE) % 2 == 0)
    return frame, svymi.impute(frame, Design(), m=20, seed=1)


def imputed_rows():
    frame, survey = rare()
    return pd.concat(survey.completed(i)[frame["yes"].isna()] for i in range(survey.m))


def test_many_idle_predictors_do_not_make_a_rare_answer_commoner():
    # With a weak prior on every coefficient, it is imputed a third more often.
    assert 0.8 < imputed_rows()["yes"].mean() / rare()[0]["yes"].mean() < 1.25


def test_a_strong_predictor_of_a_rare_answer_keeps_its_effect():
    observed, imputed = (rows.query("yes == 1")["x0"] for rows in (rare()[0], imputed_rows()))
    assert abs(imputed.mean() - observed.mean()) < 3 * observed.sem()


def test_an_analysis_of_a_shrunken_effect_gets_its_own_imputations(tmp_path):
    survey = rare()[1]
    survey.save(tmp_path / "rare.svymi")
    for each in (survey, svymi.load(tmp_path / "rare.svymi")):
        result = each.glm("yes ~ x2", "binomial")
        assert "yes was imputed with a shrunken effect of 'x2'" in " ".join(str(result).split())
    assert "Redrawn" not in str(survey.mean("yes"))


def test_a_declared_effect_is_not_shrunk():
    formula, frame = "yes ~ x1 + x2", rare()[0]
    survey = svymi.impute(frame, Design(), analyses=[formula], m=2, seed=1)
    assert "Redrawn" not in str(survey.glm(formula, "binomial"))


def test_the_first_step_parts_the_commonest_answer_from_all_the_rare_ones():
    """As "never" is from the frequencies of drug use, however extreme the highest is."""
    means, sizes = np.array([[0.0], [1], [2], [3], [12]]), np.array([9000.0, 70, 60, 10, 40])
    leaves = []
    first, middle, end = next(iter(list(_splits(np.arange(5), means, sizes, leaves))))
    assert [0] in (leaves[first:middle], leaves[middle:end])
