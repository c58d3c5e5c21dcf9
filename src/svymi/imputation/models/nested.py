"""The built-in column model: yes-or-no steps that lead to an answer, or to an amount.

A yes/no answer is one step. A category is a tree of them, each of which splits the levels that are
left in two. An amount with a heap at zero is a step and then a number, and a measurement is the
number alone. Every step is a probit with its own nested effects (Albert and Chib 1993).
"""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import log_ndtr

from svymi.arrays import Floats, Ints
from svymi.imputation.features import Layout, columns_of
from svymi.imputation.mixed.regression import NestedRegression
from svymi.imputation.mixed.rows import Rows, SortedRows
from svymi.imputation.mixed.truncated import draw_below
from svymi.imputation.models.amount import Amount
from svymi.imputation.models.contract import ColumnModel, Shift
from svymi.imputation.models.scale import LinearScale, shifted
from svymi.imputation.predictors import Predictors

# Proposals are this much wider than the model, so that a row with an extreme outcome is reached.
WIDENING = 2.0


@dataclass(frozen=True)
class Split:
    """Of the leaves from `first` up to `end`, is it one before `middle`? `parent` came before."""

    first: int
    middle: int
    end: int
    parent: int | None


@dataclass(frozen=True, eq=False)
class Tree:
    """`leaves` are the answers in the tree's order, with NaN for "some other amount"."""

    leaves: Floats
    splits: Sequence[Split]

    def leaf_of(self, values: Floats) -> Ints:
        if not self.splits:
            return np.zeros(len(values), dtype=int)
        order = np.argsort(self.leaves)
        found = order.take(np.searchsorted(self.leaves[order], values), mode="clip")
        return np.where(self.leaves[found] == values, found, order[-1])

    def sort(self, values: Floats, cluster: Ints) -> tuple[Ints, Ints]:
        """The order of the rows by leaf and then by cluster, and where each leaf begins in it."""
        leaf = self.leaf_of(values)
        starts = np.append(0, np.cumsum(np.bincount(leaf, minlength=len(self.leaves))))
        return np.argsort(leaf * (cluster.max(initial=0) + 1) + cluster, kind="stable"), starts

    @property
    def amount_leaf(self) -> int:
        return int(np.argmax(np.isnan(self.leaves)))

    def parent_of(self, leaf: int) -> int | None:
        return max((k for k, s in enumerate(self.splits) if s.first <= leaf < s.end), default=None)


@dataclass(frozen=True, eq=False)
class _Sorted:
    """The `values` of some `rows`, their `order` by leaf, and the `amounts` among them."""

    rows: Ints
    values: Floats
    order: Ints
    by_leaf: SortedRows
    amounts: Floats


class NestedModel(ColumnModel):
    def __init__(
        self, name: str, tree: Tree, probits: Sequence[NestedRegression], amount: Amount | None
    ) -> None:
        self._name, self.tree, self.probits, self.amount = name, tree, probits, amount
        self._spread = 1.0
        self._sorted: _Sorted | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_sorted": None}

    @property
    def name(self) -> str:
        return self._name

    @property
    def regressions(self) -> list[NestedRegression]:
        return [*self.probits, *([self.amount.regression] if self.amount else [])]

    @property
    def correlations(self) -> Floats:
        return self.regressions[0].correlations if self.regressions else np.zeros(0)

    @property
    def reported_coefficients(self) -> list[Floats]:
        """Each step's on its latent scale, but a linear model's in its column's units."""
        found = [regression.coefficients for regression in self.regressions]
        if self.amount and isinstance(scale := self.amount.scale, LinearScale):
            found[-1] = scale.unit * found[-1] + scale.centre * (np.arange(len(found[-1])) == 0)
        return found

    def prior_sds(self, width: int) -> Floats:
        """For each feature, the widest prior that any step gives it; zero if none uses it."""
        sds = np.zeros(width)
        for priors in (regression.priors for regression in self.regressions):
            sds[priors.features] = np.maximum(sds[priors.features], priors.precisions**-0.5)
        return sds

    def shrunk_columns(self, layout: Layout) -> frozenset[str]:
        """The predictors whose main effects every step shrinks, for want of data."""
        free = {feature for each in self.regressions for feature in each.priors.unshrunk}
        is_free: dict[str, bool] = {}
        for term in layout.unshrunk if self.probits else ():
            # A column's first term is its main effect.
            for name in columns_of(term):
                is_free.setdefault(name, layout.spans[term].start in free)
        return frozenset(name for name in is_free if not is_free[name])

    def widened(self) -> ColumnModel:
        wider = copy.copy(self)
        wider._spread = WIDENING
        return wider

    def update(self, predictors: Predictors, values: Floats, rng: np.random.Generator) -> None:
        if not self.regressions:
            return
        for regression in self.regressions:
            regression.disperse(rng)
        known, leaf = self._sort(predictors, values), self.tree.amount_leaf
        self._sorted = known if predictors.is_kept else None
        predictors, by_leaf = predictors.take(known.order), known.by_leaf
        by_leaf.set_features(predictors.matrix.T, predictors.varying, predictors.version)
        for split, probit in zip(self.tree.splits, self.probits, strict=True):
            yeses, rows = (
                by_leaf.starts[split.middle] - by_leaf.starts[split.first],
                by_leaf.rows(split.first, split.end),
            )
            _update_probit(
                probit, rows, yeses, rng, self._effects(split.parent), predictors.is_held
            )
        if self.amount and predictors.is_held:
            self.amount.regression.redraw(rng, self._effects(self.tree.parent_of(leaf)))
        elif self.amount:
            self.amount.update(
                by_leaf, leaf, known.amounts, rng, self._effects(self.tree.parent_of(leaf))
            )

    def redraw(self, rng: np.random.Generator) -> None:
        parents = [
            *(split.parent for split in self.tree.splits),
            self.tree.parent_of(self.tree.amount_leaf),
        ]
        for regression, parent in zip(self.regressions, parents, strict=False):
            regression.redraw(rng, self._effects(parent))

    def draw(self, predictors: Predictors, rng: np.random.Generator, shift: Shift = 0) -> Floats:
        steps, amount = self._linear(predictors)
        if isinstance(shift, Mapping):
            log_chances = self._log_chances(steps) + np.array(
                [[shift.get(v, 0)] for v in self.tree.leaves]
            )
            return self.tree.leaves[
                np.argmax(log_chances + rng.gumbel(size=log_chances.shape), axis=0)
            ]
        leaf = np.zeros(len(predictors), dtype=int)
        for split, no in zip(
            self.tree.splits,
            steps < rng.standard_normal(steps.shape, dtype=np.float32),
            strict=True,
        ):
            leaf[(leaf == split.first) & no] = split.middle
        values = self.tree.leaves[leaf]
        if self.amount is None:
            return shifted(values, shift, np.sort(self.tree.leaves), rng)
        if not self.probits:
            return self.amount.draw(amount, self._spread, shift, rng)
        values = np.where(np.isnan(values), self.amount.draw(amount, self._spread, 0, rng), values)
        heaps = np.delete(self.tree.leaves, self.tree.amount_leaf)
        support = (
            np.union1d(getattr(self.amount.scale, "support", values), heaps) if shift else values
        )
        return shifted(values, shift, support, rng)

    def log_likelihood(self, predictors: Predictors, values: Floats) -> Floats:
        (steps, amount), leaf = self._linear(predictors), self.tree.leaf_of(values)
        total = np.zeros(len(values))
        for split, linear in zip(self.tree.splits, steps, strict=True):
            rows = np.flatnonzero((split.first <= leaf) & (leaf < split.end))
            total[rows] += log_ndtr(
                np.where(leaf[rows] < split.middle, linear[rows], -linear[rows])
            )
        if self.amount:
            rows = np.flatnonzero(leaf == self.tree.amount_leaf)
            total[rows] += self.amount.log_likelihood(amount[:, rows], self._spread, values[rows])
        return total

    def _sort(self, predictors: Predictors, values: Floats) -> _Sorted:
        """The last order serves, with all that was computed for it, until a row changes leaf."""
        last, tree = self._sorted, self.tree
        if last and not np.array_equal(last.rows, predictors.rows):
            last = None
        changed = np.flatnonzero(last.values != values) if last else np.zeros(0, int)
        if last and not len(changed):
            return replace(last, values=values)
        if last and (tree.leaf_of(last.values[changed]) == tree.leaf_of(values[changed])).all():
            order, by_leaf = last.order, last.by_leaf
        else:
            order, starts = tree.sort(values, cluster := predictors.cluster)
            by_leaf = SortedRows(cluster[order], starts, predictors.hierarchy)
        first, end = by_leaf.starts[tree.amount_leaf : tree.amount_leaf + 2]
        return _Sorted(predictors.rows, values, order, by_leaf, values[order[first:end]])

    def _effects(self, step: int | None) -> Floats | None:
        """A cluster that sends many rows one way differs in them from one that sends few."""
        return None if step is None else self.probits[step].effects

    def _linear(self, predictors: Predictors) -> tuple[Floats, Floats]:
        """Each step's linear predictor, and the amount's."""
        coefficients = [p.coefficients for p in self.probits] + (
            self.amount.coefficients if self.amount else []
        )
        linear = predictors.dot(np.reshape(coefficients, (-1, predictors.layout.width)))
        cluster = predictors.cluster
        for row, regression in zip(linear, self.regressions, strict=False):
            row += regression.random_part(cluster)
        return linear[: len(self.probits)] / np.float32(self._spread), linear[len(self.probits) :]

    def _log_chances(self, steps: Floats) -> Floats:
        log_chances = np.zeros((len(self.tree.leaves), steps.shape[1]))
        for split, linear in zip(self.tree.splits, steps, strict=True):
            log_chances[split.first : split.middle] += log_ndtr(linear)
            log_chances[split.middle : split.end] += log_ndtr(-linear)
        return log_chances


def _update_probit(
    probit: NestedRegression,
    rows: Rows,
    yeses: int,
    rng: np.random.Generator,
    parent: Floats | None,
    held: bool,
) -> None:
    """The first rows are those whose answer is yes."""
    limits = probit.fixed_part(rows.features) + probit.random_part(rows.cluster)
    limits[yeses:] *= -1
    errors = draw_below(limits, rng)
    errors[:yeses] *= -1
    if not held:
        errors *= probit.rescale(errors, rng)
    probit.update(rows, errors, rng, parent, held)
