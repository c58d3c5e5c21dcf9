"""Mistakes in a design, and signs of one."""

import re
from collections.abc import Iterator

import pandas as pd

from svymi.checks.findings import Finding
from svymi.design.contract import SurveyDesign
from svymi.errors import SvymiError, listing

LIKELY_NAMES = {
    "weights": re.compile(r"wt\w*|\w*(wt|wgt)|(\w+_|sample|survey)weights?", re.IGNORECASE),
    "strata": re.compile(r"\w*(strat\w*|stra|ststr)", re.IGNORECASE),
    "psu": re.compile(r"\w*psu\w*", re.IGNORECASE),
}


def as_findings(error: SvymiError, kind: str, frame: pd.DataFrame) -> Iterator[Finding]:
    for part in error.parts or [error]:
        column = next((name for name in frame.columns if repr(name) in part.found), "")
        yield Finding(column, kind, part.found, part.remedy or "Correct the data or the call.")


def doubts(frame: pd.DataFrame, design: SurveyDesign) -> Iterator[Finding]:
    unused = [name for name in frame.columns if name not in design.columns(frame.columns)]
    for argument, pattern in LIKELY_NAMES.items():
        names = [name for name in unused if pattern.fullmatch(name)]
        if names and getattr(design, argument, "") is None:
            found = f"The design has no {argument}, but the file has {listing(names)}."
            remedy = f"If that is what it holds, add {argument}={names[0]!r} to the design."
            yield Finding(names[0], "design", found, remedy, stops=False)
    yield from subset_doubts(frame, design)


def subset_doubts(frame: pd.DataFrame, design: SurveyDesign) -> Iterator[Finding]:
    """A filtered frame keeps its row numbers, with gaps where rows were dropped."""
    index = frame.index
    numbered = (
        index.name is None
        and pd.api.types.is_integer_dtype(index)
        and index.is_monotonic_increasing
    )
    if numbered and index[-1] - index[0] >= len(index) and getattr(design, "psu", None):
        yield Finding(
            "",
            "design",
            "The frame's row numbers have gaps. If rows were dropped beforehand, whole PSUs may be "
            "gone and the SEs wrong.",
            "To be safe, pass the whole file, and use where=.",
            stops=False,
        )
