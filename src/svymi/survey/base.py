"""What the parts of an `ImputedSurvey` share: its data, and the call that runs an estimator."""

from collections.abc import Sequence
from typing import Self, TypeVar

from svymi.data.frames import Names
from svymi.design.contract import SurveyDesign
from svymi.engine.joined import joined
from svymi.engine.request import Fitted, Request
from svymi.engine.sample import ImputedSample
from svymi.errors import SvymiError
from svymi.estimators.contract import Estimator
from svymi.results.result import PooledResult
from svymi.survey import pipeline

Result = TypeVar("Result", bound=PooledResult)


class SurveyBase:
    def __init__(self, sample: ImputedSample) -> None:
        self._sample = sample

    @property
    def m(self) -> int:
        """The number of imputations."""
        return self._sample.data.m

    @property
    def design(self) -> SurveyDesign:
        """The sample design."""
        return self._sample.design

    def estimate(
        self,
        estimator: Estimator,
        *,
        by: Names = None,
        where: str | None = None,
        strict: bool | None = None,
        engine: str = "default",
    ) -> PooledResult:
        """Run any estimator in each domain of each imputation, and pool.

        `mean`, `glm` and the others are this call with one of svymi's own estimators.

        Args:
            estimator: An instance of a subclass of `svymi.Estimator`.
            by: A column, or several. There is an estimate for each of their groups.
            where: An expression for the rows to analyse. Like `by`, it is evaluated in each
                imputation, and the other rows keep their place in the design.
            strict: If true, columns whose imputation model lacks a column or a term of this
                analysis are drawn again for it. If false, the imputations are used as they are. By
                default it is what `impute` was given, which is true unless you said otherwise.
            engine: `"samplics"` has samplics compute each imputation's estimates and variances.

        Returns:
            The pooled result. An estimate that has no answer is NaN, with a `note`.

        Raises:
            SvymiError: If a column is unknown, has missing values that cannot be imputed, or holds
                codes for a missing answer.

        Examples:
            >>> import svymi
            >>> class Above30(svymi.Estimator):
            ...     columns, terms = ["bmi"], ["people above 30"]
            ...
            ...     def estimate(self, bmi, weights):
            ...         return svymi.Estimate(weights @ (bmi > 30), influence=1.0 * (bmi > 30))
            >>> svymi.simulated.survey().estimate(Above30(), by="sex").params.shape
            (2,)
        """
        request = Request(estimator, by, where, strict, engine)
        return self._result(pipeline.estimate(self._sample, request), PooledResult)

    def _estimate_each(
        self,
        estimators: Sequence[Estimator],
        by: Names,
        where: str | None,
        strict: bool | None,
        engine: str,
    ) -> PooledResult:
        if not estimators:
            raise SvymiError("Name at least one column.")
        request = Request(estimators[0], by, where, strict, engine)
        parts = pipeline.estimate_each(self._sample, estimators, request)
        if len(parts) == 1:
            return self._result(parts[0], PooledResult)
        return PooledResult(joined(parts), self._with(parts[0].sample))

    def _result(self, fitted: Fitted, kind: type[Result]) -> Result:
        return kind(fitted.estimates, self._with(fitted.sample), fitted)

    def _with(self, sample: ImputedSample) -> Self:
        return self if sample is self._sample else type(self)(sample)
