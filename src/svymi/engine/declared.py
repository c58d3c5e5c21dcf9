"""The domains and analyses that the caller declares before imputing."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import pandas as pd

from svymi.data.completed import CompletedData
from svymi.data.derived import assign
from svymi.data.formulas import Formula
from svymi.data.frames import UnknownColumnError
from svymi.data.universe import universe_rows
from svymi.design.contract import SurveyDesign
from svymi.engine.substantive import written_out
from svymi.imputation.specification import Domains, Specification, as_groups, several


def declare(
    frame: pd.DataFrame,
    design: SurveyDesign,
    specification: Specification,
    domains: Domains,
    analyses: str | Iterable[str] | None,
    derived: Mapping[str, Any] | None = None,
) -> Specification:
    """The specification with them, and with any derived variables written out in their sources."""
    known, definitions = [*frame.columns, *(derived or ())], {}
    if derived:
        weights = design.index(frame).weights
        data = CompletedData(frame, 1, universe_rows(frame, weights, specification.where))
        for name, how in derived.items():
            data = assign(data, weights, name, how)
        definitions = written_out(data)
    groupings = [
        tuple(group.substitute(definitions) for group in as_groups(names, known, "domains"))
        for names in several(domains)
    ]
    formulas = [
        formula.substitute(definitions)
        for text in several(analyses)
        if (formula := _if_known(text, known))
    ]
    return specification.planning(formulas, groupings)


def _if_known(text: str, known: Collection[str]) -> Formula | None:
    """None for a formula with a name that `assign` is yet to give."""
    try:
        return Formula.parse(text, known)
    except UnknownColumnError as error:
        if any(error.name.casefold() == name.casefold() for name in known):
            raise
        return None
