"""Derived variables and the caller's functions as expressions that the sampler can evaluate.

The sampler tries many values for a few rows. So each expression must be of the frame's own columns,
and a row's value must not depend on the rows beside it.
"""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from svymi.arrays import Floats
from svymi.data.columns import Column
from svymi.data.completed import CompletedData
from svymi.data.derived import FrameFunction
from svymi.data.expressions import Expression
from svymi.data.formulas import Formula
from svymi.data.functions import as_column
from svymi.data.syntax import Function, constant


class WrittenOut:
    """`definitions` has each derived variable that depends on any column."""

    def __init__(self, data: CompletedData) -> None:
        self._data = data
        self.definitions: dict[str, Expression] = {}
        for name, derivation in data.derivations.items():
            if isinstance(derivation, Expression):
                self.definitions[name] = self.factor(derivation)
            elif derivation.columns:
                call = partial(_on_frame, derivation)
                function = _RowByRow(data, derivation.columns, call, name)
                expression = _call_of(name, Function(name, function, id(derivation)), function)
                self.definitions[name] = expression.substitute(self.definitions)

    def formula(self, formula: Formula) -> Formula:
        factors = {factor.text: self.factor(factor) for factor in formula.factors}
        terms = tuple(tuple(factors[factor.text] for factor in term) for term in formula.terms)
        return replace(formula, outcome=formula.outcome.substitute(self.definitions), terms=terms)

    def factor(self, expression: Expression) -> Expression:
        if expression.may_look_across_rows:
            expression = self._row_by_row(expression)
        return expression.substitute(self.definitions)

    def _row_by_row(self, expression: Expression) -> Expression:
        """The expression itself, unless it gives other values on a part of the rows."""
        first = {name: _first(self._data, name) for name in expression.columns}
        learnt = expression.learn(first, np.ones(np.count_nonzero(self._data.counted)))
        function = _RowByRow(self._data, expression.columns, partial(_evaluated, learnt))
        if function.works_on_parts:
            return expression
        origin = hash(tuple(expression.callers_functions))
        return _call_of(expression.text, Function(expression.source, function, origin), function)


class _RowByRow:
    """A function of some columns, for any rows.

    If it looks across rows, as a rank does, or is gone since `load`, each row gets the value of the
    row of the first data set that is most like it. `name` is the column that has those values.
    """

    def __init__(
        self,
        data: CompletedData,
        columns: Sequence[str],
        call: Callable[[Mapping[str, Column]], Column],
        name: str | None = None,
    ) -> None:
        self._data, self.columns, self._call, self._name = data, columns, call, name

    def __call__(self, *columns: Column) -> Column:
        # A gap that is yet to be imputed is not the function's to see; one that stays is.
        known = np.ones(len(columns[0].values), dtype=bool)
        for column, source in zip(columns, self._sources, strict=True):
            if not np.isnan(source.values).any():
                known &= ~np.isnan(column.values)
        present = [column.take(known) for column in columns]
        found = self._called(present) if self.works_on_parts else self._nearest(present)
        values = np.full((len(known), *found.values.shape[1:]), np.nan)
        values[known] = found.values
        return found.with_values(values)

    @cached_property
    def works_on_parts(self) -> bool:
        # Neither end of the rows has the mean, the ranks or the quantiles of the whole.
        order = np.argsort(self._sources[0].values)
        for part in np.array_split(order, [len(order) // 3 + 1]):
            try:
                found = self._called([source.take(part) for source in self._sources])
            except Exception:  # Whatever it raises, it needs more than these rows and columns.
                return False
            if not _agree(found, self._results.take(part)):
                return False
        return True

    @cached_property
    def _sources(self) -> list[Column]:
        return [_first(self._data, name) for name in self.columns]

    @cached_property
    def _results(self) -> Column:
        return _first(self._data, self._name) if self._name else self._called(self._sources)

    def _called(self, columns: Sequence[Column]) -> Column:
        return self._call(dict(zip(self.columns, columns, strict=True)))

    def _nearest(self, columns: Sequence[Column]) -> Column:
        tree, results = self._distinct_rows
        return results.take(tree.query(self._points(columns))[1])

    @cached_property
    def _distinct_rows(self) -> tuple[KDTree, Column]:
        points, rows = np.unique(self._points(self._sources), axis=0, return_index=True)
        return KDTree(points), self._results.take(rows)

    def _points(self, columns: Sequence[Column]) -> Floats:
        """In SDs. A gap lies far from every value, and so nearest to another gap."""
        points = np.column_stack([column.values for column in columns]) / self._sds
        return np.nan_to_num(points, nan=1e12)

    @cached_property
    def _sds(self) -> Floats:
        return np.array([np.nanstd(source.values) or 1 for source in self._sources])


def _call_of(text: str, function: Function, code: _RowByRow) -> Expression:
    arguments: list[ast.expr] = [ast.Name(name) for name in code.columns]
    return Expression(text, ast.Call(constant(function), arguments, []))


def _first(data: CompletedData, name: str) -> Column:
    return replace(data.column(name, 0), imputed=None).take(data.counted)


def _on_frame(function: FrameFunction, columns: Mapping[str, Column]) -> Column:
    frame = pd.DataFrame({name: each.as_series(each.values) for name, each in columns.items()})
    return as_column(function(frame))


def _evaluated(expression: Expression, columns: Mapping[str, Column]) -> Column:
    return expression.evaluate(columns, may_match_nothing=True)


def _agree(first: Column, second: Column) -> bool:
    if first.is_numeric and second.is_numeric:
        return first.values.shape == second.values.shape and bool(
            np.allclose(first.values, second.values, equal_nan=True)
        )
    labels = [column.as_series(column.values).astype(object) for column in (first, second)]
    return bool(labels[0].equals(labels[1]))
