"""Groups that were never asked."""

import re

import numpy as np
import pandas as pd
import pytest
from samples import DESIGN, NAMCS, NHANES, real_file, refused, simulated, with_blanks

import svymi


@pytest.fixture
def people():
    frame, rng = simulated(size=60), np.random.default_rng(2)
    return frame.assign(age=rng.integers(0, 81, len(frame)), state=rng.integers(1, 31, len(frame)))


def asked_if(frame, condition, name="y"):
    return with_blanks(frame.assign(**{name: frame[name].where(frame.eval(condition))}), name)


@pytest.mark.parametrize(
    "condition",
    [
        "age >= 20",
        "age <= 17",
        "sex == 'Female' & age >= 15 & age <= 49",
        "group in ['a', 'c']",
        "state not in [1, 6, 17]",
    ],
)
def test_the_rule_is_found_and_leaves_the_others_empty(people, condition):
    data = asked_if(people, condition)
    rules = svymi.check(data, DESIGN).rules
    assert rules == {"y": svymi.Rule(when=condition)}
    with refused(f"'y' has no answer in.*where=.{re.escape(condition)}"):
        svymi.fit("y ~ 1", data, DESIGN)
    assert svymi.check(data, DESIGN, rules=rules).findings.empty
    assert svymi.check(data, DESIGN, where=condition).findings.empty
    filled = svymi.impute(data, DESIGN, ["y"], rules=rules, m=2, seed=1).completed(0)
    assert filled["y"].notna().equals(data.eval(condition))


def test_a_module_that_some_states_left_out_is_not_imputed_for_them(people):
    people["state"] = "state " + people["state"].astype(str)
    with refused("rows with state == 'state 6'.*clusters='state'"):
        svymi.fit("y ~ 1", asked_if(people, "state != 'state 6'"), DESIGN, by="state")


def test_a_round_that_is_part_of_the_strata_can_be_the_gate(people):
    stacked = pd.concat([people.assign(year=2018), people.assign(year=2019, y=np.nan)])
    design = svymi.Design(strata=("year", "stratum"), psu="psu", weights="w")
    with refused("rows with year == 2019"):
        svymi.fit("y ~ 1", stacked, design, by="year")


def test_a_gate_outside_the_model_is_found_although_all_behind_it_answered(people):
    with refused("rows with sick == 'No'"):
        svymi.fit("y ~ 1", people.assign(y=people["y"].where(people["sick"] == "Yes")), DESIGN)


def test_a_chain_of_questions_gives_each_its_own_gate(people):
    people["group"] = people["group"].where(people["sick"] == "Yes")
    data = asked_if(people[["stratum", "psu", "w", "sick", "group", "y"]], "group == 'a'")
    rules = svymi.check(data, DESIGN).rules
    assert {name: rule.when for name, rule in rules.items()} == {
        "group": "sick == 'Yes'",
        "y": "group == 'a'",
    }


@pytest.mark.parametrize("gate_is_complete", [True, False])
def test_the_remedy_to_impute_them_all_the_same_works(people, gate_is_complete):
    data = asked_if(people.assign(decade=people["age"] // 10), "age >= 20")
    if not gate_is_complete:
        data.loc[:9, ["age", "decade"]] = np.nan
    (remedy,) = svymi.check(data, DESIGN, ["y"]).findings["remedy"]
    rule = svymi.Rule(when=re.search(r"all the same, use Rule\(when='(.*)'\)", remedy)[1])
    survey = svymi.impute(data, DESIGN, ["y"], rules={"y": rule}, m=2, seed=1)
    assert survey.completed(0)["y"].notna().all()


@pytest.mark.parametrize("psus", [2, 3])
@pytest.mark.parametrize("clusters", [None, "doctor"])
def test_whole_clusters_that_did_not_answer_are_no_skip(psus, clusters):
    frame = simulated(strata=20, psus=psus, size=40)
    frame = frame.assign(unit=frame.index // 40, doctor=frame.index // 4)
    for seed in range(8):
        silent = np.random.default_rng(seed).random(20 * psus) < 0.4
        data = frame.assign(y=frame["y"].mask(silent[frame["unit"]]))
        assert svymi.check(data, DESIGN, ["y"], clusters=clusters).findings.empty


def test_nonresponse_that_is_heavy_or_grows_with_age_is_no_skip(people):
    for seed in range(8):
        chance = np.random.default_rng(seed).random(len(people))
        data = people.assign(
            y=people["y"].mask(chance < 0.9), x=people["x"].mask(chance < people["age"] / 80)
        )
        assert svymi.check(data, DESIGN).findings.empty


def test_a_gate_outside_the_columns_comes_with_its_own_codes_and_rule(people):
    people["told"] = np.where(
        people["age"] >= 20, np.resize([1, 2] * 10 + [9], len(people)), np.nan
    )
    data = asked_if(people, "told == 1")
    report = svymi.check(data, DESIGN, ["y"])
    assert report.codes == {"told": [9]}
    assert report.rules["told"].when == "age >= 20"
    again = svymi.check(data.replace(report.codes, np.nan), DESIGN, ["y"], rules=report.rules)
    assert again.findings.empty


def test_a_rule_with_learnt_cut_points_explains_its_blanks(people):
    people["y"] = people["y"].where(people["x"] > 1)
    assert svymi.check(people, DESIGN, rules={"y": svymi.Rule(when="scale(x) > 0")}).rules == {}


def test_a_flag_or_a_filled_copy_is_no_gate(people):
    data = with_blanks(people, "age")
    data = data.assign(r=data["age"].notna(), AGEFL=data["age"].isna() + 1)
    data["age_filled"] = data["age"].fillna(90).mask(data.index < 200, 95).astype(int)
    data.loc[:199, "age"] = np.nan
    data.loc[:199, ["r", "AGEFL"]] = False, 2
    assert svymi.check(data, DESIGN, ["age", "x"]).rules == {}


def test_children_get_no_education_in_nhanes():
    people = pd.read_csv(real_file("nhanes2017_2018.csv.gz"))
    with refused("'education'.* age < 20.*Rule.when='age >= 20'.*where='age >= 20'"):
        svymi.fit("education ~ 1", people, NHANES, auxiliary="age")


def test_a_year_of_namcs_without_the_item_gets_no_estimate():
    years = [pd.read_csv(real_file(f"namcs{y}.csv.gz")).assign(year=y) for y in (2018, 2019)]
    with refused("'time_md'.* year == 2019.*where='year == 2018'"):
        svymi.fit("time_md ~ 1", pd.concat(years), NAMCS, by="year")
