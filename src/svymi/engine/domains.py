"""Which rows belong to which domain, in each imputation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints, Mask
from svymi.data.completed import CompletedData, Variable
from svymi.data.expressions import Expression, quote
from svymi.data.frames import Names, as_names
from svymi.data.rows import AnalysedRows
from svymi.errors import SvymiError

MAX_DOMAINS = 10_000


class MissingValuesError(SvymiError):
    """A column that was not imputed is missing in rows that the analysis needs."""


@dataclass(frozen=True, eq=False)
class Domains:
    """The domains of an analysis of the columns `used`.

    Attributes:
        levels: The values of each `by` column.
        optional: Those of `used` that the analysis may not use: they count as imputed, but may have
            gaps.
    """

    data: CompletedData
    used: tuple[str, ...]
    by: tuple[str, ...]
    levels: tuple[Floats, ...]
    where: Expression | None
    optional: tuple[str, ...] = ()

    @classmethod
    def of(
        cls, counted: AnalysedRows, used: Sequence[str], by: Names, where: str | None
    ) -> "Domains":
        data, names = counted.data, as_names(by, "by")
        levels = tuple(map(data.table_levels, names))
        if not 0 < (count := math.prod(map(len, levels))) <= MAX_DOMAINS:
            raise SvymiError(
                f"by={list(names)} makes {count:,} domains; it must make from 1 to "
                f"{MAX_DOMAINS:,}. Group a continuous column first, with assign(group='cut(x, "
                "[...])')."
            )
        condition = None if where is None else counted.learn(Expression.parse(where, data.names))
        return cls(data, tuple(used), names, levels, condition)

    @cached_property
    def labels(self) -> list[tuple[Any, ...]]:
        return list(product(*self._labels_by_column))

    @cached_property
    def variables(self) -> list[Variable]:
        """All that the estimates depend on."""
        return [self.data.variable(name) for name in dict.fromkeys((*self.used, *self._defining))]

    @property
    def sources(self) -> frozenset[str]:
        return self.data.sources(variable.name for variable in self.variables)

    @cached_property
    def vary(self) -> bool:
        skipping = any(np.isnan(variable.draws).any() for variable in self._with_gaps)
        return skipping or self.data.varies(self._defining)

    def index(self, terms: Sequence[Any]) -> pd.Index:
        """Terms that are tuples, as the margins of several columns are, stay in one level."""
        if not self.by:
            return pd.Index(terms, name="term", tupleize_cols=False)
        # Levels in the table's own order keep the index sorted, which pandas needs for look-ups.
        levels = [*self._labels_by_column, terms]
        codes = np.indices([len(level) for level in levels]).reshape(len(levels), -1)
        return pd.MultiIndex(
            [pd.Index(level, tupleize_cols=False) for level in levels],
            codes,
            names=[*self.by, "term"],
        )

    def members(self, imputation: int, weights: Floats) -> Mask:
        """The rows in any domain."""
        inside = self.data.counted & (weights > 0)
        gaps = {v: np.isnan(v.values(imputation)) for v in self._with_gaps}
        for variable, gap in gaps.items():
            if variable.skips:
                inside &= ~gap
        if self.where is not None:
            inside &= self._selected(self.where, imputation, inside)
        for variable, gap in gaps.items():
            if absent := np.count_nonzero(gap & inside):
                self._explain_derived_gap(variable, imputation, gap & inside)
                raise MissingValuesError(
                    f"Column {variable.name!r} is missing in {absent:,} of the rows to analyse. "
                    "Impute it, or ask for complete cases with "
                    f'where="{quote(variable.name)}.notna()".'
                )
        return inside

    def partition(self, imputation: int, weights: Floats) -> list[Ints]:
        """The rows of each domain, in the order of `labels`."""
        rows = np.flatnonzero(self.members(imputation, weights))
        if not self.by:
            return [rows]
        codes = np.zeros(len(rows), dtype=np.int16)
        for name, levels in zip(self.by, self.levels, strict=True):
            found, distinct = self.data.variable(name).factorized(imputation)
            places = np.searchsorted(levels, distinct).astype(np.int16)
            codes = codes * len(levels) + places.take(found.take(rows))
        ends = np.cumsum(np.bincount(codes, minlength=math.prod(map(len, self.levels))))
        return np.split(rows[np.argsort(codes, kind="stable")], ends[:-1])

    @cached_property
    def _labels_by_column(self) -> list[list[Any]]:
        return [
            self.data.variable(name).column.labels_of(levels)
            for name, levels in zip(self.by, self.levels, strict=True)
        ]

    @property
    def _defining(self) -> tuple[str, ...]:
        return self.by + (self.where.columns if self.where else ())

    @cached_property
    def _with_gaps(self) -> list[Variable]:
        variables = map(self.data.variable, dict.fromkeys((*self.used, *self.by)))
        return [v for v in variables if v.has_gaps and v.name not in self.optional]

    def _explain_derived_gap(self, variable: Variable, imputation: int, gap: Mask) -> None:
        sources = (self.data.variable(name).values(imputation)[gap] for name in variable.sources)
        if not any(np.isnan(values).any() for values in sources):
            raise SvymiError(
                f"{self.data.derivations[variable.name].text!r} gives {variable.name!r} no value "
                f"in {gap.sum():,} row(s). Cover them, or leave them out with where=. A group of "
                "cut excludes its upper edge, so end the edges with inf."
            )

    def _selected(self, where: Expression, imputation: int, candidates: Mask) -> Mask:
        columns = {name: self.data.column(name, imputation) for name in where.columns}
        truth = where.holds(columns)
        if not (unknown := np.isnan(truth) & candidates).any():
            return truth == 1
        for name, column in columns.items():
            empty = unknown & np.isnan(column.values)
            if not self.data.variable(name).skips and empty.any():
                raise MissingValuesError(
                    f"where={where.text!r} is unknown in {empty.sum():,} row(s), where {name!r} is "
                    f"missing. Impute it, or leave those rows out with "
                    f'"{quote(name)}.notna() & (...)".'
                )
        if (unknown & (where.holds(columns, missing_is_false=True) == 1)).any():
            raise SvymiError(
                f"where={where.text!r} does not say whether rows that skipped the question belong. "
                'Write "x.isna() | (...)" to keep them, or "x.notna() & (...)" to leave them out.'
            )
        return truth == 1
