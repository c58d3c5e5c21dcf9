"""What an analysis asks of the imputation model: its substantive model, in the frame's own
columns.
"""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from svymi.arrays import Floats
from svymi.data.columns import Column
from svymi.data.completed import CompletedData
from svymi.data.derived import FrameFunction
from svymi.data.expressions import Expression
from svymi.data.formulas import Formula
from svymi.data.frames import Names, require_columns
from svymi.data.functions import through_pandas
from svymi.data.syntax import Function, constant
from svymi.estimators.contract import Estimator
from svymi.imputation.specification import Grouping, Specification, as_groups


@dataclass(frozen=True, eq=False)
class SubstantiveModel:
    """One or more analyses of the same groups. Derived variables are written out in their sources.

    Attributes:
        formulas: Each outcome with its terms, crossed with the groups.
        groups: The factors that make the domains.
    """

    formulas: tuple[Formula, ...]
    groups: Grouping

    @classmethod
    def of(
        cls,
        data: CompletedData,
        estimators: Sequence[Estimator],
        by: Names,
        conditions: Sequence[Expression] = (),
        margins: Sequence[str] = (),
        descriptive: bool = False,
        with_optional: bool = True,
    ) -> "SubstantiveModel":
        """`margins` are those of a calibration.

        If `descriptive`, no outcome guides the groups' draws.
        """
        definitions, formulas = written_out(data), []
        groups = [*as_groups(by, data.names, "by"), *map(partial(_as_grouping, data), conditions)]
        for estimator in estimators:
            traits = estimator.declared
            require_columns(estimator.columns, data.names)
            own = [
                *groups,
                *(
                    as_groups(g.columns, data.names, "")[0] if g.is_column else g
                    for g in traits.groups
                ),
            ]
            outcomes = (
                [traits.outcome]
                if traits.outcome
                else [
                    Expression.of_column(n)
                    for n in estimator.columns
                    if with_optional or n not in traits.optional
                ]
            )
            for formula in (
                [traits.model]
                if traits.model
                else [Formula(f"{o.text} ~ 1", o, (), True) for o in outcomes]
            ):
                formula = formula if descriptive or traits.optional else formula.crossed(own)
                # An offset, say, is a predictor too.
                rest = [
                    n
                    for n in (*estimator.columns * bool(traits.outcome), *margins)
                    if n not in formula.columns
                ]
                formulas.append(
                    formula.with_terms(
                        [*formula.terms, *((Expression.of_column(n),) for n in rest)]
                    )
                )
        distinct = {group.source: group.substitute(definitions) for group in groups}
        return cls(
            tuple(formula.substitute(definitions) for formula in formulas), tuple(distinct.values())
        )

    @property
    def columns(self) -> list[str]:
        groups = (name for factor in self.groups for name in factor.columns)
        return list(
            dict.fromkeys(
                [*(name for formula in self.formulas for name in formula.columns), *groups]
            )
        )

    def added_to(self, specification: Specification) -> Specification:
        return specification.planning(self.formulas, [self.groups])


def _as_grouping(data: CompletedData, condition: Expression) -> Expression:
    """A condition on one category stands for all its groups, so that `where` agrees with `by`."""
    if len(condition.columns) == 1:
        variable = data.variable(condition.columns[0])
        if not variable.column.is_numeric or len(data.table_levels(variable.name)) <= 2:
            return as_groups(condition.columns, data.names, "where")[0]
    return condition


def written_out(data: CompletedData) -> dict[str, Expression]:
    """Each derived variable as an expression of the frame's own columns."""
    definitions: dict[str, Expression] = {}
    for name, derivation in data.derivations.items():
        if derivation.columns:
            expression = (
                _as_expression(data, name, derivation)
                if isinstance(derivation, FrameFunction)
                else derivation
            )
            definitions[name] = expression.substitute(definitions)
    return definitions


def _as_expression(data: CompletedData, name: str, derivation: FrameFunction) -> Expression:
    function = Function(f"{name}_{id(derivation)}", _RowByRow(data, name, derivation))
    return Expression(
        name, ast.Call(constant(function), [ast.Name(n) for n in derivation.columns], [])
    )


class _RowByRow:
    """A function of the frame, for any rows.

    If it looks across rows, as a rank does, or is gone since `load`, each row gets the value of the
    completed row that is most like it.
    """

    def __init__(self, data: CompletedData, name: str, derivation: FrameFunction) -> None:
        self._data, self._name, self._derivation = data, name, derivation
        self._nearest: tuple[KDTree, Floats, Column] | None = None
        self._direct: bool | None = None

    def __call__(self, *columns: Column) -> Column:
        if self._direct is None:
            self._direct = self._works_on_parts()
        if self._direct:
            return self._called(*columns)
        if self._nearest is None:
            points = np.column_stack(
                [self._first(source).values for source in self._derivation.columns]
            )
            known = ~np.isnan(points).any(axis=1)
            sds = np.where(points[known].std(axis=0) > 0, points[known].std(axis=0), 1)
            self._nearest = KDTree(points[known] / sds), sds, self._first(self._name).take(known)
        tree, sds, result = self._nearest
        points = np.column_stack([column.values for column in columns])
        return result.with_values(
            result.values[tree.query(np.nan_to_num(points) / sds)[1]] + 0 * points.sum(axis=1)
        )

    def _first(self, name: str) -> Column:
        return replace(self._data.column(name, 0), imputed=None).take(self._data.counted)

    def _called(self, *columns: Column) -> Column:
        def on_frame(*series: pd.Series) -> Any:
            return self._derivation(
                pd.DataFrame(dict(zip(self._derivation.columns, series, strict=True)))
            )

        return through_pandas(on_frame, *columns)

    def _works_on_parts(self) -> bool:
        sources = [self._first(source) for source in self._derivation.columns]
        # The lowest third, whose mean, ranks and quantiles are not those of the whole.
        part = np.argsort(sources[0].values)[: len(sources[0].values) // 3 + 1]
        try:
            found = self._called(*(source.take(part) for source in sources))
        except Exception:  # Whatever it raises, it needs more than these rows and columns.
            return False
        expected = self._first(self._name).take(part)
        if found.is_numeric and expected.is_numeric:
            return bool(np.allclose(found.values, expected.values, equal_nan=True))
        labels = (column.as_series(column.values).astype(object) for column in (found, expected))
        return bool(pd.Series.equals(*labels))
