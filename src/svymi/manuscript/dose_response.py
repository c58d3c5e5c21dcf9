"""A restricted cubic spline in one exposure, against a reference value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints
from svymi.data.completed import CompletedData
from svymi.data.expressions import Expression, quote
from svymi.data.formulas import Term
from svymi.data.splines import harrell_knots, restricted_cubic
from svymi.engine.run import Estimates
from svymi.errors import SvymiError
from svymi.estimators.contract import Traits
from svymi.manuscript.model import FittedModel
from svymi.manuscript.wording import capitalised
from svymi.pooling.joint import as_row
from svymi.reporting.cells import common_decimals, effect, p_in_words, reference_cell
from svymi.reporting.frame import as_frame, blank_facts, in_given_order
from svymi.reporting.grid import INDENT
from svymi.reporting.labels import Labels, in_words
from svymi.reporting.paper_plots import plot_curves
from svymi.reporting.table import Shown, Table

POINTS, MOST_ROUND_VALUES = 100, 12
COLUMNS = ["estimate", "se", "df", "ci_low", "ci_high", "p_value", "fmi"]


@dataclass(frozen=True, eq=False, repr=False)
class DoseResponse(Shown):
    """The result of `PooledResult.dose_response`. It prints as its table.

    Attributes:
        p_overall: For the hypothesis that the outcome does not depend on the exposure.
        p_nonlinear: For the hypothesis that the curve is a straight line on the model's scale.
        reference: The value with which the others are compared.
        knots: The spline's knots.
        model: The regression with the spline, as a `PooledResult`.

    Examples:
        >>> import svymi
        >>> curve = svymi.simulated.survey().glm("bmi ~ age").dose_response("age")
        >>> bool(curve.p_nonlinear < 0.05), len(curve.knots)
        (True, 4)
    """

    p_overall: float
    p_nonlinear: float
    reference: float
    knots: list[float]
    model: Any
    _frame: pd.DataFrame
    _tabulated: pd.DataFrame
    _column: str
    _distribution: tuple[Floats, Floats]

    def to_frame(self) -> pd.DataFrame:
        """The curve, on the scale of the coefficients.

        Returns:
            A row for each value, with its difference from the reference: `estimate`, `se`, `df`,
            `ci_low`, `ci_high`, `p_value` and `fmi`. A multinomial model has a curve for each
            level.

        Examples:
            >>> import svymi
            >>> len(svymi.simulated.survey().glm("bmi ~ age").dose_response("age").to_frame())
            100
        """
        return self._frame.copy()

    def to_table(self, labels: Mapping[Any, Any] | None = None) -> Table:
        """The curve at round values, or at those of `at`, as ratios where the model has them.

        Args:
            labels: Display labels for columns, as in `ImputedSurvey.table_one`.

        Returns:
            The table, with the two tests in its footnote.

        Examples:
            >>> import svymi
            >>> curve = svymi.simulated.survey().glm("bmi ~ age").dose_response("age", at=[30, 60])
            >>> [row[0] for row in curve.to_table().rows]
            ['30', '60']
        """
        model, read = self._fitted, Labels(labels)
        decimals = common_decimals(self._tabulated, model.has_ratios)
        rows = []
        for heading, curve in self._curves(self._tabulated, read):
            if heading:
                rows.append([heading, ""])
            for row in curve.itertuples():
                cell = effect(row, model.has_ratios, decimals)
                if row.Index == self.reference:
                    cell = reference_cell(model.has_ratios)
                rows.append([f"{INDENT if heading else ''}{row.Index:,.10g}", cell])
        knots = in_words([f"{_rounded(knot):,.10g}" for knot in self.knots])
        notes = [f"Restricted cubic spline with knots at {knots}.", f"{'. '.join(self._tests)}."]
        if adjustments := model.adjustments(model.factors_of(self._column), read):
            notes.append(f"Adjusted for {adjustments}.")
        notes += [f"{capitalised(note)}." for note in self._notes]
        name = read.column(self._column)
        title = f"{self._effect_name(read)} by {name}, against {self.reference:,.6g}"
        kind = capitalised(model.effect_name(read)) if model.has_ratios else "Difference"
        headers = [name, f"{kind} (95% CI)"]
        return Table(title, headers, rows, self._tabulated, model.scope(read), [" ".join(notes)])

    def plot(self, labels: Mapping[Any, Any] | None = None, ax: Any = None) -> Any:
        """The curve with its 95% band and both p-values, over the exposure's weighted distribution.

        Args:
            labels: Display labels for columns, as in `ImputedSurvey.table_one`.
            ax: The matplotlib axes to draw on. By default a new figure's.

        Returns:
            The figure.

        Examples:
            >>> import svymi
            >>> figure = svymi.simulated.survey().glm("bmi ~ age").dose_response("age").plot()
        """
        read = Labels(labels)
        return plot_curves(
            self._curves(self._frame, read),
            self.reference,
            self._distribution,
            (read.column(self._column), f"{self._effect_name(read)} (95% CI)"),
            "\n".join(self._tests),
            self._fitted.has_ratios,
            ax,
        )

    @property
    def _fitted(self) -> FittedModel:
        return FittedModel.of(self.model, "dose_response")

    @property
    def _tests(self) -> list[str]:
        return [
            f"Overall {p_in_words(self.p_overall)}",
            f"Non-linearity {p_in_words(self.p_nonlinear)}",
        ]

    @property
    def _notes(self) -> list[str]:
        """Why the curve has no estimate, if that is so."""
        if self._frame["se"].notna().all():
            return []
        return [note for note in self.model.to_frame()["note"].unique() if note]

    def _effect_name(self, labels: Labels) -> str:
        model = self._fitted
        outcome = model.outcome_name(labels)
        if model.has_ratios:
            return f"{capitalised(model.effect_name(labels))} for {outcome}"
        points = np.array([0.25, 2.0])
        if np.array_equal(model.regression.inverse_link(points), points):
            return f"Difference in {outcome}"
        return f"Difference in the linear predictor of {outcome}"

    def _curves(self, frame: pd.DataFrame, labels: Labels) -> list[tuple[str, pd.DataFrame]]:
        """Each level's name and its curve, or one curve with no name."""
        if frame.index.nlevels == 1:
            return [("", frame)]
        return [
            (self._fitted.outcome_level(level, labels), part.droplevel(0))
            for level, part in frame.groupby(level=0, sort=False)
        ]


def dose_response(
    model: FittedModel, name: str, knots: Any, reference: float | None, at: Sequence[float] | None
) -> DoseResponse:
    data, regression = model.fitted.sample.data, model.regression
    if not data.variable(name).column.is_numeric:
        raise SvymiError(
            f"{name!r} holds categories, and a dose-response curve needs a number.", "Use trend."
        )
    if name in regression.formula.outcome.columns:
        raise SvymiError(f"{name!r} is the model's outcome, and a curve needs an exposure.")
    others = [term for term in regression.formula.terms if not _is_replaced(data, term, name)]
    # A column that is new to the model may have rows or imputations of its own.
    if not data.sources([name]) <= data.sources(regression.columns):
        linear = model.with_terms([*others, (Expression.of_column(name),)])
        model = FittedModel.of(model.again(linear), "dose_response")
    columns, weights = model.rows.stacked([name])
    values = columns[name].values
    if np.isnan(values).any():
        raise SvymiError(f"{name!r} is missing in some of the model's rows.", "Use where=.")
    places = harrell_knots(values, knots) if np.ndim(knots) == 0 else _numbers(knots, "knots")
    low, median, high = np.quantile(
        values, [0.01, 0.5, 0.99], weights=weights, method="inverted_cdf"
    )
    base = float(median) if reference is None else _numbers([reference], "reference").item()
    if at is None:
        grid, tabulated = np.linspace(low, high, POINTS), np.union1d(_round_values(low, high), base)
    else:
        grid = tabulated = _numbers(at, "at")

    # The knots go into the formula, which makes the redraw and the curve use the same ones.
    call = Expression.parse(f"rcs({quote(name)}, {places.tolist()})", data.names)
    spline = Expression(f"rcs({name})", call.tree)
    result = model.again(model.with_terms([(spline,), *others]))
    fitted = FittedModel.of(result, "dose_response")
    names = [each.name for each in fitted.coefficients(spline.text)]
    prefixes = fitted.regression.equations.values()
    positions = np.array(
        [result.params.index.get_indexer([p + n for n in names]) for p in prefixes]
    )

    def p_of(tested: Ints) -> float:
        test = partial(result.estimates.pooled.test_some, tested.ravel().tolist())
        return float(as_row(test)["p_value"])

    def curve(points: Floats) -> pd.DataFrame:
        basis = restricted_cubic(np.append(points, base), places)
        return _differences(fitted, positions, basis[:-1] - basis[-1], pd.Index(points, name=name))

    frame = curve(grid)
    # The spline's first column is the exposure itself, and the others bend it.
    return DoseResponse(
        p_overall=p_of(positions),
        p_nonlinear=p_of(positions[:, 1:]),
        reference=base,
        knots=places.tolist(),
        model=result,
        _frame=frame,
        _tabulated=frame if tabulated is grid else curve(tabulated),
        _column=name,
        _distribution=(values, weights),
    )


def _differences(
    model: FittedModel, positions: Ints, basis: Floats, values: pd.Index
) -> pd.DataFrame:
    """`positions` has a row for each outcome's equation, with the spline's coefficients."""
    pooled, levels = model.result.estimates.pooled, list(model.regression.equations)
    contrasts = np.vstack([basis @ np.eye(len(pooled.estimate))[own] for own in positions])
    index = values
    if len(levels) > 1:
        labels = [(level, value) for level in levels for value in values]
        index = in_given_order(labels, ["level", values.name])
    return as_frame(Estimates(pooled.combine(contrasts), blank_facts(index), Traits()), 0.05)[
        COLUMNS
    ]


def _is_replaced(data: CompletedData, term: Term, name: str) -> bool:
    """Whether a term is another form of the exposure, such as its logarithm or its quartiles."""
    sources = data.sources([name])

    def origins(column: str) -> set[str]:
        if column == name or (len(sources) == 1 and column in sources):
            return {name}
        if column not in data.derivations:
            return {column}
        return set().union(*map(origins, data.derivations[column].columns))

    found = set().union(*(origins(column) for factor in term for column in factor.columns))
    if name in found and len(found) > 1:
        raise SvymiError(
            f"{name!r} has no one curve in this model, since it stands in "
            f"{':'.join(factor.text for factor in term)}.",
            "Fit it without that term.",
        )
    return name in found


def _numbers(given: Any, argument: str) -> Floats:
    values = np.atleast_1d(given)
    if not (values.size and values.dtype.kind in "if" and np.isfinite(values).all()):
        raise SvymiError(f"{argument} takes values of the exposure; got {given!r}.")
    return np.unique(values).astype(float)


def _round_values(low: float, high: float) -> Floats:
    """The multiples of 1, 2 or 5 times a power of ten that lie between the two."""
    least = (high - low) / (MOST_ROUND_VALUES - 1) or 1
    steps = 10 ** np.floor(np.log10(least)) * np.array([1, 2, 5, 10])
    step = steps[steps >= least][0]
    multiples = np.arange(np.ceil(low / step), np.floor(high / step) + 1)
    return np.array([float(f"{multiple * step:z.12g}") for multiple in multiples])


def _rounded(value: float) -> float:
    return round(value) if abs(value) >= 1000 else float(f"{value:.4g}")
