"""The rows that a column model is fitted to, with their sums computed once."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from svymi.arrays import Floats, Ints, Mask
from svymi.imputation.nested import Hierarchy, summing_matrix

Derived = TypeVar("Derived")


@dataclass(frozen=True, eq=False)
class Rows:
    """The predictors and the cluster of some rows."""

    matrix: Floats
    cluster: Ints

    def take(self, positions: Ints) -> "Rows":
        return Rows(self.matrix.take(positions, axis=0), self.cluster[positions])


@dataclass(frozen=True, eq=False)
class Answers:
    """A variable's values. They outlive a sweep, so what follows from them alone is kept.

    Attributes:
        precisions: One over each row's residual variance, unless all are 1. Every sum is weighted
            by them.
    """

    values: Floats
    cluster: Ints
    hierarchy: Hierarchy
    precisions: Floats | None = None
    _derived: dict[Hashable, Any] = field(default_factory=dict)

    def derive(self, key: Hashable, compute: Callable[[Floats], Derived]) -> Derived:
        if key not in self._derived:
            self._derived[key] = compute(self.values)
        return self._derived[key]

    def weigh(self, values: Floats) -> Floats:
        return values if self.precisions is None else values * self.precisions

    def totals(self, values: Floats) -> Floats:
        totals = np.bincount(self.cluster, self.weigh(values), self.hierarchy.cluster_count)
        return totals.astype(float, copy=False)

    @cached_property
    def counts(self) -> Floats:
        return self.totals(np.ones(len(self.values)))

    @cached_property
    def summing(self) -> sparse.csc_array:
        return summing_matrix(self.cluster, self.hierarchy.cluster_count)

    @cached_property
    def precision_hints(self) -> tuple[Floats, Floats]:
        """For each level, a typical group mean's sampling SD, and the df for its variance."""
        counts, noise, degrees = self.counts, [], []
        for firsts in self.hierarchy.first_children:
            groups = np.count_nonzero(counts)
            counts = np.add.reduceat(counts, firsts)
            noise.append(np.sqrt(groups / len(self.values)))
            degrees.append(max(groups - np.count_nonzero(counts), 1))
        return np.array(noise), np.array(degrees, dtype=float)


@dataclass(frozen=True, eq=False)
class Training:
    """Answers and their predictors in one sweep.

    Attributes:
        settled: How many of the first predictors are the same in every sweep.
        carried: Each cluster's mean effect in the earlier steps of a sequence, if any.
    """

    answers: Answers
    matrix: Floats
    settled: int = 0
    carried: Floats = field(default_factory=lambda: np.zeros(1))
    _products: dict[str, Floats] = field(default_factory=dict)
    _without: dict[float, "Training"] = field(default_factory=dict)

    @property
    def gram(self) -> Floats:
        if "gram" not in self._products:
            first, rest = slice(self.settled), slice(self.settled, None)
            same, changed = self.matrix[:, first], self.matrix[:, rest]
            gram = self._products["gram"] = np.empty((self.matrix.shape[1],) * 2)
            gram[first, first] = self.answers.derive("settled gram", lambda _: same.T @ same)
            gram[first, rest], gram[rest, rest] = same.T @ changed, changed.T @ changed
            gram[rest, first] = gram[first, rest].T
        return self._products["gram"]

    @property
    def sums(self) -> Floats:
        if "sums" not in self._products:
            self._products["sums"] = self.answers.summing @ self.matrix
        return self._products["sums"]

    def with_precisions(self, precisions: Floats) -> "Training":
        whole, root = self.answers, np.sqrt(precisions)[:, None]
        scaled = root * self.matrix
        gram = scaled.T @ scaled
        scaled *= root
        answers = Answers(whole.values, whole.cluster, whole.hierarchy, precisions)
        products = {"gram": gram, "sums": whole.summing @ scaled}
        return Training(answers, self.matrix, carried=self.carried, _products=products)

    def without(self, value: float, carried: Floats) -> "Training":
        """The rows with any other answer. Their products are kept for the next call."""
        if value not in self._without:
            whole = self.answers

            def others(values: Floats) -> tuple[Ints, Answers]:
                kept: Mask = values != value
                return np.flatnonzero(kept), Answers(
                    values[kept], whole.cluster[kept], whole.hierarchy
                )

            positions, answers = whole.derive(("without", value), others)
            self._without[value] = Training(
                answers, self.matrix.take(positions, axis=0), self.settled
            )
        return replace(self._without[value], carried=carried)
