"""The design contract: what a sample design must do, and what it is given."""

import dataclasses
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints, blocks_of_cells
from svymi.errors import SvymiError, undefined

# From a multiple of the standard error to the lower and upper limit of one estimate.
Limits: TypeAlias = Callable[[float], Floats]


@dataclass(frozen=True)
class Estimate:
    """What an estimator returns for the rows of one domain in one imputation.

    Args:
        values: The k estimates, NaN where there is none.
        influence: Rows by k, such that the error of `values` is about that of
            `weights @ influence`. Without it the design calls the estimator with other weights,
            and there is no design effect. A column of NaN means no standard error.
        notes: Why an estimate is absent or needs care, by position.
        terms: The label of each estimate, if the estimator cannot know them beforehand.
        facts: Further columns for the result, with a value for each estimate. They are averaged
            over the imputations. `"n"` replaces the domain's number of rows, and
            `"srs_variance"` the denominator of the design effect.
        covariance: The estimator's own covariance, which is then used in place of the design's.
        replicate: A shortcut from a matrix of weights, one set a column, to a row of results each.
            It may get a few columns at a time. For a row that is all NaN, the estimator itself is
            called with those weights.
        invert: Where `influence` belongs to a proxy, such as the distribution function at a
            quantile: from the proxy's standard errors and the df to each estimate's standard
            error and confidence limits.

    Examples:
        >>> import numpy as np, svymi
        >>> y, weights = np.array([1.0, 2.0, 6.0]), np.array([1.0, 1.0, 2.0])
        >>> svymi.Estimate(np.array([weights @ y]), influence=y[:, None]).values
        array([15.])
    """

    values: Floats
    influence: Floats | None = None
    notes: Mapping[int, str] = field(default_factory=dict)
    terms: Sequence[Hashable] | None = None
    facts: Mapping[str, Floats] = field(default_factory=dict)
    covariance: Floats | None = None
    replicate: Callable[[Floats], Floats] | None = None
    invert: Callable[[Floats, float], tuple[Floats, Sequence[Limits]]] | None = None

    @classmethod
    def absent(cls, shape: tuple[int, ...], note: str) -> "Estimate":
        """No estimates, for one reason.

        Args:
            shape: The number of rows and the number of estimates.
            note: The reason, which the result shows.

        Returns:
            An estimate whose values are NaN.

        Examples:
            >>> import svymi
            >>> svymi.Estimate.absent((10, 1), "every income is zero").values
            array([nan])
        """
        return cls(np.full(shape[1], np.nan), np.zeros(shape), dict.fromkeys(range(shape[1]), note))


# An estimator with its arrays bound, waiting for weights.
Weighted: TypeAlias = Callable[[Floats], Estimate]


class Domain(Protocol):
    """Some rows of a sample. The other rows keep their place in the design, with zero weight.

    It may have `refits`, the number of times that `deviations` calls the estimator, for the
    progress bar.
    """

    rows: Ints
    weights: Floats

    @property
    def df(self) -> float: ...

    @property
    def in_one_psu(self) -> bool: ...

    def deviations(self, estimate: Estimate, estimator: Weighted) -> Floats:
        """What each PSU or replicate contributes to the error of each estimate."""

    def covariance(self, deviations: Floats) -> Floats: ...


class Sample(Protocol):
    """A design indexed on a frame. Subclass it, and give `weights`, `covariance` and `df`.

    The other methods have defaults. A design that can treat a domain faster than the whole sample,
    or that calls the estimator with other weights, replaces `domain` and `joint_covariance`.

    Attributes:
        weights: The sampling weight of each row.

    Examples:
        >>> import numpy as np, svymi
        >>> class Bernoulli(svymi.Sample):
        ...     weights = np.full(3, 2.0)
        ...
        ...     def covariance(self, contributions):
        ...         return 0.5 * contributions.T @ contributions
        ...
        ...     def df(self, rows):
        ...         return len(rows) - 1
        >>> Bernoulli().covariance(np.array([[2.0], [0.0], [4.0]]))
        array([[10.]])
    """

    weights: Floats

    def covariance(self, contributions: Floats) -> Floats:
        """The design's covariance of the column sums of a matrix.

        Args:
            contributions: Weight × influence, with a row for each row of the frame and a column
                for each estimate. It is zero outside the domain.

        Returns:
            A square matrix, with a row and a column for each estimate.
        """
        raise undefined(self, "covariance(contributions)")

    def df(self, rows: Ints) -> float:
        """The degrees of freedom of a domain.

        Args:
            rows: The positions of the domain's rows.

        Returns:
            The degrees of freedom that complete data would have.
        """
        raise undefined(self, "df(rows)")

    def describe(self) -> str:
        """How summaries name the design.

        Returns:
            One line; by default the name of the class.
        """
        return type(self).__name__

    def groupings(self) -> dict[str, Ints]:
        """The nested groups for which the imputation model gets random intercepts.

        Returns:
            For each level, coarsest first, its name and the number of each row's group, counted
            from 0. By default there are none.
        """
        return {}

    def weight_columns(self, design: "SurveyDesign") -> dict[str, Floats]:
        """The weights that `to_long` writes.

        Args:
            design: The design that made this sample.

        Returns:
            Each weight column's name and values.
        """
        return {design.weights: self.weights} if design.weights else {}

    def domain(self, rows: Ints) -> Domain:
        """Some rows, as a domain of the design.

        Args:
            rows: Their positions.

        Returns:
            An object with `rows`, `weights`, `df` and `in_one_psu`. Its `deviations(estimate,
            estimator)` gives what each PSU or replicate adds to the error of each estimate, and
            may call `estimator(weights)`. Its `covariance(deviations)` gives their covariance.
        """
        return LinearisedDomain(self, rows)

    def joint_covariance(self, domains: Sequence[Any], deviations: Sequence[Floats]) -> Floats:
        """The covariance of the estimates of several domains.

        Args:
            domains: What `domain` gave for each.
            deviations: What each one's `deviations` gave.

        Returns:
            A square matrix, with the first domain's estimates first.
        """
        return domains[0].covariance(np.hstack(deviations))


class SurveyDesign(Protocol):
    """A sample design, given by column names. Subclass it as a dataclass, which `save` can store.

    Attributes:
        weights: The name of the weight column, or None.

    Examples:
        >>> import svymi
        >>> design = svymi.Design(psu="psu", weights="weight")
        >>> design.index(svymi.simulated.people()).describe()
        'no strata, 3 PSUs (psu), weights weight; Taylor linearisation'
    """

    weights: Any

    def columns(self, known: Collection[str]) -> Sequence[str]:
        """The columns that the design uses. They are never imputed.

        Args:
            known: The columns of the frame.

        Returns:
            Their names.
        """
        raise undefined(self, "columns(known)")

    def index(self, frame: pd.DataFrame) -> Sample:
        """Check the design's columns in a frame, and read them once.

        Args:
            frame: The whole sample, as a pandas frame.

        Returns:
            The design as arrays.
        """
        raise undefined(self, "index(frame)")

    def structure(self) -> Sequence[str]:
        """The columns that identify strata and clusters, which no completed data set may change.

        Returns:
            Their names; by default none.
        """
        return ()

    def settings(self) -> dict[str, Any]:
        """What `save` stores of the design.

        Returns:
            The keyword arguments that make it again, as numbers, text, lists and dicts. By default
            they are the fields of the dataclass.

        Raises:
            SvymiError: If the design is no dataclass.
        """
        if not dataclasses.is_dataclass(self):
            raise SvymiError(
                f"A {type(self).__name__} cannot be saved.",
                "Make it a dataclass, or give it a settings method.",
            )
        return {f.name: getattr(self, f.name) for f in dataclasses.fields(self) if f.init}


class LinearisedDomain:
    """A domain of any `Sample`: its influence values, with zeros for the other rows."""

    def __init__(self, sample: Sample, rows: Ints) -> None:
        self.rows, self.weights = rows, sample.weights[rows]
        self.df, self.covariance = float(sample.df(rows)), sample.covariance
        self.in_one_psu, self._size = len(rows) == 1, len(sample.weights)

    def deviations(self, estimate: Estimate, estimator: Weighted) -> Floats:
        if estimate.influence is None:
            raise SvymiError("This design needs an estimator that gives its influence values.")
        contributions = np.zeros((self._size, len(estimate.values)))
        contributions[self.rows] = self.weights[:, None] * estimate.influence
        return contributions


def design_covariance(domain: Domain, estimator: Weighted) -> Floats:
    return domain.covariance(domain.deviations(estimator(domain.weights), estimator))


def simple_random_variance(influence: Floats, weights: Floats) -> Floats:
    """The variance under simple random sampling with replacement of as many rows.

    It is the denominator of a design effect: N² s²/n, for the population variance s² of the
    influence values.
    """
    if len(weights) < 2:
        return np.full(influence.shape[1], np.nan)
    population = weights.sum()
    centre = weights @ influence / population
    squares = np.zeros(influence.shape[1])
    for rows in blocks_of_cells(*influence.shape):
        deviations = influence[rows] - centre
        squares += weights[rows] @ np.square(deviations, out=deviations)
    return population * squares / (len(weights) - 1)
