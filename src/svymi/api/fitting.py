"""`fit`, which imputes for one analysis and runs it, and `forecast`, which foresees its FMI."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from svymi.adapters.samplics import ENGINES
from svymi.adapters.svy import as_design
from svymi.data.completed import CompletedData
from svymi.data.expressions import Expression
from svymi.data.formulas import Formula
from svymi.data.frames import Names, as_frame, as_names
from svymi.data.rules import Rule
from svymi.data.survival import SurvivalOutcome
from svymi.data.universe import split_where
from svymi.design.contract import SurveyDesign
from svymi.design.resampling import require_resampling
from svymi.engine.analysis import Analysis
from svymi.engine.bootstrap import with_bootstrap_variance
from svymi.engine.request import Fitted, Request
from svymi.engine.sample import ImputedSample
from svymi.engine.substantive import SubstantiveModel
from svymi.errors import SvymiError, require_choice, require_count
from svymi.estimators.contract import Estimator
from svymi.estimators.cox import Cox
from svymi.estimators.families import regression
from svymi.estimators.kaplan_meier import KaplanMeier
from svymi.estimators.means import MeanOrProportion
from svymi.imputation.impute import Seed
from svymi.imputation.run import RunOptions
from svymi.imputation.specification import Specification, specify
from svymi.information import forecast as forecasting
from svymi.information.graham import imputations_wanted
from svymi.pooling.monte_carlo import fmi_interval
from svymi.results.curves import SurvivalCurves
from svymi.results.result import PooledResult
from svymi.survey import pipeline
from svymi.survey.imputed import ImputedSurvey

AUTO_FIRST, AUTO_MOST = 20, 200


def fit(
    formula: str,
    data: Any,
    design: Any,
    *,
    by: Names = None,
    where: str | None = None,
    family: Any = "gaussian",
    auxiliary: Names = None,
    clusters: Names = None,
    rules: Mapping[str, Rule] | None = None,
    strict: bool = True,
    m: int | str = "auto",
    variance: str = "rubin",
    resamples: int = 200,
    seed: Seed = None,
    engine: str = "default",
    n_jobs: int | None = None,
) -> PooledResult:
    """Impute, estimate on each completed data set, and pool.

    The imputation model is built from the analysis: the formula's variables, interactions and
    non-linear terms, the domains, `auxiliary`, the weight, and nested effects for the design.

    Args:
        formula: `"y ~ 1"` is the mean of a number, or the proportions of a category or of `C(y)`.
            `"Surv(time, event) ~ x"` is a Cox model, and with `~ 1` a survival curve. Any other
            patsy formula is a regression, as is `"y ~ 1"` with a `family`.
        data: A pandas or polars frame of the whole sample, or a statsmodels `MICEData`.
        design: A `Design`, a `ReplicateDesign`, an `svy.Design` or your own `SurveyDesign`.
        by: Estimate within each group of these columns.
        where: Estimate within the rows that meet this expression.
        family: As in `ImputedSurvey.glm`.
        auxiliary: Further columns that help to predict the missing values.
        clusters: Groups inside a PSU, such as physicians or households.
        rules: As in `impute`.
        strict: As in `impute`.
        m: The number of imputations. `"auto"` starts at 20 and adds more, up to 200, until under 1%
            of power is lost at the upper limit of the largest FMI.
        variance: `"rubin"`, or `"bootstrap"` to resample PSUs and impute each resample.
        resamples: Their number.
        seed: Makes the result repeatable, whatever `n_jobs`.
        engine: `"samplics"` estimates with samplics.
        n_jobs: Worker processes; by default all cores if the job is large enough to gain.

    Returns:
        The pooled result. Its `survey` holds the imputations, for further analyses.

    Raises:
        SvymiError: With everything that `check` finds and that would give a wrong number, or if the
            formula cannot be read.

    Examples:
        >>> import svymi
        >>> result = svymi.fit(
        ...     "bmi ~ 1", svymi.simulated.people(), svymi.simulated.DESIGN, auxiliary="age", seed=1
        ... )
        >>> round(result.params["bmi"])
        28
    """
    require_choice("engine", engine, ENGINES)
    require_choice("variance", variance, ("rubin", "bootstrap"))
    resamples, options = require_count("resamples", resamples, 20, 100_000), RunOptions(n_jobs)
    first: Any = AUTO_FIRST if m == "auto" else m
    if hasattr(data, "update_all"):
        from svymi.adapters.mice import drive  # It loads much of statsmodels.

        if auxiliary or clusters or rules or seed is not None:
            raise SvymiError(
                "A MICEData has its own model and rng, so auxiliary, clusters, rules and seed do "
                "not apply."
            )
        driver = drive(data, design, strict=strict, n_jobs=n_jobs)
        if variance == "bootstrap":
            driver.require_resampling()
        request = Request(_estimator(formula, driver.frame, family), by, where, None, engine)
        sample, more = driver.sample(first, request), driver.extended
    else:
        frame = _read_frame(formula, data).copy()
        design = as_design(design, frame.columns)
        request = Request(_estimator(formula, frame, family), by, where, None, engine)
        if variance == "bootstrap":
            require_resampling(design.index(frame))
        specification = _specification(frame, design, request, auxiliary, clusters, rules)
        sample = ImputedSample.impute(
            frame,
            design,
            specification,
            first,
            strict,
            seed,
            options,
            _columns_with_shown_labels(request),
        )
        more = partial(ImputedSample.extended, options=options)
    if m == "auto":
        fitted = _with_enough_imputations(sample, request, more)
    else:
        fitted = pipeline.estimate(sample, request)
    if variance == "bootstrap":
        estimates = with_bootstrap_variance(
            fitted.sample, fitted.analysis, fitted.estimates, resamples, n_jobs
        )
        fitted = replace(fitted, estimates=estimates)
    kind = SurvivalCurves if isinstance(request.estimator, KaplanMeier) else PooledResult
    return kind(fitted.estimates, ImputedSurvey(fitted.sample), fitted)


def forecast(
    formula: str,
    data: Any,
    design: Any,
    *,
    by: Names = None,
    where: str | None = None,
    family: Any = "gaussian",
    auxiliary: Names = None,
    clusters: Names = None,
    rules: Mapping[str, Rule] | None = None,
) -> pd.DataFrame:
    """What the missing values would cost `fit`, found without imputing.

    Args:
        formula: As in `fit`.
        data: A pandas or polars frame of the whole sample.
        design: As in `fit`.
        by: As in `fit`.
        where: As in `fit`.
        family: As in `fit`.
        auxiliary: As in `fit`.
        clusters: As in `fit`.
        rules: As in `fit`.

    Returns:
        A row for each estimate: He's (3) as `fmi_he_obs`; `fmi_forecast`, the closed-form FMI of
        the nested model for the real weights, clusters, covariates and missingness; and `m_needed`.

    Raises:
        SvymiError: As `fit` does.

    Examples:
        >>> import svymi
        >>> found = svymi.forecast("bmi ~ 1", svymi.simulated.people(), svymi.simulated.DESIGN)
        >>> list(found)[3:6]
        ['fmi_he_obs', 'fmi_forecast', 'm_needed']
    """
    frame = _read_frame(formula, data)
    design = as_design(design, frame.columns)
    request = Request(_estimator(formula, frame, family), by, where)
    specification = _specification(frame, design, request, auxiliary, clusters, rules)
    sample, plan = forecasting.placeholder(
        frame, design, specification, _columns_with_shown_labels(request)
    )
    return forecasting.forecast(sample, plan, Analysis.of(sample, request.estimator, by, where))


def _estimator(text: str, frame: pd.DataFrame, family: Any) -> Estimator:
    formula = Formula.parse(text, list(frame.columns))
    plain = isinstance(family, str) and family == "gaussian"
    if SurvivalOutcome.of(formula.outcome):
        if not plain:
            raise SvymiError("A model of Surv() takes no family.")
        return Cox.of(formula) if formula.terms else KaplanMeier.of(formula, None)
    if plain and not formula.terms:
        return MeanOrProportion(formula.outcome)
    return regression(formula, family)


def _specification(
    frame: pd.DataFrame,
    design: SurveyDesign,
    request: Request,
    auxiliary: Names,
    clusters: Names,
    rules: Mapping[str, Rule] | None,
) -> Specification:
    """What the observed data settle of `where` is the universe; the rest is a planned domain."""
    universe, conditions = None, list[Expression]()
    if request.where is not None:
        universe, conditions = split_where(frame, design.index(frame).weights, request.where)
    specification = specify(
        list(frame.columns), design, as_names(auxiliary, "auxiliary"), universe, clusters, rules
    )
    observed = CompletedData(frame, 1, np.ones(len(frame), dtype=bool))
    model = SubstantiveModel.of(observed, [request.estimator], request.by, conditions)
    return model.added_to(specification)


def _columns_with_shown_labels(request: Request) -> tuple[str, ...]:
    """The columns whose labels the result will show, so that a "Refused" cannot hide in them."""
    traits, groups = request.estimator.declared, as_names(request.by, "by")
    outcome = traits.outcome
    if outcome and not traits.model and (outcome.is_column or outcome.is_category):
        return (*groups, *outcome.columns)
    return groups


def _with_enough_imputations(
    sample: ImputedSample, request: Request, more: Callable[[ImputedSample, int], ImputedSample]
) -> Fitted:
    """Add imputations until the FMI asks for no more. Each round analyses only the new ones."""
    sample = pipeline.suited(sample, [request.estimator], request.by, request.where, request.strict)
    analysis, run = pipeline.start(sample, request)
    while True:
        estimates, m = run.estimates(sample), sample.data.m
        wanted = min(imputations_wanted(fmi_interval(estimates.pooled.analyses)[1]), AUTO_MOST)
        if wanted <= m:
            return pipeline.finish(sample, request, analysis, estimates)
        sample = more(sample, min(max(wanted - m, AUTO_FIRST), AUTO_MOST - m))
        anew, new_run = pipeline.start(sample, request)
        if not anew.has_cells_of(analysis):
            # A new imputation has brought a level to some domain, so the model is another one.
            analysis, run = anew, new_run


def _read_frame(formula: Any, data: Any) -> pd.DataFrame:
    if not isinstance(formula, str):
        raise SvymiError(
            "The formula comes first, as text: ('y ~ 1', data, design); got a "
            f"{type(formula).__name__}."
        )
    return as_frame(data)
