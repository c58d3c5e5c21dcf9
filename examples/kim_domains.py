"""Kim: Rubin's variance is too large for a domain that the imputation ignored, and two cures.

    python examples/kim_domains.py [SAMPLES]

The figure goes to kim_domains.png.
"""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib import pyplot

import svymi

SAMPLES = int(sys.argv[1]) if len(sys.argv) > 1 else 1500
DESIGN = svymi.Design(psu="cluster", weights="w")
MODELS = {
    "Unplanned domain": {"rules": {"y": svymi.Rule(predictors=[])}, "strict": False},
    "Planned domain": {},
}


def simulate(rng):
    """30 unequal clusters, unequal weights, a domain of 20%, and 40% of y missing."""
    cluster = np.repeat(range(30), rng.integers(15, 66, 30))
    size = len(cluster)
    y = np.sqrt(0.02) * rng.normal(size=30)[cluster] + rng.normal(size=size)
    return pd.DataFrame(
        {
            "cluster": cluster,
            "w": rng.uniform(1, 4, size),
            "member": rng.random(size) < 0.2,
            "y": np.where(rng.random(size) < 0.4, np.nan, y),
        }
    )


def analyse(number):
    """The slower diagnostics need fewer samples than the true variance does."""
    rng, rows = np.random.default_rng(number), []
    simulated = simulate(rng)
    for model, options in MODELS.items():
        call = {"by": "member", "m": 20, "seed": rng, "n_jobs": 1, **options}
        result = svymi.fit("y ~ 1", simulated, DESIGN, **call)
        row = {
            "model": model,
            "estimate": result.params[True, "y"],
            "rubin": result.bse[True, "y"] ** 2,
        }
        if number % 10 == 0:
            row["predicted"] = result.survey.variance_bias("y", by="member")["ratio"][True, "y"]
        if number % 20 == 0 and options:
            resampled = svymi.fit(
                "y ~ 1", simulated, DESIGN, variance="bootstrap", resamples=50, **call
            )
            row["bootstrap"] = resampled.bse[True, "y"] ** 2
        rows.append(row)
    return pd.DataFrame(rows)


groups = pd.concat(Parallel(-1)(map(delayed(analyse), range(SAMPLES)))).groupby("model", sort=False)
means, true_variance = groups.mean(), groups["estimate"].var()
ratios = pd.DataFrame(
    {
        "Rubin's rules, simulated": means["rubin"] / true_variance,
        "Rubin's rules, by variance_bias": means["predicted"],
        "Bootstrap, simulated": means["bootstrap"] / true_variance,
    }
)
print("Estimated over true variance of the domain's mean", ratios.round(2).to_string(), sep="\n")

figure, ax = pyplot.subplots(figsize=(6.4, 3.8), layout="constrained")
ratios.plot.bar(ax=ax, rot=0, color=["#0072B2", "#56B4E9", "#D55E00"], xlabel="", zorder=2)
for bars in ax.containers:
    ax.bar_label(
        bars,
        fmt=lambda height: f"{height:.2f}" if height else "",
        label_type="center",
        color="white",
    )
ax.axhline(1, color="0.4", linewidth=0.8, linestyle="--")
ax.set_ylabel("Estimated over true variance")
ax.spines[["top", "right"]].set_visible(False)
ax.legend(frameon=False)
figure.savefig("kim_domains.png", dpi=130)
