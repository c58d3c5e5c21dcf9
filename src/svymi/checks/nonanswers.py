"""The codes and labels in a file that are no answers."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from svymi.arrays import Mask
from svymi.checks.codes import Convention, Suspects, suspect_values
from svymi.checks.findings import Finding
from svymi.data.columns import Column, read_column
from svymi.data.operators import numbers
from svymi.errors import SvymiError, listing

_REASON = (
    r"refus(ed|al)( to answer)?|ref|declined( to (answer|state))?|prefer not to (say|answer)"
    r"|(do not|don.?t|does not|doesn.?t) know|dk|not (sure|known)|unknown"
    r"|not (ascertained|answered|stated|reported|asked|applicable|in universe)|inapplicable|n/a|niu"
    r"|no (answer|response)|non-?response|missing( data| value)?|blank"
)
# A label may begin with its code, and join several reasons: "7. Don't know/Not sure".
NON_ANSWER = re.compile(rf"(\W*\d+[\W_]+)?({_REASON})((\W+| or )({_REASON}))*\W*", re.IGNORECASE)
WHOLE_NUMBER = re.compile(r"-?\d{1,9}(\.0)?")
COLUMNS_FOR_A_CONVENTION = 3


class NonAnswers:
    """Judges the `counted` rows of a frame's columns, each once."""

    def __init__(self, frame: pd.DataFrame, counted: Mask) -> None:
        self._frame, self._counted = frame, counted
        self._found: dict[str, Suspects] = {}

    def suspects(self, column: Column) -> Suspects:
        """`column` holds every row of the frame."""
        if column.name not in self._found:
            self._found[column.name] = self._judge(column, lambda: self._convention)
        return self._found[column.name]

    def _judge(self, column: Column, convention: Convention) -> Suspects:
        column = column if self._counted.all() else column.take(self._counted)
        if column.is_numeric:
            return suspect_values(column.values, convention)
        used = column.labels_of(np.flatnonzero(np.bincount(column.codes + 1)[1:]).astype(float))
        if used and all(WHOLE_NUMBER.fullmatch(str(label)) for label in used):
            # A Categorical of codes. Its special values are levels like any other.
            numbered = pd.to_numeric(pd.Series(column.labels, dtype=object), errors="coerce")
            codes = suspect_values(column.recode(numbered), convention).codes
            return Suspects(tuple(label for label in used if float(label) in codes))
        text = [label for label in used if isinstance(label, str)]
        return Suspects(tuple(x for x in text if NON_ANSWER.fullmatch(x.strip().replace("_", " "))))

    @cached_property
    def _convention(self) -> set[float]:
        """The codes that several columns show by themselves."""
        tally: Counter[float] = Counter()
        for _, series in self._frame.select_dtypes("number").items():
            with suppress(SvymiError):
                tally.update(self._judge(read_column(series, self._counted), tuple).codes)
        return {code for code, columns in tally.items() if columns >= COLUMNS_FOR_A_CONVENTION}


def rows_with(column: Column, values: Any) -> Mask:
    """The rows that have any of some numbers or labels."""
    if column.is_numeric:
        return np.isin(numbers(column), values)
    return column.recode([label in values for label in column.labels]) == 1


def describe(
    column: Column, suspects: Suspects, excuse: Callable[[list[Any]], str]
) -> Iterator[Finding]:
    """`excuse` gives the code with which the caller says that some values are answers."""
    name, codes, special = column.name, list(suspects.codes), list(suspects.special)
    if codes:
        if column.levels is None:
            stored, found = codes, f"value(s) {listing(codes)}, apart from the rest,"
        else:
            # The frame may hold bytes where the labels are text.
            levels = column.levels.tolist()
            stored = [levels[column.labels.index(code)] for code in codes]
            found = f"label(s) {listing(codes)},"
        yield Finding(
            name,
            "missing-answer code" if column.is_numeric else "missing-answer label",
            f"Column {name!r} has the {found} which look like codes for a missing answer.",
            f"Use data.replace({{{name!r}: {stored}}}, numpy.nan). If they are answers, say so "
            f"with {excuse(codes)}.",
            values=stored,
        )
    if special:
        yield Finding(
            name,
            "special value",
            f"Column {name!r} has the value(s) {listing(special)}, apart from the rest, which look "
            "like codes for 'none', 'never', 'unable' or a missing answer.",
            f"Give each its meaning from the codebook, as in data.replace({{{name!r}: "
            f"{{{special[0]}: 0}}}}). If they are amounts, say so with {excuse(special)}.",
        )
