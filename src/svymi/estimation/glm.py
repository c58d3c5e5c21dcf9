"""Generalised linear models with statsmodels' families and links."""

import warnings
from functools import cache
from operator import imul
from typing import Any

import numpy as np
from statsmodels.genmod import families

from svymi.arrays import Floats, blocks
from svymi.design.contract import Estimate
from svymi.errors import SvymiError, require_choice
from svymi.estimation.newton import Basis, Curvature, Solution, maximise

FAMILIES = {
    "gaussian": families.Gaussian,
    "binomial": families.Binomial,
    "poisson": families.Poisson,
    "gamma": families.Gamma,
    # Standard errors are design-based, so R's quasi- families are the same models.
    "quasibinomial": families.Binomial,
    "quasipoisson": families.Poisson,
}
PILOT_FROM_ROWS, PILOT_STEP = 100_000, 23
NOT_CONVERGED = "the model did not converge; try another link"


def read_family(family: Any) -> families.Family:
    if isinstance(family, str):
        require_choice("family", family.lower(), [*FAMILIES, "multinomial", "ordinal"])
        return FAMILIES[family.lower()]()
    if isinstance(family, type) and issubclass(family, families.Family):
        return family()
    if not isinstance(family, families.Family):
        raise SvymiError(
            f"family must be a name, such as 'binomial', or a statsmodels family; got {family!r}."
        )
    return family


def possible_outcomes(family: families.Family) -> tuple[float, float]:
    """The least and greatest outcome that the family allows."""
    if isinstance(family, families.Binomial):
        return 0, 1
    if isinstance(family, families.Gamma | families.InverseGaussian):
        return np.finfo(float).tiny, np.inf
    return (-np.inf if isinstance(family, families.Gaussian) else 0), np.inf


def glm(
    outcome: Floats, matrix: Floats, offset: Floats, weights: Floats, *, family: families.Family
) -> Estimate:
    """Coefficients, with influence I⁻¹uᵢ for scores u and expected information I (Binder 1983)."""
    population = weights.sum()
    basis = Basis.of(matrix, weights / population)
    solution = fit_glm(outcome, basis.matrix, offset, weights / population, family)
    if solution is None:
        return Estimate.absent(matrix.shape, NOT_CONVERGED)
    return solution.estimate(population, basis.to_coefficients, basis.aliased)


def fit_glm(
    outcome: Floats, matrix: Floats, offset: Floats, shares: Floats, family: families.Family
) -> Solution | None:
    """Fisher scoring on a matrix that is orthonormal under `shares`, which total 1."""
    lowest, highest = possible_outcomes(family)
    average = shares @ outcome
    if not lowest < average < highest:
        average = np.clip(average, 0.01, 0.99)
    unit = float(shares @ outcome**2 / family.variance(np.array([average]))[0])

    def model(parameters: Floats) -> Curvature | None:
        means, working, pearson = np.empty(len(outcome)), np.empty(len(outcome)), 0.0
        gradient, information = np.zeros(len(parameters)), np.zeros((len(parameters),) * 2)
        for rows in blocks(len(outcome)):
            x, share = matrix[rows].T, shares[rows]
            predictor = parameters @ x + offset[rows]
            means[rows] = fitted = family.link.inverse(predictor)
            if not lowest <= fitted.min() <= fitted.max() <= highest:
                return None
            slope, precision = family.link.inverse_deriv(predictor), 1 / family.variance(fitted)
            residuals = outcome[rows] - fitted
            working[rows] = residuals * slope * precision
            gradient += x @ (share * working[rows])
            information += (x * (share * slope * slope * precision)) @ x.T
            pearson += share @ (residuals * residuals * precision)
        if not np.isfinite(information.sum() + pearson):
            return None
        return Curvature(
            cache(lambda: -family.deviance(outcome, means, var_weights=shares) / 2),
            gradient,
            information,
            lambda left: imul(left @ matrix.T, working),
            # An exact fit has no dispersion, so rounding error in the outcome sets a floor.
            1.0 if highest == 1 else max(abs(pearson), 1e-10 * unit) or 1.0,
        )

    if not matrix.shape[1]:
        return None
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        start = _pilot_fit(outcome, matrix, offset, shares, family)
        if start is not None and (solution := maximise(model, start)):
            return solution
        level = family.link(np.array([average]))[0] - shares @ offset
        return maximise(model, level * (shares @ matrix))


def _pilot_fit(
    outcome: Floats, matrix: Floats, offset: Floats, shares: Floats, family: families.Family
) -> Floats | None:
    """A start that saves steps on a large file: the fit to a part, if that is well determined."""
    part = slice(None, None, PILOT_STEP)
    if len(outcome) < PILOT_FROM_ROWS or not shares[part].sum() > 0:
        return None
    arrays = (outcome[part], np.asfortranarray(matrix[part]), offset[part])
    pilot = fit_glm(*arrays, shares[part] / shares[part].sum(), family)
    if pilot is None or pilot.diverging(np.eye(matrix.shape[1])).any():
        return None
    return pilot.parameters if np.linalg.cond(pilot.curvature.covariance) < 1e3 else None
