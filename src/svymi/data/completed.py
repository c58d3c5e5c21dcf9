"""Several completed data sets, stored as one frame and the cells that were imputed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints, Mask
from svymi.data.columns import Column, blank_out, read_column
from svymi.data.frames import require_columns
from svymi.errors import SvymiError

NO_ROWS: Ints = np.empty(0, dtype=int)


@dataclass(frozen=True, eq=False)
class Variable:
    """One column across all imputations.

    Attributes:
        rows: Positions of the imputed cells, ascending.
        draws: Their values, one row for each imputation.
        sources: The columns of the user's frame that it was computed from, or its own name.
        skips: A cell that is still empty is a question that was not asked.
    """

    column: Column
    rows: Ints
    draws: Floats
    sources: frozenset[str]
    skips: bool = False

    @property
    def name(self) -> str:
        return self.column.name

    @cached_property
    def has_gaps(self) -> bool:
        return bool(np.isnan(self.values(0).sum()) or np.isnan(self.draws.sum(dtype=float)))

    def values(self, imputation: int) -> Floats:
        """The completed column. Do not write to it: it may be shared."""
        if not len(self.rows):
            return self.column.values
        values = self.column.values.copy()
        values[self.rows] = self.draws[imputation]
        return values

    def imputed_among(self, positions: Ints) -> tuple[Ints, Ints]:
        """The places of the imputed among some rows, and the place of each in `draws`."""
        if not len(self.rows):
            return NO_ROWS, NO_ROWS
        cells = self._cell_of_row.take(positions)
        places = np.flatnonzero(cells >= 0)
        return places, cells.take(places).astype(np.intp)

    @cached_property
    def _cell_of_row(self) -> Ints:
        cells = np.full(len(self.column.values), -1, dtype=np.int32)
        cells[self.rows] = np.arange(len(self.rows))
        return cells

    def observed(self) -> Floats:
        values = self.column.values.copy()
        values[self.rows] = np.nan
        return values

    def distinct(self, counted: Mask) -> Floats:
        """The values that the `counted` rows take in any imputation, ascending."""
        codes, values = self.factorized(0)
        first = values[np.bincount(codes[counted], minlength=len(values)) > 0]
        later = (pd.unique(draw[counted[self.rows]]) for draw in self.draws[1:] if len(draw))
        found = pd.unique(np.concatenate([first, *later]))
        return np.sort(found[~np.isnan(found)])

    def factorized(self, imputation: int) -> tuple[Ints, Floats]:
        """Each row's place among the distinct values of the completed column, and those values."""
        return _factorized(self.values(imputation)) if len(self.rows) else self._factorized_column

    @cached_property
    def _factorized_column(self) -> tuple[Ints, Floats]:
        return _factorized(self.column.values)


def _factorized(values: Floats) -> tuple[Ints, Floats]:
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    return codes.astype(np.min_scalar_type(len(distinct))), distinct


@dataclass(frozen=True, eq=False)
class CompletedData:
    """The data of an `ImputedSurvey`.

    Attributes:
        frame: Gives the index, the dtypes and every cell that was not imputed.
        counted: Rows that have a weight and lie in the imputation's universe.
        stored: The imputed and the derived columns.
        derivations: How each derived column is computed, in order of assignment.
        cache: What was worked out from the frame's columns.
    """

    frame: pd.DataFrame
    m: int
    counted: Mask
    stored: Mapping[str, Variable] = field(default_factory=dict)
    derivations: Mapping[str, Any] = field(default_factory=dict)
    cache: dict[tuple[str, str], Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def names(self) -> list[str]:
        return list(self.frame.columns)

    def variable(self, name: str) -> Variable:
        if not isinstance(name, str):
            raise SvymiError(f"Give the name of one column; got a {type(name).__name__}.")
        if name in self.stored:
            return self.stored[name]
        if ("variable", name) not in self.cache:
            require_columns([name], self.frame.columns)
            column = read_column(self.frame[name], self.counted)
            complete = Variable(column, NO_ROWS, np.empty((self.m, 0)), frozenset([name]))
            self.cache["variable", name] = complete
        return self.cache["variable", name]

    def column(self, name: str, imputation: int) -> Column:
        """A whole column of one imputation, ready for an `Expression`."""
        variable = self.variable(name)
        return replace(
            variable.column, values=variable.values(imputation), imputed=self.filled(name)
        )

    def filled(self, name: str) -> Mask | None:
        """The imputed rows of a column with no gap left, where notna() means complete cases."""
        if ("filled", name) not in self.cache:
            variable, filled = self.variable(name), None
            if len(variable.rows) and not variable.skips:
                imputed = self.imputed_rows([variable])
                gaps = variable.has_gaps and np.isnan(variable.values(0)[self.counted]).any()
                filled = None if gaps or imputed[self.counted].all() else imputed
            self.cache["filled", name] = filled
        return self.cache["filled", name]

    def table_levels(self, name: str) -> Floats:
        """The values that get a row in a table: a dtype's categories, or else those that occur."""
        variable = self.variable(name)
        if variable.column.declared:
            return np.arange(len(variable.column.labels), dtype=float)
        if ("levels", name) not in self.cache:
            self.cache["levels", name] = variable.distinct(self.counted).astype(float)
        return self.cache["levels", name]

    def sources(self, names: Iterable[str]) -> frozenset[str]:
        """The columns of the user's frame behind some variables."""
        return frozenset().union(*(self.variable(name).sources for name in names))

    def varies(self, names: Iterable[str]) -> bool:
        return any(name in self.stored and len(self.stored[name].rows) for name in names)

    def imputed_rows(self, variables: Iterable[Variable]) -> Mask:
        """Rows in which any of the variables was imputed."""
        imputed = np.zeros(len(self.frame), dtype=bool)
        for variable in variables:
            imputed[variable.rows] = True
        return imputed

    def completed(self, imputation: int, names: Sequence[str] | None = None) -> pd.DataFrame:
        frame = (self.frame if names is None else self.frame[list(names)]).copy()
        for name, variable in self.stored.items():
            if name in frame:
                draws = variable.draws[imputation].astype(float)
                frame[name] = variable.column.write(frame[name], variable.rows, draws)
        return frame

    def observed(self) -> pd.DataFrame:
        frame = self.frame.copy()
        for name, variable in self.stored.items():
            frame[name] = blank_out(frame[name], variable.rows)
        return frame

    def with_variable(
        self, variable: Variable, series: pd.Series, derivation: Any
    ) -> "CompletedData":
        """The data with a derived column, whose values in the first imputation are `series`."""
        frame = self.frame.copy(deep=False)
        frame[variable.name] = series.array
        return replace(
            self,
            frame=frame,
            stored={**self.stored, variable.name: variable},
            derivations={**self.derivations, variable.name: derivation},
        )

    def underived(self) -> "CompletedData":
        """The data without their derived columns."""
        stored = {n: v for n, v in self.stored.items() if n not in self.derivations}
        return CompletedData(
            self.frame.drop(columns=list(self.derivations)), self.m, self.counted, stored
        )
