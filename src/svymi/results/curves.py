"""Survival curves: a result that can be drawn, and whose groups can be compared."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from svymi.engine.analysis import analysed_rows
from svymi.estimators.cox import survival_outcome
from svymi.estimators.kaplan_meier import KaplanMeier, LogRank, round_times
from svymi.pooling.joint import FTest, as_row
from svymi.reporting.labels import Labels
from svymi.reporting.survival_plot import plot_survival
from svymi.results.result import PooledResult

MOST_STEPS_DRAWN = 200


class SurvivalCurves(PooledResult):
    """The result of `ImputedSurvey.survival`: a `PooledResult` with a plot and a test.

    Its frame has two more columns, the unweighted numbers `at_risk` and of `events` by then.

    Examples:
        >>> import svymi
        >>> curves = svymi.simulated.survey().survival("Surv(months, dead) ~ 1", at=[60, 120])
        >>> list(curves.params.index)
        [60, 120]
    """

    def log_rank(self) -> FTest:
        """The design-based log-rank test that the groups have the same survival at all times.

        Returns:
            The F statistic, its degrees of freedom and its p-value.

        Raises:
            SvymiError: If there is only one group.

        Examples:
            >>> import svymi
            >>> svymi.simulated.survey().survival(
            ...     "Surv(months, dead) ~ 1", by="sex"
            ... ).log_rank().df_num
            1
        """
        scores = self._again(
            LogRank(self._estimator.formula, self._fitted("log_rank").analysis.domains.by), by=None
        )
        return scores.estimates.pooled.test_zero()

    def plot(self, *, labels: Any = None, cumulative: bool = False) -> Any:
        """The whole curves with their 95% bands, the numbers at risk, and the log-rank p-value.

        Args:
            labels: Display labels for columns and levels, as in `ImputedSurvey.table_one`.
            cumulative: Draw the share that has had the event, which rises from zero.

        Returns:
            The matplotlib figure.

        Examples:
            >>> import svymi
            >>> figure = (
            ...     svymi.simulated.survey().survival("Surv(months, dead) ~ 1", by="sex").plot()
            ... )
        """
        fitted, outcome = self._fitted("plot"), survival_outcome(self._estimator.formula)
        rows = next(analysed_rows(fitted.sample, fitted.analysis.domains).each(()))
        entry, exit = outcome.times(rows)
        start, times = 0 if entry is None else entry.min(), np.unique(exit[outcome.events(rows)])
        if len(times) > MOST_STEPS_DRAWN:
            times = np.linspace(times[0], times[-1], MOST_STEPS_DRAWN)
        ticks = [time for time in round_times(start, exit.max()) if time >= start]
        terms = np.unique([start, *times, *ticks, exit.max()]).tolist()
        frame: pd.DataFrame = self._again(
            replace(self._estimator, terms=terms), fitted.request.by
        ).to_frame()
        p = as_row(self.log_rank)["p_value"] if fitted.request.by else np.nan
        return plot_survival(frame, ticks, outcome.time.text, p, Labels(labels), cumulative)

    @property
    def _estimator(self) -> KaplanMeier:
        return self._fitted("This").analysis.estimator  # type: ignore[return-value]

    def _again(self, estimator: Any, by: Any) -> PooledResult:
        request = self._fitted("This").request
        return self.survey.estimate(estimator, by=by, where=request.where, strict=request.strict)
