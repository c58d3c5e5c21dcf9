"""The functions of the expression language mean the same wherever they are written."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import DESIGN, complete, refused, simulated, with_blanks

import svymi
from svymi import Design, Rule
from svymi.data.columns import Column
from svymi.data.functions import cut

FRAME = simulated().assign(
    dose=lambda d: np.exp(d["x"]),
    hba1c=lambda d: (5.6 + d["x"] / 4).round(1).astype("float32"),
    income=lambda d: (3e6 * (5 + d["x"])).astype("int64"),
)
SURVEY = complete(FRAME)
X, Y, W = FRAME["x"], FRAME["y"], FRAME["w"]
MEAN = np.average(X, weights=W)
SD = np.sqrt(np.average((X - MEAN) ** 2, weights=W))
SHARE_BELOW = W[X.sort_values().index].cumsum().shift(fill_value=0).sort_index() / W.sum()


def value(text, survey=SURVEY, imputation=0):
    return survey.assign(result=text).completed(imputation)["result"]


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("qcut(x, 4) == 'Q4'", SHARE_BELOW >= 0.75),
        ("qcut(x, [0, 0.3, 1], ['low', 'high']) > 'low'", SHARE_BELOW >= 0.3),
        ("scale(x) > 0.5", (X - MEAN) / SD > 0.5),
        ("where(sex == 'Male', x, -x) > 0", (FRAME["sex"] == "Male") == (X > 0)),
        ("minimum(x, y, 1) > 0", (X > 0) & (Y > 0)),
        ("maximum(x, y) > 0", (X > 0) | (Y > 0)),
        ("log2(dose) > 1", FRAME["dose"] > 2),
        ("hba1c >= 5.7", FRAME["hba1c"] >= 5.7),
        ("hba1c == 5.7", FRAME["hba1c"] == 5.7),
        ("cut(hba1c, [0, 5.7, inf], ['a', 'b']) == 'b'", FRAME["hba1c"] >= 5.7),
        ("income * income * income > 15e6 ** 3", FRAME["income"] > 15e6),
    ],
)
def test_a_condition_picks_the_same_rows_in_assign_where_formulas_and_rules(condition, expected):
    assert value(condition).tolist() == expected.tolist()
    assert SURVEY.count(where=condition).params.item() == pytest.approx(W[expected].sum())
    inside, outside = (np.average(Y[rows], weights=W[rows]) for rows in (expected, ~expected))
    assert_allclose(SURVEY.glm(f"y ~ I({condition})").params, [outside, inside - outside])
    asked = FRAME.assign(answer=np.sin(FRAME.index).where(expected & (FRAME.index % 20 > 0)))
    rules = {"answer": Rule(when=condition)}
    survey = svymi.impute(asked, Design(weights="w"), [], rules=rules, m=2, seed=1, n_jobs=1)
    assert survey.completed(0)["answer"].notna().tolist() == expected.tolist()


@given(
    st.lists(st.integers(-6, 6) | st.none(), min_size=1),
    st.lists(st.integers(-5, 5) | st.sampled_from([-np.inf, np.inf]), min_size=2, unique=True),
    st.booleans(),
)
def test_cut_makes_the_groups_of_pandas(values, edges, right):
    values, edges = np.array(values, dtype=float), sorted(edges)
    found = cut(Column("x", values), edges, right=right)
    assert_array_equal(found.codes, pd.cut(values, edges, right=right).codes)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cut(x, [1, 0])", "edges that rise"),
        ("cut(x, [0, 0, 1])", "edges that rise"),
        ("cut(x, 4)", "a list of edges"),
        ("cut(rcs(x, 3), [0, 1])", "one number in each row"),
        ("cut(x, ['a', 'b'])", "a number is needed"),
        ("cut(x, [0])", "two or more edges"),
        ("cut(x, [0, 1, 2], ['a'])", "as many different labels"),
        ("cut(x, [0, 1, 2], ['a', 'a'])", "as many different labels"),
    ],
)
def test_cut_names_what_is_wrong_with_its_groups(text, cause):
    with pytest.raises(svymi.SvymiError, match=cause):
        value(text)


def test_a_power_of_whole_numbers_does_not_overflow():
    as_floats = complete(FRAME.astype({"income": float}))
    formula = "y ~ income + I(income**3)"
    assert_allclose(SURVEY.glm(formula).params, as_floats.glm(formula).params)


@given(
    st.lists(st.tuples(st.integers(-999, 999), st.integers(1, 9)), min_size=20, unique_by=min),
    st.integers(2, 3),
)
@settings(max_examples=15)
def test_a_weight_counts_as_so_many_rows(rows, groups):
    frame = pd.DataFrame(rows, columns=["x", "w"]).assign(x=lambda d: d["x"] + d.index / 1000)
    weighted = complete(frame, Design(weights="w"))
    repeats = frame.index.repeat(frame["w"])
    repeated = complete(frame.loc[repeats], Design())
    text = f"qcut(x, {groups})"
    assert value(text, weighted)[repeats].tolist() == value(text, repeated).tolist()
    assert_allclose(value("scale(x)", weighted)[repeats], value("scale(x)", repeated), atol=1e-9)


@given(st.floats(0.01, 100), st.floats(-100, 100))
@settings(max_examples=15)
def test_units_do_not_change_quartiles_scores_or_a_splines_test(unit, shift):
    other = f"({unit} * x + {shift})"
    assert value(f"qcut({other}, 4)").tolist() == value("qcut(x, 4)").tolist()
    assert_allclose(value(f"scale({other})"), (X - MEAN) / SD, atol=1e-8)
    first, second = (SURVEY.glm(f"y ~ rcs({each}, 4)") for each in ("x", other))
    assert_allclose(first.tvalues.iloc[1:], second.tvalues.iloc[1:], rtol=1e-5)


def test_a_restricted_cubic_spline_spans_the_natural_spline_at_harrells_knots():
    knots = np.quantile(X, [0.05, 0.35, 0.65, 0.95]).tolist()
    natural = f"cr(x, knots={knots[1:-1]}, lower_bound={knots[0]}, upper_bound={knots[-1]})"
    at = pd.DataFrame({"x": np.linspace(-4, 4, 9)})
    curves = [
        SURVEY.glm(f"y ~ {term}").predict(at)["estimate"]
        for term in ("rcs(x, 4)", f"rcs(x, {knots})", natural)
    ]
    assert_allclose(curves[0], curves[1])
    assert_allclose(curves[0], curves[2])


def test_cut_points_are_the_same_in_every_imputation_and_after_saving(survey, tmp_path):
    grouped = survey.assign(quartile="qcut(y, 4)")
    grouped.save(tmp_path / "survey.parquet")
    more = svymi.load(tmp_path / "survey.parquet").extend(1, n_jobs=1)
    rows = pd.concat(map(more.completed, range(more.m)))
    ranges = rows.groupby("quartile", observed=True)["y"].agg(["min", "max"])
    assert ranges.index.tolist() == ["Q1", "Q2", "Q3", "Q4"]
    assert (np.diff(ranges.to_numpy().ravel()) > 0).all()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("where(a > 1, 'high', 'low')", ["low", "high", None]),
        ("where(b > 1, 0, a)", [1, 0, 0]),
        ("where(b > 1, a > 1, 5)", [5, 1, None]),
        ("where(b > 1, None, b)", [1, None, None]),
        ("minimum(a, b)", [1, 2, None]),
        ("scale(b, center=False, rescale=2)", [0.5, 1, 1.5]),
    ],
)
def test_a_value_is_missing_only_where_it_depends_on_a_missing_one(text, expected):
    survey = complete(pd.DataFrame({"a": [1, 2, np.nan], "b": [1, 2, 3]}), Design())
    assert [None if pd.isna(each) else each for each in value(text, survey)] == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("np.log(dose, x)", "takes 1 argument"),
        ("qcut(psu, 5)", "too many equal values"),
        ("qcut(x, [0.2, 0.8])", "from 0 to 1"),
        ("qcut(x, 3, ['a', 'b'])", "a list of 3"),
        ("qcut(sex, 2)", "has the labels"),
        ("scale(0 * x)", "no SD"),
        ("where(x > 0, 'a', 1)", "mix labels with numbers"),
        ("rcs(x, 4)", "belongs in a formula"),
        ("rcs(x, 3) > 0", "only be a term of a formula"),
        ("rcs(x, 3.5)", "whole number"),
        ("rcs(x, [1, 0, 2])", "in order"),
        (lambda d: 3, "one value for each"),
        (lambda d: d["x"].iloc[1:], "keep the frame's index"),
    ],
)
def test_what_has_no_meaning_is_refused(text, message):
    with refused(message):
        value(text)


def test_a_third_argument_is_never_written_to():
    survey = complete(FRAME)
    value("np.minimum(x, y, dose)", survey)
    assert survey.mean("dose").params.item() == pytest.approx(np.average(FRAME["dose"], weights=W))


def test_ranks_are_those_within_each_data_set(survey):
    assert_array_equal(value("y.rank()", survey, 1), survey.completed(1)["y"].rank())


def test_a_function_gives_what_its_expression_does(survey):
    derived = survey.assign(text="y * x > 0", function=lambda d: d["y"] * d["x"] > 0)
    by_text, by_function = (derived.proportion(name).to_frame() for name in ("text", "function"))
    columns = ["estimate", "se", "p_missing"]
    assert_allclose(by_function[columns], by_text[columns])


def test_only_the_imputed_rows_count_as_missing_in_a_function_that_looks_across_rows(survey):
    centred = survey.assign(centred=lambda d: d["y"] - d["y"].mean())
    shares = [centred.mean(name).to_frame()["p_missing"].item() for name in ("centred", "y")]
    assert shares[0] == shares[1] < 0.5


def test_a_function_cannot_change_the_survey(survey):
    derived = survey.assign(taken=lambda d: d.pop("x"))
    pd.testing.assert_frame_equal(derived.completed(0).drop(columns="taken"), survey.completed(0))


def test_groups_whose_edges_move_between_imputations_are_refused(survey):
    with refused("other edges in each imputation"):
        value(lambda d: pd.qcut(d["y"], 4), survey)


def test_a_saved_survey_keeps_a_functions_values_and_not_its_code(survey, tmp_path):
    def doubled(frame):
        return 2 * frame["y"]

    survey.assign(twice=doubled).save(tmp_path / "survey.parquet")
    loaded = svymi.load(tmp_path / "survey.parquet")
    assert_array_equal(loaded.completed(3)["twice"], 2 * survey.completed(3)["y"])
    with refused("Assign it again under the same name"):
        loaded.extend(1, n_jobs=1)
    added = loaded.assign(twice=doubled).extend(1, n_jobs=1).completed(survey.m)
    assert_array_equal(added["twice"], 2 * added["y"])


def test_filling_a_skipped_question_keeps_its_rows_in_a_formula_as_in_assign():
    frame = with_blanks(FRAME, "dose", share=0.1)
    frame["dose"] = frame["dose"].where(frame["sick"] == "Yes")
    rules = {"dose": Rule(when="sick == 'Yes'")}
    survey = svymi.impute(frame, DESIGN, ["y"], rules=rules, strict=False, m=2, seed=1, n_jobs=1)
    assigned = survey.assign(filled="dose.fillna(0)").glm("y ~ filled")
    assert_allclose(survey.glm("y ~ dose.fillna(0)").params, assigned.params)


def test_a_model_with_contrasts_can_be_sent_to_a_worker():
    estimator = SURVEY.glm(
        "y ~ C(sex, Treatment('Male')) + C(group, Sum)"
    ).fitted.analysis.estimator
    assert pickle.loads(pickle.dumps(estimator)).terms == estimator.terms
