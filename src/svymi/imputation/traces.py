"""What is recorded of each sweep, and the history that the records make."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from svymi.arrays import Floats
from svymi.imputation.convergence import ChainHistory
from svymi.imputation.groups import WEIGHT
from svymi.imputation.plan import Plan
from svymi.imputation.sampler import ChainState

LEVELS_TRACED = 6
# A column's imputations cannot matter if they add under this share to the variance of its mean.
NEGLIGIBLE_SHARE = 0.01


@dataclass
class ColumnTrace:
    """One column in one chain: for each sweep, its statistics and any intraclass correlations."""

    statistics: list[Floats] = field(default_factory=list)
    correlations: list[Floats] = field(default_factory=list)

    def extend(self, later: "ColumnTrace") -> None:
        self.statistics += later.statistics
        self.correlations += later.correlations


class Tracer:
    """The weighted mean and SD of a column's imputed values, or the shares of its main levels."""

    def __init__(self, plan: Plan, name: str) -> None:
        weights, observed = plan.observed[WEIGHT], plan.observed[name]
        self._name, self._depth, imputed = (
            name,
            len(plan.hierarchy.names),
            weights[plan.missing[name]],
        )
        self._weights, answers = imputed / imputed.sum(), observed[~np.isnan(observed)]
        self.levels = commonest_levels(observed) if name in plan.categories else np.empty(0)
        conditionals = plan.targets[name].conditionals if name in plan.targets else ()
        self._model = next(
            (place for place, each in enumerate(conditionals) if each.units.any()), 0
        )
        self.negligible = np.zeros(1)
        if len(answers):
            share = imputed.sum() / (imputed.sum() + weights[~np.isnan(observed)].sum())
            spread = (
                (answers == self.levels[:, None]).var(axis=1) if len(self.levels) else answers.var()
            )
            self.negligible = np.atleast_1d(NEGLIGIBLE_SHARE * spread / len(answers) / share**2)

    def record(self, state: ChainState, trace: ColumnTrace) -> None:
        trace.statistics.append(self._statistics(state.imputed[self._name]))
        models = state.models.get(self._name)
        # A level at or below the column's own has none, and a computed column has none at all.
        if (found := models[self._model].correlations if models else ()) is not None:
            trace.correlations.append(np.append(np.full(self._depth - len(found), np.nan), found))

    def _statistics(self, values: Floats) -> Floats:
        if len(self.levels):
            return (values == self.levels[:, None]) @ self._weights
        answered = np.where(np.isnan(values), 0, values)
        mean = self._weights @ answered
        return np.array([mean, np.sqrt(self._weights @ (answered - mean) ** 2)])


def history(
    tracers: dict[str, Tracer], chains: Sequence[dict[str, ColumnTrace]], burn_in: int, thin: int
) -> ChainHistory:
    return ChainHistory(
        burn_in,
        thin,
        {name: np.array([chain[name].statistics for chain in chains]) for name in tracers},
        {
            name: np.mean([chain[name].correlations[burn_in:] for chain in chains], axis=(0, 1))
            for name in tracers
            if chains[0][name].correlations
        },
        {name: tracer.levels for name, tracer in tracers.items()},
        {name: tracer.negligible for name, tracer in tracers.items()},
    )


def commonest_levels(observed: Floats) -> Floats:
    levels, counts = np.unique(observed[~np.isnan(observed)], return_counts=True)
    return levels[np.argsort(-counts, kind="stable")[: min(len(levels) - 1, LEVELS_TRACED)]]
