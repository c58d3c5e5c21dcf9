"""Calibrating weights to known population totals (Deville and Särndal 1992)."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints, Mask, summing_matrix
from svymi.data.columns import Column
from svymi.data.labels import as_label
from svymi.design.contract import Domain, Estimate, Sample, Weighted
from svymi.design.fields import nest
from svymi.design.replicate import ReplicateSample
from svymi.errors import SvymiError, listing, require_choice, suggestion

# For each method, the factor g(u) that multiplies a weight, and its derivative.
METHODS: dict[str, tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]] = {
    "raking": (np.exp, np.exp),
    "linear": (lambda u: 1 + u, np.ones_like),
}
# Published totals are rounded, so margins may differ in their sums by this share.
ROUNDING = 1e-5
MOST_STEPS, MAX_TOTALS = 60, 2000
EXAMPLE = "Give population counts, as in {'sex': {'female': 110e6, 'male': 100e6}}."


@dataclass(frozen=True)
class Calibration:
    """For each column, the population count of each level, or the total of a number."""

    margins: Mapping[str, Mapping[Any, float] | float]
    method: str

    @classmethod
    def of(cls, margins: Any, method: str) -> "Calibration":
        require_choice("method", method, METHODS)
        if not (hasattr(margins, "items") and len(margins)):
            raise SvymiError("calibrate takes a margin for each of some columns.", EXAMPLE)
        read = {name: _read_margin(name, margin) for name, margin in margins.items()}
        counts = {name: margin for name, margin in read.items() if isinstance(margin, dict)}
        size = sum(map(len, counts.values())) + len(read) - len(counts)
        if size > MAX_TOTALS:
            raise SvymiError(f"calibrate takes up to {MAX_TOTALS:,} totals; got {size:,}.")
        sums = {name: sum(margin.values()) for name, margin in counts.items()}
        if sums and np.ptp([*sums.values()]) > ROUNDING * max(sums.values()):
            found = "; ".join(f"{name!r} to {total:,.0f}" for name, total in sums.items())
            raise SvymiError(
                f"The margins contradict each other: their counts add up differently ({found}).",
                "Scale them to one population size.",
            )
        return cls(read, method)

    def describe(self) -> str:
        return f"weights calibrated to {', '.join(self.margins)} ({self.method})"

    def apply(self, sample: Sample, columns: Mapping[str, Column], counted: Mask) -> Sample:
        """The design with the weights of the `counted` rows calibrated."""
        rows = np.flatnonzero(counted & (sample.weights > 0))
        own = {name: column.take(rows) for name, column in columns.items()}
        calibrator = Calibrator(self, own, rows)
        weights = calibrator.calibrated(sample.weights[:, None], "the weights")[:, 0]
        if wrong := np.count_nonzero(weights[rows] <= 0):
            raise SvymiError(
                f"Linear calibration gives {wrong:,} row(s) a weight of zero or less.",
                "Use method='raking', or merge small levels.",
            )
        if isinstance(sample, ReplicateSample):
            replicates = calibrator.calibrated(sample.replicates, "a replicate's weights")
            return sample.reweighted(weights, replicates)
        return CalibratedSample(sample, calibrator, weights)


class Calibrator:
    """Finds λ such that Σ d g(xᵀλ) x meets the totals. Rows with the same x are taken together."""

    def __init__(self, calibration: Calibration, columns: Mapping[str, Column], rows: Ints) -> None:
        self.rows, self._calibration = rows, calibration
        self.cell: Ints = np.zeros(len(rows), dtype=int)
        for name, column in columns.items():
            if absent := np.count_nonzero(np.isnan(column.values)):
                raise SvymiError(
                    f"{name!r} is missing in {absent:,} row(s), and calibration needs it in all.",
                    "Impute it, or give skipped rows a level with fillna.",
                )
            self.cell = nest(self.cell, pd.factorize(column.values)[0])
        firsts = np.unique(self.cell, return_index=True)[1]
        margins = calibration.margins.items()
        parts = [_constraints(columns[name].take(firsts), margin) for name, margin in margins]
        self.matrix = np.hstack([x for x, _ in parts])
        self._totals = np.concatenate([totals for _, totals in parts])
        self.sum_by_cell = summing_matrix(self.cell, len(firsts))

    def calibrated(self, weight_sets: Floats, what: str) -> Floats:
        """Each column of weights calibrated. Rows that are not counted keep theirs."""
        by_cell = self.sum_by_cell @ weight_sets[self.rows]
        factors = [self._factors(sums, what) for sums in by_cell.T]
        result = weight_sets.copy()
        result[self.rows] *= np.transpose(factors)[self.cell]
        return result

    def inverse(self, sums: Floats) -> Floats:
        """A generalised inverse of Σ d xxᵀ, which is singular: each margin's levels add to 1."""
        products = (self.matrix.T * sums) @ self.matrix
        norms = np.sqrt(np.where(products.diagonal() > 0, products.diagonal(), 1))
        scale = np.outer(norms, norms)
        return np.linalg.pinv(products / scale, 1e-11, hermitian=True) / scale

    def _factors(self, sums: Floats, what: str) -> Floats:
        """g in each cell, by Newton's method, from the sum of the cell's design weights."""
        factor, slope = METHODS[self._calibration.method]
        linear = np.zeros(len(sums))
        for _ in range(MOST_STEPS):
            shortfall = self._totals - (sums * factor(linear)) @ self.matrix
            step = self.matrix @ (self.inverse(sums * slope(linear)) @ shortfall)
            longest = np.abs(step).max()
            # An exponential overshoots on a long step.
            linear += step / max(longest / 2, 1) if factor is np.exp else step
            if longest < 1e-8:
                break
        calibrated = sums * factor(linear)
        shortfall = self._totals - calibrated @ self.matrix
        # A number's total may be zero, so the size of its terms sets a floor.
        sizes = np.maximum(np.abs(self._totals), 1e-6 * np.abs(calibrated) @ np.abs(self.matrix))
        if not (np.abs(shortfall) <= 2 * ROUNDING * sizes).all():
            raise SvymiError(
                f"No calibration of {what} meets the margins of "
                f"{listing(self._calibration.margins)} together: they contradict each other, or a "
                "level has no row there.",
                "Check the totals, or merge small levels.",
            )
        return factor(linear)


def _read_margin(name: str, margin: Any) -> dict[Any, float] | float:
    if not isinstance(name, str):
        raise SvymiError(
            f"A margin belongs to one column; got {name!r}.",
            "To cross columns, make one of their combinations with assign.",
        )
    if isinstance(margin, Real) and np.isfinite(float(margin)):
        return float(margin)
    counts = dict(margin.items()) if hasattr(margin, "items") else {}
    if not counts or not all(
        isinstance(n, Real) and 0 <= float(n) < np.inf for n in counts.values()
    ):
        raise SvymiError(
            f"The margin of {name!r} needs a count for each level, none missing or negative.",
            EXAMPLE,
        )
    return {as_label(level): float(count) for level, count in counts.items()}


def _constraints(column: Column, margin: Mapping[Any, float] | float) -> tuple[Floats, Floats]:
    """The columns of x that one margin makes, and their totals."""
    name = column.name
    if not isinstance(margin, Mapping):
        if not column.is_numeric:
            raise SvymiError(
                f"{name!r} holds categories, so its margin is a count for each of "
                f"{listing(column.labels)}."
            )
        return column.values[:, None], np.array([margin])
    labels = column.labels_of(column.values)
    if unknown := [label for label in dict.fromkeys(labels) if not margin.get(label)]:
        raise SvymiError(
            f"The margin of {name!r} has no count for {listing(unknown)}, which the sample has; it "
            f"names {listing(margin)}.{suggestion(unknown[0], margin)}",
            "Give each level its count, or merge levels with assign.",
        )
    levels = [level for level, count in margin.items() if count]
    present = set(labels)
    if empty := [level for level in levels if level not in present]:
        raise SvymiError(
            f"No row has {name!r} = {listing(empty)}, so that cell of the margin is empty.",
            "Merge it with another level.",
        )
    places = {level: place for place, level in enumerate(levels)}
    indicators = np.equal.outer([places[label] for label in labels], range(len(levels)))
    return indicators.astype(float), np.array([margin[level] for level in levels])


class CalibratedSample(Sample):
    """Its variance is that of the new weights × the influence values' residuals on the margins."""

    def __init__(self, base: Sample, calibrator: Calibrator, weights: Floats) -> None:
        self.base, self.calibrator, self.weights = base, calibrator, weights
        self.everyone = base.domain(calibrator.rows)

    def describe(self) -> str:
        return self.base.describe()

    def groupings(self) -> dict[str, Ints]:
        return self.base.groupings()

    def domain(self, rows: Ints) -> Domain:
        return CalibratedDomain(self, rows)

    def df(self, rows: Ints) -> float:
        return self.base.df(rows)

    def covariance(self, contributions: Floats) -> Floats:
        rows, weighted = self.calibrator.rows, np.zeros(contributions.shape)
        residuals = self.residuals(contributions[rows] / self.weights[rows, None])
        weighted[rows] = self.everyone.weights[:, None] * residuals
        return self.base.covariance(weighted)

    def residuals(self, influence: Floats) -> Floats:
        """g × the residuals of a regression with the design's weights, for the calibrated rows."""
        calibrator, design_weights = self.calibrator, self.everyone.weights[:, None]
        by_cell = calibrator.sum_by_cell @ (design_weights * influence)
        slopes = self._inverse @ (calibrator.matrix.T @ by_cell)
        residuals = influence - (calibrator.matrix @ slopes)[calibrator.cell]
        # A margin's own total has no error, and rounding must not give it one.
        residuals[:, np.abs(residuals).max(axis=0) < 1e-10 * np.abs(influence).max(axis=0)] = 0
        return residuals * (self.weights[calibrator.rows, None] / design_weights)

    @cached_property
    def _inverse(self) -> Floats:
        return self.calibrator.inverse(self.calibrator.sum_by_cell @ self.everyone.weights)


class CalibratedDomain:
    """Calibration ties a domain to all other rows, so its deviations are the whole sample's."""

    def __init__(self, sample: CalibratedSample, rows: Ints) -> None:
        self.rows, self.weights, self._sample = rows, sample.weights[rows], sample
        own = sample.base.domain(rows)
        self.df, self.in_one_psu = own.df, own.in_one_psu
        self.refits = getattr(sample.everyone, "refits", np.inf)

    def covariance(self, deviations: Floats) -> Floats:
        return self._sample.everyone.covariance(deviations)

    def deviations(self, estimate: Estimate, estimator: Weighted) -> Floats:
        sample, calibrator = self._sample, self._sample.calibrator

        def recalibrated(design_weights: Floats) -> Estimate:
            weights = np.zeros((len(sample.weights), 1))
            weights[calibrator.rows, 0] = design_weights
            calibrated = calibrator.calibrated(weights, "the weights without one PSU")
            return estimator(calibrated[self.rows, 0])

        if estimate.influence is not None:
            influence = np.zeros((len(calibrator.rows), len(estimate.values)), order="F")
            influence[np.searchsorted(calibrator.rows, self.rows)] = estimate.influence
            estimate = replace(estimate, influence=sample.residuals(influence))
        return sample.everyone.deviations(estimate, recalibrated)
