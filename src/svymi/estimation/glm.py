"""Generalised linear models with statsmodels' families and links."""

import warnings
from typing import Any

import numpy as np
from statsmodels.genmod import families

from svymi.arrays import Floats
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
    """Coefficients, with influence values I⁻¹uᵢ for scores u and expected information I (Binder 1983)."""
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
    unit = float(shares @ outcome**2) if lowest < 0 else 0.0

    def model(parameters: Floats) -> Curvature | None:
        predictor = matrix @ parameters + offset
        fitted = family.link.inverse(predictor)
        if not lowest <= fitted.min() <= fitted.max() <= highest:
            return None
        slope, residuals = family.link.inverse_deriv(predictor), outcome - fitted
        precision = 1 / family.variance(fitted)
        working = residuals * slope * precision
        weighted = matrix.T * (shares * slope * slope * precision)
        deviance = family.deviance(outcome, fitted, var_weights=shares)
        if not np.isfinite(deviance):
            return None
        # An exact fit has no dispersion, so rounding error in the outcome sets a floor.
        dispersion = max(abs(deviance), 1e-10 * unit)
        gradient = (shares * working) @ matrix
        return Curvature(
            -deviance / 2,
            gradient,
            weighted @ matrix,
            lambda: matrix * working[:, None],
            dispersion or 1,
        )

    average = shares @ outcome
    if average in (lowest, highest) or not lowest < average < highest:
        average = np.clip(average, 0.01, 0.99)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        level = family.link(np.array([average]))[0] - shares @ offset
        return maximise(model, level * (shares @ matrix)) if matrix.shape[1] else None
