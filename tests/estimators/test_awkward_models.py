"""Models that have an answer, or one clear reason why they have none."""

import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from samples import DESIGN, complete

import svymi

FIGURES = ["estimate", "se", "df"]
links = sm.families.links


def test_a_group_without_the_reference_level_agrees_with_where(frame):
    frame.loc[(frame["sex"] == "Male") & (frame["group"] == "a"), "group"] = "b"
    alone = complete(frame).glm("y ~ group + x", where="sex == 'Male'").to_frame()[FIGURES]
    men = complete(frame).glm("y ~ group + x", by="sex").to_frame().loc["Male", FIGURES]
    assert list(alone.index) == ["Intercept", "group[T.c]", "x"]
    assert_allclose(men.dropna(subset="estimate"), alone)


def test_a_spline_that_spans_the_intercept_gives_its_curve_and_one_test(frame):
    model = complete(frame).glm("y ~ cr(x, df=4)")
    basis = patsy.dmatrix("0 + cr(x, df=4)", frame)
    expected = sm.WLS(frame["y"], basis, frame["w"]).fit().fittedvalues
    assert_allclose(model.predict(frame)["estimate"], expected, atol=1e-8)
    assert model.wald_test_terms().loc["cr(x, df=4)", "df_num"] == 3


@pytest.mark.parametrize(
    "separating",
    [
        lambda d: (d["sick"] == "Yes").astype(int),
        lambda d: np.where(d["sick"] == "Yes", 1, -1) * d["y"].abs(),
        lambda d: np.where(d["sick"] == "Yes", "a", np.where(d["y"] > 0, "b", "c")),
    ],
)
def test_separation_is_blamed_on_its_own_term(frame, separating):
    table = complete(frame.assign(z=separating)).glm("sick ~ z + x + sex", "binomial").to_frame()
    notes = " ".join(table["note"])
    assert "'z'" in notes and "separation" in notes
    assert not any(other in notes for other in ("'x'", "'sex'", "another link"))


def test_an_intercept_with_a_family_is_that_model(frame):
    fitted = svymi.fit("sick ~ 1", frame, DESIGN, family="binomial").params
    share = np.average(frame["sick"] == "Yes", weights=frame["w"])
    assert fitted["Intercept"] == pytest.approx(np.log(share / (1 - share)))
    assert_allclose(fitted, complete(frame).glm("sick ~ 1", "binomial").params)


@pytest.mark.parametrize("family", ["Ordinal", "Multinomial"])
def test_a_family_may_have_a_capital(frame, family):
    survey = complete(frame.assign(group=pd.Categorical(frame["group"], ordered=True)))
    assert_allclose(*(survey.glm("group ~ x", f).params for f in (family, family.lower())))


@pytest.mark.filterwarnings("ignore:The logit link alias")
def test_the_lower_case_links_of_statsmodels_work(frame):
    families = sm.families.Binomial(links.logit()), "binomial"
    assert_allclose(*(complete(frame).glm("sick ~ x", family).params for family in families))


def test_a_log_binomial_fit_finds_its_own_start(frame):
    rng, dose = np.random.default_rng(1), np.linspace(0, 1, len(frame))
    frame = frame.assign(dose=dose, ill=1 * (rng.random(len(frame)) < np.exp(-1.5 + 1.3 * dose)))
    family = sm.families.Binomial(links.Log())
    with pytest.warns(sm.tools.sm_exceptions.DomainWarning):
        model = sm.GLM(frame["ill"], sm.add_constant(dose), family, var_weights=frame["w"])
    expected = model.fit(start_params=[-1.5, 1.3], tol=1e-13).params
    assert_allclose(complete(frame).glm("ill ~ dose", family).params, expected, rtol=1e-5)
