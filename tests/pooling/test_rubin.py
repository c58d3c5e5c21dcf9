import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from samples import DESIGN, complete, refused

import svymi

analyses = st.lists(st.tuples(st.floats(-50, 50), st.floats(0.01, 50)), min_size=2, max_size=12)


@pytest.mark.parametrize(("df_complete", "df"), [(np.inf, 28.444), (10, 4.459)])
def test_worked_example(df_complete, df):
    row = svymi.pool([13, 14, 15, 16, 17], [3, 4, 5, 6, 7], df_complete).to_frame().iloc[0]
    assert (row["estimate"], row["se"] ** 2, row["df"]) == pytest.approx((15, 8, df), abs=5e-4)


def test_nothing_missing_gives_the_complete_data_result(frame):
    columns = ["estimate", "se", "df", "fmi", "fmi_he_obs", "fmi_he_com"]
    fitted = svymi.fit("y ~ x", frame, DESIGN, seed=1).to_frame()[columns]
    assert_allclose(fitted, complete(frame).glm("y ~ x").to_frame()[columns])
    assert (fitted["fmi"] == 0).all() and (fitted["df"] == 16).all()


@given(analyses, st.integers(1, 500))
def test_pooling_never_adds_information(pairs, df_complete):
    row = svymi.pool(*zip(*pairs, strict=True), df_complete).to_frame().iloc[0]
    assert row["se"] ** 2 >= row["within"] * (1 - 1e-12)
    assert 0 < row["df"] <= df_complete
    assert 0 <= row["fmi_low"] <= row["fmi"] <= row["fmi_high"] <= 1


@given(analyses, st.sampled_from([5, 30, np.inf]))
def test_a_joint_test_of_one_parameter_is_the_t_test(pairs, df_complete):
    pooled = svymi.pool(*zip(*pairs, strict=True), df_complete)
    assert pooled.wald_test([[1]]).p_value == pytest.approx(pooled.pvalues.item(), abs=1e-9)


@given(st.integers(0, 1000), st.integers(2, 6), st.integers(4, 40))
def test_a_joint_test_is_invariant_and_has_valid_df(seed, m, df_complete):
    rng = np.random.default_rng(seed)
    pooled = svymi.pool(rng.normal(size=(m, 3)), [np.eye(3) + 0.3] * m, df_complete)
    plain, mixed = pooled.wald_test(np.eye(3)), pooled.wald_test(np.eye(3) + np.tri(3))
    assert mixed.p_value == pytest.approx(plain.p_value)
    assert 0 < plain.df_denom <= df_complete


@pytest.mark.parametrize(
    "arguments", [([1, 2], [1]), ([1, np.nan], [1, 1]), ([1, 2], [1, -1]), ([1, 2], [1, 1], 0)]
)
def test_impossible_input_is_refused(arguments):
    with refused("pool|negative"):
        svymi.pool(*arguments)


def test_a_census_has_the_df_of_its_imputations():
    assert svymi.pool([1, 2, 3], [0, 0, 0], 30).to_frame()["df"].item() == 2
