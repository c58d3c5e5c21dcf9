"""The outcome `Surv(time, event)`, or `Surv(entry, time, event)` with delayed entry."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints, Mask
from svymi.data.columns import Column
from svymi.data.evaluation import function_name
from svymi.data.expressions import Expression
from svymi.data.operators import numbers
from svymi.errors import SvymiError, listing
from svymi.risk_sets import RiskSets

EVENT_LABELS = {"yes": 1, "no": 0, "true": 1, "false": 0}


@dataclass(frozen=True, eq=False)
class SurvivalOutcome:
    """`strata` are the columns within whose levels the baseline hazard may differ."""

    entry: Expression | None
    time: Expression
    event: Expression
    strata: tuple[str, ...] = ()

    @classmethod
    def of(cls, outcome: Expression) -> "SurvivalOutcome | None":
        """None if the expression is some other outcome."""
        call = outcome.tree
        if not (isinstance(call, ast.Call) and function_name(call) == "Surv"):
            return None
        named = {keyword.arg: keyword.value for keyword in call.keywords}
        strata = tuple(ast.literal_eval(named.pop("strata"))) if "strata" in named else ()
        nodes = [
            *call.args,
            *(named.pop(name) for name in ("time", "time2", "event") if name in named),
        ]
        parts = [replace(part := Expression("", node), text=part.source) for node in nodes]
        if named or len(parts) not in (2, 3) or not all(part.columns for part in parts):
            raise SvymiError(
                f"Cannot read {outcome.text!r}.",
                "Write Surv(time, event), or Surv(entry, time, event) for delayed entry.",
            )
        return cls(parts[0] if len(parts) == 3 else None, parts[-2], parts[-1], strata)

    @property
    def parts(self) -> list[Expression]:
        return [*filter(None, [self.entry]), self.time, self.event]

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for part in self.parts for name in part.columns))

    @property
    def key(self) -> str:
        """Its name among the columns of an imputation model. No frame has such a column."""
        return f"\0hazard of {', '.join([*(part.source for part in self.parts), *self.strata])}"

    def events(self, columns: Mapping[str, Column]) -> Mask:
        column, name = self.event.evaluate(columns, may_match_nothing=True), self.event.text
        values = column.values
        if not column.is_numeric:
            values = column.recode(
                [EVENT_LABELS.get(str(label).casefold(), np.nan) for label in column.labels]
            )
        if not ((values == 0) | (values == 1)).all():
            found = column.labels_of(np.unique(column.values[~np.isnan(column.values)]))
            raise SvymiError(
                f"The event {name!r} must be 0 or 1, or true or false; it has {listing(found)}.",
                f"Say which value is the event, as in Surv({self.time.text}, {name} == "
                f"{found[-1] if found else 1!r}). Any other is censored.",
            )
        return values == 1

    def times(self, columns: Mapping[str, Column]) -> tuple[Floats | None, Floats]:
        """The entry times, if there are any, and the exit times."""
        *entry, exit = (numbers(part.evaluate(columns)) for part in self.parts[:-1])
        for part, values in zip(self.parts, (*entry, exit), strict=False):
            if wrong := np.count_nonzero(~((values >= 0) & (values < np.inf))):
                raise SvymiError(
                    f"The time {part.text!r} is negative, or has no value, in {wrong:,} row(s).",
                    "Correct them, or leave them out with where=.",
                )
        if self.entry and (wrong := np.count_nonzero(exit <= entry[0])):
            raise SvymiError(
                f"In {wrong:,} row(s), {self.time.text!r} is not after the entry time "
                f"{self.entry.text!r}.",
                f'Correct them, or leave them out with where="{self.time.text} > {self.entry.text}".',
            )
        return entry[0] if entry else None, exit

    def risk_sets(self, columns: Mapping[str, Column]) -> tuple[RiskSets, Ints]:
        """The risk sets, and each row's stratum."""
        event = self.events(columns)
        stratum: Ints = np.zeros(len(event), dtype=int)
        for name in self.strata:
            stratum = pd.factorize(
                stratum * len(event) + pd.factorize(columns[name].values, use_na_sentinel=False)[0]
            )[0]
        return RiskSets(*self.times(columns), event, stratum), stratum


def stratified(outcome: Expression, strata: Sequence[str]) -> Expression:
    """The outcome with the names of its strata written into it, where the imputer finds them."""
    if not (strata and isinstance(call := outcome.tree, ast.Call)):
        return outcome
    names = ast.keyword("strata", ast.List([ast.Constant(name) for name in strata]))
    return replace(outcome, tree=ast.Call(call.func, call.args, [*call.keywords, names]))
