"""One stage of sampling, and what it adds to a Taylor variance."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import sparse

from svymi.arrays import Floats, Ints
from svymi.design.contract import Estimate, Weighted
from svymi.design.fields import nest, parents_of
from svymi.errors import SvymiError

MAX_JACKKNIFE_UNITS = 5000


class Stage:
    """Units drawn within strata, and numbered in their order.

    The strata of a later stage lie within the units of the stage before.

    Attributes:
        counts: The number of sampled units in each stratum, nₕ.
        fractions: Each stratum's sampling fraction, fₕ.
        factors: (1 − fₕ) nₕ/(nₕ − 1), times the fractions of the earlier stages.
    """

    def __init__(self, stratum: Ints, units: Ints, lonely_rule: str) -> None:
        self.stratum, self.unit, self.lonely_rule = stratum, nest(stratum, units), lonely_rule
        self.stratum_of_unit = parents_of(self.unit, stratum)
        self.counts = np.bincount(self.stratum_of_unit)
        self.correct(np.zeros(len(self.counts)), np.ones(len(self.counts)))

    def correct(self, fractions: Floats, earlier: Floats) -> None:
        """Set the finite population correction."""
        self.fractions, self.overall_fractions = fractions, earlier * fractions
        self.lonely = (self.counts == 1) & (fractions < 1) & (earlier > 0)
        self.factors = earlier * (1 - fractions) * self.counts / np.maximum(self.counts - 1, 1)
        if self.lonely_rule != "adjust":
            self.factors[self.lonely] = 0

    def joint_covariance(
        self, domains: Sequence["StageDomain"], totals: Sequence[Floats]
    ) -> Floats:
        # Expanding the square keeps the totals sparse, which matters when each row is a unit.
        units, strata, pairs = (
            len(self.stratum_of_unit),
            len(self.counts),
            list(zip(domains, totals, strict=True)),
        )
        scaled = sparse.hstack(
            [
                _summing(d.units, units, np.sqrt(d.factors[d.stratum_of_unit]))
                @ sparse.csc_array(t)
                for d, t in pairs
            ]
        )
        to_strata = [_summing(d.strata, strata, np.sqrt(d.factors)) for d in domains]
        sums = np.hstack(
            [s @ (d.sum_by_stratum @ t) for s, (d, t) in zip(to_strata, pairs, strict=True)]
        )
        centres = np.hstack([s @ d.centres(t) for s, (d, t) in zip(to_strata, pairs, strict=True)])
        crossed = sums.T @ centres
        return (
            (scaled.T @ scaled).toarray()
            - crossed
            - crossed.T
            + (centres.T * self.counts) @ centres
        )


class StageDomain:
    """Holds only the units and strata that have members, so its cost follows its own size."""

    def __init__(self, stage: Stage, rows: Ints, weights: Floats) -> None:
        self.weights = weights
        self.unit, self.units = pd.factorize(stage.unit[rows])
        self.stratum_of_unit, self.strata = pd.factorize(stage.stratum_of_unit[self.units])
        self.sum_by_stratum = _summing(self.stratum_of_unit, len(self.strata))
        self._total_by_unit = _summing(self.unit, len(self.units), weights).tocsr()
        self._counts, self._lonely = stage.counts[self.strata], stage.lonely[self.strata]
        self._empty_units = self._counts - np.bincount(self.stratum_of_unit)
        self.factors = stage.factors[self.strata]
        if stage.lonely_rule == "average" and not self._lonely.all():
            self.factors = self.factors / (1 - self._lonely.mean())

    def totals(self, estimate: Estimate, estimator: Weighted) -> Floats:
        """Each unit's weighted total of the influence values."""
        if estimate.influence is None:
            return self._jackknife_totals(estimator, len(estimate.values))
        # One column at a time, or SciPy would copy them all to put them in row order.
        return np.column_stack([self._total_by_unit @ column for column in estimate.influence.T])

    def covariance(self, totals: Floats) -> Floats:
        centres = self.centres(totals)
        centred = totals - centres[self.stratum_of_unit]
        members = (centred.T * self.factors[self.stratum_of_unit]) @ centred
        return members + (centres.T * (self.factors * self._empty_units)) @ centres

    def centres(self, totals: Floats) -> Floats:
        """The mean total of each stratum's units; for a lonely unit, of all strata's."""
        centres = self.sum_by_stratum @ totals / self._counts[:, None]
        centres[self._lonely] = totals.sum(axis=0) / self._counts.sum()
        return centres

    def _jackknife_totals(self, estimator: Weighted, size: int) -> Floats:
        """Each unit's influence, measured by deleting it and scaling up the rest of its stratum."""
        if len(self.units) > MAX_JACKKNIFE_UNITS:
            raise SvymiError(
                f"The jackknife would call your function once for each of {len(self.units):,} "
                "PSUs, "
                f"and the limit is {MAX_JACKKNIFE_UNITS:,}. Use a ReplicateDesign."
            )
        totals = np.empty((len(self.units), size))
        stratum_of_row = self.stratum_of_unit[self.unit]
        for stratum, count in enumerate(self._counts):
            growth = count / max(count - 1, 1)
            scaled = np.where(stratum_of_row == stratum, growth, 1) * self.weights
            with_all = estimator(scaled).values
            for unit in np.flatnonzero(self.stratum_of_unit == stratum):
                totals[unit] = (with_all - estimator(scaled * (self.unit != unit)).values) / growth
        return totals


def _summing(groups: Ints, size: int, weights: Floats | None = None) -> sparse.csc_array:
    """The matrix that adds rows, times their weights, into their groups."""
    weights = np.ones(len(groups)) if weights is None else weights
    return sparse.csc_array((weights, groups, np.arange(len(groups) + 1)), (size, len(groups)))
