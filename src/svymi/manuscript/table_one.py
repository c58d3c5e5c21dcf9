"""The table that describes a paper's participants."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import combinations, compress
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
from svymi.manuscript.counts import analysed_share, share_imputed
from svymi.parallel import progress_bar
from svymi.pooling.joint import FTest, as_row
from svymi.reporting.cells import WITHHELD, Cell, Number, decimals_for, fixed, p_value
from svymi.reporting.frame import in_given_order
from svymi.reporting.grid import INDENT
from svymi.reporting.labels import Labels, in_words
from svymi.reporting.summary import Footnotes
from svymi.reporting.table import Table

OVERALL = "Overall"
# Whole numbers with no more values than this may be codes, which must not be averaged.
MOST_VALUES_BY_LEVEL = 10
QUARTILES = {0.5: "median", 0.25: "25th percentile", 0.75: "75th percentile"}
TESTS = {
    "mean": "an adjusted Wald test for means",
    "median": "a design-based rank test for medians",
    "levels": "the Rao-Scott test for percentages",
}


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
class _Described:
    """A characteristic's numbers. `groups` has a frame for all rows, then one for each group."""

    characteristic: Characteristic
    groups: Sequence[tuple[Any, pd.DataFrame]]
    result: Any
    missing: float
    smd: float
    p: float
    notes: Sequence[str]

    @property
    def sizes(self) -> list[float]:
        return [frame["n"].iloc[0] for _, frame in self.groups]


@dataclass(frozen=True, eq=False)
class TableOne:
    """`survey` has imputations that suit every row, so that all rest on the same ones."""

    survey: Any
    by: str | None
    where: str | None
    labels: Labels
    with_se: bool
    tests: bool
    smd: bool
    footnotes: Footnotes = field(default_factory=Footnotes)

    def table(self, characteristics: Sequence[Characteristic]) -> Table:
        described = []
        with progress_bar("Table 1", len(characteristics), "row") as bar:
            for each in characteristics:
                described.append(self._described(each))
                bar.update()
        sizes = np.max([each.sizes for each in described], axis=0)
        # A group with no rows gets no column.
        described = [replace(each, groups=[*compress(each.groups, sizes)]) for each in described]
        sizes = sizes[sizes > 0]
        rows = [row for each in described for row in self._rows(each, sizes[0])]
        groups = [self.labels.group(self.by, group) for group, _ in described[0].groups[1:]]
        headers = ["Characteristic"]
        for name, size in zip([OVERALL, *groups], sizes, strict=True):
            headers.append(f"{name}\n(n = {size:,.0f})")
        headers += [*["p"] * self.tests, *["SMD"] * self.smd, "Missing,\n%"]
        title = "Characteristics" + (f" by {self.labels.column(self.by)}" if self.by else "")
        estimates = described[0].result.estimates
        # A remark on how exact the standard errors are belongs in a summary, not in a paper.
        general = [note for note in estimates.notes if "did not plan" not in note]
        notes = (*self.footnotes.lines, *general, " ".join(self._legend(described, rows)))
        scope = self.labels.scope(estimates.traits.scope)
        return Table(title, headers, rows, _numbers(described), scope, notes)

    def _described(self, each: Characteristic) -> _Described:
        overall, groups, by_group = self._in_groups(each.estimator)
        if not groups[0][1]["n"].any():
            raise SvymiError(f"No row has a value of {each.name!r} to describe.", "Check where=.")
        smd = standardised_difference([frame for _, frame in groups[1:]])
        test: dict[str, Any] = {"p_value": np.nan, "note": ""}
        if self.tests:
            test = as_row(partial(self._test, each, by_group))
        notes = [note for _, frame in groups for note in frame["note"][frame["n"] > 0]]
        if each.kind == "median":
            _, groups, _ = self._in_groups(Quantile.of(each.variable, list(QUARTILES)))
            notes = []  # They would be on standard errors, which a median's row does not show.
        fitted = overall.fitted
        missing = share_imputed(fitted, analysed_share(fitted), each.variable.columns)
        notes.append(str(test["note"]))
        return _Described(each, groups, by_group, missing, smd, test["p_value"], notes)

    def _estimate(self, estimator: Estimator, by: str | None = None) -> Any:
        return self.survey.estimate(estimator, by=by, where=self.where, strict=False)

    def _in_groups(self, estimator: Estimator) -> tuple[Any, list[tuple[Any, pd.DataFrame]], Any]:
        """The result for all rows, the frames of all rows and of each group, and their result."""
        overall = self._estimate(estimator)
        groups = [(OVERALL, overall.to_frame())]
        if self.by is None:
            return overall, groups, overall
        by_group = self._estimate(estimator, self.by)
        frame, terms = by_group.to_frame(), groups[0][1].index
        size = frame.index.levshape[-1]
        for start in range(0, len(frame), size):
            own = frame.iloc[start : start + size].droplevel(0)
            groups.append((frame.index[start][0], own.reindex(terms).fillna({"note": ""})))
        return overall, groups, by_group

    def _test(self, each: Characteristic, means: Any) -> FTest:
        group = Expression.of_column(str(self.by))
        test: FTest
        if each.kind == "levels":
            test = self.survey._association(each.variable, group, self.where, strict=False)
            return test
        if each.kind == "median":
            means = self._estimate(MeanRanks(Factor(each.variable), Factor(group)))
        present = np.flatnonzero(means.estimates.facts["n"].to_numpy() > 0)
        if len(present) < 2:
            raise SvymiError("There is only one group to compare.")
        test = means.wald_test(np.diff(np.eye(len(means.params))[present], axis=0))
        return test

    def _rows(self, described: _Described, size: float) -> Iterator[list[str]]:
        each, frames = described.characteristic, [frame for _, frame in described.groups]
        asked = described.sizes[0]
        fewer = f"among the {asked:,.0f} to whom the question applied" if asked < size - 0.5 else ""
        marks = self.footnotes.marks(fewer, *described.notes)
        missing = Number(100 * described.missing, 1, floor=0.1 if described.missing else None)
        tail = [*[p_value(described.p)] * self.tests, *[fixed(described.smd, 2)] * self.smd]
        tail.append(Cell.of("{}", missing))
        name = self.labels.column(each.name)
        if each.kind == "median":
            yield [f"{name}, median (IQR){marks}", *_medians(frames), *tail]
        elif each.kind == "mean":
            spread = "SE" if self.with_se else "SD"
            yield [f"{name}, mean ({spread}){marks}", *_means(frames, spread), *tail]
        else:
            shown = "n (%; SE)" if self.with_se else "n (%)"
            yield [f"{name}, {shown}{marks}", *[""] * len(frames), *tail]
            for rows in zip(*(frame.itertuples() for frame in frames), strict=True):
                label = INDENT + self.labels.level(each.name, rows[0].Index)
                yield [label, *map(self._percentage, rows), *[""] * len(tail)]

    def _percentage(self, row: Any) -> Cell:
        count = Number(row.count, 0, "n")
        if row.reliability == "suppress" and not np.isnan(row.estimate):
            return Cell.of("{} ({})", count, WITHHELD)
        share = Number(100 * row.estimate, 1, "%")
        if self.with_se:
            return Cell.of("{} ({}; {})", count, share, Number(100 * row.se, 1, "SE"))
        return Cell.of("{} ({})", count, share)

    def _legend(
        self, described: Sequence[_Described], rows: Sequence[Sequence[str]]
    ) -> Iterator[str]:
        kinds = {each.characteristic.kind for each in described}
        yield "Counts are unweighted; percentages, means and medians are weighted."
        if self.survey.m > 1:
            yield f"All are pooled over {self.survey.m} imputations."
        yield "Missing is the share of rows whose value was imputed."
        if self.by:
            fitted = described[0].result.fitted
            if share := share_imputed(fitted, analysed_share(fitted), [self.by]):
                yield f"The group was imputed for {100 * share:.1f}%."
        if self.tests:
            yield f"p is from {in_words([TESTS[kind] for kind in TESTS if kind in kinds])}."
        if "median" in kinds:
            yield "IQR, the 25th and 75th percentiles."
        if self.smd:
            several = len(described[0].groups) > 3
            pairs = ", averaged over the pairs of groups" if several else ""
            yield f"SMD, absolute standardised mean difference{pairs}."
        if any(WITHHELD in cell for row in rows for cell in row[1:]):
            yield f"{WITHHELD} The percentage does not meet the NCHS standard for proportions."


def _means(frames: Sequence[pd.DataFrame], spread: str) -> list[Cell]:
    means = [frame["estimate"].item() for frame in frames]
    if spread == "SE":
        spreads = [frame["se"].item() for frame in frames]
    else:
        spreads = [np.sqrt(f["variance"].where(f["n"] > 1).item()) for f in frames]
    decimals = decimals_for(means[0], spreads[0], 2 if spread == "SE" else 3)
    return [
        Cell.of("{} ({})", Number(mean, decimals, "mean"), Number(own, decimals, spread))
        for mean, own in zip(means, spreads, strict=True)
    ]


def _medians(frames: Sequence[pd.DataFrame]) -> list[Cell]:
    """With three digits of the interquartile range, or fewer if the values have no more."""
    values = np.array([frame["estimate"] for frame in frames])
    decimals = decimals_for(values[0, 0], np.ptp(values[0]))
    while decimals and np.allclose(values, values.round(decimals - 1), 1e-9, 0, equal_nan=True):
        decimals -= 1
    names = QUARTILES.values()
    return [
        Cell.of("{} ({}, {})", *(Number(x, decimals, n) for x, n in zip(own, names, strict=True)))
        for own in values
    ]


def _numbers(described: Sequence[_Described]) -> pd.DataFrame:
    frames, labels = [], []
    for each in described:
        for group, frame in each.groups:
            frames.append(frame.assign(p_value=each.p, smd=each.smd, missing=each.missing))
            labels += [(each.characteristic.name, group, term) for term in frame.index]
    index = in_given_order(labels, ["variable", "group", "term"])
    return pd.concat(frames, ignore_index=True).set_axis(index)


def standardised_difference(groups: Sequence[pd.DataFrame]) -> float:
    """The Mahalanobis distance between two groups' means or shares (Yang and Dalton 2012).

    With more groups it is the average over their pairs.
    """
    moments = [_moments(frame) for frame in groups if frame["n"].iloc[0] > 0]
    if len(moments) < 2 or not all(np.isfinite(covariance).all() for _, covariance in moments):
        return np.nan
    distances = []
    for (first, one), (second, other) in combinations(moments, 2):
        covariance, gap = (one + other) / 2, first - second
        solved = np.linalg.pinv(covariance, 1e-10, hermitian=True) @ gap
        # Groups with no level in common are further apart than any number says.
        overlap = np.allclose(covariance @ solved, gap)
        distances.append(abs(float(gap @ solved)) ** 0.5 if overlap else np.inf)
    return float(np.mean(distances))


def _moments(frame: pd.DataFrame) -> tuple[Floats, Floats]:
    """The mean and the covariance of a number, or of the indicators of a category's levels."""
    means = frame["estimate"].to_numpy()
    if "variance" in frame:
        return means, np.diag(frame["variance"])
    return means, np.diag(means) - np.outer(means, means)
