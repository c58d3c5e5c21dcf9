"""Where a chain starts."""

import copy
from collections.abc import Iterator, Mapping

import numpy as np

from svymi.arrays import Floats, Ints
from svymi.errors import SvymiError
from svymi.imputation.encoders import Values
from svymi.imputation.plan import Plan, by_unit
from svymi.imputation.sampler import ChainState, asked_cells, completed_values

STARTING_TRIES = 2000


def start_chain(
    plan: Plan, rng: np.random.Generator, earlier: Mapping[str, Floats] | None = None
) -> ChainState:
    """Fill each missing cell with its `earlier` imputation, or with an observed value at random."""
    drawn = [name for name in plan.filled if name in plan.targets]
    donors = {name: plan.observed[name][~np.isnan(plan.observed[name])] for name in drawn}
    imputed = {}
    for name in drawn:
        target = plan.targets[name]
        known = by_unit(target.groups, plan.observed[name]).copy()
        known[target.units] = rng.choice(donors[name], len(target.units))
        imputed[name] = known[
            target.missing if target.groups is None else target.groups.of_row[target.missing]
        ]
        if earlier and name in earlier:
            imputed[name] = np.where(np.isnan(earlier[name]), imputed[name], earlier[name])
    for _ in range(STARTING_TRIES):
        values = _with_computed(plan, imputed)
        if not (clashes := list(_clashes(plan, values))):
            break
        for name, rows in clashes:
            for source in filter(imputed.__contains__, plan.gates[name].columns):
                again = np.isin(plan.missing[source], rows)
                imputed[source][again] = rng.choice(np.unique(donors[source]), again.sum())
    else:
        name, rows = clashes[0]
        raise SvymiError(
            f"In {len(rows):,} row(s), no imputation can make the rule for {name!r} hold, though "
            "the observed answers need it to.",
            "Look for answers that contradict each other.",
        )
    for name in plan.filled:
        imputed[name] = np.where(
            asked_cells(plan, values, name), values[name][plan.missing[name]], np.nan
        )
        values[name][plan.missing[name]] = imputed[name]
    models = {
        name: [copy.deepcopy(each.model) for each in target.conditionals]
        for name, target in plan.targets.items()
    }
    return ChainState(rng, models, imputed)


def _with_computed(plan: Plan, imputed: Values) -> dict[str, Floats]:
    values = completed_values(plan, imputed)
    for name, equation in plan.equations.items():
        values[name] = np.where(np.isnan(values[name]), equation.compute(values), values[name])
    return values


def _clashes(plan: Plan, values: Values) -> Iterator[tuple[str, Ints]]:
    """The rows where an answer shows that a gate was open, and the values would shut it."""
    for name, gate in plan.gates.items():
        rows = np.flatnonzero(gate.forced)
        if len(rows) and not (holds := gate.holds(values, rows)).all():
            yield name, rows[~holds]
