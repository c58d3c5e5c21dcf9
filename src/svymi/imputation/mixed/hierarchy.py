"""Linear algebra for nested random intercepts, in time proportional to the number of clusters.

With residual variance 1 and a variance τ² for each level, the rows have covariance
V = I + Σ τ² ZZᵀ. A level is eliminated on sums alone. For a cluster of a rows whose columns sum to
S, with f = 1/(1 + aτ²), it takes τ²f SᵀS from the cross-products and hands fa and fS to its parent.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from svymi.arrays import Floats, Ints, summing_matrix
from svymi.design.fields import nest, parents_of


@dataclass(frozen=True, eq=False)
class Hierarchy:
    """Nested groups, finest level first. The children of a group are numbered consecutively.

    Attributes:
        cluster: The finest group of each row.
        parents: For each level, the parent of each group; the coarsest have parent 0.
        first_children: For each level, where each parent's children begin.
    """

    names: tuple[str, ...]
    cluster: Ints
    parents: tuple[Ints, ...]
    first_children: tuple[Ints, ...]

    @classmethod
    def build(cls, groupings: Mapping[str, Ints], size: int) -> "Hierarchy":
        """From groupings given coarsest first, less any that adds no groups or is the rows."""
        names: list[str] = []
        levels: list[Ints] = [np.zeros(size, dtype=int)]
        for name, codes in groupings.items():
            nested = nest(levels[-1], codes)
            if levels[-1].max() < nested.max() < size - 1:
                names.append(name)
                levels.append(nested)
            elif names and nested.max() == levels[-1].max():
                names[-1] = name
        parents = tuple(parents_of(child, parent) for child, parent in pairwise(levels[::-1]))
        firsts = tuple(np.flatnonzero(np.diff(parent, prepend=-1)) for parent in parents)
        return cls(tuple(names[::-1]), levels[-1], parents, firsts)

    @property
    def cluster_count(self) -> int:
        return len(self.parents[0]) if self.parents else 1

    @cached_property
    def summing(self) -> list[sparse.csr_array]:
        """For each level, the matrix that adds its groups into their parents."""
        return [
            summing_matrix(parents, parents[-1] + 1, np.float32).tocsr() for parents in self.parents
        ]

    def above(self, level: int) -> "Hierarchy":
        """The hierarchy whose rows are the groups of one level."""
        rest = slice(level + 1, None)
        return Hierarchy(
            self.names[rest], self.parents[level], self.parents[rest], self.first_children[rest]
        )

    def groups(self) -> Iterator[Ints]:
        """Each row's group at each level."""
        group = self.cluster
        for parents in self.parents:
            yield group
            group = parents[group]


@dataclass(frozen=True)
class Level:
    """One level after those below it are eliminated: its groups' counts a and their f."""

    variance: float
    counts: Floats
    kept: Floats


class Covariance:
    """V, for the levels' variances and the number of rows in each finest cluster."""

    def __init__(self, hierarchy: Hierarchy, variances: Floats, counts: Floats) -> None:
        self.hierarchy, self.levels = hierarchy, list[Level]()
        for variance, firsts in zip(variances.tolist(), hierarchy.first_children, strict=True):
            self.levels.append(Level(variance, counts, 1 / (1 + variance * counts)))
            counts = np.add.reduceat(self.levels[-1].kept * counts, firsts)

    def effects(self, totals: Floats, rng: np.random.Generator | None = None) -> Floats:
        """Each cluster's summed effects, given its total of residuals: a draw, or their mean."""
        by_level = [totals]
        for level, firsts in zip(self.levels[:-1], self.hierarchy.first_children, strict=False):
            by_level.append(np.add.reduceat(level.kept * by_level[-1], firsts))
        effects: Floats = np.zeros(1)
        for place in reversed(range(len(self.levels))):
            level = self.levels[place]
            effects = level.kept * (
                effects[self.hierarchy.parents[place]] + level.variance * by_level[place]
            )
            if rng is not None:
                effects += np.sqrt(level.variance * level.kept) * rng.standard_normal(len(effects))
        return effects

    def reduction(self, sums: Floats) -> Floats:
        """What to take from MᵀM to get MᵀV⁻¹M, given the cluster sums of M's columns."""
        parts = [sums[:0]]
        for level, summing in zip(self.levels, self.hierarchy.summing, strict=True):
            parts.append(np.sqrt(level.variance * level.kept, dtype=sums.dtype)[:, None] * sums)
            if level is not self.levels[-1]:
                sums = summing @ (level.kept.astype(sums.dtype)[:, None] * sums)
        stacked = np.concatenate(parts)
        return stacked.T @ stacked


def marginal_terms(
    hierarchy: Hierarchy, variances: Floats, counts: Floats, totals: Floats
) -> tuple[Floats, Floats]:
    """log |V| and rᵀr − rᵀV⁻¹r for each row of `variances`, from cluster totals of residuals r."""
    log_determinant, explained = np.zeros(len(variances)), np.zeros(len(variances))
    for variance, firsts in zip(variances.T, hierarchy.first_children, strict=True):
        inflation = 1 + variance[:, None] * counts
        passed = totals / inflation
        log_determinant += np.log(inflation).sum(axis=1)
        explained += variance * np.vecdot(passed, totals)
        counts = np.add.reduceat(counts / inflation, firsts, axis=1)
        totals = np.add.reduceat(passed, firsts, axis=1)
    return log_determinant, explained
