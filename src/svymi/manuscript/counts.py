"""The unweighted counts that a paper prints, each averaged over the imputations."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from svymi.arrays import Floats, Ints, Mask
from svymi.data.coding import Factor
from svymi.data.rows import CompletedRows
from svymi.engine.loop import distinct_imputations
from svymi.engine.request import Fitted
from svymi.manuscript.model import FittedModel


def cases_and_rows(
    model: FittedModel, factor: Factor | None = None, outcome: Any = ""
) -> tuple[Floats | None, Floats]:
    """By domain, or for one domain by the levels of a factor.

    There are no cases unless the outcome is an event, or `outcome` names one of its levels.
    """
    data, size = model.fitted.sample.data, len(factor.labels or ()) if factor else 1
    cases, rows = np.zeros((2, len(model.fitted.analysis.by_domain), size))
    partitions = list(_partitions(model.fitted))
    for imputation, weights, domains in partitions:
        for place, positions in enumerate(domains):
            if not len(positions):
                continue
            columns = CompletedRows(data, imputation, positions, weights[positions])
            levels = factor.values(columns).astype(int) if factor else np.zeros_like(positions)
            events = _events(model, columns, outcome)
            rows[place] += np.bincount(levels, minlength=size)
            cases[place] += np.nan if events is None else np.bincount(levels, events, size)
    cases, rows = cases.ravel() / len(partitions), rows.ravel() / len(partitions)
    return None if np.isnan(cases).any() else cases, rows


def analysed_share(fitted: Fitted) -> Floats:
    """For each row of the frame, the share of the imputations in which it was analysed."""
    sample, domains = fitted.sample, fitted.analysis.domains
    imputations = range(sample.data.m if domains.vary or sample.weights_vary else 1)
    times = sum(domains.members(i, sample.sample(i).weights).astype(float) for i in imputations)
    return np.asarray(times) / len(imputations)


def share_imputed(fitted: Fitted, analysed: Floats, names: Sequence[str]) -> float:
    """The share of the `analysed` rows in which any of these columns was imputed."""
    data = fitted.sample.data
    imputed = data.imputed_rows(map(data.variable, names))
    return float(analysed[imputed].sum() / analysed.sum()) if analysed.any() else np.nan


def _partitions(fitted: Fitted) -> Iterator[tuple[int, Floats, list[Ints]]]:
    for imputation in distinct_imputations(fitted.sample, fitted.analysis):
        weights = fitted.sample.sample(imputation).weights
        yield imputation, weights, fitted.analysis.domains.partition(imputation, weights)


def _events(model: FittedModel, columns: CompletedRows, outcome: Any) -> Mask | None:
    if outcome == "":
        return model.regression.cases(columns)
    factor = model.regression.outcome
    return np.equal(factor.values(columns), (factor.labels or []).index(outcome))
