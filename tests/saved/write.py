"""Writes this folder's files, from simulated data. Never write one again: later versions must open
them as they are.

Run it with the svymi that writes the format in question: `python write.py 1`. Beside each file, a
CSV holds what `to_long` gave then, and estimates.json has the mean of y with its standard error.
"""

import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

import svymi

FOLDER = Path(__file__).parent
DESIGN = svymi.Design(strata="stratum", psu="psu", weights="w")


def people(size=72):
    rng, row = np.random.default_rng(1), np.arange(size)
    x, smokes = rng.normal(size=size).round(2), rng.choice(["Yes", "No"], size)
    frame = pd.DataFrame(
        {
            "stratum": row // 24,
            "psu": row // 8 % 3,
            "doctor": row // 4,
            "w": rng.integers(10, 40, size),
            "sex": rng.choice(["Female", "Male"], size),
            "x": x,
            "y": (x + rng.normal(size=size)).round(2),
            "smokes": smokes,
            "packs": np.where(smokes == "Yes", rng.integers(1, 40, size) / 10, np.nan),
        }
    )
    frame.loc[row % 5 == 0, "y"] = np.nan
    frame.loc[row % 11 == 0, ["smokes", "packs"]] = np.nan
    return frame


def with_replicates(frame):
    unit = frame["stratum"] * 3 + frame["psu"]
    return frame.assign(**{f"r{n}": frame["w"] * (unit != n) * 9 / 8 for n in range(9)})


def arrow(values):
    return pd.arrays.ArrowExtensionArray(values)


def version_1():
    frame, options = people(), {"m": 2, "seed": 1, "n_jobs": 1}
    typed = frame.assign(
        sex=arrow(pa.array(frame["sex"].tolist()).dictionary_encode()),
        codes=arrow(pa.array([[n, n + 1][: n % 3] for n in frame.index])),
        y=frame["y"].astype("float32"),
        smokes=frame["smokes"].astype("category"),
    ).set_axis([f"person {n}" for n in frame.index])
    yield "arrow", svymi.impute(typed, DESIGN, ["y", "x", "smokes"], **options)
    survey = svymi.impute(
        frame,
        DESIGN,
        ["y", "x"],
        where="x > -1.5",
        domains="sex",
        clusters="doctor",
        rules={"packs": svymi.Rule(when="smokes == 'Yes'", bounds=(0, 5))},
        analyses="y ~ np.clip(x, -1, 1) + I(np.where(x > 0, x, 0))",
        **options,
    )
    yield "rules", survey.assign(high="y > 0", thirds="cut(y, [-9, -0.5, 0.5, 9])")
    filled = with_replicates(frame.assign(y=frame["y"].fillna(0), flag=frame["y"].isna()))
    jackknife = svymi.ReplicateDesign("w", r"r\d", "jk1")
    yield "flags", svymi.ImputedSurvey.from_flags(filled, jackknife, {"y": "flag"})
    mistaken = svymi.ReplicateDesign("w", r"r\d", "bootstrap")
    yield (
        "mistaken",
        svymi.ImputedSurvey.from_plausible_values(
            filled.rename(columns={"y": "z"}), mistaken, {"y": ["x", "z"]}
        ),
    )


def version_2():
    frame = people().assign(psus=12, doctors=5, twice=lambda d: 2 * d["y"])
    frame = frame.assign(notes=[[n, "a", None][: n % 4] for n in frame.index])
    design = svymi.Design(
        strata="stratum", psu=["psu", "doctor"], fpc=["psus", "doctors"], weights="w"
    )
    survey = svymi.impute(
        frame.set_axis(pd.date_range("2020-01-01", periods=len(frame), name="day")),
        design,
        ["y", "x"],
        domains="sex",
        rules={
            "packs": svymi.Rule(when="smokes == 'Yes'", bounds=(0, "x + 9"), answers=[3.9]),
            "twice": svymi.Rule(equals="2 * y"),
            "smokes": svymi.Rule(shift={"Yes": 0.5}),
        },
        derived={"halves": "qcut(y, 2)"},
        analyses="y ~ np.clip(x, -1, 1) + I(np.where(x > 0, x, 0))",
        m=2,
        seed=1,
        n_jobs=1,
    )
    survey = survey.assign(older=lambda d: d["x"] + 1).with_answers({"w": [39]})
    yield "stages", survey.calibrate({"sex": {"Female": 900, "Male": 800}})
    jackknife = svymi.ReplicateDesign("w", r"r\d", "jk1")
    options = {"where": "x > -1.5", "clusters": "doctor", "m": 2, "seed": 1, "n_jobs": 1}
    yield "clusters", svymi.impute(with_replicates(people()), jackknife, ["y", "x"], **options)


if __name__ == "__main__":
    version, record = sys.argv[1], FOLDER / "estimates.json"
    estimates = json.loads(record.read_text()) if record.exists() else {}
    for name, made in {"1": version_1, "2": version_2}[version]():
        stem = f"version_{version}_{name}"
        made.save(FOLDER / f"{stem}.parquet")
        made.to_long().to_csv(FOLDER / f"{stem}.csv.gz", index=False)
        estimates[stem] = made.mean("y").to_frame().loc["y", ["estimate", "se"]].tolist()
    record.write_text(json.dumps(estimates, indent=1) + "\n")
