"""The observed data as the imputation model sees them, before any model is chosen."""

from collections.abc import Collection

import numpy as np

from svymi.arrays import Floats
from svymi.data.columns import Column
from svymi.data.completed import CompletedData
from svymi.data.rows import AnalysedRows
from svymi.data.survival import SurvivalOutcome
from svymi.design.contract import Sample
from svymi.imputation.constraints import read_equations
from svymi.imputation.features import FeatureStore, Layout
from svymi.imputation.gates import read_gates
from svymi.imputation.groups import (
    WEIGHT,
    group_weights,
    is_constant_in_clusters,
    level_of,
    read_hierarchy,
)
from svymi.imputation.mixed.hierarchy import Hierarchy
from svymi.imputation.plan import by_unit
from svymi.imputation.predictors import Groups, Predictors
from svymi.imputation.specification import Specification
from svymi.imputation.terms import Terms

# Terms are chosen on a sample of the rows of a larger file.
MOST_ROWS_TO_CHOOSE_ON = 100_000


class ModelData:
    """Arrays here cover only the modelled rows, whose positions in the frame are `rows`.

    Attributes:
        columns: The model's columns, the weight, and each group's total weight.
        background: In a redraw, the imputations of the columns that are not drawn again.
        missing: For each column, the rows that lack it and may have been asked.
        hazards: The survival outcomes of the declared analyses.
        drawn: The columns whose missing cells are to be drawn.
        levels: For a column with one value in each cluster, the level of those clusters.
    """

    def __init__(
        self,
        data: CompletedData,
        sample: Sample,
        specification: Specification,
        redrawn: Collection[str] | None,
    ) -> None:
        self.specification, self.rows = specification, np.flatnonzero(data.counted)
        variables = list(map(data.variable, specification.columns))
        columns = {v.name: v.column.with_values(v.observed()[self.rows]) for v in variables}
        # Single precision makes rescaled weights give the very same imputations.
        relative = (sample.weights[self.rows] / sample.weights[self.rows].mean()).astype(np.float32)
        columns[WEIGHT] = Column(WEIGHT, relative.astype(float))
        self.hierarchy = read_hierarchy(data.frame, sample, specification.clusters, data.counted)
        columns |= group_weights(self.hierarchy, columns[WEIGHT].values)
        self.columns = columns
        self.gates = read_gates(specification, columns)
        self.equations = read_equations(specification, columns)
        self.background = {
            v.name: (np.searchsorted(self.rows, v.rows), v.draws)
            for v in variables
            if redrawn is not None and v.name not in redrawn and len(v.rows)
        }
        self.missing = {}
        for name in specification.columns:
            asked = self.gates[name].possible if name in self.gates else True
            self.missing[name] = np.flatnonzero(np.isnan(columns[name].values) & asked)
        outcomes = (SurvivalOutcome.of(formula.outcome) for formula in specification.analyses)
        self.hazards = {outcome.key: outcome for outcome in outcomes if outcome}
        for key in self.hazards:
            columns[key], self.missing[key] = Column(key, np.zeros(len(self.rows))), self.rows[:0]

        rough = {name: self._roughly_filled(name, data) for name in columns}
        self.store = FeatureStore(columns, rough)
        self.terms = Terms(
            specification,
            columns | {name: columns[name].with_values(rough[name]) for name in self.equations},
            AnalysedRows.counted(data, sample.weights),
            specification.categories,
            {n for n in columns if is_constant_in_clusters(columns[n].values, self.hierarchy)},
        )
        self.drawn = [
            name
            for name in specification.columns
            if len(self.missing[name]) and name not in {*self.equations, *self.background}
        ]
        self.levels = {
            name: level_of(columns[name].values, self.hierarchy)
            for name in {*self.drawn, *specification.declared_columns}
        }

    def follow_ups(self, name: str) -> list[str]:
        """The columns that it decides: by opening a question, or by entering a formula."""
        if name in self.hazards:
            return list(self.hazards[name].columns)
        gated = [other for other, gate in self.gates.items() if name in gate.upstream]
        computed = [other for other, each in self.equations.items() if name in each.columns]
        return gated + computed

    def has_built_in_model(self, name: str) -> bool:
        return isinstance(self.specification.rule(name).method, str | None)

    def share_imputed(self, name: str) -> float:
        missing = 0 if name in self.background else len(self.missing[name])
        observed = int(np.count_nonzero(~np.isnan(self.columns[name].values)))
        return missing / max(missing + observed, 1)

    def units(self, name: str) -> tuple[Groups | None, Hierarchy]:
        """The clusters, if the column has one value in each; and how its units are nested."""
        level = self.levels.get(name)
        if level is None:
            return None, self.hierarchy
        return Groups(list(self.hierarchy.groups())[level]), self.hierarchy.above(level)

    def training(
        self, name: str, layout: Layout, guided: Collection[str] = ()
    ) -> tuple[Predictors, Floats]:
        """The observed units, or a sample of them, and their values.

        Rows that lack a column which it guides are left out if enough remain. With that column at
        its average, they would pass for curves and for errors that are not normal.
        """
        groups, hierarchy = self.units(name)
        values = by_unit(groups, self.columns[name].values)
        units = np.flatnonzero(~np.isnan(values))
        if guided:
            lacking = np.concatenate([self.missing[other] for other in guided])
            whole = np.setdiff1d(units, lacking)
            units = whole if 2 * len(whole) > len(units) else units
        if len(units) > MOST_ROWS_TO_CHOOSE_ON:
            rng = np.random.default_rng(0)
            units = np.sort(rng.choice(units, MOST_ROWS_TO_CHOOSE_ON, replace=False))
        return Predictors(self.store, layout, hierarchy, units, groups), values[units]

    def _roughly_filled(self, name: str, data: CompletedData) -> Floats:
        """The values on which terms are chosen. A gap stands at the average."""
        if name in self.equations:
            equation, values = self.equations[name], self.columns[name].values
            computed = equation.compute({n: self.columns[n].values for n in equation.columns})
            return np.where(np.isnan(values), computed, values)
        if name in self.background:
            return data.variable(name).values(0)[self.rows]
        return self.columns[name].values
