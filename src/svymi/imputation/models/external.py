"""Any statsmodels model as a column model, for `set_imputer`."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy.linalg import qr

from svymi.arrays import Floats, Ints
from svymi.errors import SvymiError
from svymi.imputation.regression import Layout
from svymi.imputation.training import Rows, Training

SEPARATED_VARIANCE = 100


@dataclass(frozen=True, eq=False)
class Imputer:
    """The arguments of `set_imputer`. Keyword arrays hold a value for each modelled row."""

    model_class: type
    init_kwds: Mapping[str, Any] = field(default_factory=dict)
    fit_kwds: Mapping[str, Any] = field(default_factory=dict)
    predict_kwds: Mapping[str, Any] = field(default_factory=dict)
    donors: int = 20
    bootstrap: bool = False
    regularized: bool = False


class StatsmodelsModel:
    """Draws from predicted probabilities where the model gives them, and else by matching."""

    def __init__(
        self,
        layout: Layout,
        rng: np.random.Generator,
        *,
        imputer: Imputer,
        observed: Ints,
        missing: Ints,
        recode: bool,
    ) -> None:
        self.imputer, self.observed, self.missing, self.recode = imputer, observed, missing, recode
        self.size, self.candidates = len(layout.hierarchy.cluster), layout.active
        # OrderedModel's thresholds are its intercepts.
        if hasattr(imputer.model_class, "transform_threshold_params"):
            self.candidates = layout.active[1:]
        self.params: Floats = np.empty(0)
        self.correlations: Floats = np.full(len(layout.hierarchy.names), np.nan)

    def update(self, training: Training, rng: np.random.Generator) -> None:
        self.answers = training.answers.values
        self.support, codes = np.unique(self.answers, return_inverse=True)
        self.columns = _independent_columns(training.gram, self.candidates)
        self.exog, size = training.matrix[:, self.columns], len(codes)
        endog = codes if self.recode else self.answers
        if not self.imputer.bootstrap:
            self._fit(endog, np.arange(size))
            covariance = np.asarray(self.results.cov_params())
            # Under separation the covariance explodes, and a normal draw would flip the answers.
            if not self.recode or (np.diag(covariance) < SEPARATED_VARIANCE).all():
                centre, covariance = self.params.ravel("F"), np.nan_to_num(covariance)
                flat = rng.multivariate_normal(centre, covariance, check_valid="ignore")
                self.params = flat.reshape(self.params.shape, order="F")
                return
        self._fit(endog, rng.integers(size, size=size))

    def _fit(self, endog: Floats | Ints, chosen: Ints) -> None:
        imputer, rows = self.imputer, self.observed[chosen]
        options = self._at(imputer.fit_kwds, rows)
        try:
            self.model = imputer.model_class(
                endog[chosen], self.exog[chosen], **self._at(imputer.init_kwds, rows)
            )
            if hasattr(self.model, "loglikeobs") and not hasattr(self.model, "groups"):
                options.setdefault("disp", False)
            with warnings.catch_warnings(action="ignore"):
                fit = self.model.fit_regularized if imputer.regularized else self.model.fit
                self.results = fit(**options)
        except ValueError as error:
            raise SvymiError(
                f"{imputer.model_class.__name__} cannot be fitted to its column: {error}. Choose "
                "another model, or leave the column to the built-in one."
            ) from error
        self.params = np.asarray(self.results.params)

    def draw(self, rows: Rows, rng: np.random.Generator, widen: float = 1) -> Floats:
        predicted = self._predict(rows.matrix[:, self.columns], self.missing)
        fitted = self._predict(self.exog, self.observed)
        if (
            predicted.ndim == 1
            and len(self.support) == 2
            and 0 <= fitted.min() <= fitted.max() <= 1
        ):
            predicted = np.column_stack([1 - predicted, predicted])
        if predicted.ndim == 2:
            chosen = (predicted.cumsum(axis=1) < rng.random((len(predicted), 1))).sum(axis=1)
            return self.support[np.minimum(chosen, len(self.support) - 1)]
        return self.answers[_match(fitted, predicted, self.imputer.donors, rng)]

    def log_likelihood(self, rows: Rows, values: Floats, widen: float = 1) -> Floats:
        raise SvymiError(
            "A model from set_imputer cannot serve the outcome of an analysis that has an "
            "incomplete variable in an interaction or a non-linear term. Use a Rule's method."
        )

    def _predict(self, exog: Floats, rows: Ints) -> Floats:
        # MixedLM's parameters go on to its variances, which predict does not take.
        params = self.params[: exog.shape[1]] if hasattr(self.model, "k_fe") else self.params
        predicted = self.model.predict(params, exog, **self._at(self.imputer.predict_kwds, rows))
        return np.asarray(getattr(predicted, "predicted_values", predicted))

    def _at(self, keywords: Mapping[str, Any], rows: Ints) -> dict[str, Any]:
        by_row = {k: v[rows] for k, v in keywords.items() if np.shape(v)[:1] == (self.size,)}
        return {**keywords, **by_row}


def _independent_columns(gram: Floats, candidates: Ints) -> Ints:
    triangle, order = qr(gram[np.ix_(candidates, candidates)], mode="r", pivoting=True)
    strength = np.abs(np.diag(triangle))
    return np.sort(candidates[order[strength > 1e-10 * strength[0]]])


def _match(fitted: Floats, predicted: Floats, donors: int, rng: np.random.Generator) -> Ints:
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
