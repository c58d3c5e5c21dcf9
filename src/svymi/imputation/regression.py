"""One Gibbs step for z = Xβ + nested effects + N(0, 1), the core of every column model."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from svymi.arrays import Floats, Ints
from svymi.errors import SvymiError
from svymi.imputation.metropolis import metropolis_step
from svymi.imputation.nested import Hierarchy, cluster_effects, eliminate, marginal_terms
from svymi.imputation.training import Answers, Rows, Training

# Each level's SD has a half-normal prior with this scale, in residual SDs.
EFFECT_PRIOR_SD = 1.5
# The earlier steps' effects are on a scale like this step's own, so their slope is of order 1.
CARRIED_PRIOR_SD = 1.0


@dataclass(frozen=True, eq=False)
class Layout:
    """Which features a regression uses, their normal priors, and how its rows are grouped.

    Attributes:
        follows: It is a later step of a sequence, so its training carries the earlier effects.
    """

    hierarchy: Hierarchy
    width: int
    active: Ints
    prior_sd: Floats
    follows: bool = False


class NestedRegression:
    """Holds the current draw of β, the levels' SDs and the clusters' effects.

    In a later step, β ends with a slope on the carried effects, whose part is kept in `effects`.
    """

    def __init__(self, layout: Layout, rng: np.random.Generator, prior_cap: float = np.inf) -> None:
        self.width, self.active, prior_sd = layout.width, layout.active, layout.prior_sd
        self.follows = layout.follows and bool(layout.hierarchy.names)
        if self.follows:
            self.active = np.append(self.active, layout.width)
            prior_sd = np.append(prior_sd, CARRIED_PRIOR_SD)
        self.precision = np.minimum(prior_sd, prior_cap) ** -2
        self.coefficients = np.zeros(layout.width + self.follows)
        # Chains start apart, so that R-hat can tell whether they have met.
        self.effect_sds: Floats = rng.uniform(0.05, 0.6, len(layout.hierarchy.names))
        self.effects: Floats = np.zeros(layout.hierarchy.cluster_count)

    @property
    def correlations(self) -> Floats:
        """Each level's share of the variance that the predictors leave."""
        variances = self.effect_sds**2
        return variances / (1 + variances.sum())

    def predict(self, rows: Rows | Training) -> Floats:
        cluster = rows.cluster if isinstance(rows, Rows) else rows.answers.cluster
        fixed = rows.matrix @ self.coefficients[: self.width]
        return fixed + self.effects[cluster] if len(self.effect_sds) else fixed

    def update(self, training: Training, response: Floats, rng: np.random.Generator) -> None:
        """Draw the SDs, then β, each with the effects integrated out; then the effects."""
        answers = training.answers
        gram, moment = training.gram, answers.weigh(response) @ training.matrix
        if not len(self.effect_sds):
            self._draw_coefficients(gram, moment, rng)
            return
        totals = answers.totals(response)
        carried = [answers.counts * training.carried] if self.follows else []
        sums = np.column_stack([training.sums, *carried, totals])
        if self.follows:
            # A predictor that is constant within clusters needs only their sums.
            products = training.carried @ sums
            gram, moment = _bordered(gram, products[:-1]), np.append(moment, products[-1])
        self._draw_effect_sds(answers, sums @ np.append(-self.coefficients, 1), rng)
        levels, reduction = eliminate(answers.hierarchy, self.effect_sds**2, answers.counts, sums)
        self._draw_coefficients(gram - reduction[:-1, :-1], moment - reduction[-1, :-1], rng)
        residual = np.append(-self.coefficients, 1)
        self.effects = cluster_effects(answers.hierarchy, levels, residual, rng)
        if self.follows:
            self.effects += self.coefficients[-1] * training.carried

    def rescale(self, residuals: Floats, rng: np.random.Generator, cuts: int = 0) -> float:
        """Draw a factor for the response and every parameter at once, and apply it to the latter.

        For a normal response this is the draw of σ. For a latent one it is the parameter
        expansion of Liu and Wu (1999), which speeds mixing; `cuts` thresholds scale with it.
        """
        dimensions = len(residuals) + cuts + len(self.active) + len(self.effect_sds)
        squares = (
            residuals @ residuals
            + self.precision @ self.coefficients[self.active] ** 2
            + self.effect_sds @ self.effect_sds / EFFECT_PRIOR_SD**2
        )
        factor = float(np.sqrt(rng.chisquare(dimensions) / squares))
        self.coefficients = factor * self.coefficients
        self.effects = factor * self.effects
        self.effect_sds = factor * self.effect_sds
        return factor

    def _draw_coefficients(self, gram: Floats, moment: Floats, rng: np.random.Generator) -> None:
        precision = gram.take(self.active, 0).take(self.active, 1) + np.diag(self.precision)
        root, failed = lapack.dpotrf(precision, lower=True)
        if failed:
            raise SvymiError(
                "The imputation model is numerically singular. Look for extreme values."
            )
        whitened, _ = lapack.dtrtrs(root, moment[self.active], lower=True)
        whitened += rng.standard_normal(len(whitened))
        self.coefficients[self.active], _ = lapack.dtrtrs(root, whitened, lower=True, trans=True)

    def _draw_effect_sds(self, answers: Answers, totals: Floats, rng: np.random.Generator) -> None:
        """A Metropolis step for the SDs, with the effects integrated out.

        It moves asinh(τ/noise), whose posterior SD lies between df^(-1/2) and df^(-1/4) wherever τ
        is, so no tuning is needed. The sign of τ means nothing, which lets it pass through zero.
        """
        noise, degrees = answers.precision_hints
        current = np.arcsinh(self.effect_sds / noise)
        stride = 0.7 * degrees ** rng.uniform(-0.5, -0.25, len(noise))

        def log_posterior(candidates: Floats) -> Floats:
            variances = (noise * np.sinh(candidates)) ** 2
            log_determinant, explained = marginal_terms(
                answers.hierarchy, variances, answers.counts, totals
            )
            log_priors = np.log(np.cosh(candidates)) - variances / (2 * EFFECT_PRIOR_SD**2)
            return (explained - log_determinant) / 2 + log_priors.sum(axis=1)

        self.effect_sds = noise * np.sinh(metropolis_step(current, stride, log_posterior, rng))


def _bordered(gram: Floats, last: Floats) -> Floats:
    """A symmetric matrix with one more row and column."""
    whole = np.empty((len(last), len(last)))
    whole[:-1, :-1] = gram
    whole[-1] = whole[:, -1] = last
    return whole
