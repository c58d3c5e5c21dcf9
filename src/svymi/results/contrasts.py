"""Differences, ratios, rates and tests from a result's estimates."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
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
        """Each estimate over that of a reference group: risk ratios from margins, or ratios of
        means.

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
        ratios, gradient = positive[tops] / positive[bottoms], np.zeros((len(tops), len(index)))
        gradient[np.arange(len(tops)), tops] = np.nan_to_num(1 / positive[bottoms], nan=1)
        gradient[np.arange(len(tops)), bottoms] = np.nan_to_num(-ratios / positive[bottoms], nan=1)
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
        factors = scale / np.array(
            [_population_of(label, population) for label in estimates.facts.index], dtype=float
        )
        if not ((factors > 0) & (factors < np.inf)).all():
            raise SvymiError("Each population, and the scale, must be a positive number.")
        traits = replace(traits, title=f"{traits.title}, per {scale:,g}", on_empty_domain=np.nan)
        facts = estimates.facts.drop(columns="se_he", errors="ignore")
        return self._with(
            replace(
                estimates,
                pooled=estimates.pooled.combine(np.diag(factors)),
                facts=facts,
                traits=traits,
            )
        )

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
            >>> svymi.simulated.survey().glm("bmi ~ age + visits").wald_test(
            ...     "age = 0, visits = 0"
            ... ).df_num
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
                places.setdefault(
                    (*label[:-1], term) if facts.index.nlevels > 1 else term, []
                ).append(place)
        tests = [as_row(partial(pooled.test_some, own)) for own in places.values()]
        return pd.DataFrame(tests, index=pd.Index(list(places)).set_names(facts.index.names))

    def _derived(
        self, pooled: Pooled, labels: Sequence[Any] | pd.Index, kind: str, **traits: Any
    ) -> "PooledResult":
        own = self.estimates.traits
        facts = blank_facts(
            labels
            if isinstance(labels, pd.Index)
            else pd.Index(labels, name="term", tupleize_cols=False)
        )
        declared = Traits(
            f"{kind}: {own.title}", tests_zero=True, scope=own.scope, method=own.method, **traits
        )
        found = Estimates(pooled, facts, declared, self.estimates.notes)
        return self._with(
            found.with_note(
                np.isnan(pooled.variance + pooled.estimate),
                "it uses an estimate with no standard error",
            )
        )

    def _with(self, estimates: Estimates) -> "PooledResult":
        from svymi.results.result import PooledResult

        return PooledResult(estimates, self.survey)


def _parts(label: Any) -> tuple[Any, ...]:
    """A label's values for the columns of `by`, then those of its term."""
    return (
        tuple(part for each in label for part in _parts(each))
        if isinstance(label, tuple)
        else (label,)
    )


def _pairs_with_reference(index: pd.Index, reference: Any) -> tuple[list[int], list[int]]:
    """The position of each other estimate, and of the reference's that goes with it."""
    labels, wanted = list(map(_parts, index)), _parts(reference)
    size = len(wanted)
    starts = [
        k for k in range(len(labels[0])) if any(label[k : k + size] == wanted for label in labels)
    ]
    starts = [k for k in starts if len({label[k : k + size] for label in labels}) > 1]
    if len(starts) != 1:
        known = dict.fromkeys(part for label in labels for part in label)
        found = (
            f"{reference!r} labels more than one kind of group here."
            if starts
            else (
                f"No group has the label {reference!r}; there are "
                f"{listing(known, 12)}.{suggestion(reference, known)}"
            )
        )
        raise SvymiError(found, "delta_method gives any ratio that you write out.")
    places, (start,) = {label: place for place, label in enumerate(labels)}, starts
    pairs = [
        (place, places[base])
        for label, place in places.items()
        if (base := (*label[:start], *wanted, *label[start + size :])) != label and base in places
    ]
    return [top for top, _ in pairs], [bottom for _, bottom in pairs]


def _population_of(label: Any, population: Any) -> Any:
    if not isinstance(population, Mapping | pd.Series):
        return population
    parts = label if isinstance(label, tuple) else (label,)
    keys = [label, parts[:-1], *(parts[:1] if len(parts) == 2 else ()), parts[-1]]
    known = dict(population.items())
    if (key := next((key for key in keys if key in known), None)) is None:
        raise SvymiError(
            f"There is no population for {label!r}; there is one for {listing(known)}."
        )
    return known[key]
