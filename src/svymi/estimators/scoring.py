"""Fisher scoring for a generalised linear model. `shares` are weights that total 1."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from statsmodels.genmod import families

from svymi.arrays import Floats, blocks
from svymi.estimators.links import (
    information_factors,
    is_canonical,
    means_of,
    possible_outcomes,
    score_factors,
)
from svymi.estimators.newton import Basis, Curvature, Fit, Solution, in_basis, maximise

# A large file starts from the fit to every 23rd row: a prime, so as not to follow a file's pattern.
PILOT_FROM_ROWS, PILOT_STEP = 50_000, 23


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A GLM's data. Called with coefficients, it is a model for `maximise`."""

    outcome: Floats
    matrix: Floats
    offset: Floats
    shares: Floats
    family: families.Family

    def __call__(self, coefficients: Floats) -> Curvature | None:
        size, family = len(coefficients), self.family
        gradient, information = np.zeros(size), np.zeros((size, size))
        factors, pearson = np.empty(len(self.outcome)), 0.0
        binomial = isinstance(family, families.Binomial)
        for rows, x, predictor, means in self._in_blocks(coefficients):
            y, shares = self.outcome[rows], self.shares[rows]
            factors[rows] = score_factors(family, y, predictor, means)
            gradient += x @ (shares * factors[rows])
            information += (x * (shares * information_factors(family, predictor, means))) @ x.T
            if not binomial:
                pearson += shares @ ((y - means) ** 2 / family.variance(means))
        dispersion = 1.0 if binomial else max(abs(pearson), self._least_dispersion) or 1.0
        if not np.isfinite(gradient.sum() + information.sum() + dispersion):
            return None

        def scores(left: Floats) -> Floats:
            products = np.empty((len(left), len(factors)))
            for rows in blocks(len(factors)):
                np.multiply(left @ self.matrix[rows].T, factors[rows], out=products[:, rows])
            return products

        @cache
        def log_likelihood() -> float:
            means = means_of(family, self.matrix @ coefficients + self.offset)
            return -family.deviance(self.outcome, means, var_weights=self.shares) / 2

        return Curvature(
            log_likelihood, gradient, information, scores, dispersion, is_canonical(family)
        )

    def gradient(self, coefficients: Floats) -> Floats:
        """In half the time that the information too would take."""
        parts = (
            x @ (self.shares[rows] * score_factors(self.family, self.outcome[rows], *fitted))
            for rows, x, *fitted in self._in_blocks(coefficients)
        )
        return sum(parts, np.zeros(len(coefficients)))

    def _in_blocks(self, coefficients: Floats) -> Iterator[tuple[slice, Floats, Floats, Floats]]:
        """Some rows, with their predictors, linear predictor and means."""
        for rows in blocks(len(self.outcome)):
            x = self.matrix[rows].T
            predictor = coefficients @ x + self.offset[rows]
            yield rows, x, predictor, means_of(self.family, predictor)

    @property
    def typical_mean(self) -> Floats:
        """The outcome's weighted mean, moved off the edge of what the family allows."""
        lowest, highest = possible_outcomes(self.family)
        average = self.shares @ self.outcome
        return np.array([average if lowest < average < highest else np.clip(average, 0.01, 0.99)])

    @cached_property
    def _least_dispersion(self) -> float:
        """An exact fit has no dispersion, so the outcome's rounding error sets a floor."""
        mean_square = self.shares @ self.outcome**2
        return float(1e-10 * mean_square / self.family.variance(self.typical_mean)[0])

    def unbounded_binomial(self, coefficients: Floats) -> Curvature | None:
        """The binomial likelihood, letting an event's risk pass 1 and a non-event's pass 0.

        Under a log or identity link, Fisher scoring stalls at those limits on its way to a maximum
        that lies inside them.
        """
        y, matrix, shares, link = self.outcome, self.matrix, self.shares, self.family.link
        predictor = matrix @ coefficients + self.offset
        risks, slope = link.inverse(predictor), link.inverse_deriv(predictor)
        events, others = np.where(y > 0, risks, 1), np.where(y < 1, 1 - risks, 1)
        if not min(events.min(), others.min()) > 0:
            return None
        # The log-likelihood's first derivative in the risk, and its second with the sign changed.
        first = y / events - (1 - y) / others
        second = y / events**2 + (1 - y) / others**2
        observed = second * slope**2 - first * link.inverse_deriv2(predictor)
        return Curvature(
            lambda: float(shares @ (y * np.log(events) + (1 - y) * np.log(others))),
            (shares * first * slope) @ matrix,
            (matrix.T * (shares * observed)) @ matrix,
            lambda left: left @ matrix.T * (first * slope),
        )


def fisher_scoring(
    outcome: Floats, matrix: Floats, offset: Floats, weights: Floats, family: families.Family
) -> Fit | None:
    """The weighted fit, or None if it does not converge."""
    population = weights.sum()
    shares = weights / population
    with np.errstate(all="ignore"):
        # The pilot's basis serves the whole file too, which saves two passes over it.
        if pilot := _pilot_fit(outcome, matrix, offset, shares, family):
            model = Likelihood(outcome, matrix, offset, shares, family)
            # Its information is close enough to the whole file's for the first step.
            gradient = model.gradient(pilot.coefficients) @ pilot.to_coefficients
            start = pilot.solution.parameters + pilot.solution.curvature.covariance @ gradient
            solution = maximise(in_basis(model, pilot.to_coefficients), start)
            if solution:
                return Fit(solution, population, pilot.to_coefficients, pilot.undetermined)
        basis = Basis.of(matrix, shares)
        if not basis.matrix.shape[1]:
            return None
        model = Likelihood(outcome, basis.matrix, offset, shares, family)
        solution = _from_equal_means(model)
    if solution is None:
        return None
    return Fit(solution, population, basis.to_coefficients, basis.undetermined)


def _from_equal_means(model: Likelihood) -> Solution | None:
    """The fit from parameters that give every row about one mean, for an orthonormal matrix."""
    family = model.family
    level = family.link(model.typical_mean)[0] - model.shares @ model.offset
    start = level * (model.shares @ model.matrix)
    bounded_link = isinstance(family.link, families.links.Logit)
    if bounded_link or not isinstance(family, families.Binomial):
        return maximise(model, start)
    relaxed = maximise(model.unbounded_binomial, start)
    if relaxed is None:
        return maximise(model, start)
    return maximise(model, relaxed.parameters, relaxed.first_covariance)


def _pilot_fit(
    outcome: Floats, matrix: Floats, offset: Floats, shares: Floats, family: families.Family
) -> Fit | None:
    """The fit to a part of a large file, if that part determines every coefficient well.

    The whole file then has neither collinearity nor separation.
    """
    part = slice(None, None, PILOT_STEP)
    if len(outcome) < PILOT_FROM_ROWS or not shares[part].sum() > 0:
        return None
    x = np.asfortranarray(matrix[part])
    pilot = fisher_scoring(outcome[part].copy(), x, offset[part].copy(), shares[part], family)
    if pilot is None or pilot.notes(np.eye(x.shape[1])):
        return None
    # Sums of products of the columns as they stand lose twice the digits of this number.
    collinearity = np.linalg.cond(np.linalg.norm(x, axis=0)[:, None] * pilot.to_coefficients)
    well_determined = np.linalg.cond(pilot.solution.curvature.information) < 1e3
    return pilot if collinearity < 1e3 and well_determined else None
