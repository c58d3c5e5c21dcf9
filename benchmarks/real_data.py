"""Checks of the imputer and of the forecast on real survey files.

    python benchmarks/real_data.py FOLDER CHECK [--repeats 1000]

CHECK is blanks, other-blanks, blanks-by-age or forecast.
FOLDER holds namcs2008.csv.gz and nhanes2017_2018.csv.gz, as docs/validation.md describes them.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import stats

import svymi

NAMCS = svymi.Design(strata="cstratm", psu="cpsum", weights="patwt")
NHANES = svymi.Design(strata="sdmvstra", psu="sdmvpsu", weights="wtmec2yr")
VISIT_COLUMNS = ["age_group", "sex", "region", "msa", "specialty"]
MEASUREMENTS = ["poverty_ratio", "bp_systolic1", "total_chol", "waist_cm"]
OTHER_ANSWERS = [
    "ethnicity",
    "seen_before",
    "hypertension",
    "diabetes",
    "tobacco",
    "major_reason",
    "payment",
]


def recover(visits, answer, unit, number):
    """Blank out an answer for 30% of the visits or physicians, and estimate its shares."""
    rng = np.random.default_rng(number)
    units, labels = pd.factorize(visits[unit])
    hidden = (rng.random(len(labels)) < 0.3)[units]
    blanked = visits.assign(**{answer: visits[answer].mask(hidden)})
    options = {"auxiliary": VISIT_COLUMNS, "clusters": "phycode", "m": 20, "seed": rng}
    table = svymi.fit(f"{answer} ~ 1", blanked, NAMCS, **options).to_frame()
    return table[["estimate", "between", "se"]]


def recovery(found, known):
    """The value before blanking differs from the pooled one by imputation alone, so B judges it."""
    errors, variances = found["estimate"] - known, (1 + 1 / 20) * found["between"]
    return {
        "Coverage": 100 * np.mean(errors.abs() <= stats.t.ppf(0.975, 19) * np.sqrt(variances)),
        "Bias": errors.mean(),
        "Bias / SE": errors.mean() / found["se"].mean(),
        "B / squared error": variances.mean() / np.mean(errors**2),
    }


def recoveries(folder, answer, unit, repeats):
    columns = ["visit_id", "cstratm", "cpsum", "patwt", "phycode", answer, *VISIT_COLUMNS]
    visits = pd.read_csv(folder / "namcs2008.csv.gz", dtype={answer: "category"})[columns]
    visits["patwt"] *= visits[answer].notna()
    known = svymi.ImputedSurvey.from_frames([visits], NAMCS).proportion(answer).params
    found = pd.concat(
        Parallel(-1)(delayed(recover)(visits, answer, unit, n) for n in range(repeats))
    )
    # The two shares of a yes/no answer are one estimate.
    for level, share in known.iloc[-1 if len(known) == 2 else 0 :].items():
        yield {"Answer": answer, "Level": level, **recovery(found.loc[level], share)}


def blanks(folder, repeats):
    for name, unit in (("Scattered visits", "visit_id"), ("Whole physicians", "phycode")):
        for row in recoveries(folder, "race", unit, repeats):
            yield {"Blanked": name, **row}


def other_blanks(folder, repeats):
    for answer in OTHER_ANSWERS:
        yield from recoveries(folder, answer, "phycode", repeats)


def recover_by_age(adults, answer, number):
    """Blank out an answer for about 30%, the old far more often, and estimate its mean by sex."""
    rng = np.random.default_rng(number)
    hidden = rng.logistic(size=len(adults)) < stats.zscore(adults["age"]) - 1
    blanked = adults.assign(**{answer: adults[answer].mask(hidden)})
    options = {"by": "sex", "auxiliary": ["age"], "m": 20, "seed": rng}
    table = svymi.fit(f"{answer} ~ 1", blanked, NHANES, **options).to_frame()
    return table[["estimate", "between", "se"]]


def blanks_by_age(folder, repeats):
    people = pd.read_csv(folder / "nhanes2017_2018.csv.gz").query("age >= 20 and wtmec2yr > 0")
    for answer in MEASUREMENTS:
        adults = people.dropna(subset=answer).reset_index(drop=True)
        known = svymi.ImputedSurvey.from_frames([adults], NHANES).mean(answer, by="sex").params
        found = pd.concat(
            Parallel(-1)(delayed(recover_by_age)(adults, answer, n) for n in range(repeats))
        )
        for label, mean in known.items():
            yield {"Answer": answer, "Sex": label[0], **recovery(found[found.index == label], mean)}


def forecast_errors(name, data, design, groupings, m, **options):
    tables = []
    for by in (None, *groupings):
        call = {"by": by, "auxiliary": groupings, **options}
        table = svymi.fit(f"{name} ~ 1", data, design, m=m, seed=1, **call).to_frame()
        table["fmi_forecast"] = svymi.forecast(f"{name} ~ 1", data, design, **call)["fmi_forecast"]
        # The two shares of a yes/no answer are one estimate.
        tables.append(table if data[name].nunique() > 2 else table[::2])
    table = pd.concat(tables, ignore_index=True).dropna(subset="fmi")
    titles = {"fmi_he_obs": "He (3)", "fmi_he_com": "He (4)", "fmi_forecast": "Forecast"}
    errors = {
        title: (table[column] - table["fmi"]).abs().mean() for column, title in titles.items()
    }
    return {"Variable": name, "Estimates": len(table), "Mean FMI": table["fmi"].mean(), **errors}


def forecast(folder, _):
    visits = pd.read_csv(folder / "namcs2008.csv.gz")
    yield forecast_errors("ethnicity", visits, NAMCS, VISIT_COLUMNS, 200, clusters="phycode")
    people = pd.read_csv(folder / "nhanes2017_2018.csv.gz")
    people["ages"] = pd.cut(people["age"], [19, 39, 59, 80])
    # These FMIs are small, so it takes more imputations to tell the predictions apart.
    for name in MEASUREMENTS:
        yield forecast_errors(name, people, NHANES, ["ages", "sex", "race"], 600, where="age >= 20")


if __name__ == "__main__":
    checks = {
        "blanks": blanks,
        "other-blanks": other_blanks,
        "blanks-by-age": blanks_by_age,
        "forecast": forecast,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--repeats", type=int, default=1000)
    arguments = parser.parse_args()
    check = checks[arguments.check]
    print(
        pd.DataFrame(check(arguments.folder, arguments.repeats)).round(4).to_markdown(index=False)
    )
