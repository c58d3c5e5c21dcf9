"""A survey's means, proportions, totals and quantiles, and its test of association."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from svymi.data.coding import Factor
from svymi.data.expressions import Expression
from svymi.data.frames import Names, as_names
from svymi.engine.request import Request
from svymi.errors import SvymiError
from svymi.estimators.association import TwoWayTable
from svymi.estimators.means import Count, Mean, Proportion, Standard, Standardized, Total
from svymi.estimators.quantile import Quantile
from svymi.estimators.ratio import Ratio
from svymi.pooling.association import rao_scott
from svymi.pooling.joint import FTest
from svymi.pooling.rubin import between_covariance
from svymi.results.result import PooledResult
from svymi.survey import pipeline
from svymi.survey.base import SurveyBase


class Descriptive(SurveyBase):
    def mean(
        self,
        y: Names,
        *,
        standardize: Standard | None = None,
        by: Names = None,
        where: str | None = None,
        strict: bool | None = None,
        engine: str = "default",
    ) -> PooledResult:
        """The weighted mean of a number, in which True counts as 1.

        Args:
            y: A column, or a list of them.
            standardize: A column and each of its levels' share of a standard population, as in
                `{"age_group": {"20-39": 0.4, ...}}`, for a directly standardised mean.
            by: Estimate within each group of these columns.
            where: Estimate within the rows that meet this expression.
            strict: As in `estimate`.
            engine: As in `estimate`.

        Returns:
            The pooled means.

        Raises:
            SvymiError: If the column holds categories, or as `estimate` does.

        Examples:
            >>> import svymi
            >>> list(svymi.simulated.survey().mean("bmi", by="sex").params.index)
            [('female', 'bmi'), ('male', 'bmi')]
        """
        return self._estimate_each(
            [Standardized.of(Mean(each), standardize) for each in _variables(y)],
            by,
            where,
            strict,
            engine,
        )

    def proportion(
        self,
        y: Names,
        *,
        standardize: Standard | None = None,
        by: Names = None,
        where: str | None = None,
        strict: bool | None = None,
        engine: str = "default",
    ) -> PooledResult:
        """The share of each level, with Korn-Graubard intervals and NCHS reliability flags.

        Args:
            y: A column, or a list of them.
            standardize: As in `mean`.
            by: Estimate within each group of these columns.
            where: Estimate within the rows that meet this expression.
            strict: As in `estimate`.
            engine: As in `estimate`.

        Returns:
            The pooled proportions.

        Raises:
            SvymiError: If the column has over 500 values, or as `estimate` does.

        Examples:
            >>> import svymi
            >>> round(float(svymi.simulated.survey().proportion("education").params.sum()), 9)
            1.0
        """
        return self._estimate_each(
            [Standardized.of(Proportion(each), standardize) for each in _variables(y)],
            by,
            where,
            strict,
            engine,
        )

    def total(
        self,
        y: Names,
        *,
        by: Names = None,
        where: str | None = None,
        strict: bool | None = None,
        engine: str = "default",
    ) -> PooledResult:
        """The weighted total of a number, or the population count of each level.

        Counts get intervals from the log scale, and the flags of the NCHS standard for counts.

        Args:
            y: A column, or a list of them.
            by: Estimate within each group of these columns.
            where: Estimate within the rows that meet this expression.
            strict: As in `estimate`.
            engine: As in `estimate`.

        Returns:
            The pooled totals.

        Raises:
            SvymiError: As `estimate` does.

        Examples:
            >>> import svymi
            >>> list(svymi.simulated.survey().total(["visits", "dead"]).params.index)
            ['visits', 'dead']
        """
        return self._estimate_each(
            [Total(each) for each in _variables(y)], by, where, strict, engine
        )

    def count(
        self, by: Names = None, *, where: str | None = None, strict: bool | None = None
    ) -> PooledResult:
        """The size of the population, such as the number of visits, with the NCHS standard's flags.

        Args:
            by: Estimate within each group of these columns.
            where: Estimate within the rows that meet this expression.
            strict: As in `estimate`.

        Returns:
            The pooled counts. Their `per` gives rates.

        Raises:
            SvymiError: As `estimate` does.

        Examples:
            >>> import svymi
            >>> list(svymi.simulated.survey().count(by="sex").params.index)
            [('female', 'count'), ('male', 'count')]
        """
        return self.estimate(Count(), by=by, where=where, strict=strict)

    def ratio(
        self,
        numerator: str,
        denominator: str,
        *,
        by: Names = None,
        where: str | None = None,
        strict: bool | None = None,
        engine: str = "default",
    ) -> PooledResult:
        """The ratio of two totals.

        Args:
            numerator: The column whose total is divided.
            denominator: The column whose total it is divided by.
            by: Estimate within each group of these columns.
            where: Estimate within the rows that meet this expression.
            strict: As in `estimate`.
            engine: As in `estimate`.

        Returns:
            The pooled ratio.

        Raises:
            SvymiError: If a column holds categories, or as `estimate` does.

        Examples:
            >>> import svymi
            >>> list(svymi.simulated.survey().ratio("dead", "months").params.index)
            ['dead/months']
        """
        factors = (Factor(Expression.of_column(name)) for name in (numerator, denominator))
        return self.estimate(Ratio(*factors), by=by, where=where, strict=strict, engine=engine)

    def quantile(
        self,
        y: str,
        q: float | Sequence[float] = 0.5,
        *,
        by: Names = None,
        where: str | None = None,
        strict: bool | None = None,
        engine: str = "default",
    ) -> PooledResult:
        """The smallest value with a weighted share `q` at or below it, with Woodruff's interval.

        Args:
            y: A column of numbers.
            q: One share from 0 to 1, or several.
            by: Estimate within each group of these columns.
            where: Estimate within the rows that meet this expression.
            strict: As in `estimate`.
            engine: As in `estimate`.

        Returns:
            The pooled quantiles.

        Raises:
            SvymiError: If `q` is no share, or as `estimate` does.

        Examples:
            >>> import svymi
            >>> list(svymi.simulated.survey().quantile("bmi", [0.25, 0.75]).params.index)
            [0.25, 0.75]
        """
        return self.estimate(
            Quantile.of(Expression.of_column(y), q),
            by=by,
            where=where,
            strict=strict,
            engine=engine,
        )

    def association(
        self, a: str, b: str, *, where: str | None = None, strict: bool | None = None
    ) -> FTest:
        """The pooled Rao-Scott test that two categorical columns are independent.

        Args:
            a: One column.
            b: The other.
            where: Test within the rows that meet this expression.
            strict: As in `estimate`.

        Returns:
            The F statistic, its degrees of freedom and its p-value, with a note on any redraw.

        Raises:
            SvymiError: If a column has one level, the chains disagree, or the rows lie in too few
                PSUs.

        Examples:
            >>> import svymi
            >>> 0 < svymi.simulated.survey().association("education", "sex").p_value < 1
            True
        """
        return self._association(Expression.of_column(a), Expression.of_column(b), where, strict)

    def _association(
        self, a: Expression, b: Expression, where: str | None, strict: bool | None
    ) -> FTest:
        fitted = pipeline.estimate(
            self._sample, Request(TwoWayTable(Factor(a), Factor(b)), None, where, strict)
        )
        pooled, table = fitted.estimates.pooled, fitted.analysis.estimator
        analyses = pooled.analyses
        if (absent := np.isnan(pooled.estimate)).any():
            note = fitted.estimates.facts["note"].iloc[absent.argmax()]
            raise SvymiError(f"{a.text!r} by {b.text!r} has no test. A cell's note is: {note}.")
        if np.isnan(pooled.variance).any() or not analyses.df_complete[0]:
            raise SvymiError(
                f"The rows for {a.text!r} by {b.text!r} lie in too few PSUs for a test."
            )
        assert isinstance(table, TwoWayTable)
        between = between_covariance(analyses.estimates)
        within = pooled.covariance() - (1 + 1 / analyses.m) * between
        test = rao_scott(
            pooled.estimate.reshape(table.shape),
            within,
            between,
            analyses.m,
            float(analyses.df_complete[0]),
            analyses.scattered,
        )
        lines = dict(fitted.estimates.traits.method)
        notes = (f"{name}: {lines[name]}" for name in ("Redrawn", "Not checked") if name in lines)
        return replace(test, note="\n".join(notes))


def _variables(names: Names) -> list[Expression]:
    return [Expression.of_column(name) for name in as_names(names, "y")]
