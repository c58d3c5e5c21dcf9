"""The variable that an estimator describes or models: a column, or a formula's left-hand side."""

from dataclasses import replace

import numpy as np

from svymi.arrays import Floats
from svymi.data.coding import Factor
from svymi.data.expressions import Expression
from svymi.data.rows import AnalysedRows, CompletedRows
from svymi.errors import SvymiError, listing

MAX_LEVELS = 500


def tabulated(variable: Expression, rows: AnalysedRows, as_category: bool = False) -> Factor:
    """A plain column keeps the levels of the whole survey, so that a subgroup shows its zeros."""
    if not variable.is_column:
        if variable.is_category:
            rows = AnalysedRows.counted(rows.data, np.ones(len(rows.data.frame)))
        return with_few_levels(Factor.learn(variable, rows, as_category))
    column = rows.data.variable(variable.columns[0]).column
    if column.is_numeric and not as_category:
        return Factor(variable)
    labels = column.labels_of(rows.data.table_levels(column.name))
    return with_few_levels(Factor(variable, labels, column.ordered or column.is_numeric))


def occurring(variable: Expression, rows: AnalysedRows, as_category: bool = False) -> Factor:
    """A category gets just the levels that some analysed row has."""
    factor = Factor.learn(variable, rows, as_category)
    return with_few_levels(replace(factor, listed=False).within(rows))


def with_few_levels(factor: Factor) -> Factor:
    if len(factor.labels or ()) > MAX_LEVELS:
        raise SvymiError(
            f"{factor.name!r} has {len(factor.labels or ()):,} different values, and the limit for "
            f"categories is {MAX_LEVELS}. Group them, or estimate a mean."
        )
    return factor


def outcome_values(factor: Factor, rows: CompletedRows) -> Floats:
    if factor.expression.is_column and factor.labels is None:
        return rows[factor.expression.columns[0]].values
    values = factor.values(rows)
    if values.ndim > 1:
        raise SvymiError(f"The outcome {factor.name!r} must have one value in each row.")
    if not factor.expression.is_column and (undefined := np.count_nonzero(~np.isfinite(values))):
        raise SvymiError(
            f"The outcome {factor.name!r} has no finite value in {undefined:,} row(s). Leave them "
            "out with where=."
        )
    return values


def as_numbers(factor: Factor, rows: CompletedRows) -> Floats:
    """The values of a number, where True counts as 1."""
    if factor.labels is None:
        return outcome_values(factor, rows)
    if not all(isinstance(label, bool | np.bool_) for label in factor.labels):
        raise SvymiError(
            f"{factor.name!r} holds the categories {listing(factor.labels, 5)}, not numbers. Use "
            "proportion, or convert it."
        )
    return np.array(factor.labels, dtype=float)[outcome_values(factor, rows).astype(int)]


def level_indicators(factor: Factor, rows: CompletedRows) -> Floats:
    """A column of zeros and ones for each level."""
    labels = factor.labels or []
    if factor.expression.is_column and (column := rows[factor.expression.columns[0]]).is_numeric:
        # Numeric codes are their own labels, which saves finding them again in each domain.
        matches = column.values == np.array(labels)[:, None]
        if np.count_nonzero(matches) == len(column.values):
            return matches.astype(float).T
    return indicators(outcome_values(factor, rows), len(labels))


def indicators(codes: Floats, levels: int) -> Floats:
    return (codes == np.arange(levels)[:, None]).astype(float).T
