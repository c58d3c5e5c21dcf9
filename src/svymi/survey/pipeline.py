"""The steps from a request to pooled estimates, which every estimator of a survey goes through."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from svymi.adapters.samplics import solver_for
from svymi.data.derived import assign
from svymi.data.frames import Names, as_names
from svymi.engine.analysis import Analysis, require_estimator
from svymi.engine.congeniality import subgroup_conditions, unsuited
from svymi.engine.disagreement import without_disagreements
from svymi.engine.nonanswers import refuse_nonanswers
from svymi.engine.progress import Progress, showing
from svymi.engine.redraw import redrawn_for
from svymi.engine.request import Fitted, Request
from svymi.engine.run import Estimates, Run
from svymi.engine.sample import ExternalImputations, ImputedSample
from svymi.engine.substantive import SubstantiveModel
from svymi.estimators.contract import Estimator
from svymi.information.flagged import with_single_imputation_variance


def estimate(sample: ImputedSample, request: Request) -> Fitted:
    return estimate_each(sample, [request.estimator], request)[0]


def estimate_each(
    sample: ImputedSample, estimators: Sequence[Estimator], request: Request
) -> list[Fitted]:
    """The request with each estimator in turn, all on the same imputations."""
    sample = suited(sample, estimators, request.by, request.where, request.strict)
    with showing("Estimating") as progress:
        return [
            as_imputed(sample, replace(request, estimator=each), progress.part(k, len(estimators)))
            for k, each in enumerate(estimators)
        ]


def suited(
    sample: ImputedSample,
    estimators: Sequence[Estimator],
    by: Names,
    where: str | None,
    strict: bool | None,
) -> ImputedSample:
    """The sample, with new imputations of some columns if its own would bias these analyses."""
    for estimator in estimators:
        require_estimator(estimator)
    if isinstance(sample.origin, ExternalImputations) or not is_strict(sample, strict):
        return sample
    conditions = subgroup_conditions(sample, where)
    reasons = [
        unsuited(sample, estimator, by, where, conditions, len(estimators) > 1)
        for estimator in estimators
    ]
    if not any(reasons):
        return sample
    lacking = [estimator for estimator, own in zip(estimators, reasons, strict=True) if own]
    model = SubstantiveModel.of(
        sample.data, lacking, by, conditions, sample.margin_columns, len(estimators) > 1
    )
    return redrawn_for(
        sample, model, where, list(dict.fromkeys(reason for own in reasons for reason in own))
    )


def as_imputed(sample: ImputedSample, request: Request, progress: Progress | None = None) -> Fitted:
    """Estimate and pool, on the imputations that the sample has."""
    analysis, run = start(sample, request)
    return finish(sample, request, analysis, run.estimates(sample, progress))


def start(sample: ImputedSample, request: Request) -> tuple[Analysis, Run]:
    analysis = Analysis.of(sample, request.estimator, request.by, request.where)
    refuse_nonanswers(sample, analysis)
    return analysis, Run(analysis, solver_for(request.engine, sample, analysis.estimator))


def finish(
    sample: ImputedSample, request: Request, analysis: Analysis, estimates: Estimates
) -> Fitted:
    """Add what depends on where the imputations came from."""
    origin = sample.origin
    if not isinstance(origin, ExternalImputations):
        estimates = without_disagreements(estimates, origin, analysis.domains.sources)
        estimates = replace(
            estimates, notes=estimates.notes + _unplanned_domain_notes(sample, analysis)
        )
        if not is_strict(sample, request.strict):
            line = (
                "strict=False, so the imputations are used as they are, whether or not their "
                "model suits this analysis"
            )
            estimates = estimates.with_method(("Not checked", line))
    elif origin.flagged:
        estimates = with_single_imputation_variance(
            sample, analysis, estimates, tuple(origin.clusters)
        )
    if request.engine != "default":
        estimates = estimates.with_method(
            ("Engine", f"estimates and variances by {request.engine}")
        )
    return Fitted(
        replace(request, by=as_names(request.by, "by")), sample, analysis.on(sample), estimates
    )


def with_derived(sample: ImputedSample, columns: Mapping[str, Any]) -> ImputedSample:
    data = sample.data
    for name, how in columns.items():
        data = assign(data, sample.sample(0).weights, name, how)
    return sample if data is sample.data else replace(sample, data=data)


def is_strict(sample: ImputedSample, strict: bool | None) -> bool:
    return sample.record.strict if strict is None else strict


def _unplanned_domain_notes(sample: ImputedSample, analysis: Analysis) -> tuple[str, ...]:
    """Imputed without a domain's products with the weight, its mean is right but not its SE."""
    data, domains = sample.data, analysis.domains
    by = domains.by
    if not by or not analysis.estimator.traits.is_mean:
        return ()
    imputed = data.imputed_rows(map(data.variable, domains.used))[data.counted]
    planned = (
        {name for factor in grouping for name in factor.columns}
        for grouping in sample.record.specification.domains
    )
    if np.mean(imputed) < 0.01 or any(data.sources(by) <= columns for columns in planned):
        return ()
    return (
        f"The imputation did not plan for domains of {', '.join(by)} (see domains=), so these SEs "
        "may be somewhat off, most often too large. variance_bias() tells by how much.",
    )
