"""From a frame and a specification to completed data, with a record of how they were made."""

import warnings
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from svymi.arrays import Floats
from svymi.checks.findings import refuse
from svymi.checks.review import Review
from svymi.data.completed import NO_ROWS, CompletedData, Variable
from svymi.data.derived import derive_all
from svymi.data.universe import universe_rows
from svymi.design.contract import Sample, SurveyDesign
from svymi.errors import SvymiError, listing, require_count
from svymi.imputation.plan import Plan
from svymi.imputation.planner import make_plan, rough_seconds
from svymi.imputation.record import ImputationRecord
from svymi.imputation.run import (
    Imputations,
    Round,
    RunOptions,
    chain_count,
    draw_imputations,
    draw_pair,
)
from svymi.imputation.shifts import read_shifts
from svymi.imputation.specification import Specification, require_something_to_model
from svymi.parallel import workers_starting

MAX_IMPUTATIONS = 10_000
Seed: TypeAlias = int | np.random.Generator | None


def review(frame: pd.DataFrame, design: SurveyDesign, specification: Specification) -> Review:
    wanted = specification
    return Review(frame, design, wanted.columns, wanted.where, wanted.clusters, wanted.rules)


def reviewed_sample(
    frame: pd.DataFrame,
    design: SurveyDesign,
    specification: Specification,
    shown: Collection[str] = (),
) -> Sample:
    """The indexed design, unless something in the data would give a wrong number."""
    require_something_to_model(specification)
    found = review(frame, design, specification)
    refuse(
        found.findings(
            specification.categories, specification.listed, specification.by_default, shown
        )
    )
    assert found.sample is not None
    return found.sample


def observed_data(
    frame: pd.DataFrame, sample: Sample, specification: Specification
) -> CompletedData:
    return CompletedData(frame, 1, universe_rows(frame, sample.weights, specification.where))


def impute_frame(
    frame: pd.DataFrame,
    sample: Sample,
    specification: Specification,
    m: int,
    strict: bool,
    seed: Seed,
    options: RunOptions,
) -> tuple[CompletedData, ImputationRecord]:
    m, entropy = require_count("m", m, 2, MAX_IMPUTATIONS), as_entropy(seed)
    data = observed_data(frame, sample, specification)
    incomplete = (v.column for v in map(data.variable, specification.columns) if v.has_gaps)
    seconds = rough_seconds(incomplete, int(data.counted.sum()))
    with workers_starting(Round.__module__, chain_count(m), options.n_jobs, seconds):
        plan = make_plan(data, sample, specification, n_jobs=options.n_jobs)
    record = ImputationRecord(
        specification,
        strict,
        entropy,
        levels=plan.hierarchy.names,
        models={},
        predictors={},
        categories=plan.categories,
        runs=(),
        chains=[0] * m,
        n_jobs=options.n_jobs,
    )
    if not plan.filled:
        return complete(data, plan, {}, m), record
    drawn = _warn_if_unconverged(
        draw_imputations(plan, m, np.random.SeedSequence(entropy, spawn_key=(0, 0)), options)
    )
    return complete(data, plan, drawn.draws[0], m), _with_run(record, plan, drawn)


def impute_more(
    data: CompletedData, sample: Sample, record: ImputationRecord, more: int, options: RunOptions
) -> tuple[CompletedData, ImputationRecord]:
    """Add imputations from new chains, and compute the derived columns for them."""
    more = require_count("m", more, 1, MAX_IMPUTATIONS - data.m)
    observed = replace(data.underived(), m=1, stored={})
    plan = rebuild_plan(observed, sample, record)
    if not plan.filled:
        return derive_all(complete(observed, plan, {}, data.m + more), data.derivations), replace(
            record, chains=[0] * (data.m + more)
        )
    seeds = np.random.SeedSequence(record.entropy, spawn_key=(0, len(record.runs)))
    drawn = _warn_if_unconverged(draw_imputations(plan, more, seeds, options))
    draws = {
        name: np.concatenate([data.stored[name].draws, new]) for name, new in drawn.draws[0].items()
    }
    chains = [*record.chains, *(drawn.chains + max(record.chains) + 1).tolist()]
    record = replace(record, runs=(*record.runs, *drawn.runs), chains=chains)
    return derive_all(complete(observed, plan, draws, data.m + more), data.derivations), record


def redraw(
    data: CompletedData,
    sample: Sample,
    record: ImputationRecord,
    specification: Specification,
    columns: Collection[str],
    shifts: Sequence[Mapping[str, Any]] = (),
) -> tuple[list[CompletedData], ImputationRecord]:
    """Draw some columns again under another specification, starting from their present imputations.

    The other columns keep theirs. The draws depend on the survey's seed and on these columns alone,
    so that two spellings of an analysis share their random numbers. There is a result for each of
    `shifts`, or else one, and it has no derived columns.
    """
    underived = data.underived()
    plan = rebuild_plan(
        underived, sample, replace(record, specification=specification, obstacle=""), columns
    )
    plan = (
        replace(plan, scenarios=[read_shifts(plan, specification, each) for each in shifts])
        if shifts
        else plan
    )
    key = zlib.crc32("\0".join(sorted(plan.filled)).encode())
    starts = {
        name: data.stored[name].draws.astype(float) for name in plan.filled if data.varies([name])
    }
    drawn = _warn_if_unconverged(
        draw_imputations(
            plan,
            data.m,
            np.random.SeedSequence(record.entropy, spawn_key=(2, key)),
            RunOptions(record.n_jobs),
            starts=starts,
        )
    )
    redone = [complete(underived, plan, draws, data.m) for draws in drawn.draws]
    kept = filter(None, (run.without(plan.filled) for run in record.runs))
    record = replace(
        record, specification=specification, categories=plan.categories, runs=tuple(kept)
    )
    return redone, _with_run(record, plan, drawn)


def impute_twice(
    frame: pd.DataFrame, sample: Sample, record: ImputationRecord, rng: np.random.Generator
) -> CompletedData:
    """For a bootstrap resample, whose rows have been reviewed already."""
    data = observed_data(frame, sample, record.specification)
    if any(
        np.count_nonzero(~np.isnan(data.variable(n).column.values[data.counted])) < 2
        for n in record.models
    ):
        raise SvymiError("The resample has no answers to impute from.")
    plan = make_plan(data, sample, record.specification)
    return complete(data, plan, draw_pair(plan, max(record.runs, key=lambda run: run.thin), rng), 2)


def rebuild_plan(
    data: CompletedData,
    sample: Sample,
    record: ImputationRecord,
    redrawn: Collection[str] | None = None,
) -> Plan:
    if record.obstacle:
        raise SvymiError(record.obstacle)
    return make_plan(data, sample, record.specification, redrawn)


def complete(data: CompletedData, plan: Plan, draws: Mapping[str, Floats], m: int) -> CompletedData:
    stored = dict(data.stored)
    for name in (
        *draws,
        *(name for name in plan.gates if name not in draws and name not in stored),
    ):
        rows, values = (
            (plan.rows[plan.missing[name]], draws[name])
            if name in draws
            else (NO_ROWS, np.empty((m, 0)))
        )
        skips = name in plan.gates or (
            name in plan.equations
            and not plan.gates.keys().isdisjoint(plan.equations[name].columns)
        )
        stored[name] = Variable(data.variable(name).column, rows, values, frozenset([name]), skips)
    return CompletedData(data.frame, m, data.counted, stored)


def as_entropy(seed: Seed) -> int:
    if seed is None or isinstance(seed, np.random.Generator):
        return int(np.random.default_rng(seed).integers(2**63))
    if not isinstance(seed, Integral) or seed < 0:
        raise SvymiError(f"seed must be a whole number from 0, or a NumPy Generator; got {seed!r}.")
    return int(seed)


def _with_run(record: ImputationRecord, plan: Plan, drawn: Imputations) -> ImputationRecord:
    models, predictors, levels = (
        dict(record.models),
        dict(record.predictors),
        dict(record.cluster_level),
    )
    for name in plan.filled:
        if name in plan.equations:
            inputs = [
                plan.targets[n].predictors
                for n in plan.equations[name].columns
                if n in plan.targets
            ]
            models[name] = "computed"
            predictors[name] = frozenset(plan.equations[name].columns).union(
                frozenset.intersection(*inputs) if inputs else record.specification.columns
            )
            continue
        target = plan.targets[name]
        models[name], predictors[name] = target.conditionals[0].model.name, target.predictors
        if target.groups is not None:
            levels[name] = plan.hierarchy.names[-len(target.hierarchy.names) - 1]
    runs = (*record.runs, *drawn.runs)
    partners = {
        **record.partners,
        **{name: target.partners for name, target in plan.targets.items()},
    }
    guided = (record.guided - {*plan.filled}) | {
        name for name in plan.filled if name in plan.targets and plan.targets[name].outcomes
    }
    return replace(
        record,
        guided=guided,
        restrained={
            **record.restrained,
            **{name: plan.targets[name].restrained for name in plan.filled if name in plan.targets},
        },
        partners=partners,
        models=models,
        predictors=predictors,
        cluster_level=levels,
        runs=runs,
        chains=drawn.chains.tolist(),
    )


def _warn_if_unconverged(drawn: Imputations) -> Imputations:
    if unconverged := [name for run in drawn.runs for name in run.unconverged]:
        warnings.warn(
            f"The chains for {listing(unconverged)} did not converge. See "
            "diagnostics() and plot_traces().",
            stacklevel=4,
        )
    return drawn
