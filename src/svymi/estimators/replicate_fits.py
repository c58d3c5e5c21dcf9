"""A GLM's coefficients under many sets of weights, all found together from the full sample's."""

import numpy as np
from statsmodels.genmod import families

from svymi.arrays import Floats, blocks, blocks_of_cells
from svymi.estimators.links import information_factors, means_of, score_factors
from svymi.estimators.newton import Fit

MOST_CELLS_OF_INFORMATION = 4_000_000
# A fit is done when what is left is about this share of its distance from the full sample's.
TOLERANCE = 1e-7
# A fit is given up if a step is not this much shorter than the last, as under separation,
SLOWEST_RATE = 0.9
# or if its weights leave this little of the information on some coefficient.
LEAST_INFORMATION = 1e-4


def replicate_coefficients(
    outcome: Floats,
    matrix: Floats,
    offset: Floats,
    family: families.Family,
    fit: Fit,
    weight_sets: Floats,
) -> Floats:
    """A row of coefficients for each column of weights, or of NaN where it needs a fit of its own.

    Each set takes Newton steps with its own information matrix, which is computed only once, at the
    full sample's solution. A step of all the sets is then two matrix products and the link.
    """
    # In these coordinates the full sample's information is the identity.
    strengths, directions = np.linalg.eigh(fit.solution.curvature.covariance / fit.population)
    to_coefficients = fit.to_coefficients @ directions * np.sqrt(strengths)
    x, predictor = matrix @ to_coefficients, matrix @ fit.coefficients + offset
    negligible_gain = 1e-20 * fit.population * fit.solution.curvature.dispersion
    at_once = max(MOST_CELLS_OF_INFORMATION // x.shape[1] ** 2, 1)
    with np.errstate(all="ignore"):
        changes = [
            _changes(outcome, x, predictor, family, some, negligible_gain)
            for some in np.split(weight_sets, range(at_once, weight_sets.shape[1], at_once), axis=1)
        ]
    return fit.coefficients + np.vstack(changes) @ to_coefficients.T


def _changes(
    outcome: Floats,
    x: Floats,
    predictor: Floats,
    family: families.Family,
    weight_sets: Floats,
    negligible_gain: float,
) -> Floats:
    """How far each set of weights moves the coefficients of `x`."""
    count, size = weight_sets.shape[1], x.shape[1]
    means = means_of(family, predictor)
    information = _information(x, information_factors(family, predictor, means), weight_sets)
    usable = np.linalg.eigvalsh(information)[:, 0] > LEAST_INFORMATION
    covariances = np.linalg.inv(np.where(usable[:, None, None], information, np.eye(size)))

    # The first step needs no new means. A gain is the squared length of a step.
    scores = x * score_factors(family, outcome, predictor, means)[:, None]
    gradients: Floats = weight_sets.T @ scores
    changes = np.vecdot(covariances, gradients[:, None])
    gains = np.vecdot(changes, gradients)
    enough = np.maximum(TOLERANCE**2 * gains, negligible_gain)
    changes[~usable] = np.nan

    going = np.flatnonzero(usable & (gains > negligible_gain))
    while len(going):
        own_weights = weight_sets if len(going) == count else weight_sets.take(going, axis=1)
        gradients = _gradients(outcome, x, predictor, family, own_weights, changes[going])
        steps = np.vecdot(covariances[going], gradients[:, None])
        new_gains = np.vecdot(steps, gradients)
        shrinkage = new_gains / gains[going]
        stalled = ~(shrinkage < SLOWEST_RATE**2)
        done = new_gains * shrinkage < enough[going]
        changes[going] += np.where(stalled[:, None], np.nan, steps)
        gains[going] = new_gains
        going = going[~(done | stalled)]
    return changes


def _information(x: Floats, factors: Floats, weight_sets: Floats) -> Floats:
    """Σ w × factor × xxᵀ for each set of weights."""
    size = x.shape[1]
    upper = np.zeros((size, size, weight_sets.shape[1]))
    for rows in blocks(len(x)):
        columns = np.ascontiguousarray(x[rows].T)
        for j in range(size):
            upper[j, j:] += (columns[j:] * (columns[j] * factors[rows])) @ weight_sets[rows]
    lower = upper.T
    return lower + np.tril(lower, -1).mT


def _gradients(
    outcome: Floats,
    x: Floats,
    predictor: Floats,
    family: families.Family,
    weight_sets: Floats,
    changes: Floats,
) -> Floats:
    """Each set's weighted sum of the scores, at its own coefficients."""
    gradients = np.zeros(changes.shape)
    for rows in blocks_of_cells(len(x), len(changes)):
        moved = x[rows] @ changes.T
        moved += predictor[rows, None]
        factors = score_factors(family, outcome[rows, None], moved, means_of(family, moved))
        factors *= weight_sets[rows]
        gradients += factors.T @ x[rows]
    return gradients
