"""Counts, percent distributions and rates side by side, as NCHS's summary tables print them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from svymi.data.expressions import Expression
from svymi.errors import SvymiError, listing
from svymi.estimators.means import Count, Proportion, Total
from svymi.reporting.cells import WITHHELD, Cell, Number, decimals_for, fixed
from svymi.reporting.frame import in_given_order
from svymi.reporting.grid import INDENT
from svymi.reporting.labels import Labels
from svymi.reporting.summary import Footnotes, in_thousands, reliability_note
from svymi.reporting.table import Table

ALL = "Total"
# Two columns' populations may differ by this share, as rounded figures do.
POPULATIONS_AGREE = 0.01


@dataclass(frozen=True, eq=False)
class CountTable:
    """`survey` has imputations that suit every row. `population` is by column and level."""

    survey: Any
    where: str | None
    population: Mapping[str, Any]
    scale: float
    labels: Labels
    footnotes: Footnotes = field(default_factory=Footnotes)

    def table(self, variables: Mapping[str, Expression]) -> Table:
        everyone, whole = self._estimate(Count()), self._whole_population(variables)
        total = {"count": everyone.to_frame()}
        if whole is not None:
            total["rate"] = everyone.per(whole, self.scale).to_frame()
        named = [(ALL, total), *((n, self._block(n, v)) for n, v in variables.items())]
        thousands = in_thousands(pd.concat([block["count"]["se"] for _, block in named]))
        units = {"count": 1e-3 if thousands else 1.0, "percent": 100.0}
        headers = {"count": "Number in thousands" if thousands else "Number"}
        headers["percent"] = "Percent distribution"
        if whole is not None:
            units["rate"], headers["rate"] = 1.0, f"Number per {self.scale:,.10g} persons"
        decimals = {"count": _decimals(named, "count", units["count"], 1), "percent": 1}
        decimals["rate"] = _decimals(named, "rate", 1, 3)

        rows: list[list[str]] = []
        for place, (name, block) in enumerate(named):
            if place:
                rows.append([self.labels.column(name), *[""] * (len(headers) + 1)])
            for row, level in enumerate(block["count"].index):
                label = INDENT + self.labels.level(name, level) if place else ALL
                cells = [
                    self._cell(block[kind].iloc[row], units[kind], decimals[kind])
                    if kind in block
                    else ""
                    for kind in headers
                ]
                rows.append([label, fixed(block["count"]["n"].iloc[row], 0), *cells])
        names = ["Characteristic", "n", *(f"{header}\n(SE)" for header in headers.values())]
        title = (
            "Number, percent distribution and rate" if whole else "Number and percent distribution"
        )
        scope = self.labels.scope(everyone.estimates.traits.scope)
        notes = (*self.footnotes.lines, " ".join(self._legend(named)))
        return Table(title, names, rows, _numbers(named), scope, notes)

    def _estimate(self, estimator: Any) -> Any:
        return self.survey.estimate(estimator, where=self.where, strict=False)

    def _block(self, name: str, variable: Expression) -> dict[str, pd.DataFrame]:
        counts = self._estimate(Total(variable))
        block = {"count": counts.to_frame()}
        if name in self.population:
            levels = list(counts.params.index)
            if unknown := [level for level in dict(self.population[name]) if level not in levels]:
                raise SvymiError(
                    f"The population of {name!r} has {listing(unknown)}, and its levels are "
                    f"{listing(levels)}."
                )
            block["rate"] = counts.per(self.population[name], self.scale).to_frame()
        return block | {"percent": self._estimate(Proportion(variable)).to_frame()}

    def _whole_population(self, variables: Mapping[str, Expression]) -> float | None:
        """The sum over any one column's levels."""
        if not isinstance(self.population, Mapping) or not all(
            name in variables and isinstance(levels, Mapping | pd.Series)
            for name, levels in self.population.items()
        ):
            raise SvymiError(
                "population maps some of the table's columns to the size of each level, as in "
                "{'sex': {'Female': 152e6, 'Male': 146e6}}."
            )
        sums = {name: float(sum(dict(own).values())) for name, own in self.population.items()}
        if sums and np.ptp(list(sums.values())) > POPULATIONS_AGREE * max(sums.values()):
            found = ", ".join(f"{total:,.0f} by {name}" for name, total in sums.items())
            raise SvymiError(f"The populations must add up to the same whole; they make {found}.")
        return next(iter(sums.values()), None)

    def _cell(self, row: pd.Series, unit: float, decimals: int) -> Cell:
        marks = self.footnotes.marks(row["note"], reliability_note(row))
        if row["reliability"] == "suppress":
            return Cell.of("{}", WITHHELD, "").marked(marks)
        estimate = Number(unit * row["estimate"], decimals, "estimate")
        return Cell.of("{} ({})", estimate, Number(unit * row["se"], decimals, "SE")).marked(marks)

    def _legend(self, named: Sequence[tuple[str, Mapping[str, pd.DataFrame]]]) -> Iterator[str]:
        yield "n is the unweighted number of records. SE, standard error."
        if self.population:
            yield "The populations are taken as known."
        for name, block in named[1:]:
            if (share := block["count"]["p_missing"].max()) > 0:
                yield (
                    f"{self.labels.column(name)} rests on imputed values for {100 * share:.1f}% of "
                    f"records (m = {self.survey.m})."
                )


def _decimals(
    named: Sequence[tuple[str, Mapping[str, pd.DataFrame]]], kind: str, unit: float, digits: int
) -> int:
    """Enough for some digits of the column's smallest standard error."""
    errors = [se for _, block in named if kind in block for se in block[kind]["se"] if se > 0]
    return decimals_for(0, unit * min(errors), digits) if errors else 0


def _numbers(named: Sequence[tuple[str, Mapping[str, pd.DataFrame]]]) -> pd.DataFrame:
    frames = [frame for _, block in named for frame in block.values()]
    labels = [
        (name, kind, level)
        for name, block in named
        for kind, frame in block.items()
        for level in frame.index
    ]
    index = in_given_order(labels, ["variable", "statistic", "level"])
    return pd.concat(frames, ignore_index=True).set_axis(index)
