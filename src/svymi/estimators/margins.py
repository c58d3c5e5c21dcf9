"""Predictive margins (Graubard and Korn 1999)."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from svymi.arrays import Floats
from svymi.data.columns import Column
from svymi.data.completed import CompletedData
from svymi.data.expressions import Expression
from svymi.data.rows import AnalysedRows, CompletedRows
from svymi.design.contract import Estimate
from svymi.errors import SvymiError, listing
from svymi.estimators.contract import Estimator, Traits
from svymi.estimators.means import mean
from svymi.estimators.newton import SEPARATED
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
        return *self.model.arrays(rows), {
            name: rows[name] for name in self.model.formula.predictors
        }

    def estimate(
        self, response: Any, matrix: Floats, columns: dict[str, Column], weights: Floats
    ) -> Estimate:
        fit, shares = self.model.fit(response, matrix, weights), weights / weights.sum()
        if fit is None:
            return Estimate.absent((len(weights), len(self.terms)), self.model.not_converged)
        predicted = [
            self.model.predict(response, scenario, fit.coefficients, shares)
            for scenario in self._scenarios(matrix, columns)
        ]
        average = mean(np.vstack([means.T for means, _ in predicted]).T, weights)
        gradients = np.vstack([gradient for _, gradient in predicted])
        # Where a group has no events, its margin stops moving, and would get an SE of zero.
        steepest = np.abs(gradients).max(axis=1)
        stuck = np.flatnonzero(steepest < 1e-7 * steepest.max()).tolist()
        notes = dict.fromkeys(stuck, SEPARATED) | fit.notes(gradients)
        values, influence = average.values, fit.influence(gradients)
        values[list(notes)] = np.nan
        influence += average.influence
        if np.count_nonzero(weights) <= matrix.shape[1]:
            influence[:] = np.nan
        return replace(average, influence=influence, notes=notes, replicate=None)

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
    return replace(
        column, values=np.full(size, float(code)), integer=column.integer and code == int(code)
    )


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
    if not np.allclose(
        model.coding.matrix(last, 2),
        model.coding.matrix(rows, len(rows.positions))[-1],
        1e-9,
        1e-12,
    ):
        raise SvymiError(
            "A term of the formula depends on other rows. Write center(x), scale(x) or qcut(x, 4), "
            "which keep their constants."
        )


def _values(name: str, at: Any, rows: AnalysedRows) -> list[Any]:
    is_number = rows.data.variable(name).column.is_numeric
    wanted = (
        None
        if at is None
        else list(dict.fromkeys(np.asarray([at] if np.isscalar(at) else at, dtype=object).tolist()))
    )
    if wanted and is_number and np.array(wanted).dtype.kind in "if":
        return np.array(wanted).tolist()
    if (
        is_number
        and (count := len(rows.data.table_levels(name))) > MOST_VALUES_UNASKED
        and at is None
    ):
        raise SvymiError(f"{name!r} has {count:,} different values. Choose some with at=[...].")
    found = (
        []
        if is_number and at is not None
        else occurring(Expression.of_column(name), rows, True).labels or []
    )
    if wanted is not None and not (wanted and set(wanted) <= set(found)):
        raise SvymiError(
            f"at={at!r} must list values of {name!r}"
            + f", such as {listing(found, 4)}" * bool(found)
            + "."
        )
    return wanted or found
