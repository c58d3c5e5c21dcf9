"""The methods paragraph's sentences on imputations that svymi made, all read from their record."""

from collections.abc import Iterator, Mapping, Sequence

from svymi.data.expressions import Expression
from svymi.data.rules import Rule
from svymi.engine.request import Fitted
from svymi.imputation.record import ImputationRecord
from svymi.reporting.labels import Labels, in_words

BUILT_IN = {
    "binary": "probit regression",
    "categorical": "a sequence of probit regressions",
    "normal": "linear regression",
    "ordered": "linear regression on a latent normal scale",
    "two_part": "a two-part model, with probit regression for a heap at the bottom of its range",
}
NOT_MODELLED = {
    "computed": "computation from other variables",
    "constant": "its one observed value",
}
MOST_PREDICTORS_NAMED = 30


def imputation_sentences(
    fitted: Fitted, names: Sequence[str], checked: bool, labels: Labels
) -> Iterator[str]:
    """`names` are the imputed columns that the analysis used."""
    record = fitted.sample.record
    yield (
        f"We used {fitted.sample.data.m} imputations by chained equations (van Buuren 2007), under "
        f"{_assumption(record, labels)}."
    )
    names = _with_inputs(record, names, fitted.sample.data.names)
    yield from _models(record, names, labels)
    modelled = [name for name in names if record.models[name] not in NOT_MODELLED]
    yield from _predictors(record, modelled, bool(fitted.sample.design.weights), labels)
    yield from _random_intercepts(record, modelled, labels)
    yield from _rules({name: record.specification.rule(name) for name in names}, labels)
    if checked:
        yield from _compatibility(fitted, names, labels)
    else:
        yield "We did not check that the imputation model held every term of this analysis."
    yield from _chains(record, modelled, labels)


def _with_inputs(record: ImputationRecord, names: Sequence[str], known: Sequence[str]) -> list[str]:
    """A computed column rests on the imputed ones in its equation."""
    found = list(names)
    for name in found:
        if equation := record.specification.rule(name).equals:
            inputs = Expression.parse(equation, known, borrow=False).columns
            found += [other for other in inputs if other in record.models and other not in found]
    return found


def _listed(names: Sequence[str], labels: Labels) -> str:
    return in_words([labels.column(name) for name in names])


def _assumption(record: ImputationRecord, labels: Labels) -> str:
    shifts = []
    for name, rule in record.specification.rules.items():
        if isinstance(rule.shift, Mapping):
            shifts += [
                f"the log odds that a missing {labels.column(name)} was "
                f"{labels.level(name, level)} were shifted by {shift:g}"
                for level, shift in rule.shift.items()
            ]
        elif rule.shift:
            shifts.append(
                f"the missing values of {labels.column(name)} were shifted by {rule.shift}"
            )
    if shifts:
        return f"a pattern-mixture model in which {in_words(shifts)}"
    return "the assumption that values were missing at random"


def _models(record: ImputationRecord, names: Sequence[str], labels: Labels) -> Iterator[str]:
    by_model: dict[str, list[str]] = {}
    for name in names:
        model = (BUILT_IN | NOT_MODELLED).get(record.models[name], record.models[name])
        if name in record.cluster_level:
            model += f", with one value for each {labels.column(record.cluster_level[name])}"
        by_model.setdefault(model, []).append(name)
    clauses = [f"{_listed(own, labels)} by {model}" for model, own in by_model.items()]
    yield f"We imputed {'; '.join(clauses)}."


def _predictors(
    record: ImputationRecord, names: Sequence[str], weighted: bool, labels: Labels
) -> Iterator[str]:
    used = {other for name in names for other in record.predictors[name] if other != name}
    predictors = [labels.column(name) for name in record.specification.columns if name in used]
    if len(predictors) > MOST_PREDICTORS_NAMED:
        predictors = [f"{len(predictors)} variables"]
    built_in = any(record.models[name] in BUILT_IN for name in names)
    if weighted and built_in:
        predictors.append("the sampling weight")
    if predictors:
        yield f"The imputation drew on {in_words(predictors)}."
    if used and built_in:
        yield (
            "Splines and pairwise products of these were added, under shrinkage priors, wherever "
            "the data supported them."
        )


def _random_intercepts(
    record: ImputationRecord, names: Sequence[str], labels: Labels
) -> Iterator[str]:
    by_levels: dict[tuple[str, ...], list[str]] = {}
    for name in names:
        levels = record.levels[::-1]
        if name in record.cluster_level:  # Its clusters are its rows.
            levels = levels[: levels.index(record.cluster_level[name])]
        if levels and any(name in run.correlations for run in record.runs):
            by_levels.setdefault(levels, []).append(name)
    for levels, own in by_levels.items():
        which = "The models" if own == list(names) else f"The models of {_listed(own, labels)}"
        yield f"{which} had random intercepts for {_listed(levels, labels)} (Reiter et al. 2006)."


def _rules(rules: Mapping[str, Rule], labels: Labels) -> Iterator[str]:
    if skips := [name for name, rule in rules.items() if rule.when]:
        yield f"Values of {_listed(skips, labels)} were imputed only where the question applied."
    if bounded := [name for name, rule in rules.items() if rule.bounds]:
        yield f"Imputed values of {_listed(bounded, labels)} were kept within set bounds."


def _compatibility(fitted: Fitted, names: Sequence[str], labels: Labels) -> Iterator[str]:
    """Only for a model of this outcome and these columns: the record may hold another analysis."""
    record, data = fitted.sample.record, fitted.sample.data
    formula = fitted.analysis.estimator.declared.model
    if formula is None or not formula.terms:
        return
    outcome, predictors = (
        data.sources(own) for own in (formula.outcome.columns, formula.predictors)
    )
    if not any(
        set(declared.outcome.columns) == outcome and predictors <= set(declared.predictors)
        for declared in record.specification.analyses
    ):
        return
    sentence = "The imputation model held the terms of the analysis"
    if record.redrawn_columns:
        if not (redrawn := [name for name in names if name in record.redrawn_columns]):
            return
        sentence = (
            f"Values of {_listed(redrawn, labels)} were drawn again, from a model that held the "
            "terms of the analysis"
        )
    if guided := [name for name in names if name in record.guided and name not in outcome]:
        sentence += (
            f". Values of {_listed(guided, labels)} were drawn compatibly with the outcome's model "
            "(Bartlett et al. 2015)"
        )
    yield f"{sentence}."


def _chains(record: ImputationRecord, names: Sequence[str], labels: Labels) -> Iterator[str]:
    runs = [run for run in record.runs if any(name in run.traces for name in names)]
    if not runs:
        return
    burn_in, thin = min(run.burn_in for run in runs), min(run.thin for run in runs)
    least = "at least " if len(runs) > 1 else ""
    yield (
        f"The {len(set(record.chains))} chains had a burn-in of {least}{burn_in} "
        f"iterations, and {least}{thin} between imputations."
    )
    if record.unconverged:
        yield f"They did not converge for {_listed(record.unconverged, labels)}."
    else:
        yield "They passed checks of R-hat and autocorrelation."
