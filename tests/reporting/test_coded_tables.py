"""Tables of numeric codes, and tables in CSV."""

import io

import numpy as np
import pandas as pd
import pytest
from samples import complete, real_file

import svymi


def test_a_nominal_code_of_nhanes_is_shown_by_level():
    people = pd.read_sas(real_file("DEMO_J.xpt.gz"), format="xport", encoding=None)
    survey = complete(people, svymi.Design(strata="SDMVSTRA", psu="SDMVPSU", weights="WTMEC2YR"))
    text = str(survey.table_one(["RIDRETH3"], by="RIAGENDR", where="RIDAGEYR >= 20"))
    assert "RIDRETH3, n (%)" in text and "0.054" in text


def test_the_caller_can_say_that_a_number_is_a_category(frame):
    survey = complete(frame.assign(county=np.resize(np.arange(101, 126), len(frame))))
    declared = str(survey.table_one(["county"], by="sex", categorical="county"))
    assert "county, n (%)" in declared
    assert str(survey.table_one(["C(county)"], by="sex")) == declared


def test_limits_in_a_csv_are_numbers(frame):
    model = complete(frame).glm("y ~ sex + x")
    table = pd.read_csv(io.StringIO(svymi.regression_table({"Model": model}).to_csv()), index_col=0)
    limits = table.filter(regex="(low|high)$").loc["Male"].astype(float).tolist()
    assert limits[0] < 0
    assert limits == pytest.approx(model.conf_int().loc["sex[T.Male]"].tolist(), abs=0.005)


def test_a_csv_keeps_its_marks_and_their_footnotes(frame):
    text = complete(frame).table_one(["sick"], by="sex", where="stratum < 2").to_csv()
    marked = [line for line in text.splitlines() if "*" in line]
    assert marked[0].startswith("No,") and "NCHS standard" in marked[-1]
