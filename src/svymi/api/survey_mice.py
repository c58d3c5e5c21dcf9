"""statsmodels' `MICE`, with a design-based analysis."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
from statsmodels.imputation.mice import MICE

from svymi.adapters.mice import drive, separately, together
from svymi.adapters.statsmodels_analysis import as_estimator
from svymi.engine.request import Request
from svymi.engine.sample import ImputedSample
from svymi.errors import SvymiError, require_count
from svymi.reporting.table import Table
from svymi.results.result import PooledResult
from svymi.survey import pipeline
from svymi.survey.imputed import ImputedSurvey

SINGLE_IMPUTATION = (
    "One imputation is analysed as if it were complete data, so these SEs are too small. "
    "Pool several with combine."
)


@dataclass(frozen=True, eq=False, repr=False)
class SurveyMICEResults(PooledResult):
    """A `PooledResult` that also has the names of statsmodels' `MICEResults`.

    Attributes:
        endog_names: The outcome.
        model_class: The statsmodels class that was asked for.

    Examples:
        >>> import statsmodels.api as sm, svymi
        >>> chain = svymi.SurveyMICEData(svymi.simulated.people(), svymi.simulated.DESIGN, ["bmi"])
        >>> svymi.SurveyMICE("bmi ~ age", sm.OLS, chain).fit().exog_names
        ['Intercept', 'age']
    """

    endog_names: str = ""
    model_class: Any = None

    @property
    def _sample(self) -> ImputedSample:
        assert self.fitted is not None
        return self.fitted.sample

    @property
    def exog_names(self) -> list[Any]:
        """The terms."""
        return list(self.params.index)

    @property
    def frac_miss_info(self) -> pd.Series:
        """Each term's fraction of missing information."""
        return self.to_frame()["fmi"]

    def summary(self, alpha: float = 0.05, *, title: str | None = None) -> Table:
        """`PooledResult.summary`, with statsmodels' `title`.

        Args:
            alpha: One less the confidence level.
            title: Replaces the table's title.

        Returns:
            A table with the design, the imputation model and the cost of the missing values.

        Examples:
            >>> import statsmodels.api as sm, svymi
            >>> chain = svymi.SurveyMICEData(svymi.simulated.people(), svymi.Design(), ["bmi"])
            >>> svymi.SurveyMICE("bmi ~ age", sm.OLS, chain).fit().summary(title="Table 2").title
            'Table 2'
        """
        table = super().summary(alpha)
        return table if title is None else table.titled(title)


class SurveyMICE(MICE):
    """statsmodels' `MICE` for a complex survey: weighted estimates with design-based errors.

    A `SurveyMICEData` gets the analysis added to its imputation model, as in `svymi.fit`.

    Args:
        model_formula: The analysis, as a patsy formula.
        model_class: `OLS`, `WLS`, `GLM`, `Logit`, `Probit`, `Poisson`, `NegativeBinomial`,
            `MNLogit`, `OrderedModel` with `distr="logit"`, or `PHReg`.
        data: A `SurveyMICEData`, or a plain `MICEData` with `design`.
        n_skip: The sweeps to pass over between imputations. A `SurveyMICEData` may need more.
        init_kwds: The class's `family` or `ties`, and its `offset`, `exposure`, `status`, `entry`
            or `strata`, each as a column or its name. The weights are always the design's.
        fit_kwds: Accepted as in statsmodels. Those for its optimiser and its covariance have no
            effect.
        design: The sample design, unless `data` has it.

    Raises:
        SvymiError: If there is no design, or svymi has no design-based form of the model.

    Examples:
        >>> import statsmodels.api as sm, svymi
        >>> chain = svymi.SurveyMICEData(
        ...     svymi.simulated.people(), svymi.simulated.DESIGN, ["bmi", "age"], rng=1
        ... )
        >>> list(svymi.SurveyMICE("bmi ~ age", sm.OLS, chain).fit(10, 10).params.index)
        ['Intercept', 'age']
    """

    def __init__(
        self,
        model_formula: str,
        model_class: type,
        data: Any,
        n_skip: int = 3,
        init_kwds: Mapping[str, Any] | None = None,
        fit_kwds: Mapping[str, Any] | None = None,
        *,
        design: Any = None,
    ) -> None:
        require_count("n_skip", n_skip, 0, 10_000)
        super().__init__(model_formula, model_class, data, n_skip, init_kwds, fit_kwds)
        if design is None and not hasattr(data, "design"):
            raise SvymiError(
                "SurveyMICE needs the design.", "Pass a SurveyMICEData, or a MICEData and design=."
            )
        self._driver = drive(data, data.design if design is None else design, 0, n_skip + 1)
        self.design = self._driver.design
        self._estimator = as_estimator(
            model_formula,
            model_class,
            self.init_kwds,
            self.fit_kwds,
            self._driver.frame,
            self.design.weights,
        )

    @property
    def results_list(self) -> list[SurveyMICEResults]:
        """The result of each imputation of the last `fit`, or those that you put here."""
        if self._not_listed is not None:
            self.results_list = [self._analysed(each) for each in separately(self._not_listed)]
        return self._results

    @results_list.setter
    def results_list(self, results: list[SurveyMICEResults]) -> None:
        self._results = results
        self._not_listed: ImputedSample | None = None

    def fit(self, n_burnin: int = 10, n_imputations: int = 10) -> SurveyMICEResults:
        """Impute, fit the model to each data set with the design's weights and variance, and pool.

        Args:
            n_burnin: The sweeps before the first imputation. A `SurveyMICEData` may need more.
            n_imputations: The number of imputations.

        Returns:
            The pooled result, as `svymi.fit` gives it.

        Raises:
            SvymiError: As `svymi.fit` does.

        Examples:
            >>> import statsmodels.api as sm, svymi
            >>> chain = svymi.SurveyMICEData(
            ...     svymi.simulated.people(), svymi.simulated.DESIGN, ["bmi", "age"], rng=1
            ... )
            >>> svymi.SurveyMICE("bmi ~ age", sm.OLS, chain).fit(n_imputations=5).m
            5
        """
        self._driver = drive(self.data, self.design, n_burnin, self.n_skip + 1)
        result = self._analysed(self._driver.sample(n_imputations, Request(self._estimator)))
        self._not_listed = result._sample
        self.endog_names, self.exog_names = result.endog_names, result.exog_names
        return result

    def next_sample(self) -> SurveyMICEResults:
        """Advance the chain by `n_skip` + 1 sweeps, and analyse its data as if they were complete.

        The first call adds the analysis to a `SurveyMICEData`'s model, and burns that in.

        Returns:
            The design-based result of that one data set. Append it to `results_list` for `combine`.

        Examples:
            >>> import statsmodels.api as sm, svymi
            >>> chain = svymi.SurveyMICEData(
            ...     svymi.simulated.people(), svymi.simulated.DESIGN, ["bmi", "age"], rng=1
            ... )
            >>> svymi.SurveyMICE("bmi ~ age", sm.OLS, chain).next_sample().m
            1
        """
        return self._analysed(self._driver.next_sample(Request(self._estimator)))

    def combine(self) -> SurveyMICEResults:
        """Pool the results in `results_list`.

        Returns:
            The pooled result.

        Raises:
            SvymiError: If there are fewer than two.

        Examples:
            >>> import statsmodels.api as sm, svymi
            >>> chain = svymi.SurveyMICEData(
            ...     svymi.simulated.people(), svymi.simulated.DESIGN, ["bmi", "age"], rng=1
            ... )
            >>> mice = svymi.SurveyMICE("bmi ~ age", sm.OLS, chain)
            >>> mice.results_list = [mice.next_sample() for _ in range(3)]
            >>> mice.combine().m
            3
        """
        if len(self.results_list) < 2:
            raise SvymiError("combine needs two or more results in results_list.", "Call fit.")
        return self._analysed(together([result._sample for result in self.results_list]))

    def _analysed(self, sample: ImputedSample) -> SurveyMICEResults:
        fitted = pipeline.estimate(sample, Request(self._estimator))
        estimates = fitted.estimates
        if sample.data.m == 1:
            estimates = replace(estimates, notes=(*estimates.notes, SINGLE_IMPUTATION))
        return SurveyMICEResults(
            estimates,
            ImputedSurvey(fitted.sample),
            fitted,
            endog_names=self.model_formula.partition("~")[0].strip(),
            model_class=self.model_class,
        )
