"""How often the tests reject a true null at 5%, in simulated clustered samples.

    python benchmarks/rejection_rates.py [SAMPLES] [STUDY ...]

The studies are `pooled`, for the joint tests and the test of association on imputed data, and
`paper_complete` and `paper_imputed`, for the tests that a paper's tables print. By default all run.
The latter two have the 15 design degrees of freedom of one NHANES cycle.
"""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scenarios import DESIGN, by, noise, sample
from scipy import special

import svymi

DESIGNS = {"15 df": (15, 2), "40 df": (20, 3)}


def with_groups(rng, strata, psus):
    """The groups and every other variable cluster, each independently of the others."""
    frame = sample(rng, 1, strata, psus, size=25)
    edges = [-9, -0.6, 0, 0.6, 9]
    return frame.assign(group=pd.cut(noise(rng, frame, stratum_sd=0), edges, labels=list("abcd")))


def pooled(rng, frame):
    size = len(frame)
    frame["y"] = pd.Series(noise(rng, frame)).mask(rng.random(size) < by(frame["x"]))
    answer = pd.Series(noise(rng, frame) > 0.3, dtype="boolean")
    frame["answer"] = answer.mask(rng.random(size) < 0.3)
    survey = svymi.impute(frame, DESIGN, ["y", "answer", "x"], domains="group", seed=rng)
    thirds = survey.assign(third="cut(y, [-inf, -0.5, 0.5, inf])")
    linear = survey.glm("y ~ group + x").wald_test_terms()
    logistic = survey.glm("answer ~ group", "binomial").wald_test_terms()
    return {
        "association, 2 × 4": survey.association("answer", "group").p_value,
        "association, 3 × 4, cut from y": thirds.association("third", "group").p_value,
        "3 linear coefficients": linear.loc["group", "p_value"],
        "3 logistic coefficients": logistic.loc["group", "p_value"],
    }


def with_outcomes(rng, frame):
    """Each outcome is linear in x on its model's scale, and depends on nothing else."""

    def clustered_uniform():
        return special.ndtr(noise(rng, frame, stratum_sd=0) / np.hypot(1, 0.3))

    effect = 0.5 * frame["x"]
    time = -np.log(clustered_uniform()) / np.exp(effect)
    return frame.assign(
        z=noise(rng, frame, stratum_sd=0),
        y=effect + noise(rng, frame),
        sick=clustered_uniform() < special.expit(effect - 1),
        time=time.clip(upper=0.5),
        dead=time < 0.5,
    )


def tests_of(name, model):
    return {
        f"{name}: trend over quartiles": model.trend("quartile").pvalues["quartile"],
        f"{name}: interaction with 4 groups": model.subgroups("x", "group")
        .to_frame()["p_interaction"]
        .iloc[0],
        f"{name}: spline, overall": model.dose_response("z", at=[0]).p_overall,
        f"{name}: spline, non-linearity": model.dose_response("x", at=[0]).p_nonlinear,
    }


def rank_tests(survey):
    tables = {
        size: survey.table_one("y", name, medians="y") for size, name in ((2, "g"), (4, "group"))
    }
    return {
        f"ranks in {size} groups": table.to_frame()["p_value"].iloc[0]
        for size, table in tables.items()
    }


def paper_complete(rng, frame):
    survey = svymi.ImputedSurvey.from_frames([with_outcomes(rng, frame)], DESIGN)
    survey = survey.assign(quartile="qcut(z, 4)")
    return (
        rank_tests(survey)
        | tests_of("linear", survey.glm("y ~ x + quartile"))
        | tests_of("logistic", survey.glm("sick ~ x + quartile", "binomial"))
        | tests_of("Cox", survey.cox("Surv(time, dead) ~ x + quartile"))
    )


def paper_imputed(rng, frame):
    """30% of y is missing. Its model holds every term that is tested, so nothing is drawn twice."""
    frame = with_outcomes(rng, frame)
    frame["y"] = frame["y"].mask(rng.random(len(frame)) < by(frame["x"]))
    survey = svymi.impute(
        frame,
        DESIGN,
        ["y", "x", "z", "g", "group"],
        derived={"quartile": "qcut(z, 4)"},
        analyses="y ~ group * (x + quartile) + rcs(x, 4) + rcs(z, 4)",
        strict=False,
        m=10,
        seed=rng,
    )
    return rank_tests(survey) | tests_of("linear", survey.glm("y ~ x + quartile"))


def p_values(study, strata, psus, number):
    rng = np.random.default_rng([strata, number])
    return study(rng, with_groups(rng, strata, psus))


if __name__ == "__main__":
    studies = {study.__name__: study for study in (pooled, paper_complete, paper_imputed)}
    samples = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    for name in sys.argv[2:] or studies:
        rates = {}
        for label in DESIGNS if name == "pooled" else ["15 df"]:
            runs = (delayed(p_values)(studies[name], *DESIGNS[label], n) for n in range(samples))
            found = pd.DataFrame(Parallel(-1)(runs))
            rates[label] = 100 * (found < 0.05).sum() / found.count()
        print(f"{name}, {samples} samples", pd.DataFrame(rates).round(1).to_markdown(), sep="\n")
