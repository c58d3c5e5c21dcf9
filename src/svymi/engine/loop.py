"""The one loop over imputations and domains."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from svymi.arrays import Floats, Ints, Mask
from svymi.data.columns import Column
from svymi.data.rows import CompletedRows
from svymi.design.contract import Domain, Sample
from svymi.design.replicate import ReplicateDomain, ReplicateSample
from svymi.design.replicate_totals import SteadyRows
from svymi.engine.analysis import Analysis
from svymi.engine.progress import SILENT, Progress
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
    progress: Progress = SILENT,
    steady: SteadyRows | None = None,
) -> Iterator[ImputationEstimates]:
    """Run the analysis on some imputations. `among` narrows every domain to those rows."""
    moving = analysis.domains.vary or sample.weights_vary
    at_once = 1
    if not moving and solver is solve and analysis.estimator.traits.columnwise:
        columns = min(COLUMNS_AT_ONCE, CELLS_AT_ONCE // len(sample.data.frame))
        at_once = max(columns // max(len(analysis.estimator.terms), 1), 1)
    for start in range(0, len(imputations), at_once):
        batch = imputations[start : start + at_once]
        if moving or start == 0:
            indexed, domains = _place_domains(sample, analysis, among, batch[0], steady)
        own = progress.part(start, len(imputations), len(batch))
        yield from _solve_batch(sample, analysis, solver, batch, indexed, domains, own)


def _place_domains(
    sample: ImputedSample,
    analysis: Analysis,
    among: Mask | None,
    imputation: int,
    steady: SteadyRows | None,
) -> tuple[Sample, list[Domain | None]]:
    indexed = sample.sample(imputation)
    parts = analysis.domains.partition(imputation, indexed.weights)
    parts = parts if among is None else [rows[among[rows]] for rows in parts]
    domain: Callable[[Ints], Domain] = indexed.domain
    if isinstance(indexed, ReplicateSample) and not sample.weights_vary:
        domain = partial(ReplicateDomain, indexed, steady=steady)
    return indexed, [domain(rows) if len(rows) else None for rows in parts]


def _solve_batch(
    sample: ImputedSample,
    analysis: Analysis,
    solver: Solver,
    batch: range,
    indexed: Sample,
    domains: Sequence[Domain | None],
    progress: Progress,
) -> list[ImputationEstimates]:
    """Several imputations of a columnwise estimator stand side by side in one call."""
    found = [ImputationEstimates(indexed, [None] * len(domains)) for _ in batch]
    filled = {place: domain for place, domain in enumerate(domains) if domain is not None}
    if len(batch) == 1:
        arrays = _arrays(sample, analysis, batch[0], filled)
    else:
        arrays = _side_by_side(sample, analysis, batch, filled)
    rows_done, all_rows = 0, sum(len(domain.rows) for domain in filled.values())
    for (place, domain), own_arrays in zip(filled.items(), arrays, strict=True):
        step = progress.part(rows_done, all_rows, len(domain.rows))
        solving = partial(solve, progress=step) if solver is solve else solver
        together = solving(analysis.by_domain[place], indexed, domain, own_arrays)
        size = len(together.values) // len(batch)
        for number, each in enumerate(found):
            each.domains[place] = together.part(number * size, size) if found[1:] else together
        rows_done += len(domain.rows)
        step.reach()
    return found


def _arrays(
    sample: ImputedSample, analysis: Analysis, imputation: int, domains: Mapping[int, Domain]
) -> Iterator[Sequence[Any]]:
    """The estimator's arrays for each domain. A column is completed once for them all."""
    whole_columns: dict[str, Column] = {}
    for place, domain in domains.items():
        rows = CompletedRows(sample.data, imputation, domain.rows, domain.weights, whole_columns)
        yield analysis.by_domain[place].arrays(rows)


def _side_by_side(
    sample: ImputedSample, analysis: Analysis, batch: range, domains: Mapping[int, Domain]
) -> Iterator[Sequence[Floats]]:
    """For each domain, one matrix with the columns of several imputations."""
    # Imputation by imputation, so that a completed column is still in the cache for each domain.
    by_imputation = [list(_arrays(sample, analysis, each, domains)) for each in batch]
    for parts in zip(*by_imputation, strict=True):
        yield [np.vstack([matrix.T for (matrix,) in parts]).T]
