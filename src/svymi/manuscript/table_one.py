"""The table that describes a paper's participants."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from svymi.arrays import Floats
from svymi.data.coding import Factor
from svymi.data.expressions import Expression
from svymi.errors import SvymiError
from svymi.estimators.contract import Estimator
from svymi.estimators.means import MeanWithSD, ProportionWithCount
from svymi.estimators.quantile import Quantile
from svymi.estimators.ranks import MeanRanks
from svymi.pooling.joint import FTest, as_row
from svymi.reporting.cells import WITHHELD, Cell, Number, decimals_for, fixed, p_value
from svymi.reporting.frame import in_given_order
from svymi.reporting.grid import INDENT
from svymi.reporting.labels import Labels
from svymi.reporting.summary import Footnotes
from svymi.reporting.table import Table

OVERALL = "Overall"
# Whole numbers with no more values than this may be codes, which must not be averaged.
MOST_VALUES_BY_LEVEL = 10


@dataclass(frozen=True)
class Characteristic:
    """One variable of the table. Its `kind` is "levels", "mean" or "median"."""

    name: str
    variable: Expression
    kind: str

    @property
    def estimator(self) -> Estimator:
        return (ProportionWithCount if self.kind == "levels" else MeanWithSD)(self.variable)


@dataclass(frozen=True, eq=False)
class TableOne:
    """`survey` has imputations that suit every row, so that all rest on the same ones."""

    survey: Any
    by: str | None
    where: str | None
    labels: Labels
    with_se: bool

    def table(self, characteristics: Sequence[Characteristic], tests: bool, smd: bool) -> Table:
        tests, smd = tests and self.by is not None, smd and self.by is not None
        rows, frames, footnotes = [], {}, Footnotes()
        for each in characteristics:
            frame, means = self._described(each.estimator)
            test = (
                as_row(partial(self._test, each, means))
                if tests
                else {"p_value": np.nan, "note": ""}
            )
            difference = (
                standardised_difference(frame.iloc[len(frame) // frame.index.levshape[0] :])
                if self.by
                else np.nan
            )
            if each.kind == "median":
                frame, _ = self._described(Quantile.of(each.variable, [0.5, 0.25, 0.75]))
            frames[each.name] = frame = frame.assign(p_value=test["p_value"], smd=difference)
            notes = [*(frame["note"] if each.kind != "median" else ()), test["note"]]
            tail = [
                *[p_value(test["p_value"])] * tests,
                *[fixed(difference, 2)] * smd,
                fixed(100 * frame["p_missing"].iloc[0], 1),
            ]
            rows += self._rows(each, frame, footnotes.marks(*notes), tail)
        sizes = pd.concat(
            [frame["n"].groupby(level=0, sort=False).first() for frame in frames.values()], axis=1
        ).max(axis=1)
        groups = [OVERALL, *(self.labels.group(self.by, group) for group in sizes.index[1:])]
        headers = [
            "Characteristic",
            *(f"{group}\nn = {n:,.0f}" for group, n in zip(groups, sizes, strict=True)),
            *["p"] * tests,
            *["SMD"] * smd,
            "Missing,\n%",
        ]
        labels = [(name, *label) for name, frame in frames.items() for label in frame.index]
        numbers = pd.concat(frames.values()).set_axis(
            in_given_order(labels, ["variable", "group", "term"])
        )
        title = "Characteristics" + f" by {self.labels.column(self.by)}" * bool(self.by)
        legend = self._legend(
            {each.kind for each in characteristics},
            tests,
            smd,
            any(WITHHELD in cell for row in rows for cell in row[1:]),
        )
        return Table(
            title,
            headers,
            rows,
            numbers,
            means.estimates.traits.scope,
            (*footnotes.lines, *self._general_notes(means), " ".join(legend)),
        )

    def _estimate(self, estimator: Estimator, by: str | None = None) -> Any:
        return self.survey.estimate(estimator, by=by, where=self.where, strict=False)

    def _described(self, estimator: Estimator) -> tuple[pd.DataFrame, Any]:
        """Overall and by group, and the result by group."""
        results = [self._estimate(estimator, by) for by in dict.fromkeys([None, self.by])]
        frames = [result.to_frame() for result in results]
        labels = [
            *((OVERALL, term) for term in frames[0].index),
            *(label for frame in frames[1:] for label in frame.index),
        ]
        return pd.concat(frames, ignore_index=True).set_axis(
            in_given_order(labels, ["group", "term"])
        ), results[-1]

    def _test(self, each: Characteristic, means: Any) -> FTest:
        group = Expression.of_column(str(self.by))
        if each.kind == "levels":
            return self.survey._association(each.variable, group, self.where, strict=False)
        if each.kind == "median":
            means = self._estimate(MeanRanks(Factor(each.variable), Factor(group)))
        present = np.flatnonzero(means.estimates.facts["n"].to_numpy() > 0)
        if len(present) < 2:
            raise SvymiError("There is only one group to compare.")
        return means.wald_test(np.diff(np.eye(len(means.params))[present], axis=0))

    def _rows(
        self, each: Characteristic, frame: pd.DataFrame, marks: str, tail: list[Cell]
    ) -> Iterator[list[str]]:
        records, name = list(frame.itertuples()), self.labels.column(each.name)
        size = len(records) // frame.index.levshape[0]
        if each.kind == "median":
            values = frame["estimate"].to_numpy()
            decimals = next(
                (
                    d
                    for d in range(decimals_for(values[0], np.ptp(values[:3])))
                    if np.allclose(values, values.round(d), equal_nan=True)
                ),
                None,
            )
            places = (
                decimals_for(values[0], np.ptp(values[:3]), 2) if decimals is None else decimals
            )
            cells = [
                Cell.of("{} ({}, {})", *map(Number, part, [places] * 3, ("", "Q1", "Q3")))
                for part in values.reshape(-1, 3)
            ]
            yield [f"{name}, median (Q1, Q3){marks}", *cells, *tail]
        elif each.kind == "mean":
            spreads = frame["se"] if self.with_se else np.sqrt(frame["variance"])
            kind = "SE" if self.with_se else "SD"
            places = decimals_for(
                records[0].estimate, 10 * np.nanmax([0, *frame["se"]]), 3 if self.with_se else 2
            )
            cells = [
                Cell.of("{} ({})", Number(row.estimate, places), Number(spread, places, kind))
                for row, spread in zip(records, spreads, strict=True)
            ]
            yield [f"{name}, mean ({kind}){marks}", *cells, *tail]
        else:
            yield [
                f"{name}, n (%{'; SE' * self.with_se}){marks}",
                *[""] * (len(records) // size),
                *tail,
            ]
            for place in range(size):
                label = self.labels.level(each.name, records[place].Index[-1])
                yield [
                    INDENT + label,
                    *map(self._percentage, records[place::size]),
                    *[""] * len(tail),
                ]

    def _percentage(self, row: Any) -> Cell:
        count = Number(row.count, 0)
        if row.reliability == "suppress":
            return Cell.of(f"{{}} ({WITHHELD})", count)
        parts = [
            Number(100 * row.estimate, 1, "%"),
            *[Number(100 * row.se, 1, "SE")] * self.with_se,
        ]
        return Cell.of("{} ({}; {})" if self.with_se else "{} ({})", count, *parts)

    def _general_notes(self, result: Any) -> list[str]:
        return [note for note in result.estimates.notes if "did not plan" not in note]

    def _legend(self, kinds: set[str], tests: bool, smd: bool, withheld: bool) -> Iterator[str]:
        yield "Counts are unweighted; percentages, means and medians are weighted."
        if self.survey.m > 1:
            yield (
                f"All are pooled over {self.survey.m} imputations, and Missing is the share of "
                "rows that was imputed."
            )
        if tests:
            names = {
                "mean": "adjusted Wald test of equal means",
                "median": "design-based rank test",
                "levels": "Rao-Scott test of association",
            }
            yield f"p: {', or '.join(text for kind, text in names.items() if kind in kinds)}."
        if smd:
            yield "SMD: absolute standardised mean difference, averaged over the pairs of groups."
        if withheld:
            yield f"{WITHHELD}: the percentage does not meet the NCHS standard for proportions."


def standardised_difference(groups: pd.DataFrame) -> float:
    """The Mahalanobis distance between two groups' means or shares (Yang and Dalton 2012)."""
    moments: list[tuple[Floats, Floats]] = []
    for _, part in groups[groups["n"] > 0].groupby(level=0, sort=False):
        means = part["estimate"].to_numpy()
        moments.append(
            (
                means,
                np.diag(part["variance"])
                if "variance" in part
                else np.diag(means) - np.outer(means, means),
            )
        )
    if len(moments) < 2 or not all(np.isfinite(covariance).all() for _, covariance in moments):
        return np.nan
    distances = []
    for (first, one), (second, other) in combinations(moments, 2):
        covariance, gap = (one + other) / 2, first - second
        solved = np.linalg.pinv(covariance, 1e-10, hermitian=True) @ gap
        # Groups with no level in common are further apart than any number says.
        distances.append(
            np.sqrt(max(gap @ solved, 0)) if np.allclose(covariance @ solved, gap) else np.inf
        )
    return float(np.mean(distances))
