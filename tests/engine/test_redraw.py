"""An analysis that the imputation model does not suit gets imputations of its own."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import DESIGN, complete, real_file, refused, simulated, with_blanks

import svymi
from svymi import Rule
from svymi.engine import redraw
from svymi.imputation import run

MODELLED = ["y", "v", "x", "age", "sex", "code"]


def people(size=15):
    """y and v are incomplete. So are crp and pregnant, which `impute` is not given."""
    frame, rng = simulated(size=size), np.random.default_rng(3)
    n, female = len(frame), frame["sex"] == "Female"
    frame = frame.assign(
        age=rng.integers(20, 80, n),
        v=rng.normal(size=n),
        code=rng.integers(1, 5, n),
        crp=rng.normal(size=n),
        pregnant=pd.Series(rng.choice(["yes", "no"], n, p=[0.1, 0.9])).where(female),
    )
    return with_blanks(frame, "y", "v", "crp")


def imputed(frame=None, columns=MODELLED, **options):
    frame = people() if frame is None else frame
    return svymi.impute(frame, DESIGN, columns, m=4, seed=1, n_jobs=1, **options)


@cache
def plain():
    return imputed().assign(
        square="x * x", by_function=lambda d: d["x"] ** 2, old="age >= 60", v_group="qcut(v, 3)"
    )


def unused():
    """The same survey, with no memory of any redraw."""
    return plain().take(4)


def redrawn(result):
    """The summary's line on it, or nothing."""
    return dict(result.fitted.estimates.traits.method).get("Redrawn", "")


def would_redraw(analysis):
    """The columns that an analysis would draw again. Nothing is drawn."""

    class DrawingError(Exception):
        pass

    def stop(data, sample, record, specification, columns):
        raise DrawingError(columns)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(redraw, "redraw", stop)
        try:
            analysis()
        except DrawingError as drawing:
            return set(drawing.args[0])
    return set()


def reloaded(survey, folder):
    survey.save(folder / "survey.parquet")
    return svymi.load(folder / "survey.parquet")


@pytest.mark.parametrize(
    ("formula", "options", "columns"),
    [
        ("y ~ x + v + age + sex + C(code)", {}, ""),
        ("y ~ scale(x) + I(12 * age + 6) + I(sex == 'Male')", {}, ""),
        ("x ~ age * sex", {}, ""),
        ("y ~ x * sex", {"where": "y.notna()"}, ""),
        ("y ~ x", {"where": "age < 78"}, ""),
        ("y ~ x", {"where": "pregnant.isna() | pregnant == 'no'"}, ""),
        ("y ~ x + w", {}, ""),
        ("y ~ np.cos(x)", {}, "y"),
        ("y ~ v + x * sex", {}, "y"),
        ("y ~ v * sex", {}, "y v"),
        ("x ~ v_group", {}, "v"),
        ("y ~ rcs(age, 4)", {}, "y"),
        ("y ~ x", {"by": "sex"}, "y"),
        ("y ~ x", {"where": "age >= 60"}, "y"),
        ("y ~ x", {"by": "stratum"}, "y"),
        ("y ~ x + group", {}, "y"),
        ("x ~ crp", {}, "crp"),
        ("y ~ crp", {}, "y crp"),
    ],
)
def test_only_the_columns_that_would_bias_a_model_are_redrawn(formula, options, columns):
    assert would_redraw(lambda: unused().glm(formula, **options)) == set(columns.split())


def test_a_table_redraws_its_own_columns_and_not_the_groups():
    assert would_redraw(lambda: unused().table_one(["y", "age"], by="v_group")) == {"y"}
    assert not would_redraw(lambda: unused().table_one(["y", "v", "age"], by="sex"))


def test_a_few_imputed_cells_matter_only_in_a_small_group():
    frame = simulated(size=60).assign(rare=lambda d: d.index % 60 == 0)
    survey = imputed(frame.assign(y=frame["y"].mask(frame.index < 4)), ["y", "x", "sex", "rare"])
    assert not would_redraw(lambda: survey.glm("y ~ rcs(x, 3) * sex + group"))

    lost = frame["y"].mask(frame["rare"] & (frame.index < 480))
    assert lost.isna().mean() < 0.01
    with_group, without = (
        imputed(frame.assign(y=lost), columns) for columns in (["y", "x", "rare"], ["y", "x"])
    )
    assert would_redraw(lambda: with_group.glm("y ~ x * rare")) == {"y"}
    assert would_redraw(lambda: without.glm("y ~ x + rare")) == {"y"}


def test_a_line_in_a_skewed_covariate_needs_a_redraw_and_one_in_its_log_does_not():
    frame = simulated(size=40).assign(dose=lambda d: np.exp(d["x"]))
    survey = imputed(with_blanks(frame, "dose"), ["y", "dose"])
    assert would_redraw(lambda: survey.glm("y ~ dose")) == {"dose"}
    assert not would_redraw(lambda: survey.glm("y ~ log(dose)"))


@cache
def with_declared_square():
    return imputed(columns=["y", "x", "age"], analyses="y ~ x + I(x**2)")


squares = st.builds(
    lambda spelling, shift, unit: spelling.format(f"({unit} * x + {shift})"),
    st.sampled_from(["I({0} * {0})", "I({0} ** 2)", "np.square({0})", "np.power({0}, 2)"]),
    st.integers(-50, 50),
    st.sampled_from([0.01, 1, -3, 1000]),
)


@given(squares, st.booleans())
@settings(max_examples=20)
def test_a_square_is_known_however_it_is_spelt_shifted_or_scaled(square, line_first):
    formula = f"y ~ x + {square}" if line_first else f"y ~ {square} + x"
    assert would_redraw(lambda: unused().glm(formula)) == {"y"}
    assert not would_redraw(lambda: with_declared_square().glm(formula))
    assert would_redraw(lambda: with_declared_square().glm(f"{formula} + I(x**3)")) == {"y"}


@given(st.integers(35, 65), st.sampled_from(["age >= {}", "~(age < {})", "age / 2 >= {} / 2"]))
@settings(max_examples=3)
def test_a_group_is_one_thing_whether_made_by_where_by_or_cut(edge, condition):
    survey = plain().assign(
        older=condition.format(edge), ages=f"cut(age, [0, {edge}, inf], ['a', 'b'])"
    )
    by_where = survey.mean("y", where=condition.format(edge))
    assert redrawn(by_where)
    for name in ("older", "ages"):
        by_group = survey.mean("y", by=name)
        assert_allclose(by_group.params.iloc[1], by_where.params.item(), atol=1e-5)
        assert_allclose(by_group.bse.iloc[1], by_where.bse.item(), atol=1e-5)


def test_spellings_of_a_square_give_the_same_numbers():
    def squared(values):
        return values * values

    spellings = ["I(x * x)", "I(x**2)", "square", "by_function", "squared(x)"]
    first = plain().glm("y ~ x + I(x * x)")
    for spelling in spellings:
        result = plain().glm(f"y ~ x + {spelling}")
        assert_allclose(result.params, first.params, atol=1e-5)
        assert_allclose(result.bse, first.bse, atol=1e-5)


def test_where_agrees_with_by():
    by_sex = plain().glm("y ~ x", by="sex")
    assert_array_equal(plain().glm("y ~ x", where="sex == 'Male'").params, by_sex.params["Male"])


@pytest.mark.parametrize("missing", ["y", "x"])
def test_a_redraw_removes_the_bias_of_a_term_that_the_model_lacks(missing):
    rng = np.random.default_rng(0)
    frame = simulated(size=60).assign(z=lambda d: rng.normal(size=len(d)))
    sign = np.where(frame["sex"] == "Male", 1, -1)
    frame["y"] += 0.5 * frame["x"] * frame["z"] * sign
    formula, term = "y ~ x * z * sex", "x:z:sex[T.Male]"
    truth = complete(frame).glm(formula).params[term]
    survey = imputed(with_blanks(frame, missing, share=0.3), ["y", "x", "z", "sex"])
    result = survey.glm(formula)
    as_imputed = survey.glm(formula, strict=False).params[term]
    assert abs(result.params[term] - truth) < 2 * result.bse[term]
    assert abs(result.params[term] - truth) < (truth - as_imputed) / 2


def test_a_function_that_looks_across_rows_guides_the_draws_as_its_values_do():
    def squared_z_score(values):
        return ((values - values.mean()) / values.std()) ** 2

    frame = simulated(size=30).assign(y=lambda d: d["y"] + 0.5 * d["x"] ** 2)
    frame["x"] = frame["x"].mask((frame["y"] > 1) & (frame.index % 2 == 0))
    survey = imputed(frame, ["y", "x"])
    plain_square = survey.glm("y ~ x + I(scale(x)**2)")
    result = survey.glm("y ~ x + squared_z_score(x)")
    assert abs(result.params.iloc[-1] - plain_square.params.iloc[-1]) < plain_square.bse.iloc[-1]


def test_the_survey_is_unchanged_and_the_result_has_what_was_used():
    survey = unused()
    before = survey.completed(0)
    result = survey.glm("y ~ x * sex")
    after = result.survey.completed(0)
    pd.testing.assert_frame_equal(survey.completed(0), before)
    pd.testing.assert_frame_equal(after.drop(columns="y"), before.drop(columns="y"))
    assert (after["y"] != before["y"]).equals(people()["y"].isna())
    assert "y, for this analysis, since the model lacked x × sex" in " ".join(
        str(result.summary()).split()
    )
    assert_array_equal(result.survey.glm("y ~ x * sex", strict=False).params, result.params)


def test_a_redrawn_survey_suits_that_analysis_and_not_those_of_other_columns():
    survey = plain().glm("y ~ x", by="sex").survey
    assert not would_redraw(lambda: survey.glm("y ~ x * sex"))
    assert would_redraw(lambda: survey.glm("v ~ x * sex")) == {"v"}


def test_the_draws_are_remembered_and_do_not_depend_on_what_was_asked_before():
    one, other = unused(), unused()
    other.glm("v ~ x * sex")
    other.glm("y ~ age * sex")
    assert_array_equal(one.glm("y ~ x * sex").params, other.glm("y ~ x * sex").params)
    assert not would_redraw(lambda: one.assign(unrelated="x + 1").glm("y ~ x * sex"))


def test_a_function_that_is_defined_again_is_not_taken_for_the_old_one():
    survey, curve = unused(), np.cos
    survey.glm("y ~ curve(x)")
    assert not would_redraw(lambda: (curve, survey.glm("y ~ curve(x)")))
    curve = np.abs
    assert would_redraw(lambda: (curve, survey.glm("y ~ curve(x)"))) == {"y"}


def test_a_loaded_survey_redraws_the_same_values(tmp_path):
    loaded = reloaded(plain(), tmp_path)
    for formula in ("y ~ x * sex", "y ~ x + by_function"):
        assert_allclose(loaded.glm(formula).params, plain().glm(formula).params, atol=1e-5)
    again = reloaded(loaded.glm("y ~ x * sex").survey, tmp_path)
    assert not would_redraw(lambda: again.glm("y ~ x * sex"))
    assert would_redraw(lambda: again.glm("v ~ x * sex")) == {"v"}


def test_a_function_lost_in_saving_stops_only_the_analyses_that_need_it(tmp_path):
    def high(frame):
        return frame["y"] > 0

    survey = plain().assign(high=high)
    loaded = reloaded(survey, tmp_path)
    assert "high" not in loaded.glm("y ~ x * sex").survey.completed(0)
    with refused("Assign that function again under the same name"):
        loaded.proportion("high", by="old")
    assert_array_equal(
        loaded.assign(high=high).proportion("high", by="old").params,
        survey.proportion("high", by="old").params,
    )


def test_derived_variables_follow_the_new_imputations():
    survey = plain().assign(twice="2 * y", halved=lambda d: d["y"] / 2)
    used = survey.glm("y ~ x * sex").survey.completed(1)
    assert_array_equal(used["twice"], 2 * used["y"])
    assert_array_equal(used["halved"], used["y"] / 2)


def test_a_column_that_was_left_out_is_imputed():
    result = plain().mean("crp")
    assert redrawn(result) == "crp, for this analysis, since impute had left out 'crp'"
    assert result.to_frame()["p_missing"].item() == people()["crp"].isna().mean()
    assert plain().completed(0)["crp"].isna().any()


@pytest.mark.parametrize("how", ["pregnant.fillna('no')", lambda d: d["pregnant"].fillna("no")])
def test_gaps_that_the_caller_fills_are_not_imputed(how):
    result = plain().assign(expecting=how).glm("y ~ x + expecting")
    assert redrawn(result).startswith("y, for")
    assert result.survey.completed(0)["expecting"].tolist() == [*people()["pregnant"].fillna("no")]


def test_a_question_that_some_were_never_asked_is_refused_with_remedies_that_work():
    frame = people()
    frame.loc[frame["pregnant"].dropna().index[:10], "pregnant"] = None
    survey = imputed(frame, ["x", "sex"])
    with refused("never asked") as refusal:
        survey.proportion("pregnant")
    where = re.search(r'where="(.*?)"', str(refusal.value))[1]
    rules = eval(re.search(r"rules=(\{.*?\})", str(refusal.value))[1])
    women = (frame["sex"] == "Female").sum()
    assert survey.proportion("pregnant", where=where).to_frame()["n"].max() == women
    assert imputed(frame, ["x"], rules=rules).proportion("pregnant").to_frame()["n"].max() == women
    with refused("never asked"):
        survey.proportion("pregnant")


def test_codes_in_a_column_that_was_left_out_are_refused():
    frame = people().assign(income=lambda d: (50 + 10 * d["x"]).round().mask(d.index < 20, 999))
    survey = imputed(frame, ["y", "sex"])
    with refused("y was imputed without 'income'.*999"):
        survey.glm("y ~ income")
    assert redrawn(survey.with_answers({"income": [999]}).glm("y ~ income"))


def test_a_gate_and_its_follow_up_are_redrawn_together():
    frame = with_blanks(simulated(), "sick", "x", share=0.15)
    frame["x"] = frame["x"].where(frame["sick"] == "Yes")
    survey = imputed(frame, ["y", "sex"], rules={"x": Rule(when="sick == 'Yes'")})
    assert would_redraw(lambda: survey.mean("x", by="group")) == {"x", "sick"}
    used = survey.mean("x", by="group").survey.completed(0)
    assert used["x"].notna().equals(used["sick"] == "Yes")


def test_many_conditions_make_one_group():
    where = "code == 1 & sex == 'Male' & group == 'a' & age > 30"
    groupings = plain().glm("y ~ x", where=where).survey._sample.record.specification.domains
    assert [len(grouping) for grouping in groupings] == [1]


def median(frame, weights):
    return np.quantile(frame["y"], 0.5, weights=weights, method="inverted_cdf")


@pytest.mark.parametrize(
    ("method", "arguments", "options"),
    [
        ("mean", ["y"], {"by": "group"}),
        ("total", ["y"], {"by": "group"}),
        ("quantile", ["y"], {"by": "group"}),
        ("proportion", ["v_group"], {"by": "group"}),
        ("count", [], {"by": ["v_group", "group"]}),
        ("ratio", ["y", "age"], {"by": "group"}),
        ("glm", ["y ~ group"], {}),
        ("margins", ["y ~ group", "group"], {}),
        ("cox", ["Surv(age, sick) ~ v"], {}),
        ("survival", ["Surv(age, sick) ~ 1"], {"at": [50], "by": "v_group"}),
        ("apply", [median], {"columns": "y", "by": "group"}),
        ("table_one", [["y"]], {"by": "group"}),
    ],
)
def test_every_estimator_redraws_unless_told_not_to_and_then_says_so(method, arguments, options):
    survey = unused()
    analyse = getattr(survey, method)
    assert would_redraw(lambda: analyse(*arguments, **options))
    result = analyse(*arguments, **options, strict=False)
    assert not survey._sample.record.redraws
    assert "strict=False" in str(result.summary() if hasattr(result, "summary") else result)


def test_a_test_of_association_redraws_too():
    assert would_redraw(lambda: unused().association("v_group", "group")) == {"v"}
    assert not would_redraw(lambda: unused().association("v_group", "group", strict=False))


def test_strict_can_be_set_when_loading_and_overridden_in_a_call(tmp_path):
    plain().save(tmp_path / "survey.parquet")
    lax = svymi.load(tmp_path / "survey.parquet", strict=False)
    assert not would_redraw(lambda: lax.glm("y ~ x * sex"))
    assert would_redraw(lambda: lax.glm("y ~ x * sex", strict=True))


def test_imputations_made_elsewhere_are_used_as_given():
    frames = [plain().completed(i) for i in range(4)]
    result = svymi.ImputedSurvey.from_frames(frames, DESIGN).glm("y ~ x * sex")
    assert_allclose(result.params, plain().glm("y ~ x * sex", strict=False).params)


@pytest.mark.parametrize("how", ["qcut(age, 4)", lambda d: d["age"] // 20])
def test_analyses_and_domains_may_name_derived_variables(how):
    survey = imputed(
        columns=["y"], derived={"ages": how}, analyses="y ~ x * C(ages)", domains="ages"
    )
    assert not would_redraw(lambda: survey.glm("y ~ x", by="ages"))
    assert would_redraw(lambda: survey.glm("y ~ x * age")) == {"y"}


def test_an_unknown_name_in_analyses_is_reported_and_the_rest_is_kept():
    with pytest.warns(UserWarning, match="names 'agee'.*Did you mean 'age'"):
        survey = imputed(columns=["y"], analyses="y ~ x * sex + agee")
    assert not would_redraw(lambda: survey.glm("y ~ x * sex"))
    with refused("Did you mean 'age'"):
        imputed(analyses="y ~ x * Age")


def test_a_planned_group_of_an_imputed_column_still_needs_its_outcome():
    survey = imputed(columns=["x", "v"], derived={"thirds": "qcut(v, 3)"}, domains="thirds")
    assert would_redraw(lambda: survey.mean("x", by="thirds")) == {"v"}


def test_a_paper_on_nhanes_redraws_only_where_it_matters():
    """BMI is 2% missing, blood pressure 6% and the poverty ratio 5%; the others under 1%."""
    adults = pd.read_csv(real_file("nhanes2003_2006_mortality.csv.gz"))
    design = svymi.Design(strata="sdmvstra", psu="sdmvpsu", weights="wtmec4yr")
    columns = ["age", "sex", "education", "hypertension", "bmi", "sbp", "poverty_ratio"]
    survey = svymi.impute(adults, design, columns, m=2, seed=1, n_jobs=1)
    survey = survey.assign(quartile="qcut(bmi, 4)")

    def model(terms, **options):
        return would_redraw(lambda: survey.glm(f"hypertension ~ {terms}", "binomial", **options))

    table = would_redraw(lambda: survey.table_one(columns[:4] + columns[5:], by="quartile"))
    assert table == {"sbp", "poverty_ratio"}
    for adjusted in ("1", "age + sex", "age + sex + education + poverty_ratio"):
        assert model(f"quartile + {adjusted}") == {"bmi"}
        assert not model(f"bmi + {adjusted}")
    assert not model("quartile + age", where="bmi.notna() & hypertension.notna()")
    assert not model("age * sex")


def test_too_many_groups_are_refused_with_a_remedy_that_works():
    frame = with_blanks(simulated(size=70), "y").assign(county=lambda d: d.index // 2)
    survey = imputed(frame, ["y", "x"])
    with refused("needs new imputations.*strict=False"):
        survey.mean("y", by="county")
    assert len(survey.mean("y", by="county", strict=False).params) == 840
    assert redrawn(survey.mean("y", where="county == 3"))


def test_a_test_of_association_says_what_became_of_the_imputations():
    assert "\nRedrawn: v, for this analysis" in str(plain().association("v_group", "group"))
    assert "\nNot checked: " in str(plain().association("v_group", "group", strict=False))
    assert "\n" not in str(plain().association("code", "sex"))


def test_a_redraw_keeps_to_the_workers_that_impute_was_given(monkeypatch, tmp_path):
    given, run_tasks = [], run.run_tasks
    survey, loaded = unused(), reloaded(imputed(), tmp_path)

    def recording(function, tasks, n_jobs, *rest):
        given.append(n_jobs)
        return run_tasks(function, tasks, 1, *rest)

    monkeypatch.setattr(run, "run_tasks", recording)
    survey.glm("y ~ x * sex")
    assert set(given) == {1}
    loaded.glm("y ~ x * sex")
    assert given[-1] is None
