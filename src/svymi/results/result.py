"""The pooled result."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from svymi.data.frames import Names, as_frame
from svymi.engine.request import Fitted
from svymi.engine.run import Estimates
from svymi.errors import SvymiError
from svymi.estimators.contract import Traits
from svymi.estimators.cox import ChangeOverTime, Cox
from svymi.manuscript import dose_response, methods, predict, sensitivity, subgroups, trend
from svymi.manuscript.dose_response import DoseResponse
from svymi.manuscript.model import FittedModel
from svymi.manuscript.sensitivity import Sensitivity
from svymi.manuscript.subgroups import Subgroups
from svymi.pooling.analyses import CompleteDataAnalyses, Deferred
from svymi.pooling.joint import as_row
from svymi.pooling.variances import RubinsRules
from svymi.reporting.frame import blank_facts, require_alpha
from svymi.reporting.labels import Labels
from svymi.results.contrasts import Contrasts


class PooledResult(Contrasts):
    """Estimates pooled over imputations, on the design's degrees of freedom.

    It comes from `fit` and from the estimators of an `ImputedSurvey`, and prints its `summary`.

    Attributes:
        survey: The `ImputedSurvey` that was analysed. If imputations were drawn again for this
            analysis, it holds those.

    Examples:
        >>> import svymi
        >>> result = svymi.simulated.survey().glm("bmi ~ age + sex")
        >>> list(result.params.index)
        ['Intercept', 'sex[T.male]', 'age']
    """

    def trend(
        self, column: str, scores: Sequence[float] | Mapping[Any, float] | None = None
    ) -> "PooledResult":
        """The regression again, with an ordered category as a number. Its p is the p for trend.

        Args:
            column: The category, as the formula has it.
            scores: A number for each level, such as its median: a list from low to high, or a
                mapping from the levels. By default 1, 2, 3 and so on.

        Returns:
            A result in which the coefficient named `column` is the change for one unit of score.

        Raises:
            SvymiError: If the model has no such category, or its levels have no order.

        Examples:
            >>> import svymi
            >>> model = svymi.simulated.survey().glm("bmi ~ education + age")
            >>> list(model.trend("education").params.index)
            ['Intercept', 'education', 'age']
        """
        return trend.trend(FittedModel.of(self, "trend"), column, scores)

    def subgroups(self, column: str, by: Names) -> Subgroups:
        """The effect of one column within the groups of each of some others.

        The model is fitted in each group, without the terms of the grouping column. The p for
        interaction tests that the groups' coefficients are equal.

        Args:
            column: The exposure, as the formula has it.
            by: The grouping columns, each of which is taken alone.

        Returns:
            The estimates by variable, level and term, with a table and a forest plot.

        Raises:
            SvymiError: If the model has no such term, or a grouping column has over 50 values.

        Examples:
            >>> import svymi
            >>> model = svymi.simulated.survey().glm("diabetes ~ bmi + age + sex", "binomial")
            >>> list(model.subgroups("bmi", by="sex").to_frame().index)
            [('sex', 'female', 'bmi'), ('sex', 'male', 'bmi')]
        """
        return subgroups.subgroups(FittedModel.of(self, "subgroups", whole=True), column, by)

    def dose_response(
        self,
        column: str,
        knots: int | Sequence[float] = 4,
        reference: float | None = None,
        at: Sequence[float] | None = None,
    ) -> DoseResponse:
        """The regression again, with a restricted cubic spline in one column.

        The spline replaces the model's other terms in that column, such as its quartiles.

        Args:
            column: A number.
            knots: How many, at Harrell's quantiles, or the knots themselves.
            reference: The value with which the others are compared. By default the weighted median.
            at: The values to show. By default 100 from the 1st to the 99th weighted percentile.

        Returns:
            The curve with its band, the tests of association and of non-linearity, and a plot.

        Raises:
            SvymiError: If the column is no number, or stands in an interaction.

        Examples:
            >>> import svymi
            >>> model = svymi.simulated.survey().glm("diabetes ~ bmi + age", "binomial")
            >>> curve = model.dose_response("bmi", reference=25, at=[25, 30])
            >>> float(curve.to_frame().loc[25, "estimate"])
            0.0
        """
        return dose_response.dose_response(
            FittedModel.of(self, "dose_response", whole=True), column, knots, reference, at
        )

    def predict(self, frame: Any, alpha: float = 0.05) -> pd.DataFrame:
        """The regression's prediction for each row of a frame, on the scale of the outcome.

        A logistic model gives risks. A multinomial or ordinal one gives the chance of each level.
        A Cox model gives the hazard ratio against a row whose terms are all zero.

        Args:
            frame: The predictors. A derived variable may be given, or the columns that it comes
                from.
            alpha: One less the confidence level.

        Returns:
            `estimate`, `se`, `df`, `ci_low` and `ci_high` for each row, and NaN for a row with a
            missing predictor. The interval is for the mean, and comes from the scale of the link.

        Raises:
            SvymiError: If a column is absent, or has a level that the model did not see.

        Examples:
            >>> import pandas as pd, svymi
            >>> model = svymi.simulated.survey().glm("diabetes ~ age + sex", "binomial")
            >>> model.predict(pd.DataFrame({"age": [40, 70], "sex": "female"})).shape
            (2, 5)
        """
        model = FittedModel.of(self, "predict", whole=True)
        return predict.predict(model, as_frame(frame, "frame"), require_alpha(alpha))

    def proportional_hazards(self) -> pd.DataFrame:
        """Tests that a Cox model's hazard ratios do not change with time.

        Each is a design-based score test of a term's product with the rank of the event's time.

        Returns:
            A row for each term and one for `"All terms"`, with `statistic`, `df_num`, `df_denom`,
            `p_value` and `note`. A small p speaks against proportional hazards.

        Raises:
            SvymiError: If the result is of no Cox model.

        Examples:
            >>> import svymi
            >>> model = svymi.simulated.survey().cox("Surv(months, dead) ~ age")
            >>> list(model.proportional_hazards().index)
            ['age', 'All terms']
        """
        model = FittedModel.of(self, "proportional_hazards", whole=True)
        if not isinstance(model.regression, Cox):
            raise SvymiError("proportional_hazards checks a Cox model, and this is not one.")
        changes = model.again(ChangeOverTime(model.regression))
        tests = changes.wald_test_terms()
        tests.loc["All terms"] = as_row(changes.estimates.pooled.test_zero)
        return tests

    def sensitivity(
        self,
        column: str,
        shifts: Sequence[Any],
        *,
        level: Any = None,
        term: Any = None,
        null: float = 0,
        alpha: float = 0.05,
    ) -> Sensitivity:
        """The estimates if one column's missing values were not missing at random.

        Each shift is that of `Rule(shift=)`. All come from one run of the chains, which start from
        the present imputations, so the curve is smooth and passes through this result.

        Args:
            column: An imputed column.
            shifts: For a number, how much higher its missing values are than the model says, in its
                own units. For a category, how much higher their log odds of `level` are.
            level: That level. For two levels such as "No" and "Yes", it is the latter by default.
            term: The label of the estimate to follow. By default the first that involves `column`,
                or else the first that is no intercept.
            null: The value that the estimate is tested against, on the scale of `params`.
            alpha: One less the confidence level.

        Returns:
            The estimates by shift, the tipping point and a plot.

        Raises:
            SvymiError: If the column was not imputed by svymi.

        Examples:
            >>> import svymi
            >>> found = svymi.simulated.survey().mean("bmi").sensitivity("bmi", shifts=[-2, 0, 2])
            >>> found.to_frame()["estimate"].is_monotonic_increasing
            True
        """
        return sensitivity.sensitivity(
            self, self._fitted("sensitivity"), column, shifts, level, term, null, alpha
        )

    def methods(self, labels: Mapping[Any, Any] | None = None) -> str:
        """A paragraph for a paper's methods section, on what was done to get this result.

        Args:
            labels: The words for columns and conditions, as in `ImputedSurvey.table_one`.

        Returns:
            The design, the missing shares, the imputation model, the estimator, the pooling and the
            software's versions, followed by the references.

        Raises:
            SvymiError: If the result is of several columns, or was computed from another result.

        Examples:
            >>> import svymi
            >>> "Rubin's rules" in svymi.simulated.survey().mean("bmi").methods()
            True
        """
        return methods.methods(self._fitted("methods"), self.estimates, Labels(labels))

    def _fitted(self, call: str) -> Fitted:
        if self.fitted is None:
            raise SvymiError(
                f"{call} needs the result of one estimator or model, and this one is of several "
                "columns or was computed from another.",
                "Call it on the first result, or on that of one column.",
            )
        return self.fitted


def pool(estimates: Any, covariances: Any, df_complete: Any = np.inf) -> PooledResult:
    """Pool your own analyses by Rubin's rules: T = W + (1 + 1/m)B, on Barnard-Rubin df.

    Args:
        estimates: m numbers, or m × k. A DataFrame's columns, or a Series' index, label the terms.
        covariances: m variances (not standard errors), or m × k × k.
        df_complete: The degrees of freedom with complete data: PSUs minus strata for a survey.

    Returns:
        The pooled result.

    Raises:
        SvymiError: If the shapes disagree, or a value is not finite.

    Examples:
        >>> import svymi
        >>> pooled = svymi.pool([13, 14, 15, 16, 17], [3, 4, 5, 6, 7], df_complete=10).to_frame()
        >>> pooled[["estimate", "se", "df"]].round(3).values.tolist()
        [[15.0, 2.828, 4.459]]
    """
    try:
        table = pd.DataFrame(estimates).astype(float)
        labelled = [
            c.loc[table.columns, table.columns] if isinstance(c, pd.DataFrame) else c
            for c in covariances
        ]
        matrices = np.array(labelled, dtype=float).reshape(
            len(table), table.shape[1], table.shape[1]
        )
        df = np.broadcast_to(np.asarray(df_complete, dtype=float), table.shape[1])
    except (ValueError, TypeError, KeyError) as error:
        raise SvymiError(
            "pool takes m estimates and m variances, or m × k estimates and m × k × k covariances."
        ) from error
    variances = np.diagonal(matrices, axis1=1, axis2=2)
    if table.empty or not np.isfinite(table.to_numpy()).all() or not np.isfinite(matrices).all():
        raise SvymiError("pool needs a finite estimate and covariance from every imputation.")
    if (variances < 0).any() or not (df > 0).all():
        raise SvymiError("Variances cannot be negative, and df_complete must be positive.")
    analyses = CompleteDataAnalyses.of(
        table.to_numpy(), variances, Deferred.of(matrices.mean(axis=0)), df
    )
    lines = (("Imputations", f"m = {len(table)}"), ("Design", f"complete-data df {df.min():g}"))
    traits = Traits("Pooled estimates", tests_zero=True, method=lines)
    return PooledResult(
        Estimates(RubinsRules(analyses), blank_facts(table.columns.rename("term")), traits)
    )
