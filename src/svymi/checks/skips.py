"""Groups of rows in which a column has no answer at all: they were never asked."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

import numpy as np

from svymi.arrays import Floats, Ints, Mask, summing_matrix
from svymi.checks.copies import match_one_to_one
from svymi.checks.findings import Finding
from svymi.checks.gates import FEWEST_ROWS, MOST_ANSWERS, Condition, Gate
from svymi.data.columns import Column
from svymi.data.expressions import Expression, quote
from svymi.data.rules import Rule

LEAST_SHARE = 0.01
# It is this small because thousands of groups are tried.
GREATEST_CHANCE = 1e-9
# Once a gate is sure, another of its values is shut if it is empty with less than this chance.
GREATEST_CHANCE_OF_A_VALUE = 0.01


def never_asked(
    columns: Mapping[str, Column],
    modelled: Collection[str],
    rules: Mapping[str, Rule],
    clusters: Sequence[Ints],
    in_design: Collection[str],
) -> Iterator[Finding]:
    """The skip patterns of the `modelled` columns that their rules do not state.

    Args:
        columns: All that could be gates, in the file's order.
        modelled: The names of those that would be imputed.
        rules: What the caller has stated.
        clusters: For each level at which rows may fail to answer together, each row's group.
        in_design: The names of the strata and PSUs.
    """
    blanks = {name: np.isnan(columns[name].values) for name in columns if name in modelled}
    blanks = {name: rows for name, rows in blanks.items() if FEWEST_ROWS <= rows.sum() < len(rows)}
    if not blanks:
        return
    search = _Search(columns, modelled, blanks, rules, clusters, in_design)
    # A gate mostly has more answers than its follow-up, so its own skips are known by then.
    fullest_first = sorted(blanks, key=lambda name: blanks[name].sum())
    found = {name: search.conditions(name) for name in fullest_first}
    for name in blanks:
        if found[name]:
            yield _finding(search, name, rules.get(name, Rule()), found[name])


def _finding(search: "_Search", name: str, rule: Rule, conditions: Sequence[Condition]) -> Finding:
    stated = [f"({rule.when})"] if rule.when else []
    asked = [search.text(name, condition) for condition in conditions]
    when = " & ".join(stated + asked)
    rows = np.count_nonzero(search.scope(name, []) & ~search.asked[name])
    group = " or ".join(
        condition.text(asked=False) + " (or that skipped it)" * (condition.skipped is not None)
        for condition in conditions
    )
    gate = conditions[0].gate
    everyone = f"{quote(gate.name)}.notna()"
    if (gate.codes < 0).any():
        everyone = f"({everyone} | {quote(gate.name)}.isna())"
    remedy = (
        f"Use rules={{{name!r}: svymi.Rule(when={when!r})}}, or leave the rows out with "
        f"where={' & '.join(asked)!r}. To impute them all the same, use "
        f"Rule(when={' & '.join([*stated, everyone])!r})."
    )
    if conditions[0].witnesses is not None and not gate.in_design:
        remedy += f" If they are clusters that did not answer, pass clusters={gate.name!r}."
    return Finding(
        name,
        "skip pattern",
        f"Column {name!r} has no answer in the {rows:,} rows with {group}, so it seems that they "
        "were never asked, and imputing would invent their answers.",
        remedy,
        rule=replace(rule, when=when),
    )


class _Search:
    """Finds each question's conditions in turn.

    Attributes:
        asked: For each question done so far, the rows that may have been asked it.
    """

    def __init__(
        self,
        columns: Mapping[str, Column],
        modelled: Collection[str],
        blanks: Mapping[str, Mask],
        rules: Mapping[str, Rule],
        clusters: Sequence[Ints],
        in_design: Collection[str],
    ) -> None:
        self.columns, self.modelled, self.blanks = columns, modelled, blanks
        self.clusters = clusters
        self.position = {name: place for place, name in enumerate(columns)}
        self.stated = {
            name: _learnt(rule.when, columns) for name, rule in rules.items() if rule.when
        }
        self.gated_by = {name: set(when.columns) for name, when in self.stated.items()}
        self.candidates = _candidates(columns, blanks, in_design)
        self.asked: dict[str, Mask] = {}

    def scope(self, name: str, conditions: Sequence[Condition]) -> Mask:
        """The rows that may have been asked, under the question's rule and some conditions."""
        inside = np.ones(len(self.clusters[0]), dtype=bool)
        if name in self.stated:
            inside = self.stated[name].holds(self.columns) == 1
        for condition in conditions:
            inside &= ~condition.excludes()
        return inside

    def conditions(self, name: str) -> list[Condition]:
        """Those that explain a question's blanks, chosen greedily."""
        stated_gates = self.gated_by.get(name, ())
        candidates = [
            self._with_skipped(name, condition)
            for condition in ([] if self._is_waived(name) else self.candidates[name])
            if condition.gate.name not in stated_gates
        ]
        # A later column may be a recode of this one, so the earlier ones are tried first.
        earlier = [c for c in candidates if self.position[c.gate.name] < self.position[name]]
        later = [c for c in candidates if self.position[c.gate.name] > self.position[name]]
        chosen: list[Condition] = []
        scope = self._surely_asked(name, [])
        while best := self._best(name, earlier, scope) or self._best(name, later, scope):
            chosen.append(best)
            scope = self._surely_asked(name, chosen)
        for condition in list(chosen):
            others = [other for other in chosen if other is not condition]
            if not self._best(name, [condition], self._surely_asked(name, others)):
                chosen = others
        self.asked[name] = self.scope(name, chosen)
        return sorted(chosen, key=lambda c: (self.position[c.gate.name], not c.shut[0]))

    def text(self, name: str, condition: Condition) -> str:
        """With the rows that skipped the gate itself, if some of them answered."""
        if self._bypasses(name, condition.gate):
            return f"({quote(condition.gate.name)}.isna() | {condition.text()})"
        return condition.text()

    def _bypasses(self, name: str, gate: Gate) -> bool:
        """Whether some rows answered the question without being asked the gate."""
        return gate.name in self.asked and bool((~self.asked[gate.name] & ~self.blanks[name]).any())

    def _surely_asked(self, name: str, conditions: Sequence[Condition]) -> Mask:
        """The scope without blanks behind an unanswered gate, which need no further explanation."""
        inside = self.scope(name, conditions)
        for gate in (condition.gate for condition in conditions):
            if gate.name in self.asked and not self._bypasses(name, gate):
                unanswered = (gate.codes < 0) & self.asked[gate.name]
                inside &= ~(unanswered & self.blanks[name])
        return inside

    def _is_waived(self, name: str) -> bool:
        """A rule such as `age.notna()`, which leaves nobody out, says that nothing is skipped."""
        parts = self.stated[name].conjuncts() if name in self.stated else []
        return any(p.asks_missingness and (p.holds(self.columns) == 1).all() for p in parts)

    def _with_skipped(self, name: str, condition: Condition) -> Condition:
        asked = self.asked.get(condition.gate.name)
        if asked is None or asked.all() or self._bypasses(name, condition.gate):
            return condition
        return replace(condition, skipped=~asked)

    def _best(self, name: str, candidates: list[Condition], scope: Mask) -> Condition | None:
        """The condition that explains most blanks, if any is beyond chance.

        Those that explain too few to matter in any narrower scope are dropped from `candidates`.
        """
        blank = np.flatnonzero(scope & self.blanks[name])
        explained = {c: np.count_nonzero(c.excludes(blank)) for c in candidates}
        candidates[:] = [c for c in candidates if explained[c] >= FEWEST_ROWS]
        fewest = LEAST_SHARE * scope.sum()
        left = [condition for condition in candidates if explained[condition] >= fewest]
        while left:
            # Of those that explain about as many, the last of a chain of questions is the gate.
            most = max(explained[condition] for condition in left)
            best = max(
                (condition for condition in left if explained[condition] >= 0.99 * most),
                key=lambda c: (
                    0 if c.skipped is None else c.skipped.sum(),
                    c.witnesses is None,
                    explained[c],
                ),
            )
            left.remove(best)
            if self._only_marks_blanks(name, best.gate, explained[best] == len(blank)):
                continue
            sure = _beyond_chance(best, self.blanks[name], scope, self.clusters)
            if sure and self._link(name, best.gate.name):
                return sure
        return None

    def _only_marks_blanks(self, name: str, gate: Gate, explains_all: bool) -> bool:
        """Whether the gate is the question's flag, or a copy of it that someone has filled in."""
        if len(gate.labels) <= MOST_ANSWERS:
            return explains_all and gate.may_be_a_flag(gate.name in self.modelled)
        return match_one_to_one(self.columns[name], self.columns[gate.name], MOST_ANSWERS)

    def _link(self, name: str, gate: str) -> bool:
        """Record the gate, unless questions would then gate each other."""
        graph = self.gated_by | {name: self.gated_by.get(name, set()) | {gate}}
        try:
            TopologicalSorter(graph).prepare()
        except CycleError:
            return False
        self.gated_by = graph
        return True


def _learnt(when: str, columns: Mapping[str, Column]) -> Expression:
    """Unweighted cut points are near enough to say where a rule leaves blanks unexplained."""
    condition = Expression.parse(when, list(columns))
    if not condition.learns:
        return condition
    used = {name: columns[name] for name in condition.columns}
    return condition.learn(used, np.ones(len(used[condition.columns[0]].values)))


def _candidates(
    columns: Mapping[str, Column], blanks: Mapping[str, Mask], in_design: Collection[str]
) -> dict[str, list[Condition]]:
    """For each question, every condition that shuts enough rows and none with an answer."""
    candidates: dict[str, list[Condition]] = {name: [] for name in blanks}
    answered = np.column_stack([~blank for blank in blanks.values()]).astype(np.float32)
    for column in columns.values():
        gate = Gate.of(column, column.name in in_design)
        if gate is None:
            continue
        summing = summing_matrix(gate.codes + 1, len(gate.labels) + 1, np.float32)
        answers_by_value = (summing @ answered)[1:]
        for name, unanswered in zip(blanks, answers_by_value.T == 0, strict=True):
            if gate.sizes @ unanswered >= FEWEST_ROWS and not unanswered.all():
                conditions = gate.conditions(unanswered)
                candidates[name] += [c for c in conditions if gate.sizes @ c.shut >= FEWEST_ROWS]
    return candidates


def _beyond_chance(
    condition: Condition, blank: Mask, scope: Mask, clusters: Sequence[Ints]
) -> Condition | None:
    """The condition without values that may be empty by chance; None if all of them may."""
    gate, rest = condition.gate, scope & ~condition.excludes()
    sizes = np.bincount(gate.codes[scope] + 1, minlength=len(gate.labels) + 1)[1:]
    if condition.is_range:
        near = np.append(_nearest(sizes, condition.shut), False)[gate.codes]
        rate = _share(blank[rest & near])
    else:
        rate = _share(blank[rest])
        sure = (rate**sizes < GREATEST_CHANCE_OF_A_VALUE) | (sizes == 0)
        condition = replace(condition, shut=condition.shut & sure)
    if not sizes @ condition.shut:
        return None

    if condition.witnesses is None:
        compared, groups = rest, [scope & condition.excludes()]
    else:
        # The places were picked for being silent, so they count towards how often that happens.
        compared = scope
        groups = [scope & (gate.codes == code) for code in np.flatnonzero(condition.witnesses)]
    by_level = [_log_chances(groups, level, blank, compared, rate) for level in clusters]
    by_clusters = np.max(by_level, axis=0).min()
    # Where answers are few, they may all have fallen in the other rows by chance.
    by_answers = np.count_nonzero(rest & ~blank) * np.log(max(rest.sum(), 1) / scope.sum())
    return condition if max(by_clusters, by_answers) < np.log(GREATEST_CHANCE) else None


def _log_chances(
    groups: Sequence[Mask], cluster: Ints, blank: Mask, compared: Mask, rate: float
) -> list[float]:
    """The log chance that each group is blank, if rows are at `rate` and clusters as `compared`.

    Whole clusters fail to answer together, so each counts as one chance at most.
    """
    answers = np.bincount(cluster[compared], ~blank[compared])[np.bincount(cluster[compared]) > 0]
    silent = _share(answers == 0)
    sizes = [np.bincount(cluster[group]) for group in groups]
    return [np.log(np.maximum(silent, rate ** rows[rows > 0])).sum() for rows in sizes]


def _share(events: Mask) -> float:
    """Laplace's estimate, which is never 0 or 1."""
    return (np.count_nonzero(events) + 1) / (len(events) + 2)


def _nearest(sizes: Ints, shut: Mask) -> Mask:
    """The open values at a range's edge, where a skip ends sharply and nonresponse does not."""
    order = slice(None) if shut[0] else slice(None, None, -1)
    open_sizes: Floats = np.where(shut, 0.0, sizes)[order]
    return ~shut & (np.cumsum(open_sizes) - open_sizes < 2 * FEWEST_ROWS)[order]
