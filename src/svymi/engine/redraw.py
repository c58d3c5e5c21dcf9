"""Drawing imputations that suit one analysis, from those that a survey has."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from svymi.checks.findings import Finding, refuse
from svymi.data.completed import CompletedData
from svymi.data.derived import derive_all, uncomputable
from svymi.data.expressions import Expression
from svymi.data.rules import Rule
from svymi.engine.congeniality import Shortcoming, left_out, truth_of
from svymi.engine.sample import ImputedSample
from svymi.engine.substantive import SubstantiveModel
from svymi.errors import SvymiError, listing
from svymi.imputation.impute import redraw, review
from svymi.imputation.plan import reachable
from svymi.imputation.record import ImputationRecord
from svymi.imputation.specification import Specification

MOST_REDRAWS_KEPT = 20
MOST_REASONS_SHOWN = 3


def redrawn_for(
    sample: ImputedSample,
    model: SubstantiveModel,
    where: str | None,
    shortcomings: Sequence[Shortcoming],
) -> ImputedSample:
    """The sample with some columns drawn again, by models that hold the analysis."""
    reason = _in_words(shortcomings)
    kept_empty = _filled_by_the_analysis(sample, model)
    incomplete = set(left_out(sample, model.columns)) - kept_empty
    wanted = incomplete.union(*(each.columns for each in shortcomings)) - kept_empty
    if not wanted:
        return sample
    try:
        specification = _specification_for(sample, model, where, kept_empty)
        columns = _tied_to(sample, specification, wanted)
        _require_computable(sample.data, model, columns)
        drawn, record = _remembered(sample, model, specification, columns, kept_empty)
    except SvymiError as error:
        raise _explained(error, reason, can_go_on=not incomplete) from error
    names = ", ".join(record.redrawn_columns)
    reason += "".join(
        f" (but the outcome cannot guide your own model of {name}, so some bias may remain)"
        for name in record.redrawn_columns
        if not isinstance(specification.rule(name).method, str | None)
        and any(name in formula.predictors for formula in model.formulas)
    )
    return replace(
        sample,
        data=_with_derived(drawn, sample.data),
        origin=replace(record, redrawn=f"{names}, for this analysis, since {reason}"),
    )


def shifted_samples(
    sample: ImputedSample, name: str, shifts: Sequence[Any], analysed: Collection[str]
) -> list[ImputedSample]:
    """The sample under each shift of one column. The `analysed` columns follow it."""
    record, specification = sample.record, sample.record.specification
    if record.obstacle:
        raise SvymiError(record.obstacle)
    columns = _tied_to(sample, specification, {name, *analysed} & {*specification.columns})
    rules = {**specification.rules, name: replace(specification.rule(name), shift=shifts[0])}
    drawn, _ = redraw(
        sample.data,
        sample.indexed,
        record,
        replace(specification, rules=rules),
        columns,
        [{name: shift} for shift in shifts],
    )
    return [replace(sample, data=_with_derived(each, sample.data)) for each in drawn]


def _in_words(shortcomings: Sequence[Shortcoming]) -> str:
    reasons = list(dict.fromkeys(each.reason for each in shortcomings))
    shown, rest = reasons[:MOST_REASONS_SHOWN], reasons[MOST_REASONS_SHOWN:]
    return "; ".join([*shown, f"and {len(rest)} more"] if rest else shown)


def _explained(error: SvymiError, reason: str, can_go_on: bool) -> SvymiError:
    """The imputer's own refusal is worded for a caller of `impute`."""
    remedies = [error.remedy]
    if "rules=" in str(error):
        remedies.append("(rules= is an argument of impute.)")
    if can_go_on:
        remedies.append("To use the imputations as they are, with their bias, pass strict=False.")
    return SvymiError(
        f"This analysis needs new imputations, since {reason}. {error.found}",
        " ".join(filter(None, remedies)),
    )


def _remembered(
    sample: ImputedSample,
    model: SubstantiveModel,
    specification: Specification,
    columns: Collection[str],
    kept_empty: Collection[str],
) -> tuple[CompletedData, ImputationRecord]:
    """The key has all that the draws depend on, so what was asked before cannot change them."""
    memory = sample.record.redraws
    gates = tuple((name, rule.when) for name, rule in specification.rules.items())
    key = model.identity, specification.columns, frozenset(columns), gates
    if key in memory:
        memory[key] = memory.pop(key)
    else:
        memory[key] = _draw(sample, specification, columns, kept_empty)
    if len(memory) > MOST_REDRAWS_KEPT:
        del memory[next(iter(memory))]
    return memory[key]


def _draw(
    sample: ImputedSample,
    specification: Specification,
    columns: Collection[str],
    kept_empty: Collection[str],
) -> tuple[CompletedData, ImputationRecord]:
    data = sample.data
    # The sampler leaves alone a column that has imputations already, even empty ones.
    empty = {}
    for variable in map(data.variable, kept_empty):
        rows = np.flatnonzero(np.isnan(variable.column.values) & data.counted)
        empty[variable.name] = replace(
            variable, rows=rows, draws=np.full((data.m, len(rows)), np.nan)
        )
    start = replace(data, stored={**data.stored, **empty})
    (drawn,), record = redraw(start, sample.indexed, sample.record, specification, columns)
    stored = {name: variable for name, variable in drawn.stored.items() if name not in empty}
    names = tuple(name for name in stored if stored[name] is not data.stored.get(name))
    record = replace(record, redrawn_columns=names)
    if empty:
        record = replace(
            record,
            specification=_without(specification, kept_empty, sample.record.specification),
            obstacle=f"These imputations were drawn around the gaps in {listing(empty)}, so their "
            "model cannot be run again. Fill those gaps in the frame, and impute again.",
        )
    return replace(drawn, stored=stored), record


def _without(
    specification: Specification, names: Collection[str], earlier: Specification
) -> Specification:
    """Without some columns, and so without the analysis that brought them in."""
    columns = tuple(name for name in specification.columns if name not in names)
    return replace(specification, columns=columns, analyses=(), domains=earlier.domains)


def _filled_by_the_analysis(sample: ImputedSample, model: SubstantiveModel) -> set[str]:
    """Left-out columns whose gaps a term fills, as `x.fillna(0)` does.

    To impute them would change what that term means.
    """
    data, found = sample.data, set()
    for factor in model.factors:
        if factor.asks_missingness or factor.uses_callers_code:
            for name in left_out(sample, factor.columns):
                gaps = np.isnan(data.variable(name).values(0)) & data.counted
                columns = {each: data.column(each, 0) for each in factor.columns}
                values = sample.counted_rows.learn(factor).evaluate(columns).values
                if not np.isnan(values[gaps]).any():
                    found.add(name)
    return found


def _require_computable(
    data: CompletedData, model: SubstantiveModel, columns: Collection[str]
) -> None:
    if lost := [name for name in uncomputable(data.derivations, columns) if name in model.derived]:
        raise SvymiError(
            f"A saved survey keeps the values of {listing(lost)}, but not the function of yours "
            "that would compute them again.",
            "Assign that function again under the same name.",
        )


def _with_derived(drawn: CompletedData, before: CompletedData) -> CompletedData:
    """A column whose function was lost in saving is dropped if its sources have new values."""
    changed = [name for name in drawn.stored if drawn.stored[name] is not before.stored.get(name)]
    lost = uncomputable(before.derivations, changed)
    derivations = {name: how for name, how in before.derivations.items() if name not in lost}
    return derive_all(drawn, derivations, before)


def _specification_for(
    sample: ImputedSample, model: SubstantiveModel, where: str | None, kept_empty: Collection[str]
) -> Specification:
    """The survey's own, with this analysis in place of any that were declared."""
    own, needed = sample.record.specification, model.columns
    rules, formulas = dict(own.rules), dict(own.formulas)
    for name in needed:
        rule = own.rule(name)
        if rule.predictors is not None:
            rule = rules[name] = replace(rule, predictors=(*rule.predictors, *needed))
        # A model of the caller's that has a formula of its own could not hold the analysis.
        if formulas.pop(name, None) and not isinstance(rule.method, str | None):
            rules[name] = replace(rule, method=None)
    for name, answers in sample.answers.items():
        rule = rules.get(name, Rule())
        rules[name] = replace(rule, answers=(*(rule.answers or ()), *answers))
    specification = model.added_to(replace(own, rules=rules, formulas=formulas, analyses=()))
    return _with_added_columns_checked(sample, specification, where, kept_empty)


def _with_added_columns_checked(
    sample: ImputedSample,
    specification: Specification,
    where: str | None,
    kept_empty: Collection[str],
) -> Specification:
    """Columns that `impute` left out have not been reviewed yet.

    One that some rows were never asked is imputed for the others, if the analysis is only of those.
    """
    added = tuple(n for n in specification.columns if n not in sample.record.specification.columns)
    if not added:
        return specification
    frame = sample.data.underived().frame
    reviewed = review(frame, sample.design, replace(specification, columns=added))
    problems: list[Finding] = []
    for finding in reviewed.findings(specification.categories, shown=added):
        if finding.rule and finding.column in kept_empty:
            continue
        if finding.rule and finding.rule.when and _is_within(sample, where, finding.rule.when):
            gates = Expression.parse(finding.rule.when, frame.columns, borrow=False).columns
            specification = replace(
                specification,
                columns=tuple(dict.fromkeys(specification.columns + gates)),
                rules={**specification.rules, finding.column: finding.rule},
            )
        else:
            problems.append(finding)
    refuse(problems)
    return specification


def _is_within(sample: ImputedSample, where: str | None, gate: str) -> bool:
    """Whether no row that may be analysed is known to lie outside the gate."""
    names, analysed = sample.data.names, sample.data.counted
    if where:
        condition = sample.counted_rows.learn(Expression.parse(where, names))
        analysed = analysed & (truth_of(sample, condition) != 0)
    is_shut = truth_of(sample, Expression.parse(gate, names, borrow=False)) == 0
    return not (analysed & is_shut).any()


def _tied_to(
    sample: ImputedSample, specification: Specification, columns: Collection[str]
) -> set[str]:
    """With the columns that cannot keep their imputations while these change.

    Those are the ones that a rule joins to them, and the ones that nearly repeat them.
    """

    def is_incomplete(name: str) -> bool:
        return bool(np.isnan(sample.data.variable(name).observed()[sample.data.counted]).any())

    links = [{name, *partners} for name, partners in sample.record.partners.items()]
    for name, rule in specification.rules.items():
        for text in rule.expressions:
            named = Expression.parse(text, sample.data.names, borrow=False).columns
            # A complete column, such as age, joins nothing: it has no imputations to change.
            links.append({name, *filter(is_incomplete, named)})
    return reachable(columns, lambda name: set().union(*(each for each in links if name in each)))
