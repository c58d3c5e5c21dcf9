"""Mean ranks, for the design-based Wilcoxon and Kruskal-Wallis tests (Lumley and Scott 2013)."""

from dataclasses import dataclass

import numpy as np

from svymi.arrays import Floats
from svymi.data.coding import Factor
from svymi.data.rows import AnalysedRows, CompletedRows
from svymi.design.contract import Estimate
from svymi.estimators.contract import Estimator, Traits
from svymi.estimators.outcomes import as_numbers, indicators, occurring


def mid_ranks(values: Floats, weights: Floats) -> Floats:
    """The population's share below each value, and half of the share at it."""
    which = np.unique(values, return_inverse=True)[1]
    at = np.bincount(which, weights) / weights.sum()
    return (np.cumsum(at) - at / 2)[which]


@dataclass(frozen=True, eq=False)
class MeanRanks(Estimator):
    """Each group's mean rank. Under the null hypothesis the ranks may be taken as fixed."""

    variable: Factor
    group: Factor

    @property
    def columns(self) -> tuple[str, ...]:
        return self.variable.expression.columns + self.group.expression.columns

    @property
    def terms(self) -> list[object]:
        return self.group.labels or []

    @property
    def traits(self) -> Traits:
        group = self.group.expression
        return Traits(
            f"Mean ranks of {self.variable.name}",
            shown=group.columns,
            outcome=self.variable.expression,
            groups=[group],
        )

    def bind(self, rows: AnalysedRows) -> Estimator:
        return MeanRanks(
            Factor.learn(self.variable.expression, rows),
            occurring(self.group.expression, rows, True),
        )

    def arrays(self, rows: CompletedRows) -> tuple[Floats, Floats]:
        return mid_ranks(as_numbers(self.variable, rows), rows.weights), indicators(
            self.group.values(rows), len(self.terms)
        )

    def estimate(self, ranks: Floats, members: Floats, weights: Floats) -> Estimate:
        sizes = weights @ members
        sizes[sizes == 0] = np.nan
        means = (weights * ranks) @ members / sizes
        return Estimate(means, members * (ranks[:, None] - means) / sizes)
