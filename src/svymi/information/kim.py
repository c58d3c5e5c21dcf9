"""Kim's linear theory of multiple imputation, under the nested model y = Xβ + effects + error.

An estimate is θ = αᵀy. With infinitely many imputations it becomes cᵀy, where c is zero on the
missing rows and their α has moved to the rows that predict them. For d = c − α and the model's
covariance V, the between-imputation variance is dᵀVd, and Rubin's variance is off by −2αᵀVd.
Priors on β with precisions Λ add dᵀXΛ⁻¹Xᵀd to the first. Nested sums give all of these in time
proportional to the number of rows.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize

from svymi.arrays import Floats, Mask
from svymi.imputation.nested import Hierarchy, Level, cluster_effects, eliminate, marginal_terms
from svymi.imputation.training import Answers, Training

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
        answers = Answers(response, hierarchy.cluster[observed], hierarchy)
        training = Training(
            answers, np.column_stack([matrix[observed], response / (response.std() or 1)])
        )
        df = max(len(response) - np.linalg.matrix_rank(training.gram[:-1, :-1], hermitian=True), 1)
        ridge, nothing = np.diag(np.append(precision, 1e-9)), np.zeros(hierarchy.cluster_count)

        def deviance(sds: Floats) -> float:
            _, reduction = eliminate(hierarchy, sds**2, answers.counts, training.sums)
            pivots = np.log(np.diag(np.linalg.cholesky(training.gram - reduction + ridge)))
            log_determinant, _ = marginal_terms(hierarchy, sds[None] ** 2, answers.counts, nothing)
            return float(log_determinant[0] + 2 * pivots[:-1].sum() + 2 * df * pivots[-1])

        start = np.full(len(hierarchy.names), 0.3)
        options = {"xatol": 1e-6, "fatol": 1e-8}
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
        rank = np.linalg.matrix_rank(self._training.gram, hermitian=True)
        return float(residuals @ self._solve(residuals)) / max(self.observed.sum() - rank, 1)

    def predictions(self, levels: slice = slice(None)) -> Floats:
        """Each row's best linear prediction from the predictors and the effects of some levels."""
        return self.matrix @ self.coefficients + self._shared(self._solve(self._residuals), levels)

    def predictive_variances(self) -> Floats:
        """The variance of a new value in each row, given the observed rows and the coefficients."""
        counts = self._training.answers.counts
        levels, _ = eliminate(self.hierarchy, self.ratios, counts, counts[:, None])
        variances = np.zeros(1)
        for level, parents in zip(levels[::-1], self.hierarchy.parents[::-1], strict=True):
            variances = level.spread + (1 - level.spread * level.counts) ** 2 * variances[parents]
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
    def _training(self) -> Training:
        answers = Answers(
            self.values[self.observed], self.hierarchy.cluster[self.observed], self.hierarchy
        )
        return Training(answers, self.matrix[self.observed])

    @cached_property
    def _residuals(self) -> Floats:
        return np.where(self.observed, self.values - self.matrix @ self.coefficients, 0)

    @cached_property
    def _information(self) -> Floats:
        training = self._training
        _, reduction = eliminate(
            self.hierarchy, self.ratios, training.answers.counts, training.sums
        )
        return training.gram - reduction + np.diag(self.precision)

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
        answers = self._training.answers
        totals = answers.totals(vector[self.observed])[:, None]
        levels: list[Level] = eliminate(self.hierarchy, self.ratios, answers.counts, totals)[0]
        effects = cluster_effects(self.hierarchy, levels, np.ones(1))
        return np.where(self.observed, vector - effects[self.hierarchy.cluster], 0)
