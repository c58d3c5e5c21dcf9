"""The features of a chain's current data, and the predictors that a model reads from them."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, reduce
from math import prod
from typing import TypeAlias

import numpy as np

from svymi.arrays import Floats, Ints, blocks
from svymi.data.columns import Column
from svymi.imputation.encoders import Encoder, Values
from svymi.imputation.mixed.hierarchy import Hierarchy

# A product of encoders: a main effect or an interaction.
Term: TypeAlias = tuple[Encoder, ...]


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
        self._features: dict[Encoder, Floats] = {}
        self._using: dict[str, list[Encoder]] = {name: [] for name in values}

    def __getitem__(self, encoder: Encoder) -> Floats:
        if encoder not in self._features:
            size = len(self.values[encoder.columns[0]])
            features = np.empty((encoder.width, size), dtype=np.float32)
            for rows in blocks(size):
                features[:, rows] = encoder.encode(
                    {name: self.values[name][rows] for name in encoder.columns}
                )
            self._features[encoder] = features
            for name in encoder.columns:
                self._using[name].append(encoder)
        return self._features[encoder]

    def write(self, name: str, rows: Ints, values: Floats) -> None:
        self.values[name][rows] = values
        self.clock += 1
        self.changed_at[name] = self.clock
        for encoder in self._using[name]:
            current = {
                other: values if other == name else self.values[other][rows]
                for other in encoder.columns
            }
            self._features[encoder][:, rows] = encoder.encode(current)


@dataclass(frozen=True, eq=False)
class Groups:
    """The groups of one level, for a column that has one value in each."""

    of_row: Ints

    @cached_property
    def sizes(self) -> Ints:
        return np.bincount(self.of_row)

    @cached_property
    def _by_group(self) -> Ints:
        return np.argsort(self.of_row, kind="stable")

    def members(self, groups: Ints) -> tuple[Ints, Ints]:
        """The rows of some groups end to end, and for each row its place in `groups`."""
        sizes = self.sizes[groups]
        owner = np.repeat(np.arange(len(groups)), sizes)
        within = np.arange(len(owner)) - (np.cumsum(sizes) - sizes)[owner]
        return self._by_group[(np.cumsum(self.sizes) - self.sizes)[groups][owner] + within], owner


class Predictors:
    """What a column model is told about some rows.

    For a column that is constant within clusters, the rows are the clusters, and the predictors are
    their means.

    Attributes:
        layout: The terms behind the columns of `matrix`; `layout.names` labels them.
        hierarchy: The design's nested groups.
        rows: The rows' positions among those that are modelled.

    Examples:
        >>> import svymi
        >>> class Spy(svymi.ColumnModel):
        ...     def update(self, predictors, values, rng):
        ...         Spy.names, self.values = predictors.layout.names, values
        ...
        ...     def draw(self, predictors, rng, shift=0):
        ...         return rng.choice(self.values, len(predictors))
        >>> rules = {"bmi": svymi.Rule(method=Spy())}
        >>> _ = svymi.impute(
        ...     svymi.simulated.people(), svymi.Design(), ["bmi", "sex"], rules=rules, n_jobs=1
        ... )
        >>> Spy.names
        ['Intercept', 'sex']
    """

    def __init__(
        self,
        store: FeatureStore,
        layout: Layout,
        hierarchy: Hierarchy,
        rows: Ints,
        groups: Groups | None = None,
        is_kept: bool = True,
    ) -> None:
        self.layout, self.hierarchy, self.rows = layout, hierarchy, rows
        self._store, self._groups = store, groups
        self._features: Floats | None = None
        self._built_at = self._version = -1
        # Whether `matrix` stays in memory between uses, and for now stays as it was last built.
        self.is_kept, self.is_held = is_kept, False
        self._taken: tuple[Ints, Predictors] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def matrix(self) -> Floats:
        """Rows by features: an intercept, then centred and scaled predictors.

        Do not write to it.
        """
        store, features = self._store, self._features
        if self.is_held and features is not None:
            return features.T
        if features is None:
            features, self._built_at = (
                np.empty((self.layout.width, len(self)), dtype=np.float32),
                -1,
            )
            features[0] = 1
        self._version = max((store.changed_at[name] for name in self.layout.columns), default=0)
        stale = {name for name in self.layout.columns if store.changed_at[name] > self._built_at}
        if stale:
            self._write_terms(features, stale)
        self._features, self._built_at = features if self.is_kept else None, store.clock
        return features.T

    @property
    def cluster(self) -> Ints:
        """The number of each row's finest group in the design: its cluster, PSU or stratum."""
        return self.hierarchy.cluster.take(self.rows)

    @property
    def varying(self) -> slice:
        """The columns of `matrix` that may differ within a cluster."""
        return (
            self.layout.varying
            if self.hierarchy.names and self._groups is None
            else slice(0, self.layout.width)
        )

    @property
    def is_stale(self) -> bool:
        """Whether a predictor has been imputed again since the latest `matrix` was built."""
        built_at = max(self._built_at, self._taken[1]._built_at if self._taken else -1)
        return any(self._store.changed_at[name] > built_at for name in self.layout.columns)

    @property
    def version(self) -> object:
        """Of the latest `matrix`. It equals an earlier one only if the matrices are the same."""
        return self._identity, self._version

    @contextmanager
    def held(self) -> Iterator[None]:
        """For the sampler: meanwhile `matrix` ignores newer imputations."""
        self.is_held = True
        yield
        self.is_held = False

    def column(self, name: str) -> Column:
        """A column of the model as it stands, imputations included.

        Args:
            name: The column's name.

        Returns:
            Its `values` in these rows, not scaled, and for a category its `labels`.
        """
        rows = self.rows if self._groups is None else self._members[0][self._starts]
        return self._store.columns[name].with_values(self._store.values[name][rows])

    def take(self, positions: Ints) -> "Predictors":
        """Some of the rows.

        Args:
            positions: Their positions among these rows. Given the same array as last time, it
                keeps what it computed for them.

        Returns:
            The predictors of those rows.
        """
        if self._taken is not None and self._taken[0] is positions:
            part = self._taken[1]
        else:
            rows = self.rows[positions]
            part = Predictors(
                self._store, self.layout, self.hierarchy, rows, self._groups, self.is_kept
            )
        self._taken = (positions, part) if self.is_kept else None
        part.is_held = self.is_held
        return part

    def dot(self, coefficients: Floats) -> Floats:
        """`coefficients @ matrix.T`, for a row of coefficients or several."""
        return coefficients.astype(np.float32) @ self.matrix.T

    def encoded(self, encoder: Encoder, out: Floats | None = None) -> Floats:
        """A row for each of one encoder's features."""
        if self._groups is None:
            return self._store[encoder].take(self.rows, axis=1, out=out, mode="clip")
        sums = np.add.reduceat(
            self._store[encoder].take(self._members[0], axis=1), self._starts, axis=1
        )
        return np.divide(sums, self._groups.sizes[self.rows], out=out, dtype=np.float32)

    @cached_property
    def _identity(self) -> object:
        return object()

    @cached_property
    def _members(self) -> tuple[Ints, Ints]:
        assert self._groups is not None
        return self._groups.members(self.rows)

    @cached_property
    def _starts(self) -> Ints:
        return np.flatnonzero(np.diff(self._members[1], prepend=-1))

    def _write_terms(self, features: Floats, stale: set[str]) -> None:
        spans = self.layout.spans
        changed = {
            encoder for encoder in self.layout.encoders if not stale.isdisjoint(encoder.columns)
        }
        parts = {term[0]: features[span] for term, span in spans.items() if len(term) == 1}
        for encoder in changed & parts.keys():
            self.encoded(encoder, parts[encoder])
        for term, span in spans.items():
            if len(term) > 1 and not changed.isdisjoint(term):
                parts |= {
                    encoder: self.encoded(encoder) for encoder in term if encoder not in parts
                }
                multiply([parts[encoder] for encoder in term], features[span])


class Candidates(Predictors):
    """The same rows several times over, each time with other values of some columns."""

    def __init__(self, base: Predictors, copies: int, values: Values) -> None:
        super().__init__(
            base._store, base.layout, base.hierarchy, np.tile(base.rows, copies), base._groups
        )
        self._base, self._copies, self._values = base, copies, values

    @property
    def matrix(self) -> Floats:
        features = np.tile(self._base.matrix.T, self._copies)
        for span, changed in self._changed:
            features[span] = changed
        return features.T

    def column(self, name: str) -> Column:
        column = super().column(name)
        return column.with_values(self._values[name]) if name in self._values else column

    def take(self, positions: Ints) -> Predictors:
        base = Predictors(
            self._store, self.layout, self.hierarchy, self.rows[positions], self._groups
        )
        return Candidates(
            base, 1, {name: values[positions] for name, values in self._values.items()}
        )

    def dot(self, coefficients: Floats) -> Floats:
        coefficients, steady = coefficients.astype(np.float32), coefficients.copy()
        for span, _ in self._changed:
            steady[..., span] = 0
        return sum(
            (coefficients[..., span] @ new for span, new in self._changed),
            np.tile(self._base.dot(steady), self._copies),
        )

    @cached_property
    def _changed(self) -> list[tuple[slice, Floats]]:
        terms = [
            term for term in self.layout.spans if not columns_of(term).isdisjoint(self._values)
        ]
        parts = {
            encoder: np.tile(self._base.encoded(encoder), self._copies)
            if self._values.keys().isdisjoint(encoder.columns)
            else encoder.encode(
                {name: self.column(name).values for name in encoder.columns}
            ).astype(np.float32)
            for encoder in dict.fromkeys(encoder for term in terms for encoder in term)
        }
        return [
            (self.layout.spans[term], multiply([parts[encoder] for encoder in term]))
            for term in terms
        ]


def multiply(parts: Sequence[Floats], out: Floats | None = None) -> Floats:
    """Every product of one feature from each part."""
    if len(parts) == 1:
        return parts[0]
    left, right = reduce(lambda a, b: multiply([a, b]), parts[:-1]), parts[-1]
    shape = len(left), len(right), right.shape[1]
    return np.multiply(
        left[:, None], right, out=None if out is None else out.reshape(shape)
    ).reshape(shape[0] * shape[1], shape[2])
