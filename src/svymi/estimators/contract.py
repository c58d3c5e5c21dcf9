"""The estimator contract: what a statistic must say and do for a survey to run it."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from svymi.data.expressions import Expression
from svymi.data.formulas import Formula
from svymi.data.operators import numbers
from svymi.data.rows import AnalysedRows, CompletedRows
from svymi.design.contract import Estimate
from svymi.errors import require_choice, undefined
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
    """A statistic of a complete, weighted sample.

    Subclass it, and give `columns`, `terms` and `estimate`; the rest has defaults. svymi runs it in
    every domain of every imputation, gets its variance from the design, and pools.

    Attributes:
        columns: The columns that it uses.
        terms: The label of each estimate.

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

    # Annotated as Any so that a subclass may use an attribute, a field or a property.
    columns: Any
    terms: Any

    @property
    def traits(self) -> Traits:
        """What it declares about itself. A subclass may set it as a class attribute."""
        return Traits(type(self).__name__)

    @property
    def declared(self) -> Traits:
        """The traits that the imputation needs to know, where the others must wait for `bind`."""
        return self.traits

    def bind(self, rows: AnalysedRows) -> "Estimator":
        """Learn levels or knots once, so that every imputation estimates the same terms.

        Args:
            rows: The rows of the analysis. `rows.each(names)` gives them for each imputation in
                turn, as `arrays` gets them.

        Returns:
            The estimator that is then run; by default this one.
        """
        return self

    def within(self, rows: AnalysedRows) -> "Estimator":
        """Adapt the bound estimator to one domain of several, as where a level is absent.

        Args:
            rows: The domain's rows, in the form that `bind` gets.

        Returns:
            The estimator for that domain; by default this one.
        """
        return self

    def arrays(self, rows: CompletedRows) -> Sequence[Any]:
        """Prepare what `estimate` gets. It is not called again for other weights.

        Args:
            rows: One domain of one imputation. `rows[name].values` is an array, `rows[name].labels`
                a category's levels, and `rows.to_frame(names)` a pandas frame.

        Returns:
            By default each of `columns`, as numbers or as the positions of its levels.
        """
        columns = (rows[name] for name in self.columns)
        return [numbers(column) if column.is_boolean else column.values for column in columns]

    def estimate(self, *arrays: Any, **keywords: Any) -> Estimate:
        """Compute the statistic.

        Args:
            *arrays: What `arrays` gave. Do not write to them.
            **keywords: Only `weights`, with an entry for each row. Some may be zero.

        Returns:
            The estimates, and their influence values if you know them.
        """
        raise undefined(self, "estimate(*arrays, weights)")
