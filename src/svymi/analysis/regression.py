"""Requests for regressions."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod import families

from svymi.analysis.domains import Domains
from svymi.analysis.outcomes import Outcome, chunk, member_rows, occurring
from svymi.analysis.request import Request
from svymi.analysis.study import Study
from svymi.arrays import Floats, Ints
from svymi.data.coding import MAX_COLUMNS, Chunk, Coding
from svymi.data.completed import CompletedData
from svymi.data.formulas import Formula
from svymi.data.frames import Names
from svymi.errors import SvymiError, listing
from svymi.estimation.categorical import multinomial, ordinal
from svymi.estimation.glm import glm, possible_outcomes, read_family
from svymi.reporting.summary import Account

CATEGORICAL_FAMILIES = ("multinomial", "ordinal")
EVENT_LABELS = ("yes", "true", "y")


@dataclass(frozen=True)
class Offset:
    """A column added to the linear predictor as it is (`offset`), or as its log (`exposure`)."""

    offset: str | None = None
    exposure: str | None = None

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.offset, self.exposure) if name is not None]

    def values(self, data: CompletedData, imputation: int, rows: Ints) -> Floats:
        total = np.zeros(len(rows))
        for name, is_exposure in ((self.offset, False), (self.exposure, True)):
            if name is not None:
                variable = data.variable(name)
                values = variable.values(imputation).take(rows)
                if not variable.column.is_numeric or (is_exposure and (values <= 0).any()):
                    raise SvymiError(
                        f"Column {name!r} must hold numbers, and positive ones for an exposure."
                    )
                total += np.log(values) if is_exposure else values
        return total


class Predictors:
    """A formula's right-hand side, coded once for all imputations from the rows it analyses."""

    def __init__(self, study: Study, formula: Formula, domains: Domains) -> None:
        self.formula, data = formula, study.data
        if not any(member_rows(study, domains)):
            raise SvymiError(f"No row is left to fit {formula.text!r} to. Check where=.")
        columns = {name: data.variable(name).column for name in formula.predictors}
        self._levels = {
            name: column.labels_of(occurring(study, domains, name))
            for name, column in columns.items()
            if not (column.is_numeric or column.is_boolean)
        }
        self.coding = Coding(
            formula.terms,
            formula.intercept,
            lambda: (self.chunk(data, *cells) for cells in member_rows(study, domains)),
        )

    def chunk(self, data: CompletedData, imputation: int, rows: Ints) -> Chunk:
        return self.recoded(chunk(self.formula.predictors, data, imputation, rows))

    def recoded(self, series: Chunk) -> Chunk:
        return {
            n: s.cat.set_categories(self._levels[n]) if n in self._levels else s
            for n, s in series.items()
        }

    def matrix(self, series: Chunk, size: int) -> Floats:
        if not self.formula.terms:
            return np.ones((size, 1))
        matrix = self.coding.matrix(series)
        if not np.isfinite(matrix).all():
            undefined = ~np.isfinite(matrix)
            raise SvymiError(
                f"{listing(np.array(self.coding.names)[undefined.any(axis=0)])} has no finite "
                f"value in {undefined.any(axis=1).sum():,} row(s). Change the term, or leave them "
                "out with where=."
            )
        return matrix


def regression(
    study: Study, formula: Formula, family: Any, offset: Offset, by: Names, where: str | None
) -> Request:
    domains = Domains.of(study.data, [*formula.columns, *offset.columns], by, where)
    predictors = Predictors(study, formula, domains)
    if isinstance(family, str) and family in CATEGORICAL_FAMILIES:
        if offset.columns:
            raise SvymiError(f"family={family!r} takes no offset or exposure.")
        return _categorical(study, formula, family, domains, predictors)
    return glm_request(study, formula, read_family(family), offset, domains, predictors)


def glm_request(
    study: Study,
    formula: Formula,
    family: families.Family,
    offset: Offset,
    domains: Domains,
    predictors: Predictors,
) -> Request:
    outcome = Outcome.of(formula.outcome, study, domains)
    response, lines = _response(outcome, family, study, domains)
    link = type(family.link)
    if offset.exposure and link is not families.links.Log:
        raise SvymiError("exposure= needs a log link, as family='poisson' has.")

    def arrays(data: CompletedData, imputation: int, rows: Ints) -> tuple[Floats, ...]:
        values = response(outcome.values(data, imputation, rows))
        matrix = predictors.matrix(predictors.chunk(data, imputation, rows), len(rows))
        return values, matrix, offset.values(data, imputation, rows)

    title = f"{type(family).__name__} regression, {link.__name__.lower()} link: {formula.text}"
    ratio_name = {families.links.Logit: "odds ratio", families.links.Log: "rate ratio"}.get(
        link, ""
    )
    account = Account(
        "glm", title, lines, model_terms=predictors.coding.terms, ratio_name=ratio_name
    )
    return Request(
        account, domains, predictors.coding.names, arrays, partial(glm, family=family), family
    )


def _response(
    outcome: Outcome, family: families.Family, study: Study, domains: Domains
) -> tuple[Callable[[Floats], Floats], tuple[tuple[str, str], ...]]:
    """From the outcome's values to the modelled numbers, and a line that names the event."""
    name, (lowest, highest) = outcome.name, possible_outcomes(family)
    if outcome.labels is None:

        def checked(values: Floats) -> Floats:
            if (impossible := (values < lowest) | (values > highest)).any():
                raise SvymiError(
                    f"{name!r} has values that a {type(family).__name__} model cannot have: "
                    f"{listing(np.unique(values[impossible]), 4)}. For a yes/no outcome, name the "
                    f"event, as in 'I({name} == 1) ~ ...'."
                )
            return values

        return checked, (("Outcome", f"{name} = 1"),) if highest == 1 else ()
    levels = (
        _outcome_levels(outcome, study, domains)
        if len(outcome.labels) > 2
        else np.arange(len(outcome.labels))
    )
    labels = [outcome.labels[int(level)] for level in levels]
    if len(labels) != 2:
        likely = next((x for x in labels if str(x).casefold() in EVENT_LABELS), labels[-1])
        raise SvymiError(
            f"The outcome {name!r} has the level(s) {listing(labels)}, and this model needs two. "
            f"Make non-answers missing, name the event as in I({name} == {likely!r}) ~ ..., or use "
            "family='multinomial' or 'ordinal'."
        )
    event = 0 if str(labels[0]).casefold() in EVENT_LABELS else 1
    line = "Outcome", f"{name} = {labels[event]} (against {labels[1 - event]})"
    return lambda values: (values == levels[event]).astype(float), (line,)


def _categorical(
    study: Study, formula: Formula, family: str, domains: Domains, predictors: Predictors
) -> Request:
    outcome = Outcome.of(formula.outcome, study, domains, as_category=True)
    levels = _outcome_levels(outcome, study, domains)
    labels = [(outcome.labels or [])[int(level)] for level in levels]
    names, terms = predictors.coding.names, predictors.coding.terms
    if (
        len(labels) < 2
        or (len(labels) - 1) * (len(names) if family == "multinomial" else 1) > MAX_COLUMNS
    ):
        raise SvymiError(
            f"The outcome {outcome.name!r} has {len(labels)} level(s) here. The model needs at "
            f"least two, and at most {MAX_COLUMNS:,} coefficients."
        )
    if family == "multinomial":
        estimator, first, line = multinomial, 0, f"each level of {outcome.name} against {labels[0]}"
        terms = {
            t: [p + k * len(names) for k in range(len(labels) - 1) for p in ps]
            for t, ps in terms.items()
        }
        names = [f"{label}: {name}" for label in labels[1:] for name in names]
    else:
        if not outcome.ordered or not formula.intercept:
            raise SvymiError(
                "An ordinal model needs the formula's intercept, and an order for "
                f"{listing(labels)}: "
                f"make {outcome.name!r} an ordered Categorical, or write "
                f'"C({outcome.name}, levels=[...]) ~ ...".'
            )
        estimator, first, line = (
            ordinal,
            1,
            f"a higher {outcome.name}: {' < '.join(map(str, labels))}",
        )
        terms = {t: [p - 1 for p in ps] for t, ps in terms.items() if t != "Intercept"}
        terms["thresholds"] = list(range(len(names) - 1, len(names) + len(labels) - 2))
        names = names[1:] + [f"{low}|{high}" for low, high in pairwise(labels)]

    def arrays(data: CompletedData, imputation: int, rows: Ints) -> tuple[Floats, ...]:
        matrix = predictors.matrix(predictors.chunk(data, imputation, rows), len(rows))
        return np.searchsorted(levels, outcome.values(data, imputation, rows)).astype(
            float
        ), matrix[:, first:]

    title = f"{family.capitalize()} logistic regression: {formula.text}"
    account = Account(
        f"{family} regression",
        title,
        (("Outcome", line),),
        model_terms=terms,
        ratio_name="odds ratio",
    )
    return Request(account, domains, names, arrays, partial(estimator, levels=len(labels)))


def _outcome_levels(outcome: Outcome, study: Study, domains: Domains) -> Floats:
    found = [pd.unique(outcome.values(study.data, *cells)) for cells in member_rows(study, domains)]
    return np.unique(np.concatenate(found))
