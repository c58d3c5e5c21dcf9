"""Refusing an analysis that the imputation model would bias toward no association."""

import ast
from collections import Counter
from dataclasses import replace

import numpy as np

from svymi.analysis.codes import refuse_codes
from svymi.analysis.domains import Domains
from svymi.analysis.request import Request
from svymi.analysis.study import Study
from svymi.data.completed import CompletedData
from svymi.data.expressions import Expression, quote
from svymi.data.formulas import Factor, Formula
from svymi.errors import SvymiError, listing
from svymi.imputation.impute import Imputation

# Leaving out fewer rows than this allows, such as the pregnant, hardly moves a slope.
NEARLY_ALL = 0.9
OVERRIDE = "(strict=False lifts this check, for methods research.)"


def checked(study: Study, request: Request, formula: Formula | None = None) -> Request:
    """The request, with a note if its domains were not planned."""
    record, domains = study.origin, request.domains
    refuse_codes(study, request)
    if not isinstance(record, Imputation) or not domains.sources & record.models.keys():
        return request
    if record.strict:
        _require_crossings(study, record, domains)
        _require_groups(study.data, record, domains)
        if formula is not None:
            subgroups = _unplanned_subgroups(study.data, record, domains)
            _require_terms(study.data, record, formula, (*domains.by, *subgroups))
    planned = any(set(domains.by) <= set(grouping) for grouping in record.specification.domains)
    if planned or not domains.by or formula is not None:
        return request
    note = (
        f"The imputation did not plan for domains of {', '.join(domains.by)} (see domains=), so "
        "these SEs may be somewhat off, most often too large. variance_bias() tells by how much."
    )
    return replace(request, account=replace(request.account, notes=(*request.account.notes, note)))


def _narrowing(
    data: CompletedData, record: Imputation, domains: Domains, share: float
) -> list[Expression]:
    """The parts of `where` beyond the universe that keep under a share of the modelled rows."""
    universe = record.specification.where
    known = (
        {ast.dump(p.tree) for p in Expression.parse(universe, data.names).conjuncts()}
        if universe
        else ()
    )

    def narrows(part: Expression) -> bool:
        truth = part.select(data.series(part.columns, 0)).to_numpy(bool, na_value=False)
        return ast.dump(part.tree) not in known and bool(truth[data.counted].mean() < share)

    return list(filter(narrows, domains.where.conjuncts() if domains.where else ()))


def _unplanned_subgroups(
    data: CompletedData, record: Imputation, domains: Domains
) -> tuple[str, ...]:
    """Columns of `where` within whose values a regression's slopes may differ from the model's."""
    planned = (Expression.parse(text, data.names) for text in record.specification.conditions)
    exempt = {name for condition in planned for name in condition.columns}
    parts = (p for p in _narrowing(data, record, domains, NEARLY_ALL) if not p.asks_missingness)
    return tuple(name for part in parts for name in part.columns if name not in exempt)


def _require_crossings(study: Study, record: Imputation, domains: Domains) -> None:
    data = study.data
    conditions = (name for part in _narrowing(data, record, domains, 1) for name in part.columns)
    sources = data.sources([*domains.used, *domains.by, *conditions])
    structural = {*study.design_columns, *record.specification.clusters}
    for name in sorted((sources | data.sources(domains.tracked)) & record.models.keys()):
        others = sources - record.predictors[name] - structural - {name}
        if left_out := sorted(
            o for o in others if len(data.variable(o).distinct(data.counted)) > 1
        ):
            raise SvymiError(
                f"{name!r} was imputed without {listing(left_out)}, so this analysis would be "
                f"biased toward no association. Impute again with {listing(left_out)} in columns= "
                f"(and in domains=, for subgroups). {OVERRIDE}"
            )


def _require_groups(data: CompletedData, record: Imputation, domains: Domains) -> None:
    for name in domains.by:
        is_slope = name in record.specification.columns and name not in record.categories
        others_imputed = domains.sources & (record.models.keys() - {name})
        if is_slope and others_imputed and len(data.variable(name).distinct(data.counted)) > 2:
            raise SvymiError(
                f"{name!r} entered the imputation model as a number, so its groups would be pulled "
                f"toward a line. Impute again with domains=[{name!r}]. {OVERRIDE}"
            )


def _require_terms(
    data: CompletedData, record: Imputation, formula: Formula, by: tuple[str, ...]
) -> None:
    outcome = data.sources(formula.outcome.columns)
    declared = [
        t
        for f in record.specification.analyses
        if outcome & set(f.outcome.columns)
        for t in f.terms
    ]
    crossed = [{name for factor in term for name in factor.columns} for term in declared]
    curved = {name for term in declared for f in term if not f.is_column for name in f.columns}
    slopes = Counter(
        source
        for factor in formula.factors
        if _is_numeric(data, factor)
        or (factor.is_category and factor.columns[0] not in data.derivations)
        for source in data.sources(factor.columns)
        for _ in range(1 + _is_curve(factor))
    )
    absent = [
        f"a curve in {name}"
        for name, count in slopes.items()
        if count > 1
        and name in record.specification.columns
        and name not in curved | record.categories
    ]
    for term in formula.terms:
        names = tuple(dict.fromkeys((*(name for factor in term for name in factor.columns), *by)))
        sources = data.sources(names)
        if (
            len(names) > 1
            and len(sources) > 1
            and not any(sources <= columns for columns in crossed)
        ):
            absent.append(" × ".join(names))
    if absent:
        groups = [f"C({quote(n)})" if n in record.categories else quote(n) for n in by]
        wanted = formula.crossed(groups) if by else formula.text
        derived = np.intersect1d([*formula.columns, *by], list(data.derivations))
        advice = f", with the source columns in place of {listing(derived)}" if len(derived) else ""
        raise SvymiError(
            f"The imputation model lacks {listing(absent)}, so those effects would be biased "
            f"toward zero. Use fit, or impute again with analyses=[{wanted!r}]{advice}. {OVERRIDE}"
        )


def _is_numeric(data: CompletedData, factor: Factor) -> bool:
    return not factor.is_category and all(
        data.variable(name).column.is_numeric for name in factor.columns
    )


def _is_curve(factor: Factor) -> bool:
    """A power, a spline or an effect for each value: more than one monotone term can follow."""
    return factor.is_category or any(
        mark in factor.code for mark in ("**", "square(", "power(", "bs(", "cr(", "cc(", "te(")
    )
