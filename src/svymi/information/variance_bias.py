"""Whether Rubin's variance is right for an estimate, by Kim's theory."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints
from svymi.data.rows import CompletedRows
from svymi.design.contract import Domain, Estimate, design_covariance
from svymi.engine.analysis import Analysis
from svymi.engine.sample import ImputedSample
from svymi.errors import SvymiError
from svymi.estimators.contract import Estimator
from svymi.imputation.impute import rebuild_plan
from svymi.information.forecast import linear_form
from svymi.information.kim import FLAT_PRECISION, WorkingModel, sampled_levels

TOLERANCE = 0.05
COLUMNS = ["ratio", "rubin_variance", "true_variance", "ratio_with_remedy", "remedy", "note"]


def variance_bias(sample: ImputedSample, analysis: Analysis) -> pd.DataFrame:
    """For a mean, a total or proportions of one column."""
    data, record, domains, estimator = (
        sample.data,
        sample.record,
        analysis.domains,
        analysis.estimator,
    )
    variable = data.variable(estimator.columns[0])
    sources = sorted(variable.sources & record.models.keys())
    if not sources:
        raise SvymiError(
            f"Nothing in {variable.name!r} was imputed, so Rubin's variance is the ordinary one."
        )
    plan = rebuild_plan(replace(data.underived(), stored={}), sample.indexed, record)
    values = {
        name: data.variable(name).values(0)[plan.rows] for name in record.specification.columns
    }
    # A variable that is derived from several must not be predicted from any of them.
    values |= {name: np.full(len(plan.rows), np.nan) for name in sources}
    if (form := linear_form(plan, sources[0], plan.observed | values)) is None:
        raise SvymiError(
            f"variance_bias describes the built-in model of rows, but {sources[0]!r} has another."
        )
    (outcomes,) = estimator.arrays(
        CompletedRows(data, 0, plan.rows, sample.indexed.weights[plan.rows])
    )
    outcomes = np.where(np.isnan(variable.observed()[plan.rows, None]), np.nan, outcomes)
    models = [WorkingModel.fit(plan.hierarchy, *form, outcome) for outcome in outcomes.T]
    note, rows = "the domain is taken from the first imputation" * domains.vary, []
    for members in domains.partition(0, sample.indexed.weights):
        inside = np.searchsorted(plan.rows, members)
        for model in models:
            if not model.observed[inside].any():
                rows.append([np.nan] * 4 + ["", "the domain has no observed rows"])
                continue
            variances = partial(_variances, sample.indexed.domain(members), inside, estimator)
            rubin, true = variances(model)
            planned, planned_true = variances(
                _with_domain(model, inside, sample.indexed.weights[members])
            )
            remedy = _remedy(analysis) * bool(abs(rubin / true - 1) > TOLERANCE)
            rows.append([rubin / true, rubin, true, planned / planned_true, remedy, note])
    return pd.DataFrame(rows, index=domains.index(estimator.terms), columns=COLUMNS)


def _remedy(analysis: Analysis) -> str:
    by, where = analysis.domains.by, analysis.domains.where
    if by:
        return f"impute(..., domains={[by if len(by) > 1 else by[0]]!r})"
    return f"impute(..., where={where.text!r})" if where else "fit(..., variance='bootstrap')"


def _variances(
    domain: Domain, inside: Ints, estimator: Estimator, model: WorkingModel
) -> tuple[float, float]:
    """Rubin's variance and the true one, at infinite m."""

    def of(values: Floats, weights: Floats) -> Estimate:
        return estimator.estimate(values[:, None], weights=weights)

    # The estimate is αᵀy, so its value for a column of ones is the sum of α.
    alpha = np.zeros(len(model.values))
    alpha[inside] = (
        domain.weights / domain.weights.sum() * of(np.ones(len(inside)), domain.weights).values[0]
    )
    sampled, strata = sampled_levels(model.hierarchy)
    transfer = model.transfer(alpha)
    # The predictors vary from sample to sample too, with or without imputation.
    explained = design_covariance(domain, partial(of, model.predictions(strata)[inside]))[0, 0]
    rubin = explained + model.covariance(alpha, alpha, sampled) + model.between_variance(transfer)
    return rubin, rubin + 2 * model.covariance(alpha, transfer, sampled)


def _with_domain(model: WorkingModel, inside: Ints, weights: Floats) -> WorkingModel:
    """The model with the domain's indicator and indicator × weight added."""
    terms = np.zeros((len(model.values), 2))
    terms[inside] = np.column_stack([np.ones(len(inside)), weights / weights.mean()])
    precision = np.append(model.precision, [FLAT_PRECISION] * 2)
    return replace(model, matrix=np.hstack([model.matrix, terms]), precision=precision)
