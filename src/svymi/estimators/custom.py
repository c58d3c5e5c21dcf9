"""A user's own function of a frame, as an estimator."""

import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from svymi.arrays import Floats
from svymi.data.rows import CompletedRows
from svymi.design.contract import Estimate
from svymi.errors import SvymiError, listing
from svymi.estimators.contract import Estimator, Traits

WEIGHT_NAMES = ("w", "wt", "weight", "weights")
OWN_VARIANCE = (
    "the variance is the function's own, and reflects the design only if the function does"
)


@dataclass(frozen=True, eq=False)
class FunctionOfFrame(Estimator):
    """Its terms are whatever the function returns.

    Attributes:
        visible: The columns that the function is given.
        withheld: Those that it is not given because the imputation model left them out.
        optional: Those of `columns` that the caller did not name, and the function may not use.
    """

    function: Callable[..., Any]
    columns: Sequence[str] = field()
    visible: Sequence[str]
    withheld: Sequence[str]
    optional: Sequence[str]
    weight_column: str | None
    terms = ()

    @property
    def traits(self) -> Traits:
        variance = (
            "by calling the function with replicate or jackknife weights, unless it gives its own"
        )
        title = f"Pooled {getattr(self.function, '__name__', 'function')}, from apply"
        return Traits(
            title, tests_zero=True, optional=self.optional, method=[("Variance", variance)]
        )

    @cached_property
    def takes_weights(self) -> bool:
        """Whether it has a second argument that is required, or is named like weights."""
        parameters = inspect.signature(self.function).parameters.values()
        positional = [each for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
        if len(positional) < 2:
            return False
        return (
            positional[1].default is inspect.Parameter.empty or positional[1].name in WEIGHT_NAMES
        )

    def arrays(self, rows: CompletedRows) -> tuple[pd.DataFrame]:
        return (rows.to_frame(self.visible),)

    def estimate(self, frame: pd.DataFrame, weights: Floats) -> Estimate:
        result, covariance = self._call(frame, weights), None
        if hasattr(result, "cov_params"):
            result, covariance = result.params, result.cov_params()
        elif isinstance(result, tuple) and len(result) == 2:
            result, covariance = result
        values = _labelled(result)
        terms, size = list(values.index), len(values)
        if covariance is None or self.takes_weights:
            notes = dict.fromkeys(
                np.flatnonzero(values.isna()).tolist(), "the function gave no value"
            )
            return Estimate(values.to_numpy(), notes=notes, terms=terms)
        if np.size(covariance) != size**2:
            raise SvymiError(
                f"A pair is read as (estimates, covariance), which must be {size} × {size}."
            )
        matrix = np.asarray(covariance, dtype=float).reshape(size, size)
        notes = dict.fromkeys(range(size), OWN_VARIANCE)
        return Estimate(values.to_numpy(), notes=notes, terms=terms, covariance=matrix)

    def _call(self, frame: pd.DataFrame, weights: Floats) -> Any:
        frame, weights = frame[weights != 0].copy(), weights[weights != 0]
        if self.weight_column is not None:
            frame[self.weight_column] = weights
        try:
            return self.function(frame, weights) if self.takes_weights else self.function(frame)
        except Exception as error:
            if wanted := [name for name in self.withheld if repr(name) in str(error)]:
                raise SvymiError(
                    f"The function uses {listing(wanted)}, which the imputation model left out.",
                    "Name all the columns that the function uses in columns=.",
                ) from error
            raise


def _labelled(result: Any) -> pd.Series:
    try:
        if isinstance(result, pd.DataFrame):
            result = result.unstack()
        values = pd.Series({"statistic": result} if np.isscalar(result) else result, dtype=float)
    except (TypeError, ValueError) as error:
        raise SvymiError(
            "The function must return a number, a dict or Series of numbers, a pair (estimates, "
            f"covariance) or a fitted statsmodels result; got a {type(result).__name__}."
        ) from error
    if values.index.nlevels > 1:
        values.index = [", ".join(map(str, label)) for label in values.index]
    if values.index.has_duplicates:
        raise SvymiError(f"The function's labels repeat: {listing(values.index)}.")
    return values
