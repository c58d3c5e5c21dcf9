"""statsmodels' chained-equations cycle, with draws that know the survey design."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import patsy
from statsmodels.imputation.mice import MICEData, PatsyFormula
from statsmodels.regression.linear_model import OLS

from svymi.arrays import Floats
from svymi.data.columns import missing_cells
from svymi.data.formulas import Formula
from svymi.data.frames import Names, as_frame, require_columns
from svymi.design import AnyDesign
from svymi.errors import SvymiError, require_choice
from svymi.imputation.models.external import Imputer, StatsmodelsModel
from svymi.imputation.plan import Plan, make_plan
from svymi.imputation.sampler import ChainState, Sampler, start_chain
from svymi.imputation.specification import Domains, Rule, specify

DRAWS_FOR_FITTED_VALUES = 50


class SurveyMICEData(MICEData):
    """A statsmodels `MICEData` whose column models have the survey's nested effects.

    It is the chain behind `impute` and `fit`, and takes the arguments of `impute`. Use it directly
    to give a column a statsmodels model, to watch each sweep, or inside statsmodels' `MICE`. Rows,
    index and dtypes are kept, and `next_sample` returns a new frame each time.

    Args:
        history_callback: Called with the chain after each `update_all`; results go to `history`.
        rng: A seed or a NumPy generator. `seed` is another name for it.

    Examples:
        >>> import pandas as pd, svymi
        >>> frame = pd.DataFrame({"y": [1.2, None, 3.1, 2.4, 0.7, None], "x": [1, 2, 3, 3, 1, 2]})
        >>> chain = svymi.SurveyMICEData(frame, svymi.Design(), rng=1)
        >>> int(chain.next_sample()["y"].isna().sum())
        0
    """

    def __init__(
        self,
        data: Any,
        design: AnyDesign,
        columns: Names = None,
        *,
        where: str | None = None,
        domains: Domains = None,
        clusters: Names = None,
        rules: Mapping[str, Rule] | None = None,
        analyses: str | Iterable[str] | None = None,
        history_callback: Callable[["SurveyMICEData"], Any] | None = None,
        rng: int | np.random.Generator | None = None,
        seed: int | None = None,
    ) -> None:
        # MICEData.__init__ would drop rows, paste column names into formulas and fail on text.
        self.observed, self.design = as_frame(data).copy(), design
        self.specification = specify(
            self.observed,
            design,
            columns,
            where=where,
            domains=domains,
            clusters=clusters,
            rules=rules,
            analyses=analyses,
        )
        self.history_callback = history_callback
        self.history: list[Any] = []
        self.rng = np.random.default_rng(seed if rng is None else rng)
        self._initial_imputation()

    @classmethod
    def resume(cls, plan: Plan, state: ChainState) -> "SurveyMICEData":
        """A chain that goes on from a state. It has arrays only, and no frame."""
        chain = cls.__new__(cls)
        chain.history_callback, chain.rng = None, state.rng
        chain._attach(plan, state)
        return chain

    @property
    def data(self) -> pd.DataFrame:
        """The frame with the current imputations."""
        frame, plan = self.observed.copy(), self._sampler.plan
        for name, values in self._sampler.state.imputed.items():
            frame[name] = plan.columns[name].write(frame[name], self.ix_miss[name], values)
        return frame

    def set_imputer(
        self,
        endog_name: str,
        formula: str | None = None,
        model_class: type | None = None,
        init_kwds: Mapping[str, Any] | None = None,
        fit_kwds: Mapping[str, Any] | None = None,
        predict_kwds: Mapping[str, Any] | None = None,
        k_pmm: int = 20,
        perturbation_method: str | None = None,
        regularized: bool = False,
    ) -> None:
        """Choose one column's predictors or its statsmodels model, and restart the chain.

        With `formula` alone (its right-hand side) the column keeps its nested model. With
        `model_class` it gets that model, with no stratum or cluster effects beyond the formula's.
        """
        specification = self.specification
        require_columns([endog_name], specification.columns)
        require_choice(
            "perturbation_method", perturbation_method or "gaussian", ("gaussian", "boot")
        )
        formulas = {n: f for n, f in specification.formulas.items() if n != endog_name}
        imputers = {n: i for n, i in specification.imputers.items() if n != endog_name}
        columns = specification.columns
        if formula is not None:
            parsed = Formula.parse(f"Q({endog_name!r}) ~ {formula}", list(self.observed.columns))
            formulas[endog_name], columns = parsed, tuple(dict.fromkeys(columns + parsed.columns))
        if model_class or init_kwds or fit_kwds or perturbation_method or regularized:
            if any(
                endog_name in gate.condition.columns for gate in self._sampler.plan.gates.values()
            ):
                raise SvymiError(
                    f"{endog_name!r} gates another question, so it needs a built-in model."
                )
            init, fit, predict = map(self._by_row, (init_kwds, fit_kwds, predict_kwds))
            bootstrap = regularized or perturbation_method == "boot"
            imputers[endog_name] = Imputer(
                model_class or OLS, init, fit, predict, k_pmm, bootstrap, regularized
            )
        self.specification = replace(
            specification, columns=columns, formulas=formulas, imputers=imputers
        )
        self._initial_imputation()

    def perturb_params(self, vname: str) -> None:
        """Draw the parameters of one column's model."""
        if vname not in self._cycle_order:
            raise SvymiError(f"Column {vname!r} has nothing to impute.")
        self._sampler.draw_parameters(vname)
        model = self._sampler.state.models[vname]
        if isinstance(model, StatsmodelsModel):
            self.models[vname], self.results[vname] = model.model, model.results

    def impute(self, vname: str) -> None:
        """Draw one column's missing cells at the current parameters."""
        self._store_changes(vname, self._sampler.draw_values(vname))

    def plot_fit_obs(self, col_name: str, *args: Any, **kwargs: Any) -> Any:
        """statsmodels' plot of fitted against observed and imputed values."""
        plan = self._sampler.plan
        require_columns([col_name], self._cycle_order)
        # The inherited plot evaluates a formula on the frame, so it gets a frame made for it.
        view = MICEData(pd.DataFrame({"y": plan.columns[col_name].values, "one": 1.0}), rng=0)
        view.data["y"] = self._sampler.values[col_name]
        view.results["y"] = _FittedValues(self._sampler, col_name)
        view.conditional_formula["y"] = "one ~ 1"
        figure = view.plot_fit_obs("y", *args, **kwargs)
        axes = figure.gca()
        axes.set(xlabel=f"{col_name} observed or imputed", ylabel=f"{col_name} fitted")
        return figure

    def _initial_imputation(self) -> None:
        plan = make_plan(self.observed, self.design.index(self.observed), self.specification)
        self._attach(plan, start_chain(plan, self.rng))
        self.ix_obs, self.ix_miss = {}, {}
        for name in self.observed.columns:
            missing = missing_cells(self.observed[name])
            self.ix_obs[name] = plan.rows[~missing[plan.rows]]
            self.ix_miss[name] = plan.rows[
                plan.targets[name].missing if name in plan.targets else []
            ]

    def _attach(self, plan: Plan, state: ChainState) -> None:
        self._sampler = Sampler(plan, state)
        self._cycle_order = list(plan.targets)
        self.models: dict[str, Any] = {}
        self.results: dict[str, Any] = {}

    def _store_changes(self, col: str, vals: Floats) -> None:
        self._sampler.store(col, vals)

    def _by_row(self, keywords: Mapping[str, Any] | None) -> dict[str, Any]:
        """Keyword arguments, with those that hold a value for each row cut to the modelled rows."""
        rows, result = self._sampler.plan.rows, {}
        for key, value in (keywords or {}).items():
            if isinstance(value, PatsyFormula):
                value = np.squeeze(
                    patsy.dmatrix(value.formula, self.data.iloc[rows], NA_action="raise")
                )
            elif np.shape(value)[:1] == (len(self.observed),):
                value = np.asarray(value)[rows]
            result[key] = value
        return result


@dataclass(frozen=True)
class _FittedValues:
    """Stands where statsmodels keeps a fitted model: it predicts the modelled rows."""

    sampler: Sampler
    name: str

    def predict(self, exog: Any = None) -> Floats:
        sampler, rng = self.sampler, np.random.default_rng(0)
        rows = sampler.rows(self.name, np.arange(len(sampler.matrix)))
        model = sampler.state.models[self.name]
        return np.mean([model.draw(rows, rng) for _ in range(DRAWS_FOR_FITTED_VALUES)], axis=0)
