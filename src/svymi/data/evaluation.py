"""Interpreting an expression's tree. Nothing is executed, so a saved expression is safe."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from svymi.arrays import Floats
from svymi.data import operators
from svymi.data.columns import Column
from svymi.data.functions import FUNCTIONS, METHODS
from svymi.data.learners import LEARNERS
from svymi.data.syntax import Function, constant, unsupported
from svymi.errors import SvymiError


@dataclass(frozen=True)
class Evaluator:
    """Gives a `Column` for a part that uses columns, and a plain value for any other.

    Attributes:
        may_match_nothing: `==` may name a label that no row has, which gives an empty domain.
        missing_is_false: A missing value equals nothing, as in plain pandas.
    """

    text: str
    columns: Mapping[str, Column]
    may_match_nothing: bool = False
    missing_is_false: bool = False

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                return self.columns[name]
            case ast.Constant(value):
                return _code_of(value) if isinstance(value, Function) else value
            case ast.List(items) | ast.Tuple(items) | ast.Set(items):
                return list(map(self.value, items))
            case ast.Dict(keys, values):
                return {
                    self.value(k): self.value(v) for k, v in zip(keys, values, strict=True) if k
                }
            case ast.BoolOp(ast.And(), parts):
                return operators.conjunction(*map(self.value, parts))
            case ast.BoolOp(ast.Or(), parts):
                return operators.disjunction(*map(self.value, parts))
            case ast.UnaryOp(ast.Not() | ast.Invert(), operand):
                return operators.negation(self.value(operand))
            case ast.UnaryOp(op, operand):
                return operators.elementwise(operators.ARITHMETIC[type(op)], self.value(operand))
            case ast.BinOp(left, op, right) if type(op) in operators.ARITHMETIC:
                sides = self.value(left), self.value(right)
                return operators.elementwise(operators.ARITHMETIC[type(op)], *sides)
            case ast.Compare(left, ops, rest):
                pairs = pairwise(map(self.value, (left, *rest)))
                links = [self._compare(op, *pair) for op, pair in zip(ops, pairs, strict=True)]
                return links[0] if len(links) == 1 else operators.conjunction(*links)
            case ast.Subscript(owner, place) if isinstance(found := self.value(owner), list | dict):
                return found[self.value(place)]
            case ast.Call(ast.Attribute(owner, name)):
                arguments, options = self.arguments(node)
                return METHODS[name](self.value(owner), *arguments, **options)
            case ast.Call(function):
                arguments, options = self.arguments(node)
                return self.value(function)(*arguments, **options)
        raise unsupported(ast.unparse(node), self.text)

    def arguments(self, call: ast.Call) -> tuple[list[Any], dict[str, Any]]:
        options = {str(keyword.arg): self.value(keyword.value) for keyword in call.keywords}
        return list(map(self.value, call.args)), options

    def _compare(self, op: ast.cmpop, left: Any, right: Any) -> Column:
        if isinstance(op, ast.Is | ast.IsNot):
            raise SvymiError("Write .isna() or == in place of 'is'.")
        if type(op) in operators.ORDERINGS:
            found = operators.ordering(operators.ORDERINGS[type(op)], left, right)
        else:
            lenient = self.may_match_nothing and isinstance(op, ast.Eq)
            found = operators.equality(left, right, lenient)
        if self.missing_is_false:
            found = found.with_values(np.nan_to_num(found.values))
        return operators.negation(found) if isinstance(op, ast.NotEq | ast.NotIn) else found


class Learner(ast.NodeTransformer):
    """Writes into a tree what its calls take from the data: cut points, knots, means."""

    def __init__(self, evaluator: Evaluator, weights: Floats) -> None:
        self.evaluator, self.weights = evaluator, weights

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        if (name := function_name(node)) not in LEARNERS:
            uses_columns = any(isinstance(part, ast.Name) for part in ast.walk(node))
            found = self.evaluator.value(node)
            return constant(found) if uses_columns and not isinstance(found, Column) else node
        arguments, options = self.evaluator.arguments(node)
        if not (arguments and isinstance(arguments[0], Column)):
            raise SvymiError(f"The first argument of {name}() is a column.")
        known = ~operators.missing(*arguments)
        if not known.any():
            raise SvymiError(f"{name}() has no observed value to go by.")
        present = (a.take(known) if isinstance(a, Column) else a for a in arguments)
        settled = LEARNERS[name](self.weights[known], *present, **options)
        function = settled.function
        return ast.Call(
            constant(Function(function) if isinstance(function, str) else Function(name, function)),
            [*node.args[: settled.operands], *map(constant, settled.constants)],
            [],
        )


def _code_of(function: Function) -> Any:
    return function.code or FUNCTIONS[function.name]


def function_name(call: ast.Call) -> str:
    """The name of the function or method that is called."""
    match call.func:
        case ast.Attribute(attr=name):
            return name
        case ast.Constant(value):
            return repr(value)
    return ""
