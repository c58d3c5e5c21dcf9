"""The pooled result, in statsmodels' vocabulary."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr
from statsmodels.tools.numdiff import approx_fprime

from svymi.arrays import Floats
from svymi.errors import SvymiError
from svymi.information import monte_carlo
from svymi.information.he import he_fmi, se_ratio
from svymi.pooling.analyses import Analyses, Deferred
from svymi.pooling.intervals import korn_graubard, t_interval
from svymi.pooling.joint import FTest
from svymi.pooling.rubin import rubin_fmi
from svymi.reporting import estimate_plots
from svymi.reporting.contrasts import read_contrasts
from svymi.reporting.reliability import nchs_reliability
from svymi.reporting.summary import Account, estimates_table, ratios_table, summary_table
from svymi.reporting.table import Table

FACTS = ("n", "p_missing", "deff_obs", "deff_com")


@dataclass(frozen=True, eq=False, repr=False)
class PooledResult:
    """Estimates pooled over imputations, on the design's degrees of freedom.

    Attributes:
        survey: The `ImputedSurvey` that was analysed.
    """

    analyses: Analyses
    facts: pd.DataFrame
    account: Account
    survey: Any = None

    @property
    def m(self) -> int:
        """The number of imputations."""
        return self.analyses.m

    @property
    def params(self) -> pd.Series:
        """The estimates."""
        return self._series(self.analyses.estimate)

    @property
    def bse(self) -> pd.Series:
        """Their standard errors."""
        return self._series(np.sqrt(self.analyses.variance))

    @property
    def tvalues(self) -> pd.Series:
        """Each estimate over its standard error."""
        return self.params / self.bse.where(self.bse > 0)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for the hypothesis that each estimate is zero."""
        return self._series(2 * stdtr(self.analyses.df, -np.abs(self.tvalues.to_numpy())))

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence limits in columns 0 and 1: Korn-Graubard for proportions, t for the rest."""
        if not 0 < alpha <= 0.5:
            raise SvymiError(
                f"alpha is the share outside the interval, 0.05 for 95%; got {alpha!r}."
            )
        pooled = self.analyses
        if self.account.is_proportion:
            limits = korn_graubard(
                pooled.estimate, pooled.variance, self.facts["n"].to_numpy(), pooled.df, alpha
            )
        else:
            limits = t_interval(pooled.estimate, np.sqrt(pooled.variance), pooled.df, alpha)
        return pd.DataFrame(dict(enumerate(limits)), index=self.facts.index)

    def cov_params(self) -> pd.DataFrame:
        """The total covariance, between domains too."""
        return pd.DataFrame(self.analyses.covariance(), self.facts.index, self.facts.index)

    def to_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """One row for each estimate. The manual's page on results explains the columns."""
        pooled, facts, limits = self.analyses, self.facts, self.conf_int(alpha)
        singly = "se_naive" in facts
        fmi = pooled.fmi * (np.nan if singly else 1)
        fmi_low, fmi_high = (
            limit * (np.nan if singly else 1) for limit in monte_carlo.fmi_interval(pooled)
        )
        he_obs, he_com = he_approximations(facts)
        columns = {
            "estimate": pooled.estimate,
            "se": np.sqrt(pooled.variance),
            **({"se_naive": facts["se_naive"]} if singly else {}),
            "df": pooled.df,
            "ci_low": limits[0],
            "ci_high": limits[1],
            "p_value": self.pvalues,
            **{name: facts[name] for name in FACTS},
            "within": facts["se_naive"] ** 2 if singly else pooled.within,
            "between": pooled.between * (np.nan if singly else 1),
            "fmi": fmi,
            "fmi_low": fmi_low,
            "fmi_high": fmi_high,
            "fmi_he_obs": he_obs,
            "fmi_he_com": he_com,
            "fmi_rubin": rubin_fmi(fmi, pooled.df),
            "se_ratio": se_ratio(he_com if singly else fmi),
            "mc_error": monte_carlo.estimate_error(pooled),
            "mc_error_se": monte_carlo.se_error(pooled),
        }
        if self.account.is_proportion:
            width = np.diff(self.conf_int().to_numpy()).ravel()
            columns["reliability"], columns["reliability_reason"] = nchs_reliability(
                pooled.estimate, pooled.variance, facts["n"].to_numpy(), pooled.df_complete, width
            )
        columns["note"] = facts["note"]
        return pd.DataFrame(
            {name: np.asarray(values) for name, values in columns.items()}, facts.index
        )

    def summary(self, alpha: float = 0.05) -> Table:
        """The estimates and how they were made, for an appendix."""
        bootstrap = self.analyses.resampled is not None
        return summary_table(self.to_frame(alpha), self.account, self.m, alpha, bootstrap)

    def to_table(self, alpha: float = 0.05) -> Table:
        """Estimates and intervals to publish. It withholds what fails the NCHS standard."""
        return estimates_table(self.to_frame(alpha), self.account, alpha)

    def odds_ratios(self, alpha: float = 0.05) -> Table:
        """The exponentiated coefficients of a logistic, multinomial or ordinal model."""
        return self._ratios("odds ratio", alpha)

    def rate_ratios(self, alpha: float = 0.05) -> Table:
        """The exponentiated coefficients of a model with a log link."""
        return self._ratios("rate ratio", alpha)

    def t_test(self, r_matrix: Any) -> "PooledResult":
        """Linear contrasts, with the covariance between the estimates.

        Args:
            r_matrix: Weights by label, `{label: weight}`, or a list of these; or one of
                statsmodels'
                forms: a matrix R, a pair (R, q), or text such as `"age = 0.1"`.
        """
        weights, constants, names = read_contrasts(r_matrix, self.facts.index)
        return self._combined(
            weights, -constants, names, f"Contrasts: {self.account.title}", self.account.ratio_name
        )

    def delta_method(self, function: Callable[[pd.Series], Any]) -> "PooledResult":
        """A non-linear function of the estimates, linearised at their pooled values.

        Args:
            function: From `params` to a number, or to a dict or Series of them, as in
                `lambda p: p["Male", True] / p["Female", True]`.
        """
        estimate, known = self.analyses.estimate, ~np.isnan(self.analyses.estimate)

        def at(values: Floats) -> pd.Series:
            full = estimate.copy()
            full[known] = values
            return pd.Series(function(self._series(full)), dtype=float)

        centre = at(estimate[known])
        errors = np.nan_to_num(np.sqrt(self.analyses.variance))
        steps = 1e-4 * np.where(errors > 0, errors, np.maximum(np.abs(estimate), 1e-8))[known]
        gradient = np.zeros((len(centre), len(estimate)))
        slopes = approx_fprime(estimate[known], lambda v: at(v).to_numpy(), steps, centered=True)
        gradient[:, known] = np.reshape(slopes, (len(centre), -1))
        if not np.isfinite(gradient).all():
            raise SvymiError(
                "The function is not finite at the estimates, or uses one that is NaN."
            )
        shift = centre.to_numpy() - gradient @ np.nan_to_num(estimate)
        return self._combined(
            gradient, shift, list(centre.index), f"Delta method: {self.account.title}", ""
        )

    def wald_test(self, r_matrix: Any) -> FTest:
        """The joint test of the contrasts, which are given as for `t_test`."""
        weights, constants, _ = read_contrasts(r_matrix, self.facts.index)
        return self.analyses.combine(weights, -constants).test_zero()

    def wald_test_terms(self) -> pd.DataFrame:
        """A joint test of each term of a regression, in each domain."""
        terms, index = self.account.model_terms, self.facts.index
        if not terms:
            raise SvymiError(
                "wald_test_terms is for regressions. To compare domains, use wald_test."
            )
        tests = {}
        for start in range(0, len(index), sum(map(len, terms.values()))):
            for term, positions in terms.items():
                if term != "thresholds":
                    weights = np.zeros((len(positions), len(index)))
                    weights[np.arange(len(positions)), np.add(positions, start)] = 1
                    label = (*index[start][:-1], term) if index.nlevels > 1 else term
                    tests[label] = as_row(
                        self.analyses.combine(weights, np.zeros(len(weights))).test_zero
                    )
        return pd.DataFrame(tests.values(), index=pd.Index(list(tests)).set_names(index.names))

    def plot_forest(self, ax: Any = None) -> Any:
        """Estimates and 95% intervals; odds or rate ratios where the model has them."""
        name = self.account.ratio_name
        frame = self._ratios(name, 0.05).to_frame() if name else self.to_frame()
        reference = 1.0 if name else 0.0 if self.account.tests_zero else None
        return estimate_plots.plot_forest(
            frame, name.capitalize() or self.account.title, reference, ax
        )

    def plot_se_ratio(self, against: str = "p_missing", ax: Any = None) -> Any:
        """SE ratios over He's curves, against `"p_missing"` or `"deff"` (He's Figures 1 and 2)."""
        return estimate_plots.plot_se_ratio(self.to_frame(), against, ax)

    def plot_predicted(self) -> Any:
        """The SE ratios that He's formulas predict, against the actual ones (He's Figure 3)."""
        return estimate_plots.plot_predicted(self.to_frame())

    def __repr__(self) -> str:
        return self.summary().to_text()

    def _repr_html_(self) -> str:
        return self.summary().to_html()

    def _series(self, values: Floats) -> pd.Series:
        return pd.Series(values, index=self.facts.index, copy=True)

    def _ratios(self, name: str, alpha: float) -> Table:
        if self.account.ratio_name != name:
            link = "logit" if name == "odds ratio" else "log"
            raise SvymiError(f"Only a regression with a {link} link has {name}s; this is not one.")
        return ratios_table(self.to_frame(alpha), self.account, alpha)

    def _combined(
        self, weights: Floats, shift: Floats, names: list[Any], title: str, ratio_name: str
    ) -> "PooledResult":
        combined = self.analyses.combine(weights, shift)
        facts = blank_facts(pd.Index(names, name="term", tupleize_cols=False))
        facts["note"] = np.where(
            np.isnan(combined.variance), "it uses an estimate with no standard error", ""
        )
        if "se_naive" in self.facts:
            facts["se_naive"] = np.nan
        account = replace(
            self.account, statistic="contrast", title=title, model_terms={}, ratio_name=ratio_name
        )
        return PooledResult(combined, facts, account, self.survey)


def pool(estimates: Any, covariances: Any, df_complete: Any = np.inf) -> PooledResult:
    """Pool your own analyses by Rubin's rules: T = W + (1 + 1/m)B, on Barnard-Rubin df.

    Args:
        estimates: m numbers, or m × k. A DataFrame's columns, or a Series' index, label the terms.
        covariances: m variances (not standard errors), or m × k × k.
        df_complete: The degrees of freedom with complete data: PSUs minus strata for a survey.

    Examples:
        >>> pooled = pool([13, 14, 15, 16, 17], [3, 4, 5, 6, 7], df_complete=10).to_frame()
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
    analyses = Analyses.of(table.to_numpy(), variances, Deferred.of(matrices.mean(axis=0)), df)
    lines = (("Imputations", f"m = {len(table)}"), ("Design", f"complete-data df {df.min():g}"))
    return PooledResult(
        analyses,
        blank_facts(table.columns.rename("term")),
        Account("pool", "Pooled estimates", lines),
    )


def he_approximations(facts: pd.DataFrame) -> tuple[Floats, Floats]:
    """He's (3) and (4), which are 0 where nothing is missing whatever the design effect."""
    p = facts["p_missing"].to_numpy()
    return (
        np.where(p == 0, 0, he_fmi(p, facts["deff_obs"].to_numpy(), "observed")),
        np.where(p == 0, 0, he_fmi(p, facts["deff_com"].to_numpy(), "completed")),
    )


def as_row(test: Callable[[], FTest]) -> dict[str, Any]:
    """A test as a row of a table, where one that cannot be made must not cost the others."""
    try:
        found, note = test(), ""
    except SvymiError as error:
        found, note = FTest(np.nan, np.nan, np.nan), str(error)
    return {**vars(found), "p_value": found.p_value, "note": note}


def blank_facts(index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame({**dict.fromkeys(FACTS, np.nan), "note": ""}, index=index)
