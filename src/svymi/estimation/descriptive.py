"""Totals, means, proportions and ratios. `values` has a column for each quantity."""

import numpy as np

from svymi.arrays import Floats
from svymi.design.contract import Estimate


def total(values: Floats, weights: Floats) -> Estimate:
    """Σ wy, whose influence values are y itself."""
    return Estimate(weights @ values, values, replicate=lambda sets: sets.T @ values)


def mean(values: Floats, weights: Floats) -> Estimate:
    """Σ wy / Σ w, with influence (y − ȳ) / Σ w. The mean of indicators is a proportion."""
    population = weights.sum()
    # Measured from the first row, a constant has exactly its value and no variance.
    influence = values - values[0]
    shift = weights @ influence / population
    influence -= shift
    influence /= population
    return Estimate(
        values[0] + shift,
        influence,
        replicate=lambda sets: _ratios(values, np.ones(len(values)), sets),
    )


def ratio(numerators: Floats, denominator: Floats, weights: Floats) -> Estimate:
    """R = Σ wy / Σ wx, with influence (y − Rx) / Σ wx."""
    base = weights @ denominator
    if base == 0:
        return Estimate.absent(numerators.shape, "the denominator's total is zero")
    ratios = weights @ numerators / base
    influence = (numerators - denominator[:, None] * ratios) / base
    return Estimate(
        ratios, influence, replicate=lambda sets: _ratios(numerators, denominator, sets)
    )


def standardized_mean(
    values: Floats, groups: Floats, weights: Floats, *, shares: Floats
) -> Estimate:
    """Σ sₖȳₖ: the means of the groups 0, 1, ..., weighted by their shares of a standard."""
    members = [np.flatnonzero(groups == group) for group in np.flatnonzero(shares)]
    if any(weights[rows].sum() == 0 for rows in members):
        return Estimate.absent(values.shape, "a group of the standard population has no rows here")
    parts = [mean(values[rows], weights[rows]) for rows in members]
    used, influence = shares[shares > 0], np.zeros(values.shape)
    for share, rows, part in zip(used, members, parts, strict=True):
        influence[rows] = share * part.influence

    def replicate(sets: Floats) -> Floats:
        means = [_ratios(values[rows], np.ones(len(rows)), sets[rows]) for rows in members]
        return np.tensordot(used, means, 1)

    return Estimate(used @ [part.values for part in parts], influence, replicate=replicate)


def indicators(codes: Floats, levels: Floats) -> Floats:
    return (codes[:, None] == levels).astype(float)


def _ratios(numerators: Floats, denominator: Floats, weight_sets: Floats) -> Floats:
    totals = np.vstack([numerators.T, denominator]) @ weight_sets
    return (totals[:-1] / np.where(totals[-1] == 0, np.nan, totals[-1])).T
