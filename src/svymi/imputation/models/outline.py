"""Deciding from a column's values and predictors which steps its model has."""

from collections.abc import Iterator

import numpy as np
from scipy.special import ndtri

from svymi.arrays import Floats, Ints, summing_matrix
from svymi.data.columns import Column
from svymi.errors import SvymiError
from svymi.imputation.encoders import FEW_VALUES, MOST_CODES, ROWS_A_PARAMETER
from svymi.imputation.models.nested import Split, Tree
from svymi.imputation.predictors import Predictors

LEAST_HEAP_SHARE = 0.1


def has_few_values(observed: Floats) -> bool:
    most = min(FEW_VALUES, max(len(observed) / ROWS_A_PARAMETER, 2))
    return all(len(np.unique(part)) <= most for part in (observed[:200], observed))


def outline(
    column: Column,
    observed: Floats,
    values: Floats,
    predictors: Predictors,
    method: str | None,
) -> Tree:
    """`values` are those of the `observed` that belong to the rows of `predictors`."""
    distinct, counts = np.unique(observed, return_counts=True)
    if not column.is_numeric and method in ("normal", "two_part"):
        raise SvymiError(f"method={method!r} is for numbers, but {column.name!r} holds categories.")
    certain = not column.is_numeric or has_few_values(observed)
    by_value = (
        len(distinct) <= (1 if method == "normal" else 2)
        or method == "categorical"
        or (certain and not method)
    )
    if by_value or (
        not method and len(distinct) <= min(MOST_CODES, len(observed) / ROWS_A_PARAMETER)
    ):
        # Two levels can be split in one way only, whatever their predictors.
        whitened = _whitened(predictors.matrix.T[: None if len(distinct) > 2 else 1])
        codes = np.searchsorted(distinct, values).clip(max=len(distinct) - 1)
        sizes = np.bincount(codes, minlength=len(distinct)) + 0.5
        means = summing_matrix(codes, len(distinct)) @ whitened / sizes[:, None]
        if by_value or not _in_order(
            summing_matrix(codes, len(distinct))
            @ _within(whitened, predictors.cluster)
            / sizes[:, None],
            sizes,
        ):
            leaves: list[int] = []
            splits = list(_splits(np.argsort(-counts, kind="stable"), means, sizes, leaves))
            return Tree(distinct[leaves], _with_parents(splits))
    heaps = [] if method in ("normal", "ordered") else _heaps(counts, forced=method == "two_part")
    steps = [(place, place + 1, len(heaps) + 1) for place in range(len(heaps))]
    return Tree(np.append(distinct[heaps], np.nan), _with_parents(steps))


def _heaps(counts: Ints, forced: bool) -> list[int]:
    """The common values at the low end, such as zero, each of which follows its own predictors.

    A heap at the top is a top code. The amount's last interval censors it, which a step would not.
    """
    common = counts >= max(LEAST_HEAP_SHARE * counts.sum(), 5)
    common[0] |= forced
    return [*np.flatnonzero(np.logical_and.accumulate(common))][: max(len(counts) - 3, 0)]


def _within(values: Floats, cluster: Ints) -> Floats:
    """Less their clusters' means, as a cluster's habit of rounding is no sign of a code."""
    summing = summing_matrix(cluster, cluster.max() + 1, np.float32)
    return values - (summing @ values / summing.sum(axis=1).clip(1)[:, None])[cluster]


def _in_order(means: Floats, sizes: Floats) -> bool:
    """Whether the predictors' means change smoothly from each value to the next.

    They do for a count or a score. For the codes of states or industries they jump about.
    """
    scores, root = ndtri((np.cumsum(sizes) - sizes / 2) / sizes.sum()), np.sqrt(sizes)[:, None]
    smooth = np.linalg.qr(root * np.vander(scores, 4))[0]
    whole = np.sum(np.square(root * means))
    rough, df = (
        whole - np.sum(np.square(smooth.T @ (root * means))),
        (len(sizes) - 4) * means.shape[1],
    )
    return bool(rough - df <= max(5 * np.sqrt(2 * df), (whole - df) / 2))


def _splits(
    levels: Ints, means: Floats, sizes: Floats, leaves: list[int]
) -> Iterator[tuple[int, int, int]]:
    """Split the levels where their predictors differ most, so that each step is nearly linear."""
    if len(levels) == 1:
        leaves.append(levels[0])
        return
    centred = means[levels] - sizes[levels] @ means[levels] / sizes[levels].sum()
    if centred.any():
        direction = np.linalg.svd(np.sqrt(sizes[levels])[:, None] * centred, full_matrices=False)[
            2
        ][0]
        places = centred @ direction
        order = np.argsort(places * np.sign(-places[np.argmax(sizes[levels])] or 1), kind="stable")
        levels, centred = levels[order], centred[order]
    # The cut falls at the average, since a step that parts a few rows from many mixes slowly.
    sums = np.cumsum(sizes[levels, None] * centred, axis=0)[:-1]
    middle = 1 + int(np.argmax(np.square(sums).sum(axis=1)))
    yield len(leaves), len(leaves) + middle, len(leaves) + len(levels)
    for side in (levels[:middle], levels[middle:]):
        yield from _splits(side, means, sizes, leaves)


def _with_parents(steps: list[tuple[int, int, int]]) -> list[Split]:
    return [
        Split(
            first,
            middle,
            end,
            max(
                (k for k in range(place) if steps[k][0] <= first and end <= steps[k][2]),
                default=None,
            ),
        )
        for place, (first, middle, end) in enumerate(steps)
    ]


def _whitened(features: Floats) -> Floats:
    """Rows by uncorrelated combinations of the features, each with variance 1."""
    centred = features[1:] - features[1:].mean(axis=1, keepdims=True)
    variances, directions = np.linalg.eigh((centred @ centred.T).astype(float) / centred.shape[1])
    kept = variances > 1e-4
    return centred.T @ (directions[:, kept] / np.sqrt(variances[kept])).astype(np.float32)
