"""Kim's linear theory of multiple imputation, under the nested model y = Xβ + effects + error.

An estimate is θ = αᵀy. With infinitely many imputations it becomes cᵀy, where c is zero on the
missing rows and their α has moved to the rows that predict them. For d = c − α and the model's
covariance V, the between-imputation variance is dᵀVd, and Rubin's variance is off by −2αᵀVd.
Priors on β with precisions Λ add dᵀXΛ⁻¹Xᵀd to the first. Nested sums give all of these in time
proportional to the number of rows.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.optimize import minimize

from svymi.arrays import Floats, Mask, summing_matrix
from svymi.imputation.mixed.hierarchy import Covariance, Hierarchy, marginal_terms

FLAT_PRECISION = 1e-6


@dataclass(frozen=True, eq=False)
class WorkingModel:
    """The linear mixed model of one variable, fitted to its observed rows.

    Attributes:
        ratios: Each level's variance over the residual variance, finest first.
        precision: The prior precision of each coefficient, in units of the residual variance.
    """

    hierarchy: Hierarchy
    matrix: Floats
    precision: Floats
    observed: Mask
    values: Floats
    ratios: Floats

    @classmethod
    def fit(
        cls, hierarchy: Hierarchy, matrix: Floats, prior_sd: Floats, values: Floats
    ) -> "WorkingModel":
        """Estimate the variance ratios by restricted maximum likelihood."""
        # The values are not centred, so the intercept must be free.
        observed, precision = ~np.isnan(values), np.append(FLAT_PRECISION, prior_sd[1:] ** -2)
        response = values[observed] - values[observed].mean()
        rows = np.column_stack([matrix[observed], response / (response.std() or 1)])
        summing = summing_matrix(hierarchy.cluster[observed], hierarchy.cluster_count)
        gram, sums, counts = rows.T @ rows, summing @ rows, summing.sum(axis=1)
        df = max(len(response) - np.linalg.matrix_rank(gram[:-1, :-1], hermitian=True), 1)
        ridge, nothing = np.diag(np.append(precision, 1e-9)), np.zeros(hierarchy.cluster_count)

        def deviance(sds: Floats) -> float:
            reduction = Covariance(hierarchy, sds**2, counts).reduction(sums)
            pivots = np.log(np.diag(np.linalg.cholesky(gram - reduction + ridge)))
            log_determinant, _ = marginal_terms(hierarchy, sds[None] ** 2, counts, nothing)
            return float(log_determinant[0] + 2 * pivots[:-1].sum() + 2 * df * pivots[-1])

        start = np.full(len(hierarchy.names), 0.3)
        options = {"xatol": 1e-5, "fatol": 1e-6}
        bounds = [(-30, 30)] * len(start)
        sds = (
            minimize(deviance, start, method="Nelder-Mead", bounds=bounds, options=options).x
            if len(start)
            else start
        )
        return cls(hierarchy, matrix, precision, observed, values, sds**2)

    @cached_property
    def coefficients(self) -> Floats:
        return self._generalised_least_squares(
            self._solve(np.nan_to_num(self.values)) @ self.matrix
        )

    @cached_property
    def residual_variance(self) -> float:
        residuals = self._residuals
        rank = np.linalg.matrix_rank(self._gram, hermitian=True)
        return float(residuals @ self._solve(residuals)) / max(self.observed.sum() - rank, 1)

    def predictions(self, levels: slice = slice(None)) -> Floats:
        """Each row's best linear prediction from the predictors and the effects of some levels."""
        return self.matrix @ self.coefficients + self._shared(self._solve(self._residuals), levels)

    def predictive_variances(self) -> Floats:
        """The variance of a new value in each row, given the observed rows and the coefficients."""
        variances = np.zeros(1)
        for level, parents in zip(
            self._covariance.levels[::-1], self.hierarchy.parents[::-1], strict=True
        ):
            variances = level.variance * level.kept + level.kept**2 * variances[parents]
        return self.residual_variance * (1 + variances[self.hierarchy.cluster])

    def transfer(self, alpha: Floats) -> Floats:
        """d = c − α: what each observed row gains, and each missing row loses."""
        lost = np.where(self.observed, 0, alpha)
        through_effects = self._solve(self._shared(lost))
        unexplained = (lost - through_effects) @ self.matrix
        through_predictors = self._solve(self.matrix @ self._generalised_least_squares(unexplained))
        return through_effects + through_predictors - lost

    def covariance(self, left: Floats, right: Floats, levels: slice = slice(None)) -> float:
        """leftᵀV right, where V has the residual and the effects of some levels."""
        return self.residual_variance * float(left @ (right + self._shared(right, levels)))

    def between_variance(self, transfer: Floats) -> float:
        """dᵀVd, plus what the priors leave unknown about the predictors that d does not balance."""
        unbalanced = transfer @ self.matrix
        from_priors = self.residual_variance * float(unbalanced @ (unbalanced / self.precision))
        return self.covariance(transfer, transfer) + from_priors

    def local_variance(self, alpha: Floats, levels: slice) -> float:
        """The variance of Σ αy over the missing rows, given the data and every coarser effect.

        It is the part of the imputation noise that is independent between PSUs, which is what a
        design-based variance sees of it.
        """
        kept = np.zeros(len(self.ratios))
        kept[levels] = self.ratios[levels]
        local = WorkingModel(
            self.hierarchy, self.matrix[:, :0], self.precision[:0], self.observed, self.values, kept
        )
        lost = np.where(self.observed, 0, alpha)
        shared = local._shared(lost)
        return self.residual_variance * float(
            lost @ (lost + shared) - shared @ local._solve(shared)
        )

    @cached_property
    def _summing(self) -> Any:
        return summing_matrix(self.hierarchy.cluster[self.observed], self.hierarchy.cluster_count)

    @cached_property
    def _covariance(self) -> Covariance:
        return Covariance(self.hierarchy, self.ratios, self._summing.sum(axis=1))

    @cached_property
    def _gram(self) -> Floats:
        rows = self.matrix[self.observed]
        return rows.T @ rows

    @cached_property
    def _residuals(self) -> Floats:
        return np.where(self.observed, self.values - self.matrix @ self.coefficients, 0)

    @cached_property
    def _information(self) -> Floats:
        reduction = self._covariance.reduction(self._summing @ self.matrix[self.observed])
        return self._gram - reduction + np.diag(self.precision)

    def _generalised_least_squares(self, moments: Floats) -> Floats:
        return np.linalg.solve(self._information, moments)

    def _shared(self, vector: Floats, levels: slice = slice(None)) -> Floats:
        """Σ τ² ZZᵀ vector: what each row shares with the rows of its groups."""
        shared = np.zeros(len(vector))
        for ratio, group in list(zip(self.ratios, self.hierarchy.groups(), strict=True))[levels]:
            shared += ratio * np.bincount(group, vector)[group]
        return shared

    def _solve(self, vector: Floats) -> Floats:
        """V⁻¹ of the observed rows times their part of `vector`; zero on the other rows."""
        effects = self._covariance.effects(self._summing @ vector[self.observed])
        return np.where(self.observed, vector - effects[self.hierarchy.cluster], 0)


def sampled_levels(hierarchy: Hierarchy) -> tuple[slice, slice]:
    """The levels whose groups were sampled, and the strata, which are in every sample."""
    count = len(hierarchy.names) - (hierarchy.names[-1:] == ("stratum",))
    return slice(0, count), slice(count, None)
