"""Reading a patsy formula: which columns and which of the caller's names each factor uses."""

import ast
import builtins
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np
import patsy
import patsy.builtins
from patsy.parse_formula import parse_formula

from svymi.data.caller import caller_variables
from svymi.data.expressions import loosen_connectives
from svymi.data.frames import require_columns
from svymi.errors import SvymiError

FUNCTIONS: dict[str, Any] = {
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
    **{name: getattr(np, name) for name in ("abs", "exp", "log", "log10", "log1p", "sqrt")},
    "np": np,
}
R_HABITS = {
    r"\b(as\.)?factor\(": "write C(x) for factor(x)",
    r"\brelevel\(": "write C(x, Treatment('level')) for relevel",
    r"\b(poly|ns)\(": "write x + I(x**2) for poly, and cr(x, df=3, constraints='center') for ns",
    r"\^": "write I(x**2) for a power, and (a + b)**2 for all pairs",
    r"\bifelse\(": "write np.where for ifelse",
    r"[~+]\s*\.\s*($|[-+])": "list the predictors, since '.' is not supported",
    r"\(\s*1\s*\|": "leave out random effects, since the design accounts for clusters",
    r"\boffset\(": "impute with that column in the model, then call survey.glm(..., offset=)",
}
QUOTED = re.compile(r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|`([^`]*)`""")


def alias(column: str) -> str:
    """A Python name for a column, so that its real name is never evaluated."""
    return "_column_" + column.encode().hex()


@dataclass(frozen=True)
class Factor:
    """One factor of a formula, such as `age` or `np.log(income)`.

    Attributes:
        code: The factor with each column replaced by its alias.
        compared: Each column and constant that == or != joins.
        borrowed: The caller's functions and constants that the code names.
    """

    label: str
    code: str
    columns: tuple[str, ...]
    compared: tuple[tuple[str, Any], ...] = ()
    borrowed: Mapping[str, Any] = field(default_factory=dict, compare=False)

    @property
    def is_column(self) -> bool:
        return self.code == alias(self.columns[0])

    @property
    def is_category(self) -> bool:
        """Whether this is `C(column)`, with or without options."""
        return re.match(rf"C\({alias(self.columns[0])}[,)]", self.code) is not None


@dataclass(frozen=True)
class Formula:
    text: str
    outcome: Factor
    terms: tuple[tuple[Factor, ...], ...]
    intercept: bool

    @classmethod
    def parse(cls, text: str, known: Collection[str], borrow: bool = True) -> "Formula":
        """Without `borrow`, names that are not columns are not looked up."""
        description = _describe(text, known)
        outcomes = [factor for term in description.lhs_termlist for factor in term.factors]
        if len(outcomes) != 1:
            raise SvymiError(
                f"The formula {text!r} needs exactly one outcome on the left of '~'. "
                "Write 'y ~ 1' for a mean or proportions."
            )
        if not description.rhs_termlist:
            raise SvymiError(f"The formula {text!r} has nothing to estimate. Write 'y ~ 1'.")
        terms = tuple(
            tuple(_read_factor(factor.code, known, borrow) for factor in term.factors)
            for term in description.rhs_termlist
        )
        outcome = _read_factor(outcomes[0].code, known, borrow)
        return cls(text, outcome, tuple(term for term in terms if term), () in terms)

    @property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(dict.fromkeys(factor for term in self.terms for factor in term))

    @property
    def predictors(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for factor in self.factors for name in factor.columns))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.outcome.columns + self.predictors))

    def crossed(self, factors: Sequence[str]) -> str:
        """The text of this model with every term allowed to differ by some more factors."""
        terms = " + ".join(":".join(factor.label for factor in term) for term in self.terms)
        return f"{self.outcome.label} ~ " + " * ".join([f"({terms})"] * bool(terms) + [*factors])


def _read_factor(code: str, known: Collection[str], borrow: bool) -> Factor:
    """Find the columns in a factor's code."""
    try:
        tree = ast.parse(loosen_connectives(code).strip(), mode="eval")
    except SyntaxError as error:
        raise SvymiError(
            f"Cannot read {code!r} in the formula. Join terms with +, and put `backticks` "
            "around a name with spaces or punctuation."
        ) from error
    finder = _ColumnFinder(known, borrow)
    rewritten = ast.unparse(finder.visit(tree))
    if not finder.columns:
        require_columns([*finder.borrowed, code], known)
    columns = tuple(dict.fromkeys(finder.columns))
    return Factor(code, rewritten, columns, tuple(finder.compared), finder.borrowed)


def is_inert(text: str, known: Collection[str]) -> bool:
    """Whether a formula names only columns, patsy's transforms and NumPy's ufuncs."""
    description = _describe(text, known)
    terms = (*description.lhs_termlist, *description.rhs_termlist)
    plain = (ast.Call, ast.keyword, ast.Constant, ast.List, ast.Tuple, ast.BinOp, ast.UnaryOp)
    plain_parts = (ast.Expression, ast.Compare, ast.operator, ast.unaryop, ast.cmpop, ast.Load)

    def allowed(node: ast.AST) -> bool:
        match node:
            case ast.Attribute(value=ast.Name(id="np"), attr=name):
                return isinstance(getattr(np, name, None), np.ufunc)
            case ast.Call(func=ast.Name(id=name)):
                return name in FUNCTIONS
            case ast.Name(id=name):
                return name in known or name in FUNCTIONS
        return isinstance(node, plain + plain_parts)

    trees = (ast.parse(factor.code, mode="eval") for term in terms for factor in term.factors)
    return all(allowed(node) for tree in trees for node in ast.walk(tree))


def _describe(text: str, known: Collection[str]) -> patsy.ModelDesc:
    if not isinstance(text, str):
        raise SvymiError(
            f"A formula is text, such as 'bmi ~ age + sex'; got a {type(text).__name__}. "
            "The order of the arguments is fit(formula, data, design)."
        )
    unquoted = QUOTED.sub("x", text)
    for habit, remedy in R_HABITS.items():
        if re.search(habit, unquoted):
            raise SvymiError(f"The formula {text!r} uses R's syntax: {remedy}.")
    source = QUOTED.sub(lambda token: token[1] or f"Q({token[2]!r})", text)
    try:
        _refuse_bare_powers(parse_formula(source), text)
        return patsy.ModelDesc.from_formula(source)
    except patsy.PatsyError as error:
        raise SvymiError(f"Cannot read the formula {text!r}: {error.message}.") from error


def _refuse_bare_powers(node: Any, text: str) -> None:
    # patsy reads x**2 as x crossed with itself, and drops the square without a word.
    if node.type == "**" and node.args[0].type == "PYTHON_EXPR":
        raise SvymiError(f"In the formula {text!r}, write I(x**2) for a power: x**2 means x alone.")
    for argument in node.args:
        _refuse_bare_powers(argument, text)


class _ColumnFinder(ast.NodeTransformer):
    def __init__(self, known: Collection[str], borrow: bool) -> None:
        self.known, self.borrow = known, borrow
        self.columns: list[str] = []
        self.compared: list[tuple[str, Any]] = []
        self.borrowed: dict[str, Any] = {}

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.AST:
        join = ast.BitAnd() if isinstance(node.op, ast.And) else ast.BitOr()
        return reduce(
            lambda left, right: ast.BinOp(left, join, right), map(self.visit, node.values)
        )

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.op, ast.Add | ast.Sub):
            # NumPy's sum of two booleans is their "or", and a count is meant.
            node.left = ast.BinOp(ast.Constant(1), ast.Mult(), node.left)
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Compare(ast.Name(id=name), [ast.Eq() | ast.NotEq()], [ast.Constant(value)]):
                self.compared += [
                    (column, value) for column in self.columns if alias(column) == name
                ]
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                return self._column(name)
            case ast.Call(func=ast.Name(id=name)):
                # What is called is a function, even if a column has its name.
                self._borrow(name)
            case _:
                node.func = self.visit(node.func)
        node.args = [self.visit(argument) for argument in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        dotted = ast.unparse(node)
        return self._column(dotted) if dotted in self.known else self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id in self.known:
            return self._column(node.id)
        self._borrow(node.id)
        return node

    def _column(self, name: str) -> ast.Name:
        require_columns([name], self.known)
        self.columns.append(name)
        return ast.Name(alias(name))

    def _borrow(self, name: str) -> None:
        if not self.borrow or name in FUNCTIONS or hasattr(builtins, name):
            return
        variables = caller_variables()
        # A Series or a long array is data, which outside the frame would not be aligned.
        value = variables.get(name)
        if name not in variables or hasattr(value, "iloc") or getattr(value, "shape", ()) > (50,):
            require_columns([name], self.known)
        self.borrowed[name] = value
