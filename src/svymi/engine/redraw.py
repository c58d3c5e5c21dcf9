"""Drawing imputations that suit one analysis, from those that a survey has."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from svymi.checks.findings import refuse
from svymi.data.derived import derive_all
from svymi.data.expressions import Expression
from svymi.data.rules import Rule
from svymi.engine.sample import ImputedSample
from svymi.engine.substantive import SubstantiveModel
from svymi.errors import SvymiError
from svymi.imputation.impute import redraw, review
from svymi.imputation.specification import Specification

MOST_REDRAWS_KEPT = 20


def redrawn_for(
    sample: ImputedSample, model: SubstantiveModel, where: str | None, reasons: Sequence[str]
) -> ImputedSample:
    """The sample with the analysis's incomplete columns drawn again, with the analysis in their
    models.
    """
    record, needed = sample.record, model.columns
    rules = {
        name: replace(rule, predictors=(*rule.predictors, *needed))
        if name in needed and rule.predictors is not None
        else rule
        for name, rule in record.specification.rules.items()
    }
    for name, answers in sample.answers.items():
        rule = rules.get(name, Rule())
        rules[name] = replace(rule, answers=(*(rule.answers or ()), *answers))
    # A model of the caller's that has a formula of its own could not hold the analysis.
    formulas = {
        name: formula
        for name, formula in record.specification.formulas.items()
        if name not in needed
    }
    rules |= {
        name: replace(rules[name], method=None)
        for name in rules.keys() & record.specification.formulas.keys() - formulas.keys()
        if not isinstance(rules[name].method, str)
    }
    specification = model.added_to(
        replace(record.specification, rules=rules, formulas=formulas, analyses=())
    )
    key = tuple(f.source for f in model.formulas), tuple(group.source for group in model.groups)
    reason = "; ".join(reasons[:3]) + f"; and {len(reasons) - 3} more" * (len(reasons) > 3)
    if key not in record.redraws:
        if len(record.redraws) >= MOST_REDRAWS_KEPT:
            del record.redraws[next(iter(record.redraws))]
        specification = _with_added_columns_checked(sample, specification, where)
        (drawn,), new = redraw(
            sample.data,
            sample.indexed,
            record,
            specification,
            _tied_to(sample, specification, needed),
        )
        names = [
            name
            for name, variable in drawn.stored.items()
            if variable is not sample.data.stored.get(name)
        ]
        # The specification holds the caller's functions, whose ids are in the key.
        record.redraws[key] = (
            drawn,
            replace(new, redrawn=f"{', '.join(names)}, for this analysis, since {reason}"),
        )
    drawn, new = record.redraws[key]
    return replace(sample, data=derive_all(drawn, sample.data.derivations, sample.data), origin=new)


def shifted_samples(
    sample: ImputedSample, name: str, shifts: Sequence[Any], analysed: Collection[str]
) -> list[ImputedSample]:
    """The sample under each shift of one column. The `analysed` columns follow it."""
    record, data = sample.record, sample.data
    if record.obstacle:
        raise SvymiError(record.obstacle)
    tied = _tied_to(
        sample, record.specification, {name, *analysed} & {*record.specification.columns}
    )
    rules = {
        **record.specification.rules,
        name: replace(record.specification.rule(name), shift=shifts[0]),
    }
    drawn, _ = redraw(
        data,
        sample.indexed,
        record,
        replace(record.specification, rules=rules),
        tied,
        [{name: shift} for shift in shifts],
    )
    return [replace(sample, data=derive_all(each, data.derivations, data)) for each in drawn]


def _tied_to(
    sample: ImputedSample, specification: Specification, columns: Collection[str]
) -> set[str]:
    """With their follow-up questions, the columns of their rules, and those that nearly repeat
    them.
    """
    tied, known = set(columns), sample.data.names
    uses = {
        name: {
            column
            for text in rule.expressions
            for column in Expression.parse(text, known, borrow=False).columns
        }
        for name, rule in specification.rules.items()
    }
    while True:
        more = set().union(*(sample.record.partners.get(name, ()) for name in columns))
        for name, used in uses.items():
            more |= {name} if used & tied else set()
            more |= used if name in tied and specification.rule(name).equals else set()
        if more <= tied:
            return tied
        tied |= more


def _with_added_columns_checked(
    sample: ImputedSample, specification: Specification, where: str | None
) -> Specification:
    """Columns that `impute` left out have not been reviewed yet.

    One that some rows were never asked is imputed for the others, if the analysis is only of those.
    """
    data = sample.data
    added = tuple(
        name for name in specification.columns if name not in sample.record.specification.columns
    )
    if not added:
        return specification
    reviewed = review(data.underived().frame, sample.design, replace(specification, columns=added))
    analysed, rules, problems = data.counted, dict(specification.rules), []
    if where:
        condition = sample.counted_rows.learn(Expression.parse(where, data.names))
        analysed = analysed & (
            condition.holds({name: data.column(name, 0) for name in condition.columns}) != 0
        )
    for finding in reviewed.findings(specification.categories, shown=added):
        if finding.rule and finding.rule.when:
            gate = Expression.parse(finding.rule.when, data.names)
            if not (
                analysed & (gate.holds({name: data.column(name, 0) for name in gate.columns}) == 0)
            ).any():
                rules[finding.column] = finding.rule
                specification = replace(
                    specification,
                    columns=tuple(dict.fromkeys(specification.columns + gate.columns)),
                )
                continue
        problems.append(finding)
    refuse(problems)
    return replace(specification, rules=rules)
