"""What the user asked of the imputation model."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

from svymi.data.expressions import Expression, quote
from svymi.data.formulas import Formula
from svymi.data.frames import Names, as_names, require_columns
from svymi.data.rules import Rule, read_rules, self_contained
from svymi.design.contract import SurveyDesign
from svymi.errors import SvymiError

DomainNames: TypeAlias = str | Iterable[str | Sequence[str]] | None
Grouping: TypeAlias = tuple[Expression, ...]


@dataclass(frozen=True, eq=False)
class Specification:
    """The arguments of `impute`, checked against a frame's columns.

    Attributes:
        columns: Every variable of the model, whichever argument named it.
        listed: Those that came from `columns` or `auxiliary` alone, and may be there by accident.
        by_default: No columns were named, so the frame's were taken.
        domains: Planned groupings, each one factor or several crossed.
        formulas: Columns whose predictors were given as a formula.
    """

    columns: tuple[str, ...]
    listed: tuple[str, ...] = ()
    by_default: bool = False
    where: str | None = None
    domains: tuple[Grouping, ...] = ()
    clusters: tuple[str, ...] = ()
    rules: Mapping[str, Rule] = field(default_factory=dict)
    analyses: tuple[Formula, ...] = ()
    formulas: Mapping[str, Formula] = field(default_factory=dict)

    def rule(self, name: str) -> Rule:
        return self.rules.get(name, Rule())

    @property
    def categories(self) -> set[str]:
        """Columns that are used as groups, whatever their dtype."""
        formulas = (*self.analyses, *self.formulas.values())
        factors = [
            *(f for each in formulas for f in (each.outcome, *each.factors)),
            *sum(self.domains, ()),
        ]
        chosen = (name for name, rule in self.rules.items() if rule.method == "categorical")
        return {*(factor.columns[0] for factor in factors if factor.is_category), *chosen}

    @property
    def declared_columns(self) -> set[str]:
        """Those of the planned domains and analyses."""
        groups = (
            name for grouping in self.domains for factor in grouping for name in factor.columns
        )
        return {*groups, *(name for formula in self.analyses for name in formula.columns)}

    def planning(
        self, analyses: Sequence[Formula] = (), domains: Sequence[Grouping] = ()
    ) -> "Specification":
        """With more analyses and domains, and their columns."""
        planned = replace(
            self,
            analyses=(*self.analyses, *analyses),
            domains=(*self.domains, *filter(None, domains)),
        )
        groups = (name for grouping in domains for factor in grouping for name in factor.columns)
        added = (*groups, *(name for formula in analyses for name in formula.columns))
        listed = tuple(name for name in self.listed if name not in added)
        return replace(planned, columns=tuple(dict.fromkeys(self.columns + added)), listed=listed)


def specify(
    known: Collection[str],
    design: SurveyDesign,
    columns: Names = None,
    where: str | None = None,
    clusters: Names = None,
    rules: Mapping[str, Rule] | None = None,
) -> Specification:
    cluster_names, checked = as_names(clusters, "clusters"), read_rules(rules, known)
    structural = (*design.columns(known), *cluster_names)
    listed = list(known) if columns is None else as_names(columns, "columns")
    # Saying which values are answers does not ask for the column to be modelled.
    required = [
        name
        for column, rule in checked.items()
        if replace(rule, answers=None) != Rule()
        for name in (
            column,
            *(rule.predictors or ()),
            *(n for text in rule.expressions for n in Expression.parse(text, known).columns),
        )
    ]
    require_columns([*cluster_names, *listed, *required], known)
    listed = [name for name in listed if name not in structural]
    return Specification(
        columns=tuple(dict.fromkeys([*listed, *required])),
        listed=tuple(name for name in listed if name not in required),
        by_default=columns is None,
        where=None if where is None else self_contained(where, known),
        clusters=cluster_names,
        rules=checked,
    )


def as_groups(names: Names, known: Collection[str], argument: str) -> Grouping:
    require_columns(columns := as_names(names, argument), known)
    return tuple(Expression.parse(f"C({quote(name)})", known, borrow=False) for name in columns)


def several(items: Any) -> list[Any]:
    if items is None:
        return []
    return [items] if isinstance(items, str) or not isinstance(items, Iterable) else list(items)


def require_something_to_model(specification: Specification) -> None:
    if not specification.columns:
        raise SvymiError(
            "There is nothing to model: name at least one column besides the design's."
        )
