"""Totals under every replicate weight, from which means, proportions and ratios follow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from svymi.arrays import Floats, Ints, Mask, blocks_of_cells

# Some quantities with their totals, each under a checksum, by which an equal one is found.
_Known: TypeAlias = dict[float, tuple[Floats, Floats]]
_Quantities: TypeAlias = Floats | Sequence[Floats]


@dataclass(frozen=True)
class FunctionOfTotals:
    """A shortcut for `Estimate.replicate`, for a statistic that needs only weighted totals.

    Attributes:
        summed: Gives the quantities to be summed, each with a value for every row.
        finish: From their totals, with a column for each set of weights, to such estimates.
    """

    summed: Callable[[], _Quantities]
    finish: Callable[[Floats], Floats] = np.asarray

    def __call__(self, weight_sets: Floats) -> Floats:
        return self.finish(np.asarray(self.summed()) @ weight_sets).T

    def of_rows(
        self, weight_sets: Floats, rows: Ints, steady: "SteadyRows | None" = None
    ) -> Floats:
        """The same for `weight_sets[rows]`."""
        add_up = steady.totals if steady else _totals
        return self.finish(add_up(self.summed(), weight_sets, rows)).T


class SteadyRows:
    """The rows that are the same in every imputation, which therefore need summing only once.

    It serves one set of replicate weights.
    """

    def __init__(self, is_steady: Mask) -> None:
        self._is_steady = is_steady
        self._latest: dict[bytes, _Known] = {}

    def totals(self, summed: _Quantities, weight_sets: Floats, rows: Ints) -> Floats:
        is_steady = self._is_steady.take(rows)
        steady, others = np.flatnonzero(is_steady), np.flatnonzero(~is_steady)
        totals = _totals([each.take(others) for each in summed], weight_sets, rows.take(others))
        return totals + self._remembered(summed, steady, weight_sets, rows.take(steady))

    def forget(self) -> None:
        self._latest.clear()

    def _remembered(
        self, summed: _Quantities, steady: Ints, weight_sets: Floats, rows: Ints
    ) -> Floats:
        """Only what is new to these rows is summed, and only the latest is kept."""
        known = self._latest.get(key := rows.tobytes(), {})
        totals = np.zeros((len(summed), weight_sets.shape[1]))
        latest: _Known = {}
        new, sources = {}, []
        # Unequal multipliers, so that two answers with the same count are told apart.
        multipliers = np.sqrt(rows + 2.0)
        for place, values in enumerate(each.take(steady) for each in summed):
            found = latest.get(mark := float(values @ multipliers)) or known.get(mark)
            if found is None or not np.array_equal(found[0], values):
                found, new[place] = (values, totals[place]), values
            latest[mark] = found
            sources.append(found[1])
        if new:
            totals[[*new]] = _totals([*new.values()], weight_sets, rows)
        self._latest[key] = latest
        return np.reshape(sources, totals.shape)


def _totals(quantities: _Quantities, weight_sets: Floats, rows: Ints) -> Floats:
    """The weights are gathered a little at a time, to stay in the cache."""
    summed = np.asarray(quantities)
    totals = np.zeros((len(summed), weight_sets.shape[1]))
    for some in blocks_of_cells(len(rows), weight_sets.shape[1]):
        weights, parts = weight_sets.take(rows[some], axis=0), summed[:, some]
        # BLAS copies both sides of a matrix product, which a few vectors do not repay.
        totals += parts @ weights if len(parts) > 3 else np.matmul(parts[:, None], weights)[:, 0]
    return totals
