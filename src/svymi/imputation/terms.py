"""The terms of the columns' models: those that design and analyses need, and optional ones."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from svymi.data.coding import Factor
from svymi.data.columns import Column
from svymi.data.expressions import Expression
from svymi.data.formulas import Formula
from svymi.data.rows import AnalysedRows
from svymi.errors import SvymiError
from svymi.imputation.encoders import (
    Encoder,
    Indicators,
    Linear,
    NormalScore,
    Skipped,
    Spline,
    Transformed,
    look_normal,
)
from svymi.imputation.features import Layout, Term, columns_of, width_of
from svymi.imputation.groups import GROUP_WEIGHT, WEIGHT
from svymi.imputation.mixed.regression import EFFECT_PRIOR_SD
from svymi.imputation.models.outline import has_few_values
from svymi.imputation.models.term_choice import PROBIT_PRIOR_SD, OptionalTerms
from svymi.imputation.plan import SHARE_FOR_FULL_EFFORT
from svymi.imputation.screening import MOST_FEATURES
from svymi.imputation.specification import Specification

MAX_DECLARED_FEATURES = 1500
ROWS_FOR_FULL_EFFORT = 8000
# A slope's normal prior, in residual SDs.
SLOPE_PRIOR_SD = 10.0


@dataclass(frozen=True)
class ColumnEncoders:
    """All the ways in which one column predicts the others.

    Attributes:
        unshrunk: Its main effect comes first, then any normal score and any sign of being skipped.
        curves: The parts of a spline, and steps, which also serve codes that are not in order.
        crossable: What its products with other columns are made of.
    """

    unshrunk: tuple[Encoder, ...]
    curves: tuple[Encoder, ...] = ()
    crossable: tuple[Encoder, ...] = ()

    @classmethod
    def of(cls, column: Column, is_category: bool = False, skips: bool = False) -> "ColumnEncoders":
        name, missing = column.name, np.isnan(column.values)
        observed, skipped = column.values[~missing], (Skipped(name, float(missing.mean())),) * skips
        if is_category or not column.is_numeric or (name != WEIGHT and has_few_values(observed)):
            levels = Indicators.of(name, observed)
            return cls((levels, *skipped), (), (levels,) * bool(levels.width))
        line: Encoder = Linear.of(name, observed)
        is_plain = name == WEIGHT or look_normal(observed)
        straight = (line,) if is_plain else (line, NormalScore.of(name, observed))
        sample = observed[:: len(observed) // 20_000 + 1]
        spline = Spline.parts(straight[-1], sample)
        steps = [Indicators.steps(name, sample)] if np.ptp(sample) else []
        if name == WEIGHT:
            # An estimate multiplies the residuals by the weight, so a curve too slight to be
            # detected can still bias it.
            return cls((line, *spline[:1]), (*spline[1:], *steps), (line,))
        return cls((*straight, *skipped), (*spline, *steps), (straight[-1], *spline[:1]))

    @property
    def is_category(self) -> bool:
        return isinstance(self.unshrunk[0], Indicators)

    @property
    def is_skewed(self) -> bool:
        return any(isinstance(encoder, NormalScore) for encoder in self.unshrunk)


class Terms:
    """Builds each encoder once, so that a term which is made twice is recognised.

    Attributes:
        required: The terms that keep the imputations in agreement with the design and the analyses.
    """

    def __init__(
        self,
        specification: Specification,
        columns: Mapping[str, Column],
        rows: AnalysedRows,
        categories: Collection[str],
        constant: Collection[str] = (),
    ) -> None:
        self._constant = constant
        self._specification, self._columns, self._rows = specification, columns, rows
        weighted = [WEIGHT] * bool(np.ptp(columns[WEIGHT].values))
        self.encoders = {
            name: ColumnEncoders.of(
                columns[name], name in categories, bool(specification.rule(name).when)
            )
            for name in (*specification.columns, *weighted)
        }
        self._weight = [self.encoders[name].unshrunk[0] for name in weighted]
        self._transformed: dict[str, Encoder] = {}
        sizes = [(Linear(name, 0, 1),) for name in columns if name.startswith(GROUP_WEIGHT)]
        self.design = [*_with_margins(self._weight), *sizes]
        self.required = _distinct([*self.design, *self._of_means(), *self._of_analyses()])
        if sum(map(width_of, self.required)) > MAX_DECLARED_FEATURES:
            raise SvymiError(
                f"The imputation model would have over {MAX_DECLARED_FEATURES:,} predictor "
                "columns.",
                "Use fewer planned domains or interactions, or group the levels of large ones.",
            )

    def layout(self, predictors: Collection[str], terms: Iterable[Term] | None = None) -> Layout:
        """The main effects of some columns and the required terms among them, or just `terms`."""
        if terms is None:
            mains = (
                (e,)
                for name, encoders in self.encoders.items()
                if name in predictors or name == WEIGHT
                for e in encoders.unshrunk
            )
            terms = (*mains, *self.required)
        allowed = {*predictors, *columns_of(sum(self.design, ()))}
        kept = _distinct(term for term in (*terms, *self.design) if columns_of(term) <= allowed)
        return Layout({term: _prior_sd(term) for term in kept}, SLOPE_PRIOR_SD, (), self._constant)

    def optional(self, predictors: Iterable[str], share_imputed: float) -> OptionalTerms:
        each = [self.encoders[name] for name in (*predictors, WEIGHT) if name in self.encoders]
        # On a long file the terms of weak evidence, which come last, cost much and change little.
        effort = min(
            share_imputed / SHARE_FOR_FULL_EFFORT,
            np.sqrt(ROWS_FOR_FULL_EFFORT / len(self._columns[WEIGHT].values)),
        )
        room = int(MOST_FEATURES * np.clip(effort, 1 / 3, 1))
        needed = set(map(frozenset, self.required))
        return OptionalTerms(
            [e for c in each for e in c.curves],
            [e for c in each for e in c.crossable],
            room,
            {(e,) for c in each for e in c.unshrunk if frozenset([e]) not in needed},
        )

    def of_formula(self, formula: Formula) -> Iterator[Term]:
        for term in formula.terms:
            yield from _with_margins(map(self._encoder, term))

    def _of_means(self) -> Iterator[Term]:
        """The products that span the weights of the planned means, overall and in each domain.

        Rubin's variance is right for an estimate whose weights are among the predictors (Kim).
        """
        for grouping in self._specification.domains:
            yield from _with_margins([*map(self._encoder, grouping), *self._weight])

    def _of_analyses(self) -> Iterator[Term]:
        for formula in self._specification.analyses:
            for name in formula.columns:
                yield from _with_margins([self.encoders[name].unshrunk[0], *self._weight])
            yield from self.of_formula(formula)

    def _encoder(self, factor: Expression) -> Encoder:
        if factor.is_column or (
            factor.is_category and self.encoders[factor.columns[0]].is_category
        ):
            return self.encoders[factor.columns[0]].unshrunk[0]
        if factor.source not in self._transformed:
            self._transformed[factor.source] = Transformed(
                Factor.learn(factor, self._rows), self._columns
            )
        return self._transformed[factor.source]


def _prior_sd(term: Term) -> float:
    if term[0].columns[0].startswith(GROUP_WEIGHT):
        # A group's size stands in for part of its effect.
        return EFFECT_PRIOR_SD
    return PROBIT_PRIOR_SD if len(term) > 1 or isinstance(term[0], Indicators) else SLOPE_PRIOR_SD


def _distinct(terms: Iterable[Term]) -> list[Term]:
    first: dict[frozenset[Encoder], Term] = {}
    for term in filter(width_of, terms):
        first.setdefault(frozenset(term), term)
    return list(first.values())


def _with_margins(encoders: Iterable[Encoder]) -> Iterator[Term]:
    """A product and all its lower-order products, which centring would otherwise distort."""
    distinct = list(dict.fromkeys(encoders))
    for size in range(1, len(distinct) + 1):
        yield from combinations(distinct, size)
