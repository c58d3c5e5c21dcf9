"""What the user knows about one column, and the data cannot tell."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from numbers import Real
from typing import Any

import numpy as np

from svymi.data.expressions import Expression
from svymi.data.frames import Names, as_names, require_columns
from svymi.errors import SvymiError, require_choice

METHODS = ("normal", "ordered", "categorical", "two_part")


@dataclass(frozen=True, repr=False)
class Rule:
    """How to impute one column. Every argument is optional.

    Args:
        when: The question is asked only where this expression holds. It is evaluated again as its
            columns are imputed; elsewhere the cell stays empty.
        bounds: The lowest and highest possible value. Each is a number, an expression such as
            `"cholesterol"`, or None for an open side.
        method: `"normal"`, `"ordered"`, `"categorical"` or `"two_part"` in place of the choice
            that svymi makes from the data; your own `ColumnModel`; or a scikit-learn regressor or
            classifier.
        predictors: The only columns to predict from. The design is always used.
        answers: Values or labels that look like codes for a missing answer, but are real.
        equals: The column is computed from others, as in `"weight / height**2"`.
        shift: The missing values are not missing at random. For a number, they are this many units
            higher than the model says. For a category, `{"Yes": 0.7}` raises the log odds of that
            level by 0.7.

    Raises:
        SvymiError: If an argument is not of the kind described here.

    Examples:
        >>> import svymi
        >>> svymi.Rule(when="smokes == 'Yes'", bounds=(0, None))
        Rule(when="smokes == 'Yes'", bounds=(0.0, inf))
    """

    when: str | None = None
    bounds: tuple[Any, Any] | None = None
    method: Any = None
    predictors: Names = None
    _: KW_ONLY
    answers: Sequence[Any] | None = None
    equals: str | None = None
    shift: float | Mapping[Any, float] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.method, str):
            require_choice("method", self.method, METHODS)
        if self.predictors is not None:
            object.__setattr__(self, "predictors", as_names(self.predictors, "predictors"))
        if self.bounds is not None:
            object.__setattr__(self, "bounds", _read_bounds(self.bounds))
        if self.answers is not None:
            object.__setattr__(self, "answers", as_answers(self.answers))
        amounts = self.shift.values() if isinstance(self.shift, Mapping) else [self.shift or 0]
        if not all(isinstance(amount, Real) and np.isfinite(float(amount)) for amount in amounts):
            raise SvymiError(
                f"shift is a number, or one for each of some levels, as in {{'Yes': 0.7}}; got "
                f"{self.shift!r}."
            )
        if self.equals is not None and (self.method, self.predictors, self.shift) != (None,) * 3:
            raise SvymiError(
                "A column with equals= is computed, so it takes no method, predictors or shift."
            )

    def __repr__(self) -> str:
        given = ((field.name, getattr(self, field.name)) for field in fields(self))
        return (
            f"Rule({', '.join(f'{name}={value!r}' for name, value in given if value is not None)})"
        )

    @property
    def expressions(self) -> list[str]:
        return [
            text for text in (self.when, self.equals, *(self.bounds or ())) if isinstance(text, str)
        ]

    def deciding_columns(self, known: Collection[str]) -> set[str]:
        """Those of `when` and `equals`."""
        return {
            name
            for text in (self.when, self.equals)
            if text
            for name in Expression.parse(text, known, borrow=False).columns
        }

    def vouches_for(self, value: Any) -> bool:
        """Whether it names the value as an answer, or has a bound on that side which admits it."""
        if value in (self.answers or ()):
            return True
        if self.bounds is None or isinstance(value, str):
            return False
        limit = self.bounds[1] if value > 0 else self.bounds[0]
        return isinstance(limit, float) and abs(value) <= abs(limit) < np.inf and value * limit > 0


def as_answers(answers: Any) -> tuple[Any, ...]:
    listed = [answers] if np.isscalar(answers) else list(answers)
    return tuple(each.item() if isinstance(each, np.generic) else each for each in listed)


def read_rules(rules: Mapping[str, Rule] | None, known: Collection[str]) -> dict[str, Rule]:
    """The rules, with the caller's variables written into their expressions."""
    if rules is None:
        return {}
    if not isinstance(rules, Mapping) or not all(isinstance(r, Rule) for r in rules.values()):
        raise SvymiError("rules maps columns to rules, as in {'packs': svymi.Rule(when=...)}.")
    require_columns(rules, known)

    def contained(part: Any) -> Any:
        return self_contained(part, known) if isinstance(part, str) else part

    return {
        name: replace(
            rule,
            when=contained(rule.when),
            equals=contained(rule.equals),
            bounds=rule.bounds and (contained(rule.bounds[0]), contained(rule.bounds[1])),
        )
        for name, rule in rules.items()
    }


def self_contained(text: str, known: Collection[str]) -> str:
    """An expression's text, such that it means the same wherever it is read again."""
    expression = Expression.parse(text, known)
    if expression.uses_callers_code:
        raise SvymiError(
            f"{text!r} calls a function of yours, which cannot be kept with the imputation model.",
            "Compute its value as a column of the frame first.",
        )
    try:
        return Expression.parse(expression.text, known, borrow=False).text
    except SvymiError:
        return expression.source


def _read_bounds(bounds: Any) -> tuple[Any, Any]:
    match bounds:
        case [Real() | str() | None, Real() | str() | None]:
            low, high = (
                bound if isinstance(bound, str) else float(open_side if bound is None else bound)
                for bound, open_side in zip(bounds, (-np.inf, np.inf), strict=True)
            )
            if not (isinstance(low, float) and isinstance(high, float)) or low < high:
                return low, high
    raise SvymiError(
        f"bounds must be (lowest, highest), with None for an open side; got {bounds!r}."
    )
