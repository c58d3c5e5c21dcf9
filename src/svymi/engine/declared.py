"""The domains and analyses that the caller declares before imputing."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from svymi.data.completed import CompletedData
from svymi.data.derived import assign
from svymi.data.formulas import Formula
from svymi.data.frames import UnknownColumnError
from svymi.data.universe import universe_rows
from svymi.design.contract import SurveyDesign
from svymi.engine.written_out import WrittenOut
from svymi.errors import listing, suggestion
from svymi.imputation.specification import DomainNames, Specification, as_groups, several


def declare(
    frame: pd.DataFrame,
    design: SurveyDesign,
    specification: Specification,
    domains: DomainNames,
    analyses: str | Iterable[str] | None,
    derived: Mapping[str, Any] | None = None,
) -> Specification:
    """The specification with them, and with any derived variables written out in their sources."""
    data = CompletedData(frame, 1, np.ones(len(frame), dtype=bool))
    if derived:
        weights = design.index(frame).weights
        data = CompletedData(frame, 1, universe_rows(frame, weights, specification.where))
        for name, how in derived.items():
            data = assign(data, weights, name, how)
    written_out = WrittenOut(data)
    groupings = [
        tuple(map(written_out.factor, as_groups(names, data.names, "domains")))
        for names in several(domains)
    ]
    formulas = []
    for text in several(analyses):
        if formula := _known_part(text, data.names):
            formulas.append(written_out.formula(formula))
    return specification.planning(formulas, groupings)


def _known_part(text: str, known: Sequence[str]) -> Formula | None:
    """A formula without the terms whose names `assign` is yet to give; None if its outcome is one.

    Nothing tells such a name from a misspelt one, so the caller hears of it.
    """
    unknown: list[str] = []
    while True:
        try:
            formula = Formula.parse(text, [*known, *unknown])
            break
        except UnknownColumnError as error:
            is_slip = error.name.casefold() in map(str.casefold, [*known, *unknown])
            if is_slip or not error.name.isidentifier():
                raise
            unknown.append(error.name)
    if not unknown:
        return formula
    warnings.warn(
        f"analyses= names {listing(unknown)}, which the frame lacks, so the imputation model has "
        f"only the rest of {text!r}.{suggestion(unknown[0], known)} For a variable that you will "
        "assign, svymi draws again when you use it; to plan for it now, define it in derived=.",
        stacklevel=4,
    )
    if not set(unknown).isdisjoint(formula.outcome.columns):
        return None
    terms = (tuple(f for f in term if set(unknown).isdisjoint(f.columns)) for term in formula.terms)
    return formula.with_terms([term for term in terms if term])
