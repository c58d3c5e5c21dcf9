"""The rows that an estimator is given, in one imputation or in all."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints
from svymi.data.columns import Column
from svymi.data.completed import NO_ROWS, CompletedData
from svymi.data.expressions import Expression

# Cut points and knots come from this many imputations, so that adding more does not move them.
IMPUTATIONS_LEARNT_FROM = 20


class _Picked(NamedTuple):
    """A column in some rows, the `places` of the imputed among them, and their `cells`."""

    column: Column
    places: Ints
    cells: Ints


@dataclass(frozen=True, eq=False)
class CompletedRows(Mapping[str, Column]):
    """Some rows of one completed data set, as a mapping from names to columns.

    Attributes:
        positions: The rows' places in the frame.
        weights: Their sampling weights.
    """

    data: CompletedData
    imputation: int
    positions: Ints
    weights: Floats
    _picked: dict[str, _Picked] = field(default_factory=dict, init=False, repr=False)
    _whole: dict[str, Column] = field(default_factory=dict, init=False, repr=False)

    def __getitem__(self, name: str) -> Column:
        if len(self.positions) == len(self.data.frame):
            if name not in self._whole:
                self._whole[name] = self.data.column(name, self.imputation)
            return self._whole[name]
        variable = self.data.variable(name)
        if name not in self._picked:
            column = replace(variable.column, imputed=self.data.filled(name)).take(self.positions)
            self._picked[name] = _Picked(column, *variable.imputed_among(self.positions))
        column, places, cells = self._picked[name]
        values = column.values.copy()
        values[places] = variable.draws[self.imputation].take(cells)
        return column.with_values(values)

    def in_imputation(self, imputation: int) -> "CompletedRows":
        """The same rows of another completed data set. Observed cells are picked out only once."""
        other = CompletedRows(self.data, imputation, self.positions, self.weights)
        vars(other)["_picked"] = self._picked
        return other

    def __iter__(self) -> Iterator[str]:
        return iter(self.data.names)

    def __len__(self) -> int:
        return len(self.data.names)

    def to_frame(self, names: Sequence[str] | None = None) -> pd.DataFrame:
        """The rows with the dtypes and the index of the user's frame."""
        return self.data.completed(self.imputation, names).iloc[self.positions]


@dataclass(frozen=True, eq=False)
class AnalysedRows:
    """The rows of an analysis in every imputation, from which an estimator learns its levels.

    Attributes:
        select: Gives the positions and the weights of one imputation's rows.
        vary: The rows or their weights differ between imputations.
    """

    data: CompletedData
    select: Callable[[int], tuple[Ints, Floats]]
    vary: bool = False

    @classmethod
    def counted(cls, data: CompletedData, weights: Floats) -> "AnalysedRows":
        """All the rows that have a weight and lie in the universe."""
        positions = np.flatnonzero(data.counted)
        return cls(data, lambda _: (positions, weights[positions]))

    @property
    def none(self) -> CompletedRows:
        return CompletedRows(self.data, 0, NO_ROWS, np.empty(0))

    def each(self, names: Sequence[str]) -> Iterator[CompletedRows]:
        """Each imputation that has rows, or only the first if these columns are the same in all."""
        for imputation in range(self.data.m if self.vary or self.data.varies(names) else 1):
            if self.vary or not imputation:
                rows = CompletedRows(self.data, imputation, *self.select(imputation))
            if len(rows.positions):
                yield rows.in_imputation(imputation)

    def stacked(self, names: Sequence[str]) -> tuple[dict[str, Column], Floats]:
        """Some columns of the first imputations end to end, and their weights."""
        parts = list(islice(self.each(names), IMPUTATIONS_LEARNT_FROM)) or [self.none]
        columns = {name: end_to_end([part[name] for part in parts]) for name in names}
        return columns, np.concatenate([part.weights for part in parts])

    def learn(self, expression: Expression) -> Expression:
        """The expression with one set of cut points, knots and means for all imputations."""
        return (
            expression.learn(*self.stacked(expression.columns)) if expression.learns else expression
        )


def end_to_end(parts: Sequence[Column]) -> Column:
    masks = [part.imputed for part in parts if part.imputed is not None]
    return replace(
        parts[0],
        values=np.concatenate([part.values for part in parts]),
        imputed=np.concatenate(masks) if masks else None,
    )
