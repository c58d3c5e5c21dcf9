"""What an analysis asks of the imputation model: its substantive model, in the frame's columns."""

import ast
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from svymi.data.completed import CompletedData
from svymi.data.expressions import Expression
from svymi.data.formulas import Formula
from svymi.data.frames import Names, require_columns
from svymi.data.survival import SurvivalOutcome
from svymi.engine.written_out import WrittenOut
from svymi.estimators.contract import Estimator
from svymi.imputation.models.outline import has_few_values
from svymi.imputation.specification import Grouping, Specification, as_groups

# Conditions that would cross into more groups than this make one group together.
MOST_GROUPS_OF_CONDITIONS = 24


@dataclass(frozen=True, eq=False)
class SubstantiveModel:
    """One or more analyses of the same groups. Derived variables are written out in their sources.

    Attributes:
        formulas: Each outcome with its terms, crossed with the groups.
        groups: The factors that make the domains.
        derived: The derived variables that the analyses named.
    """

    formulas: tuple[Formula, ...]
    groups: Grouping
    derived: frozenset[str]

    @classmethod
    def of(
        cls,
        data: CompletedData,
        estimators: Sequence[Estimator],
        by: Names,
        conditions: Sequence[Expression] = (),
        margins: Sequence[str] = (),
        descriptive: bool = False,
        with_optional: bool = True,
    ) -> "SubstantiveModel":
        """Gather it from the estimators, their domains and the `margins` of any calibration.

        If `descriptive`, no outcome guides the groups' draws. Without `with_optional`, the columns
        that an estimator may not use are no outcomes.
        """
        groups = [*as_groups(by, data.names, "by"), *_as_groups(data, conditions)]
        formulas = []
        for estimator in estimators:
            require_columns(estimator.columns, data.names)
            traits = estimator.declared
            compared = [
                as_groups(each.columns, data.names, "by")[0] if each.is_column else each
                for each in traits.groups
            ]
            # An offset, say, is a predictor too.
            others = [*estimator.columns, *margins] if traits.outcome else margins
            for formula in _formulas(estimator, with_optional):
                if not (descriptive or traits.optional):
                    formula = formula.crossed([*groups, *compared])
                absent = [(Expression.of_column(n),) for n in others if n not in formula.columns]
                formulas.append(formula.with_terms([*formula.terms, *absent]))
        written_out = WrittenOut(data)
        named = {name for formula in formulas for name in formula.columns}
        named |= {name for group in groups for name in group.columns}
        return cls(
            tuple(map(written_out.formula, formulas)),
            tuple({group.source: written_out.factor(group) for group in groups}.values()),
            frozenset(named & written_out.definitions.keys()),
        )

    @property
    def columns(self) -> list[str]:
        parts: list[Formula | Expression] = [*self.formulas, *self.groups]
        return list(dict.fromkeys(name for each in parts for name in each.columns))

    @property
    def factors(self) -> list[Expression]:
        """The groups and the formulas' factors, and the outcomes but a survival time."""
        outcomes = (f.outcome for f in self.formulas if not SurvivalOutcome.of(f.outcome))
        return [*self.groups, *outcomes, *(each for f in self.formulas for each in f.factors)]

    @property
    def identity(self) -> Hashable:
        """Equal for two models only if they are written alike and call the same functions."""
        return (
            tuple(formula.source for formula in self.formulas),
            tuple(group.source for group in self.groups),
            tuple(function for factor in self.factors for function in factor.callers_functions),
        )

    def added_to(self, specification: Specification) -> Specification:
        return specification.planning(self.formulas, [self.groups])


def is_grouping(data: CompletedData, name: str) -> bool:
    """Whether a column has labels, or so few numbers that the imputer takes them as labels."""
    variable = data.variable(name)
    values = variable.observed()[data.counted]
    return not variable.column.is_numeric or has_few_values(values[~np.isnan(values)])


def may_have_gaps(estimator: Estimator) -> tuple[str, ...]:
    """The columns that it may not use, or whose gaps it fills, as `x.fillna(0)` does."""
    traits = estimator.declared
    parts = [*filter(None, [traits.outcome]), *traits.groups]
    parts += traits.model.factors if traits.model else ()
    named = {name for part in parts for name in part.columns}
    needed = {name for part in parts for name in part.needed_columns}
    return (*traits.optional, *sorted(named - needed))


def _formulas(estimator: Estimator, with_optional: bool) -> Iterator[Formula]:
    """Its model, or else the mean of each column that it describes."""
    traits = estimator.declared
    if traits.model:
        yield traits.model
        return
    names = (n for n in estimator.columns if with_optional or n not in traits.optional)
    for outcome in [traits.outcome] if traits.outcome else map(Expression.of_column, names):
        yield Formula(f"{outcome.text} ~ 1", outcome, (), True)


def _as_groups(data: CompletedData, conditions: Sequence[Expression]) -> list[Expression]:
    """A condition on one category stands for all its groups, so that `where` agrees with `by`."""
    groups, sizes = [], []
    for condition in conditions:
        names = condition.columns
        if len(names) == 1 and is_grouping(data, names[0]):
            groups.append(as_groups(names, data.names, "where")[0])
            sizes.append(len(data.table_levels(names[0])))
        else:
            groups.append(condition)
            sizes.append(2)
    if math.prod(sizes) <= MOST_GROUPS_OF_CONDITIONS:
        return groups
    if len(conditions) == 1:
        return [*conditions]
    text = " & ".join(f"({condition.text})" for condition in conditions)
    return [Expression(text, ast.BoolOp(ast.And(), [each.tree for each in conditions]))]
