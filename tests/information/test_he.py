import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import DESIGN, refused, with_blanks

import svymi
from svymi import he_fmi


@given(st.floats(0.01, 0.8), st.floats(0, 0.9), st.integers(10, 500))
def test_both_exact_expressions_agree(p, correlation, n):
    observed = he_fmi(p, 1 + (n * (1 - p) - 1) * correlation, "observed", n)
    assert observed == pytest.approx(he_fmi(p, 1 + (n - 1) * correlation, "completed", n))


@given(st.floats(0, 0.9), st.floats(1, 50), st.sampled_from(["observed", "completed"]))
def test_the_approximations_are_the_limit_for_large_clusters(p, deff, basis):
    assert he_fmi(p, deff, basis) == pytest.approx(he_fmi(p, deff, basis, 1e9), abs=1e-6)


def test_known_values():
    exact = he_fmi(0.3, 1 + 49 * np.array([0, 0.05, 0.3]), "completed", cluster_size=50)
    assert exact.round(3).tolist() == [0.3, 0.106, 0.019]
    assert he_fmi(0.9, 0.5) == 1
    with refused("not a percentage"):
        he_fmi(30, 2)


def test_a_result_applies_the_formulas_to_its_own_columns(survey):
    table = survey.mean("y", by="sex").to_frame()
    p, observed, completed = table["p_missing"], table["deff_obs"], table["deff_com"]
    assert table["fmi_he_obs"].tolist() == pytest.approx((p / observed).tolist())
    assert table["fmi_he_com"].tolist() == pytest.approx((p / ((1 - p) * completed + p)).tolist())


@pytest.mark.parametrize("correlation", [0.05, 0.3])
def test_the_forecast_is_hes_exact_expression_in_the_balanced_case(correlation):
    rng, clusters, n, r = np.random.default_rng(1), 60, 50, 35
    y = np.sqrt(correlation / (1 - correlation)) * rng.normal(size=(clusters, 1))
    y = y + rng.normal(size=(clusters, n))
    y[:, r:] = np.nan
    within, between = y[:, :r].var(axis=1, ddof=1).mean(), r * y[:, :r].mean(axis=1).var(ddof=1)
    estimated = (between - within) / (between + (r - 1) * within)
    frame = pd.DataFrame({"psu": np.repeat(range(clusters), n), "y": y.ravel()})
    found = svymi.forecast("y ~ 1", frame, svymi.Design(psu="psu")).loc["y", "fmi_forecast"]
    assert found == pytest.approx(he_fmi(0.3, 1 + (r - 1) * estimated, "observed", n), rel=1e-3)


def test_the_forecast_is_indexed_like_a_result_and_near_it(frame):
    frame = with_blanks(frame, "y", share=0.4)
    options = {"by": "sex", "auxiliary": "x", "where": "x > -1.5"}
    forecast = svymi.forecast("y ~ 1", frame, DESIGN, **options)
    found = svymi.fit("y ~ 1", frame, DESIGN, m=400, seed=1, **options).to_frame()
    assert forecast.index.equals(found.index)
    assert forecast["fmi_he_obs"].equals(found["fmi_he_obs"])
    assert forecast["fmi_forecast"].tolist() == pytest.approx(found["fmi"].tolist(), abs=0.05)


def test_the_forecast_says_where_it_has_no_closed_form(frame):
    row = svymi.forecast("y ~ x", with_blanks(frame, "x"), DESIGN).loc["x"]
    assert np.isnan(row["fmi_forecast"]) and "only the outcome" in row["note"]
