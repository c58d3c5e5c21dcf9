"""Exclusions, and counts and rates in NCHS's style."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import DESIGN, NAMCS, complete, real_file, refused

import svymi


def test_a_flow_counts_each_step_and_the_surveys_own_exclusions(frame):
    frame.loc[:9, "w"] = 0
    frame.loc[10:14, "y"] = None
    survey = svymi.impute(frame, DESIGN, ["x", "sex"], where="x > -1", m=2, seed=1)
    table = survey.flow({"High y": "y > 0"})
    high = frame[(frame["w"] > 0) & (frame["y"] > 0)]
    assert table.to_frame()["n"].tolist() == [360, 350, len(high), (high["x"] > -1).sum()]
    assert table.to_frame().loc["High y", "population"] == pytest.approx(high["w"].sum())
    assert table.notes[0] == "[1] 5 of those excluded lack a value that this step needs."
    own_name = survey.flow({"In range": "x > -1", "Examined": "w > 0"}).to_frame()
    assert list(own_name.index) == ["All rows in the file", "In range", "Examined"]


def test_namcs_visits_by_age_are_those_of_health_united_states():
    visits = pd.read_csv(real_file("namcs2008.csv.gz"))
    survey = complete(visits, NAMCS).assign(ages="cut(age, [0, 18, 45, 55, 65, 75, inf])")
    table = survey.count_table("ages")
    assert table.headers[2].startswith("Number in thousands")
    published = ["171,744", "243,979", "137,776", "146,335", "127,125", "129,010"]
    assert [row[2].split()[0] for row in table.rows[2:]] == published


def test_a_count_table_shows_codes_by_level_and_rates_where_it_has_a_population(frame):
    table = complete(frame).count_table(
        ["psu", "sex"], {"sex": {"Female": 400, "Male": 600}}, scale=1000
    )
    numbers = table.to_frame()["estimate"]
    assert_allclose(numbers["psu", "count"], frame.groupby("psu")["w"].sum())
    assert numbers["Total", "rate"].item() == pytest.approx(frame["w"].sum())
    assert [bool(row[-1]) for row in table.rows] == [True, *[False] * 5, True, True]


def test_an_unreliable_count_is_withheld_with_its_rate(frame):
    frame.loc[[0, 100], "group"] = "rare"
    people = dict.fromkeys(["a", "b", "c", "rare"], 1000)
    table = complete(frame).count_table("group", {"group": people})
    assert table.rows[-1][2] == table.rows[-1][4] == "* [1]"
    assert table.notes[0] == "[1] Withheld (*) under the NCHS standard: fewer than 10 rows."


@pytest.mark.parametrize(
    ("population", "cause"),
    [
        ({"sex": {"Female": 1, "Male": 1, "Total": 2}}, "has 'Total'"),
        ({"sex": {"Female": 1}}, "do not cover"),
        ({"sex": {"Female": 1, "Male": 1}, "sick": {"No": 1e3, "Yes": 1e3}}, "the same whole"),
        ({"Female": 1, "Male": 1}, "maps some of the table's columns"),
    ],
)
def test_populations_that_do_not_fit_are_refused(frame, population, cause):
    with refused(cause):
        complete(frame).count_table(["sex", "sick"], population)


def test_codes_that_label_both_domains_and_levels_get_the_right_population(frame):
    frame = frame.assign(half=frame["stratum"] % 2 + 1, code=pd.Categorical(frame["psu"]))
    counts = complete(frame).total("code", by="half")
    assert_allclose(counts.params / counts.per({1: 1, 2: 2, 3: 3}, 1).params, [1, 2, 3] * 2)
    assert_allclose(counts.params / counts.per({1: 1, 2: 2}, 1).params, [1, 1, 1, 2, 2, 2])
    with refused("could be of the domains or of the levels"):
        complete(frame).total("code", by="psu").per({1: 1, 2: 2, 3: 3})
    with refused("positive number"):
        counts.per("1,000")


def test_a_table_of_several_columns_takes_labels(frame):
    labels = {"sick": "Ill", ("sick", "No"): "Well", "sex": {"Male": "Men"}}
    table = complete(frame).proportion(["sick", "group"], by="sex").to_table(labels=labels)
    assert [row[0] for row in table.rows[7:9]] == ["Men, Ill", "  Well"]
