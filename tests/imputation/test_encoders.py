"""The curves that each number offers the models of the other columns."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import svymi
from svymi.imputation.encoders import Linear, Spline


def curves(observed, at=None):
    parts = Spline.parts(Linear.of("x", observed), observed)
    return np.vstack([part.encode({"x": observed if at is None else at}) for part in parts])


@given(st.lists(st.integers(-50, 50), min_size=20, max_size=40, unique=True), st.integers(0, 10))
def test_a_spline_is_orthonormal_to_the_line_whatever_the_units(values, heap):
    x = np.array(values + values[:1] * heap, dtype=float)
    found = curves(x)
    assert_allclose(np.corrcoef(x, found), np.eye(len(found) + 1), atol=1e-6)
    assert_allclose(np.abs(curves(1e6 + 1000 * x)[0]), np.abs(found[0]), atol=1e-6)


def test_a_spline_goes_straight_beyond_its_knots_and_is_zero_where_missing():
    x = np.arange(101.0)
    for tail in (np.arange(-50.0, 3), np.arange(98.0, 150)):
        assert_allclose(np.diff(curves(x, tail), 2), 0, atol=1e-10)
    assert not curves(x, np.array([np.nan])).any()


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
