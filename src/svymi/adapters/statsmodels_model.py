"""Any statsmodels model as a column model, for `SurveyMICEData.set_imputer`."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg import qr
from statsmodels.regression.linear_model import RegressionModel

from svymi.arrays import Floats, Ints
from svymi.data.coding import Coding
from svymi.data.columns import Column
from svymi.errors import SvymiError
from svymi.imputation.models.contract import ColumnModel, Shift
from svymi.imputation.models.scale import shifted
from svymi.imputation.predictors import Predictors

SEPARATED_VARIANCE = 100


@dataclass(frozen=True, eq=False)
class ByRow:
    """A keyword's value for each modelled row."""

    values: Any


def formula_matrix(coding: Coding, column: Callable[[str], Column], size: int) -> Floats:
    """The formula's own matrix. A skipped question stands at zero, or at its first level."""
    columns = {name: column(name) for name in coding.formula.predictors}
    filled = {name: each.with_values(np.nan_to_num(each.values)) for name, each in columns.items()}
    return coding.matrix(filled, size)


def for_rows(keywords: Mapping[str, Any], predictors: Predictors) -> dict[str, Any]:
    """The keywords, with those that differ by row evaluated in the predictors' rows."""

    def value(given: Any) -> Any:
        if isinstance(given, Coding):
            matrix = formula_matrix(given, predictors.column, len(predictors))
            return matrix[:, 0] if matrix.shape[1] == 1 else matrix
        if not isinstance(given, ByRow):
            return given
        if len(given.values) != len(predictors.hierarchy.cluster):
            raise SvymiError(
                "A column with one value in each cluster takes no keyword that differs by row."
            )
        return given.values[predictors.rows]

    return {key: value(given) for key, given in keywords.items()}


@dataclass(eq=False)
class StatsmodelsModel(ColumnModel):
    """Draws from predicted probabilities where the model gives them, and else by matching."""

    model_class: type
    coding: Coding
    is_category: bool
    init_kwds: Mapping[str, Any] = field(default_factory=dict)
    fit_kwds: Mapping[str, Any] = field(default_factory=dict)
    predict_kwds: Mapping[str, Any] = field(default_factory=dict)
    donors: int = 20
    bootstrap: bool = False
    regularized: bool = False

    def __getstate__(self) -> dict[str, Any]:
        """Every sweep fits it afresh, so a copy needs only the settings."""
        return {name: vars(self)[name] for name in self.__dataclass_fields__}

    @property
    def name(self) -> str:
        return f"statsmodels {self.model_class.__name__}"

    @property
    def keyword_columns(self) -> list[str]:
        """The incomplete columns that its keywords use."""
        values = [*self.init_kwds.values(), *self.fit_kwds.values(), *self.predict_kwds.values()]
        codings = [value for value in values if isinstance(value, Coding)]
        return [name for coding in codings for name in coding.formula.predictors]

    def update(self, predictors: Predictors, values: Floats, rng: np.random.Generator) -> None:
        self._answers, self._training = values, predictors
        self._support, codes = np.unique(values, return_inverse=True)
        matrix = formula_matrix(self.coding, predictors.column, len(predictors))
        # OrderedModel's thresholds are its intercepts.
        has_thresholds = hasattr(self.model_class, "transform_threshold_params")
        first = int(has_thresholds and self.coding.formula.intercept)
        self._columns = first + _independent_columns(matrix[:, first:])
        endog, exog = codes if self.is_category else values, matrix[:, self._columns]
        if not self.bootstrap:
            self._fit(endog, exog, predictors)
            # Under separation or at a boundary there is no usable covariance, and the bootstrap
            # serves.
            if (covariance := self._covariance()) is not None:
                centre = self.params.ravel("F")
                flat = rng.multivariate_normal(centre, covariance, check_valid="ignore")
                self.params: Floats = flat.reshape(self.params.shape, order="F")
                return
        chosen = rng.integers(len(values), size=len(values))
        self._fit(endog[chosen], exog[chosen], predictors.take(chosen))

    def draw(self, predictors: Predictors, rng: np.random.Generator, shift: Shift = 0) -> Floats:
        predicted, fitted = self.predict(predictors), self.predict(self._training)
        if predicted.ndim == 1 and self._are_probabilities(fitted):
            predicted = np.column_stack([1 - predicted, predicted]).clip(0, 1)
        if predicted.ndim == 1:
            if isinstance(shift, Mapping):
                raise SvymiError(f"{self.name} gives no probabilities whose odds could be shifted.")
            draws = self._answers[match(fitted, predicted, self.donors, rng)]
        else:
            if isinstance(shift, Mapping):
                predicted = predicted * np.exp([shift.get(level, 0) for level in self._drawable])
            cumulative = predicted.cumsum(axis=1)
            chosen = (cumulative < cumulative[:, -1:] * rng.random((len(predicted), 1))).sum(axis=1)
            draws = self._drawable[chosen]
        return draws if isinstance(shift, Mapping) else shifted(draws, shift, self._support, rng)

    def predict(self, predictors: Predictors) -> Floats:
        exog = formula_matrix(self.coding, predictors.column, len(predictors))[:, self._columns]
        # MixedLM's parameters go on to its variances, which predict does not take.
        params = self.params[: exog.shape[1]] if hasattr(self.model, "k_fe") else self.params
        predicted = self.model.predict(params, exog, **for_rows(self.predict_kwds, predictors))
        return np.asarray(getattr(predicted, "predicted_values", predicted))

    def _are_probabilities(self, fitted: Floats) -> bool:
        """A linear model's predictions of a 0/1 column are matched, as statsmodels does."""
        is_binary = len(self._support) == 2 and (self.is_category or self._support[1] == 1)
        is_linear = isinstance(self.model, RegressionModel)
        return is_binary and not is_linear and bool(0 <= fitted.min() <= fitted.max() <= 1)

    def _fit(self, endog: Any, exog: Floats, predictors: Predictors) -> None:
        # A bootstrap sample may lack a rare level, which then has no column of probabilities.
        self._drawable = self._support
        if len(self._support) > 2:
            present = np.unique(endog)
            self._drawable = self._support[present] if self.is_category else present
        keywords, options = (for_rows(k, predictors) for k in (self.init_kwds, self.fit_kwds))
        try:
            with warnings.catch_warnings(action="ignore"):
                self.model = self.model_class(endog, exog, **keywords)
                if hasattr(self.model, "loglikeobs") and not hasattr(self.model, "groups"):
                    options.setdefault("disp", False)
                fit = self.model.fit_regularized if self.regularized else self.model.fit
                self.results = fit(**options)
        except ValueError as error:
            raise SvymiError(
                f"{self.model_class.__name__} cannot be fitted to its column: {error}.",
                "Choose another model, or leave the column to the built-in one.",
            ) from error
        self.params = np.asarray(self.results.params)

    def _covariance(self) -> Floats | None:
        try:
            covariance = np.asarray(self.results.cov_params())
        except ValueError:
            return None
        if hasattr(self.model, "k_fe"):
            return np.nan_to_num(covariance)
        separated = self.is_category and not (covariance.diagonal() < SEPARATED_VARIANCE).all()
        return None if separated or not np.isfinite(covariance).all() else covariance


def _independent_columns(matrix: Floats) -> Ints:
    scaled = matrix / np.maximum(np.linalg.norm(matrix, axis=0), 1e-300)
    triangle, order = qr(scaled, mode="r", pivoting=True)
    return np.sort(order[: np.count_nonzero(np.abs(triangle.diagonal()) > 1e-9)])


def match(fitted: Floats, predicted: Floats, donors: int, rng: np.random.Generator) -> Ints:
    """For each prediction, one of its nearest rows, or any of those tied with the one chosen."""
    order = np.argsort(fitted)
    ranked, rows = fitted[order], np.arange(len(predicted))
    around = np.searchsorted(ranked, predicted)[:, None] + np.arange(-donors, donors)
    distance = np.abs(ranked.take(around, mode="clip") - predicted[:, None])
    distance[(around < 0) | (around >= len(ranked))] = np.inf
    choice = rng.integers(min(donors, len(ranked)), size=len(predicted))
    value = ranked[around[rows, np.argsort(distance, axis=1)[rows, choice]]]
    first_tied, past_tied = np.searchsorted(ranked, value), np.searchsorted(ranked, value, "right")
    return order[rng.integers(first_tied, past_tied)]
