"""Figures that agencies published from their own files, and the real-data runs of the manual."""

import pandas as pd
import pytest
from samples import NAMCS, NHANES, complete, real_file

import svymi
from svymi import ImputedSurvey


def test_namcs_visit_totals():
    """Health, United States: thousands of visits in 2008."""
    survey = complete(pd.read_csv(real_file("namcs2008.csv.gz")), NAMCS)
    totals = survey.assign(ages="cut(age, [0, 18, 45, 55, 65, 75, inf])").total("ages").params
    assert (totals / 1000).round().tolist() == [171744, 243979, 137776, 146335, 127125, 129010]


def test_namcs_race_as_r_gives_it():
    survey = complete(pd.read_csv(real_file("namcs2008.csv.gz")), NAMCS)
    columns = ["estimate", "se", "deff_com"]
    imputed = survey.proportion("race_nchs").to_frame().loc["White", columns]
    observed = survey.proportion("race", where="race.notna()").to_frame().loc["White", columns]
    assert list(imputed) == pytest.approx([0.8393181, 0.0124121, 32.831], rel=2e-5)
    assert list(observed) == pytest.approx([0.834590, 0.015216, 32.403], rel=5e-5)


def test_nhanes_obesity():
    """NCHS Data Brief 360."""
    survey = complete(pd.read_csv(real_file("nhanes2017_2018.csv.gz")), NHANES).assign(
        obese="bmi >= 30", ages="cut(age, [20, 40, 60, inf], ['20-39', '40-59', '60+'])"
    )
    adults = "age >= 20 & bmi.notna() & pregnant.fillna('No') != 'Yes'"
    by_age = survey.mean("obese", by="ages", where=adults).params
    assert (100 * by_age).round(1).tolist() == [40.0, 44.8, 42.8]
    standard = {"ages": {"20-39": 0.3966, "40-59": 0.3718, "60+": 0.2316}}
    assert (
        round(100 * survey.mean("obese", where=adults, standardize=standard).params.item(), 1)
        == 42.4
    )


def test_pisa_mathematics():
    """NCES, for the Netherlands in 2003."""
    students = pd.read_csv(real_file("pisa2003_nld.csv.gz"))
    design = svymi.ReplicateDesign("w_fstuwt", r"w_fstr\d+", "fay", rho=0.5)
    survey = ImputedSurvey.from_plausible_values(
        students, design, {"math": [f"pv{i}math" for i in range(1, 6)]}
    )
    overall, by_sex = survey.mean("math"), survey.mean("math", by="sex")
    assert [*overall.params.round(), *by_sex.params.round()] == [538, 535, 540]
    assert [*overall.bse.round(1), *by_sex.bse.round(1)] == [3.1, 3.5, 4.1]
    gap = by_sex.t_test([-1, 1])
    assert [*gap.params.round(1), *gap.bse.round(1)] == [5.1, 4.3]


def test_scf_net_worth():
    """The Federal Reserve, for 2022."""
    families = pd.read_csv(real_file("scf2022_implicates.csv.gz"))
    survey = ImputedSurvey.from_long(families, svymi.Design(weights="wgt"), "implicate", "yy1")
    assert round(survey.mean("networth").params.item(), -2) == 1_059_500


def test_the_unexamined_of_an_xpt_file_have_no_weight():
    people = pd.read_sas(real_file("DEMO_J.xpt.gz"), format="xport", encoding=None)
    survey = complete(people, svymi.Design(strata="SDMVSTRA", psu="SDMVPSU", weights="WTMEC2YR"))
    assert survey.mean("RIDAGEYR").to_frame()["n"].item() == 9254 - 550


def test_the_one_call_on_namcs_agrees_with_an_independent_sampler():
    visits = pd.read_csv(real_file("namcs2008.csv.gz"))
    auxiliary = ["age", "sex", "region", "msa", "specialty"]
    result = svymi.fit("race ~ 1", visits, NAMCS, auxiliary=auxiliary, clusters="phycode", seed=1)
    white = result.to_frame().loc["White"]
    assert white["estimate"] == pytest.approx(0.83, abs=0.005)
    assert white["se"] == pytest.approx(0.015, abs=0.001)
    assert white["fmi_he_com"] == pytest.approx(0.011, abs=0.002)
    assert white["fmi_low"] < 0.09 and white["fmi_high"] > 0.07


def test_nhanes_adults_impute_with_defaults():
    people = pd.read_csv(real_file("nhanes2017_2018.csv.gz")).drop(columns=["seqn", "wtint2yr"])
    rules = {"pregnant": svymi.Rule(when="sex == 'Female' & age <= 44")}
    survey = svymi.impute(people, NHANES, where="age >= 20", rules=rules, seed=1)
    assert survey.diagnostics()["converged"].all()
    adults = survey.to_long().query("`.imp` > 0 and age >= 20 and wtmec2yr > 0")
    assert adults.drop(columns="pregnant").notna().all(axis=None)
    assert adults.loc[adults["sex"] == "Male", "pregnant"].isna().all()
    for name in survey.diagnostics().index:
        seen = people[name].dropna()
        unseen = adults[name][~adults[name].isin(seen)].dropna()
        if len(unseen):
            assert seen.nunique() > 101 and unseen.equals(unseen.round(1))
            assert unseen.between(seen.min() / 2, 1.5 * seen.max()).all()
