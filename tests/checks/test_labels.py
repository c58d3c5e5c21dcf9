"""Labels that stand for a missing answer, and labels that only look wrong."""

import unicodedata

import numpy as np
import pandas as pd
import pytest
from samples import DESIGN, complete, refused, simulated, with_blanks

import svymi


def asked(frame, label):
    return frame.assign(sick=frame["sick"].mask(frame.index % 9 == 0, label))


@pytest.mark.parametrize(
    "label",
    [
        "Refused",
        "Don't know",
        "DON’T KNOW",
        "7. Don't know/Not Sure",
        "-8 DK",
        "Not ascertained",
        "Unknown-refused",
        "NIU (not in universe)",
        "Don't know/Not Sure Or Refused/Missing",
        "Prefer not to answer",
        "No answer",
        "9_missing",
    ],
)
def test_each_spelling_is_found_and_can_be_replaced(frame, label):
    for data in (asked(frame, label), asked(frame, label).astype({"sick": "category"})):
        codes = svymi.check(data, DESIGN).codes
        assert codes == {"sick": [label]}
        assert data.replace(codes, np.nan)["sick"].isna().sum() == 40


@pytest.mark.parametrize("label", ["None", "Other", "Never", "Missing teeth", "Refused treatment"])
def test_answers_are_left_alone(frame, label):
    assert svymi.check(asked(frame, label), DESIGN).findings.empty


@pytest.mark.parametrize("label", ["Refused", "Don't know", "Unknown"])
@pytest.mark.parametrize(
    "analyse",
    [
        lambda d: svymi.fit("I(sick == 'Yes') ~ 1", d, DESIGN),
        lambda d: svymi.fit("I(sick == 'Yes') ~ x", d, DESIGN, family="binomial"),
        lambda d: complete(d).glm("y ~ I(sick == 'Yes')"),
        lambda d: complete(d).assign(ill="sick == 'Yes'").proportion("ill"),
        lambda d: complete(d.assign(sick=pd.Categorical(d["sick"], ordered=True))).glm(
            "sick ~ x", "ordinal"
        ),
    ],
)
def test_a_label_never_reaches_an_estimate_unseen(frame, analyse, label):
    with refused(f"'sick' has the label.*{label}"):
        analyse(asked(frame, label))


def test_a_label_is_not_imputed_from_or_taken_for_the_reference_level(frame):
    with refused("'sick' has the label.*Refused"):
        svymi.impute(with_blanks(asked(frame, "Refused"), "y"), DESIGN)
    with refused("'sick' has the label.*Don't know"):
        complete(asked(frame, "Don't know")).glm("y ~ sick")


def test_a_label_may_be_shown_or_vouched_for(frame):
    data = asked(frame, "Refused")
    assert "Refused" in svymi.fit("sick ~ 1", data, DESIGN).params.index
    assert "Refused" in svymi.fit("y ~ 1", data, DESIGN, by="sick").params.index
    assert "sick[T.Refused]" in complete(data).glm("y ~ sick").params.index
    rules = {"sick": svymi.Rule(answers=["Refused"])}
    share = svymi.fit("I(sick == 'Yes') ~ 1", data, DESIGN, rules=rules).params[True]
    assert share == pytest.approx(np.average(data["sick"] == "Yes", weights=data["w"]))


def test_bytes_from_sas_can_be_replaced(frame):
    data = asked(frame, "Refused")
    data["sick"] = data["sick"].astype(object).str.encode("ascii")
    assert data.replace(svymi.check(data, DESIGN).codes, np.nan)["sick"].isna().sum() == 40


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_one_name_in_two_unicode_forms_is_never_two_domains(frame, dtype):
    names = ["Québec", unicodedata.normalize("NFD", "Québec"), "Ontario"]
    data = frame.assign(province=np.resize(names, len(frame))).astype({"province": dtype})
    with refused("'province'.*accents"):
        complete(data).mean("y", by="province")
    with refused("'province'.*accents"):
        complete(data, svymi.Design(strata="province"))
    decomposed = complete(data[data["province"] != "Québec"], svymi.Design())
    assert decomposed.mean("y", where="province == 'Québec'").to_frame()["n"].item() == 120


@pytest.mark.parametrize(
    "labels", [["0", "1", "2", "3+"], ["0", "1", "2", "3 or more"], ["<1", "1", "2", "3-5"]]
)
def test_a_grouped_count_is_a_category(frame, labels):
    data = with_blanks(frame.assign(children=np.resize(labels, len(frame))), "children")
    assert set(svymi.fit("children ~ 1", data, DESIGN, m=2, seed=1).params.index) == set(labels)


@pytest.mark.parametrize("name", [int, "area {}".format])
def test_300_groups_with_nothing_missing_are_accepted(name):
    data = simulated(size=50)
    data["area"] = [name(number % 300) for number in data.index]
    assert svymi.fit("y ~ 1", data, DESIGN, by="area").params.notna().sum() == 300
