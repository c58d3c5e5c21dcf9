"""How a survey's imputations were made."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from svymi.imputation.convergence import ChainHistory
from svymi.imputation.specification import Specification


@dataclass(frozen=True, eq=False)
class ImputationRecord:
    """The model and the chains behind imputations that svymi made.

    Attributes:
        strict: An analysis that the model does not suit gets imputations of its own.
        entropy: The seed, or the one that was drawn, from which further chains are spawned.
        levels: The levels of the random effects, finest first.
        models: The name of each imputed column's model.
        predictors: For each imputed column, those whose association with it the model keeps.
        categories: The columns that enter the model with an effect for each of their values.
        runs: Each set of chains. The latest to have drawn a column says whether it converged.
        chains: The number of the chain that gave each imputation.
        cluster_level: The columns that have one value in each cluster, with the name of the level.
        partners: For each imputed column, those that nearly repeat it and are missing with it.
        restrained: For each imputed column, the predictors that its model shrinks toward no effect,
            since it has too few rare answers to estimate them all.
        guided: The columns that were drawn compatibly with a declared outcome's model.
        redrawn: If these imputations were drawn again for one analysis, which columns and why.
        redrawn_columns: Those columns. The others were drawn without that analysis's terms.
        obstacle: Why the model cannot be built again, if that is so.
        n_jobs: The workers that `impute` was given, which its redraws use too. It is not saved.
        redraws: The imputations that were drawn for particular analyses, the latest last.
    """

    specification: Specification
    strict: bool
    entropy: int
    levels: tuple[str, ...]
    models: Mapping[str, str]
    predictors: Mapping[str, frozenset[str]]
    categories: frozenset[str]
    runs: tuple[ChainHistory, ...]
    chains: Sequence[int]
    cluster_level: Mapping[str, str] = field(default_factory=dict)
    partners: Mapping[str, frozenset[str]] = field(default_factory=dict)
    restrained: Mapping[str, frozenset[str]] = field(default_factory=dict)
    guided: frozenset[str] = frozenset()
    redrawn: str = ""
    redrawn_columns: Sequence[str] = ()
    obstacle: str = ""
    n_jobs: int | None = None
    redraws: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"redraws": {}}

    @property
    def where(self) -> str | None:
        return self.specification.where

    @property
    def unconverged(self) -> list[str]:
        return list(dict.fromkeys(name for run in self.runs for name in run.unconverged))

    def runs_of(self, name: str) -> list[ChainHistory]:
        return [run for run in self.runs if name in run.traces]

    def describe(
        self, m: int, sources: frozenset[str], weighted: bool
    ) -> Iterator[tuple[str, str]]:
        """Lines for a summary, on the imputations and the model of the columns in `sources`."""
        if not self.runs:
            yield "Imputations", f"m = {m}, all alike, as nothing was missing"
            return
        used = {name: model for name, model in self.models.items() if name in sources}
        run = self.runs_of(next(iter(used or self.models)))[0]
        state = (
            f"NOT CONVERGED for {', '.join(self.unconverged)}" if self.unconverged else "converged"
        )
        chains = len(set(self.chains)) if len(self.runs) > 1 else run.chains
        yield (
            "Imputations",
            f"m = {m}, from {chains} chains ({state}; burn-in {run.burn_in}, every {run.thin} "
            "sweeps)",
        )
        if used:
            predictors = frozenset().union(*(self.predictors[name] for name in used))
            named = [name for name in self.specification.columns if name in predictors]
            named = named if len(named) <= 20 else [f"{len(named)} columns"]
            effects = ", ".join(self.levels[::-1]) or "none"
            if unaware := [name for name in used if name not in self.runs_of(name)[0].correlations]:
                effects += f" (the model for {', '.join(unaware)} ignores the design)"
            models = ", ".join(f"{name} ({self._described(name)})" for name in used)
            yield (
                "Imputed",
                f"{models}; predictors: {', '.join(named + ['the weight'] * weighted) or 'none'}; "
                f"random intercepts: {effects}",
            )
        if self.redrawn:
            yield "Redrawn", self.redrawn

    def _described(self, name: str) -> str:
        level, shift = self.cluster_level.get(name), self.specification.rule(name).shift
        return (
            self.models[name]
            + f", one value for each {level}" * bool(level)
            + f", shifted by {shift}" * bool(shift)
        )
