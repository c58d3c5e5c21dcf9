import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from samples import DESIGN, refused, simulated, with_blanks
from statsmodels.imputation.mice import MICEData
from statsmodels.miscmodels.ordinal_model import OrderedModel

import svymi
from svymi import SurveyMICE, SurveyMICEData

RNG = np.random.default_rng(0)
WHOLE = simulated()[["stratum", "psu", "w", "x", "y"]].assign(
    years=RNG.uniform(1, 3, 360),
    ill=lambda d: (d["y"] > 0).astype(int),
    grade=lambda d: np.digitize(d["y"], [-1, 1]),
    count=lambda d: RNG.poisson(d["years"] * np.exp(d["y"] / 2)),
    time=lambda d: np.ceil(RNG.exponential(10 * np.exp(-d["x"] / 2))),
    dead=(RNG.random(360) < 0.7).astype(int),
    start=lambda d: d["time"] * RNG.uniform(0, 0.5, 360),
)
INCOMPLETE = with_blanks(WHOLE[["stratum", "psu", "w", "x", "y"]], "x", "y")


def test_the_table_is_that_of_fit_for_the_same_imputations():
    result = SurveyMICE("y ~ x", sm.OLS, SurveyMICEData(INCOMPLETE, DESIGN, rng=1)).fit(0, 10)
    same = svymi.fit("y ~ x", SurveyMICEData(INCOMPLETE, DESIGN, rng=1), DESIGN, m=10)
    pd.testing.assert_frame_equal(result.to_frame(), same.to_frame())
    other = svymi.fit("y ~ x", INCOMPLETE, DESIGN, m=10, seed=1).to_frame()
    noise = np.hypot(result.to_frame()["mc_error"], other["mc_error"])
    assert ((result.params - other["estimate"]).abs() < 3 * noise).all()
    assert (result.to_frame()["df"] < 16).all()


@pytest.mark.parametrize(
    ("formula", "model", "keywords"),
    [
        ("y ~ x + C(psu)", sm.OLS, {}),
        ("ill ~ x", sm.Logit, {}),
        ("ill ~ x", sm.Probit, {}),
        ("ill ~ x", sm.GLM, {"family": sm.families.Binomial(sm.families.links.CLogLog())}),
        ("count ~ x", sm.Poisson, {"exposure": WHOLE["years"]}),
        ("count ~ x", sm.Poisson, {"offset": WHOLE["years"].to_numpy()}),
        ("count ~ x", sm.NegativeBinomial, {}),
        ("grade ~ x", sm.MNLogit, {}),
        ("grade ~ x", OrderedModel, {"distr": "logit"}),
        ("time ~ x", sm.PHReg, {}),
        ("time ~ x", sm.PHReg, {"status": "dead", "entry": "start", "ties": "efron"}),
        ("time ~ x", sm.PHReg, {"status": WHOLE["dead"], "strata": "psu"}),
    ],
)
@pytest.mark.filterwarnings("ignore:::statsmodels")
def test_without_weights_each_class_gives_statsmodels_coefficients(formula, model, keywords):
    options = {"method": "newton", "disp": False} if model not in (sm.OLS, sm.GLM) else {}
    expected = np.ravel(model.from_formula(formula, WHOLE, **keywords).fit(**options).params, "F")
    mice = SurveyMICE(formula, model, MICEData(WHOLE), init_kwds=keywords, design=svymi.Design())
    found = mice.next_sample().params
    if model is OrderedModel:
        found, expected = found[["x"]], expected[:1]
    assert_allclose(found, expected[: len(found)], atol=1e-5)


def test_what_a_script_reads_after_fit_is_there():
    chain = SurveyMICEData(INCOMPLETE, DESIGN, rng=1)
    mice = SurveyMICE("y ~ x", sm.WLS, chain, init_kwds={"weights": INCOMPLETE["w"]})
    result = mice.fit(n_burnin=5, n_imputations=3)
    assert (mice.endog_names, mice.exog_names) == ("y", ["Intercept", "x"])
    assert (result.endog_names, result.model_class) == ("y", sm.WLS)
    assert result.frac_miss_info.between(0, 1, "neither").all()
    assert result.summary(title="Table 2", alpha=0.1).title == "Table 2"
    assert_allclose(np.mean([each.params for each in mice.results_list], axis=0), result.params)
    assert_allclose(mice.combine().conf_int(), result.conf_int())
    assert chain.data.equals(result.survey.completed(2))
    assert set(chain.results) == {"x", "y"}


def test_samples_drawn_one_by_one_hold_the_analysis():
    """An imputation model without the square would give about 0.6."""
    frame = simulated(size=100)[["stratum", "psu", "w", "x"]]
    frame["y"] = frame["x"] ** 2 + np.random.default_rng(1).normal(size=len(frame))
    chain = SurveyMICEData(with_blanks(frame, "x", share=0.4), DESIGN, rng=1)
    mice = SurveyMICE("y ~ x + I(x**2)", sm.OLS, chain)
    mice.results_list = [mice.next_sample() for _ in range(4)]
    assert mice.combine().params.iloc[-1] == pytest.approx(1, abs=0.12)


def test_samples_keep_the_universe_and_the_skips():
    frame = WHOLE[list(INCOMPLETE)].assign(
        dose=WHOLE["years"].where(WHOLE["psu"] > 1).mask(WHOLE["dead"] == 0)
    )
    rules = {"dose": svymi.Rule(when="psu > 1")}
    chain = SurveyMICEData(frame, DESIGN, where="stratum > 1", rules=rules, rng=1)
    mice = SurveyMICE("dose ~ x", sm.OLS, chain)
    result = mice.fit(0, 2)
    assert (result.to_frame()["n"] == 6 * 2 * 15).all()
    assert_allclose(mice.combine().bse, result.bse)


def test_a_plain_chain_gets_the_designs_variance_and_a_caution():
    result = SurveyMICE("y ~ x", sm.OLS, MICEData(INCOMPLETE, rng=1), design=DESIGN).fit(2, 3)
    by_hand = svymi.ImputedSurvey.from_mice(
        MICEData(INCOMPLETE, rng=1), DESIGN, 3, burn_in=2, thin=4
    )
    assert_allclose(result.bse, by_hand.glm("y ~ x").bse)
    assert "ignores the design" in " ".join(str(result).split())


@pytest.mark.parametrize(
    ("model", "keywords", "message"),
    [
        (sm.MixedLM, {}, "no design-based form"),
        (OrderedModel, {}, "distr='logit'"),
        (sm.Poisson, {"offset": np.log(WHOLE["years"])}, "give the column as the exposure"),
        (sm.PHReg, {"status": 1 - WHOLE["dead"]}, "status is neither"),
        (sm.PHReg, {"offset": "years"}, "cannot give PHReg .*'offset'"),
        (sm.Poisson, {"strata": "psu"}, "cannot give Poisson .*'strata'"),
        (sm.WLS, {"weights": WHOLE["w"] * WHOLE["years"]}, "the design's weights"),
        (sm.WLS, {"weights": 1 / WHOLE["w"]}, "the design's weights"),
    ],
)
def test_what_it_would_have_to_ignore_is_refused(model, keywords, message):
    with refused(message):
        SurveyMICE("time ~ x", model, MICEData(WHOLE), init_kwds=keywords, design=DESIGN)


def test_a_plain_chain_needs_a_design():
    with refused("needs the design"):
        SurveyMICE("y ~ x", sm.OLS, MICEData(WHOLE))


def test_a_cox_analysis_guides_a_chain_that_has_a_callback():
    frame = WHOLE.assign(time=np.random.default_rng(1).exponential(np.exp(-WHOLE["x"])))
    chain = SurveyMICEData(
        with_blanks(frame, "x"), DESIGN, ["x"], history_callback=lambda c: list(c.params), rng=1
    )
    one = SurveyMICE("time ~ x", sm.PHReg, chain).next_sample()
    imputed = one.survey.completed(0).iloc[chain.ix_miss["x"]]
    assert imputed["x"].corr(np.log(imputed["time"])) < -0.4
    assert chain.history[-1] == ["x"]
    assert "as if it were complete" in " ".join(str(one).split())
