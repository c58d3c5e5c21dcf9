"""The terms of a model, and the features of a chain's current data."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, reduce
from math import prod
from typing import TypeAlias

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints, blocks
from svymi.data.columns import Column
from svymi.imputation.encoders import Encoder, Values

# A product of encoders: a main effect or an interaction.
Term: TypeAlias = tuple[Encoder, ...]
# On fewer rows, finding a column's distinct values costs more than it saves.
ROWS_WORTH_FACTORING = 500


def width_of(term: Term) -> int:
    return prod(encoder.width for encoder in term)


def columns_of(term: Term) -> set[str]:
    return {name for encoder in term for name in encoder.columns}


class Layout:
    """The place of each term among a model's features, which begin with an intercept.

    Attributes:
        prior_sd: That of each of the first features, which are not shrunk, in residual SDs.
        varying: The features that are not made only of columns that are `constant` within clusters.
    """

    def __init__(
        self,
        unshrunk: Mapping[Term, float],
        intercept_sd: float,
        shrunk: Sequence[Term] = (),
        constant: Collection[str] = (),
    ) -> None:
        def varies(term: Term) -> bool:
            return not columns_of(term).issubset(constant)

        self.unshrunk = {term: unshrunk[term] for term in sorted(unshrunk, key=varies)}
        self.shrunk, self._constant = sorted(shrunk, key=varies, reverse=True), constant
        self.spans: dict[Term, slice] = {}
        self.width = 1
        for term in (*self.unshrunk, *self.shrunk):
            self.spans[term] = slice(self.width, self.width + width_of(term))
            self.width = self.spans[term].stop
        sds = (np.full(width_of(term), sd) for term, sd in self.unshrunk.items())
        self.prior_sd: Floats = np.concatenate([[intercept_sd], *sds])
        spans = [span for term, span in self.spans.items() if varies(term)] or [slice(1, 1)]
        self.varying = slice(spans[0].start, spans[-1].stop)

    def with_shrunk(self, terms: Iterable[Term]) -> "Layout":
        return Layout(
            self.unshrunk,
            self.prior_sd[0],
            list(dict.fromkeys([*self.shrunk, *terms])),
            self._constant,
        )

    def features(self, term: Term) -> Ints:
        return np.arange(self.spans[term].start, self.spans[term].stop)

    @cached_property
    def encoders(self) -> list[Encoder]:
        return list(dict.fromkeys(encoder for term in self.spans for encoder in term))

    @cached_property
    def columns(self) -> set[str]:
        return columns_of(tuple(self.encoders))

    def spans_with(self, names: Collection[str]) -> dict[Term, slice]:
        return {t: span for t, span in self.spans.items() if not columns_of(t).isdisjoint(names)}

    @property
    def names(self) -> list[str]:
        labels = ((" × ".join(e.name for e in term), width_of(term)) for term in self.spans)
        return [
            "Intercept",
            *(label + f"[{j}]" * (width > 1) for label, width in labels for j in range(width)),
        ]


class FeatureStore:
    """Each encoder's features in every row, computed on first use and kept up to date."""

    def __init__(self, columns: Mapping[str, Column], values: dict[str, Floats]) -> None:
        self.columns, self.values = columns, values
        self.changed_at = dict.fromkeys(values, 0)
        self.clock = 0
        self._distinct: dict[str, int] = {}
        self._features: dict[Encoder, Floats] = {}
        self._using: dict[str, list[Encoder]] = {name: [] for name in values}

    def __getitem__(self, encoder: Encoder) -> Floats:
        if encoder not in self._features:
            size = len(self.values[encoder.columns[0]])
            features = np.empty((encoder.width, size), dtype=np.float32)
            for rows in blocks(size):
                values = {name: self.values[name][rows] for name in encoder.columns}
                (features[:, rows],) = self.encode([encoder], values)
            self._features[encoder] = features
            for name in encoder.columns:
                self._using[name].append(encoder)
        return self._features[encoder]

    def write(self, name: str, rows: Ints, values: Floats) -> None:
        self.values[name][rows] = values
        self.clock += 1
        self.changed_at[name] = self.clock
        encoders = self._using[name]
        others = columns_of(tuple(encoders)) - {name}
        current = {name: values, **{other: self.values[other][rows] for other in others}}
        for encoder, features in zip(encoders, self.encode(encoders, current), strict=True):
            self._features[encoder][:, rows] = features

    def encode(self, encoders: Iterable[Encoder], values: Values) -> Iterator[Floats]:
        """Most columns repeat a few values, each of which is then encoded once."""
        factored = {
            (name,): pd.factorize(column, use_na_sentinel=False)
            for name, column in values.items()
            if len(column) > ROWS_WORTH_FACTORING and self._is_worth_factoring(name)
        }
        for encoder in encoders:
            if encoder.columns in factored:
                codes, distinct = factored[encoder.columns]
                features = encoder.encode({encoder.columns[0]: distinct})
                yield features.astype(np.float32, copy=False).take(codes, axis=1)
            else:
                yield encoder.encode(values)

    def _is_worth_factoring(self, name: str) -> bool:
        """Two values are told apart by one comparison, which is quicker still."""
        if name not in self._distinct:
            self._distinct[name] = len(np.unique(self.values[name][:ROWS_WORTH_FACTORING]))
        return 2 < self._distinct[name] < ROWS_WORTH_FACTORING / 2


def multiply(parts: Sequence[Floats], out: Floats | None = None) -> Floats:
    """Every product of one feature from each part."""
    if len(parts) == 1:
        return parts[0]
    left, right = reduce(lambda a, b: multiply([a, b]), parts[:-1]), parts[-1]
    shape = len(left), len(right), right.shape[1]
    return np.multiply(
        left[:, None], right, out=None if out is None else out.reshape(shape)
    ).reshape(shape[0] * shape[1], shape[2])
