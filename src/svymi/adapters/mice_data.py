"""statsmodels' chained-equations cycle, with draws that know the survey design."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.imputation.mice import MICEData, PatsyFormula
from statsmodels.regression.linear_model import OLS

from svymi.adapters import mice_plots
from svymi.adapters.mirror import MirroredFrame
from svymi.adapters.statsmodels_model import (
    ByRow,
    StatsmodelsModel,
    for_rows,
    formula_matrix,
    match,
)
from svymi.adapters.svy import as_design
from svymi.arrays import Floats, Mask
from svymi.data.coding import Coding
from svymi.data.columns import missing_cells
from svymi.data.expressions import quote
from svymi.data.formulas import Formula
from svymi.data.frames import Names, as_frame, require_columns
from svymi.data.rows import AnalysedRows, CompletedRows
from svymi.data.rules import Rule
from svymi.engine.declared import declare
from svymi.errors import SvymiError, require_choice, require_count
from svymi.imputation.features import Predictors
from svymi.imputation.impute import observed_data, reviewed_sample
from svymi.imputation.planner import make_plan
from svymi.imputation.sampler import Sampler
from svymi.imputation.specification import Domains, specify
from svymi.imputation.start import start_chain

DRAWS_FOR_FITTED_VALUES = 50


@dataclass(frozen=True)
class NestedResults:
    """Stands where statsmodels keeps a fit. `params` has a row for each feature of each step."""

    model: Any
    params: pd.Series


class SurveyMICEData(MICEData):
    """A statsmodels `MICEData` whose column models are svymi's, with the survey's nested effects.

    Use it in `SurveyMICE`, to give one column a statsmodels model, or to watch each sweep. It has
    every method and attribute of `MICEData`. Rows, index and dtypes are kept, and `next_sample`
    returns a new frame each time. You may overwrite imputed cells in `data`, and no others.

    Args:
        data: A pandas or polars frame of the whole sample. It is not changed.
        design: The sample design.
        columns: As in `impute`.
        where: As in `impute`.
        domains: As in `impute`.
        clusters: As in `impute`.
        rules: As in `impute`, but without `shift`.
        analyses: As in `impute`.
        perturbation_method: The default for columns that get a statsmodels model.
        k_pmm: The number of donors for those columns, and for `impute_pmm`.
        history_callback: Called with the chain after each `update_all`; results go to `history`.
        rng: A seed or a NumPy generator.
        seed: Another name for `rng`.

    Raises:
        SvymiError: As `impute` does.

    Examples:
        >>> import svymi
        >>> chain = svymi.SurveyMICEData(
        ...     svymi.simulated.people(), svymi.simulated.DESIGN, ["bmi", "age"], rng=1
        ... )
        >>> int(chain.next_sample()["bmi"].isna().sum())
        0
    """

    def __init__(
        self,
        data: Any,
        design: Any,
        columns: Names = None,
        *,
        where: str | None = None,
        domains: Domains = None,
        clusters: Names = None,
        rules: Mapping[str, Rule] | None = None,
        analyses: str | Iterable[str] | None = None,
        perturbation_method: str = "gaussian",
        k_pmm: int = 20,
        history_callback: Callable[["SurveyMICEData"], Any] | None = None,
        rng: int | np.random.Generator | None = None,
        seed: int | None = None,
    ) -> None:
        # MICEData.__init__ would drop rows, paste column names into formulas and fail on text.
        self.observed = frame = as_frame(data).copy()
        self.design = as_design(design, frame.columns)
        self.specification = declare(
            frame,
            self.design,
            specify(list(frame.columns), self.design, columns, where, clusters, rules),
            domains,
            analyses,
        )
        if any(rule.shift for rule in self.specification.rules.values()):
            raise SvymiError(
                "A SurveyMICEData cannot shift its imputations.", "Pass the rule to impute or fit."
            )
        self._indexed = reviewed_sample(frame, self.design, self.specification)
        self._observed = observed_data(frame, self._indexed, self.specification)
        self.history_callback, self.k_pmm, self.rng = (
            history_callback,
            k_pmm,
            np.random.default_rng(seed if rng is None else rng),
        )
        self.history: list[Any] = []
        self.perturbation_method = defaultdict[str, str](lambda: perturbation_method)
        self.init_kwds, self.fit_kwds = defaultdict[str, Any](dict), defaultdict[str, Any](dict)
        self.predict_kwds, self.model_class = dict[str, Any](), dict[str, Any]()
        self.regularized = dict.fromkeys(self.specification.columns, False)
        self.conditional_formula = {
            name: f"{quote(name)} ~ {self._main_effects(name)}"
            for name in self.specification.columns
        }
        self._mirror = MirroredFrame(frame)
        self._initial_imputation()

    @property
    def data(self) -> pd.DataFrame:
        """The frame with the current imputations.

        It is one object, which each update overwrites.
        """
        return self._mirror.frame

    @data.setter
    def data(self, frame: pd.DataFrame) -> None:
        self._mirror.frame = frame

    @property
    def modelled_rows(self) -> Mask:
        """The rows that have a weight and lie in the universe."""
        return self._observed.counted

    def set_imputer(
        self,
        endog_name: str,
        formula: str | None = None,
        model_class: type | None = None,
        init_kwds: Mapping[str, Any] | None = None,
        fit_kwds: Mapping[str, Any] | None = None,
        predict_kwds: Mapping[str, Any] | None = None,
        k_pmm: int | None = None,
        perturbation_method: str | None = None,
        regularized: bool = False,
    ) -> None:
        """Choose one column's predictors or its statsmodels model, and restart the chain.

        With `formula` alone, the column keeps its nested model. With any later argument it gets a
        statsmodels model, which has no stratum or cluster effects beyond those of the formula.

        Args:
            endog_name: The column.
            formula: The right-hand side. By default all the other columns, and the weight.
            model_class: By default `OLS`.
            init_kwds: Keywords for the class. A value may be a `PatsyFormula`, or have one entry a
                row.
            fit_kwds: Keywords for its `fit`.
            predict_kwds: Keywords for its `predict`.
            k_pmm: The number of donors, where the model gives no probabilities to draw from.
            perturbation_method: `"gaussian"` or `"boot"`.
            regularized: Use `fit_regularized`, on a bootstrap sample.

        Raises:
            SvymiError: If the column is not in the model, or the formula cannot be read.

        Examples:
            >>> import statsmodels.api as sm, svymi
            >>> chain = svymi.SurveyMICEData(
            ...     svymi.simulated.people(), svymi.simulated.DESIGN, ["diabetes", "age"], rng=1
            ... )
            >>> chain.set_imputer("diabetes", "age", model_class=sm.Logit)
            >>> chain.update("diabetes")
            >>> len(chain.params["diabetes"])
            2
        """
        name, specification = endog_name, self.specification
        require_columns([name], specification.columns)
        method = perturbation_method or self.perturbation_method[name]
        require_choice("perturbation_method", method, ("gaussian", "boot"))
        text = f"{quote(name)} ~ {self._main_effects(name) if formula is None else formula}"
        parsed, rule = Formula.parse(text, list(self.observed.columns)), specification.rule(name)
        rule, formulas = (
            replace(rule, method=None) if isinstance(rule.method, StatsmodelsModel) else rule,
            dict(specification.formulas),
        )
        if chosen := any(
            (
                model_class,
                init_kwds,
                fit_kwds,
                predict_kwds,
                k_pmm is not None,
                perturbation_method,
                regularized,
            )
        ):
            self.k_pmm = self.k_pmm if k_pmm is None else require_count("k_pmm", k_pmm, 1, 10_000)
            keywords, is_category = (
                map(self._by_row, (init_kwds, fit_kwds, predict_kwds)),
                not self._observed.variable(name).column.is_numeric,
            )
            model = StatsmodelsModel(
                model_class or OLS,
                self._coding(parsed),
                is_category,
                *keywords,
                self.k_pmm,
                regularized or method == "boot",
                regularized,
            )  # type: ignore[call-arg]
            rule = replace(rule, method=model)
        formulas.pop(name, None)
        formulas |= {name: parsed} if chosen or formula is not None else {}
        self.conditional_formula[name], self.perturbation_method[name], self.regularized[name] = (
            text,
            method,
            regularized,
        )
        self.init_kwds[name], self.fit_kwds[name], self.predict_kwds[name] = (
            dict(each or {}) for each in (init_kwds, fit_kwds, predict_kwds)
        )
        columns = tuple(dict.fromkeys(specification.columns + parsed.columns * (name in formulas)))
        self.specification = replace(
            specification,
            columns=columns,
            formulas=formulas,
            rules={**specification.rules, name: rule},
        )
        self._initial_imputation()

    def next_sample(self) -> pd.DataFrame:
        self.update_all(1)
        self._mirror.read_back(self._sampler)
        return self.data.copy()

    def perturb_params(self, vname: str) -> None:
        self._require_modelled(vname)
        self._sampler.draw_parameters(vname)
        model = self._sampler.state.models[vname][0]
        if isinstance(model, StatsmodelsModel):
            self.models[vname], self.results[vname], self.params[vname] = (
                model.model,
                model.results,
                model.params,
            )
            return
        names = self._sampler.plan.targets[vname].conditionals[0].layout.names
        steps = [
            pd.Series(coefficients, names)
            for coefficients in getattr(model, "reported_coefficients", ())
        ]
        self.params[vname] = (
            steps[0]
            if len(steps) == 1
            else pd.concat(dict(enumerate(steps)))
            if steps
            else pd.Series(dtype=float)
        )
        self.models[vname], self.results[vname] = model, NestedResults(model, self.params[vname])

    def impute(self, vname: str) -> None:
        self._require_fitted(vname)
        self._store_changes(vname, self._sampler.draw_values(vname))

    def impute_pmm(self, vname: str) -> None:
        self._require_fitted(vname)
        sampler, plan = self._sampler, self._sampler.plan
        draws, column = sampler.draw_values(vname), plan.columns[vname]
        # A draw already is a donor's level, and a match on the mean of some codes would be none.
        if len(column.labels) <= 2 and plan.targets[vname].groups is None:
            fitted, donors = self._fitted_values(vname), np.flatnonzero(~np.isnan(column.values))
            draws = (
                column.values[
                    donors[
                        match(
                            fitted[donors],
                            fitted[plan.missing[vname]],
                            self.k_pmm,
                            sampler.state.rng,
                        )
                    ]
                ]
                + 0 * draws
            )
        self._store_changes(vname, draws)

    def get_fitting_data(self, vname: str) -> tuple[Any, ...]:
        endog, exog, observed, _ = self._split(vname)
        return (
            endog,
            exog,
            *(
                for_rows(self._by_row(each[vname]), observed)
                for each in (self.init_kwds, self.fit_kwds)
            ),
        )

    def get_split_data(self, vname: str) -> tuple[Any, ...]:
        endog, exog, observed, missing = self._split(vname)
        keywords = self._by_row(self.predict_kwds.get(vname))
        return (
            endog[:, None],
            exog,
            self._exog(vname, missing),
            for_rows(keywords, observed),
            for_rows(keywords, missing),
        )

    def plot_bivariate(self, col1_name: str, col2_name: str, *args: Any, **kwargs: Any) -> Any:
        return mice_plots.plot(
            self._sampler, "plot_bivariate", [col1_name, col2_name], *args, **kwargs
        )

    def plot_imputed_hist(self, col_name: str, *args: Any, **kwargs: Any) -> Any:
        return mice_plots.plot(self._sampler, "plot_imputed_hist", [col_name], *args, **kwargs)

    def plot_fit_obs(self, col_name: str, *args: Any, **kwargs: Any) -> Any:
        self._require_fitted(col_name)
        return mice_plots.plot(
            self._sampler,
            "plot_fit_obs",
            [col_name],
            *args,
            fitted=self._fitted_values(col_name),
            **kwargs,
        )

    def sweep_for_others(self) -> Callable[[Sampler], None] | None:
        """How another sampler sweeps through this object, if it has code of the caller's to run."""
        return self._sweep if self.history_callback or type(self) is not SurveyMICEData else None

    def _sweep(self, sampler: Sampler) -> None:
        if sampler is not self._sampler:
            self._attach(sampler)
        self.update_all(1)
        self._mirror.read_back(sampler)

    def _initial_imputation(self) -> None:
        plan = make_plan(self._observed, self._indexed, self.specification)
        self._attach(Sampler(plan, start_chain(plan, self.rng)))

    def _attach(self, sampler: Sampler) -> None:
        self._sampler, plan = sampler, sampler.plan
        self._cycle_order = list(plan.targets)
        self.models, self.results, self.params = (
            dict[str, Any](),
            dict[str, Any](),
            dict[str, Any](),
        )
        self.model_class = {
            n: getattr(m := t.conditionals[0].model, "model_class", type(m))
            for n, t in plan.targets.items()
        }
        self.ix_obs = {
            name: plan.rows[~missing_cells(self.observed[name])[plan.rows]]
            for name in self.observed.columns
        }
        self.ix_miss = {
            name: plan.rows[plan.missing.get(name, [])]
            for name in (*self.observed.columns, *plan.targets)
        }
        self._mirror.write(sampler)

    def _store_changes(self, col: str, vals: Any) -> None:
        if len(self.ix_miss[col]):
            self._sampler.store(col, self._mirror.as_values(self._sampler, col, vals))
            self._mirror.write(self._sampler)

    def _require_modelled(self, name: str) -> None:
        if name not in self._cycle_order:
            raise SvymiError(f"Column {name!r} has nothing to impute.")
        self._mirror.read_back(self._sampler)

    def _require_fitted(self, name: str) -> None:
        self._require_modelled(name) if name in self.params else self.perturb_params(name)

    def _fitted_values(self, name: str) -> Floats:
        sampler, target = self._sampler, self._sampler.plan.targets[name]
        model, rows = (
            sampler.state.models[name][0],
            sampler.predictors(name, np.arange(len(target.hierarchy.cluster))),
        )
        if not isinstance(model, StatsmodelsModel) or (fitted := model.predict(rows)).ndim > 1:
            fitted = np.mean(
                [
                    model.draw(rows, np.random.default_rng(seed))
                    for seed in range(DRAWS_FOR_FITTED_VALUES)
                ],
                axis=0,
            )
        return fitted if target.groups is None else fitted[target.groups.of_row]

    def _split(self, name: str) -> tuple[Floats, Floats, Predictors, Predictors]:
        require_columns([name], self.specification.columns)
        self._mirror.read_back(sampler := self._sampler)
        values = sampler.plan.observed[name]
        observed, missing = (
            sampler.rows(rows)
            for rows in (np.flatnonzero(~np.isnan(values)), sampler.plan.missing[name])
        )
        return values[observed.rows], self._exog(name, observed), observed, missing

    def _exog(self, name: str, rows: Predictors) -> Floats:
        return formula_matrix(
            self._coding(
                Formula.parse(self.conditional_formula[name], list(self.observed.columns))
            ),
            rows,
        )

    def _main_effects(self, name: str) -> str:
        others = [
            other
            for other in self.specification.columns
            if other != name and name not in _gate_columns(self, other)
        ]
        return (
            " + ".join(map(quote, dict.fromkeys([*others, *filter(None, [self.design.weights])])))
            or "1"
        )

    def _coding(self, formula: Formula) -> Coding:
        return Coding.learn(formula, AnalysedRows.counted(self._observed, self._indexed.weights))

    def _by_row(self, keywords: Mapping[str, Any] | None) -> dict[str, Any]:
        """Those that hold a value for each row are marked, so that each fit can take its own
        rows.
        """
        rows, result = np.flatnonzero(self.modelled_rows), dict(keywords or {})
        for key, value in result.items():
            if isinstance(value, PatsyFormula):
                coding = self._coding(
                    Formula.parse(
                        f"{quote(self.specification.columns[0])} ~ {value.formula}",
                        list(self.observed.columns),
                    )
                )
                if {*coding.formula.predictors} <= {*self.specification.columns}:
                    result[key] = coding
                else:
                    result[key] = ByRow(
                        np.squeeze(
                            coding.matrix(
                                CompletedRows(self._observed, 0, rows, rows * 0.0), len(rows)
                            )
                        )
                    )
            elif np.shape(value)[:1] == (len(self.observed),):
                result[key] = ByRow(np.asarray(value)[rows])
        return result


def _gate_columns(chain: SurveyMICEData, name: str) -> set[str]:
    """The columns that decide this one, which it must therefore not predict."""
    return chain.specification.rule(name).deciding_columns(list(chain.observed.columns))
