"""One stage of sampling, and what it adds to a Taylor variance."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from svymi.arrays import Floats, Ints, Mask
from svymi.design.contract import Weighted
from svymi.design.fields import nest, parents_of
from svymi.errors import SvymiError

MAX_JACKKNIFE_UNITS = 5000


@dataclass(frozen=True, eq=False)
class Stage:
    """Units drawn within strata, and numbered in their order.

    The strata of a later stage lie within the units of the stage before.

    Attributes:
        stratum, unit: Those of each row.
        counts: The number of sampled units in each stratum, nₕ.
        fractions: Each stratum's sampling fraction, fₕ; zero for sampling with replacement.
        reached: For each stratum, the product of the fractions of the earlier stages.
    """

    stratum: Ints
    unit: Ints
    stratum_of_unit: Ints
    counts: Ints
    fractions: Floats
    reached: Floats
    lonely_rule: str

    @classmethod
    def of(cls, stratum: Ints, units: Ints, above: "Stage | None", lonely_rule: str) -> "Stage":
        """Sampled with replacement. `units` may be numbered within strata."""
        unit = nest(stratum, units)
        stratum_of_unit = parents_of(unit, stratum)
        counts = np.bincount(stratum_of_unit)
        reached: Floats = np.ones(len(counts))
        if above is not None:
            reached = (above.reached * above.fractions)[parents_of(stratum, above.stratum)]
        return cls(stratum, unit, stratum_of_unit, counts, 0 * reached, reached, lonely_rule)

    @cached_property
    def lonely(self) -> Mask:
        """The strata that add to the variance, but have one unit to estimate that from."""
        return (self.counts == 1) & (self.fractions < 1) & (self.reached > 0)

    @cached_property
    def factors(self) -> Floats:
        """(1 − fₕ) nₕ/(nₕ − 1), times the fractions of the earlier stages."""
        factors = self.reached * (1 - self.fractions) * self.counts / np.maximum(self.counts - 1, 1)
        return factors if self.lonely_rule == "adjust" else np.where(self.lonely, 0, factors)

    def joint_covariance(
        self, domains: Sequence["StageDomain"], totals: Sequence[Floats]
    ) -> Floats:
        """Σ (t − c)(t − c)ᵀ over units, for their totals t and their strata's centres c.

        Expanding the square keeps the totals sparse, which matters when each row is a unit.
        """
        by_unit, by_stratum, centred_at = [], [], []
        for domain, own in zip(domains, totals, strict=True):
            roots = np.sqrt(domain.factors)
            units = _summing(domain.units, len(self.stratum_of_unit), roots[domain.stratum_of_unit])
            strata = _summing(domain.strata, len(self.counts), roots)
            by_unit.append(units @ sparse.csc_array(own))
            by_stratum.append(strata @ (domain.sum_by_stratum @ own))
            centred_at.append(strata @ domain.centres(own))
        scaled, centres = sparse.hstack(by_unit), np.hstack(centred_at)
        squares, crossed = (scaled.T @ scaled).toarray(), np.hstack(by_stratum).T @ centres
        return squares - crossed - crossed.T + (centres.T * self.counts) @ centres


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

    def totals(self, influence: Floats) -> Floats:
        """Each unit's weighted total of the influence values."""
        # One column at a time, or SciPy would copy them all to put them in row order.
        return np.column_stack([self._total_by_unit @ column for column in influence.T])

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

    def jackknife_totals(self, estimator: Weighted, size: int) -> Floats:
        """Each unit's influence, measured by deleting it and scaling up the rest of its stratum."""
        if len(self.units) > MAX_JACKKNIFE_UNITS:
            raise SvymiError(
                f"The jackknife would call your function once for each of {len(self.units):,} "
                f"sampling units, and the limit is {MAX_JACKKNIFE_UNITS:,}.",
                "Use a ReplicateDesign.",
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
