import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import DESIGN, complete, refused, simulated, with_blanks
from scipy.linalg import hadamard

import svymi
from svymi import ReplicateDesign

FAY = ReplicateDesign("w", r"r\d+", "fay", rho=0.5)


def with_fay_weights(frame):
    signs = hadamard(16)[:, 1:][:, frame["stratum"]].T * np.where(frame[["psu"]] == 1, 1, -1)
    return frame.join(pd.DataFrame((1 + 0.5 * signs) * frame[["w"]].to_numpy()).add_prefix("r"))


@pytest.fixture
def paired():
    return with_fay_weights(simulated(strata=15, psus=2))


def test_balanced_replicates_give_the_taylor_variance_of_a_total(paired):
    taylor, fay = (complete(paired, d).total("y", by="sex").cov_params() for d in (DESIGN, FAY))
    assert_allclose(fay, taylor)


def test_df_follow_the_rank_unless_given(paired):
    assert complete(paired, FAY).mean("y").to_frame().loc["y", "df"] == 15
    stated = ReplicateDesign("w", r"r\d+", "fay", rho=0.5, df=9)
    assert complete(paired, stated).mean("y").to_frame().loc["y", "df"] == 9


@pytest.mark.parametrize("clusters", [None, "unit"])
def test_impute_finds_the_clusters_in_the_replicates(paired, clusters):
    paired["unit"] = paired["stratum"] * 2 + paired["psu"]
    paired["y"] += 3 * np.random.default_rng(1).normal(size=31)[paired["unit"]]
    data = with_blanks(paired, "y").drop(columns=["stratum", "psu"])
    survey = svymi.impute(data, FAY, ["y", "x"], clusters=clusters, m=5, seed=1)
    assert survey.diagnostics().filter(like="icc").sum(axis=1).item() > 0.7


def test_factors_are_not_taken_for_weights(paired):
    with refused("If they are factors"):
        complete(paired.assign(w=paired["w"] * 1000), FAY)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "fay"}, "rho goes with"),
        ({"method": "brr", "rho": 0.5}, "rho goes with"),
        ({"method": "jkn"}, "needs rscales"),
        ({"method": "other"}, "needs scale"),
        ({"method": "jackknife"}, "is not known"),
        ({"method": "jkn", "rscales": [0.5, 0.5]}, "each of the 16 replicates"),
        ({"method": "brr"}, "look like method='fay' with rho=0.5"),
        ({"method": "fay", "rho": 0.3}, "look like method='fay' with rho=0.5"),
        ({"method": "sdr", "replicates": "r[0-15]"}, "matches 3 columns, but not 'r2'"),
        ({"method": "brr", "replicates": "r"}, "must match whole names"),
    ],
)
def test_incomplete_designs_are_refused(paired, options, message):
    with refused(message):
        complete(paired, ReplicateDesign(**{"weights": "w", "replicates": r"r\d+"} | options))


def test_rounded_weights_do_not_hide_a_domain_in_one_psu(paired):
    row = (
        complete(paired.round(2), FAY).mean("y", where="stratum == 0 & psu == 1").to_frame().iloc[0]
    )
    assert np.isnan(row["se"]) and "one PSU" in row["note"]


@pytest.mark.parametrize("family", ["binomial", "multinomial"])
def test_a_replicate_that_empties_the_domain_gives_a_note(paired, family):
    halves = 2 * paired.filter(regex=r"r\d").sub(paired["w"] / 2, axis=0)
    survey = complete(paired.assign(**halves), ReplicateDesign("w", r"r\d+", "brr"))
    table = survey.glm("sick ~ x", family, where="stratum < 2 & psu == 1").to_frame()
    assert table["estimate"].notna().all() and table["note"].str.contains("left out").all()
