"""Predictive margins (Graubard and Korn 1999)."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from svymi.arrays import Floats, blocks_of_cells
from svymi.data.columns import Column
from svymi.data.completed import CompletedData
from svymi.data.expressions import Expression
from svymi.data.rows import AnalysedRows, CompletedRows
from svymi.design.contract import Estimate
from svymi.errors import SvymiError, listing
from svymi.estimators.contract import Estimator, Traits
from svymi.estimators.newton import SEPARATED, notes_at
from svymi.estimators.outcomes import MAX_LEVELS, occurring
from svymi.estimators.regression import NO_SPREAD

MOST_VALUES_UNASKED = 20


@dataclass(frozen=True, eq=False)
class Margins(Estimator):
    """The weighted mean prediction, had everyone each combination of the values of `over`.

    The influence values count the sampling error of the coefficients and of the covariates.

    Attributes:
        model: A regression that can `predict`.
        over: For each column that is set, its values; None until bound, for all that occur.
    """

    model: Any
    over: Mapping[str, Sequence[Any] | None]

    @property
    def columns(self) -> tuple[str, ...]:
        return self.model.columns

    @property
    def settings(self) -> list[tuple[Any, ...]]:
        return list(product(*(values or () for values in self.over.values())))

    @property
    def terms(self) -> list[Any]:
        levels = [(level,) for level in getattr(self.model, "levels", ())] or [()]
        labels = [setting + level for setting in self.settings for level in levels]
        return [label if len(label) > 1 else label[0] for label in labels]

    @property
    def traits(self) -> Traits:
        model = self.model.traits
        return Traits(
            f"Predictive margins over {', '.join(self.over)}: {self.model.formula.text}",
            zero_variance_note=NO_SPREAD,
            shown=model.shown,
            outcome=model.outcome,
            model=model.model,
            scope=() if hasattr(self.model, "levels") else model.scope,
        )

    @property
    def declared(self) -> Traits:
        return self.model.declared

    def bind(self, rows: AnalysedRows) -> Estimator:
        for name in self.over:
            _require_settable(rows.data, self.model.formula.predictors, name)
        model = self.model.bind(rows)
        _require_row_by_row(model, next(rows.each(())))
        bound = Margins(model, {name: _values(name, at, rows) for name, at in self.over.items()})
        if len(bound.terms) > MAX_LEVELS:
            raise SvymiError(
                f"These are {len(bound.terms):,} margins, and the limit is {MAX_LEVELS}."
            )
        return bound

    def arrays(self, rows: CompletedRows) -> tuple[Any, ...]:
        predictors = {name: rows[name] for name in self.model.formula.predictors}
        return *self.model.arrays(rows), predictors

    def estimate(
        self, response: Any, matrix: Floats, columns: dict[str, Column], weights: Floats
    ) -> Estimate:
        fit = self.model.fit(response, matrix, weights)
        if fit is None:
            return Estimate.absent((len(weights), len(self.terms)), self.model.not_converged)
        shares = weights / fit.population
        # A row for each margin: first everyone's prediction, then their influence values.
        by_margin = np.empty((len(self.terms), len(weights)))
        by_setting = np.split(by_margin, len(self.settings))
        slopes = []
        for own, scenario in zip(by_setting, self._scenarios(matrix, columns), strict=True):
            means, slope = self.model.predict(response, scenario, fit.coefficients, shares)
            own[:] = means.T
            slopes.append(slope)
        values, gradients = by_margin @ shares, np.vstack(slopes)
        of_coefficients = fit.influence(np.eye(gradients.shape[1]))
        for rows in blocks_of_cells(len(weights), len(values)):
            of_covariates = (by_margin[:, rows] - values[:, None]) / fit.population
            by_margin[:, rows] = of_covariates + gradients @ of_coefficients[rows].T
        influence = by_margin.T
        if np.count_nonzero(weights) <= matrix.shape[1]:
            influence[:] = np.nan

        # Where a group has no events, its margin stops moving, and would get an SE of zero.
        steepest = np.abs(gradients).max(axis=1)
        notes = notes_at(steepest < 1e-7 * steepest.max(), SEPARATED) | fit.notes(gradients)
        values[list(notes)] = np.nan
        replicate = fit.replicate and partial(
            self._replicate, fit.replicate, response, matrix, columns
        )
        return Estimate(values, influence, notes, replicate=replicate)

    def _replicate(
        self,
        refit: Callable[[Floats], Floats],
        response: Any,
        matrix: Floats,
        columns: dict[str, Column],
        weight_sets: Floats,
    ) -> Floats:
        """The margins under each column of weights, of a model that can `refit` to them all."""
        coefficients = refit(weight_sets)
        solved = np.flatnonzero(~np.isnan(coefficients).any(axis=1))
        shares = weight_sets.T[solved]
        shares /= shares.sum(axis=1, keepdims=True)
        margins = np.full((len(coefficients), len(self.settings)), np.nan)
        for setting, scenario in enumerate(self._scenarios(matrix, columns)):
            margins[solved, setting] = self.model.average_predictions(
                response, scenario, coefficients[solved], shares
            )
        return margins

    def _scenarios(self, matrix: Floats, columns: dict[str, Column]) -> Iterator[Floats]:
        """The model matrix under each setting. It is one array, overwritten each time."""
        scenario = matrix.copy("F")
        for setting in self.settings:
            changed = {
                name: _everyone(columns[name], value, len(matrix))
                for name, value in zip(self.over, setting, strict=True)
            }
            self.model.coding.overwrite(scenario, ChainMap(changed, columns), list(changed))
            yield scenario


def _everyone(column: Column, value: Any, size: int) -> Column:
    code = value if column.is_numeric else column.labels.index(value)
    whole = column.integer and code == int(code)
    return replace(column, values=np.full(size, float(code)), integer=whole)


def _require_settable(data: CompletedData, predictors: Sequence[str], over: str) -> None:
    if over not in predictors:
        raise SvymiError(
            f"{over!r} must be one of the formula's predictors: {listing(predictors)}."
        )
    own = data.sources([over])
    if tied := [name for name in predictors if name != over and data.sources([name]) & own]:
        raise SvymiError(
            f"{listing(tied)} would have to change with {over!r}. Write the term in the formula "
            f"instead, as in I({over}**2)."
        )


def _require_row_by_row(model: Any, rows: CompletedRows) -> None:
    """A term such as a rank would be the same whatever x is set to."""
    last = replace(rows, positions=rows.positions[[-1, -1]])
    alone = model.coding.matrix(last, 2)
    among_all = model.coding.matrix(rows, len(rows.positions))[-1]
    if not np.allclose(alone, among_all, rtol=1e-9, atol=1e-12):
        raise SvymiError(
            "A term of the formula depends on other rows. Write center(x), scale(x) or qcut(x, 4), "
            "which keep their constants."
        )


def _values(name: str, at: Any, rows: AnalysedRows) -> list[Any]:
    """The values to set a column to: those asked for, or else all that occur."""
    is_number = rows.data.variable(name).column.is_numeric
    if at is None:
        if is_number and (count := len(rows.data.table_levels(name))) > MOST_VALUES_UNASKED:
            raise SvymiError(f"{name!r} has {count:,} different values. Choose some with at=[...].")
        return _occurring(name, rows)
    given = np.asarray([at] if np.isscalar(at) else at, dtype=object).tolist()
    wanted = list(dict.fromkeys(given))
    if is_number:
        numbers = np.array(wanted)
        if wanted and numbers.dtype.kind in "if":
            return numbers.tolist()
        raise SvymiError(f"at={at!r} must list values of {name!r}.")
    levels = _occurring(name, rows)
    if wanted and set(wanted) <= set(levels):
        return wanted
    raise SvymiError(f"at={at!r} must list values of {name!r}, such as {listing(levels, 4)}.")


def _occurring(name: str, rows: AnalysedRows) -> list[Any]:
    return occurring(Expression.of_column(name), rows, as_category=True).labels or []
