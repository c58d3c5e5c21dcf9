"""Running independent chains until they agree, and keeping well-spaced draws."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from svymi.arrays import Floats, Ints
from svymi.imputation.convergence import ChainHistory
from svymi.imputation.plan import LEAST_SPACING, Plan
from svymi.imputation.sampler import ChainState, Sampler
from svymi.imputation.start import start_chain
from svymi.imputation.traces import ColumnTrace, Tracer, history
from svymi.parallel import progress_bar, run_tasks

FEWEST_CHAINS, FEWEST_DRAWS_A_CHAIN = 4, 5
WARM_UP = 7
MOST_SWEEPS_JUDGED = 2000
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


@dataclass(frozen=True)
class Round:
    """Some columns, swept until each chain has given its draws.

    In a later round, the other columns take the values of the draws that they gave before.
    """

    names: frozenset[str]
    keep: range
    number: int = 0
    sweep: Callable[[Sampler], None] | None = None


@dataclass
class Chain:
    """`draws` holds, for each draw that it gives, the chain's own cells and then each scenario's.

    Attributes:
        imputations: The number of the imputation that each draw will be.
    """

    state: ChainState
    imputations: Ints
    draws: dict[int, list[Cells]] = field(default_factory=dict)
    traces: dict[str, ColumnTrace] = field(default_factory=dict)


@dataclass(frozen=True)
class Imputations:
    """For each scenario and column, m × its imputed cells; and the chain of each imputation.

    Each column has its history in one of the `runs`, the first of which is the shortest.
    """

    draws: list[Cells]
    chains: Ints
    runs: list[ChainHistory]


def draw_imputations(
    plan: Plan,
    m: int,
    seeds: np.random.SeedSequence,
    options: RunOptions,
    starts: Mapping[str, Floats] | None = None,
) -> Imputations:
    """Columns whose chains do not pass go on, further and further apart, until they do.

    In a redraw the chains begin at `starts`, and take the survey's m imputations in turn.
    """
    count = chain_count(m)
    draws = max(FEWEST_DRAWS_A_CHAIN, math.ceil(m / count))
    first, thin = max(_warm_up(plan), options.burn_in) + 1, max(LEAST_SPACING, options.thin)
    # Latest first and across chains, so that a small m is as far from the start as can be.
    chains = [
        Chain(
            start_chain(
                plan,
                np.random.default_rng(seed),
                {name: cells[k % m] for name, cells in (starts or {}).items()},
            ),
            (np.arange(draws)[::-1] * count + k) % m,
        )
        for k, seed in enumerate(seeds.spawn(count))
    ]
    round_ = Round(
        frozenset([*plan.targets, *plan.filled]),
        range(first, first + thin * draws, thin),
        sweep=options.sweep,
    )
    tracers, runs = {name: Tracer(plan, name) for name in plan.filled}, list[ChainHistory]()
    done, judged_from = 0, first
    with progress_bar("Imputing", 0, "sweep") as bar:
        while round_.names:
            bar.total += count * (round_.keep[-1] - done)
            _advance_all(plan, chains, round_, done, options, bar.update)
            found = history(
                {n: t for n, t in tracers.items() if n in round_.names},
                [chain.traces for chain in chains],
                judged_from - 1,
                round_.keep.step,
            )
            done, judged_from = round_.keep[-1], round_.keep[0]
            # R-hat often fails by chance on so few sweeps, so at first the spacing is not doubled.
            thin = round_.keep.step * (2 if round_.number else 1)
            slow = found.unconverged if thin * (draws - 1) <= MOST_SWEEPS_JUDGED else []
            names = round_.names if slow and options.sweep else _tied_to(plan, slow) & round_.names
            runs += filter(None, [found.without(names)])
            round_ = Round(
                frozenset(names),
                range(done + thin, done + thin * draws + 1, thin),
                round_.number + 1,
                options.sweep,
            )
    chosen = [
        chain.draws[place][-len(plan.scenarios) :]
        for place in reversed(range(draws))
        for chain in chains
    ][:m]
    stacked = [
        {name: np.stack([cells.pop(name) for cells in each]) for name in plan.filled}
        for each in zip(*chosen, strict=True)
    ]
    return Imputations(stacked, np.arange(m) % count, runs)


def chain_count(m: int) -> int:
    """Every chain costs a burn-in, so a short run has few. A long one has enough for many cores."""
    return FEWEST_CHAINS * min(max(m // (FEWEST_CHAINS * FEWEST_DRAWS_A_CHAIN * 2), 1), 8)


def draw_pair(plan: Plan, settled: ChainHistory, rng: np.random.Generator) -> Cells:
    """Two imputations from one chain, with the spacing that a run on like data settled on."""
    first = _warm_up(plan) + 1 + settled.thin
    round_ = Round(
        frozenset([*plan.targets, *plan.filled]),
        range(first, first + 2 * settled.thin, settled.thin),
    )
    draws = advance(
        plan,
        Chain(start_chain(plan, rng), np.zeros(2, dtype=int)),
        round_,
        range(1, round_.keep[-1] + 1),
    ).draws
    return {name: np.stack([each[-1][name] for each in draws.values()]) for name in plan.filled}


def advance(plan: Plan, chain: Chain, round_: Round, sweeps: range) -> Chain:
    """One chain after some sweeps, with the draws and the traces of those alone."""
    # A copy starts afresh from what would be sent to a worker, so that the draws are the same.
    state = replace(chain.state, models=copy.deepcopy(chain.state.models))
    sampler, draws = Sampler(plan, state), {}
    tracers = {name: Tracer(plan, name) for name in plan.filled if name in round_.names}
    traces = {name: ColumnTrace() for name in tracers}
    for number in sweeps:
        place = max(-((round_.keep[0] - number) // round_.keep.step), 0)
        if number == sweeps[0] or number - 1 in round_.keep:
            earlier = chain.draws[place][0] if round_.number else {}
            sampler.set_background(
                chain.imputations[place],
                {name: cells for name, cells in earlier.items() if name not in round_.names},
            )
        if round_.sweep:
            round_.sweep(sampler)
        else:
            sampler.sweep(number, round_.names, thorough=round_.number > 1)
        for name, tracer in tracers.items():
            tracer.record(state, traces[name])
        if number in round_.keep:
            versions = [*[dict(state.imputed)] * any(plan.scenarios), *sampler.scenarios()]
            draws[place] = [
                {name: _compact(cells[name]) for name in plan.filled} for cells in versions
            ]
    return Chain(
        replace(state, models=copy.deepcopy(state.models)), chain.imputations, draws, traces
    )


def _warm_up(plan: Plan) -> int:
    """A draw that is guided by an outcome travels slowly from a random start."""
    is_guided = any(target.outcomes for target in plan.targets.values())
    return 2 * WARM_UP if is_guided and not plan.background else WARM_UP


def _advance_all(
    plan: Plan,
    chains: list[Chain],
    round_: Round,
    done: int,
    options: RunOptions,
    report: Callable[[int], object],
) -> None:
    """In tasks of some seconds each, so that progress can be shown."""
    cost, last = plan.seconds_per_sweep(round_.names), round_.keep[-1]
    length = math.ceil((last - done) / math.ceil((last - done) / max(16, SECONDS_A_TASK / cost)))
    for start in range(done + 1, last + 1, length):
        sweeps = range(start, min(start + length, last + 1))
        tasks = [
            (
                plan,
                replace(chain, traces={}, draws=chain.draws if round_.number else {}),
                round_,
                sweeps,
            )
            for chain in chains
        ]
        results = run_tasks(
            advance,
            tasks,
            1 if options.sweep else options.n_jobs,
            len(chains) * (last - done) * cost,
        )
        for chain, later in zip(chains, results, strict=True):
            chain.state, chain.draws = later.state, chain.draws | later.draws
            for name, trace in later.traces.items():
                chain.traces.setdefault(name, ColumnTrace()).extend(trace)
            report(len(sweeps))


def _tied_to(plan: Plan, names: Collection[str]) -> set[str]:
    """With the columns that cannot keep their values while these move."""
    followers = defaultdict[str, set[str]](set)
    # A partner that stood still would fix the column's differences between the chains for good.
    for name, target in plan.targets.items():
        followers[name] |= target.partners
    for name, gate in plan.gates.items():
        for source in gate.columns:
            followers[source].add(name)
    for constraint in plan.constraints:
        for name in constraint.columns:
            followers[name].update(constraint.columns)
    tied = set(names)
    while more := set().union(*(followers[name] for name in tied)).intersection(plan.filled) - tied:
        tied |= more
    return tied.union(*(target.outcomes for name, target in plan.targets.items() if name in tied))


def _compact(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return single if np.array_equal(single, values, equal_nan=True) else values
