"""Multinomial and ordinal logistic regression. Outcomes are coded 0, 1, ..., levels − 1."""

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit, log_softmax, logit

from svymi.arrays import Floats
from svymi.design.contract import Estimate
from svymi.estimation.descriptive import indicators
from svymi.estimation.glm import NOT_CONVERGED
from svymi.estimation.newton import Basis, Curvature, maximise


def multinomial(outcome: Floats, matrix: Floats, weights: Floats, *, levels: int) -> Estimate:
    """log P(k)/P(0) = xβₖ. The coefficients come level by level."""
    population, others = weights.sum(), levels - 1
    shares = weights / population
    basis = Basis.of(matrix, shares)
    x, chosen = basis.matrix, indicators(outcome, np.arange(levels, dtype=float))

    def model(parameters: Floats) -> Curvature:
        predictors = np.pad(x @ parameters.reshape(others, -1).T, ((0, 0), (1, 0)))
        log_chances = log_softmax(predictors, axis=1)
        chances = np.exp(log_chances[:, 1:])
        residuals = chosen[:, 1:] - chances
        spread = _by_level(chances, x)
        own = block_diag(*((x.T * (shares * chance)) @ x for chance in chances.T))
        return Curvature(
            lambda: shares @ np.vecdot(chosen, log_chances),
            ((residuals.T * shares) @ x).ravel(),
            own - (spread.T * shares) @ spread,
            lambda left: left @ _by_level(residuals, x).T,
        )

    solution = maximise(model, np.zeros(others * x.shape[1]))
    if solution is None:
        return Estimate.absent((len(x), others * matrix.shape[1]), NOT_CONVERGED)
    to_coefficients = np.kron(np.eye(others), basis.to_coefficients)
    return solution.estimate(population, to_coefficients, np.tile(basis.aliased, others))


def ordinal(outcome: Floats, matrix: Floats, weights: Floats, *, levels: int) -> Estimate:
    """logit P(Y ≤ k) = ζₖ − xβ, for a matrix with no intercept. The result is β, then ζ."""
    population, cuts, size = weights.sum(), levels - 1, matrix.shape[1] + levels - 1
    shares = weights / population
    chosen = indicators(outcome, np.arange(levels, dtype=float))
    if not (shares @ chosen > 0).all():
        return Estimate.absent((len(matrix), size), "a level of the outcome has no rows here")
    centre = shares @ matrix
    basis = Basis.of(np.where(np.ptp(matrix, axis=0) > 0, matrix - centre, 0), shares)
    # The derivatives of a row's upper and lower latent limits with respect to (β, ζ).
    upper, lower = (
        np.hstack([-basis.matrix, chosen[:, :-1]]),
        np.hstack([-basis.matrix, chosen[:, 1:]]),
    )

    def model(parameters: Floats) -> Curvature | None:
        above = expit(np.where(chosen[:, -1], np.inf, upper @ parameters))
        below = expit(np.where(chosen[:, 0], -np.inf, lower @ parameters))
        chance = above - below
        if chance.min() <= 0:
            return None
        rise, fall = above * (1 - above) / chance, below * (1 - below) / chance
        scores = upper * rise[:, None] - lower * fall[:, None]
        information = (
            (scores.T * shares) @ scores
            - (upper.T * (shares * rise * (1 - 2 * above))) @ upper
            + (lower.T * (shares * fall * (1 - 2 * below))) @ lower
        )
        return Curvature(
            lambda: shares @ np.log(chance),
            shares @ scores,
            information,
            lambda left: left @ scores.T,
        )

    start = np.append(np.zeros(basis.matrix.shape[1]), logit(np.cumsum(shares @ chosen)[:-1]))
    solution = maximise(model, start)
    if solution is None:
        return Estimate.absent((len(matrix), size), NOT_CONVERGED)
    to_coefficients = block_diag(basis.to_coefficients, np.eye(cuts))
    to_coefficients[-cuts:, :-cuts] = centre @ basis.to_coefficients
    with_intercept = Basis.of(np.column_stack([matrix, np.ones(len(matrix))]), shares).aliased
    aliased = np.append(with_intercept[:-1], np.repeat(with_intercept[-1], cuts))
    return solution.estimate(population, to_coefficients, aliased)


def _by_level(factors: Floats, matrix: Floats) -> Floats:
    return (factors[:, :, None] * matrix[:, None, :]).reshape(len(matrix), -1)
