"""A survey's design, derived variables and imputation model as JSON. No code is ever stored."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from svymi.data.completed import CompletedData
from svymi.data.derived import Derivation, FrameFunction
from svymi.data.expressions import Expression
from svymi.data.formulas import Formula
from svymi.data.rules import Rule
from svymi.design.contract import Sample, SurveyDesign
from svymi.engine.sample import ExternalImputations
from svymi.errors import SvymiError
from svymi.imputation.convergence import ChainHistory
from svymi.imputation.record import ImputationRecord
from svymi.imputation.specification import Specification
from svymi.storage.values import plain, restored

CALLERS_CODE = (
    "This survey's imputation model used your own code (a function in a formula, or a column "
    "model), which is not saved. Impute again to extend or examine the model."
)


def design_to_json(design: SurveyDesign) -> list[Any]:
    """Its class, that class's module, and its settings."""
    settings = {name: plain(value) for name, value in design.settings().items()}
    return [type(design).__qualname__, type(design).__module__, settings]


def design_from_json(entry: list[Any]) -> SurveyDesign:
    """Its class must be one that the program has defined already, since none is imported."""
    name, module, settings = entry
    named = [kind for kind in _subclasses(SurveyDesign) if kind.__qualname__ == name]
    if not named:
        raise SvymiError(
            f"This survey's design is a {name}, from {module}.",
            "Define or import that class before load.",
        )
    kind = max(reversed(named), key=lambda each: each.__module__ == module)
    return kind(**{key: restored(value) for key, value in settings.items()})


def indexed(design: SurveyDesign, data: CompletedData) -> Sample:
    """The design on the file's frame. One that is refused must not cost the imputations."""
    try:
        return design.index(data.frame)
    except SvymiError as error:
        remedy = f"{error.remedy} Open the file with load(path, design=...).".strip()
        raise SvymiError(error.found, remedy) from error


def derivation_to_json(derivation: Derivation) -> dict[str, Any]:
    """Of the caller's own code, only its name and the columns that it uses are kept."""
    source = None
    if isinstance(derivation, Expression) and not derivation.uses_callers_code:
        source = derivation.source
    return {"text": derivation.text, "source": source, "columns": derivation.columns}


def derivation_from_json(entry: dict[str, Any], known: list[str]) -> Derivation:
    if entry["source"] is None:
        return FrameFunction(entry["text"], tuple(entry["columns"]))
    expression = Expression.parse(entry["source"], known, borrow=False)
    return dataclasses.replace(expression, text=entry["text"])


def origin_to_json(origin: ImputationRecord | ExternalImputations) -> dict[str, Any]:
    if isinstance(origin, ExternalImputations):
        return _fields(origin)
    specification, whole = _specification_to_json(origin.specification)
    return _fields(origin) | {
        "specification": specification,
        "runs": [_fields(run) for run in origin.runs],
        "n_jobs": None,  # The file may be opened on another machine.
        "obstacle": origin.obstacle if whole else CALLERS_CODE,
    }


def origin_from_json(
    entry: dict[str, Any], known: list[str]
) -> ImputationRecord | ExternalImputations:
    if "specification" not in entry:
        return _built(ExternalImputations, entry)
    return _built(
        ImputationRecord,
        entry,
        specification=_specification_from_json(entry["specification"], known),
        runs=tuple(map(_run_from_json, entry["runs"])),
        levels=tuple(entry["levels"]),
        categories=frozenset(entry["categories"]),
        guided=frozenset(entry["guided"]),
        predictors=_sets_by_column(entry["predictors"]),
        partners=_sets_by_column(entry["partners"]),
        restrained=_sets_by_column(entry.get("restrained", {})),
    )


def _sets_by_column(entry: dict[str, list[str]]) -> dict[str, frozenset[str]]:
    return {name: frozenset(names) for name, names in entry.items()}


def _specification_to_json(wanted: Specification) -> tuple[dict[str, Any], bool]:
    """Without what uses the caller's code, and whether that leaves it whole."""
    analyses = [each.source for each in wanted.analyses if not each.uses_callers_code]
    formulas = {n: each.source for n, each in wanted.formulas.items() if not each.uses_callers_code}
    domains = [
        [factor.source for factor in grouping]
        for grouping in wanted.domains
        if not any(factor.uses_callers_code for factor in grouping)
    ]
    kept = {"analyses": analyses, "formulas": formulas, "domains": domains}
    whole = all(len(part) == len(getattr(wanted, name)) for name, part in kept.items())
    rules = {}
    for name, rule in wanted.rules.items():
        arguments = _fields(rule)
        if not isinstance(rule.method, str | None):
            arguments["method"], whole = None, False
        rules[name] = {key: plain(value) for key, value in arguments.items()}
    return _fields(wanted) | kept | {"rules": rules}, whole


def _specification_from_json(entry: dict[str, Any], known: list[str]) -> Specification:
    expression = partial(Expression.parse, known=known, borrow=False)
    formula = partial(Formula.parse, known=known, borrow=False)
    return _built(
        Specification,
        entry,
        columns=tuple(entry["columns"]),
        listed=tuple(entry["listed"]),
        clusters=tuple(entry["clusters"]),
        domains=tuple(tuple(map(expression, grouping)) for grouping in entry["domains"]),
        analyses=tuple(map(formula, entry["analyses"])),
        formulas={name: formula(text) for name, text in entry["formulas"].items()},
        rules={
            name: Rule(**{key: restored(value) for key, value in arguments.items()})
            for name, arguments in entry["rules"].items()
        },
    )


def _run_from_json(entry: dict[str, Any]) -> ChainHistory:
    by_column = {
        key: {name: np.array(values, dtype=float) for name, values in part.items()}
        for key, part in entry.items()
        if isinstance(part, dict)
    }
    return _built(ChainHistory, entry, **by_column)


def _fields(value: Any) -> dict[str, Any]:
    """The arguments that make a dataclass again."""
    return {each.name: getattr(value, each.name) for each in dataclasses.fields(value) if each.init}


def _built(kind: Any, entry: dict[str, Any], **converted: Any) -> Any:
    """A dataclass from the fields that it has, so that one which it drops spoils no file."""
    names = {each.name for each in dataclasses.fields(kind)}
    return kind(**{name: value for name, value in (entry | converted).items() if name in names})


def _subclasses(kind: type) -> Iterator[type]:
    subclasses: list[type] = kind.__subclasses__()
    for subclass in subclasses:
        yield subclass
        yield from _subclasses(subclass)
