"""What `check` reports, on simulated and on real files."""

import json
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from samples import DESIGN, NAMCS, ROOT, complete, real_file, refused, with_blanks

import svymi

DEMO = svymi.Design(strata="SDMVSTRA", psu="SDMVPSU", weights="WTMEC2YR")


def kinds(report):
    return list(zip(report.findings["column"], report.findings["kind"], strict=True))


@pytest.fixture
def raw(frame):
    return with_blanks(frame, "y").assign(
        id=frame.index + 1001,
        comment=[f"note {n}" for n in frame.index],
        unused=np.nan,
        answer=np.resize([1, 2, 1, 2, 9], len(frame)),
        dose=np.resize(["1,5", "2,5"], len(frame)),
        x_in_cm=frame["x"] * 2.54,
    )


def test_one_look_finds_everything_and_changes_nothing(raw):
    before, report = raw.copy(), svymi.check(raw, DESIGN)
    assert sorted(kinds(report)) == [
        ("answer", "missing-answer code"),
        ("comment", "identifier"),
        ("dose", "unreadable"),
        ("id", "identifier"),
        ("unused", "empty"),
        ("x_in_cm", "copy"),
    ]
    assert list(report.findings) == ["column", "kind", "found", "remedy"]
    pd.testing.assert_frame_equal(raw, before)
    pd.testing.assert_frame_equal(
        svymi.check(pl.from_pandas(raw), DESIGN).findings, report.findings
    )


def test_impute_refuses_with_all_that_would_give_a_wrong_number(raw):
    with refused("There are 5 things to mend"):
        svymi.impute(raw, DESIGN)


def test_the_notebook_table_keeps_names_as_text(raw):
    html = svymi.check(raw.rename(columns={"answer": "<b>answer"}), DESIGN)._repr_html_()
    assert "<table" in html and "&lt;b&gt;answer" in html and "<b>" not in html


def test_copies_are_found_under_other_labels_but_nested_identifiers_are_none(frame):
    data = frame.assign(
        code=frame["group"].map({"a": 3, "b": 1, "c": 2}),
        household=frame.index // 3,
        family=frame.index // 3 * 100 + frame.index % 2,
    )
    assert kinds(svymi.check(data, DESIGN)) == [("code", "copy")]


def test_mistakes_in_the_design_are_findings(frame):
    report = svymi.check(frame.assign(w=frame["w"].mask(frame.index < 3)), DESIGN)
    assert kinds(report) == [("w", "design")]
    assert "psu='psu'" in str(svymi.check(frame, svymi.Design(strata="stratum", weights="w")))
    assert "rows were dropped" in str(svymi.check(frame[frame["sex"] == "Male"], DESIGN))


def test_a_design_in_the_order_of_r_is_refused():
    with refused("by name"):
        svymi.Design("psu", "weight", "stratum")


def test_a_wide_questionnaire_agrees_with_its_codebook():
    adults = pd.read_csv(real_file("nhis2017_adults.csv.gz"))
    codebook = json.loads(real_file("nhis2017_adults_codes.json").read_text())
    design = svymi.Design(strata="pstrat", psu="ppsu", weights="wtfa_sa")
    report = svymi.check(adults, design)

    codes = {n: set(map(int, item["missing"])) & set(adults[n]) for n, item in codebook.items()}
    coded = [name for name in codes if codes[name]]
    found = [name for name in coded if codes[name] <= set(report.codes.get(name, ()))]
    false = [name for name, values in report.codes.items() if set(values) - codes.get(name, set())]
    assert len(coded) == 284
    assert len(found) >= 0.9 * len(coded)
    assert len(false) <= 0.02 * len(codebook)
    skips = {
        "smknow": "smkev == 1",
        "cigsda1": "smknow == 1",
        "hypdifv": "hypev == 1",
        "aasstill": "aasmev == 1",
        "dibage1": "dibev1 == 1",
        "ecigcur2": "ecigev2 == 1",
        "pregnow": "sex == 2 & age_p <= 49",
        "apsmam": "sex == 2 & age_p >= 30",
        "asisim": "sex == 1",
    }
    assert {name: report.rules[name].when for name in skips} == skips

    again = svymi.check(adults.replace(report.codes, np.nan), design, rules=report.rules)
    assert set(again.findings["kind"]) <= {"special value", "copy"}
    assert "smknow in [1, 2]" in report.rules["cigsday"].when


def test_a_questionnaire_without_codes_or_skips_has_no_findings():
    students = pd.read_csv(real_file("yrbs2019.csv.gz"))
    design = svymi.Design(strata="stratum", psu="psu", weights="weight")
    assert kinds(svymi.check(students, design)) == []


def test_physicians_who_gave_no_race_meet_no_refusal():
    visits = pd.read_csv(real_file("namcs2008.csv.gz"))
    for clusters in (None, "phycode"):
        columns = ["race", "ethnicity", "payment", "time_md", "age", "specialty"]
        assert kinds(svymi.check(visits, NAMCS, columns, clusters=clusters)) == []


@pytest.fixture(scope="module")
def demographics():
    return pd.read_sas(real_file("DEMO_J.xpt.gz"), format="xport", compression="gzip")


def test_one_error_lists_all_that_a_raw_file_needs(demographics):
    with pytest.raises(svymi.SvymiError) as caught:
        svymi.impute(demographics, DEMO)
    findings = svymi.check(demographics, DEMO).findings
    stopping = findings[findings["kind"] != "special value"]
    assert [part.found for part in caught.value.parts] == stopping["found"].tolist()
    assert {"SEQN", "DMDEDUC2", "INDHHIN2", "RIDEXPRG"} <= set(stopping["column"])


def test_the_zeros_of_an_xpt_file_are_zeros_at_any_scale(demographics, tmp_path):
    demographics.to_csv(tmp_path / "file.csv")
    scaled = [demographics.eval(f"WTMEC2YR = WTMEC2YR * {by}") for by in (1, 0.5, 2 / 5.2, 1e6)]
    for data in (*scaled, pd.read_csv(tmp_path / "file.csv")):
        row = complete(data, DEMO).mean("RIDAGEYR").to_frame().iloc[0]
        assert (row["n"], round(row["estimate"], 1)) == (8704, 38.4)


def test_the_guide_from_a_raw_file_runs(monkeypatch):
    monkeypatch.chdir(real_file("DEMO_J.xpt.gz").parent)
    page, names = (ROOT / "docs" / "raw-file.md").read_text(), {}
    for block in re.findall(r"```py\n(.*?)```", page, re.DOTALL):
        exec(block.replace('"DEMO_J.xpt"', '"DEMO_J.xpt.gz", format="xport"'), names)
    estimate = names["result"].params.item()
    assert estimate == pytest.approx(float(re.search(r"ratio is (\d\.\d+)", page)[1]), abs=0.02)
