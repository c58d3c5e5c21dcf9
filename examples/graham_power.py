"""Graham, Olchowski and Gilreath (2007), Table 2: power by FMI and number of imputations.

    python examples/graham_power.py [SAMPLES]

It compares the published powers with `svymi.power`, and seven of them with a simulation through
`svymi.fit`. The figure goes to graham_power.png.
"""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib import pyplot

import svymi

SAMPLES = int(sys.argv[1]) if len(sys.argv) > 1 else 2000
SLOPE, COMPLETE_ROWS, FULL_POWER, THEIR_SAMPLES = 0.0969, 800, 0.7839, 8000
PUBLISHED = pd.DataFrame(
    {
        0.1: [0.7620, 0.7760, 0.7799, 0.7846, 0.7880, 0.7910],
        0.3: [0.6873, 0.7308, 0.7613, 0.7824, 0.7873, 0.7881],
        0.5: [0.5863, 0.6819, 0.7479, 0.7719, 0.7763, 0.7809],
        0.7: [0.4930, 0.6096, 0.7116, 0.7486, 0.7710, 0.7780],
        0.9: [0.3876, 0.5334, 0.6689, 0.7291, 0.7618, 0.7756],
    },
    index=[3, 5, 10, 20, 40, 100],
)
SIMULATED_CELLS = [(0.1, 5), (0.3, 3), (0.5, 5), (0.5, 20), (0.7, 5), (0.7, 10), (0.9, 3)]


def rejects(fmi, m, number):
    rng, size = (
        np.random.default_rng([round(10 * fmi), m, number]),
        round(COMPLETE_ROWS / (1 - fmi)),
    )
    x = rng.normal(size=size)
    y = SLOPE * x + np.sqrt(1 - SLOPE**2) * rng.normal(size=size)
    y[COMPLETE_ROWS:] = np.nan
    result = svymi.fit("y ~ x", pd.DataFrame({"x": x, "y": y}), svymi.Design(), m=m, seed=rng)
    return result.pvalues["x"] < 0.05


computed = svymi.power(
    PUBLISHED.columns.to_numpy(), PUBLISHED.index.to_numpy()[:, None], FULL_POWER
)
print(
    "Largest difference from the 30 published powers: "
    f"{(PUBLISHED - computed).abs().max(axis=None):.4f}"
)

cells = pd.DataFrame(SIMULATED_CELLS, columns=["fmi", "m"])
cells["published"] = [PUBLISHED.loc[m, fmi] for fmi, m in SIMULATED_CELLS]
# Power is most sensitive at m = 3, so by default those cells get as many samples as the paper's.
cells["samples"] = np.where(cells["m"] == 3, 4 * SAMPLES, SAMPLES)
cells["simulated"] = [
    np.mean(Parallel(-1)(delayed(rejects)(*cell, n) for n in range(samples)))
    for cell, samples in zip(SIMULATED_CELLS, cells["samples"], strict=True)
]
spread = cells["published"] * (1 - cells["published"])
cells["margin"] = 1.96 * np.sqrt(spread * (1 / cells["samples"] + 1 / THEIR_SAMPLES))
print(cells.round(3).to_string(index=False))

grid = np.geomspace(3, 100)
figure, ax = pyplot.subplots(figsize=(6.4, 4.2), layout="constrained")
for fmi, colour in zip(
    PUBLISHED, ["#009E73", "#0072B2", "#CC79A7", "#E69F00", "#D55E00"], strict=True
):
    ax.plot(grid, svymi.power(fmi, grid, FULL_POWER), color=colour, label=f"svymi.power, FMI {fmi}")
    ax.plot(PUBLISHED[fmi], "o", color=colour, markersize=4)
ax.plot([], "o", color="0.4", markersize=4, label="Published")
ax.errorbar(
    1.05 * cells["m"],
    cells["simulated"],
    cells["margin"],
    fmt="kx",
    linewidth=0.8,
    label="Simulated through fit",
)
ax.set(xscale="log", xlabel="Imputations", ylabel="Power")
ax.set_xticks(PUBLISHED.index, PUBLISHED.index)
ax.minorticks_off()
ax.spines[["top", "right"]].set_visible(False)
ax.legend(frameon=False)
figure.savefig("graham_power.png", dpi=130)
