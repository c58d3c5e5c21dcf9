"""Imputers on real populations, judged by estimates that nobody declared.

    python benchmarks/population.py FOLDER [--repeats 40] [--only STUDY ...] [--imputers NAME ...]

The complete rows of a real file are the population. Each repeat draws a cluster sample from it,
hides about 30% of several answers at random given the complete columns, and imputes them. The share
in each answer's main categories, and each number's mean and tails, are then estimated overall and
in the domains of every other column. The mice imputers need Rscript with mice and rpart.
"""

import argparse
import subprocess
import tempfile
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import special, stats

import svymi

M, PSUS, ROWS_A_PSU = 5, 40, 45
LEAST_SHARE = 0.08


@dataclass(frozen=True)
class Study:
    """`design` names the strata, the PSUs and the weight. Numbers outside `numbers` are codes."""

    file: str
    design: tuple
    complete: str
    hidden: str
    numbers: str


STUDIES = {
    "NHANES": Study(
        "nhanes2003_2006_mortality.csv.gz",
        ("sdmvstra", "sdmvpsu", "wtmec4yr"),
        "age sex race",
        "waist dbp cholesterol creatinine health hypertension insured",
        "age waist dbp cholesterol creatinine",
    ),
    "NHIS": Study(
        "nhis2017_persons.csv.gz",
        ("pstrat", "ppsu", "wtfa"),
        "age sex race",
        "fam_income fam_snap work_status citizen delayed_care fam_size",
        "age fam_size",
    ),
    # Age, sex and race; height, weight, a fight, sadness, vaping, alcohol and sleep.
    "YRBS": Study(
        "yrbs2019.csv.gz",
        ("stratum", "psu", "weight"),
        "q1 q2 raceeth",
        "q6 q7 q17 q25 q34 q41 q88",
        "q6 q7",
    ),
}


def read_population(folder, study):
    *groups, weight = study.design
    columns = f"{study.complete} {study.hidden}".split()
    people = pd.read_csv(folder / study.file).dropna(subset=columns).query(f"{weight} > 0")
    for name in set(columns) - set(study.numbers.split()):
        people[name] = "level " + people[name].astype(str)
    psu = people.groupby(groups).ngroup()
    return people[columns].assign(psu=psu, w=people[weight]).reset_index(drop=True)


def draw_sample(people, rng):
    """PSUs in proportion to their rows, then rows within each, so that the weights still apply."""
    rows_of = people.groupby("psu").indices
    chosen = rng.choice(people["psu"], PSUS)
    rows = np.concatenate([rng.choice(rows_of[psu], ROWS_A_PSU, replace=False) for psu in chosen])
    return people.iloc[rows].assign(psu=np.arange(len(rows)) // ROWS_A_PSU).reset_index(drop=True)


def hide(sample, people, study, rng):
    """Each answer goes missing by its own slopes in the complete columns, the same each repeat."""
    drivers = []
    for name in study.complete.split():
        codes, typical = sample[name], people[name]
        if name not in study.numbers.split():
            codes, typical = (column == people[name].mode()[0] for column in (codes, typical))
        drivers.append((codes - typical.mean()) / typical.std())
    hidden = study.hidden.split()
    slopes = np.random.default_rng(0).choice([-0.5, 0.5], (len(drivers), len(hidden)))
    chances = special.expit(np.column_stack(drivers) @ slopes - 1)
    blank = pd.DataFrame(rng.random(chances.shape) < chances, columns=hidden)
    return sample.assign(**sample[hidden].mask(blank))


def with_svymi(incomplete, seed):
    survey = svymi.impute(incomplete, svymi.Design(psu="psu", weights="w"), m=M, seed=seed)
    return [survey.completed(i) for i in range(M)]


def with_mice(method):
    """mice gets the weight as a predictor, and its default of five sweeps."""

    def impute(incomplete, seed):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "data.csv"
            incomplete.drop(columns="psu").to_csv(path, index=False)
            script = Path(__file__).with_name("population.R")
            subprocess.run(["Rscript", script, path, method, str(M), str(seed)], check=True)
            stacked = pd.read_csv(path)
        return [
            frame.reset_index(drop=True).assign(psu=incomplete["psu"])
            for _, frame in stacked.groupby(".imp")
        ]

    return impute


IMPUTERS = {"svymi": with_svymi, "mice": with_mice("default"), "CART": with_mice("cart")}


def conditions(column, quantiles):
    """A category's main levels, or the ranges of a number between some of its quantiles."""
    if column.dtype.kind in "if":
        cuts = [(column.quantile(low), column.quantile(high)) for low, high in quantiles]
        return [f"{low} <= {column.name} <= {high}" for low, high in cuts]
    shares = column.value_counts(normalize=True)
    return [f"{column.name} == {level!r}" for level in shares.index[shares > LEAST_SHARE]]


class Estimates:
    """Every outcome in every domain, by an estimator that owes nothing to svymi."""

    def __init__(self, people, study):
        complete, hidden = study.complete.split(), study.hidden.split()
        thirds, tails = [(0, 0.33), (0.34, 0.66), (0.67, 1)], [(0, 0.1), (0.9, 1)]
        groups = {name: conditions(people[name], thirds) for name in (*complete, *hidden)}
        crossed = [
            f"({first}) and ({second})"
            for a, b in combinations(complete, 2)
            for first in groups[a]
            for second in groups[b]
        ]
        domains = [("", "w > 0"), *((name, each) for name in groups for each in groups[name])]
        domains += [("", each) for each in crossed if people.eval(each).mean() > LEAST_SHARE]
        outcomes = [(name, name) for name in hidden if people[name].dtype.kind in "if"]
        for name in hidden:
            found = conditions(people[name], tails)
            is_yes_or_no = people[name].nunique() == 2
            outcomes += [(name, each) for each in (found[:1] if is_yes_or_no else found)]
        self.outcomes, self.domains = outcomes, domains
        self.wanted = np.array([[a != b for b, _ in domains] for a, _ in outcomes])

    def __call__(self, frame):
        """The weighted means, and their variances over the PSUs."""
        y, inside = (
            np.column_stack([frame.eval(text) for _, text in parts]).astype(float)
            for parts in (self.outcomes, self.domains)
        )
        weights = inside * frame[["w"]].to_numpy()
        by_psu = frame.groupby("psu").indices.values()
        totals = np.array([y[rows].T @ weights[rows] for rows in by_psu])
        sizes = np.array([weights[rows].sum(axis=0) for rows in by_psu])[:, None]
        means = totals.sum(axis=0) / sizes.sum(axis=0)
        variances = len(totals) * np.var((totals - means * sizes) / sizes.sum(axis=0), 0, ddof=1)
        return means[self.wanted], variances[self.wanted]


def one_repeat(people, study, estimates, imputer, number):
    rng = np.random.default_rng([7, number])
    sample = draw_sample(people, rng)
    completed = IMPUTERS[imputer](hide(sample, people, study, rng), number)
    means, variances = map(np.array, zip(*map(estimates, completed), strict=True))
    between = (1 + 1 / M) * means.var(axis=0, ddof=1)
    total = variances.mean(axis=0) + between
    with np.errstate(invalid="ignore"):
        share = between / total
    observed_df = (PSUS - 1) * PSUS / (PSUS + 2) * (1 - share)
    df = 1 / (share**2 / (M - 1) + 1 / observed_df)
    full_mean, full_variance = estimates(sample)
    return means.mean(axis=0), np.sqrt(total), df, full_mean, np.sqrt(full_variance)


def judge(people, study, imputer, repeats):
    """Bias is the mean shift from the same sample's complete-data value, less its own noise."""
    estimates, sizes = Estimates(people, study), people.groupby("psu")["w"].transform("size")
    people = people[sizes >= ROWS_A_PSU].reset_index(drop=True)
    found = Parallel(-1)(
        delayed(one_repeat)(people, study, estimates, imputer, n) for n in range(repeats)
    )
    means, ses, dfs, full_means, full_ses = map(np.array, zip(*found, strict=True))
    truth, shifts = estimates(people)[0], (means - full_means) / ses.mean(axis=0)
    bias, noise = shifts.mean(axis=0), shifts.var(axis=0, ddof=1) / repeats
    covered = abs(means - truth) <= stats.t.ppf(0.975, dfs) * ses
    full_covered = abs(full_means - truth) <= stats.t.ppf(0.975, PSUS - 1) * full_ses
    return {
        "Estimates": len(truth),
        "Bias in SEs": np.sqrt(max(np.mean(bias**2 - noise), 0)),
        "% over half an SE": 100 * np.mean(abs(bias) > 0.5),
        "Coverage": 100 * covered.mean(),
        "Complete data": 100 * full_covered.mean(),
        "SE ratio": np.median(ses.mean(axis=0) / full_ses.mean(axis=0)),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=40)
    parser.add_argument("--only", nargs="*", default=STUDIES, choices=STUDIES)
    parser.add_argument("--imputers", nargs="*", default=IMPUTERS, choices=IMPUTERS)
    arguments = parser.parse_args()
    table = {}
    for name in arguments.only:
        people = read_population(arguments.folder, STUDIES[name])
        for imputer in arguments.imputers:
            try:
                figures = judge(people, STUDIES[name], imputer, arguments.repeats)
            except subprocess.CalledProcessError:
                print(f"{name}: {imputer} stopped with an error.")
            else:
                table[f"{name}, {imputer}"] = figures
    print(pd.DataFrame(table).T.round(2).to_markdown())
