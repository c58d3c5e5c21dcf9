"""The effect of an exposure within subgroups, with a test that it is the same in all."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints
from svymi.data.coding import Coefficient, Factor
from svymi.data.frames import Names, as_names
from svymi.errors import SvymiError
from svymi.estimators.regression import Regression
from svymi.manuscript.counts import cases_and_rows
from svymi.manuscript.model import FittedModel
from svymi.manuscript.wording import (
    capitalised,
    coefficient_name,
    expression_name,
    level_of,
)
from svymi.pooling.joint import FTest, as_row
from svymi.pooling.variances import Pooled
from svymi.reporting.cells import common_decimals, count_of, effect, p_value
from svymi.reporting.frame import in_given_order
from svymi.reporting.grid import INDENT
from svymi.reporting.labels import Labels
from svymi.reporting.paper_plots import plot_forest_table
from svymi.reporting.summary import Footnotes
from svymi.reporting.table import Shown, Table

MOST_GROUPS = 50
LEGEND = (
    "The model is fitted within each group, without the grouping variable. The p for interaction "
    "is from a design-based Wald test that the groups' coefficients are equal. Counts are "
    "unweighted. CI, confidence interval."
)
LEFT_OUT = "groups with no standard error are left out of this test"


@dataclass(frozen=True, eq=False, repr=False)
class Subgroups(Shown):
    """The result of `PooledResult.subgroups`. It prints as its table.

    Examples:
        >>> import svymi
        >>> model = svymi.simulated.survey().glm("bmi ~ age")
        >>> model.subgroups("age", by=["sex", "education"]).to_frame().index.names
        FrozenList(['variable', 'level', 'term'])
    """

    _frame: pd.DataFrame
    _overall: pd.DataFrame
    _test_notes: Mapping[str, str]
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
            >>> found = svymi.simulated.survey().glm("bmi ~ age").subgroups("age", by="sex")
            >>> "p_interaction" in found.to_frame()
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
            >>> found = svymi.simulated.survey().glm("bmi ~ age").subgroups("age", by="sex")
            >>> found.to_table().headers[0]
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
        read = Labels(labels)
        table, drawn = self._laid_out(read)
        return plot_forest_table(table, drawn, self._effect_name(read), self._model.has_ratios)

    def _effect_name(self, labels: Labels) -> str:
        """With what the estimates compare: a level and its reference, or one unit more."""
        factor, *others = self._model.factors_of(self._column)
        name = expression_name(self._column, factor.expression.columns, labels)
        text = f"{capitalised(self._model.effect_name(labels))} for {name}"
        if others or factor.width > 1:
            return text
        if factor.labels is None:
            unit = expression_name(factor.name, factor.expression.columns, labels)
            return f"{capitalised(self._model.effect_name(labels))} per unit of {unit}"
        compared = {level_of(*each.parts[0]) for _, each in self._coefficients.values()}
        references = [level for level in factor.labels if level not in compared]
        if len(references) != 1:
            return text
        reference = labels.level(factor.name, references[0])
        if len(compared) == 1:
            return f"{text}: {labels.level(factor.name, compared.pop())} against {reference}"
        return f"{text}, against {reference}"

    def _laid_out(self, labels: Labels) -> tuple[Table, Floats]:
        """The table, and for each of its rows the estimate and limits to draw, if any."""
        model, footnotes = self._model, Footnotes()
        decimals = common_decimals(self._frame, model.has_ratios)
        rows, drawn = [], []
        for label, size, row, p in self._lines(labels, footnotes):
            if row is None:
                rows.append([label, size, "", p])
                drawn.append([np.nan] * 3)
            else:
                cell = effect(row, model.has_ratios, decimals)
                rows.append([label + footnotes.marks(row.note), size, cell, p])
                drawn.append([row.estimate, row.ci_low, row.ci_high])
        headers = [
            "Subgroup",
            "Cases / n" if "cases" in self._frame else "n",
            f"{capitalised(model.effect_name(labels))}\n(95% CI)",
            "p for\ninteraction",
        ]
        adjustments = model.adjustments(model.factors_of(self._column), labels)
        legend = f"Adjusted for {adjustments}. {LEGEND}" if adjustments else LEGEND
        title, notes = f"{self._effect_name(labels)}, by subgroup", (*footnotes.lines, legend)
        return Table(title, headers, rows, self._frame, model.scope(labels), notes), np.array(drawn)

    def _lines(self, labels: Labels, footnotes: Footnotes) -> Iterator[tuple[str, str, Any, str]]:
        """Each line's label, counts, row of a frame, and p for interaction."""
        if len(self._overall):
            yield from self._lines_of_group("Overall", "", self._overall, labels)
        size = len(self._coefficients)
        for name, part in self._frame.groupby(level=0, sort=False):
            heading = labels.column(name) + footnotes.marks(self._test_notes[name])
            yield heading, "", None, p_value(part["p_interaction"].iloc[0])
            for start in range(0, len(part), size):
                group = part.iloc[start : start + size]
                label = labels.level(name, group.index[0][1])
                yield from self._lines_of_group(label, INDENT, group, labels)

    def _lines_of_group(
        self, label: str, indent: str, group: pd.DataFrame, labels: Labels
    ) -> Iterator[tuple[str, str, Any, str]]:
        """One line, or a heading and a line for each of the exposure's coefficients."""
        rows = list(group.itertuples())
        size = count_of(getattr(rows[0], "cases", None), rows[0].n)
        yield indent + label, size, rows[0] if len(rows) == 1 else None, ""
        if len(rows) == 1:
            return
        for term, row in zip(group.index.get_level_values(-1), rows, strict=True):
            outcome, coefficient = self._coefficients[term]
            name = coefficient_name(coefficient, labels)
            if outcome != "":
                level = self._model.outcome_level(outcome, labels)
                alone = len(rows) == len(self._model.regression.equations)
                name = level if alone else f"{level}: {name}"
            yield indent + INDENT + name, "", row, ""


def subgroups(model: FittedModel, column: str, by: Names) -> Subgroups:
    factors, names = model.factors_of(column), as_names(by, "by")
    coefficients = {
        prefix + each.name: (outcome, each)
        for outcome, prefix in model.regression.equations.items()
        for each in model.coefficients()
        if all(factor in factors for factor, _ in each.parts)
    }
    if not names or not coefficients:
        raise SvymiError(
            f"subgroups needs grouping columns in by=, and a main effect of {column!r} in the "
            "model."
        )
    if any(map(model.lacks_reference, factors)):
        raise SvymiError(f"{column!r} has no reference level, since the model has no intercept.")
    # Every refusal comes before the first fit.
    models = {name: _within_groups(model, name, column, factors) for name in names}
    frames, index, notes = [], [], {}
    for name, within in models.items():
        result = model.again(within, by=name)
        grouped = FittedModel.of(result, "subgroups")
        frame = _with_counts(grouped)
        frame["note"] = frame["note"].mask(frame["note"].isin(_on_covariates(grouped, factors)), "")
        wanted = frame.index.get_level_values(-1).isin(list(coefficients)) & (frame["n"] > 0)
        places = np.flatnonzero(wanted).reshape(-1, len(coefficients))
        pooled = result.estimates.pooled
        usable = places[~np.isnan(pooled.variance[places]).any(axis=1)]
        test = as_row(partial(_equal_in_all, pooled, usable))
        notes[name] = test["note"] or (LEFT_OUT if len(usable) < len(places) else "")
        frames.append(frame[wanted].assign(p_interaction=test["p_value"]).reset_index(drop=True))
        index += [(name, *label) for label in frame.index[wanted]]
    table = pd.concat(frames).set_axis(in_given_order(index, ["variable", "level", "term"]))
    # Beside an interaction, the model's own coefficient is that of one group.
    overall = _with_counts(model).loc[[] if model.interacting_with(factors) else list(coefficients)]
    return Subgroups(table, overall, notes, coefficients, model, column)


def _within_groups(
    model: FittedModel, name: str, column: str, exposure: Sequence[Factor]
) -> Regression:
    """The model without the grouping column. Of a product with it, the other factors stay."""
    too_many = len(model.fitted.sample.data.table_levels(name)) > MOST_GROUPS
    if too_many or any(factor.expression.columns == (name,) for factor in exposure):
        raise SvymiError(
            f"{name!r} is the exposure itself, or has over {MOST_GROUPS} values.",
            f"Make groups with assign(groups='cut({name}, [...])').",
        )
    regression, texts = model.regression, {factor.expression.text for factor in exposure}
    terms = [tuple(f for f in term if f.columns != (name,)) for term in regression.formula.terms]
    for term in terms:
        of_exposure = [f.text in texts for f in term]
        uses_it = any(of_exposure) or any(column in f.columns for f in term)
        if uses_it and not all(of_exposure):
            raise SvymiError(
                f"{column!r} has no one effect in this model, since it stands in "
                f"{':'.join(f.text for f in term)}.",
                "Fit it without that term.",
            )
    return model.with_terms([term for term in terms if term], without=name)


def _on_covariates(grouped: FittedModel, exposure: Sequence[Factor]) -> set[str]:
    """The remarks of groups that lack only a covariate's reference level, which changes nothing."""

    def levels(model: Regression) -> list[Any]:
        factors = (model.coding.factors[factor.expression.text] for factor in exposure)
        return [model.outcome.labels, *(factor.labels for factor in factors)]

    models = [each for each in grouped.fitted.analysis.by_domain if isinstance(each, Regression)]
    changed = {each.remark for each in models if levels(each) != levels(grouped.regression)}
    return {each.remark for each in models} - changed


def _with_counts(model: FittedModel) -> pd.DataFrame:
    frame, (cases, _) = model.result.to_frame(), cases_and_rows(model)
    return frame if cases is None else frame.assign(cases=cases.repeat(len(frame) // len(cases)))


def _equal_in_all(pooled: Pooled, places: Ints) -> FTest:
    """`places` has a row for each group, with the positions of the exposure's coefficients."""
    if len(places) < 2:
        raise SvymiError("Fewer than two groups have an estimate.")
    picks = (places[:, :, None] == np.arange(len(pooled.estimate))).astype(float)
    return pooled.combine(np.vstack(picks[1:] - picks[0])).test_zero()
