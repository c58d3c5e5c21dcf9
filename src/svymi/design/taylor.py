"""Stratified cluster samples, with variances by Taylor linearisation."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints
from svymi.data.columns import read_numbers
from svymi.data.frames import require_columns
from svymi.design.contract import Estimate, Sample, SurveyDesign, Weighted
from svymi.design.fields import nest, parents_of, read_groups, read_weights, require_name
from svymi.design.stages import Stage, StageDomain
from svymi.errors import SvymiError, all_or_errors, listing, require_choice

LONELY_RULES = ("error", "certainty", "adjust", "average")
# One column, or several that are crossed.
Crossed: TypeAlias = str | tuple[str, ...] | None


class PositionalArgumentError(SvymiError, TypeError):
    """Strata, PSUs and weights come in another order in every package, so they must be named."""


@dataclass(frozen=True, kw_only=True)
class Design(SurveyDesign):
    """A stratified, clustered, weighted sample, given by column names.

    The variance of an estimate is Σₕ (1 − fₕ) nₕ/(nₕ − 1) Σⱼ (tₕⱼ − t̄ₕ)², where tₕⱼ is the
    weighted total of its influence values in PSU j of stratum h. Each later stage adds the same
    sum over its own units, times the sampling fractions of the stages before it.

    In `strata`, `psu` and `fpc`, a list has one entry for each stage of sampling. In `strata` and
    `psu`, a tuple crosses columns, as in `strata=("round", "region")`.

    Args:
        strata: The stratum of each row. Without it the sample is one stratum.
        psu: The primary sampling unit, which may be numbered within strata. Without it each row
            is a PSU.
        weights: The sampling weight. Without it every row has weight 1.
        fpc: For a finite population correction, the stratum's number of units in the population,
            or its sampling fraction if no value is above 1. A stage without one is taken to be
            sampled with replacement.
        lonely_psu: For a stratum with one PSU: `"error"`; `"certainty"`, it adds no variance;
            `"adjust"`, it is centred at the mean of all PSUs; `"average"`, it adds the average
            of the other strata.

    Raises:
        SvymiError: If an argument is not given by name, or is not a column's name.

    Examples:
        >>> import svymi
        >>> svymi.Design(strata="sdmvstra", psu="sdmvpsu", weights="wtmec2yr").psu
        'sdmvpsu'
        >>> two_stages = svymi.Design(
        ...     psu=["district", "school"], fpc=["districts", "schools"], weights="w"
        ... )
    """

    strata: Crossed | list[Crossed] = None
    psu: Crossed | list[Crossed] = None
    weights: str | None = None
    fpc: str | list[str | None] | None = None
    lonely_psu: str = "error"

    def __new__(cls, *unnamed: object, **named: object) -> "Design":
        if unnamed:
            raise PositionalArgumentError(
                "Design takes its arguments by name.",
                "Write Design(strata=..., psu=..., weights=...).",
            )
        return super().__new__(cls)

    def __post_init__(self) -> None:
        require_name("weights", self.weights)
        for argument in ("strata", "psu", "fpc"):
            for stage in _by_stage(getattr(self, argument)):
                for name in stage:
                    require_name(argument, name)
            if len(_by_stage(getattr(self, argument))) > max(len(_by_stage(self.psu)), 1):
                raise SvymiError(
                    f"{argument} lists more stages than psu does.",
                    "Give psu a column for each stage. To cross two columns, use a tuple: "
                    f"strata={tuple(getattr(self, argument))!r}.",
                )
        if any(len(stage) > 1 for stage in _by_stage(self.fpc)):
            raise SvymiError(
                "fpc takes one column for each stage.", "Give them as a list, not a tuple."
            )
        require_choice("lonely_psu", self.lonely_psu, LONELY_RULES)
        strata, psu = (" ".join(names).lower() for names in self.stages[0][:2])
        if re.search("psu", strata) and re.search("str", psu) and not re.search("str", strata):
            raise SvymiError(
                f"By their names, strata={self.strata!r} and psu={self.psu!r} are swapped.",
                f"Write strata={self.psu!r}, psu={self.strata!r}, or rename the columns.",
            )

    def __hash__(self) -> int:
        return hash((*self.stages, self.weights, self.lonely_psu))

    @property
    def stages(self) -> list[tuple[tuple[str, ...], ...]]:
        """For each stage, the columns of its strata, of its units and of its fpc."""
        parts = [_by_stage(part) for part in (self.strata, self.psu, self.fpc)]
        return [
            tuple(part[k] if k < len(part) else () for part in parts)
            for k in range(max(len(parts[1]), 1))
        ]

    def columns(self, known: Collection[str]) -> tuple[str, ...]:
        names = [
            *self.structure(),
            *filter(None, [self.weights]),
            *(n for stage in self.stages for n in stage[2]),
        ]
        require_columns(names, known)
        return tuple(dict.fromkeys(names))

    def structure(self) -> tuple[str, ...]:
        return tuple(name for strata, units, _ in self.stages for name in strata + units)

    def index(self, frame: pd.DataFrame) -> "TaylorSample":
        self.columns(frame.columns)
        return TaylorSample(self, frame)


class TaylorSample(Sample):
    """A `Design` indexed on a frame. `stages` are those that add to the variance."""

    def __init__(self, design: Design, frame: pd.DataFrame) -> None:
        self.design, self.stages, self._groupings = design, list[Stage](), dict[str, Ints]()
        strata, units, _ = design.stages[0]
        self.weights, *_ = all_or_errors(
            lambda: read_weights(frame, design.weights),
            lambda: self._groupings.update(stratum=_crossed(frame, strata, "stratum")),
            lambda: self._groupings.update(PSU=_crossed(frame, units, "PSU")),
        )
        _refuse_weights_as_ids(design, frame)
        stage = None
        for strata, units, fpc in design.stages:
            earlier, defining = stage, strata
            if earlier is None:
                stage = Stage(self._groupings["stratum"], self._groupings["PSU"], design.lonely_psu)
                self._groupings["PSU"], reached = stage.unit, np.ones(len(stage.counts))
            else:
                within = nest(earlier.unit, _crossed(frame, strata, "stratum"))
                stage = Stage(within, _crossed(frame, units, "sampling unit"), design.lonely_psu)
                reached = earlier.overall_fractions[parents_of(within, earlier.stratum)]
                self._groupings[" × ".join(units)] = stage.unit
                defining = design.stages[len(self._groupings) - 3][1] + strata
            if reached.any():
                labels = frame[list(defining)]
                stage.correct(
                    _sampling_fractions(stage, frame[fpc[0]], labels) if fpc else stage.fractions,
                    reached,
                )
                self._refuse_lonely(stage, labels)
                self.stages.append(stage)
        self.first = self.stages[0]

    def describe(self) -> str:
        design, first = self.design, self.first
        (strata, psus, _), *later = (
            [" × ".join(names) for names in stage] for stage in design.stages
        )
        parts = [
            f"{len(first.counts):,} strata ({strata})" if strata else "no strata",
            f"{len(first.stratum_of_unit):,} PSUs ({psus})" if psus else "no clusters",
            *(f"then {units}" for _, units, _ in later),
            f"weights {design.weights}" if design.weights else "equal weights",
        ]
        if corrections := [name for stage in design.stages for name in stage[2]]:
            parts.append(f"fpc {' and '.join(corrections)}")
        if lonely := sum(stage.lonely.sum() for stage in self.stages):
            parts.append(f"{lonely} lonely PSU(s) treated as {design.lonely_psu!r}")
        return ", ".join(parts) + "; Taylor linearisation"

    def groupings(self) -> dict[str, Ints]:
        return dict(self._groupings)

    def domain(self, rows: Ints) -> "TaylorDomain":
        return TaylorDomain(self, rows)

    def df(self, rows: Ints) -> float:
        return self.domain(rows).df

    def covariance(self, contributions: Floats) -> Floats:
        return sum(
            part.covariance(part.totals(Estimate(contributions[0], contributions), NotImplemented))
            for part in self._unweighted
        )  # type: ignore[return-value]

    def joint_covariance(
        self, domains: Sequence["TaylorDomain"], deviations: Sequence[Floats]
    ) -> Floats:
        totals = [domain.by_stage(each) for domain, each in zip(domains, deviations, strict=True)]
        each = (
            stage.joint_covariance([d.parts[k] for d in domains], [t[k] for t in totals])
            for k, stage in enumerate(self.stages)
        )
        return sum(each)  # type: ignore[return-value]

    @cached_property
    def _unweighted(self) -> list[StageDomain]:
        return [
            StageDomain(stage, np.arange(len(self.weights)), np.ones(len(self.weights)))
            for stage in self.stages
        ]

    def _refuse_lonely(self, stage: Stage, labels: pd.DataFrame) -> None:
        if stage.lonely.all() and not self.stages:
            raise SvymiError(
                "No stratum has two PSUs, so no variance can be estimated.",
                f"Check that strata={self.design.strata!r} and psu={self.design.psu!r} are not "
                "swapped.",
            )
        if stage.lonely.any() and self.design.lonely_psu == "error":
            raise SvymiError(
                f"The strata {_named(labels, stage.lonely[stage.stratum])} of {listing(labels)} "
                f"have one {'unit of the next stage' if self.stages else 'PSU'} each.",
                "If you took a subset of the file, pass the whole file and use where=. "
                "Otherwise merge them with similar strata, or set lonely_psu to 'certainty', "
                "'adjust' or 'average'.",
            )


class TaylorDomain:
    """Its deviations are the totals of each stage's units, end to end."""

    def __init__(self, sample: TaylorSample, rows: Ints) -> None:
        self.rows, self.weights = rows, sample.weights[rows]
        self.parts = [StageDomain(stage, rows, self.weights) for stage in sample.stages]
        psus = len(self.parts[0].units)
        self.df, self.in_one_psu = float(psus - len(self.parts[0].strata)), psus == 1

    def deviations(self, estimate: Estimate, estimator: Weighted) -> Floats:
        return np.concatenate([part.totals(estimate, estimator) for part in self.parts])

    def by_stage(self, deviations: Floats) -> list[Floats]:
        return np.split(
            deviations, np.cumsum([len(part.units) for part in self.parts[:-1]], dtype=int)
        )

    def covariance(self, deviations: Floats) -> Floats:
        return sum(map(StageDomain.covariance, self.parts, self.by_stage(deviations)))  # type: ignore[return-value]


def _by_stage(names: Any) -> list[tuple[str, ...]]:
    stages = names if isinstance(names, list) else [names] * (names is not None)
    return [
        stage if isinstance(stage, tuple) else (stage,) * (stage is not None) for stage in stages
    ]


def _crossed(frame: pd.DataFrame, names: Sequence[str], role: str) -> Ints:
    """Without columns, all rows are one stratum, and each is its own unit."""
    if not names:
        return np.arange(len(frame)) * (role != "stratum")
    codes = read_groups(frame[names[0]], role)[0]
    return nest(codes, _crossed(frame, names[1:], role)) if names[1:] else codes


def _named(labels: pd.DataFrame, rows: Any) -> str:
    found = labels[rows].drop_duplicates().itertuples(index=False, name=None)
    return listing(label if len(label) > 1 else label[0] for label in found) or "(the whole sample)"


def _sampling_fractions(stage: Stage, fpc: pd.Series, labels: pd.DataFrame) -> Floats:
    values = read_numbers(fpc, "fpc")
    if wrong := np.count_nonzero(~(values >= 0)):
        raise SvymiError(f"The fpc column {fpc.name!r} has {wrong:,} missing or negative value(s).")
    by_stratum = np.empty(len(stage.counts))
    by_stratum[stage.stratum] = values
    if (uneven := ~np.isclose(values, by_stratum[stage.stratum])).any():
        raise SvymiError(
            f"The fpc column {fpc.name!r} varies within the strata {_named(labels, uneven)}.",
            "It needs one value a stratum.",
        )
    if by_stratum.max() <= 1:
        return by_stratum
    if (short := by_stratum < stage.counts).any():
        raise SvymiError(
            f"The fpc column {fpc.name!r} is below the number of sampled PSUs or later units in "
            f"the strata {_named(labels, short[stage.stratum])}.",
            "Give population counts of units, or sampling fractions.",
        )
    return stage.counts / by_stratum


def _refuse_weights_as_ids(design: Design, frame: pd.DataFrame) -> None:
    for name in design.structure():
        fractions = (
            pd.api.types.is_float_dtype(frame[name]) and (frame[name].round(2) != frame[name]).any()
        )
        if fractions and (
            not design.weights or frame[design.weights].nunique() < frame[name].nunique()
        ):
            raise SvymiError(
                f"Column {name!r} has fractions, like a weight, but stands as strata or psu.",
                f"Pass it as weights={name!r}.",
            )
