"""The one loop over imputations and domains."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from svymi.arrays import Mask
from svymi.data.columns import Column
from svymi.data.rows import CompletedRows
from svymi.design.contract import Domain, Sample
from svymi.engine.analysis import Analysis
from svymi.engine.sample import ImputedSample
from svymi.engine.solve import DomainEstimates, Solver, solve

COLUMNS_AT_ONCE, CELLS_AT_ONCE = 64, 4_000_000


@dataclass(frozen=True)
class ImputationEstimates:
    """One imputation: the design on it, and each domain's estimates, or None if it has no rows."""

    sample: Sample
    domains: list[DomainEstimates | None]


def distinct_imputations(sample: ImputedSample, analysis: Analysis) -> range:
    """Only the first, if nothing that the analysis uses differs between them."""
    varies = sample.weights_vary or sample.data.varies(v.name for v in analysis.domains.variables)
    return range(sample.data.m if varies else 1)


def each_imputation(
    sample: ImputedSample,
    analysis: Analysis,
    solver: Solver,
    imputations: range,
    among: Mask | None = None,
) -> Iterator[ImputationEstimates]:
    """Run the analysis on some imputations. `among` narrows every domain to those rows."""
    moving, step = analysis.domains.vary or sample.weights_vary, 1
    if not moving and solver is solve and analysis.estimator.traits.columnwise:
        columns = min(COLUMNS_AT_ONCE, CELLS_AT_ONCE // len(sample.data.frame))
        step = max(columns // max(len(analysis.estimator.terms), 1), 1)
    place = partial(_place_domains, sample, analysis, among)
    fixed = None if moving or not imputations else place(imputations[0])
    for start in range(0, len(imputations), step):
        batch = imputations[start : start + step]
        yield from _solve_batch(sample, analysis, solver, batch, *(fixed or place(batch[0])))


def _place_domains(
    sample: ImputedSample, analysis: Analysis, among: Mask | None, imputation: int
) -> tuple[Sample, list[Domain | None]]:
    indexed = sample.sample(imputation)
    parts = analysis.domains.partition(imputation, indexed.weights)
    parts = parts if among is None else [rows[among[rows]] for rows in parts]
    return indexed, [indexed.domain(rows) if len(rows) else None for rows in parts]


def _solve_batch(
    sample: ImputedSample,
    analysis: Analysis,
    solver: Solver,
    batch: range,
    indexed: Sample,
    domains: Sequence[Domain | None],
) -> list[ImputationEstimates]:
    """Several imputations of a columnwise estimator stand side by side in one call."""
    found = [ImputationEstimates(indexed, [None] * len(domains)) for _ in batch]
    whole_columns: list[dict[str, Column]] = [{} for _ in batch]
    for place, (estimator, domain) in enumerate(zip(analysis.by_domain, domains, strict=True)):
        if domain is None:
            continue
        arrays = [
            estimator.arrays(
                CompletedRows(sample.data, imputation, domain.rows, domain.weights, shared)
            )
            for imputation, shared in zip(batch, whole_columns, strict=True)
        ]
        if len(batch) == 1:
            found[0].domains[place] = solver(estimator, indexed, domain, arrays[0])
            continue
        together = solver(
            estimator, indexed, domain, [np.vstack([values.T for (values,) in arrays]).T]
        )
        size = len(together.values) // len(batch)
        for number, each in enumerate(found):
            each.domains[place] = together.part(number * size, size)
    return found
