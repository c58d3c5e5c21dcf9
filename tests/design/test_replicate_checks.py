"""Replicate weights that are not what the design says they are."""

import numpy as np
import pandas as pd
import pytest
from samples import complete, real_file, refused, simulated
from scipy.linalg import hadamard

from svymi import ReplicateDesign

STRATA = 31
SAMPLE = simulated(strata=STRATA, psus=2, size=4)
STRATUM, SIDE = SAMPLE["stratum"].to_numpy(), np.where(SAMPLE["psu"] == 1, 1, -1)
UNIT = STRATUM * 2 + (SIDE > 0)


def half_samples(rho):
    return 1 + (1 - rho) * hadamard(STRATA + 1)[1:][STRATUM] * SIDE[:, None]


def successive_differences():
    rows = hadamard(64)
    return 1 + 2**-1.5 * (rows[UNIT + 1] - rows[UNIT + 2])


def bootstrap():
    """Rao and Wu's, which draws one of each stratum's two PSUs."""
    draws = np.random.default_rng(1).choice([-1, 1], (STRATA, 100))
    return 1.0 + draws[STRATUM] * SIDE[:, None]


PAIRED = 1.0 + np.eye(STRATA)[STRATUM] * SIDE[:, None]
SCHEMES = {
    "brr": (half_samples(0), {"method": "brr"}),
    "fay 0.3": (half_samples(0.3), {"method": "fay", "rho": 0.3}),
    "fay 0.5": (half_samples(0.5), {"method": "fay", "rho": 0.5}),
    "jk1": ((1 - np.eye(62))[UNIT] * 62 / 61, {"method": "jk1"}),
    "jkn": (np.hstack([PAIRED, 2 - PAIRED]), {"method": "jkn", "rscales": 0.5}),
    "paired jackknife": (PAIRED, {"method": "jkn", "rscales": 1}),
    "bootstrap": (bootstrap(), {"method": "bootstrap"}),
    "sdr": (successive_differences(), {"method": "sdr"}),
}


def weighted(factors, adjusted=False):
    if adjusted:
        # Agencies repeat their nonresponse adjustments and their raking in each replicate.
        cells = np.random.default_rng(2).normal(1, 0.01, (12, factors.shape[1]))
        factors = factors * cells[SAMPLE.index % 12]
    return SAMPLE.join(pd.DataFrame(factors * SAMPLE[["w"]].to_numpy()).add_prefix("r"))


def error_of(frame, arguments):
    return complete(frame, ReplicateDesign("w", r"r\d+", **arguments)).total("y").bse.item()


@pytest.mark.parametrize("adjusted", [False, True])
@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_other_method_is_refused_or_gives_the_same_standard_error(scheme, adjusted):
    factors, own = SCHEMES[scheme]
    frame, count = weighted(factors, adjusted), factors.shape[1]
    right = error_of(frame, own)
    for _, declared in SCHEMES.values():
        multipliers = [
            ReplicateDesign("w", "r", **a).multipliers(count)[0] for a in (declared, own)
        ]
        if multipliers[0] == pytest.approx(multipliers[1], rel=0.05):
            assert error_of(frame, declared) == pytest.approx(right, rel=0.025)
        else:
            with refused("standard errors would be about"):
                error_of(frame, declared)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_refusal_names_a_method_that_gives_the_right_standard_error(scheme):
    factors, own = SCHEMES[scheme]
    with refused("These replicates look like") as caught:
        error_of(weighted(factors), {"method": "fay", "rho": 0.95})
    # With two PSUs in a stratum, a bootstrap replicate is a half-sample.
    method = "brr" if scheme == "bootstrap" else own["method"]
    expected = [f"method={method!r}", *(f"{k}={own[k]}" for k in ("rho", "rscales") if k in own)]
    assert all(part in str(caught.value).split(". With")[0] for part in expected)


@pytest.mark.parametrize(("scheme", "noise"), [("sdr", 0.25), ("fay 0.5", 0.2), ("jk1", 0.07)])
def test_heavily_adjusted_weights_are_accepted_under_their_own_method(scheme, noise):
    factors, own = SCHEMES[scheme]
    adjustments = np.random.default_rng(3).lognormal(0, noise, factors.shape)
    assert error_of(weighted(factors * adjustments), own) > 0


def test_a_stated_scale_is_taken_as_it_is():
    frame = weighted(half_samples(0))
    doubled = error_of(frame, {"method": "brr", "scale": 4 / 32})
    assert doubled == pytest.approx(2 * error_of(frame, {"method": "brr"}))


def test_psus_taken_with_certainty_do_not_look_like_another_method():
    factors = np.where(STRATUM[:, None] < 20, 1, half_samples(0.5))
    assert error_of(weighted(factors), SCHEMES["fay 0.5"][1]) > 0


@pytest.mark.parametrize("scale_of_weights", [1, 100])
def test_a_flag_that_the_pattern_matches_is_named(scale_of_weights):
    frame = weighted(successive_differences()).rename(columns=lambda n: n.replace("r", "REPWTP"))
    frame[["w", *frame.filter(regex=r"REPWTP\d")]] *= scale_of_weights
    frame = frame.drop(columns=frame.filter(regex=r".REPWTP").columns).assign(REPWTP=1)
    with refused("takes in 'REPWTP', which is constant"):
        complete(frame, ReplicateDesign("w", "REPWTP.*", "sdr"))


@pytest.mark.parametrize("method", ["jk1", "bootstrap", "brr"])
def test_pisas_weights_are_known_for_fays(method):
    students = pd.read_csv(real_file("pisa2003_nld.csv.gz"))
    with refused("look like method='fay' with rho=0.5"):
        complete(students, ReplicateDesign("w_fstuwt", r"w_fstr\d+", method))
