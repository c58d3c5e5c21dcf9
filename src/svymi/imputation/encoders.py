"""The ways in which columns become centred, scaled predictors."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias

import numpy as np
from scipy.special import ndtri

from svymi.arrays import Floats, Mask
from svymi.data.coding import FactorCoding, formula_series
from svymi.data.columns import Column
from svymi.data.expressions import Expression
from svymi.data.formulas import Factor
from svymi.errors import SvymiError

Values: TypeAlias = Mapping[str, Floats]
# The key of the scaled sampling weight among the values. No frame has a column of this name.
WEIGHT = "\0weight"
# The keys of its totals begin so, and end with the name of a level.
GROUP_WEIGHT = "\0total weight of "


class Encoder(Protocol):
    @property
    def columns(self) -> tuple[str, ...]: ...

    @property
    def width(self) -> int: ...

    def encode(self, values: Values) -> Floats:
        """Rows by `width`. A missing or skipped value is encoded as the average."""


@dataclass(frozen=True, eq=False)
class Linear:
    columns: tuple[str, ...]
    centre: float
    spread: float
    width = 1

    @classmethod
    def of(cls, column: Column) -> "Linear":
        return cls(
            (column.name,), float(np.nanmean(column.values)), float(np.nanstd(column.values)) or 1
        )

    def encode(self, values: Values) -> Floats:
        standard = (values[self.columns[0]] - self.centre) / self.spread
        standard[np.isnan(standard)] = 0
        return standard[:, None]


@dataclass(frozen=True, eq=False)
class NormalScore:
    """A skewed variable on the scale of its own model.

    Without it, two related skewed variables predict each other's long tails, and a row that lacks
    both drifts to the extremes.
    """

    columns: tuple[str, ...]
    quantiles: Floats
    scores: Floats
    width = 1

    @classmethod
    def of(cls, column: Column) -> "NormalScore":
        support, counts = np.unique(column.values[~np.isnan(column.values)], return_counts=True)
        scores = ndtri((np.cumsum(counts) - counts / 2) / counts.sum())
        grid = np.linspace(scores[0], scores[-1], 25)
        chosen = np.unique(np.searchsorted(scores, grid).clip(max=len(scores) - 1))
        return cls((column.name,), support[chosen], scores[chosen])

    def encode(self, values: Values) -> Floats:
        return np.nan_to_num(np.interp(values[self.columns[0]], self.quantiles, self.scores))[
            :, None
        ]


@dataclass(frozen=True, eq=False)
class Bend:
    """The part of a three-knot natural cubic spline that a straight line leaves out, scaled."""

    columns: tuple[str, ...]
    knots: Floats
    line: Floats
    spread: float
    width = 1

    @classmethod
    def of(cls, column: Column) -> "Bend":
        observed = column.values[~np.isnan(column.values)]
        knots = np.quantile(observed, [0.1, 0.5, 0.9])
        if knots[0] == knots[2]:
            knots[[0, 2]] = observed.min(), observed.max()
        position, spline = _natural_spline(observed, knots)
        line = np.polyfit(position, spline, 1)
        spread = float(np.std(spline - np.polyval(line, position))) or 1
        return cls((column.name,), knots, line, spread)

    def encode(self, values: Values) -> Floats:
        position, spline = _natural_spline(values[self.columns[0]], self.knots)
        return np.nan_to_num((spline - np.polyval(self.line, position)) / self.spread)[:, None]


@dataclass(frozen=True, eq=False)
class GroupWeight:
    """The log total weight of a row's group. Unscaled, so that chance differences stay small."""

    columns: tuple[str, ...]
    width = 1

    def encode(self, values: Values) -> Floats:
        return values[self.columns[0]][:, None]


class Propensity:
    """Ones, which hold the place of a score that each column has for itself."""

    columns = (WEIGHT,)
    width = 1

    def encode(self, values: Values) -> Floats:
        return np.ones((len(values[WEIGHT]), 1))


class WeightScore(NormalScore):
    """A curve in the weight, for the columns that have a propensity score."""


PROPENSITY_TERMS = (Propensity, WeightScore)


@dataclass(frozen=True, eq=False)
class Indicators:
    """One for each observed value but the commonest."""

    columns: tuple[str, ...]
    levels: Floats
    shares: Floats

    @classmethod
    def of(cls, column: Column) -> "Indicators":
        levels, counts = np.unique(column.values[~np.isnan(column.values)], return_counts=True)
        kept = np.arange(len(levels)) != counts.argmax()
        return cls((column.name,), levels[kept], counts[kept] / counts.sum())

    @property
    def width(self) -> int:
        return len(self.levels)

    def encode(self, values: Values) -> Floats:
        codes = values[self.columns[0]]
        centred = (codes[:, None] == self.levels) - self.shares
        centred[np.isnan(codes)] = 0
        return centred


@dataclass(frozen=True, eq=False)
class Skipped:
    """Whether a follow-up question was skipped."""

    columns: tuple[str, ...]
    width = 1

    def encode(self, values: Values) -> Floats:
        return np.isnan(values[self.columns[0]])[:, None].astype(float)


@dataclass(frozen=True, eq=False)
class Condition:
    """Whether an expression holds."""

    expression: Expression
    sources: Mapping[str, Column]
    width = 1

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.sources)

    def truth(self, values: Values) -> tuple[Mask, Mask]:
        """Where it is true, and where it is unknown."""
        series = {name: column.as_series(values[name]) for name, column in self.sources.items()}
        truth = self.expression.select(series)
        return truth.to_numpy(bool, na_value=False), truth.isna().to_numpy()

    def encode(self, values: Values) -> Floats:
        return self.truth(values)[0][:, None] - 0.5


class Transformed:
    """A formula's factor, such as `I(age**2)` or `bs(age, df=4)`, coded from the observed rows."""

    def __init__(self, factor: Factor, sources: Mapping[str, Column]) -> None:
        self.factor, self.sources, self.columns = factor, sources, tuple(sources)
        known = self._known({name: column.values for name, column in sources.items()})
        observed = {name: column.values[known] for name, column in sources.items()}
        if not known.any():
            raise SvymiError(f"No row has observed values for all the columns of {factor.label!r}.")
        # B-splines are not defined beyond their outer knots.
        self._limits = {n: (v.min(), v.max()) for n, v in observed.items() if "bs(" in factor.code}
        self._coding = FactorCoding(factor, self._as_series(observed))
        matrix = np.ma.masked_invalid(self._unscaled(observed))
        spread = matrix.std(axis=0).filled(0)
        self._centre, self._spread = matrix.mean(axis=0).filled(0), np.where(spread > 0, spread, 1)
        self.width = len(spread)

    def __reduce__(self) -> tuple[Any, ...]:
        # patsy's codings cannot be pickled, so a worker builds its own.
        return Transformed, (self.factor, self.sources)

    def encode(self, values: Values) -> Floats:
        known = self._known(values)
        features = np.zeros((len(known), self.width))
        if known.any():
            matrix = self._unscaled({name: values[name][known] for name in self.sources})
            features[known] = np.where(
                np.isfinite(matrix), (matrix - self._centre) / self._spread, 0
            )
        return features

    def _unscaled(self, values: Values) -> Floats:
        values = {
            **values,
            **{name: values[name].clip(*ends) for name, ends in self._limits.items()},
        }
        if self._coding.takes_arrays:
            return self._coding.from_arrays(values)
        return self._coding.matrix(self._as_series(values))[:, 1:]

    def _known(self, values: Values) -> Mask:
        return np.logical_and.reduce([~np.isnan(values[name]) for name in self.sources])

    def _as_series(self, values: Values) -> dict[str, Any]:
        return {name: formula_series(column, values[name]) for name, column in self.sources.items()}


def _natural_spline(values: Floats, knots: Floats) -> tuple[Floats, Floats]:
    """Positions with the outer knots at 0 and 1, and the spline, which is linear beyond them."""
    position, middle = ((x - knots[0]) / (knots[2] - knots[0]) for x in (values, knots[1]))
    # A heap can put the median on an outer knot.
    inside, middle = position.clip(0, 1), np.clip(middle, 0.1, 0.9)
    cubic = inside**3 - (inside - middle).clip(min=0) ** 3 / (1 - middle)
    return position, cubic + 3 * middle * (position - 1).clip(min=0)
