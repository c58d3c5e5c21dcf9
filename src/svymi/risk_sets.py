"""Sums over the risk sets of survival data. After one sort, each takes time linear in the rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from svymi.arrays import Floats, Ints, Mask


class RiskSets:
    """The distinct event times, stratum by stratum. A row is at risk at those in (entry, exit].

    Attributes:
        stratum: The number of each row's stratum.
        times: The event times, in order within each stratum.
        tied: The number of events at each.
        first, end: Each row is at risk from the event time numbered `first` up to `end`.
        events: The rows with an event, in the order of their times.
        time_of_event: The number of each one's time.
        tied_before: The share of its tied events that are listed before it.
    """

    def __init__(self, entry: Floats | None, exit: Floats, event: Mask, stratum: Ints) -> None:
        self.stratum = stratum
        # One whole number orders a stratum and a time together: the stratum's offset, plus the
        # count of event times that have passed.
        distinct = np.unique(exit[event])
        stride = len(distinct) + 1
        offset = stratum.astype(np.int64) * stride
        exits = offset + np.searchsorted(distinct, exit, "right")
        entries = offset if entry is None else offset + np.searchsorted(distinct, entry, "right")
        keys, self.tied = np.unique(exits[event], return_counts=True)
        self.times: Floats = distinct[keys % stride - 1]
        self.first = np.searchsorted(keys, entries, "right")
        self.end = np.searchsorted(keys, exits, "right")
        self.events = np.flatnonzero(event)[np.argsort(self.end[event], kind="stable")]
        self.time_of_event = self.end[self.events] - 1
        self._first_tied = np.cumsum(self.tied) - self.tied
        place_among_tied = np.arange(len(self.events)) - self._first_tied[self.time_of_event]
        self.tied_before = place_among_tied / self.tied[self.time_of_event]
        self._some_start_late = bool(self.first.any())

    def at_risk(self, weights: Floats, matrix: Floats | None = None) -> Floats:
        """For each time, the sum of the weights of the rows at risk, or of weight × a matrix row.

        Going back in time, a row joins the risk set at its `end` and leaves at its `first`.
        """
        changes = self._sums_by(self.end, weights, matrix)
        if self._some_start_late:
            changes -= self._sums_by(self.first, weights, matrix)
        return np.cumsum(changes[:0:-1], axis=0)[::-1]

    def highest(self, values: Floats) -> Floats:
        """For each row, the highest value in its stratum."""
        if not self.stratum.any():
            return values.max(keepdims=True)
        by_stratum = np.full(self.stratum.max() + 1, -np.inf)
        np.maximum.at(by_stratum, self.stratum, values)
        return by_stratum[self.stratum]

    def by_time(self, of_events: Floats) -> Floats:
        """For each time, the sum of its events' values."""
        if not len(of_events):
            return of_events
        return np.add.reduceat(of_events, self._first_tied, axis=0)

    def while_at_risk(self, of_times: Floats) -> Floats:
        """For each row, the sum of the values of the times at which it is at risk."""
        before = np.zeros((len(of_times) + 1, *of_times.shape[1:]))
        np.cumsum(of_times, axis=0, out=before[1:])
        sums = before.take(self.end, axis=0)
        return sums - before.take(self.first, axis=0) if self._some_start_late else sums

    def _sums_by(self, numbers: Ints, weights: Floats, matrix: Floats | None) -> Floats:
        count, size = len(self.times) + 1, len(numbers)
        if matrix is None:
            return np.bincount(numbers, weights, count).astype(float, copy=False)
        return sparse.csc_array((weights, numbers, np.arange(size + 1)), (count, size)) @ matrix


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
    def log_risks(self) -> Floats:
        # The strata share running sums, in which one with far smaller risks would lose its digits.
        return self.predictor - self.sets.highest(self.predictor)

    @cached_property
    def risks(self) -> Floats:
        """Each row's hazard, relative to the highest in its stratum."""
        return np.exp(self.log_risks)

    @cached_property
    def cumulative_hazard(self) -> Floats:
        """The baseline hazard that each row lived through. Times `risks`, its expected events."""
        return self._accumulated(self._hazards)

    def log_likelihood(self) -> float:
        events = self.sets.events
        of_events = self.weights[events] @ self.log_risks[events]
        return float(of_events - self._event_weights @ np.log(np.abs(self._denominators)))

    def gradient(self) -> Floats:
        """Σ w (δ − expected events) x."""
        residuals = -self.risks * self.cumulative_hazard
        residuals[self.sets.events] += 1
        return (self.weights * residuals) @ self.matrix

    def information(self, multipliers: Floats | None = None) -> Floats:
        """The sum over events of the covariance of x in their risk sets."""
        hazard, event_weights = self.cumulative_hazard, self._event_weights
        if multipliers is not None:
            hazard = self._accumulated(self._hazards * multipliers)
            event_weights = event_weights * multipliers
        squares = (self.matrix.T * (self._weighted_risks * hazard)) @ self.matrix
        return squares - (self._means.T * event_weights) @ self._means

    def score_residuals(self, multipliers: Floats | float = 1) -> Floats:
        """Each row's unweighted share of the gradient, as an event and as a member of risk sets."""
        sets, hazards = self.sets, self._hazards * multipliers
        residuals = self._accumulated(hazards[:, None] * self._means)
        residuals -= self._accumulated(hazards)[:, None] * self.matrix
        residuals *= self.risks[:, None]
        means = (sets.by_time(self._means) / sets.tied[:, None])[sets.time_of_event]
        own = self.matrix[sets.events] - means
        residuals[sets.events] += np.reshape(multipliers, (-1, 1)) * own
        return residuals

    @cached_property
    def _weighted_risks(self) -> Floats:
        return self.weights * self.risks

    @cached_property
    def _event_weights(self) -> Floats:
        """For each event, the mean weight of those tied with it."""
        sets = self.sets
        return (sets.by_time(self.weights[sets.events]) / sets.tied)[sets.time_of_event]

    @cached_property
    def _denominators(self) -> Floats:
        sets, weights = self.sets, self._weighted_risks
        sums = self._in_risk_set(sets.at_risk(weights), weights[sets.events])
        # A replicate may give no weight to an event or to anyone in its risk set.
        return np.where(self._event_weights != 0, sums, 1)

    @cached_property
    def _hazards(self) -> Floats:
        """The step of the baseline hazard at each event."""
        return self._event_weights / self._denominators

    @cached_property
    def _means(self) -> Floats:
        """For each event, the mean of x in its risk set, weighted by risk."""
        sets, weights = self.sets, self._weighted_risks
        of_events = _scaled(self.matrix.take(sets.events, axis=0), weights[sets.events])
        sums = self._in_risk_set(sets.at_risk(weights, self.matrix), of_events)
        return sums / self._denominators[:, None]

    def _in_risk_set(self, at_risk: Floats, of_events: Floats) -> Floats:
        """For each event, a sum over the rows at risk at its time, less the tied ones gone."""
        sets = self.sets
        sums = at_risk.take(sets.time_of_event, axis=0)
        if self.efron:
            of_tied = sets.by_time(of_events).take(sets.time_of_event, axis=0)
            sums -= _scaled(of_tied, sets.tied_before)
        return sums

    def _accumulated(self, of_events: Floats) -> Floats:
        """For each row, the sum of the values of the events in whose risk sets it is."""
        sets = self.sets
        sums = sets.while_at_risk(sets.by_time(of_events))
        if self.efron:
            missed = sets.by_time(_scaled(of_events, sets.tied_before))
            sums[sets.events] -= missed.take(sets.time_of_event, axis=0)
        return sums


def _scaled(values: Floats, factors: Floats) -> Floats:
    """Each entry of a vector, or row of a matrix, times its factor."""
    return (values.T * factors).T
