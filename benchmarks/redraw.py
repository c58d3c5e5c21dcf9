"""Bias and coverage of analyses that `impute` was not told about.

    python benchmarks/redraw.py [--samples 1000] [--fit-samples 100] [--missing y x] [--keep FILE]

Each simulated sample has 720 rows in 36 PSUs, and three outcomes: with a product, with a three-way
term, and with a curve and a subgroup's own slope. 30% of the outcome or of the covariate x is
hidden, and one plain `impute` then serves all the analyses of that outcome. An analysis need not be
the true model, so its true value is its coefficient in a very large sample.
"""

import argparse
from dataclasses import dataclass, field
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from scipy.special import expit
from tabulate import tabulate

import svymi

DESIGN = svymi.Design(strata="stratum", psu="psu", weights="w")
STRATA, PSUS, ROWS_A_PSU, M = 12, 3, 20, 20
POPULATION_STRATA = 6_000
IMPUTED_WITH = ["y", "x", "z", "g", "h"]
COLUMNS = ["estimate", "se", "ci_low", "ci_high"]


@dataclass(frozen=True)
class Analysis:
    """Its last estimate is judged. With no formula, it is the mean of the incomplete column."""

    formula: str = ""
    options: dict = field(default_factory=dict)

    def on(self, survey, missing, strict=None):
        if self.formula:
            return survey.glm(self.formula, strict=strict, **self.options)
        return survey.mean(missing, strict=strict, **self.options)

    def planned(self, frame, missing, rng):
        """By `fit` with the same columns, which plans for the analysis from the start."""
        formula = self.formula or f"{missing} ~ 1"
        return svymi.fit(
            formula, frame, DESIGN, auxiliary=IMPUTED_WITH, m=M, seed=rng, **self.options
        )


ANALYSES = {
    "two-way": {"Interaction": Analysis("y ~ x * z"), "Null interaction": Analysis("y ~ x * h")},
    "three-way": {"Three-way term": Analysis("y ~ x * z * g")},
    "curves": {
        "Subgroup slope": Analysis("y ~ x", {"where": "g == 1"}),
        "Square": Analysis("y ~ x + I(x * x)"),
        "Spline": Analysis("y ~ rcs(x, [-1.3, 0, 1.3])"),
        "Quartile groups": Analysis("y ~ qcut(x, 4)"),
        "Mean by a column left out": Analysis(options={"by": "extra"}),
    },
}


def draw(rng, strata):
    """A complete sample for each outcome. `h` modifies no effect; `extra` bears on x and on y."""
    size = strata * PSUS * ROWS_A_PSU
    unit = np.arange(size) // ROWS_A_PSU

    def clustered_noise():
        shared = rng.normal(size=strata * PSUS)[unit]
        return np.sqrt(0.05) * shared + np.sqrt(0.95) * rng.normal(size=size)

    g, h, extra = (rng.random((3, size)) < [[0.5], [0.5], [0.3]]).astype(int)
    z = rng.normal(size=size)
    x = 0.3 * z + 0.5 * (extra - 0.3) + 0.9 * clustered_noise()
    frame = pd.DataFrame({"stratum": unit // PSUS, "psu": unit % PSUS})
    frame = frame.assign(w=rng.uniform(1, 3, size), x=x, z=z, g=g, h=h, extra=extra)
    linear = 0.5 * x + 0.3 * (z + g + h) + 0.5 * extra + clustered_noise()
    return {
        "two-way": frame.assign(y=linear + 0.25 * x * z),
        "three-way": frame.assign(y=linear + x * z * (0.1 + 0.3 * g)),
        "curves": frame.assign(y=linear + 0.25 * x**2 + 0.3 * x * g),
    }


def with_missing(frame, name, rng):
    """The chance of a gap in y rises with x and z, and that of a gap in x with y and z."""
    score = frame["x" if name == "y" else "y"] + frame["z"]
    chance = expit(-0.9 + 0.6 * (score - score.mean()) / score.std())
    return frame.assign(**{name: frame[name].mask(rng.random(len(frame)) < chance)})


def as_survey(frame):
    return svymi.ImputedSurvey.from_frames([frame], DESIGN)


def one_sample(missing, number, with_fit):
    rng, rows = np.random.default_rng([ord(missing), number]), []
    for outcome, frame in draw(rng, STRATA).items():
        complete, incomplete = as_survey(frame), with_missing(frame, missing, rng)
        survey = svymi.impute(incomplete, DESIGN, IMPUTED_WITH, m=M, seed=rng)
        for name, analysis in ANALYSES[outcome].items():
            results = {
                "complete": analysis.on(complete, missing),
                "redrawn": analysis.on(survey, missing),
                "as imputed": analysis.on(survey, missing, strict=False),
            }
            if with_fit:
                results["fit"] = analysis.planned(incomplete, missing, rng.spawn(1)[0])
            rows += [
                (missing, number, name, method, *result.to_frame()[COLUMNS].iloc[-1])
                for method, result in results.items()
            ]
    return pd.DataFrame(rows, columns=["missing", "sample", "analysis", "method", *COLUMNS])


def performance(rows, truth):
    """Bias is measured from the same sample's complete-data estimate, which halves its noise."""
    estimates = rows.pivot(index="sample", columns="method", values="estimate")
    covers = (rows["ci_low"] <= truth) & (truth <= rows["ci_high"])
    coverage = 100 * covers.groupby(rows["method"]).mean()

    def gap(first, second):
        if second not in estimates:
            return "-"
        differences = (estimates[first] - estimates[second]) / estimates["redrawn"].std()
        return f"{differences.mean():+.2f} ({differences.sem():.2f})"

    return {
        "Samples": len(estimates),
        "Bias": gap("redrawn", "complete"),
        "Coverage": f"{coverage['redrawn']:.1f}",
        "Complete data": f"{coverage['complete']:.1f}",
        "Bias with strict=False": gap("as imputed", "complete"),
        "Difference from fit": gap("redrawn", "fit"),
    }


def summarise(results):
    populations = draw(np.random.default_rng(0), POPULATION_STRATA)
    for missing, own in results.groupby("missing", sort=False):
        for outcome, analyses in ANALYSES.items():
            population = as_survey(populations[outcome])
            for name, analysis in analyses.items():
                truth = analysis.on(population, missing).params.iloc[-1]
                rows = own[own["analysis"] == name]
                figures = performance(rows, 0 if name.startswith("Null") else truth)
                yield {"Missing": missing, "Analysis": name, **figures}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--fit-samples", type=int, default=100, help="how many `fit` gets too")
    parser.add_argument("--missing", nargs="*", default=["y", "x"], choices=["y", "x"])
    parser.add_argument("--keep", type=Path, help="a CSV file of results, to add to and go on from")
    arguments = parser.parse_args()
    kept = arguments.keep
    found = [pd.read_csv(kept)] if kept and kept.exists() else []
    done = {tuple(row) for frame in found for row in frame[["missing", "sample"]].to_numpy()}
    for number in range(arguments.samples):
        for missing in (name for name in arguments.missing if (name, number) not in done):
            with joblib.parallel_config("sequential"):
                found.append(one_sample(missing, number, number < arguments.fit_samples))
            if kept:
                found[-1].to_csv(kept, mode="a", header=not kept.exists(), index=False)
    print("Coverage is in %. The rest is in SDs of the estimate, with its Monte Carlo SE.\n")
    print(tabulate(summarise(pd.concat(found)), "keys", "pipe", disable_numparse=True))


if __name__ == "__main__":
    main()
