"""The CPU time of a Cox model: against R's svycoxph on the same imputations, and by size.

    python benchmarks/survival_speed.py FILE [--rscript PATH]

FILE is that of examples/nhanes_mortality.py. Neither side is timed on imputing or on reading the
file, nor R on making its designs. The two take turns, and each figure is the median of the rounds.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import survival

import svymi

ROUNDS = 5
COVARIATES = "age + sex + race + poverty_ratio + smoking + diabetes + bmi + sbp + cholesterol"
FORMULA = f"Surv(permth_exm, mortstat) ~ {COVARIATES}"
# It fits all the imputations once for each line that it reads.
R_PROGRAM = f"""
suppressMessages(library(survey))
long <- subset(read.csv("long.csv", na.strings = "", stringsAsFactors = TRUE), .imp > 0)
designs <- lapply(split(long, long$.imp), function(d) subset(
  svydesign(~sdmvpsu, strata = ~sdmvstra, weights = ~wtmec4yr, nest = TRUE, data = d), wtmec4yr > 0
))
turns <- file("stdin", "r")
while (length(readLines(turns, 1))) {{
  taken <- system.time(fits <- lapply(designs, function(d) svycoxph({FORMULA}, d)))
  cat(sum(taken[1:2]), sqrt(vcov(mitools::MIcombine(fits))["age", "age"]), "\\n")
}}
"""


def timed(survey, formula):
    start = time.process_time()
    errors = survey.cox(formula).bse
    return time.process_time() - start, errors


def against_r(path, rscript):
    design = svymi.Design(strata="sdmvstra", psu="sdmvpsu", weights="wtmec4yr")
    people = pd.read_csv(path)
    survey = svymi.fit(
        FORMULA, people, design, where="eligstat == 1", m=20, seed=1, n_jobs=1
    ).survey
    ours, theirs = [], []
    with tempfile.TemporaryDirectory() as folder:
        survey.to_long().to_csv(Path(folder, "long.csv"), index=False)
        Path(folder, "cox.R").write_text(R_PROGRAM)
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([rscript, "cox.R"], cwd=folder, text=True, **pipes) as r:
            for _ in range(ROUNDS):
                print(file=r.stdin, flush=True)
                seconds, se_in_r = map(float, r.stdout.readline().split())
                theirs.append(seconds)
                seconds, errors = timed(survey, FORMULA)
                ours.append(seconds)
    ours, theirs = statistics.median(ours), statistics.median(theirs)
    print(f"svymi {ours:.3f} s, R {theirs:.2f} s: {theirs / ours:.1f} times as fast")
    print(f"SE of age: {errors['age']:.7g} and {se_in_r:.7g}")


def by_size():
    """One data set, with two covariates and no tied times."""
    for strata in (333, 3333, 33333):
        rng = np.random.default_rng(0)
        frame = survival.people(rng, strata)
        survey = survival.complete(frame.assign(time=frame["time"] - rng.random(len(frame))))
        seconds = statistics.median(timed(survey, survival.MODEL)[0] for _ in range(3))
        print(f"{len(frame):,} rows: {seconds:.3f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    parser.add_argument("--rscript", default="Rscript")
    arguments = parser.parse_args()
    against_r(arguments.file, arguments.rscript)
    by_size()
