"""Pooling a user's own statistic."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from svymi.analysis.domains import Domains
from svymi.analysis.request import Request
from svymi.analysis.solving import Solved, Solver, solve
from svymi.analysis.study import Study
from svymi.arrays import Floats
from svymi.data.frames import Names, as_names
from svymi.design.contract import Domain, Estimate, Sample
from svymi.errors import SvymiError, listing
from svymi.imputation.impute import Imputation
from svymi.reporting.summary import Account

OWN_VARIANCE = (
    "the variance is the function's own, and reflects the design only if the function does"
)


def custom(
    study: Study, function: Callable[..., Any], columns: Names, by: Names, where: str | None
) -> tuple[Request, Solver]:
    if not callable(function):
        raise SvymiError(
            f"apply takes a function of a completed frame; got a {type(function).__name__}."
        )
    used = as_names(columns, "columns")
    domains = Domains.of(study.data, used, by, where)
    statistic = _Statistic(function, study.design.weights, *_visible_columns(study, used))
    terms: dict[Any, None] = {}
    has_variance = weighted = False
    for imputation in range(study.data.m):
        frame, weights = (
            study.data.completed(imputation, statistic.visible),
            study.sample(imputation).weights,
        )
        for rows in filter(len, domains.partition(imputation, weights)):
            values, covariance = statistic(frame.iloc[rows], weights[rows])
            terms |= dict.fromkeys(values.index)
            has_variance = covariance is not None
            if not (weighted or (has_variance and not statistic.takes_weights)):
                weighted = statistic.responds_to_weights(frame.iloc[rows], weights[rows])
    if not terms:
        raise SvymiError("No row is left for the function. Check where=.")
    own = has_variance and not statistic.takes_weights
    if not (own or weighted):
        raise SvymiError(
            "The function's result does not change with the weights, so the design cannot give "
            "its variance. Write it as function(frame, weights), as in lambda frame, weights: "
            "numpy.average(frame['y'], weights=weights)."
        )
    labels = list(terms)

    def estimator(frame: pd.DataFrame, weights: Floats) -> Estimate:
        values = (
            statistic(frame, weights)[0].reindex(labels).to_numpy()
            if weights.any()
            else np.full(len(labels), np.nan)
        )
        return Estimate(
            values,
            notes=dict.fromkeys(
                np.flatnonzero(np.isnan(values)).tolist(), "the function gave no value"
            ),
        )

    def solve_by_function(
        request: Request, sample: Sample, domain: Domain, arrays: Sequence[Any]
    ) -> Solved:
        values, covariance = statistic(arrays[0], domain.weights)
        matrix = pd.DataFrame(covariance, values.index, values.index).reindex(
            index=labels, columns=labels
        )
        notes = dict.fromkeys(range(len(labels)), OWN_VARIANCE)
        return Solved(
            values.reindex(labels).to_numpy(),
            matrix.to_numpy(),
            np.full(len(labels), np.nan),
            None,
            notes,
        )

    variance = (
        "the function's own"
        if own
        else "by calling the function with replicate or jackknife weights"
    )
    account = Account(
        "apply", f"Pooled {getattr(function, '__name__', 'function')}", (("Variance", variance),)
    )
    if not used:
        imputed = [name for name in statistic.visible if name in study.data.stored]
        domains = replace(domains, tracked=tuple(imputed))
    request = Request(
        account,
        domains,
        labels,
        lambda data, i, rows: (data.completed(i, statistic.visible).iloc[rows],),
        estimator,
    )
    return request, solve_by_function if own else solve


@dataclass(frozen=True)
class _Statistic:
    function: Callable[..., Any]
    weight_column: str | None
    visible: list[str]
    withheld: list[str]

    @property
    def takes_weights(self) -> bool:
        parameters = inspect.signature(self.function).parameters.values()
        others = [p for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD][1:2]
        return any(
            p.default is p.empty or p.name in ("w", "wt", "weight", "weights") for p in others
        )

    def responds_to_weights(self, frame: pd.DataFrame, weights: Floats) -> bool:
        plain, rng = self(frame, weights)[0], np.random.default_rng(0)
        shaken = (weights * rng.lognormal(0, 3, len(weights)) for _ in range(10))
        return any(not self(frame, other)[0].equals(plain) for other in shaken)

    def __call__(self, frame: pd.DataFrame, weights: Floats) -> tuple[pd.Series, Floats | None]:
        """The function's values by label, and its own covariance if it gives one."""
        frame, weights = frame[weights != 0].copy(), weights[weights != 0]
        if self.weight_column is not None:
            frame[self.weight_column] = weights
        try:
            result = self.function(frame, weights) if self.takes_weights else self.function(frame)
        except Exception as error:
            if wanted := [name for name in self.withheld if repr(name) in str(error)]:
                raise SvymiError(
                    f"The function uses {listing(wanted)}, which the imputation model left out. "
                    "Impute again with it, or name all the columns that the function uses in "
                    "columns=."
                ) from error
            raise
        covariance = None
        if hasattr(result, "cov_params"):
            result, covariance = result.params, result.cov_params()
        elif isinstance(result, tuple) and len(result) == 2:
            result, covariance = result
        values = self._labelled(result)
        if covariance is not None:
            covariance = np.asarray(covariance, dtype=float)
            if covariance.size != len(values) ** 2:
                raise SvymiError(
                    f"A pair is read as (estimates, covariance), which must be {len(values)} × "
                    f"{len(values)}."
                )
            covariance = covariance.reshape(len(values), len(values))
        return values, covariance

    def _labelled(self, result: Any) -> pd.Series:
        try:
            if isinstance(result, pd.DataFrame):
                result = result.unstack()
            values = pd.Series(
                {"statistic": result} if np.isscalar(result) else result, dtype=float
            )
        except (TypeError, ValueError) as error:
            raise SvymiError(
                "The function must return a number, a dict or Series of numbers, a pair "
                "(estimates, covariance) or a fitted statsmodels result; got a "
                f"{type(result).__name__}."
            ) from error
        if values.index.nlevels > 1:
            values.index = [", ".join(map(str, label)) for label in values.index]
        if values.index.has_duplicates:
            raise SvymiError(f"The function's labels repeat: {listing(values.index)}.")
        return values


def _visible_columns(study: Study, used: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """What the function may see. Columns outside a strict model are held back unless named."""
    names, record, allowed = study.data.names, study.origin, {*study.design_columns, *used}
    if used:
        return [name for name in names if name in allowed], []
    if not (isinstance(record, Imputation) and record.strict and record.models):
        return names, []
    allowed |= {*record.specification.columns, *record.specification.clusters}
    allowed |= {
        name for name in study.data.derivations if study.data.variable(name).sources <= allowed
    }
    return [name for name in names if name in allowed], [
        name for name in names if name not in allowed
    ]
