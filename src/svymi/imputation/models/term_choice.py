"""Choosing the shrunken terms of each equation in a column's model."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

import numpy as np

from svymi.arrays import Floats
from svymi.imputation.encoders import ROWS_A_PARAMETER, Encoder
from svymi.imputation.features import Layout, Term, multiply, width_of
from svymi.imputation.mixed.shrinkage import SHRUNKEN_SD_SCALE
from svymi.imputation.models import evidence
from svymi.imputation.models.evidence import QuickFit
from svymi.imputation.models.heteroscedasticity import scores
from svymi.imputation.predictors import Predictors

# A normal prior's SD, in residual SDs, wherever a cell may hold no data. On the probit scale it
# already spans every rate, and it keeps separation harmless.
PROBIT_PRIOR_SD = 2.5


@dataclass(frozen=True)
class OptionalTerms:
    """The terms that may be added, shrunken: `curves` alone, and each two of `crossable`.

    Together they may have `room` features. The `main_effects` are always there, but they too are
    shrunk in a step that has too few answers on one side to estimate them.
    """

    curves: Sequence[Encoder] = ()
    crossable: Sequence[Encoder] = ()
    room: int = 0
    main_effects: Collection[Term] = ()


@dataclass
class Draft:
    """One equation while its terms are chosen: a step, or an amount's mean or variance.

    Attributes:
        terms: The shrunken terms so far, each with the likeliest SD of its coefficients.
        evidence: Each one's log Bayes factor.
        fitted: The shrunken terms that `fit` includes.
        restrained: The main effects that are shrunk for want of data, each with its prior's scale.
    """

    rows: slice
    fit: QuickFit
    terms: dict[Term, float] = field(default_factory=dict)
    evidence: dict[Term, float] = field(default_factory=dict)
    fitted: Sequence[Term] = ()
    restrained: Mapping[Term, float] = field(default_factory=dict)

    def add(self, terms: Sequence[Term], support: Floats, sds: Floats) -> None:
        for place in evidence.worth_keeping(support):
            self.terms[terms[place]] = float(sds[place])
            self.evidence[terms[place]] = float(support[place])

    def trim(self, room: int) -> None:
        best = set(_best(self.evidence, min(room, len(self.fit.scores) // ROWS_A_PARAMETER)))
        self.evidence = {term: value for term, value in self.evidence.items() if term in best}
        self.terms = {term: sd for term, sd in self.terms.items() if term in best}


class TermChooser:
    """Curves come first, so that products of related predictors do not stand in for them."""

    def __init__(self, predictors: Predictors, optional: OptionalTerms) -> None:
        self.unshrunk, self.optional = predictors.layout, optional
        self.cluster, self.hierarchy = predictors.cluster, predictors.hierarchy
        self.features = predictors.matrix.T
        encoders = dict.fromkeys([*optional.curves, *optional.crossable])
        self.encoded = {encoder: predictors.encoded(encoder) for encoder in encoders}
        self.curves = self._stacked(optional.curves)
        self.crossable = self._stacked(optional.crossable)
        present = set(map(frozenset, self.unshrunk.spans))
        self.pairs = [
            (a, b)
            for (a, first), (b, second) in combinations(enumerate(optional.crossable), 2)
            if set(first.columns).isdisjoint(second.columns)
            and frozenset((first, second)) not in present
        ]

    def step(self, first: int, middle: int, end: int) -> Draft:
        """A probit on the rows from `first` to `end`, of which those before `middle` say yes."""
        rows, yes = slice(first, end), (np.arange(first, end) < middle).astype(np.float32)
        precisions: Floats = np.minimum(self.unshrunk.prior_sd, PROBIT_PRIOR_SD) ** -2.0
        restrained, spans = self._restrained(min(middle - first, end - middle)), self.unshrunk.spans
        sds, start = dict.fromkeys(restrained, 2 * SHRUNKEN_SD_SCALE), None
        # Each refit frees the strong effects and shrinks the others, as the chains will.
        for _ in range(3 if restrained else 1):
            for term, sd in sds.items():
                precisions[spans[term]] = sd**-2
            fit = evidence.fit_step(self.features[:, rows], yes, precisions, start)
            start = fit.coefficients
            squares = {term: np.mean(start[spans[term]] ** 2) for term in restrained}
            sds = {
                term: np.sqrt((scale**2 + squares[term]) / 2) for term, scale in restrained.items()
            }
        draft = Draft(rows, fit, restrained=restrained)
        self._add_curves(draft)
        if draft.terms:
            features, precisions = self._with_terms(draft, precisions)
            draft.fit = evidence.fit_step(features, yes, precisions, draft.fit.coefficients)
        self._add_products(draft)
        return draft

    def mean(self, rows: slice, response: Floats) -> tuple[Draft, float]:
        """A linear regression, and its residual SD."""
        precisions = self.unshrunk.prior_sd**-2.0
        fit, sd = evidence.fit_line(self.features[:, rows], response, precisions)
        draft = Draft(rows, fit)
        for add in (self._add_curves, self._add_products):
            before = len(draft.terms)
            add(draft)
            if len(draft.terms) > before:
                features, with_terms = self._with_terms(draft, precisions)
                draft.fit, sd = evidence.fit_line(features, response, with_terms)
        return draft, sd

    def variance(self, mean: Draft) -> Draft:
        """A regression for the log SD of the residuals from `mean`."""
        rows, encoders = mean.rows, list(self.encoded)
        gradients = scores(self._within_clusters(mean).scores)
        # Long tails make the squares vary more than a normal's 2, and then they count for less.
        trust = 2 / max(float(gradients.var()), 2)
        weights = np.full_like(gradients, 2 * trust)
        factor = np.sqrt([[weights.sum() + 1.0]]), False
        draft = Draft(rows, QuickFit(np.zeros(0), trust * gradients, weights, factor))
        if encoders:
            features, widths = self._stacked(encoders, rows), [e.width for e in encoders]
            found = evidence.support(features, widths, draft.fit, self.features[:1, rows])
            draft.add([(encoder,) for encoder in encoders], *found)
            draft.trim(self.optional.room)
        return draft

    def layout(self, drafts: Sequence[Draft]) -> Layout:
        """One layout for all the equations, since their features are computed together."""
        total: dict[Term, float] = {}
        for draft in drafts:
            for term, value in draft.evidence.items():
                if term not in self.unshrunk.spans:
                    total[term] = total.get(term, 0) + value
        return self.unshrunk.with_shrunk(_best(total, self.optional.room))

    def _restrained(self, rarer_answers: int) -> dict[Term, float]:
        """With under two for each coefficient, a fit separates, and then invents rare answers.

        These terms met no test of their evidence, so the more there are, the less each is allowed.
        """
        if rarer_answers >= 2 * self.unshrunk.width:
            return {}
        terms = [term for term in self.unshrunk.spans if term in self.optional.main_effects]
        return {term: SHRUNKEN_SD_SCALE * min(2 / np.sqrt(len(terms)), 1) for term in terms}

    def _add_curves(self, draft: Draft) -> None:
        if curves := self.optional.curves:
            found = evidence.support(
                self.curves[:, draft.rows],
                [encoder.width for encoder in curves],
                self._within_clusters(draft),
                self.features[:, draft.rows],
            )
            draft.add([(encoder,) for encoder in curves], *found)
            draft.trim(self.optional.room)

    def _add_products(self, draft: Draft) -> None:
        if self.pairs:
            crossable, places = self.optional.crossable, tuple(np.transpose(self.pairs))
            support, sds = evidence.support_of_products(
                self.crossable[:, draft.rows],
                [encoder.width for encoder in crossable],
                self._within_clusters(draft),
            )
            terms = [(crossable[a], crossable[b]) for a, b in self.pairs]
            draft.add(terms, support[places], sds[places])
            draft.trim(self.optional.room)

    def _within_clusters(self, draft: Draft) -> QuickFit:
        return draft.fit.without_clusters(self.cluster[draft.rows])

    def _stacked(self, encoders: Sequence[Encoder], rows: slice = slice(None)) -> Floats:
        return np.concatenate(
            [self.features[:0, rows], *(self.encoded[e][:, rows] for e in encoders)]
        )

    def _with_terms(self, draft: Draft, precisions: Floats) -> tuple[Floats, Floats]:
        """The features and the prior precisions, with those of the draft's shrunken terms."""
        draft.fitted = list(draft.terms)
        added = (multiply([self.encoded[e][:, draft.rows] for e in term]) for term in draft.terms)
        shrunk = (np.full(width_of(term), sd**-2.0) for term, sd in draft.terms.items())
        features = np.concatenate([self.features[:, draft.rows], *added])
        return features, np.concatenate([precisions, *shrunk])


def _best(evidence: dict[Term, float], room: int) -> Iterator[Term]:
    """The terms with most evidence for their size, as far as there is room."""
    for term in sorted(evidence, key=lambda term: -evidence[term] / np.sqrt(width_of(term))):
        if width_of(term) <= room:
            room -= width_of(term)
            yield term
