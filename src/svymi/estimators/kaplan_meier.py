"""Weighted Kaplan-Meier curves, and the log-rank test that they are equal."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from svymi.arrays import Floats
from svymi.data.expressions import Expression
from svymi.data.formulas import Formula
from svymi.data.rows import AnalysedRows, CompletedRows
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
    """S(t) = Π (1 − dⱼ/Yⱼ), with influence −S(t) Σⱼ (dNᵢⱼ − Yᵢⱼ dⱼ/Yⱼ)/(Yⱼ − dⱼ)."""
    at_risk, events = sets.at_risk(weights), sets.by_time(weights[sets.events])
    hazards = np.divide(events, at_risk, out=np.zeros(len(events)), where=events != 0)
    hazards[np.abs(hazards - 1) < 1e-9] = 1
    passed = np.searchsorted(sets.times, at, "right")
    survival = np.append(1, np.cumprod(1 - hazards))[passed]
    per_survivor = np.divide(
        1, at_risk - events, out=np.zeros(len(events)), where=(events != 0) & (hazards != 1)
    )
    expected = np.append(0, np.cumsum(hazards * per_survivor))
    influence = np.minimum(expected[sets.end], expected[passed, None])
    if sets.first.any():
        influence -= np.minimum(expected[sets.first], expected[passed, None])
    influence[:, sets.events] -= per_survivor[sets.time_of_event] * (
        sets.time_of_event < passed[:, None]
    )
    influence *= survival[:, None]
    return Estimate(survival, influence.T)


@dataclass(frozen=True, eq=False)
class KaplanMeier(Estimator):
    """The share without the event at each time. Without `terms`, at some round times."""

    formula: Formula
    terms: list[float] = field()

    @classmethod
    def of(cls, formula: Formula, at: Any) -> "KaplanMeier":
        survival_outcome(formula)
        times = np.ravel([] if at is None else at)
        if at is not None and not (
            times.dtype.kind in "if" and 0 < len(times) <= MAX_LEVELS and (times >= 0).all()
        ):
            raise SvymiError(f"at takes from 1 to {MAX_LEVELS} times, none negative; got {at!r}.")
        return cls(formula.with_terms(()), np.unique(times).tolist())

    @property
    def columns(self) -> tuple[str, ...]:
        return self.formula.columns

    @property
    def traits(self) -> Traits:
        outcome = survival_outcome(self.formula)
        title = f"Survival without {outcome.event.text}, at times of {outcome.time.text}"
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
        outcome = survival_outcome(self.formula)
        require_events(outcome, rows)
        entry, exit = outcome.times(next(rows.each(())))
        return (
            self
            if self.terms
            else replace(
                self, terms=round_times(0 if entry is None else entry.min(), exit.max())[1:]
            )
        )

    def arrays(self, rows: CompletedRows) -> tuple[RiskSets, dict[str, Floats], float]:
        outcome, at = survival_outcome(self.formula), np.array(self.terms)
        (entry, exit), event = outcome.times(rows), outcome.events(rows)
        entered = len(exit) if entry is None else np.searchsorted(np.sort(entry), at, "right")
        counts = {
            "at_risk": entered - np.searchsorted(np.sort(exit), at),
            "events": np.searchsorted(np.sort(exit[event]), at, "right"),
        }
        return RiskSets(entry, exit, event), counts, exit.max()  # type: ignore[return-value]

    def estimate(
        self, sets: RiskSets, counts: dict[str, Floats], last: float, weights: Floats
    ) -> Estimate:
        found = kaplan_meier(sets, weights, np.array(self.terms))
        beyond = (np.array(self.terms) > last) & (found.values > 0)
        notes = dict.fromkeys(np.flatnonzero(beyond).tolist(), BEYOND)
        return replace(
            found, values=np.where(beyond, np.nan, found.values), notes=notes, facts=counts
        )


@dataclass(frozen=True, eq=False)
class LogRank(Estimator):
    """Each group's weighted events less those expected, but for the first group (Rader 2014).

    These are the scores of a Cox model at β = 0, and its score residuals are their influence
    values.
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
        columns, _ = rows.stacked(self.by)
        groups = pd.MultiIndex.from_arrays([columns[name].values for name in self.by]).unique()
        if len(groups) < 2:
            raise SvymiError(
                "The log-rank test compares two or more groups.", "Name them with by=."
            )
        return replace(self, groups=groups)

    def arrays(self, rows: CompletedRows) -> tuple[RiskSets, Floats]:
        group = self.groups.get_indexer(
            pd.MultiIndex.from_arrays([rows[name].values for name in self.by])
        )
        return survival_outcome(self.formula).risk_sets(rows)[0], indicators(
            group, len(self.groups)
        )[:, 1:]

    def estimate(self, sets: RiskSets, members: Floats, weights: Floats) -> Estimate:
        likelihood = PartialLikelihood(sets, members, np.zeros(len(weights)), weights)
        return Estimate(likelihood.gradient(), likelihood.score_residuals())


def round_times(first: float, last: float) -> list[float]:
    """About five evenly spaced round times, from `first` or just before it up to `last`."""
    rough = (last - first) / 5 or 1
    power = 10 ** np.floor(np.log10(rough))
    step = power * min((1, 2, 5, 10), key=lambda multiple: abs(np.log(multiple * power / rough)))
    times = np.arange(first // step, last // step + 1) * step
    return (times.astype(int) if step >= 1 else times.round(12)).tolist()
