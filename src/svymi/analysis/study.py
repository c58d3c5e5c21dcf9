"""Completed data, their design and their origin: what every analysis starts from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.imputation.mice import MICEData

from svymi.adapters import mice
from svymi.data.completed import CompletedData
from svymi.data.outside import aligned_frames, merge_frames, varying_cells
from svymi.design import AnyDesign, require_design
from svymi.design.contract import Sample
from svymi.errors import SvymiError, listing, require_count
from svymi.imputation.chain import SurveyMICEData
from svymi.imputation.impute import MAX_IMPUTATIONS, Imputation, Seed, impute_frame, impute_more
from svymi.imputation.specification import Specification


@dataclass(frozen=True)
class Outside:
    """Imputations that were not made here. `singly` marks one imputation known by its flags."""

    description: str
    singly: bool = False


@dataclass(frozen=True, eq=False)
class Study:
    """`first_sample` is the design on the first data set. It serves all unless weights vary."""

    data: CompletedData
    design: AnyDesign
    first_sample: Sample
    origin: Imputation | Outside

    @classmethod
    def of_frames(cls, frames: Any, design: AnyDesign, observed: Any, description: str) -> "Study":
        require_design(design)
        completed, original = aligned_frames(frames, observed)
        sample = design.index(completed[0])
        weights = [frame[design.weights] for frame in completed if design.weights]
        steady = not (weights and varying_cells(weights).any())
        samples = [sample] if steady else [design.index(frame) for frame in completed]
        counted = np.any([each.weights > 0 for each in samples], axis=0)
        frame, stored = merge_frames(completed, original, counted)
        structure = [getattr(design, role, None) for role in ("strata", "psu")]
        if moved := [name for name in structure if name in stored]:
            raise SvymiError(
                f"The design column(s) {listing(moved)} differ between the data sets. Put the rows "
                "in one order, or use from_long, which matches them by id."
            )
        if len(completed) == 1 and original is not None and stored:
            raise SvymiError(
                "One imputation cannot be pooled. For a singly imputed file, use from_flags."
            )
        if original is None and len(completed) > 1:
            description += (
                "; imputed cells are inferred from what varies between the data sets, so P miss "
                "can be too low"
            )
        return cls(
            CompletedData(frame, len(completed), counted, stored),
            design,
            sample,
            Outside(description),
        )

    @classmethod
    def of_imputation(
        cls,
        frame: pd.DataFrame,
        design: AnyDesign,
        sample: Sample,
        specification: Specification,
        m: int,
        strict: bool,
        seed: Seed,
        n_jobs: int | None,
    ) -> "Study":
        data, record = impute_frame(
            frame, sample, specification, m=m, strict=strict, seed=seed, n_jobs=n_jobs
        )
        return cls(data, design, sample, record)

    @classmethod
    def of_chain(
        cls, chain: MICEData, design: AnyDesign, m: int, burn_in: int, thin: int, strict: bool
    ) -> "Study":
        if isinstance(chain, SurveyMICEData):
            if design != chain.design:
                raise SvymiError(f"The chain was made for {chain.design}. Pass the same design.")
            frame = chain.observed.copy()
            return cls.of_imputation(
                frame, design, design.index(frame), chain.specification, m, strict, chain.rng, None
            )
        observed = mice.observed_frame(chain, design)
        frames = mice.draw_frames(chain, require_count("m", m, 2, MAX_IMPUTATIONS), burn_in, thin)
        description = (
            f"from statsmodels' MICEData (burn-in {burn_in}, every {thin} sweeps). This chain "
            "ignores the design, so SEs may be too small"
        )
        return cls.of_frames(frames, design, observed, description)

    @property
    def design_columns(self) -> Sequence[str]:
        return self.design.columns(self.data.names)

    @property
    def weights_vary(self) -> bool:
        return self.data.varies(self.design_columns)

    @property
    def imputation(self) -> Imputation:
        if isinstance(self.origin, Outside):
            raise SvymiError(
                "This needs the imputation model, so it works only on a survey from impute or fit."
            )
        return self.origin

    def sample(self, imputation: int) -> Sample:
        if imputation and self.weights_vary:
            return self.design.index(self.data.completed(imputation, self.design_columns))
        return self.first_sample

    def extended(self, more: int, n_jobs: int | None) -> "Study":
        data, record = impute_more(self.data, self.first_sample, self.imputation, more, n_jobs)
        return replace(self, data=data, origin=record)

    def continued(self, chain: MICEData, more: int) -> "Study":
        """With more imputations from the statsmodels chain that gave the present ones."""
        assert isinstance(self.origin, Outside)
        frames = [
            *map(self.data.completed, range(self.data.m)),
            *mice.draw_frames(chain, more, 0, mice.THIN),
        ]
        return Study.of_frames(frames, self.design, self.data.observed(), self.origin.description)

    def describe(self, sources: frozenset[str]) -> Iterator[tuple[str, str]]:
        """Lines for a summary, on the imputations and the model of the columns in `sources`."""
        m, origin = self.data.m, self.origin
        if isinstance(origin, Outside):
            yield "Imputations", f"m = {m}, {origin.description}"
            return
        if not origin.runs:
            yield "Imputations", f"m = {m}, all alike, as nothing was missing"
            return
        run, stuck = origin.runs[0], origin.unconverged
        chains = sum(len(next(iter(each.traces.values()))) for each in origin.runs)
        state = f"NOT CONVERGED for {', '.join(stuck)}" if stuck else "converged"
        yield (
            "Imputations",
            f"m = {m}, from {chains} chains ({state}; burn-in {run.burn_in}, every {run.thin} "
            "sweeps)",
        )
        used = {name: model for name, model in origin.models.items() if name in sources}
        if used:
            predictors = frozenset().union(*(origin.predictors[name] for name in used))
            named = [n for n in origin.specification.columns if n in predictors] + [
                "the weight"
            ] * bool(self.design.weights)
            effects = ", ".join(origin.levels[::-1]) or "none"
            if external := [
                name for name, model in used.items() if model.startswith("statsmodels")
            ]:
                effects += f" (the model for {', '.join(external)} ignores the design)"
            models = ", ".join(f"{name} ({model})" for name, model in used.items())
            yield (
                "Imputed",
                f"{models}; predictors: {', '.join(named) or 'none'}; random intercepts: {effects}",
            )

    def looks_subsetted(self) -> bool:
        """A filtered frame keeps its row numbers, with gaps where rows were dropped."""
        index = self.data.frame.index
        numbered = (
            index.name is None
            and pd.api.types.is_integer_dtype(index)
            and index.is_monotonic_increasing
        )
        return bool(
            numbered and index[-1] - index[0] >= len(index) and getattr(self.design, "psu", None)
        )
