"""Cox's proportional hazards model, with score residuals as influence values (Binder 1992)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata

from svymi.arrays import Floats, Ints, Mask, summing_matrix
from svymi.data.coding import Factor
from svymi.data.formulas import Formula
from svymi.data.rows import AnalysedRows, CompletedRows
from svymi.data.survival import SurvivalOutcome, stratified
from svymi.design.contract import Estimate
from svymi.errors import SvymiError, require_choice
from svymi.estimators.contract import Estimator, Traits
from svymi.estimators.newton import Basis, Curvature, Fit, maximise
from svymi.estimators.regression import Regression
from svymi.risk_sets import PartialLikelihood, RiskSets


def cox(sets: RiskSets, stratum: Ints, matrix: Floats, weights: Floats, efron: bool) -> Fit | None:
    """The weighted partial likelihood, for a matrix with no intercept."""
    population = weights.sum()
    shares = weights / population
    if not shares[sets.events].any():
        return None
    # Each stratum's baseline stands in for an intercept, so a term that is constant in each is
    # lost.
    summing = summing_matrix(stratum, stratum.max() + 1)
    centred = matrix - ((summing @ matrix) / summing.sum(axis=1)[:, None])[stratum]
    centred[:, np.abs(centred).max(axis=0) <= 1e-12 * np.abs(matrix).max(axis=0)] = 0
    basis = Basis.of(centred, shares)
    x, events = np.ascontiguousarray(basis.matrix), abs(shares[sets.events].sum())

    def model(parameters: Floats) -> Curvature | None:
        likelihood = PartialLikelihood(sets, x, x @ parameters, shares, efron)
        with np.errstate(all="ignore"):
            information = likelihood.information()
        if not np.isfinite(information).all():
            return None
        return Curvature(
            likelihood.log_likelihood,
            likelihood.gradient(),
            information,
            lambda left: left @ likelihood.score_residuals().T,
            events,
        )

    solution = maximise(model, np.zeros(x.shape[1])) if x.shape[1] else None
    return solution and Fit(solution, population, basis.to_coefficients, basis.undetermined)


def survival_outcome(formula: Formula) -> SurvivalOutcome:
    if outcome := SurvivalOutcome.of(formula.outcome):
        return outcome
    raise SvymiError(
        f"The outcome of {formula.text!r} must be a time to an event.",
        "Write 'Surv(time, event) ~ ...'.",
    )


def require_events(outcome: SurvivalOutcome, rows: AnalysedRows) -> None:
    if not any(outcome.events(each).any() for each in rows.each(outcome.event.columns)):
        raise SvymiError(
            f"No analysed row has the event {outcome.event.text!r}.",
            "Check its coding, and where=.",
        )


@dataclass(frozen=True, eq=False)
class Cox(Regression):
    ties: str = "efron"

    @classmethod
    def of(cls, formula: Formula, strata: tuple[str, ...] = (), ties: str = "efron") -> "Cox":
        require_choice("ties", ties, ("efron", "breslow"))
        survival_outcome(formula)
        if not formula.terms:
            raise SvymiError(
                f"{formula.text!r} has no covariate.", "For survival curves, use survey.survival."
            )
        return cls(
            replace(formula, outcome=stratified(formula.outcome, strata), intercept=True), ties=ties
        )

    @cached_property
    def survival(self) -> SurvivalOutcome:
        return survival_outcome(self.formula)

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.formula.columns, *self.survival.strata)

    @property
    def model_terms(self) -> dict[Any, str]:
        return {name: term for name, term in super().model_terms.items() if term != "Intercept"}

    @property
    def traits(self) -> Traits:
        strata = [("Strata of the baseline hazard", ", ".join(self.survival.strata))] * bool(
            self.survival.strata
        )
        method = [("Ties", f"by {self.ties.capitalize()}'s method")]
        return replace(
            super().traits,
            title=f"Cox regression: {self.formula.text}",
            ratio_name="hazard ratio",
            scope=strata,
            method=method,
        )

    @property
    def outcome_name(self) -> str:
        return self.survival.event.text

    @property
    def description(self) -> str:
        return (
            f"Cox proportional hazards regression, with {self.ties.capitalize()}'s method for ties"
        )

    @property
    def not_converged(self) -> str:
        return "the model did not converge, or there is no event here"

    def learn_outcome(self, rows: AnalysedRows) -> Factor:
        require_events(self.survival, rows)
        return Factor(self.formula.outcome)

    def without(self, name: str) -> Self:
        strata = [other for other in self.survival.strata if other != name]
        outcome = self.formula.outcome
        if len(strata) < len(self.survival.strata):
            outcome = stratified(type(outcome).parse(outcome.text, outcome.columns), strata)
        return replace(own := super().without(name), formula=replace(own.formula, outcome=outcome))

    def response(self, rows: CompletedRows) -> tuple[RiskSets, Ints]:
        return self.survival.risk_sets(rows)

    def cases(self, rows: CompletedRows) -> Mask:
        return self.survival.events(rows)

    def fit(self, response: tuple[RiskSets, Ints], matrix: Floats, weights: Floats) -> Fit | None:
        return cox(*response, matrix[:, 1:], weights, self.ties == "efron")

    def linear_predictions(self, columns: Any, matrix: Floats, coefficients: Floats) -> Floats:
        return (matrix[:, 1:] @ coefficients)[:, None]

    def inverse_link(self, linear: Floats) -> Floats:
        return np.exp(linear)


@dataclass(frozen=True, eq=False)
class ChangeOverTime(Estimator):
    """γ in β(t) = β + γ g(t), by one Newton step from γ = 0, for each term with the others' at
    zero.

    g is the rank of the event's time, from −½ to ½. The test of γ = 0 is the design-based form of
    Grambsch and Therneau's (1994) score test.
    """

    model: Cox

    @property
    def columns(self) -> tuple[str, ...]:
        return self.model.columns

    @property
    def terms(self) -> list[str]:
        return self.model.terms

    @property
    def declared(self) -> Traits:
        return self.model.declared

    @property
    def traits(self) -> Traits:
        return replace(
            self.model.traits,
            title=f"Change in the log hazard ratios over time: {self.model.formula.text}",
            ratio_name="",
        )

    def bind(self, rows: AnalysedRows) -> Estimator:
        return ChangeOverTime(self.model.bind(rows))

    def arrays(self, rows: CompletedRows) -> tuple[Any, Floats]:
        return self.model.arrays(rows)

    def estimate(
        self, response: tuple[RiskSets, Ints], matrix: Floats, weights: Floats
    ) -> Estimate:
        fit, (sets, _), size = self.model.fit(response, matrix, weights), response, len(self.terms)
        if fit is None or fit.notes(np.eye(size)):
            return Estimate.absent(
                (len(weights), size), "the model has a coefficient with no estimate"
            )
        x = matrix[:, 1:] - matrix[:, 1:].mean(axis=0)
        units = x.std(axis=0)
        likelihood = PartialLikelihood(
            sets, x / units, x @ fit.coefficients, weights, self.model.ties == "efron"
        )
        g = (rankdata(sets.times[sets.time_of_event]) - 0.5) / len(sets.events) - 0.5
        crossed = likelihood.information(g)
        slopes = np.linalg.solve(likelihood.information(), crossed)
        scores = likelihood.score_residuals(g) - likelihood.score_residuals() @ slopes
        information, terms = (
            likelihood.information(g * g) - crossed @ slopes,
            np.array([*self.model.model_terms.values()]),
        )
        influence = (
            scores @ np.linalg.pinv(information * (terms[:, None] == terms), hermitian=True) / units
        )
        return Estimate(weights @ influence, influence)
