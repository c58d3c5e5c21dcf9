"""Estimates and their design-based covariance for one domain of one imputation."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from svymi.arrays import Floats
from svymi.design.contract import Domain, Estimate, Limits, Sample, simple_random_variance
from svymi.design.replicate_totals import FunctionOfTotals
from svymi.engine.progress import SILENT, Progress
from svymi.errors import SvymiError
from svymi.estimators.contract import Estimator
from svymi.estimators.newton import notes_at

NO_REPLICATE = "no standard error: the estimate is undefined when some PSU or replicate is left out"


@dataclass(frozen=True)
class DomainEstimates:
    """One domain of one imputation.

    Attributes:
        terms: The labels, if the estimator gave them with its estimates.
        simple_variance: The variances under simple random sampling, for design effects.
        deviations: The design's parts of the error, which give the covariances between domains.
        uses_weights: False if the variance came from calling the estimator with other weights, and
            none of those calls showed that it looks at them.
    """

    domain: Domain
    values: Floats
    covariance: Floats
    simple_variance: Floats
    deviations: Floats | None = None
    terms: Sequence[Hashable] | None = None
    notes: Mapping[int, str] = field(default_factory=dict)
    facts: Mapping[str, Floats] = field(default_factory=dict)
    limits: Sequence[Limits] = ()
    uses_weights: bool = True

    @property
    def variances(self) -> Floats:
        if self.domain.in_one_psu:
            return np.nan * self.values
        return np.where(np.isnan(self.values), np.nan, self.covariance.diagonal())

    def part(self, start: int, size: int) -> "DomainEstimates":
        """Some consecutive estimates."""
        span = slice(start, start + size)
        return DomainEstimates(
            self.domain,
            self.values[span],
            self.covariance[span, span],
            self.simple_variance[span],
            None if self.deviations is None else self.deviations[:, span],
            notes={at - start: note for at, note in self.notes.items() if 0 <= at - start < size},
            facts={name: values[span] for name, values in self.facts.items()},
        )


# From an estimator, the design, a domain and the estimator's arrays for the domain's rows.
Solver: TypeAlias = Callable[[Estimator, Sample, Domain, Sequence[Any]], DomainEstimates]


def solve(
    estimator: Estimator,
    sample: Sample,
    domain: Domain,
    arrays: Sequence[Any],
    progress: Progress = SILENT,
) -> DomainEstimates:
    """The estimates, and their covariance from the design unless the estimator gives its own."""
    estimate = estimator.estimate(*arrays, weights=domain.weights)
    estimate = _checked(estimate, estimator, len(domain.rows))
    simple = np.full(len(estimate.values), np.nan)
    covariance, deviations, uses_weights = estimate.covariance, None, True
    if covariance is None:
        # A design of the user's own need not say how often it will call the estimator.
        expected = getattr(domain, "refits", np.inf)
        refits = Refits(estimator, arrays, estimate.values, estimate.terms, progress, expected)
        deviations = domain.deviations(refits.counting(estimate), refits)
        covariance = domain.covariance(deviations)
        uses_weights = estimate.influence is not None or refits.moved_by_weights

    reason = NO_REPLICATE
    limits: Sequence[Limits] = ()
    if deviations is not None and estimate.influence is not None:
        simple = simple_random_variance(estimate.influence, domain.weights)
        # Influence values of NaN mean no standard error, even where replicates would give one.
        factors = np.where(np.isnan(simple) & (len(domain.rows) > 1), np.nan, 1)
        if estimate.invert is not None:
            reason = estimator.traits.zero_variance_note or reason
            proxy_errors = np.sqrt(covariance.diagonal())
            errors, limits = estimate.invert(proxy_errors, domain.df)
            factors = errors / np.where(proxy_errors > 0, proxy_errors, 1)
        if (factors != 1).any():
            deviations, simple = deviations * factors, simple * factors**2
            covariance = covariance * np.outer(factors, factors)

    notes = notes_at(np.isnan(covariance.diagonal()), reason) | {**estimate.notes}
    return DomainEstimates(
        domain,
        estimate.values,
        covariance,
        simple,
        deviations,
        estimate.terms,
        notes,
        estimate.facts,
        limits,
        uses_weights,
    )


def joint_covariance(sample: Sample, parts: Sequence[DomainEstimates]) -> Floats:
    """The covariance of several domains' estimates, with zeros for those that have none."""
    deviations = [np.nan_to_num(part.deviations) for part in parts if part.deviations is not None]
    return sample.joint_covariance([part.domain for part in parts], deviations)


def values_only(
    estimator: Estimator, sample: Sample, domain: Domain, arrays: Sequence[Any]
) -> DomainEstimates:
    """For a bootstrap, which needs no variance of its own resamples."""
    estimate = estimator.estimate(*arrays, weights=domain.weights)
    size = len(estimate.values)
    return DomainEstimates(
        domain, estimate.values, np.zeros((size, size)), np.zeros(size), terms=estimate.terms
    )


@dataclass(eq=False)
class Refits:
    """An estimator under other weights, as a design asks for it.

    Attributes:
        values: The estimates under the sampling weights.
        terms: Their labels, whose order every refit keeps.
        expected: The number of sets of weights that `progress` stands for.
        moved_by_weights: Some weights that dropped no row have changed the estimates.
    """

    estimator: Estimator
    arrays: Sequence[Any]
    values: Floats
    terms: Sequence[Hashable] | None
    progress: Progress = SILENT
    expected: float = np.inf
    done: int = 0
    moved_by_weights: bool = False

    def __call__(self, weights: Floats) -> Estimate:
        if not weights.any():
            return Estimate(np.nan * self.values)
        found = self.estimator.estimate(*self.arrays, weights=weights)
        if found.terms != self.terms:
            found = Estimate(pd.Series(found.values, found.terms).reindex(self.terms).to_numpy())
        if not self.moved_by_weights and weights.all():
            self.moved_by_weights = bool(np.any(np.abs(found.values - self.values) > 0))
        self._count(1)
        return found

    def counting(self, estimate: Estimate) -> Estimate:
        """The estimate, whose shortcut for replicate weights shows its progress, if it is slow."""
        shortcut = estimate.replicate
        if shortcut is None or isinstance(shortcut, FunctionOfTotals):
            return estimate

        def replicate(weight_sets: Floats) -> Floats:
            results = shortcut(weight_sets)
            self.moved_by_weights = True
            self._count(np.count_nonzero(~np.isnan(results).all(axis=1)))
            return results

        return replace(estimate, replicate=replicate)

    def _count(self, sets: int | np.integer) -> None:
        self.done += int(sets)
        self.progress.reach(self.done / self.expected)


def _checked(estimate: Estimate, estimator: Estimator, rows: int) -> Estimate:
    """A user's estimator may give one number and a flat array of influence values."""
    name = type(estimator).__name__
    if not isinstance(estimate, Estimate):
        raise SvymiError(
            f"{name}.estimate must return a svymi.Estimate; got a {type(estimate).__name__}."
        )
    values = np.atleast_1d(np.asarray(estimate.values, dtype=float))
    influence: Any = estimate.influence
    if np.ndim(influence) == 1:
        influence = np.asarray(influence)[:, None]
    if values.ndim > 1 or (influence is not None and influence.shape != (rows, len(values))):
        raise SvymiError(
            f"{name}.estimate must give k values and influence values of shape ({rows}, k); got "
            f"{values.shape} and {np.shape(influence)}."
        )
    unchanged = values is estimate.values and influence is estimate.influence
    return estimate if unchanged else replace(estimate, values=values, influence=influence)
