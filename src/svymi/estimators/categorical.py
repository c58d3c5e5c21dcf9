"""Multinomial and ordinal logistic regression. Outcomes are coded 0, 1, ..., levels − 1."""

from abc import abstractmethod
from dataclasses import replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit, logit, softmax

from svymi.arrays import Floats, blocks_of_cells
from svymi.data.coding import MAX_COLUMNS, Factor
from svymi.data.rows import AnalysedRows, CompletedRows
from svymi.errors import SvymiError, listing
from svymi.estimators.contract import Traits
from svymi.estimators.newton import Basis, Curvature, Fit, maximise
from svymi.estimators.outcomes import indicators, occurring, outcome_values
from svymi.estimators.regression import Regression

# No term of a formula can be spelt like this.
THRESHOLDS = "(thresholds)"


def multinomial(outcome: Floats, matrix: Floats, weights: Floats, *, levels: int) -> Fit | None:
    """log P(k)/P(0) = xβₖ. The coefficients come level by level."""
    population, others = weights.sum(), levels - 1
    shares = weights / population
    basis = Basis.of(matrix, shares)
    # Each predictor and each level is a row, which makes sums over the levels fast.
    x, chosen = basis.matrix.T, indicators(outcome, levels).T

    def model(parameters: Floats) -> Curvature:
        chances = _chances(parameters.reshape(others, -1) @ x)
        residuals = chosen[1:] - chances[1:]
        information = np.zeros((len(parameters),) * 2)
        for rows in blocks_of_cells(len(shares), levels):
            spread = _by_level(chances[1:, rows], x[:, rows])
            weighted = spread * shares[rows]
            information += block_diag(*np.split(weighted @ x[:, rows].T, others))
            information -= weighted @ spread.T
        return Curvature(
            lambda: float(shares @ np.log((chosen * chances).sum(axis=0).clip(1e-300))),
            ((residuals * shares) @ x.T).ravel(),
            information,
            lambda left: left @ _by_level(residuals, x),
            concave=True,
        )

    solution = maximise(model, np.zeros(others * len(x)))
    if solution is None:
        return None
    each = np.eye(others)
    return Fit(
        solution,
        population,
        np.kron(each, basis.to_coefficients),
        np.kron(each, basis.undetermined),
    )


def ordinal(outcome: Floats, matrix: Floats, weights: Floats, *, levels: int) -> Fit | None:
    """logit P(Y ≤ k) = ζₖ − xβ, for a matrix with no intercept. The result is β, then ζ."""
    population, cuts = weights.sum(), levels - 1
    shares = weights / population
    chosen = indicators(outcome, levels)
    if not (shares @ chosen > 0).all():
        return None
    centre = shares @ matrix
    basis = Basis.of(np.where(np.ptp(matrix, axis=0) > 0, matrix - centre, 0), shares)
    # The derivatives of a row's upper and lower latent limits with respect to (β, ζ).
    upper = np.hstack([-basis.matrix, chosen[:, :-1]])
    lower = np.hstack([-basis.matrix, chosen[:, 1:]])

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
        return None
    to_coefficients = block_diag(basis.to_coefficients, np.eye(cuts))
    to_coefficients[-cuts:, :-cuts] = centre @ basis.to_coefficients
    # The thresholds stand in for an intercept, with the opposite sign.
    null = Basis.of(np.column_stack([matrix, -np.ones(len(matrix))]), shares).undetermined
    undetermined = np.vstack([null[:-1], np.repeat(null[-1:], cuts, axis=0)])
    return Fit(solution, population, to_coefficients, undetermined)


def _chances(log_odds: Floats) -> Floats:
    """Each level's chances, from the log odds of the others against the first, a row for each."""
    return softmax(np.vstack([np.zeros(log_odds.shape[1]), log_odds]), axis=0)


def _by_level(factors: Floats, predictors: Floats) -> Floats:
    """Each row of `factors` times each row of `predictors`."""
    return (factors[:, None] * predictors).reshape(-1, predictors.shape[1])


class _OfLevels(Regression):
    @property
    def levels(self) -> list[Any]:
        return self.outcome.labels or []

    @property
    def not_converged(self) -> str:
        return "the model did not converge, or a level of the outcome has no rows here"

    def learn_outcome(self, rows: AnalysedRows) -> Factor:
        return occurring(self.formula.outcome, rows, as_category=True)

    def bind(self, rows: AnalysedRows) -> Self:
        bound = super().bind(rows)
        if len(bound.levels) < 2 or len(bound.terms) > MAX_COLUMNS:
            raise SvymiError(
                f"The outcome {bound.outcome.name!r} has {len(bound.levels)} level(s) here. The "
                f"model needs at least two, and at most {MAX_COLUMNS:,} coefficients."
            )
        return bound

    def within(self, rows: AnalysedRows) -> Self:
        own, outcome = super().within(rows), self.outcome.within(rows)
        if outcome is self.outcome or len(outcome.labels or ()) < 2:
            return own
        levels = listing(outcome.labels or ())
        remark = f"in this domain {outcome.name} has only the levels {levels}"
        return replace(own, outcome=outcome, remark="; ".join(filter(None, [own.remark, remark])))

    def response(self, rows: CompletedRows) -> Floats:
        return outcome_values(self.outcome, rows)

    @abstractmethod
    def predict(
        self, response: Any, matrix: Floats, coefficients: Floats, shares: Floats
    ) -> tuple[Floats, Floats]:
        """Each row's chance of each level, and the gradients of their averages."""

    def linear_predictions(self, columns: Any, matrix: Floats, coefficients: Floats) -> Floats:
        chances, _ = self.predict(None, matrix, coefficients, np.zeros(len(matrix)))
        return logit(chances.clip(1e-15, 1 - 1e-15))

    def inverse_link(self, linear: Floats) -> Floats:
        return expit(linear)


class Multinomial(_OfLevels):
    description = "multinomial logistic regression"

    @property
    def equations(self) -> dict[Any, str]:
        return {level: f"{level}: " for level in self.levels[1:]}

    @property
    def model_terms(self) -> dict[Any, str]:
        each = super().model_terms.items()
        return {prefix + name: term for prefix in self.equations.values() for name, term in each}

    @property
    def traits(self) -> Traits:
        traits, variable = super().traits, self.formula.outcome
        own = variable.columns if variable.is_column or variable.is_category else ()
        return replace(
            traits,
            title=f"Multinomial logistic regression: {self.formula.text}",
            ratio_name="odds ratio",
            shown=[*traits.shown, *own],
            scope=[("Outcome", f"each level of {self.outcome.name} against {self.levels[0]}")],
        )

    def fit(self, response: Floats, matrix: Floats, weights: Floats) -> Fit | None:
        return multinomial(response, matrix, weights, levels=len(self.levels))

    def predict(
        self, response: Any, matrix: Floats, coefficients: Floats, shares: Floats
    ) -> tuple[Floats, Floats]:
        chances = _chances(coefficients.reshape(len(self.levels) - 1, -1) @ matrix.T)
        weighted = chances * shares
        own = block_diag(*(weighted @ matrix))[:, matrix.shape[1] :]
        return chances.T, own - weighted @ _by_level(chances[1:], matrix.T).T


class Ordinal(_OfLevels):
    description = "ordinal logistic (proportional odds) regression"

    @property
    def model_terms(self) -> dict[Any, str]:
        slopes = {name: term for name, term in super().model_terms.items() if term != "Intercept"}
        return slopes | {f"{low}|{high}": THRESHOLDS for low, high in pairwise(self.levels)}

    @property
    def traits(self) -> Traits:
        return replace(
            super().traits,
            title=f"Ordinal logistic regression: {self.formula.text}",
            ratio_name="odds ratio",
            baseline=(THRESHOLDS,),
            scope=[
                ("Outcome", f"a higher {self.outcome.name}: {' < '.join(map(str, self.levels))}")
            ],
        )

    def bind(self, rows: AnalysedRows) -> Self:
        bound = super().bind(rows)
        if not bound.outcome.ordered or not self.formula.intercept:
            name = bound.outcome.name
            raise SvymiError(
                f"An ordinal model needs the formula's intercept, and an order for "
                f"{listing(bound.levels)}: make {name!r} an ordered Categorical, or write "
                f'"C({name}, levels=[...]) ~ ...".'
            )
        return bound

    def fit(self, response: Floats, matrix: Floats, weights: Floats) -> Fit | None:
        return ordinal(response, matrix[:, 1:], weights, levels=len(self.levels))

    def predict(
        self, response: Any, matrix: Floats, coefficients: Floats, shares: Floats
    ) -> tuple[Floats, Floats]:
        slopes, thresholds = np.split(coefficients, [matrix.shape[1] - 1])
        below = expit(thresholds - (matrix[:, 1:] @ slopes)[:, None])
        density = (below * (1 - below)).T * shares
        gradients = np.hstack([-density @ matrix[:, 1:], np.diag(density.sum(axis=1))])
        chances = np.diff(below, axis=1, prepend=0, append=1)
        return chances, np.diff(gradients, axis=0, prepend=0, append=0)
