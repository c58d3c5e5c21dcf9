import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import DESIGN, refused, simulated, with_blanks

import svymi

INCOMPLETE = with_blanks(simulated(), "y", "sick", "x")


@pytest.mark.parametrize(
    ("formula", "terms"),
    [
        ("y ~ 1", ["y"]),
        ("sick ~ 1", ["No", "Yes"]),
        ("C(psu) ~ 1", [1, 2, 3]),
        ("I(y > 0) ~ 1", [False, True]),
    ],
)
def test_the_outcome_decides_between_a_mean_and_proportions(formula, terms):
    assert list(svymi.fit(formula, INCOMPLETE, DESIGN, m=2, seed=1).params.index) == terms


def test_fit_returns_its_survey_and_leaves_the_frame_alone():
    before = INCOMPLETE.copy()
    result = svymi.fit("y ~ x", INCOMPLETE, DESIGN, by="sex", where="sick == 'Yes'", m=3, seed=1)
    again = result.survey.glm("y ~ x", by="sex", where="sick == 'Yes'")
    assert_allclose(again.bse, result.bse)
    assert result.survey.completed(0).notna().all(axis=None)
    pd.testing.assert_frame_equal(INCOMPLETE, before)


def test_auto_extends_until_m_is_enough():
    little = svymi.fit("y ~ 1", with_blanks(simulated(), "y", share=0.02), DESIGN, seed=1)
    much = svymi.fit("y ~ 1", with_blanks(simulated(), "y", share=0.7), DESIGN, seed=1)
    assert little.m == 20 < much.m <= 200
    assert much.m >= svymi.imputations_needed(much.to_frame()["fmi_high"].item())
    assert "Enough m:    yes" in str(much)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((INCOMPLETE, "y ~ 1", DESIGN), "formula comes first"),
        (("y ~ 1", DESIGN, INCOMPLETE), "comes after the data"),
        (("y", INCOMPLETE, DESIGN), "'y ~ 1'"),
    ],
)
def test_swapped_arguments_are_explained(arguments, message):
    with refused(message):
        svymi.fit(*arguments)


@pytest.mark.parametrize(
    ("formula", "term", "outcome"),
    [
        ("y ~ x * sex", "x:sex[T.Male]", lambda d: d["x"] * (d["sex"] == "Male")),
        ("y ~ x + I(x**2)", "I(x ** 2)", lambda d: d["x"] ** 2),
    ],
)
def test_terms_of_an_incomplete_covariate_are_not_attenuated(formula, term, outcome):
    """An imputation model without the term would give about 0.6."""
    frame = simulated(size=150)
    frame["y"] = outcome(frame) + np.random.default_rng(1).normal(size=len(frame))
    result = svymi.fit(formula, with_blanks(frame, "x", share=0.4), DESIGN, m=8, seed=1)
    assert result.params[term] == pytest.approx(1, abs=0.12)


def test_no_public_name_needs_an_optional_package():
    """`import svymi` alone loads nothing, so this goes on to load every name of the stub."""
    check = (
        "import sys, svymi; print('statsmodels' in sys.modules);"
        "[getattr(svymi, name) for name in svymi.__all__]; print('statsmodels' in sys.modules);"
        "optional = {'samplics', 'svy', 'matplotlib', 'sklearn', 'docx', 'xlsxwriter'};"
        "print(*optional & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-c", check], text=True)
    assert printed.split() == ["False", "True"]


def test_an_analysis_loads_neither_samplics_nor_matplotlib():
    check = (
        "import sys, pandas, svymi;"
        "print(svymi.fit('y ~ 1', pandas.DataFrame({'y': [1, 2, None, 4.5]}), svymi.Design()).m);"
        "print(*{'samplics', 'matplotlib'} & set(sys.modules))"
    )
    assert len(subprocess.check_output([sys.executable, "-W", "error", "-c", check]).split()) == 1


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ 1", {"where": "x.isna() | sex == 'Male'", "auxiliary": "x"}),
        ("I(~(y > 0)) ~ x", {"by": "sex", "family": "binomial"}),
    ],
)
def test_fit_never_refuses_the_model_that_it_built(formula, options):
    assert svymi.fit(formula, INCOMPLETE, DESIGN, m=2, seed=1, **options).bse.notna().all()
