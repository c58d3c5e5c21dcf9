import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from samples import DESIGN, refused, with_blanks

import svymi


def test_a_weighted_statistic_gets_the_designs_variance(survey):
    own = survey.apply(lambda frame, weights: weights @ frame["y"], by="sex")
    built_in = survey.total("y", by="sex")
    assert_allclose(own.params, built_in.params)
    assert_allclose(own.cov_params(), built_in.cov_params())


def test_a_statistic_may_read_the_weight_column(survey):
    own = survey.apply(lambda frame: {"mean": np.average(frame["y"], weights=frame["w"])})
    assert own.bse["mean"] == pytest.approx(survey.mean("y").bse["y"], rel=0.01)


def test_a_fitted_model_is_pooled_with_its_own_covariance(survey):
    def model(frame):
        return smf.ols("y ~ x", frame).fit()

    fits = [model(survey.completed(i)) for i in range(survey.m)]
    by_hand = svymi.pool([f.params for f in fits], [f.cov_params() for f in fits], 16)
    result = survey.apply(model)
    columns = ["estimate", "se", "df"]
    assert_allclose(result.to_frame()[columns], by_hand.to_frame()[columns])
    assert "function's own" in result.to_frame().loc["x", "note"]


def test_a_column_outside_the_model_is_withheld(frame):
    survey = svymi.impute(with_blanks(frame, "y"), DESIGN, ["y"], m=2, seed=1)
    with refused("uses 'x', which the imputation model left out"):
        survey.apply(lambda frame, weights: frame["y"].corr(frame["x"]))


def test_an_unusable_result_is_refused(survey):
    with refused("must return a number"):
        survey.apply(lambda frame: "text")


def test_a_function_that_ignores_the_weights_is_refused(survey):
    with refused("does not change with the weights"):
        survey.apply(lambda frame: frame["y"].mean())


def test_optional_weights_are_passed(survey):
    own = survey.apply(lambda frame, weights=None: np.average(frame["y"], weights=weights))
    assert own.params.item() == pytest.approx(survey.mean("y").params.item())
