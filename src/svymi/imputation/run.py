"""Running independent chains until they agree, and keeping well-spaced draws."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from svymi.arrays import Floats, Ints
from svymi.imputation.convergence import ChainHistory
from svymi.imputation.groups import WEIGHT
from svymi.imputation.plan import Plan
from svymi.imputation.sampler import ChainState, Sampler
from svymi.imputation.start import start_chain
from svymi.parallel import choose_workers, progress_bar, run_tasks

FEWEST_CHAINS, FEWEST_DRAWS_A_CHAIN = 4, 5
WARM_UP, LEAST_SPACING = 10, 4
FEWEST_SWEEPS_JUDGED, MOST_SWEEPS_JUDGED = 20, 2000
LEVELS_TRACED = 6
# A column's imputations cannot matter if they add under this share to the variance of its mean.
NEGLIGIBLE_SHARE = 0.01
SECONDS_A_TASK = 10

Cells: TypeAlias = dict[str, Floats]


@dataclass(frozen=True)
class RunOptions:
    """`burn_in` and `thin` are the least to use.

    A `sweep` replaces the sampler's, in this process.
    """

    n_jobs: int | None = None
    burn_in: int = 0
    thin: int = 1
    sweep: Callable[[Sampler], None] | None = None


@dataclass
class Stretch:
    """Consecutive sweeps of one chain.

    `kept` holds each scenario's cells by the number of their sweep.
    """

    state: ChainState
    kept: dict[int, list[Cells]] = field(default_factory=dict)
    traces: list[dict[str, Floats]] = field(default_factory=list)
    correlations: list[dict[str, Floats | None]] = field(default_factory=list)


@dataclass(frozen=True)
class Imputations:
    """For each scenario and column, m × its imputed cells; the chain of each imputation; and the
    chains' history.
    """

    draws: list[Cells]
    chains: Ints
    history: ChainHistory


def draw_imputations(
    plan: Plan,
    m: int,
    seeds: np.random.SeedSequence,
    options: RunOptions,
    earlier: ChainHistory | None = None,
    starts: Mapping[str, Floats] | None = None,
) -> Imputations:
    """Spacing and burn-in double until the chains pass.

    Args:
        earlier: A run on the same model, whose schedule this one begins with.
        starts: Imputations to start from. In a redraw, the chains take the survey's m in turn.
    """
    # Every chain costs a burn-in, so there is another only for a dozen more imputations.
    count = (
        2
        if earlier and m <= 60 and not plan.background
        else FEWEST_CHAINS * min(max(m // 50, 1), 8)
    )
    draws = max(FEWEST_DRAWS_A_CHAIN, math.ceil(m / count))
    first, thin = _first_schedule(plan, draws, earlier)
    first, thin = max(first, options.burn_in + 1), max(thin, options.thin)
    chains = [
        Stretch(
            start_chain(
                plan, np.random.default_rng(seed), {n: d[k % m] for n, d in (starts or {}).items()}
            )
        )
        for k, seed in enumerate(seeds.spawn(count))
    ]
    with progress_bar("Imputing", 0, "sweep") as bar:
        while True:
            keep = range(first, first + thin * draws, thin)
            bar.total = count * keep[-1]
            _advance_all(plan, chains, keep, m, options, bar.update)
            history = _history(plan, chains, first - 1, thin)
            if not history.unconverged or 2 * thin * (draws - 1) > MOST_SWEEPS_JUDGED:
                break
            # A redraw's kept sweeps each belong to one of the survey's imputations, so none is
            # reused.
            first, thin = (keep[-1] if plan.background else first) + thin, 2 * thin
    # Latest first and across chains, so that a small m is as far from the start as can be.
    chosen = [chain.kept[number] for number in reversed(keep) for chain in chains][:m]
    stacked = [
        {name: np.stack([cells.pop(name) for cells in each]) for name in plan.filled}
        for each in zip(*chosen, strict=True)
    ]
    return Imputations(stacked, np.arange(m) % count, history)


def draw_pair(plan: Plan, settled: ChainHistory, rng: np.random.Generator) -> dict[str, Floats]:
    """Two imputations from one chain, on the schedule that a run on like data settled on."""
    keep = range(settled.burn_in + 1, settled.burn_in + 2 + settled.thin, settled.thin)
    kept = advance(
        plan, start_chain(plan, rng), range(1, keep[-1] + 1), dict.fromkeys(keep, 0)
    ).kept
    return {name: np.stack([kept[number][0][name] for number in keep]) for name in plan.filled}


def advance(
    plan: Plan,
    state: ChainState,
    sweeps: range,
    keep: Mapping[int, int],
    sweep: Callable[[Sampler], None] | None = None,
) -> Stretch:
    """Run one chain through some sweeps. `keep` says which imputation each kept sweep will be."""
    # A copy starts afresh from what would be sent to a worker, so that the draws are the same.
    state = replace(state, models=copy.deepcopy(state.models))
    sampler, stretch = Sampler(plan, state), Stretch(state)
    tracers = {name: _Tracer(plan, name) for name in plan.filled}
    for number in sweeps:
        if number == sweeps[0] or number - 1 in keep:
            sampler.set_background(keep[min(kept for kept in keep if kept >= number)])
        (sweep or Sampler.sweep)(sampler)
        stretch.traces.append({name: trace(state.imputed[name]) for name, trace in tracers.items()})
        stretch.correlations.append({name: _correlations(plan, state, name) for name in tracers})
        if number in keep:
            stretch.kept[number] = [
                {name: _compact(cells[name]) for name in tracers} for cells in sampler.scenarios()
            ]
    stretch.state = replace(state, models=copy.deepcopy(state.models))
    return stretch


def _first_schedule(plan: Plan, draws: int, earlier: ChainHistory | None) -> tuple[int, int]:
    """The first kept sweep and the spacing. A draw that is guided by an outcome travels slowly."""
    first, judged = (
        WARM_UP * (1 + any(target.outcomes for target in plan.targets.values())) + 1,
        FEWEST_SWEEPS_JUDGED,
    )
    if earlier is not None:
        first = max(first, earlier.burn_in + 1)
        judged = next(iter(earlier.traces.values())).shape[1] - earlier.burn_in - 1
    return first, max(LEAST_SPACING, math.ceil(judged / (draws - 1)))


def _advance_all(
    plan: Plan,
    chains: list[Stretch],
    keep: range,
    m: int,
    options: RunOptions,
    report: Callable[[int], object],
) -> None:
    done, cost = len(chains[0].traces), plan.seconds_per_sweep
    workers = choose_workers(
        1 if options.sweep else options.n_jobs, len(chains), len(chains) * (keep[-1] - done) * cost
    )
    length = math.ceil(
        (keep[-1] - done) / math.ceil((keep[-1] - done) / max(16, SECONDS_A_TASK / cost))
    )
    for chain in chains:
        chain.kept = {number: cells for number, cells in chain.kept.items() if number in keep}
    numbered = [
        {number: (place * len(chains) + k) % m for place, number in enumerate(reversed(keep))}
        for k in range(len(chains))
    ]
    for start in range(done + 1, keep[-1] + 1, length):
        sweeps = range(start, min(start + length, keep[-1] + 1))
        tasks = [
            (plan, chain.state, sweeps, kept, options.sweep)
            for chain, kept in zip(chains, numbered, strict=True)
        ]
        for chain, stretch in zip(chains, run_tasks(advance, tasks, workers), strict=True):
            chain.state = stretch.state
            chain.kept |= stretch.kept
            chain.traces += stretch.traces
            chain.correlations += stretch.correlations
            report(len(sweeps))


def _correlations(plan: Plan, state: ChainState, name: str) -> Floats | None:
    """One for each level of the design, with NaN for those at and below the column's own."""
    if name not in plan.targets:
        return np.full(len(plan.hierarchy.names), np.nan)
    models = zip(state.models[name], plan.targets[name].conditionals, strict=True)
    found = next(
        (model for model, each in models if each.units.any()), state.models[name][0]
    ).correlations
    return (
        None
        if found is None
        else np.append(np.full(len(plan.hierarchy.names) - len(found), np.nan), found)
    )


def _history(plan: Plan, chains: list[Stretch], burn_in: int, thin: int) -> ChainHistory:
    tracers = {name: _Tracer(plan, name) for name in plan.filled}
    traces = {
        name: np.array([[each[name] for each in chain.traces] for chain in chains])
        for name in tracers
    }
    correlations = {
        name: np.mean(
            [each[name] for chain in chains for each in chain.correlations[burn_in:]], axis=0
        )  # type: ignore[arg-type]
        for name in tracers
        if chains[0].correlations[-1][name] is not None
    }
    levels = {name: tracer.levels for name, tracer in tracers.items()}
    return ChainHistory(
        burn_in, thin, traces, correlations, levels, {n: t.negligible for n, t in tracers.items()}
    )


class _Tracer:
    """The weighted mean and SD of a column's imputed values, or the shares of its main levels."""

    def __init__(self, plan: Plan, name: str) -> None:
        weights, observed = plan.observed[WEIGHT], plan.observed[name]
        self._observed = observed[~np.isnan(observed)]
        self._share = weights[plan.missing[name]].sum() / (
            weights[plan.missing[name]].sum() + weights[~np.isnan(observed)].sum()
        )
        self._weights = weights[plan.missing[name]] / weights[plan.missing[name]].sum()
        self.levels = commonest_levels(observed) if name in plan.categories else np.empty(0)

    def __call__(self, values: Floats) -> Floats:
        if len(self.levels):
            return (values == self.levels[:, None]) @ self._weights
        answered = np.where(np.isnan(values), 0, values)
        mean = self._weights @ answered
        return np.array([mean, np.sqrt(self._weights @ (answered - mean) ** 2)])

    @property
    def negligible(self) -> Floats:
        if not len(self._observed):
            return np.zeros(1)
        spread = (
            (self._observed == self.levels[:, None]).var(axis=1)
            if len(self.levels)
            else self._observed.var()
        )
        return np.atleast_1d(NEGLIGIBLE_SHARE * spread / len(self._observed) / self._share**2)


def commonest_levels(observed: Floats) -> Floats:
    levels, counts = np.unique(observed[~np.isnan(observed)], return_counts=True)
    return levels[np.argsort(-counts, kind="stable")[: min(len(levels) - 1, LEVELS_TRACED)]]


def _compact(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return single if np.array_equal(single, values, equal_nan=True) else values
