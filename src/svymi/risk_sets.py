"""Sums over the risk sets of survival data, in time proportional to the rows once they are
sorted.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svymi.arrays import Floats, Ints, Mask, summing_matrix


class RiskSets:
    """The distinct event times, stratum by stratum. A row is at risk at those in (entry, exit].

    Attributes:
        first, end: Each row is at risk from the event time numbered `first` up to `end`.
        events: The rows with an event, in the order of their times.
        time_of_event: The number of each one's time.
        tied_before: The share of its tied events that are listed before it.
    """

    def __init__(
        self, entry: Floats | None, exit: Floats, event: Mask, stratum: Ints | int = 0
    ) -> None:
        distinct = np.unique(exit[event])
        base = np.asarray(stratum, dtype=np.int64) * (len(distinct) + 1) + np.zeros(
            len(exit), dtype=int
        )
        exits = base + np.searchsorted(distinct, exit, "right")
        entries = base if entry is None else base + np.searchsorted(distinct, entry, "right")
        keys, self.tied = np.unique(exits[event], return_counts=True)
        self.times: Floats = distinct[keys % (len(distinct) + 1) - 1]
        self.first, self.end = (
            np.searchsorted(keys, entries, "right"),
            np.searchsorted(keys, exits, "right"),
        )
        self.events = np.flatnonzero(event)[np.argsort(self.end[event], kind="stable")]
        self.time_of_event = self.end[self.events] - 1
        self._starts = np.cumsum(self.tied) - self.tied
        self.tied_before = (
            np.arange(len(self.events)) - self._starts[self.time_of_event]
        ) / self.tied[self.time_of_event]
        self._leaving = (
            summing_matrix(self.end, len(keys) + 1) - summing_matrix(self.first, len(keys) + 1)
        )[1:]

    def at_risk(self, values: Floats) -> Floats:
        """For each time, the sum of the values of the rows at risk."""
        return np.cumsum((self._leaving @ values)[::-1], axis=0)[::-1]

    def by_time(self, of_events: Floats) -> Floats:
        """For each time, the sum of its events' values."""
        return np.add.reduceat(of_events, self._starts, axis=0) if len(of_events) else of_events

    def while_at_risk(self, of_times: Floats) -> Floats:
        """For each row, the sum of the values of the times at which it is at risk."""
        return self._leaving.T @ np.cumsum(of_times, axis=0)


@dataclass(frozen=True, eq=False)
class PartialLikelihood:
    """Cox's weighted partial likelihood at one linear predictor.

    Under Efron's rule, the k-th of d tied events finds k/d of each of them gone from its risk set,
    and they share their weights equally. Under Breslow's, none is gone.

    Where a method takes `multipliers`, one for each event, the covariates are multiplied by them at
    that event's time, which gives the terms of a coefficient that changes with time.
    """

    sets: RiskSets
    matrix: Floats
    predictor: Floats
    weights: Floats
    efron: bool = True

    @cached_property
    def risks(self) -> Floats:
        return np.exp(self._centred)

    @cached_property
    def cumulative_hazard(self) -> Floats:
        """The baseline hazard that each row has lived through; times `risks`, its expected
        events.
        """
        return self._accumulated(self._hazards)

    def log_likelihood(self) -> float:
        events = self.sets.events
        return float(
            self.weights[events] @ self._centred[events]
            - self._shared @ np.log(np.abs(self._denominators))
        )

    def gradient(self) -> Floats:
        residuals = -self.risks * self.cumulative_hazard
        residuals[self.sets.events] += 1
        return (self.weights * residuals) @ self.matrix

    def information(self, multipliers: Floats | float = 1) -> Floats:
        exposure = self.weights * self.risks * self._accumulated(self._hazards * multipliers)
        return (self.matrix.T * exposure) @ self.matrix - (
            self._means.T * (self._shared * multipliers)
        ) @ self._means

    def score_residuals(self, multipliers: Floats | float = 1) -> Floats:
        """Each row's unweighted share of the gradient, as an event and as a member of risk sets."""
        sets, hazards = self.sets, self._hazards * multipliers
        residuals = (
            self._accumulated(hazards[:, None] * self._means)
            - self._accumulated(hazards)[:, None] * self.matrix
        )
        residuals *= self.risks[:, None]
        average = (sets.by_time(self._means) / sets.tied[:, None])[sets.time_of_event]
        residuals[sets.events] += np.reshape(multipliers, (-1, 1)) * (
            self.matrix[sets.events] - average
        )
        return residuals

    @cached_property
    def _centred(self) -> Floats:
        return self.predictor - self.predictor.max()

    @cached_property
    def _shared(self) -> Floats:
        return (self.sets.by_time(self.weights[self.sets.events]) / self.sets.tied)[
            self.sets.time_of_event
        ]

    @cached_property
    def _denominators(self) -> Floats:
        # A replicate may give no weight to an event or to anyone in its risk set.
        return np.where(self._shared != 0, self._in_risk_set(self.weights * self.risks), 1)

    @cached_property
    def _hazards(self) -> Floats:
        return self._shared / self._denominators

    @cached_property
    def _means(self) -> Floats:
        return (
            self._in_risk_set(self.matrix * (self.weights * self.risks)[:, None])
            / self._denominators[:, None]
        )

    def _in_risk_set(self, values: Floats) -> Floats:
        sets = self.sets
        sums = sets.at_risk(values)[sets.time_of_event]
        return (
            sums - (sets.by_time(values[sets.events])[sets.time_of_event].T * sets.tied_before).T
            if self.efron
            else sums
        )

    def _accumulated(self, of_events: Floats) -> Floats:
        sets = self.sets
        sums = sets.while_at_risk(sets.by_time(of_events))
        if self.efron:
            sums[sets.events] -= sets.by_time((of_events.T * sets.tied_before).T)[
                sets.time_of_event
            ]
        return sums
