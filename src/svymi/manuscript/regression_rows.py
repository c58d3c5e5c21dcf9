"""One regression's part of a table: a heading for each term, and a row for each level."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Literal, NamedTuple

import pandas as pd

from svymi.data.coding import Coefficient, Factor
from svymi.manuscript.counts import cases_and_rows
from svymi.manuscript.model import FittedModel
from svymi.manuscript.trend import graded_levels, trend
from svymi.manuscript.wording import coefficient_name, factor_name, level_of
from svymi.pooling.joint import as_row
from svymi.reporting.cells import Cell, count_of, effect, p_value, reference_cell
from svymi.reporting.grid import INDENT
from svymi.reporting.labels import Labels, in_words
from svymi.reporting.summary import Footnotes

TREND, TOTAL = "p for trend", "Total"
NUMBERS = ["estimate", "se", "df", "ci_low", "ci_high", "p_value", "fmi"]


class Key(NamedTuple):
    """What lines up the rows of several models. Display labels do not, since two may be alike."""

    term: str
    kind: Literal["heading", "level", "trend", "total"]
    level: Any = ""


@dataclass(frozen=True)
class Row:
    """`numbers` go into the table's frame."""

    label: str = ""
    count: str = ""
    estimate: str = ""
    p: str = ""
    numbers: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class RegressionRows:
    """`wanted` names the terms to show, or else all are."""

    model: FittedModel
    wanted: Sequence[str]
    labels: Labels
    footnotes: Footnotes
    _trends: dict[Factor, pd.DataFrame] = field(default_factory=dict)

    @cached_property
    def shown(self) -> list[list[Coefficient]]:
        """Each term's coefficients, in the order asked for, or else the formula's."""
        by_factors: dict[frozenset[str], list[Coefficient]] = {
            frozenset(factor.text for factor in term): []
            for term in self.model.regression.formula.terms
        }
        names = {each.term: _factors(each) for each in self.model.coefficients()}
        for term, factors in names.items():
            key = frozenset(factor.expression.text for factor in factors)
            by_factors[key] = self.model.coefficients(term)
        terms = [own for own in by_factors.values() if own]
        if not self.wanted:
            return terms
        chosen = {
            own[0].term: own for name in self.wanted for own in terms if self._asked(name, own)
        }
        return list(chosen.values())

    @cached_property
    def rows(self) -> dict[Key, Row]:
        rows: dict[Key, Row] = {}
        for outcome, prefix in self.model.regression.equations.items():
            for coefficients in self.shown:
                rows.update(self._of_term(coefficients, outcome, prefix))
        cases, sizes = cases_and_rows(self.model)
        counts = {"n": sizes[0]} if cases is None else {"cases": cases[0], "n": sizes[0]}
        count = count_of(counts.get("cases"), counts["n"])
        if cases is None and any("cases" in row.numbers for row in rows.values()):
            count = Cell.of("{}{}", "", *count.parts)  # In a spreadsheet, it goes under n.
        total = Row(TOTAL, count, numbers=counts)
        return rows | {Key("", "total", TOTAL): total}

    @cached_property
    def _frame(self) -> pd.DataFrame:
        return self.model.result.to_frame()

    def _asked(self, name: str, coefficients: Sequence[Coefficient]) -> bool:
        """A product is shown if it is named, or if all its factors are."""
        names = [set(names_of(factor)) for factor in _factors(coefficients[-1])]
        if name == coefficients[0].term:
            return True
        return any(name in own for own in names) and all(own & {*self.wanted} for own in names)

    def _of_term(
        self, coefficients: Sequence[Coefficient], outcome: Any, prefix: str
    ) -> Iterator[tuple[Key, Row]]:
        factors = _factors(coefficients[-1])
        term = prefix + ":".join(factor.name for factor in factors)
        heading = " × ".join(factor_name(factor, self.labels) for factor in factors)
        if prefix:
            heading = f"{self.model.outcome_level(outcome, self.labels)}: {heading}"
        marks = self.footnotes.marks(self._caution(factors))
        if len(coefficients) == 1 and not any(factor.labels for factor in factors):
            yield Key(term, "heading"), self._estimated(heading, prefix, coefficients[0], marks)
            return
        joint = len(coefficients) > 1
        names = [prefix + each.name for each in coefficients]
        yield Key(term, "heading"), self._tested(heading, names, marks) if joint else Row(heading)
        marks = "" if joint else marks
        by_level = {level_of(*each.parts[0]): each for each in coefficients}
        if len(factors) == 1 and None not in by_level:
            yield from self._of_levels(term, factors[0], by_level, outcome, prefix, marks)
        elif all(factor.width == 1 for factor in factors):
            # A spline's own coefficients mean nothing to a reader, so it has only its test.
            for each in coefficients:
                name = coefficient_name(each, self.labels)
                key = Key(term, "level", ":".join(part for _, part in each.parts))
                yield key, self._estimated(INDENT + name, prefix, each, marks)

    def _of_levels(
        self,
        term: str,
        factor: Factor,
        by_level: Mapping[Any, Coefficient],
        outcome: Any,
        prefix: str,
        marks: str,
    ) -> Iterator[tuple[Key, Row]]:
        cases, sizes = cases_and_rows(self.model, factor, outcome)
        for place, level in enumerate(factor.labels or ()):
            label = INDENT + self.labels.level(factor.name, level)
            if level in by_level:
                row = self._estimated(label, prefix, by_level[level], marks)
            else:
                row = Row(label, "", reference_cell(self.model.has_ratios), "", {"estimate": 0.0})
            counts = {"n": sizes[place]} | ({} if cases is None else {"cases": cases[place]})
            count = count_of(counts.get("cases"), counts["n"])
            numbers = {**row.numbers, **counts}
            yield Key(term, "level", level), Row(label, count, row.estimate, row.p, numbers)
        alone = not self.model.interacting_with([factor])
        if len(sizes) > 2 and alone and graded_levels(self.model, factor):
            text = factor.expression.text
            if factor not in self._trends:
                self._trends[factor] = trend(self.model, text).to_frame()
            p = self._trends[factor].loc[prefix + text, "p_value"]
            yield (
                Key(term, "trend", TREND),
                Row(INDENT + TREND, p=p_value(p), numbers={"p_value": p}),
            )

    def _estimated(self, label: str, prefix: str, coefficient: Coefficient, marks: str) -> Row:
        row = self._frame.loc[prefix + coefficient.name]
        cell = effect(row, self.model.has_ratios).marked(marks + self.footnotes.marks(row["note"]))
        return Row(label, "", cell, p_value(row["p_value"]), row[NUMBERS].to_dict())

    def _tested(self, label: str, names: Sequence[str], marks: str) -> Row:
        places = self._frame.index.get_indexer(names).tolist()
        test = as_row(partial(self.model.result.estimates.pooled.test_some, places))
        cell = p_value(test["p_value"]).marked(marks + self.footnotes.marks(test["note"]))
        return Row(label, p=cell, numbers={"p_value": test["p_value"]})

    def _caution(self, factors: Sequence[Factor]) -> str:
        """Why a main effect is not the overall comparison that it looks like, if so."""
        if len(factors) == 1 and self.model.lacks_reference(factors[0]):
            return "the model has no intercept, so these levels are not compared with a reference"
        partners = self.model.interacting_with(factors) if len(factors) == 1 else []
        if not partners:
            return ""
        names = in_words([factor_name(factor, self.labels) for factor in partners])
        return f"the model has an interaction, so this is at the reference level or zero of {names}"


def names_of(factor: Factor) -> tuple[str, ...]:
    """All that `terms` may call it."""
    return factor.name, factor.expression.text, *factor.expression.columns


def _factors(coefficient: Coefficient) -> list[Factor]:
    return [factor for factor, _ in coefficient.parts]
