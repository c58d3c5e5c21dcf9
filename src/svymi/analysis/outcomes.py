"""The variable that an analysis describes or models: a column, or a formula's left-hand side."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from svymi.analysis.domains import Domains, table_levels
from svymi.analysis.study import Study
from svymi.arrays import Floats, Ints
from svymi.data.coding import Chunk, evaluate_factor, formula_series
from svymi.data.columns import Column, read_column
from svymi.data.completed import CompletedData
from svymi.data.formulas import Factor, alias
from svymi.errors import SvymiError

MAX_LEVELS = 500


@dataclass(frozen=True, eq=False)
class Outcome:
    """Numbers, or positions among `labels`. `codes` holds a plain column's value for each."""

    factor: Factor
    labels: list[Any] | None = None
    codes: Floats | None = None
    ordered: bool = False

    @classmethod
    def of(
        cls, factor: Factor, study: Study, domains: Domains, as_category: bool = False
    ) -> "Outcome":
        data = study.data
        if factor.is_column:
            variable = data.variable(factor.columns[0])
            if variable.column.is_numeric and not as_category:
                return cls(factor)
            codes = table_levels(variable, data.counted)
            ordered = variable.column.ordered or variable.column.is_numeric
            return cls(factor, _few(factor, variable.column.labels_of(codes)), codes, ordered)
        labels: dict[Any, None] = {}
        ordered = False
        for imputation, rows in member_rows(study, domains):
            column = _evaluate(factor, data, imputation, rows)
            if column.is_numeric and not as_category:
                return cls(factor)
            found = column.labels or column.labels_of(np.unique(column.values))
            labels |= dict.fromkeys(_few(factor, found))
            ordered = column.ordered or not isinstance(found[0], str)
        if not labels:
            return cls(factor)
        listed = list(labels)
        numbers = (
            all(isinstance(label, int | float) for label in listed) and "levels" not in factor.code
        )
        return cls(factor, sorted(listed) if numbers else listed, None, ordered)

    @property
    def name(self) -> str:
        return (
            self.factor.columns[0]
            if self.factor.is_column or self.factor.is_category
            else self.factor.label
        )

    def values(self, data: CompletedData, imputation: int, rows: Ints) -> Floats:
        if self.factor.is_column:
            values = data.variable(self.factor.columns[0]).values(imputation).take(rows)
            return (
                values if self.codes is None else np.searchsorted(self.codes, values).astype(float)
            )
        column = _evaluate(self.factor, data, imputation, rows)
        if self.labels is None:
            return column.values
        distinct, positions = np.unique(column.values, return_inverse=True)
        return (
            pd.Index(self.labels).get_indexer(column.labels_of(distinct)).astype(float)[positions]
        )


def column_factor(name: str) -> Factor:
    if not isinstance(name, str):
        raise SvymiError(f"Give the name of one column; got a {type(name).__name__}.")
    return Factor(name, alias(name), (name,))


def member_rows(study: Study, domains: Domains) -> Iterable[tuple[int, Ints]]:
    """The analysed rows of each imputation that has any, or of the first if all are alike."""
    varies = study.data.varies(variable.name for variable in domains.variables)
    rows = None
    for imputation in range(study.data.m if varies or study.weights_vary else 1):
        if rows is None or domains.vary or study.weights_vary:
            rows = np.flatnonzero(domains.members(imputation, study.sample(imputation).weights))
        if len(rows):
            yield imputation, rows


def occurring(study: Study, domains: Domains, name: str) -> Floats:
    """The values that a column takes in the analysed rows of any imputation, ascending."""
    variable = study.data.variable(name)
    found = [pd.unique(variable.values(i).take(rows)) for i, rows in member_rows(study, domains)]
    return np.unique(np.concatenate([[], *found]))


def chunk(names: Iterable[str], data: CompletedData, imputation: int, rows: Ints) -> Chunk:
    variables = map(data.variable, names)
    return {v.name: formula_series(v.column, v.values(imputation).take(rows)) for v in variables}


def _evaluate(factor: Factor, data: CompletedData, imputation: int, rows: Ints) -> Column:
    value = evaluate_factor(factor, chunk(factor.columns, data, imputation, rows))
    if np.shape(value) != (len(rows),):
        raise SvymiError(f"The outcome {factor.label!r} must have one value in each row.")
    series = pd.Series(value).rename(factor.label)
    column = read_column(series.mask(np.isinf(series)) if series.dtype.kind == "f" else series)
    if undefined := np.count_nonzero(np.isnan(column.values)):
        raise SvymiError(
            f"The outcome {factor.label!r} has no finite value in {undefined:,} row(s). Leave "
            "them out with where=."
        )
    return column


def _few(factor: Factor, labels: list[Any]) -> list[Any]:
    if len(labels) > MAX_LEVELS:
        raise SvymiError(
            f"{factor.label!r} has {len(labels):,} different values, and the limit for categories "
            f"is {MAX_LEVELS}. Group them, or estimate a mean."
        )
    return labels
