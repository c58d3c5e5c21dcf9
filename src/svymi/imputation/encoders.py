"""The ways in which columns become centred, scaled features."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import numpy as np
from scipy.special import ndtri

from svymi.arrays import Floats, Ints
from svymi.data.coding import Factor
from svymi.data.columns import Column
from svymi.data.splines import restricted_cubic
from svymi.errors import SvymiError

Values: TypeAlias = Mapping[str, Floats]

SPLINE_KNOTS = 5
# A number with few values is taken value by value, and one with more may still be a code. Either
# way, and wherever else a value gets a parameter of its own, it needs some rows.
FEW_VALUES, MOST_CODES, ROWS_A_PARAMETER = 10, 60, 10


class Encoder(Protocol):
    """Attributes: `name` is for people to read, and `width` is the number of features."""

    @property
    def name(self) -> str: ...

    @property
    def columns(self) -> tuple[str, ...]: ...

    @property
    def width(self) -> int: ...

    def encode(self, values: Values) -> Floats:
        """A row for each feature. A missing or skipped value is encoded as the average."""


@dataclass(frozen=True, eq=False)
class _OfOneColumn:
    column: str

    @property
    def name(self) -> str:
        return self.column

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.column,)

    @property
    def width(self) -> int:
        return 1


@dataclass(frozen=True, eq=False)
class Linear(_OfOneColumn):
    centre: float
    sd: float

    @classmethod
    def of(cls, name: str, observed: Floats) -> "Linear":
        return cls(name, float(observed.mean()), float(observed.std()) or 1)

    def encode(self, values: Values) -> Floats:
        return _zero_where_missing((values[self.column] - self.centre) / self.sd)[None]


@dataclass(frozen=True, eq=False)
class NormalScore(_OfOneColumn):
    """A skewed number on the scale of its own model.

    Without it, two related skewed variables predict each other's long tails, and a row that lacks
    both drifts to the extremes.
    """

    quantiles: Floats
    scores: Floats

    @classmethod
    def of(cls, name: str, observed: Floats) -> "NormalScore":
        support, counts = np.unique(observed, return_counts=True)
        scores = ndtri((np.cumsum(counts) - counts / 2) / counts.sum())
        scores -= scores @ counts / counts.sum()
        grid = np.linspace(scores[0], scores[-1], 25)
        chosen = np.unique(np.searchsorted(scores, grid).clip(max=len(scores) - 1))
        return cls(name, support[chosen], scores[chosen])

    @property
    def name(self) -> str:
        return f"normal score of {self.column}"

    def encode(self, values: Values) -> Floats:
        return _zero_where_missing(np.interp(values[self.column], self.quantiles, self.scores))[
            None
        ]


@dataclass(frozen=True, eq=False)
class Spline(_OfOneColumn):
    """Some of the parts of a natural cubic spline in `position` that a straight line leaves out."""

    position: Encoder
    knots: Floats
    centres: Floats
    rotation: Floats

    @classmethod
    def parts(cls, position: Encoder, observed: Floats) -> list["Spline"]:
        """The part most like a square, then the rest. All are orthonormal in the observed rows."""
        (name,) = position.columns
        places = position.encode({name: observed})[0]
        knots = np.unique(np.quantile(places, np.linspace(0.03, 0.97, SPLINE_KNOTS)))
        if len(knots) < 3 or len(np.unique(places)) <= len(knots):
            return []
        basis = restricted_cubic(places, knots)
        centres = basis.mean(axis=0)
        triangle = np.linalg.qr(basis - centres, mode="r") / np.sqrt(len(places))
        rotation = np.linalg.inv(triangle)[:, 1:]
        towards_square = (places**2 @ (basis - centres) @ rotation)[:, None]
        rotation = (rotation @ np.linalg.qr(towards_square, mode="complete")[0]).T
        return [
            cls(name, position, knots, centres, rows)
            for rows in (rotation[:1], rotation[1:])
            if len(rows)
        ]

    @property
    def name(self) -> str:
        return f"spline in {self.column}"

    @property
    def width(self) -> int:
        return len(self.rotation)

    def encode(self, values: Values) -> Floats:
        basis = restricted_cubic(self.position.encode(values)[0], self.knots)
        return np.where(np.isnan(values[self.column]), 0, self.rotation @ (basis - self.centres).T)


@dataclass(frozen=True, eq=False)
class Indicators(_OfOneColumn):
    """One for each of some `groups` of values. `edges` lie between the groups."""

    edges: Floats
    groups: Ints
    shares: Floats

    @classmethod
    def of(cls, name: str, observed: Floats) -> "Indicators":
        """For each value but the commonest, so that the model ignores how they are numbered."""
        values, counts = np.unique(observed, return_counts=True)
        groups = np.argsort(-counts, kind="stable")[1:, None]
        return cls(name, values[1:], groups, counts[groups] / counts.sum())

    @classmethod
    def steps(cls, name: str, observed: Floats) -> "Indicators":
        """For each value, or for a few ranges of like size. To be shrunk, so none is left out."""
        values = np.unique(observed)
        edges = (values[1:] + values[:-1]) / 2
        if len(values) > min(MOST_CODES, len(observed) / ROWS_A_PARAMETER):
            below = np.searchsorted(np.sort(observed), edges) / len(observed)
            wanted = np.arange(1, FEW_VALUES) / FEW_VALUES
            edges = edges[np.unique([np.abs(below - share).argmin() for share in wanted])]
        counts = np.bincount(np.searchsorted(edges, observed, "right"))[:, None]
        return cls(name, edges, np.arange(len(counts))[:, None], counts / len(observed))

    @property
    def width(self) -> int:
        return len(self.groups)

    def encode(self, values: Values) -> Floats:
        column = values[self.column]
        centred = np.subtract(
            np.searchsorted(self.edges, column, "right") == self.groups,
            self.shares,
            dtype=np.float32,
        )
        if np.isnan(column.sum()):
            centred[:, np.isnan(column)] = 0
        return centred


@dataclass(frozen=True, eq=False)
class Skipped(_OfOneColumn):
    """Whether a follow-up question was skipped."""

    share: float

    @property
    def name(self) -> str:
        return f"{self.column} skipped"

    def encode(self, values: Values) -> Floats:
        return np.isnan(values[self.column])[None] - self.share


class Transformed:
    """A factor of an analysis, such as `I(age**2)`, `qcut(bmi, 4)` or the condition of a domain."""

    def __init__(self, factor: Factor, sources: Mapping[str, Column]) -> None:
        self.factor, self.name, self.columns = (
            factor,
            factor.expression.text,
            factor.expression.columns,
        )
        self._sources = {name: sources[name].take(slice(0)) for name in self.columns}
        observed = self._unscaled({name: sources[name].values for name in self.columns})
        observed = observed[:, np.isfinite(observed).all(axis=0)]
        if not observed.shape[1] and len(observed):
            raise SvymiError(f"No row has observed values for all the columns of {self.name!r}.")
        self._centre, self.width = observed.mean(axis=1, keepdims=True), len(observed)
        sd = observed.std(axis=1, keepdims=True)
        self._sd = np.where((sd > 0) & (factor.labels is None), sd, 1)

    def encode(self, values: Values) -> Floats:
        return np.nan_to_num((self._unscaled(values) - self._centre) / self._sd, posinf=0, neginf=0)

    def _unscaled(self, values: Values) -> Floats:
        found = self.factor.values(
            {name: c.with_values(values[name]) for name, c in self._sources.items()}
        )
        if self.factor.labels is None:
            return np.atleast_2d(found.T)[int(self.factor.spans_intercept) :]
        return (found == np.arange(1, len(self.factor.labels))[:, None]) + 0 * found


def look_normal(values: Floats) -> bool:
    """Skewness and excess kurtosis are small, give or take two standard errors."""
    if len(values) < 8 or values.std() == 0:
        return True
    standard = (values - values.mean()) / values.std()
    squares = standard * standard
    skewness, kurtosis = np.mean(squares * standard), np.mean(squares * squares) - 3
    error = np.sqrt(6 / len(values))
    return bool(abs(skewness) < 0.1 + 2 * error and abs(kurtosis) < 0.2 + 4 * error)


def _zero_where_missing(values: Floats) -> Floats:
    values[np.isnan(values)] = 0
    return values
