"""Stratified cluster samples, with variances by Taylor linearisation."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import chain, zip_longest
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints, Mask
from svymi.data.columns import read_numbers
from svymi.data.frames import require_columns
from svymi.design.contract import Estimate, Sample, SurveyDesign, Weighted
from svymi.design.fields import nest, read_groups, read_weights, require_name
from svymi.design.stages import Stage, StageDomain
from svymi.errors import SvymiError, all_or_errors, listing, require_choice

LONELY_RULES = ("error", "certainty", "adjust", "average")
# As in sdmvstra, stratum and varstr, but not in district.
STRATUM = re.compile(r"str(a|\b)")
# One column, or several that are crossed.
Crossed: TypeAlias = str | tuple[str, ...] | None


class StageColumns(NamedTuple):
    """The names that describe one stage of sampling. Several strata or units are crossed."""

    strata: tuple[str, ...]
    units: tuple[str, ...]
    fpc: str | None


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
        weights: The sampling weight, over all stages. Without it every row has weight 1.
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
        given = {"strata": self.strata, "psu": self.psu, "fpc": self.fpc}
        for argument, value in given.items():
            for name in chain.from_iterable(_by_stage(value)):
                require_name(argument, name)
            if isinstance(value, list) and len(value) > max(len(_by_stage(self.psu)), 1):
                crossing = f" To cross columns, use a tuple: strata={tuple(value)!r}."
                raise SvymiError(
                    f"{argument} lists more stages than psu does.",
                    "Give psu a column for each stage." + crossing * (argument == "strata"),
                )
        if any(len(stage) > 1 for stage in _by_stage(self.fpc)):
            raise SvymiError(
                "fpc takes one column for each stage.", "Give them as a list, not a tuple."
            )
        require_choice("lonely_psu", self.lonely_psu, LONELY_RULES)
        first = self.stages[0]
        strata, psu = " ".join(first.strata).lower(), " ".join(first.units).lower()
        if "psu" in strata and STRATUM.search(psu) and not STRATUM.search(strata):
            raise SvymiError(
                f"By their names, strata={self.strata!r} and psu={self.psu!r} are swapped.",
                f"Write strata={self.psu!r}, psu={self.strata!r}, or rename the columns.",
            )

    def __hash__(self) -> int:
        return hash((*self.stages, self.weights, self.lonely_psu))

    @property
    def stages(self) -> list[StageColumns]:
        """For each stage, the columns of its strata, of its units and of its fpc."""
        units = _by_stage(self.psu) or [()]
        each = zip_longest(_by_stage(self.strata), units, _by_stage(self.fpc), fillvalue=())
        return [StageColumns(strata, units, next(iter(fpc), None)) for strata, units, fpc in each]

    def columns(self, known: Collection[str]) -> tuple[str, ...]:
        named = [*self.structure(), self.weights, *(stage.fpc for stage in self.stages)]
        names = tuple(dict.fromkeys(name for name in named if name is not None))
        require_columns(names, known)
        return names

    def structure(self) -> tuple[str, ...]:
        return tuple(name for stage in self.stages for name in stage.strata + stage.units)

    def index(self, frame: pd.DataFrame) -> "TaylorSample":
        self.columns(frame.columns)
        return TaylorSample(self, frame)


class TaylorSample(Sample):
    """A `Design` indexed on a frame. `stages` are those that add to the variance."""

    def __init__(self, design: Design, frame: pd.DataFrame) -> None:
        self.design = design
        self.stages: list[Stage] = []
        first, *later = design.stages
        self.weights, stratum, psu = all_or_errors(
            lambda: read_weights(frame, design.weights),
            lambda: _strata(frame, first.strata),
            lambda: _units(frame, first.units, "PSU"),
        )
        _refuse_weights_as_ids(design, frame)
        labels = list(first.strata)
        self.first = stage = self._add_stage(stratum, psu, None, frame, first.fpc, labels)
        self._groupings = {"stratum": stratum, "PSU": stage.unit}
        for above, own in zip(design.stages, later, strict=False):
            stratum = nest(stage.unit, _strata(frame, own.strata))
            units = _units(frame, own.units, "sampling unit")
            labels = list(dict.fromkeys([*labels, *above.units, *own.strata]))
            stage = self._add_stage(stratum, units, stage, frame, own.fpc, labels)
            if own.units:
                self._groupings[" × ".join(own.units)] = stage.unit
        if design.weights is None:
            _refuse_unequal_chances(stage)

    def _add_stage(
        self,
        stratum: Ints,
        units: Ints,
        above: Stage | None,
        frame: pd.DataFrame,
        fpc: str | None,
        labels: list[str],
    ) -> Stage:
        """`labels` are the columns by which a message names one of its strata."""
        stage = Stage.of(stratum, units, above, self.design.lonely_psu)
        # Below a stage that is sampled with replacement, nothing is added to the variance.
        if stage.reached.any():
            if fpc is not None:
                fractions = _sampling_fractions(stage, frame[fpc], frame[labels])
                stage = replace(stage, fractions=fractions)
            self._refuse_lonely(stage, frame[labels])
            self.stages.append(stage)
        return stage

    def describe(self) -> str:
        design, (first, *later) = self.design, self.design.stages
        strata, psus = " × ".join(first.strata), " × ".join(first.units)
        parts = [
            f"{len(self.first.counts):,} strata ({strata})" if strata else "no strata",
            f"{len(self.first.stratum_of_unit):,} PSUs ({psus})" if psus else "no clusters",
            *(f"then {' × '.join(stage.units) or 'rows'}" for stage in later),
            f"weights {design.weights}" if design.weights else "equal weights",
        ]
        if corrections := [stage.fpc for stage in design.stages if stage.fpc]:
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
        each = [part.covariance(part.totals(contributions)) for part in self._unweighted]
        return np.sum(each, axis=0)

    def joint_covariance(
        self, domains: Sequence["TaylorDomain"], deviations: Sequence[Floats]
    ) -> Floats:
        totals = [domain.by_stage(each) for domain, each in zip(domains, deviations, strict=True)]
        first, *later = (
            stage.joint_covariance([d.parts[k] for d in domains], [t[k] for t in totals])
            for k, stage in enumerate(self.stages)
        )
        return sum(later, first)

    @cached_property
    def _unweighted(self) -> list[StageDomain]:
        size = len(self.weights)
        return [StageDomain(stage, np.arange(size), np.ones(size)) for stage in self.stages]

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
        if estimate.influence is None:
            size = len(estimate.values)
            return np.concatenate([part.jackknife_totals(estimator, size) for part in self.parts])
        return np.concatenate([part.totals(estimate.influence) for part in self.parts])

    @property
    def refits(self) -> int:
        """The number of other sets of weights that the jackknife of `deviations` tries."""
        return sum(len(part.units) + len(part.strata) for part in self.parts)

    def by_stage(self, deviations: Floats) -> list[Floats]:
        ends = np.cumsum([len(part.units) for part in self.parts])
        return np.split(deviations, ends[:-1])

    def covariance(self, deviations: Floats) -> Floats:
        first, *later = map(StageDomain.covariance, self.parts, self.by_stage(deviations))
        return sum(later, first)


def _by_stage(value: Any) -> list[tuple[str, ...]]:
    """The names that an argument gives each stage."""
    if value is None:
        return []
    if isinstance(value, list):
        return [names for stage in value for names in _by_stage(stage) or [()]]
    return [value if isinstance(value, tuple) else (value,)]


def _strata(frame: pd.DataFrame, names: Sequence[str]) -> Ints:
    return _crossed(frame, names, "stratum") if names else np.zeros(len(frame), dtype=int)


def _units(frame: pd.DataFrame, names: Sequence[str], role: str) -> Ints:
    return _crossed(frame, names, role) if names else np.arange(len(frame))


def _crossed(frame: pd.DataFrame, names: Sequence[str], role: str) -> Ints:
    return reduce(nest, (read_groups(frame[name], role)[0] for name in names))


def _named(labels: pd.DataFrame, rows: Mask) -> str:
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


def _refuse_unequal_chances(last: Stage) -> None:
    """R derives weights from the fpc, so a design that is copied from it may lack them."""
    chances = last.reached * last.fractions
    if chances.all() and not np.allclose(chances, chances[0], rtol=0.01, atol=0):
        raise SvymiError(
            f"By the fpc, the rows' chances of selection run from {chances.min():.3g} to "
            f"{chances.max():.3g}, but the design has no weights.",
            "Pass weights=, a column that holds 1 over the product of the sampling fractions.",
        )


def _refuse_weights_as_ids(design: Design, frame: pd.DataFrame) -> None:
    for name in design.structure():
        ids = frame[name]
        if not pd.api.types.is_float_dtype(ids) or (ids.round(2) == ids).all():
            continue
        if not design.weights or frame[design.weights].nunique() < ids.nunique():
            raise SvymiError(
                f"Column {name!r} has fractions, like a weight, but stands as strata or psu.",
                f"Pass it as weights={name!r}.",
            )
