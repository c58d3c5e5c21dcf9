import pytest
from numpy.testing import assert_allclose
from samples import DESIGN, complete, refused, with_blanks

import svymi


@pytest.mark.parametrize(
    ("formula", "remedy"),
    [
        ("y ~ factor(psu)", r"C\(x\)"),
        ("y ~ x + I(x^2)", r"I\(x\*\*2\)"),
        ("y ~ x + x**2", r"I\(x\*\*2\)"),
        ("y ~ .", "list the predictors"),
        ("y ~ x + (1 | psu)", "leave out random effects"),
        ("y ~ x + strata(sex)", "strata="),
        ("~y", "exactly one outcome"),
        ("y + x ~ 1", "exactly one outcome"),
        ("y ~ Sex", "Did you mean 'sex'"),
    ],
)
def test_r_habits_and_slips_get_the_remedy(frame, formula, remedy):
    with refused(remedy):
        svymi.fit(formula, frame, DESIGN)


@pytest.mark.parametrize(
    "text",
    [
        "psu >= 2 | (sex == 'Male')",
        "(sex == 'Male') & psu < 2",
        "x > 0 & y > 0",
        "(x > 0) + (y > 0)",
    ],
)
def test_a_condition_means_the_same_in_a_formula_as_in_assign(frame, text):
    survey = complete(frame).assign(term=text)
    assert_allclose(survey.glm(f"w ~ I({text})").params, survey.glm("w ~ term").params)


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("I(sex == 'female') ~ 1", "Did you mean 'Female'"),
        ("y ~ I(sex != 'male')", "Did you mean 'Male'"),
        ("I(psu == '1') ~ 1", "holds numbers"),
        ("y ~ C(psu, Treatment(0))", "not among its levels"),
        ("log(stratum) ~ x", "no finite value in 45 row"),
    ],
)
def test_a_label_or_a_reference_that_does_not_exist_is_refused(frame, formula, message):
    with refused(message):
        svymi.fit(formula, frame, DESIGN)


@pytest.mark.parametrize("name", ["my var", "x-g", "âge.1", "C", "np", "1/0", "it's"])
def test_a_column_name_is_never_code(frame, name):
    frame = with_blanks(frame, "x")
    plain = svymi.fit("y ~ x + C(sex)", frame, DESIGN, m=2, seed=1)
    renamed = svymi.fit(
        f"y ~ `{name}` + C(sex)", frame.rename(columns={"x": name}), DESIGN, m=2, seed=1
    )
    assert_allclose(renamed.params, plain.params)


def test_the_callers_functions_are_used_and_their_data_are_not(frame):
    def double(values):
        return 2 * values

    outside = frame["x"]  # noqa: F841
    survey = complete(frame)
    slope = survey.glm("y ~ x").params["x"]
    assert survey.glm("y ~ double(x)").params["double(x)"] == pytest.approx(slope / 2)
    with refused("no column 'outside'"):
        survey.glm("y ~ outside")
