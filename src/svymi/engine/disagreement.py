"""Withholding an estimate on which the chains disagree."""

from dataclasses import replace

import numpy as np
from scipy.special import fdtrc

from svymi.arrays import summing_matrix
from svymi.engine.run import Estimates
from svymi.imputation.record import ImputationRecord
from svymi.pooling.rubin import centred

# The chains' difference matters if it is this share of the estimate's variance. It must also be
# beyond chance: a little if the columns' chains are known not to have converged, and far if they
# have.
LEAST_SHARE = 0.1
CHANCE_IF_UNCONVERGED, CHANCE_IF_CONVERGED = 0.01, 1e-7
NOTE = (
    "no estimate: the imputation's chains disagree on it. Look in diagnostics() for columns that "
    "nearly repeat each other, and leave one out or give it Rule(equals=)"
)


def without_disagreements(
    estimates: Estimates, record: ImputationRecord, sources: frozenset[str]
) -> Estimates:
    """A one-way analysis of variance of each estimate, by the chain of each imputation."""
    analyses, chains = estimates.pooled.analyses, np.unique(record.chains, return_inverse=True)[1]
    count, sizes = chains.max() + 1, np.bincount(chains)
    if not 1 < count < analyses.m:
        return estimates
    deviations = centred(analyses.estimates)
    among = np.square(summing_matrix(chains, count) @ deviations).T @ (1 / sizes)
    within = (np.square(deviations).sum(axis=0) - among).clip(0) / (analyses.m - count)
    with np.errstate(divide="ignore", invalid="ignore"):
        chance = fdtrc(count - 1, analyses.m - count, among / (count - 1) / within)
    component = (among / (count - 1) - within) / sizes.mean()
    limit = CHANCE_IF_UNCONVERGED if sources & {*record.unconverged} else CHANCE_IF_CONVERGED
    disagree = (chance < limit) & (component > LEAST_SHARE * estimates.pooled.variance)
    if not disagree.any():
        return estimates
    withheld = replace(analyses, estimates=np.where(disagree, np.nan, analyses.estimates))
    return replace(estimates, pooled=replace(estimates.pooled, analyses=withheld)).with_note(
        disagree, NOTE
    )
