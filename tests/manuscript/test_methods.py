"""The methods paragraph says what was done, and nothing that was not."""

import re

import pytest
from samples import DESIGN, complete, refused, with_blanks
from sklearn.tree import DecisionTreeRegressor

import svymi
from svymi import Rule

BARTLETT = "Bartlett et al. 2015"


def test_it_gives_the_design_the_missing_shares_and_the_models(survey):
    text = survey.take(3).glm("y ~ sick + x").methods({"y": "the score"})
    blank = survey.to_long().query("`.imp` == 0").isna()
    for phrase in (
        "8 strata and 24 primary sampling units",
        f"the score ({blank['y'].mean():.1%}) and sick ({blank['sick'].mean():.1%})",
        f"In all, {(blank['y'] | blank['sick']).mean():.1%}",
        "We used 3 imputations",
        "sick by probit regression",
        "random intercepts for stratum and PSU",
        "a linear regression of the score on sick and x",
        "the design's 16",
        f"svymi {svymi.__version__}",
    ):
        assert phrase in text
    assert BARTLETT not in text


def test_each_citation_has_its_reference_and_no_other_does(survey):
    paragraph, references = survey.proportion("sick").methods().split("\n\nReferences\n")
    cited = re.findall(r"\(((?:van )?[A-Z]\w+)[^()]* (\d{4})\)", paragraph)
    listed = references.splitlines()
    assert len(cited) == len(listed) > 3
    assert all(
        any(line.startswith(name) and year in line for line in listed) for name, year in cited
    )


def test_compatible_draws_are_claimed_only_for_the_analysis_that_had_them(survey):
    curved = survey.glm("sick ~ I(y**2)", "binomial")
    assert BARTLETT in curved.methods()
    assert "held the terms" not in curved.survey.glm("x ~ sex + y").methods()
    unchecked = survey.glm("sick ~ I(y**2)", "binomial", strict=False).methods()
    assert "did not check" in unchecked and BARTLETT not in unchecked


def test_complete_cases_claim_no_imputation(survey):
    text = survey.glm("y ~ x", where="y.notna()").methods()
    size = survey.to_long().query("`.imp` == 0")["y"].count()
    assert f"covered {size} records" in text and "No value that it used was imputed" in text
    assert "Rubin" not in text


def test_rules_are_reported(frame):
    frame = with_blanks(frame, "y", "sick", "x")
    frame["double"] = 2 * frame["x"]
    rules = {
        "y": Rule(shift=-2, bounds=(-9, 9)),
        "sick": Rule(shift={"Yes": 0.5}),
        "double": Rule(equals="2 * x"),
    }
    survey = svymi.impute(frame, DESIGN, ["y", "sick", "x", "double"], rules=rules, m=2, seed=1)
    text = survey.mean("y").methods()
    assert "y were shifted by -2" in text and "was Yes were shifted by 0.5" in text
    assert "within set bounds" in text and "missing at random" not in text
    computed = survey.mean("double").methods()
    assert "double by computation from other variables; x by linear regression" in computed


def test_a_learner_is_named_and_not_credited_with_splines(frame):
    rules = {"y": Rule(method=DecisionTreeRegressor(max_depth=2))}
    survey = svymi.impute(with_blanks(frame, "y"), DESIGN, ["y", "x"], rules=rules, m=2, seed=1)
    text = survey.mean("y").methods()
    assert "y by DecisionTreeRegressor" in text and "Splines" not in text


@pytest.mark.parametrize(
    ("analysis", "phrase"),
    [
        (
            lambda s: s.cox("Surv(w, sick) ~ x", "sex", "breslow"),
            "Breslow's method for ties (Binder 1992), stratified by sex",
        ),
        (lambda s: s.glm("psu ~ x", "ordinal"), "an ordinal logistic"),
        (lambda s: s.glm("group ~ x", "multinomial"), "a multinomial logistic"),
        (
            lambda s: s.glm("stratum ~ x", "negative_binomial", exposure="w"),
            "logarithm of w as an offset",
        ),
        (lambda s: s.glm("y ~ C(psu)").trend("psu"), "scored psu, with 1 = 1, 2 = 2, 3 = 3"),
        (lambda s: s.margins("y ~ sex + x", "sex"), "predictive margins over sex"),
        (lambda s: s.mean("y", by="sex"), "within each group of sex"),
        (lambda s: s.calibrate({"sex": {"Female": 5, "Male": 5}}).mean("y"), "of sex by raking"),
    ],
)
def test_the_estimator_is_described(frame, analysis, phrase):
    assert phrase in analysis(complete(frame)).methods()


def test_lonely_psus_are_reported(frame):
    design = svymi.Design(strata="stratum", psu="psu", weights="w", lonely_psu="adjust")
    frame.loc[frame["stratum"] == 0, "psu"] = 1
    assert "centred at the grand mean" in complete(frame, design).mean("y").methods()


def test_a_derived_result_points_to_the_first(survey):
    with refused("Call it on the first result"):
        survey.proportion("sick", by="sex").ratios("Male").methods()


def test_a_households_answer_has_no_intercept_for_the_household(frame):
    frame["household"] = frame.index // 3
    income = frame.groupby("household")["y"].transform("first")
    frame["income"] = income.mask(frame["household"] % 4 == 0)
    survey = svymi.impute(frame, DESIGN, ["income", "x"], clusters="household", m=2, seed=1)
    text = survey.mean("income").methods()
    assert "one value for each household" in text and "intercepts for stratum and PSU (" in text
