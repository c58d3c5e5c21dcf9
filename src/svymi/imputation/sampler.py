"""The draws of one chain, on arrays."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from svymi.arrays import Floats, Ints, Mask, blocks
from svymi.errors import SvymiError
from svymi.imputation.constraints import Constraint
from svymi.imputation.encoders import Values
from svymi.imputation.features import FeatureStore, Layout
from svymi.imputation.gates import Evidence, choose_candidates, revealing_gates
from svymi.imputation.mixed.metropolis import CANDIDATES
from svymi.imputation.models.contract import ColumnModel, Shift
from svymi.imputation.models.nested import NestedModel
from svymi.imputation.models.scale import shifted
from svymi.imputation.plan import Plan, Target, by_unit
from svymi.imputation.predictors import Candidates, Predictors

# A draw that breaks a rule is made again this many times before observed values are tried.
REDRAWS = 30
# The sweeps that the columns need to adjust to one another after a start or a shift. From then on
# a model's parameters are drawn this many times from the same imputations of its predictors, since
# cross-products cost more than all the rest. Its own draws always use the latest.
SETTLING_SWEEPS = 3


@dataclass
class ChainState:
    """All that a chain needs to go on, in this process or another."""

    rng: np.random.Generator
    models: dict[str, list[ColumnModel]]
    imputed: dict[str, Floats]


@dataclass(frozen=True)
class _Training:
    """What a model was last fitted to, and in which sweep."""

    predictors: Predictors
    values: Floats
    sweep: int

    def may_be_held(self, sweep: int) -> bool:
        is_recent = SETTLING_SWEEPS < sweep < self.sweep + SETTLING_SWEEPS
        return is_recent and self.predictors.is_kept and self.predictors.is_stale


class Sampler:
    def __init__(self, plan: Plan, state: ChainState, names: Collection[str] = ()) -> None:
        """A sweep visits the columns with these `names`, or by default all."""
        self.plan, self.state = plan, state
        self._visited = [name for name in plan.targets if name in (names or plan.targets)]
        self._kept = plan.kept(self._visited)
        self.values = completed_values(plan, state.imputed)
        self._store = FeatureStore(plan.columns, self.values)
        self._training: dict[tuple[str, int], _Training] = {}
        self._predictors: dict[tuple[str, int, str], Predictors] = {}
        self._gates = {
            n: revealing_gates(plan.gates, n, t.missing) for n, t in plan.targets.items()
        }
        self._shifts: Mapping[str, Shift] = {}
        self._constraints = {name: self._constraints_on(name) for name in plan.targets}

    def sweep(self, number: int, hurried: Collection[str], stretch: int) -> None:
        """Unless it is `hurried`, a column reads its rows once in its period × `stretch`."""
        # Parameters that were first drawn from random fills would take many sweeps to recover.
        for name in [*filter(self._starts_fitted, self._visited)] * SETTLING_SWEEPS * (number == 1):
            self.store(name, self.draw_values(name))
        for name in self._visited:
            target = self.plan.targets[name]
            for place in self._used(target):
                conditional = target.conditionals[place]
                last = self._training.get((name, place)) if conditional.can_redraw else None
                if last and name not in hurried and number % (conditional.period * stretch):
                    self.state.models[name][place].redraw(self.state.rng)
                elif last and last.may_be_held(number):
                    with last.predictors.held():
                        self._update(name, place, last)
                else:
                    self._update(name, place, _Training(*self.training(name, place), number))
            if len(target.missing):
                self.store(name, self.draw_values(name))

    def draw_parameters(self, name: str) -> None:
        """From the present imputations."""
        for place in self._used(self.plan.targets[name]):
            self._update(name, place, _Training(*self.training(name, place), 0))

    def training(self, name: str, place: int = 0) -> tuple[Predictors, Floats]:
        """The predictors and the values that one of a column's models is fitted to."""
        target = self.plan.targets[name]
        conditional = target.conditionals[place]
        values = by_unit(
            target.groups,
            (self.values if conditional.learns_from_imputed else self.plan.observed)[name],
        )
        known = ~np.isnan(values)
        if not target.outcomes:
            # Values that were drawn without their partners have nothing to add.
            known[target.units[~target.conditionals[0].units]] = False
        units = np.flatnonzero(known)
        return self.predictors(name, units, place, "training"), values[units]

    def predictors(self, name: str, units: Ints, place: int = 0, use: str = "") -> Predictors:
        """With a `use`, they are kept for as long as the units are the same."""
        target, found = self.plan.targets[name], self._predictors.get((name, place, use))
        if found is None or not np.array_equal(found.rows, units):
            conditional = target.conditionals[place]
            fits = conditional in self._kept or len(units) < len(self.plan.rows) / 20
            found = Predictors(
                self._store,
                conditional.layout,
                target.hierarchy,
                units,
                target.groups,
                fits or not use,
            )
        if use:
            self._predictors[name, place, use] = found
        return found

    def rows(self, positions: Ints) -> Predictors:
        """Some rows, for a model that reads the columns themselves."""
        return Predictors(self._store, Layout({}, 1), self.plan.hierarchy, positions)

    def draw_values(self, name: str) -> Floats:
        """New values for the column's missing cells; NaN where its gate is shut."""
        target, asked = self.plan.targets[name], asked_cells(self.plan, self.values, name)
        unit_of_cell = (
            target.missing if target.groups is None else target.groups.of_row[target.missing]
        )
        found = by_unit(target.groups, self.plan.observed[name]).copy()
        wanted = asked if target.groups is None else np.isin(target.units, unit_of_cell[asked])
        for place, conditional in enumerate(target.conditionals):
            if len(units := target.units[conditional.units & wanted]):
                found[units] = self._draw_units(target, place, units)
        draws = np.where(asked, found[unit_of_cell], np.nan)
        for equation in self.plan.equations.values():
            if len(cells := np.flatnonzero((equation.unknown[target.missing] == name) & asked)):
                rows = target.missing[cells]
                draws[cells] = equation.solve(
                    name, {n: self.values[n][rows] for n in equation.columns}, rows
                )
        return draws

    def store(self, name: str, draws: Floats) -> None:
        """Write a column's imputations, and compute again what is computed from it."""
        self.state.imputed[name] = draws
        self._store.write(name, self.plan.missing[name], draws)
        for computed, equation in self.plan.equations.items():
            rows = self.plan.missing[computed]
            if name in equation.columns and len(rows):
                values = equation.compute(
                    {source: self.values[source][rows] for source in equation.columns}
                )
                self.store(
                    computed,
                    np.where(asked_cells(self.plan, self.values, computed), values, np.nan),
                )

    def set_background(self, imputation: int, earlier: Mapping[str, Floats]) -> None:
        """Give the columns that are not drawn now their values in one imputation."""
        for name, (rows, draws) in self.plan.background.items():
            self._store.write(name, rows, draws[imputation % len(draws)].astype(float))
        for name, cells in earlier.items():
            self.state.imputed[name] = cells.astype(float)
            self._store.write(name, self.plan.missing[name], self.state.imputed[name])

    def scenarios(self) -> Iterator[dict[str, Floats]]:
        """The present imputations under each of the plan's scenarios, from the same random numbers.

        A shifted column is drawn at the present parameters, and then the others given it. The chain
        goes on from the unshifted values, which keeps a shift out of the parameters: there it would
        come back to its own column, and grow.
        """
        state, names = self.state, [name for name in self.plan.filled if name in self.plan.targets]
        unshifted, rng = dict(state.imputed), state.rng
        seed = rng.integers(2**63) if any(self.plan.scenarios) else None
        for shifts in self.plan.scenarios:
            if shifts:
                state.rng, self._shifts = np.random.default_rng(seed), shifts
                for name in [
                    *filter(shifts.__contains__, names),
                    *[n for n in names if n not in shifts] * SETTLING_SWEEPS,
                ]:
                    self.store(name, self.draw_values(name))
            self._require_constraints_kept()
            yield dict(state.imputed)
            for name in names if shifts else ():
                self.store(name, unshifted[name])
        state.rng, self._shifts = rng, {}

    def _require_constraints_kept(self) -> None:
        for constraint in self.plan.constraints:
            rows = np.arange(len(self.plan.rows))
            if broken := np.count_nonzero(~constraint.allows(self.values, rows)):
                raise SvymiError(
                    f"In {broken:,} row(s), no imputation could make {constraint.text} hold.",
                    "Look for answers that contradict the rule, or each other.",
                )

    def _update(self, name: str, place: int, training: _Training) -> None:
        self._training[name, place] = training
        self.state.models[name][place].update(training.predictors, training.values, self.state.rng)

    def _starts_fitted(self, name: str) -> bool:
        is_built_in = isinstance(self.state.models[name][0], NestedModel)
        return is_built_in and name in self.plan.filled and not self.plan.targets[name].outcomes

    def _used(self, target: Target) -> list[int]:
        """The places of the models that draw some unit, or guide a column that has some."""
        places = [place for place, each in enumerate(target.conditionals) if each.share_imputed]
        return places or [0]

    def _constraints_on(self, name: str) -> list[Constraint]:
        computed = [
            other for other, equation in self.plan.equations.items() if name in equation.columns
        ]
        names = {name, *computed}
        own = [each for each in self.plan.constraints if not names.isdisjoint(each.columns)]
        return [*own, *self._gates[name]]

    def _draw_units(self, target: Target, place: int, units: Ints) -> Floats:
        name, model = target.name, self.state.models[target.name][place]
        if self._gates[name] or target.outcomes:
            parts = (self._guided_draw(target, place, units[part]) for part in blocks(len(units)))
            draws = np.concatenate(list(parts))
        else:
            predictors = self.predictors(name, units, place, "drawing")
            draws = model.draw(predictors, self.state.rng, self._shifts.get(name, 0))
            draws = _checked(model, draws, units, self.plan.columns[name].labels)
        if self._constraints[target.name]:
            self._mend(target, place, units, draws)
        return draws

    def _mend(self, target: Target, place: int, units: Ints, draws: Floats) -> None:
        """Replace each draw that breaks a constraint by the first substitute that does not."""
        name, rng = target.name, self.state.rng
        broken = np.flatnonzero(~self._allowed(target, units, draws))
        for attempt in range(4 * REDRAWS):
            if not len(broken):
                return
            if attempt < REDRAWS:
                predictors = self.predictors(name, units[broken], place)
                model = self.state.models[name][place]
                others = model.draw(predictors, rng, self._shifts.get(name, 0))
            elif attempt == REDRAWS:
                others = by_unit(target.groups, self.values[name])[units[broken]]
                others = np.where(np.isnan(others), draws[broken], others)
            else:
                support = np.unique(self.plan.observed[name][~np.isnan(self.plan.observed[name])])
                # What a constraint leaves open most often lies at one end.
                places = (len(support) - 1) * rng.beta(0.3, 0.3, len(broken))
                others = support[places.round().astype(int)]
            allowed = self._allowed(target, units[broken], others)
            draws[broken[allowed]] = others[allowed]
            broken = broken[~allowed]

    def _with_values(self, name: str, rows: Ints, values: Floats) -> dict[str, Floats]:
        """In some rows, other values of a column and what is computed from them."""
        changed = {name: values}
        for computed, equation in self.plan.equations.items():
            if name in equation.columns:
                inputs = {n: changed.get(n, self.values[n][rows]) for n in equation.columns}
                observed = self.plan.observed[computed][rows]
                changed[computed] = np.where(np.isnan(observed), equation.compute(inputs), observed)
        return changed

    def _allowed(self, target: Target, units: Ints, draws: Floats) -> Mask:
        rows, owner = target.rows_of(units)
        changed = self._with_values(target.name, rows, draws[owner])
        broken = np.zeros(len(rows), dtype=bool)
        for constraint in self._constraints[target.name]:
            broken |= ~constraint.allows(
                {n: changed.get(n, self.values[n][rows]) for n in constraint.columns}, rows
            )
        return np.bincount(owner, broken, len(units)) == 0

    def _given(self, changed: Values, name: str, rows: Ints, current: int) -> Floats:
        """A column beside each candidate, of which the first `current` are the present values.

        Where a fresh candidate opens the column's gate, someone else's answer stands in for it.
        """
        values, gate = changed.get(name, self.values[name][rows]), self.plan.gates.get(name)
        if name in changed or gate is None or changed.keys().isdisjoint(gate.columns):
            return values
        observed = self.plan.observed[name]
        donors = self.state.rng.choice(observed[~np.isnan(observed)], len(rows))
        is_fresh = (np.arange(len(rows)) >= current) & np.isnan(observed[rows])
        deciding = {n: changed.get(n, self.values[n][rows]) for n in gate.columns}
        is_open = gate.condition.truth(deciding) == 1
        return np.where(is_open, np.where(is_fresh | np.isnan(values), donors, values), np.nan)

    def _guided_draw(self, target: Target, place: int, units: Ints) -> Floats:
        """Choose among the current value and fresh proposals, by how well each fits its rows.

        Guided by outcomes, this is the substantive-model-compatible draw of Bartlett et al. (2015).
        With the current value among the candidates this leaves the exact conditional invariant.
        """
        name, rng, copies = target.name, self.state.rng, CANDIDATES
        model = self.state.models[name][place]
        proposer = model.widened() if target.outcomes else model
        use = "drawing" if len(units) == target.conditionals[place].units.sum() else ""
        own = Candidates(self.predictors(name, units, place, use), copies, {})
        proposed = np.array(proposer.draw(own, rng), dtype=float)
        current = by_unit(target.groups, self.values[name])[units]
        proposed[: len(units)] = np.where(np.isnan(current), proposed[: len(units)], current)
        scores = np.zeros(len(proposed))
        if proposer is not model:
            scores += model.log_likelihood(own, proposed) - proposer.log_likelihood(own, proposed)
        rows, owner = target.rows_of(units)
        repeated = np.tile(rows, copies)
        owners = (np.arange(copies)[:, None] * len(units) + owner).ravel()
        changed, fit = self._with_values(name, repeated, proposed[owners]), np.zeros(len(repeated))
        for outcome in target.outcomes:
            if (outcome, 0) not in self._training:
                self.draw_parameters(outcome)
            base = self.predictors(outcome, rows, 0, use and f"guiding {name} {place}")
            # A skipped outcome says nothing, so any one value may stand in for it at no weight.
            answered = ~np.isnan(answers := self.values[outcome][repeated])
            answers = np.where(answered, answers, np.nanmax(self.plan.observed[outcome]))
            fit += answered * self.state.models[outcome][0].log_likelihood(
                Candidates(base, copies, changed), answers
            )
        evidence = []
        for gate in self._gates[name]:
            values = {n: self._given(changed, n, repeated, len(rows)) for n in gate.columns}
            is_open, answered = gate.condition.truth(values) == 1, gate.forced[repeated]
            fit -= 1e9 * (answered & ~is_open)
            blanks = np.bincount(
                owners[is_open & ~answered & gate.uncertain[repeated]], minlength=len(proposed)
            )
            evidence.append(Evidence(blanks.reshape(copies, -1), int(gate.forced[rows].sum())))
        scores += np.bincount(owners, fit)
        if isinstance(shift := self._shifts.get(name), Mapping):
            scores += sum(amount * (proposed == level) for level, amount in shift.items())
        elif shift is not None:
            support = np.unique(np.append(self.plan.observed[name], proposed))
            proposed = shifted(proposed, shift, support[~np.isnan(support)], rng)
        if self._constraints[name]:
            scores[~self._allowed(target, np.tile(units, copies), proposed)] -= 1e9
        chosen = choose_candidates(scores.reshape(copies, -1), evidence, rng)
        return proposed.reshape(copies, -1)[chosen, np.arange(len(units))]


def completed_values(plan: Plan, imputed: Values) -> dict[str, Floats]:
    values = dict(plan.observed)
    for name, (rows, draws) in plan.background.items():
        values[name] = values[name].copy()
        values[name][rows] = draws[0]
    for name, cells in imputed.items():
        values[name] = values[name].copy()
        values[name][plan.missing[name]] = cells
    return values


def asked_cells(plan: Plan, values: Values, name: str) -> Mask:
    """Which of a column's missing cells lie behind an open gate."""
    missing, gate = plan.missing[name], plan.gates.get(name)
    asked = np.ones(len(missing), dtype=bool)
    if gate and (uncertain := gate.uncertain[missing]).any():
        asked[uncertain] = gate.holds(values, missing[uncertain])
    return asked


def _checked(model: ColumnModel, draws: Floats, units: Ints, labels: Sequence[object]) -> Floats:
    draws = np.array(draws, dtype=float)
    is_level = not labels or ((draws == draws.round()) & (draws >= 0) & (draws < len(labels))).all()
    if draws.shape != units.shape or not np.isfinite(draws).all() or not is_level:
        raise SvymiError(
            f"{model.name}.draw must give one finite value for each of the {len(units):,} rows, "
            "and "
            "for a category, the position of a level."
        )
    return draws
