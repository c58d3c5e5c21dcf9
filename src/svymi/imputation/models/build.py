"""Building the built-in model of a column: its steps, each step's terms, and where its chain
starts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from svymi.arrays import Floats, Ints
from svymi.data.columns import Column
from svymi.data.rules import Rule
from svymi.imputation.encoders import Encoder, NormalScore, look_normal
from svymi.imputation.features import Layout, Predictors, Term, multiply, width_of
from svymi.imputation.mixed.regression import NestedRegression
from svymi.imputation.mixed.shrinkage import Priors, ShrunkenGroup
from svymi.imputation.models import evidence
from svymi.imputation.models.amount import Amount
from svymi.imputation.models.evidence import QuickFit
from svymi.imputation.models.heteroscedasticity import Heteroscedasticity, scores
from svymi.imputation.models.limits import Limits
from svymi.imputation.models.nested import NestedModel, Tree
from svymi.imputation.models.outline import outline
from svymi.imputation.models.scale import FreeScale, LinearScale, Scale

# On the probit scale this already spans every rate, and it keeps separation harmless.
PROBIT_PRIOR_SD = 2.5
OVERRELAXATION = 1.5


@dataclass(frozen=True)
class OptionalTerms:
    """The terms that may be added, shrunken: `curves` alone, and each two of `crossable`.

    Together they may have `room` features.
    """

    curves: Sequence[Encoder] = ()
    crossable: Sequence[Encoder] = ()
    room: int = 0


@dataclass
class _Equation:
    """One step, or the amount's mean or variance, while its terms are chosen.

    Attributes:
        terms: The shrunken terms so far, each with the likeliest SD of its coefficients.
        fitted: Those that `fit` includes.
    """

    rows: slice
    fit: QuickFit
    terms: dict[Term, float] = field(default_factory=dict)
    evidence: dict[Term, float] = field(default_factory=dict)
    fitted: Sequence[Term] = ()

    def add(self, terms: Sequence[Term], support: Floats, sds: Floats) -> None:
        for place in evidence.worth_keeping(support):
            self.terms[terms[place]], self.evidence[terms[place]] = (
                float(sds[place]),
                float(support[place]) - evidence.LEAST_LOG_BAYES_FACTOR,
            )


def build_model(
    column: Column,
    observed: Floats,
    predictors: Predictors,
    values: Floats,
    optional: OptionalTerms,
    rule: Rule,
) -> tuple[NestedModel, Layout]:
    """`observed` has all the column's answers; `values` those of the rows of `predictors`."""
    method = rule.method if isinstance(rule.method, str) else None
    tree = outline(
        column, observed, values, _whitened(predictors.matrix.T), predictors.cluster, method
    )
    order, starts = tree.sort(values, predictors.cluster)
    chooser = _Chooser(predictors.take(order), optional)
    steps = [chooser.step(starts[s.first], starts[s.middle], starts[s.end]) for s in tree.splits]
    if not np.isnan(tree.leaves).any():
        layout = _layout(predictors.layout, steps, optional.room)
        name = ("constant", "binary", "categorical")[min(len(steps), 2)]
        return NestedModel(
            name, tree, [_regression(step, layout, chooser)[0] for step in steps], None
        ), layout
    rows = slice(starts[-2], starts[-1])
    amounts = observed[tree.leaf_of(observed) == tree.amount_leaf]
    # The amounts stay clear of the heaps at their ends.
    limits = Limits.of(column, observed, rule.bounds)
    limits = _between_heaps(limits, amounts, tree)
    scale, mean = chooser.amount(
        rows, values[order][rows], amounts, limits, "ordered" if steps else method
    )
    variance = chooser.variance(mean)
    layout = _layout(predictors.layout, [*steps, mean, variance], optional.room)
    spread = _priors(variance, layout, unshrunk=False)
    regression, factor = _regression(mean, layout, chooser)
    scale.rescale(factor)
    amount = Amount(
        scale,
        regression,
        Heteroscedasticity(spread, layout.width) if len(spread.features) else None,
    )
    name = "two_part" if steps else "normal" if isinstance(scale, LinearScale) else "ordered"
    return NestedModel(
        name, tree, [_regression(step, layout, chooser)[0] for step in steps], amount
    ), layout


class _Chooser:
    """Curves come first, so that products of related predictors do not stand in for them."""

    def __init__(self, predictors: Predictors, optional: OptionalTerms) -> None:
        self.layout, self.cluster, self.features = (
            predictors.layout,
            predictors.cluster,
            predictors.matrix.T,
        )
        self.optional, self.hierarchy = optional, predictors.hierarchy
        self.encoded = {
            e: predictors.encoded(e) for e in dict.fromkeys([*optional.curves, *optional.crossable])
        }
        self.curves, self.crossable = (
            np.concatenate([self.features[:0], *map(self.encoded.__getitem__, encoders)])
            for encoders in (optional.curves, optional.crossable)
        )
        present = set(map(frozenset, self.layout.spans))
        self.pairs = [
            (a, b)
            for (a, first), (b, second) in combinations(enumerate(optional.crossable), 2)
            if set(first.columns).isdisjoint(second.columns)
            and frozenset((first, second)) not in present
        ]

    def step(self, first: int, middle: int, end: int) -> _Equation:
        rows, yes = slice(first, end), (np.arange(first, end) < middle).astype(np.float32)
        precisions = np.minimum(self.layout.prior_sd, PROBIT_PRIOR_SD) ** -2.0
        equation = _Equation(rows, evidence.fit_step(self.features[:, rows], yes, precisions, None))
        self._add_curves(equation)
        if equation.terms:
            features, precisions = self._with_terms(equation, precisions)
            equation.fit = evidence.fit_step(features, yes, precisions, equation.fit.coefficients)
        self._add_products(equation)
        return equation

    def amount(
        self, rows: slice, values: Floats, observed: Floats, limits: Limits, method: str | None
    ) -> tuple[Scale, _Equation]:
        if method != "ordered" and (
            method == "normal" or len(np.unique(observed)) >= len(observed) / 2
        ):
            centre, unit = float(observed.mean()), float(observed.std())
            equation, sd = self._line(rows, (values - centre) / unit)
            if method == "normal" or look_normal(equation.fit.scores):
                return LinearScale(centre, unit * sd, limits), equation
        scale = FreeScale(observed, limits)
        equation, sd = self._line(rows, NormalScore.of("", observed).encode({"": values})[0])
        scale.rescale(1 / sd)
        return scale, equation

    def variance(self, mean: _Equation) -> _Equation:
        rows, encoders = mean.rows, list(self.encoded)
        gradients = scores(mean.fit.without_clusters(self.cluster[rows]).scores)
        # Long tails make the squares vary more than a normal's 2, and then they count for less.
        trust = 2 / max(float(gradients.var()), 2)
        weights = np.full_like(gradients, 2 * trust)
        equation = _Equation(
            rows,
            QuickFit(
                np.zeros(0), trust * gradients, weights, (np.sqrt([[weights.sum() + 1.0]]), False)
            ),
        )
        if encoders:
            features = np.concatenate([self.encoded[e][:, rows] for e in encoders])
            equation.add(
                [(e,) for e in encoders],
                *evidence.support(
                    features, [e.width for e in encoders], equation.fit, self.features[:1, rows]
                ),
            )
        return equation

    def _line(self, rows: slice, response: Floats) -> tuple[_Equation, float]:
        precisions = self.layout.prior_sd**-2.0
        fit, sd = evidence.fit_line(self.features[:, rows], response, precisions)
        equation = _Equation(rows, fit)
        for add in (self._add_curves, self._add_products):
            before = len(equation.terms)
            add(equation)
            if len(equation.terms) > before:
                features, with_terms = self._with_terms(equation, precisions)
                equation.fit, sd = evidence.fit_line(features, response, with_terms)
        return equation, sd

    def _add_curves(self, equation: _Equation) -> None:
        if curves := self.optional.curves:
            fit = equation.fit.without_clusters(self.cluster[equation.rows])
            equation.add(
                [(e,) for e in curves],
                *evidence.support(
                    self.curves[:, equation.rows],
                    [e.width for e in curves],
                    fit,
                    self.features[:, equation.rows],
                ),
            )
            _trim(equation, self.optional.room)

    def _add_products(self, equation: _Equation) -> None:
        if self.pairs:
            crossable, fit = (
                self.optional.crossable,
                equation.fit.without_clusters(self.cluster[equation.rows]),
            )
            found = evidence.support_of_products(
                self.crossable[:, equation.rows], [e.width for e in crossable], fit
            )
            terms = [(crossable[a], crossable[b]) for a, b in self.pairs]
            equation.add(terms, *(matrix[tuple(np.transpose(self.pairs))] for matrix in found))
            _trim(equation, self.optional.room)

    def _with_terms(self, equation: _Equation, precisions: Floats) -> tuple[Floats, Floats]:
        equation.fitted = list(equation.terms)
        added = (
            multiply([self.encoded[e][:, equation.rows] for e in term]) for term in equation.terms
        )
        shrunk = (np.full(width_of(term), sd**-2.0) for term, sd in equation.terms.items())
        return np.concatenate([self.features[:, equation.rows], *added]), np.concatenate(
            [precisions, *shrunk]
        )


def _best(evidence: dict[Term, float], room: int) -> Iterator[Term]:
    """The terms with most evidence for their size, as far as there is room."""
    for term in sorted(evidence, key=lambda term: -evidence[term] / np.sqrt(width_of(term))):
        if width_of(term) <= room:
            room -= width_of(term)
            yield term


def _trim(equation: _Equation, room: int) -> None:
    best = set(_best(equation.evidence, room))
    equation.evidence = {term: value for term, value in equation.evidence.items() if term in best}
    equation.terms = {term: sd for term, sd in equation.terms.items() if term in best}


def _layout(unshrunk: Layout, equations: Sequence[_Equation], room: int) -> Layout:
    """One layout for all the equations, since their features are computed together."""
    total: dict[Term, float] = {}
    for equation in equations:
        for term, value in equation.evidence.items():
            if term not in unshrunk.spans:
                total[term] = total.get(term, 0) + value
    return unshrunk.with_shrunk(_best(total, room))


def _priors(
    equation: _Equation, layout: Layout, unshrunk: bool = True, widest: float = np.inf
) -> Priors:
    groups = [
        ShrunkenGroup(layout.features(term), sd)
        for term, sd in equation.terms.items()
        if term in layout.spans
    ]
    fixed_sd = np.minimum(layout.prior_sd, widest)[: None if unshrunk else 0]
    fixed: Ints = np.arange(len(fixed_sd))
    return Priors(fixed, fixed_sd, groups)


def _start(equation: _Equation, layout: Layout) -> Floats:
    """The quick fit's coefficients. Terms that were chosen after it start at zero."""
    start, fitted, place = np.zeros(layout.width), equation.fit.coefficients, len(layout.prior_sd)
    start[:place] = fitted[:place]
    for term in equation.fitted:
        if term in layout.spans and term in equation.terms:
            start[layout.spans[term]] = fitted[place : place + width_of(term)]
        place += width_of(term)
    return start


def _regression(
    equation: _Equation, layout: Layout, chooser: _Chooser
) -> tuple[NestedRegression, float]:
    """And the factor by which the clusters' effects change the latent scale."""
    factor, effects, sds = 1.0, np.zeros(0), np.zeros(0)
    if chooser.hierarchy.names:
        factor, effects, sds = evidence.cluster_start(
            equation.fit, chooser.cluster[equation.rows], chooser.hierarchy
        )
    is_probit = equation.fit.step is not None
    priors = _priors(equation, layout, widest=PROBIT_PRIOR_SD if is_probit else np.inf)
    return NestedRegression(
        priors, factor * _start(equation, layout), effects, sds, OVERRELAXATION if is_probit else 1
    ), factor


def _between_heaps(limits: Limits, amounts: Floats, tree: Tree) -> Limits:
    heaps = tree.leaves[:-1]
    low = amounts.min() if (heaps < amounts.min()).any() else limits.low
    high = amounts.max() if (heaps > amounts.max()).any() else limits.high
    return Limits(low, high, limits.decimals, limits.single)


def _whitened(features: Floats) -> Floats:
    """Rows by uncorrelated combinations of the features, each with variance 1."""
    centred = features[1:] - features[1:].mean(axis=1, keepdims=True)
    variances, directions = np.linalg.eigh((centred @ centred.T).astype(float) / centred.shape[1])
    kept = variances > 1e-4
    return centred.T @ (directions[:, kept] / np.sqrt(variances[kept])).astype(np.float32)
