"""What all regressions share: a formula coded once, and notes that name the term at fault."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from svymi.arrays import Floats, Mask
from svymi.data.coding import Coding, Factor
from svymi.data.columns import Column
from svymi.data.formulas import Formula, Term
from svymi.data.rows import AnalysedRows, CompletedRows
from svymi.design.contract import Estimate
from svymi.errors import SvymiError, listing
from svymi.estimators.contract import Estimator, Traits
from svymi.estimators.newton import SEPARATED, Fit
from svymi.estimators.outcomes import occurring

NO_SPREAD = "no standard error: the estimate rests on one PSU, or on too few rows"


@dataclass(frozen=True, eq=False)
class Regression(Estimator):
    """A subclass says how its `response` is read and how it is `fit`.

    Attributes:
        coding: The right-hand side, once bound.
        outcome: The left-hand side, once bound.
        remark: A note for every coefficient.
    """

    formula: Formula
    coding: Coding = None  # type: ignore[assignment]
    outcome: Factor = None  # type: ignore[assignment]
    remark: str = ""

    @abstractmethod
    def response(self, rows: CompletedRows) -> Any:
        """All that `fit` needs besides the model matrix and the weights."""

    @abstractmethod
    def fit(self, response: Any, matrix: Floats, weights: Floats) -> Fit | None:
        """None if the model does not converge."""

    @abstractmethod
    def linear_predictions(
        self, columns: Mapping[str, Column], matrix: Floats, coefficients: Floats
    ) -> Floats:
        """Rows by outcomes, on a scale where a symmetric interval is sound."""

    @abstractmethod
    def inverse_link(self, linear: Floats) -> Floats:
        """From that scale to the outcome's."""

    @property
    @abstractmethod
    def description(self) -> str:
        """What a methods section calls the model."""

    def cases(self, rows: CompletedRows) -> Mask | None:
        """The rows with the event, if the outcome is one."""
        return None

    @property
    def equations(self) -> dict[Any, str]:
        """For each outcome that has coefficients of its own, what their labels begin with."""
        return {"": ""}

    def with_terms(self, terms: Sequence[Term]) -> Self:
        return replace(self, formula=self.formula.with_terms(terms))

    def without(self, name: str) -> Self:
        """The model within one group of a column, where its terms would be constant."""
        others = [t for t in self.formula.terms if not any(f.columns == (name,) for f in t)]
        return self.with_terms(others)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.formula.columns

    @property
    def outcome_name(self) -> str:
        return self.outcome.name

    @property
    def predictors(self) -> tuple[str, ...]:
        """The columns that a prediction needs."""
        return self.formula.predictors

    @property
    def model_terms(self) -> dict[Any, str]:
        """The term of each estimate, by its label."""
        return {each.name: each.term for each in self.coding.coefficients}

    @property
    def terms(self) -> list[str]:
        return list(self.model_terms)

    @property
    def traits(self) -> Traits:
        shown = [
            factor.name
            for factor in self.coding.factors.values()
            if factor.labels and (factor.expression.is_column or factor.expression.is_category)
        ]
        return Traits(
            self.formula.text,
            tests_zero=True,
            zero_variance_note=NO_SPREAD,
            shown=shown,
            outcome=self.formula.outcome,
            model=self.formula,
            model_terms=self.model_terms,
            baseline=("Intercept",),
        )

    @property
    def declared(self) -> Traits:
        return Traits(outcome=self.formula.outcome, model=self.formula)

    @property
    def not_converged(self) -> str:
        return "the model did not converge"

    def bind(self, rows: AnalysedRows) -> Self:
        if not any(True for _ in rows.each(())):
            raise SvymiError(f"No row is left to fit {self.formula.text!r} to. Check where=.")
        if any(factor.text == "Intercept" for factor in self.formula.factors):
            raise SvymiError("A predictor cannot be called 'Intercept'.", "Rename the column.")
        coding = Coding.learn(self.formula, rows)
        return replace(self, coding=coding, outcome=self.learn_outcome(rows))

    def learn_outcome(self, rows: AnalysedRows) -> Factor:
        return occurring(self.formula.outcome, rows)

    def within(self, rows: AnalysedRows) -> Self:
        """A domain that lacks a level is fitted as it would be alone, with `where`."""
        try:
            coding = self.coding.within(rows)
        except SvymiError:  # It lacks the reference that the caller chose.
            return self
        if coding is self.coding:
            return self
        moved = []
        for text, factor in coding.factors.items():
            usual = self.coding.factors[text].labels
            if factor.labels and usual and factor.contrast is None and factor.labels[0] != usual[0]:
                moved.append(f"{factor.name} is compared with {factor.labels[0]!r}")
        remark = f"in this domain {' and '.join(moved)}, for lack of the usual reference"
        return replace(self, coding=coding, remark=remark if moved else "")

    def arrays(self, rows: CompletedRows) -> tuple[Any, Floats]:
        return self.response(rows), self.coding.matrix(rows, len(rows.weights))

    def estimate(self, response: Any, matrix: Floats, weights: Floats) -> Estimate:
        shape = len(weights), len(self.terms)
        fit = self.fit(response, matrix, weights)
        if fit is None:
            note = self._separation_note(response, matrix, weights) or self.not_converged
            found = Estimate.absent(shape, note)
        elif fit.is_separated:
            found = fit.estimate(self._separation_note(response, matrix, weights) or SEPARATED)
        else:
            found = fit.estimate()
        notes = dict.fromkeys(range(shape[1]), self.remark) if self.remark else {}
        if np.count_nonzero(weights) <= matrix.shape[1]:
            notes = dict.fromkeys(range(shape[1]), NO_SPREAD)
            found = replace(found, influence=np.full(shape, np.nan))
        return replace(found, notes=notes | {**found.notes})

    def _separation_note(self, response: Any, matrix: Floats, weights: Floats) -> str:
        """Names the terms that separate the outcome on their own, since others may fail too."""
        terms = self.coding.terms
        intercept, culprits = terms.pop("Intercept", []), []
        for term, columns in terms.items():
            alone = self.fit(response, matrix[:, intercept + columns], weights)
            if alone is not None and alone.is_separated:
                culprits.append(term)
        if not culprits:
            return ""
        named = listing(culprits)
        return f"no finite estimate: {named} predicts the outcome perfectly (separation)"
