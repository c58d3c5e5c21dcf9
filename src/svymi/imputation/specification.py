"""What the user asked of the imputation model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from svymi.data.expressions import Expression
from svymi.data.formulas import Formula
from svymi.data.frames import Names, as_names, require_columns
from svymi.design import AnyDesign, require_design
from svymi.errors import SvymiError, require_choice
from svymi.imputation.models.external import Imputer

METHODS = ("normal", "ordered", "categorical", "two_part")
Domains: TypeAlias = str | Iterable[str | Sequence[str]] | None


@dataclass(frozen=True)
class Rule:
    """How to impute one column. Every field is optional.

    Args:
        when: The question is asked only where this expression holds. It is evaluated again as its
            columns are imputed; elsewhere the cell stays empty.
        bounds: The lowest and highest possible value; None leaves a side open.
        method: `"normal"`, `"ordered"`, `"categorical"` or `"two_part"`, in place of the model
            chosen from the data.
        predictors: The only columns to predict from. The design is always used.

    Examples:
        >>> Rule(when="smokes == 'Yes'", bounds=(0, None)).bounds
        (0.0, inf)
    """

    when: str | None = None
    bounds: tuple[Any, Any] | None = None
    method: str | None = None
    predictors: Names = None

    def __post_init__(self) -> None:
        if self.method is not None:
            require_choice("method", self.method, METHODS)
        if self.predictors is not None:
            object.__setattr__(self, "predictors", as_names(self.predictors, "predictors"))
        if self.bounds is not None:
            object.__setattr__(self, "bounds", _read_bounds(self.bounds))


@dataclass(frozen=True, eq=False)
class Specification:
    """The arguments of `impute`, checked against a frame.

    Attributes:
        columns: Every variable of the model, whichever argument named it.
        listed: Those that came from `columns` or `auxiliary` alone, and may be there by accident.
        by_default: No columns were named, so the frame's were taken.
        domains: Planned groupings, each one column or several crossed.
        conditions: Planned domains given as expressions.
        imputers: Columns served by a statsmodels model.
        formulas: Columns whose predictors were given as a formula.
    """

    columns: tuple[str, ...]
    listed: tuple[str, ...] = ()
    by_default: bool = False
    where: str | None = None
    domains: tuple[tuple[str, ...], ...] = ()
    conditions: tuple[str, ...] = ()
    clusters: tuple[str, ...] = ()
    rules: Mapping[str, Rule] = field(default_factory=dict)
    analyses: tuple[Formula, ...] = ()
    imputers: Mapping[str, Imputer] = field(default_factory=dict)
    formulas: Mapping[str, Formula] = field(default_factory=dict)

    def rule(self, name: str) -> Rule:
        return self.rules.get(name, Rule())


def specify(
    frame: pd.DataFrame,
    design: AnyDesign,
    columns: Names = None,
    *,
    where: str | None = None,
    domains: Domains = None,
    conditions: Sequence[str] = (),
    clusters: Names = None,
    rules: Mapping[str, Rule] | None = None,
    analyses: str | Iterable[str | Formula] | None = None,
) -> Specification:
    require_design(design)
    known = list(frame.columns)
    cluster_names = as_names(clusters, "clusters")
    structural = (*design.columns(known), *cluster_names)
    listed = (
        [name for name in known if name not in structural]
        if columns is None
        else as_names(columns, "columns")
    )
    groupings = tuple(as_names(domain, "domains") for domain in _several(domains))
    formulas = tuple(
        f if isinstance(f, Formula) else Formula.parse(f, known) for f in _several(analyses)
    )
    universe = [] if where is None else [Expression.parse(where, known)]
    read_rules = _read_rules(rules, known)
    gates = [rule.when for rule in read_rules.values() if rule.when]
    required = [
        *(name for grouping in groupings for name in grouping),
        *(name for formula in formulas for name in formula.columns),
        *(name for text in (*conditions, *gates) for name in Expression.parse(text, known).columns),
        *(
            name
            for column, rule in read_rules.items()
            for name in (column, *(rule.predictors or ()))
        ),
    ]
    require_columns([*cluster_names, *listed, *required], known)
    optional = tuple(name for name in listed if name not in required and name not in structural)
    names = tuple(dict.fromkeys([*(n for n in listed if n not in structural), *required]))
    if not names:
        raise SvymiError(
            "There is nothing to model: name at least one column besides the design's."
        )
    return Specification(
        columns=names,
        listed=optional,
        by_default=columns is None,
        where=universe[0].text if universe else None,
        domains=groupings,
        conditions=tuple(conditions),
        clusters=cluster_names,
        rules=read_rules,
        analyses=formulas,
    )


def _several(items: Any) -> list[Any]:
    if items is None:
        return []
    return [items] if isinstance(items, str) or not isinstance(items, Iterable) else list(items)


def _read_rules(rules: Mapping[str, Rule] | None, known: list[str]) -> dict[str, Rule]:
    if rules is None:
        return {}
    if not isinstance(rules, Mapping) or not all(isinstance(r, Rule) for r in rules.values()):
        raise SvymiError("rules maps columns to rules, as in {'packs': svymi.Rule(when=...)}.")
    return {
        name: Rule(
            None if rule.when is None else Expression.parse(rule.when, known).text,
            rule.bounds,
            rule.method,
            rule.predictors,
        )
        for name, rule in rules.items()
    }


def _read_bounds(bounds: Any) -> tuple[float, float]:
    match bounds:
        case [Real() | None as low, Real() | None as high]:
            pair = (-np.inf if low is None else float(low), np.inf if high is None else float(high))
            if pair[0] < pair[1]:
                return pair
    raise SvymiError(
        f"bounds must be (lowest, highest), with None for an open side; got {bounds!r}."
    )
