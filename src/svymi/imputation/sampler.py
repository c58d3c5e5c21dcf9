"""The draws of one chain, on arrays."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from svymi.arrays import Floats, Ints, Mask, blocks
from svymi.errors import SvymiError
from svymi.imputation.encoders import Values
from svymi.imputation.gates import Evidence, revealing_gates
from svymi.imputation.models.contract import ColumnModel
from svymi.imputation.plan import Plan
from svymi.imputation.targets import Target
from svymi.imputation.training import Answers, Rows, Training

PROPOSALS = 8
# Proposals are wider than the model, so that a row with an extreme outcome can reach its values.
WIDEN = 2.0
STARTING_TRIES = 2000


@dataclass
class ChainState:
    """All that a chain needs to go on, in this process or another."""

    rng: np.random.Generator
    models: dict[str, ColumnModel]
    imputed: dict[str, Floats]


class Sampler:
    def __init__(self, plan: Plan, state: ChainState) -> None:
        self.plan, self.state = plan, state
        self.values = _completed_values(plan, state.imputed)
        self.matrix = plan.features.matrix(self.values)
        self._answers: dict[str, tuple[Ints, Answers]] = {}
        self._trainings: dict[str, Training] = {}
        self._blocks = {name: plan.features.using(name) for name in plan.targets}

    def draw_parameters(self, name: str) -> None:
        self.state.models[name].update(self._training(self.plan.targets[name]), self.state.rng)

    def draw_values(self, name: str) -> Floats:
        """New values for the column's missing cells; NaN where its gate is shut."""
        target, model = self.plan.targets[name], self.state.models[name]
        draws = np.full(len(target.missing), np.nan)
        asked, rng = np.flatnonzero(_asked(self.plan, self.values, target)), self.state.rng
        gates = revealing_gates(self.plan.gates.values(), name, target.missing)
        evidence = [Evidence.draw(gate, self.values, target.missing[asked], rng) for gate in gates]
        if not (evidence or target.outcomes):
            draws[asked] = (
                model.draw(self.rows(name, target.missing[asked]), rng) if len(asked) else []
            )
            return draws
        for part in (asked[rows] for rows in blocks(len(asked))):
            draws[part] = self._guided_draw(target, target.missing[part], evidence)
        return draws

    def store(self, name: str, draws: Floats) -> None:
        rows = self.plan.targets[name].missing
        self.state.imputed[name] = self.values[name][rows] = draws
        for block in self._blocks[name] if len(rows) else ():
            values = {column: self.values[column][rows] for column in block.columns}
            self.matrix[rows, block.span] = block.encode(values)

    def rows(self, name: str, positions: Ints) -> Rows:
        """Some rows' predictors, as a column's model reads them."""
        matrix = self.plan.targets[name].scored(self.matrix.take(positions, axis=0), positions)
        return Rows(matrix, self.plan.hierarchy.cluster[positions])

    def _training(self, target: Target) -> Training:
        name, hierarchy = target.name, self.plan.hierarchy
        if name in self._trainings:
            return self._trainings[name]
        if target.outcomes or name not in self._answers:
            # Without the outcome as a predictor, the observed rows alone are a selected sample.
            values = self.values[name] if target.outcomes else self.plan.columns[name].values
            known: Ints = np.flatnonzero(~np.isnan(values))
            self._answers[name] = known, Answers(values[known], hierarchy.cluster[known], hierarchy)
        known, answers = self._answers[name]
        training = Training(answers, self.rows(name, known).matrix, self.plan.features.settled)
        if target.steady:
            self._trainings[name] = training
        return training

    def _guided_draw(self, target: Target, rows: Ints, evidence: list[Evidence]) -> Floats:
        """Choose among the current value and fresh proposals, by how well each fits its row.

        With the current value among the candidates this leaves the exact conditional invariant.
        """
        name, rng = target.name, self.state.rng
        repeated = np.tile(rows, PROPOSALS + 1)
        candidates = self.rows(name, repeated)
        own = self.state.models[name]
        proposed = own.draw(candidates, rng, WIDEN)
        current = self.values[name][rows]
        proposed[: len(rows)] = np.where(np.isnan(current), proposed[: len(rows)], current)
        values = {other: column[repeated] for other, column in self.values.items()} | {
            name: proposed
        }
        scores = own.log_likelihood(candidates, proposed) - own.log_likelihood(
            candidates, proposed, WIDEN
        )
        scores -= np.log(rng.standard_exponential(len(repeated)))
        for outcome in target.outcomes:
            candidates = self._rows_with(outcome, repeated, name, values)
            # A skipped outcome says nothing, so any one value may stand in for it at no weight.
            answered = ~np.isnan(values[outcome])
            answers = np.where(answered, values[outcome], np.nanmax(self.values[outcome]))
            scores += answered * self.state.models[outcome].log_likelihood(candidates, answers)
        for follow_ups in evidence:
            scores += follow_ups.log_likelihood(values, repeated)
        best = scores.reshape(PROPOSALS + 1, -1).argmax(axis=0)
        return proposed[best * len(rows) + np.arange(len(rows))]

    def _rows_with(self, outcome: str, positions: Ints, name: str, values: Values) -> Rows:
        """An outcome's predictors, had the named column these values."""
        matrix = self.matrix.take(positions, axis=0)
        for block in self._blocks[name]:
            matrix[:, block.span] = block.encode(values)
        matrix = self.plan.targets[outcome].scored(matrix, positions)
        return Rows(matrix, self.plan.hierarchy.cluster[positions])


def start_chain(plan: Plan, rng: np.random.Generator) -> ChainState:
    """Fill each missing cell with a random observed value that the skip rules allow."""
    donors = {
        t.name: np.delete(plan.columns[t.name].values, t.missing) for t in plan.targets.values()
    }
    donors = {name: values[~np.isnan(values)] for name, values in donors.items()}
    imputed = {t.name: rng.choice(donors[t.name], len(t.missing)) for t in plan.targets.values()}
    for _ in range(STARTING_TRIES):
        values = _completed_values(plan, imputed)
        clashes = list(_clashes(plan, values))
        if not clashes:
            break
        for name, rows in clashes:
            for source in plan.gates[name].condition.columns:
                if source in imputed:
                    redraw = np.isin(plan.targets[source].missing, rows)
                    imputed[source][redraw] = rng.choice(np.unique(donors[source]), redraw.sum())
    else:
        name, rows = clashes[0]
        raise SvymiError(
            f"In {len(rows):,} row(s), no imputation can make the rule for {name!r} hold, though "
            "the observed answers need it to. Look for answers that contradict each other."
        )
    for target in plan.targets.values():
        imputed[target.name][~_asked(plan, values, target)] = np.nan
        values[target.name][target.missing] = imputed[target.name]
    models = {
        name: target.choice.start(target.layout, rng) for name, target in plan.targets.items()
    }
    return ChainState(rng, models, imputed)


def _completed_values(plan: Plan, imputed: Values) -> dict[str, Floats]:
    values = plan.observed
    for name, target in plan.targets.items():
        values[name] = values[name].copy()
        values[name][target.missing] = imputed[name]
    return values


def _clashes(plan: Plan, values: Values) -> Iterator[tuple[str, Ints]]:
    for name, gate in plan.gates.items():
        rows = np.flatnonzero(gate.forced)
        if len(rows) and not (holds := gate.holds(values, rows)).all():
            yield name, rows[~holds]


def _asked(plan: Plan, values: Values, target: Target) -> Mask:
    """Which of the target's missing cells lie behind an open gate."""
    asked = np.ones(len(target.missing), dtype=bool)
    if (gate := plan.gates.get(target.name)) and (
        uncertain := gate.uncertain[target.missing]
    ).any():
        asked[uncertain] = gate.holds(values, target.missing[uncertain])
    return asked
