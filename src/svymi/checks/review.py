"""One look at a raw file, which `check`, `impute` and `fit` share."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import accumulate

import numpy as np
import pandas as pd

from svymi.arrays import Ints, Mask
from svymi.checks import identifiers
from svymi.checks.codes import Suspects
from svymi.checks.copies import copies
from svymi.checks.design import as_findings, doubts
from svymi.checks.findings import Finding
from svymi.checks.nonanswers import NonAnswers, describe, rows_with
from svymi.checks.skips import never_asked
from svymi.data.columns import Column, read_column
from svymi.data.expressions import Expression
from svymi.data.rules import Rule
from svymi.data.universe import universe_rows
from svymi.design.contract import Sample, SurveyDesign
from svymi.design.fields import nest, read_groups
from svymi.errors import SvymiError


class Review:
    """Reads the design and the modelled columns, and gathers what cannot be read as findings.

    Attributes:
        sample: The indexed design, or None if it has a mistake.
    """

    def __init__(
        self,
        frame: pd.DataFrame,
        design: SurveyDesign,
        names: Sequence[str],
        where: str | None,
        clusters: Sequence[str],
        rules: Mapping[str, Rule],
    ) -> None:
        self._frame, self._design, self._clusters, self._rules = frame, design, clusters, rules
        self._unreadable: list[Finding] = []
        self.sample: Sample | None = None
        try:
            self.sample = design.index(frame)
        except SvymiError as error:
            self._unreadable += as_findings(error, "design", frame)
        weights = np.ones(len(frame)) if self.sample is None else self.sample.weights
        self._counted: Mask = universe_rows(frame, weights, where)
        self._nonanswers = NonAnswers(frame, self._counted)
        self._whole: dict[str, Column] = {}
        for name in names:
            try:
                self._whole[name] = read_column(frame[name], self._counted)
            except SvymiError as error:
                self._unreadable += (
                    replace(f, column=name) for f in as_findings(error, "unreadable", frame)
                )

    def findings(
        self,
        categories: Collection[str] = (),
        listed: Collection[str] = (),
        by_default: bool = False,
        shown: Collection[str] = (),
    ) -> Iterator[Finding]:
        """What bears on the imputation model.

        Args:
            categories: Numbers that are used as groups.
            listed: The columns that nothing but a list put into the model, perhaps by accident.
            by_default: The list is the frame's own.
            shown: The columns whose labels the result will show.
        """
        yield from self._unreadable
        columns = {name: self._cleaned(column) for name, column in self._whole.items()}
        anything_missing = any(np.isnan(column.values).any() for column in columns.values())
        for name, column in columns.items():
            if column.is_numeric or name not in shown:
                yield from self._nonanswer_findings(self._whole[name])
            yield from identifiers.too_few_values(column)
            if name in categories or not column.is_numeric:
                if anything_missing or by_default:
                    yield from identifiers.too_many_labels(column)
            elif name in listed:
                yield from identifiers.row_numbers(column, by_default)
        if anything_missing:
            yield from self._skips(columns)

    def doubts(self) -> Iterator[Finding]:
        """What may be a mistake, but need not give a wrong number."""
        yield from copies([self._cleaned(column) for column in self._whole.values()])
        yield from doubts(self._frame, self._design)

    def _suspects(self, column: Column) -> Suspects:
        rule = self._rules.get(column.name, Rule())
        return self._nonanswers.suspects(column).among(lambda value: not rule.vouches_for(value))

    def _nonanswer_findings(self, column: Column) -> Iterator[Finding]:
        def excuse(values: list[object]) -> str:
            return f"rules={{{column.name!r}: svymi.Rule(answers={values})}}"

        # A special value, or "Unknown", can be imputed as an outcome of its own. It is the
        # estimators that refuse to average it or to hide it.
        for finding in describe(column, self._suspects(column), excuse):
            stops = any("unknown" not in str(value).casefold() for value in finding.values)
            yield replace(finding, stops=stops)

    def _cleaned(self, column: Column, keep_codes: bool = False) -> Column:
        """The counted rows, with the codes made missing."""
        if not keep_codes and (codes := self._suspects(column).codes):
            column = column.with_values(np.where(rows_with(column, codes), np.nan, column.values))
        return column if self._counted.all() else column.take(self._counted)

    def _skips(self, modelled: Mapping[str, Column]) -> Iterator[Finding]:
        """Every column is tried, since a skip is no less real if the model lacks its gate."""
        in_design = self._design.structure()
        no_gates = {*self._design.columns(self._frame.columns), *self._clusters} - {*in_design}
        columns, whole = {}, {}
        for name in self._frame.columns:
            if name in modelled:
                columns[name] = modelled[name]
            elif name not in no_gates:
                with suppress(SvymiError):
                    whole[name] = read_column(self._frame[name], self._counted)
                    columns[name] = self._cleaned(whole[name], keep_codes=name in in_design)
        known = list(self._frame.columns)
        rules = {
            name: rule
            for name, rule in self._rules.items()
            if rule.when and set(Expression.parse(rule.when, known).columns) <= set(columns)
        }
        drawn = {name for name in modelled if not self._rules.get(name, Rule()).equals}
        clusters = self._cluster_levels()
        # A rule brings its gates into the model, and they may have codes and skips of their own.
        while True:
            found = list(never_asked(columns, drawn, rules, clusters, in_design))
            gates = set().union(*(f.rule.deciding_columns(known) for f in found if f.rule))
            added = [name for name in whole if name in gates - drawn and name not in in_design]
            if not added:
                break
            drawn.update(added)
            for name in added:
                yield from self._nonanswer_findings(whole[name])
        yield from found

    def _cluster_levels(self) -> list[Ints]:
        """Each counted row's PSU and smaller clusters, or else the row itself."""
        counted, size = self._counted, int(self._counted.sum())
        of_design = {} if self.sample is None else self.sample.groupings()
        levels = [codes[counted] for name, codes in of_design.items() if name != "stratum"]
        # A stage that samples the rows themselves groups nothing.
        levels = [codes for codes in levels if len(pd.unique(codes)) < size]
        for name in self._clusters:
            levels.append(read_groups(self._frame[name], "cluster", counted)[0][counted])
        return list(accumulate(levels, nest)) or [np.arange(size)]
