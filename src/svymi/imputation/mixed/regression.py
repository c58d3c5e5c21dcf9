"""One Gibbs step for z = Xβ + nested effects + N(0, 1), the core of every built-in column model."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg import lapack

from svymi.arrays import Floats, Ints
from svymi.errors import SvymiError
from svymi.imputation.mixed.hierarchy import Covariance, marginal_terms
from svymi.imputation.mixed.metropolis import metropolis_step
from svymi.imputation.mixed.rows import Rows
from svymi.imputation.mixed.shrinkage import Priors

# Each level's SD has a half-normal prior with this scale, in residual SDs.
EFFECT_PRIOR_SD = 1.5
STARTING_STEPS = 8


@dataclass
class _Posterior:
    """All that β and the effects depend on, given the latent values and the variances.

    Attributes:
        root: The Cholesky factor of β's precision.
        gram, sums, counts: XᵀX, and each cluster's sums of X and number of rows.
        moments, totals: Xᵀe and each cluster's total of e, for the errors e = z − Xβ − effects.
    """

    covariance: Covariance
    root: Floats
    gram: Floats
    sums: Floats
    counts: Floats
    moments: Floats = field(init=False)
    totals: Floats = field(init=False)


class NestedRegression:
    """Holds the current draw of β, its priors, the levels' SDs and the clusters' effects.

    Attributes:
        coefficients: One for every feature, and zero for those outside `priors.features`.
        overrelaxation: Above 1, β overshoots its conditional mean (Adler 1981). That offsets the
            drag of latent values, which are drawn around the last β.
    """

    def __init__(
        self,
        priors: Priors,
        start: Floats,
        effects: Floats,
        uncertainty: Floats,
        overrelaxation: float = 1,
    ) -> None:
        self.priors, self.overrelaxation = priors, overrelaxation
        self.coefficients: Floats = start.astype(float)
        self.effect_sds: Floats = np.zeros(0)
        self.effects, self._uncertainty = effects, uncertainty
        self._slope_on_parent = 0.0
        self._posterior: _Posterior | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_posterior": None}

    @property
    def correlations(self) -> Floats:
        """Each level's share of the variance that the predictors leave."""
        variances = self.effect_sds**2
        return variances / (1 + variances.sum())

    def disperse(self, rng: np.random.Generator) -> None:
        """Give a chain its own start, within the `uncertainty` of the starting effects."""
        if len(self._uncertainty):
            self.effects = self.effects + self._uncertainty * rng.standard_normal(len(self.effects))
            self._uncertainty = np.zeros(0)

    def fixed_part(self, features: Floats) -> Floats:
        return self.coefficients.astype(np.float32) @ features

    def random_part(self, cluster: Ints) -> Floats | float:
        return self.effects.astype(np.float32).take(cluster) if len(self.effects) else 0.0

    def update(
        self,
        rows: Rows,
        errors: Floats,
        rng: np.random.Generator,
        parent: Floats | None,
        held: bool,
    ) -> None:
        """Draw the variances, then β, each with the effects integrated out; then the effects.

        Args:
            errors: z − Xβ − the effects.
            parent: Each cluster's effect in the step before this one, which predicts its effect
                here.
            held: The rows are those of the last time, and the variances stay as they are.
        """
        totals = rows.totals(errors) if len(self.effects) else np.zeros(1)
        if not held or self._posterior is None:
            if len(self.effects):
                own = self.effects
                if parent is not None:
                    own = own - self._slope_on_parent * _centred(parent, rows.counts)
                self._draw_effect_sds(rows, totals + own * rows.counts, rng)
            self._posterior = self._factored(rows)
        moments = rows.features @ rows.weigh(errors).astype(np.float32, copy=False)
        self._posterior.moments = moments[self.priors.features].astype(float)
        self._posterior.totals = totals
        self.redraw(rng, parent, self.overrelaxation)

    def redraw(self, rng: np.random.Generator, parent: Floats | None, overshoot: float = 1) -> None:
        """Draw β and the effects from what the last `update` saw, with no pass over the rows."""
        known, features = self._posterior, self.priors.features
        assert known is not None
        covariance, counts = known.covariance, known.counts
        gradient = known.moments - self.priors.precisions * self.coefficients[features]
        if len(self.effects):
            totals = known.totals + counts * self.effects
            inherited = self._inherited(parent, totals, known, rng)
            totals -= inherited * counts
            towards_mean = inherited + covariance.effects(totals) - self.effects
            gradient -= towards_mean.astype(np.float32) @ known.sums
        whitened = overshoot * lapack.dtrtrs(known.root, gradient, lower=True)[0]
        whitened += np.sqrt(overshoot * (2 - overshoot)) * rng.standard_normal(len(features))
        step = lapack.dtrtrs(known.root, whitened, lower=True, trans=True)[0]
        self.coefficients[features] += step
        known.moments -= known.gram @ step.astype(np.float32)
        if len(self.effects):
            change, before = known.sums @ step.astype(np.float32), self.effects
            self.effects = inherited + covariance.effects(totals - change, rng)
            known.moments -= (self.effects - before).astype(np.float32) @ known.sums
            known.totals = known.totals - change - counts * (self.effects - before)

    def _inherited(
        self, parent: Floats | None, totals: Floats, known: _Posterior, rng: np.random.Generator
    ) -> Floats | float:
        """Draw the part of each effect that the step before predicts. Its slope is N(0, 1)."""
        if parent is None:
            return 0.0
        parent = _centred(parent, known.counts)
        whitened = parent - known.covariance.effects(summed := parent * known.counts)
        precision = whitened @ summed + 1
        mean = whitened @ totals / precision
        self._slope_on_parent = float(mean + rng.standard_normal() / np.sqrt(precision))
        return self._slope_on_parent * parent

    def rescale(self, errors: Floats, rng: np.random.Generator, thresholds: int = 0) -> float:
        """Draw the priors' variances, then one factor for the response and every parameter.

        For a normal response this is the draw of σ. For a latent one it is the parameter expansion
        of Liu and Wu (1999), which speeds mixing; some `thresholds` scale with it.
        """
        self.priors.update(own := self.coefficients[self.priors.features], rng)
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

    def _factored(self, rows: Rows) -> _Posterior:
        features = self.priors.features
        covariance = Covariance(rows.hierarchy, self.effect_sds**2, rows.counts)
        sums = rows.sums.take(features, axis=1)
        gram = rows.gram.take(features, axis=0).take(features, axis=1)
        information = gram.astype(float)
        # Rounding in single precision must not make a collinear direction negative.
        diagonal = np.einsum("ii->i", information)
        diagonal += 2e-6 * min(len(features), 5) * diagonal + self.priors.precisions
        information -= covariance.reduction(sums)
        root, failed = lapack.dpotrf(information.T, lower=True, overwrite_a=True, clean=False)
        if failed:
            raise SvymiError(
                "The imputation model is numerically singular. Look for extreme values."
            )
        return _Posterior(covariance, root, gram, sums, rows.counts)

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
        noise = np.sqrt(sizes[:-1] / len(rows.cluster))
        degrees = np.maximum(sizes[:-1] - sizes[1:], 1)

        def log_posterior(candidates: Floats) -> Floats:
            variances = (noise * np.sinh(candidates)) ** 2
            log_determinant, explained = marginal_terms(
                rows.hierarchy, variances, rows.counts, totals
            )
            log_priors = np.log(np.cosh(candidates)) - variances / (2 * EFFECT_PRIOR_SD**2)
            return (explained - log_determinant) / 2 + log_priors.sum(axis=1)

        powers = [rng.uniform(-0.5, -0.25, len(noise))]
        if not len(self.effect_sds):
            # A chain starts anywhere, and comes into the posterior's range by shortening strides.
            self.effect_sds = rng.uniform(0.05, 0.6, len(noise))
            powers = [*np.linspace(0, -0.3, STARTING_STEPS)[:, None]]
        place = np.arcsinh(self.effect_sds / noise)
        for power in powers:
            place = metropolis_step(place, 0.7 * degrees**power, log_posterior, rng)
        self.effect_sds = noise * np.sinh(place)


def _centred(parent: Floats, counts: Floats) -> Floats:
    return parent - parent @ counts / max(counts.sum(), 1)
