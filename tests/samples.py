"""Data that several tests share."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import svymi

DESIGN = svymi.Design(strata="stratum", psu="psu", weights="w")
NAMCS = svymi.Design(strata="cstratm", psu="cpsum", weights="patwt")
NHANES = svymi.Design(strata="sdmvstra", psu="sdmvpsu", weights="wtmec2yr")
ROOT = Path(__file__).parents[1]


def simulated(seed=0, strata=8, psus=3, size=15):
    """A complete clustered survey, with PSUs numbered within strata."""
    rng, n = np.random.default_rng(seed), strata * psus * size
    unit = np.arange(n) // size
    shared = 0.4 * rng.normal(size=strata * psus)[unit]
    x = rng.normal(size=n)
    return pd.DataFrame(
        {
            "stratum": unit // psus,
            "psu": unit % psus + 1,
            "w": rng.uniform(1, 4, n),
            "x": x,
            "sex": rng.choice(["Female", "Male"], n),
            "group": rng.choice(["a", "b", "c"], n),
            "y": x + shared + rng.normal(size=n),
            "sick": np.where(rng.random(n) < expit(x + shared), "Yes", "No"),
        }
    )


def with_blanks(frame, *columns, share=0.25, seed=0):
    rng = np.random.default_rng([seed, 1])
    return frame.assign(**{c: frame[c].mask(rng.random(len(frame)) < share) for c in columns})


def complete(frame, design=DESIGN):
    return svymi.ImputedSurvey.from_frames([frame], design)


def refused(pattern):
    return pytest.raises(svymi.SvymiError, match=pattern)


def real_file(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is a real survey file that is not part of the project")
    return path
