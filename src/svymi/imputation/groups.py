"""The design's groups as the imputation model sees them: their nesting, and their sizes."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints, Mask
from svymi.data.columns import Column
from svymi.design.contract import Sample
from svymi.design.fields import read_groups
from svymi.imputation.mixed.hierarchy import Hierarchy

# The key of the scaled sampling weight among the values. No frame has a column of this name.
WEIGHT = "\0the weight"
# The keys of its totals begin so, and end with the name of a level.
GROUP_WEIGHT = "\0total weight of "
GREATEST_CHANCE_OF_AGREEMENT = 1e-6
# Token weights, which some users give to rows outside a subgroup, would be outliers as logarithms.
LEAST_RELATIVE_TOTAL = 0.001


def read_hierarchy(
    frame: pd.DataFrame, sample: Sample, clusters: tuple[str, ...], counted: Mask
) -> Hierarchy:
    size = int(counted.sum())
    groupings = {name: codes[counted] for name, codes in sample.groupings().items()}
    named = {name: read_groups(frame[name], "cluster", counted)[0][counted] for name in clusters}
    # Where each row is its own PSU, the named clusters are the only ones.
    groupings = {name: codes for name, codes in groupings.items() if len(pd.unique(codes)) < size}
    groupings |= dict(sorted(named.items(), key=lambda item: -_spans(item[1], named)))
    return Hierarchy.build(groupings, size)


def group_weights(hierarchy: Hierarchy, weights: Floats) -> dict[str, Column]:
    """At each level where it varies, the centred log total weight of each row's group.

    Random intercepts count large and small groups nearly alike, and an estimate does not. Without
    these predictors, a large group with no answers would be imputed as if it were a typical one.
    """
    columns = {}
    for level, groups in zip(hierarchy.names, hierarchy.groups(), strict=True):
        totals = np.bincount(groups, weights)
        logs = np.log(totals.clip(min=LEAST_RELATIVE_TOTAL * totals.mean()))[groups]
        if not np.allclose(logs, logs[0]):
            columns[GROUP_WEIGHT + level] = Column(GROUP_WEIGHT + level, logs - logs.mean())
    return columns


def is_constant_in_clusters(values: Floats, hierarchy: Hierarchy) -> bool:
    """Never for a column with a gap, whose imputations might differ."""
    one_each = np.empty(hierarchy.cluster_count)
    one_each[hierarchy.cluster] = values
    return bool(hierarchy.names and (one_each[hierarchy.cluster] == values).all())


def level_of(values: Floats, hierarchy: Hierarchy) -> int | None:
    """The coarsest level within whose groups the observed values agree, beyond chance."""
    rows = np.flatnonzero(~np.isnan(values))
    found, observed = None, values[rows]
    for level, groups in enumerate(hierarchy.groups()):
        one_each = np.empty(groups.max() + 1)
        one_each[groups[rows]] = observed
        if (one_each[groups[rows]] != observed).any():
            break
        # Each group of the level below has one say, if that is where the column belongs.
        below = (
            rows
            if found is None
            else rows[np.unique(list(hierarchy.groups())[found][rows], return_index=True)[1]]
        )
        shares = pd.Series(values[below]).value_counts(normalize=True).to_numpy()
        sizes, numbers = np.unique(np.bincount(groups[below]), return_counts=True)
        chances = [np.sum(shares**size) if size else 1 for size in sizes]
        if numbers @ np.log(np.maximum(chances, 1e-300)) < np.log(GREATEST_CHANCE_OF_AGREEMENT):
            found = level
    return found


def _spans(codes: Ints, others: Mapping[str, Ints]) -> int:
    """How many of the groupings lie wholly within this one."""
    return sum(pd.Series(codes).groupby(other).nunique().max() == 1 for other in others.values())
