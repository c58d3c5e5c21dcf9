import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from samples import DESIGN, complete, refused, simulated, with_blanks

import svymi
from svymi.imputation.mixed.hierarchy import Hierarchy
from svymi.information.kim import WorkingModel

UNPLANNED = {"rules": {"y": svymi.Rule(predictors=[])}, "strict": False}


def dense_covariance(hierarchy, ratios):
    groups = hierarchy.groups()
    shared = sum(r * (g[:, None] == g) for r, g in zip(ratios, groups, strict=True))
    return np.eye(len(shared)) + shared


@given(st.integers(0, 1000))
def test_nested_sums_equal_the_dense_matrices(seed):
    rng, n = np.random.default_rng(seed), 40
    hierarchy = Hierarchy.build({name: rng.integers(3, size=n) for name in "ab"}, n)
    x, alpha = np.column_stack([np.ones(n), rng.normal(size=n)]), rng.random(n)
    seen, ratios = np.arange(n) % 3 > 0, rng.exponential(size=2)
    model = WorkingModel(hierarchy, x, np.zeros(2), seen, rng.normal(size=n), ratios)

    v = dense_covariance(hierarchy, ratios)
    inverse = np.linalg.inv(v[seen][:, seen])
    to_beta = np.linalg.solve(x[seen].T @ inverse @ x[seen], x[seen].T @ inverse)
    predict = x[~seen] @ to_beta + v[~seen][:, seen] @ inverse @ (
        np.eye(seen.sum()) - x[seen] @ to_beta
    )
    unexplained = np.diag(v - v[:, seen] @ inverse @ v[seen])[~seen]
    assert_allclose(model.predictive_variances()[~seen], model.residual_variance * unexplained)
    transfer = model.transfer(alpha)
    assert_allclose(transfer[seen], predict.T @ alpha[~seen], atol=1e-9)
    assert model.covariance(alpha, transfer) == pytest.approx(
        model.residual_variance * alpha @ v @ transfer
    )


@given(st.integers(0, 1000))
def test_the_between_variance_is_the_posterior_variance_under_the_priors(seed):
    rng, n = np.random.default_rng(seed), 40
    hierarchy = Hierarchy.build({name: rng.integers(3, size=n) for name in "ab"}, n)
    seen, alpha = np.arange(n) % 3 > 0, rng.random(n)
    # Only the prior says anything about the last predictor, which no observed row has.
    x = np.column_stack([np.ones(n), rng.normal(size=n), rng.normal(size=n) * ~seen])
    y, prior_sd = np.where(seen, rng.normal(size=n), np.nan), np.array([1000, 0.1, 0.25])
    model = WorkingModel.fit(hierarchy, x, prior_sd, y)

    v = dense_covariance(hierarchy, model.ratios) + (x * prior_sd**2) @ x.T
    posterior = (v - v[:, seen] @ np.linalg.solve(v[seen][:, seen], v[seen]))[~seen][:, ~seen]
    assert model.between_variance(model.transfer(alpha)) == pytest.approx(
        model.residual_variance * alpha[~seen] @ posterior @ alpha[~seen], rel=1e-5
    )


def test_an_unplanned_domain_is_flagged_with_its_remedy():
    frame = with_blanks(simulated(strata=15), "y", share=0.4)
    unplanned = svymi.impute(frame, DESIGN, ["y"], strict=False, m=2, seed=1).variance_bias(
        "y", by="group"
    )
    assert (unplanned["ratio"] > 1.2).all()
    assert_allclose(unplanned["ratio_with_remedy"], 1, atol=0.05)
    assert unplanned["remedy"].str.contains("domains=['group']", regex=False).all()

    planned = svymi.impute(frame, DESIGN, ["y"], domains="group", m=2, seed=1).variance_bias(
        "y", by="group"
    )
    assert_allclose(planned["ratio"], 1, atol=0.05)
    assert (planned["remedy"] == "").all()


def test_variance_bias_is_indexed_like_the_estimator(survey):
    assert survey.variance_bias("sick", by="sex").index.equals(
        survey.proportion("sick", by="sex").params.index
    )
    total, mean = (
        survey.variance_bias("y", statistic=s)["true_variance"].item() for s in ("total", "mean")
    )
    assert total / mean == pytest.approx(survey.completed(0)["w"].sum() ** 2, rel=0.1)
    with refused("Nothing in 'x' was imputed"):
        survey.variance_bias("x")


def test_the_bootstrap_gives_the_design_variance_of_a_complete_column(frame):
    options = {"auxiliary": "y", "m": 2, "seed": 1, "variance": "bootstrap", "resamples": 200}
    result = svymi.fit("x ~ 1", with_blanks(frame, "y"), DESIGN, **options)
    # 200 resamples give an SE to within 5%, as one standard error.
    assert result.bse["x"] == pytest.approx(complete(frame).mean("x").bse["x"], rel=0.15)
    assert "Rao-Wu" in str(result)


def test_the_bootstrap_removes_the_excess_of_an_unplanned_domain():
    frame = with_blanks(simulated(strata=15), "y", share=0.6)
    rubin, bootstrap = (
        svymi.fit(
            "y ~ 1", frame, DESIGN, by="group", m=40, seed=1, variance=v, resamples=100, **UNPLANNED
        )
        for v in ("rubin", "bootstrap")
    )
    assert bootstrap.params.equals(rubin.params)
    assert bootstrap.t_test([1, -1, 0]).bse.item() < 0.75 * rubin.t_test([1, -1, 0]).bse.item()


def test_a_resample_that_misses_the_universe_gives_a_note(frame):
    options = {"where": "stratum < 2 & psu == 1", "variance": "bootstrap", "resamples": 40}
    row = (
        svymi.fit("y ~ 1", with_blanks(frame, "y"), DESIGN, m=2, seed=1, **options)
        .to_frame()
        .iloc[0]
    )
    assert np.isnan(row["se"]) and "a resample has no estimate" in row["note"]
