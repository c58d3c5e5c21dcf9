"""statsmodels' chained-equations cycle, run on svymi's sampler."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.imputation.mice import MICEData

from svymi.adapters.mirror import MirroredFrame, as_values
from svymi.adapters.statsmodels_model import StatsmodelsModel, match
from svymi.arrays import Floats, Mask
from svymi.data.columns import Column, missing_cells
from svymi.data.frames import require_columns
from svymi.design.contract import SurveyDesign
from svymi.errors import SvymiError
from svymi.imputation.impute import observed_data, reviewed_sample
from svymi.imputation.models.contract import ColumnModel
from svymi.imputation.planner import make_plan
from svymi.imputation.sampler import Sampler
from svymi.imputation.specification import Specification
from svymi.imputation.start import start_chain

DRAWS_FOR_FITTED_VALUES = 50


@dataclass(frozen=True)
class NestedResults:
    """Stands where statsmodels keeps a fit. `params` has a row for each feature of each step."""

    model: Any
    params: pd.Series


class Chain(MICEData):
    """The part of `SurveyMICEData` that draws."""

    def __init__(
        self,
        frame: pd.DataFrame,
        design: SurveyDesign,
        specification: Specification,
        history_callback: Callable[[Any], Any] | None,
        rng: np.random.Generator,
    ) -> None:
        # MICEData.__init__ would drop rows, paste column names into formulas and fail on text.
        self.observed, self.design, self.rng = frame, design, rng
        self.history_callback = history_callback
        self.history: list[Any] = []
        self.specification = specification
        self._mirror = MirroredFrame(frame)
        self._build(specification, {})

    @property
    def data(self) -> pd.DataFrame:
        """The frame with the current imputations. Each update overwrites it."""
        return self._mirror.shown(self._sampler)

    @data.setter
    def data(self, frame: pd.DataFrame) -> None:
        self._mirror.replace(self._sampler, frame)

    @property
    def modelled_rows(self) -> Mask:
        """The rows that have a weight and lie in the universe."""
        return self._observed.counted

    def next_sample(self) -> pd.DataFrame:
        """Make one sweep, and give the completed data. Iterating over the chain calls this.

        Returns:
            A new frame. statsmodels returns the same object each time, which makes a list of
            samples all alike.

        Examples:
            >>> import svymi
            >>> chain = svymi.SurveyMICEData(svymi.simulated.people(), svymi.Design(), ["bmi"])
            >>> chain.next_sample()["bmi"].equals(chain.next_sample()["bmi"])
            False
        """
        self.update_all(1)
        return self._mirror.completed(self._sampler)

    def update_all(self, n_iter: int = 1) -> None:
        """Sweep over the incomplete columns, and then call `history_callback` once.

        Args:
            n_iter: The number of sweeps.

        Raises:
            SvymiError: If `data` was changed in cells that are not imputed.

        Examples:
            >>> import svymi
            >>> chain = svymi.SurveyMICEData(svymi.simulated.people(), svymi.Design(), ["bmi"])
            >>> chain.update_all(10)
            >>> list(chain.params)
            ['bmi']
        """
        super().update_all(n_iter)
        self._mirror.read_back(self._sampler)

    def update(self, vname: str) -> None:
        """Call `perturb_params` and then `impute`. A complete column is left as it is.

        Args:
            vname: The column.

        Raises:
            SvymiError: If the column has gaps, but is not one that the chain draws.

        Examples:
            >>> import svymi
            >>> chain = svymi.SurveyMICEData(svymi.simulated.people(), svymi.Design(), ["bmi"])
            >>> chain.update("bmi")
        """
        require_columns([vname], self.observed.columns)
        if vname in self._cycle_order or len(self.ix_obs[vname]) < len(self._sampler.plan.rows):
            super().update(vname)

    def perturb_params(self, vname: str) -> None:
        """Draw the parameters of one column's model, and set `models`, `results` and `params`.

        Args:
            vname: The column.

        Raises:
            SvymiError: If the chain does not draw the column, or its model cannot be fitted.

        Examples:
            >>> import svymi
            >>> chain = svymi.SurveyMICEData(
            ...     svymi.simulated.people(), svymi.Design(), ["bmi", "sex"]
            ... )
            >>> chain.perturb_params("bmi")
            >>> list(chain.params["bmi"].index)
            ['Intercept', 'sex']
        """
        self._require_drawn(vname)
        # The hazard of a Cox analysis guides its covariates, but is no column that a sweep visits.
        for outcome in self._sampler.plan.targets[vname].outcomes:
            if outcome not in self.observed:
                self._sampler.draw_parameters(outcome)
        self._sampler.draw_parameters(vname)
        model = self._model(vname)
        if isinstance(model, StatsmodelsModel):
            self.models[vname], self.results[vname] = model.model, model.results
            self.params[vname] = model.params.copy()
        else:
            self.params[vname] = self._coefficients(vname)
            self.models[vname] = model
            self.results[vname] = NestedResults(model, self.params[vname].copy())
        self._reported[vname] = self.models[vname], np.array(self.params[vname])

    def impute(self, vname: str) -> None:
        """Draw one column's missing cells at the current parameters.

        A statsmodels model uses `params[vname]`, so you may change that after `perturb_params`.

        Args:
            vname: The column.

        Raises:
            SvymiError: If the chain does not draw the column, or you changed the `params` of a
                nested model.

        Examples:
            >>> import svymi
            >>> chain = svymi.SurveyMICEData(svymi.simulated.people(), svymi.Design(), ["bmi"])
            >>> chain.perturb_params("bmi")
            >>> chain.impute("bmi")
        """
        self._require_fitted(vname)
        self._store_changes(vname, self._sampler.draw_values(vname))

    def impute_pmm(self, vname: str) -> None:
        """Give each missing cell the value of one of the `k_pmm` rows with the nearest prediction.

        Where a mean has no meaning or a donor would break a rule, the cell gets the model's own
        draw. That is so for more than two categories, and for one value in each cluster.

        Args:
            vname: The column.

        Raises:
            SvymiError: As `impute` does.

        Examples:
            >>> import svymi
            >>> people = svymi.simulated.people()
            >>> chain = svymi.SurveyMICEData(people, svymi.Design(), ["bmi", "age"])
            >>> chain.impute_pmm("bmi")
            >>> bool(chain.data["bmi"].isin(people["bmi"]).all())
            True
        """
        self._require_fitted(vname)
        sampler, plan = self._sampler, self._sampler.plan
        draws, column = sampler.draw_values(vname), plan.columns[vname]
        if len(column.labels) > 2 or plan.targets[vname].groups is not None:
            self._store_changes(vname, draws)
            return
        fitted, missing = self._fitted_values(vname), plan.missing[vname]
        donors = np.flatnonzero(~np.isnan(column.values))
        chosen = match(fitted[donors], fitted[missing], self._donors(vname), sampler.state.rng)
        # A draw is NaN where the question was skipped.
        matched = np.where(np.isnan(draws), np.nan, column.values[donors[chosen]])
        sampler.store(vname, matched)
        allowed = np.ones(len(missing), dtype=bool)
        for constraint in plan.constraints:
            values = {name: sampler.values[name][missing] for name in constraint.columns}
            allowed &= constraint.allows(values, missing)
        self._store_changes(vname, np.where(allowed, matched, draws))

    def _donors(self, name: str) -> int:
        return self.k_pmm

    def _build(self, specification: Specification, imputed: Mapping[str, Floats]) -> None:
        """Plan the models anew. The chain goes on from the `imputed` cells."""
        self._indexed = reviewed_sample(self.observed, self.design, specification)
        self._observed = observed_data(self.observed, self._indexed, specification)
        plan = make_plan(self._observed, self._indexed, specification)
        self._attach(Sampler(plan, start_chain(plan, self.rng, imputed)))

    def _rebuild(self, specification: Specification) -> None:
        self._mirror.read_back(self._sampler)
        self._build(specification, self._sampler.state.imputed)

    def _attach(self, sampler: Sampler) -> None:
        self._sampler, plan = sampler, sampler.plan
        self._cycle_order = [name for name in plan.targets if name in self.observed]
        self.models: dict[str, Any] = {}
        self.results: dict[str, Any] = {}
        self.params: dict[str, Any] = {}
        self._reported: dict[str, tuple[Any, Floats]] = {}
        self.ix_obs = {
            name: plan.rows[~missing_cells(self.observed[name])[plan.rows]]
            for name in self.observed.columns
        }
        self.ix_miss = {name: plan.rows[plan.missing.get(name, [])] for name in self.observed}
        self._mirror.write(sampler)

    def _store_changes(self, col: str, vals: Any) -> None:
        if len(self.ix_miss[col]):
            self._sampler.store(col, as_values(self._sampler, col, vals))
            self._mirror.write(self._sampler)

    def _require_drawn(self, name: str) -> None:
        if name not in self._cycle_order:
            raise SvymiError(
                f"The chain has no model for {name!r}: it is complete, is computed from other "
                "columns, or is not among `columns`."
            )
        self._mirror.read_back(self._sampler)

    def _require_fitted(self, name: str) -> None:
        """Also take up the caller's changes to `params`, or refuse them."""
        self._require_drawn(name)
        if name not in self.params:
            self.perturb_params(name)
        model = self._model(name)
        reported, params = self._reported.get(name, (None, np.empty(0)))
        same_model = reported is not None and self.models.get(name) is reported
        if same_model and isinstance(model, StatsmodelsModel):
            model.params = np.asarray(self.params[name], dtype=float)
        elif not (same_model and np.array_equal(self.params[name], params, equal_nan=True)):
            raise SvymiError(
                f"The chain cannot draw {name!r} from a model or parameters that you put in.",
                "Give the column a statsmodels model with set_imputer, and change only its params.",
            )

    def _place(self, name: str) -> int:
        """Columns that are missing together have a model for each pattern. The first in use."""
        conditionals = self._sampler.plan.targets[name].conditionals
        return next((k for k, each in enumerate(conditionals) if each.units.any()), 0)

    def _model(self, name: str) -> ColumnModel:
        return self._sampler.state.models[name][self._place(name)]

    def _coefficients(self, name: str) -> pd.Series:
        names = self._sampler.plan.targets[name].conditionals[self._place(name)].layout.names
        reported = getattr(self._model(name), "reported_coefficients", ())
        steps = [pd.Series(coefficients, names) for coefficients in reported]
        if len(steps) > 1:
            return pd.concat(dict(enumerate(steps)))
        return steps[0] if steps else pd.Series(dtype=float)

    def _column(self, name: str) -> Column:
        """Any column of the frame as it stands, in the modelled rows."""
        plan = self._sampler.plan
        if name in plan.columns:
            return plan.columns[name].with_values(self._sampler.values[name])
        return self._observed.variable(name).column.take(plan.rows)

    def _fitted_values(self, name: str) -> Floats:
        """Each modelled row's expected value, as the mean of some draws if the model gives none."""
        target, model = self._sampler.plan.targets[name], self._model(name)
        units = np.arange(len(target.hierarchy.cluster))
        rows = self._sampler.predictors(name, units, self._place(name))
        fitted = model.predict(rows) if isinstance(model, StatsmodelsModel) else None
        if fitted is None or fitted.ndim > 1:
            rng = np.random.default_rng(0)
            fitted = np.mean([model.draw(rows, rng) for _ in range(DRAWS_FOR_FITTED_VALUES)], 0)
        return fitted if target.groups is None else fitted[target.groups.of_row]
