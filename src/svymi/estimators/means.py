"""Means, proportions and totals. In the formulas, `values` has a column for each quantity."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from svymi.arrays import Floats
from svymi.data.coding import Factor
from svymi.data.expressions import Expression
from svymi.data.rows import AnalysedRows, CompletedRows
from svymi.design.contract import Estimate
from svymi.design.replicate_totals import FunctionOfTotals
from svymi.errors import SvymiError, listing
from svymi.estimators.contract import Estimator, Traits
from svymi.estimators.outcomes import as_numbers, level_indicators, tabulated
from svymi.pooling.intervals import BINOMIAL_VARIANCE

Standard: TypeAlias = Mapping[str, Mapping[Any, float]]


def total(values: Floats, weights: Floats) -> Estimate:
    """Σ wy, whose influence values are y itself."""
    return Estimate(weights @ values, values, replicate=FunctionOfTotals(lambda: values.T))


def mean(values: Floats, weights: Floats) -> Estimate:
    """Σ wy / Σ w, with influence (y − ȳ) / Σ w. The mean of indicators is a proportion."""
    population = weights.sum()
    # Measured from the first row, a constant has exactly its value and no variance.
    influence = values - values[0]
    shift = weights @ influence / population
    influence -= shift
    influence /= population
    return Estimate(values[0] + shift, influence, replicate=replicated_ratios(values))


def standardized_mean(
    values: Floats, groups: Floats, weights: Floats, *, shares: Floats
) -> Estimate:
    """Σ sₖȳₖ: the means of the groups 0, 1, ..., weighted by their shares of a standard."""
    members = [np.flatnonzero(groups == group) for group in np.flatnonzero(shares)]
    if any(weights[rows].sum() == 0 for rows in members):
        return Estimate.absent(values.shape, "a group of the standard population has no rows here")
    parts = [mean(values[rows], weights[rows]) for rows in members]
    used, influence = shares[shares > 0], np.zeros(values.shape)
    for share, rows, part in zip(used, members, parts, strict=True):
        influence[rows] = share * part.influence

    def replicate(sets: Floats) -> Floats:
        means = [replicated_ratios(values[rows]).of_rows(sets, rows) for rows in members]
        return np.tensordot(used, means, 1)

    means, sizes = np.array([part.values for part in parts]), np.array(list(map(len, members)))
    # What the variance of proportions would be in a simple random sample of each group.
    facts = {BINOMIAL_VARIANCE: (used**2 / sizes) @ (means * (1 - means))}
    return Estimate(used @ means, influence, facts=facts, replicate=replicate)


def replicated_ratios(numerators: Floats, denominator: Floats | None = None) -> FunctionOfTotals:
    """Σ wy / Σ wx under other weights. By default x is 1, which gives means."""

    def summed() -> list[Floats]:
        last = np.ones(len(numerators)) if denominator is None else denominator
        return [*numerators.T, last]

    def finish(totals: Floats) -> Floats:
        return totals[:-1] / np.where(totals[-1] == 0, np.nan, totals[-1])

    return FunctionOfTotals(summed, finish)


@dataclass(frozen=True, eq=False)
class _OfOneVariable(Estimator):
    """Once bound, `factor` has the levels of a category, each of which gets an estimate."""

    variable: Expression
    factor: Factor = None  # type: ignore[assignment]

    @property
    def columns(self) -> tuple[str, ...]:
        return self.variable.columns

    @property
    def terms(self) -> list[Any]:
        return list(self.factor.labels or ()) if self.by_level else [self.factor.name]

    @property
    def by_level(self) -> bool:
        return self.factor.labels is not None

    @property
    def shown(self) -> tuple[str, ...]:
        plain = self.variable.is_column or self.variable.is_category
        return self.columns if self.by_level and plain else ()

    @property
    def declared(self) -> Traits:
        return Traits(outcome=self.variable)

    def bind(self, rows: AnalysedRows) -> Estimator:
        return replace(self, factor=tabulated(self.variable, rows))

    def arrays(self, rows: CompletedRows) -> tuple[Floats]:
        if self.by_level:
            return (level_indicators(self.factor, rows),)
        return (as_numbers(self.factor, rows)[:, None],)


class Mean(_OfOneVariable):
    """The mean of a number, where True counts as 1."""

    by_level = False

    @property
    def traits(self) -> Traits:
        return Traits(
            f"Mean of {self.factor.name}", is_mean=True, columnwise=True, outcome=self.variable
        )

    def bind(self, rows: AnalysedRows) -> Estimator:
        return replace(self, factor=Factor.learn(self.variable, rows))

    def estimate(self, values: Floats, weights: Floats) -> Estimate:
        return mean(values, weights)


class Proportion(_OfOneVariable):
    """The share of each level."""

    @property
    def traits(self) -> Traits:
        title = f"Proportions of {self.factor.name}"
        return Traits(
            title,
            "proportion",
            percent=True,
            is_mean=True,
            columnwise=True,
            shown=self.shown,
            outcome=self.variable,
        )

    def bind(self, rows: AnalysedRows) -> Estimator:
        return replace(self, factor=tabulated(self.variable, rows, as_category=True))

    def estimate(self, values: Floats, weights: Floats) -> Estimate:
        return mean(values, weights)


class MeanOrProportion(_OfOneVariable):
    """Whichever of the two suits the variable."""

    def bind(self, rows: AnalysedRows) -> Estimator:
        factor = tabulated(self.variable, rows)
        return (Mean if factor.labels is None else Proportion)(self.variable, factor)


class Total(_OfOneVariable):
    """The total of a number, or the population count of each level."""

    @property
    def traits(self) -> Traits:
        interval = "count" if self.by_level else "t"
        return Traits(
            f"Total of {self.factor.name}",
            interval,
            0,
            columnwise=True,
            shown=self.shown,
            outcome=self.variable,
        )

    def estimate(self, values: Floats, weights: Floats) -> Estimate:
        found = total(values, weights)
        return replace(found, facts={"n": values.sum(axis=0)}) if self.by_level else found


class MeanWithSD(Mean):
    """With the population's variance, scaled by n/(n − 1), among its facts."""

    def estimate(self, values: Floats, weights: Floats) -> Estimate:
        found, n = mean(values, weights), len(weights)
        variance = weights @ np.square(values - found.values) / weights.sum() * n / max(n - 1, 1)
        return replace(found, facts={"variance": variance})


class ProportionWithCount(Proportion):
    """With each level's unweighted number of rows among its facts."""

    def estimate(self, values: Floats, weights: Floats) -> Estimate:
        return replace(mean(values, weights), facts={"count": values.sum(axis=0)})


@dataclass(frozen=True, eq=False)
class Count(Estimator):
    """The size of a domain. Once bound, it knows the `population` and `n` of all the domains."""

    population: float = np.nan
    n: int = 0
    columns, terms = (), ("count",)

    @property
    def traits(self) -> Traits:
        return Traits("Population count", "count", 0)

    def bind(self, rows: AnalysedRows) -> Estimator:
        weights = next(rows.each(()), rows.none).weights
        return Count(weights.sum(), len(weights))

    def estimate(self, weights: Floats) -> Estimate:
        found = total(np.ones((len(weights), 1)), weights)
        rest = np.where(len(weights) < self.n, self.population - found.values, 0)
        return replace(found, facts={"srs_variance": found.values * rest / max(self.n - 1, 1)})


@dataclass(frozen=True, eq=False)
class Standardized(Estimator):
    """A mean or proportions, had the groups of one column their shares of a standard population."""

    crude: Any
    group: str
    shares: Mapping[Any, float]
    groups: Factor = None  # type: ignore[assignment]

    @classmethod
    def of(cls, crude: Estimator, standard: Standard | None) -> Estimator:
        if standard is None:
            return crude
        try:
            ((group, given),) = standard.items()
            shares = {level: float(share) for level, share in given.items()}
        except (AttributeError, TypeError, ValueError) as error:
            raise SvymiError(
                "standardize takes one column and its shares: {'age_group': {'20-39': 0.4, ...}}."
            ) from error
        if min(shares.values(), default=-1) < 0 or not 0 < sum(shares.values()) < np.inf:
            raise SvymiError(
                "The shares of standardize must be counts or shares, none negative; got "
                f"{listing(shares.values())}."
            )
        return cls(crude, group, shares)

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.crude.columns, self.group)

    @property
    def terms(self) -> list[Any]:
        return self.crude.terms

    @property
    def traits(self) -> Traits:
        crude = self.crude.traits
        title, shown = f"{crude.title}, standardised for {self.group}", (*crude.shown, self.group)
        return replace(crude, title=title, is_mean=False, columnwise=False, shown=shown)

    @property
    def declared(self) -> Traits:
        return replace(self.crude.declared, groups=[Expression.of_column(self.group)])

    def bind(self, rows: AnalysedRows) -> Estimator:
        groups = Factor.learn(Expression.of_column(self.group), rows, as_category=True)
        groups = replace(groups, listed=False).within(rows)
        if absent := [label for label in groups.labels or () if label not in self.shares]:
            raise SvymiError(
                f"standardize has no share for {listing(absent)} of {self.group!r}; it names "
                f"{listing(self.shares)}. Give each a share, or leave its rows out with where=."
            )
        # Levels that no row has keep their share, which leaves the estimates undefined.
        return replace(
            self, crude=self.crude.bind(rows), groups=replace(groups, labels=list(self.shares))
        )

    def arrays(self, rows: CompletedRows) -> tuple[Floats, ...]:
        return *self.crude.arrays(rows), self.groups.values(rows)

    def estimate(self, values: Floats, groups: Floats, weights: Floats) -> Estimate:
        shares = np.array(list(self.shares.values()))
        return standardized_mean(values, groups, weights, shares=shares / shares.sum())
