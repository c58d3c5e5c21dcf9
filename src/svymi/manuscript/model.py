"""A fitted regression, as the analyses that follow from it need it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from statsmodels.genmod import families

from svymi.data.coding import Coefficient, Factor
from svymi.data.formulas import Term
from svymi.data.frames import Names
from svymi.data.rows import AnalysedRows
from svymi.engine.analysis import analysed_rows
from svymi.engine.request import Fitted
from svymi.errors import SvymiError, listing
from svymi.estimators.contract import Estimator
from svymi.estimators.glm import GLM
from svymi.estimators.regression import Regression
from svymi.manuscript.wording import expression_name, factor_name, with_words
from svymi.reporting.labels import Labels, in_words

if TYPE_CHECKING:
    from svymi.results.result import PooledResult

OF_AMOUNTS = (families.Gaussian, families.Gamma, families.InverseGaussian, families.Tweedie)


@dataclass(frozen=True, eq=False)
class FittedModel:
    """`regression` is bound: it knows its levels and knots."""

    result: "PooledResult"
    fitted: Fitted
    regression: Regression

    @classmethod
    def of(cls, result: Any, call: str, whole: bool = False) -> "FittedModel":
        """With `whole`, it must be one model, and not one for each of some domains."""
        fitted = getattr(result, "fitted", None)
        if fitted is None or not isinstance(fitted.analysis.estimator, Regression):
            raise SvymiError(f"{call} needs the result of a regression, from glm, cox or fit.")
        if whole and fitted.request.by:
            raise SvymiError(
                f"{call} needs one model, and this result has one for each group of "
                f"{listing(fitted.request.by)}.",
                "Fit a group with where=.",
            )
        return cls(result, fitted, fitted.analysis.estimator)

    @cached_property
    def rows(self) -> AnalysedRows:
        return analysed_rows(self.fitted.sample, self.fitted.analysis.domains)

    @property
    def factors(self) -> list[Factor]:
        return list(self.regression.coding.factors.values())

    @property
    def has_ratios(self) -> bool:
        return bool(self.result.estimates.traits.ratio_name)

    def again(self, estimator: Estimator, by: Names = None) -> "PooledResult":
        """Another model of the same rows."""
        request = self.fitted.request
        result: PooledResult = self.result.survey.estimate(
            estimator, by=by or request.by, where=request.where, strict=request.strict
        )
        return result

    def with_terms(self, terms: Sequence[Term], without: str | None = None) -> Regression:
        """The model with other terms. In "0 + group + x" the groups stood in for an intercept."""
        model = self.regression.without(without) if without else self.regression
        factors = self.regression.coding.factors
        spanned = any(
            all(factors[f.text].labels or factors[f.text].spans_intercept for f in term)
            for term in self.regression.formula.terms
        )
        formula = replace(model.formula, intercept=model.formula.intercept or spanned)
        return replace(model, formula=formula).with_terms(terms)

    def lacks_reference(self, factor: Factor) -> bool:
        """Whether each of its levels has a coefficient, as happens without an intercept."""
        own = self.coefficients(factor.expression.text)
        return bool(factor.labels) and len(own) == len(factor.labels or ())

    def factors_of(self, name: str) -> list[Factor]:
        """The factors that go by that name, or that are made of that column alone."""
        found = [
            factor
            for factor in self.factors
            if name in (factor.name, factor.expression.text) or factor.expression.columns == (name,)
        ]
        if not found:
            raise SvymiError(
                f"The model has no term {name!r}; it has {listing(f.name for f in self.factors)}."
            )
        return found

    def coefficients(self, term: str | None = None) -> list[Coefficient]:
        """Those that are effects, of all terms or of one."""
        every = self.regression.coding.coefficients
        return [each for each in every if each.parts and term in (None, each.term)]

    def interacting_with(self, factors: Collection[Factor]) -> list[Factor]:
        """The other factors that stand in a product with any of these."""
        products = ([factor for factor, _ in each.parts] for each in self.coefficients())
        partners = (f for own in products if any(g in factors for g in own) for f in own)
        return [factor for factor in dict.fromkeys(partners) if factor not in factors]

    def effect_name(self, labels: Labels) -> str:
        """What a table calls an estimate. What a log link gives depends on the outcome."""
        name, model = self.result.estimates.traits.ratio_name, self.regression
        if name == "rate ratio" and isinstance(model, GLM) and not (model.offset or model.exposure):
            if all(model.cases(rows) is not None for rows in self.rows.each(model.columns)):
                name = "risk ratio"
            elif isinstance(model.family, OF_AMOUNTS):
                name = "mean ratio"
        return labels.column(name or "coefficient")

    def outcome_name(self, labels: Labels) -> str:
        return expression_name(self.regression.outcome_name, self.regression.columns, labels)

    def outcome_level(self, level: Any, labels: Labels) -> str:
        return labels.level(self.regression.outcome.name, level)

    def scope(self, labels: Labels) -> list[tuple[str, str]]:
        """The outcome, the rows and the like, with the caller's labels."""
        outcome = self.regression.outcome
        words = {str(level): self.outcome_level(level, labels) for level in outcome.labels or ()}
        words |= {name: labels.column(name) for name in self.regression.columns}
        words[outcome.name] = self.outcome_name(labels)
        lines = {
            name: text if name == "Rows" else with_words(text, words)
            for name, text in self.result.estimates.traits.scope
        }
        is_condition = [str(level) for level in outcome.labels or ()] == ["False", "True"]
        if is_condition or "Outcome" not in lines:
            lines.pop("Outcome", None)
            lines = {"Outcome": words[outcome.name], **lines}
        return labels.scope(list(lines.items()))

    def adjustments(self, shown: Collection[Factor], labels: Labels) -> str:
        """The other factors, in words."""
        others = (factor_name(factor, labels) for factor in self.factors if factor not in shown)
        return in_words(list(dict.fromkeys(others)))
