"""Bringing a file of format version 1 up to date."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from svymi.data.columns import as_decimals, read_column
from svymi.data.completed import CompletedData
from svymi.data.derived import derive
from svymi.data.expressions import Expression, quote
from svymi.data.formulas import Formula
from svymi.data.rows import AnalysedRows
from svymi.design.contract import Sample
from svymi.engine.sample import ExternalImputations
from svymi.errors import SvymiError
from svymi.imputation.traces import commonest_levels
from svymi.storage.description import CALLERS_CODE


def with_column_types(data: CompletedData) -> CompletedData:
    """It has no record of a column's capacity, and float32 values with their rounding error."""
    stored = {}
    for name, variable in data.stored.items():
        typed = read_column(data.frame[name].iloc[:0])
        column = replace(variable.column, single=typed.single, capacity=typed.capacity)
        if typed.single:
            column, variable = (
                column.with_values(as_decimals(column.values)),
                replace(variable, draws=as_decimals(variable.draws)),
            )
        stored[name] = replace(variable, column=column)
    return replace(data, stored=stored)


def with_derived(
    data: CompletedData, sample: Sample, expressions: Mapping[str, str]
) -> CompletedData:
    """It has each derived column's expression, and not its values."""
    for name, text in expressions.items():
        data = derive(
            data,
            name,
            AnalysedRows.counted(data, sample.weights).learn(
                Expression.parse(text, data.names, borrow=False)
            ),
        )
    return data


def design(entry: list[Any]) -> list[Any]:
    name, settings = entry
    return [name, f"svymi.design.{'taylor' if name == 'Design' else 'replicate'}", settings]


def origin(entry: dict[str, Any], data: CompletedData) -> dict[str, Any]:
    if "specification" not in entry:
        return (
            vars(ExternalImputations.singly(()))
            if entry["singly"]
            else {"description": entry["description"]}
        )
    wanted = dict(entry["specification"])
    del wanted["imputers"]
    domains = [[f"C({quote(name)})" for name in names] for names in wanted["domains"]] + [
        [text] for text in wanted.pop("conditions")
    ]
    analyses = [text for text in wanted["analyses"] if _is_readable(Formula.parse, text, data)]
    formulas = {
        name: text
        for name, text in wanted["formulas"].items()
        if _is_readable(Formula.parse, text, data)
    }
    whole = len(analyses) + len(formulas) == len(wanted["analyses"]) + len(wanted["formulas"])
    runs = [
        run | {"traced_levels": {name: _traced(data, name, entry) for name in run["traces"]}}
        for run in entry["runs"]
    ]
    chains = len(next(iter(runs[0]["traces"].values()))) if runs else 1
    return entry | {
        "specification": wanted | {"domains": domains, "analyses": analyses, "formulas": formulas},
        "runs": runs,
        "chains": (np.arange(data.m) % chains).tolist(),
        "partners": {},
        "guided": [],
        "obstacle": entry["obstacle"] if whole else CALLERS_CODE,
    }


def _traced(data: CompletedData, name: str, entry: dict[str, Any]) -> Any:
    return (
        commonest_levels(data.variable(name).observed()[data.counted])
        if name in entry["categories"]
        else []
    )


def _is_readable(parse: Callable[..., Any], text: str, data: CompletedData) -> bool:
    """A formula that names one of the caller's variables or functions is not."""
    try:
        parse(text, data.names, borrow=False)
    except SvymiError:
        return False
    return True
