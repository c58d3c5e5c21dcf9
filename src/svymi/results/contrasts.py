"""Differences, ratios, rates and tests from a result's estimates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from svymi.arrays import Floats
from svymi.engine.collect import MODEL_TERM
from svymi.engine.run import Estimates
from svymi.errors import SvymiError, listing, suggestion
from svymi.estimators.categorical import THRESHOLDS
from svymi.estimators.contract import Traits
from svymi.pooling.intervals import RATIO_SCALE
from svymi.pooling.joint import FTest, as_row
from svymi.pooling.variances import Pooled
from svymi.reporting.frame import blank_facts
from svymi.reporting.hypotheses import read_contrasts
from svymi.results.base import ResultBase

if TYPE_CHECKING:
    from svymi.results.result import PooledResult


class Contrasts(ResultBase):
    def t_test(self, r_matrix: Any) -> "PooledResult":
        """Linear contrasts, with the covariance between the estimates.

        Args:
            r_matrix: Weights by label, `{label: weight}`, or a list of these. statsmodels' forms
                serve too: a matrix R, a pair (R, q), or text such as `"age = 0.1"`.

        Returns:
            A result with a row for each contrast.

        Raises:
            SvymiError: If a label is not one of the result's.

        Examples:
            >>> import svymi
            >>> means = svymi.simulated.survey().mean("bmi", by="sex")
            >>> list(means.t_test({"male": 1, "female": -1}).params.index)
            ['male - female']
        """
        weights, constants, names = read_contrasts(r_matrix, self.estimates.facts.index)
        pooled = self.estimates.pooled.combine(weights, -constants)
        return self._derived(
            pooled, names, "Contrasts", ratio_name=self.estimates.traits.ratio_name
        )

    def delta_method(self, function: Callable[[pd.Series], Any]) -> "PooledResult":
        """A non-linear function of the estimates, linearised at their pooled values.

        Args:
            function: From `params` to a number, or to a dict or Series of numbers.

        Returns:
            A result with a row for each number.

        Raises:
            SvymiError: If the function is not finite at the estimates.

        Examples:
            >>> import svymi
            >>> model = svymi.simulated.survey().glm("bmi ~ age + I(age**2)")
            >>> peak = model.delta_method(
            ...     lambda b: {"age at peak": -b["age"] / (2 * b["I(age ** 2)"])}
            ... )
        """

        def at(values: Floats) -> pd.Series:
            return pd.Series(function(self._series(values)), dtype=float)

        pooled = self.estimates.pooled
        return self._derived(
            pooled.linearise(lambda values: at(values).to_numpy()),
            list(at(pooled.estimate).index),
            "Delta method",
        )

    def ratios(self, reference: Any) -> "PooledResult":
        """Each estimate over a reference group's: risk ratios from margins, or ratios of means.

        Args:
            reference: One of the margins' values, or one of the groups of `by`. Where there are
                several such columns, the other columns' values are held the same.

        Returns:
            A result whose intervals and p-values come from the log scale.

        Raises:
            SvymiError: If no group has that label, or an estimate is negative.

        Examples:
            >>> import svymi
            >>> risks = svymi.simulated.survey().margins("diabetes ~ sex + age", "sex", "binomial")
            >>> list(risks.ratios("female").params.index)
            ['male']
        """
        pooled, index = self.estimates.pooled, self.estimates.facts.index
        tops, bottoms = _pairs_with_reference(index, reference)
        if (pooled.estimate < 0).any():
            raise SvymiError(
                "Some estimates are negative, so their ratios have no logarithm.",
                "Use t_test for differences.",
            )
        positive = np.where(pooled.estimate > 0, pooled.estimate, np.nan)
        ratios, rows = positive[tops] / positive[bottoms], np.arange(len(tops))
        # The gradient of a / b is (1 / b, −a / b²). A ratio with a zero in it is NaN.
        gradient = np.zeros((len(tops), len(index)))
        gradient[rows, tops] = np.nan_to_num(1 / positive[bottoms], nan=1)
        gradient[rows, bottoms] = np.nan_to_num(-ratios / positive[bottoms], nan=1)
        return self._derived(
            pooled.combine(gradient, ratios),
            index[tops],
            f"Ratios to {reference}",
            interval=RATIO_SCALE,
        )

    def per(
        self, population: float | Mapping[Any, float] | pd.Series, scale: float = 100
    ) -> "PooledResult":
        """Counts or totals as rates. The population is taken as known, as a census figure is.

        Args:
            population: One number, or one for each domain or each estimate, by its label.
            scale: The rates are per this many of the population.

        Returns:
            A result that keeps the counts' NCHS reliability flags.

        Raises:
            SvymiError: If the result is not of `count` or `total`, or a label has no population.

        Examples:
            >>> import svymi
            >>> visits = svymi.simulated.survey().total("visits", by="sex")
            >>> visits.per({"female": 1.2e6, "male": 1.1e6}).to_table().title
            'Total of visits, by sex, per 100'
        """
        estimates, traits = self.estimates, self.estimates.traits
        if traits.on_empty_domain != 0:
            raise SvymiError(
                "per turns counts and totals into rates, and this result is of neither."
            )
        populations = _populations(estimates.facts.index, population)
        if not all(isinstance(x, Real) and 0 < float(x) < np.inf for x in (*populations, scale)):
            raise SvymiError("Each population, and the scale, must be a positive number.")
        title = f"{traits.title}, per {scale:,.10g}"
        rates = replace(
            estimates,
            pooled=estimates.pooled.combine(np.diag(scale / np.array(populations, dtype=float))),
            facts=estimates.facts.drop(columns="se_he", errors="ignore"),
            traits=replace(traits, title=title, on_empty_domain=np.nan),
        )
        return self._with(rates)

    def wald_test(self, r_matrix: Any) -> FTest:
        """The joint test that some contrasts are all zero.

        Args:
            r_matrix: The contrasts, as for `t_test`.

        Returns:
            The F statistic, its degrees of freedom and its p-value.

        Raises:
            SvymiError: If there are more contrasts than the design has degrees of freedom.

        Examples:
            >>> import svymi
            >>> model = svymi.simulated.survey().glm("bmi ~ age + visits")
            >>> model.wald_test("age = 0, visits = 0").df_num
            2
        """
        weights, constants, _ = read_contrasts(r_matrix, self.estimates.facts.index)
        return self.estimates.pooled.combine(weights, -constants).test_zero()

    def wald_test_terms(self) -> pd.DataFrame:
        """A joint test of each term of a regression, in each domain.

        Returns:
            A row for each term, with `statistic`, `df_num`, `df_denom`, `p_value` and `note`.

        Raises:
            SvymiError: If the result is of no regression.

        Examples:
            >>> import svymi
            >>> list(svymi.simulated.survey().glm("bmi ~ education").wald_test_terms().index)
            ['Intercept', 'education']
        """
        facts, pooled = self.estimates.facts, self.estimates.pooled
        if MODEL_TERM not in facts:
            raise SvymiError(
                "wald_test_terms is for regressions.", "To compare domains, use wald_test."
            )
        places: dict[Any, list[int]] = {}
        for place, (label, term) in enumerate(facts[MODEL_TERM].items()):
            if pd.notna(term) and term != THRESHOLDS:
                key = (*label[:-1], term) if facts.index.nlevels > 1 else term
                places.setdefault(key, []).append(place)
        tests = [as_row(partial(pooled.test_some, own)) for own in places.values()]
        return pd.DataFrame(tests, index=pd.Index(list(places)).set_names(facts.index.names))

    def _derived(
        self, pooled: Pooled, labels: Sequence[Any] | pd.Index, kind: str, **traits: Any
    ) -> "PooledResult":
        own = self.estimates.traits
        if not isinstance(labels, pd.Index):
            labels = pd.Index(labels, name="term", tupleize_cols=False)
        declared = Traits(
            f"{kind}: {own.title}", tests_zero=True, scope=own.scope, method=own.method, **traits
        )
        found = Estimates(pooled, blank_facts(labels), declared, self.estimates.notes)
        undefined = np.isnan(pooled.variance + pooled.estimate)
        return self._with(found.with_note(undefined, "it uses an estimate with no standard error"))

    def _with(self, estimates: Estimates) -> "PooledResult":
        from svymi.results.result import PooledResult

        return PooledResult(estimates, self.survey)


def _parts(label: Any) -> tuple[Any, ...]:
    """A label's values for the columns of `by`, then those of its term."""
    if not isinstance(label, tuple):
        return (label,)
    return tuple(part for each in label for part in _parts(each))


def _pairs_with_reference(index: pd.Index, reference: Any) -> tuple[list[int], list[int]]:
    """The position of each other estimate, and of the reference's that goes with it."""
    labels, wanted = [_parts(label) for label in index], _parts(reference)
    own = _span_of(labels, wanted, reference)
    places = {label: place for place, label in enumerate(labels)}
    tops, bottoms = [], []
    for label, place in places.items():
        base = (*label[: own.start], *wanted, *label[own.stop :])
        if base != label and base in places:
            tops.append(place)
            bottoms.append(places[base])
    return tops, bottoms


def _span_of(labels: Sequence[tuple[Any, ...]], wanted: tuple[Any, ...], reference: Any) -> slice:
    """Which parts of the labels take the reference's values, and others besides."""
    spans = []
    for start in range(len(labels[0])):
        span = slice(start, start + len(wanted))
        values = {label[span] for label in labels}
        if wanted in values and len(values) > 1:
            spans.append(span)
    if len(spans) == 1:
        return spans[0]
    known = dict.fromkeys(part for label in labels for part in label)
    found = f"No group has the label {reference!r}; there are {listing(known, 12)}."
    if spans:
        found = f"{reference!r} labels more than one kind of group here."
    raise SvymiError(
        found + ("" if spans else suggestion(reference, known)),
        "delta_method gives any ratio that you write out.",
    )


def _populations(index: pd.Index, population: Any) -> list[Any]:
    """One for each estimate, looked up by its whole label, by its domain, or by its term."""
    if not isinstance(population, Mapping | pd.Series):
        return [population] * len(index)
    known = dict(population.items())
    ways = (
        [index] if index.nlevels == 1 else [index, index.droplevel(-1), index.get_level_values(-1)]
    )
    ways = [keys for keys in ways if all(key in known for key in keys)]
    # Codes such as 1 and 2 may label both the domains and the terms.
    ways = [keys for keys in ways if set(keys) == known.keys()] or ways
    if len(ways) != 1:
        found = "could be of the domains or of the levels" if ways else "do not cover the estimates"
        raise SvymiError(
            f"The populations of {listing(known)} {found}.",
            f"Give one for each of {listing(index)}.",
        )
    return [known[key] for key in ways[0]]
