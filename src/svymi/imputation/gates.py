"""Skip patterns: which rows were asked a question, as far as the observed data tell."""

from collections.abc import Iterable, Mapping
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

    def holds(self, values: Values, rows: Ints) -> Mask:
        return self.condition.truth({n: values[n][rows] for n in self.condition.columns}) == 1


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
        opened, answered = gate.holds(values, rows).sum(), gate.forced[rows].sum()
        return cls(gate, rng.beta(0.5 + opened - answered, 0.5 + answered))

    def log_likelihood(self, candidates: Values, rows: Ints) -> Floats:
        is_open, answered = self.gate.condition.truth(candidates) == 1, self.gate.forced[rows]
        if_open = np.where(answered, 0, np.log(self.blank_chance))
        return np.where(is_open, if_open, np.where(answered, -np.inf, 0))


def revealing_gates(gates: Iterable[Gate], name: str, missing: Ints) -> list[Gate]:
    """One gate for each condition on a column whose follow-ups have answers where it is missing."""
    merged: dict[str, Gate] = {}
    for gate in gates:
        if name in gate.condition.columns and gate.forced[missing].any():
            text = gate.condition.expression.text
            merged[text] = replace(gate, forced=gate.forced | merged.get(text, gate).forced)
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
