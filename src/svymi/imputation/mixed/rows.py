"""The rows that a column's regressions are fitted to, and their cross-products."""

from dataclasses import dataclass

import numpy as np

from svymi.arrays import Floats, Ints, summing_matrix
from svymi.imputation.mixed.hierarchy import Hierarchy


@dataclass(frozen=True, eq=False)
class Rows:
    """Some rows with XᵀX and the clusters' sums of X, which are all that the draw of β needs of X.

    Attributes:
        features: A row for each feature and a column for each row of data, in single precision.
        sums: A row for each finest cluster.
        counts: Each cluster's rows, or their total precision.
        precisions: One over each row's residual variance, unless all are 1.
    """

    features: Floats
    cluster: Ints
    hierarchy: Hierarchy
    gram: Floats
    sums: Floats
    counts: Floats
    precisions: Floats | None = None

    def weigh(self, values: Floats) -> Floats:
        return values if self.precisions is None else values * self.precisions

    def totals(self, values: Floats) -> Floats:
        return np.bincount(self.cluster, self.weigh(values), len(self.counts)).astype(
            float, copy=False
        )


class SortedRows:
    """Rows in order of their answer, and then of their cluster.

    Each step of a column's model takes the rows of some consecutive answers. So the cross-products
    are formed once for each answer, and a step's are their sum.
    """

    def __init__(self, cluster: Ints, starts: Ints, hierarchy: Hierarchy) -> None:
        self.cluster, self.starts, self.hierarchy = cluster, starts, hierarchy
        self._runs = np.union1d(
            np.flatnonzero(np.diff(cluster, prepend=-1)), starts[starts < len(cluster)]
        )
        self._first_runs = np.searchsorted(self._runs, starts)
        self._spans: dict[tuple[int, int], _Span] = {}
        self._version: object = None

    def set_features(self, features: Floats, varying: slice, version: object) -> None:
        """Those outside `varying` are constant within each cluster."""
        self._features, self._varying = features, varying
        if version != self._version:
            self._version, self._rows = version, dict[tuple[int, int], Rows]()
            self._products = dict[int, tuple[Floats, Floats]]()

    def rows(self, first: int, end: int) -> Rows:
        """Those of the answers from `first` up to `end`."""
        if (first, end) not in self._rows:
            answers = range(first, end)
            self._products |= {k: self._of_answer(k) for k in answers if k not in self._products}
            grams, sums = zip(*map(self._products.__getitem__, answers), strict=True)
            span = self._span(first, end)
            own = span.summing @ np.concatenate(sums)
            self._rows[first, end] = Rows(
                self.features(first, end),
                span.cluster,
                self.hierarchy,
                np.sum(grams, axis=0),
                own,
                span.counts,
            )
        return self._rows[first, end]

    def weighted(self, answer: int, precisions: Floats) -> Rows:
        """Those of one answer, each with its own residual variance."""
        span = self._span(answer, answer + 1)
        gram, sums = self._of_answer(answer, np.sqrt(precisions, dtype=np.float32))
        counts = np.bincount(span.cluster, precisions, len(span.counts)).astype(float)
        return Rows(
            self.features(answer, answer + 1),
            span.cluster,
            self.hierarchy,
            gram,
            span.summing @ sums,
            counts,
            precisions,
        )

    def features(self, first: int, end: int) -> Floats:
        return self._features[:, self.starts[first] : self.starts[end]]

    def _of_answer(self, answer: int, roots: Floats | None = None) -> tuple[Floats, Floats]:
        """XᵀX, and the sums of X over each run of rows in one cluster."""
        first, end = self._first_runs[answer : answer + 2]
        runs = self._runs[first:end] - self.starts[answer]
        features, varying = self.features(answer, answer + 1), self._varying
        no_sums = np.zeros((len(runs), len(features)), np.float32)
        if not len(runs):
            return no_sums.T @ no_sums, no_sums
        scaled = features[varying] if roots is None else features[varying] * roots
        products = scaled @ scaled.T
        if not self.hierarchy.names:
            return products, no_sums
        if roots is None:
            sizes = np.diff(runs, append=features.shape[1])
        else:
            sizes = np.add.reduceat(roots * roots, runs)
            scaled *= roots
        sums = np.empty((len(features), len(runs)), dtype=np.float32)
        np.add.reduceat(scaled, runs, axis=1, out=sums[varying])
        constants = slice(varying.start), slice(varying.stop, None)
        # Indexing, since `take` would first copy the whole of a strided array.
        firsts = [features[constant][:, runs] for constant in constants]
        for constant, values in zip(constants, firsts, strict=True):
            np.multiply(values, sizes, out=sums[constant], dtype=np.float32)
        # A feature that is constant in a run has its products with the others in their sums.
        gram = np.empty((len(features),) * 2, dtype=np.float32)
        for constant, values in zip(constants, firsts, strict=True):
            gram[constant] = values @ sums.T
            gram[:, constant] = gram[constant].T
        gram[varying, varying] = products
        return gram, sums.T

    def _span(self, first: int, end: int) -> "_Span":
        if (first, end) not in self._spans:
            runs = self._runs[self._first_runs[first] : self._first_runs[end]]
            self._spans[first, end] = _Span(
                self.cluster[self.starts[first] : self.starts[end]],
                self.cluster[runs],
                self.hierarchy.cluster_count,
            )
        return self._spans[first, end]


class _Span:
    def __init__(self, cluster: Ints, cluster_of_run: Ints, clusters: int) -> None:
        self.cluster, self.counts = cluster, np.bincount(cluster, minlength=clusters).astype(float)
        self.summing = summing_matrix(cluster_of_run, clusters, np.float32)
