"""A curve that one sample is too small to show still biases a mean over many, unless it is held."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import svymi

ROWS, SAMPLES = 200, 120


def curve_in_the_weight(rng):
    log_weight = (0.85 * rng.normal(size=ROWS)).clip(max=2.5)
    y = 0.5 * log_weight + rng.normal(size=ROWS)
    return pd.DataFrame({"w": np.exp(log_weight), "y": y}), expit(-0.5 + 1.2 * log_weight)


def top_coded(rng):
    x = rng.normal(size=ROWS)
    y = np.exp(x + 0.5 * rng.normal(size=ROWS)).clip(max=2.5)
    return pd.DataFrame({"w": 1.0, "x": x, "y": y}), expit(-0.5 + 1.2 * x)


@pytest.mark.parametrize("draw", [curve_in_the_weight, top_coded])
def test_the_mean_is_that_of_the_complete_data(draw):
    shifts = []
    for seed in range(SAMPLES):
        frame, chances = draw(rng := np.random.default_rng(seed))
        hidden = frame.assign(y=frame["y"].mask(rng.random(ROWS) < chances))
        survey = svymi.impute(hidden, svymi.Design(weights="w"), m=10, seed=rng)
        shifts.append(survey.mean("y").params.iloc[0] - np.average(frame["y"], weights=frame["w"]))
    assert abs(np.mean(shifts)) < 3 * np.std(shifts) / np.sqrt(SAMPLES)
