"""Bringing a file of format version 1 up to date."""

from dataclasses import replace
from typing import Any

import numpy as np

from svymi.data.columns import as_decimals, read_column
from svymi.data.completed import CompletedData
from svymi.data.derived import derive
from svymi.data.expressions import Expression, quote
from svymi.data.formulas import Formula
from svymi.data.rows import AnalysedRows
from svymi.design.contract import SurveyDesign
from svymi.engine.sample import ExternalImputations, ImputedSample
from svymi.errors import SvymiError
from svymi.imputation.traces import commonest_levels
from svymi.storage import description

MODULES = {"Design": "svymi.design.taylor", "ReplicateDesign": "svymi.design.replicate"}


def upgraded(
    data: CompletedData, content: dict[str, Any], design: SurveyDesign | None
) -> ImputedSample:
    """The survey in such a file. It has each derived column's expression, and not its values."""
    name, settings = content["design"]
    design = design or description.design_from_json([name, MODULES[name], settings])
    indexed = description.indexed(design, data)
    data = _with_column_types(data)
    for name, text in content["derivations"].items():
        expression = Expression.parse(text, data.names, borrow=False)
        data = derive(data, name, AnalysedRows.counted(data, indexed.weights).learn(expression))
    origin = description.origin_from_json(_origin(content["origin"], data), data.names)
    return ImputedSample(data, design, indexed, origin)


def _with_column_types(data: CompletedData) -> CompletedData:
    """It has no record of a column's capacity, and float32 values with their rounding error."""
    stored = {}
    for name, variable in data.stored.items():
        typed = read_column(data.frame[name].iloc[:0])
        column = replace(variable.column, single=typed.single, capacity=typed.capacity)
        if typed.single:
            column = column.with_values(as_decimals(column.values))
            variable = replace(variable, draws=as_decimals(variable.draws))
        stored[name] = replace(variable, column=column)
    return replace(data, stored=stored)


def _origin(entry: dict[str, Any], data: CompletedData) -> dict[str, Any]:
    """The record of the imputations, as the present version writes it."""
    if "specification" not in entry:
        return vars(ExternalImputations.singly(())) if entry["singly"] else entry
    wanted = entry["specification"]
    domains = [[f"C({quote(name)})" for name in names] for names in wanted["domains"]]
    domains += [[text] for text in wanted["conditions"]]
    analyses = [text for text in wanted["analyses"] if _is_readable(text, data)]
    formulas = {name: text for name, text in wanted["formulas"].items() if _is_readable(text, data)}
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
        "obstacle": entry["obstacle"] if whole else description.CALLERS_CODE,
    }


def _traced(data: CompletedData, name: str, entry: dict[str, Any]) -> Any:
    """The levels whose shares the chains traced."""
    if name not in entry["categories"]:
        return []
    return commonest_levels(data.variable(name).observed()[data.counted])


def _is_readable(formula: str, data: CompletedData) -> bool:
    """A formula that names one of the caller's variables or functions is not."""
    try:
        Formula.parse(formula, data.names, borrow=False)
    except SvymiError:
        return False
    return True
