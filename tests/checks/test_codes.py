"""Numbers that stand for a missing answer."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import DESIGN, complete, refused

import svymi

ROWS = 2000
UNWEIGHTED = svymi.Design()


def scale(low, high):
    return lambda rng: rng.integers(low, high + 1, ROWS)


def among(*values, p=None):
    return lambda rng: rng.choice(values, ROWS, p=p)


def normal(mean, sd, decimals=0):
    return lambda rng: rng.normal(mean, sd, ROWS).round(decimals)


def skewed(median, sd, decimals=0):
    return lambda rng: rng.lognormal(np.log(median), sd, ROWS).round(decimals)


def with_codes(answers, codes, share=0.055):
    values = answers(np.random.default_rng(1)).astype(float)
    coded = round(share * ROWS)
    values[:coded] = np.resize(codes, coded)
    return pd.DataFrame({"item": values})


CONVENTIONS = {
    "z score": (normal(0, 1, 6), [-999]),
    "z score, one digit": (normal(0, 1, 6), [-9]),
    "NCHS yes or no": (scale(1, 2), [7, 8, 9]),
    "NCHS 0 or 1": (scale(0, 1), [9]),
    "NCHS PHQ-9 item": (scale(0, 3), [7, 9]),
    "NCHS minutes": (scale(0, 1200), [7777, 9999]),
    "NCHS BMI": (skewed(27, 0.2, 2), [99.99]),
    "BRFSS days": (scale(1, 30), [77, 99]),
    "BRFSS education": (scale(1, 6), [9]),
    "BRFSS drinks": (skewed(100, 1), [99900]),
    "BRFSS pounds, or 9000 + kilograms": (among(*range(90, 350), 9060, 9075, 9090), [7777, 9999]),
    "MEPS scale": (scale(1, 5), [-9, -8, -7, -2, -1]),
    "MEPS yes or no": (scale(1, 2), [-15, -8, -7, -1]),
    "MEPS age": (scale(0, 85), [-1]),
    "MEPS years of school": (scale(0, 17), [-8, -7, -1]),
    "MEPS wage": (skewed(20, 0.5, 2), [-10, -2, -1]),
    "DHS height for age": (normal(-130, 150), [9996, 9997, 9998]),
    "DHS visits": (lambda rng: rng.poisson(4, ROWS), [98]),
    "DHS birth weight": (normal(3100, 600, -1), [9996, 9998]),
    "ESS 0 to 10": (scale(0, 10), [66, 77, 88, 99]),
    "ESS yes or no": (scale(1, 2), [6, 7, 8, 9]),
    "ESS year of birth": (scale(1920, 2005), [7777, 8888, 9999]),
    "IPUMS income": (skewed(22000, 1), [999999999]),
    "IPUMS income, some of them higher": (skewed(90000, 1.2), [999998, 999999]),
    "IPUMS hours": (scale(1, 99), [997, 999]),
    "IPUMS wage": (skewed(20, 0.4, 2), [999.99]),
    "income with losses": (normal(30000, 30000), [-9]),
    "scale through zero": (scale(-3, 3), [-9, 9]),
    "counted down from -1": (scale(0, 10), [-3, -2, -1]),
}
ORDINARY = {
    "count": lambda rng: rng.poisson(2, ROWS),
    "overdispersed count": lambda rng: rng.negative_binomial(0.3, 0.15, ROWS),
    "count with a long tail": lambda rng: np.floor(rng.pareto(1.5, ROWS)),
    "count with extra zeros": lambda rng: rng.poisson(7, ROWS) * (rng.random(ROWS) < 0.1),
    "age, top-coded at 85": lambda rng: scale(0, 99)(rng).clip(max=85),
    "age, top-coded at 99": lambda rng: normal(55, 18)(rng).clip(18, 99),
    "age to 66": scale(18, 66),
    "midpoints of age groups": among(22, 33, 44, 55, 66, 77),
    "hours, heaped": lambda rng: (5 * normal(8, 3)(rng)).clip(1, 99),
    "percentage": scale(0, 100),
    "percentile": scale(1, 99),
    "percentage, heaped": among(0, 10, 20, 25, 50, 75, 80, 90, 95, 99, 100),
    "oxygen saturation": lambda rng: (100 - rng.gamma(2, 1.3, ROWS)).round().clip(max=99),
    "temperature": normal(98.2, 0.7, 1),
    "year": scale(1950, 1999),
    "year in two digits": among(88, 93, 98),
    "seven points": among(*range(1, 8), p=[0.3, 0.3, 0.2, 0.1, 0.06, 0.03, 0.01]),
    "nine points": scale(1, 9),
    "days a week": among(0, 1, 2, 3, 4, 5, 7),
    "Apgar score": lambda rng: np.r_[2, 3, 9 - rng.poisson(0.5, ROWS - 2)],
    "-1, 0, 1": scale(-1, 1),
    "-1 or 1": among(-1, 1),
    "bipolar without zero": among(-2, -1, 1, 2),
    "-10 to 10": scale(-10, 10),
    "change": normal(0, 3),
    "change, mostly up": normal(5, 2.5),
    "change, mostly down": normal(-8, 4),
    "winsorised z score": lambda rng: rng.normal(size=ROWS).clip(-2, 2),
    "doses": among(0, 2, 4, 8),
    "months of follow-up": among(0, 3, 6, 9),
    "school grades": among(5, 7, 9),
    "NHANES's races": among(1, 2, 3, 4, 6, 7),
    "prices": among(4.99, 9.99, 19.99, 49.99, 99.99),
    "income in thousands": skewed(22000, 1, -3),
    "triglycerides": skewed(110, 0.7),
}


@pytest.mark.parametrize("convention", CONVENTIONS)
def test_the_codes_of_each_convention_are_found_and_refused(convention):
    answers, codes = CONVENTIONS[convention]
    frame = with_codes(answers, codes)
    assert svymi.check(frame, UNWEIGHTED).codes == {"item": codes}
    with refused(f"'item' has the value.* {codes[0]}"):
        svymi.fit("item ~ 1", frame, UNWEIGHTED)


@pytest.mark.parametrize("kind", ORDINARY)
def test_ordinary_data_meet_no_refusal(kind):
    samples = {
        f"{seed} of {size}": ORDINARY[kind](np.random.default_rng(seed))[:size]
        for seed in range(4)
        for size in (300, ROWS)
    }
    for name, values in samples.items():
        findings = svymi.check(pd.DataFrame({name: values}), UNWEIGHTED).findings
        assert findings["found"].tolist() == []


@pytest.mark.parametrize(
    ("answers", "codes", "special", "share"),
    [
        (scale(1, 30), [77, 99], [88, 88, 88, 88], 0.6),  # BRFSS: none.
        (scale(101, 399), [777, 999], [555], 0.06),  # BRFSS: never.
        (scale(0, 15), [77, 99], [66], 0.06),  # NHANES: less than ninth grade.
        (scale(0, 28), [97, 99], [95, 96], 0.06),  # NHIS: never, and unable.
        (scale(0, 4), [7, 8, 9], [6], 0.06),  # NHIS: does not do this.
        (scale(1, 5), [99], [500], 0.06),
        (scale(1, 5), [-9], [-818], 0.06),
    ],
)
def test_values_that_may_mean_something_are_not_blanked_or_averaged(answers, codes, special, share):
    frame = with_codes(answers, codes + special, share)
    report = svymi.check(frame, UNWEIGHTED)
    assert report.codes == {"item": codes}
    assert report.findings["kind"].tolist() == ["missing-answer code", "special value"]
    with refused(f"{special[0]}.*'none', 'never'"):
        complete(frame, UNWEIGHTED).mean("item")


@pytest.mark.parametrize(
    ("answers", "codes", "share"), [(scale(1, 6), [7, 8, 9], 0.01), (scale(0, 1), [-1], 0.2)]
)
def test_the_other_columns_decide_where_there_is_no_gap(answers, codes, share):
    frame = with_codes(answers, codes, share)
    assert svymi.check(frame, UNWEIGHTED).codes == {}
    others = dict.fromkeys("abc", with_codes(scale(1, 2), codes)["item"])
    assert svymi.check(frame.assign(**others), UNWEIGHTED).codes["item"] == codes


def test_a_change_score_keeps_its_negative_values_in_a_file_with_negative_codes():
    others = dict.fromkeys("abc", with_codes(scale(1, 2), [-9, -1])["item"])
    frame = with_codes(normal(2, 1.5), [-9]).assign(**others)
    assert svymi.check(frame, UNWEIGHTED).codes["item"] == [-9]


@given(
    st.integers(0, 1),
    st.integers(2, 40),
    st.lists(st.sampled_from([-99, -9, -8, -7, 97, 98, 99, 999]), min_size=1, unique=True),
    st.sampled_from([0.005, 0.05, 0.2]),
)
def test_replacing_the_codes_leaves_every_answer_and_nothing_to_mend(low, high, codes, share):
    frame = with_codes(scale(low, high), codes, share)
    clean = frame.replace(svymi.check(frame, UNWEIGHTED).codes, np.nan)
    assert clean["item"].isna().equals(frame["item"].isin(codes))
    assert svymi.check(clean, UNWEIGHTED).findings.empty


@pytest.mark.parametrize("dtype", ["float32", "Float32", "double[pyarrow]", "object"])
def test_the_codes_can_be_replaced_in_any_dtype(dtype):
    frame = with_codes(skewed(27, 0.2, 1), [99.9]).astype(dtype)
    assert frame.replace(svymi.check(frame, UNWEIGHTED).codes, np.nan)["item"].isna().sum() == 110


def coded(frame, code):
    bmi = np.where(frame.index % 10, (27 + 4 * frame["x"]).round(1), code)
    return frame.assign(bmi=bmi, age=20 + frame.index % 61)


@pytest.mark.parametrize("code", [-1, -9, 99, 99.9, 999])
@pytest.mark.parametrize(
    "analyse",
    [
        lambda d: complete(d).mean("bmi"),
        lambda d: complete(d).total("bmi"),
        lambda d: complete(d).quantile("bmi"),
        lambda d: complete(d).ratio("y", "bmi"),
        lambda d: complete(d).glm("y ~ bmi"),
        lambda d: complete(d).assign(obese="bmi >= 30").mean("y", by="obese"),
        lambda d: svymi.fit("y ~ 1", d, DESIGN, where="bmi < 20 | bmi > 30"),
        lambda d: svymi.impute(d, DESIGN, ["y"]).table_one(["bmi"]),
    ],
)
def test_a_code_never_reaches_an_estimate_unseen(frame, analyse, code):
    with refused(f"'bmi' has the value.*{code}.*codes for a missing answer"):
        analyse(coded(frame, code))


@pytest.mark.parametrize(
    "analyse",
    [
        lambda d: complete(d).mean("bmi", where="age < 99"),
        lambda d: complete(d).assign(ages="cut(age, [20, 50, 99])").mean("bmi", by="ages"),
        lambda d: complete(d).glm("bmi ~ cut(age, [20, 50, 99])"),
        lambda d: complete(d).with_answers({"age": [99]}).mean("bmi"),
        lambda d: svymi.fit("bmi ~ 1", d, DESIGN, where="age < 99"),
        lambda d: svymi.fit("bmi ~ age", d, DESIGN, rules={"age": svymi.Rule(bounds=(0, 99))}),
        lambda d: svymi.fit("bmi ~ 1", d, DESIGN, rules={"bmi": svymi.Rule(bounds=(0, None))}),
    ],
)
def test_naming_a_value_excuses_that_column_alone(frame, analyse):
    with refused("'bmi' has the value.*99"):
        analyse(coded(frame, 99))


def test_naming_one_code_excuses_no_other(frame):
    data = coded(frame, np.resize([99] * 10 + [999] * 10, len(frame)))
    with refused(r"value\(s\) 99,"):
        complete(data).mean("bmi", where="bmi < 999")
    with refused(r"value\(s\) 99,"):
        complete(data).mean("bmi", where="bmi != 999")
    with refused(r"value\(s\) 999,"):
        complete(data).mean("bmi", where="bmi != 99")
    with refused(r"value\(s\) 999,"):
        complete(coded(frame, np.resize([-9] * 10 + [999] * 10, 360))).mean(
            "bmi", where="bmi >= -9"
        )
    with refused(r"value\(s\) 999,"):
        svymi.fit("bmi ~ 1", data, DESIGN, rules={"bmi": svymi.Rule(answers=[99])})


def test_a_code_may_be_left_out_named_or_tabulated(frame):
    survey = complete(coded(frame, -9).assign(answer=np.resize([1, 2, -9], len(frame))))
    assert survey.mean("bmi", where="bmi > 0").to_frame()["n"].item() == 324
    assert survey.mean("bmi", where="bmi >= -9").to_frame()["n"].item() == 360
    assert list(survey.proportion("answer").params.index) == [-9, 1, 2]


def test_a_value_that_the_caller_vouches_for_is_averaged(frame):
    data = coded(frame, 99)
    results = [
        complete(data).with_answers({"bmi": 99}).mean("bmi"),
        svymi.fit("bmi ~ 1", data, DESIGN, rules={"bmi": svymi.Rule(answers=[99])}),
        svymi.fit("bmi ~ 1", data, DESIGN, rules={"bmi": svymi.Rule(bounds=(10, 100))}),
    ]
    for result in results:
        assert result.params.item() == pytest.approx(np.average(data["bmi"], weights=data["w"]))


@pytest.mark.parametrize("kind", [int, float, str])
def test_codes_are_found_in_a_categorical_of_numbers(frame, kind):
    data = frame.assign(told=pd.Categorical(np.resize([1, 2, 2, 1, 2, 9], len(frame)).astype(kind)))
    assert data.replace(svymi.check(data, DESIGN).codes, np.nan)["told"].isna().sum() == 60
    assert len(complete(data).proportion("told").params) == 3
    with refused("'told' has the label"):
        complete(data).glm(f"y ~ I(told == {kind(1)!r})")


def test_every_coded_column_of_a_model_is_in_one_error(frame):
    with refused("(?s)2 things.*'bmi'.*'waist'"):
        complete(coded(frame, 999).eval("waist = bmi")).glm("bmi ~ waist")
