"""Clusters with no answers are imputed like the clusters that resemble them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import DESIGN, with_blanks

import svymi
from svymi import Design


def impute_even_clusters(psu, y, m=10):
    """The rows of the even clusters, which were hidden, in each imputation."""
    frame = pd.DataFrame({"psu": psu, "y": pd.Series(y).mask(psu % 2 == 0)})
    survey = svymi.impute(frame, Design(psu="psu"), m=m, seed=1)
    return survey.to_long().query("`.imp` > 0 and psu % 2 == 0")


def test_large_clusters_are_imputed_like_the_other_large_ones():
    rng, sizes = np.random.default_rng(1), np.repeat([4, 40], 100)
    psu = np.repeat(np.arange(200), sizes)
    y = 2 * (sizes[psu] == 40) + 0.3 * rng.normal(size=200)[psu] + rng.normal(size=len(psu))
    imputed = impute_even_clusters(psu, y)
    means = imputed.groupby(imputed["psu"] >= 100)["y"].mean()
    # Three SEs of a mean of 50 small clusters.
    assert_allclose(means, [0, 2], atol=0.25)


def test_a_cluster_that_is_high_at_one_step_of_a_scale_is_high_at_the_next():
    rng, psu = np.random.default_rng(1), np.repeat(np.arange(400), 30)
    latent = rng.normal(size=400)[psu] + rng.normal(size=len(psu))
    y = pd.cut(latent, [-np.inf, -0.5, 0.5, 1.5, np.inf], labels=list("abcd"))
    imputed = impute_even_clusters(psu, y)
    top, bottom = ((imputed["y"] == level).to_numpy().reshape(-1, 30).mean(1) for level in "da")
    seen_top, seen_bottom = ((y[psu % 2 == 1] == level).reshape(-1, 30).mean(1) for level in "da")
    # Independent steps give 0.10 where 0.12 is seen.
    assert top.mean() == pytest.approx(seen_top.mean(), abs=0.025)
    assert np.corrcoef(top, bottom)[0, 1] == pytest.approx(
        np.corrcoef(seen_top, seen_bottom)[0, 1], abs=0.1
    )


def test_clusters_where_more_people_spend_also_spend_more():
    rng, psu = np.random.default_rng(1), np.repeat(np.arange(200), 30)
    effect = rng.normal(size=200)[psu]
    amount = np.exp(3 + 0.5 * (effect + rng.normal(size=len(psu)))).round(1)
    imputed = impute_even_clusters(psu, amount * (effect + rng.normal(size=len(psu)) > 0))
    clusters = imputed.assign(spends=imputed["y"] > 0, y=np.log(imputed["y"].replace(0, np.nan)))
    means = clusters.groupby([".imp", "psu"])[["spends", "y"]].mean()
    assert means["spends"].corr(means["y"]) > 0.6


def test_token_weights_are_harmless(frame):
    frame = with_blanks(frame.assign(w=frame["w"].mask(frame["stratum"] == 0, 1e-60)), "y")
    completed = svymi.impute(frame, DESIGN, ["y", "x"], m=2, seed=1).completed(0)
    assert completed["y"].abs().max() < 8 and completed["y"].notna().all()


@pytest.mark.parametrize("share", [0.5, 0.85, 0.97])
def test_chains_start_near_the_clusters_true_variance(share):
    """They would take a hundred sweeps to come back from afar, and would all agree meanwhile."""
    rng, unit = np.random.default_rng(1), np.repeat(np.arange(600), 25)
    latent = 0.7 * (rng.normal(size=600)[unit] + rng.normal(size=150)[unit // 4])
    latent += rng.normal(size=len(unit))
    yes = pd.Series(latent < np.quantile(latent, share)).mask(rng.random(len(unit)) < 0.2)
    frame = pd.DataFrame({"psu": unit // 4, "doctor": unit, "yes": yes})
    survey = svymi.impute(frame, Design(psu="psu"), clusters="doctor", m=2, seed=1)
    correlations = survey.diagnostics().loc["yes", ["icc_psu", "icc_doctor"]]
    assert correlations.sum() == pytest.approx(0.98 / 1.98, abs=0.08)
