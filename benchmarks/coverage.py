"""The simulation study: bias, variance and coverage of `svymi.fit` with its default settings.

    python benchmarks/coverage.py [--samples 1000] [--only NAME ...] [--stock-samples 1000]
                                  [--keep FOLDER]

Beside svymi's coverage stand those of the complete data and of statsmodels' own MICEData. The full
study takes hours. With --keep, each sample's results are stored, so that it can be run in parts.
"""

import argparse
import warnings
import zlib

import numpy as np
import pandas as pd
from joblib import Memory, Parallel, delayed
from scenarios import DESIGN, SCENARIOS
from statsmodels.imputation.mice import MICEData
from tabulate import tabulate

import svymi

TRUTH_SCALE = 2000
STOCK_M = 10  # The default of statsmodels' MICE.
COLUMNS = ["estimate", "se", "ci_low", "ci_high", "fmi"]


def analyse(survey, scenario, categorical):
    options = {key: value for key, value in scenario.options.items() if key != "auxiliary"}
    if scenario.formula != "y ~ 1":
        return survey.glm(scenario.formula, **options)
    return (survey.proportion if categorical else survey.mean)("y", **options)


def complete_data(frame, scenario):
    survey = svymi.ImputedSurvey.from_frames([frame], DESIGN)
    return analyse(survey, scenario, frame["y"].dtype.kind not in "if").to_frame()


def stock(frame, blanks, scenario, rng):
    """MICEData on numeric codes, with the weight and the analysis' variables as predictors."""
    categories = None if frame["y"].dtype.kind in "if" else frame["y"].astype("category").cat
    numeric = (frame if categories is None else frame.assign(y=categories.codes)).astype(float)
    chain = MICEData(numeric.mask(blanks.reindex(columns=frame.columns, fill_value=False)), rng=rng)
    options = scenario.options
    named = [*scenario.formula.split(), *options.get("auxiliary", []), options.get("by")]
    predictors = [name for name in ("y", "x", "z", "g", "small") if name in named]
    predictors += ["w"] * (frame["w"].nunique() > 1)
    for name in blanks:
        chain.set_imputer(
            name, " + ".join(["1", *(other for other in predictors if other != name)])
        )
    # With one incomplete column, successive draws are already independent.
    spacing = {"burn_in": 0, "thin": 1} if blanks.shape[1] == 1 else {"burn_in": 5, "thin": 1}
    table = analyse(
        svymi.ImputedSurvey.from_mice(chain, DESIGN, STOCK_M, **spacing),
        scenario,
        categories is not None,
    ).to_frame()
    return (
        table
        if categories is None
        else table.rename(index=lambda code: categories.categories[int(code)])
    )


def one_sample(name, number, with_stock):
    scenario, rng = SCENARIOS[name], np.random.default_rng([zlib.crc32(name.encode()), number])
    frame, chances = scenario.draw(rng, 1)
    blanks = pd.DataFrame(
        {column: rng.random(len(frame)) < chance for column, chance in chances.items()}
    )
    incomplete = frame.assign(**{column: frame[column].mask(blanks[column]) for column in blanks})
    tables = {
        "svymi": svymi.fit(
            scenario.formula, incomplete, DESIGN, seed=rng, **scenario.options
        ).to_frame(),
        "complete": complete_data(frame, scenario),
    }
    if with_stock and scenario.stock_can_run:
        with warnings.catch_warnings(action="ignore"):
            tables["MICEData"] = stock(frame, blanks, scenario, rng)
    return [
        (method, place, *table[COLUMNS].iloc[list(table.index).index(label)])
        for method, table in tables.items()
        for place, label in enumerate(scenario.labels)
    ]


def performance(results, truth):
    spread = results["estimate"].std()
    return {
        "coverage": 100 * np.mean((results["ci_low"] <= truth) & (truth <= results["ci_high"])),
        "bias": (results["estimate"].mean() - truth) / spread,
        "variance": np.mean(results["se"] ** 2) / spread**2,
        "fmi": results["fmi"].mean(),
    }


def study(name, samples, stock_samples, memory):
    scenario = SCENARIOS[name]
    population, _ = scenario.draw(np.random.default_rng(0), TRUTH_SCALE)
    truths = complete_data(population, scenario)["estimate"]
    found = Parallel(n_jobs=-1)(
        delayed(memory.cache(one_sample))(name, n, n < stock_samples) for n in range(samples)
    )
    results = pd.DataFrame(
        [row for rows in found for row in rows], columns=["method", "place", *COLUMNS]
    )
    for place, label in enumerate(scenario.labels):
        groups = results[results["place"] == place].groupby("method")
        figures = {method: performance(rows, truths[label]) for method, rows in groups}
        ours = figures["svymi"]
        yield [
            name + (f": {label}" if len(scenario.labels) > 1 else ""),
            f"{ours['fmi']:.3f}",
            f"{ours['bias']:+.2f}",
            f"{ours['variance']:.2f}",
            *(
                f"{figures[method]['coverage']:.1f}" if method in figures else "-"
                for method in ("svymi", "complete", "MICEData")
            ),
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--only", nargs="*", default=[""], help="parts of scenario names")
    parser.add_argument("--stock-samples", type=int, default=1000, help="how many MICEData gets")
    parser.add_argument("--keep", help="a folder for the results, to be emptied if svymi changes")
    arguments = parser.parse_args()
    rows, memory = [], Memory(arguments.keep, verbose=0)
    for name in SCENARIOS:
        if any(part.lower() in name.lower() for part in arguments.only):
            for row in study(name, arguments.samples, arguments.stock_samples, memory):
                print(*row, sep=" | ", flush=True)
                rows.append(row)
    headers = ["Scenario", "FMI", "Bias", "Variance", "Coverage", "Complete data", "MICEData"]
    print(tabulate(rows, headers, "pipe", disable_numparse=True))


if __name__ == "__main__":
    main()
