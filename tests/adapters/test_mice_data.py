import copy
from itertools import islice

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from samples import DESIGN, refused, simulated, with_blanks
from statsmodels.imputation.mice import MICE, MICEData, PatsyFormula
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
        ("plot_bivariate", ("sick", "group", None, 40, 0.1)),
        ("plot_bivariate", ("w", "y")),
        ("plot_fit_obs", ("y",)),
        ("plot_fit_obs", ("sick",)),
        ("plot_imputed_hist", ("group",)),
        ("plot_imputed_hist", ("y",)),
    ],
)
def test_statsmodels_plots_draw(chain, plot, arguments):
    chain.update_all()
    before = chain.data.copy()
    assert getattr(chain, plot)(*arguments).axes[0].has_data()
    assert chain.data.equals(before)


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


NUMBERS = with_blanks(simulated()[["x", "y", "w"]], "x", "y")


def twins():
    """Ours and statsmodels' chain, with the same imputations."""
    ours, theirs = SurveyMICEData(NUMBERS, svymi.Design(), rng=1), MICEData(NUMBERS, rng=1)
    ours.update_all()
    theirs.data = ours.data.copy()
    return ours, theirs


def test_it_has_every_public_name_of_statsmodels_chain():
    ours, theirs = twins()
    assert [name for name in dir(theirs) if name[0] != "_" and not hasattr(ours, name)] == []
    for name in ("conditional_formula", "regularized"):
        assert getattr(ours, name) == getattr(theirs, name)
    for name in NUMBERS:
        assert_array_equal(ours.ix_obs[name], theirs.ix_obs[name])
        assert_array_equal(ours.ix_miss[name], theirs.ix_miss[name])
    assert set(ours.models) == set(ours.results) == set(ours.params) == {"x", "y"}
    assert ours.results["y"].params["x"] > 0


@pytest.mark.parametrize("formula", [None, "0 + x", "x:w", "x + np.square(x)"])
def test_the_arrays_of_a_fit_are_statsmodels_own(formula):
    ours, theirs = twins()
    for chain in (ours, theirs):
        chain.set_imputer(
            "y",
            formula,
            sm.GLM,
            init_kwds={"var_weights": PatsyFormula("w")},
            predict_kwds={"offset": PatsyFormula("x")},
        )
    for method in ("get_fitting_data", "get_split_data"):
        for own, expected in zip(*(getattr(c, method)("y") for c in (ours, theirs)), strict=True):
            if isinstance(expected, dict):
                assert list(own) == list(expected)
                own, expected = list(own.values()), list(expected.values())
            assert np.shape(own) == np.shape(expected)
            assert_allclose(own, expected)
    ours.perturb_params("y")
    theirs.perturb_params("y")
    assert_allclose(ours.results["y"].params, theirs.results["y"].params)


def test_the_default_formula_has_the_weight_and_takes_text(chain):
    assert chain.conditional_formula["y"] == "y ~ x + sex + group + sick + w"
    endog, exog, *_ = chain.get_fitting_data("y")
    assert exog.shape == (len(endog), 7)
    assert_array_equal(exog[:, -1], INCOMPLETE["w"][INCOMPLETE["y"].notna()])


@pytest.mark.parametrize(("formula", "width"), [("0 + x", 1), ("x:w", 2)])
def test_start_params_fit_the_formulas_own_matrix(chain, formula, width):
    chain.set_imputer("sick", formula, sm.Logit, fit_kwds={"start_params": np.zeros(width)})
    chain.update("sick")
    assert len(chain.params["sick"]) == width


def test_one_donor_is_the_nearest_row():
    frame = with_blanks(simulated()[["x"]].assign(y=lambda d: np.exp(d["x"])), "y")
    chain = SurveyMICEData(frame, svymi.Design(), rng=1)
    chain.set_imputer("y", k_pmm=1)
    observed, missing = frame.dropna(), frame[frame["y"].isna()]
    nearest = np.abs(missing[["x"]].to_numpy() - observed["x"].to_numpy()).argmin(axis=1)
    assert_array_equal(chain.next_sample()["y"][missing.index], observed["y"].iloc[nearest])


def test_matching_gives_observed_values_that_keep_the_rules():
    frame = with_blanks(simulated().assign(top=lambda d: d["y"] + 0.5), "y")
    chain = SurveyMICEData(
        frame, DESIGN, ["y", "x"], rules={"y": svymi.Rule(bounds=(None, "top"))}, rng=1
    )
    chain.update_all(3)
    chain.impute_pmm("y")
    imputed = chain.data[frame["y"].isna()]
    assert (imputed["y"] <= imputed["top"]).all()
    assert imputed["y"].isin(frame["y"]).mean() > 0.5


@pytest.mark.parametrize("method", ["gaussian", "boot"])
def test_a_negative_binomial_serves_counts_without_overdispersion(method):
    frame = simulated()
    frame["count"] = np.random.default_rng(0).poisson(np.exp(1 + frame["x"] / 2))
    blanked = with_blanks(frame, "count")
    chain = SurveyMICEData(blanked, DESIGN, ["count", "x"], perturbation_method=method, rng=1)
    chain.set_imputer("count", "x", sm.NegativeBinomial)
    drawn = pd.concat(islice(chain, 4)).loc[blanked.index[blanked["count"].isna()]]
    assert np.corrcoef(drawn["count"], drawn["x"])[0, 1] > 0.5


def test_a_survival_model_takes_an_incomplete_status():
    people = with_blanks(svymi.simulated.people()[:300], "months", "dead", share=0.1)
    chain = SurveyMICEData(people, svymi.Design(), ["months", "age"], rng=np.random.RandomState(1))
    keywords = {"init_kwds": {"status": PatsyFormula("dead")}, "predict_kwds": {"pred_type": "hr"}}
    chain.set_imputer("months", "0 + age", sm.PHReg, **keywords)
    assert chain.next_sample()[["months", "dead"]].notna().all(axis=None)
    assert chain.results["months"].params[0] > 0


def test_a_regularized_fit(chain):
    chain.set_imputer("y", "x + w", fit_kwds={"alpha": [0, 0, 100]}, regularized=True)
    chain.update("y")
    assert chain.params["y"][2] == 0 != chain.params["y"][1]


def test_choosing_a_model_keeps_the_imputations(chain):
    before = chain.next_sample()
    chain.set_imputer("y", "x", sm.OLS)
    assert chain.data.equals(before)
    assert chain.model_class["y"] is sm.OLS
    chain.set_imputer("y")
    assert chain.model_class["y"] is not sm.OLS


def test_a_column_that_a_formula_adds_is_checked_for_codes():
    frame = INCOMPLETE.assign(age=np.where(np.arange(360) % 12, 20 + np.arange(360) % 50, -9))
    chain = SurveyMICEData(frame, DESIGN, ["y"], rng=1)
    with refused("-9"):
        chain.set_imputer("y", "age")
    assert chain.conditional_formula["y"] == "y ~ w"


def test_written_imputations_feed_the_next_fit(chain):
    rows = chain.ix_miss["y"]
    chain.data.loc[rows, "y"] = 100.0
    chain.set_imputer("sick", "0 + y", sm.Logit)
    chain.update("sick")
    assert (chain.data["y"][rows] == 100).all()
    assert chain.models["sick"].exog.max() == 100


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda data: data.assign(x=data["x"] + 1), "Cells of 'x'"),
        (lambda data: data.assign(square=1), "gained"),
        (lambda data: data.sort_values("x"), "moved"),
        (lambda data: data.assign(y=INCOMPLETE["y"]), "must each get a number"),
        (lambda data: data.assign(sick=INCOMPLETE["sick"].fillna("?")), "'No', 'Yes'"),
    ],
)
def test_other_changes_to_the_data_are_refused(chain, change, message):
    chain.data = change(chain.data)
    with refused(message):
        chain.update_all()


def test_settings_cannot_be_written_to_without_effect(chain):
    with refused("Call set_imputer"):
        chain.conditional_formula["y"] = "y ~ x"
    with refused("Call set_imputer"):
        chain.fit_kwds["y"]["maxiter"] = 5


def test_changed_params_are_used_or_refused(chain):
    chain.set_imputer("sick", "1", sm.Logit)
    for name in ("sick", "y"):
        chain.perturb_params(name)
        chain.params[name] += 30
    chain.impute("sick")
    assert (chain.data["sick"][chain.ix_miss["sick"]] == "Yes").all()
    with refused("parameters that you put in"):
        chain.impute("y")


def test_every_column_may_be_updated_by_name(chain):
    before = chain.data.copy()
    for name in INCOMPLETE:
        chain.update(name)
    assert [name for name in before if not before[name].equals(chain.data[name])] == [
        "group",
        "y",
        "sick",
    ]


def test_a_copy_goes_on_alike(chain):
    chain.update_all()
    assert copy.deepcopy(chain).next_sample().equals(chain.next_sample())


def test_columns_that_are_missing_together_report_their_parameters():
    frame = simulated().assign(twin=lambda d: d["y"] + 0.05 * np.sin(d.index))
    frame.loc[::4, ["y", "twin"]] = np.nan
    chain = SurveyMICEData(frame, DESIGN, ["x", "y", "twin"], rng=1)
    chain.update_all()
    assert all(np.isfinite(chain.params[name]).all() for name in ("y", "twin"))
    chain.set_imputer("y", model_class=sm.OLS)
    chain.update_all()
    assert chain.plot_fit_obs("twin").axes[0].has_data()
    assert chain.results["y"].nobs == 270


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(("y", "x + y"), "cannot predict itself"), (("w",), "belongs to the design")],
)
def test_an_imputer_that_makes_no_sense_is_refused(chain, arguments, message):
    with refused(message):
        chain.set_imputer(*arguments)


def test_names_stay_names_and_dtypes_are_kept():
    frame = INCOMPLETE.rename(columns={"x": "my var", "y": "a$b$-c"}).convert_dtypes()
    frame.index = [7] * len(frame)
    chain = SurveyMICEData(frame, DESIGN, rng=1)
    chain.set_imputer("a$b$-c", k_pmm=3)
    completed = chain.next_sample()
    assert completed.dtypes.equals(frame.dtypes) and completed.index.equals(frame.index)
    assert completed.notna().all(axis=None)
    assert chain.results["a$b$-c"].params[-2] > 0.5
