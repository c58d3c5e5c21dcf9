"""Estimates and covariances for one domain of one imputation, by either engine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from svymi.adapters import samplics
from svymi.analysis.request import Request
from svymi.analysis.study import Study
from svymi.arrays import Floats
from svymi.design.contract import Domain, Sample, simple_random_variance
from svymi.errors import require_choice

ENGINES = ("default", "samplics")
AT_A_LIMIT = (
    "no standard error: the quantile's interval reaches a top code, a heap or the end of the data"
)
NO_SPREAD = "no standard error: the estimate rests on one PSU, or on too few rows"
NO_REPLICATE = "no standard error: the estimate is undefined when some PSU or replicate is left out"


@dataclass(frozen=True)
class Solved:
    """One domain of one imputation. `deviations` give the covariances between domains."""

    values: Floats
    covariance: Floats
    simple_variance: Floats
    deviations: Floats | None
    notes: Mapping[int, str]

    def part(self, start: int, size: int) -> "Solved":
        """The solution for some consecutive estimates."""
        span = slice(start, start + size)
        return Solved(
            self.values[span],
            self.covariance[span, span],
            self.simple_variance[span],
            None if self.deviations is None else self.deviations[:, span],
            {at - start: note for at, note in self.notes.items() if 0 <= at - start < size},
        )


Solver: TypeAlias = Callable[[Request, Sample, Domain, Sequence[Any]], Solved]
# A domain of one imputation with its solution, or None if it has no rows.
Cell: TypeAlias = tuple[Domain, Solved] | None


def solve(request: Request, sample: Sample, domain: Domain, arrays: Sequence[Any]) -> Solved:
    estimator = partial(request.estimator, *arrays)
    estimate = estimator(domain.weights)
    deviations, reason = domain.deviations(estimate, estimator), NO_REPLICATE
    covariance = domain.covariance(deviations)
    simple = np.full(len(covariance), np.nan)
    if estimate.influence is not None:
        simple = simple_random_variance(estimate.influence, domain.weights)
    if estimate.rescale is not None:
        errors, reason = np.sqrt(np.diag(covariance)), AT_A_LIMIT
        factors = estimate.rescale(errors, domain.df) / np.where(errors > 0, errors, 1)
        deviations, covariance, simple = (
            deviations * factors,
            covariance * np.outer(factors, factors),
            simple * factors**2,
        )
    if request.account.model_terms or request.account.statistic == "margins":
        exact = len(domain.rows) <= arrays[1].shape[1]
        if (flat := (np.diag(covariance) <= 1e-9 * simple) | exact).any():
            blank, reason = np.where(flat, np.nan, 1), NO_SPREAD
            deviations, covariance = deviations * blank, covariance * np.outer(blank, blank)
    undefined = dict.fromkeys(np.flatnonzero(np.isnan(np.diag(covariance))).tolist(), reason)
    return Solved(estimate.values, covariance, simple, deviations, {**undefined, **estimate.notes})


def solve_by_samplics(
    request: Request, sample: Sample, domain: Domain, arrays: Sequence[Any]
) -> Solved:
    """samplics gives no design effects and no warning of a degenerate fit, so those stay ours."""
    own = solve(request, sample, domain, arrays)
    if own.notes or domain.in_one_psu:
        return replace(own, deviations=None)
    values, covariance = samplics.estimate(
        sample, request.account.statistic, request.family, domain.rows, arrays
    )
    return Solved(values, covariance, own.simple_variance, None, {})


def solver_for(engine: str, study: Study, request: Request) -> Solver:
    require_choice("engine", engine, ENGINES)
    if engine == "default":
        return solve
    samplics.require_supported(study.first_sample, request.account.statistic, request.family)
    return solve_by_samplics
