"""Stratified cluster samples, with variances by Taylor linearisation."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from svymi.arrays import Floats, Ints
from svymi.data.columns import read_numbers
from svymi.data.frames import require_columns
from svymi.design.contract import Estimate, Weighted
from svymi.design.fields import nest, parents_of, read_groups, read_weights, require_name
from svymi.errors import SvymiError, listing, require_choice

LONELY_RULES = ("error", "certainty", "adjust", "average")
MAX_JACKKNIFE_PSUS = 5000


@dataclass(frozen=True)
class Design:
    """A stratified, clustered, weighted sample, given by column names.

    The variance of an estimate is Σₕ (1 − fₕ) nₕ/(nₕ − 1) Σⱼ (tₕⱼ − t̄ₕ)², where tₕⱼ is the
    weighted total of its influence values in PSU j of stratum h.

    Args:
        strata: The stratum of each row. Without it the sample is one stratum.
        psu: The primary sampling unit, which may be numbered within strata. Without it each row
            is a PSU.
        weights: The sampling weight. Without it every row has weight 1.
        fpc: For a finite population correction, the stratum's number of PSUs in the population,
            or its sampling fraction if no value is above 1.
        lonely_psu: For a stratum with one PSU: `"error"`; `"certainty"`, it adds no variance;
            `"adjust"`, it is centred at the mean of all PSUs; `"average"`, it adds the average
            of the other strata.

    Examples:
        >>> Design(strata="sdmvstra", psu="sdmvpsu", weights="wtmec2yr").psu
        'sdmvpsu'
    """

    strata: str | None = None
    psu: str | None = None
    weights: str | None = None
    fpc: str | None = None
    lonely_psu: str = "error"

    def __post_init__(self) -> None:
        for argument in ("strata", "psu", "weights", "fpc"):
            require_name(argument, getattr(self, argument))
        require_choice("lonely_psu", self.lonely_psu, LONELY_RULES)

    def columns(self, known: Collection[str]) -> tuple[str, ...]:
        """The columns that the design uses, all of which must be among `known`."""
        names = [name for name in (self.strata, self.psu, self.weights, self.fpc) if name]
        require_columns(names, known)
        return tuple(dict.fromkeys(names))

    def index(self, frame: pd.DataFrame) -> "TaylorSample":
        """Check the design's columns in a frame and code them."""
        self.columns(frame.columns)
        return TaylorSample(self, frame)


class TaylorSample:
    """A `Design` indexed on a frame. PSUs are numbered in the order of their strata."""

    def __init__(self, design: Design, frame: pd.DataFrame) -> None:
        self.design = design
        self.weights = read_weights(frame, design.weights)
        self.stratum, labels = np.zeros(len(frame), dtype=int), pd.Index([0])
        if design.strata:
            self.stratum, labels = read_groups(frame[design.strata], "stratum")
        units = read_groups(frame[design.psu], "PSU")[0] if design.psu else np.arange(len(frame))
        _refuse_weights_as_ids(design, frame)
        self.psu = nest(self.stratum, units)
        self.stratum_of_psu = parents_of(self.psu, self.stratum)
        self.psu_counts = np.bincount(self.stratum_of_psu)
        self.fractions = self._sampling_fractions(frame, labels)
        self.lonely = (self.psu_counts == 1) & (self.fractions < 1)
        self._refuse_lonely(labels)
        self.factors = (1 - self.fractions) * self.psu_counts / np.maximum(self.psu_counts - 1, 1)
        if design.lonely_psu != "adjust":
            self.factors[self.lonely] = 0

    def describe(self) -> str:
        design, strata, psus = self.design, len(self.psu_counts), len(self.stratum_of_psu)
        parts = [
            f"{strata:,} strata ({design.strata})" if design.strata else "no strata",
            f"{psus:,} PSUs ({design.psu})" if design.psu else "no clusters",
            f"weights {design.weights}" if design.weights else "equal weights",
        ]
        if design.fpc:
            parts.append(f"fpc {design.fpc}")
        if self.lonely.any():
            parts.append(f"{self.lonely.sum()} lonely PSU(s) treated as {design.lonely_psu!r}")
        return ", ".join(parts) + "; Taylor linearisation"

    def groupings(self) -> dict[str, Ints]:
        return {"stratum": self.stratum, "PSU": self.psu}

    def domain(self, rows: Ints) -> "TaylorDomain":
        return TaylorDomain(self, rows)

    def joint_covariance(
        self, domains: Sequence["TaylorDomain"], deviations: Sequence[Floats]
    ) -> Floats:
        # Expanding the square keeps the PSU totals sparse, which matters when each row is a PSU.
        pairs = list(zip(domains, deviations, strict=True))
        psus, strata = len(self.stratum_of_psu), len(self.psu_counts)
        totals = sparse.hstack(
            [
                _summing(d.psus, psus, np.sqrt(d.factors[d.stratum_of_psu])) @ sparse.csc_array(t)
                for d, t in pairs
            ]
        )
        to_strata = [_summing(d.strata, strata, np.sqrt(d.factors)) for d in domains]
        sums = np.hstack(
            [s @ (d.sum_by_stratum @ t) for s, (d, t) in zip(to_strata, pairs, strict=True)]
        )
        centres = np.hstack([s @ d.centres(t) for s, (d, t) in zip(to_strata, pairs, strict=True)])
        crossed = sums.T @ centres
        squared = (centres.T * self.psu_counts) @ centres
        return (totals.T @ totals).toarray() - crossed - crossed.T + squared

    def _sampling_fractions(self, frame: pd.DataFrame, labels: pd.Index) -> Floats:
        name = self.design.fpc
        if name is None:
            return np.zeros(len(self.psu_counts))
        values = read_numbers(frame[name], "fpc")
        if wrong := np.count_nonzero(~(values >= 0)):
            raise SvymiError(f"The fpc column {name!r} has {wrong:,} missing or negative value(s).")
        by_stratum = np.empty(len(self.psu_counts))
        by_stratum[self.stratum] = values
        if (uneven := ~np.isclose(values, by_stratum[self.stratum])).any():
            raise SvymiError(
                f"The fpc column {name!r} varies within the strata "
                f"{listing(labels[np.unique(self.stratum[uneven])])}. It needs one value a stratum."
            )
        if by_stratum.max() <= 1:
            return by_stratum
        if (short := by_stratum < self.psu_counts).any():
            raise SvymiError(
                f"The fpc column {name!r} is below the number of sampled PSUs in the strata "
                f"{listing(labels[short])}. Give population counts of PSUs, or sampling fractions."
            )
        return self.psu_counts / by_stratum

    def _refuse_lonely(self, labels: pd.Index) -> None:
        if self.lonely.all():
            raise SvymiError(
                "No stratum has two PSUs, so no variance can be estimated. Check that "
                f"strata={self.design.strata!r} and psu={self.design.psu!r} are not swapped."
            )
        if self.lonely.any() and self.design.lonely_psu == "error":
            raise SvymiError(
                f"The strata {listing(labels[self.lonely])} of {self.design.strata!r} have one PSU "
                "each. If you took a subset of the file, pass the whole file and use where=. "
                "Otherwise merge them with similar strata, or set lonely_psu to 'certainty', "
                "'adjust' or 'average'."
            )


class TaylorDomain:
    """Holds only the PSUs and strata that have members, so its cost follows its own size."""

    def __init__(self, sample: TaylorSample, rows: Ints) -> None:
        self.rows, self.weights = rows, sample.weights[rows]
        self._psu, self.psus = pd.factorize(sample.psu[rows])
        self.stratum_of_psu, self.strata = pd.factorize(sample.stratum_of_psu[self.psus])
        self.df = float(len(self.psus) - len(self.strata))
        self.in_one_psu = len(self.psus) == 1
        self.sum_by_stratum = _summing(self.stratum_of_psu, len(self.strata))
        self._total_by_psu = _summing(self._psu, len(self.psus), self.weights).tocsr()
        self._psu_counts = sample.psu_counts[self.strata]
        self._empty_psus = self._psu_counts - np.bincount(self.stratum_of_psu)
        self._lonely = sample.lonely[self.strata]
        self.factors = sample.factors[self.strata]
        if sample.design.lonely_psu == "average" and not self._lonely.all():
            self.factors = self.factors / (1 - self._lonely.mean())

    def deviations(self, estimate: Estimate, estimator: Weighted) -> Floats:
        if estimate.influence is None:
            return self._jackknife_totals(estimator, len(estimate.values))
        # One column at a time, or SciPy would copy them all to put them in row order.
        return np.column_stack([self._total_by_psu @ column for column in estimate.influence.T])

    def covariance(self, deviations: Floats) -> Floats:
        centres = self.centres(deviations)
        centred = deviations - centres[self.stratum_of_psu]
        members = (centred.T * self.factors[self.stratum_of_psu]) @ centred
        return members + (centres.T * (self.factors * self._empty_psus)) @ centres

    def centres(self, totals: Floats) -> Floats:
        """The mean PSU total of each stratum; for a lonely PSU, of all strata."""
        centres = self.sum_by_stratum @ totals / self._psu_counts[:, None]
        centres[self._lonely] = totals.sum(axis=0) / self._psu_counts.sum()
        return centres

    def _jackknife_totals(self, estimator: Weighted, size: int) -> Floats:
        """Each PSU's influence, measured by deleting it and scaling up the rest of its stratum."""
        if len(self.psus) > MAX_JACKKNIFE_PSUS:
            raise SvymiError(
                f"The jackknife would call your function once for each of {len(self.psus):,} PSUs, "
                f"and the limit is {MAX_JACKKNIFE_PSUS:,}. Use a ReplicateDesign."
            )
        totals = np.empty((len(self.psus), size))
        stratum_of_row = self.stratum_of_psu[self._psu]
        for stratum, count in enumerate(self._psu_counts):
            growth = count / max(count - 1, 1)
            scaled = np.where(stratum_of_row == stratum, growth, 1) * self.weights
            with_all = estimator(scaled).values
            for psu in np.flatnonzero(self.stratum_of_psu == stratum):
                totals[psu] = (with_all - estimator(scaled * (self._psu != psu)).values) / growth
        return totals


def _refuse_weights_as_ids(design: Design, frame: pd.DataFrame) -> None:
    for name in () if design.weights else filter(None, (design.strata, design.psu)):
        if pd.api.types.is_float_dtype(frame[name]) and (frame[name].round(2) != frame[name]).any():
            raise SvymiError(
                f"Column {name!r} has fractions, like a weight, but stands as strata or psu. Name "
                "the arguments: Design(strata=..., psu=..., weights=...)."
            )


def _summing(groups: Ints, size: int, weights: Floats | None = None) -> sparse.csc_array:
    """The matrix that adds rows, times their weights, into their groups."""
    weights = np.ones(len(groups)) if weights is None else weights
    return sparse.csc_array((weights, groups, np.arange(len(groups) + 1)), (size, len(groups)))
