"""Several completed data sets, stored as one frame and the cells that were imputed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints, Mask
from svymi.data.columns import Column, blank_out, read_column
from svymi.data.expressions import Expression
from svymi.data.frames import require_columns
from svymi.data.logic import IMPUTED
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

    def values(self, imputation: int) -> Floats:
        """The completed column. Do not write to it: it may be shared."""
        if not len(self.rows):
            return self.column.values
        values = self.column.values.copy()
        values[self.rows] = self.draws[imputation]
        return values

    def observed(self) -> Floats:
        values = self.column.values.copy()
        values[self.rows] = np.nan
        return values

    def distinct(self, counted: Mask) -> Floats:
        """The values that the `counted` rows take in any imputation, ascending."""
        parts = [self.observed()[counted], *(draw[counted[self.rows]] for draw in self.draws)]
        found = pd.unique(np.concatenate([pd.unique(part) for part in parts]))
        return np.sort(found[~np.isnan(found)])


@dataclass(frozen=True, eq=False)
class CompletedData:
    """The data of an `ImputedSurvey`.

    Attributes:
        frame: Gives the index, the dtypes and every cell that was not imputed.
        counted: Rows that have a weight and lie in the imputation's universe.
        stored: The imputed and the derived columns.
        derivations: The expression behind each derived column, in order of assignment.
    """

    frame: pd.DataFrame
    m: int
    counted: Mask
    stored: Mapping[str, Variable] = field(default_factory=dict)
    derivations: Mapping[str, str] = field(default_factory=dict)
    _read: dict[str, Variable] = field(default_factory=dict, init=False, repr=False)

    @property
    def names(self) -> list[str]:
        return list(self.frame.columns)

    def variable(self, name: str) -> Variable:
        if not isinstance(name, str):
            raise SvymiError(f"Give the name of one column; got a {type(name).__name__}.")
        if name in self.stored:
            return self.stored[name]
        if name not in self._read:
            require_columns([name], self.frame.columns)
            column = read_column(self.frame[name], self.counted)
            self._read[name] = Variable(column, NO_ROWS, np.empty((self.m, 0)), frozenset([name]))
        return self._read[name]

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

    def series(self, names: Iterable[str], imputation: int) -> dict[str, pd.Series]:
        """Columns of one imputation, ready for an `Expression`."""
        variables = list(map(self.variable, names))
        series = {v.name: v.column.as_series(v.values(imputation)) for v in variables}
        return series | {key: pd.Series(rows) for key, rows in self._filled(variables).items()}

    def _filled(self, variables: Iterable[Variable]) -> dict[str, Mask]:
        """The imputed rows of columns with no gap left, where notna() means complete cases."""
        return {
            IMPUTED + v.name: imputed
            for v in variables
            if len(v.rows)
            and not (v.skips or np.isnan(v.values(0)[self.counted]).any())
            and not (imputed := self.imputed_rows([v]))[self.counted].all()
        }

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

    def assign(self, name: str, text: str) -> "CompletedData":
        """Add a column computed in each imputation."""
        if name in self.frame:
            raise SvymiError(f"There is already a column {name!r}. Give the new one another name.")
        expression = Expression.parse(text, self.names)
        inputs = [self.variable(source) for source in expression.columns]
        rows = np.flatnonzero(self.imputed_rows(inputs))
        # One pass over the frame and the imputed rows of every data set gives one set of levels.
        stacked = {
            v.name: v.column.as_series(
                np.concatenate([v.values(0), *(v.values(i)[rows] for i in range(self.m))])
            )
            for v in inputs
        }
        for key, filled in self._filled(inputs).items():
            stacked[key] = pd.Series(np.concatenate([filled, np.tile(filled[rows], self.m)]))
        result = expression.evaluate(stacked).rename(name)
        judged = np.concatenate([self.counted, np.tile(self.counted[rows], self.m)])
        column, size = read_column(result, judged), len(self.frame)
        draws = column.values[size:].reshape(self.m, len(rows))
        # Only a skipped question may empty the result; cut() out of range or log(-1) may not.
        empty = result.isna().to_numpy() & judged
        for variable in inputs:
            if variable.skips:
                empty = empty & stacked[variable.name].notna().to_numpy()
        skips = any(variable.skips for variable in inputs) and not empty.any()
        sources = self.sources(expression.columns)
        derived = Variable(
            column.with_values(column.values[:size].copy()), rows, draws, sources, skips
        )
        frame = self.frame.copy(deep=False)
        frame[name] = result.array[:size].copy()
        return replace(
            self,
            frame=frame,
            stored={**self.stored, name: derived},
            derivations={**self.derivations, name: expression.text},
        )
