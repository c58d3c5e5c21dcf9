"""The curve that a many-level answer or an amount gets in each number."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import svymi
from svymi.data.columns import Column
from svymi.imputation.encoders import Bend
from svymi.imputation.features import Features


def bend(observed, at=None):
    return Bend.of(Column("x", observed)).encode({"x": observed if at is None else at})[:, 0]


@given(st.lists(st.integers(-50, 50), min_size=3, max_size=30, unique=True), st.integers(0, 300))
def test_a_bend_is_standardised_apart_from_the_line_whatever_the_heaps_and_units(values, heap):
    x = np.array(values + values[:1] * heap, dtype=float)
    curve = bend(x)
    assert_allclose([curve.mean(), curve.std(), np.corrcoef(x, curve)[0, 1]], [0, 1, 0], atol=1e-6)
    assert_allclose(bend(1e6 + 1000 * x), curve, atol=1e-6)


def test_a_bend_goes_straight_beyond_its_knots_and_is_zero_where_missing():
    x = np.arange(101.0)
    for tail in (np.arange(-50.0, 11), np.arange(90.0, 150)):
        assert_allclose(np.diff(bend(x, tail), 2), 0, atol=1e-10)
    assert bend(x, np.array([np.nan])) == [0]


def test_thirty_curves_can_add_no_more_variance_than_four():
    def variance(count):
        bends = [(Bend.of(Column(f"x{i}", np.arange(9.0))),) for i in range(count)]
        return np.sum(Features(bends, set()).prior_sd[1:] ** 2)

    assert_allclose([variance(4), variance(30)], 4 * variance(1))


def test_a_level_that_peaks_in_the_middle_is_imputed_there():
    rng = np.random.default_rng(1)
    x = rng.normal(size=12_000)
    y = pd.Series(
        np.argmax(x[:, None] * [-1.5, 0, 1.5] + [0, 1.5, 0] + rng.gumbel(size=(len(x), 3)), 1)
    )
    y, hidden = y.map({0: "low", 1: "middle", 2: "high"}), rng.random(len(x)) < 0.5
    frame = pd.DataFrame({"x": x, "y": y.mask(hidden)})
    imputed = svymi.impute(frame, svymi.Design(), m=2, seed=1).completed(0)["y"]
    bands = np.digitize(x, [-1, 0, 1])[hidden]
    found, true = ((answers[hidden] == "middle").groupby(bands).mean() for answers in (imputed, y))
    # Three SEs of the difference in the smallest band. A straight line is off by 0.2.
    assert_allclose(found, true, atol=0.07)
