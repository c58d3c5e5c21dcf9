"""Spline bases: Harrell's restricted cubic spline, and patsy's own."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import patsy.builtins

from svymi.arrays import Floats
from svymi.errors import SvymiError, listing, require_count

# The outer quantile for each number of knots (Harrell 2015, section 2.4.6).
OUTER_QUANTILES = {3: 0.1, 4: 0.05, 5: 0.05, 6: 0.05, 7: 0.025}


def harrell_knots(values: Floats, count: int) -> Floats:
    """Knots at evenly spaced quantiles."""
    outer = OUTER_QUANTILES[require_count("The number of knots", count, 3, 7)]
    return np.quantile(values, np.linspace(outer, 1 - outer, count))


def restricted_cubic(values: Floats, knots: Floats) -> Floats:
    """x itself, then k − 2 cubic terms that are linear beyond the outer knots."""
    if len(knots) < 3 or not (np.diff(knots) > 0).all():
        raise SvymiError(
            f"A spline needs three or more different knots in order; got {listing(knots)}.",
            "Ask for fewer, or list them, as in rcs(x, [20, 30, 40]).",
        )
    share = (knots[-1] - knots[:-2]) / (knots[-1] - knots[-2])
    mix = np.column_stack([np.eye(len(share)), -share, share - 1]) / (knots[-1] - knots[0]) ** 2
    past = np.maximum(values, knots[:, None], dtype=float)
    past -= knots[:, None]
    past *= past * past
    return np.vstack([values, mix @ past]).T


class PatsySpline:
    """`bs`, `cr`, `cc` or `te`, with the knots that it found in some data."""

    def __init__(self, name: str, data: list[Floats], rest: list[Any], options: Mapping[str, Any]):
        self.name, self.data, self.rest, self.options = name, data, rest, options

    def __reduce__(self) -> tuple[Any, ...]:
        # patsy's transforms refuse to be pickled, so a copy finds its knots again.
        return PatsySpline, (self.name, self.data, self.rest, self.options)

    def __call__(self, *values: Floats) -> Floats:
        if self.name != "bs":
            return self._basis(*values)
        # patsy's B-splines end at their outer knots; here they go on as straight lines.
        low, high = self._ends
        inside = values[0].clip(low, high)
        basis, beyond = self._basis(inside), values[0] - inside
        if beyond.any():
            step = 1e-6 * (high - low) * np.sign(beyond)
            basis += (
                (basis - self._basis(inside - step)) * np.abs(beyond / (high - low))[:, None] * 1e6
            )
        return basis

    def _basis(self, *values: Floats) -> Floats:
        return np.asarray(self._transform.transform(*values, *self.rest, **self.options))

    @cached_property
    def _ends(self) -> tuple[float, float]:
        low = self.options.get("lower_bound", self.data[0].min())
        return low, self.options.get("upper_bound", self.data[0].max())

    @cached_property
    def _transform(self) -> Any:
        transform = getattr(patsy.builtins, self.name).__patsy_stateful_transform__()
        transform.memorize_chunk(*self.data, *self.rest, **self.options)
        transform.memorize_finish()
        return transform
