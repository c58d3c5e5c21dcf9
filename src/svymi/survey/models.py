"""A survey's regressions and survival analyses, and a user's own function."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from svymi.data.formulas import Formula
from svymi.data.frames import Names, as_names
from svymi.engine.request import Request
from svymi.engine.sample import ExternalImputations
from svymi.errors import SvymiError
from svymi.estimators.cox import Cox
from svymi.estimators.custom import FunctionOfFrame
from svymi.estimators.families import regression
from svymi.estimators.kaplan_meier import KaplanMeier
from svymi.estimators.margins import Margins
from svymi.results.curves import SurvivalCurves
from svymi.results.result import PooledResult
from svymi.survey import pipeline
from svymi.survey.base import SurveyBase


class Models(SurveyBase):
    def glm(
        self,
        formula: str,
        family: Any = "gaussian",
        *,
        offset: str | None = None,
        exposure: str | None = None,
        by: Names = None,
        where: str | None = None,
        strict: bool | None = None,
        engine: str = "default",
    ) -> PooledResult:
        """A design-weighted regression.

        Args:
            formula: A patsy formula, such as `"diabetes ~ bmi + rcs(age, 4) + sex"`.
            family: `"gaussian"`, `"binomial"`, `"poisson"`, `"negative_binomial"`, `"gamma"`,
                `"multinomial"`, `"ordinal"`, or a statsmodels family with any link.
            offset: A column that is added to the linear predictor.
            exposure: A column whose logarithm is added to it.
            by: Estimate within each group of these columns.
            where: Estimate within the rows that meet this expression.
            strict: As in `estimate`.
            engine: As in `estimate`.

        Returns:
            The pooled coefficients.

        Raises:
            SvymiError: If the formula cannot be read, the outcome does not suit the family, or as
                `estimate` does.

        Examples:
            >>> import svymi
            >>> list(svymi.simulated.survey().glm("diabetes ~ bmi", "binomial").params.index)
            ['Intercept', 'bmi']
        """
        model = regression(self._formula(formula), family, offset, exposure)
        return self.estimate(model, by=by, where=where, strict=strict, engine=engine)

    def margins(
        self,
        formula: str,
        over: Names,
        family: Any = "gaussian",
        *,
        at: Sequence[Any] | Mapping[str, Sequence[Any]] | None = None,
        by: Names = None,
        where: str | None = None,
        strict: bool | None = None,
        engine: str = "default",
    ) -> PooledResult:
        """The mean prediction if everyone had each level of `over`, or each value `at`.

        The result's `t_test` gives adjusted differences, and its `ratios` adjusted risk ratios. A
        multinomial or ordinal model has a margin for each level of its outcome.

        Args:
            formula: The regression, as in `glm`.
            over: One of its predictors, or several, for each combination of their values.
            family: As in `glm`.
            at: The values of `over`, or a mapping from some of its columns to theirs. By default
                all that occur, up to 20 for a number.
            by: Estimate within each group of these columns.
            where: Estimate within the rows that meet this expression.
            strict: As in `estimate`.
            engine: As in `estimate`.

        Returns:
            The pooled margins, whose errors count those of the coefficients and of the covariates.

        Raises:
            SvymiError: If `over` is no predictor, or as `glm` does.

        Examples:
            >>> import svymi
            >>> survey = svymi.simulated.survey()
            >>> risks = survey.margins("diabetes ~ age + sex", "age", "binomial", at=[40, 60])
            >>> list(risks.params.index)
            [40, 60]
        """
        values = _values_by_predictor(as_names(over, "over"), at)
        margins = Margins(regression(self._formula(formula), family), values)
        return self.estimate(margins, by=by, where=where, strict=strict, engine=engine)

    def cox(
        self,
        formula: str,
        strata: Names = None,
        ties: str = "efron",
        *,
        by: Names = None,
        where: str | None = None,
        strict: bool | None = None,
    ) -> PooledResult:
        """A design-weighted Cox proportional hazards model.

        Args:
            formula: `"Surv(time, event) ~ ..."`, or `"Surv(entry, time, event) ~ ..."` for delayed
                entry. The event is 0 or 1, or a condition such as `status == 2`.
            strata: Columns within whose groups the baseline hazard may differ.
            ties: `"efron"` or `"breslow"`.
            by: Estimate within each group of these columns.
            where: Estimate within the rows that meet this expression.
            strict: As in `estimate`.

        Returns:
            The pooled log hazard ratios. See the result's `hazard_ratios` and
            `proportional_hazards`.

        Raises:
            SvymiError: If a time is negative, the event has other values, nobody has it, or as
                `estimate` does.

        Examples:
            >>> import svymi
            >>> model = svymi.simulated.survey().cox("Surv(months, dead) ~ age", strata="sex")
            >>> list(model.params.index)
            ['age']
        """
        model = Cox.of(self._formula(formula), as_names(strata, "strata"), ties)
        return self.estimate(model, by=by, where=where, strict=strict)

    def survival(
        self,
        formula: str,
        at: float | Sequence[float] | None = None,
        *,
        by: Names = None,
        where: str | None = None,
        strict: bool | None = None,
    ) -> SurvivalCurves:
        """Weighted Kaplan-Meier estimates of the share that has not had the event.

        Args:
            formula: `"Surv(time, event) ~ 1"`, as in `cox`. Columns on its right are taken as `by`.
            at: The times. By default about five round ones.
            by: Estimate within each group of these columns.
            where: Estimate within the rows that meet this expression.
            strict: As in `estimate`.

        Returns:
            The pooled estimates with the numbers at risk, a `plot` and a `log_rank` test.

        Raises:
            SvymiError: As `cox` does.

        Examples:
            >>> import svymi
            >>> curves = svymi.simulated.survey().survival("Surv(months, dead) ~ sex", at=120)
            >>> list(curves.params.index)
            [('female', 120), ('male', 120)]
        """
        parsed = self._formula(formula)
        if not all(factor.is_column or factor.is_category for factor in parsed.factors):
            raise SvymiError(
                f"The groups of {formula!r} must be columns.",
                "Make one with assign, and pass it as by=.",
            )
        groups = as_names(parsed.predictors + as_names(by, "by"), "by")
        request = Request(KaplanMeier.of(parsed, at), groups, where, strict)
        return self._result(pipeline.estimate(self._sample, request), SurvivalCurves)

    def apply(
        self,
        function: Callable[..., Any],
        *,
        columns: Names = None,
        by: Names = None,
        where: str | None = None,
        strict: bool | None = None,
        engine: str = "default",
    ) -> PooledResult:
        """Pool your own statistic, or any fitted statsmodels model.

        Args:
            function: `function(frame, weights)` gets a domain's rows and returns a number, a dict
                or Series, or a fitted model. Its variance is the design's: it is called again with
                each replicate's weights, or with each PSU left out. `function(frame)` may instead
                return a fitted model or a pair (estimates, covariance), whose own covariance is
                then pooled.
            columns: The columns that the function uses. They are checked for missing values, give
                `p_missing`, and are drawn again if their model lacked each other.
            by: Estimate within each group of these columns.
            where: Estimate within the rows that meet this expression.
            strict: As in `estimate`.
            engine: As in `estimate`.

        Returns:
            The pooled values.

        Raises:
            SvymiError: If the function ignores the weights and gives no covariance, or uses a
                column that the imputation model left out and `columns` does not name.

        Examples:
            >>> import numpy as np, svymi
            >>> def sd(frame, weights):
            ...     return np.sqrt(np.cov(frame["bmi"], aweights=weights))
            >>> list(svymi.simulated.survey().apply(sd, columns="bmi").params.index)
            ['statistic']
        """
        if not callable(function):
            raise SvymiError(
                f"apply takes a function of a completed frame; got a {type(function).__name__}."
            )
        data, used = self._sample.data, as_names(columns, "columns")
        withheld = [] if used else self._left_out(strict)
        visible = [name for name in data.names if name not in withheld]
        optional = [] if used else [name for name in visible if name in data.stored]
        estimator = FunctionOfFrame(
            function, used or optional, visible, withheld, optional, self.design.weights
        )
        fitted = pipeline.estimate(self._sample, Request(estimator, by, where, strict, engine))
        return self._result(fitted, PooledResult)

    def _formula(self, text: str) -> Formula:
        return Formula.parse(text, self._sample.data.names)

    def _left_out(self, strict: bool | None) -> list[str]:
        """The columns that the imputation model lacks, which a function must name to use."""
        sample, origin = self._sample, self._sample.origin
        if isinstance(origin, ExternalImputations) or not origin.models:
            return []
        if not pipeline.is_strict(sample, strict):
            return []
        specification, stored = origin.specification, sample.data.stored
        known = {*specification.columns, *specification.clusters, *sample.design_columns}
        sources = {name: variable.sources for name, variable in stored.items()}
        return [name for name in sample.data.names if not known >= sources.get(name, {name})]


def _values_by_predictor(names: Sequence[str], at: Any) -> dict[str, Any]:
    """None stands for all the values that occur."""
    if at is None:
        at = {}
    elif len(names) == 1 and not isinstance(at, Mapping):
        at = {names[0]: at}
    if not (names and isinstance(at, Mapping) and at.keys() <= {*names}):
        raise SvymiError(
            "over names one or more predictors, and with several, at is a mapping such as "
            "{'age': [40, 60]}."
        )
    return {name: at.get(name) for name in names}
