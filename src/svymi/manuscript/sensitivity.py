"""Estimates over a range of departures from missing at random, and the tipping point."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Real
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from svymi.arrays import Floats
from svymi.data.completed import CompletedData
from svymi.engine.collect import MODEL_TERM
from svymi.engine.progress import showing
from svymi.engine.redraw import shifted_samples
from svymi.engine.request import Fitted
from svymi.engine.run import Estimates, Run
from svymi.errors import SvymiError, listing
from svymi.estimators.contract import Traits
from svymi.estimators.glm import EVENT_LABELS
from svymi.pooling.variances import Pooled
from svymi.reporting.cells import effect, p_value
from svymi.reporting.frame import as_frame, in_given_order, require_alpha
from svymi.reporting.hypotheses import position
from svymi.reporting.sensitivity_plot import plot_shifts
from svymi.reporting.table import Shown, Table

if TYPE_CHECKING:
    from svymi.results.result import PooledResult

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
    _traits: Traits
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
            >>> found = svymi.simulated.survey().mean("bmi").sensitivity("bmi", [0, 2])
            >>> list(found.to_frame().index)
            [(0.0, 'bmi'), (2.0, 'bmi')]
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
        traits, rows = self._traits, []
        for row in self._followed.itertuples():
            tested = [p_value(row.p_value)] if traits.tests_zero else []
            rows.append([f"{row.Index:g}", effect(row, bool(traits.ratio_name)), *tested])
        headers = ["Shift", self._heading, *(["p"] if traits.tests_zero else [])]
        title = "Sensitivity to values missing not at random"
        scope = [("Analysis", traits.title), *traits.scope, ("Estimate", self._name)]
        notes = [f"Shift: {self._meaning}.", *self._verdict()]
        return Table(title, headers, rows, self._frame, scope, notes)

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
        as_ratio = bool(self._traits.ratio_name)
        return plot_shifts(self._followed, self.tipping_point, self._null, names, as_ratio, ax)

    def _verdict(self) -> list[str]:
        null = np.exp(self._null) if self._traits.ratio_name else self._null
        if not np.isnan(self.tipping_point):
            return [
                f"The interval's limit crosses {null:g} at a shift of {self.tipping_point:.3g}."
            ]
        if self._traits.tests_zero or self._null:
            return [f"No shift in this range changes whether the interval includes {null:g}."]
        return []  # Nobody asks whether a mean or a proportion is zero.

    @property
    def _name(self) -> str:
        return ", ".join(map(str, self.term)) if isinstance(self.term, tuple) else str(self.term)

    @property
    def _heading(self) -> str:
        kind = self._traits.ratio_name.capitalize() or "Estimate"
        return f"{kind} ({100 * (1 - self._alpha):g}% CI)"


def sensitivity(
    result: "PooledResult",
    fitted: Fitted,
    name: str,
    shifts: Sequence[Any],
    level: Any,
    term: Any,
    null: float,
    alpha: float,
) -> Sensitivity:
    sample, original = fitted.sample, result.estimates
    data, index = sample.data, original.facts.index
    if data.variable(name).name not in sample.record.models or not data.varies([name]):
        raise SvymiError(
            f"{name!r} has no imputed values of its own to shift.",
            f"The imputed columns are {listing(sample.record.models)}.",
        )
    sizes, level = _read_shifts(shifts, level)
    level = _default_level(data, name) if level is None else level
    place = _followed(fitted, original, name, level) if term is None else position(term, index)
    # The first run has the survey's own shift, if any, so it estimates what `result` does.
    own = sample.record.specification.rule(name).shift or (0 if level is None else {level: 0})
    asked = [own, *(size if level is None else {level: size} for size in sizes)]
    samples = shifted_samples(sample, name, asked, fitted.analysis.domains.sources)
    with showing("Estimating") as progress:
        base, *others = (
            Run(fitted.analysis).estimates(each, progress.part(done, len(samples)))
            for done, each in enumerate(samples)
        )
    frames = _anchored_frames(others, base, original, require_alpha(alpha))

    parts = index if index.nlevels > 1 else [(label,) for label in index]
    labels = [(size, *label) for size in sizes for label in parts]
    frame = pd.concat(frames).set_axis(in_given_order(labels, ["shift", *index.names]))
    followed = frame.iloc[place :: len(index)].set_axis(pd.Index(sizes, name="shift"))
    meaning = f"units added to the imputed values of {name}"
    if level is not None:
        meaning = f"added to the log odds that an imputed {name} is {level}"
    tipping_point = _tipping_point(followed, null)
    return Sensitivity(
        index[place], tipping_point, frame, followed, original.traits, meaning, null, alpha
    )


def _read_shifts(shifts: Any, level: Any) -> tuple[list[float], Any]:
    """The sizes in order, and the level. It may be named as in a `Rule`: [{"Yes": 0.5}, ...]."""
    listed = list(shifts) if np.iterable(shifts) else []
    if all(isinstance(shift, Mapping) for shift in listed):
        levels = {label for shift in listed for label in shift}
        if len(levels) == 1:
            (level,) = levels
            listed = [shift.get(level, 0) for shift in listed]
    are_numbers = all(isinstance(size, Real) and np.isfinite(float(size)) for size in listed)
    if not (are_numbers and 0 < len(listed) <= MOST_SHIFTS):
        raise SvymiError(
            f"shifts is a list of up to {MOST_SHIFTS} numbers, such as [-4, -2, 0, 2, 4].",
            "For a category, name one level with level=.",
        )
    return sorted(set(map(float, listed))), level


def _default_level(data: CompletedData, name: str) -> Any:
    """None for a number; for a question with two answers, the one that means yes."""
    column = data.variable(name).column
    answers = column.labels_of(data.table_levels(name))
    if column.is_numeric and len(answers) != 2:
        return None
    yes = [label for label in answers if _means_yes(label)]
    if len(answers) != 2 or len(yes) != 1:
        raise SvymiError(
            f"{name!r} holds the categories {listing(answers)}.",
            f"Name the one whose log odds are shifted, as in level={answers[-1]!r}.",
        )
    return yes[0]


def _means_yes(label: Any) -> bool:
    return label == 1 or str(label).casefold() in EVENT_LABELS


def _followed(fitted: Fitted, estimates: Estimates, name: str, level: Any) -> int:
    """The place of the estimate that a reader would look at first."""
    facts, data = estimates.facts, fitted.sample.data
    if MODEL_TERM not in facts:
        terms = facts.index.get_level_values(-1)
        is_level = [level is not None and term == level for term in terms]
        return int(np.argmax(is_level if any(is_level) else [*map(_means_yes, terms)]))
    coding = getattr(fitted.analysis.estimator, "coding", None)
    using_it = {
        coefficient.term
        for coefficient in (coding.coefficients if coding else ())
        for factor, _ in coefficient.parts
        if name in data.sources(factor.expression.columns)
    }
    uses_it = facts[MODEL_TERM].isin(using_it)
    is_effect = ~facts[MODEL_TERM].isin(estimates.traits.baseline)
    return int(np.argmax(uses_it if uses_it.any() else is_effect))


def _anchored_frames(
    shifted: Sequence[Estimates], base: Estimates, original: Estimates, alpha: float
) -> list[pd.DataFrame]:
    """Each less the Monte Carlo error by which `base`, from the same draws, misses `original`."""

    def anchored(each: Estimates) -> pd.DataFrame:
        pooled = _anchored(each.pooled, base.pooled, original.pooled)
        return as_frame(replace(each, pooled=pooled), alpha)

    # Limits that do not follow from the SE, such as a quantile's, have an error of their own.
    limits = ["ci_low", "ci_high"]
    misses = (as_frame(original, alpha)[limits] - anchored(base)[limits]).fillna(0).to_numpy()
    frames = [anchored(each) for each in shifted]
    for frame in frames:
        frame[limits] += misses
    return frames


def _anchored(shifted: Pooled, base: Pooled, original: Pooled) -> Pooled:
    """Moved and stretched by what would give `base` the original's estimates, FMI and SEs."""

    def odds(pooled: Pooled) -> Floats:
        return _ratio(pooled.analyses.between, pooled.analyses.within)

    def with_original_fmi(pooled: Pooled) -> Pooled:
        deviations = pooled.analyses.estimates - pooled.estimate
        estimates = pooled.estimate + deviations * np.sqrt(_ratio(odds(original), odds(base)))
        return replace(pooled, analyses=replace(pooled.analyses, estimates=estimates))

    stretch = _ratio(original.se, with_original_fmi(base).se)
    target = original.estimate + shifted.estimate - base.estimate
    return with_original_fmi(shifted).combine(np.diag(stretch), target - stretch * shifted.estimate)


def _ratio(above: Floats, below: Floats) -> Floats:
    """1 where either is zero or absent, and so tells nothing."""
    return np.divide(above, below, out=np.ones(len(above)), where=(above > 0) & (below > 0))


def _tipping_point(followed: pd.DataFrame, null: float) -> float:
    """The shift nearest zero at which a limit, drawn straight between shifts, meets `null`."""
    shifts, crossings = followed.index.to_numpy(), []
    for limit in ("ci_low", "ci_high"):
        gaps = followed[limit].to_numpy() - null
        for (left, right), (before, after) in zip(pairwise(shifts), pairwise(gaps), strict=True):
            if before * after <= 0 and before != after:
                crossings.append(float(left + (right - left) * before / (before - after)))
    return min(crossings, key=abs, default=np.nan)
