"""From a frame and a specification to completed data, with a record of how they were made."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import TypeAlias

import numpy as np
import pandas as pd

from svymi.arrays import Floats
from svymi.data.columns import read_column
from svymi.data.completed import CompletedData, Variable
from svymi.design.contract import Sample
from svymi.errors import SvymiError, listing, require_count
from svymi.imputation.encoders import Indicators
from svymi.imputation.plan import Plan, make_plan
from svymi.imputation.run import Run, draw_imputations
from svymi.imputation.specification import Specification

MAX_IMPUTATIONS = 10_000
Seed: TypeAlias = int | np.random.Generator | None


@dataclass(frozen=True, eq=False)
class Imputation:
    """How a survey's imputations were made.

    Attributes:
        entropy: The seed, or the one that was drawn, from which further chains are spawned.
        levels: The levels of the random effects, finest first.
        models: The name of each imputed column's model.
        predictors: For each imputed column, those whose association with it the model keeps.
        categories: The columns that enter the model with an effect for each of their values.
        obstacle: Why the model cannot be built again, if that is so.
    """

    specification: Specification
    strict: bool
    entropy: int
    levels: tuple[str, ...]
    models: Mapping[str, str]
    predictors: Mapping[str, frozenset[str]]
    categories: frozenset[str]
    runs: tuple[Run, ...]
    obstacle: str = ""

    @property
    def unconverged(self) -> list[str]:
        return list(dict.fromkeys(name for run in self.runs for name in run.unconverged))

    def plan(self, frame: pd.DataFrame, sample: Sample) -> Plan:
        """The model, built again."""
        if self.obstacle:
            raise SvymiError(self.obstacle)
        return make_plan(frame, sample, self.specification)


def impute_frame(
    frame: pd.DataFrame,
    sample: Sample,
    specification: Specification,
    *,
    m: int,
    strict: bool,
    seed: Seed,
    n_jobs: int | None,
) -> tuple[CompletedData, Imputation]:
    m, entropy = require_count("m", m, 2, MAX_IMPUTATIONS), as_entropy(seed)
    plan = make_plan(frame, sample, specification)
    draws, runs = _draw(plan, m, entropy, (), n_jobs)
    single = [block.ordered[0] for block in plan.features.blocks if len(block.ordered) == 1]
    record = Imputation(
        specification=specification,
        strict=strict,
        entropy=entropy,
        levels=plan.hierarchy.names,
        models={target.name: target.choice.name for target in plan.incomplete},
        predictors={target.name: target.predictors for target in plan.incomplete},
        categories=frozenset(e.columns[0] for e in single if isinstance(e, Indicators)),
        runs=runs,
    )
    return complete(frame, plan, draws, m), record


def impute_more(
    data: CompletedData, sample: Sample, record: Imputation, more: int, n_jobs: int | None
) -> tuple[CompletedData, Imputation]:
    """Add imputations from new chains, and compute the derived columns for them."""
    more = require_count("m", more, 1, MAX_IMPUTATIONS - data.m)
    frame = data.frame.drop(columns=list(data.derivations))
    plan = record.plan(frame, sample)
    added, runs = _draw(plan, more, record.entropy, record.runs, n_jobs)
    draws = {name: np.concatenate([data.stored[name].draws, new]) for name, new in added.items()}
    return complete(frame, plan, draws, data.m + more, data.derivations), replace(record, runs=runs)


def complete(
    frame: pd.DataFrame,
    plan: Plan,
    draws: Mapping[str, Floats],
    m: int,
    derivations: Mapping[str, str] | None = None,
) -> CompletedData:
    counted = np.zeros(len(frame), dtype=bool)
    counted[plan.rows] = True
    stored = {}
    for name in (*draws, *plan.gates):
        rows = plan.rows[plan.targets[name].missing if name in draws else []]
        values = draws.get(name, np.empty((m, 0)))
        column = read_column(frame[name], counted)
        stored[name] = Variable(column, rows, values, frozenset([name]), skips=name in plan.gates)
    data = CompletedData(frame, m, counted, stored)
    for name, text in (derivations or {}).items():
        data = data.assign(name, text)
    return data


def as_entropy(seed: Seed) -> int:
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(2**63))
    if not isinstance(seed, Integral) or seed < 0:
        raise SvymiError(f"seed must be a whole number from 0, or a NumPy Generator; got {seed!r}.")
    return int(seed)


def _draw(
    plan: Plan, m: int, entropy: int, runs: tuple[Run, ...], n_jobs: int | None
) -> tuple[dict[str, Floats], tuple[Run, ...]]:
    if not plan.incomplete:
        return {}, runs
    seeds = np.random.SeedSequence(entropy, spawn_key=(0, len(runs)))
    draws, run = draw_imputations(plan, m, seeds, n_jobs, runs[0] if runs else None)
    if run.unconverged:
        warnings.warn(
            f"The chains for {listing(run.unconverged)} did not converge. See diagnostics() and "
            "plot_traces(), and look for a predictor that nearly repeats another.",
            stacklevel=5,
        )
    return draws, (*runs, run)
