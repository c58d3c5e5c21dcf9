"""Predictive margins (Graubard and Korn 1999)."""

import numpy as np
from statsmodels.genmod import families

from svymi.arrays import Floats
from svymi.design.contract import Estimate
from svymi.estimation.descriptive import mean
from svymi.estimation.glm import NOT_CONVERGED, fit_glm
from svymi.estimation.newton import COLLINEAR, SEPARATED, Basis


def margins(
    outcome: Floats,
    matrix: Floats,
    offset: Floats,
    scenarios: Floats,
    weights: Floats,
    *,
    family: families.Family,
) -> Estimate:
    """The weighted mean prediction under each scenario; `scenarios` is rows × scenarios × columns.

    The influence values count the sampling error of the coefficients and of the covariates.
    """
    population = weights.sum()
    shares = weights / population
    basis = Basis.of(matrix, shares)
    solution = fit_glm(outcome, basis.matrix, offset, shares, family)
    if solution is None:
        return Estimate.absent(scenarios.shape[:2], NOT_CONVERGED)
    rotated = scenarios @ basis.to_coefficients
    predictors = rotated @ solution.parameters + offset[:, None]
    average = mean(family.link.inverse(predictors), weights)
    gradients = np.einsum("i,is,isp->sp", shares, family.link.inverse_deriv(predictors), rotated)
    centres = np.tensordot(shares, scenarios, 1)
    notes = dict.fromkeys(
        np.flatnonzero(solution.diverging(gradients) | _at_limit(average.values, family)).tolist(),
        SEPARATED,
    )
    # A scenario outside the span of the observed rows needs a coefficient that they cannot give.
    unexplained = centres - centres @ basis.to_coefficients @ ((basis.matrix.T * shares) @ matrix)
    unseen = (np.abs(unexplained) > 1e-6 * (np.abs(centres) + shares @ np.abs(matrix))).any(axis=1)
    notes |= dict.fromkeys(np.flatnonzero(unseen).tolist(), COLLINEAR)
    values = average.values.copy()
    values[list(notes)] = np.nan
    assert average.influence is not None
    return Estimate(values, average.influence + solution.influence(population, gradients), notes)


def _at_limit(means: Floats, family: families.Family) -> np.ndarray:
    """Where a group has no events, or nothing else, its margin has a false standard error of 0."""
    if isinstance(family, families.Binomial):
        return np.minimum(means, 1 - means) < 1e-8
    return (means < 1e-8 * means.max()) & isinstance(family, families.Poisson)
