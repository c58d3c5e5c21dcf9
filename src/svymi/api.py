"""The calls that start from a frame with missing values."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
from statsmodels.imputation.mice import MICEData

from svymi.adapters import mice
from svymi.analysis import forecast as forecasting
from svymi.analysis.agreement import checked
from svymi.analysis.bootstrap import with_bootstrap_variance
from svymi.analysis.engine import run
from svymi.analysis.question import Question
from svymi.analysis.solving import ENGINES, solver_for
from svymi.analysis.study import Study
from svymi.data.frames import Names, as_frame
from svymi.design import AnyDesign, require_design
from svymi.design.resampling import require_resampling
from svymi.errors import SvymiError, require_choice, require_count
from svymi.imputation.chain import SurveyMICEData
from svymi.imputation.impute import Seed
from svymi.imputation.plan import make_plan
from svymi.imputation.specification import Domains, Rule, specify
from svymi.reporting.result import PooledResult
from svymi.reporting.summary import imputations_wanted
from svymi.survey import ImputedSurvey

AUTO_FIRST, AUTO_MOST = 20, 200


def fit(
    formula: str,
    data: Any,
    design: AnyDesign,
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
            Any other patsy formula is a regression.
        data: A pandas or polars frame of the whole sample, or a statsmodels `MICEData`.
        by: Estimate within each group of these columns.
        where: Estimate within the rows that meet this expression.
        family: As in `ImputedSurvey.glm`.
        auxiliary: Further columns that help to predict the missing values.
        clusters: Groups inside a PSU, such as physicians or households.
        rules: As in `impute`.
        strict: As in `impute`.
        m: The number of imputations. `"auto"` starts at 20 and adds more, up to 200, until under 1%
            of power is lost at the upper limit of the largest FMI.
        variance: `"rubin"`, or `"bootstrap"` to resample PSUs and impute each of the `resamples`.
        seed: Makes the result repeatable, whatever `n_jobs`.
        engine: `"samplics"` estimates with samplics.
        n_jobs: Worker processes; by default all cores if the job is large enough to gain.

    Examples:
        >>> import numpy as np, pandas as pd, svymi
        >>> rng = np.random.default_rng(1)
        >>> simulated = pd.DataFrame({"town": np.repeat(range(30), 10), "y": rng.normal(size=300)})
        >>> simulated.loc[::5, "y"] = np.nan
        >>> result = svymi.fit("y ~ 1", simulated, svymi.Design(psu="town"), seed=1)
        >>> float(result.to_frame().loc["y", "p_missing"])
        0.2
    """
    require_design(design)
    require_choice("engine", engine, ENGINES)
    require_choice("variance", variance, ("rubin", "bootstrap"))
    resamples = require_count("resamples", resamples, 20, 100_000)
    first: Any = AUTO_FIRST if m == "auto" else m
    if isinstance(data, MICEData):
        if auxiliary or clusters or rules or seed is not None:
            raise SvymiError(
                "A MICEData has its own model and rng, so auxiliary, clusters, rules and seed do "
                "not apply."
            )
        question = Question.of(formula, list(data.data.columns), family, by, where)
        study = Study.of_chain(data, design, first, mice.BURN_IN, mice.THIN, strict)
    else:
        frame = _frame_after(formula, data)
        question = Question.of(formula, list(frame.columns), family, by, where)
        sample = design.index(frame)
        if variance == "bootstrap":
            require_resampling(sample)
        specification = question.specification(
            frame, design, sample.weights, auxiliary, clusters, rules
        )
        study = Study.of_imputation(
            frame.copy(), design, sample, specification, first, strict, seed, n_jobs
        )
    while True:
        request = checked(study, question.request(study), question.model)
        result = run(study, request, solver_for(engine, study, request))
        wanted = min(imputations_wanted(result.to_frame()), AUTO_MOST) if m == "auto" else 0
        if wanted <= result.m:
            break
        more = min(max(wanted - result.m, AUTO_FIRST), AUTO_MOST - result.m)
        own_chain = isinstance(data, MICEData) and not isinstance(data, SurveyMICEData)
        study = study.continued(data, more) if own_chain else study.extended(more, n_jobs)
    if variance == "bootstrap":
        result = with_bootstrap_variance(study, question, result, resamples, n_jobs)
    return replace(result, survey=ImputedSurvey(study))


def impute(
    data: Any,
    design: AnyDesign,
    columns: Names = None,
    *,
    where: str | None = None,
    domains: Domains = None,
    clusters: Names = None,
    rules: Mapping[str, Rule] | None = None,
    analyses: str | Iterable[str] | None = None,
    strict: bool = True,
    m: int = 20,
    seed: Seed = None,
    n_jobs: int | None = None,
) -> ImputedSurvey:
    """Impute once, for many analyses.

    Args:
        data: A pandas or polars frame of the whole sample. It is not changed.
        columns: The variables of the model; by default all but the design's. The rest are carried
            along unchanged.
        where: The universe. Other rows are not imputed or counted, but stay in the design.
        domains: Columns by which you will report. A tuple of columns plans their crossing.
        clusters: Groups inside a PSU, such as physicians or households.
        rules: A `Rule` for each column that needs one: skip patterns, bounds, method, predictors.
        analyses: Formulas of the regressions that you will fit, if they have interactions or
            non-linear terms.
        strict: Refuse an analysis that uses a column or a term which the model lacks.
        m: The number of imputations.
        seed: Makes the result repeatable, whatever `n_jobs`.
        n_jobs: Worker processes; by default all cores if the job is large enough to gain.

    Examples:
        >>> import pandas as pd, svymi
        >>> frame = pd.DataFrame({"smokes": ["Yes", "No", None, "No"], "age": [30, 41, 52, 35]})
        >>> svymi.impute(frame, svymi.Design(), m=5, seed=1)
        <ImputedSurvey: 4 of 4 rows, m = 5, imputed: smokes>
    """
    frame = as_frame(data).copy()
    specification = specify(
        frame,
        design,
        columns,
        where=where,
        domains=domains,
        clusters=clusters,
        rules=rules,
        analyses=analyses,
    )
    return ImputedSurvey(
        Study.of_imputation(
            frame, design, design.index(frame), specification, m, strict, seed, n_jobs
        )
    )


def forecast(
    formula: str,
    data: Any,
    design: AnyDesign,
    *,
    by: Names = None,
    where: str | None = None,
    family: Any = "gaussian",
    auxiliary: Names = None,
    clusters: Names = None,
    rules: Mapping[str, Rule] | None = None,
) -> pd.DataFrame:
    """What the missing values would cost `fit`, found without imputing.

    Returns:
        A row for each estimate: He's (3) as `fmi_he_obs`; `fmi_forecast`, the closed-form FMI of
        the nested model for the real weights, clusters, covariates and missingness; and `m_needed`.
    """
    require_design(design)
    frame = _frame_after(formula, data)
    question, sample = (
        Question.of(formula, list(frame.columns), family, by, where),
        design.index(frame),
    )
    plan = make_plan(
        frame,
        sample,
        question.specification(frame, design, sample.weights, auxiliary, clusters, rules),
    )
    study = forecasting.placeholder_study(frame, design, sample, plan)
    return forecasting.forecast(
        study, plan, question.request(study), question.formula.outcome.columns
    )


def _frame_after(formula: Any, data: Any) -> pd.DataFrame:
    if not isinstance(formula, str):
        raise SvymiError(
            "The formula comes first, as text: ('y ~ 1', data, design); got a "
            f"{type(formula).__name__}."
        )
    return as_frame(data)
