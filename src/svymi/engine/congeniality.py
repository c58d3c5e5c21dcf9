"""Whether the imputation model holds what an analysis needs, judged from values and not from text.

An imputation model that lacks a column or a term of the analysis pulls its estimate toward zero.
A shrunken term does not count, since shrinking does the same.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import orth

from svymi.arrays import Floats, Ints
from svymi.data.columns import Column
from svymi.data.expressions import Expression
from svymi.data.formulas import Formula
from svymi.data.frames import Names
from svymi.data.survival import SurvivalOutcome
from svymi.engine.domains import Domains, MissingValuesError
from svymi.engine.sample import ImputedSample
from svymi.engine.substantive import SubstantiveModel
from svymi.errors import listing
from svymi.estimators.contract import Estimator
from svymi.imputation.features import Term, columns_of, multiply
from svymi.imputation.groups import WEIGHT
from svymi.imputation.specification import Specification
from svymi.imputation.terms import Terms

# With under this share of a domain's rows imputed, no bias can matter.
LEAST_SHARE_IMPUTED = 0.01
# Leaving out fewer rows than this allows, such as the pregnant, hardly moves an estimate.
NEARLY_ALL = 0.9
# A term is held if the model's own explain all but this share of what it adds to the analysis.
MOST_UNEXPLAINED = 0.02
MOST_ROWS_COMPARED = 20_000


def subgroup_conditions(sample: ImputedSample, where: str | None) -> list[Expression]:
    """The parts of `where` that make a subgroup of the modelled rows. Complete cases are none."""
    data, found = sample.data, []
    for part in Expression.parse(where, data.names).conjuncts() if where else ():
        part = sample.counted_rows.learn(part)
        truth = part.holds({name: data.column(name, 0) for name in part.columns})[data.counted]
        narrow = np.count_nonzero(truth == 1) < NEARLY_ALL * np.count_nonzero(~np.isnan(truth))
        if not part.is_about_missingness and (narrow or left_out(sample, part.columns)):
            found.append(part)
    return found


def unsuited(
    sample: ImputedSample,
    estimator: Estimator,
    by: Names,
    where: str | None,
    conditions: Sequence[Expression],
    one_of_many: bool,
) -> list[str]:
    """Why the sample's imputations do not suit an analysis, in words; or nothing."""
    data = sample.data
    model = SubstantiveModel.of(
        data, [estimator], by, conditions, sample.margin_columns, with_optional=False
    )
    domains = replace(
        Domains.of(sample.counted_rows, estimator.columns, by, where),
        optional=tuple(estimator.declared.optional),
    )
    try:
        parts = [rows for rows in domains.partition(0, sample.indexed.weights) if len(rows)]
    except MissingValuesError:
        if gaps := left_out(sample, model.columns):
            return [f"impute had left out {listing(gaps)}"]
        raise

    def matters(names: Iterable[str]) -> bool:
        imputed = data.imputed_rows(map(data.variable, sample.record.models.keys() & names))
        return any(imputed[rows].mean() >= LEAST_SHARE_IMPUTED for rows in parts)

    found = list(_predictors_not_held(sample, model, domains.optional, matters))
    for formula in model.formulas if not found else ():
        # In a table of many columns, the groups cannot be drawn to suit each of them.
        if matters(formula.outcome.columns if one_of_many else formula.columns):
            if SurvivalOutcome.of(formula.outcome) and matters(
                _not_drawn_with_hazard(sample, formula)
            ):
                found.append("the model lacked the hazard of the event")
            terms = (
                term
                for term in _terms_not_held(sample, formula)
                if matters({*formula.outcome.columns, *columns_of(term)})
            )
            found += [
                f"the model lacked {' × '.join(encoder.name for encoder in term)}" for term in terms
            ]
    return list(dict.fromkeys(found))


def left_out(sample: ImputedSample, names: Iterable[str]) -> list[str]:
    """Those with missing values that the imputation model does not have."""
    data, modelled = sample.data, sample.record.specification.columns
    unmodelled = (
        data.variable(name) for name in sorted(data.sources(names)) if name not in modelled
    )
    return [
        each.name
        for each in unmodelled
        if each.has_gaps and np.isnan(each.values(0)[data.counted]).any()
    ]


def _structural(sample: ImputedSample) -> set[str]:
    return {*sample.design_columns, *sample.record.specification.clusters}


def _predictors_not_held(
    sample: ImputedSample,
    model: SubstantiveModel,
    optional: Sequence[str],
    matters: Callable[[Iterable[str]], bool],
) -> Iterator[str]:
    data, record = sample.data, sample.record
    for names in (model.columns, *((*data.sources([name]), *model.columns) for name in optional)):
        for name in sorted(record.models.keys() & names):
            absent = {*names} - record.predictors[name] - _structural(sample) - {name}
            if (
                absent := sorted(other for other in absent if len(data.table_levels(other)) > 1)
            ) and matters({name}):
                yield f"{name} was imputed without {listing(absent)}"


def _not_drawn_with_hazard(sample: ImputedSample, formula: Formula) -> set[str]:
    declared = (
        each
        for each in sample.record.specification.analyses
        if each.outcome.source == formula.outcome.source
    )
    return {*formula.predictors}.difference(*(each.predictors for each in declared))


def _terms_not_held(sample: ImputedSample, formula: Formula) -> Iterator[Term]:
    data, record, outcome = sample.data, sample.record, {*formula.outcome.columns}
    barred = outcome | (_structural(sample) - {*record.specification.columns})
    formula = replace(
        formula,
        terms=tuple(t for t in formula.terms if barred.isdisjoint(n for f in t for n in f.columns)),
    )
    if all(
        len(t) == 1
        and (t[0].is_column or (t[0].is_category and t[0].columns[0] in record.categories))
        for t in formula.terms
    ):
        return
    names, counted = formula.predictors, np.flatnonzero(data.counted)
    observed = {
        name: data.variable(name).column.with_values(data.variable(name).observed()[counted])
        for name in names
    }
    terms = Terms(
        Specification(names),
        observed | {WEIGHT: Column(WEIGHT, np.ones(1))},
        sample.counted_rows,
        record.categories,
    )
    values = {name: data.variable(name).values(0) for name in names}
    rows: Ints = counted[~np.isnan(sum(values.values()))[counted]]
    values = {
        name: column[rows[:: len(rows) // MOST_ROWS_COMPARED + 1]]
        for name, column in values.items()
    }

    def features(term: Term) -> Floats:
        return multiply([encoder.encode(values) for encoder in term])

    held = [
        *terms.layout(names).unshrunk,
        *(t for f in _declared(sample, formula) for t in terms.of_formula(f)),
    ]
    intercept = np.ones((1, len(values[names[0]])))
    model_space, so_far = (
        orth(np.vstack([intercept, *map(features, held)]).T, 1e-9),
        orth(intercept.T),
    )
    for term in sorted(dict.fromkeys(terms.of_formula(formula)), key=len):
        columns = features(term).T
        added = columns - so_far @ (so_far.T @ columns)
        directions, strengths, _ = np.linalg.svd(added, full_matrices=False)
        directions = directions[:, strengths > 1e-7 * np.linalg.norm(columns)]
        if directions.shape[1]:
            so_far = np.hstack([so_far, directions])
            unexplained = directions - model_space @ (model_space.T @ directions)
            if np.linalg.norm(unexplained, 2) ** 2 > MOST_UNEXPLAINED:
                yield term
                model_space = orth(np.hstack([model_space, columns]), 1e-9)


def _declared(sample: ImputedSample, formula: Formula) -> Iterator[Formula]:
    """The planned terms among the formula's predictors that serve its outcome.

    A term of complete columns serves every outcome. One of imputed columns serves only the outcome
    that they were drawn compatibly with.
    """
    record, names = sample.record, {*formula.predictors}
    for grouping in record.specification.domains:
        yield replace(
            formula,
            terms=(tuple(factor for factor in grouping if names.issuperset(factor.columns)),),
        )
    for declared in record.specification.analyses:
        usable = (
            names
            if {*formula.outcome.columns} <= {*declared.outcome.columns}
            else names - record.models.keys()
        )
        yield replace(
            declared,
            terms=tuple(
                tuple(f for f in term if usable.issuperset(f.columns)) for term in declared.terms
            ),
        )
