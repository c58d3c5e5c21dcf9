"""Requests for predictive margins."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from svymi.analysis.domains import Domains
from svymi.analysis.outcomes import member_rows, occurring
from svymi.analysis.regression import CATEGORICAL_FAMILIES, Offset, Predictors, glm_request
from svymi.analysis.request import Request
from svymi.analysis.study import Study
from svymi.arrays import Floats, Ints
from svymi.data.coding import Chunk, formula_series
from svymi.data.columns import Column
from svymi.data.completed import CompletedData
from svymi.data.formulas import Formula
from svymi.data.frames import Names
from svymi.errors import SvymiError, listing
from svymi.estimation.glm import read_family
from svymi.estimation.margins import margins
from svymi.reporting.summary import Account

MOST_VALUES_UNASKED = 20


def predictive_margins(
    study: Study, formula: Formula, over: str, at: Any, family: Any, by: Names, where: str | None
) -> Request:
    _require_settable(study.data, formula, over)
    if isinstance(family, str) and family in CATEGORICAL_FAMILIES:
        raise SvymiError(
            f"margins cannot use family={family!r}. Model one level against the rest, with "
            "'binomial'."
        )
    domains = Domains.of(study.data, formula.columns, by, where)
    predictors = Predictors(study, formula, domains)
    _require_row_by_row(
        predictors, predictors.chunk(study.data, *next(iter(member_rows(study, domains))))
    )
    model = glm_request(study, formula, read_family(family), Offset(), domains, predictors)
    column = study.data.variable(over).column
    codes = _settings(column, occurring(study, domains, over), at)
    column = replace(column, integer=column.integer and bool((codes == codes.round()).all()))

    def arrays(data: CompletedData, imputation: int, rows: Ints) -> tuple[Floats, ...]:
        series = predictors.chunk(data, imputation, rows)
        settings = (
            predictors.recoded({over: formula_series(column, np.full(len(rows), code))})
            for code in codes
        )
        scenarios = [predictors.matrix({**series, **setting}, len(rows)) for setting in settings]
        return (*model.arrays(data, imputation, rows), np.stack(scenarios, axis=1))

    title = f"Predictive margins over {over}: {formula.text}"
    account = Account("margins", title, model.account.lines)
    estimator = partial(margins, family=model.family)
    return Request(account, domains, column.labels_of(codes), arrays, estimator)


def _require_settable(data: CompletedData, formula: Formula, over: str) -> None:
    if over not in formula.predictors:
        raise SvymiError(
            f"{over!r} must be one of the formula's predictors: {listing(formula.predictors)}."
        )
    own = data.sources([over])
    if tied := [name for name in formula.predictors if name != over and data.sources([name]) & own]:
        raise SvymiError(
            f"{listing(tied)} would have to change with {over!r}. Write the term in the formula "
            f"instead, as in I({over}**2)."
        )


def _require_row_by_row(predictors: Predictors, series: Chunk) -> None:
    """A term such as x - x.mean() would be the same whatever x is set to."""
    size = len(next(iter(series.values())))
    whole = predictors.matrix(series, size)
    last = {name: pd.Series(values.array[[-1, -1]]) for name, values in series.items()}
    if not np.allclose(predictors.matrix(last, 2), whole[-1], rtol=1e-9, atol=1e-12):
        raise SvymiError(
            "A term of the formula depends on other rows, as x - x.mean() does. Write center(x) "
            "or standardize(x), which keep their constants."
        )


def _settings(column: Column, occurring: Floats, at: Any) -> Floats:
    """The values, or the levels' codes, that everyone is given in turn."""
    if at is None:
        if column.is_numeric and len(occurring) > MOST_VALUES_UNASKED:
            raise SvymiError(
                f"{column.name!r} has {len(occurring):,} different values. Choose some with "
                "at=[...]."
            )
        return occurring
    wanted, found = (
        list(dict.fromkeys([at] if np.isscalar(at) else at)),
        column.labels_of(occurring),
    )
    if wanted and column.is_numeric and np.array(wanted).dtype.kind in "if":
        return np.array(wanted, dtype=float)
    if not wanted or any(value not in found for value in wanted):
        raise SvymiError(
            f"at={at!r} must list values of {column.name!r}, such as {listing(found, 4)}."
        )
    return occurring[[found.index(value) for value in wanted]]
