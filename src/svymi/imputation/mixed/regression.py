"""One Gibbs step for z = Xβ + nested effects + N(0, 1), the core of every built-in column model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import lapack

from svymi.arrays import Floats, Ints, blocks, summing_matrix
from svymi.errors import SvymiError
from svymi.imputation.mixed.hierarchy import Covariance, Hierarchy, marginal_terms
from svymi.imputation.mixed.metropolis import metropolis_step
from svymi.imputation.mixed.shrinkage import Priors

# Each level's SD has a half-normal prior with this scale, in residual SDs.
EFFECT_PRIOR_SD = 1.5
# Cross-products are computed again if they are off by this much in twice the log-likelihood of a
# step, or a level's precision by this factor.
MOST_MISMATCH, MOST_DRIFT = 4.0, 1.1
# Up to this many multiplications, they are simply computed in every step.
CHEAP_PRODUCTS = 5e6


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows that a regression is fitted to.

    Attributes:
        features: A row for each feature and a column for each row of data, in single precision.
        version: Changes whenever the features or the rows do.
        precisions: One over each row's residual variance, unless all are 1.
    """

    features: Floats
    cluster: Ints
    hierarchy: Hierarchy
    version: object
    precisions: Floats | None = None

    def weigh(self, values: Floats) -> Floats:
        return values if self.precisions is None else values * self.precisions

    def totals(self, values: Floats) -> Floats:
        return np.bincount(self.cluster, self.weigh(values), self.hierarchy.cluster_count)

    @cached_property
    def counts(self) -> Floats:
        return np.bincount(self.cluster, self.precisions, self.hierarchy.cluster_count).astype(
            float
        )


class CrossProducts:
    """XᵀV⁻¹X as it was when last computed.

    Imputing the predictors again changes it little, and it costs far more than the rest of a step.
    The step's gradient is always exact, so an old matrix only makes the step a little long or
    short.
    """

    def __init__(self, rows: Rows, features: Ints) -> None:
        self.version = rows.version if rows.precisions is None else None
        self._gram = np.zeros((len(features),) * 2)
        self._sums = np.zeros((rows.hierarchy.cluster_count, len(features)))
        self._counts = rows.counts
        self._levels: list[tuple[float, float, Floats, Floats]] = []
        for part in blocks(len(rows.cluster)):
            x = rows.features[features, part]
            root = (
                None
                if rows.precisions is None
                else np.sqrt(rows.precisions[part], dtype=np.float32)
            )
            x = x if root is None else x * root
            self._gram += x @ x.T
            if rows.hierarchy.names:
                summing = summing_matrix(rows.cluster[part], len(self._sums), np.float32)
                self._sums += summing @ (x if root is None else x * root).T
        # Rounding in single precision must not make a collinear direction negative.
        self._gram[np.diag_indices_from(self._gram)] *= 1 + 2e-6 * min(len(features), 5)

    def information(self, current: Covariance) -> Floats:
        """Each level is eliminated again only if its variance has drifted, or one below it has."""
        information, sums, covariance = self._gram.copy(), self._sums, None
        for place, level in enumerate(current.levels):
            precision = float(level.kept @ level.counts)
            if (
                place >= len(self._levels)
                or not 1 / MOST_DRIFT <= precision / self._levels[place][1] <= MOST_DRIFT
            ):
                variances = [old[0] for old in self._levels[:place]] + [
                    new.variance for new in current.levels[place:]
                ]
                covariance = covariance or Covariance(
                    current.hierarchy, np.array(variances), self._counts
                )
                self._levels[place:] = [
                    (level.variance, precision, *covariance.eliminate(place, sums))
                ]
            taken, sums = self._levels[place][2:]
            information -= taken
        return information


class NestedRegression:
    """Holds the current draw of β, its priors, the levels' SDs and the clusters' effects.

    Attributes:
        coefficients: One for every feature, and zero for those outside `priors.features`.
        overrelaxation: Above 1, β overshoots its conditional mean (Adler 1981). That offsets the
            drag of latent values, which are drawn around the last β.
    """

    def __init__(
        self, priors: Priors, start: Floats, hierarchy: Hierarchy, overrelaxation: float = 1
    ) -> None:
        self.priors, self.coefficients, self.overrelaxation = (
            priors,
            start.astype(float),
            overrelaxation,
        )
        self.effect_sds: Floats = np.zeros(0)
        self.effects: Floats = np.zeros(hierarchy.cluster_count)
        self._slope_on_parent = 0.0
        self._products: CrossProducts | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_products": None}

    @property
    def correlations(self) -> Floats:
        """Each level's share of the variance that the predictors leave."""
        variances = self.effect_sds**2
        return variances / (1 + variances.sum())

    def fixed_part(self, rows: Rows) -> Floats:
        return self.coefficients.astype(np.float32) @ rows.features

    def random_part(self, cluster: Ints) -> Floats | float:
        return self.effects.astype(np.float32).take(cluster) if len(self.effect_sds) else 0.0

    def update(
        self, rows: Rows, residuals: Floats, rng: np.random.Generator, parent: Floats | None = None
    ) -> None:
        """Draw the SDs, then β, each with the effects integrated out; then the effects.

        Args:
            residuals: z − Xβ.
            parent: Each cluster's effect in the step before this one, which predicts its effect
                here.
        """
        hierarchy = rows.hierarchy
        if not hierarchy.names:
            self._draw_coefficients(
                rows, Covariance(hierarchy, self.effect_sds, np.zeros(1)), residuals, rng
            )
            return
        if not len(self.effect_sds):
            # Chains start apart, so that R-hat can tell whether they have met.
            self.effect_sds = rng.uniform(0.05, 0.6, len(hierarchy.names))
        totals, inherited = rows.totals(residuals), 0.0 * rows.counts
        parent = None if parent is None else parent - parent @ rows.counts / rows.counts.sum()
        self._draw_effect_sds(
            rows,
            totals if parent is None else totals - self._slope_on_parent * parent * rows.counts,
            rng,
        )
        covariance = Covariance(hierarchy, self.effect_sds**2, rows.counts)
        if parent is not None:
            # Its slope is of order 1, and has a standard normal prior.
            whitened = parent - covariance.effects(parent * rows.counts)
            precision = whitened @ (parent * rows.counts) + 1
            self._slope_on_parent = whitened @ totals / precision + rng.standard_normal() / np.sqrt(
                precision
            )
            inherited = self._slope_on_parent * parent
            totals = totals - inherited * rows.counts
        expected = (inherited + covariance.effects(totals)).astype(np.float32)
        totals -= self._draw_coefficients(
            rows, covariance, residuals - expected.take(rows.cluster), rng
        )
        self.effects = inherited + covariance.effects(totals, rng)

    def rescale(self, errors: Floats, rng: np.random.Generator, thresholds: int = 0) -> float:
        """Draw a factor for the response and every parameter at once, and apply it to the latter.

        For a normal response this is the draw of σ. For a latent one it is the parameter expansion
        of Liu and Wu (1999), which speeds mixing; some `thresholds` scale with it.
        """
        own = self.coefficients[self.priors.features]
        dimensions = len(errors) + thresholds + len(own) + len(self.effect_sds)
        squares = (
            errors @ errors
            + self.priors.precisions @ own**2
            + self.effect_sds @ self.effect_sds / EFFECT_PRIOR_SD**2
        )
        factor = float(np.sqrt(rng.chisquare(dimensions) / squares))
        self.coefficients = factor * self.coefficients
        self.effects, self.effect_sds = factor * self.effects, factor * self.effect_sds
        return factor

    def _draw_coefficients(
        self, rows: Rows, covariance: Covariance, errors: Floats, rng: np.random.Generator
    ) -> Floats:
        """Move β, and give each cluster's total of the change in Xβ. `errors` are V⁻¹(z − Xβ)."""
        features, precisions, overshoot = (
            self.priors.features,
            self.priors.precisions,
            self.overrelaxation,
        )
        weighted = rows.weigh(errors).astype(np.float32, copy=False)
        gradient = (rows.features @ weighted)[features] - precisions * self.coefficients[features]
        noise = np.sqrt(overshoot * (2 - overshoot)) * rng.standard_normal(len(features))
        step = np.zeros(len(self.coefficients), dtype=np.float32)
        fresh = self._products is not None and self._products.version == rows.version
        if not fresh and len(errors) * len(features) ** 2 < CHEAP_PRODUCTS:
            self._products = None
        while True:
            if self._products is None:
                self._products, fresh = CrossProducts(rows, features), True
            information = self._products.information(covariance)
            root = _cholesky(information, precisions)
            whitened = overshoot * lapack.dtrtrs(root, gradient, lower=True)[0] + noise
            step[features] = move = lapack.dtrtrs(root, whitened, lower=True, trans=True)[0]
            change = step @ rows.features
            totals = rows.totals(change) if covariance.levels else np.zeros(1)
            if fresh:
                break
            actual = rows.weigh(change) @ change - totals @ covariance.effects(totals)
            if abs(actual - move @ information @ move) <= MOST_MISMATCH:
                break
            self._products = None
        self.coefficients = self.coefficients + step
        self.priors.update(self.coefficients[features], rng)
        return totals

    def _draw_effect_sds(self, rows: Rows, totals: Floats, rng: np.random.Generator) -> None:
        """A Metropolis step for the SDs, with the effects integrated out.

        It moves asinh(τ/noise), whose posterior SD lies between df^(-1/2) and df^(-1/4) wherever τ
        is, so no tuning is needed. The sign of τ means nothing, which lets it pass through zero.
        """
        counts, groups = rows.counts, []
        for firsts in rows.hierarchy.first_children:
            groups.append(np.count_nonzero(counts))
            counts = np.add.reduceat(counts, firsts)
        sizes = np.array([*groups, 1.0])
        noise, degrees = (
            np.sqrt(sizes[:-1] / len(rows.cluster)),
            np.maximum(sizes[:-1] - sizes[1:], 1),
        )
        stride = 0.7 * degrees ** rng.uniform(-0.5, -0.25, len(noise))

        def log_posterior(candidates: Floats) -> Floats:
            variances = (noise * np.sinh(candidates)) ** 2
            log_determinant, explained = marginal_terms(
                rows.hierarchy, variances, rows.counts, totals
            )
            log_priors = np.log(np.cosh(candidates)) - variances / (2 * EFFECT_PRIOR_SD**2)
            return (explained - log_determinant) / 2 + log_priors.sum(axis=1)

        self.effect_sds = noise * np.sinh(
            metropolis_step(np.arcsinh(self.effect_sds / noise), stride, log_posterior, rng)
        )


def _cholesky(information: Floats, precisions: Floats) -> Floats:
    posterior = information.copy()
    posterior.flat[:: len(posterior) + 1] += precisions
    root, failed = lapack.dpotrf(posterior.T, lower=True, overwrite_a=True, clean=False)
    if failed:
        raise SvymiError("The imputation model is numerically singular. Look for extreme values.")
    return root
