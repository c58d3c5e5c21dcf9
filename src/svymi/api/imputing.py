"""`check` and `impute`."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import pandas as pd

from svymi.adapters.svy import as_design
from svymi.checks.findings import CheckReport
from svymi.data.frames import Names, as_frame
from svymi.data.rules import Rule
from svymi.engine.declared import declare
from svymi.engine.sample import ImputedSample
from svymi.imputation.impute import Seed, review
from svymi.imputation.run import RunOptions
from svymi.imputation.specification import DomainNames, specify
from svymi.survey.imputed import ImputedSurvey


def check(
    data: Any,
    design: Any,
    columns: Names = None,
    where: str | None = None,
    clusters: Names = None,
    rules: Mapping[str, Rule] | None = None,
) -> CheckReport:
    """Look at a raw file for what would give a wrong number.

    It finds codes and labels for a missing answer, questions that some groups were never asked,
    identifiers, copies of a column, and mistakes in the design. `impute` and `fit` make the same
    checks, and refuse where they must.

    Args:
        data: A pandas or polars frame of the whole sample. It is not changed.
        design: The sample design.
        columns: Those to look at. By default all but the design's.
        where: The universe, as in `impute`.
        clusters: Groups inside a PSU, such as physicians or households.
        rules: The rules that you have so far. What they settle is not reported.

    Returns:
        The findings, each with a remedy, and the `codes` and `rules` ready to pass on.

    Raises:
        SvymiError: If an argument names no column.

    Examples:
        >>> import numpy as np, svymi
        >>> raw = svymi.simulated.people().fillna({"bmi": 999})
        >>> report = svymi.check(raw, svymi.simulated.DESIGN)
        >>> clean = raw.replace(report.codes, np.nan)
        >>> svymi.check(clean, svymi.simulated.DESIGN)
        svymi.check found nothing to mend.
    """
    frame = as_frame(data)
    design = as_design(design, frame.columns)
    wanted = specify(list(frame.columns), design, columns, where, clusters, rules)
    found = review(frame, design, wanted)
    return CheckReport.of(
        [*found.findings(wanted.categories, wanted.listed, wanted.by_default), *found.doubts()]
    )


def impute(
    data: Any,
    design: Any,
    columns: Names = None,
    *,
    where: str | None = None,
    domains: DomainNames = None,
    clusters: Names = None,
    rules: Mapping[str, Rule] | None = None,
    derived: Mapping[str, str | Callable[[pd.DataFrame], Any]] | None = None,
    analyses: str | Iterable[str] | None = None,
    strict: bool = True,
    m: int = 20,
    seed: Seed = None,
    n_jobs: int | None = None,
) -> ImputedSurvey:
    """Impute once, for many analyses.

    Each incomplete column is modelled on the others and the weight, with curves and products where
    the data support them, and with nested effects for the design's strata and clusters.

    Args:
        data: A pandas or polars frame of the whole sample. It is not changed.
        design: A `Design`, a `ReplicateDesign`, an `svy.Design` or your own `SurveyDesign`.
        columns: The variables of the model; by default all but the design's. The rest are carried
            along unchanged.
        where: The universe. Other rows are not imputed or counted, but stay in the design.
        domains: Columns by which you will report, which makes those standard errors exact. A tuple
            of columns plans their crossing.
        clusters: Groups inside a PSU, such as physicians or households.
        rules: A `Rule` for each column that needs one: skip patterns, bounds, method, predictors.
        derived: Columns to compute in each imputation, as `ImputedSurvey.assign` takes them.
            `domains` and `analyses` may name them.
        analyses: Formulas that the model should hold from the start. That is needed only if the
            imputations will be used outside svymi; here it saves drawing them again. A formula
            with a name that is not yet a column is taken up when you fit it.
        strict: Draw columns again for an analysis whose columns or terms their model lacks. If
            false, the imputations are always used as they are.
        m: The number of imputations.
        seed: Makes the result repeatable, whatever `n_jobs`.
        n_jobs: Worker processes, for any redraws too; by default all cores if the job is large
            enough to gain.

    Returns:
        The imputed survey.

    Raises:
        SvymiError: With everything that `check` finds and that would give a wrong number.

    Examples:
        >>> import pandas as pd, svymi
        >>> frame = pd.DataFrame({"smokes": ["Yes", "No", None, "No"], "age": [30, 41, 52, 35]})
        >>> svymi.impute(frame, svymi.Design(), m=5, seed=1)
        <ImputedSurvey: 4 of 4 rows, m = 5, imputed: smokes>
    """
    frame = as_frame(data).copy()
    design = as_design(design, frame.columns)
    specification = declare(
        frame,
        design,
        specify(list(frame.columns), design, columns, where, clusters, rules),
        domains,
        analyses,
        derived,
    )
    return ImputedSurvey(
        ImputedSample.impute(frame, design, specification, m, strict, seed, RunOptions(n_jobs))
    ).assign(**derived or {})
