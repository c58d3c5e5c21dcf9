"""Generalised linear models with statsmodels' families and links."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self

import numpy as np
from statsmodels.genmod import families

from svymi.arrays import Floats, Mask, blocks, blocks_of_cells
from svymi.data.columns import Column
from svymi.data.operators import numbers
from svymi.data.rows import AnalysedRows, CompletedRows
from svymi.errors import SvymiError, listing
from svymi.estimators.contract import Traits
from svymi.estimators.links import link_name, means_of, possible_outcomes, slopes_of
from svymi.estimators.newton import Fit
from svymi.estimators.outcomes import outcome_values
from svymi.estimators.regression import Regression
from svymi.estimators.replicate_fits import replicate_coefficients
from svymi.estimators.scoring import fisher_scoring

EVENT_LABELS = ("yes", "true", "y")


def glm(
    outcome: Floats, matrix: Floats, offset: Floats, weights: Floats, family: families.Family
) -> Fit | None:
    """The weighted fit. Its influence values use the expected information, as R's do."""
    fit = fisher_scoring(outcome, matrix, offset, weights, family)
    if fit is None or fit.is_separated:
        return fit
    return replace(
        fit, replicate=partial(replicate_coefficients, outcome, matrix, offset, family, fit)
    )


@dataclass(frozen=True, eq=False)
class GLM(Regression):
    """A regression with one of statsmodels' families.

    Attributes:
        offset: A column that is added to the linear predictor.
        exposure: A column whose logarithm is added to it.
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
        scope = []
        if labels and self.event is not None:
            event, other = labels[self.event], labels[1 - self.event]
            scope = [("Outcome", f"{name} = {event} (against {other})")]
        elif isinstance(self.family, families.Binomial):
            scope = [("Outcome", f"{name} = 1")]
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
        if (family, link) in usual:
            return f"{usual[family, link]} regression"
        return f"a generalised linear model ({family} family, {link} link)"

    @property
    def not_converged(self) -> str:
        bounded_link = isinstance(self.family.link, families.links.Logit)
        if isinstance(self.family, families.Binomial) and not bounded_link:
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
        values = outcome_values(self.outcome, rows)
        lowest, highest = possible_outcomes(self.family)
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
        offset = response[1]
        means, gradient = np.empty(len(matrix)), np.zeros(len(coefficients))
        for rows in blocks(len(matrix)):
            predictor = matrix[rows] @ coefficients + offset[rows]
            means[rows] = fitted = means_of(self.family, predictor)
            gradient += (shares[rows] * slopes_of(self.family, predictor, fitted)) @ matrix[rows]
        return means[:, None], gradient[None]

    def average_predictions(
        self, response: tuple[Floats, Floats], matrix: Floats, coefficients: Floats, shares: Floats
    ) -> Floats:
        """The mean prediction for each row of coefficients, weighted by that row of shares."""
        offset, averages = response[1], np.zeros(len(coefficients))
        for rows in blocks_of_cells(len(matrix), len(coefficients)):
            predictors = coefficients @ matrix[rows].T + offset[rows]
            averages += np.vecdot(shares[:, rows], means_of(self.family, predictors))
        return averages
