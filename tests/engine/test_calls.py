"""How often an analysis is run, and what the user sees of it meanwhile."""

import io
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import DESIGN, complete, refused, with_blanks

import svymi
from svymi import parallel
from svymi.api import fitting
from svymi.data.formulas import Formula
from svymi.engine.request import Request
from svymi.estimators.families import regression
from svymi.estimators.regression import Regression

UNSTRATIFIED = svymi.Design(psu="stratum", weights="w")


def with_fay_weights(frame):
    signs = np.random.default_rng(0).choice([-1, 1], (24, 12))[frame.index // 15]
    weights = pd.DataFrame((1 + signs / 2) * frame[["w"]].to_numpy()).add_prefix("r")
    return complete(frame.join(weights), svymi.ReplicateDesign("w", r"r\d+", "fay", rho=0.5))


def test_auto_analyses_each_imputation_once(frame, monkeypatch):
    analysed, arrays = Counter(), Regression.arrays

    def counting(self, rows):
        # One further call, on the rows with nothing imputed, gives their design effect.
        analysed[rows.imputation] += len(rows.positions) == len(frame)
        return arrays(self, rows)

    monkeypatch.setattr(Regression, "arrays", counting)
    result = svymi.fit("y ~ x", with_blanks(frame, "y", share=0.7), DESIGN, seed=1)
    assert result.m > 20
    assert analysed == dict.fromkeys(range(result.m), 1)
    columns = ["estimate", "se", "df", "fmi", "deff_obs"]
    assert_allclose(
        result.to_frame()[columns], result.survey.glm("y ~ x").to_frame()[columns], rtol=1e-10
    )


def test_auto_takes_in_a_level_that_only_a_later_imputation_has(frame, monkeypatch):
    rng = np.random.default_rng(0)
    frame["group"] = frame["group"].mask((frame["sex"] == "Male") & (frame["group"] == "c"), "b")
    frames = [frame.assign(y=rng.normal(size=len(frame))) for _ in range(4)]
    frames[3].loc[frame.index[frame["sex"] == "Male"][:9], "group"] = "c"
    first, later = (
        svymi.ImputedSurvey.from_frames(each, DESIGN) for each in (frames[:2], frames * 6)
    )
    model = regression(Formula.parse("y ~ group", list(frame)), "gaussian")
    monkeypatch.setattr(fitting, "AUTO_MOST", later.m)
    fitted = fitting._with_enough_imputations(
        first._sample, Request(model, "sex"), lambda sample, more: later._sample
    )
    assert_allclose(
        fitted.estimates.pooled.analyses.estimates.mean(axis=0),
        later.glm("y ~ group", by="sex").params,
    )


def test_a_function_with_its_own_covariance_is_called_once_an_imputation(survey):
    seen = []

    def function(frame):
        seen.append(frame["y"].sum())
        return frame["y"].mean(), frame["y"].sem() ** 2

    survey.apply(function, columns="y").cov_params()
    assert seen == [survey.completed(i)["y"].sum() for i in range(survey.m)]


def weighted_mean(calls):
    def function(frame, weights):
        calls.append((frame["y"].sum(), *weights))
        return np.average(frame["y"], weights=weights)

    return function


def test_a_weighted_function_is_called_only_for_its_estimate_and_its_variance(survey, frame):
    calls = []
    survey.apply(weighted_mean(calls), columns="y").cov_params()
    # The jackknife scales each of the 8 strata, and drops each of the 24 PSUs.
    assert len(calls) == len(set(calls)) == survey.m * (1 + 8 + 24)
    calls.clear()
    with_fay_weights(frame).apply(weighted_mean(calls))
    assert len(calls) == len(set(calls)) == 1 + 12


@pytest.mark.parametrize(
    "survey_of", [complete, with_fay_weights, lambda frame: complete(frame, UNSTRATIFIED)]
)
def test_only_a_function_that_ignores_its_weights_is_refused(frame, survey_of):
    survey = survey_of(frame)
    with refused("does not change with the weights"):
        survey.apply(lambda frame, weights: frame["y"].mean(), by="sex")

    def median(frame, weights):
        return np.quantile(frame["y"], 0.5, weights=weights, method="inverted_cdf")

    assert survey.apply(median).params.item() == survey.quantile("y").params.item()


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("analyse", "least_steps"),
    [
        (lambda survey, frame: survey.glm("y ~ x + sex", strict=False), 5),
        (lambda survey, frame: survey.mean(["y", "x"], by="sex"), 4),
        (lambda survey, frame: complete(frame).glm("y ~ x", by="stratum"), 8),
        (lambda survey, frame: with_fay_weights(frame).glm("group ~ x", "multinomial"), 12),
        (lambda survey, frame: complete(frame).apply(weighted_mean([])), 32),
    ],
    ids=["imputations", "columns", "domains", "replicates", "jackknife"],
)
def test_one_bar_with_a_time_estimate_runs_from_start_to_end(
    survey, frame, analyse, least_steps, monkeypatch
):
    terminal, positions, update = Terminal(), [0], parallel.tqdm.update

    def showing_every_step(bar, step=1):
        bar.mininterval = bar.miniters = 0
        update(bar, step)
        positions.append(bar.n / bar.total)

    monkeypatch.setattr("sys.stderr", terminal)
    monkeypatch.setattr(parallel, "SECONDS_BEFORE_A_BAR", 0)
    monkeypatch.setattr(parallel.tqdm, "update", showing_every_step)
    analyse(survey, frame)
    steps = np.array([later - earlier for earlier, later in pairwise(positions)])
    assert (steps >= 0).all() and (steps > 1e-9).sum() >= least_steps
    assert positions[-1] == pytest.approx(1)
    assert "Estimating" in terminal.getvalue() and "<00:0" in terminal.getvalue()
