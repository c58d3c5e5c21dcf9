"""Arithmetic, comparisons and three-valued logic on columns and constants."""

import ast
from collections.abc import Callable
from functools import partial, reduce
from numbers import Real
from typing import Any

import numpy as np

from svymi.arrays import Floats, Mask
from svymi.data.columns import Column, as_decimals
from svymi.data.labels import composed
from svymi.errors import SvymiError, listing, suggestion

ARITHMETIC: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.float_power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
ORDERINGS: dict[type, np.ufunc] = {
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
KEEP_WHOLE = {
    *(np.add, np.subtract, np.multiply, np.floor_divide, np.mod, np.negative),
    *(np.absolute, np.minimum, np.maximum),
}


def numbers(value: Any) -> Any:
    """A column's numbers, where True is 1; or a constant number."""
    if not isinstance(value, Column):
        if not isinstance(value, Real | np.bool_):
            raise SvymiError(f"{value!r} stands where a number is needed.")
        return value
    if value.is_numeric:
        return value.values
    if not all(isinstance(label, Real | np.bool_) for label in value.labels):
        raise SvymiError(
            f"{value.name!r} is used as a number, but it has the labels {listing(value.labels)}.",
            "Use == or 'in [...]'.",
        )
    return value.recode(value.labels)


def missing(*operands: Any) -> Mask:
    """The rows in which any of the columns among the operands is missing."""
    gaps = (np.isnan(each.values) for each in operands if isinstance(each, Column))
    by_row: list[Any] = [gap if gap.ndim == 1 else gap.any(axis=1) for gap in gaps]
    return np.asarray(reduce(np.logical_or, by_row))


def elementwise(function: np.ufunc, *operands: Any) -> Any:
    """A NumPy function in double precision, so that no integer overflows."""
    if function in (np.minimum, np.maximum) and len(operands) > 2:
        return reduce(partial(elementwise, function), operands)
    # NumPy would write its result into one operand too many.
    if len(operands) != function.nin:
        raise SvymiError(
            f"{function.__name__}() takes {function.nin} argument(s); got {len(operands)}."
        )
    if not any(isinstance(operand, Column) for operand in operands):
        return function(*operands).tolist()
    result = function(*map(numbers, operands))
    if result.dtype == bool:
        return Column.of_truth("", result, missing(*operands))
    if function in (np.float_power, np.power):
        result[missing(*operands)] = np.nan  # NumPy's NaN ** 0 is 1.
    return Column("", result, integer=function in KEEP_WHOLE and all(map(_is_whole, operands)))


def truth(value: Any) -> Floats:
    """1, 0 or NaN in each row."""
    values = np.asarray(numbers(value), dtype=float)
    if values.ndim > 1 or ((values != 0) & (values != 1) & ~np.isnan(values)).any():
        raise SvymiError("It must be true or false in each row.", "Compare it with a value.")
    return values


def negation(value: Any) -> Column:
    return Column.of_truth("", 1 - truth(value))


def conjunction(*parts: Any) -> Column:
    """False if any part is false; otherwise unknown if any part is."""
    values = list(map(truth, parts))
    any_false, any_unknown = reduce(np.fmin, values) == 0, np.isnan(reduce(np.add, values))
    return Column.of_truth("", ~any_false, any_unknown & ~any_false)


def disjunction(*parts: Any) -> Column:
    return negation(conjunction(*map(negation, parts)))


def ordering(compare: Callable[[Any, Any], Mask], left: Any, right: Any) -> Column:
    column = _one_column(left, right)
    if column.ordered and not all(isinstance(label, Real) for label in column.labels):
        sides = [_rank(side, column) for side in (left, right)]
    else:
        sides = [in_precision_of(side, other) for side, other in ((left, right), (right, left))]
    return Column.of_truth("", compare(*sides), missing(left, right))


def equality(left: Any, right: Any, may_match_nothing: bool = False) -> Column:
    """`==`, or `in` where one side is a list."""
    column = _one_column(left, right)
    wanted = right if column is left else left
    if isinstance(wanted, Column):
        return Column.of_truth("", _same(column, wanted), missing(column, wanted))
    values = list(wanted) if isinstance(wanted, list | tuple | set | range) else [wanted]
    if column.is_numeric or column.is_boolean:
        if text := [value for value in values if not isinstance(value, Real | np.bool_)]:
            raise SvymiError(
                f"It compares {column.name!r}, which holds numbers or booleans, with "
                f"{listing(text)}.",
                "Compare it with a number, True or False, or use .isna().",
            )
        found = np.isin(numbers(column), [in_precision_of(value, column) for value in values])
        return Column.of_truth("", found, missing(column))
    positions = {_position(value, column, may_match_nothing) for value in values}
    return Column.of_truth("", column.recode([k in positions for k in range(len(column.labels))]))


def in_precision_of(value: Any, other: Any) -> Any:
    """A constant that meets a float32 column is rounded as the column was, as in pandas."""
    if isinstance(other, Column) and other.single and not isinstance(value, Column):
        return as_decimals(np.asarray(numbers(value)))
    return numbers(value)


def _one_column(left: Any, right: Any) -> Column:
    if not (isinstance(left, Column) or isinstance(right, Column)):
        raise SvymiError(f"It compares {left!r} with {right!r}, and neither is a column.")
    column: Column = left if isinstance(left, Column) else right
    if column.values.ndim > 1:
        raise SvymiError("A spline has several columns, so it can only be a term of a formula.")
    return column


def _same(first: Column, second: Column) -> Mask:
    if first.is_numeric or second.is_numeric:
        return np.asarray(numbers(first) == numbers(second))
    places = {composed(label): place for place, label in enumerate(second.labels)}
    return first.recode([places.get(composed(x), -1) for x in first.labels]) == second.values


def _position(label: Any, column: Column, may_match_nothing: bool = False) -> int | None:
    """A misspelt label would match no row, without a word."""
    labels = list(map(composed, column.labels))
    if composed(label) in labels:
        return labels.index(composed(label))
    hint = suggestion(label, labels)
    same_kind = any(isinstance(label, str) == isinstance(other, str) for other in labels)
    if hint or not (may_match_nothing and same_kind):
        raise SvymiError(
            f"It names {label!r}, but {column.name!r} has the labels {listing(labels)}.{hint}"
        )
    return None


def _rank(side: Any, scale: Column) -> Any:
    if isinstance(side, Column):
        return side.recode([_position(label, scale) for label in side.labels])
    return _position(side, scale)


def _is_whole(operand: Any) -> bool:
    if isinstance(operand, Column):
        return operand.integer or operand.is_boolean
    return isinstance(operand, int)
