"""Cox's proportional hazards model, with score residuals as influence values (Binder 1992)."""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self, TypeAlias

import numpy as np
from scipy.stats import rankdata

from svymi.arrays import Floats, Ints, Mask
from svymi.data.coding import Factor
from svymi.data.expressions import Expression
from svymi.data.formulas import Formula
from svymi.data.rows import AnalysedRows, CompletedRows
from svymi.data.survival import SurvivalOutcome, stratified
from svymi.design.contract import Estimate
from svymi.errors import SvymiError, require_choice
from svymi.estimators.contract import Estimator, Traits
from svymi.estimators.newton import Basis, Curvature, Fit, Solution, maximise
from svymi.estimators.regression import Regression
from svymi.risk_sets import PartialLikelihood, RiskSets

# A term's variance within the risk sets, as a share of that in the sample, which counts as none.
NO_INFORMATION = 1e-11
# A fit's `to_coefficients`, and its parameters on that basis.
Start: TypeAlias = tuple[Floats, Floats]


def cox(sets: RiskSets, matrix: Floats, weights: Floats, efron: bool) -> Fit | None:
    """Maximises the weighted partial likelihood, for a matrix with no intercept."""
    shares = weights / weights.sum()
    basis = Basis.of(_centred(matrix, sets.stratum, shares != 0), shares)
    solution = _maximum(sets, basis.matrix, shares, efron)
    if solution is None:
        basis = _varying_in_risk_sets(basis, sets, shares)
        solution = _maximum(sets, basis.matrix, shares, efron)
    if solution is None:
        return None
    return Fit(solution, weights.sum(), basis.to_coefficients, basis.undetermined)


def cox_near(
    sets: RiskSets, matrix: Floats, weights: Floats, efron: bool, earlier: Start
) -> Fit | None:
    """The same in half the steps, on the basis and from the solution of a fit to like data."""
    shares, (to_coefficients, parameters) = weights / weights.sum(), earlier
    x = _centred(matrix, sets.stratum, shares != 0) @ to_coefficients
    solution = _maximum(sets, x, shares, efron, parameters)
    if solution is None:
        return None
    return Fit(solution, weights.sum(), to_coefficients, to_coefficients[:, :0])


def _maximum(
    sets: RiskSets, x: Floats, shares: Floats, efron: bool, start: Floats | None = None
) -> Solution | None:
    """None if there is no maximum, or no information about some combination of the columns."""
    share_of_events = abs(shares[sets.events].sum())
    if not (share_of_events and x.shape[1]):
        return None
    model = partial(_curvature, sets, np.ascontiguousarray(x), shares, efron, share_of_events)
    solution = maximise(model, np.zeros(x.shape[1]) if start is None else start)
    if solution and np.trace(solution.first_covariance) * share_of_events > 1 / NO_INFORMATION:
        return None
    return solution


def _curvature(
    sets: RiskSets, x: Floats, shares: Floats, efron: bool, scale: float, parameters: Floats
) -> Curvature | None:
    likelihood = PartialLikelihood(sets, x, x @ parameters, shares, efron)
    with np.errstate(all="ignore"):
        information = likelihood.information()
    if not np.isfinite(information).all():
        return None

    def scores(left: Floats) -> Floats:
        return left @ likelihood.score_residuals().T

    gradient, concave = likelihood.gradient(), bool(shares.min() >= 0)
    return Curvature(likelihood.log_likelihood, gradient, information, scores, scale, concave)


def _centred(matrix: Floats, stratum: Ints, counted: Mask) -> Floats:
    """Less one counted row of each stratum, whose baseline takes up any constant."""
    reference = np.zeros(stratum.max() + 1, dtype=int)
    reference[stratum[counted]] = np.flatnonzero(counted)
    if len(reference) == 1:
        return matrix - matrix[reference]
    return matrix - matrix.T[:, reference].take(stratum, axis=1).T


def _varying_in_risk_sets(basis: Basis, sets: RiskSets, shares: Floats) -> Basis:
    """Without what is constant in every risk set, as a level is whose members all left early."""
    at_zero = PartialLikelihood(sets, basis.matrix, np.zeros(len(shares)), shares)
    strengths, directions = np.linalg.eigh(at_zero.information())
    least = NO_INFORMATION * abs(shares[sets.events].sum())
    varying, constant = directions[:, strengths > least], directions[:, strengths <= least]
    lost = basis.to_coefficients @ constant
    # What rounding leaves in the other coefficients must not make them undetermined too.
    lost[np.abs(lost) < 1e-7 * np.abs(basis.to_coefficients).sum(axis=1, keepdims=True)] = 0
    undetermined = np.hstack([basis.undetermined, lost])
    return Basis(basis.matrix @ varying, basis.to_coefficients @ varying, undetermined)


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
    # The first fit, from which the other imputations and the replicates start.
    _start: list[Start] = field(default_factory=list, init=False, repr=False)

    @classmethod
    def of(cls, formula: Formula, strata: tuple[str, ...] = (), ties: str = "efron") -> "Cox":
        require_choice("ties", ties, ("efron", "breslow"))
        stratifiers = (*survival_outcome(formula).stratifiers, *map(Expression.of_column, strata))
        if not formula.terms:
            raise SvymiError(
                f"{formula.text!r} has no covariate.", "For survival curves, use survey.survival."
            )
        outcome = stratified(formula.outcome, stratifiers)
        # Categories are coded against a reference, as beside an intercept, which `fit` then drops.
        return cls(replace(formula, outcome=outcome, intercept=True), ties=ties)

    @cached_property
    def survival(self) -> SurvivalOutcome:
        return survival_outcome(self.formula)

    @property
    def model_terms(self) -> dict[Any, str]:
        return {name: term for name, term in super().model_terms.items() if term != "Intercept"}

    @property
    def traits(self) -> Traits:
        strata = ", ".join(each.text for each in self.survival.stratifiers)
        method = [("Ties", f"by {self.ties.capitalize()}'s method")]
        return replace(
            super().traits,
            title=f"Cox regression: {self.formula.text}",
            ratio_name="hazard ratio",
            scope=[("Strata of the baseline hazard", strata)] if strata else [],
            method=method,
        )

    @property
    def outcome_name(self) -> str:
        return self.survival.event.text

    @property
    def description(self) -> str:
        author = self.ties.capitalize()
        return f"Cox proportional hazards regression, with {author}'s method for ties"

    @property
    def not_converged(self) -> str:
        return "the model did not converge, or there is no event here"

    def learn_outcome(self, rows: AnalysedRows) -> Factor:
        require_events(self.survival, rows)
        return Factor(self.formula.outcome)

    def within(self, rows: AnalysedRows) -> Self:
        return replace(super().within(rows))  # A copy, which finds a start of its own.

    def without(self, name: str) -> Self:
        model = super().without(name)
        kept = [
            each
            for each in self.survival.stratifiers
            if not (each.is_column and name in each.columns)
        ]
        outcome = stratified(self.formula.outcome, kept)
        return replace(model, formula=replace(model.formula, outcome=outcome))

    def response(self, rows: CompletedRows) -> RiskSets:
        return self.survival.risk_sets(rows)

    def cases(self, rows: CompletedRows) -> Mask:
        return self.survival.events(rows)

    def fit(self, response: RiskSets, matrix: Floats, weights: Floats) -> Fit | None:
        covariates, efron = matrix[:, 1:], self.ties == "efron"
        whole_model = covariates.shape[1] == len(self.terms)
        if whole_model and self._start:
            fit = cox_near(response, covariates, weights, efron, self._start[0])
            if _is_determined(fit):
                return fit
        fit = cox(response, covariates, weights, efron)
        if whole_model and not self._start and fit and _is_determined(fit):
            self._start.append((fit.to_coefficients, fit.solution.parameters))
        return fit

    def linear_predictions(self, columns: Any, matrix: Floats, coefficients: Floats) -> Floats:
        return (matrix[:, 1:] @ coefficients)[:, None]

    def inverse_link(self, linear: Floats) -> Floats:
        return np.exp(linear)


def _is_determined(fit: Fit | None) -> bool:
    return fit is not None and not fit.notes(np.eye(len(fit.coefficients)))


@dataclass(frozen=True, eq=False)
class ChangeOverTime(Estimator):
    """γ in β(t) = β + γ g(t), by one Newton step from γ = 0. Each term is taken alone.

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

    def estimate(self, sets: RiskSets, matrix: Floats, weights: Floats) -> Estimate:
        fit = self.model.fit(sets, matrix, weights)
        if fit is None or not _is_determined(fit):
            shape = len(weights), len(self.terms)
            return Estimate.absent(shape, "the model has a coefficient with no estimate")
        x = matrix[:, 1:] - matrix[:, 1:].mean(axis=0)
        units, efron = x.std(axis=0), self.model.ties == "efron"
        likelihood = PartialLikelihood(sets, x / units, x @ fit.coefficients, weights, efron)
        g = (rankdata(sets.times[sets.time_of_event]) - 0.5) / len(sets.events) - 0.5
        # The score and the information of γ, less what estimating β takes from them.
        crossed = likelihood.information(g)
        slopes = np.linalg.solve(likelihood.information(), crossed)
        scores = likelihood.score_residuals(g) - likelihood.score_residuals() @ slopes
        information = likelihood.information(g * g) - crossed @ slopes
        terms = np.array([*self.model.model_terms.values()])
        by_term = np.where(terms[:, None] == terms, information, 0)
        influence = scores @ np.linalg.pinv(by_term, hermitian=True) / units
        return Estimate(weights @ influence, influence)
