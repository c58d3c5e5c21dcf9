"""A long tail goes on past the last observed value. A top code or a scale does not."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import ndtr

import svymi
from svymi import Design, Rule
from svymi.imputation.models.limits import Limits
from svymi.imputation.models.scale import FreeScale

UNLIMITED = Limits(-np.inf, np.inf, None)


def lognormal(size=400):
    return stats.lognorm(0.6).ppf((np.arange(size) + 0.5) / size)


def imputed_far_out(y, **options):
    """Imputations for rows whose predictor lies beyond that of every observed row."""
    rng, size = np.random.default_rng(1), len(y)
    x = stats.norm.ppf(stats.rankdata(y) / (size + 1)) + 0.5 * rng.normal(size=size)
    frame = pd.DataFrame({"x": [*x, *[x.max() + 1] * 50], "y": [*y, *[np.nan] * 50]})
    return svymi.impute(frame, Design(), m=4, seed=1, **options).to_long().query("`.imp` > 0")["y"]


@pytest.mark.parametrize("truth", [stats.lognorm(0.6), stats.norm(), stats.lognorm(1, loc=-40)])
def test_a_tail_continues_a_normal_or_lognormal_curve(truth):
    observed = truth.ppf((np.arange(1000) + 0.5) / 1000)
    scale = FreeScale(observed, UNLIMITED)
    beyond = np.flatnonzero(scale.support > observed.max())[:-1]
    middles = (scale.scores[beyond - 1] + scale.scores[beyond]) / 2
    assert len(beyond) > 10
    assert_allclose(
        scale.support[beyond] - truth.median(), truth.ppf(ndtr(middles)) - truth.median(), rtol=0.02
    )


@given(st.integers(0, 1000), st.floats(0.1, 3), st.sampled_from([None, 0, 2]), st.floats(0, 0.7))
def test_any_scale_is_ordered_limited_and_the_same_in_a_mirror(seed, skew, decimals, heaped):
    rng = np.random.default_rng(seed)
    observed = 300 * np.exp(skew * rng.normal(size=600) * (rng.random(600) > heaped))
    observed = observed if decimals is None else observed.round(decimals)
    low, high = observed.min() / 2, observed.max() * 1.5
    scale = FreeScale(observed, Limits(low, high, decimals))
    assert all((np.diff(part) > 0).all() for part in (scale.support, scale.scores, scale.knots))
    assert low <= scale.support[0] and scale.support[-1] <= high
    assert np.isin(observed, scale.support).all()
    assert decimals is None or np.array_equal(scale.support, scale.support.round(decimals))
    mirrored = FreeScale(-observed, Limits(-high, -low, decimals))
    assert_allclose(mirrored.support, -scale.support[::-1])
    assert_allclose(mirrored.scores, -scale.scores[::-1], atol=1e-9)


def test_an_outlier_gains_no_chance_and_does_not_stretch_the_tail():
    plain, wild = (FreeScale(np.append(lognormal(), last), UNLIMITED) for last in (8, 8000))
    assert wild.support[-1] - 8000 == pytest.approx(plain.support[-1] - 8)
    assert ndtr(-wild.scores[wild.support[1:] == 8000]) == pytest.approx(1 / 401)


@pytest.mark.parametrize("zeros", [0, 100])
def test_a_skewed_amount_can_pass_its_largest_observed_value(zeros):
    y = np.append(np.zeros(zeros), (1000 * lognormal()).round())
    imputed = imputed_far_out(y)
    assert y.max() < imputed.max() < 3 * y.max() and imputed.equals(imputed.round())
    assert imputed_far_out(y, rules={"y": Rule(bounds=(0, y.max()))}).max() == y.max()


@pytest.mark.parametrize(
    "y",
    [
        pytest.param(lognormal().clip(max=4.5), id="top code"),
        pytest.param((4 * lognormal()).round(), id="short scale"),
        pytest.param(np.linspace(20, 80, 400), id="sharp edge"),
        pytest.param(np.where(lognormal() > 2, lognormal().round(), lognormal()), id="heaps"),
    ],
)
def test_other_amounts_keep_to_their_observed_values(y):
    assert np.isin(imputed_far_out(y, rules={"y": Rule(method="ordered")}), y).all()
