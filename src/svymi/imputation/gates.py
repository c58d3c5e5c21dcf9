"""Skip patterns: which rows were asked a question, as far as the observed data tell."""

from collections.abc import Mapping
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
    """What follow-up questions tell about a missing gate.

    An answer shows that the gate was open. Where such answers occur, a blank is evidence that it
    was shut; to ignore that would count the open gates twice.

    Attributes:
        blank_chance: The chance that the follow-ups are blank behind an open but missing gate.
    """

    gate: Gate
    blank_chance: float

    @classmethod
    def draw(cls, gate: Gate, values: Values, rows: Ints, rng: np.random.Generator) -> "Evidence":
        rows = rows[gate.uncertain[rows]]
        answered = gate.forced[rows]
        blank = gate.holds(values, rows) & ~answered
        return cls(gate, rng.beta(0.5 + blank.sum(), 0.5 + answered.sum()))

    def log_likelihood(self, candidates: Values, rows: Ints) -> Floats:
        is_open, answered = self.gate.condition.truth(candidates) == 1, self.gate.forced[rows]
        if_open = np.where(answered, 0, np.log(self.blank_chance))
        return np.where(is_open, if_open, np.where(answered, -np.inf, 0))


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
