"""He et al. (2016): W, B and the FMI under their model (1), simulated and exact.

    python examples/he_model.py [SAMPLES]

The figure goes to he_model.png.
"""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib import pyplot

import svymi

CLUSTERS, SIZE, OBSERVED = 60, 50, 35
CORRELATIONS = [0, 0.02, 0.05, 0.1, 0.3]
SAMPLES = int(sys.argv[1]) if len(sys.argv) > 1 else 200


def analyse(correlation, number):
    rng = np.random.default_rng([number, CORRELATIONS.index(correlation)])
    y = np.sqrt(correlation) * rng.normal(size=(CLUSTERS, 1))
    y = y + np.sqrt(1 - correlation) * rng.normal(size=(CLUSTERS, SIZE))
    y[:, OBSERVED:] = np.nan
    simulated = pd.DataFrame({"cluster": np.repeat(range(CLUSTERS), SIZE), "y": y.ravel()})
    result = svymi.fit("y ~ 1", simulated, svymi.Design(psu="cluster"), m=20, seed=rng)
    return result.to_frame()[["within", "between", "fmi"]].assign(correlation=correlation)


def exact(correlation):
    return {
        "within": (correlation + (1 - correlation) / SIZE) / CLUSTERS,
        "between": (1 - correlation) * (1 / OBSERVED - 1 / SIZE) / CLUSTERS,
        "fmi": svymi.he_fmi(1 - OBSERVED / SIZE, 1 + (SIZE - 1) * correlation, "completed", SIZE),
    }


runs = Parallel(-1)(delayed(analyse)(c, n) for c in CORRELATIONS for n in range(SAMPLES))
groups = pd.concat(runs).groupby("correlation")
means, errors = groups.mean(), groups.sem()
theory = pd.DataFrame(exact(means.index.to_numpy()), means.index)
print(pd.concat({"simulated": means, "exact": theory}, axis=1).to_string(float_format="%.3g"))

grid = np.linspace(0, 0.3, 200)
figure, axes = pyplot.subplots(1, 3, figsize=(10, 3.1), layout="constrained")
for ax, name, label in zip(axes, means, ["E(W) × 1,000", "E(B) × 1,000", "FMI"], strict=True):
    unit = 1 if name == "fmi" else 1000
    ax.plot(grid, unit * exact(grid)[name], color="0.4", linewidth=1, label="Exact")
    points = (means.index, unit * means[name], 1.96 * unit * errors[name])
    ax.errorbar(*points, fmt="o", markersize=4, color="#0072B2", label="Simulated (95% interval)")
    ax.set(xlabel="Intraclass correlation", ylabel=label, ylim=(0, 1.15 * ax.get_ylim()[1]))
    ax.spines[["top", "right"]].set_visible(False)
axes[-1].legend(frameon=False)
figure.savefig("he_model.png", dpi=130)
