"""Gathering the solutions of all imputations: sizes, design effects, df and notes."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd

from svymi.analysis.solving import AT_A_LIMIT, Cell, Solved
from svymi.arrays import Floats, Mask
from svymi.design.contract import Domain

EMPTY = "the domain has no rows"
ONE_PSU = "the domain lies in one PSU, so it has no standard error"
NO_DF = "the domain has no stratum with two PSUs, so it has no interval"


class Tally:
    """Arrays of imputations × domains × terms, filled as the imputations are analysed."""

    def __init__(self, imputations: int, domains: int, terms: int) -> None:
        self.values, self.variances, self.simple = np.full((3, imputations, domains, terms), np.nan)
        self.sizes, self.imputed = np.zeros((2, imputations, domains))
        self.df = np.full(domains, np.inf)
        self.notes: defaultdict[tuple[int, int], Counter[str]] = defaultdict(Counter)
        self.only_covariance = np.zeros((terms, terms)) if domains == 1 else None

    def add(self, imputation: int, cells: Sequence[Cell], imputed: Mask) -> None:
        imputations, _, terms = self.values.shape
        for place, cell in enumerate(cells):
            at, notes = (imputation, place), dict.fromkeys(range(terms), EMPTY)
            self.df[place] = min(self.df[place], cell[0].df if cell else 0)
            if cell is not None:
                domain, solved = cell
                self.values[at], self.variances[at], self.simple[at] = (
                    solved.values,
                    usable_variances(*cell),
                    solved.simple_variance,
                )
                self.sizes[at], self.imputed[at] = (
                    len(domain.rows),
                    np.count_nonzero(imputed.take(domain.rows)),
                )
                notes = dict(solved.notes)
                if domain.in_one_psu or not domain.df:
                    answered = np.flatnonzero(~np.isnan(solved.values)).tolist()
                    notes |= dict.fromkeys(answered, ONE_PSU if domain.in_one_psu else NO_DF)
                if self.only_covariance is not None:
                    self.only_covariance += solved.covariance / imputations
            for term, note in notes.items():
                self.notes[place, term][note] += 1

    def facts(self, index: pd.Index, zero_is_no_error: bool) -> pd.DataFrame:
        imputations, _, terms = self.values.shape
        if zero_is_no_error:
            for place, term in np.argwhere((self.variances == 0).all(axis=0)):
                self.variances[:, place, term] = np.nan
                self.notes[place, term][AT_A_LIMIT] = imputations
        notes = np.full(self.values.shape[1:], "", dtype=object)
        for at, counts in self.notes.items():
            notes[at] = "; ".join(
                note
                if count == imputations
                else f"{note} (in {count} of {imputations} imputations)"
                for note, count in counts.items()
            )
        sizes = self.sizes.mean(axis=0)
        # A level absent from one imputation has no design effect there.
        deffs = (
            np.ma.masked_invalid(design_effects(self.variances, self.simple))
            .mean(axis=0)
            .filled(np.nan)
        )
        columns = {
            "n": np.repeat(sizes, terms),
            "p_missing": np.repeat(
                self.imputed.mean(axis=0) / np.where(sizes > 0, sizes, np.nan), terms
            ),
            "deff_com": np.where(np.isnan(self.variances).any(axis=0), np.nan, deffs).ravel(),
            "note": notes.ravel(),
        }
        return pd.DataFrame(columns, index=index)


def usable_variances(domain: Domain, solved: Solved) -> Floats:
    return np.where(np.isnan(solved.values) | domain.in_one_psu, np.nan, np.diag(solved.covariance))


def design_effects(variances: Floats, simple: Floats) -> Floats:
    return variances / np.where(simple > 0, simple, np.nan)
