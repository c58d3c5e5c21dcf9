"""The functions that take constants from the data: cut points, knots, means and SDs.

Each gets the rows' weights first, and gives the call that does the same with those constants
written out. So one set of them serves every imputation, and can be saved.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from svymi.arrays import Floats
from svymi.data.columns import Column
from svymi.data.operators import missing, numbers
from svymi.data.splines import PatsySpline, harrell_knots
from svymi.errors import SvymiError, listing, require_count


@dataclass(frozen=True)
class Settled:
    """A call that has learnt its constants.

    Attributes:
        function: The name of a function of the language, or else the code.
        constants: Its last arguments.
        operands: How many of the original arguments come before them.
    """

    function: str | Callable[..., Any]
    constants: tuple[Any, ...] = ()
    operands: int = 1


def qcut(weights: Floats, x: Column, q: Any = 4, labels: Sequence[Any] | None = None) -> Settled:
    """Groups at weighted quantiles. `q` is their number, or as in pandas the shares from 0 to 1."""
    if isinstance(q, list):
        if len(q) < 3 or (q[0], q[-1]) != (0, 1) or (np.diff(q) <= 0).any():
            raise SvymiError("qcut's shares must rise from 0 to 1, as in [0, 0.1, 0.9, 1].")
        shares = np.array(q[1:-1])
    else:
        count = require_count("qcut's number of groups", q, 2, 100)
        shares = np.arange(1, count) / count
    if labels is None:
        labels = [f"Q{number + 1}" for number in range(len(shares) + 1)]
    if not isinstance(labels, list) or len(labels) != len(shares) + 1:
        raise SvymiError(f"qcut's labels must be a list of {len(shares) + 1}, one for each group.")
    values = numbers(x)
    points = np.quantile(values, shares, weights=weights, method="inverted_cdf")
    if (np.diff(points, append=values.max()) <= 0).any():
        raise SvymiError(
            f"{x.name!r} has too many equal values for {len(labels)} groups: the cut points would "
            f"be {listing(points)}.",
            "Ask for fewer groups, or use cut.",
        )
    return Settled("cut", ([-np.inf, *points.tolist(), np.inf], labels, True))


def scale(weights: Floats, x: Column, center: Any = True, rescale: Any = True) -> Settled:
    """As in R, each option is true for the weighted mean or SD, false for none, or a number."""
    values = numbers(x)
    mean = np.average(values, 0, weights)
    if isinstance(center, bool):
        center = mean if center else 0
    if rescale is True and np.any(np.ptp(values, axis=0) == 0):
        raise SvymiError(f"{x.name!r} has one value in these rows, so it has no SD to divide by.")
    if isinstance(rescale, bool):
        rescale = np.sqrt(np.average((values - mean) ** 2, 0, weights)) if rescale else 1
    return Settled("scale", (np.asarray(center).tolist(), np.asarray(rescale).tolist()))


def standardize(
    weights: Floats, x: Column, center: bool = True, rescale: bool = True, ddof: int = 0
) -> Settled:
    """As patsy's, which has no weights."""
    values = numbers(x)
    mean = values.mean(axis=0) if center else 0
    return scale(weights, x, mean, values.std(axis=0, ddof=ddof) if rescale else 1)


def rcs(weights: Floats, x: Column, knots: Any = 4) -> Settled:
    """`knots` is their number, or a list of them."""
    places = knots if isinstance(knots, list) else harrell_knots(numbers(x), knots)
    return Settled("rcs", (np.asarray(places, dtype=float).tolist(),))


def patsy_spline(name: str, weights: Floats, *arguments: Any, **options: Any) -> Settled:
    data = [numbers(each) for each in arguments if isinstance(each, Column)]
    basis = PatsySpline(name, data, list(arguments[len(data) :]), options)
    return Settled(partial(_patsy_basis, basis), operands=len(data))


def _patsy_basis(basis: PatsySpline, *columns: Column) -> Column:
    known = ~missing(*columns)
    found = basis(*(numbers(column)[known] for column in columns))
    values = np.full((len(known), found.shape[1]), np.nan)
    values[known] = found
    return Column("", values)


LEARNERS: dict[str, Callable[..., Settled]] = {
    "qcut": qcut,
    "scale": scale,
    "rcs": rcs,
    "standardize": standardize,
    "center": partial(standardize, rescale=False),
    **{name: partial(patsy_spline, name) for name in ("bs", "cc", "cr", "te")},
}
