"""Linear algebra for nested random intercepts, in time proportional to the number of clusters.

With residual variance 1 and a variance τ² for each level, the rows have covariance
V = I + Σ τ² ZZᵀ. A level is eliminated on sums alone. For a cluster of a rows whose columns sum to
S, with f = 1/(1 + aτ²), it takes τ²f SᵀS from the cross-products and hands fa and fS to its parent.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy import sparse

from svymi.arrays import Floats, Ints
from svymi.design.fields import nest, parents_of

# The normal distribution counts as this many groups in the shape of a new group's effect.
NORMAL_SHAPE_GROUPS = 20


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
    def summing(self) -> list[sparse.csc_array]:
        """For each level, the matrix that adds its groups into their parents."""
        return [summing_matrix(parents, parents[-1] + 1) for parents in self.parents]

    def groups(self) -> Iterator[Ints]:
        """Each row's group at each level."""
        group = self.cluster
        for parents in self.parents:
            yield group
            group = parents[group]


def summing_matrix(groups: Ints, count: int) -> sparse.csc_array:
    """Its product with a matrix sums the rows by group, far faster than `np.add.reduceat`."""
    size = len(groups)
    return sparse.csc_array((np.ones(size), groups, np.arange(size + 1)), (count, size))


@dataclass(frozen=True)
class Level:
    """One level after those below it are eliminated. `spread` is τ²f, an effect's variance."""

    counts: Floats
    sums: Floats
    spread: Floats


def eliminate(
    hierarchy: Hierarchy, variances: Floats, counts: Floats, sums: Floats
) -> tuple[list[Level], Floats]:
    """The levels, and what to take from MᵀM to get MᵀV⁻¹M, for cluster sums of M's columns."""
    levels, reduction = [], np.zeros((sums.shape[1], sums.shape[1]))
    steps = zip(variances, hierarchy.first_children, hierarchy.summing, strict=True)
    for variance, firsts, summing in steps:
        kept = 1 / (1 + variance * counts)
        levels.append(Level(counts, sums, variance * kept))
        root = np.sqrt(kept)[:, None]
        scaled = root * sums
        reduction += variance * (scaled.T @ scaled)
        counts, sums = np.add.reduceat(kept * counts, firsts), summing @ (root * scaled)
    return levels, reduction


def cluster_effects(
    hierarchy: Hierarchy,
    levels: Sequence[Level],
    combination: Floats,
    rng: np.random.Generator | None = None,
) -> Floats:
    """Each cluster's summed effects given the residuals M @ combination: a draw, or their mean."""
    effects = np.zeros(1)
    for level, parents in zip(levels[::-1], hierarchy.parents[::-1], strict=True):
        inherited = effects[parents]
        effects = inherited + level.spread * (level.sums @ combination - level.counts * inherited)
        if rng is not None:
            effects += np.sqrt(level.spread) * rng.standard_normal(len(effects))
            _borrow_shape(effects, inherited, level, rng)
    return effects


def _borrow_shape(
    effects: Floats, inherited: Floats, level: Level, rng: np.random.Generator
) -> None:
    """Let groups with no answers follow the skew and tails of the other groups' effects.

    Only the shape is taken: the others' own mean would cancel part of the intercept's draw.
    """
    if level.counts.all():
        return
    seen = level.counts > 0
    donors = effects[seen] - inherited[seen]
    if len(donors) < 2 or not (spread := donors.std()):
        return
    borrowers = np.flatnonzero(~seen)
    picks = rng.integers(len(donors) + NORMAL_SHAPE_GROUPS, size=len(borrowers))
    borrowers, picks = borrowers[picks < len(donors)], picks[picks < len(donors)]
    shapes = (donors[picks] - donors.mean()) / spread
    effects[borrowers] = inherited[borrowers] + np.sqrt(level.spread[borrowers]) * shapes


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
