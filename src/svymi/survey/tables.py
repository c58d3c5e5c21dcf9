"""A survey's tables of many columns, and what it can say about its own imputations."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from svymi.data.completed import Variable
from svymi.data.expressions import Expression, quote
from svymi.data.frames import Names, as_names, require_columns
from svymi.engine.analysis import Analysis
from svymi.engine.sample import ExternalImputations
from svymi.errors import SvymiError, require_choice
from svymi.estimators.contract import Estimator
from svymi.estimators.means import Mean, MeanOrProportion, Proportion, Total
from svymi.imputation.diagnostics import diagnostics
from svymi.information.variance_bias import variance_bias
from svymi.manuscript.count_table import CountTable
from svymi.manuscript.flow import flow
from svymi.manuscript.fmi_table import fmi_table
from svymi.manuscript.table_one import MOST_VALUES_BY_LEVEL, Characteristic, TableOne
from svymi.reporting import imputation_plots
from svymi.reporting.labels import Labels, in_words
from svymi.reporting.table import Table
from svymi.survey import pipeline
from svymi.survey.base import SurveyBase

STATISTICS = {"mean": Mean, "total": Total, "proportion": Proportion}


class Tables(SurveyBase):
    def table_one(
        self,
        columns: Names,
        by: str | None = None,
        *,
        where: str | None = None,
        medians: Names = None,
        means: Names = None,
        categorical: Names = None,
        labels: Mapping[Any, Any] | None = None,
        spread: str = "sd",
        tests: bool = True,
        smd: bool = True,
        strict: bool | None = None,
    ) -> Table:
        """The characteristics of the participants, overall and by group, as journals print them.

        A category shows each level's unweighted n and weighted percentage, and a number its mean. A
        column of up to 10 whole numbers may hold codes, so it is shown by level too.

        Args:
            columns: The rows of the table. `"C(x)"` shows a number by level.
            by: The column whose groups are compared.
            where: Describe the rows that meet this expression.
            medians: Columns to show by their median and quartiles, with a rank test.
            means: Columns of few whole numbers to average all the same.
            categorical: Columns of numbers to show by level.
            labels: Display labels for columns and levels: `{"sex": "Sex", ("sex", 1): "Male"}`. A
                mapping gives several levels at once, as in `{"sex": {1: "Male", 2: "Female"}}`.
                The text of a `where` may have a label too, for the footnotes.
            spread: `"sd"` for the population's standard deviation, or `"se"` for standard errors.
            tests: Show a p-value for each row's difference between the groups.
            smd: Show the standardised mean differences.
            strict: As in `estimate`.

        Returns:
            The table. Its `to_frame()` has the numbers by variable, group and term.

        Raises:
            SvymiError: As `estimate` does.

        Examples:
            >>> import svymi
            >>> survey = svymi.simulated.survey()
            >>> table = survey.table_one(["age"], by="sex", labels={"age": "Age, years"})
            >>> table.rows[0][0]
            'Age, years, mean (SD)'
        """
        require_choice("spread", spread, ("sd", "se"))
        given = {
            "median": as_names(medians, "medians"),
            "mean": as_names(means, "means"),
            "levels": as_names(categorical, "categorical"),
        }
        kinds = {name: kind for kind, names in given.items() for name in names}
        names = [
            name for name in dict.fromkeys([*as_names(columns, "columns"), *kinds]) if name != by
        ]
        if not names or not isinstance(by, str | None):
            raise SvymiError("table_one takes a list of columns, and one column as by=.")
        rows = [self._characteristic(name, kinds.get(name)) for name in names]
        survey = self._suited([row.estimator for row in rows], by, where, strict)
        grouped = by is not None
        layout = TableOne(
            survey, by, where, Labels(labels), spread == "se", tests and grouped, smd and grouped
        )
        return self._noting_imputations(layout.table(rows), survey, strict, layout.labels)

    def count_table(
        self,
        columns: Names,
        population: Mapping[str, Any] | None = None,
        *,
        scale: float = 100,
        where: str | None = None,
        labels: Mapping[Any, Any] | None = None,
        strict: bool | None = None,
    ) -> Table:
        """The number, percent distribution and rate of each level, as NCHS's summary tables print.

        Each comes with its standard error, and is withheld if it fails its NCHS standard.

        Args:
            columns: The characteristics. Each is shown by level, even if it holds numbers.
            population: For the columns that are to have rates, the population of each level, as in
                `{"sex": {"Female": 152e6, "Male": 146e6}}`. Their sum gives the total's rate.
            scale: The rates are per this many of the population.
            where: Count the rows that meet this expression.
            labels: Display labels for columns and levels, as in `table_one`.
            strict: As in `estimate`.

        Returns:
            The table. Its `to_frame()` has the numbers by variable, statistic and level.

        Raises:
            SvymiError: If the populations do not match the levels or each other, or as `estimate`
                does.

        Examples:
            >>> import svymi
            >>> people = {"sex": {"female": 1.2e6, "male": 1.1e6}}
            >>> table = svymi.simulated.survey().count_table("sex", people)
            >>> [row[0].strip() for row in table.rows]
            ['Total', 'sex', 'female', 'male']
        """
        names, known = as_names(columns, "columns"), self._sample.data.names
        if not names:
            raise SvymiError("count_table takes a list of columns.")
        require_columns(names, known)
        variables = {name: Expression.parse(f"C({quote(name)})", known) for name in names}
        survey = self._suited([Total(each) for each in variables.values()], None, where, strict)
        layout = CountTable(survey, where, population or {}, scale, Labels(labels))
        return self._noting_imputations(layout.table(variables), survey, strict, layout.labels)

    def flow(self, steps: Mapping[str, str]) -> Table:
        """The number of rows that each inclusion criterion leaves, for a flow diagram.

        Args:
            steps: Each step's name, and an expression for the rows that it keeps, in order.
                `"x.notna()"` keeps those in which x was observed.

        Returns:
            A table of the rows excluded and remaining, and of the weighted population.

        Raises:
            SvymiError: If an expression cannot be read.

        Examples:
            >>> import svymi
            >>> table = svymi.simulated.survey().flow(
            ...     {"40 or older": "age >= 40", "Measured": "bmi.notna()"}
            ... )
            >>> list(table.to_frame().index)
            ['All rows in the file', '40 or older', 'Measured']
        """
        return flow(self._sample, steps)

    def fmi_table(
        self, columns: Names = None, *, where: str | None = None, strict: bool | None = None
    ) -> Table:
        """The FMI of each imputed column's mean or proportions, for an agency to publish.

        Args:
            columns: By default all that were imputed.
            where: Estimate within the rows that meet this expression.
            strict: As in `estimate`.

        Returns:
            A table with the empirical FMI, He's approximations and the m that each needs.

        Raises:
            SvymiError: If none of the columns was imputed.

        Examples:
            >>> import svymi
            >>> list(svymi.simulated.survey().fmi_table("bmi").to_frame().index)
            [('bmi', 'bmi')]
        """
        estimators = {
            each.name: MeanOrProportion(Expression.of_column(each.name))
            for each in self._imputed(columns)
        }
        survey = self._suited(list(estimators.values()), None, where, strict)
        frames = {
            name: survey.estimate(each, where=where, strict=False).to_frame()
            for name, each in estimators.items()
        }
        return fmi_table(frames, self.m)

    def diagnostics(self) -> pd.DataFrame:
        """How each column was imputed, and whether its chains converged.

        Returns:
            A row for each imputed column: its `model`, its missing share, its intraclass
            correlation at each level, and `rhat` and `autocorrelation`, each beside its limit.

        Raises:
            SvymiError: If the imputations were made elsewhere.

        Examples:
            >>> import svymi
            >>> bool(svymi.simulated.survey().diagnostics()["converged"].all())
            True
        """
        return diagnostics(self._sample.data, self._sample.record)

    def variance_bias(
        self, y: str, *, by: Names = None, where: str | None = None, statistic: str | None = None
    ) -> pd.DataFrame:
        """How far Rubin's variance is from the true one for these imputations, by Kim's theory.

        Args:
            y: An imputed column.
            by: Estimate within each group of these columns.
            where: Estimate within the rows that meet this expression.
            statistic: `"mean"`, `"total"` or `"proportion"`. By default the mean of a number, and
                the proportions of a category.

        Returns:
            A row for each estimate, with Rubin's variance over the true one as `ratio`, and a
            `remedy` if it is over 5% off.

        Raises:
            SvymiError: If the column was not imputed by the built-in model, or the survey is
                calibrated.

        Examples:
            >>> import svymi
            >>> bool(abs(svymi.simulated.survey().variance_bias("bmi")["ratio"].item() - 1) < 0.05)
            True
        """
        if statistic is not None:
            require_choice("statistic", statistic, STATISTICS)
        if self._sample.calibration:
            raise SvymiError(
                "variance_bias does not allow for calibration.",
                "Call it on the survey before calibrate.",
            )
        estimator = (MeanOrProportion if statistic is None else STATISTICS[statistic])(
            Expression.of_column(y)
        )
        return variance_bias(self._sample, Analysis.of(self._sample, estimator, by, where))

    def plot_missing(self, columns: Names = None, ax: Any = None) -> Any:
        """The commonest patterns of imputed cells.

        Args:
            columns: By default all that were imputed.
            ax: The matplotlib axes to draw on. By default a new figure's.

        Returns:
            The figure.

        Examples:
            >>> import svymi
            >>> figure = svymi.simulated.survey().plot_missing()
        """
        return imputation_plots.plot_missing(self._sample.data, self._imputed(columns), ax)

    def plot_traces(self, columns: Names = None) -> Any:
        """The mean or share of each column's imputed values, sweep by sweep and chain by chain.

        Args:
            columns: By default all that were imputed.

        Returns:
            The matplotlib figure.

        Examples:
            >>> import svymi
            >>> figure = svymi.simulated.survey().plot_traces("bmi")
        """
        return imputation_plots.plot_traces(self._sample.record, self._imputed(columns))

    def plot_imputed(self, columns: Names = None) -> Any:
        """The distribution of imputed values over that of observed ones.

        Args:
            columns: By default all that were imputed.

        Returns:
            The matplotlib figure.

        Examples:
            >>> import svymi
            >>> figure = svymi.simulated.survey().plot_imputed("bmi")
        """
        return imputation_plots.plot_imputed(self._imputed(columns), self._sample.data.counted)

    def _suited(
        self, estimators: Sequence[Estimator], by: Names, where: str | None, strict: bool | None
    ) -> Self:
        """The survey with imputations that suit every row of a table."""
        return self._with(pipeline.suited(self._sample, estimators, by, where, strict))

    def _noting_imputations(
        self, table: Table, survey: Self, strict: bool | None, labels: Labels
    ) -> Table:
        """With a footnote if `survey` has other imputations, or if they were not checked."""
        if survey is not self:
            names = in_words([labels.column(n) for n in survey._sample.record.redrawn_columns])
            return table.with_note(
                f"Imputations were drawn again for {names}, from a model that suits this table."
            )
        external = isinstance(self._sample.origin, ExternalImputations)
        if external or pipeline.is_strict(self._sample, strict):
            return table
        return table.with_note(
            "The imputations were used as they are (strict=False), whether or not their model "
            "suits this table."
        )

    def _characteristic(self, text: str, kind: str | None) -> Characteristic:
        data, name = self._sample.data, text
        if (
            text not in data.names
            and text.startswith("C(")
            and (parsed := Expression.parse(text, data.names)).is_category
        ):
            return Characteristic(parsed.columns[0], parsed, "levels")
        if kind is None:
            values = data.table_levels(name)
            few = len(values) <= MOST_VALUES_BY_LEVEL and np.array_equal(values, values.round())
            kind = "mean" if data.variable(name).column.is_numeric and not few else "levels"
        return Characteristic(name, Expression.of_column(name), kind)

    def _imputed(self, columns: Names) -> list[Variable]:
        data = self._sample.data
        derived_or_design = {*data.derivations, *self._sample.design_columns}
        names = as_names(columns, "columns") or [
            name for name in data.stored if name not in derived_or_design
        ]
        if variables := [variable for variable in map(data.variable, names) if len(variable.rows)]:
            return variables
        raise SvymiError("None of these columns has imputed values.")
