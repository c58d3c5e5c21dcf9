"""The imputed survey, and the calls that make one survey from another."""

import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

import pandas as pd

from svymi.data.frames import require_columns
from svymi.data.rules import as_answers
from svymi.design.calibration import Calibration
from svymi.design.contract import SurveyDesign
from svymi.engine.congeniality import left_out
from svymi.engine.long import as_long
from svymi.engine.sample import ExternalImputations
from svymi.errors import require_count
from svymi.estimators.means import Count
from svymi.imputation.run import RunOptions
from svymi.storage import files
from svymi.survey import pipeline
from svymi.survey.descriptive import Descriptive
from svymi.survey.models import Models
from svymi.survey.sources import Sources
from svymi.survey.tables import Tables


class ImputedSurvey(Sources, Descriptive, Models, Tables):
    """A survey with m imputations. It comes from `impute`, `fit`, `load` or a `from_` method.

    A survey never changes: `assign`, `calibrate` and `extend` return new ones.

    Examples:
        >>> import svymi
        >>> svymi.impute(
        ...     svymi.simulated.people(), svymi.simulated.DESIGN, ["bmi", "age"], m=5, seed=1
        ... )
        <ImputedSurvey: 1,200 of 1,200 rows, m = 5, imputed: bmi>
    """

    def completed(self, i: int) -> pd.DataFrame:
        """One completed data set.

        Args:
            i: Its number, from 0.

        Returns:
            A new frame with the input's index, columns and dtypes, and any derived columns.

        Raises:
            SvymiError: If there is no such data set.

        Examples:
            >>> import svymi
            >>> int(svymi.simulated.survey().completed(0)["bmi"].isna().sum())
            0
        """
        return self._sample.data.completed(require_count("i", i, 0, self.m - 1))

    def assign(self, **columns: str | Callable[[pd.DataFrame], Any]) -> Self:
        """Add derived columns, which are computed in each imputation.

        Args:
            **columns: For each new column, an expression such as `"bmi >= 30"` or `"qcut(bmi, 4)"`,
                or a function of the completed frame. A saved survey keeps a function's values, and
                never its code.

        Returns:
            A new survey.

        Raises:
            SvymiError: If a name is taken, or an expression cannot be evaluated.

        Examples:
            >>> import svymi
            >>> survey = svymi.simulated.survey().assign(
            ...     quartile="qcut(bmi, 4)", years=lambda d: d["months"] / 12
            ... )
            >>> list(survey.completed(0)["quartile"].cat.categories)
            ['Q1', 'Q2', 'Q3', 'Q4']
        """
        return self._with(pipeline.with_derived(self._sample, columns))

    def with_answers(self, answers: Mapping[str, Any]) -> Self:
        """Say that some values are real answers, though they look like codes for a missing one.

        It does for any survey what `Rule(answers=)` does in `impute`.

        Args:
            answers: For each column, those values or labels.

        Returns:
            A new survey.

        Raises:
            SvymiError: If a column is unknown.

        Examples:
            >>> import pandas as pd, svymi
            >>> frame = pd.DataFrame({"hours": [20, 30, 40, 99] * 10})
            >>> survey = svymi.ImputedSurvey.from_frames([frame], svymi.Design())
            >>> survey.with_answers({"hours": [99]}).mean("hours").params.item()
            47.25
        """
        require_columns(answers, self._sample.data.names)
        merged = dict(self._sample.answers)
        for name, values in answers.items():
            merged[name] = (*merged.get(name, ()), *as_answers(values))
        return self._with(replace(self._sample, answers=merged))

    def calibrate(self, margins: Mapping[str, Any], method: str = "raking") -> Self:
        """Adjust the weights to known population totals, in each imputation and each replicate.

        Standard errors allow for it. The totals are those of the survey's universe, and a second
        call replaces the first.

        Args:
            margins: For each column, the population count of each level, as in
                `{"sex": {"female": 110e6, "male": 100e6}}`; or for a number, its total. One column
                alone gives post-stratification.
            method: `"raking"`, or `"linear"` for generalised regression weights.

        Returns:
            A new survey.

        Raises:
            SvymiError: If the margins contradict each other, a level has no row or no count, or
                linear calibration gives a weight that is not positive.

        Examples:
            >>> import svymi
            >>> survey = svymi.simulated.survey().calibrate(
            ...     {"sex": {"female": 1.2e6, "male": 1.1e6}}
            ... )
            >>> round(survey.count().params.item())
            2300000
        """
        calibration = Calibration.of(margins, method)
        sample = replace(self._sample, calibration=None)
        require_columns(calibration.margins, sample.data.names)
        if not isinstance(sample.origin, ExternalImputations):
            for name in calibration.margins:
                if left_out(sample, [name]):
                    sample = pipeline.suited(sample, [Count()], name, None, None)
        sample = replace(sample, calibration=calibration)
        # Margins that cannot be met are refused here, and not at the first estimate.
        for imputation in range(self.m if sample.weights_vary else 1):
            sample.sample(imputation)
        return self._with(sample)

    def extend(self, m: int, *, n_jobs: int | None = None) -> Self:
        """Add imputations from new chains, after the present ones.

        Args:
            m: How many to add.
            n_jobs: As in `impute`.

        Returns:
            A new survey.

        Raises:
            SvymiError: If the imputations were made elsewhere, or by code of yours that `load`
                lacks.

        Examples:
            >>> import svymi
            >>> svymi.simulated.survey().extend(5).m
            15
        """
        return self._with(self._sample.extended(m, RunOptions(n_jobs)))

    def take(self, m: int) -> Self:
        """Keep the first imputations, as an agency does that makes 100 and releases 5.

        Args:
            m: How many to keep. They come from the chains in turn.

        Returns:
            A new survey.

        Raises:
            SvymiError: If `m` is below 2, or more than there are.

        Examples:
            >>> import svymi
            >>> svymi.simulated.survey().take(5).m
            5
        """
        sample, count = self._sample, require_count("m", m, min(2, self.m), self.m)
        stored = {
            name: replace(variable, draws=variable.draws[:count].copy())
            for name, variable in sample.data.stored.items()
        }
        origin = sample.origin
        if not isinstance(origin, ExternalImputations):
            origin = replace(origin, chains=origin.chains[:count])
        data = replace(sample.data, m=count, stored=stored)
        return self._with(replace(sample, data=data, origin=origin))

    def to_long(self) -> pd.DataFrame:
        """The observed data and each imputation, stacked as R's `mice::as.mids` takes them.

        The weights are those that svymi uses: calibrated if the survey is, and zero outside the
        universe of `impute(where=)`, which the column `.universe` then marks.

        Returns:
            A frame whose `.imp` is 0 for the observed data, and whose `.id` numbers the rows.

        Examples:
            >>> import svymi
            >>> len(svymi.simulated.survey().to_long())
            13200
        """
        return as_long(self._sample)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write everything to one Parquet file, which `svymi.load` reads.

        Args:
            path: The file. An older one is replaced only once the new one has been read back whole.

        Raises:
            SvymiError: If a column holds objects that Parquet cannot.

        Examples:
            >>> import pathlib, tempfile, svymi
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     svymi.simulated.survey().save(pathlib.Path(folder, "survey.parquet"))
        """
        files.save(self._sample, path)

    def __repr__(self) -> str:
        data = self._sample.data
        names = [name for name, variable in data.stored.items() if len(variable.rows)]
        imputed = ", ".join(names) or "nothing"
        return (
            f"<ImputedSurvey: {data.counted.sum():,} of {len(data.frame):,} rows, m = {self.m}, "
            f"imputed: {imputed}>"
        )


def load(
    path: str | os.PathLike[str], *, strict: bool | None = None, design: SurveyDesign | None = None
) -> ImputedSurvey:
    """Read a file from `ImputedSurvey.save`, of this version or an earlier one.

    No code in it is run.

    Args:
        path: The file.
        strict: Replaces what `impute` was given.
        design: Replaces the file's design, if that was declared wrongly. The imputations stay as
            they are.

    Returns:
        The survey.

    Raises:
        SvymiError: If the file is damaged or from a later version, or its design is refused.

    Examples:
        >>> import pathlib, tempfile, svymi
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     svymi.simulated.survey().save(path := pathlib.Path(folder, "survey.parquet"))
        ...     svymi.load(path).m
        10
    """
    sample = files.load(path, design)
    if strict is not None and not isinstance(sample.origin, ExternalImputations):
        sample = replace(sample, origin=replace(sample.origin, strict=strict))
    return ImputedSurvey(sample)
