"""Evaluating a parsed expression in three-valued logic."""

import ast
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from svymi.errors import SvymiError, listing, suggestion

# Before a column's name, this is the key of the rows that .isna() counts although they were filled.
IMPUTED = "\0imputed "
CONSTANTS = {"inf": np.inf}
ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: np.float_power,
}
COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
MATH = ("abs", "ceil", "exp", "expm1", "floor", "log", "log10", "log1p", "sqrt")
MISSINGNESS_METHODS = ("isna", "isnull", "notna", "notnull")
NUMBER_METHODS = ("abs", "clip", "round")
TEXT_METHODS = ("contains", "endswith", "startswith")


def as_truth(value: Any, text: str) -> pd.Series:
    """Booleans, or zeros and ones, as a nullable boolean Series."""
    try:
        return (value.astype(object) if _is_categorical(value) else value).astype("boolean")
    except (TypeError, AttributeError) as error:
        raise SvymiError(
            f"{text!r} must be true or false in each row. Compare the column with a value."
        ) from error


@dataclass(frozen=True)
class Evaluator:
    """Walks a syntax tree, allowing only the operations listed in this module.

    Attributes:
        may_match_nothing: `==` may name a label that no row has, which gives an empty domain.
    """

    text: str
    columns: Mapping[str, pd.Series]
    missing_is_false: bool = False
    may_match_nothing: bool = False

    def run(self, tree: ast.expr) -> pd.Series:
        try:
            with np.errstate(all="ignore"):
                return self._value(tree)
        except SvymiError:
            raise
        except (TypeError, ValueError, AttributeError, ZeroDivisionError) as error:
            raise SvymiError(f"Cannot evaluate {self.text!r}: {error}") from error

    def _value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                return CONSTANTS[name] if name in CONSTANTS else self.columns[name]
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self._value(item) for item in items]
            case ast.BoolOp(op=op, values=parts):
                join = operator.and_ if isinstance(op, ast.And) else operator.or_
                return reduce(join, (as_truth(self._value(part), self.text) for part in parts))
            case ast.UnaryOp(op=ast.Not() | ast.Invert(), operand=operand):
                return ~as_truth(self._value(operand), self.text)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -self._number(self._value(operand))
            case ast.BinOp(left=left, op=op, right=right) if type(op) in ARITHMETIC:
                sides = (self._number(self._value(side)) for side in (left, right))
                return ARITHMETIC[type(op)](*sides)
            case ast.Compare(left=left, ops=ops, comparators=rest):
                pairs = pairwise(self._value(side) for side in (left, *rest))
                links = (self._compare(op, *pair) for op, pair in zip(ops, pairs, strict=True))
                return reduce(operator.and_, links)
            case ast.Call(func=function, args=positional, keywords=keywords):
                options = {str(keyword.arg): self._value(keyword.value) for keyword in keywords}
                return self._call(function, [self._value(item) for item in positional], options)
        raise self._unsupported(node)

    def _call(self, function: ast.expr, arguments: list[Any], options: dict[str, Any]) -> Any:
        match function:
            case ast.Name(id=name) if name in MATH:
                return getattr(np, name)(self._number(*arguments))
            case ast.Name(id="cut"):
                return self._cut(*arguments, **options)
            case ast.Attribute(value=owner, attr=name) if name in MISSINGNESS_METHODS:
                missing = self._value(owner).isna()
                if isinstance(owner, ast.Name):
                    missing |= self.columns.get(IMPUTED + owner.id, False)
                return (missing if name.startswith("is") else ~missing).astype("boolean")
            case ast.Attribute(value=owner, attr=name) if name in NUMBER_METHODS:
                return getattr(self._number(self._value(owner)), name)(*arguments, **options)
            case ast.Attribute(value=owner, attr="isin"):
                return self._compare(ast.In(), self._value(owner), *arguments)
            case ast.Attribute(value=owner, attr="between"):
                column = self._number(self._value(owner))
                return self._unknown_where_missing(
                    column.between(*arguments, **options), column, *arguments
                )
            case ast.Attribute(value=owner, attr="fillna"):
                column, (filler,) = self._value(owner), arguments
                if _is_categorical(column) and filler not in column.cat.categories:
                    column = column.cat.add_categories([filler])
                return column.fillna(filler)
            case ast.Attribute(value=ast.Attribute(value=owner, attr="str"), attr=name) if (
                name in TEXT_METHODS
            ):
                column = self._value(owner)
                found = getattr(column.str, name)(*arguments, **options, na=False)
                return self._unknown_where_missing(found, column)
        raise self._unsupported(function)

    def _cut(self, column: Any, edges: list[float], labels: list[str] | None = None) -> pd.Series:
        """Ordered groups that include their lower edge, as age groups do."""
        labels = labels or [f"[{low:g}, {high:g})" for low, high in pairwise(edges)]
        return pd.cut(self._number(column), edges, right=False, labels=labels)

    def _compare(self, op: ast.cmpop, left: Any, right: Any) -> pd.Series:
        if not isinstance(left, pd.Series) and isinstance(op, ast.Eq | ast.NotEq):
            left, right = right, left
        if isinstance(op, ast.Eq | ast.NotEq | ast.In | ast.NotIn):
            found = self.matches(left, right, isinstance(op, ast.Eq) and self.may_match_nothing)
            result = ~found if isinstance(op, ast.NotEq | ast.NotIn) else found
        elif any(_is_categorical(side) and side.cat.ordered for side in (left, right)):
            result = COMPARISONS[type(op)](left, right)
        elif type(op) in COMPARISONS:
            result = COMPARISONS[type(op)](self._number(left), self._number(right))
        else:
            raise SvymiError(f"In {self.text!r}, write .isna() or == in place of 'is'.")
        return self._unknown_where_missing(result, left, right)

    def matches(self, column: pd.Series, wanted: Any, may_be_absent: bool) -> pd.Series:
        if isinstance(wanted, pd.Series):
            if _is_categorical(column) or _is_categorical(wanted):
                return column.astype(object) == wanted.astype(object)
            return self._number(column) == self._number(wanted)
        wanted = wanted if isinstance(wanted, list) else [wanted]
        if not _is_categorical(column):
            if text := [value for value in wanted if not isinstance(value, int | float)]:
                raise SvymiError(
                    f"{self.text!r} compares {column.name!r}, which holds numbers or booleans, "
                    f"with {listing(text)}. Compare it with a number, True or False, or use "
                    ".isna()."
                )
            return self._number(column).isin([float(value) for value in wanted])
        labels = list(column.cat.categories)
        for value in wanted:
            if value not in labels:
                hint = suggestion(value, labels)
                same_kind = any(isinstance(value, str) == isinstance(x, str) for x in labels)
                if hint or not (may_be_absent and same_kind):
                    raise SvymiError(
                        f"{self.text!r} names {value!r}, but {column.name!r} has the labels "
                        f"{listing(labels)}.{hint}"
                    )
        return column.isin(wanted)

    def _unknown_where_missing(self, result: pd.Series, *operands: Any) -> pd.Series:
        result = result.astype("boolean")
        for operand in operands:
            if isinstance(operand, pd.Series) and not self.missing_is_false:
                result = result.mask(operand.isna())
        return result

    def _number(self, value: Any) -> Any:
        if isinstance(value, int | float):
            return value
        if not isinstance(value, pd.Series):
            raise SvymiError(f"In {self.text!r}, {value!r} stands where a number is needed.")
        if _is_categorical(value) and not types.is_numeric_dtype(value.cat.categories):
            raise SvymiError(
                f"{self.text!r} uses {value.name!r} as a number, but it has the labels "
                f"{listing(value.cat.categories)}. Use == or 'in [...]'."
            )
        return value.astype(float)

    def _unsupported(self, node: ast.expr) -> SvymiError:
        return SvymiError(
            f"{ast.unparse(node)!r} is not supported in {self.text!r}. Expressions allow + - * / "
            f"** (for powers), comparisons, & | ~, the functions {', '.join(MATH)} and cut, and "
            "the methods isna, notna, isin, between, fillna, clip and round."
        )


def _is_categorical(value: Any) -> bool:
    return isinstance(value, pd.Series) and isinstance(value.dtype, pd.CategoricalDtype)
