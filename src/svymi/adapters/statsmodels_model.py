"""Any statsmodels model as a column model, for `SurveyMICEData.set_imputer`."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg import qr

from svymi.arrays import Floats, Ints
from svymi.data.coding import Coding
from svymi.errors import SvymiError
from svymi.imputation.features import Predictors
from svymi.imputation.models.contract import ColumnModel, Shift

SEPARATED_VARIANCE = 100


@dataclass(frozen=True, eq=False)
class ByRow:
    """A keyword's value for each modelled row."""

    values: Any


def formula_matrix(coding: Coding, predictors: Predictors) -> Floats:
    """The formula's own matrix. A skipped question stands at zero, or at its first level."""
    columns = (predictors.column(name) for name in coding.formula.predictors)
    return coding.matrix(
        {column.name: column.with_values(np.nan_to_num(column.values)) for column in columns},
        len(predictors),
    )


def for_rows(keywords: Mapping[str, Any], predictors: Predictors) -> dict[str, Any]:
    def value(given: Any) -> Any:
        if isinstance(given, Coding):
            return (
                np.squeeze(matrix, 1)
                if (matrix := formula_matrix(given, predictors)).shape[1] == 1
                else matrix
            )
        return given.values[predictors.rows] if isinstance(given, ByRow) else given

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

    def update(self, predictors: Predictors, values: Floats, rng: np.random.Generator) -> None:
        self._answers, self._training = values, predictors
        self._support, codes = np.unique(values, return_inverse=True)
        matrix = formula_matrix(self.coding, predictors)
        # OrderedModel's thresholds are its intercepts.
        first = int(
            hasattr(self.model_class, "transform_threshold_params")
            and self.coding.formula.intercept
        )
        self._columns = first + _independent_columns(matrix[:, first:])
        endog, exog = codes if self.is_category else values, matrix[:, self._columns]
        if not self.bootstrap:
            self._fit(endog, exog, predictors)
            # Under separation or at a boundary there is no usable covariance, and the bootstrap
            # serves.
            if (covariance := self._covariance()) is not None:
                flat = rng.multivariate_normal(
                    self.params.ravel("F"), covariance, check_valid="ignore"
                )
                self.params: Floats = flat.reshape(self.params.shape, order="F")
                return
        chosen = rng.integers(len(values), size=len(values))
        self._fit(endog[chosen], exog[chosen], predictors.take(chosen))

    def draw(self, predictors: Predictors, rng: np.random.Generator, shift: Shift = 0) -> Floats:
        predicted, fitted = self.predict(predictors), self.predict(self._training)
        if (
            predicted.ndim == 1
            and len(self._support) == 2
            and 0 <= fitted.min() <= fitted.max() <= 1
            and self.model_class.__name__ != "OLS"
        ):
            predicted = np.column_stack([1 - predicted, predicted])
        if predicted.ndim == 1:
            return self._answers[match(fitted, predicted, self.donors, rng)]
        chosen = (predicted.cumsum(axis=1) < rng.random((len(predicted), 1))).sum(axis=1)
        return self._drawable[np.minimum(chosen, len(self._drawable) - 1)]

    def predict(self, predictors: Predictors) -> Floats:
        exog = formula_matrix(self.coding, predictors)[:, self._columns]
        # MixedLM's parameters go on to its variances, which predict does not take.
        params = self.params[: exog.shape[1]] if hasattr(self.model, "k_fe") else self.params
        predicted = self.model.predict(params, exog, **for_rows(self.predict_kwds, predictors))
        return np.asarray(getattr(predicted, "predicted_values", predicted))

    def _fit(self, endog: Any, exog: Floats, predictors: Predictors) -> None:
        options, present = for_rows(self.fit_kwds, predictors), np.unique(endog)
        # A bootstrap sample may lack a rare level, which then has no column of probabilities.
        self._drawable = (
            self._support[present] if self.is_category and len(self._support) > 2 else self._support
        )
        try:
            with warnings.catch_warnings(action="ignore"):
                self.model = self.model_class(endog, exog, **for_rows(self.init_kwds, predictors))
                if hasattr(self.model, "loglikeobs") and not hasattr(self.model, "groups"):
                    options.setdefault("disp", False)
                self.results = (self.model.fit_regularized if self.regularized else self.model.fit)(
                    **options
                )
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
    triangle, order = qr(
        matrix / np.maximum(np.linalg.norm(matrix, axis=0), 1e-300), mode="r", pivoting=True
    )
    return np.sort(order[: np.count_nonzero(np.abs(triangle.diagonal()) > 1e-9)])


def match(fitted: Floats, predicted: Floats, donors: int, rng: np.random.Generator) -> Ints:
    """For each prediction, one of its nearest rows, or any of those tied with the one chosen."""
    order = np.argsort(fitted)
    ranked = fitted[order]
    around = np.searchsorted(ranked, predicted)[:, None] + np.arange(-donors, donors)
    exists = (around >= 0) & (around < len(ranked))
    distance = np.where(
        exists, np.abs(ranked.take(around, mode="clip") - predicted[:, None]), np.inf
    )
    rows, choice = (
        np.arange(len(predicted)),
        rng.integers(min(donors, len(ranked)), size=len(predicted)),
    )
    value = ranked[around[rows, np.argsort(distance, axis=1)[rows, choice]]]
    return order[
        rng.integers(np.searchsorted(ranked, value), np.searchsorted(ranked, value, "right"))
    ]
