"""The completed-data analyses of some estimates, and what pooling makes of them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from svymi.arrays import Floats
from svymi.errors import SvymiError
from svymi.pooling import rubin
from svymi.pooling.bootstrap import sampling_covariance
from svymi.pooling.joint import FTest, wald_test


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
class Analyses:
    """m sets of k estimates.

    Attributes:
        within: W, the mean of each estimate's m variances.
        within_noise: The variance of `within` over its square, due to the finite m.
        scattered: Every PSU is known to have rows with nothing imputed, in every domain.
        resampled: Resamples × imputations × k, if a bootstrap replaces Rubin's variance.
    """

    estimates: Floats
    within: Floats
    within_noise: Floats
    within_covariance: Deferred
    df_complete: Floats
    scattered: bool = False
    resampled: Floats | None = None

    @classmethod
    def of(
        cls, estimates: Floats, variances: Floats, covariance: Deferred, df_complete: Floats
    ) -> "Analyses":
        within = variances.mean(axis=0)
        noise = rubin.between_variance(variances) / len(variances)
        return cls(
            estimates, within, noise / np.where(within > 0, within, 1) ** 2, covariance, df_complete
        )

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

    @cached_property
    def variance(self) -> Floats:
        if self.resampled is None:
            return rubin.total_variance(self.within, self.between, self.m)
        return np.where(np.isnan(self.within), np.nan, np.diag(self.covariance()))

    @cached_property
    def df(self) -> Floats:
        if self.resampled is None:
            return rubin.barnard_rubin_df(self.fmi, self.m - 1, self.df_complete)
        with np.errstate(divide="ignore"):
            return 1 / (1 / sampling_covariance(self.resampled)[1] + 1 / self.df_complete)

    def covariance(self) -> Floats:
        between = rubin.between_covariance(self.estimates)
        if self.resampled is None:
            return rubin.total_variance(self.within_covariance.matrix, between, self.m)
        return sampling_covariance(self.resampled)[0] + between / self.m

    def combine(self, weights: Floats, shift: Floats) -> "Analyses":
        """The analyses of `weights @ θ + shift`, each on the least df of the estimates it uses."""
        used, unusable = weights != 0, np.isnan(self.variance)
        lost = np.where((used & unusable).any(axis=1), np.nan, 1)
        covariance = (
            weights
            @ np.nan_to_num(self.within_covariance.matrix)
            @ weights.T
            * np.outer(lost, lost)
        )

        def combined(estimates: Floats) -> Floats:
            return np.where(
                np.isnan(estimates) @ used.T, np.nan, np.nan_to_num(estimates) @ weights.T + shift
            )

        return Analyses(
            combined(self.estimates),
            np.maximum(np.diag(covariance), 0),
            np.where(used, self.within_noise, 0).max(axis=1),
            Deferred.of(covariance),
            np.where(used, self.df_complete, np.inf).min(axis=1),
            self.scattered,
            None if self.resampled is None else combined(self.resampled),
        )

    def test_zero(self) -> FTest:
        """The joint test that every estimate is zero."""
        if np.isnan(self.variance).any():
            raise SvymiError(
                "The test involves an estimate that has no standard error. See the notes."
            )
        if self.resampled is not None:
            covariance = self.covariance()
            return wald_test(
                self.estimate, covariance, 0 * covariance, 1, float(self.df.min()), False
            )
        between, df = rubin.between_covariance(self.estimates), float(self.df_complete.min())
        return wald_test(
            self.estimate, self.within_covariance.matrix, between, self.m, df, self.scattered
        )
