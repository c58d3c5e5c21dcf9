"""From the text of an expression to a tree in which every name is a column."""

import ast
import builtins
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from svymi.data.caller import caller_variables
from svymi.data.frames import require_columns
from svymi.data.functions import CONSTANTS, FUNCTIONS, METHODS, through_pandas
from svymi.data.learners import LEARNERS
from svymi.errors import SvymiError

TOKEN = re.compile(r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|`([^`]*)`|@(\w+)|([&|])""")
# A longer array of the caller's is data, which outside the frame would not be aligned with it.
LONGEST_CONSTANT = 50


@dataclass(frozen=True)
class Function:
    """A function of the language, or with `code`, one from the caller's script.

    Attributes:
        origin: The id of the caller's object, which tells two functions of one name apart.
    """

    name: str
    code: Callable[..., Any] | None = field(default=None, compare=False)
    origin: int = 0

    def __repr__(self) -> str:
        return self.name


def quote_names(text: str) -> str:
    """Python for text with `backticks` and @variables."""

    def rewritten(token: re.Match[str]) -> str:
        if token[3] is not None:
            if token[3] not in (variables := caller_variables()):
                raise SvymiError(f"{text!r} uses @{token[3]}, but there is no such variable.")
            return f"({_literal(variables[token[3]])})"
        return token[0] if token[2] is None else f"Q({token[2]!r})"

    return TOKEN.sub(rewritten, text)


def read_tree(text: str, known: Collection[str], borrow: bool) -> ast.expr:
    """With `borrow`, names that are neither columns nor the language's are the caller's."""
    # As in pandas' eval and in R, & and | bind more loosely than a comparison.
    python = TOKEN.sub(lambda t: {"&": " and ", "|": " or "}.get(t[0], t[0]), quote_names(text))
    try:
        tree = ast.parse(" ".join(python.splitlines()).strip(), mode="eval").body
    except (SyntaxError, RecursionError) as error:
        raise SvymiError(
            f"Cannot read {text!r}. Write ==, &, |, ~, 'in [...]' and x.isna() as in pandas' eval, "
            "and put `backticks` around a name with spaces or punctuation."
        ) from error
    resolved: ast.expr = _Resolver(text, known, borrow).visit(tree)
    return resolved


def constant(value: Any) -> ast.Constant:
    return ast.Constant(value)


def method_of(node: ast.expr) -> tuple[ast.expr, str] | None:
    """The owner and the name of `x.isna` or `x.str.contains`."""
    match node:
        case ast.Attribute(ast.Attribute(owner, "str" | "cat" as accessor), name):
            return owner, f"{accessor}.{name}"
        case ast.Attribute(owner, name):
            return owner, name
    return None


def unsupported(part: str, text: str) -> SvymiError:
    functions = sorted(n for n in FUNCTIONS | LEARNERS if n.islower() and "." not in n)
    return SvymiError(
        f"{part!r} is not supported in {text!r}. You can use + - * / ** (for powers), comparisons, "
        f"& | ~, the functions {', '.join(functions)}, and methods such as isna, notna, isin, "
        "between, fillna, clip and round."
    )


class _Resolver(ast.NodeTransformer):
    """Leaves columns as names, and makes constants of functions and of the caller's variables."""

    def __init__(self, text: str, known: Collection[str], borrow: bool) -> None:
        self.text, self.known, self.borrow = text, known, borrow
        self.calls = 0

    def visit_Call(self, node: ast.Call) -> ast.AST:
        match node:
            case ast.Call(ast.Name("Q"), [ast.Constant(str(name))]):
                require_columns([name], self.known)
                return ast.Name(name)
        self.calls += 1
        # What is called is a function, even if a column has its name.
        function = self._function(node.func)
        arguments = list(map(self.visit, node.args))
        keywords = list(map(self.visit, node.keywords))
        self.calls -= 1
        return ast.Call(function, arguments, keywords)

    def visit_Name(self, node: ast.Name | ast.Attribute) -> ast.AST:
        name = ast.unparse(node)
        if name in self.known:
            return ast.Name(name)
        if name in CONSTANTS:
            return constant(CONSTANTS[name])
        if name in FUNCTIONS:
            return constant(Function(name))
        if isinstance(node, ast.Attribute) and not self._is_callers(name):
            return ast.Call(self._function(node), [], [])
        # Outside a call, or if it is a column but for its case, a bare name is a slip.
        slip = not self.calls or name.casefold() in map(str.casefold, self.known)
        if slip or not self._is_callers(name):
            require_columns([name], self.known)
        value = self._callers(name)
        if hasattr(value, "iloc") or getattr(value, "shape", ()) > (LONGEST_CONSTANT,):
            require_columns([name], self.known)
        try:
            return self.visit(ast.parse(_literal(value), mode="eval").body)
        except (SvymiError, SyntaxError):
            return constant(Function(name, value, id(value)))

    visit_Attribute = visit_Name

    def _function(self, node: ast.expr) -> ast.expr:
        name = ast.unparse(node)
        if name in FUNCTIONS or name in LEARNERS:
            return constant(Function(name))
        if (
            isinstance(node, ast.Name) or name.split(".")[0] not in self.known
        ) and self._is_callers(name):
            code = self._callers(name)
            return constant(Function(name, partial(through_pandas, code), id(code)))
        method = method_of(node)
        if method is None or method[1] not in METHODS:
            raise unsupported(name, self.text)
        return ast.Attribute(self.visit(method[0]), method[1])

    def _is_callers(self, name: str) -> bool:
        root, *rest = parts = name.split(".")
        return (
            self.borrow
            and all(map(str.isidentifier, parts))
            and (root in caller_variables() or (root == "np" and bool(rest)))
            and not (root in self.known and rest)
            and caller_variables().get(root, np) is not getattr(builtins, root, None)
        )

    def _callers(self, name: str) -> Any:
        root, *rest = name.split(".")
        found = caller_variables().get(root, np)
        for part in rest:
            if not hasattr(found, part):
                raise unsupported(name, self.text)
            found = getattr(found, part)
        return found


def _literal(value: Any) -> str:
    """A number, a label or a collection of them, written out so that it can be saved."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(k)}: {_literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple | set | range | np.ndarray) or hasattr(value, "to_list"):
        return "[" + ", ".join(map(_literal, value)) + "]"
    plain = value.item() if isinstance(value, np.generic) else value
    if not isinstance(plain, str | int | float | None):
        raise SvymiError(f"A variable in an expression holds numbers or labels; got {value!r}.")
    return repr(plain)
