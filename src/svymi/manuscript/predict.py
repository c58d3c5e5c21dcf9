"""A regression's predictions for new rows, with intervals from the scale of its link."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from svymi.arrays import Floats
from svymi.data.columns import Column, read_column
from svymi.data.completed import CompletedData
from svymi.data.expressions import Expression
from svymi.data.frames import require_columns
from svymi.errors import SvymiError, listing
from svymi.manuscript.model import FittedModel
from svymi.pooling.intervals import Interval

# The step of a numerical derivative, in standard errors.
STEP = 1e-4
COLUMNS = ["estimate", "se", "df", "ci_low", "ci_high"]


def predict(model: FittedModel, frame: pd.DataFrame, alpha: float) -> pd.DataFrame:
    regression = model.regression
    if np.isnan(model.result.estimates.pooled.variance).any():
        raise SvymiError(
            "The model has a coefficient with no estimate, so it cannot predict.", "See its notes."
        )
    data = model.fitted.sample.data
    columns = {name: _as_in_the_survey(data, frame, name) for name in regression.predictors}
    known = np.ones(len(frame), dtype=bool)
    for column in columns.values():
        known &= ~np.isnan(column.values)
    levels = getattr(regression, "levels", [None])
    numbers = np.full((len(frame) * len(levels), len(COLUMNS)), np.nan)
    if known.any():
        complete = {name: column.take(known) for name, column in columns.items()}
        numbers[known.repeat(len(levels))] = _predictions(model, complete, int(known.sum()), alpha)
    table = pd.DataFrame(numbers, frame.index.repeat(len(levels)), COLUMNS)
    if len(levels) == 1:
        return table
    return table.set_index(pd.Index(levels * len(frame), name="level"), append=True)


def _predictions(
    model: FittedModel, columns: Mapping[str, Column], size: int, alpha: float
) -> Floats:
    regression = model.regression
    for factor in model.factors:
        if factor.labels is not None and np.isnan(factor.values(columns)).any():
            raise SvymiError(
                f"{factor.name!r} has a level that the model did not see; it saw "
                f"{listing(factor.labels)}."
            )
    matrix = regression.coding.matrix(columns, size)
    linear = model.result.estimates.pooled.linearise(
        lambda coefficients: regression.linear_predictions(columns, matrix, coefficients).ravel()
    )
    back = regression.inverse_link
    # A link may fall, as the inverse does, and so swap the limits.
    low, high = np.sort(back(np.array(Interval().limits(linear, pd.DataFrame(), alpha))), axis=0)
    step = STEP * linear.se
    se = np.abs(back(linear.estimate + step) - back(linear.estimate - step)) / (2 * STEP)
    return np.column_stack([back(linear.estimate), se, linear.df, low, high])


def _as_in_the_survey(data: CompletedData, frame: pd.DataFrame, name: str) -> Column:
    """A column of the frame with the survey's levels, or a derived one from its sources."""
    derivation = data.derivations.get(name)
    if name not in frame and isinstance(derivation, Expression):
        sources = {source: _as_in_the_survey(data, frame, source) for source in derivation.columns}
        return derivation.evaluate(sources, may_match_nothing=True)
    require_columns([name], frame.columns)
    given, own = read_column(frame[name]), data.variable(name).column
    present = np.unique(given.values[~np.isnan(given.values)])
    if own.is_numeric:
        if len(present) and not (given.is_numeric or given.is_boolean):
            raise SvymiError(
                f"{name!r} is a number in the model, but the frame has {listing(given.labels)}."
            )
        return given if given.is_numeric else own.with_values(given.values)
    labels, places = given.labels_of(present), {label: k for k, label in enumerate(own.labels)}
    if unknown := [label for label in labels if label not in places]:
        raise SvymiError(
            f"{name!r} has {listing(unknown)}, which the model did not see; it saw "
            f"{listing(own.labels)}."
        )
    codes = np.array([*(places[label] for label in labels), np.nan], dtype=float)
    return replace(own, values=codes[np.searchsorted(present, given.values)])
