"""What estimators and designs expect of each other."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np

from svymi.arrays import Floats, Ints, blocks


@dataclass(frozen=True)
class Estimate:
    """What an estimator returns for the rows of one domain.

    Attributes:
        values: The k estimates, NaN where there is none.
        influence: Rows by k, such that the error of `values` is about that of
            `weights @ influence`. Without it the design calls the estimator with other weights.
        notes: Why an estimate is absent, by position.
        replicate: A shortcut from a matrix of weights, one set a column, to a row of results each.
        rescale: Where `influence` belongs to a proxy, such as the distribution function at a
            quantile: from the proxy's standard errors and the df to those of `values`.
    """

    values: Floats
    influence: Floats | None = None
    notes: Mapping[int, str] = field(default_factory=dict)
    replicate: Callable[[Floats], Floats] | None = None
    rescale: Callable[[Floats, float], Floats] | None = None

    @classmethod
    def absent(cls, shape: tuple[int, ...], note: str) -> "Estimate":
        """No estimates, for one reason. `shape` is that of the influence values."""
        return cls(np.full(shape[1], np.nan), np.zeros(shape), dict.fromkeys(range(shape[1]), note))


# An estimator with its arrays bound, waiting for weights.
Weighted: TypeAlias = Callable[[Floats], Estimate]


class Domain(Protocol):
    """Some rows of a sample. The other rows keep their place in the design, with zero weight."""

    rows: Ints
    weights: Floats

    @property
    def df(self) -> float: ...

    @property
    def in_one_psu(self) -> bool: ...

    def deviations(self, estimate: Estimate, estimator: Weighted) -> Floats:
        """What each PSU or replicate contributes to the error of each estimate."""

    def covariance(self, deviations: Floats) -> Floats: ...


class Grouped(Protocol):
    """As much of a design as imputation needs."""

    @property
    def weights(self) -> Floats: ...

    def groupings(self) -> dict[str, Ints]:
        """The design's nested groups of rows, coarsest first."""


class Sample(Grouped, Protocol):
    """A design indexed on a frame."""

    def describe(self) -> str: ...

    def domain(self, rows: Ints) -> Domain: ...

    def joint_covariance(self, domains: Sequence[Any], deviations: Sequence[Floats]) -> Floats:
        """The covariance of the estimates of several domains, side by side."""


def simple_random_variance(influence: Floats, weights: Floats) -> Floats:
    """The variance under simple random sampling with replacement of as many rows.

    It is the denominator of a design effect: N² s²/n, for the population variance s² of the
    influence values.
    """
    if len(weights) < 2:
        return np.full(influence.shape[1], np.nan)
    population = weights.sum()
    centre = weights @ influence / population
    squares = sum(
        weights[rows] @ np.square(influence[rows] - centre) for rows in blocks(len(weights))
    )
    return population * squares / (len(weights) - 1)
