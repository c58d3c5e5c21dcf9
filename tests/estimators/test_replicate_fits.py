"""Solving all replicates together must give what a fit to each of them gives."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from samples import complete
from scipy.special import expit
from statsmodels.genmod import families

from svymi import ReplicateDesign
from svymi.design import replicate
from svymi.estimators import replicate_fits, scoring
from svymi.estimators.glm import glm

MODELS = [
    (families.Gaussian(), lambda rng, eta: rng.normal(1e4 * eta, 1e4)),
    (families.Binomial(), lambda rng, eta: rng.binomial(1, expit(eta))),
    (families.Binomial(families.links.CLogLog()), lambda rng, eta: rng.binomial(1, expit(eta))),
    (families.Binomial(families.links.Log()), lambda rng, eta: rng.binomial(1, expit(eta) / 2)),
    (families.Poisson(), lambda rng, eta: rng.poisson(np.exp(eta))),
    (families.Gamma(families.links.Log()), lambda rng, eta: rng.gamma(2, np.exp(eta))),
]


def simulated_model(rng, size, draw):
    matrix = np.column_stack([np.ones(size), rng.normal(size=size), rng.random(size) < 0.1])
    return draw(rng, matrix @ [-0.5, 0.5, 0.3]).astype(float), matrix, rng.normal(0, 0.05, size)


@given(st.sampled_from(MODELS), st.sampled_from([40, 150, 2000]), st.integers(0, 10_000))
def test_a_solved_replicate_equals_its_own_fit(model, size, seed):
    (family, draw), rng = model, np.random.default_rng(seed)
    arrays, weights = simulated_model(rng, size, draw), rng.uniform(1, 9, size)
    fit = glm(*arrays, weights, family)
    if fit is None or fit.replicate is None:
        return
    sets = weights[:, None] * rng.poisson(1, (size, 5))
    together = fit.replicate(sets)
    solved = ~np.isnan(together).any(axis=1)
    assert solved.all() or size < 2000
    for found, own in zip(together[solved], sets.T[solved], strict=True):
        expected = glm(*arrays, own, family).estimate().values
        known = ~np.isnan(fit.estimate().values)
        assert_allclose(found[known], expected[known], atol=1e-6 * np.abs(expected[known]).max())


def jackknifed(frame):
    unit = frame.index.to_numpy() // 15
    kept = (unit[:, None] != np.arange(24)) * 24 / 23
    weights = pd.DataFrame(kept * frame[["w"]].to_numpy()).add_prefix("r")
    return complete(frame.join(weights), ReplicateDesign("w", r"r\d+", "jk1"))


@pytest.mark.parametrize("lost", ["its rows", "its events"])
def test_a_coefficient_that_one_replicate_loses_has_no_standard_error(frame, lost):
    frame["exposed"] = frame.index < (15 if lost == "its rows" else 90)
    frame.loc[15:89, "sick"] = "No"
    survey = jackknifed(frame)
    table = survey.glm("sick ~ exposed + x", "binomial").to_frame()
    assert table["estimate"].notna().all()
    assert table["se"].isna().tolist() == [False, True, False]
    assert "left out" in table["note"].iloc[1]
    assert survey.margins("sick ~ exposed + x", "exposed", "binomial").bse.isna().tolist() == [
        False,
        True,
    ]


def test_a_repeated_predictor_leaves_the_other_standard_errors_alone(frame):
    survey = jackknifed(frame.assign(twin=2 * frame["x"]))
    plain, repeated = (survey.glm(f"sick ~ sex + {x}", "binomial") for x in ("x", "x + twin"))
    assert_allclose(repeated.bse, [*plain.bse[:2], np.nan, np.nan], rtol=1e-6)


def test_replicates_taken_a_few_at_a_time_give_the_same_result(frame, monkeypatch):
    survey = jackknifed(frame)
    whole = survey.margins("sick ~ sex + x", "sex", "binomial").cov_params()
    monkeypatch.setattr(replicate, "CELLS_AT_ONCE", 5000)
    monkeypatch.setattr(replicate_fits, "MOST_CELLS_OF_INFORMATION", 40)
    assert_allclose(survey.margins("sick ~ sex + x", "sex", "binomial").cov_params(), whole)


@pytest.mark.parametrize("origin", [0, 100, 1e6])
@pytest.mark.parametrize("model", MODELS)
def test_a_start_from_a_part_of_the_file_does_not_change_the_fit(model, origin, monkeypatch):
    (family, draw), rng = model, np.random.default_rng(0)
    outcome, matrix, offset = simulated_model(rng, 6000, draw)
    matrix[:, 1] += origin
    arguments = outcome, matrix, offset, rng.uniform(1, 9, 6000), family
    plain = glm(*arguments).estimate()
    monkeypatch.setattr(scoring, "PILOT_FROM_ROWS", 5000)
    piloted = glm(*arguments).estimate()
    assert_allclose(piloted.values, plain.values, rtol=1e-6)
    assert_allclose(piloted.influence.std(axis=0), plain.influence.std(axis=0), rtol=1e-6)
