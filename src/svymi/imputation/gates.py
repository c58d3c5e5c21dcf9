"""Skip patterns: which rows were asked a question, as far as the observed data tell."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

import numpy as np

from svymi.arrays import Floats, Ints, Mask
from svymi.data.columns import Column
from svymi.errors import SvymiError, listing
from svymi.imputation.constraints import Computation
from svymi.imputation.encoders import Values
from svymi.imputation.specification import Specification


@dataclass(frozen=True, eq=False)
class Gate:
    """The condition under which a question is asked.

    Attributes:
        possible: Rows where it holds, or may once its columns are imputed.
        uncertain: Rows where imputation decides it.
        forced: Uncertain rows where an observed answer shows that it held.
        upstream: Every column that it depends on, through other gates too.
    """

    condition: Computation
    possible: Mask
    uncertain: Mask
    forced: Mask
    upstream: frozenset[str]

    @property
    def columns(self) -> tuple[str, ...]:
        return self.condition.columns

    @property
    def text(self) -> str:
        return self.condition.expression.text

    def holds(self, values: Values, rows: Ints) -> Mask:
        return self.condition.truth({n: values[n][rows] for n in self.columns}) == 1

    def allows(self, values: Values, rows: Ints) -> Mask:
        """As a constraint on its columns: it must be open where its follow-up has an answer."""
        return (self.condition.truth(values) == 1) | ~self.forced[rows]


@dataclass(frozen=True, eq=False)
class Evidence:
    """What follow-up questions tell about the candidates for a missing gate.

    An answer shows that the gate was open. Where such answers occur, a blank is evidence that it
    was shut; to ignore that would count the open gates twice.

    Attributes:
        blanks: For each candidate and unit, its rows that would be open and yet have no answer.
        answered: The number of rows that do have one.
    """

    blanks: Ints
    answered: int


def choose_candidates(
    scores: Floats, evidence: Sequence[Evidence], rng: np.random.Generator
) -> Ints:
    """One candidate for each unit, from their log weights. The first is the current value.

    The chance of a blank behind an open gate is unknown, and it moves only as far as the choices
    do. So the two are drawn by turns, several times.
    """
    units, chosen = np.arange(scores.shape[1]), np.zeros(scores.shape[1], dtype=int)
    for _ in range(len(scores) if evidence else 1):
        total = scores + rng.gumbel(size=scores.shape)
        for each in evidence:
            chance = rng.beta(0.5 + each.blanks[chosen, units].sum(), 0.5 + each.answered)
            total += each.blanks * np.log(chance)
        chosen = total.argmax(axis=0)
    return chosen


def revealing_gates(gates: Mapping[str, Gate], name: str, missing: Ints) -> list[Gate]:
    """One gate for each condition on a column whose follow-ups have answers where it is missing.

    A condition that holds where another question was skipped is on that question's gate too.
    """
    merged: dict[str, Gate] = {}
    for gate in gates.values():
        skipped = filter(gate.condition.expression.allows_missing, gates.keys() & gate.columns)
        columns = {*gate.columns}.union(*(gates[other].columns for other in skipped))
        if name in columns and gate.forced[missing].any():
            forced = gate.forced | merged.get(gate.text, gate).forced
            merged[gate.text] = replace(gate, forced=forced)
    return list(merged.values())


def read_gates(specification: Specification, columns: Mapping[str, Column]) -> dict[str, Gate]:
    """The gate of each follow-up question, earlier questions first."""
    conditions = {
        n: Computation.of(rule.when, columns)
        for n, rule in specification.rules.items()
        if rule.when
    }
    try:
        order = list(
            TopologicalSorter({n: c.columns for n, c in conditions.items()}).static_order()
        )
    except CycleError as error:
        raise SvymiError(
            f"The `when` rules of {listing(dict.fromkeys(error.args[1]))} depend on each other. "
            "A question can be gated only by earlier questions."
        ) from error
    gates: dict[str, Gate] = {}
    for name in order:
        if name in conditions:
            gates[name] = _read_gate(columns[name], conditions[name], columns, gates)
    # An answer shows that the questions leading to it were asked, too.
    for name in reversed(gates):
        for source in gates[name].condition.columns:
            if source in gates:
                earlier = gates[source]
                revealed = gates[name].forced & earlier.uncertain & ~earlier.forced
                expression = gates[name].condition.expression
                if expression.allows_missing(source):
                    continue
                if revealed.any() and not expression.requires(source):
                    raise SvymiError(
                        f"In {revealed.sum():,} row(s), {name!r} is answered, but it is unknown "
                        f"whether {source!r} was asked, and the rule for {name!r} can hold either "
                        f"way. Fill in {listing(sorted(earlier.condition.columns))} there, or "
                        "make those answers missing."
                    )
                gates[source] = replace(earlier, forced=earlier.forced | revealed)
    return gates


def _read_gate(
    column: Column,
    when: Computation,
    all_columns: Mapping[str, Column],
    earlier: Mapping[str, Gate],
) -> Gate:
    # Unlike a domain, a gate may not name a label that no row has.
    truth = when.expression.holds(
        columns := {n: all_columns[n] for n in when.columns}, may_match_nothing=False
    )
    holds, unknown = truth == 1, np.isnan(truth)
    to_impute = np.zeros(len(holds), dtype=bool)
    for name, source in columns.items():
        to_impute |= np.isnan(source.values) & (earlier[name].possible if name in earlier else True)
    # .isna() is known on the observed data, yet changes when the cell is imputed.
    uncertain = to_impute & (unknown | when.expression.asks_missingness)
    answered = ~np.isnan(column.values)
    if (contradictory := answered & ~holds & ~uncertain).any():
        found = column.labels_of(np.unique(column.values[contradictory]))
        raise SvymiError(
            f"Column {column.name!r} has {contradictory.sum():,} answer(s) ({listing(found, 4)}) "
            f"in rows where when={when.expression.text!r} does not hold. Make those cells "
            "missing, or widen the rule."
        )
    inherited = (earlier[name].upstream for name in when.columns if name in earlier)
    upstream = frozenset(when.columns).union(*inherited)
    return Gate(when, holds | uncertain, uncertain, answered & uncertain, upstream)
