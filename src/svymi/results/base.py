"""The numbers and tables of a pooled result, in statsmodels' vocabulary."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from svymi.arrays import Floats
from svymi.engine.request import Fitted
from svymi.engine.run import Estimates
from svymi.errors import SvymiError
from svymi.estimators.regression import Regression
from svymi.manuscript.wording import coefficient_names
from svymi.reporting import estimate_plots
from svymi.reporting.frame import as_frame, confidence_limits
from svymi.reporting.labels import Labels
from svymi.reporting.summary import domain_label, estimates_table, ratios_table, summary_table
from svymi.reporting.table import Table

LINKS = {
    "odds ratio": "a regression with a logit link",
    "rate ratio": "a regression with a log link",
    "hazard ratio": "a Cox model",
}


@dataclass(frozen=True, eq=False, repr=False)
class ResultBase:
    """`fitted` says how the estimates were made, unless they were computed from other estimates."""

    estimates: Estimates
    survey: Any = None
    fitted: Fitted | None = None

    @property
    def m(self) -> int:
        """The number of imputations."""
        return self.estimates.pooled.analyses.m

    @property
    def params(self) -> pd.Series:
        """The estimates."""
        return self._series(self.estimates.pooled.estimate)

    @property
    def bse(self) -> pd.Series:
        """Their standard errors."""
        return self._series(self.estimates.pooled.se)

    @property
    def tvalues(self) -> pd.Series:
        """Each estimate over its standard error."""
        return self.params / self.bse.where(self.bse > 0)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for the hypothesis that each estimate is 0, or each of `ratios` 1."""
        return self._series(self.estimates.p_values)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence limits, of the kind that suits the estimator.

        Args:
            alpha: One less the confidence level.

        Returns:
            The lower limits in column 0, and the upper in column 1.

        Examples:
            >>> import svymi
            >>> svymi.simulated.survey().mean("bmi").conf_int().shape
            (1, 2)
        """
        return confidence_limits(self.estimates, alpha)

    def cov_params(self) -> pd.DataFrame:
        """The total covariance of the estimates, between domains too.

        Returns:
            A square frame, labelled like `params`.

        Examples:
            >>> import svymi
            >>> svymi.simulated.survey().mean("bmi", by="sex").cov_params().shape
            (2, 2)
        """
        index = self.estimates.facts.index
        return pd.DataFrame(self.estimates.pooled.covariance(), index, index)

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """All the numbers. The manual's page on results explains the columns.

        Args:
            alpha: One less the confidence level.

        Returns:
            A row for each estimate.

        Examples:
            >>> import svymi
            >>> list(svymi.simulated.survey().mean("bmi").to_frame())[:5]
            ['estimate', 'se', 'df', 'ci_low', 'ci_high']
        """
        return as_frame(self.estimates, alpha)

    def summary(self, alpha: float = 0.05) -> Table:
        """The estimates and how they were made, for an appendix. It is what a result prints.

        Args:
            alpha: One less the confidence level.

        Returns:
            A table with the design, the imputation model and the cost of the missing values.

        Examples:
            >>> import svymi
            >>> svymi.simulated.survey().mean("bmi").summary().title
            'Mean of bmi'
        """
        return summary_table(self.to_frame(alpha), self.estimates, alpha)

    def to_table(
        self,
        alpha: float = 0.05,
        *,
        thousands: bool | None = None,
        labels: Mapping[Any, Any] | None = None,
    ) -> Table:
        """Estimates and intervals to publish. It withholds what fails the NCHS standard.

        Args:
            alpha: One less the confidence level.
            thousands: Show the estimates in thousands. By default totals are, if every standard
                error is 1,000 or more.
            labels: Display labels for columns and levels, as in `ImputedSurvey.table_one`.

        Returns:
            The table.

        Examples:
            >>> import svymi
            >>> svymi.simulated.survey().proportion("sex").to_table().headers
            ['', 'n', '%', 'SE', '95% CI']
        """
        return estimates_table(
            self.to_frame(alpha), self.estimates, alpha, thousands, Labels(labels)
        )

    def odds_ratios(self, alpha: float = 0.05) -> Table:
        """The exponentiated coefficients of a logistic, multinomial or ordinal model.

        Args:
            alpha: One less the confidence level.

        Returns:
            A table of the ratios with their intervals and p-values.

        Raises:
            SvymiError: If the result is of no such model.

        Examples:
            >>> import svymi
            >>> model = svymi.simulated.survey().glm("diabetes ~ bmi", "binomial")
            >>> list(model.odds_ratios().to_frame().index)
            ['bmi']
        """
        return self._ratios("odds ratio", alpha)

    def rate_ratios(self, alpha: float = 0.05) -> Table:
        """The exponentiated coefficients of a model with a log link.

        Args:
            alpha: One less the confidence level.

        Returns:
            A table of the ratios with their intervals and p-values.

        Raises:
            SvymiError: If the result is of no such model.

        Examples:
            >>> import svymi
            >>> svymi.simulated.survey().glm("visits ~ age", "poisson").rate_ratios().headers
            ['', 'Rate ratio', '95% CI', 'p']
        """
        return self._ratios("rate ratio", alpha)

    def hazard_ratios(self, alpha: float = 0.05) -> Table:
        """The exponentiated coefficients of a Cox model.

        Args:
            alpha: One less the confidence level.

        Returns:
            A table of the ratios with their intervals and p-values.

        Raises:
            SvymiError: If the result is of no such model.

        Examples:
            >>> import svymi
            >>> svymi.simulated.survey().cox("Surv(months, dead) ~ age").hazard_ratios().headers
            ['', 'Hazard ratio', '95% CI', 'p']
        """
        return self._ratios("hazard ratio", alpha)

    def plot_forest(self, ax: Any = None) -> Any:
        """Estimates and 95% intervals; odds, rate or hazard ratios where the model has them.

        Args:
            ax: The matplotlib axes to draw on. By default a new figure's.

        Returns:
            The figure.

        Examples:
            >>> import svymi
            >>> figure = svymi.simulated.survey().mean("bmi", by="sex").plot_forest()
        """
        traits = self.estimates.traits
        reference: float | None
        if traits.ratio_name:
            frame, reference = self._ratios(traits.ratio_name, 0.05).to_frame(), 1.0
        else:
            frame, reference = self.to_frame(), traits.limits.null if traits.tests_zero else None
        if frame.empty:
            raise SvymiError("The model has no term to plot besides its intercept.")
        label = traits.ratio_name.capitalize() or traits.title
        return estimate_plots.plot_forest(frame, self._in_words(frame.index), label, reference, ax)

    def plot_se_ratio(self, against: str = "p_missing", ax: Any = None) -> Any:
        """Each estimate's SE ratio over the curves of He's (4), as in his Figures 1 and 2.

        Args:
            against: `"p_missing"` or `"deff"`, for the horizontal axis.
            ax: The matplotlib axes to draw on. By default a new figure's.

        Returns:
            The figure.

        Examples:
            >>> import svymi
            >>> figure = svymi.simulated.survey().mean("bmi", by="sex").plot_se_ratio()
        """
        return estimate_plots.plot_se_ratio(self.to_frame(), against, ax)

    def plot_predicted(self) -> Any:
        """The SE ratios that He's formulas predict, against the actual ones, as in his Figure 3.

        Returns:
            The figure.

        Examples:
            >>> import svymi
            >>> figure = svymi.simulated.survey().mean("bmi", by="sex").plot_predicted()
        """
        return estimate_plots.plot_predicted(self.to_frame())

    def __repr__(self) -> str:
        return self.summary().to_text()

    def _repr_html_(self) -> str:
        return self.summary().to_html()

    def __getstate__(self) -> dict[str, Any]:
        """The numbers can be pickled even if the estimator, such as a lambda, cannot."""
        try:
            pickle.dumps(self.fitted and (self.fitted.request, self.fitted.analysis.estimator))
        except (pickle.PicklingError, AttributeError, TypeError, NotImplementedError):
            traits = replace(self.estimates.traits, outcome=None, model=None)
            return vars(self) | {
                "fitted": None,
                "estimates": replace(self.estimates, traits=traits),
            }
        return vars(self)

    def _series(self, values: Floats) -> pd.Series:
        return pd.Series(values, index=self.estimates.facts.index, copy=True)

    def _in_words(self, index: pd.Index) -> list[str]:
        """Each estimate's name, without a term that all of them share."""
        model = self.fitted and self.fitted.analysis.estimator
        terms = coefficient_names(model, Labels(None)) if isinstance(model, Regression) else {}
        names = [terms.get(term, str(term)) for term in index.get_level_values(-1)]
        if index.nlevels == 1:
            return names
        domains = [domain_label(index.names, label[:-1]) for label in index]
        if len(set(names)) == 1:
            return domains
        return [f"{domain}, {name}" for domain, name in zip(domains, names, strict=True)]

    def _ratios(self, name: str, alpha: float) -> Table:
        if self.estimates.traits.ratio_name != name:
            raise SvymiError(f"Only {LINKS[name]} has {name}s; this is not one.")
        return ratios_table(self.to_frame(alpha), self.estimates, alpha)
