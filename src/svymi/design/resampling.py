"""Rao and Wu's (1988) rescaled bootstrap of a stratified cluster sample."""

from dataclasses import dataclass

import numpy as np

from svymi.arrays import Floats, Ints
from svymi.design.contract import Sample
from svymi.design.taylor import TaylorSample
from svymi.errors import SvymiError


@dataclass(frozen=True)
class Resample(Sample):
    """Rows of the sample. A PSU that is drawn twice is two PSUs."""

    rows: Ints
    stratum: Ints
    psu: Ints
    weights: Floats

    def df(self, rows: Ints) -> float:
        return np.inf

    def groupings(self) -> dict[str, Ints]:
        return {"stratum": self.stratum, "PSU": self.psu}


def require_resampling(sample: Sample) -> TaylorSample:
    if not isinstance(sample, TaylorSample):
        raise SvymiError("variance='bootstrap' resamples PSUs, so it needs a svymi.Design.")
    partly_sampled = (sample.first.fractions > 0).any()
    if partly_sampled or (sample.first.lonely.any() and sample.design.lonely_psu != "certainty"):
        raise SvymiError(
            "variance='bootstrap' cannot use an fpc, or lonely PSUs other than with "
            "lonely_psu='certainty'. Leave out the fpc, or merge the strata."
        )
    return sample


def resample(sample: TaylorSample, rng: np.random.Generator) -> Resample:
    """Draw nₕ − 1 PSUs of each stratum with replacement, and scale their weights by nₕ/(nₕ − 1)."""
    counts = sample.first.counts
    draws = np.maximum(counts - 1, 1)
    stratum = np.repeat(np.arange(len(counts)), draws)
    chosen = (np.cumsum(counts) - counts)[stratum] + rng.integers(counts[stratum])
    # With the rows sorted by PSU, each drawn PSU is one run of them.
    by_psu, sizes = np.argsort(sample.first.unit, kind="stable"), np.bincount(sample.first.unit)
    starts, sizes = (np.cumsum(sizes) - sizes)[chosen], sizes[chosen]
    psu = np.repeat(np.arange(len(chosen)), sizes)
    place_in_psu = np.arange(len(psu)) - (np.cumsum(sizes) - sizes)[psu]
    rows = by_psu[starts[psu] + place_in_psu]
    return Resample(rows, stratum[psu], psu, sample.weights[rows] * (counts / draws)[stratum[psu]])
