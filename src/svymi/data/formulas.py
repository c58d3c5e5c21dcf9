"""Reading a patsy formula, whose factors are expressions."""

import ast
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import patsy
from patsy.parse_formula import parse_formula

from svymi.data.expressions import Expression
from svymi.data.syntax import TOKEN, quote_names
from svymi.errors import SvymiError

R_HABITS = {
    r"\b(as\.)?factor\(": "write C(x) for factor(x)",
    r"\brelevel\(": "write C(x, Treatment('level')) for relevel",
    r"\b(poly|ns)\(": "write x + I(x**2) for poly, and rcs(x, 4) for ns",
    r"\^": "write I(x**2) for a power, and (a + b)**2 for all pairs",
    r"\bifelse\(": "write where(condition, a, b) for ifelse",
    r"[~+]\s*\.\s*($|[-+])": "list the predictors, since '.' is not supported",
    r"\(\s*1\s*\|": "leave out random effects, since the design accounts for clusters",
    r"\boffset\(": "call survey.glm(..., offset=)",
    r"[~+]\s*strata\(": "call survey.cox(..., strata=)",
    r"[~+]\s*cluster\(": "leave out cluster(), since the design accounts for clusters",
}
Term: TypeAlias = tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Formula:
    """An outcome, and terms that are each a product of factors."""

    text: str
    outcome: Expression
    terms: tuple[Term, ...]
    intercept: bool

    @classmethod
    def parse(cls, text: str, known: Collection[str], borrow: bool = True) -> "Formula":
        description = _describe(text)
        outcomes = [factor for term in description.lhs_termlist for factor in term.factors]
        if len(outcomes) != 1:
            raise SvymiError(
                f"The formula {text!r} needs exactly one outcome on the left of '~'. "
                "Write 'y ~ 1' for a mean or proportions."
            )
        if not description.rhs_termlist:
            raise SvymiError(f"The formula {text!r} has nothing to estimate. Write 'y ~ 1'.")
        codes = [[factor.code for factor in term.factors] for term in description.rhs_termlist]
        read = {
            code: Expression.parse(code, known, borrow)
            for code in (outcomes[0].code, *(code for term in codes for code in term))
        }
        terms = tuple(tuple(read[code] for code in term) for term in codes)
        return cls(text, read[outcomes[0].code], tuple(filter(None, terms)), () in terms)

    @property
    def factors(self) -> tuple[Expression, ...]:
        return tuple({factor.text: factor for term in self.terms for factor in term}.values())

    @property
    def predictors(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for factor in self.factors for name in factor.columns))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.outcome.columns + self.predictors))

    @property
    def uses_callers_code(self) -> bool:
        return any(factor.uses_callers_code for factor in (self.outcome, *self.factors))

    @property
    def source(self) -> str:
        """Text that means the same without the caller's variables."""
        terms = (":".join(map(_as_factor, term)) for term in self.terms)
        return f"{_as_factor(self.outcome)} ~ " + " + ".join([str(int(self.intercept)), *terms])

    def with_terms(self, terms: Sequence[Term]) -> "Formula":
        distinct = {frozenset(factor.text for factor in term): term for term in reversed(terms)}
        kept = tuple(term for term in terms if any(term is other for other in distinct.values()))
        labels = [":".join(factor.text for factor in term) for term in kept]
        right = " + ".join(labels if self.intercept else ["0", *labels]) or "1"
        return replace(self, text=f"{self.outcome.text} ~ {right}", terms=kept)

    def crossed(self, factors: Sequence[Expression]) -> "Formula":
        """This model with every term allowed to differ by some more factors."""
        terms = list(self.terms)
        for factor in factors:
            others = [term for term in terms if factor.text not in (f.text for f in term)]
            terms += [(factor,), *((*term, factor) for term in others)]
        return self.with_terms(terms)


def _as_factor(expression: Expression) -> str:
    alone = isinstance(expression.tree, ast.Name | ast.Call)
    return expression.source if alone else f"I({expression.source})"


def _describe(text: str) -> patsy.ModelDesc:
    if not isinstance(text, str):
        raise SvymiError(
            f"A formula is text, such as 'bmi ~ age + sex'; got a {type(text).__name__}. "
            "The order of the arguments is fit(formula, data, design)."
        )
    unquoted = TOKEN.sub(lambda token: token[4] or "x", text)
    for habit, remedy in R_HABITS.items():
        if re.search(habit, unquoted):
            raise SvymiError(f"The formula {text!r} uses R's syntax: {remedy}.")
    source = quote_names(text)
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
