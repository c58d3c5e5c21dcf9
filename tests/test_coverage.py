"""A short, seeded benchmarks/coverage.py. Bounds are three Monte Carlo standard errors.

So few samples say little about coverage, so the variance is held against its exact value.
"""

import numpy as np
import pandas as pd
import pytest

import svymi


def simulate(samples, draw, design, term, truth, variance, **options):
    rows = [
        svymi.fit("y ~ 1", draw(np.random.default_rng([1, n])), design, m=20, seed=n, **options)
        .to_frame()
        .loc[term]
        for n in range(samples)
    ]
    results = pd.DataFrame(rows)
    assert abs(results["estimate"].mean() - truth) <= 3 * np.sqrt(variance / samples)
    ratios = results["se"] ** 2 / (variance + results["between"] / 20)
    # The priors of the clusters' variance may add a few percent.
    assert 1 - 3 * ratios.sem() <= ratios.mean() <= 1.05 + 3 * ratios.sem() < 1.2
    return results


@pytest.mark.parametrize("correlation", [0, 0.05, 0.3])
def test_hes_model(correlation):
    def draw(rng):
        y = np.sqrt(correlation) * rng.normal(size=(60, 1))
        y = y + np.sqrt(1 - correlation) * rng.normal(size=(60, 50))
        y[:, 35:] = np.nan
        return pd.DataFrame({"psu": np.repeat(range(60), 50), "y": y.ravel()})

    variance = (correlation + (1 - correlation) / 35) / 60
    results = simulate(40, draw, svymi.Design(psu="psu"), "y", 0, variance)
    exact = svymi.he_fmi(0.3, 1 + 49 * correlation, "completed", cluster_size=50)
    assert results["fmi"].mean() == pytest.approx(exact, rel=0.2)


def test_one_binary_predictor_so_that_predictions_tie():
    def draw(rng):
        x = rng.integers(2, size=300)
        return pd.DataFrame(
            {
                "x": x,
                "y": np.where(rng.random(300) < 0.2 + 0.4 * x, np.nan, x + rng.normal(size=300)),
            }
        )

    # That of the mean of x, and half of each group's share over its rate of response.
    variance = (0.25 + 0.5 / 0.8 + 0.5 / 0.4) / 300
    simulate(40, draw, svymi.Design(), "y", 0.5, variance, auxiliary="x")


def test_three_levels_with_60_percent_missing():
    def draw(rng):
        answers = pd.Series(rng.choice(["a", "b", "c"], 300, p=[0.5, 0.3, 0.2]))
        return pd.DataFrame({"y": answers.mask(rng.random(300) < 0.6)})

    results = simulate(50, draw, svymi.Design(), "b", 0.3, 0.3 * 0.7 / (0.4 * 300))
    assert results["fmi"].mean() == pytest.approx(0.6, abs=0.05)
