"""A restricted cubic spline in one exposure, against a reference value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from svymi.arrays import Floats
from svymi.data.expressions import Expression, quote
from svymi.data.splines import harrell_knots, restricted_cubic
from svymi.engine.run import Estimates
from svymi.errors import SvymiError
from svymi.estimators.contract import Traits
from svymi.manuscript.model import FittedModel
from svymi.pooling.joint import as_row
from svymi.reporting.cells import effect, p_in_words
from svymi.reporting.frame import as_frame, blank_facts, in_given_order
from svymi.reporting.labels import Labels
from svymi.reporting.paper_plots import plot_curve
from svymi.reporting.table import Shown, Table

POINTS, MOST_ROWS_PRINTED = 100, 12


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
        """The curve at up to a dozen of its values, as ratios where the model has them.

        Args:
            labels: Display labels for columns, as in `ImputedSurvey.table_one`.

        Returns:
            The table, with the two tests in its footnote.

        Examples:
            >>> import svymi
            >>> len(
            ...     svymi.simulated.survey()
            ...     .glm("bmi ~ age")
            ...     .dose_response("age", at=[30, 60])
            ...     .to_table()
            ...     .rows
            ... )
            2
        """
        traits, name = self.model.estimates.traits, Labels(labels).column(self._column)
        values = self._frame.index.get_level_values(-1)
        shown = self._frame[
            values.isin(values.unique()[:: -(-values.nunique() // MOST_ROWS_PRINTED)])
        ]
        rows = [
            [
                f"{row.Index[0]}: {row.Index[1]:.4g}"
                if isinstance(row.Index, tuple)
                else f"{row.Index:.4g}",
                effect(row, bool(traits.ratio_name)),
            ]
            for row in shown.itertuples()
        ]
        knots = ", ".join(f"{knot:.4g}" for knot in self.knots)
        note = f"Restricted cubic spline with knots at {knots}. {'; '.join(self._tests)}."
        return Table(
            f"{self._kind} by {name}, against {self.reference:.4g}",
            [name, f"{self._kind} (95% CI)"],
            rows,
            self._frame,
            traits.scope,
            [note],
        )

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
        names = Labels(labels).column(self._column), f"{self._kind} (95% CI)"
        ratio = bool(self.model.estimates.traits.ratio_name)
        return plot_curve(
            self._frame,
            self.reference,
            self._distribution,
            names,
            "\n".join(self._tests),
            ratio,
            ax,
        )

    @property
    def _kind(self) -> str:
        return self.model.estimates.traits.ratio_name.capitalize() or "Difference"

    @property
    def _tests(self) -> list[str]:
        return [
            f"Overall {p_in_words(self.p_overall)}",
            f"Non-linearity {p_in_words(self.p_nonlinear)}",
        ]


def dose_response(
    model: FittedModel, name: str, knots: Any, reference: float | None, at: Sequence[float] | None
) -> DoseResponse:
    data, regression = model.fitted.sample.data, model.regression
    if not data.variable(name).column.is_numeric:
        raise SvymiError(
            f"{name!r} holds categories, and a dose-response curve needs a number.", "Use trend."
        )
    own, kept = data.sources([name]), []
    for term in regression.formula.terms:
        of_it = [name in f.columns or data.sources(f.columns) == own for f in term]
        if any(of_it) and not (all(of_it) and all(data.sources(f.columns) == own for f in term)):
            raise SvymiError(
                f"{name!r} has no one curve in this model, since it stands in "
                f"{':'.join(f.text for f in term)}.",
                "Fit it without that term.",
            )
        kept += [term] * (not any(of_it))
    # The knots go into the formula, which makes the redraw and the curve use the same ones.
    with_it = (
        model.again(regression.with_terms([*kept, (Expression.of_column(name),)]))
        if name not in data.sources(regression.columns) | {*regression.columns}
        else model.result
    )
    columns, weights = FittedModel.of(with_it, "dose_response").rows.stacked([name])
    values = columns[name].values
    places = harrell_knots(values, knots) if np.ndim(knots) == 0 else np.asarray(knots, dtype=float)
    low, median, high = np.quantile(
        values, [0.01, 0.5, 0.99], weights=weights, method="inverted_cdf"
    )
    grid = np.linspace(low, high, POINTS) if at is None else np.unique(at)
    reference = float(median if reference is None else reference)
    if not (len(grid) and grid.dtype.kind in "if" and np.isfinite([*grid, reference]).all()):
        raise SvymiError(f"reference is a value of {name!r}, and at a list of them.")
    basis = restricted_cubic(np.append(grid, reference), places)
    spline = Expression(
        f"rcs({name})", Expression.parse(f"rcs({quote(name)}, {places.tolist()})", data.names).tree
    )
    result = model.again(regression.with_terms([(spline,), *kept]))
    fitted, pooled = FittedModel.of(result, "dose_response"), result.estimates.pooled
    equations = fitted.regression.equations
    positions = np.array(
        [
            result.params.index.get_indexer(
                [prefix + c.name for c in fitted.coefficients(spline.text)]
            )
            for prefix in equations.values()
        ]
    )
    contrasts = ((basis[:-1] - basis[-1]) @ np.eye(len(pooled.estimate))[positions]).reshape(
        -1, len(pooled.estimate)
    )
    index = (
        in_given_order(
            [(level, value) for level in equations for value in grid.tolist()], ["level", name]
        )
        if len(equations) > 1
        else pd.Index(grid, name=name)
    )
    frame = as_frame(Estimates(pooled.combine(contrasts), blank_facts(index), Traits()), 0.05)
    tests = (
        as_row(partial(pooled.test_some, part.ravel().tolist()))["p_value"]
        for part in (positions, positions[:, 1:])
    )
    frame = frame[["estimate", "se", "df", "ci_low", "ci_high", "p_value", "fmi"]]
    return DoseResponse(
        next(tests), next(tests), reference, places.tolist(), result, frame, name, (values, weights)
    )
