"""Weighted Kaplan-Meier curves, and the log-rank test that they are equal."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints
from svymi.data.expressions import Expression
from svymi.data.formulas import Formula
from svymi.data.rows import AnalysedRows, CompletedRows
from svymi.data.survival import SurvivalOutcome, rounded
from svymi.design.contract import Estimate
from svymi.errors import SvymiError
from svymi.estimators.contract import Estimator, Traits
from svymi.estimators.cox import require_events, survival_outcome
from svymi.estimators.outcomes import MAX_LEVELS, indicators
from svymi.pooling.intervals import COMPLEMENTARY_LOG_LOG
from svymi.risk_sets import PartialLikelihood, RiskSets

BEYOND = "no estimate: nobody was followed for this long"
ALL_OR_NONE = "no standard error: nobody has had the event by then, or everybody at risk has"


def kaplan_meier(sets: RiskSets, weights: Floats, at: Floats) -> Estimate:
    """S(t) = Π (1 − dⱼ/Yⱼ), with influence −S(t) Σⱼ (dNᵢⱼ − Yᵢⱼ dⱼ/Yⱼ)/(Yⱼ − dⱼ).

    At the j-th event time, dⱼ is the weight of the events and Yⱼ that of the rows at risk.
    """
    passed = np.searchsorted(sets.times, at, "right")
    at_risk, hazards = _hazards(sets, weights)
    survival = _survival(hazards, passed)
    informative = (hazards != 0) & (hazards != 1)
    per_survivor = np.divide(1, at_risk * (1 - hazards), out=0 * hazards, where=informative)
    # A row's expected events run from its entry to its exit, or to t if that comes first.
    expected = np.append(0, np.cumsum(hazards * per_survivor))
    influence = np.minimum(expected[sets.end], expected[passed, None])
    if sets.first.any():
        influence -= np.minimum(expected[sets.first], expected[passed, None])
    happened = sets.time_of_event < passed[:, None]
    influence[:, sets.events] -= per_survivor[sets.time_of_event] * happened
    influence *= survival[:, None]

    def replicate(weight_sets: Floats) -> Floats:
        curves = _survival(_hazards(sets, weight_sets)[1], passed)
        return np.where(weight_sets.any(axis=0), curves, np.nan).T

    return Estimate(survival, influence.T, replicate=replicate)


def _hazards(sets: RiskSets, weights: Floats) -> tuple[Floats, Floats]:
    """Yⱼ and dⱼ/Yⱼ, for one set of weights or for each column of a matrix."""
    at_risk = np.apply_along_axis(sets.at_risk, 0, weights)
    events = sets.by_time(weights[sets.events])
    hazards = np.divide(events, at_risk, out=np.zeros(events.shape), where=events != 0)
    # Where everybody at risk has the event, the two sums differ only by rounding.
    hazards[np.abs(hazards - 1) < 1e-9] = 1
    return at_risk, hazards


def _survival(hazards: Floats, passed: Ints) -> Floats:
    return np.insert(np.cumprod(1 - hazards, axis=0), 0, 1, axis=0)[passed]


@dataclass(frozen=True, eq=False)
class KaplanMeier(Estimator):
    """The share without the event at each time. Without `terms`, at some round times."""

    formula: Formula
    terms: list[float] = field()

    @classmethod
    def of(cls, formula: Formula, at: Any) -> "KaplanMeier":
        if survival_outcome(formula).strata:
            raise SvymiError("A survival curve has no strata.", "Name the groups with by=.")
        times = np.ravel([] if at is None else at)
        is_valid = times.dtype.kind in "iuf" and (np.isfinite(times) & (times >= 0)).all()
        if at is not None and not (is_valid and 0 < len(times) <= MAX_LEVELS):
            raise SvymiError(f"at takes from 1 to {MAX_LEVELS} times, none negative; got {at!r}.")
        return cls(formula.with_terms(()), np.unique(times).tolist())

    @cached_property
    def survival(self) -> SurvivalOutcome:
        return survival_outcome(self.formula)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.formula.columns

    @property
    def traits(self) -> Traits:
        title = (
            f"Survival without {self.survival.event.text}, at times of {self.survival.time.text}"
        )
        method = [("Estimator", "weighted Kaplan-Meier, pooled on the complementary log-log scale")]
        return Traits(
            title,
            COMPLEMENTARY_LOG_LOG,
            percent=True,
            zero_variance_note=ALL_OR_NONE,
            outcome=self.formula.outcome,
            method=method,
        )

    def bind(self, rows: AnalysedRows) -> Estimator:
        require_events(self.survival, rows)
        if self.terms:
            return self
        entry, exit = self.survival.times(next(rows.each(())))
        times = round_times(0 if entry is None else entry.min(), exit.max())
        return replace(self, terms=times[1:] or times)

    def arrays(self, rows: CompletedRows) -> tuple[RiskSets, dict[str, Any], float]:
        (entry, exit), at = self.survival.times(rows), self._times
        sets = self.survival.risk_sets(rows)
        entered = len(exit) if entry is None else np.searchsorted(np.sort(entry), at, "right")
        counts = {
            "at_risk": entered - np.searchsorted(np.sort(exit), at),
            "events": np.searchsorted(exit[sets.events], at, "right"),
        }
        return sets, counts, float(exit.max())

    def estimate(
        self, sets: RiskSets, counts: dict[str, Any], last: float, weights: Floats
    ) -> Estimate:
        found = kaplan_meier(sets, weights, self._times)
        beyond = (self._times > last) & (found.values > 0)
        notes = dict.fromkeys(np.flatnonzero(beyond).tolist(), BEYOND)
        values = np.where(beyond, np.nan, found.values)
        return replace(found, values=values, notes=notes, facts=counts)

    @cached_property
    def _times(self) -> Floats:
        return rounded(np.array(self.terms, dtype=float))


@dataclass(frozen=True, eq=False)
class LogRank(Estimator):
    """Each group's weighted events less those expected, but for the first group (Rader 2014).

    These are the scores of a Cox model at β = 0, whose score residuals are their influence values.
    """

    formula: Formula
    by: Sequence[str]
    groups: pd.MultiIndex = None

    @property
    def columns(self) -> tuple[str, ...]:
        return (*self.formula.columns, *self.by)

    @property
    def terms(self) -> list[int]:
        return list(range(1, len(self.groups)))

    @property
    def traits(self) -> Traits:
        return Traits(
            "Log-rank scores",
            shown=self.by,
            outcome=self.formula.outcome,
            groups=[Expression.of_column(name) for name in self.by],
        )

    def bind(self, rows: AnalysedRows) -> Estimator:
        found = [self._groups_of(each).unique() for each in rows.each(self.by)] if self.by else []
        groups = found[0].append(found[1:]).unique() if found else ()
        if len(groups) < 2:
            raise SvymiError("The log-rank test needs two or more groups.", "Name them with by=.")
        return replace(self, groups=groups)

    def arrays(self, rows: CompletedRows) -> tuple[RiskSets, Floats]:
        members = indicators(self.groups.get_indexer(self._groups_of(rows)), len(self.groups))
        return survival_outcome(self.formula).risk_sets(rows), members[:, 1:]

    def estimate(self, sets: RiskSets, members: Floats, weights: Floats) -> Estimate:
        likelihood = PartialLikelihood(sets, members, np.zeros(len(weights)), weights)
        return Estimate(likelihood.gradient(), likelihood.score_residuals())

    def _groups_of(self, rows: CompletedRows) -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([rows[name].values for name in self.by])


def round_times(first: float, last: float) -> list[float]:
    """About five evenly spaced round times, from `first` or just before it up to `last`."""
    rough = (last - first) / 5 or 1
    power = 10 ** np.floor(np.log10(rough))
    step = power * min((1, 2, 5, 10), key=lambda multiple: abs(np.log(multiple * power / rough)))
    times = np.arange(first // step, last // step + 1) * step
    return (times.astype(int) if step >= 1 else times.round(12)).tolist()
