"""The one loop over imputations and domains."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from svymi.arrays import Ints
from svymi.data.rows import CompletedRows
from svymi.design.contract import Domain, Sample
from svymi.design.replicate import ReplicateDomain, ReplicateSample
from svymi.design.replicate_totals import SteadyRows
from svymi.engine.analysis import Analysis
from svymi.engine.progress import SILENT, Progress
from svymi.engine.sample import ImputedSample
from svymi.engine.solve import DomainEstimates, Solver, solve
from svymi.estimators.contract import Estimator

COLUMNS_AT_ONCE, CELLS_AT_ONCE = 64, 4_000_000

_Placed: TypeAlias = tuple[Domain, CompletedRows]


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
    parts: Sequence[Ints] | None = None,
    progress: Progress = SILENT,
    steady: SteadyRows | None = None,
) -> Iterator[ImputationEstimates]:
    """Run the analysis on some imputations. `parts` are other rows for each domain."""
    moving = analysis.domains.vary or sample.weights_vary
    at_once = 1
    if not moving and solver is solve and analysis.estimator.traits.columnwise:
        columns = min(COLUMNS_AT_ONCE, CELLS_AT_ONCE // len(sample.data.frame))
        at_once = max(columns // max(len(analysis.estimator.terms), 1), 1)
    for start in range(0, len(imputations), at_once):
        batch = imputations[start : start + at_once]
        if moving or start == 0:
            indexed, domains = _place_domains(sample, analysis, parts, batch[0], steady)
        own = progress.part(start, len(imputations), len(batch))
        yield from _solve_batch(analysis, solver, batch, indexed, domains, own)


def _place_domains(
    sample: ImputedSample,
    analysis: Analysis,
    parts: Sequence[Ints] | None,
    imputation: int,
    steady: SteadyRows | None,
) -> tuple[Sample, dict[int, _Placed]]:
    indexed = sample.sample(imputation)
    parts = parts or analysis.domains.partition(imputation, indexed.weights)
    domain: Callable[[Ints], Domain] = indexed.domain
    if isinstance(indexed, ReplicateSample) and not sample.weights_vary:
        domain = partial(ReplicateDomain, indexed, steady=steady)
    filled = {place: domain(rows) for place, rows in enumerate(parts) if len(rows)}
    return indexed, {
        place: (each, CompletedRows(sample.data, imputation, each.rows, each.weights))
        for place, each in filled.items()
    }


def _solve_batch(
    analysis: Analysis,
    solver: Solver,
    batch: range,
    indexed: Sample,
    domains: Mapping[int, _Placed],
    progress: Progress,
) -> list[ImputationEstimates]:
    found = [ImputationEstimates(indexed, [None] * len(analysis.by_domain)) for _ in batch]
    rows_done, all_rows = 0, sum(len(domain.rows) for domain, _ in domains.values())
    for place, (domain, rows) in domains.items():
        estimator = analysis.by_domain[place]
        step = progress.part(rows_done, all_rows, len(domain.rows))
        solving = partial(solve, progress=step) if solver is solve else solver
        together = solving(estimator, indexed, domain, _arrays(estimator, rows, batch))
        size = len(together.values) // len(batch)
        for number, each in enumerate(found):
            each.domains[place] = together.part(number * size, size) if found[1:] else together
        rows_done += len(domain.rows)
        step.reach()
    return found


def _arrays(estimator: Estimator, rows: CompletedRows, batch: range) -> Sequence[Any]:
    """Several imputations of a columnwise estimator stand side by side in one matrix."""
    parts = [estimator.arrays(rows.in_imputation(imputation)) for imputation in batch]
    return [np.vstack([matrix.T for (matrix,) in parts]).T] if parts[1:] else parts[0]
