"""A survey from imputations that were made elsewhere, or by a chain of the caller's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from svymi.adapters.svy import as_design
from svymi.data import external
from svymi.data.completed import CompletedData
from svymi.data.frames import Names, as_names, require_columns
from svymi.engine.sample import ExternalImputations, ImputedSample
from svymi.survey.base import SurveyBase


class Sources(SurveyBase):
    @classmethod
    def from_frames(cls, frames: Sequence[Any], design: Any, observed: Any = None) -> Self:
        """From completed frames with the same rows. One frame gives a complete-data analysis.

        Args:
            frames: A pandas or polars frame for each imputation.
            design: The sample design.
            observed: The frame before imputation. Without it, the imputed cells are taken to be
                those that vary.

        Returns:
            The survey. Its imputations are used as given.

        Raises:
            SvymiError: If the frames' rows differ, or a column was filled alike in all of them.

        Examples:
            >>> import pandas as pd, svymi
            >>> frame = pd.DataFrame({"y": [1, 2, 3, 6], "w": [1, 1, 2, 2]})
            >>> survey = svymi.ImputedSurvey.from_frames([frame], svymi.Design(weights="w"))
            >>> float(survey.mean("y").params["y"])
            3.5
        """
        return cls(_of_frames(frames, design, observed, "as given"))

    @classmethod
    def from_long(
        cls,
        frame: Any,
        design: Any,
        imputation: str | None = None,
        id: str | Sequence[str] | None = None,
    ) -> Self:
        """From stacked data sets in any row order. Weights may differ between them.

        Args:
            frame: The stacked data sets.
            design: The sample design.
            imputation: The column that numbers the data sets; by default mice's `.imp` or Stata's
                `_mi_m`. Data set 0 is the observed one if the others fill its empty cells.
            id: The column or columns that identify a respondent. The result is in their order.

        Returns:
            The survey. Its imputations are used as given.

        Raises:
            SvymiError: If some respondent is not in every data set exactly once.

        Examples:
            >>> import svymi
            >>> long = svymi.simulated.survey().to_long()
            >>> svymi.ImputedSurvey.from_long(long, svymi.simulated.DESIGN).m
            10
        """
        frames, observed = external.split_long(frame, imputation, id)
        return cls.from_frames(frames, design, observed)

    @classmethod
    def from_plausible_values(
        cls, frame: Any, design: Any, values: Mapping[str, Sequence[str]]
    ) -> Self:
        """From an assessment file, whose plausible values are imputations of each score.

        Args:
            frame: The file.
            design: The sample design.
            values: Each scale and its columns. `{"math": ["pv1math", ...]}` makes the variable
                `math`.

        Returns:
            A survey with one imputation for each plausible value.

        Raises:
            SvymiError: If the scales have different numbers of plausible values.

        Examples:
            >>> import pandas as pd, svymi
            >>> frame = pd.DataFrame({"pv1": [480, 510, 530], "pv2": [490, 500, 545]})
            >>> svymi.ImputedSurvey.from_plausible_values(
            ...     frame, svymi.Design(), {"math": ["pv1", "pv2"]}
            ... ).m
            2
        """
        sample = _of_frames([frame], design, None, "plausible values")
        merged, stored = external.plausible_values(sample.data.frame, values, sample.data.counted)
        m = len(next(iter(stored.values())).draws)
        return cls(replace(sample, data=CompletedData(merged, m, sample.data.counted, stored)))

    @classmethod
    def from_flags(
        cls, frame: Any, design: Any, flags: Mapping[str, str], *, clusters: Names = None
    ) -> Self:
        """From a singly imputed file, whose imputed cells are flagged.

        A result's `se` is what full multiple imputation under the nested model would give. Beside
        it stand the naive one, `se_naive`, and that one corrected by He's (4), `se_he`.

        Args:
            frame: The file.
            design: The sample design.
            flags: For each imputed column, the expression that marks its imputed cells, as in
                `{"RACER": "RACEFL == 1"}`.
            clusters: Groups inside a PSU, such as physicians.

        Returns:
            A survey with one data set.

        Raises:
            SvymiError: If a flag is missing in some rows.

        Examples:
            >>> import svymi
            >>> people = svymi.simulated.people()
            >>> filled = svymi.simulated.survey().completed(0).assign(flag=people["bmi"].isna())
            >>> survey = svymi.ImputedSurvey.from_flags(
            ...     filled, svymi.simulated.DESIGN, {"bmi": "flag"}
            ... )
            >>> "se_naive" in survey.mean("bmi").to_frame()
            True
        """
        sample = _of_frames([frame], design, None, "")
        require_columns(groups := as_names(clusters, "clusters"), sample.data.names)
        stored = external.flagged_cells(sample.data.frame, flags, sample.data.counted)
        return cls(
            replace(
                sample,
                data=replace(sample.data, stored=stored),
                origin=ExternalImputations.singly(groups),
            )
        )

    @classmethod
    def from_mice(
        cls,
        mice_data: Any,
        design: Any,
        m: int = 20,
        *,
        burn_in: int | None = None,
        thin: int | None = None,
    ) -> Self:
        """From your own statsmodels chain, which must hold the design's columns.

        A plain `MICEData` ignores the design, so standard errors may be too small. A
        `SurveyMICEData` runs several chains until they converge, as `impute` does, and its
        `history_callback` and your subclass's methods are called in every sweep. Imputations that a
        subclass made, or that a callback changed, are used as they are: svymi does not draw them
        again for an analysis, and cannot extend them.

        Args:
            mice_data: A `MICEData` or a `SurveyMICEData`.
            design: The sample design.
            m: The number of imputations.
            burn_in: The sweeps before the first imputation: 20 by default for a plain chain. A
                `SurveyMICEData` takes more if it needs them.
            thin: The sweeps between imputations: 5 by default for a plain chain, and likewise.

        Returns:
            The survey.

        Raises:
            SvymiError: If the chain would impute a design column, or was made for another design.

        Examples:
            >>> import svymi
            >>> design = svymi.simulated.DESIGN
            >>> chain = svymi.SurveyMICEData(
            ...     svymi.simulated.people(), design, ["bmi", "age"], rng=1
            ... )
            >>> svymi.ImputedSurvey.from_mice(chain, design, m=5).m
            5
        """
        from svymi.adapters.mice import drive  # It loads much of statsmodels.

        return cls(drive(mice_data, design, burn_in, thin).sample(m))


def _of_frames(frames: Any, design: Any, observed: Any, description: str) -> ImputedSample:
    completed, original = external.aligned_frames(frames, observed)
    return ImputedSample.of_frames(
        completed, as_design(design, completed[0].columns), original, description
    )
