"""The terms that make an imputation model agree with the design and the planned analyses."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import chain, combinations

import numpy as np

from svymi.data.columns import Column
from svymi.data.expressions import Expression
from svymi.data.formulas import Factor, Formula
from svymi.errors import SvymiError, listing
from svymi.imputation.encoders import (
    GROUP_WEIGHT,
    WEIGHT,
    Bend,
    Condition,
    Encoder,
    GroupWeight,
    Indicators,
    Linear,
    NormalScore,
    Propensity,
    Skipped,
    Transformed,
    WeightScore,
)
from svymi.imputation.features import Features
from svymi.imputation.models.choice import look_normal, looks_coded
from svymi.imputation.specification import Specification


def declared_categories(specification: Specification) -> set[str]:
    """Columns that are used as groups, whatever their dtype."""
    formulas = (*specification.analyses, *specification.formulas.values())
    factors = [factor for f in formulas for factor in (f.outcome, *f.factors)]
    return {
        *(name for grouping in specification.domains for name in grouping),
        *(factor.columns[0] for factor in factors if factor.is_category),
        *(name for name, rule in specification.rules.items() if rule.method == "categorical"),
    }


def condition(text: str, columns: Mapping[str, Column]) -> Condition:
    expression = Expression.parse(text, list(columns))
    return Condition(expression, {name: columns[name] for name in expression.columns})


class Terms:
    """Builds each encoder once, so that a product made twice is recognised."""

    def __init__(self, specification: Specification, columns: Mapping[str, Column]) -> None:
        self._specification, self._columns = specification, columns
        categories = declared_categories(specification)
        self.group_weights = [name for name in columns if name.startswith(GROUP_WEIGHT)]
        self.main = {
            name: _main_effect(column, name in categories, specification.rule(name).method)
            for name, column in columns.items()
            if name not in self.group_weights
        }
        self.scores = {
            name: NormalScore.of(columns[name])
            for name in specification.columns
            if isinstance(self.main[name], Linear) and _is_skewed(columns[name])
        }
        self._weight = [self.main[WEIGHT]] if np.ptp(columns[WEIGHT].values) else []
        self._propensity = Propensity()
        self._weight_curve = [(WeightScore.of(columns[WEIGHT]),)] if self._weight else []
        self._conditions = [condition(text, columns) for text in specification.conditions]
        self._transformed: dict[Factor, Transformed] = {}

    def products(self) -> Iterator[tuple[Encoder, ...]]:
        specification = self._specification
        yield from ((self.main[name],) for name in specification.columns)
        yield from ((score,) for score in self.scores.values())
        yield from ((Skipped((name,)),) for name, rule in specification.rules.items() if rule.when)
        yield from _with_margins(self._weight)
        yield from ((GroupWeight((name,)),) for name in self.group_weights)
        yield from self._of_means()
        for formula in specification.analyses:
            for name in formula.columns:
                yield from _with_margins([self.main[name], *self._weight])
            yield from self._of_regression(formula)
        for formula in specification.formulas.values():
            yield from self.products_of(formula)

    def propensity_terms(self, name: str) -> list[tuple[Encoder, ...]]:
        """What a column's model gains along with a propensity score.

        A regression's terms go to its outcome alone. In a small sample they would flatten the
        slope of an incomplete covariate.
        """
        crossed = chain(self._of_means(), *map(self._of_regression, self._regressions_on(name)))
        return [*((self._propensity, *product) for product in crossed), *self._weight_curve]

    def bends(self) -> Iterator[tuple[Encoder, ...]]:
        """A curve for each number that has three values or more."""
        for name in self._specification.columns:
            column = self._columns[name]
            if isinstance(self.main[name], Linear):
                observed = column.values[~np.isnan(column.values)]
                if ((observed.min() < observed) & (observed < observed.max())).any():
                    yield (Bend.of(column),)

    def uncrossed(self, name: str, features: Features) -> set[str]:
        """The weight, and the predictors that a planned estimate of this column needs crossed."""
        present = {block.encoders for block in features.blocks}
        return {WEIGHT} | {
            other
            for other in self._specification.columns
            if any(other not in formula.columns for formula in self._regressions_on(name))
            or any(frozenset({self.main[other], *p}) not in present for p in self._of_means())
        }

    def products_of(self, formula: Formula) -> Iterator[tuple[Encoder, ...]]:
        for term in formula.terms:
            yield from _with_margins([self._encoder(factor) for factor in term])

    def _of_means(self) -> Iterator[tuple[Encoder, ...]]:
        """The products that span the weights of the planned means, overall and in each domain.

        Rubin's variance is right for an estimate whose weights are among the predictors (Kim).
        """
        for grouping in (*self._specification.domains, ()):
            groups = (self.main[name] for name in grouping)
            yield from _with_margins([*groups, *self._conditions, *self._weight])

    def _regressions_on(self, outcome: str) -> list[Formula]:
        analyses = self._specification.analyses
        return [f for f in analyses if f.predictors and outcome in f.outcome.columns]

    def _of_regression(self, formula: Formula) -> Iterator[tuple[Encoder, ...]]:
        for term in formula.terms:
            yield from _with_margins([*map(self._encoder, term), *self._conditions])

    def _encoder(self, factor: Factor) -> Encoder:
        if factor.is_column or factor.is_category:
            return self.main[factor.columns[0]]
        if factor not in self._transformed:
            self._transformed[factor] = Transformed(
                factor, {name: self._columns[name] for name in factor.columns}
            )
        return self._transformed[factor]


def informing_outcomes(
    analyses: Sequence[Formula], incomplete: set[str], skewed: set[str]
) -> dict[str, tuple[str, ...]]:
    """For each column that needs it, the outcomes whose likelihood weights its draws.

    A linear model of a covariate given the outcome contradicts an outcome model with its square or
    its interactions, and a model on the normal-score scale contradicts a linear effect. Such a
    covariate is drawn from p(x | others) p(outcomes | x, others) instead (Bartlett et al. 2015),
    with each outcome conditional on the outcomes before it.
    """
    curved = {
        f: (_nonlinear_columns(f) | skewed & set(f.predictors)) & incomplete for f in analyses
    }
    involved = [formula for formula in analyses if curved[formula]]
    outcomes = {name: None for formula in involved for name in formula.outcome.columns}
    order: TopologicalSorter[str] = TopologicalSorter({name: [] for name in outcomes})
    for formula in involved:
        for name in formula.outcome.columns:
            order.add(name, *(p for p in formula.predictors if p in outcomes and p != name))
    try:
        ordered = tuple(order.static_order())
    except CycleError as error:
        raise SvymiError(
            f"The analyses make {listing(dict.fromkeys(error.args[1]))} outcomes of each other, "
            "which no one imputation model can agree with. Impute for each of them separately."
        ) from error
    covariates = {name: ordered for formula in involved for name in sorted(curved[formula])}
    return covariates | {name: ordered[place + 1 :] for place, name in enumerate(ordered)}


def _nonlinear_columns(formula: Formula) -> set[str]:
    return {
        name
        for term in formula.terms
        for factor in term
        if len(term) > 1 or not (factor.is_column or factor.is_category)
        for name in factor.columns
    }


def _main_effect(column: Column, is_category: bool, method: str | None) -> Encoder:
    observed = column.values[~np.isnan(column.values)]
    coded = (
        column.name != WEIGHT and method != "normal" and looks_coded(observed, np.unique(observed))
    )
    return (
        Indicators.of(column)
        if is_category or coded or not column.is_numeric
        else Linear.of(column)
    )


def _is_skewed(column: Column) -> bool:
    return not look_normal(column.values[~np.isnan(column.values)])


def _with_margins(encoders: Iterable[Encoder]) -> Iterator[tuple[Encoder, ...]]:
    """A product and all its lower-order products, which centring would otherwise distort."""
    distinct = list(dict.fromkeys(encoders))
    for size in range(1, len(distinct) + 1):
        yield from combinations(distinct, size)
