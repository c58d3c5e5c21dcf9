"""Rules that tie columns together: `equals`, and bounds that are expressions."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Protocol

import numpy as np

from svymi.arrays import Floats, Ints, Mask
from svymi.data.columns import Column, as_decimals
from svymi.data.expressions import Expression, quote
from svymi.data.operators import numbers
from svymi.errors import SvymiError, listing
from svymi.imputation.encoders import Values
from svymi.imputation.groups import WEIGHT
from svymi.imputation.specification import Specification

# An observed value may differ from its formula by this share of its SD, for rounded inputs.
ROUNDING_ALLOWANCE = 0.2


@dataclass(frozen=True, eq=False)
class Computation:
    """An expression, ready for the arrays of a chain."""

    expression: Expression
    kinds: Mapping[str, Column]

    @classmethod
    def of(cls, text: str, columns: Mapping[str, Column]) -> "Computation":
        expression = Expression.parse(text, list(columns), borrow=False)
        if expression.learns:
            expression = expression.learn(columns, columns[WEIGHT].values)
        return cls(expression, {name: columns[name].take(slice(0)) for name in expression.columns})

    @property
    def columns(self) -> tuple[str, ...]:
        return self.expression.columns

    def value(self, values: Values) -> Column:
        return self.expression.evaluate(self._columns(values))

    def truth(self, values: Values) -> Floats:
        return self.expression.holds(self._columns(values))

    def _columns(self, values: Values) -> dict[str, Column]:
        return {name: kind.with_values(values[name]) for name, kind in self.kinds.items()}


class Constraint(Protocol):
    """What the draws of some columns must keep to."""

    @property
    def text(self) -> str: ...

    @property
    def columns(self) -> Sequence[str]: ...

    def allows(self, values: Values, rows: Ints) -> Mask:
        """`values` holds the `columns` in just these rows."""


@dataclass(frozen=True, eq=False)
class Bound:
    condition: Computation

    @property
    def text(self) -> str:
        return self.condition.expression.text

    @property
    def columns(self) -> tuple[str, ...]:
        return self.condition.columns

    def allows(self, values: Values, rows: Ints) -> Mask:
        return self.condition.truth(values) != 0


class Equation:
    """A column that is computed from others.

    Where it is observed and an input is not, the last such input is solved for if both are numbers.
    """

    def __init__(self, column: Column, formula: Computation, columns: Mapping[str, Column]) -> None:
        self.column, self.formula = column, formula
        self.text, self.columns = f"{column.name} = {formula.expression.text}", formula.columns
        self._tolerance = 0.0
        if column.is_numeric:
            steps = np.diff(np.unique(column.values[~np.isnan(column.values)]))
            rounded = steps.min() / 2 if len(steps) > 2 else 0
            self._tolerance = max(
                ROUNDING_ALLOWANCE
                * np.sqrt(
                    np.nanvar(
                        np.append(column.values, 0)
                        if np.isnan(column.values).all()
                        else column.values
                    )
                ),
                rounded,
            )
        self.unknown = np.full(len(column.values), "", dtype=object)
        self._ranges: dict[str, tuple[float, float]] = {}
        rows = np.arange(len(column.values))
        wrong = ~self.allows({name: columns[name].values for name in self.columns}, rows)
        if wrong.any():
            raise SvymiError(
                f"Column {column.name!r} differs from {formula.expression.text!r} in "
                f"{wrong.sum():,} row(s) where all are observed.",
                "Check the formula and its units, or make the column missing in those rows.",
            )

    def solve_for(self, order: Sequence[str], columns: Mapping[str, Column]) -> None:
        """Choose in each row the input that is drawn last."""
        for name in (name for name in order if name in self.columns):
            values, solvable = (
                columns[name].values,
                self.column.is_numeric and columns[name].is_numeric,
            )
            self.unknown[np.isnan(values) & ~np.isnan(self.column.values)] = (
                name if solvable else ""
            )
            low, high = float(np.nanmin(values)), float(np.nanmax(values))
            self._ranges[name] = (low / 10 if low >= 0 else 2 * low - high), 2 * high - low

    def compute(self, values: Values) -> Floats:
        found, column = self.formula.value(values), self.column
        if not column.is_numeric:
            found = found if found.labels else Column.of_truth("", found.values)
            if absent := [label for label in found.labels if label not in column.labels]:
                raise SvymiError(
                    f"{self.text!r} gives {listing(absent)}, which {column.name!r} does not have."
                )
            return found.recode([column.labels.index(label) for label in found.labels])
        computed = np.where(np.isinf(numbers(found)), np.nan, numbers(found))
        return (
            computed.round()
            if column.integer
            else as_decimals(computed)
            if column.single
            else computed
        )

    def allows(self, values: Values, rows: Ints) -> Mask:
        allowed = ~(np.abs(self._gap(values, rows)) > self._tolerance)
        for name, ends in self._ranges.items():
            solved = self.unknown[rows] == name
            low, high = (self._gap({**values, name: np.full(len(rows), end)}, rows) for end in ends)
            allowed[solved] = ~(low * high > 0)[solved]
        return allowed

    def solve(self, name: str, values: Values, rows: Ints) -> Floats:
        """The input's value that makes the equation hold, by bisection."""
        low, high = (np.full(len(rows), end) for end in self._ranges[name])
        at_low = np.sign(self._gap({**values, name: low}, rows))
        for _ in range(50):
            middle = (low + high) / 2
            same = np.sign(self._gap({**values, name: middle}, rows)) == at_low
            low, high = (
                np.where(same & (at_low != 0), middle, low),
                np.where(same & (at_low != 0), high, middle),
            )
        root = np.where(np.abs(high - high.round()) < 1e-9, high.round(), high)
        return root.round() if self.formula.kinds[name].integer else root

    def _gap(self, values: Values, rows: Ints) -> Floats:
        exact = (
            numbers(self.formula.value(values)) if self.column.is_numeric else self.compute(values)
        )
        return exact - self.column.values[rows]


def read_equations(
    specification: Specification, columns: Mapping[str, Column]
) -> dict[str, Equation]:
    """Those that others are computed from come first."""
    formulas = {
        n: Computation.of(rule.equals, columns)
        for n, rule in specification.rules.items()
        if rule.equals
    }
    try:
        order = list(
            TopologicalSorter({name: f.columns for name, f in formulas.items()}).static_order()
        )
    except CycleError as error:
        raise SvymiError(
            f"The `equals` rules of {listing(dict.fromkeys(error.args[1]))} depend on each other."
        ) from error
    equations: dict[str, Equation] = {}
    for name in filter(formulas.__contains__, order):
        expression = formulas[name].expression.substitute(
            {n: e.formula.expression for n, e in equations.items()}
        )
        kinds = {source: columns[source].take(slice(0)) for source in expression.columns}
        equations[name] = Equation(columns[name], Computation(expression, kinds), columns)
    return equations


def read_bounds(specification: Specification, columns: Mapping[str, Column]) -> Iterator[Bound]:
    """Check the observed values against all bounds, and give those that a model cannot keep
    alone.
    """
    for name, rule in specification.rules.items():
        if rule.bounds is None:
            continue
        if not columns[name].is_numeric:
            raise SvymiError(f"bounds are for numbers, but {name!r} holds categories.")
        for sign, limit in zip((">=", "<="), rule.bounds, strict=True):
            bound = Bound(Computation.of(f"{quote(name)} {sign} ({limit})", columns))
            outside = bound.condition.truth({n: columns[n].values for n in bound.columns}) == 0
            if outside.any():
                raise SvymiError(
                    f"Column {name!r} has observed values outside its bounds {rule.bounds}: "
                    f"{listing(np.unique(columns[name].values[outside]))}.",
                    "Correct them, make them missing, or widen the bounds.",
                )
            if isinstance(limit, str) or rule.equals or not isinstance(rule.method, str | None):
                yield bound
