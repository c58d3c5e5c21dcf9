"""Coverage when a scikit-learn learner imputes a column.

    python benchmarks/learners.py [SAMPLES]

Each simulated sample has 40 PSUs of 15 rows. About 40% of the outcome is missing, at random given
a predictor. A single decision tree is the learner, since its predictions are the noisiest.
"""

import sys

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import svymi

SAMPLES = int(sys.argv[1]) if len(sys.argv) > 1 else 200
DESIGN = svymi.Design(psu="psu")
LEARNERS = {
    "number": DecisionTreeRegressor(min_samples_leaf=10),
    "binary": DecisionTreeClassifier(min_samples_leaf=10),
}


def sample(rng, psus=40):
    psu = np.arange(15 * psus) // 15
    a, b, c, noise = rng.normal(size=(4, len(psu)))
    mean = 0.6 * a + 0.5 * (a**2 - 1) + 0.4 * b + 0.3 * c + 0.4 * rng.normal(size=psus)[psu]
    binary = 1.0 * (rng.random(len(psu)) < expit(mean))
    return pd.DataFrame(
        {"psu": psu, "a": a, "b": b, "c": c, "number": mean + noise, "binary": binary}
    )


def intervals(outcome, number):
    rng = np.random.default_rng([1, number])
    frame = sample(rng)
    frame[outcome] = frame[outcome].mask(rng.random(len(frame)) < expit(frame["b"] - 0.5))
    rules = {outcome: svymi.Rule(method=LEARNERS[outcome])}
    slope = svymi.fit(
        f"{outcome} ~ b", frame, DESIGN, auxiliary=["a", "c"], rules=rules, m=10, seed=rng, n_jobs=1
    )
    mean = slope.survey.mean(outcome)
    return pd.DataFrame({"mean": mean.to_frame().iloc[-1], "slope": slope.to_frame().loc["b"]}).T


population = sample(np.random.default_rng(0), psus=200_000)
for outcome in LEARNERS:
    runs = pd.concat(intervals(outcome, number) for number in range(SAMPLES))
    truths = {
        "mean": population[outcome].mean(),
        "slope": population[outcome].cov(population["b"]) / population["b"].var(),
    }
    for name, truth in truths.items():
        found = runs.loc[[name], ["estimate", "se", "ci_low", "ci_high"]].astype(float)
        covered = (found["ci_low"] <= truth) & (truth <= found["ci_high"])
        sd = found["estimate"].std()
        print(
            f"{outcome:7}{name:6} coverage {covered.mean():.1%}, "
            f"bias/SD {(found['estimate'].mean() - truth) / sd:+.2f}, "
            f"SE/SD {np.sqrt((found['se'] ** 2).mean()) / sd:.2f}",
            flush=True,
        )
