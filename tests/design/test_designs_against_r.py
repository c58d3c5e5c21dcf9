"""Several stages, crossed strata and calibration, against what reference/designs.R stored."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import ROOT

import svymi

FOLDER = ROOT / "tests" / "reference"
R = json.loads((FOLDER / "designs.json").read_text())
STRATA = ("round", "region")


def staged(psu, fpc=None, strata=STRATA):
    return svymi.Design(strata=strata, psu=psu, fpc=fpc, weights="w")


ONE_STAGE = staged("district")
TWO_STAGES = staged(["district", "school"], ["districts", "schools"])
THREE_STAGES = staged(["district", "school", "pupil"], ["districts", "schools", "pupils"])
JACKKNIFE = svymi.ReplicateDesign("w", r"r\d+", "jkn", rscales=R["rscales"])
SEX = {"sex": {"female": 2100, "male": 1900}}
COUNTS = SEX | {"group": {"a": 1300, "b": 1200, "c": 1500}}
SURVEYS = {
    "crossed": (ONE_STAGE,),
    "two_stages": (TWO_STAGES,),
    "three_stages": (THREE_STAGES,),
    "strata_at_each_stage": (
        staged(["district", "school"], ["districts", "schools_of_kind"], [STRATA, "kind"]),
    ),
    "no_fpc": (staged(["district", "school"]),),
    "raking": (ONE_STAGE, COUNTS, "raking"),
    "linear": (ONE_STAGE, COUNTS, "linear"),
    "one_margin": (ONE_STAGE, SEX, "raking"),
    "raking_with_a_number": (ONE_STAGE, COUNTS | {"x": 12300}, "raking"),
    "linear_with_a_number": (ONE_STAGE, COUNTS | {"x": 12300}, "linear"),
    "raking_two_stages": (TWO_STAGES, COUNTS, "raking"),
    "raking_jackknife": (JACKKNIFE, COUNTS, "raking"),
    "linear_jackknife": (JACKKNIFE, COUNTS, "linear"),
}
ANALYSES = {
    "mean": lambda s: s.mean("y"),
    "total": lambda s: s.total("y"),
    "ratio": lambda s: s.ratio("y", "x"),
    "domain_total": lambda s: s.total("y", where="x > 3.5"),
    "by_imputed": lambda s: s.mean("y", by="group"),
    "contrast": lambda s: s.mean("y", by="group").t_test({"a": 1, "c": -1}),
    "regression": lambda s: s.glm("y ~ sex + x"),
}


@cache
def pupils(name):
    design, *calibration = SURVEYS[name]
    long = pd.read_csv(FOLDER / "designs.csv")
    factors = np.array(R["factors"])[long["unit"] - 1]
    long = long.join(pd.DataFrame(factors * long[["w"]].to_numpy()).add_prefix("r"))
    survey = svymi.ImputedSurvey.from_long(long, design, "imputation", "id")
    return survey.calibrate(*calibration) if calibration else survey


def assert_as_in_r(survey, name, analysis):
    result, expected = ANALYSES[analysis](survey), R["results"][name][analysis]
    assert_allclose(result.params, expected["estimate"], rtol=1e-6)
    assert_allclose(result.bse, expected["se"], rtol=1e-6)


@pytest.mark.parametrize("analysis", ANALYSES)
@pytest.mark.parametrize("name", SURVEYS)
def test_estimates_and_standard_errors(name, analysis):
    assert_as_in_r(pupils(name), name, analysis)


@pytest.mark.parametrize(
    "name", ["three_stages", "strata_at_each_stage", "raking_with_a_number", "linear_jackknife"]
)
def test_a_saved_survey_keeps_its_design(name, tmp_path):
    pupils(name).save(tmp_path / "survey.parquet")
    loaded = svymi.load(tmp_path / "survey.parquet")
    assert loaded.design == pupils(name).design
    assert_as_in_r(loaded, name, "by_imputed")
