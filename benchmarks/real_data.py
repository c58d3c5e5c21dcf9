"""Checks of the imputer and of the forecast on real survey files.

    python benchmarks/real_data.py FOLDER CHECK [--repeats 200]

CHECK is physicians or forecast.
FOLDER holds namcs2008.csv.gz and nhanes2017_2018.csv.gz, as docs/validation.md describes them.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed

import svymi

NAMCS = svymi.Design(strata="cstratm", psu="cpsum", weights="patwt")
NHANES = svymi.Design(strata="sdmvstra", psu="sdmvpsu", weights="wtmec2yr")
VISIT_COLUMNS = ["age_group", "sex", "region", "msa", "specialty"]
MEASUREMENTS = ["poverty_ratio", "bp_systolic1", "total_chol", "waist_cm"]
PHYSICIANS = 300


def resampled(visits, answer, number):
    """Draw physicians with replacement, hide the answer for 30% of them, and estimate shares."""
    rng, rows_of = np.random.default_rng(number), visits.groupby("phycode").indices
    chosen = [rows_of[code] for code in rng.choice(list(rows_of), PHYSICIANS)]
    physician = np.repeat(np.arange(PHYSICIANS), list(map(len, chosen)))
    sample = visits.iloc[np.concatenate(chosen)].assign(phycode=physician).reset_index(drop=True)
    hidden = sample.assign(
        **{answer: sample[answer].mask((rng.random(PHYSICIANS) < 0.3)[physician])}
    )
    design = svymi.Design(psu="phycode", weights="patwt")
    results = {
        "svymi": svymi.fit(
            f"{answer} ~ 1", hidden, design, auxiliary=VISIT_COLUMNS, m=20, seed=rng
        ),
        "Complete data": svymi.ImputedSurvey.from_frames([sample], design).proportion(answer),
    }
    return pd.concat({name: result.to_frame() for name, result in results.items()})


def physicians(folder, repeats):
    """NAMCS 2008's visits with a known race are the population, and its physicians the PSUs."""
    visits = pd.read_csv(folder / "namcs2008.csv.gz").dropna(subset="race")
    visits = visits[["phycode", "patwt", "race", *VISIT_COLUMNS]]
    truth = visits.groupby("race")["patwt"].sum() / visits["patwt"].sum()
    found = pd.concat(Parallel(-1)(delayed(resampled)(visits, "race", n) for n in range(repeats)))
    for (method, level), rows in found.groupby(level=[0, 1]):
        errors = rows["estimate"] - truth[level]
        yield {
            "Race": level,
            "Data": method,
            "Coverage": 100
            * np.mean((rows["ci_low"] < truth[level]) & (truth[level] < rows["ci_high"])),
            "Bias in SDs": errors.mean() / errors.std(),
            "Variance ratio": np.mean(rows["se"] ** 2) / errors.var(),
        }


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
    checks = {"physicians": physicians, "forecast": forecast}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("check", choices=checks)
    parser.add_argument("--repeats", type=int, default=200)
    arguments = parser.parse_args()
    check = checks[arguments.check]
    print(
        pd.DataFrame(check(arguments.folder, arguments.repeats)).round(4).to_markdown(index=False)
    )
