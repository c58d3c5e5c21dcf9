"""The outcome `Surv(time, event)`, or `Surv(entry, time, event)` with delayed entry."""

import ast
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Mask
from svymi.data.columns import Column
from svymi.data.evaluation import function_name
from svymi.data.expressions import Expression
from svymi.data.operators import numbers
from svymi.errors import SvymiError, listing
from svymi.risk_sets import RiskSets

EVENT_LABELS = {"yes": 1, "no": 0, "true": 1, "false": 0}
# About 11 digits. Times that agree so far are tied, as 50 + 13/12 and 51 + 1/12 are.
BITS_OF_A_TIME = 36
# An event with more values than this is likely a time, in the wrong place.
MOST_EVENT_CODES = 20


@dataclass(frozen=True, eq=False)
class SurvivalOutcome:
    """The baseline hazard may differ between the combinations of values of the `stratifiers`."""

    entry: Expression | None
    time: Expression
    event: Expression
    stratifiers: tuple[Expression, ...] = ()
    # The latest columns and their risk sets. They seldom differ between imputations or sweeps.
    _latest: list[tuple[list[Floats], RiskSets]] = field(default_factory=list, init=False)

    @classmethod
    def of(cls, outcome: Expression) -> "SurvivalOutcome | None":
        """None if the expression is some other outcome."""
        call = outcome.tree
        if not (isinstance(call, ast.Call) and function_name(call) == "Surv"):
            return None
        named = {keyword.arg: keyword.value for keyword in call.keywords}
        listed = named.pop("strata", ast.List([]))
        strata = listed.elts if isinstance(listed, ast.List | ast.Tuple) else [listed]
        by_name = [named.pop(name) for name in ("time", "time2", "event") if name in named]
        parts = [_as_expression(node) for node in (*call.args, *by_name)]
        stratifiers = tuple(map(_as_expression, strata))
        if named or len(parts) not in (2, 3) or not all(e.columns for e in (*parts, *stratifiers)):
            raise SvymiError(
                f"Cannot read {outcome.text!r}.",
                "Write Surv(time, event), or Surv(entry, time, event) for delayed entry.",
            )
        return cls(parts[0] if len(parts) == 3 else None, parts[-2], parts[-1], stratifiers)

    @property
    def parts(self) -> list[Expression]:
        return [*filter(None, [self.entry]), self.time, self.event]

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of the times and the event."""
        return tuple(dict.fromkeys(name for part in self.parts for name in part.columns))

    @property
    def strata(self) -> tuple[str, ...]:
        """The columns that make the strata."""
        return tuple(dict.fromkeys(name for each in self.stratifiers for name in each.columns))

    def without_strata_of(self, names: Collection[str]) -> "SurvivalOutcome":
        kept = (each for each in self.stratifiers if set(each.columns).isdisjoint(names))
        return replace(self, stratifiers=tuple(kept))

    @property
    def key(self) -> str:
        """Its name among the columns of an imputation model. No frame has such a column."""
        return "\0hazard of " + ", ".join(each.source for each in (*self.parts, *self.stratifiers))

    def events(self, columns: Mapping[str, Column]) -> Mask:
        column, name = self.event.evaluate(columns, may_match_nothing=True), self.event.text
        values = column.values
        if not column.is_numeric:
            labels = [str(label).casefold() for label in column.labels]
            values = column.recode([EVENT_LABELS.get(label, np.nan) for label in labels])
        if not ((values == 0) | (values == 1)).all():
            found = column.labels_of(np.unique(column.values[~np.isnan(column.values)]))
            example = f"Surv({self.time.text}, {name} == {found[-1] if found else 1!r})"
            remedy = f"Say which value is the event, as in {example}. Any other is censored."
            if len(found) > MOST_EVENT_CODES:
                remedy = "The order is Surv(time, event), or Surv(entry, time, event)."
            raise SvymiError(
                f"The event {name!r} must be 0 or 1, or true or false; it has {listing(found)}.",
                remedy,
            )
        return values == 1

    def times(self, columns: Mapping[str, Column]) -> tuple[Floats | None, Floats]:
        """The entry times, if there are any, and the exit times."""
        exit = _read_times(self.time, columns)
        if self.entry is None:
            return None, exit
        entry = _read_times(self.entry, columns)
        if wrong := np.count_nonzero(exit <= entry):
            start, stop = self.entry.text, self.time.text
            raise SvymiError(
                f"In {wrong:,} row(s), {stop!r} is not after the entry time {start!r}.",
                f'Correct them, or leave them out with where="{stop} > {start}". If the times are '
                "imputed, impute the length of follow-up and write Surv(entry, entry + length, "
                "event).",
            )
        return entry, exit

    def risk_sets(self, columns: Mapping[str, Column]) -> RiskSets:
        values = [columns[name].values for name in (*self.columns, *self.strata)]
        for known, sets in self._latest:
            if all(map(np.array_equal, known, values)):
                return sets
        event = self.events(columns)
        stratum = np.zeros(len(event), dtype=np.int64)
        for each in self.stratifiers:
            groups = each.evaluate(columns, may_match_nothing=True).values
            level = pd.factorize(groups, use_na_sentinel=False)[0]
            stratum = pd.factorize(stratum * len(event) + level)[0]
        sets = RiskSets(*self.times(columns), event, stratum)
        self._latest[:] = [([each.copy() for each in values], sets)]
        return sets


def rounded(times: Floats) -> Floats:
    """Without the last digits, by which arithmetic sets equal times apart."""
    fractions, exponents = np.frexp(times)
    return np.ldexp(np.round(np.ldexp(fractions, BITS_OF_A_TIME)), exponents - BITS_OF_A_TIME)


def _read_times(expression: Expression, columns: Mapping[str, Column]) -> Floats:
    times = numbers(expression.evaluate(columns))
    if wrong := np.count_nonzero(~((times >= 0) & (times < np.inf))):
        raise SvymiError(
            f"The time {expression.text!r} is negative, or has no value, in {wrong:,} row(s).",
            "Correct them, or leave them out with where=.",
        )
    return rounded(times)


def _as_expression(node: ast.expr) -> Expression:
    return Expression(Expression("", node).source, node)


def stratified(outcome: Expression, stratifiers: Sequence[Expression]) -> Expression:
    """The outcome with its strata written into it, where the imputer finds them."""
    call = outcome.tree
    assert isinstance(call, ast.Call)
    keywords = [keyword for keyword in call.keywords if keyword.arg != "strata"]
    if stratifiers:
        # One stands alone, as a user would write it in `analyses=`.
        trees = [each.tree for each in stratifiers]
        keywords.append(ast.keyword("strata", ast.List(trees) if trees[1:] else trees[0]))
    return replace(outcome, tree=ast.Call(call.func, call.args, keywords))
