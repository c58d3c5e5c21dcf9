"""The design's groups as the imputation model sees them: their nesting, and their sizes."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints, Mask
from svymi.data.columns import Column
from svymi.design.contract import Grouped
from svymi.design.fields import read_groups
from svymi.imputation.encoders import GROUP_WEIGHT
from svymi.imputation.nested import Hierarchy

# Token weights, which some users give to rows outside a subgroup, would be outliers as logarithms.
LEAST_RELATIVE_TOTAL = 0.001


def read_hierarchy(
    frame: pd.DataFrame, sample: Grouped, clusters: tuple[str, ...], counted: Mask
) -> Hierarchy:
    size = int(counted.sum())
    groupings = {name: codes[counted] for name, codes in sample.groupings().items()}
    named = {name: read_groups(frame[name], "cluster", counted)[0][counted] for name in clusters}
    # Where each row is its own PSU, the named clusters are the only ones.
    if len(pd.unique(groupings["PSU"])) == size:
        del groupings["PSU"]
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


def _spans(codes: Ints, others: Mapping[str, Ints]) -> int:
    """How many of the groupings lie wholly within this one."""
    return sum(pd.Series(codes).groupby(other).nunique().max() == 1 for other in others.values())
