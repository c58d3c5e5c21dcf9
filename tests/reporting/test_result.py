import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from samples import DESIGN, complete, refused, with_blanks

import svymi
from svymi.pooling.reliability import proportion_standard


def test_the_statsmodels_vocabulary_is_consistent(survey):
    result = survey.glm("y ~ x + sex")
    table = result.to_frame()
    assert_allclose(np.sqrt(np.diag(result.cov_params())), result.bse)
    assert_allclose(result.tvalues, table["estimate"] / table["se"])
    assert_allclose(result.conf_int(), table[["ci_low", "ci_high"]])
    at_its_p = result.conf_int(result.pvalues["x"] * 1.0000001).loc["x"]
    assert at_its_p[0] == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize(
    "hypothesis", [{"x": 1, "Intercept": -1}, "x = Intercept", [-1, 1], (np.array([[-1, 1]]), [0])]
)
def test_every_form_of_a_contrast_means_the_same(survey, hypothesis):
    result, weights = survey.glm("y ~ x"), np.array([-1, 1])
    contrast = result.t_test(hypothesis)
    assert contrast.params.item() == pytest.approx(weights @ result.params)
    assert contrast.bse.item() ** 2 == pytest.approx(weights @ result.cov_params() @ weights)


def test_an_unknown_label_lists_the_labels(survey):
    with refused("The labels are.*Female"):
        survey.mean("y", by="sex").t_test({"Women": 1})


def test_odds_ratios_are_exponentiated_coefficients(survey):
    result = survey.glm("sick ~ x + sex", "binomial")
    assert_allclose(
        result.odds_ratios().to_frame()[["ci_low", "ci_high"]], np.exp(result.conf_int()[1:])
    )
    with refused("log link"):
        result.rate_ratios()


def test_a_result_can_be_pickled(survey):
    result = survey.mean("y", by="sex")
    assert pickle.loads(pickle.dumps(result)).cov_params().equals(result.cov_params())


@pytest.mark.parametrize(
    ("p", "effective", "n", "df", "width", "flag"),
    [
        (0.5, 100, 29, 20, 0.2, "suppress"),
        (0.5, 29, 100, 20, 0.2, "suppress"),
        (0.5, 40, 100, 20, 0.30, "suppress"),
        (0.04, 100, 100, 20, 0.06, "suppress"),
        (0.01, 100, 100, 20, 0.05, "show"),
        (0.0, 100, 100, 20, 0.04, "review"),
        (0.5, 100, 100, 7, 0.2, "review"),
        (0.96, 100, 100, 20, 0.06, "footnote"),
    ],
)
def test_the_nchs_standard(p, effective, n, df, width, flag):
    figures = np.array([[p], [effective], [n], [df], [width]])
    assert proportion_standard(*figures)[0] == [flag]


def test_a_published_table_withholds_unreliable_proportions(frame):
    table = complete(frame).proportion("sick", where="x > 1.7").to_table()
    assert table.rows[0][2:] == ["*"] * 3
    assert "fewer than 30 rows" in table.to_text()


def test_a_summary_fits_100_columns_and_says_what_was_done(frame):
    frame = with_blanks(frame.assign(y=frame["y"] * 1e7), "y")
    frame["group"] = frame["group"] + " is a label that goes on for very much longer than most do"
    text = str(svymi.fit("y ~ group + x", frame, DESIGN, m=3, seed=1).summary())
    assert max(map(len, text.splitlines())) <= 100
    for phrase in ("8 strata", "df 16", "m = 3", "random intercepts", "Barnard-Rubin", "NO, use m"):
        assert phrase in " ".join(text.split())
