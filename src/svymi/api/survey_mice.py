"""statsmodels' `MICE`, with a design-based analysis."""

from collections.abc import Mapping
from typing import Any

from statsmodels.genmod import families
from statsmodels.imputation.mice import MICE

from svymi.adapters.mice import ChainDriver
from svymi.data.formulas import Formula
from svymi.engine.request import Request
from svymi.errors import SvymiError, listing
from svymi.estimators.cox import Cox
from svymi.estimators.families import regression
from svymi.estimators.regression import Regression
from svymi.results.result import PooledResult
from svymi.survey.imputed import ImputedSurvey

# The family that does what each of statsmodels' classes does.
FAMILIES = {
    **dict.fromkeys(["OLS", "WLS", "GLM"], "gaussian"),
    "Logit": "binomial",
    "Probit": families.Binomial(families.links.Probit()),
    "Poisson": "poisson",
    "NegativeBinomial": "negative_binomial",
    "MNLogit": "multinomial",
    "OrderedModel": "ordinal",
}
# These steer statsmodels' optimiser or its covariance, neither of which is used.
UNUSED_FIT_KEYWORDS = {
    "disp",
    "maxiter",
    "method",
    "start_params",
    "tol",
    "cov_type",
    "cov_kwds",
    "use_t",
    "scale",
    "groups",
}


class SurveyMICE(MICE):
    """statsmodels' `MICE` for a complex survey: weighted estimates with design-based errors.

    Args:
        model_formula: The analysis, as a patsy formula.
        model_class: `OLS`, `WLS`, `GLM`, `Logit`, `Probit`, `Poisson`, `NegativeBinomial`,
            `MNLogit`, `OrderedModel` with `distr="logit"`, or `PHReg`.
        data: A `SurveyMICEData`, or a plain `MICEData` with `design`.
        n_skip: The sweeps to pass over between imputations. A `SurveyMICEData` may need more.
        init_kwds: The class's `family`, and its `offset`, `exposure`, `status`, `entry` or `strata`
            as columns' names. The weights are always the design's.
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
        super().__init__(model_formula, model_class, data, n_skip, init_kwds, fit_kwds)
        if design is None and not hasattr(data, "design"):
            raise SvymiError(
                "A plain MICEData knows no design.", "Pass design=, or use SurveyMICEData."
            )
        driver = ChainDriver(data, data.design if design is None else design)
        self.design, self._estimator = driver.design, self._as_estimator(list(driver.frame.columns))

    def fit(self, n_burnin: int = 10, n_imputations: int = 10) -> PooledResult:
        """Impute, fit the model to each data set with the design's weights and variance, and pool.

        Args:
            n_burnin: The sweeps before the first imputation. A `SurveyMICEData` may need more.
            n_imputations: The number of imputations.

        Returns:
            The pooled result, as `svymi.fit` gives it. `results_list` gets each imputation's.

        Examples:
            >>> import statsmodels.api as sm, svymi
            >>> chain = svymi.SurveyMICEData(
            ...     svymi.simulated.people(), svymi.simulated.DESIGN, ["bmi", "age"], rng=1
            ... )
            >>> svymi.SurveyMICE("bmi ~ age", sm.OLS, chain).fit(n_imputations=5).m
            5
        """
        driver = ChainDriver(self.data, self.design, n_burnin, self.n_skip + 1)
        result = ImputedSurvey(driver.sample(n_imputations, Request(self._estimator))).estimate(
            self._estimator
        )
        self.results_list = [self._analysed([result.survey.completed(i)]) for i in range(result.m)]
        self.endog_names, self.exog_names = (
            self._estimator.formula.outcome.text,
            list(result.params.index),
        )
        return result

    def next_sample(self) -> PooledResult:
        """Advance the chain by `n_skip` + 1 sweeps, and analyse its data as if they were complete.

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
        self.data.update_all(self.n_skip + 1)
        return self._analysed([self.data.data])

    def combine(self) -> PooledResult:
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
        return self._analysed([result.survey.completed(0) for result in self.results_list])

    def _analysed(self, frames: list[Any]) -> PooledResult:
        return ImputedSurvey(ChainDriver(self.data, self.design).of_frames(frames)).estimate(
            self._estimator
        )

    def _as_estimator(self, known: list[str]) -> Regression:
        name, given = getattr(self.model_class, "__name__", self.model_class), dict(self.init_kwds)
        columns = {
            key: getattr(value := given.pop(key), "name", value)
            for key in ("offset", "exposure", "status", "entry", "strata")
            if key in given
        }
        family, ties = given.pop("family", FAMILIES.get(name)), given.pop("ties", "breslow")
        weights = [
            getattr(value := given.pop(key), "name", value)
            for key in ("weights", "var_weights", "freq_weights")
            if key in given
        ]
        if name not in (*FAMILIES, "PHReg") or (
            name == "OrderedModel" and given.pop("distr", "probit") != "logit"
        ):
            raise SvymiError(
                f"svymi has no design-based form of this {name}; it has "
                f"{listing([*FAMILIES, 'PHReg'], 12)}, and OrderedModel with distr='logit'.",
                "For any other, use ImputedSurvey.from_mice(...).apply(...).",
            )
        odd = [
            *given,
            *self.fit_kwds.keys() - UNUSED_FIT_KEYWORDS,
            *(key for key, value in columns.items() if not isinstance(value, str)),
        ]
        if odd := odd + ["weights"] * any(
            not isinstance(each, str) or each != self.design.weights for each in weights
        ):
            raise SvymiError(
                f"SurveyMICE cannot take {listing(odd)} as given.",
                "Name a column for an offset, and leave the weights to the design.",
            )
        if name != "PHReg":
            return regression(
                Formula.parse(self.model_formula, known),
                family,
                columns.get("offset"),
                columns.get("exposure"),
            )
        time, _, terms = self.model_formula.partition("~")
        parts = [f"Q({columns['entry']!r})"] * ("entry" in columns) if "entry" in columns else []
        parts += [time, f"Q({columns['status']!r})" if "status" in columns else f"{time} >= 0"]
        return Cox.of(
            Formula.parse(f"Surv({', '.join(parts)}) ~ {terms}", known),
            tuple(filter(None, [columns.get("strata")])),
            ties,
        )
