"""The timed jobs. Each prepares its data and returns the work, and what to multiply its time by.

    python benchmarks/workloads.py JOB [ARGUMENT ...]

prints one job's seconds. speed.py runs them all. FOLDER holds the real files.
"""

import os
import sys
import time
import warnings

import numpy as np
import pandas as pd
from scipy.linalg import hadamard
from scipy.special import expit

from svymi import Design, ImputedSurvey, ReplicateDesign, impute

# How many rounds the chains need is partly chance, so speed.py gives each run its own seed.
SEED = int(os.environ.get("SEED", "1"))
DESIGN = Design(strata="stratum", psu="psu", weights="w")
FAY = ReplicateDesign("w", r"r\d+", "fay", rho=0.5)
PREDICTORS = ["x1", "x2", "x3", "x4", "x5"]
NAMCS_COLUMNS = [
    *("race", "ethnicity", "payment", "tobacco", "time_md", "bp_systolic", "n_chronic", "diabetes"),
    *("age", "sex", "region", "msa", "specialty", "n_meds"),
]
NAMCS_2018_COLUMNS = [
    *("race", "ethnicity", "payment", "major_reason", "time_md", "bp_systolic", "n_chronic"),
    *("seen_before", "age", "sex", "msa", "specialty_group", "n_meds"),
]
NHANES_COLUMNS = [
    *("education", "poverty_ratio", "smoking", "alcohol12", "diabetes", "hypertension", "bmi"),
    *("waist", "sbp", "cholesterol", "hdl", "hba1c", "age", "sex", "race"),
]
UNDECLARED = {
    "outcome": ("sbp ~ age * sex", None),
    "interaction": ("hba1c ~ bmi * sex + age", None),
    "spline": ("sbp ~ rcs(bmi, 4) + age + sex", None),
    "quartiles": ("sbp ~ qcut(bmi, 4) + age + sex + race", None),
    "subgroups": ("sbp ~ bmi + poverty_ratio + smoking + hdl + age", "sex"),
}


def numeric_columns(rows=20_000, columns=10):
    """Correlated normal columns, of which five are 20% missing."""
    rng = np.random.default_rng(1)
    values = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    values[:, :5][rng.random((rows, 5)) < 0.2] = np.nan
    return pd.DataFrame(values).add_prefix("v")


def design_columns(rows, psus, domains):
    rng = np.random.default_rng(2)
    psu = np.arange(rows) * psus // rows
    weights, domain = rng.uniform(1, 5, rows), rng.integers(domains, size=rows)
    return pd.DataFrame({"stratum": psu // 2, "psu": psu, "w": weights, "domain": domain})


def imputations(rows=1_000_000, psus=2000, domains=10, m=20):
    """Completed frames, in which a fifth of y, event and x1 vary."""
    rng, frame = np.random.default_rng(3), design_columns(rows, psus, domains)
    frame[PREDICTORS] = rng.normal(size=(rows, 5))

    def draw():
        x1 = rng.normal(size=rows)
        event = rng.random(rows) < expit(x1 / 2 - frame["x2"] / 3)
        return {"y": x1 + rng.normal(size=rows), "event": event.astype(float), "x1": x1}

    observed, imputed = draw(), rng.random(rows) < 0.2
    return [
        frame.assign(
            **{name: np.where(imputed, new, observed[name]) for name, new in draw().items()}
        )
        for _ in range(m)
    ]


def fay_weights(frame):
    signs = hadamard(128)[:80, frame["stratum"] + 1].T * np.where(frame[["psu"]] % 2, 1, -1)
    weights = pd.DataFrame((1 + 0.5 * signs) * frame[["w"]].to_numpy(), columns=range(1, 81))
    return weights.add_prefix("r")


def replicated_imputations():
    frames = imputations(100_000, 160, m=10)
    weights = fay_weights(frames[0])
    return [pd.concat([frame[["w", "domain", "y"]], weights], axis=1) for frame in frames]


def namcs(folder):
    visits = pd.read_csv(f"{folder}/namcs2008.csv.gz")

    def work():
        design = Design(strata="cstratm", psu="cpsum", weights="patwt")
        survey = impute(
            visits, design, NAMCS_COLUMNS, domains="specialty", clusters="phycode", seed=SEED
        )
        survey.proportion("race", by="specialty").to_frame()
        survey.glm("diabetes ~ race + tobacco + age + sex", "binomial").to_frame()

    return work, 1


def converged(*arguments, **options):
    def work():
        assert impute(*arguments, seed=SEED, **options).diagnostics()["converged"].all()

    return work, 1


def namcs2018(folder):
    visits = pd.read_csv(f"{folder}/namcs2018.csv.gz")
    design = Design(strata="cstratm", psu="cpsum", weights="patwt")
    return converged(visits, design, NAMCS_2018_COLUMNS, domains="specialty_group")


def read_nhanes(folder):
    people = pd.read_csv(f"{folder}/nhanes2003_2006_mortality.csv.gz")
    return people, Design(strata="sdmvstra", psu="sdmvpsu", weights="wtmec4yr"), NHANES_COLUMNS


def nhanes(folder, *analyses):
    return converged(*read_nhanes(folder), analyses=analyses)


def nhanes_redraw(folder, name):
    """An analysis that `impute` was not told about, with the new draws that it needs."""
    survey = impute(*read_nhanes(folder), seed=SEED)
    formula, by = UNDECLARED[name]
    return lambda: survey.glm(formula, by=by).to_frame(), 1


def nhanes_declared(folder):
    return nhanes(folder, "hba1c ~ bmi * (sex + race + smoking + education) + bs(age, df=4)")


def yrbs(folder):
    students = pd.read_csv(f"{folder}/yrbs2019.csv.gz")
    design = Design(strata="stratum", psu="psu", weights="weight")
    return converged(students, design, list(students.filter(regex=r"^q\d")))


def nhis(folder):
    from svymi import check

    adults = pd.read_csv(f"{folder}/nhis2017_adults.csv.gz").drop(columns=["hhx", "fmx", "fpx"])
    design = Design(strata="pstrat", psu="ppsu", weights="wtfa_sa")
    report = check(adults, design)
    return converged(adults.replace(report.codes, np.nan), design, rules=report.rules)


def mixed_columns(rows, columns):
    """Correlated numbers and yes/no answers by turns, of which every other pair is 20% missing."""
    rng = np.random.default_rng(4)
    values = rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))
    values[:, 1::2] = values[:, 1::2] > 0.5
    values[(rng.random(values.shape) < 0.2) & (np.arange(columns) % 4 < 2)] = np.nan
    return pd.DataFrame(values).add_prefix("v")


def mixed(rows, columns):
    values = mixed_columns(int(rows), int(columns))
    return converged(design_columns(int(rows), 200, 1).join(values), DESIGN, list(values))


def rows_as_psus(rows):
    values = mixed_columns(rows := int(rows), 6)
    frame = design_columns(rows, rows, 1).assign(stratum=np.arange(rows) * 2000 // rows)
    return converged(frame.join(values), DESIGN, list(values))


def with_replicates(rows):
    values = mixed_columns(rows := int(rows), 6)
    frame = design_columns(rows, 160, 1)
    frame = pd.concat([frame[["w"]], values, fay_weights(frame)], axis=1)
    return converged(frame, FAY, list(values))


def numeric():
    frame = numeric_columns()
    return lambda: impute(frame, Design(), m=20, seed=SEED), 1


def numeric_statsmodels():
    """MICE.fit makes 10 sweeps, then 4 for each imputation. 10 are timed."""
    from statsmodels.imputation.mice import MICEData

    frame = numeric_columns()
    return lambda: MICEData(frame, rng=1).update_all(10), (10 + 4 * 20) / 10


def given(job):
    """The frames are read first, untimed; `reading` times that."""
    survey = reading(job)[0]()
    if job == "model":
        return lambda: survey.glm("event ~ " + " + ".join(PREDICTORS), "binomial").to_frame(), 1
    return lambda: survey.mean("y", by="domain").to_frame(), 1


def reading(job):
    frames = replicated_imputations() if job == "replicates" else imputations()
    design = FAY if job == "replicates" else DESIGN
    return lambda: ImputedSurvey.from_frames(frames, design), 1


def given_svy(job):
    samples = reading_svy(job)[0]()
    analyse = {
        "means": lambda sample: sample.estimation.mean("y", by="domain", deff="wr"),
        "model": lambda sample: sample.glm.fit(
            "event", x=PREDICTORS, family="binomial"
        ).to_polars(),
        "replicates": lambda sample: sample.estimation.mean("y", by="domain", method="replication"),
    }[job]
    return lambda: [analyse(samples.pop()) for _ in range(len(samples))], 1


def reading_svy(job):
    import polars
    import svy

    design = svy.Design(stratum="stratum", psu="psu", wgt="w")
    if job == "replicates":
        design = svy.Design(wgt="w", rep_wgts=svy.BrrWgts(prefix="r", n_reps=80, fay_coef=0.5))
    frames = replicated_imputations() if job == "replicates" else imputations()
    frames = [polars.from_pandas(frame) for frame in frames]
    return lambda: [svy.Sample(frame, design) for frame in frames], 1


def given_samplics(job):
    """One imputation is timed."""
    with warnings.catch_warnings(action="ignore"):
        import samplics

    (frame,) = imputations(m=1)
    design = {"samp_weight": frame["w"], "stratum": frame["stratum"], "psu": frame["psu"]}
    if job == "means":
        estimator = samplics.TaylorEstimator(samplics.PopParam.mean)
        return lambda: estimator.estimate(y=frame["y"], domain=frame["domain"], **design), 20
    glm = samplics.SurveyGLM(samplics.ModelType.LOGISTIC)
    return lambda: glm.estimate(
        y=frame["event"], x=frame[PREDICTORS], add_intercept=True, **design
    ), 20


def whole(rows, psus, domains, m, columns=6):
    """Impute five columns with nested effects, then estimate a mean by domain."""
    rows, psus, domains, m, columns = map(int, (rows, psus, domains, m, columns))
    values = numeric_columns(rows, columns)
    frame = design_columns(rows, psus, domains).join(values)

    def work():
        survey = impute(frame, DESIGN, list(values), strict=False, m=m, seed=SEED)
        survey.mean("v0", by="domain").to_frame()

    return work, 1


if __name__ == "__main__":
    job, multiplier = globals()[sys.argv[1]](*sys.argv[2:])
    start = time.perf_counter()
    job()
    print(multiplier * (time.perf_counter() - start))
