"""The predictors that a column model reads from a chain's current features."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svymi.arrays import Floats, Ints
from svymi.data.columns import Column
from svymi.imputation.encoders import Encoder, Values
from svymi.imputation.features import FeatureStore, Layout, Term, columns_of, multiply
from svymi.imputation.mixed.hierarchy import Hierarchy

# In a matrix of this many rows, a column with up to this share of gaps is rewritten there alone.
ROWS_WORTH_SPARING, SHARE_REWRITTEN_IN_PLACE = 3000, 0.15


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
        self._gaps: dict[str, tuple[Ints, dict[Term, slice]] | None] = {}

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
        if self._built_at >= 0 and self._groups is None and len(self) >= ROWS_WORTH_SPARING:
            stale -= {name for name in stale if self._rewrite_gaps(features, name)}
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

    def _rewrite_gaps(self, features: Floats, name: str) -> bool:
        """Whether the column has so few gaps that its terms were rewritten there alone."""
        store = self._store
        if name not in self._gaps:
            is_gap = np.isnan(store.columns[name].values.take(self.rows))
            are_few = np.count_nonzero(is_gap) <= SHARE_REWRITTEN_IN_PLACE * len(self)
            self._gaps[name] = (
                (np.flatnonzero(is_gap), self.layout.spans_with([name])) if are_few else None
            )
        if (found := self._gaps[name]) is None:
            return False
        gaps, spans = found
        rows = self.rows.take(gaps)
        for term, span in spans.items() if len(gaps) else ():
            features[span, gaps] = multiply([store[each].take(rows, axis=1) for each in term])
        return True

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
        spans = self.layout.spans_with(self._values)
        encoders = dict.fromkeys(encoder for term in spans for encoder in term)
        changed = tuple(e for e in encoders if not self._values.keys().isdisjoint(e.columns))
        values = {name: self.column(name).values for name in columns_of(changed)}
        encoded = (each.astype(np.float32) for each in self._store.encode(changed, values))
        parts = dict(zip(changed, encoded, strict=True))
        for encoder in encoders.keys() - parts:
            parts[encoder] = np.tile(self._base.encoded(encoder), self._copies)
        return [(span, multiply([parts[each] for each in term])) for term, span in spans.items()]
