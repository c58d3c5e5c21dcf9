"""Simulations of Cox models, shifts and survival tests in clustered, weighted samples.

    python benchmarks/survival.py [--samples 1000] [--only NAME ...]

A sample has 20 strata of 2 PSUs of 15 people. The PSUs differ in the covariates, in the hazard and
in nonresponse, and people with a high z are oversampled. The truth is the estimate from a sample
1,000 times as large, with nothing missing.
"""

import argparse
import zlib

import numpy as np
import pandas as pd
from scipy.special import expit
from tabulate import tabulate

import svymi

DESIGN = svymi.Design(strata="stratum", psu="psu", weights="w")
STRATA, PSU_SIZE, TRUTH_SCALE, M = 20, 15, 1000, 10
MODEL = "Surv(time, dead) ~ x + z"
SHIFT = -0.8
COMPLETE = "nothing missing"


def people(rng, strata, binary=False, frailty=0.3, effect=0.7):
    """The complete data. About 45% die, and times are whole months, so that many are tied."""
    unit = np.arange(2 * strata * PSU_SIZE) // PSU_SIZE
    size = len(unit)

    def by_psu(sd):
        return rng.normal(0, sd, 2 * strata)[unit]

    z = rng.normal(size=size)
    x = 0.4 * z + by_psu(0.4) + rng.normal(0, 0.8, size)
    if binary:
        x = (x > 0).astype(float)
    lifetime = rng.exponential(150 * np.exp(-effect * x - 0.5 * z - by_psu(frailty)))
    followed = rng.uniform(40, 160, size)
    dead = lifetime < followed
    return pd.DataFrame(
        {
            "stratum": unit // 2,
            "psu": unit % 2,
            "w": np.where(z > 0.5, 1, 2) * rng.uniform(0.7, 1.3, size),
            "x": x,
            "z": z,
            "time": np.ceil(np.minimum(lifetime, followed)),
            "dead": dead.astype(int),
            # Missing at random given the event: 50% of those who died, and 20% of the others.
            "blank": rng.random(size) < expit(-1.5 + 1.4 * dead + 0.3 * z + by_psu(0.4)),
        }
    )


def shifted_number(rng, strata):
    """The missing values differ by SHIFT from those of like people who answered."""
    frame = people(rng, strata)
    return frame.assign(x=frame["x"] + SHIFT * frame["blank"])


def shifted_category(rng, strata):
    """The log odds of x = 1 differ by SHIFT where it is missing, by Bayes' rule."""
    frame = people(rng, strata, binary=True)
    chance = expit(-0.9 + frame["dead"] + SHIFT * frame["x"])
    return frame.assign(blank=rng.random(len(frame)) < chance)


def complete(frame):
    return svymi.ImputedSurvey.from_frames([frame], DESIGN)


def imputed(frame, rng, **options):
    observed = frame.assign(x=frame["x"].mask(frame["blank"])).drop(columns="blank")
    return svymi.impute(observed, DESIGN, m=M, seed=rng, n_jobs=1, **options)


def row(result):
    return result.to_frame().loc["x"]


def missing_at_random(frame, rng):
    survey = imputed(frame, rng)
    return {
        ("log HR", "complete cases"): row(complete(frame).cox(MODEL, where="blank == False")),
        ("log HR", "time and event as predictors"): row(survey.cox(MODEL, strict=False)),
        ("log HR", "on demand"): row(survey.cox(MODEL)),
        ("log HR", "declared"): row(imputed(frame, rng, analyses=MODEL).cox(MODEL)),
    }


def missing_not_at_random(shift):
    def analyse(frame, rng):
        survey = imputed(frame, rng, analyses=MODEL, rules={"x": svymi.Rule(shift=shift)})
        plain = imputed(frame, rng)
        mean = plain.mean("x")
        return {
            ("log HR", "no shift"): row(plain.cox(MODEL, strict=False)),
            ("log HR", "Rule(shift=)"): row(survey.cox(MODEL)),
            ("mean", "no shift"): row(mean),
            ("mean", "Rule(shift=)"): row(survey.mean("x")),
            ("mean", "sensitivity"): mean.sensitivity("x", [SHIFT]).to_frame().iloc[0],
        }

    return analyse


def from_complete_data(frame):
    survey = complete(frame)
    return {"log HR": row(survey.cox(MODEL)), "mean": row(survey.mean("x"))}


ESTIMATION = {
    "number": (people, missing_at_random),
    "category": (lambda rng, strata: people(rng, strata, binary=True), missing_at_random),
    "shifted_number": (shifted_number, missing_not_at_random(SHIFT)),
    "shifted_category": (shifted_category, missing_not_at_random({1: SHIFT})),
}


def generator(name, number):
    return np.random.default_rng([zlib.crc32(name.encode()), number])


def one_sample(name, number):
    make, analyse = ESTIMATION[name]
    rng = generator(name, number)
    frame = make(rng, STRATA)
    found, full = analyse(frame, rng), from_complete_data(frame)
    return found | {(quantity, COMPLETE): full[quantity] for quantity, _ in found}


def estimation(name, samples):
    """Bias in SDs of the estimate and coverage, each with its Monte Carlo error."""
    make, _ = ESTIMATION[name]
    truth = from_complete_data(make(generator(name, 0), STRATA * TRUTH_SCALE))
    results = [one_sample(name, number) for number in range(1, samples + 1)]
    for quantity, method in sorted(results[0]):
        table = pd.DataFrame([each[quantity, method] for each in results])
        true = truth[quantity]["estimate"]
        sd = table["estimate"].std()
        # The complete data share most of the sampling error, so this difference is more precise.
        added = table["estimate"] - [each[quantity, COMPLETE]["estimate"] for each in results]
        covered = (table["ci_low"] <= true) & (true <= table["ci_high"])
        yield {
            "scenario": name,
            "estimate of": f"{quantity} ({true:.3f})",
            "method": method,
            "bias / SD": f"{(table['estimate'].mean() - true) / sd:+.2f} ± {samples**-0.5:.2f}",
            "added by missing values": f"{added.mean() / sd:+.2f} ± {added.sem() / sd:.2f}",
            "SE / SD": f"{np.sqrt(np.mean(table['se'] ** 2)) / sd:.2f}",
            "coverage, %": percent(covered),
        }


def true_null_p_values(rng):
    """Groups that are clustered but unrelated to survival, and hazards that are proportional."""
    frame = people(rng, STRATA, frailty=0.5)
    leaning = rng.normal(0, 0.7, 2 * STRATA).repeat(PSU_SIZE) + rng.normal(size=len(frame))
    survey = complete(frame.assign(two=leaning > 0, three=np.digitize(leaning, [-0.5, 0.5])))
    # A frailty would make the population's hazards converge.
    checks = complete(people(rng, STRATA, frailty=0)).cox(MODEL).proportional_hazards()
    return {
        "log-rank, 2 groups": survey.survival("Surv(time, dead) ~ two").log_rank().p_value,
        "log-rank, 3 groups": survey.survival("Surv(time, dead) ~ three").log_rank().p_value,
        "proportional hazards, one term": checks.loc["x", "p_value"],
        "proportional hazards, all terms": checks.loc["All terms", "p_value"],
    }


def sizes(samples):
    found = pd.DataFrame(true_null_p_values(generator("tests", k)) for k in range(samples))
    for test, p_values in found.items():
        yield {"test": test, "rejections at 5%": percent(p_values < 0.05)}


def percent(happened):
    return f"{100 * happened.mean():.1f} ± {100 * happened.sem():.1f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=1000)
    parser.add_argument("--only", nargs="+", choices=[*ESTIMATION, "tests"])
    arguments = parser.parse_args()
    for name in arguments.only or [*ESTIMATION, "tests"]:
        rows = sizes(arguments.samples) if name == "tests" else estimation(name, arguments.samples)
        print(tabulate(rows, "keys", "github", disable_numparse=True), end="\n\n", flush=True)
