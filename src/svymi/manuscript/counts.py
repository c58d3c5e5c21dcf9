"""The unweighted numbers of cases and of rows that tables of models print."""

import numpy as np

from svymi.arrays import Floats
from svymi.data.coding import Factor
from svymi.data.rows import CompletedRows
from svymi.engine.loop import distinct_imputations
from svymi.manuscript.model import FittedModel


def cases_and_rows(
    model: FittedModel, factor: Factor | None = None
) -> tuple[Floats | None, Floats]:
    """By domain, or for one domain by the levels of a factor, averaged over the imputations.

    There are no cases unless the outcome is an event.
    """
    sample, analysis = model.fitted.sample, model.fitted.analysis
    size, imputations = (
        len(factor.labels or ()) if factor else 1,
        distinct_imputations(sample, analysis),
    )
    cases, rows = np.zeros((2, len(analysis.by_domain), size))
    for imputation in imputations:
        weights = (
            sample.indexed.weights if not sample.weights_vary else sample.sample(imputation).weights
        )
        for place, positions in enumerate(analysis.domains.partition(imputation, weights)):
            if len(positions):
                columns = CompletedRows(sample.data, imputation, positions, weights[positions])
                levels = factor.values(columns).astype(int) if factor else 0 * positions
                events = model.regression.cases(columns)
                rows[place] += np.bincount(levels, minlength=size)
                cases[place] += np.nan if events is None else np.bincount(levels, events, size)
    return None if np.isnan(cases).any() else cases.ravel() / len(imputations), rows.ravel() / len(
        imputations
    )
