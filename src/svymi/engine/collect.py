"""Gathering the imputations' estimates, sizes, design effects and notes into one table."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints, Mask
from svymi.design.contract import Domain
from svymi.engine.analysis import Analysis
from svymi.engine.loop import ImputationEstimates
from svymi.engine.solve import DomainEstimates
from svymi.errors import SvymiError
from svymi.estimators.newton import notes_at
from svymi.pooling.intervals import IMPUTATION_LIMITS

EMPTY = "the domain has no rows"
ONE_PSU = "the domain lies in one PSU, so it has no standard error"
NO_DF = "the domain has no stratum with two PSUs, so it has no interval"
NO_SUCH_TERM = "not estimated in this domain: no row has that level, or it is the reference here"
# The column of a regression's facts that says which of its terms each estimate belongs to.
MODEL_TERM = "_model term"


class Collector:
    """Holds a table of domains × terms for each imputation and each quantity.

    A term gets its place when it is first seen, since a user's function names its own.
    """

    def __init__(self, analysis: Analysis) -> None:
        self.analysis, self.traits = analysis, analysis.estimator.traits
        self.places: dict[Hashable, int] = {}
        estimators = {id(each): each for each in (analysis.estimator, *analysis.by_domain)}
        self._known = {key: self._place(each.terms) for key, each in estimators.items()}
        self._tables: list[dict[str, Floats]] = []
        self._stacks: dict[str, Floats] = {}
        self._notes: defaultdict[tuple[int, int], Counter[str]] = defaultdict(Counter)
        self._limits: defaultdict[tuple[int, int], list[Any]] = defaultdict(list)
        # For each imputation, a row for each domain: its rows, its imputed rows and its df.
        self._sizes: list[Floats] = []
        self._last_sizes: dict[int, tuple[Domain, tuple[float, float, float]]] = {}

    @property
    def terms(self) -> list[Hashable]:
        return list(self.places)

    @property
    def df(self) -> Floats:
        """Each domain's least over the imputations."""
        df = np.array(self._sizes)[:, :, 2]
        least = np.fmin.reduce(df) if self._empty_has_value else df.min(axis=0)
        return np.where(np.isnan(least), 0, least)

    def positions(self, found: ImputationEstimates) -> list[Ints | None]:
        """The places of each domain's estimates among the terms."""
        positions: list[Ints | None] = []
        for estimator, each in zip(self.analysis.by_domain, found.domains, strict=True):
            if each is None:
                positions.append(None)
            elif each.terms is None:
                positions.append(self._known[id(estimator)])
            else:
                positions.append(self._place(each.terms))
        return positions

    def add(self, found: ImputationEstimates, imputed: Mask) -> None:
        """Take in one imputation. `imputed` marks the rows that count towards `p_missing`."""
        positions = self.positions(found)
        shape = len(found.domains), len(self.places)
        table: dict[str, Floats] = defaultdict(lambda: np.full(shape, np.nan))
        sizes = np.full((shape[0], 3), [0, 0, np.nan])
        for place, (each, terms) in enumerate(zip(found.domains, positions, strict=True)):
            if each is None or terms is None:
                table["values"][place] = self.traits.on_empty_domain
                table["variances"][place] = 0 if self._empty_has_value else np.nan
                continue
            if len(terms) != len(each.values):
                raise SvymiError(
                    f"The estimator has {len(terms)} terms, but gave {len(each.values)} values."
                )
            quantities = {
                "values": each.values,
                "variances": each.variances,
                "srs_variance": each.simple_variance,
                **each.facts,
            }
            for name, values in quantities.items():
                table[name][place, terms] = values
            sizes[place] = self._sizes_of(place, each.domain, imputed)
            for at, note in _notes_of(each).items():
                self._notes[place, terms[at]][note] += 1
            for term, limits in zip(terms, each.limits, strict=False):
                self._limits[place, term].append(limits)
        self._stacks.clear()
        self._tables.append(dict(table))
        self._sizes.append(sizes)

    def _sizes_of(self, place: int, domain: Domain, imputed: Mask) -> tuple[float, float, float]:
        """They are counted again only if the domain is another than in the last imputation."""
        if place not in self._last_sizes or self._last_sizes[place][0] is not domain:
            filled = int(np.count_nonzero(imputed.take(domain.rows)))
            self._last_sizes[place] = domain, (len(domain.rows), filled, domain.df)
        return self._last_sizes[place][1]

    def stacked(self, name: str) -> Floats:
        """One quantity, as imputations × domains × terms. Do not write to it: it is shared."""
        if name not in self._stacks:
            stack = np.full((len(self._tables), len(self._sizes[0]), len(self.places)), np.nan)
            for layer, table in zip(stack, self._tables, strict=True):
                if name in table:
                    layer[:, : table[name].shape[1]] = table[name]
            stack[:, self._empty.all(axis=0)] = np.nan
            self._stacks[name] = stack
        return self._stacks[name]

    def variances(self) -> Floats:
        return np.where(self._artificial_zeros, np.nan, self.stacked("variances"))

    def design_effects(self) -> Floats:
        """Their mean over the imputations. A level that is absent from one has none there."""
        variances, simple = self.variances(), self.stacked("srs_variance")
        deffs = variances / np.where(simple > 0, simple, np.nan)
        known = np.isfinite(deffs)
        counts = np.where(known.any(axis=0), known.sum(axis=0), np.nan)
        means = np.sum(deffs, axis=0, where=known) / counts
        return np.where(np.isnan(variances).any(axis=0), np.nan, means).ravel()

    def facts(self, **more: Floats) -> pd.DataFrame:
        """A row for each estimate, with all that is known of it but its value and variance."""
        rows, imputed, _ = np.mean(self._sizes, axis=0).T.repeat(len(self.places), axis=1)
        columns = {"n": rows, "p_missing": imputed / np.where(rows > 0, rows, np.nan)}
        named = dict.fromkeys(name for table in self._tables for name in table)
        for name in named:
            if name not in ("values", "variances", "srs_variance"):
                by_imputation = np.where(self._empty[..., None], 0, self.stacked(name))
                columns[name] = by_imputation.mean(axis=0).ravel()
        labels: dict[str, list[Any]] = {}
        if self._limits:
            cells = product(range(len(self._sizes[0])), range(len(self.places)))
            labels[IMPUTATION_LIMITS] = [self._limits[cell] for cell in cells]
        if self.traits.model_terms:
            each = (estimator.traits.model_terms for estimator in self.analysis.by_domain)
            labels[MODEL_TERM] = [terms.get(label) for terms in each for label in self.places]
        columns["deff_com"] = self.design_effects()
        return pd.DataFrame(
            {**columns, **labels, "note": self._all_notes(), **more},
            self.analysis.domains.index(self.terms),
        )

    def _all_notes(self) -> Any:
        count, values = len(self._tables), self.stacked("values")
        tallies = deepcopy(self._notes)
        for place, term in np.argwhere(self._artificial_zeros):
            tallies[place, term][self.traits.zero_variance_note] = count
        absences = self._empty.sum(axis=0)
        for place, term in np.argwhere(np.isnan(values).any(axis=0)):
            if absences[place]:
                tallies[place, term][EMPTY] = absences[place]
            elif not tallies[place, term]:
                tallies[place, term][NO_SUCH_TERM] = np.isnan(values[:, place, term]).sum()
        notes = np.full(values.shape[1:], "", dtype=object)
        for cell, tally in tallies.items():
            notes[cell] = "; ".join(
                note if times == count else f"{note} (in {times} of {count} imputations)"
                for note, times in tally.items()
            )
        return notes.ravel()

    @property
    def _empty(self) -> Mask:
        return np.array(self._sizes)[:, :, 0] == 0

    @property
    def _empty_has_value(self) -> bool:
        return not np.isnan(self.traits.on_empty_domain)

    @property
    def _artificial_zeros(self) -> Mask:
        flat = self.stacked("variances") <= 1e-9 * self.stacked("srs_variance")
        return np.asarray(flat.all(axis=0)) & bool(self.traits.zero_variance_note)

    def _place(self, terms: Sequence[Hashable]) -> Ints:
        places = [self.places.setdefault(term, len(self.places)) for term in terms]
        return np.array(places, dtype=int)


def _notes_of(found: DomainEstimates) -> Mapping[int, str]:
    """The estimator's notes, and the design's on a domain too small for an interval."""
    domain = found.domain
    if domain.df and not domain.in_one_psu:
        return found.notes
    note = ONE_PSU if domain.in_one_psu else NO_DF
    return {**found.notes, **notes_at(~np.isnan(found.values), note)}
