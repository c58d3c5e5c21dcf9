"""Cox models and survival curves: identities, awkward data, and the analyses that follow."""

import runpy
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from samples import DESIGN, ROOT, complete, real_file, refused, simulated, with_blanks

import svymi
from svymi.results import curves as curves_module
from svymi.risk_sets import RiskSets

OUTCOME = "Surv(time, dead)"
FIGURES = ["estimate", "se"]


def cohort(seed=0, **size):
    frame, rng = simulated(seed, **size), np.random.default_rng([seed, 2])
    lifetime = rng.exponential(30 * np.exp(-0.7 * frame["x"]))
    followed = rng.uniform(15, 45, len(frame))
    time = np.ceil(np.minimum(lifetime, followed))
    return frame.assign(time=time, dead=(lifetime < followed).astype(int))


@pytest.fixture(scope="module")
def declared():
    incomplete, formula = with_blanks(cohort(), "x"), f"{OUTCOME} ~ x + sex"
    columns = ["x", "sex", "time", "dead"]
    return svymi.impute(incomplete, DESIGN, columns, analyses=formula, m=5, seed=1, n_jobs=1)


def figures(result):
    return result.to_frame()[FIGURES].to_numpy()


@given(st.integers(0, 1000))
def test_risk_sets_hold_the_rows_of_a_stratum_between_entry_and_exit(seed):
    rng = np.random.default_rng(seed)
    entry, length, stratum = rng.integers(0, 4, (3, 25))
    exit, event, values = entry + length + 1.0, rng.random(25) < 0.5, rng.random(25)
    sets = RiskSets(entry, exit, event, stratum)
    times = sorted(set(zip(stratum[event], exit[event], strict=True)))
    at_risk = np.array([(stratum == s) & (entry < t) & (t <= exit) for s, t in times])
    assert_allclose(sets.at_risk(values), at_risk @ values)
    assert_allclose(sets.while_at_risk(sets.times), sets.times @ at_risk, atol=1e-12)


@given(st.integers(0, 1000))
def test_row_order_and_the_units_of_time_and_weight_do_not_matter(seed):
    frame = cohort(seed, strata=3, size=8)
    changed = frame.sample(frac=1, random_state=seed).assign(
        time=lambda d: np.sqrt(d["time"]), w=lambda d: d["w"] * 1e-6, x=lambda d: d["x"] + 1e4
    )
    before, after = (complete(d).cox(f"{OUTCOME} ~ x", strata="sex") for d in (frame, changed))
    assert_allclose(figures(before), figures(after), rtol=1e-6)


@given(st.integers(0, 1000))
def test_without_censoring_survival_is_a_proportion(seed):
    survey = complete(cohort(seed, strata=3, size=8).assign(dead=1))
    share = survey.assign(alive="1.0 * (time > 10)").mean("alive")
    assert_allclose(figures(survey.survival(f"{OUTCOME} ~ 1", at=10)), figures(share))


def test_splitting_each_persons_time_changes_nothing():
    frame = cohort().assign(start=0.0)
    late = frame["time"] > 10
    early_part = frame.assign(time=frame["time"].clip(upper=10), dead=frame["dead"] * ~late)
    split = complete(pd.concat([early_part, frame[late].assign(start=10.0)], ignore_index=True))
    for method, terms in (("cox", "x + sex"), ("survival", "sex")):
        whole = getattr(complete(frame), method)(f"{OUTCOME} ~ {terms}")
        parts = getattr(split, method)(f"Surv(start, time, dead) ~ {terms}")
        assert_allclose(figures(whole), figures(parts), rtol=1e-6)


def test_times_that_differ_by_rounding_are_tied():
    survey = complete(cohort().assign(born=lambda d: 240 + d.index % 7))
    months = survey.cox("Surv(born, born + time, dead) ~ x")
    years = survey.cox("Surv(born / 12, born / 12 + time / 12, dead) ~ x")
    assert_allclose(figures(months), figures(years), rtol=1e-9)
    at_8_months = survey.survival("Surv(time / 12, dead) ~ 1", at=8 / 12)
    assert_allclose(figures(at_8_months), figures(survey.survival(f"{OUTCOME} ~ 1", at=8)))


@pytest.mark.parametrize(
    "coded", [lambda d: d == 1, lambda d: d.map({0: "No", 1: "Yes"}), lambda d: d.astype("Int8")]
)
def test_the_event_may_be_true_or_yes(coded):
    frame = cohort()
    other = complete(frame.assign(dead=coded(frame["dead"]))).cox(f"{OUTCOME} ~ x")
    assert_allclose(figures(other), figures(complete(frame).cox(f"{OUTCOME} ~ x")))


@pytest.mark.parametrize("method", ["cox", "survival"])
@pytest.mark.parametrize(
    ("change", "outcome", "message"),
    [
        ({"time": lambda d: d["time"].mask(d.index < 3, -0.5)}, OUTCOME, "negative.* 3 row"),
        ({"dead": lambda d: d["dead"] + 1}, OUTCOME, r"has 1, 2.*Surv\(time, dead == 2\)"),
        ({"dead": lambda d: d["dead"] * (1 + d.index % 2)}, OUTCOME, "it has 0, 1, 2"),
        ({"dead": lambda d: d["dead"].map({0: "Alive", 1: "Dead"})}, OUTCOME, "dead == 'Dead'"),
        ({"dead": 0}, OUTCOME, "No analysed row has the event 'dead'"),
        ({}, "Surv(dead, time)", r"The order is Surv\(time, event\)"),
        ({"start": 1}, "Surv(start, time, dead)", "'time' is not after the entry time"),
        ({}, "Surv(time)", "Cannot read"),
        ({}, "dead", "must be a time to an event"),
    ],
)
def test_an_outcome_that_is_no_time_to_an_event_is_refused(method, change, outcome, message):
    with refused(message):
        getattr(complete(cohort().assign(**change)), method)(f"{outcome} ~ sex")


@pytest.mark.parametrize("strata", [None, ["sex", "stratum"]])
def test_a_level_without_events_is_named_and_the_rest_is_estimated(strata):
    frame = cohort().assign(safe=lambda d: (d["dead"] == 0) & (d["group"] == "a"))
    found = complete(frame).cox(f"{OUTCOME} ~ safe + x", strata).to_frame()
    assert "'safe' predicts the outcome perfectly" in found.loc["safe[T.True]", "note"]
    others = complete(frame).cox(f"{OUTCOME} ~ x", strata, where="safe == False")
    assert found.loc["x", "estimate"] == pytest.approx(others.params["x"], rel=1e-5)


def test_a_term_that_is_constant_in_every_risk_set_has_no_estimate():
    frame = cohort().assign(left=lambda d: d.index % 20 == 0)
    frame.loc[frame["left"], ["time", "dead"]] = 0.5, 0
    found = complete(frame).cox(f"{OUTCOME} ~ left + sex + x", strata="sex").to_frame()
    assert found["note"].str.contains("not estimable").tolist() == [True, True, False]
    alone = complete(frame).cox(f"{OUTCOME} ~ x", strata="sex")
    assert_allclose(found.loc[["x"], FIGURES], figures(alone), rtol=1e-6)


def test_a_level_that_one_imputation_lacks_has_no_estimate():
    first = cohort()
    second = first.assign(group=first["group"].replace("c", "b"))
    survey = svymi.ImputedSurvey.from_frames([first, second], DESIGN)
    found = survey.cox(f"{OUTCOME} ~ group + x").params
    assert found.isna().to_dict() == {"group[T.b]": False, "group[T.c]": True, "x": False}
    each = [complete(frame).cox(f"{OUTCOME} ~ group + x").params["x"] for frame in (first, second)]
    assert found["x"] == pytest.approx(np.mean(each))


def test_a_group_without_events_does_not_cost_the_others():
    survey = complete(cohort().assign(dead=lambda d: d["dead"] * (d["sex"] == "Male")))
    found = survey.cox(f"{OUTCOME} ~ x", by="sex").to_frame()
    assert "no event" in found.loc[("Female", "x"), "note"]
    men = survey.cox(f"{OUTCOME} ~ x", where="sex == 'Male'")
    assert_allclose(found.loc[["Male"], FIGURES], figures(men))


def test_a_curve_has_its_counts_and_ends_with_the_follow_up():
    frame = cohort()
    found = complete(frame).survival(f"{OUTCOME} ~ 1", at=[0, 20, 500]).to_frame()
    assert found.loc[20, "at_risk"] == (frame["time"] >= 20).sum()
    assert found.loc[20, "events"] == frame.query("time <= 20")["dead"].sum()
    assert found.loc[0, "estimate"] == 1
    assert np.isnan(found.loc[500, "estimate"]) and "followed" in found.loc[500, "note"]
    with refused("none negative"):
        complete(frame).survival(f"{OUTCOME} ~ 1", at=-1)
    with refused("two or more groups"):
        complete(frame).survival(f"{OUTCOME} ~ 1").log_rank()


def test_the_plot_shows_the_estimates_and_the_numbers_at_risk(monkeypatch):
    monkeypatch.setattr(curves_module, "CELLS_AT_ONCE", 5000)
    frame = cohort().replace({"sex": {"Male": "$1 or $2"}})
    curves = complete(frame).survival(f"{OUTCOME} ~ sex", at=20)
    figure = curves.plot(cumulative=True, labels={"time": "Months"})
    figure.canvas.draw()
    ax, table = figure.axes
    drawn = [np.interp(20, *line.get_data()) for line in ax.lines]
    assert_allclose(drawn, 100 * (1 - curves.params))
    at_start = [int(text.get_text()) for text in table.texts if text.get_position()[0] == 0]
    assert at_start == frame["sex"].value_counts().sort_index().tolist()
    assert ax.get_xlabel() == "Months" and "Log-rank p" in ax.get_legend().get_title().get_text()


def test_the_check_of_proportional_hazards_finds_the_term_that_changes():
    frame = cohort(size=40)
    fading = np.random.default_rng(3).weibull(np.where(frame["sex"] == "Male", 0.7, 1.5))
    frame = frame.assign(time=fading, dead=1)
    tests = complete(frame).cox(f"{OUTCOME} ~ sex + group").proportional_hazards()
    assert tests["df_num"].to_dict() == {"sex": 1, "group": 2, "All terms": 3}
    assert (tests["p_value"] < 0.001).tolist() == [True, False, True]


def test_trend_subgroups_dose_response_and_tables_work_on_a_cox_model():
    survey = complete(cohort()).assign(score="(group == 'b') + 2 * (group == 'c')")
    model = survey.cox(f"{OUTCOME} ~ x + group", strata="sex")
    trend = model.trend("group", scores=[0, 1, 2]).params["group"]
    assert trend == pytest.approx(survey.cox(f"{OUTCOME} ~ x + score", "sex").params["score"])
    men = survey.cox(f"{OUTCOME} ~ x + group", where="sex == 'Male'").params["x"]
    subgroups = model.subgroups("x", by="sex").to_frame()
    assert subgroups.loc[("sex", "Male", "x"), "estimate"] == pytest.approx(men)
    spline = survey.cox(f"{OUTCOME} ~ rcs(x, [-1, 0, 1]) + group", "sex")
    ratios = spline.predict(pd.DataFrame({"x": [0, 1.5], "group": "a"}))["estimate"]
    curve = model.dose_response("x", knots=[-1, 0, 1], reference=0, at=[1.5]).to_frame()
    assert curve.loc[1.5, "estimate"] == pytest.approx(np.log(ratios[1] / ratios[0]))
    table = str(svymi.regression_table({"Adjusted": model}))
    assert "HR (95% CI)" in table and f"{np.exp(model.params['x']):.2f}" in table


def test_a_declared_model_is_not_drawn_again_even_after_saving(declared, tmp_path):
    declared.save(tmp_path / "survey.parquet")
    loaded = svymi.load(tmp_path / "survey.parquet").cox(f"{OUTCOME} ~ x + sex")
    assert "Redrawn" not in str(loaded)
    assert_allclose(figures(loaded), figures(declared.cox(f"{OUTCOME} ~ x + sex")))


def test_the_outcome_and_the_strata_may_be_derived_columns(declared):
    derived = declared.assign(years="time / 12", died="dead == 1", male="sex == 'Male'")
    found = derived.cox("Surv(years, died) ~ x", strata="male")
    same = declared.cox(f"{OUTCOME} ~ x", strata="sex", strict=False)
    assert found.params["x"] == pytest.approx(same.params["x"], abs=same.bse["x"])


def test_a_covariate_missing_with_the_event_keeps_its_hazard_ratio_though_times_are_coarse():
    """Breslow's ties in the imputation model would weaken it by 18%."""
    frame = cohort(size=400).assign(time=lambda d: np.ceil(d["time"] / 15))
    blank = np.random.default_rng(1).random(len(frame)) < 0.1 + 0.4 * frame["dead"]
    incomplete = frame.assign(x=frame["x"].mask(blank))
    found = svymi.fit(f"{OUTCOME} ~ x", incomplete, DESIGN, m=10, seed=1, n_jobs=1)
    truth = complete(frame).cox(f"{OUTCOME} ~ x")
    assert found.params["x"] == pytest.approx(truth.params["x"], rel=0.08)


def test_the_nhanes_example_reaches_a_tipping_point(tmp_path, monkeypatch):
    path = real_file("nhanes2003_2006_mortality.csv.gz")
    complete_cases = pd.read_csv(real_file("nhanes2003_2006_svycoxph.csv"), index_col="term")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["nhanes_mortality.py", str(path)])
    with joblib.parallel_config("sequential"):
        made = runpy.run_path(str(ROOT / "examples" / "nhanes_mortality.py"), run_name="__main__")
    estimate, se = complete_cases.loc["cholesterol", ["coef_efron", "se_efron"]]
    assert made["model"].params["cholesterol"] == pytest.approx(estimate, abs=se)
    assert 40 < made["shifted"].tipping_point < 80
    assert {file.name for file in tmp_path.iterdir()} == {"survival.png", "sensitivity.png"}
