"""A fitted regression, as the analyses that follow from it need it."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from svymi.arrays import Floats
from svymi.data.coding import Coefficient, Factor
from svymi.data.columns import Column, read_column
from svymi.data.expressions import Expression
from svymi.data.frames import Names, as_frame, require_columns
from svymi.data.rows import AnalysedRows
from svymi.data.syntax import Function, constant
from svymi.engine.analysis import analysed_rows
from svymi.engine.request import Fitted
from svymi.errors import SvymiError, listing
from svymi.estimators.contract import Estimator
from svymi.estimators.regression import Regression
from svymi.pooling.intervals import Interval
from svymi.reporting.frame import require_alpha
from svymi.reporting.labels import Labels

if TYPE_CHECKING:
    from svymi.results.result import PooledResult


@dataclass(frozen=True, eq=False)
class FittedModel:
    """`regression` is bound: it knows its levels and knots."""

    result: "PooledResult"
    fitted: Fitted
    regression: Regression

    @classmethod
    def of(cls, result: Any, call: str, whole: bool = False) -> "FittedModel":
        """With `whole`, it must be one model, and not one for each of some domains."""
        fitted = getattr(result, "fitted", None)
        if fitted is None or not isinstance(fitted.analysis.estimator, Regression):
            raise SvymiError(f"{call} needs the result of a regression, from glm, cox or fit.")
        if whole and fitted.request.by:
            raise SvymiError(
                f"{call} needs one model, and this result has one for each group of "
                f"{listing(fitted.request.by)}.",
                "Fit a group with where=.",
            )
        return cls(result, fitted, fitted.analysis.estimator)

    @cached_property
    def rows(self) -> AnalysedRows:
        return analysed_rows(self.fitted.sample, self.fitted.analysis.domains)

    def again(self, estimator: Estimator, by: Names = None) -> "PooledResult":
        request = self.fitted.request
        return self.result.survey.estimate(
            estimator, by=by or request.by, where=request.where, strict=request.strict
        )

    def factors_of(self, name: str) -> list[Factor]:
        """The factors that go by that name, or else those that are made of that column alone."""
        factors = self.regression.coding.factors.values()
        found = [f for f in factors if name in (f.name, f.expression.text)] or [
            f for f in factors if f.expression.columns == (name,)
        ]
        if not found:
            raise SvymiError(
                f"The model has no term {name!r}; it has {listing(f.name for f in factors)}."
            )
        return found

    def coefficients(self, term: str | None = None) -> list[Coefficient]:
        """Those that are effects, of all terms or of one."""
        return [
            each
            for each in self.regression.coding.coefficients
            if each.parts and term in (None, each.term)
        ]

    def trend(
        self, name: str, scores: Sequence[float] | Mapping[Any, float] | None = None
    ) -> "PooledResult":
        factor = next((f for f in self.factors_of(name) if f.labels), None)
        if factor is None or factor.labels is None:
            raise SvymiError(
                f"{name!r} is a number in this model, so its own coefficient is the trend."
            )
        if scores is None and not is_ordered(factor):
            raise SvymiError(
                f"The levels of {name!r} have no order but the alphabet's: "
                f"{listing(factor.labels)}.",
                "Make it an ordered Categorical, or give scores={level: number}.",
            )
        levels = factor.labels
        chosen = (
            [scores.get(level) for level in levels]
            if isinstance(scores, Mapping)
            else range(1, len(levels) + 1)
            if scores is None
            else scores
        )
        if len(chosen) != len(levels) or np.array(chosen).dtype.kind not in "if":
            raise SvymiError(f"scores needs a number for each of {listing(levels)}.")
        arguments = [
            factor.expression.tree,
            constant(list(levels)),
            constant(np.array(chosen).tolist()),
        ]
        scored = Expression(name, ast.Call(constant(Function("score")), arguments, []))
        terms = [
            tuple(scored if f.text == factor.expression.text else f for f in term)
            for term in self.regression.formula.terms
        ]
        return self.again(self.regression.with_terms(terms))

    def predict(self, frame: Any, alpha: float) -> pd.DataFrame:
        frame, model, pooled = (
            as_frame(frame, "frame"),
            self.regression,
            self.result.estimates.pooled,
        )
        columns = {name: self._column(frame, name) for name in model.predictors}
        known = ~np.isnan(sum((column.values for column in columns.values()), np.zeros(len(frame))))
        columns = {name: column.take(known) for name, column in columns.items()}
        for factor in model.coding.factors.values():
            if factor.labels is not None and np.isnan(factor.values(columns)).any():
                raise SvymiError(
                    f"{factor.name!r} has a level that the model did not see; it saw "
                    f"{listing(factor.labels)}."
                )
        if np.isnan(pooled.variance).any():
            raise SvymiError(
                "The model has a coefficient with no estimate, so it cannot predict.",
                "See its notes.",
            )
        matrix = model.coding.matrix(columns, int(known.sum()))
        linear = pooled.linearise(
            lambda coefficients: model.linear_predictions(columns, matrix, coefficients).ravel()
        )
        limits = np.sort(
            model.inverse_link(np.array(Interval().limits(linear, frame, require_alpha(alpha)))),
            axis=0,
        )
        slopes = np.diff(
            model.inverse_link(linear.estimate + 1e-4 * linear.se * np.array([[-1], [1]])), axis=0
        )[0]
        found = {
            "estimate": model.inverse_link(linear.estimate),
            "se": np.abs(slopes) / 2e-4,
            "df": linear.df,
            "ci_low": limits[0],
            "ci_high": limits[1],
        }
        levels = getattr(model, "levels", [None])
        table = pd.DataFrame(found, np.flatnonzero(known.repeat(len(levels)))).reindex(
            range(len(frame) * len(levels))
        )
        table.index = frame.index.repeat(len(levels))
        return (
            table
            if len(levels) == 1
            else table.set_index(pd.Index(levels * len(frame), name="level"), append=True)
        )

    def _column(self, frame: pd.DataFrame, name: str) -> Column:
        """With the levels that it has in the survey."""
        data = self.fitted.sample.data
        if name not in frame and isinstance(derivation := data.derivations.get(name), Expression):
            return derivation.evaluate(
                {source: self._column(frame, source) for source in derivation.columns},
                may_match_nothing=True,
            )
        require_columns([name], frame.columns)
        given, own = read_column(frame[name]), data.variable(name).column
        if own.is_numeric:
            if not (given.is_numeric or given.is_boolean):
                raise SvymiError(
                    f"{name!r} is a number in the model, but the frame has {listing(given.labels)}."
                )
            return given if given.is_numeric else own.with_values(given.values)
        present = np.unique(given.values[~np.isnan(given.values)])
        labels, places = (
            given.labels_of(present),
            {label: place for place, label in enumerate(own.labels)},
        )
        if unknown := [label for label in labels if label not in places]:
            raise SvymiError(
                f"{name!r} has {listing(unknown)}, which the model did not see; it saw "
                f"{listing(own.labels)}."
            )
        codes: Floats = np.array([*map(places.get, labels), np.nan], dtype=float)
        return replace(own, values=codes[np.searchsorted(present, given.values)])


def is_ordered(factor: Factor) -> bool:
    """Levels are in order if someone chose it, or if they count upward, as Q1 to Q4 do."""
    labels = list(map(str, factor.labels or ()))
    numbers = [re.search(r"\d+(\.\d+)?", label) for label in labels]
    rising = (
        all(numbers) and (np.diff([float(number[0]) for number in numbers if number]) > 0).all()
    )
    return bool(factor.ordered or len(labels) == 2 or rising or labels != sorted(labels))


def level_of(factor: Factor, part: str) -> Any:
    """The level that a coefficient's part, such as "T.Q2", names; or None under other contrasts."""
    return next(
        (level for level in factor.labels or () if part in (f"T.{level}", str(level))), None
    )


def readable(coefficient: Coefficient, labels: Labels, with_names: bool = True) -> str:
    """Its levels, and the names of its numbers. Never "q[T.Q2]"."""
    texts = []
    for factor, part in coefficient.parts:
        name, level = display_name(factor, labels), level_of(factor, part)
        if level is not None:
            level = labels.level(factor.name, level)
            texts.append(f"{name}: {level}" if with_names else level)
        else:
            texts.append(
                name
                if factor.width == 1 and not factor.labels
                else f"{name}, term {int(part) + 1 if part.isdigit() else part}"
            )
    return " × ".join(texts)


def display_name(factor: Factor, labels: Labels) -> str:
    """The caller's label, or else the expression without the formula's own syntax."""
    if (
        label := labels.column(factor.name)
    ) != factor.name or factor.name in factor.expression.columns:
        return label
    text = re.sub(r"^I\((.*)\)$", r"\1", factor.name).replace("np.", "")
    if len(columns := factor.expression.columns) == 1 and (
        kind := re.match(r"(q?cut|rcs|bs|cr|cc)\(", text)
    ):
        return labels.column(columns[0]) + (" (spline)" if "cut" not in kind[1] else "")
    text = re.sub(r" ?\*\* ?([23])\b", lambda power: "²³"[int(power[1]) - 2], text)
    return re.sub(
        r"\w+", lambda word: labels.column(word[0]) if word[0] in columns else word[0], text
    )
