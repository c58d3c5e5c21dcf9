"""The complete-data analyses of some estimates: what there is to pool."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from svymi.arrays import Floats
from svymi.pooling import rubin


class Deferred:
    """A matrix that is computed when first asked for: between many domains it is large."""

    def __init__(self, compute: Callable[[], Floats]) -> None:
        self._compute = compute

    @classmethod
    def of(cls, matrix: Floats) -> "Deferred":
        return cls(matrix.copy)

    @cached_property
    def matrix(self) -> Floats:
        return self._compute()

    def __reduce__(self) -> tuple[Any, ...]:
        return Deferred.of, (self.matrix,)


@dataclass(frozen=True, eq=False)
class CompleteDataAnalyses:
    """m sets of k estimates.

    Attributes:
        within: W, the mean of each estimate's m variances.
        within_noise: The variance of `within` over its square, due to the finite m.
        scattered: Every PSU is known to have rows with nothing imputed, in every domain.
    """

    estimates: Floats
    within: Floats
    within_noise: Floats
    within_covariance: Deferred
    df_complete: Floats
    scattered: bool = False

    @classmethod
    def of(
        cls,
        estimates: Floats,
        variances: Floats,
        covariance: Deferred,
        df_complete: Floats,
        scattered: bool = False,
    ) -> "CompleteDataAnalyses":
        within = variances.mean(axis=0)
        noise = rubin.between_variance(variances) / len(variances)
        relative = noise / np.where(within > 0, within, 1) ** 2
        return cls(estimates, within, relative, covariance, df_complete, scattered)

    @property
    def m(self) -> int:
        return len(self.estimates)

    @cached_property
    def estimate(self) -> Floats:
        return self.estimates[0] - rubin.centred(self.estimates)[0]

    @cached_property
    def between(self) -> Floats:
        return rubin.between_variance(self.estimates)

    @cached_property
    def fmi(self) -> Floats:
        return rubin.missing_information(self.within, self.between, self.m)

    def combine(self, weights: Floats, shift: Floats) -> "CompleteDataAnalyses":
        """The analyses of `weights @ θ + shift`, each on the least df of the estimates it uses."""
        used = weights != 0
        lost = np.where((used & np.isnan(self.within + self.estimate)).any(axis=1), np.nan, 1)
        left = lost[:, None] * (weights @ np.nan_to_num(self.within_covariance.matrix))
        return CompleteDataAnalyses(
            combined(self.estimates, weights, shift),
            np.maximum(np.vecdot(left, weights), 0),
            np.where(used, self.within_noise, 0).max(axis=1),
            Deferred(lambda: left @ weights.T * lost),
            np.where(used, self.df_complete, np.inf).min(axis=1),
            self.scattered,
        )


def combined(estimates: Floats, weights: Floats, shift: Floats) -> Floats:
    """`weights @ θ + shift` along the last axis; NaN where it uses an estimate that is NaN."""
    lost = np.isnan(estimates) @ (weights != 0).T
    return np.where(lost, np.nan, np.nan_to_num(estimates) @ weights.T + shift)
