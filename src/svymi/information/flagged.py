"""The standard error of an estimate from a singly imputed file, whose imputed cells are flagged.

An agency's one imputation hides the variance between imputations, and if it ignored the clusters it
also thins the variance within. So the nested model is fitted to the estimate's influence values in
the rows that were observed, and gives the W + B that a full imputation would have.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from svymi.arrays import Floats, Ints, Mask
from svymi.data.rows import CompletedRows
from svymi.design.contract import design_covariance
from svymi.engine.analysis import Analysis
from svymi.engine.run import Estimates
from svymi.engine.sample import ImputedSample
from svymi.estimators.contract import Estimator
from svymi.estimators.means import total
from svymi.imputation.groups import read_hierarchy
from svymi.information.forecast import ExpectedVariances
from svymi.information.he import he_approximations, se_ratio
from svymi.information.kim import WorkingModel
from svymi.pooling.variances import SingleImputation

FEWEST_OBSERVED_ROWS = 5
TOO_FEW = (
    "no standard error: too few of its rows were observed, or the estimator has no influence values"
)


def with_single_imputation_variance(
    sample: ImputedSample, analysis: Analysis, estimates: Estimates, clusters: tuple[str, ...]
) -> Estimates:
    """Each naive variance times its ratio, with He's correction beside it as `se_he`."""
    imputed, facts = sample.data.imputed_rows(analysis.domains.variables), estimates.facts
    terms = list(facts.index.get_level_values(-1)[: len(facts) // len(analysis.by_domain)])
    ratios = np.ones((len(analysis.by_domain), len(terms)))
    members = analysis.domains.partition(0, sample.indexed.weights)
    for own, estimator, rows in zip(ratios, analysis.by_domain, members, strict=True):
        if imputed[rows].any():
            found = _variance_ratios(sample, estimator, rows, imputed[rows], clusters)
            own[:] = [found.get(term, np.nan) for term in terms]
    naive = estimates.pooled.analyses
    ratios = np.where(naive.within == 0, 1, ratios.ravel())
    pooled = SingleImputation(naive, naive).with_analyses(naive, naive.within * ratios)
    he = he_approximations(*facts[["p_missing", "deff_obs", "deff_com"]].to_numpy().T)[1]
    facts = facts.assign(se_he=np.sqrt(naive.within) * se_ratio(np.where(he < 1, he, np.nan)))
    return replace(estimates, pooled=pooled, facts=facts).with_note(
        np.isnan(ratios) & ~np.isnan(naive.within), TOO_FEW
    )


def _variance_ratios(
    sample: ImputedSample,
    estimator: Estimator,
    rows: Ints,
    imputed: Mask,
    clusters: tuple[str, ...],
) -> dict[object, float]:
    """Each estimate's variance under full imputation over its naive one, and at least 1."""
    domain = sample.sample(0).domain(rows)
    estimate = estimator.estimate(
        *estimator.arrays(CompletedRows(sample.data, 0, rows, domain.weights)),
        weights=domain.weights,
    )
    if estimate.influence is None or np.count_nonzero(~imputed) < FEWEST_OBSERVED_ROWS:
        return {}
    inside = np.zeros(len(sample.data.frame), dtype=bool)
    inside[rows] = True
    hierarchy = read_hierarchy(sample.data.frame, sample.indexed, clusters, inside)
    # The model has an intercept and the weight, each under a vague prior.
    prior_sds = np.full(2, 10.0)
    matrix = np.column_stack([np.ones(len(rows)), domain.weights / domain.weights.mean() - 1])

    def variance(values: Floats) -> float:
        return float(design_covariance(domain, partial(total, values[:, None]))[0, 0])

    ratios = {}
    for term, influence in zip(
        estimator.terms, np.reshape(estimate.influence, (len(rows), -1)).T, strict=True
    ):
        if np.isfinite(influence).all() and (naive := variance(influence)) > 0:
            observed = np.where(imputed, np.nan, influence)
            expected = ExpectedVariances(WorkingModel.fit(hierarchy, matrix, prior_sds, observed))
            within, between = expected.of(domain.weights, variance(expected.completed))
            ratios[term] = max((within + between) / naive, 1)
    return ratios
