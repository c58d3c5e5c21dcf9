"""Three ways to the variance of an estimate from imputed data, behind one interface."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from svymi.arrays import Floats
from svymi.errors import SvymiError
from svymi.pooling import monte_carlo, rubin
from svymi.pooling.analyses import CompleteDataAnalyses, Deferred, combined
from svymi.pooling.bootstrap import sampling_covariance
from svymi.pooling.joint import FTest, wald_test


@dataclass(frozen=True, eq=False)
class Pooled(ABC):
    """Estimates with their total variance and degrees of freedom."""

    analyses: CompleteDataAnalyses
    df_name: ClassVar[str]

    @property
    def estimate(self) -> Floats:
        return self.analyses.estimate

    @property
    def se(self) -> Floats:
        return np.sqrt(self.variance)

    @property
    @abstractmethod
    def variance(self) -> Floats: ...

    @property
    @abstractmethod
    def df(self) -> Floats: ...

    @property
    @abstractmethod
    def se_error(self) -> Floats:
        """The Monte Carlo error of each standard error."""

    @abstractmethod
    def covariance(self) -> Floats: ...

    def information(self) -> dict[str, Floats]:
        """The columns of a result that say what the missing values cost."""
        analyses = self.analyses
        fmi_low, fmi_high = monte_carlo.fmi_interval(analyses)
        with np.errstate(divide="ignore"):
            se_ratio = 1 / np.sqrt(1 - analyses.fmi)
        return {
            "within": analyses.within,
            "between": analyses.between,
            "fmi": analyses.fmi,
            "fmi_low": fmi_low,
            "fmi_high": fmi_high,
            "fmi_rubin": rubin.rubin_fmi(analyses.fmi, self.df),
            "se_ratio": se_ratio,
            "mc_error": monte_carlo.estimate_error(analyses),
            "mc_error_se": self.se_error,
        }

    def combine(self, weights: Floats, shift: Floats | float = 0) -> Self:
        """The same for the linear combinations `weights @ θ + shift`."""
        return replace(self, analyses=self.analyses.combine(weights, np.asarray(shift)))

    def with_analyses(self, analyses: CompleteDataAnalyses, variance: Floats) -> Self:
        """The same kind of pooling of other analyses.

        A kind that cannot compute it needs their `variance`.
        """
        return replace(self, analyses=analyses)

    def linearise(self, function: Callable[[Floats], Floats]) -> Self:
        """The same for a smooth function of the estimates, by the delta method."""
        estimate, centre = self.estimate, function(self.estimate)
        errors = np.nan_to_num(self.se)
        steps = 1e-4 * np.where(errors > 0, errors, np.maximum(np.abs(estimate), 1e-8))
        gradient = np.zeros((len(centre), len(estimate)))
        for place in np.flatnonzero(~np.isnan(estimate)):
            step = steps[place] * (np.arange(len(estimate)) == place)
            slope = (function(estimate + step) - function(estimate - step)) / (2 * steps[place])
            gradient[:, place] = slope
        if not np.isfinite(gradient).all():
            raise SvymiError(
                "The function is not finite at the estimates, or uses one that is NaN."
            )
        return self.combine(gradient, centre - gradient @ np.nan_to_num(estimate))

    def test_zero(self) -> FTest:
        """The joint test that every estimate is zero."""
        if np.isnan(self.variance).any():
            raise SvymiError(
                "The test involves an estimate that has no standard error. See the notes."
            )
        return self._wald_test()

    def test_some(self, positions: Sequence[int]) -> FTest:
        """The joint test that the estimates at some positions are zero."""
        selection = np.zeros((len(positions), len(self.estimate)))
        selection[np.arange(len(positions)), positions] = 1
        return self.combine(selection).test_zero()

    def _wald_test(self) -> FTest:
        covariance = self.covariance()
        return wald_test(self.estimate, covariance, 0 * covariance, 1, float(self.df.min()), False)


class RubinsRules(Pooled):
    """T = W + (1 + 1/m)B, on Barnard and Rubin's degrees of freedom."""

    df_name = "Barnard-Rubin"

    @cached_property
    def variance(self) -> Floats:
        return rubin.total_variance(self.analyses.within, self.analyses.between, self.analyses.m)

    @cached_property
    def df(self) -> Floats:
        analyses = self.analyses
        return rubin.barnard_rubin_df(analyses.fmi, analyses.m - 1, analyses.df_complete)

    @property
    def se_error(self) -> Floats:
        return self.se * monte_carlo.relative_se_error(self.analyses)

    def covariance(self) -> Floats:
        analyses = self.analyses
        between = rubin.between_covariance(analyses.estimates)
        return rubin.total_variance(analyses.within_covariance.matrix, between, analyses.m)

    def _wald_test(self) -> FTest:
        analyses = self.analyses
        return wald_test(
            analyses.estimate,
            analyses.within_covariance.matrix,
            rubin.between_covariance(analyses.estimates),
            analyses.m,
            float(analyses.df_complete.min()),
            analyses.scattered,
        )


@dataclass(frozen=True, eq=False)
class Bootstrap(Pooled):
    """From `resampled`, which is resamples × imputations × k (von Hippel and Bartlett 2021)."""

    resampled: Floats
    df_name = "Satterthwaite"

    @cached_property
    def variance(self) -> Floats:
        return np.where(np.isnan(self.analyses.within), np.nan, np.diag(self.covariance()))

    @cached_property
    def df(self) -> Floats:
        with np.errstate(divide="ignore"):
            return 1 / (1 / self._own_df + 1 / self.analyses.df_complete)

    @property
    def se_error(self) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.se / np.sqrt(2 * self._own_df)

    def covariance(self) -> Floats:
        between = rubin.between_covariance(self.analyses.estimates)
        return sampling_covariance(self.resampled)[0] + between / self.analyses.m

    def combine(self, weights: Floats, shift: Floats | float = 0) -> Self:
        resampled = combined(self.resampled, weights, np.asarray(shift))
        return replace(super().combine(weights, shift), resampled=resampled)

    @property
    def _own_df(self) -> Floats:
        return sampling_covariance(self.resampled)[1]


@dataclass(frozen=True, eq=False)
class SingleImputation(Pooled):
    """One imputation, whose naive standard errors are each multiplied by a ratio.

    Attributes:
        corrected: The analysis with the corrected variances; `analyses` has the naive ones.
    """

    corrected: CompleteDataAnalyses
    df_name = "design"

    @property
    def variance(self) -> Floats:
        return self.corrected.within

    @property
    def df(self) -> Floats:
        return self.analyses.df_complete

    @property
    def se_error(self) -> Floats:
        return 0 * self.variance

    def covariance(self) -> Floats:
        return self.corrected.within_covariance.matrix

    def information(self) -> dict[str, Floats]:
        naive, unknown = np.sqrt(self.analyses.within), np.full(len(self.estimate), np.nan)
        return super().information() | {
            **dict.fromkeys(["between", "fmi", "fmi_low", "fmi_high", "fmi_rubin"], unknown),
            "se_ratio": _ratio(self.se, naive),
            "se_naive": naive,
        }

    def combine(self, weights: Floats, shift: Floats | float = 0) -> Self:
        corrected = self.corrected.combine(weights, np.asarray(shift))
        return replace(super().combine(weights, shift), corrected=corrected)

    def with_analyses(self, analyses: CompleteDataAnalyses, variance: Floats) -> Self:
        ratios = np.sqrt(_ratio(variance, analyses.within))
        covariance = Deferred(lambda: analyses.within_covariance.matrix * np.outer(ratios, ratios))
        return replace(
            self,
            analyses=analyses,
            corrected=replace(analyses, within=variance, within_covariance=covariance),
        )


def _ratio(corrected: Floats, naive: Floats) -> Floats:
    """1 where the naive value is zero, and NaN where there is no corrected one."""
    otherwise = np.where(np.isnan(corrected), np.nan, 1.0)
    return np.divide(corrected, naive, out=otherwise, where=naive > 0)
