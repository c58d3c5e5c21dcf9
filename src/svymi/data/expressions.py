"""Reading an expression in the syntax of `DataFrame.eval`."""

import ast
import copy
import keyword
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from svymi.data.caller import caller_variables
from svymi.data.frames import require_columns
from svymi.data.logic import CONSTANTS, MISSINGNESS_METHODS, Evaluator, as_truth
from svymi.errors import SvymiError

TOKEN = re.compile(r"""("(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')|`([^`]*)`|@(\w+)|([&|])""")
QUOTED_PREFIX = "_quoted_"


@dataclass(frozen=True, eq=False)
class Expression:
    """An expression over columns. It is interpreted, never executed, so a saved one is safe.

    Attributes:
        text: As typed, with each `@variable` replaced by its value.
    """

    text: str
    tree: ast.expr

    @classmethod
    def parse(cls, text: str, known: Collection[str]) -> "Expression":
        if not isinstance(text, str):
            raise SvymiError(
                f'An expression is text, such as "age >= 20"; got a {type(text).__name__}. '
                "Put the values in a column and name it."
            )
        text = TOKEN.sub(_inline_variable, " ".join(text.strip().splitlines()))
        try:
            tree = ast.parse(
                loosen_connectives(TOKEN.sub(_hide_quoted_name, text)).strip(), mode="eval"
            ).body
        except (SyntaxError, RecursionError) as error:
            raise SvymiError(
                f"Cannot read the expression {text!r}. Write ==, &, |, ~, 'in [...]' and x.isna() "
                "as in pandas' eval, and put `backticks` around a name with spaces or dots."
            ) from error
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and node.id.startswith(QUOTED_PREFIX):
                node.id = bytes.fromhex(node.id.removeprefix(QUOTED_PREFIX)).decode()
        expression = cls(text, tree)
        if not expression.columns:
            raise SvymiError(f"The expression {text!r} uses no column.")
        require_columns(expression.columns, known)
        return expression

    @property
    def columns(self) -> tuple[str, ...]:
        nodes = list(ast.walk(self.tree))
        functions = {id(node.func) for node in nodes if isinstance(node, ast.Call)}
        names = (n.id for n in nodes if isinstance(n, ast.Name) and id(n) not in functions)
        return tuple(dict.fromkeys(name for name in names if name not in CONSTANTS))

    @property
    def asks_missingness(self) -> bool:
        """Whether it has a value even where a column is missing, which imputing may change."""
        methods = {node.attr for node in ast.walk(self.tree) if isinstance(node, ast.Attribute)}
        return bool(methods & {*MISSINGNESS_METHODS, "fillna"})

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

    def conjuncts(self) -> list["Expression"]:
        """The parts that `&` joins at the top level."""
        if not (isinstance(self.tree, ast.BoolOp) and isinstance(self.tree.op, ast.And)):
            return [self]
        parts = (Expression(_as_text(node), node) for node in self.tree.values)
        return [conjunct for part in parts for conjunct in part.conjuncts()]

    def evaluate(self, columns: Mapping[str, pd.Series]) -> pd.Series:
        """The value in each row: missing wherever it depends on a missing value."""
        return Evaluator(self.text, columns).run(self.tree)

    def evaluate_condition(self, columns: Mapping[str, pd.Series]) -> pd.Series:
        """The condition in each row as a nullable boolean."""
        return as_truth(self.evaluate(columns), self.text)

    def select(self, columns: Mapping[str, pd.Series], missing_is_false: bool = False) -> pd.Series:
        """As `evaluate_condition`, but `==` may name a label that no row has: an empty domain.

        With `missing_is_false`, a missing value equals nothing, as in plain pandas.
        """
        evaluator = Evaluator(self.text, columns, missing_is_false, may_match_nothing=True)
        return as_truth(evaluator.run(self.tree), self.text)


def quote(name: str) -> str:
    """A column's name as it is written in an expression or a formula."""
    return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"


def loosen_connectives(text: str) -> str:
    """Python in which & and | bind more loosely than a comparison, as in pandas' eval and in R."""
    return TOKEN.sub(lambda token: {"&": " and ", "|": " or "}.get(token[0], token[0]), text)


def _inline_variable(token: re.Match[str]) -> str:
    name = token[3]
    if name is None:
        return token[0]
    variables = caller_variables()
    if name not in variables:
        raise SvymiError(f"The expression uses @{name}, but there is no variable of that name.")
    value = variables[name]
    listed = list(value) if isinstance(value, set) else value
    return f"({np.asarray(listed, dtype=None if np.isscalar(value) else object).tolist()!r})"


def _hide_quoted_name(token: re.Match[str]) -> str:
    return token[0] if token[2] is None else QUOTED_PREFIX + token[2].encode().hex()


def _as_text(tree: ast.expr) -> str:
    quoted = copy.deepcopy(tree)
    for node in ast.walk(quoted):
        if isinstance(node, ast.Name):
            node.id = quote(node.id)
    return ast.unparse(quoted)
