"""Running independent chains until they agree, and keeping well-spaced draws."""

import copy
import math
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

FEWEST_CHAINS, FEWEST_DRAWS = 4, 20
WARM_UP = 7
MOST_SWEEPS_JUDGED = 2000
SECONDS_A_TASK = 30

Cells: TypeAlias = dict[str, Floats]
# By the number of a draw: the chain's own cells, and then each scenario's.
Draws: TypeAlias = dict[int, list[Cells]]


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

    Attributes:
        sweeps, keep: The numbers of all its sweeps, and of those that give the draws.
        slow: The columns that failed the check after the round before, and those alone are
            judged again.
        hurried: The columns whose parameters are drawn in every sweep, since they or a column that
            they guide have been slow.
        stretch: How many times the first round's spacing it has.
    """

    names: frozenset[str]
    sweeps: range
    keep: range
    sweep: Callable[[Sampler], None] | None = None
    slow: frozenset[str] = frozenset()
    hurried: frozenset[str] = frozenset()
    stretch: int = 1

    @classmethod
    def first(
        cls,
        plan: Plan,
        warm_up: int,
        thin: int,
        draws: int,
        sweep: Callable[[Sampler], None] | None = None,
    ) -> "Round":
        keep = range(warm_up + 1, warm_up + 1 + thin * draws, thin)
        return cls(frozenset([*plan.targets, *plan.filled]), range(1, keep[-1] + 1), keep, sweep)

    def background(self, sweep: int, slots: Ints) -> int:
        """The draw whose other columns a sweep is given: in the end, the one that it will fill.

        A chain that saw only its own few would differ from the others however long it ran.
        """
        place = max(math.ceil((sweep - self.keep[0]) / self.keep.step), 0)
        is_early = self.keep[place] - sweep >= max(self.keep.step / 2, LEAST_SPACING)
        if self.slow and is_early:
            turn = (sweep - self.sweeps[0]) // LEAST_SPACING
            return int(slots[place] + turn + 1) % FEWEST_DRAWS
        return int(slots[place])

    def following(self, plan: Plan, slow: Collection[str]) -> "Round":
        """It has no columns if none is slow, or if it would be too long."""
        # R-hat often fails by chance on so few sweeps, so at first the spacing is not doubled.
        growth = 2 if self.slow else 1
        thin, done = self.keep.step * growth, self.keep[-1]
        keep = range(done + thin, done + thin * len(self.keep) + 1, thin)
        if not slow or keep[-1] - keep[0] > MOST_SWEEPS_JUDGED:
            return replace(self, names=frozenset(), slow=frozenset())
        # Most often it is the guided draws themselves that are slow, and not the parameters.
        hurried = [name for name in slow if self.slow or not plan.outcomes(name)]
        return replace(
            self,
            names=self.names if self.sweep else self.names & plan.tied_to(slow),
            sweeps=range(done + 1, keep[-1] + 1),
            keep=keep,
            slow=frozenset(slow),
            hurried=self.hurried.union(hurried, *map(plan.outcomes, hurried)),
            stretch=self.stretch * growth,
        )


@dataclass
class Chain:
    """`slots` are the numbers of the draws that it gives in a round, in order."""

    state: ChainState
    slots: Ints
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
    chains = _start_chains(plan, m, seeds, starts or {})
    warm_up, thin = max(_warm_up(plan), options.burn_in), max(LEAST_SPACING, options.thin)
    round_ = Round.first(plan, warm_up, thin, len(chains[0].slots), options.sweep)
    tracers, runs = {name: Tracer(plan, name) for name in plan.filled}, list[ChainHistory]()
    n_jobs = 1 if options.sweep else options.n_jobs
    draws: Draws = {}
    with progress_bar("Imputing", 0, "sweep") as bar:
        while round_.names:
            bar.total += len(chains) * len(round_.sweeps)
            draws = _advance_all(plan, chains, round_, draws, n_jobs, bar.update)
            traced = {name: tracers[name] for name in tracers if name in (round_.slow or tracers)}
            found = history(traced, [chain.traces for chain in chains], warm_up, round_.keep.step)
            warm_up, round_ = round_.keep[0] - 1, round_.following(plan, found.unconverged)
            runs += filter(None, [found.without(round_.slow)])
    return Imputations(_stacked(plan, draws, m), np.arange(m) % len(chains), runs)


def chain_count(m: int) -> int:
    """Every chain costs a burn-in, so a short run has few. A long one has enough for many cores."""
    return FEWEST_CHAINS * min(max(m // (2 * FEWEST_DRAWS), 1), 8)


def draw_pair(plan: Plan, settled: ChainHistory, rng: np.random.Generator) -> Cells:
    """Two imputations from one chain, with the spacing that a run on like data settled on."""
    round_ = Round.first(plan, _warm_up(plan) + settled.thin, settled.thin, 2)
    _, draws = advance(plan, Chain(start_chain(plan, rng), np.arange(2)), round_, round_.sweeps, {})
    return _stacked(plan, draws, 2)[0]


def advance(
    plan: Plan, chain: Chain, round_: Round, sweeps: range, earlier: Mapping[int, Cells]
) -> tuple[Chain, Draws]:
    """One chain after some sweeps, with the traces and the draws of those alone.

    `earlier` has the draws of the columns that the round leaves as they are.
    """
    # A copy starts afresh from what would be sent to a worker, so that the draws are the same.
    state = replace(chain.state, models=copy.deepcopy(chain.state.models))
    sampler, draws, background = Sampler(plan, state, round_.names), {}, None
    tracers = {name: Tracer(plan, name) for name in round_.slow or plan.filled}
    traces = {name: ColumnTrace() for name in tracers}
    for number in sweeps:
        if (wanted := round_.background(number, chain.slots)) != background:
            sampler.set_background(wanted, earlier.get(wanted, {}))
            background = wanted
        if round_.sweep:
            round_.sweep(sampler)
        else:
            sampler.sweep(number, round_.hurried, round_.stretch)
        for name, tracer in tracers.items():
            tracer.record(state, traces[name])
        if number in round_.keep:
            versions = [*[dict(state.imputed)] * any(plan.scenarios), *sampler.scenarios()]
            draws[wanted] = [
                {name: _compact(cells[name]) for name in plan.filled} for cells in versions
            ]
    return Chain(replace(state, models=copy.deepcopy(state.models)), chain.slots, traces), draws


def _start_chains(
    plan: Plan, m: int, seeds: np.random.SeedSequence, starts: Mapping[str, Floats]
) -> list[Chain]:
    count, chains = chain_count(m), []
    draws = max(FEWEST_DRAWS // FEWEST_CHAINS, math.ceil(m / count))
    for k, seed in enumerate(seeds.spawn(count)):
        earlier = {name: cells[k % m] for name, cells in starts.items()}
        state = start_chain(plan, np.random.default_rng(seed), earlier)
        # Latest first and across chains, so that a small m is as far from the start as can be.
        chains.append(Chain(state, np.arange(draws)[::-1] * count + k))
    return chains


def _stacked(plan: Plan, draws: Draws, m: int) -> list[Cells]:
    """For each scenario, the first m draws, which are emptied to save memory."""
    return [
        {name: np.stack([cells.pop(name) for cells in each]) for name in plan.filled}
        for each in zip(*(draws[slot][-len(plan.scenarios) :] for slot in range(m)), strict=True)
    ]


def _warm_up(plan: Plan) -> int:
    """A draw that is guided by an outcome travels slowly from a random start."""
    is_guided = any(target.outcomes for target in plan.targets.values())
    return 2 * WARM_UP if is_guided and not plan.background else WARM_UP


def _advance_all(
    plan: Plan,
    chains: list[Chain],
    round_: Round,
    before: Draws,
    n_jobs: int | None,
    report: Callable[[int], object],
) -> Draws:
    """In tasks of some seconds each, so that progress can be shown."""
    seconds = len(round_.sweeps) * plan.seconds_per_sweep(round_.names)
    # A task begins by building every matrix, so it must not be short.
    parts = max(min(math.ceil(seconds / SECONDS_A_TASK), len(round_.sweeps) // (2 * WARM_UP)), 1)
    length = math.ceil(len(round_.sweeps) / parts)
    staying, draws = [name for name in plan.filled if name not in round_.names], dict(before)
    earlier = [
        {
            slot: {name: before[slot][0][name] for name in staying}
            for slot in before.keys() & {*chain.slots, *range(FEWEST_DRAWS)}
        }
        for chain in chains
    ]
    for start in range(0, len(round_.sweeps), length):
        sweeps = round_.sweeps[start : start + length]
        tasks = [
            (plan, replace(chain, traces={}), round_, sweeps, own)
            for chain, own in zip(chains, earlier, strict=True)
        ]
        results = run_tasks(advance, tasks, n_jobs, len(chains) * seconds, plan.runs_callers_code)
        for chain, (later, drawn) in zip(chains, results, strict=True):
            chain.state, draws = later.state, draws | drawn
            for name, trace in later.traces.items():
                chain.traces.setdefault(name, ColumnTrace()).extend(trace)
            report(len(sweeps))
    return draws


def _compact(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return single if np.array_equal(single, values, equal_nan=True) else values
