"""Estimates over a range of departures from missing at random, and the tipping point."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from svymi.arrays import Floats
from svymi.engine.collect import MODEL_TERM
from svymi.engine.redraw import shifted_samples
from svymi.engine.request import Fitted
from svymi.engine.run import Estimates, Run
from svymi.errors import SvymiError, listing
from svymi.estimators.glm import EVENT_LABELS
from svymi.reporting.cells import effect, p_value
from svymi.reporting.frame import as_frame, in_given_order
from svymi.reporting.hypotheses import position
from svymi.reporting.sensitivity_plot import plot_shifts
from svymi.reporting.table import Shown, Table

MOST_SHIFTS = 100


@dataclass(frozen=True, eq=False, repr=False)
class Sensitivity(Shown):
    """The result of `PooledResult.sensitivity`. It prints as its table.

    Attributes:
        term: The label of the estimate that the table, the plot and the tipping point follow.
        tipping_point: The shift nearest zero at which that estimate's interval comes to include the
            null value, or ceases to. It is interpolated, and NaN if the shifts have none between
            them.

    Examples:
        >>> import svymi
        >>> found = svymi.simulated.survey().mean("bmi").sensitivity("bmi", [-2, 0, 2], null=25)
        >>> found.term
        'bmi'
    """

    term: Any
    tipping_point: float
    _frame: pd.DataFrame
    _followed: pd.DataFrame
    _estimates: Estimates
    _meaning: str
    _null: float
    _alpha: float

    def to_frame(self) -> pd.DataFrame:
        """Every estimate at every shift, on the scale of the coefficients.

        Returns:
            The columns of a result's frame. The index has the shift, and then the result's own
            labels.

        Examples:
            >>> import svymi
            >>> svymi.simulated.survey().mean("bmi").sensitivity(
            ...     "bmi", [0, 2]
            ... ).to_frame().index.names
            FrozenList(['shift', 'term'])
        """
        return self._frame.copy()

    def to_table(self) -> Table:
        """The followed estimate at each shift, as a ratio where the model has one.

        Returns:
            The table, with the tipping point in its footnote.

        Examples:
            >>> import svymi
            >>> len(svymi.simulated.survey().mean("bmi").sensitivity("bmi", [0, 2]).to_table().rows)
            2
        """
        traits = self._estimates.traits
        rows = [
            [
                f"{row.Index:g}",
                effect(row, bool(traits.ratio_name)),
                *[p_value(row.p_value)] * traits.tests_zero,
            ]
            for row in self._followed.itertuples()
        ]
        null = np.exp(self._null) if traits.ratio_name else self._null
        tipping = f"The interval's limit crosses {null:g} at a shift of {self.tipping_point:.3g}."
        if np.isnan(self.tipping_point):
            tipping = f"No shift in this range changes whether the interval includes {null:g}."
        headers = ["Shift", self._heading, *["p"] * traits.tests_zero]
        return Table(
            f"Sensitivity of {self._name} to values missing not at random",
            headers,
            rows,
            self._frame,
            traits.scope,
            [f"Shift: {self._meaning}.", tipping],
        )

    def plot(self, ax: Any = None) -> Any:
        """The followed estimate and its band against the shift, with the tipping point marked.

        Args:
            ax: The matplotlib axes to draw on. By default a new figure's.

        Returns:
            The figure.

        Examples:
            >>> import svymi
            >>> figure = svymi.simulated.survey().mean("bmi").sensitivity("bmi", [0, 2]).plot()
        """
        names = f"Shift: {self._meaning}", f"{self._name}: {self._heading}"
        return plot_shifts(
            self._followed,
            self.tipping_point,
            self._null,
            names,
            bool(self._estimates.traits.ratio_name),
            ax,
        )

    @property
    def _name(self) -> str:
        return ", ".join(map(str, self.term)) if isinstance(self.term, tuple) else str(self.term)

    @property
    def _heading(self) -> str:
        return (
            f"{self._estimates.traits.ratio_name.capitalize() or 'Estimate'} "
            f"({100 * (1 - self._alpha):g}% CI)"
        )


def sensitivity(
    result: Any,
    fitted: Fitted,
    name: str,
    shifts: Sequence[Any],
    level: Any,
    term: Any,
    null: float,
    alpha: float,
) -> Sensitivity:
    sample, estimates = fitted.sample, result.estimates
    if sample.data.variable(
        name
    ).name not in sample.record.specification.columns or not sample.data.varies([name]):
        raise SvymiError(
            f"{name!r} has no imputed values of its own to shift.",
            f"The imputed columns are {listing(sample.record.models)}.",
        )
    sizes, level = _read_shifts(fitted, name, shifts, level)
    own = sample.record.specification.rule(name).shift or (0 if level is None else {level: 0})
    asked = [own, *(size if level is None else {level: size} for size in sizes)]
    base, *others = (
        Run(fitted.analysis).estimates(each)
        for each in shifted_samples(sample, name, asked, fitted.analysis.domains.sources)
    )
    frames = [as_frame(_anchored(each, base, estimates), alpha) for each in others]
    index = estimates.facts.index
    labels = [
        (size, *(label if index.nlevels > 1 else [label])) for size in sizes for label in index
    ]
    place = _followed(fitted, estimates, name) if term is None else position(term, index)
    frame = pd.concat(frames).set_axis(in_given_order(labels, ["shift", *index.names]))
    followed = frame.iloc[place :: len(index)].set_axis(pd.Index(sizes, name="shift"))
    meaning = (
        f"units added to the imputed values of {name}"
        if level is None
        else f"added to the log odds that an imputed {name} is {level}"
    )
    return Sensitivity(
        index[place],
        _tipping_point(followed, null),
        frame,
        followed,
        estimates,
        meaning,
        null,
        alpha,
    )


def _read_shifts(fitted: Fitted, name: str, shifts: Any, level: Any) -> tuple[list[float], Any]:
    """The sizes in order, and the level whose log odds they shift, if any."""
    listed = list(shifts) if np.iterable(shifts) else []
    if listed and all(
        isinstance(shift, Mapping) and len(shift) == 1 and shift.keys() == listed[0].keys()
        for shift in listed
    ):
        (level,) = listed[0]
        listed = [shift[level] for shift in listed]
    if not (
        0 < len(listed) <= MOST_SHIFTS
        and all(isinstance(size, Real) and np.isfinite(float(size)) for size in listed)
    ):
        raise SvymiError(
            f"shifts is a list of up to {MOST_SHIFTS} numbers, such as [-4, -2, 0, 2, 4].",
            "For a category, name one level with level=.",
        )
    column = fitted.sample.data.variable(name).column
    answers = column.labels_of(fitted.sample.data.table_levels(name))
    if level is None and (not column.is_numeric or len(answers) == 2):
        events = [
            label for label in answers if str(label).casefold() in (*EVENT_LABELS, "1", "1.0")
        ]
        if len(answers) != 2 or len(events) != 1:
            raise SvymiError(
                f"{name!r} holds the categories {listing(answers)}.",
                f"Name the one whose log odds are shifted, as in level={answers[-1]!r}.",
            )
        (level,) = events
    return sorted(set(map(float, listed))), level


def _anchored(shifted: Estimates, base: Estimates, original: Estimates) -> Estimates:
    """The shifted estimates, less the Monte Carlo error by which the unshifted ones miss the
    original.
    """
    new, old, own = shifted.pooled, base.pooled, original.pooled
    factors = np.nan_to_num(own.se / np.where(old.se > 0, old.se, np.nan), nan=1)
    moved = new.combine(
        np.diag(factors), own.estimate + new.estimate - old.estimate - factors * new.estimate
    )
    return replace(shifted, pooled=moved)


def _followed(fitted: Fitted, estimates: Estimates, name: str) -> int:
    facts, data = estimates.facts, fitted.sample.data
    if MODEL_TERM not in facts:
        return 0
    coding = getattr(fitted.analysis.estimator, "coding", None)
    uses = {
        c.term
        for c in (coding.coefficients if coding else ())
        for f, _ in c.parts
        if name in data.sources(f.expression.columns)
    }
    return int(
        np.argmax(
            2 * facts[MODEL_TERM].isin(uses) + ~facts[MODEL_TERM].isin(estimates.traits.baseline)
        )
    )


def _tipping_point(followed: pd.DataFrame, null: float) -> float:
    shifts, crossings = followed.index.to_numpy(), list[float]()
    for limit in ("ci_low", "ci_high"):
        gaps: Floats = followed[limit].to_numpy() - null
        at = np.flatnonzero((gaps[:-1] * gaps[1:] <= 0) & (gaps[:-1] != gaps[1:]))
        crossings += (
            shifts[at] + np.diff(shifts)[at] * gaps[at] / (gaps[at] - gaps[at + 1])
        ).tolist()
    return min(crossings, key=abs, default=np.nan)
