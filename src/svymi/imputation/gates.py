"""Skip patterns: which rows were asked a question, as far as the observed data tell."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

import numpy as np

from svymi.arrays import Mask
from svymi.data.columns import Column
from svymi.errors import SvymiError, listing
from svymi.imputation.features import Condition
from svymi.imputation.specification import Specification
from svymi.imputation.terms import condition


@dataclass(frozen=True, eq=False)
class Gate:
    """The condition under which a question is asked.

    Attributes:
        possible: Rows where it holds, or may once its columns are imputed.
        uncertain: Rows where imputation decides it.
        forced: Uncertain rows where an observed answer shows that it held.
        upstream: Every column that it depends on, through other gates too.
    """

    condition: Condition
    possible: Mask
    uncertain: Mask
    forced: Mask
    upstream: frozenset[str]


def read_gates(specification: Specification, columns: Mapping[str, Column]) -> dict[str, Gate]:
    """The gate of each follow-up question, earlier questions first."""
    conditions = {
        n: condition(rule.when, columns) for n, rule in specification.rules.items() if rule.when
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
            gates[name] = _read_gate(columns[name], conditions[name], gates)
    # An answer shows that the questions leading to it were asked, too.
    for name in reversed(gates):
        for source in gates[name].condition.columns:
            if source in gates:
                earlier = gates[source]
                forced = earlier.forced | (gates[name].forced & earlier.uncertain)
                gates[source] = replace(earlier, forced=forced)
    return gates


def _read_gate(column: Column, when: Condition, earlier: Mapping[str, Gate]) -> Gate:
    # Unlike a domain, a gate may not name a label that no row has.
    when.expression.evaluate_condition(
        {n: source.as_series(source.values[:1]) for n, source in when.sources.items()}
    )
    holds, unknown = when.truth({name: source.values for name, source in when.sources.items()})
    to_impute = np.zeros(len(holds), dtype=bool)
    for name, source in when.sources.items():
        to_impute |= np.isnan(source.values) & (earlier[name].possible if name in earlier else True)
    # .isna() is known on the observed data, yet changes when the cell is imputed.
    uncertain = to_impute & (unknown | when.expression.asks_missingness)
    answered = ~np.isnan(column.values)
    if (contradictory := answered & ~holds & ~uncertain).any():
        found = column.labels_of(np.unique(column.values[contradictory]))
        raise SvymiError(
            f"Column {column.name!r} has {contradictory.sum():,} answer(s) ({listing(found, 4)}) in "
            f"rows where when={when.expression.text!r} does not hold. Make those cells missing, or "
            "widen the rule."
        )
    inherited = (earlier[name].upstream for name in when.columns if name in earlier)
    upstream = frozenset(when.columns).union(*inherited)
    return Gate(when, holds | uncertain, uncertain, answered & uncertain, upstream)
