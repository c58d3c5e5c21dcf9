"""Estimates and their design-based covariance for one domain of one imputation."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from svymi.arrays import Floats
from svymi.design.contract import Domain, Estimate, Limits, Sample, simple_random_variance
from svymi.errors import SvymiError
from svymi.estimators.contract import Estimator

NO_REPLICATE = "no standard error: the estimate is undefined when some PSU or replicate is left out"


@dataclass(frozen=True)
class DomainEstimates:
    """One domain of one imputation.

    Attributes:
        terms: The labels, if the estimator gave them with its estimates.
        simple_variance: The variances under simple random sampling, for design effects.
        deviations: The design's parts of the error, which give the covariances between domains.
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

    @property
    def variances(self) -> Floats:
        return np.where(
            np.isnan(self.values) | self.domain.in_one_psu, np.nan, self.covariance.diagonal()
        )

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
    estimator: Estimator, sample: Sample, domain: Domain, arrays: Sequence[Any]
) -> DomainEstimates:
    estimate = _checked(
        estimator.estimate(*arrays, weights=domain.weights), estimator, len(domain.rows)
    )
    simple, deviations, covariance = (
        np.full(len(estimate.values), np.nan),
        None,
        estimate.covariance,
    )
    reason: str = NO_REPLICATE
    limits: Sequence[Limits] = ()
    if covariance is None:
        deviations = domain.deviations(
            estimate, lambda weights: _again(estimator, arrays, weights, estimate)
        )
        covariance = domain.covariance(deviations)
    if deviations is not None and estimate.influence is not None:
        simple = simple_random_variance(estimate.influence, domain.weights)
        factors = np.where(np.isnan(simple) & (len(domain.rows) > 1), np.nan, 1)
        if estimate.invert is not None:
            proxy_errors, reason = (
                np.sqrt(covariance.diagonal()),
                estimator.traits.zero_variance_note or reason,
            )
            errors, limits = estimate.invert(proxy_errors, domain.df)
            factors = errors / np.where(proxy_errors > 0, proxy_errors, 1)
        if (factors != 1).any():
            deviations, simple = deviations * factors, simple * factors**2
            covariance = covariance * np.outer(factors, factors)
    notes = dict.fromkeys(np.flatnonzero(np.isnan(covariance.diagonal())).tolist(), reason) | {
        **estimate.notes
    }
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
    )


def values_only(
    estimator: Estimator, sample: Sample, domain: Domain, arrays: Sequence[Any]
) -> DomainEstimates:
    """For a bootstrap, which needs no variance of its own resamples."""
    estimate = estimator.estimate(*arrays, weights=domain.weights)
    size = len(estimate.values)
    return DomainEstimates(
        domain, estimate.values, np.zeros((size, size)), np.zeros(size), terms=estimate.terms
    )


def _again(
    estimator: Estimator, arrays: Sequence[Any], weights: Floats, first: Estimate
) -> Estimate:
    """The estimator with other weights, and its values in the order of the first time."""
    if not weights.any():
        return Estimate(np.nan * first.values)
    found = estimator.estimate(*arrays, weights=weights)
    if found.terms == first.terms:
        return found
    return Estimate(pd.Series(found.values, found.terms).reindex(first.terms).to_numpy())


def _checked(estimate: Estimate, estimator: Estimator, rows: int) -> Estimate:
    """A user's estimator may give one number and a flat array of influence values."""
    name = type(estimator).__name__
    if not isinstance(estimate, Estimate):
        raise SvymiError(
            f"{name}.estimate must return a svymi.Estimate; got a {type(estimate).__name__}."
        )
    values = np.atleast_1d(np.asarray(estimate.values, dtype=float))
    influence = (
        estimate.influence
        if np.ndim(estimate.influence) != 1
        else np.asarray(estimate.influence)[:, None]
    )
    if values.ndim > 1 or (influence is not None and influence.shape != (rows, len(values))):
        raise SvymiError(
            f"{name}.estimate must give k values and influence values of shape ({rows}, k); got "
            f"{values.shape} and {np.shape(influence)}."
        )
    unchanged = values is estimate.values and influence is estimate.influence
    return estimate if unchanged else replace(estimate, values=values, influence=influence)
