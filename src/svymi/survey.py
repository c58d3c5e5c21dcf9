"""The imputed survey: thin methods over the parts beneath."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.imputation.mice import MICEData

from svymi import storage
from svymi.adapters import mice
from svymi.adapters.samplics import refusal
from svymi.analysis import descriptive, overview
from svymi.analysis.agreement import checked
from svymi.analysis.association import association
from svymi.analysis.bias import variance_bias
from svymi.analysis.custom import custom
from svymi.analysis.descriptive import Standard
from svymi.analysis.diagnostics import diagnostics
from svymi.analysis.engine import run
from svymi.analysis.margins import predictive_margins
from svymi.analysis.outcomes import column_factor
from svymi.analysis.regression import Offset, regression
from svymi.analysis.request import Request
from svymi.analysis.solving import ENGINES, solver_for
from svymi.analysis.study import Outside, Study
from svymi.data import outside
from svymi.data.completed import CompletedData, Variable
from svymi.data.formulas import Formula
from svymi.data.frames import Names, as_names
from svymi.design import AnyDesign, require_design
from svymi.errors import SvymiError, require_choice, require_count
from svymi.pooling.joint import FTest
from svymi.reporting import imputation_plots
from svymi.reporting.result import PooledResult
from svymi.reporting.table import Table


class ImputedSurvey:
    """A survey with m imputations. It comes from `impute`, `fit`, `load` or a `from_` method.

    Every estimator takes `by` (one column or several), `where` (an expression) and `engine`
    (`"default"` or `"samplics"`). Domains are evaluated in each imputation, within the whole
    design. A survey never changes: `assign` and `extend` return new ones.

    Examples:
        >>> import pandas as pd, svymi
        >>> frame = pd.DataFrame({"y": [1, 2, 3, 6], "w": [1, 1, 2, 2]})
        >>> survey = svymi.ImputedSurvey.from_frames([frame], svymi.Design(weights="w"))
        >>> float(survey.mean("y").params["y"])
        3.5
    """

    def __init__(self, study: Study) -> None:
        self._study = study

    @classmethod
    def from_frames(
        cls, frames: Sequence[Any], design: AnyDesign, observed: Any = None
    ) -> "ImputedSurvey":
        """From completed frames with the same rows. One frame gives a complete-data analysis.

        Without the `observed` frame, the imputed cells are taken to be those that vary.
        """
        return cls(Study.of_frames(frames, design, observed, "as given"))

    @classmethod
    def from_long(
        cls,
        frame: Any,
        design: AnyDesign,
        imputation: str | None = None,
        id: str | Sequence[str] | None = None,
    ) -> "ImputedSurvey":
        """From stacked data sets in any row order. Weights may differ between them.

        Args:
            imputation: The column that numbers the data sets; by default mice's `.imp` or Stata's
                `_mi_m`. Data set 0 is the observed one if the others fill its empty cells.
            id: The column or columns that identify a respondent. The result is in their order.
        """
        frames, observed = outside.split_long(frame, imputation, id)
        return cls.from_frames(frames, design, observed)

    @classmethod
    def from_plausible_values(
        cls, frame: Any, design: AnyDesign, values: Mapping[str, Sequence[str]]
    ) -> "ImputedSurvey":
        """From an assessment file: `{"math": ["pv1math", ...]}` makes the variable `math`."""
        study = Study.of_frames([frame], design, None, "plausible values")
        merged, stored = outside.plausible_values(study.data.frame, values, study.data.counted)
        m = len(next(iter(stored.values())).draws)
        return cls(replace(study, data=CompletedData(merged, m, study.data.counted, stored)))

    @classmethod
    def from_flags(cls, frame: Any, design: AnyDesign, flags: Mapping[str, str]) -> "ImputedSurvey":
        """From a singly imputed file: `{"RACER": "RACEFL == 1"}` marks a column's imputed cells.

        Standard errors are the naive ones (`se_naive`) over √(1 − FMI), with the FMI from He's (4).
        That is an approximation, and too small where whole clusters were imputed.
        """
        study = Study.of_frames([frame], design, None, "")
        stored = outside.flagged_cells(study.data.frame, flags, study.data.counted)
        origin = Outside(
            "a single imputation; SEs are an approximation, corrected by He's (4)", singly=True
        )
        return cls(replace(study, data=replace(study.data, stored=stored), origin=origin))

    @classmethod
    def from_mice(
        cls,
        mice_data: MICEData,
        design: AnyDesign,
        m: int = 20,
        *,
        burn_in: int = mice.BURN_IN,
        thin: int = mice.THIN,
    ) -> "ImputedSurvey":
        """From your own statsmodels chain, which must hold the design's columns.

        A plain `MICEData` advances `burn_in` sweeps, then `thin` for each imputation. It ignores
        the design, so standard errors may be too small. A `SurveyMICEData` lends its model to new
        chains, which run until they converge, as in `impute`.
        """
        require_design(design)
        if not isinstance(mice_data, MICEData):
            raise SvymiError(
                f"from_mice takes a statsmodels MICEData; got a {type(mice_data).__name__}."
            )
        return cls(Study.of_chain(mice_data, design, m, burn_in, thin, strict=True))

    @property
    def m(self) -> int:
        """The number of imputations."""
        return self._study.data.m

    @property
    def design(self) -> AnyDesign:
        """The sample design."""
        return self._study.design

    def completed(self, i: int) -> pd.DataFrame:
        """Data set `i`, counted from 0, with the input's index, columns and dtypes."""
        return self._study.data.completed(require_count("i", i, 0, self.m - 1))

    def assign(self, **expressions: str) -> "ImputedSurvey":
        """A survey with more columns, computed in each imputation: `assign(obese="bmi >= 30")`."""
        data = self._study.data
        for name, text in expressions.items():
            data = data.assign(name, text)
        return ImputedSurvey(replace(self._study, data=data))

    def extend(self, m: int, *, n_jobs: int | None = None) -> "ImputedSurvey":
        """A survey with `m` more imputations, after the present ones."""
        return ImputedSurvey(self._study.extended(m, n_jobs))

    def to_long(self) -> pd.DataFrame:
        """The observed data (`.imp` 0) and each imputation, stacked for R's `mice::as.mids`."""
        data = self._study.data
        frames = [data.observed(), *map(data.completed, range(self.m))]
        long = pd.concat(frames, ignore_index=True).drop(columns=[".imp", ".id"], errors="ignore")
        long.insert(0, ".id", np.tile(np.arange(1, len(data.frame) + 1), len(frames)))
        long.insert(0, ".imp", np.repeat(np.arange(len(frames)), len(data.frame)))
        return long

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything to one Parquet file, which `svymi.load` reads."""
        storage.save(self._study, path)

    def mean(
        self,
        y: str,
        *,
        by: Names = None,
        where: str | None = None,
        standardize: Standard | None = None,
        engine: str = "default",
    ) -> PooledResult:
        """The weighted mean. `standardize={"age_group": {level: share}}` standardises it."""
        return self._pool(
            descriptive.describe(self._study, "mean", column_factor(y), by, where, standardize),
            engine,
        )

    def proportion(
        self,
        y: str,
        *,
        by: Names = None,
        where: str | None = None,
        standardize: Standard | None = None,
        engine: str = "default",
    ) -> PooledResult:
        """The share of each level, with Korn-Graubard intervals and NCHS reliability flags."""
        return self._pool(
            descriptive.describe(
                self._study, "proportion", column_factor(y), by, where, standardize
            ),
            engine,
        )

    def total(
        self, y: str, *, by: Names = None, where: str | None = None, engine: str = "default"
    ) -> PooledResult:
        """The weighted total of a number, or the population count of each level."""
        return self._pool(
            descriptive.describe(self._study, "total", column_factor(y), by, where), engine
        )

    def ratio(
        self,
        numerator: str,
        denominator: str,
        *,
        by: Names = None,
        where: str | None = None,
        engine: str = "default",
    ) -> PooledResult:
        """The ratio of two totals."""
        return self._pool(descriptive.ratio(self._study, numerator, denominator, by, where), engine)

    def quantile(
        self,
        y: str,
        q: float | Sequence[float] = 0.5,
        *,
        by: Names = None,
        where: str | None = None,
        engine: str = "default",
    ) -> PooledResult:
        """The smallest value with a weighted share `q` at or below it, with Woodruff's SE."""
        return self._pool(descriptive.quantiles(self._study, y, q, by, where), engine)

    def glm(
        self,
        formula: str,
        family: Any = "gaussian",
        *,
        by: Names = None,
        where: str | None = None,
        offset: str | None = None,
        exposure: str | None = None,
        engine: str = "default",
    ) -> PooledResult:
        """A design-weighted regression, from a patsy formula.

        Args:
            family: `"gaussian"`, `"binomial"`, `"poisson"`, `"gamma"`, `"multinomial"`,
                `"ordinal"`, or a statsmodels family with any link.
            offset: A column added to the linear predictor.
            exposure: A column whose logarithm is added to it.
        """
        parsed = Formula.parse(formula, self._study.data.names)
        return self._pool(
            regression(self._study, parsed, family, Offset(offset, exposure), by, where),
            engine,
            parsed,
        )

    def margins(
        self,
        formula: str,
        over: str,
        family: Any = "gaussian",
        *,
        at: Sequence[Any] | None = None,
        by: Names = None,
        where: str | None = None,
        engine: str = "default",
    ) -> PooledResult:
        """The mean prediction if everyone had each level of `over`, or each value `at`.

        `t_test` on the result gives adjusted differences, and `delta_method` adjusted ratios.
        """
        parsed = Formula.parse(formula, self._study.data.names)
        return self._pool(
            predictive_margins(self._study, parsed, over, at, family, by, where), engine, parsed
        )

    def apply(
        self,
        function: Callable[..., Any],
        *,
        columns: Names = None,
        by: Names = None,
        where: str | None = None,
        engine: str = "default",
    ) -> PooledResult:
        """Pool your own statistic, or any fitted statsmodels model.

        `function(frame, weights)` gets a domain's rows and returns a number, a dict or Series, or a
        fitted model. Its variance is the design's: it is called again with each replicate's
        weights, or with each PSU left out. `function(frame)` may instead return a fitted model or a
        pair (estimates, covariance), whose own covariance is then pooled.

        Args:
            columns: The columns that the function uses. They are checked for missing values, and
                give `p_missing`.
        """
        require_choice("engine", engine, ENGINES)
        if engine == "samplics":
            raise refusal("apply")
        request, solver = custom(self._study, function, columns, by, where)
        return replace(run(self._study, checked(self._study, request), solver), survey=self)

    def association(self, a: str, b: str, *, where: str | None = None) -> FTest:
        """The pooled Rao-Scott test that two categorical columns are independent."""
        return association(self._study, a, b, where)

    def table_one(
        self,
        columns: Names,
        by: str | None = None,
        *,
        where: str | None = None,
        medians: Names = None,
    ) -> Table:
        """Means and percentages, overall and by group, with tests. `medians` get quartiles."""
        quartiles = as_names(medians, "medians")
        return overview.table_one(
            self._study,
            as_names(as_names(columns, "columns") + quartiles, "columns"),
            by,
            where,
            quartiles,
        )

    def fmi_table(self, columns: Names = None, *, where: str | None = None) -> Table:
        """The FMI of each imputed column's mean or proportions, for an agency to publish."""
        return overview.fmi_table(
            self._study, [variable.name for variable in self._imputed(columns)], where
        )

    def diagnostics(self) -> pd.DataFrame:
        """Each imputed column's model, missing share, intraclass correlations and convergence."""
        return diagnostics(self._study)

    def variance_bias(
        self, y: str, *, by: Names = None, where: str | None = None, statistic: str | None = None
    ) -> pd.DataFrame:
        """Rubin's variance over the true one (`ratio`), with a `remedy` if it is over 5% off.

        Args:
            statistic: `"mean"`, `"total"` or `"proportion"`; by default the mean of a number and
                the proportions of a category.
        """
        return variance_bias(self._study, y, statistic, by, where)

    def plot_missing(self, columns: Names = None, ax: Any = None) -> Any:
        """The commonest patterns of imputed cells."""
        return imputation_plots.plot_missing(self._study.data, self._imputed(columns), ax)

    def plot_traces(self, columns: Names = None) -> Any:
        """The mean or share of each column's imputed values, sweep by sweep."""
        return imputation_plots.plot_traces(
            self._study.imputation, self._imputed(columns), self._study.data.counted
        )

    def plot_imputed(self, columns: Names = None) -> Any:
        """The distribution of imputed values over that of observed ones."""
        return imputation_plots.plot_imputed(self._imputed(columns), self._study.data.counted)

    def __repr__(self) -> str:
        data = self._study.data
        imputed = (
            ", ".join(name for name, variable in data.stored.items() if len(variable.rows))
            or "nothing"
        )
        rows = f"{data.counted.sum():,} of {len(data.frame):,}"
        return f"<ImputedSurvey: {rows} rows, m = {self.m}, imputed: {imputed}>"

    def _pool(self, request: Request, engine: str, formula: Formula | None = None) -> PooledResult:
        solver = solver_for(engine, self._study, request)
        return replace(
            run(self._study, checked(self._study, request, formula), solver), survey=self
        )

    def _imputed(self, columns: Names) -> list[Variable]:
        data = self._study.data
        derived_or_design = {*data.derivations, *self._study.design_columns}
        names = as_names(columns, "columns") or [
            name for name in data.stored if name not in derived_or_design
        ]
        if variables := [variable for variable in map(data.variable, names) if len(variable.rows)]:
            return variables
        raise SvymiError("None of these columns has imputed values.")


def load(path: str | os.PathLike[str]) -> ImputedSurvey:
    """Read a file from `ImputedSurvey.save`. No code in the file is run."""
    return ImputedSurvey(storage.load(path))
