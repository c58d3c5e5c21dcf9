"""Whether Rubin's variance is right for an estimate (Kim)."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from svymi.analysis.descriptive import describe
from svymi.analysis.outcomes import column_factor
from svymi.analysis.study import Study
from svymi.arrays import Floats, Ints
from svymi.data.frames import Names
from svymi.design.contract import Domain, Estimate
from svymi.errors import SvymiError, require_choice
from svymi.imputation.nested import Hierarchy
from svymi.information.kim import FLAT_PRECISION, WorkingModel

TOLERANCE = 0.05
COLUMNS = ["ratio", "rubin_variance", "true_variance", "ratio_with_remedy", "remedy", "note"]


def variance_bias(
    study: Study, y: str, statistic: str | None, by: Names, where: str | None
) -> pd.DataFrame:
    if statistic is not None:
        require_choice("statistic", statistic, ("mean", "total", "proportion"))
    data, sample, record = study.data, study.first_sample, study.imputation
    request = describe(study, statistic, column_factor(y), by, where)
    domains, variable = request.domains, data.variable(y)
    sources = sorted(variable.sources & record.models.keys())
    if not sources:
        raise SvymiError(f"Nothing in {y!r} was imputed, so Rubin's variance is the ordinary one.")
    if external := [name for name in sources if name in record.specification.imputers]:
        raise SvymiError(
            f"variance_bias describes the built-in models, but {external[0]!r} has yours."
        )
    plan = record.plan(data.frame, sample)
    values = {
        name: data.variable(name).values(0)[plan.rows] for name in record.specification.columns
    }
    active = np.array(
        sorted(set.intersection(*(set(plan.targets[s].layout.active) for s in sources)))
    )
    target, prior_sd = plan.targets[sources[0]], plan.features.prior_sd[active]
    matrix = target.scored(plan.features.matrix(plan.observed | values))[:, active]
    (outcomes,) = request.arrays(data, 0, plan.rows)
    outcomes = np.where(np.isnan(variable.observed()[plan.rows, None]), np.nan, outcomes)
    models = [WorkingModel.fit(plan.hierarchy, matrix, prior_sd, outcome) for outcome in outcomes.T]
    remedy = (
        f"domains={[domains.by if len(domains.by) > 1 else domains.by[0]]!r}" if domains.by else ""
    )
    remedy = (
        "impute(..., " + (remedy or f"where={where!r}") + ")"
        if by or where
        else "fit(..., variance='bootstrap')"
    )
    note = "the domain is taken from the first imputation" if domains.vary else ""
    rows = []
    for members in domains.partition(0, sample.weights):
        inside = np.searchsorted(plan.rows, members)
        for model in models:
            if not model.observed[inside].any():
                rows.append([np.nan] * 4 + ["", "the domain has no observed rows"])
                continue
            variances = partial(
                _variances,
                sample.domain(members),
                inside,
                request.estimator,
                request.account.statistic,
            )
            rubin, true = variances(model)
            planned, planned_true = variances(_with_domain(model, inside, sample.weights[members]))
            biased = abs(rubin / true - 1) > TOLERANCE
            rows.append(
                [rubin / true, rubin, true, planned / planned_true, remedy if biased else "", note]
            )
    return pd.DataFrame(rows, index=domains.index(request.terms), columns=COLUMNS)


def sampled_levels(hierarchy: Hierarchy) -> tuple[slice, slice]:
    """The levels whose groups were sampled, and the strata, which are in every sample."""
    count = len(hierarchy.names) - (hierarchy.names[-1:] == ("stratum",))
    return slice(0, count), slice(count, None)


def design_variance(domain: Domain, estimator: Callable[[Floats], Estimate]) -> Floats:
    return np.diag(domain.covariance(domain.deviations(estimator(domain.weights), estimator)))


def _variances(
    domain: Domain,
    inside: Ints,
    estimator: Callable[..., Estimate],
    statistic: str,
    model: WorkingModel,
) -> tuple[float, float]:
    """Rubin's variance and the true one, at infinite m."""
    alpha = np.zeros(len(model.values))
    alpha[inside] = domain.weights / (1 if statistic == "total" else domain.weights.sum())
    sampled, strata = sampled_levels(model.hierarchy)
    transfer = model.transfer(alpha)
    # The predictors vary from sample to sample too, with or without imputation.
    explained = design_variance(
        domain, partial(estimator, model.predictions(strata)[inside, None])
    )[0]
    rubin = explained + model.covariance(alpha, alpha, sampled) + model.between_variance(transfer)
    return rubin, rubin + 2 * model.covariance(alpha, transfer, sampled)


def _with_domain(model: WorkingModel, inside: Ints, weights: Floats) -> WorkingModel:
    """The model with the domain's indicator and indicator × weight added."""
    terms = np.zeros((len(model.values), 2))
    terms[inside] = np.column_stack([np.ones(len(inside)), weights / weights.mean()])
    return replace(
        model,
        matrix=np.hstack([model.matrix, terms]),
        precision=np.append(model.precision, [FLAT_PRECISION] * 2),
    )
