"""Tables, trends, subgroups, curves and predictions from a fitted regression."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from samples import complete, refused, simulated
from statsmodels.genmod.families import Gamma, links

import svymi

GRADES = ["low", "middle", "high"]


def graded(labels, ordered=None):
    """A complete survey whose column `grade` has these labels, from low x to high."""
    frame = simulated()
    grade = pd.Series(np.array(labels, dtype=object)[pd.qcut(frame["x"], len(labels)).cat.codes])
    if ordered is not None:
        grade = pd.Categorical(grade, labels, ordered=ordered)
    return complete(frame.assign(grade=grade.infer_objects() if ordered is None else grade))


def labels_of(table):
    return [row[0].strip() for row in table.rows]


def test_a_table_has_readable_rows_counts_and_a_reference(frame):
    model = complete(frame).glm("sick ~ C(group, Treatment('b')) + I(x**2)", "binomial")
    table = svymi.regression_table(
        model, labels={"group": "Arm", ("group", "c"): "Sea", "x": "Dose"}
    )
    assert labels_of(table) == ["Arm", "a", "b", "Sea", "Dose²", "Total"]
    own = frame[frame["group"] == "b"]
    assert table.rows[2][1:3] == [
        f"{(own['sick'] == 'Yes').sum()} / {len(own)}",
        "1.00 (reference)",
    ]
    assert table.rows[1][2].startswith(f"{np.exp(model.params.iloc[1]):.2f} (")


def test_like_labels_do_not_merge_rows(frame):
    model = complete(frame).glm("y ~ group + x")
    same = dict.fromkeys(["group", "x", ("group", "b"), ("group", "c")], "Same")
    assert labels_of(svymi.regression_table(model, labels=same)).count("Same") == 4


def test_models_share_their_counts_only_if_they_have_the_same_rows(survey):
    models = [
        survey.glm("sick ~ group", "binomial"),
        survey.glm("sick ~ group + I(y**2)", "binomial"),
        survey.glm("sick ~ group", "binomial", where="sick.notna() & group.notna()"),
    ]
    table = svymi.regression_table(models, "group", {"sick.notna() & group.notna()": "all known"})
    assert [place for place, header in enumerate(table.headers) if header == "Cases / n"] == [1, 6]
    assert "Model 2. Adjusted for y². 5 imputations" in " ".join(table.notes)
    assert table.notes[-2] == "Model 3. Sample: all known. Unadjusted. No value was imputed."


def test_a_main_effect_beside_a_hidden_interaction_is_marked(frame):
    table = svymi.regression_table(complete(frame).glm("y ~ x * sex"), terms="x")
    assert table.rows[0][2].endswith("[1]")
    assert "reference level or zero of sex" in table.notes[0]


@pytest.mark.parametrize(
    ("formula", "family", "header"),
    [
        ("sick ~ sex", "poisson", "Risk ratios"),
        ("w ~ sex", Gamma(links.Log()), "Mean ratios"),
        ("psu ~ sex", "poisson", "Rate ratios"),
    ],
)
def test_a_log_links_ratio_is_named_for_its_outcome(frame, formula, family, header):
    assert svymi.regression_table(complete(frame).glm(formula, family)).title.startswith(header)


def test_a_multinomial_table_counts_each_outcomes_cases(frame):
    numbers = svymi.regression_table(complete(frame).glm("group ~ sex", "multinomial")).to_frame()
    assert (
        numbers.loc[("", "c: sex", "Male"), "cases"]
        == pd.crosstab(frame["group"], frame["sex"]).loc["c", "Male"]
    )


@pytest.mark.parametrize(
    ("labels", "ordered", "has_trend"),
    [
        (GRADES, True, True),
        (["<5", "5-9", "10+"], None, True),
        (GRADES, False, False),
        (["1_white", "2_black", "3_other"], None, False),
        ([1, 2, 3], None, False),
    ],
)
def test_a_p_for_trend_is_printed_only_for_grades(labels, ordered, has_trend):
    table = svymi.regression_table(graded(labels, ordered).glm("y ~ C(grade)"))
    assert ("p for trend" in labels_of(table)) == has_trend


@pytest.mark.parametrize(
    ("labels", "ordered", "term"),
    [
        (GRADES, True, "C(grade, levels=['middle', 'low', 'high'])"),
        (GRADES, True, "C(grade, Treatment('high'))"),
        (GRADES, True, "0 + grade"),
        (GRADES, False, "grade"),
        (["<5", "5-9", "10+"], None, "grade"),
        (["8_few", "9_some", "10_many"], None, "grade"),
        ([1, 2, 3], None, "C(grade, levels=[2, 1, 3])"),
    ],
)
def test_a_trend_follows_the_levels_own_order(labels, ordered, term):
    expected = graded([1, 2, 3]).glm("y ~ grade").to_frame().loc["grade", ["estimate", "se"]]
    found = graded(labels, ordered).glm(f"y ~ {term}").trend("grade").to_frame()
    assert_allclose(found.loc["grade", ["estimate", "se"]].astype(float), expected.astype(float))


def test_a_trend_needs_an_order_or_scores():
    model = graded(GRADES).glm("y ~ grade")
    with refused("no order but the alphabet's"):
        model.trend("grade")
    with refused("a number for each"):
        model.trend("grade", {"low": 1})
    scored = model.trend("grade", pd.Series([2, 4, 6], GRADES))
    assert scored.params["grade"] == pytest.approx(
        graded([2, 4, 6]).glm("y ~ grade").params["grade"]
    )
    assert "low = 2" in str(scored)


@pytest.mark.parametrize("right", ["x + sex + w", "x * sex + w", "x + sex:w", "0 + sex + x + w"])
def test_a_subgroups_model_keeps_all_but_the_grouping_column(frame, right):
    survey = complete(frame)
    found = survey.glm(f"y ~ {right}").subgroups("x", "sex")
    alone = survey.glm("y ~ x + w", where="sex == 'Male'").to_frame().loc["x"]
    assert found.to_frame().loc[("sex", "Male", "x"), "se"] == pytest.approx(alone["se"])
    # With x * sex, the model's own coefficient is the women's.
    assert ("Overall" in labels_of(found.to_table())) == ("*" not in right)


def test_subgroups_show_every_term_of_the_exposure_or_refuse(frame):
    survey = complete(frame)
    terms = survey.glm("y ~ x + I(x**2)").subgroups("x", "sex").to_frame().index.unique("term")
    assert len(terms) == 2
    for right in ("x * w", "x + I(x * w)"):
        with refused("no one effect"):
            survey.glm(f"y ~ {right}").subgroups("x", "sex")


def test_a_group_with_no_estimate_is_left_out_of_the_test_with_a_note(frame):
    frame.loc[frame["group"] == "c", "sick"] = "No"
    survey = complete(frame)
    found = survey.glm("sick ~ x", "binomial").subgroups("x", "group")
    rest = survey.glm("sick ~ x", "binomial", where="group != 'c'").subgroups("x", "group")
    assert found.to_frame()["p_interaction"].iloc[0] == pytest.approx(
        rest.to_frame()["p_interaction"].iloc[0]
    )
    assert "left out of this test" in found.to_table().notes[0]


@settings(max_examples=5)
@given(st.floats(-100, 100), st.floats(0.01, 100))
def test_a_curve_does_not_depend_on_the_exposures_units(shift, scale):
    frame = simulated(strata=4)

    def curve(x):
        model = complete(frame.assign(x=x(frame["x"]))).glm("y ~ x")
        return model.dose_response("x", reference=x(0), at=[x(1)])

    found, expected = curve(lambda x: shift + scale * x), curve(lambda x: x)
    assert_allclose(found.to_frame(), expected.to_frame(), rtol=1e-5)
    assert found.p_nonlinear == pytest.approx(expected.p_nonlinear, rel=1e-5)


def test_a_spline_replaces_other_forms_of_the_exposure_and_nothing_else(frame):
    survey = complete(frame).assign(q="qcut(x, 3)", ratio="x / w", product="x * w")
    assert len(survey.glm("y ~ q + I(x**2) + sex").dose_response("x").model.params) == 5
    assert "product" in survey.glm("y ~ ratio + product").dose_response("ratio").model.params
    with refused("no one curve"):
        survey.glm("y ~ x + product").dose_response("x")
    with refused("the model's outcome"):
        survey.glm("y ~ x").dose_response("y")


def test_a_curves_table_has_round_values_and_its_reference(frame):
    table = (
        complete(frame).glm("sick ~ x", "binomial").dose_response("x", reference=0.25).to_table()
    )
    assert {"-1", "0", "0.25", "1.5"} <= set(labels_of(table))
    assert dict(table.rows)["0.25"] == "1.00 (reference)"


def test_predictions_use_the_surveys_cut_points_and_keep_the_frames_rows(frame):
    model = complete(frame).assign(q="qcut(x, 3)").glm("y ~ q")
    found = model.predict(pd.DataFrame({"x": [-3, np.nan, 3]}, ["a", "a", "b"]))
    first, _, last = model.params
    assert_allclose(found["estimate"], [first, np.nan, first + last])
    assert list(found.index) == ["a", "a", "b"]
    assert model.predict(pd.DataFrame({"x": [None]})).isna().all(axis=None)
    with refused("'Q9', which the model did not see"):
        model.predict(pd.DataFrame({"q": ["Q9"]}))


def test_a_model_with_a_chosen_reference_can_be_pickled(frame):
    model = complete(frame).glm("y ~ C(sex, Treatment('Male'))")
    assert pickle.loads(pickle.dumps(model)).params.equals(model.params)
