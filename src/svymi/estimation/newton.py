"""Weighted maximum likelihood, and telling which coefficients the data do not determine."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from svymi.arrays import Floats, Mask
from svymi.design.contract import Estimate

MOST_STEPS = 200
# Under separation the information about a coefficient falls without limit as the fit goes on.
SEPARATED_VARIANCE_GROWTH = 1e7
COLLINEAR = "not estimable: the term is constant, or repeats other terms, in these rows"
SEPARATED = "no finite estimate: the term predicts the outcome perfectly (separation)"


@dataclass(frozen=True)
class Curvature:
    """A model at some parameters. Sums are weighted, with weights that total 1.

    Attributes:
        dispersion: The scale of the log-likelihood, against which convergence is judged.
        scores: Gives each row's own unweighted score. It is called once, at the solution.
    """

    log_likelihood: float
    gradient: Floats
    information: Floats
    scores: Callable[[], Floats]
    dispersion: float = 1.0


Model: TypeAlias = Callable[[Floats], Curvature | None]


@dataclass(frozen=True)
class Basis:
    """Orthonormal combinations of a model matrix's columns: `matrix` = X @ `to_coefficients`.

    Fitting on them makes the result independent of the predictors' units and correlations.
    """

    matrix: Floats
    to_coefficients: Floats
    aliased: Mask

    @classmethod
    def of(cls, matrix: Floats, shares: Floats) -> "Basis":
        weighted = matrix * np.sqrt(np.abs(shares))[:, None]
        gram = weighted.T @ weighted
        norms = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1))
        squares, directions = np.linalg.eigh(gram / np.outer(norms, norms))
        strengths = np.sqrt(np.abs(squares))
        if squares[0] < 1e-6:  # Too close to singular for the cross-products to tell.
            _, found, rotation = np.linalg.svd(np.linalg.qr(weighted / norms, mode="r"))
            strengths, directions = np.pad(found, (0, len(norms) - len(found))), rotation.T
        kept = strengths > 1e-9
        to_coefficients = directions[:, kept] / strengths[kept] / norms[:, None]
        aliased = np.linalg.norm(directions[:, ~kept], axis=1) > 1e-6
        return cls(matrix @ to_coefficients, to_coefficients, aliased)


@dataclass(frozen=True)
class Solution:
    parameters: Floats
    curvature: Curvature
    covariance: Floats
    first_covariance: Floats

    def influence(self, population: float, to_reported: Floats) -> Floats:
        """The influence values of `to_reported @ parameters`."""
        return self.curvature.scores() @ (self.covariance @ to_reported.T / population)

    def diverging(self, to_reported: Floats) -> Mask:
        last, first = (
            np.vecdot(to_reported @ covariance, to_reported)
            for covariance in (self.covariance, self.first_covariance)
        )
        return np.abs(last) > SEPARATED_VARIANCE_GROWTH * first

    def estimate(self, population: float, to_coefficients: Floats, aliased: Mask) -> Estimate:
        values = to_coefficients @ self.parameters
        notes = dict.fromkeys(np.flatnonzero(self.diverging(to_coefficients)).tolist(), SEPARATED)
        notes |= dict.fromkeys(np.flatnonzero(aliased).tolist(), COLLINEAR)
        values[list(notes)] = np.nan
        return Estimate(values, self.influence(population, to_coefficients), notes)


def maximise(model: Model, start: Floats) -> Solution | None:
    """Newton's method with step halving. The model returns None outside its parameter space."""
    parameters, current = start, model(start)
    if current is None:
        return None
    first_covariance = covariance = _inverse(current.information)
    for _ in range(MOST_STEPS):
        step = covariance @ current.gradient
        gain = current.gradient @ step
        solution = Solution(parameters, current, covariance, first_covariance)
        # Separation never lets the gain reach rounding error before the fitted values do.
        if gain < 1e-18 * current.dispersion or (
            gain < 1e-12
            and solution.diverging(np.eye(len(start))).any()
            and gain < 1e-6 * np.abs(step).max() ** 2
        ):
            return solution
        slack = 1e-12 * (abs(current.log_likelihood) + current.dispersion)
        for halvings in range(40):
            trial = parameters + step / 2**halvings
            found = model(trial)
            if found is not None and found.log_likelihood >= current.log_likelihood - slack:
                parameters, current, covariance = trial, found, _inverse(found.information)
                break
        else:
            return None
    return None


def _inverse(information: Floats) -> Floats:
    strengths, directions = np.linalg.eigh(information)
    floor = 1e-15 * np.abs(strengths).max(initial=1e-200)
    return directions / np.maximum(np.abs(strengths), floor) @ directions.T
