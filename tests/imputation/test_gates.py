import numpy as np
import pandas as pd
import pytest
from samples import DESIGN, refused, simulated, with_blanks

import svymi
from svymi import Rule

RULES = {"daily": Rule(when="smokes == 'Yes'"), "packs": Rule(when="daily == 'Yes'", bounds=(0, 5))}


def questionnaire():
    frame, rng = simulated(), np.random.default_rng(1)
    frame = frame.rename(columns={"sick": "smokes"})
    frame["daily"] = np.where(rng.random(len(frame)) < 0.6, "Yes", "No")
    frame["daily"] = frame["daily"].where(frame["smokes"] == "Yes")
    frame["packs"] = np.where(frame["daily"] == "Yes", rng.uniform(0.1, 3, len(frame)), np.nan)
    return with_blanks(frame, "smokes", "daily", "packs")


@pytest.fixture(scope="module")
def smokers():
    return svymi.impute(questionnaire(), DESIGN, ["x"], rules=RULES, m=6, seed=1)


def test_eligibility_follows_imputed_gates_through_a_chain(smokers):
    for frame in map(smokers.completed, range(smokers.m)):
        assert frame["smokes"].notna().all()
        assert (frame["daily"].notna() == (frame["smokes"] == "Yes")).all()
        assert (frame["packs"].notna() == (frame["daily"] == "Yes")).all()
    assert not smokers.completed(0)["packs"].isna().equals(smokers.completed(1)["packs"].isna())


def test_skipped_cells_are_outside_the_estimate(smokers):
    plain, asked = (smokers.mean("packs", where=w).to_frame() for w in (None, "daily == 'Yes'"))
    assert plain[["estimate", "se", "n"]].equals(asked[["estimate", "se", "n"]])
    heavy = smokers.assign(heavy="packs > 1").proportion("heavy").to_frame()
    assert heavy["n"].iloc[0] == plain["n"].item()


@pytest.mark.parametrize("blank_too", [0.1, 0.6, 1])
def test_a_gate_known_from_its_follow_up_is_not_overstated(blank_too):
    """Rows whose follow-up shows the gate are a selected group, and so are the rest."""
    errors = []
    for seed in range(4):
        frame = simulated(seed, size=80)
        truth = np.average(frame["sick"] == "Yes", weights=frame["w"])
        frame["y"] = frame["y"].where(frame["sick"] == "Yes")
        frame = with_blanks(frame, "sick", share=0.4, seed=seed)
        chance = np.where(frame["sick"].isna(), blank_too, 0.1)
        frame["y"] = frame["y"].mask(np.random.default_rng([seed, 2]).random(len(frame)) < chance)
        rules = {"y": Rule(when="sick == 'Yes'")}
        errors.append(
            svymi.fit("sick ~ 1", frame, DESIGN, rules=rules, m=5, seed=seed).params["Yes"] - truth
        )
    assert abs(np.mean(errors)) < 0.015


def test_answers_that_contradict_a_rule_are_refused():
    frame = questionnaire()
    frame.loc[frame["smokes"] == "No", "daily"] = "No"
    with refused(r"'daily' has \d+ answer"):
        svymi.impute(frame, DESIGN, ["x"], rules=RULES)


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"daily": Rule(when="packs > 0"), "packs": RULES["packs"]}, "depend on each other"),
        ({"daily": Rule(when="smokes == 'Sometimes'")}, "has the labels"),
        ({"daily": "smokes == 'Yes'"}, "maps columns to rules"),
    ],
)
def test_impossible_rules_are_refused(rules, message):
    with refused(message):
        svymi.impute(questionnaire(), DESIGN, ["x"], rules=rules)


def test_an_answer_that_leaves_an_earlier_gate_open_is_refused():
    frame = questionnaire()
    frame["x"] = frame["x"].where(
        frame["smokes"].isna() & frame["daily"].isna() & frame["packs"].isna()
    )
    rules = RULES | {"x": Rule(when="smokes == 'No' | daily == 'No'")}
    with refused("unknown whether 'daily' was asked"):
        svymi.impute(frame, DESIGN, ["y"], rules=rules)


def test_an_answer_keeps_its_gate_open_when_an_earlier_question_is_imputed():
    """Pills are asked of those with diabetes, and of the few others with prediabetes."""
    rng = np.random.default_rng(1)
    diabetes = rng.random(1000) < 0.3
    prediabetes = np.where(diabetes, np.nan, rng.random(1000) < 0.03)
    pills = np.where(prediabetes == 0, np.nan, rng.integers(2, size=1000))
    frame = pd.DataFrame({"diabetes": 1.0 * diabetes, "prediabetes": prediabetes, "pills": pills})
    frame.loc[:199, ["diabetes", "prediabetes"]] = np.nan
    rules = {
        "prediabetes": svymi.Rule(when="diabetes == 0"),
        "pills": svymi.Rule(when="prediabetes.isna() | prediabetes == 1"),
    }
    found = svymi.impute(frame, svymi.Design(), rules=rules, m=5, seed=1).to_long()
    found = found.query("`.imp` > 0")
    assert found["pills"].isna().equals(found["prediabetes"] == 0)
    on_pills = found[found[".id"].isin(1 + np.flatnonzero(~np.isnan(pills[:200])))]
    # By Bayes' rule. Without the pills' evidence it would be 0.3.
    assert on_pills["diabetes"].mean() == pytest.approx(0.3 / (0.3 + 0.7 * 0.03), abs=0.06)
