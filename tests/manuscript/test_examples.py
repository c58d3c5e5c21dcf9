"""The two examples that read real files. They run on few imputations, or on part of the rows."""

import ast
import runpy
import sys
from functools import partial

import docx
import joblib
import openpyxl
import pandas as pd
import pytest
from samples import NHANES, ROOT, real_file

import svymi

EXAMPLES = ROOT / "examples"


@pytest.fixture
def run_example(tmp_path, monkeypatch):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        with joblib.parallel_config("sequential"):
            return runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    return run


def test_the_paper_takes_at_most_30_statements_and_no_helper():
    nodes = list(ast.walk(ast.parse((EXAMPLES / "nhanes_paper.py").read_text("utf-8"))))
    assert sum(isinstance(node, ast.stmt) for node in nodes) <= 30
    assert not any(isinstance(node, ast.FunctionDef | ast.Lambda) for node in nodes)


def test_the_paper_is_written_to_word(run_example, monkeypatch, tmp_path):
    monkeypatch.setattr(svymi, "impute", partial(svymi.impute, m=2, strict=False))
    run_example("nhanes_paper.py", real_file("nhanes2017_2018.csv.gz"))
    document = docx.Document(tmp_path / "nhanes_paper.docx")
    assert (len(document.tables), len(document.inline_shapes)) == (4, 2)
    assert document.tables[0].rows[-1].cells[2].text == "5,210"
    cells = [cell.text for table in document.tables for row in table.rows for cell in row.cells]
    text = " ".join([*cells, *(paragraph.text for paragraph in document.paragraphs)])
    assert "p for trend" in text and "Rubin's rules" in text
    assert not any(code in text for code in ("[T.", "C(", "notna", "==", "poverty_ratio"))


def test_obesity_is_near_the_published_prevalences():
    """NCHS Data Brief 360, which used measured BMI alone."""
    people = pd.read_csv(real_file("nhanes2017_2018.csv.gz"))
    people["ages"] = pd.cut(people["age"], [19, 39, 59, 80], labels=["20-39", "40-59", "60+"])
    survey = svymi.impute(
        people,
        NHANES,
        ["bmi", "waist_cm", "sex", "age"],
        where="age >= 20 & pregnant.fillna('No') != 'Yes'",
        domains=[("race", "ages")],
        m=5,
        seed=1,
        n_jobs=1,
    ).assign(obese="bmi >= 30")
    census_2000 = {"ages": {"20-39": 0.3966, "40-59": 0.3718, "60+": 0.2316}}
    obese = survey.mean("obese", by="race", standardize=census_2000).params.droplevel("term")
    found = obese[["NH White", "NH Black", "NH Asian"]].tolist()
    assert found == pytest.approx([0.422, 0.496, 0.174], abs=0.005)


@pytest.mark.filterwarnings("ignore:The chains for")
def test_the_namcs_study_reads_nchs_codes(run_example, tmp_path):
    path = real_file("namcs2008_nchs_codes.csv.gz")
    part = pd.read_csv(path).iloc[::10]
    part.rename(columns=str.lower).to_stata(tmp_path / "visits.dta", write_index=False)
    variables = run_example("namcs_race.py", tmp_path / "visits.dta", 2)
    assert len(variables["main"]) == 58
    sheet = openpyxl.load_workbook(tmp_path / "namcs_visits.xlsx").active
    assert (sheet["A4"].value, sheet["C4"].value) == (
        "Total",
        pytest.approx(part["PATWT"].sum() / 1000),
    )
    labelled = pd.read_csv(real_file("namcs2008.csv.gz"))["race"].value_counts()
    assert (
        variables["read_visits"](str(path))["race"].value_counts().to_dict() == labelled.to_dict()
    )
