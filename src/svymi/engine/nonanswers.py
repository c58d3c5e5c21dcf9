"""Refusing codes and labels for a missing answer that would reach an estimate unseen."""

from collections.abc import Iterator
from typing import Any

from svymi.checks.findings import Finding, refuse
from svymi.checks.nonanswers import NonAnswers, describe, rows_with
from svymi.data.rules import Rule
from svymi.engine.analysis import Analysis
from svymi.engine.sample import ExternalImputations, ImputedSample


def refuse_nonanswers(sample: ImputedSample, analysis: Analysis) -> None:
    """A code is no mistake if the caller names it, the table shows it, or no row has it."""
    data, domains, traits = sample.data, analysis.domains, analysis.estimator.traits
    shown = {*domains.by, *traits.shown} - {*data.derivations}
    hidden = {*domains.used, *domains.by} - shown - {*domains.optional}
    judged = set(data.sources(hidden))
    if domains.where:
        # A condition on a label says which rows it keeps. One on a number takes a code for an
        # amount.
        in_condition = data.sources(domains.where.columns)
        judged |= {name for name in in_condition if data.variable(name).column.is_numeric}
    if traits.model:
        # A regression's table has no row for the reference level.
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
    if ("nonanswers", "") not in data.cache:
        data.cache["nonanswers", ""] = NonAnswers(data.frame, data.counted)
    column = data.variable(name).column
    suspects = data.cache["nonanswers", ""].suspects(column)
    if not (suspects.codes or suspects.special):
        return
    analysed = column.take(domains.members(0, sample.indexed.weights))
    named = {*sample.answers.get(name, ()), *_named(sample, analysis, name)}
    rules = [Rule(answers=list(named))]
    if not isinstance(sample.origin, ExternalImputations):
        rules.append(sample.origin.specification.rule(name))
    if domains.where and column.is_numeric:
        # A condition that names a code and keeps it, as x <= 99 does, is a bound that admits it.
        for code in domains.where.constants_beside(name) & {*suspects.codes, *suspects.special}:
            if rows_with(analysed, [code]).any():
                rules.append(Rule(bounds=(None, code) if code > 0 else (code, None)))
    terms = " ".join(map(str, analysis.estimator.terms)) if shown else ""

    def is_unseen(value: Any) -> bool:
        if any(rule.vouches_for(value) for rule in rules) or str(value) in terms:
            return False
        return bool(rows_with(analysed, [value]).any())

    def excuse(answers: list[Any]) -> str:
        return (
            f"survey.with_answers({{{name!r}: {answers}}}), or "
            f"rules={{{name!r}: svymi.Rule(answers={answers})}}"
        )

    yield from describe(column, suspects.among(is_unseen), excuse)


def _named(sample: ImputedSample, analysis: Analysis, name: str) -> set[Any]:
    """The values that the analysis's own expressions set beside this column."""
    traits, derivations = analysis.estimator.traits, sample.data.derivations
    expressions = [traits.outcome] if traits.outcome else []
    if traits.model:
        expressions += traits.model.factors
    pending = [variable.name for variable in analysis.domains.variables]
    while pending:
        if derivation := derivations.get(pending.pop()):
            expressions.append(derivation)
            pending += derivation.columns
    return {value for expression in expressions for value in expression.constants_beside(name)}
