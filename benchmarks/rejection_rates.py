"""How often the pooled tests reject a true null at 5%, in simulated clustered and imputed samples.

python benchmarks/rejection_rates.py [SAMPLES]
"""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scenarios import DESIGN, by, noise, sample

import svymi

SAMPLES = int(sys.argv[1]) if len(sys.argv) > 1 else 1000


def p_values(strata, psus, number):
    """The groups, y and the answer all cluster, each independently of the others."""
    rng = np.random.default_rng([strata, number])
    frame = sample(rng, 1, strata, psus, size=25)
    frame["group"] = pd.cut(
        noise(rng, frame, stratum_sd=0), [-9, -0.6, 0, 0.6, 9], labels=list("abcd")
    )
    frame["y"] = pd.Series(noise(rng, frame)).mask(rng.random(len(frame)) < by(frame["x"]))
    frame["answer"] = pd.Series(noise(rng, frame) > 0.3, dtype="boolean").mask(
        rng.random(len(frame)) < 0.3
    )
    survey = svymi.impute(frame, DESIGN, ["y", "answer", "x"], domains="group", seed=rng)
    return {
        "association, 2 × 4": survey.association("answer", "group").p_value,
        "association, 3 × 4, cut from y": survey.assign(third="cut(y, [-inf, -0.5, 0.5, inf])")
        .association("third", "group")
        .p_value,
        "3 linear coefficients": survey.glm("y ~ group + x")
        .wald_test_terms()
        .loc["group", "p_value"],
        "3 logistic coefficients": survey.glm("answer ~ group", "binomial")
        .wald_test_terms()
        .loc["group", "p_value"],
    }


rates = {}
for strata, psus in ((15, 2), (20, 3)):
    found = pd.DataFrame(Parallel(-1)(delayed(p_values)(strata, psus, n) for n in range(SAMPLES)))
    rates[f"{strata * (psus - 1)} df"] = 100 * (found < 0.05).mean()
print(pd.DataFrame(rates).round(1).to_markdown())
