"""Columns that could decide who is asked a question, and the conditions that they can set."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from svymi.arrays import Ints, Mask
from svymi.data.columns import Column
from svymi.data.expressions import quote

# A column with more values is a measurement, and is no gate.
MOST_VALUES = 125
# One with more than this is an age, which opens in a range, or a list of places.
MOST_ANSWERS = 12
FEWEST_ROWS = 20
FLAG_NAME = re.compile(r"fl$|flag|impu|miss|respon(se|ded)|observed|_i$", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Gate:
    """A column of labels or whole numbers.

    Attributes:
        codes: Each row's position among `labels`, and -1 for a blank.
        sizes: The number of rows with each label.
        has_ranges: Its values may be shut from either end, as ages are.
        in_design: It names the design's strata or PSUs.
    """

    name: str
    labels: list[object]
    codes: Ints
    sizes: Ints
    has_ranges: bool
    in_design: bool

    @classmethod
    def of(cls, column: Column, in_design: bool) -> "Gate | None":
        if len(pd.unique(column.values[:2000])) > MOST_VALUES + 1:
            return None
        codes, values = pd.factorize(column.values, sort=True)
        if not 1 < len(values) <= MOST_VALUES or (values != values.round()).any():
            return None
        return cls(
            column.name,
            replace(column, integer=True).labels_of(values),
            codes.astype(np.int8),
            np.bincount(codes + 1)[1:],
            has_ranges=len(values) > MOST_ANSWERS and column.is_numeric and not in_design,
            in_design=in_design,
        )

    def may_be_a_flag(self, modelled: bool) -> bool:
        """A flag of imputation or of nonresponse says where a column is blank, but not why."""
        named = len(self.labels) <= 3 and FLAG_NAME.search(self.name)
        return bool(named or (self.labels == [0, 1] and not modelled))

    def conditions(self, unanswered: Mask) -> Iterator["Condition"]:
        """The ways to leave out values at which nobody answered."""
        inner = unanswered
        if self.has_ranges:
            low = np.logical_and.accumulate(unanswered)
            high = np.logical_and.accumulate(unanswered[::-1])[::-1]
            yield Condition(self, low, is_range=True)
            yield Condition(self, high, is_range=True)
            inner = unanswered & ~low & ~high
        if len(self.labels) <= MOST_ANSWERS:
            yield Condition(self, unanswered)
            return
        # Among many values, scattered ones can be shut if they are places, which every row has.
        large = inner & (self.sizes >= FEWEST_ROWS)
        if large.any() and self.sizes.sum() == len(self.codes):
            yield Condition(self, unanswered, witnesses=large)


@dataclass(frozen=True, eq=False)
class Condition:
    """The question is not asked at the gate's `shut` values.

    Attributes:
        witnesses: Of many places, some are silent by chance, so one of these must be beyond
            chance by itself.
        skipped: Rows that were not asked the gate, and so not the question either.
    """

    gate: Gate
    shut: Mask
    is_range: bool = False
    witnesses: Mask | None = None
    skipped: Mask | None = None

    def excludes(self, rows: Ints | slice = slice(None)) -> Mask:
        shut = np.append(self.shut, False)[self.gate.codes[rows]]
        return shut if self.skipped is None else shut | self.skipped[rows]

    def text(self, asked: bool = True) -> str:
        """An expression for the rows that are asked, or for the others."""
        name, labels = quote(self.gate.name), self.gate.labels
        if self.is_range:
            opened = np.flatnonzero(~self.shut)
            if self.shut[0]:
                return f"{name} {'>=' if asked else '<'} {labels[opened[0]]}"
            return f"{name} {'<=' if asked else '>'} {labels[opened[-1]]}"
        listed = [label for label, shut in zip(labels, self.shut, strict=True) if shut != asked]
        others = [label for label in labels if label not in listed]
        if len(listed) > max(len(others), MOST_ANSWERS):
            return f"{name} not in {others!r}"
        return f"{name} == {listed[0]!r}" if len(listed) == 1 else f"{name} in {listed!r}"
