"""Generalised linear models with statsmodels' families and links."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache, partial
from operator import imul
from typing import Self

import numpy as np
from statsmodels.genmod import families

from svymi.arrays import Floats, Mask, blocks
from svymi.data.columns import Column
from svymi.data.operators import numbers
from svymi.data.rows import AnalysedRows, CompletedRows
from svymi.errors import SvymiError, listing
from svymi.estimators.contract import Traits
from svymi.estimators.newton import Basis, Curvature, Fit, Solution, maximise
from svymi.estimators.outcomes import outcome_values
from svymi.estimators.regression import Regression

PILOT_FROM_ROWS, PILOT_STEP = 100_000, 23
EVENT_LABELS = ("yes", "true", "y")


def link_name(family: families.Family) -> str:
    """By name, since statsmodels has each link under two, and its probit is a kind of logit."""
    return type(family.link).__name__.lower()


def possible_outcomes(family: families.Family) -> tuple[float, float]:
    """The least and greatest outcome that the family allows."""
    if isinstance(family, families.Binomial):
        return 0, 1
    if isinstance(family, families.Gamma | families.InverseGaussian):
        return np.finfo(float).tiny, np.inf
    return (-np.inf if isinstance(family, families.Gaussian) else 0), np.inf


def glm(
    outcome: Floats, matrix: Floats, offset: Floats, weights: Floats, family: families.Family
) -> Fit | None:
    """The weighted fit. Its influence values use the expected information, as R's do."""
    population = weights.sum()
    basis = Basis.of(matrix, weights / population)
    solution = fit_glm(outcome, basis.matrix, offset, weights / population, family)
    return solution and Fit(solution, population, basis.to_coefficients, basis.undetermined)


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
        start = level * (shares @ matrix)
        if highest == 1 and not isinstance(family.link, families.links.Logit):
            relaxed = maximise(
                partial(_unbounded_binomial, outcome, matrix, offset, shares, family.link), start
            )
            start = start if relaxed is None else relaxed.parameters
        return maximise(model, start)


def _unbounded_binomial(
    outcome: Floats,
    matrix: Floats,
    offset: Floats,
    shares: Floats,
    link: families.links.Link,
    parameters: Floats,
) -> Curvature | None:
    """The binomial likelihood, letting an event's risk pass 1 and a non-event's pass 0.

    Under a log or identity link, Fisher scoring stalls at those limits on its way to a maximum
    that lies inside them.
    """
    predictor = matrix @ parameters + offset
    risks, slope = link.inverse(predictor), link.inverse_deriv(predictor)
    events, others = np.where(outcome > 0, risks, 1), np.where(outcome < 1, 1 - risks, 1)
    if not min(events.min(), others.min()) > 0:
        return None
    score = outcome / events - (1 - outcome) / others
    bend = slope**2 * (
        outcome / events**2 + (1 - outcome) / others**2
    ) - score * link.inverse_deriv2(predictor)
    return Curvature(
        lambda: shares @ (outcome * np.log(events) + (1 - outcome) * np.log(others)),
        (shares * score * slope) @ matrix,
        (matrix.T * (shares * bend)) @ matrix,
        lambda left: left @ matrix.T * (score * slope),
    )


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


@dataclass(frozen=True, eq=False)
class GLM(Regression):
    """`offset` names a column that is added to the linear predictor; `exposure`, one whose
    log is.
    """

    family: families.Family = field(default_factory=families.Gaussian)
    offset: str | None = None
    exposure: str | None = None

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.formula.columns + self.predictors))

    @property
    def predictors(self) -> tuple[str, ...]:
        return (*self.formula.predictors, *filter(None, (self.offset, self.exposure)))

    @property
    def event(self) -> int | None:
        """The position of the level whose odds are modelled, if the outcome has two."""
        if self.outcome.labels is None:
            return None
        return 0 if str(self.outcome.labels[0]).casefold() in EVENT_LABELS else 1

    @property
    def traits(self) -> Traits:
        name, labels, link = self.outcome.name, self.outcome.labels, link_name(self.family)
        binomial = isinstance(self.family, families.Binomial)
        scope = [("Outcome", f"{name} = 1")] * binomial
        if labels and self.event is not None:
            scope = [
                ("Outcome", f"{name} = {labels[self.event]} (against {labels[1 - self.event]})")
            ]
        return replace(
            super().traits,
            title=f"{type(self.family).__name__} regression, {link} link: {self.formula.text}",
            ratio_name={"logit": "odds ratio", "log": "rate ratio"}.get(link, ""),
            scope=scope,
        )

    @property
    def description(self) -> str:
        family, link = type(self.family).__name__, link_name(self.family)
        usual = {
            ("Gaussian", "identity"): "linear",
            ("Binomial", "logit"): "logistic",
            ("Poisson", "log"): "Poisson",
            ("NegativeBinomial", "log"): "negative binomial",
        }
        return (
            f"{usual[family, link]} regression"
            if (family, link) in usual
            else f"a generalised linear model ({family} family, {link} link)"
        )

    @property
    def not_converged(self) -> str:
        if isinstance(self.family, families.Binomial) and not isinstance(
            self.family.link, families.links.Logit
        ):
            return (
                "the model would give some rows a risk outside 0 to 1; for risk ratios, use "
                "family='poisson' or margins"
            )
        return "the model did not converge; try another link"

    def bind(self, rows: AnalysedRows) -> Self:
        if self.exposure and link_name(self.family) != "log":
            raise SvymiError("exposure= needs a log link, as family='poisson' has.")
        bound = super().bind(rows)
        name, labels = bound.outcome.name, bound.outcome.labels
        if labels is not None and len(labels) != 2:
            # A subgroup in which nobody has the event still has both levels.
            whole = rows.none[name].labels if self.formula.outcome.is_column else [False, True]
            if len(whole) == 2 and set(labels) < set(whole):
                return replace(bound, outcome=replace(bound.outcome, labels=whole))
            likely = next((x for x in labels if str(x).casefold() in EVENT_LABELS), labels[-1])
            raise SvymiError(
                f"The outcome {name!r} has the level(s) {listing(labels)}, and this model needs "
                f"two. Make non-answers missing, name the event as in I({name} == {likely!r}) ~ "
                "..., or use family='multinomial' or 'ordinal'."
            )
        return bound

    def response(self, rows: CompletedRows) -> tuple[Floats, Floats]:
        values, (lowest, highest) = (
            outcome_values(self.outcome, rows),
            possible_outcomes(self.family),
        )
        if self.event is not None:
            values = (values == self.event).astype(float)
        elif values.min() < lowest or values.max() > highest:
            name, impossible = self.outcome.name, values[(values < lowest) | (values > highest)]
            raise SvymiError(
                f"{name!r} has values that a {type(self.family).__name__} model cannot have: "
                f"{listing(np.unique(impossible), 4)}. For a yes/no outcome, name the event, as in "
                f"'I({name} == 1) ~ ...'."
            )
        return values, self.offsets(rows, len(values))

    def offsets(self, rows: Mapping[str, Column], size: int) -> Floats:
        total = np.zeros(size) if self.offset is None else numbers(rows[self.offset])
        if self.exposure is None:
            return total
        if ((exposure := numbers(rows[self.exposure])) <= 0).any():
            raise SvymiError(f"The exposure {self.exposure!r} must hold positive numbers.")
        return total + np.log(exposure)

    def fit(self, response: tuple[Floats, Floats], matrix: Floats, weights: Floats) -> Fit | None:
        outcome, offset = response
        return glm(outcome, matrix, offset, weights, self.family)

    def cases(self, rows: CompletedRows) -> Mask | None:
        values = self.response(rows)[0]
        return values == 1 if ((values == 0) | (values == 1)).all() else None

    def linear_predictions(
        self, columns: Mapping[str, Column], matrix: Floats, coefficients: Floats
    ) -> Floats:
        return (matrix @ coefficients + self.offsets(columns, len(matrix)))[:, None]

    def inverse_link(self, linear: Floats) -> Floats:
        return self.family.link.inverse(linear)

    def predict(
        self, response: tuple[Floats, Floats], matrix: Floats, coefficients: Floats, shares: Floats
    ) -> tuple[Floats, Floats]:
        """Each row's mean, and the gradient of their average with respect to the coefficients."""
        predictor, link = matrix @ coefficients + response[1], self.family.link
        return link.inverse(predictor)[:, None], (shares * link.inverse_deriv(predictor))[
            None
        ] @ matrix
