"""Running independent chains until they agree, and keeping well-spaced draws."""

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from svymi.arrays import Floats, Ints
from svymi.imputation.chain import SurveyMICEData
from svymi.imputation.convergence import judge
from svymi.imputation.encoders import WEIGHT
from svymi.imputation.plan import Plan
from svymi.imputation.sampler import ChainState, start_chain
from svymi.imputation.targets import Target
from svymi.parallel import choose_workers, progress_bar, run_tasks

CHAINS = 4
FEWEST_DRAWS_A_CHAIN = 5
FEWEST_SWEEPS_JUDGED = 20
MOST_SWEEPS_JUDGED = 2000
LEVELS_TRACED = 6
SECONDS_A_TASK = 5


@dataclass(frozen=True, eq=False)
class Run:
    """The history of one set of chains.

    Attributes:
        burn_in: Sweeps before the first kept imputation.
        traces: For each column, chains × sweeps × statistics of its imputed values.
        correlations: For each column, its mean intraclass correlation at each level.
    """

    burn_in: int
    thin: int
    traces: Mapping[str, Floats]
    correlations: Mapping[str, Floats]

    def verdict(self, name: str) -> tuple[float, float, bool]:
        """A column's worst R-hat and autocorrelation, and whether it has converged."""
        rhat, correlation, passed = judge(self.traces[name][:, self.burn_in :], self.thin)
        return float(rhat.max()), float(correlation.max()), bool(passed.all())

    @property
    def unconverged(self) -> list[str]:
        return [name for name in self.traces if not self.verdict(name)[2]]


@dataclass
class Stretch:
    """Consecutive sweeps of one chain. `kept` holds imputed cells by the number of their sweep."""

    state: ChainState
    kept: dict[int, dict[str, Floats]] = field(default_factory=dict)
    traces: list[dict[str, Floats]] = field(default_factory=list)
    correlations: list[dict[str, Floats]] = field(default_factory=list)


def draw_imputations(
    plan: Plan,
    m: int,
    seeds: np.random.SeedSequence,
    n_jobs: int | None,
    earlier: Run | None = None,
) -> tuple[dict[str, Floats], Run]:
    """m imputations of each incomplete column. Spacing and burn-in double until the chains pass."""
    # Every chain costs a burn-in, so a small extension of a settled run takes only two.
    count = CHAINS if earlier is None or m > 15 * CHAINS else 2
    draws = max(FEWEST_DRAWS_A_CHAIN, math.ceil(m / count))
    warm_up, thin = _first_schedule(plan, draws, earlier)
    chains = [
        Stretch(start_chain(plan, np.random.default_rng(seed))) for seed in seeds.spawn(count)
    ]
    with progress_bar("Imputing", 0, "sweep") as bar:
        while True:
            keep = range(warm_up + thin, warm_up + thin * draws + 1, thin)
            bar.total = count * keep[-1]
            _advance_all(plan, chains, keep, n_jobs, bar.update)
            run = _history(plan, chains, keep[0] - 1, thin)
            if not run.unconverged or 2 * thin * (draws - 1) > MOST_SWEEPS_JUDGED:
                break
            thin *= 2
    # Latest first and across chains, so that a small m is as far from the start as can be.
    chosen = [chain.kept[sweep] for sweep in reversed(keep) for chain in chains][:m]
    return {t.name: np.stack([cells.pop(t.name) for cells in chosen]) for t in plan.incomplete}, run


def draw_pair(plan: Plan, settled: Run, rng: np.random.Generator) -> dict[str, Floats]:
    """Two imputations from one chain, on the schedule that a run on like data settled on."""
    keep = (settled.burn_in + 1, settled.burn_in + 1 + settled.thin)
    kept = advance(plan, start_chain(plan, rng), range(1, keep[-1] + 1), keep).kept
    return {t.name: np.stack([kept[sweep][t.name] for sweep in keep]) for t in plan.incomplete}


def advance(plan: Plan, state: ChainState, sweeps: range, keep: Collection[int]) -> Stretch:
    """Run one chain through some sweeps."""
    chain, stretch = SurveyMICEData.resume(plan, state), Stretch(state)
    tracers = {target.name: _Tracer(plan, target) for target in plan.incomplete}
    for sweep in sweeps:
        chain.update_all(1)
        stretch.traces.append({name: trace(state.imputed[name]) for name, trace in tracers.items()})
        stretch.correlations.append({name: state.models[name].correlations for name in tracers})
        if sweep in keep:
            stretch.kept[sweep] = {name: _compact(state.imputed[name]) for name in tracers}
    return stretch


def _first_schedule(plan: Plan, draws: int, earlier: Run | None) -> tuple[int, int]:
    """Normal models without clusters are drawn exactly; latent ones and variances must travel."""
    exact = not plan.hierarchy.names and all(
        target.choice.name == "normal" and not target.outcomes for target in plan.targets.values()
    )
    warm_up, least_thin = (3, 2) if exact else (30, 4)
    judged = FEWEST_SWEEPS_JUDGED
    if earlier is not None:
        warm_up = max(warm_up, earlier.burn_in)
        judged = next(iter(earlier.traces.values())).shape[1] - earlier.burn_in - 1
    return warm_up, max(least_thin, math.ceil(judged / (draws - 1)))


def _advance_all(
    plan: Plan,
    chains: list[Stretch],
    keep: range,
    n_jobs: int | None,
    report: Callable[[int], object],
) -> None:
    done, cost = len(chains[0].traces), plan.seconds_per_sweep + 1e-4
    workers = choose_workers(n_jobs, len(chains), len(chains) * keep[-1] * cost)
    length = max(20, int(SECONDS_A_TASK / cost))
    for chain in chains:
        chain.kept = {sweep: cells for sweep, cells in chain.kept.items() if sweep in keep}
    for start in range(done + 1, keep[-1] + 1, length):
        sweeps = range(start, min(start + length, keep[-1] + 1))
        tasks = [(plan, chain.state, sweeps, keep) for chain in chains]
        for chain, stretch in zip(chains, run_tasks(advance, tasks, workers), strict=True):
            chain.state = stretch.state
            chain.kept |= stretch.kept
            chain.traces += stretch.traces
            chain.correlations += stretch.correlations
            report(len(sweeps))


def _history(plan: Plan, chains: list[Stretch], burn_in: int, thin: int) -> Run:
    names = [target.name for target in plan.incomplete]
    traces = {n: np.array([[sweep[n] for sweep in c.traces] for c in chains]) for n in names}
    correlations = {
        n: np.mean([sweep[n] for c in chains for sweep in c.correlations[burn_in:]], axis=0)
        for n in names
    }
    return Run(burn_in, thin, traces, correlations)


class _Tracer:
    """The weighted mean and SD of a column's imputed values, or the shares of its main levels."""

    def __init__(self, plan: Plan, target: Target) -> None:
        weights = plan.columns[WEIGHT].values[target.missing]
        self.weights = weights / weights.sum()
        self.levels = traced_levels(plan.columns[target.name].values, target.choice.name)

    def __call__(self, values: Floats) -> Floats:
        if len(self.levels):
            return (values == self.levels[:, None]) @ self.weights
        answered = np.where(np.isnan(values), 0, values)
        mean = self.weights @ answered
        return np.array([mean, np.sqrt(self.weights @ (answered - mean) ** 2)])


def traced_levels(observed: Floats, model: str) -> Floats:
    """The levels whose shares are traced, commonest first; none for a numeric model."""
    if model not in ("binary", "categorical", "ordered categories"):
        return np.empty(0)
    levels, counts = np.unique(observed[~np.isnan(observed)], return_counts=True)
    order: Ints = np.argsort(-counts, kind="stable")
    return levels[order[: min(len(levels) - 1, LEVELS_TRACED)]]


def _compact(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        single = values.astype(np.float32)
    return single if np.array_equal(single, values, equal_nan=True) else values
