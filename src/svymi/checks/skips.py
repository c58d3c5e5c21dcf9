"""Groups of rows in which a column has no answer at all: they were never asked."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints, Mask, summing_matrix
from svymi.checks.findings import Finding
from svymi.data.columns import Column
from svymi.data.expressions import Expression, quote
from svymi.data.rules import Rule

# A gate with more values is a measurement, and one with more than a few has a range of them open.
MOST_GATE_VALUES, MOST_VALUES_IN_A_SET = 125, 12
FEWEST_ROWS, LEAST_SHARE = 20, 0.01
# It is this small because thousands of groups are tried.
GREATEST_CHANCE = 1e-9
MOST_VALUES_OF_A_FLAG, FLAG_NAME = 3, re.compile(r"fl$|flag|impu|miss|_i$", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Gate:
    """A column that could decide who is asked. `codes` number its values, with -1 for a blank."""

    name: str
    labels: list[object]
    codes: Ints
    is_range: bool

    @classmethod
    def of(cls, column: Column) -> "Gate | None":
        if len(pd.unique(column.values[:2000])) > MOST_GATE_VALUES + 1:
            return None
        codes, values = pd.factorize(column.values, sort=True)
        is_range = column.is_numeric and len(values) > MOST_VALUES_IN_A_SET
        few = 1 < len(values) <= (MOST_GATE_VALUES if is_range else MOST_VALUES_IN_A_SET)
        if not few or (values != values.round()).any():
            return None
        labels = replace(column, integer=True).labels_of(values)
        return cls(column.name, labels, codes.astype(np.int8), is_range)

    def conditions(self, unanswered: Mask) -> Iterator["Condition"]:
        """The ways to leave out values at which nobody answered."""
        if not self.is_range:
            yield Condition(self, unanswered)
            return
        yield Condition(self, np.logical_and.accumulate(unanswered))
        yield Condition(self, np.logical_and.accumulate(unanswered[::-1])[::-1])


@dataclass(frozen=True, eq=False)
class Condition:
    """The question is not asked at the gate's `shut` values, nor in the rows that `skipped` it."""

    gate: Gate
    shut: Mask
    skipped: Mask | None = None

    def excludes(self, rows: Ints | slice = slice(None)) -> Mask:
        shut = np.append(self.shut, False)[self.gate.codes[rows]]
        return shut if self.skipped is None else shut | self.skipped[rows]

    def text(self, asked: bool = True) -> str:
        name, labels = quote(self.gate.name), self.gate.labels
        if self.gate.is_range:
            first, *_, last = np.flatnonzero(~self.shut).repeat(2)
            signs = (">=", "<=") if asked else ("<", ">")
            return (
                f"{name} {signs[0]} {labels[first]}"
                if self.shut[0]
                else f"{name} {signs[1]} {labels[last]}"
            )
        listed = [label for label, shut in zip(labels, self.shut, strict=True) if shut != asked]
        return f"{name} == {listed[0]!r}" if len(listed) == 1 else f"{name} in {listed!r}"


def never_asked(
    columns: Mapping[str, Column],
    modelled: Collection[str],
    rules: Mapping[str, Rule],
    cluster: Ints,
    structural: Collection[str],
) -> Iterator[Finding]:
    """`columns` are in the file's order.

    Any can be a gate, but for the design's `structural` ones.
    """
    blanks = {
        name: blank
        for name in columns
        if name in modelled
        and FEWEST_ROWS <= (blank := np.isnan(columns[name].values)).sum() < len(blank)
    }
    if not blanks:
        return
    search = _Search(columns, blanks, rules, cluster, structural)
    # A gate mostly has more answers than its follow-up, so its own skips are known by then.
    found = {
        name: search.conditions(name, modelled)
        for name in sorted(blanks, key=lambda n: blanks[n].sum())
    }
    for name in filter(found.get, blanks):
        parts = [search.text(name, condition) for condition in found[name]]
        unasked = np.count_nonzero(search.scope(name, []) & ~search.asked[name])
        yield _finding(name, rules.get(name, Rule()), found[name], parts, unasked)


def _finding(
    name: str, rule: Rule, conditions: Sequence[Condition], parts: list[str], rows: int
) -> Finding:
    when = " & ".join([f"({rule.when})"] * bool(rule.when) + parts)
    group = " or ".join(condition.text(asked=False) for condition in conditions)
    gate = quote(conditions[0].gate.name)
    return Finding(
        name,
        "skip pattern",
        f"Column {name!r} has no answer in the {rows:,} rows with {group}, so it seems that they "
        "were never asked, and imputing would invent their answers.",
        f"Use rules={{{name!r}: svymi.Rule(when={when!r})}}, or leave the rows out with "
        f"where={' & '.join(parts)!r}. To impute them all the same, use "
        f"Rule(when={gate + '.notna()'!r}).",
        rule=replace(rule, when=when),
    )


class _Search:
    def __init__(
        self,
        columns: Mapping[str, Column],
        blanks: Mapping[str, Mask],
        rules: Mapping[str, Rule],
        cluster: Ints,
        structural: Collection[str],
    ) -> None:
        self.columns, self.blanks, self.cluster = columns, blanks, cluster
        self.stated = {
            name: Expression.parse(rule.when, list(columns))
            for name, rule in rules.items()
            if rule.when
        }
        self.gated_by = {name: set(when.columns) for name, when in self.stated.items()}
        self.asked: dict[str, Mask] = {}
        self.candidates: dict[str, list[Condition]] = {name: [] for name in blanks}
        answered = np.column_stack([~blank for blank in blanks.values()]).astype(np.float32)
        for gate in filter(None, (Gate.of(columns[n]) for n in columns if n not in structural)):
            summing = summing_matrix(gate.codes + 1, len(gate.labels) + 1, np.float32)
            unanswered, sizes = (summing @ answered)[1:].T == 0, summing.sum(axis=1)[1:]
            for name, shut in zip(blanks, unanswered, strict=True):
                if sizes @ shut >= FEWEST_ROWS and not shut.all():
                    self.candidates[name] += [
                        c for c in gate.conditions(shut) if sizes @ c.shut >= FEWEST_ROWS
                    ]

    def scope(self, name: str, conditions: Sequence[Condition]) -> Mask:
        """The rows that may have been asked."""
        inside = np.ones(len(self.cluster), dtype=bool)
        if name in self.stated:
            inside = self.stated[name].holds(self.columns) == 1
        for condition in conditions:
            inside &= ~condition.excludes()
        return inside

    def conditions(self, name: str, modelled: Collection[str]) -> list[Condition]:
        """Greedily, and earlier questions first, since a later column may be a recode of this
        one.
        """
        order, stated = list(self.columns), set(self.gated_by.get(name, ()))
        candidates = [
            self._with_skipped(name, c) for c in self.candidates[name] if c.gate.name not in stated
        ]
        chosen: list[Condition] = []
        for earlier in (True, False):
            left = [
                c for c in candidates if (order.index(c.gate.name) < order.index(name)) == earlier
            ]
            while best := self._best(name, left, self.scope(name, chosen), modelled):
                chosen.append(best)
        for condition in list(chosen):
            others = [other for other in chosen if other is not condition]
            if not self._best(name, [condition], self.scope(name, others), modelled):
                chosen = others
        self.asked[name] = self.scope(name, chosen)
        return sorted(chosen, key=lambda condition: order.index(condition.gate.name))

    def text(self, name: str, condition: Condition) -> str:
        """With the rows that skipped the gate itself, if some of them answered."""
        gate = condition.gate.name
        if gate in self.asked and (~self.asked[gate] & ~self.blanks[name]).any():
            return f"({quote(gate)}.isna() | {condition.text()})"
        return condition.text()

    def _with_skipped(self, name: str, condition: Condition) -> Condition:
        asked = self.asked.get(condition.gate.name)
        if asked is None or asked.all() or (~asked & ~self.blanks[name]).any():
            return condition
        return replace(condition, skipped=~asked)

    def _best(
        self, name: str, left: list[Condition], scope: Mask, modelled: Collection[str]
    ) -> Condition | None:
        """Take from `left` the condition that explains most blanks, if any is beyond chance."""
        blank = np.flatnonzero(scope & self.blanks[name])
        counts = {condition: np.count_nonzero(condition.excludes(blank)) for condition in left}
        left[:] = [c for c in left if counts[c] >= max(FEWEST_ROWS, LEAST_SHARE * scope.sum())]
        while left:
            # Of those that explain about as many, the last of a chain of questions is the gate.
            most = max(map(counts.__getitem__, left))
            best = max(
                (c for c in left if counts[c] >= 0.99 * most),
                key=lambda c: (0 if c.skipped is None else c.skipped.sum(), counts[c]),
            )
            left.remove(best)
            # A flag of imputation or nonresponse says just where the column is blank, too.
            like_a_flag = best.gate.name not in modelled or FLAG_NAME.search(best.gate.name)
            if (
                like_a_flag
                and counts[best] == len(blank)
                and len(best.shut) <= MOST_VALUES_OF_A_FLAG
            ):
                continue
            if (sure := self._beyond_chance(name, best, scope)) and self._link(name, best):
                return sure
        return None

    def _link(self, name: str, condition: Condition) -> bool:
        """Record the gate, unless questions would then gate each other."""
        graph = self.gated_by | {name: self.gated_by.get(name, set()) | {condition.gate.name}}
        try:
            TopologicalSorter(graph).prepare()
        except CycleError:
            return False
        self.gated_by = graph
        return True

    def _beyond_chance(self, name: str, condition: Condition, scope: Mask) -> Condition | None:
        """The condition without values that may be empty by chance; None if all of them may."""
        gate, blank, excluded = condition.gate, self.blanks[name], condition.excludes()
        rest = scope & ~excluded
        sizes = np.bincount(gate.codes[scope] + 1, minlength=len(gate.labels) + 1)[1:]
        near = (
            rest & np.append(_nearest(sizes, condition.shut), False)[gate.codes]
            if gate.is_range
            else rest
        )
        rate = (np.count_nonzero(blank & near) + 1) / (np.count_nonzero(near) + 2)
        if not gate.is_range:
            condition = replace(
                condition, shut=condition.shut & ((rate**sizes < 0.01) | (sizes == 0))
            )
        if not sizes @ condition.shut:
            return None
        # Whole clusters fail to answer together, so each counts as one chance at most.
        answers = np.bincount(self.cluster[rest], ~blank[rest])[np.bincount(self.cluster[rest]) > 0]
        silent = (np.count_nonzero(answers == 0) + 1) / (len(answers) + 2)
        cells = np.bincount(self.cluster[scope & condition.excludes()])
        by_clusters = np.log(np.maximum(silent, rate ** cells[cells > 0])).sum()
        by_answers = answers.sum() * np.log(max(rest.sum(), 1) / scope.sum())
        return condition if max(by_clusters, by_answers) < np.log(GREATEST_CHANCE) else None


def _nearest(sizes: Ints, shut: Mask) -> Mask:
    """The open values next to a range's edge: a skip ends there sharply, and nonresponse does
    not.
    """
    order = slice(None) if shut[0] else slice(None, None, -1)
    open_sizes: Floats = np.where(shut, 0.0, sizes)[order]
    return ~shut & (np.cumsum(open_sizes) - open_sizes < 2 * FEWEST_ROWS)[order]
