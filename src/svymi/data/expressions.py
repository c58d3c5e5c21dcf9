"""An expression over columns: a formula's factor, a `where`, a derived variable or a rule."""

import ast
import copy
import keyword
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from svymi.arrays import Floats
from svymi.data.columns import Column
from svymi.data.evaluation import Evaluator, Learner, function_name
from svymi.data.functions import ABOUT_MISSINGNESS
from svymi.data.learners import LEARNERS
from svymi.data.operators import truth
from svymi.data.syntax import Function, read_tree
from svymi.errors import SvymiError

SUMMARIES = {
    "average",
    "max",
    "mean",
    "median",
    "min",
    "percentile",
    "quantile",
    "std",
    "sum",
    "var",
}


@dataclass(frozen=True, eq=False)
class Expression:
    """`text` is as it was typed. In `tree`, every name is a column."""

    text: str
    tree: ast.expr

    @classmethod
    def parse(cls, text: str, known: Collection[str], borrow: bool = True) -> "Expression":
        """Without `borrow`, as for text from a file, none of the caller's names is looked up."""
        if not isinstance(text, str):
            raise SvymiError(
                f'An expression is text, such as "age >= 20"; got a {type(text).__name__}. '
                "Put the values in a column and name it."
            )
        expression = cls(text.strip(), read_tree(text, known, borrow))
        if not expression.columns:
            raise SvymiError(f"The expression {text!r} uses no column.")
        return replace(expression, text=expression.source) if "@" in text else expression

    @classmethod
    def of_column(cls, name: str) -> "Expression":
        if not isinstance(name, str):
            raise SvymiError(f"Give the name of one column; got a {type(name).__name__}.")
        return cls(name, ast.Name(name))

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return _columns(self.tree)

    @cached_property
    def needed_columns(self) -> set[str]:
        """Those that it uses other than straight through `fillna`, `isna` and the like."""
        excused = [
            node.func.value
            for node in ast.walk(self.tree)
            if isinstance(node, ast.Call)
            and isinstance(node.func, ast.Attribute)
            and node.func.attr in ABOUT_MISSINGNESS
        ]
        names = (node for node in ast.walk(self.tree) if isinstance(node, ast.Name))
        return {node.id for node in names if node not in excused}

    @cached_property
    def source(self) -> str:
        """Text that means the same without the caller's variables."""
        return _as_text(self.tree)

    @property
    def is_column(self) -> bool:
        return isinstance(self.tree, ast.Name)

    @property
    def is_category(self) -> bool:
        """Whether this is `C(column)`, with or without options."""
        match self.tree:
            case ast.Call(args=[ast.Name(), *_]) as call:
                return function_name(call) == "C"
        return False

    @property
    def callers_functions(self) -> list[Function]:
        return [each for each in self._constants() if isinstance(each, Function) and each.code]

    @property
    def uses_callers_code(self) -> bool:
        return bool(self.callers_functions)

    @property
    def may_look_across_rows(self) -> bool:
        """Whether a row's value may depend on which other rows are there, even after `learn`."""
        return self.uses_callers_code or "rank" in self._calls()

    @property
    def asks_missingness(self) -> bool:
        """Whether it has a value even where a column is missing, which imputing may change."""
        return any(name in ABOUT_MISSINGNESS for name in self._calls())

    @property
    def is_about_missingness(self) -> bool:
        """Whether it only asks if values were observed, as `x.notna() | ~y.isna()` does."""
        asks = [name for name in self._calls() if name in ABOUT_MISSINGNESS and name != "fillna"]
        return len(asks) == sum(isinstance(node, ast.Name) for node in ast.walk(self.tree))

    @property
    def learns(self) -> bool:
        """Whether it may take constants from the data, as `qcut(x, 4)` or `x.mean()` does."""
        called = (name.removeprefix("np.") for name in self._calls())
        return self.uses_callers_code or any(n in LEARNERS or n in SUMMARIES for n in called)

    def constants_beside(self, column: str) -> set[Any]:
        """The values that it compares with that column, or passes to a function of it alone."""
        found = set()
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Compare | ast.Call):
                parts = list(ast.iter_child_nodes(node))
                owners = [p.value if isinstance(p, ast.Attribute) else p for p in parts]
                if any(isinstance(part, ast.Name) and part.id == column for part in owners):
                    found |= {
                        value for part in parts if not _columns(part) for value in _values(part)
                    }
        return found

    def requires(self, name: str) -> bool:
        """Whether the condition is sure not to hold where that column is missing."""
        return any(
            name in part.columns
            and not part.asks_missingness
            and (
                len(part.columns) == 1
                or not any(isinstance(n, ast.BoolOp) for n in ast.walk(part.tree))
            )
            for part in self.conjuncts()
        )

    def allows_missing(self, name: str) -> bool:
        """Whether every part that uses the column is like `x.isna() | ...`."""
        parts = [part.tree for part in self.conjuncts() if name in part.columns]
        return all(
            isinstance(part, ast.BoolOp) and f"{quote(name)}.isna()" in map(_as_text, part.values)
            for part in parts
        )

    def substitute(self, definitions: Mapping[str, "Expression"]) -> "Expression":
        """The expression with some of its columns written out in terms of others."""

        class Substitution(ast.NodeTransformer):
            def visit_Name(self, node: ast.Name) -> ast.AST:
                return _copied(definitions[node.id].tree) if node.id in definitions else node

        if definitions.keys().isdisjoint(self.columns):
            return self
        return replace(self, tree=Substitution().visit(_copied(self.tree)))

    def conjuncts(self) -> list["Expression"]:
        """The parts that `&` joins at the top level."""
        if not (isinstance(self.tree, ast.BoolOp) and isinstance(self.tree.op, ast.And)):
            return [self]
        parts = (Expression(_as_text(node), node) for node in self.tree.values)
        return [conjunct for part in parts for conjunct in part.conjuncts()]

    def learn(self, columns: Mapping[str, Column], weights: Floats) -> "Expression":
        """The expression with its cut points, knots and means fixed at those of some rows."""
        with self._errors():
            learner = Learner(Evaluator(self.text, columns, may_match_nothing=True), weights)
            return replace(self, tree=learner.visit(_copied(self.tree)))

    def evaluate(self, columns: Mapping[str, Column], **options: bool) -> Column:
        """The value in each row: missing wherever it depends on a missing value.

        The options are `Evaluator`'s.
        """
        with self._errors():
            found = Evaluator(self.text, columns, **options).value(self.tree)
        if not isinstance(found, Column):
            raise SvymiError(f"{self.text!r} must have a value in each row, and gives one for all.")
        return found if self.is_column else replace(found, name=self.text)

    def holds(self, columns: Mapping[str, Column], **options: bool) -> Floats:
        """A condition as 1, 0 or NaN (unknown) in each row."""
        found = self.evaluate(columns, **{"may_match_nothing": True} | options)
        try:
            return truth(found)
        except SvymiError as error:
            raise SvymiError(
                f"{self.text!r} must be true or false in each row.",
                "Compare the column with a value.",
            ) from error

    def _constants(self) -> Iterator[Any]:
        return (node.value for node in ast.walk(self.tree) if isinstance(node, ast.Constant))

    def _calls(self) -> Iterator[str]:
        return (function_name(node) for node in ast.walk(self.tree) if isinstance(node, ast.Call))

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            with np.errstate(all="ignore"):
                yield
        except (TypeError, ValueError, AttributeError, LookupError, ArithmeticError) as error:
            raise SvymiError(f"Cannot evaluate {self.text!r}. {error}") from error


def quote(name: str) -> str:
    """A column's name as it is written in an expression or a formula."""
    if name.isidentifier() and name.isascii() and not keyword.iskeyword(name):
        return name
    return f"Q({name!r})" if "`" in name else f"`{name}`"


def _columns(tree: ast.AST) -> tuple[str, ...]:
    if isinstance(tree, ast.Name):
        return (tree.id,)
    return tuple(dict.fromkeys(n for part in ast.iter_child_nodes(tree) for n in _columns(part)))


def _values(tree: ast.AST) -> Iterator[Any]:
    match tree:
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() as value)):
            yield -value
        case ast.Constant(str() | int() | float() as value):
            yield value
        case _:
            for part in ast.iter_child_nodes(tree):
                yield from _values(part)


def _copied(tree: ast.expr) -> ast.expr:
    """A tree to change. The caller's objects in it are shared, since they may not be copied."""
    shared = {id(n.value): n.value for n in ast.walk(tree) if isinstance(n, ast.Constant)}
    return copy.deepcopy(tree, shared)


def _as_text(tree: ast.expr) -> str:
    quoted = _copied(tree)
    for node in ast.walk(quoted):
        if isinstance(node, ast.Name):
            node.id = quote(node.id)
    return ast.unparse(quoted)
