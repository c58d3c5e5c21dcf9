"""Everything about an imputation model that is settled before the first draw."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints, Mask
from svymi.data.columns import Column, read_column
from svymi.data.expressions import Expression
from svymi.design.contract import Grouped
from svymi.errors import SvymiError
from svymi.imputation.encoders import WEIGHT
from svymi.imputation.features import Features
from svymi.imputation.gates import Gate
from svymi.imputation.groups import group_weights, read_hierarchy
from svymi.imputation.nested import Hierarchy
from svymi.imputation.screening import require_observed, screen
from svymi.imputation.specification import Specification
from svymi.imputation.targets import Target, TargetBuilder
from svymi.imputation.terms import declared_categories


@dataclass(frozen=True, eq=False)
class Plan:
    """Arrays here cover only the modelled rows, whose positions in the frame are `rows`."""

    rows: Ints
    columns: Mapping[str, Column]
    hierarchy: Hierarchy
    features: Features
    gates: Mapping[str, Gate]
    targets: Mapping[str, Target]

    @property
    def observed(self) -> dict[str, Floats]:
        return {name: column.values for name, column in self.columns.items()}

    @property
    def incomplete(self) -> list[Target]:
        return [target for target in self.targets.values() if len(target.missing)]

    @property
    def seconds_per_sweep(self) -> float:
        """A rough figure, to decide whether workers and a progress bar are worth having."""
        equations = sum(target.choice.equations for target in self.targets.values())
        return equations * (2e-4 + len(self.rows) * (3e-8 + 1.5e-9 * self.features.width))


def modelled_rows(frame: pd.DataFrame, weights: Floats, where: str | None) -> Mask:
    """Rows with a weight that lie in the universe."""
    weighted = weights > 0
    if where is None:
        return weighted
    universe = observed_truth(frame, weighted, Expression.parse(where, list(frame.columns)))
    if unknown := np.count_nonzero(universe.isna().to_numpy() & weighted):
        raise SvymiError(
            f"where={where!r} is unknown in {unknown:,} row(s), because a column that it uses is "
            "missing there. Impute without it and pass it to the estimator, or settle those rows "
            "with .isna() or .notna()."
        )
    rows = weighted & universe.to_numpy(bool, na_value=False)
    if not rows.any():
        raise SvymiError(f"No row with a positive weight has {where}.")
    return rows


def observed_truth(frame: pd.DataFrame, counted: Mask, expression: Expression) -> pd.Series:
    columns = (read_column(frame[name], counted) for name in expression.columns)
    return expression.select({c.name: c.as_series(c.values) for c in columns})


def make_plan(
    frame: pd.DataFrame, sample: Grouped, specification: Specification, resampled: bool = False
) -> Plan:
    """Check the data and settle the model. A resample of checked data is not judged again."""
    counted = modelled_rows(frame, sample.weights, specification.where)
    rows = np.flatnonzero(counted)
    categories = declared_categories(specification)
    columns = {}
    for name in specification.columns:
        column = read_column(frame[name], counted)
        columns[name] = column if counted.all() else column.with_values(column.values[rows])
        require_observed(columns[name])
        if not resampled:
            screen(columns[name], specification, name in categories or not column.is_numeric)
    # Single precision makes rescaled weights give the very same imputations.
    relative = (sample.weights[rows] / sample.weights[rows].mean()).astype(np.float32)
    columns[WEIGHT] = Column(WEIGHT, relative.astype(float))
    hierarchy = read_hierarchy(frame, sample, specification.clusters, counted)
    columns |= group_weights(hierarchy, columns[WEIGHT].values)
    builder = TargetBuilder(specification, columns, hierarchy)
    return Plan(rows, columns, hierarchy, builder.features, builder.gates, builder.targets())
