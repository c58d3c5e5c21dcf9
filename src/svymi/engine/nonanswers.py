"""Refusing codes and labels for a missing answer that would reach an estimate unseen."""

from collections.abc import Iterator
from typing import Any

from svymi.checks.codes import Suspects
from svymi.checks.findings import Finding, refuse
from svymi.checks.nonanswers import NonAnswers, describe, rows_with
from svymi.data.rules import Rule
from svymi.engine.analysis import Analysis
from svymi.engine.sample import ExternalImputations, ImputedSample


def refuse_nonanswers(sample: ImputedSample, analysis: Analysis) -> None:
    """A code is no mistake if the caller names it, the table shows it, or no analysed row has
    it.
    """
    data, domains = sample.data, analysis.domains
    if ("nonanswers", "") not in data.cache:
        data.cache["nonanswers", ""] = NonAnswers(data.frame, data.counted)
    shown = {*domains.by, *analysis.estimator.traits.shown} - {*data.derivations}
    hidden = [
        name for name in (*domains.used, *domains.by) if name not in (*shown, *domains.optional)
    ]
    # A condition on a label says which rows it keeps. One on a number takes a code for an amount.
    conditions = data.sources(domains.where.columns if domains.where else ())
    judged = data.sources(hidden) | {
        name for name in conditions if data.variable(name).column.is_numeric
    }
    if analysis.estimator.traits.model:
        judged |= shown - {*domains.by}
    refuse(
        finding
        for name in sorted(judged)
        for finding in _findings(sample, analysis, name, name in shown)
    )


def _findings(
    sample: ImputedSample, analysis: Analysis, name: str, shown: bool
) -> Iterator[Finding]:
    data, domains = sample.data, analysis.domains
    column = data.variable(name).column
    suspects = data.cache["nonanswers", ""].suspects(column)
    if not (values := [*suspects.codes, *suspects.special]):
        return
    analysed = column.take(domains.members(0, sample.indexed.weights))
    values = [value for value in values if rows_with(analysed, [value]).any()]
    if domains.where and domains.where.constants_beside(name) & {*values}:
        return  # The condition names a code and keeps it, as x <= 99 does.
    rule = (
        Rule()
        if isinstance(sample.origin, ExternalImputations)
        else sample.origin.specification.rule(name)
    )
    excused = {*sample.answers.get(name, ()), *_named(sample, analysis, name)}
    # A regression's table has no row for the reference level.
    terms = " ".join(map(str, analysis.estimator.terms)) if shown else ""
    values = [
        v
        for v in values
        if v not in excused and not rule.vouches_for(v) and not (shown and str(v) in terms)
    ]
    left = Suspects(
        *(tuple(v for v in part if v in values) for part in (suspects.codes, suspects.special))
    )

    def excuse(answers: list[Any]) -> str:
        return (
            f"survey.with_answers({{{name!r}: {answers}}}), or "
            f"rules={{{name!r}: svymi.Rule(answers={answers})}}"
        )

    yield from describe(column, left, excuse)


def _named(sample: ImputedSample, analysis: Analysis, name: str) -> set[Any]:
    """The values that the analysis's own expressions set beside this column."""
    traits, derivations = analysis.estimator.traits, sample.data.derivations
    expressions = [*filter(None, [traits.outcome]), *(traits.model.factors if traits.model else ())]
    pending = [variable.name for variable in analysis.domains.variables]
    while pending:
        if derivation := derivations.get(pending.pop()):
            expressions.append(derivation)
            pending += derivation.columns
    return {value for expression in expressions for value in expression.constants_beside(name)}
