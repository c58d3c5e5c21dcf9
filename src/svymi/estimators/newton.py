"""Weighted maximum likelihood, and telling which coefficients the data do not determine."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from svymi.arrays import Floats, Mask, blocks
from svymi.design.contract import Estimate

MOST_STEPS = 200
# Under separation the information about a coefficient falls without limit as the fit goes on.
SEPARATED_VARIANCE_GROWTH = 1e7
COLLINEAR = "not estimable: the term is constant, or repeats other terms, in these rows"
SEPARATED = "no finite estimate: the terms together predict the outcome perfectly (separation)"


@dataclass(frozen=True)
class Curvature:
    """A model at some parameters. Sums are weighted, with weights that total 1.

    Attributes:
        dispersion: The scale of the log-likelihood, against which convergence is judged.
        scores: Gives a matrix times each row's own unweighted score, a column for each row.
        concave: The log-likelihood is known to be concave everywhere.
    """

    log_likelihood: Callable[[], float]
    gradient: Floats
    information: Floats
    scores: Callable[[Floats], Floats]
    dispersion: float = 1.0
    concave: bool = False

    @cached_property
    def covariance(self) -> Floats:
        """The inverse of the information, kept finite where that is singular."""
        strengths, directions = np.linalg.eigh(self.information)
        floor = 1e-15 * np.abs(strengths).max(initial=1e-200)
        return directions / np.maximum(np.abs(strengths), floor) @ directions.T

    @cached_property
    def gain(self) -> float:
        """Twice what a Newton step should add to the log-likelihood."""
        return float(self.gradient @ self.covariance @ self.gradient)

    def improves_on(self, other: "Curvature", step: Floats) -> bool:
        # Two signs of progress save computing the log-likelihood: a concave one that still rises
        # at the end of the step, and a shrinking gain near the maximum.
        if self.concave and self.gradient @ step >= 0:
            return True
        if self.gain < other.gain < 1e-3 * other.dispersion:
            return True
        before = other.log_likelihood()
        return self.log_likelihood() >= before - 1e-12 * (abs(before) + other.dispersion)


Model: TypeAlias = Callable[[Floats], Curvature | None]


def in_basis(model: Model, to_coefficients: Floats) -> Model:
    """The model as a function of parameters, where coefficients = to_coefficients @ parameters."""

    def rotated(parameters: Floats) -> Curvature | None:
        found = model(to_coefficients @ parameters)
        if found is None:
            return None
        return replace(
            found,
            gradient=found.gradient @ to_coefficients,
            information=to_coefficients.T @ found.information @ to_coefficients,
            scores=lambda left: found.scores(left @ to_coefficients.T),
        )

    return rotated


@dataclass(frozen=True)
class Basis:
    """Orthonormal combinations of a model matrix's columns: `matrix` = X @ `to_coefficients`.

    Fitting on them makes the result independent of the predictors' units and correlations.
    The columns of `undetermined` are the changes in the coefficients that change no prediction.
    """

    matrix: Floats
    to_coefficients: Floats
    undetermined: Floats

    @classmethod
    def of(cls, matrix: Floats, shares: Floats) -> "Basis":
        shares = np.abs(shares)
        gram = sum((matrix[rows].T * shares[rows]) @ matrix[rows] for rows in blocks(len(matrix)))
        norms = np.sqrt(np.where(np.diag(gram) > 0, np.diag(gram), 1))
        squares, directions = np.linalg.eigh(gram / np.outer(norms, norms))
        strengths = np.sqrt(np.abs(squares))
        if (squares < 1e-6).any():  # Too close to singular for the cross-products to tell.
            weighted = matrix * np.sqrt(shares)[:, None] / norms
            _, found, rotation = np.linalg.svd(np.linalg.qr(weighted, mode="r"))
            strengths, directions = np.pad(found, (0, len(norms) - len(found))), rotation.T
        kept = strengths > 1e-9
        to_coefficients = directions[:, kept] / strengths[kept] / norms[:, None]
        undetermined = np.where(np.abs(directions) > 1e-7, directions, 0)[:, ~kept] / norms[:, None]
        # Column by column in memory, which makes the row-wise products of a fit faster.
        return cls((to_coefficients.T @ matrix.T).T, to_coefficients, undetermined)


@dataclass(frozen=True)
class Solution:
    """Where `maximise` stopped, and the covariance at its start, by which separation is told."""

    parameters: Floats
    curvature: Curvature
    first_covariance: Floats

    def diverging(self, to_reported: Floats, margin: float = 1) -> Mask:
        """Which of `to_reported @ parameters` are on their way to infinity."""
        last, first = (
            np.vecdot(to_reported @ covariance, to_reported)
            for covariance in (self.curvature.covariance, self.first_covariance)
        )
        return np.abs(last) > margin * SEPARATED_VARIANCE_GROWTH * first


@dataclass(frozen=True)
class Fit:
    """A solution on a `Basis`, in terms of the model's own coefficients.

    Attributes:
        population: The sum of the weights.
        replicate: Gives the coefficients for each column of a matrix of weights, if that is quick.
            A row of NaN means that those weights need a fit of their own.
    """

    solution: Solution
    population: float
    to_coefficients: Floats
    undetermined: Floats
    replicate: Callable[[Floats], Floats] | None = None

    @property
    def coefficients(self) -> Floats:
        """They are all finite, though those with a note mean nothing on their own."""
        return self.to_coefficients @ self.solution.parameters

    def influence(self, gradients: Floats) -> Floats:
        """The influence values of `gradients @ coefficients`: I⁻¹uᵢ for scores u (Binder 1983)."""
        curvature = self.solution.curvature
        left = gradients @ self.to_coefficients @ curvature.covariance / self.population
        return curvature.scores(left).T

    @property
    def is_separated(self) -> bool:
        """Some coefficient has no finite estimate."""
        return bool(self.solution.diverging(self.to_coefficients).any())

    def notes(self, gradients: Floats, separation: str = SEPARATED) -> dict[int, str]:
        """Why some of `gradients @ coefficients` have no estimate."""
        separated = self.solution.diverging(gradients @ self.to_coefficients)
        sizes = np.abs(gradients) @ np.abs(self.undetermined)
        collinear = (np.abs(gradients @ self.undetermined) > 1e-6 * sizes).any(axis=1)
        return notes_at(separated, separation) | notes_at(collinear, COLLINEAR)

    def estimate(self, separation: str = SEPARATED) -> Estimate:
        """The coefficients. `separation` is the note for those that have no finite estimate."""
        values, each = self.coefficients, np.eye(len(self.to_coefficients))
        notes = self.notes(each, separation)
        values[list(notes)] = np.nan
        return Estimate(values, self.influence(each), notes, replicate=self.replicate)


def notes_at(where: Mask, note: str) -> dict[int, str]:
    return dict.fromkeys(np.flatnonzero(where).tolist(), note)


def maximise(
    model: Model, start: Floats, first_covariance: Floats | None = None
) -> Solution | None:
    """Newton's method with step halving. The model returns None outside its parameter space.

    Separation shows as growth of the covariance from that at the start. Where `start` comes from
    another fit, and may be far along already, `first_covariance` is that fit's.
    """
    parameters, current = start, model(start)
    if current is None:
        return None
    if first_covariance is None:
        first_covariance = current.covariance
    for _ in range(MOST_STEPS):
        step, gain = current.covariance @ current.gradient, current.gain
        solution = Solution(parameters + step, current, first_covariance)
        # Under separation the steps stay long while the gain dwindles, until precision is lost.
        flat = gain < 1e-9 * min(np.abs(step).max(), 1) ** 2
        separated = flat and solution.diverging(np.eye(len(start)), margin=100).any()
        if separated or gain < 1e-14 * current.dispersion:
            return solution
        for halvings in range(40):
            trial = parameters + step / 2**halvings
            if (found := model(trial)) is not None and found.improves_on(current, step):
                parameters, current = trial, found
                break
        else:
            return None
    return None
