import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from samples import DESIGN, refused, simulated, with_blanks
from statsmodels.imputation.mice import MICE, MICEData
from statsmodels.miscmodels.ordinal_model import OrderedModel

import svymi
from svymi import SurveyMICEData

INCOMPLETE = with_blanks(simulated(), "y", "sick", "group")


@pytest.fixture
def chain():
    return SurveyMICEData(INCOMPLETE, DESIGN, rng=1)


def test_statsmodels_cycle_still_calls_the_hooks_that_we_replace():
    calls = []

    class Spy(MICEData):
        def _initial_imputation(self):
            calls.append("start")
            super()._initial_imputation()

        def perturb_params(self, name):
            calls.append(f"parameters {name}")

        def impute(self, name):
            calls.append(f"values {name}")

    spy = Spy(INCOMPLETE[["x", "y"]], rng=1)
    spy._cycle_order = ["y", "x"]
    spy.update_all()
    assert calls == ["start", "parameters y", "values y", "parameters x", "values x"]


def test_each_sample_is_a_new_frame(chain):
    first, second = chain.next_sample(), chain.next_sample()
    assert isinstance(chain, MICEData)
    assert not first["y"].equals(second["y"])
    assert first.notna().all(axis=None)
    assert np.array_equal(chain.ix_miss["y"], np.flatnonzero(INCOMPLETE["y"].isna()))


def test_it_works_inside_statsmodels_mice(chain):
    result = MICE("y ~ x + sick", sm.OLS, chain).fit(n_burnin=10, n_imputations=5)
    assert 0.7 < result.params[-1] < 1.3
    assert 0 < result.frac_miss_info[-1] < 1


def test_history_callback():
    chain = SurveyMICEData(INCOMPLETE, DESIGN, history_callback=lambda c: c.data["y"].mean(), rng=1)
    chain.update_all()
    chain.update_all()
    assert len(set(chain.history)) == 2


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("y", {"formula": "x + I(x**2)"}),
        ("y", {"model_class": sm.OLS, "perturbation_method": "boot"}),
        ("y", {"model_class": sm.WLS, "init_kwds": {"weights": INCOMPLETE["w"]}}),
        (
            "y",
            {
                "formula": "x",
                "model_class": sm.MixedLM,
                "init_kwds": {"groups": INCOMPLETE["stratum"]},
            },
        ),
        ("sick", {"model_class": sm.GLM, "init_kwds": {"family": sm.families.Binomial()}}),
        ("sick", {"model_class": sm.Logit}),
        ("sick", {"model_class": sm.MNLogit}),
        ("sick", {"formula": "x", "model_class": OrderedModel, "fit_kwds": {"method": "bfgs"}}),
    ],
)
def test_any_statsmodels_model_can_serve_a_column(chain, name, options):
    chain.set_imputer(name, **options)
    imputed = pd.concat(chain.next_sample()[INCOMPLETE[name].isna()] for _ in range(8))
    values = imputed[name] if name == "y" else imputed[name] == "Yes"
    assert np.corrcoef(values, imputed["x"])[0, 1] > 0.25


def test_matching_breaks_ties_at_random():
    rng = np.random.default_rng(1)
    frame = with_blanks(pd.DataFrame({"x": np.arange(2000) % 2, "y": rng.normal(size=2000)}), "y")
    chain = SurveyMICEData(frame, svymi.Design(), rng=1)
    chain.set_imputer("y", model_class=sm.OLS)
    assert chain.next_sample()["y"][frame["y"].isna()].nunique() > 350


def test_a_chain_lends_its_model_to_fit(chain):
    chain.set_imputer("y", model_class=sm.OLS)
    summary = " ".join(str(svymi.fit("y ~ 1", chain, DESIGN, m=4)).split())
    assert "statsmodels OLS" in summary and "ignores the design" in summary
    with refused("Pass the same design"):
        svymi.ImputedSurvey.from_mice(chain, svymi.Design())


@pytest.mark.parametrize(
    ("plot", "arguments"),
    [
        ("plot_missing_pattern", ()),
        ("plot_bivariate", ("x", "y")),
        ("plot_fit_obs", ("y",)),
        ("plot_imputed_hist", ("y",)),
    ],
)
def test_statsmodels_plots_draw(chain, plot, arguments):
    chain.update_all()
    assert getattr(chain, plot)(*arguments).axes[0].has_data()


def test_separation_does_not_flip_a_statsmodels_models_draws():
    frame = with_blanks(
        simulated().assign(sick=lambda d: d["sick"].mask(d["sex"] == "Male", "No")), "sick"
    )
    chain = SurveyMICEData(frame, DESIGN, ["sick", "sex"], rng=1)
    chain.set_imputer("sick", model_class=sm.Logit)
    for _ in range(8):
        assert (chain.next_sample().query("sex == 'Male'")["sick"] == "No").all()


def test_a_model_that_cannot_fit_its_column_is_named(chain):
    chain.set_imputer("group", model_class=sm.Logit)
    with refused("Logit cannot be fitted"):
        chain.update_all()
