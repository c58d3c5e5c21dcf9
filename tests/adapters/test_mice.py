import pytest
import statsmodels.api as sm
from samples import DESIGN, refused, simulated, with_blanks
from statsmodels.imputation.mice import MICEData

import svymi

WHOLE = simulated()[["stratum", "psu", "w", "x", "y"]]
NUMBERS = with_blanks(WHOLE, "y")


def test_a_users_chain_is_burnt_in_thinned_and_copied():
    survey = svymi.ImputedSurvey.from_mice(MICEData(NUMBERS, rng=1), DESIGN, 3, burn_in=4, thin=2)
    by_hand = MICEData(NUMBERS, rng=1)
    by_hand.update_all(4 + 2)
    assert survey.completed(0)["y"].equals(by_hand.data["y"])
    row = survey.mean("y").to_frame().loc["y"]
    assert row["between"] > 0
    assert row["p_missing"] == pytest.approx(NUMBERS["y"].isna().mean())


def test_fit_says_that_the_chain_ignores_the_design():
    result = svymi.fit("y ~ x", MICEData(with_blanks(WHOLE, "y", share=0.05), rng=1), DESIGN)
    assert result.m >= 20
    assert "This chain ignores the design" in " ".join(str(result).split())


def test_a_chain_may_not_impute_the_design():
    with refused("design column 'w' is missing"):
        svymi.fit("y ~ 1", MICEData(with_blanks(NUMBERS, "w"), rng=1), DESIGN)


def imputed_values(survey):
    return survey.completed(survey.m - 1)["y"][NUMBERS["y"].isna()]


class Floored(svymi.SurveyMICEData):
    def impute(self, vname):
        super().impute(vname)
        floor_at_zero(self)


def floor_at_zero(chain):
    rows = chain.ix_miss["y"]
    chain.data.loc[rows, "y"] = chain.data["y"][rows].clip(lower=0)


def test_a_callback_that_only_watches_sees_every_sweep():
    chain = svymi.SurveyMICEData(
        NUMBERS, DESIGN, history_callback=lambda c: c.data["y"].mean(), rng=1
    )
    survey = svymi.ImputedSurvey.from_mice(chain, DESIGN, 2)
    assert len(set(chain.history)) > 50
    assert survey.completed(0)["y"].mean() == pytest.approx(
        min(chain.history, key=lambda mean: abs(mean - survey.completed(0)["y"].mean()))
    )
    assert survey.extend(2).m == 4


@pytest.mark.parametrize(
    ("kind", "callback"), [(Floored, None), (svymi.SurveyMICEData, floor_at_zero)]
)
def test_the_callers_draws_are_kept_through_every_analysis(kind, callback):
    chain = kind(NUMBERS, DESIGN, ["y"], history_callback=callback, rng=1)
    survey = svymi.ImputedSurvey.from_mice(chain, DESIGN, 2)
    assert imputed_values(survey).min() == 0
    assert imputed_values(survey.glm("y ~ x").survey).min() == 0
    with refused("subclass or callback took part"):
        survey.extend(2)


def test_fit_extends_a_subclass_through_its_own_methods():
    frame = with_blanks(simulated(size=5)[list(NUMBERS)], "y", share=0.6)
    result = svymi.fit("y ~ 1", Floored(frame, DESIGN, rng=1), DESIGN, where="x > -1")
    assert result.m > 20
    assert result.survey.completed(result.m - 1)["y"][frame["y"].isna()].min() == 0


def test_a_bootstrap_refuses_a_chain_that_it_cannot_run_on_other_rows():
    with refused("imputes each resample"):
        svymi.fit("y ~ 1", Floored(NUMBERS, DESIGN, rng=1), DESIGN, variance="bootstrap", m=2)


@pytest.mark.parametrize(
    ("name", "model", "formula", "shifts"),
    [
        ("y", sm.OLS, "y ~ 1", [0, 1]),
        ("sick", sm.Logit, "I(sick == 'Yes') ~ 1", [{"Yes": 0}, {"Yes": 2}]),
    ],
)
def test_a_statsmodels_model_follows_a_shift(name, model, formula, shifts):
    chain = svymi.SurveyMICEData(with_blanks(simulated(), name), DESIGN, [name, "x"], rng=1)
    chain.set_imputer(name, "x", model)
    result = svymi.fit(formula, chain, DESIGN, m=4)
    estimates = result.sensitivity(name, shifts).to_frame()["estimate"]
    estimates = estimates.xs(result.params.index[-1], level="term")
    # A quarter are missing. Two units of log odds move an even chance by about a third.
    assert estimates.diff().iloc[-1] == pytest.approx(0.25 if name == "y" else 0.08, rel=0.35)
