"""Completed data with their design and their origin: what every analysis starts from."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from svymi.data.comparison import varying_cells
from svymi.data.completed import CompletedData
from svymi.data.external import UNIVERSE, merge_frames, require_variation
from svymi.data.rows import AnalysedRows
from svymi.design.calibration import Calibration
from svymi.design.contract import Sample, SurveyDesign
from svymi.errors import SvymiError, listing
from svymi.imputation.impute import Seed, impute_frame, impute_more, reviewed_sample
from svymi.imputation.record import ImputationRecord
from svymi.imputation.run import RunOptions
from svymi.imputation.specification import Specification


@dataclass(frozen=True)
class ExternalImputations:
    """Imputations that were made elsewhere, and are used as given.

    Attributes:
        flagged: There is one imputation, known by its flags.
        clusters: For that case, the groups inside a PSU.
    """

    description: str
    flagged: bool = False
    clusters: Sequence[str] = ()
    where = None

    @classmethod
    def singly(cls, clusters: Sequence[str]) -> "ExternalImputations":
        return cls(
            "a single imputation; the SEs are those that full imputation under the nested model "
            "would give",
            True,
            clusters,
        )

    def describe(
        self, m: int, sources: frozenset[str], weighted: bool
    ) -> Iterator[tuple[str, str]]:
        yield "Imputations", f"m = {m}, {self.description}"


@dataclass(frozen=True, eq=False)
class ImputedSample:
    """What an `ImputedSurvey` holds.

    Attributes:
        indexed: The design on the first data set, before any calibration.
        answers: For some columns, the values that look like missing-answer codes but are real.
    """

    data: CompletedData
    design: SurveyDesign
    indexed: Sample
    origin: ImputationRecord | ExternalImputations
    answers: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    calibration: Calibration | None = None

    @classmethod
    def impute(
        cls,
        frame: pd.DataFrame,
        design: SurveyDesign,
        specification: Specification,
        m: int,
        strict: bool,
        seed: Seed,
        options: RunOptions,
        shown: Collection[str] = (),
    ) -> "ImputedSample":
        """`shown` has the columns whose labels the result shows, so "Refused" may be a level."""
        indexed = reviewed_sample(frame, design, specification, shown)
        data, record = impute_frame(frame, indexed, specification, m, strict, seed, options)
        return cls(data, design, indexed, record)

    @classmethod
    def of_frames(
        cls,
        completed: list[pd.DataFrame],
        design: SurveyDesign,
        original: pd.DataFrame | None,
        description: str,
    ) -> "ImputedSample":
        indexed = design.index(completed[0])
        weights = [frame[design.weights] for frame in completed if design.weights]
        steady = not (weights and varying_cells(weights).any())
        samples = [indexed] if steady else [design.index(frame) for frame in completed]
        counted = np.any([each.weights > 0 for each in samples], axis=0)
        if UNIVERSE in completed[0]:
            counted &= completed[0][UNIVERSE].to_numpy() == 1
        frame, stored = merge_frames(completed, original, counted)
        if moved := [name for name in design.structure() if name in stored]:
            raise SvymiError(
                f"The design column(s) {listing(moved)} differ between the data sets. Put the rows "
                "in one order, or use from_long, which matches them by id."
            )
        if len(completed) == 1 and original is not None and stored:
            raise SvymiError(
                "One imputation cannot be pooled. For a singly imputed file, use from_flags."
            )
        require_variation(stored.values(), counted)
        if original is None and len(completed) > 1:
            description += (
                "; imputed cells are inferred from what varies between the data sets, so P miss "
                "can be too low"
            )
        data = CompletedData(frame, len(completed), counted, stored)
        return cls(data, design, indexed, ExternalImputations(description))

    @cached_property
    def design_columns(self) -> Sequence[str]:
        return self.design.columns(self.data.names)

    @property
    def weights_vary(self) -> bool:
        return self.data.varies([*self.design_columns, *self.margin_columns])

    @property
    def margin_columns(self) -> list[str]:
        return list(self.calibration.margins) if self.calibration else []

    @property
    def counted_rows(self) -> AnalysedRows:
        return AnalysedRows.counted(self.data, self.sample(0).weights)

    @property
    def record(self) -> ImputationRecord:
        if isinstance(self.origin, ExternalImputations):
            raise SvymiError(
                "This needs the imputation model, so it works only on a survey from impute or fit."
            )
        return self.origin

    def extended(self, more: int, options: RunOptions) -> "ImputedSample":
        data, record = impute_more(self.data, self.indexed, self.record, more, options)
        return replace(self, data=data, origin=record)

    def sample(self, imputation: int) -> Sample:
        """The design on one data set, calibrated if the survey is."""
        return self._on(imputation) if imputation and self.weights_vary else self._first

    @cached_property
    def _first(self) -> Sample:
        return self._on(0)

    def _on(self, imputation: int) -> Sample:
        data, indexed = self.data, self.indexed
        if imputation and data.varies(self.design_columns):
            indexed = self.design.index(data.completed(imputation, self.design_columns))
        columns = {name: data.column(name, imputation) for name in self.margin_columns}
        return (
            self.calibration.apply(indexed, columns, data.counted) if self.calibration else indexed
        )
