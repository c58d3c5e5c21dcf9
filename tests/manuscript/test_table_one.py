import pytest
from samples import DESIGN, complete

from svymi import Design, ImputedSurvey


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
