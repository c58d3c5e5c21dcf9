"""The effect of an exposure within subgroups, with a test that it is the same in all."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from svymi.data.coding import Coefficient
from svymi.data.frames import Names, as_names
from svymi.errors import SvymiError
from svymi.manuscript.counts import cases_and_rows
from svymi.manuscript.model import FittedModel, readable
from svymi.pooling.joint import FTest, as_row
from svymi.pooling.variances import Pooled
from svymi.reporting.cells import count_of, effect, p_value
from svymi.reporting.frame import in_given_order
from svymi.reporting.grid import INDENT
from svymi.reporting.labels import Labels
from svymi.reporting.paper_plots import plot_forest_table
from svymi.reporting.summary import Footnotes
from svymi.reporting.table import Shown, Table

MOST_GROUPS = 50
LEGEND = (
    "The model is fitted within each group. p for interaction: design-adjusted Wald test that the "
    "groups' coefficients are equal. Counts are unweighted."
)


@dataclass(frozen=True, eq=False, repr=False)
class Subgroups(Shown):
    """The result of `PooledResult.subgroups`. It prints as its table.

    Examples:
        >>> import svymi
        >>> found = (
        ...     svymi.simulated.survey().glm("bmi ~ age").subgroups("age", by=["sex", "education"])
        ... )
        >>> found.to_frame().index.names
        FrozenList(['variable', 'level', 'term'])
    """

    _frame: pd.DataFrame
    _overall: pd.DataFrame
    _coefficients: Mapping[str, tuple[Any, Coefficient]]
    _model: FittedModel
    _column: str

    def to_frame(self) -> pd.DataFrame:
        """The numbers, on the scale of the coefficients.

        Returns:
            A row for each variable, level and term, with the columns of a result's frame,
            `p_interaction`, and the number of `cases` if the outcome is an event.

        Examples:
            >>> import svymi
            >>> "p_interaction" in svymi.simulated.survey().glm("bmi ~ age").subgroups(
            ...     "age", by="sex"
            ... ).to_frame()
            True
        """
        return self._frame.copy()

    def to_table(self, labels: Mapping[Any, Any] | None = None) -> Table:
        """The table for a paper, with ratios where the model has them.

        Args:
            labels: Display labels for columns and levels, as in `ImputedSurvey.table_one`.

        Returns:
            The table.

        Examples:
            >>> import svymi
            >>> svymi.simulated.survey().glm("bmi ~ age").subgroups(
            ...     "age", by="sex"
            ... ).to_table().headers[0]
            'Subgroup'
        """
        return self._laid_out(Labels(labels))[0]

    def plot(self, labels: Mapping[Any, Any] | None = None) -> Any:
        """A forest plot, with the counts, the estimates and the p-values beside it.

        Args:
            labels: Display labels for columns and levels, as in `ImputedSurvey.table_one`.

        Returns:
            The matplotlib figure.

        Examples:
            >>> import svymi
            >>> figure = svymi.simulated.survey().glm("bmi ~ age").subgroups("age", by="sex").plot()
        """
        table, drawn = self._laid_out(read := Labels(labels))
        name = self._model.result.estimates.traits.ratio_name
        return plot_forest_table(
            table,
            drawn,
            f"{name.capitalize() or 'Coefficient'} for {read.column(self._column)}",
            bool(name),
        )

    def _laid_out(self, labels: Labels) -> tuple[Table, list[Any]]:
        """The table, and for each of its rows the estimate and limits to draw, if any."""
        traits, footnotes = self._model.result.estimates.traits, Footnotes()
        rows: list[list[str]] = []
        drawn: list[Any] = []

        def add(label: str, size: str = "", row: Any = None, p: str = "") -> None:
            marks = "" if row is None else footnotes.marks(row.note)
            rows.append(
                [
                    label + marks,
                    size,
                    "" if row is None else effect(row, bool(traits.ratio_name)),
                    p,
                ]
            )
            drawn.append(None if row is None else (row.estimate, row.ci_low, row.ci_high))

        def add_group(label: str, indent: str, part: pd.DataFrame) -> None:
            first, *_ = records = list(part.itertuples())
            size = count_of(getattr(first, "cases", None), first.n)
            add(indent + label, size, first if len(records) == 1 else None)
            for term, row in zip(
                part.index.get_level_values(-1), records if len(records) > 1 else (), strict=False
            ):
                outcome, coefficient = self._coefficients[term]
                add(
                    indent
                    + INDENT
                    + f"{outcome}: " * (outcome != "")
                    + readable(coefficient, labels, with_names=False),
                    row=row,
                )

        add_group("Overall", "", self._overall)
        for name, part in self._frame.groupby(level=0, sort=False):
            add(labels.column(name), p=p_value(part["p_interaction"].iloc[0]))
            size = len(self._coefficients)
            for start in range(0, len(part), size):
                add_group(
                    labels.level(name, part.index[start][1]),
                    INDENT,
                    part.iloc[start : start + size],
                )
        kind = traits.ratio_name.capitalize() or "Coefficient"
        headers = [
            "Subgroup",
            "Cases / n" if "cases" in self._frame else "n",
            f"{kind} (95% CI)",
            "p for\ninteraction",
        ]
        title = f"{kind} for {labels.column(self._column)}, by subgroup"
        return Table(
            title, headers, rows, self._frame, traits.scope, (*footnotes.lines, LEGEND)
        ), drawn


def subgroups(model: FittedModel, column: str, by: Names) -> Subgroups:
    factors, regression, data = model.factors_of(column), model.regression, model.fitted.sample.data
    own = [
        each for each in model.coefficients() if all(factor in factors for factor, _ in each.parts)
    ]
    coefficients = {
        prefix + each.name: (outcome, each)
        for outcome, prefix in regression.equations.items()
        for each in own
    }
    if not (names := as_names(by, "by")) or not own:
        raise SvymiError(
            f"subgroups needs grouping columns in by=, and a main effect of {column!r} in the "
            "model."
        )
    frames, index = [], []
    for name in names:
        if len(data.table_levels(name)) > MOST_GROUPS or any(
            f.expression.columns == (name,) for f in factors
        ):
            raise SvymiError(
                f"{name!r} is the exposure itself, or has over {MOST_GROUPS} values.",
                f"Make groups with assign(groups='cut({name}, [...])').",
            )
        within = regression.without(name)
        if crossed := [
            term
            for term in within.formula.terms
            if len(term) > 1 and any(f.text == g.expression.text for f in term for g in factors)
        ]:
            raise SvymiError(
                f"{column!r} has no one effect in this model, since it stands in "
                f"{':'.join(f.text for f in crossed[0])}.",
                "Fit it without that term.",
            )
        result = model.again(within, by=name)
        frame = _with_counts(result.to_frame(), FittedModel.of(result, "subgroups"))
        wanted = (
            frame.index.get_level_values(-1).isin(list(coefficients)) & (frame["n"] > 0).to_numpy()
        )
        places = np.flatnonzero(wanted).reshape(-1, len(coefficients))
        test = as_row(partial(_equal_in_all, result.estimates.pooled, places))
        frames.append(frame[wanted].assign(p_interaction=test["p_value"]).reset_index(drop=True))
        index += [(name, *label) for label in frame.index[wanted]]
    table = pd.concat(frames).set_axis(in_given_order(index, ["variable", "level", "term"]))
    overall = _with_counts(model.result.to_frame(), model).loc[list(coefficients)]
    return Subgroups(table, overall, coefficients, model, column)


def _with_counts(frame: pd.DataFrame, model: FittedModel) -> pd.DataFrame:
    cases, _ = cases_and_rows(model)
    return frame if cases is None else frame.assign(cases=cases.repeat(len(frame) // len(cases)))


def _equal_in_all(pooled: Pooled, places: Any) -> FTest:
    """`places` has a row for each group. One with no estimate is left out."""
    places = places[~np.isnan(pooled.variance[places]).any(axis=1)]
    if len(places) < 2:
        raise SvymiError("Fewer than two groups have an estimate.")
    picks = np.eye(len(pooled.estimate))[places]
    return pooled.combine((picks[1:] - picks[0]).reshape(-1, picks.shape[-1])).test_zero()
