"""The estimator contract: what a statistic must say and do for `ImputedSurvey.estimate` to
run it.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from svymi.data.expressions import Expression
from svymi.data.formulas import Formula
from svymi.data.operators import numbers
from svymi.data.rows import AnalysedRows, CompletedRows
from svymi.design.contract import Estimate
from svymi.errors import require_choice
from svymi.pooling.intervals import LOG_SCALE, CountInterval, Interval, KornGraubard

INTERVALS = {
    "t": Interval(),
    "log": LOG_SCALE,
    "proportion": KornGraubard(),
    "count": CountInterval(),
}


@dataclass(frozen=True)
class Traits:
    """What an estimator declares about itself. Every argument is optional.

    Args:
        title: The heading of its tables.
        interval: `"t"`; `"log"` for a t interval from the log scale; `"proportion"` for
            Korn-Graubard limits or `"count"` for log-scale ones, each with its NCHS standard.
        on_empty_domain: Its value in an imputation where the domain has no rows, as 0 for a total.
        ratio_name: What the exponential of an estimate is, if anything: `"odds ratio"`.
        tests_zero: Zero is a natural null hypothesis, so tables show p-values.
        percent: Tables for publication show the estimates as percentages.
        is_mean: The estimates are means, for which He's formulas were derived.
        columnwise: It takes one matrix and treats each column alike, so that several imputations
            can stand side by side in one call.
        zero_variance_note: A variance of zero is an artefact. It becomes NaN with this note.
        shown: The columns whose levels the result shows, so that "Refused" cannot hide in them.
        optional: Those of its columns that it may not use, and that may therefore have gaps.
        outcome: The expression that it describes or models, if it has one.
        groups: The expressions between whose levels it compares the outcome, as `by` would.
        model: For a regression, its formula. The imputations are made to agree with it.
        model_terms: For a regression, the term that each estimate belongs to.
        baseline: The terms that are no effects, such as the intercept.
        scope: Named lines without which a published table could be misread.
        method: Named lines on the method, for the summary.

    Examples:
        >>> import svymi
        >>> svymi.Traits(title="Geometric mean", interval="log").limits.name
        'log-scale t'
    """

    title: str = "Estimates"
    interval: str | Interval = "t"
    on_empty_domain: float = np.nan
    ratio_name: str = ""
    tests_zero: bool = False
    percent: bool = False
    is_mean: bool = False
    columnwise: bool = False
    zero_variance_note: str = ""
    shown: Sequence[str] = ()
    optional: Sequence[str] = ()
    outcome: Expression | None = None
    groups: Sequence[Expression] = ()
    model: Formula | None = None
    model_terms: Mapping[Hashable, str] = field(default_factory=dict)
    baseline: Sequence[str] = ()
    scope: Sequence[tuple[str, str]] = ()
    method: Sequence[tuple[str, str]] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.interval, Interval):
            require_choice("interval", self.interval, INTERVALS)

    @property
    def limits(self) -> Interval:
        """The object that computes the confidence limits."""
        return INTERVALS[self.interval] if isinstance(self.interval, str) else self.interval


class Estimator(Protocol):
    """A statistic of a complete, weighted sample. Subclass it; give `columns`, `terms` and
    `estimate`.

    svymi runs it in every domain of every imputation, gets its variance from the design, and pools.

    Attributes:
        columns: The columns that it uses.
        terms: The label of each estimate.
        traits: A `Traits`, if the defaults do not suit.

    Examples:
        >>> import numpy as np, svymi
        >>> class Visits(svymi.Estimator):
        ...     columns, terms = ["visits"], ["all visits"]
        ...
        ...     def estimate(self, visits, weights):
        ...         return svymi.Estimate(np.array([weights @ visits]), influence=visits[:, None])
        >>> survey = svymi.simulated.survey()
        >>> bool(
        ...     np.isclose(survey.estimate(Visits()).bse.item(), survey.total("visits").bse.item())
        ... )
        True
    """

    @property
    def traits(self) -> Traits:
        return Traits(type(self).__name__)

    # Annotated as Any so that a subclass may use an attribute, a field or a property.
    columns: Any
    terms: Any

    @property
    def declared(self) -> Traits:
        """Its `outcome`, `groups`, `model` and `optional` columns, if `traits` must wait for
        `bind`.
        """
        return self.traits

    def bind(self, rows: AnalysedRows) -> "Estimator":
        """The estimator once it has learnt its levels or knots from the rows of all imputations."""
        return self

    def within(self, rows: AnalysedRows) -> "Estimator":
        """The bound estimator for one domain of several, if it differs, as where a level is
        absent.
        """
        return self

    def arrays(self, rows: CompletedRows) -> Sequence[Any]:
        """What `estimate` gets. By default each column's numbers, or its levels' positions."""
        columns = (rows[name] for name in self.columns)
        return [numbers(column) if column.is_boolean else column.values for column in columns]

    def estimate(self, *arrays: Any, **keywords: Any) -> Estimate:
        """The `Estimate` from the arrays and `weights`, which comes as a keyword."""
        raise NotImplementedError
