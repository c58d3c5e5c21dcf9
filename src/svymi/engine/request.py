"""What was asked of a survey, and what came of it."""

from dataclasses import dataclass

from svymi.data.frames import Names
from svymi.engine.analysis import Analysis
from svymi.engine.run import Estimates
from svymi.engine.sample import ImputedSample
from svymi.estimators.contract import Estimator


@dataclass(frozen=True, eq=False)
class Request:
    """The arguments of `ImputedSurvey.estimate`."""

    estimator: Estimator
    by: Names = None
    where: str | None = None
    strict: bool | None = None
    engine: str = "default"


@dataclass(frozen=True, eq=False)
class Fitted:
    """`sample` has the imputations that were used, which may have been drawn for this request."""

    request: Request
    sample: ImputedSample
    analysis: Analysis
    estimates: Estimates
