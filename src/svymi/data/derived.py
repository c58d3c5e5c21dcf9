"""Derived variables: columns computed in each imputation, by an expression or by a function."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from svymi.arrays import Floats
from svymi.data.columns import Column, read_column
from svymi.data.comparison import varying_cells
from svymi.data.completed import CompletedData, Variable
from svymi.data.expressions import Expression
from svymi.data.external import stack
from svymi.data.rows import AnalysedRows, end_to_end
from svymi.errors import SvymiError, listing


@dataclass(frozen=True, eq=False)
class FrameFunction:
    """A function of the completed frame, and the columns that its result depends on.

    A loaded survey has the values and no `function`. `frame` gives the columns' dtypes.
    """

    text: str
    columns: tuple[str, ...]
    function: Callable[[pd.DataFrame], Any] | None = None
    uses_callers_code = may_look_across_rows = True

    def constants_beside(self, column: str) -> set[Any]:
        return set()

    def __call__(self, frame: pd.DataFrame) -> pd.Series:
        if self.function is None:
            raise SvymiError(
                f"{self.text} came from a function of yours, and a saved survey keeps only its "
                "values, so it cannot be computed for new imputations.",
                "Assign it again under the same name, with the same function.",
            )
        return _one_value_a_row(self.function(frame), frame, self.text)


Derivation: TypeAlias = Expression | FrameFunction


def assign(data: CompletedData, weights: Floats, name: str, how: Any) -> CompletedData:
    """Add a column, from the text of an expression or from a function of the completed frame."""
    lost = _is_lost(data.derivations.get(name))
    if name in data.frame and not lost:
        raise SvymiError(f"There is already a column {name!r}. Give the new one another name.")
    if not callable(how):
        derivation: Derivation = AnalysedRows.counted(data, weights).learn(
            Expression.parse(how, data.names)
        )
    else:
        frame = data.completed(0).drop(columns=name, errors="ignore")
        probe = FrameFunction(repr(name), (), how)
        derivation = replace(
            probe, columns=tuple(_inputs(probe, frame, probe(frame.copy()), list(frame)))
        )
    if lost:
        return derive_all(data.underived(), {**data.derivations, name: derivation}, data)
    return derive(data, name, derivation)


def uncomputable(derivations: Mapping[str, Derivation], changed: Collection[str]) -> list[str]:
    """The derived columns that cannot follow a change in some others, for want of a function."""
    affected, found = set(changed), list[str]()
    for name, derivation in derivations.items():
        if not affected.isdisjoint(derivation.columns):
            affected.add(name)
            if _is_lost(derivation) or any(source in found for source in derivation.columns):
                found.append(name)
    return found


def _is_lost(derivation: Derivation | None) -> bool:
    return isinstance(derivation, FrameFunction) and derivation.function is None


def derive_all(
    data: CompletedData, derivations: Mapping[str, Derivation], before: CompletedData | None = None
) -> CompletedData:
    """Add derived columns again. Those whose sources are as they were `before` are copied."""
    for name, derivation in derivations.items():
        same = (
            before is not None
            and before.m == data.m
            and before.derivations[name] is derivation
            and all(data.stored.get(n) is before.stored.get(n) for n in derivation.columns)
        )
        if before is not None and same:
            data = data.with_variable(before.stored[name], before.frame[name], derivation)
        else:
            data = derive(data, name, derivation)
    return data


def derive(data: CompletedData, name: str, derivation: Derivation) -> CompletedData:
    inputs = [data.stored[source] for source in derivation.columns if source in data.stored]
    imputed = data.imputed_rows(inputs)
    if derivation.may_look_across_rows:
        versions = [each.rename(name) for each in _versions(data, derivation)]
        _require_same_intervals(versions)
        series, variable = stack(versions, imputed | varying_cells(versions), data.counted)
    else:
        assert isinstance(derivation, Expression)
        series, variable = _row_by_row(data, name, derivation, np.flatnonzero(imputed))
    sources = frozenset().union(
        *(data.stored[n].sources if n in data.stored else {n} for n in derivation.columns)
    )
    variable = replace(variable, sources=sources, skips=_only_skips_empty(data, variable, inputs))
    return data.with_variable(variable, series, derivation)


def _versions(data: CompletedData, derivation: Derivation) -> Iterator[pd.Series]:
    """The column in each data set, from all its rows at once."""
    for imputation in range(data.m):
        if isinstance(derivation, FrameFunction):
            yield derivation(data.completed(imputation))
        else:
            columns = {name: data.column(name, imputation) for name in derivation.columns}
            yield _as_series(derivation.evaluate(columns))


def _require_same_intervals(versions: Sequence[pd.Series]) -> None:
    """pandas names groups by their edges, which may move from one imputation to the next."""
    levels = [getattr(each.dtype, "categories", None) for each in versions]
    if isinstance(levels[0], pd.IntervalIndex) and not all(map(levels[0].equals, levels)):
        raise SvymiError(
            f"The groups of {versions[0].name!r} have other edges in each imputation.",
            'Write the expression "qcut(x, 4)", or give pandas fixed edges or labels=.',
        )


def _row_by_row(
    data: CompletedData, name: str, expression: Expression, rows: Any
) -> tuple[pd.Series, Variable]:
    """One pass over the frame and the imputed rows of every data set gives one set of levels."""
    stacked = {
        source: end_to_end(
            [data.column(source, 0), *(data.column(source, i).take(rows) for i in range(data.m))]
        )
        for source in expression.columns
    }
    result, size = _as_series(expression.evaluate(stacked)).rename(name), len(data.frame)
    column = read_column(
        result, np.concatenate([data.counted, np.tile(data.counted[rows], data.m)])
    )
    draws = column.values[size:].reshape(data.m, len(rows))
    first = column.with_values(column.values[:size].copy())
    return result.iloc[:size].copy(), Variable(first, rows, draws, frozenset())


def _as_series(column: Column) -> pd.Series:
    if column.values.ndim > 1:
        raise SvymiError(f"{column.name!r} gives several columns, so it belongs in a formula.")
    return column.as_series(column.values)


def _only_skips_empty(data: CompletedData, derived: Variable, inputs: Sequence[Variable]) -> bool:
    """Only a skipped question may empty the result; cut() out of range or log(-1) may not."""
    skipping = [variable for variable in inputs if variable.skips]
    return bool(skipping) and not any(
        (
            np.isnan(derived.values(i))
            & data.counted
            & ~np.isnan(sum(v.values(i) for v in skipping))
        ).any()
        for i in range(data.m)
    )


def _inputs(
    function: FrameFunction, frame: pd.DataFrame, result: pd.Series, names: list[str]
) -> Iterator[str]:
    """The columns that change the result when their rows are shuffled, found by halving."""
    rng = np.random.default_rng(0)
    shuffled = frame.assign(**{n: frame[n].array.take(rng.permutation(len(frame))) for n in names})
    try:
        if not varying_cells([result, function(shuffled)]).any():
            return
    except Exception:  # Whatever the function raises, it looked at one of these columns.
        pass
    if len(names) == 1:
        yield names[0]
        return
    for half in (names[: len(names) // 2], names[len(names) // 2 :]):
        yield from _inputs(function, frame, result, half)


def _one_value_a_row(result: Any, frame: pd.DataFrame, name: str) -> pd.Series:
    if isinstance(result, pd.Series) and not result.index.equals(frame.index):
        if not (
            frame.index.is_unique and result.index.sort_values().equals(frame.index.sort_values())
        ):
            raise SvymiError(f"The function for {name} must keep the frame's index.")
        result = result.reindex(frame.index)
    if np.shape(result) != (len(frame),):
        raise SvymiError(
            f"The function for {name} must return one value for each of the {len(frame):,} rows; "
            f"got the shape {listing([np.shape(result)])}."
        )
    return pd.Series(getattr(result, "array", result))
