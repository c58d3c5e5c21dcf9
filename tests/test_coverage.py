"""A short, seeded benchmarks/coverage.py. Bounds are three Monte Carlo standard errors."""

import numpy as np
import pandas as pd
import pytest

import svymi


def simulate(samples, draw, formula, design, term, truth, **options):
    rows = [
        svymi.fit(formula, draw(np.random.default_rng([1, n])), design, m=20, seed=n, **options)
        .to_frame()
        .loc[term]
        for n in range(samples)
    ]
    results = pd.DataFrame(rows)
    covered = ((results["ci_low"] <= truth) & (truth <= results["ci_high"])).mean()
    assert covered >= 0.95 - 3 * np.sqrt(0.95 * 0.05 / samples)
    assert abs(results["estimate"].mean() - truth) <= 3 * results["estimate"].sem()
    return results


@pytest.mark.parametrize("correlation", [0, 0.05, 0.3])
def test_hes_model(correlation):
    def draw(rng):
        y = np.sqrt(correlation) * rng.normal(size=(60, 1))
        y = y + np.sqrt(1 - correlation) * rng.normal(size=(60, 50))
        y[:, 35:] = np.nan
        return pd.DataFrame({"psu": np.repeat(range(60), 50), "y": y.ravel()})

    results = simulate(60, draw, "y ~ 1", svymi.Design(psu="psu"), "y", 0)
    exact = svymi.he_fmi(0.3, 1 + 49 * correlation, "completed", cluster_size=50)
    assert results["fmi"].mean() == pytest.approx(exact, rel=0.2)
    true_variance = (correlation + (1 - correlation) / 35) / 60
    assert 0.85 <= (results["se"] ** 2).mean() / true_variance <= 1.25


def test_one_binary_predictor_so_that_predictions_tie():
    def draw(rng):
        x = rng.integers(2, size=300)
        return pd.DataFrame(
            {
                "x": x,
                "y": np.where(rng.random(300) < 0.2 + 0.4 * x, np.nan, x + rng.normal(size=300)),
            }
        )

    simulate(150, draw, "y ~ 1", svymi.Design(), "y", 0.5, auxiliary="x")


def test_three_levels_with_60_percent_missing():
    def draw(rng):
        answers = pd.Series(rng.choice(["a", "b", "c"], 300, p=[0.5, 0.3, 0.2]))
        return pd.DataFrame({"y": answers.mask(rng.random(300) < 0.6)})

    results = simulate(80, draw, "y ~ 1", svymi.Design(), "b", 0.3)
    assert results["fmi"].mean() == pytest.approx(0.6, abs=0.05)
