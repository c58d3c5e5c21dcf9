import pytest
from samples import DESIGN, complete, refused

from svymi import Design, ImputedSurvey, Rule, impute


def test_table_one_holds_the_estimators_results(survey):
    table = survey.table_one(["y", "sick"], by="sex", medians="x")
    numbers = table.to_frame()
    means = survey.mean("y", by="sex")
    assert numbers.loc[("y", "Male", "y"), "se"] == means.bse["Male", "y"]
    difference = means.t_test({"Male": 1, "Female": -1})
    assert numbers.loc[("y", "Male", "y"), "p_value"] == pytest.approx(difference.pvalues.item())
    assert (
        numbers.loc[("sick", "Overall", "Yes"), "p_value"]
        == survey.association("sick", "sex").p_value
    )
    labels = [row[0] for row in table.rows]
    assert labels == ["y, mean (SD)", "sick, n (%)", "  No", "  Yes", "x, median (IQR)"]


def test_one_impossible_test_does_not_cost_the_table(frame):
    table = complete(frame.assign(all="same")).table_one(["all", "y"], by="sex")
    assert [row[-3] == "-" for row in table.rows] == [True, False, False]


def test_fmi_table_covers_the_imputed_columns(survey):
    numbers = survey.fmi_table().to_frame()
    assert set(numbers.index.get_level_values("variable")) == {"y", "sick", "group"}
    assert numbers.loc[("y", "y"), "fmi"] == survey.mean("y").to_frame().loc["y", "fmi"]


def test_pooling_like_imputations_keeps_the_p_value_of_a_table(frame):
    alone = complete(frame).association("sick", "sex").p_value
    pooled = ImputedSurvey.from_frames([frame.copy() for _ in range(20)], DESIGN)
    assert pooled.association("sick", "sex").p_value == pytest.approx(alone)


def test_a_census_gets_its_table_without_tests(frame):
    census = complete(frame.assign(f=1), Design(strata="stratum", psu="psu", weights="w", fpc="f"))
    assert "no sampling variance" in str(census.table_one(["sick"], by="sex"))


def test_the_missing_share_is_the_columns_own(survey):
    numbers = survey.table_one(["x", "y"], by="sex", where="group != 'a'", strict=False).to_frame()
    assert numbers.loc["x", "missing"].eq(0).all()
    assert numbers.loc["y", "missing"].between(0.15, 0.35).all()


def test_a_group_may_be_called_overall_and_an_empty_one_gets_no_column(frame):
    frame["group"] = frame["group"].replace({"a": "Overall"})
    table = complete(frame).table_one(["y", "sick"], by="group", where="group != 'b'")
    assert [header.split("\n")[0] for header in table.headers[1:5]] == [
        "Overall",
        "Overall",
        "c",
        "p",
    ]
    with refused("No row has a value of 'y'"):
        complete(frame).table_one("y", where="x > 99")


def test_a_question_that_some_skipped_says_of_whom_it_was_asked(frame):
    frame["sick"] = frame["sick"].where(frame["sex"] == "Female")
    survey = impute(frame, DESIGN, rules={"sick": Rule(when="sex == 'Female'")}, m=2, seed=1)
    table = survey.table_one(["y", "sick"], by="sex")
    assert table.notes[0].startswith(f"[1] Among the {frame['sick'].count()} to whom")
    assert table.rows[-1][3] == "0 (-)"


def test_the_rank_test_ignores_the_scale_and_its_direction(frame):
    frame["y"] = frame["y"].round()
    survey = complete(frame).assign(other="-exp(y)")
    p = survey.table_one([], by="group", medians=["y", "other"]).to_frame()["p_value"]
    assert p["other"].iloc[0] == pytest.approx(p["y"].iloc[0])
