"""An estimator and its domains, ready to run on any imputation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import numpy as np

from svymi.arrays import Floats, Ints
from svymi.data.frames import Names
from svymi.data.rows import AnalysedRows
from svymi.engine.domains import Domains
from svymi.engine.sample import ImputedSample
from svymi.engine.substantive import may_have_gaps
from svymi.errors import SvymiError
from svymi.estimators.contract import Estimator


@dataclass(frozen=True, eq=False)
class Analysis:
    """`estimator` is bound to the rows of all the domains, and `by_domain` to each one's."""

    estimator: Estimator
    by_domain: Sequence[Estimator]
    domains: Domains

    @classmethod
    def of(
        cls, sample: ImputedSample, estimator: Estimator, by: Names, where: str | None
    ) -> "Analysis":
        domains = Domains.of(sample.counted_rows, estimator.columns, by, where)
        domains = replace(domains, optional=may_have_gaps(estimator))
        bound = estimator.bind(analysed_rows(sample, domains))
        if not domains.by or type(bound).within is Estimator.within:
            return cls(bound, [bound] * len(domains.labels), domains)
        by_domain = [
            bound.within(rows) if any(True for _ in rows.each(())) else bound
            for rows in _rows_by_domain(sample, domains)
        ]
        return cls(bound, by_domain, domains)

    def has_cells_of(self, other: "Analysis") -> bool:
        """The two have the same domains, and the same terms in each."""
        return self.domains.labels == other.domains.labels and all(
            list(own.terms) == list(theirs.terms)
            for own, theirs in zip(self.by_domain, other.by_domain, strict=True)
        )

    def on(self, sample: ImputedSample) -> "Analysis":
        """The same analysis, with the same levels and knots, of other imputations or rows."""
        return replace(self, domains=replace(self.domains, data=sample.data))


def require_estimator(estimator: Estimator) -> None:
    if Estimator not in type(estimator).__mro__:
        raise SvymiError(
            f"An estimator is an instance of a subclass of svymi.Estimator; got {estimator!r}."
        )
    if isinstance(estimator.columns, str):
        raise SvymiError(f"An estimator's columns are a list, as in [{estimator.columns!r}].")


def analysed_rows(sample: ImputedSample, domains: Domains) -> AnalysedRows:
    """The rows that lie in any of the domains."""
    vary = domains.vary or sample.weights_vary

    def select(imputation: int) -> tuple[Ints, Floats]:
        weights = sample.sample(imputation).weights
        rows = np.flatnonzero(domains.members(imputation, weights))
        return rows, weights[rows]

    return AnalysedRows(sample.data, select if vary else cache(select), vary)


def _rows_by_domain(sample: ImputedSample, domains: Domains) -> Iterator[AnalysedRows]:
    @cache
    def partition(imputation: int) -> list[tuple[Ints, Floats]]:
        weights = sample.sample(imputation).weights
        return [(rows, weights[rows]) for rows in domains.partition(imputation, weights)]

    def select(place: int, imputation: int) -> tuple[Ints, Floats]:
        return partition(imputation)[place]

    vary = domains.vary or sample.weights_vary
    for place in range(len(domains.labels)):
        yield AnalysedRows(sample.data, partial(select, place), vary)
