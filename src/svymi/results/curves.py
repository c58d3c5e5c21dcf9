"""Survival curves: a result that can be drawn, and whose groups can be compared."""

from dataclasses import replace
from math import ceil
from typing import Any

import numpy as np
import pandas as pd

from svymi.data.frames import Names
from svymi.engine.analysis import analysed_rows
from svymi.estimators.contract import Estimator
from svymi.estimators.kaplan_meier import KaplanMeier, LogRank, round_times
from svymi.pooling.joint import FTest, as_row
from svymi.reporting.labels import Labels
from svymi.reporting.survival_plot import plot_survival
from svymi.results.result import PooledResult

MOST_STEPS_DRAWN = 200
# Each time has an influence value for each row, so a large file is drawn a few times at once.
CELLS_AT_ONCE = 10_000_000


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
            >>> curves = svymi.simulated.survey().survival("Surv(months, dead) ~ sex")
            >>> curves.log_rank().df_num
            1
        """
        groups = self._fitted("log_rank").analysis.domains.by
        scores = self._again(LogRank(self._estimator.formula, groups), by=None)
        return scores.estimates.pooled.test_zero()

    def plot(self, *, labels: Any = None, cumulative: bool = False) -> Any:
        """The whole curves with their 95% bands, the numbers at risk, and the log-rank p-value.

        Args:
            labels: Display labels for columns and levels, as in `ImputedSurvey.table_one`.
            cumulative: Draw the share that has had the event, which rises from zero.

        Returns:
            The matplotlib figure.

        Raises:
            SvymiError: If matplotlib is not installed.

        Examples:
            >>> import svymi
            >>> figure = svymi.simulated.survey().survival("Surv(months, dead) ~ sex").plot()
        """
        fitted, outcome, names = self._fitted("plot"), self._estimator.survival, Labels(labels)
        rows = next(analysed_rows(fitted.sample, fitted.analysis.domains).each(()))
        entry, exit = outcome.times(rows)
        start = 0 if entry is None else entry.min()
        steps = np.unique(exit[outcome.events(rows)])
        if len(steps) > MOST_STEPS_DRAWN:
            steps = np.linspace(steps[0], steps[-1], MOST_STEPS_DRAWN)
        ticks = [time for time in round_times(start, exit.max()) if time >= start]
        times = np.unique([start, *steps, *ticks, exit.max()])
        batches = min(ceil(len(times) * len(exit) / CELLS_AT_ONCE), len(times))
        frame = pd.concat(
            self._again(replace(self._estimator, terms=some.tolist()), fitted.request.by).to_frame()
            for some in np.array_split(times, batches)
        )
        p_value = as_row(self.log_rank)["p_value"] if fitted.request.by else np.nan
        return plot_survival(frame, ticks, outcome.time.text, p_value, names, cumulative)

    @property
    def _estimator(self) -> KaplanMeier:
        estimator = self._fitted("A curve").analysis.estimator
        assert isinstance(estimator, KaplanMeier)
        return estimator

    def _again(self, estimator: Estimator, by: Names) -> PooledResult:
        request = self._fitted("A curve").request
        return self.survey.estimate(estimator, by=by, where=request.where, strict=request.strict)
