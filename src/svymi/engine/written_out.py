"""Derived variables as expressions of the frame's own columns, which the sampler can evaluate."""

import ast
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from svymi.arrays import Floats
from svymi.data.columns import Column
from svymi.data.completed import CompletedData
from svymi.data.derived import FrameFunction
from svymi.data.expressions import Expression
from svymi.data.functions import as_column
from svymi.data.syntax import Function, constant


def written_out(data: CompletedData) -> dict[str, Expression]:
    """The definition of each derived variable that depends on any column."""
    definitions: dict[str, Expression] = {}
    for name, derivation in data.derivations.items():
        if not derivation.columns:
            continue
        if isinstance(derivation, FrameFunction):
            function = Function(name, _RowByRow(data, name, derivation), id(derivation))
            arguments: list[ast.expr] = [ast.Name(source) for source in derivation.columns]
            derivation = Expression(name, ast.Call(constant(function), arguments, []))
        definitions[name] = derivation.substitute(definitions)
    return definitions


class _RowByRow:
    """A function of the frame, for any rows and for values that the sampler is only trying.

    If it looks across rows, as a rank does, or is gone since `load`, each row gets the value of the
    completed row that is most like it.
    """

    def __init__(self, data: CompletedData, name: str, derivation: FrameFunction) -> None:
        self._data, self._name, self._derivation = data, name, derivation

    def __call__(self, *columns: Column) -> Column:
        # A gap that is yet to be imputed is not the function's to see; one that stays is.
        known = np.ones(len(columns[0].values), dtype=bool)
        for column, source in zip(columns, self._sources, strict=True):
            if not np.isnan(source.values).any():
                known &= ~np.isnan(column.values)
        present = [column.take(known) for column in columns]
        found = self._called(present) if self._works_on_parts else self._nearest(present)
        values = np.full(len(known), np.nan)
        values[known] = found.values
        return found.with_values(values)

    @cached_property
    def _sources(self) -> list[Column]:
        return [self._first(source) for source in self._derivation.columns]

    def _first(self, name: str) -> Column:
        return replace(self._data.column(name, 0), imputed=None).take(self._data.counted)

    def _called(self, columns: list[Column]) -> Column:
        series = (column.as_series(column.values) for column in columns)
        frame = pd.DataFrame(dict(zip(self._derivation.columns, series, strict=True)))
        return as_column(self._derivation(frame))

    @cached_property
    def _works_on_parts(self) -> bool:
        # The lowest third, whose mean, ranks and quantiles are not those of the whole.
        first = self._sources[0].values
        part = np.argsort(first)[: len(first) // 3 + 1]
        expected = self._first(self._name)
        try:
            found = self._called([source.take(part) for source in self._sources])
            whole = self._called(self._sources)
        except Exception:  # Whatever it raises, it needs more than these rows and columns.
            return False
        return _agree(found, expected.take(part)) and _agree(whole, expected)

    def _nearest(self, columns: list[Column]) -> Column:
        tree, result = self._completed_rows
        return result.take(tree.query(self._points(columns))[1])

    @cached_property
    def _completed_rows(self) -> tuple[KDTree, Column]:
        points, rows = np.unique(self._points(self._sources), axis=0, return_index=True)
        return KDTree(points), self._first(self._name).take(rows)

    def _points(self, columns: list[Column]) -> Floats:
        """In SDs from the mean. A gap lies far from every value, and so nearest to another gap."""
        centres, sds = self._scales
        points = (np.column_stack([column.values for column in columns]) - centres) / sds
        return np.nan_to_num(points, nan=1e6)

    @cached_property
    def _scales(self) -> tuple[Floats, Floats]:
        values = pd.DataFrame(np.column_stack([source.values for source in self._sources]))
        return values.mean().to_numpy(), values.std().replace(0, 1).to_numpy()


def _agree(first: Column, second: Column) -> bool:
    if first.is_numeric and second.is_numeric:
        return bool(np.allclose(first.values, second.values, equal_nan=True))
    labels = [column.as_series(column.values).astype(object) for column in (first, second)]
    return bool(labels[0].equals(labels[1]))
