"""Turning a formula's terms into model matrices, with one coding for every imputation."""

import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import patsy

from svymi.arrays import Floats, Mask
from svymi.data.columns import Column
from svymi.data.formulas import FUNCTIONS, Factor, alias
from svymi.data.logic import Evaluator
from svymi.errors import SvymiError, listing

Chunk: TypeAlias = Mapping[str, pd.Series]
MAX_COLUMNS = 1000


def formula_series(column: Column, values: Floats) -> pd.Series:
    """Values with none missing, in a dtype that patsy reads quickly and labels well."""
    if column.integer:
        return pd.Series(values.astype(int))
    series = column.as_series(values)
    return series.astype(bool) if column.is_boolean else series


class Coding:
    """Levels, reference levels, centres and knots, learnt once from all the `chunks`."""

    def __init__(
        self,
        terms: Sequence[Sequence[Factor]],
        intercept: bool,
        chunks: Callable[[], Iterable[Chunk]],
    ) -> None:
        patsy_terms = [patsy.Term([_AliasedFactor(factor) for factor in term]) for term in terms]
        factors = [factor for term in terms for factor in term]
        _check_comparisons(factors, next(iter(chunks())))
        with _patsy_errors():
            (self._info,) = patsy.design_matrix_builders(
                [[patsy.INTERCEPT] * intercept + patsy_terms],
                lambda: map(_aliased, chunks()),
                patsy.EvalEnvironment([_namespace(factors)]),
                NA_action=_KeepRows(),
            )
        for factor, info in self._info.factor_infos.items():
            _check_reference(factor.name(), info.categories or ())
        self.names: list[str] = self._info.column_names
        if len(self.names) > MAX_COLUMNS:
            raise SvymiError(
                f"The formula makes {len(self.names):,} columns, and the limit is {MAX_COLUMNS:,}. "
                "Check for an identifier or a continuous variable used as a category."
            )

    @property
    def terms(self) -> dict[str, list[int]]:
        """The columns of each term."""
        positions = range(len(self.names))
        return {name: list(positions[part]) for name, part in self._info.term_name_slices.items()}

    def matrix(self, chunk: Chunk) -> Floats:
        """The model matrix. It is not finite where a transform fails, as log(0) does."""
        with _patsy_errors():
            (matrix,) = patsy.build_design_matrices(
                [self._info], _aliased(chunk), NA_action=_KeepRows()
            )
        return np.asarray(matrix)


class FactorCoding(Coding):
    """One factor's columns beside an intercept, quick enough to compute in every sweep."""

    def __init__(self, factor: Factor, chunk: Chunk) -> None:
        super().__init__([[factor]], True, lambda: [chunk])
        (self._factor_info,) = self._info.factor_infos.values()
        calls_methods = factor.borrowed or any(
            f"{alias(name)}." in factor.code for name in factor.columns
        )
        floats = all(series.dtype.kind in "if" for series in chunk.values())
        self.takes_arrays = self._factor_info.type == "numerical" and floats and not calls_methods

    def from_arrays(self, values: Mapping[str, Floats]) -> Floats:
        """The factor's columns without pandas or patsy's checks, where `takes_arrays`."""
        with np.errstate(all="ignore"):
            result = self._factor_info.factor.eval(self._factor_info.state, _aliased(values))
        return np.asarray(result, dtype=float).reshape(-1, len(self.names) - 1)


def evaluate_factor(factor: Factor, chunk: Chunk) -> Any:
    """The factor's value, before patsy codes it. `C(...)` gives a Categorical."""
    _check_comparisons([factor], chunk)
    environment = patsy.EvalEnvironment([_namespace([factor])])
    try:
        with np.errstate(all="ignore"):
            value = environment.eval(factor.code, inner_namespace=_aliased(chunk))
    except Exception as error:
        raise SvymiError(f"Cannot evaluate {factor.label!r}: {error}") from error
    if factor.code.startswith("C(") and hasattr(value, "contrast"):
        ordered = value.levels is not None or None
        return pd.Categorical(value.data, categories=value.levels, ordered=ordered)
    return value


class _AliasedFactor(patsy.EvalFactor):
    def __init__(self, factor: Factor) -> None:
        super().__init__(factor.code)
        self._label = factor.label

    def name(self) -> str:
        return self._label


class _KeepRows(patsy.NAAction):
    """patsy would drop incomplete rows. None reaches it, and the search for them is slow."""

    def __init__(self) -> None:
        super().__init__(NA_types=[])

    def is_numerical_NA(self, values: Floats) -> Mask:
        return np.zeros(len(values), dtype=bool)

    def handle_NA(self, values: list[Any], is_NAs: Any, origins: Any) -> list[Any]:
        return values


def _check_comparisons(factors: Iterable[Factor], chunk: Chunk) -> None:
    """A misspelt label would match no row, without a word."""
    for factor in factors:
        for name, value in factor.compared:
            Evaluator(factor.label, {}).matches(chunk[name].head(1).rename(name), value, True)


def _check_reference(label: str, levels: Sequence[Any]) -> None:
    """patsy takes a number that is no level for a position, which among codes is never meant."""
    reference = re.search(r"Treatment\((?:reference ?= ?)?(\d+)\)", label)
    if (
        reference
        and int(reference[1]) not in levels
        and not any(isinstance(x, str) for x in levels)
    ):
        raise SvymiError(
            f"The reference of {label} is not among its levels in these rows: {listing(levels)}."
        )


def _aliased(chunk: Mapping[str, Any]) -> dict[str, Any]:
    return {alias(name): series for name, series in chunk.items()}


def _namespace(factors: Iterable[Factor]) -> dict[str, Any]:
    return FUNCTIONS | {name: value for f in factors for name, value in f.borrowed.items()}


@contextmanager
def _patsy_errors() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            yield
    except patsy.PatsyError as error:
        raise SvymiError(f"Cannot build the formula's terms: {error.message}") from error
