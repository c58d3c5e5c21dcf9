"""Regressions and margins against the results that reference/regressions.R stored."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import ROOT, complete
from statsmodels.genmod import families

from svymi import ReplicateDesign

FOLDER = ROOT / "tests" / "reference"
R = json.loads((FOLDER / "regressions.json").read_text())
ANALYSES = {
    "logistic": lambda s: s.glm("sick ~ group + x", "binomial"),
    "linear": lambda s: s.glm("y ~ group + x"),
    "probit": lambda s: s.glm("sick ~ group + x", families.Binomial(families.links.Probit())),
    "poisson": lambda s: s.glm("visits ~ sick", "poisson", exposure="x"),
    "gamma": lambda s: s.glm("y ~ x", "gamma"),
    "negative_binomial": lambda s: s.glm("cost ~ x + sick", "negative_binomial"),
    "logistic_margins": lambda s: s.margins("sick ~ x * age", "x", "binomial", at=[2, 4]),
    "multinomial_margins": lambda s: s.margins("group ~ x + sick", "x", "multinomial", at=[2, 4]),
}


@pytest.fixture(scope="module")
def data():
    frame = pd.read_csv(FOLDER / "simulated.csv").query("imputation == 1").reset_index(drop=True)
    factors = 0.5 + np.array([list(map(int, row)) for row in R["factors"]])
    replicates = pd.DataFrame(factors[frame["unit"] - 1] * frame[["w"]].to_numpy()).add_prefix("r")
    return frame.assign(cost=(frame["y"] * frame["visits"]).round()).join(replicates)


@pytest.mark.parametrize("name", ANALYSES)
def test_on_80_replicate_weights(data, name):
    result = ANALYSES[name](complete(data, ReplicateDesign("w", r"r\d+", "fay", rho=0.5)))
    assert_allclose(result.params, R[name]["estimate"], rtol=1e-6)
    assert_allclose(result.bse, R[name]["se"], rtol=1e-6)


def test_a_linearised_negative_binomial_model(data):
    table = ANALYSES["negative_binomial"](complete(data)).to_frame()
    expected = R["taylor_negative_binomial"]
    assert_allclose(table["estimate"], expected["estimate"], rtol=1e-6)
    assert_allclose(table["se"], expected["se"], rtol=1e-6)
    assert_allclose(table["alpha"], R["alpha"], rtol=1e-6)


@pytest.mark.parametrize("family", ["multinomial", "ordinal"])
def test_linearised_margins_of_levels_match_the_infinitesimal_jackknife(frame, family):
    frame = frame[frame["stratum"] < 3].assign(level=lambda f: np.digitize(f["y"], [-0.5, 0.7]))

    def margins(frame):
        return complete(frame).margins("level ~ x + sex", "sex", family)

    result, variance, nudge = margins(frame), 0, 1e-5
    for _, stratum in frame.groupby("stratum"):
        nudged = [
            margins(frame.assign(w=frame["w"] * (1 + nudge * frame.index.isin(psu.index)))).params
            for _, psu in stratum.groupby("psu")
        ]
        variance += len(nudged) * np.var(np.array(nudged) / nudge, axis=0, ddof=1)
    assert_allclose(result.bse, np.sqrt(variance), rtol=1e-4)
