"""An analysis, ready to run on any imputation."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from svymi.analysis.domains import Domains
from svymi.arrays import Ints
from svymi.data.completed import CompletedData
from svymi.design.contract import Estimate
from svymi.reporting.summary import Account

Arrays: TypeAlias = Callable[[CompletedData, int, Ints], tuple[Any, ...]]


@dataclass(frozen=True, eq=False)
class Request:
    """What to estimate.

    Attributes:
        terms: The label of each estimate in a domain.
        arrays: The estimator's arrays for some rows of one imputation.
        estimator: Takes those arrays, then the weights.
        family: A regression's statsmodels family, for an engine that fits the model itself.
    """

    account: Account
    domains: Domains
    terms: Sequence[Any]
    arrays: Arrays
    estimator: Callable[..., Estimate]
    family: Any = None
