"""Turning a formula's terms into model matrices, with one coding for every imputation."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import patsy
import patsy.builtins

from svymi.arrays import Floats
from svymi.data.columns import Column
from svymi.data.expressions import Expression
from svymi.data.formulas import Formula
from svymi.data.functions import categories
from svymi.data.rows import AnalysedRows
from svymi.errors import SvymiError, listing

MAX_COLUMNS = 1000


@dataclass(frozen=True, eq=False)
class Factor:
    """An expression whose levels, knots and centres are fixed.

    Attributes:
        labels: The levels of a category; None for numbers.
        listed: The levels are the caller's or False and True, and stay even where no row has them.
        spans_intercept: Its columns add up to 1, as some splines' do, so that like a category it
            gives up one of them to the intercept.
    """

    expression: Expression
    labels: list[Any] | None = None
    ordered: bool = False
    listed: bool = False
    contrast: Any = None
    width: int = 1
    spans_intercept: bool = False

    @classmethod
    def learn(
        cls, expression: Expression, rows: AnalysedRows, as_category: bool = False
    ) -> "Factor":
        expression = rows.learn(expression)
        first = expression.evaluate(
            next(rows.each(expression.columns), rows.none), may_match_nothing=True
        )
        if first.is_numeric and not as_category:
            if first.values.ndim == 1:
                return cls(expression)
            sums = first.values.sum(axis=1)
            spans = first.values.shape[1] > 1 and np.allclose(sums[~np.isnan(sums)], 1)
            return cls(expression, width=first.values.shape[1], spans_intercept=spans)
        contrast, listed = getattr(first, "contrast", None), getattr(first, "listed", False)
        ordered = first.ordered or first.is_numeric or first.is_boolean
        factor = cls(expression, first.labels, ordered, listed or first.is_boolean, contrast)
        return factor.within(rows)

    @property
    def name(self) -> str:
        expression = self.expression
        return (
            expression.columns[0]
            if expression.is_column or expression.is_category
            else expression.text
        )

    def within(self, rows: AnalysedRows) -> "Factor":
        """The factor with the levels that occur in some rows."""
        if self.labels is None or self.listed:
            return self
        order: dict[Any, None] = {}
        present = set()
        for columns in rows.each(self.expression.columns):
            column = categories(self.expression.evaluate(columns, may_match_nothing=True))
            counts = np.bincount(column.codes + 1, minlength=len(column.labels) + 1)[1:]
            present |= {label for label, count in zip(column.labels, counts, strict=True) if count}
            if not order:
                order = dict.fromkeys(column.labels)
            elif not order.keys() >= set(column.labels):
                # Levels that come to light in a later imputation have no place but by their value.
                order = dict.fromkeys(sorted({*order, *column.labels}))
        labels = [label for label in order if label in present]
        return self if labels == self.labels else replace(self, labels=labels)

    def values(self, columns: Mapping[str, Column]) -> Floats:
        """Numbers, or positions among `labels`; NaN where there is no value."""
        column = self.expression.evaluate(columns, may_match_nothing=True)
        if self.labels is None:
            return column.values
        column = categories(column)
        if column.labels == self.labels:
            return column.values
        places = {label: place for place, label in enumerate(self.labels)}
        return column.recode([places.get(label, np.nan) for label in column.labels])


@dataclass(frozen=True, eq=False)
class Coefficient:
    """One column of a model matrix. `parts` says which level or column of each factor it is."""

    name: str
    term: str
    parts: tuple[tuple[Factor, str], ...]


@dataclass(frozen=True, eq=False)
class _Product:
    """Consecutive columns: every product of some factors' columns, each through its contrasts."""

    factors: tuple[Factor, ...]
    contrasts: tuple[Floats | None, ...]
    span: slice


class Coding:
    """patsy decides which columns a formula has and names them. They are computed here, faster."""

    def __init__(self, formula: Formula, factors: Mapping[str, Factor]) -> None:
        self.formula, self.factors = formula, factors
        for term in formula.terms:
            # patsy would run out of memory before it told how many columns there are.
            levels = [len(factors[f.text].labels or ()) for f in term]
            _require_few(math.prod(max(count - 1, 1) for count in levels))
        info = _design_info(formula, factors)
        _require_few(len(info.column_names))
        self.names: list[str] = info.column_names
        self.coefficients: list[Coefficient] = []
        self._products: list[_Product] = []
        for term, subterms in info.term_codings.items():
            for subterm in subterms:
                self._add(term.name(), subterm)

    @classmethod
    def learn(cls, formula: Formula, rows: AnalysedRows) -> "Coding":
        return cls(formula, {f.text: Factor.learn(f, rows) for f in formula.factors})

    def within(self, rows: AnalysedRows) -> "Coding":
        """The same knots and centres, with the levels that occur in some rows."""
        factors = {text: factor.within(rows) for text, factor in self.factors.items()}
        return self if factors == self.factors else Coding(self.formula, factors)

    @property
    def terms(self) -> dict[str, list[int]]:
        """The columns of each term."""
        terms: dict[str, list[int]] = {}
        for place, coefficient in enumerate(self.coefficients):
            terms.setdefault(coefficient.term, []).append(place)
        return terms

    def matrix(self, columns: Mapping[str, Column], size: int) -> Floats:
        """The model matrix of `size` rows."""
        matrix = np.empty((len(self.names), size)).T
        self.overwrite(matrix, columns, self.formula.predictors, with_intercept=True)
        return matrix

    def overwrite(
        self,
        matrix: Floats,
        columns: Mapping[str, Column],
        changed: Sequence[str],
        with_intercept: bool = False,
    ) -> None:
        """Compute again those columns of a model matrix that use some changed variables."""
        values: dict[Factor, Floats] = {}
        for part in self._products:
            if not part.factors and with_intercept:
                matrix[:, part.span] = 1
            elif any(name in changed for f in part.factors for name in f.expression.columns):
                values |= {f: _finite(f, columns) for f in part.factors if f not in values}
                coded = map(_coded, part.factors, part.contrasts, map(values.get, part.factors))
                matrix.T[part.span] = reduce(_products, coded)

    def _add(self, term: str, subterm: Any) -> None:
        factors = tuple(self.factors[factor.name()] for factor in subterm.factors)
        contrasts = [subterm.contrast_matrices.get(factor) for factor in subterm.factors]
        start = len(self.coefficients)
        matrices = tuple(contrast and contrast.matrix for contrast in contrasts)
        self._products.append(
            _Product(factors, matrices, slice(start, start + subterm.num_columns))
        )
        suffixes = [
            contrast.column_suffixes if contrast else [f"[{j}]" for j in range(factor.width)]
            for factor, contrast in zip(factors, contrasts, strict=True)
        ]
        for place, chosen in enumerate(_first_fastest(suffixes), start):
            parts = tuple(zip(factors, (suffix[1:-1] for suffix in chosen), strict=True))
            self.coefficients.append(Coefficient(self.names[place], term, parts))


def _design_info(formula: Formula, factors: Mapping[str, Factor]) -> patsy.DesignInfo:
    terms = [patsy.Term([patsy.LookupFactor(f.text) for f in term]) for term in formula.terms]
    examples = {text: _example(factor) for text, factor in factors.items()}
    try:
        (info,) = patsy.design_matrix_builders(
            [[patsy.INTERCEPT] * formula.intercept + terms], lambda: [examples], 0
        )
    except patsy.PatsyError as error:
        raise SvymiError(f"Cannot build the terms of {formula.text!r}: {error.message}") from error
    return info


def _example(factor: Factor) -> Any:
    """One row of the factor, from which patsy takes its kind."""
    if factor.spans_intercept:
        return patsy.builtins.C([0], _AllButFirst, list(range(factor.width)))
    if factor.labels is None:
        return np.zeros((1, factor.width))
    # patsy takes a number that is no level for a position, which among codes is never meant.
    reference = getattr(factor.contrast, "reference", None)
    position = isinstance(reference, int) and all(isinstance(x, str) for x in factor.labels)
    if reference is not None and reference not in factor.labels and not position:
        raise SvymiError(
            f"The reference of {factor.expression.text} is not among its levels in these rows: "
            f"{listing(factor.labels)}."
        )
    return patsy.builtins.C(
        pd.Series(factor.labels[:1], dtype=object), factor.contrast, factor.labels
    )


class _AllButFirst:
    """patsy's protocol for contrasts, for the columns of a spline."""

    def code_with_intercept(self, levels: Sequence[int]) -> patsy.ContrastMatrix:
        return patsy.ContrastMatrix(np.eye(len(levels)), [f"[{j}]" for j in levels])

    def code_without_intercept(self, levels: Sequence[int]) -> patsy.ContrastMatrix:
        return patsy.ContrastMatrix(np.eye(len(levels))[:, 1:], [f"[{j}]" for j in levels[1:]])


def _finite(factor: Factor, columns: Mapping[str, Column]) -> Floats:
    values = factor.values(columns)
    if not np.isfinite(values.sum()):
        undefined = ~np.isfinite(values.reshape(len(values), -1)).all(axis=1)
        raise SvymiError(
            f"{factor.expression.text!r} has no finite value in {undefined.sum():,} row(s).",
            "Change the term, or leave them out with where=.",
        )
    return values


def _coded(factor: Factor, contrasts: Floats | None, values: Any) -> Floats:
    """A row for each of the factor's columns."""
    if contrasts is None:
        return np.atleast_2d(values.T)
    if factor.spans_intercept:
        return (values @ contrasts).T
    return contrasts.T.take(values.astype(np.intp), axis=1)


def _products(earlier: Floats, later: Floats) -> Floats:
    return (later[:, None] * earlier).reshape(len(later) * len(earlier), earlier.shape[1])


def _first_fastest(choices: Sequence[Sequence[str]]) -> Iterator[tuple[str, ...]]:
    return (chosen[::-1] for chosen in product(*choices[::-1]))


def _require_few(columns: float) -> None:
    if columns > MAX_COLUMNS:
        raise SvymiError(
            f"The formula makes {columns:,.0f} columns or more, and the limit is {MAX_COLUMNS:,}.",
            "Check for an identifier or a continuous variable used as a category.",
        )
