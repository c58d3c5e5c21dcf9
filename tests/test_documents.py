"""The code of the README, the manual, the examples and the simulation study runs."""

import re
import runpy
import sys

import joblib
import pytest
from samples import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture
def run_example(tmp_path, monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        with joblib.parallel_config("sequential"):
            variables = runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")
        return variables, capsys.readouterr().out

    return run


@pytest.mark.filterwarnings("ignore:samplics is archived")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name
)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    variables = {}
    for block in (blocks(ROOT / "docs" / "tutorial.md")[0], *blocks(page)):
        exec(block, variables)
    assert capsys.readouterr().out


def test_the_quickstart_prints_the_readmes_table(run_example, tmp_path):
    """Another BLAS may take the chains elsewhere, so the digits are left out of the comparison."""

    def outline(text):
        return [
            re.sub(r"[-\d.\s]+", " ", line)
            for line in text.splitlines()
            if line.startswith(("  Yes", "Prop"))
        ]

    _, printed = run_example("quickstart.py")
    assert outline(printed) == outline((ROOT / "README.md").read_text("utf-8")) != []
    assert (tmp_path / "quickstart.png").exists()


def test_hes_replication(run_example):
    variables, _ = run_example("he_model.py", 20)
    assert (variables["means"] / variables["theory"]).mean().tolist() == pytest.approx(
        [1, 1, 1], abs=0.2
    )


def test_kims_replication(run_example):
    unplanned, planned = run_example("kim_domains.py", 2)[0]["means"]["predicted"]
    assert unplanned > 1.3 and planned == pytest.approx(1, abs=0.1)


def test_power_gives_grahams_table_2(run_example):
    variables, _ = run_example("graham_power.py", 1)
    assert variables["PUBLISHED"].size == 30
    assert (variables["PUBLISHED"] - variables["computed"]).abs().max(axis=None) <= 0.015
