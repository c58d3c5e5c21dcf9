"""What `set_imputer` chooses for each column, and the arrays that follow from it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from statsmodels.imputation.mice import PatsyFormula
from statsmodels.regression.linear_model import OLS

from svymi.adapters.chain import Chain
from svymi.adapters.statsmodels_model import ByRow, StatsmodelsModel, for_rows, formula_matrix
from svymi.arrays import Floats, Ints
from svymi.data.coding import Coding
from svymi.data.expressions import quote
from svymi.data.formulas import Formula
from svymi.data.frames import require_columns
from svymi.data.rows import AnalysedRows
from svymi.errors import SvymiError, require_choice, require_count

PERTURBATIONS = ("gaussian", "boot")
MOST_DONORS = 10_000


@dataclass(frozen=True, eq=False)
class Imputer:
    """The arguments of one call of `set_imputer`."""

    formula: Formula
    perturbation_method: str
    k_pmm: int
    regularized: bool = False
    init_kwds: Mapping[str, Any] = field(default_factory=dict)
    fit_kwds: Mapping[str, Any] = field(default_factory=dict)
    predict_kwds: Mapping[str, Any] = field(default_factory=dict)


class Settings(Mapping[str, Any]):
    """Reads like one of statsmodels' dicts. Writing to it would have no effect, so it refuses."""

    def __init__(self, entries: Mapping[str, Any]) -> None:
        self._entries = dict(entries)

    def __getitem__(self, key: str) -> Any:
        return self._entries[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __repr__(self) -> str:
        return repr(self._entries)

    def __setitem__(self, key: str, value: Any) -> None:
        raise SvymiError("A chain's settings cannot be written to.", "Call set_imputer.")


class ChainWithImputers(Chain):
    """The part of `SurveyMICEData` that lets the caller choose a column's model."""

    _imputers: dict[str, Imputer]
    _perturbation_method: str
    _k_pmm: int

    @property
    def k_pmm(self) -> int:
        """The number of donors, for a column that `set_imputer` gives no other."""
        return self._k_pmm

    @property
    def conditional_formula(self) -> Settings:
        """Each column's formula. A nested model adds effects and terms of its own to it."""
        return self._settings(lambda imputer: imputer.formula.text)

    @property
    def perturbation_method(self) -> Settings:
        """How the parameters of each column's statsmodels model are drawn."""
        return self._settings(lambda imputer: imputer.perturbation_method)

    @property
    def regularized(self) -> Settings:
        """Whether each column's statsmodels model uses `fit_regularized`."""
        return self._settings(lambda imputer: imputer.regularized)

    @property
    def init_kwds(self) -> Settings:
        """Each column's keywords for its model's class."""
        return self._settings(lambda imputer: Settings(imputer.init_kwds))

    @property
    def fit_kwds(self) -> Settings:
        """Each column's keywords for its model's `fit`."""
        return self._settings(lambda imputer: Settings(imputer.fit_kwds))

    @property
    def predict_kwds(self) -> Settings:
        """Each column's keywords for its model's `predict`."""
        return self._settings(lambda imputer: Settings(imputer.predict_kwds))

    @property
    def model_class(self) -> Settings:
        """The class of the model of each column that the chain draws."""
        models = {name: self._model(name) for name in self._cycle_order}
        return Settings({n: getattr(m, "model_class", type(m)) for n, m in models.items()})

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
        """Choose one column's predictors or its statsmodels model.

        With `formula` alone, the column keeps its nested model. With any later argument it gets a
        statsmodels model, which has no stratum or cluster effects beyond those of the formula.
        The current imputations stay, and every column's parameters start afresh.

        Args:
            endog_name: The column.
            formula: The right-hand side. By default all the other columns, and the weight.
            model_class: By default `OLS`.
            init_kwds: Keywords for the class. A value may be a `PatsyFormula`, or have one entry
                for each row of the frame.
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
        self._require_in_model(name)
        imputer = Imputer(
            self._formula(name, formula),
            perturbation_method or self._perturbation_method,
            self.k_pmm if k_pmm is None else require_count("k_pmm", k_pmm, 1, MOST_DONORS),
            regularized,
            *(dict(keywords or {}) for keywords in (init_kwds, fit_kwds, predict_kwds)),
        )
        require_choice("perturbation_method", imputer.perturbation_method, PERTURBATIONS)
        if name in imputer.formula.predictors:
            raise SvymiError(f"{name!r} cannot predict itself.", "Give only the right-hand side.")
        options = model_class, init_kwds, fit_kwds, predict_kwds, k_pmm, perturbation_method
        uses_statsmodels = any(options) or regularized

        rule, columns = specification.rule(name), list(specification.columns)
        formulas = {other: f for other, f in specification.formulas.items() if other != name}
        if uses_statsmodels or formula is not None:
            formulas[name] = imputer.formula
            columns += imputer.formula.columns
        if uses_statsmodels:
            model = self._statsmodels_model(name, model_class or OLS, imputer)
            rule = replace(rule, method=model)
            columns += model.keyword_columns
        elif isinstance(rule.method, StatsmodelsModel):
            rule = replace(rule, method=None)
        specification = replace(
            specification,
            columns=tuple(dict.fromkeys(columns)),
            formulas=formulas,
            rules={**specification.rules, name: rule},
        )
        self._rebuild(specification)
        self.specification, self._imputers[name] = specification, imputer

    def get_fitting_data(self, vname: str) -> tuple[Any, ...]:
        """The arrays of `conditional_formula[vname]`, in the rows where the column is observed.

        Args:
            vname: The column.

        Returns:
            `endog`, which for a category holds the positions of its levels; `exog`, with the
            current imputations; and `init_kwds` and `fit_kwds`, cut to those rows.

        Raises:
            SvymiError: If the column is not in the model.

        Examples:
            >>> import svymi
            >>> chain = svymi.SurveyMICEData(
            ...     svymi.simulated.people(), svymi.Design(), ["bmi", "age"]
            ... )
            >>> endog, exog, init_kwds, fit_kwds = chain.get_fitting_data("bmi")
            >>> exog.shape == (len(endog), 2)
            True
        """
        imputer, observed, _ = self._split(vname)
        return (
            self._column(vname).values[observed],
            self._exog(imputer, observed),
            self._keywords(imputer.init_kwds, observed),
            self._keywords(imputer.fit_kwds, observed),
        )

    def get_split_data(self, vname: str) -> tuple[Any, ...]:
        """The arrays of `conditional_formula[vname]`, for the observed and the imputed rows.

        Args:
            vname: The column.

        Returns:
            `endog_obs`, as one column; `exog_obs`; `exog_miss`; and `predict_kwds` cut to the
            observed rows and to the imputed ones.

        Raises:
            SvymiError: If the column is not in the model.

        Examples:
            >>> import svymi
            >>> chain = svymi.SurveyMICEData(
            ...     svymi.simulated.people(), svymi.Design(), ["bmi", "age"]
            ... )
            >>> _, exog_obs, exog_miss, _, _ = chain.get_split_data("bmi")
            >>> len(exog_obs) + len(exog_miss)
            1200
        """
        imputer, observed, missing = self._split(vname)
        return (
            self._column(vname).values[observed, None],
            self._exog(imputer, observed),
            self._exog(imputer, missing),
            self._keywords(imputer.predict_kwds, observed),
            self._keywords(imputer.predict_kwds, missing),
        )

    def _require_in_model(self, name: str) -> None:
        require_columns([name], self.observed.columns)
        if name not in self.specification.columns:
            raise SvymiError(f"{name!r} belongs to the design, or is not among `columns`.")

    def _imputer(self, name: str) -> Imputer:
        return self._imputers.get(name) or Imputer(
            self._formula(name, None), self._perturbation_method, self.k_pmm
        )

    def _donors(self, name: str) -> int:
        return self._imputers[name].k_pmm if name in self._imputers else self.k_pmm

    def _settings(self, read: Callable[[Imputer], Any]) -> Settings:
        return Settings({name: read(self._imputer(name)) for name in self.specification.columns})

    def _formula(self, name: str, terms: str | None) -> Formula:
        known = list(self.observed.columns)
        if terms is None:
            # A follow-up question is empty for some answers to this one, and so cannot predict it.
            others = [
                other
                for other in (*self.specification.columns, self.design.weights)
                if other not in (name, None)
                and name not in self.specification.rule(other).deciding_columns(known)
            ]
            terms = " + ".join(map(quote, dict.fromkeys(others))) or "1"
        return Formula.parse(f"{quote(name)} ~ {terms}", known)

    def _statsmodels_model(self, name: str, model_class: type, given: Imputer) -> StatsmodelsModel:
        return StatsmodelsModel(
            model_class,
            self._coding(given.formula),
            is_category=not self._column(name).is_numeric,
            init_kwds=self._by_row(given.init_kwds),
            fit_kwds=self._by_row(given.fit_kwds),
            predict_kwds=self._by_row(given.predict_kwds),
            donors=given.k_pmm,
            bootstrap=given.regularized or given.perturbation_method == "boot",
            regularized=given.regularized,
        )

    def _split(self, name: str) -> tuple[Imputer, Ints, Ints]:
        """With the positions of the column's observed and imputed rows, among the modelled ones."""
        self._require_in_model(name)
        self._mirror.read_back(self._sampler)
        plan = self._sampler.plan
        observed = np.flatnonzero(~np.isnan(plan.observed[name]))
        return self._imputer(name), observed, plan.missing[name]

    def _exog(self, imputer: Imputer, rows: Ints) -> Floats:
        coding = self._coding(imputer.formula)
        return formula_matrix(coding, lambda name: self._column(name).take(rows), len(rows))

    def _keywords(self, keywords: Mapping[str, Any], rows: Ints) -> dict[str, Any]:
        return for_rows(self._by_row(keywords), self._sampler.rows(rows))

    def _coding(self, formula: Formula) -> Coding:
        return Coding.learn(formula, AnalysedRows.counted(self._observed, self._indexed.weights))

    def _by_row(self, keywords: Mapping[str, Any]) -> dict[str, Any]:
        """Mark the values that differ by row, so that each fit can take its own rows of them."""
        rows, marked = self._sampler.plan.rows, dict(keywords)
        for key, value in keywords.items():
            if isinstance(value, PatsyFormula):
                coding = self._coding(self._formula(self.specification.columns[0], value.formula))
                if any(self._observed.variable(n).has_gaps for n in coding.formula.predictors):
                    marked[key] = coding
                else:
                    marked[key] = ByRow(np.squeeze(formula_matrix(coding, self._column, len(rows))))
            elif np.shape(value)[:1] == (len(self.observed),):
                marked[key] = ByRow(np.asarray(value)[rows])
        return marked
