"""Cox models, curves and the log-rank test, against what reference/survival.R stored."""

import json
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import ROOT, complete, real_file

import svymi

FOLDER = ROOT / "tests" / "reference"
R = json.loads((FOLDER / "survival.json").read_text())
TAYLOR = svymi.Design(strata="stratum", psu="unit", weights="w")
DESIGNS = {
    "taylor": TAYLOR,
    "jackknife": svymi.ReplicateDesign("w", r"r\d+", "jkn", rscales=R["rscales"]),
    "fay": svymi.ReplicateDesign("w", r"r\d+", "fay", rho=0.3),
}
MARGINS = {"sex": {"female": 1600, "male": 1400}, "group": {"a": 1000, "b": 900, "c": 1100}}
PLAIN, DELAYED = "Surv(time, dead)", "Surv(entry, entry + time, dead)"
MODELS = {
    "efron": lambda s: s.cox(f"{PLAIN} ~ x + group"),
    "breslow": lambda s: s.cox(f"{PLAIN} ~ x + group", ties="breslow"),
    "strata": lambda s: s.cox(f"{PLAIN} ~ x", strata=["sex", "group"]),
    "entry": lambda s: s.cox(f"{DELAYED} ~ x + group"),
    "entry_strata_breslow": lambda s: s.cox(f"{DELAYED} ~ x * sex", "rare", "breslow"),
    "domain": lambda s: s.cox(f"{PLAIN} ~ x + sex", where="rare == 1"),
    "imputed_domain": lambda s: s.cox(f"{PLAIN} ~ x", where="group == 'a'"),
}
CURVES = {"all": (PLAIN, None), "male": (PLAIN, "sex == 'male'"), "entry": (DELAYED, None)}


@cache
def cohort(design, m=2):
    if design.startswith("raked"):
        return cohort(design.removeprefix("raked_").replace("raked", "taylor")).calibrate(MARGINS)
    long = pd.read_csv(FOLDER / "survival.csv").query("imputation <= @m")
    if design in R["factors"]:
        factors = np.array(R["factors"][design])[long["unit"] - 1]
        long = long.join(pd.DataFrame(factors * long[["w"]].to_numpy()).add_prefix("r"))
    return svymi.ImputedSurvey.from_long(long, DESIGNS[design], "imputation", "id")


def as_in_r(series):
    return series.rename(lambda term: term.replace("[T.", "").replace("]", ""))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("design", R["cox"])
def test_cox(design, model):
    result, expected = MODELS[model](cohort(design)), R["cox"][design][model]
    assert as_in_r(result.params).to_dict() == pytest.approx(expected["estimate"], rel=1e-6)
    tolerance = 1e-6
    if design == "raked" and "domain" in model:
        # R's linearisation gives 0.123 here for an SE that its own jackknife puts at 0.231.
        expected, tolerance = R["cox"]["raked_jackknife"][model], 0.05
    assert as_in_r(result.bse).to_dict() == pytest.approx(expected["se"], rel=tolerance)


@pytest.mark.parametrize("curve", CURVES)
@pytest.mark.parametrize(("design", "tolerance"), [("jackknife", 1e-6), ("taylor", 0.03)])
def test_curves_have_the_jackknifes_standard_errors(design, tolerance, curve):
    outcome, where = CURVES[curve]
    result = cohort(design, 1).survival(f"{outcome} ~ 1", at=[5, 10, 20, 30], where=where)
    assert_allclose(result.params, R["curves"][curve]["estimate"], rtol=1e-6)
    assert_allclose(result.bse, R["curves"][curve]["se"], rtol=tolerance)


@pytest.mark.parametrize(
    ("name", "by", "where"),
    [("sex", "sex", None), ("group", "group", None), ("domain", "sex", "rare == 1")],
)
def test_the_log_rank_test_is_rs_chi_square_as_an_adjusted_f(name, by, where):
    test = cohort("taylor", 1).survival(f"{PLAIN} ~ {by}", where=where).log_rank()
    design_df = test.df_denom + test.df_num - 1
    chi_square = test.statistic * test.df_num * design_df / test.df_denom
    assert chi_square == pytest.approx(R["log_rank"][name], rel=1e-6)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
def test_nhanes_mortality(ties):
    expected = pd.read_csv(real_file("nhanes2003_2006_svycoxph.csv"), index_col="term")
    people = pd.read_csv(real_file("nhanes2003_2006_mortality.csv.gz"))
    for name, first in {"race": "white", "smoking": "never", "diabetes": "no"}.items():
        levels = dict.fromkeys([first, *people[name].dropna()])
        people[name] = pd.Categorical(people[name], list(levels))
    incomplete = ["poverty_ratio", "smoking", "diabetes", "bmi", "sbp", "cholesterol"]
    design = svymi.Design(strata="sdmvstra", psu="sdmvpsu", weights="wtmec4yr")
    result = complete(people, design).cox(
        f"Surv(permth_exm, mortstat) ~ age + sex + race + {' + '.join(incomplete)}",
        ties=ties,
        where=" & ".join(["eligstat == 1", *(f"{name}.notna()" for name in incomplete)]),
    )
    assert_allclose(as_in_r(result.params)[expected.index], expected[f"coef_{ties}"], rtol=1e-6)
    assert_allclose(as_in_r(result.bse)[expected.index], expected[f"se_{ties}"], rtol=1e-6)
    assert result.to_frame()[["n", "df"]].drop_duplicates().values.tolist() == [[7946, 30]]
