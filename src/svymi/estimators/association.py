"""The cells of a two-way table, for the test of independence."""

from dataclasses import dataclass

from svymi.arrays import Floats
from svymi.data.coding import Factor
from svymi.data.rows import AnalysedRows, CompletedRows
from svymi.design.contract import Estimate
from svymi.errors import SvymiError
from svymi.estimators.contract import Estimator, Traits
from svymi.estimators.means import mean
from svymi.estimators.outcomes import MAX_LEVELS, indicators, occurring


@dataclass(frozen=True, eq=False)
class TwoWayTable(Estimator):
    """The share of each cell, row by row."""

    down: Factor
    across: Factor

    @property
    def columns(self) -> tuple[str, ...]:
        return self.down.expression.columns + self.across.expression.columns

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.down.labels or ()), len(self.across.labels or ())

    @property
    def terms(self) -> list[int]:
        return list(range(self.shape[0] * self.shape[1]))

    @property
    def traits(self) -> Traits:
        down = self.down.expression
        return Traits(
            f"{self.down.name} by {self.across.name}",
            columnwise=True,
            outcome=down,
            groups=[self.across.expression],
        )

    def bind(self, rows: AnalysedRows) -> Estimator:
        down = occurring(self.down.expression, rows, as_category=True)
        across = occurring(self.across.expression, rows, as_category=True)
        bound = TwoWayTable(down, across)
        if min(bound.shape) < 2 or len(bound.terms) > MAX_LEVELS or down.name == across.name:
            raise SvymiError(
                f"{self.down.name!r} by {self.across.name!r} is a {bound.shape[0]} × "
                f"{bound.shape[1]} table here. The test needs two different columns with two or "
                f"more levels each, and at most {MAX_LEVELS} cells."
            )
        return bound

    def arrays(self, rows: CompletedRows) -> tuple[Floats]:
        cells = self.down.values(rows) * self.shape[1] + self.across.values(rows)
        return (indicators(cells, len(self.terms)),)

    def estimate(self, cells: Floats, weights: Floats) -> Estimate:
        return mean(cells, weights)
