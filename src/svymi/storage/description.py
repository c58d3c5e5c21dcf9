"""A survey's design, derived variables and imputation model as JSON. No code is ever stored."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from svymi.data.derived import Derivation, FrameFunction
from svymi.data.expressions import Expression
from svymi.data.formulas import Formula
from svymi.data.rules import Rule
from svymi.design.contract import SurveyDesign
from svymi.engine.sample import ExternalImputations
from svymi.errors import SvymiError
from svymi.imputation.convergence import ChainHistory
from svymi.imputation.record import ImputationRecord
from svymi.imputation.specification import Specification

CALLERS_CODE = (
    "This survey's imputation model used your own code (a function in a formula, or a column "
    "model), "
    "which is not saved. Impute again to extend or examine the model."
)


def plain(value: Any) -> Any:
    """JSON has no tuples and no keys but text, and a design or a margin depends on both."""
    if isinstance(value, tuple):
        return {"tuple": list(map(plain, value))}
    if isinstance(value, Mapping):
        return {"pairs": [[plain(key), plain(each)] for key, each in value.items()]}
    return list(map(plain, value)) if isinstance(value, list) else value


def restored(value: Any) -> Any:
    match value:
        case {"tuple": items}:
            return tuple(map(restored, items))
        case {"pairs": pairs}:
            return {restored(key): restored(each) for key, each in pairs}
    return list(map(restored, value)) if isinstance(value, list) else value


def design_to_json(design: SurveyDesign) -> list[Any]:
    return [
        type(design).__qualname__,
        type(design).__module__,
        {name: plain(value) for name, value in design.settings().items()},
    ]


def design_from_json(entry: list[Any]) -> SurveyDesign:
    """A class of the caller's is looked for among those that the program has defined.

    None is imported.
    """
    name, module, settings = entry
    named = [kind for kind in _subclasses(SurveyDesign) if kind.__qualname__ == name]
    if not named:
        raise SvymiError(
            f"This survey's design is a {name}, from {module}.",
            "Define or import that class before load.",
        )
    kind = max(reversed(named), key=lambda each: each.__module__ == module)
    return kind(**{key: restored(value) for key, value in settings.items()})


def derivation_to_json(derivation: Derivation) -> dict[str, Any]:
    source = (
        None
        if isinstance(derivation, FrameFunction) or derivation.uses_callers_code
        else derivation.source
    )
    return {"text": derivation.text, "source": source, "columns": derivation.columns}


def derivation_from_json(entry: dict[str, Any], known: list[str]) -> Derivation:
    if entry["source"] is None:
        return FrameFunction(entry["text"], tuple(entry["columns"]))
    return dataclasses.replace(
        Expression.parse(entry["source"], known, borrow=False), text=entry["text"]
    )


def origin_to_json(origin: ImputationRecord | ExternalImputations) -> dict[str, Any]:
    if isinstance(origin, ExternalImputations):
        return vars(origin)
    wanted = origin.specification
    own = {name for name, rule in wanted.rules.items() if not isinstance(rule.method, str | None)}
    analyses = [formula.source for formula in wanted.analyses if not formula.uses_callers_code]
    formulas = {
        name: formula.source
        for name, formula in wanted.formulas.items()
        if not formula.uses_callers_code
    }
    domains = [
        [factor.source for factor in each]
        for each in wanted.domains
        if not any(factor.uses_callers_code for factor in each)
    ]
    rules = {
        name: {
            key: None if key == "method" and name in own else plain(value)
            for key, value in vars(rule).items()
        }
        for name, rule in wanted.rules.items()
    }
    whole = not own and (len(analyses), len(formulas), len(domains)) == (
        len(wanted.analyses),
        len(wanted.formulas),
        len(wanted.domains),
    )
    return {name: value for name, value in vars(origin).items() if name != "redraws"} | {
        "specification": vars(wanted)
        | {"rules": rules, "analyses": analyses, "formulas": formulas, "domains": domains},
        "runs": [
            {field.name: getattr(run, field.name) for field in dataclasses.fields(run)}
            for run in origin.runs
        ],
        "obstacle": origin.obstacle if whole else CALLERS_CODE,
    }


def origin_from_json(
    entry: dict[str, Any], known: list[str]
) -> ImputationRecord | ExternalImputations:
    if "specification" not in entry:
        return ExternalImputations(**entry)
    wanted = entry["specification"]
    specification = Specification(
        **wanted
        | {name: tuple(wanted[name]) for name in ("columns", "listed", "clusters")}
        | {
            "domains": tuple(
                tuple(Expression.parse(text, known, borrow=False) for text in each)
                for each in wanted["domains"]
            ),
            "rules": {
                name: Rule(**{key: restored(value) for key, value in rule.items()})
                for name, rule in wanted["rules"].items()
            },
            "analyses": tuple(
                Formula.parse(text, known, borrow=False) for text in wanted["analyses"]
            ),
            "formulas": {
                name: Formula.parse(text, known, borrow=False)
                for name, text in wanted["formulas"].items()
            },
        }
    )
    runs = (
        ChainHistory(
            **{
                key: {n: np.array(v, dtype=float) for n, v in part.items()}
                if isinstance(part, dict)
                else part
                for key, part in run.items()
            }
        )
        for run in entry["runs"]
    )
    return ImputationRecord(
        **entry
        | {"specification": specification, "runs": tuple(runs), "levels": tuple(entry["levels"])}
        | {key: frozenset(entry[key]) for key in ("categories", "guided")}
        | {
            key: {name: frozenset(names) for name, names in entry[key].items()}
            for key in ("predictors", "partners")
        }
    )


def _subclasses(kind: type) -> Iterator[type]:
    for subclass in type.__subclasses__(kind):
        yield subclass
        yield from _subclasses(subclass)
