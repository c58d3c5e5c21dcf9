"""Running a request in every domain of every imputation, and gathering the result."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from svymi.adapters import samplics
from svymi.analysis.request import Request
from svymi.analysis.study import Outside, Study
from svymi.arrays import Floats, Ints, Mask
from svymi.design.contract import Domain, Sample, simple_random_variance
from svymi.errors import SvymiError, require_choice
from svymi.information.he import se_ratio
from svymi.pooling.analyses import Analyses, Deferred
from svymi.reporting.result import PooledResult, he_approximations
from svymi.reporting.summary import Account

ENGINES = ("default", "samplics")
EMPTY = "the domain has no rows"
ONE_PSU = "the domain lies in one PSU, so it has no standard error"
NO_DF = "the domain has no stratum with two PSUs, so it has no interval"
AT_A_LIMIT = (
    "no standard error: the quantile's interval reaches a top code, a heap or the end of the data"
)
NO_REPLICATE = "no standard error: the estimate is undefined when some PSU or replicate is left out"


@dataclass(frozen=True)
class Solved:
    """One domain of one imputation. `deviations` are the design's, for covariances between domains."""

    values: Floats
    covariance: Floats
    simple_variance: Floats
    deviations: Floats | None
    notes: Mapping[int, str]


Solver: TypeAlias = Callable[[Request, Sample, Domain, Sequence[Any]], Solved]


def solve(request: Request, sample: Sample, domain: Domain, arrays: Sequence[Any]) -> Solved:
    estimator = partial(request.estimator, *arrays)
    estimate = estimator(domain.weights)
    deviations, reason = domain.deviations(estimate, estimator), NO_REPLICATE
    covariance = domain.covariance(deviations)
    simple = np.full(len(covariance), np.nan)
    if estimate.influence is not None:
        simple = simple_random_variance(estimate.influence, domain.weights)
    if estimate.rescale is not None:
        errors, reason = np.sqrt(np.diag(covariance)), AT_A_LIMIT
        factors = estimate.rescale(errors, domain.df) / np.where(errors > 0, errors, 1)
        deviations, covariance, simple = (
            deviations * factors,
            covariance * np.outer(factors, factors),
            simple * factors**2,
        )
    undefined = dict.fromkeys(np.flatnonzero(np.isnan(np.diag(covariance))).tolist(), reason)
    return Solved(estimate.values, covariance, simple, deviations, {**undefined, **estimate.notes})


def solve_by_samplics(
    request: Request, sample: Sample, domain: Domain, arrays: Sequence[Any]
) -> Solved:
    """samplics gives no design effects and no warning of a degenerate fit, so those stay ours."""
    own = solve(request, sample, domain, arrays)
    if own.notes or domain.in_one_psu:
        return replace(own, deviations=None)
    values, covariance = samplics.estimate(
        sample, request.account.statistic, request.family, domain.rows, arrays
    )
    return Solved(values, covariance, own.simple_variance, None, {})


def solver_for(engine: str, study: Study, request: Request) -> Solver:
    require_choice("engine", engine, ENGINES)
    if engine == "default":
        return solve
    samplics.require_supported(study.first_sample, request.account.statistic, request.family)
    return solve_by_samplics


def run(study: Study, request: Request, solver: Solver = solve) -> PooledResult:
    runner, domains = _Runner(study, request, solver), request.domains
    imputed = study.data.imputed_rows(domains.variables)
    tally = _Tally(len(runner.imputations), len(domains.labels), len(request.terms))
    for imputation, _, cells in runner.each_imputation():
        tally.add(imputation, cells, imputed)
    facts = tally.facts(domains.index(request.terms), request.account.statistic == "quantile")
    facts["deff_obs"] = runner.observed_deff(imputed) if imputed.any() else facts["deff_com"]
    inflation = np.ones(len(facts))
    if isinstance(study.origin, Outside) and study.origin.singly:
        facts["se_naive"] = np.sqrt(tally.variances.ravel())
        inflation = se_ratio(np.where((he := he_approximations(facts)[1]) < 1, he, np.nan))
        inflation[facts["se_naive"].to_numpy() == 0] = 1
    estimates, variances = (
        np.broadcast_to(part.reshape(len(part), -1), (study.data.m, len(facts)))
        for part in (tally.values, tally.variances)
    )
    scale = np.where(np.isnan(variances).any(axis=0), np.nan, inflation)
    covariance = Deferred(
        lambda: runner.within_covariance(tally.only_covariance) * np.outer(scale, scale)
    )
    analyses = Analyses.of(
        estimates, variances * inflation**2, covariance, np.repeat(tally.df, len(request.terms))
    )
    return PooledResult(analyses, facts, _full_account(study, request, tally.df, solver))


Cell: TypeAlias = tuple[Domain, Solved] | None


class _Runner:
    def __init__(self, study: Study, request: Request, solver: Solver) -> None:
        self.study, self.request, self.solver = study, request, solver
        varies = study.weights_vary or study.data.varies(v.name for v in request.domains.variables)
        self.imputations = range(study.data.m if varies else 1)

    def each_imputation(self) -> Iterator[tuple[int, Sample, list[Cell]]]:
        domains, moving = self.request.domains, self.request.domains.vary or self.study.weights_vary
        for imputation in self.imputations:
            if moving or not imputation:
                sample = self.study.sample(imputation)
                layout = _Layout(sample, domains.partition(imputation, sample.weights))
            yield imputation, sample, self._solve(imputation, layout, self.solver)

    def observed_deff(self, imputed: Mask) -> Floats:
        """The design effects of the rows with nothing imputed, as a domain of the whole design."""
        sample, size = self.study.first_sample, len(self.request.terms)
        parts = self.request.domains.partition(0, sample.weights)
        deffs = np.full((len(parts), size), np.nan)
        if self.request.account.statistic != "apply":
            for deff, cell in zip(
                deffs,
                self._solve(0, _Layout(sample, [p[~imputed[p]] for p in parts]), solve),
                strict=True,
            ):
                if cell is not None:
                    deff[:] = _design_effects(_variances(*cell), cell[1].simple_variance)
        return deffs.ravel()

    def within_covariance(self, only_covariance: Floats | None) -> Floats:
        """W. Several domains take a second pass, so that the first need keep nothing large."""
        if self.solver is solve_by_samplics and (
            only_covariance is None or np.isnan(np.triu(only_covariance, 1)).any()
        ):
            raise samplics.refusal("covariances between domains or levels, which contrasts need")
        if only_covariance is not None:
            return only_covariance
        size = len(self.request.terms)
        within = np.zeros((size * len(self.request.domains.labels),) * 2)
        for _, sample, cells in self.each_imputation():
            filled = [cell for cell in cells if cell is not None]
            places = np.flatnonzero(np.repeat([cell is not None for cell in cells], size))
            if filled:
                within[np.ix_(places, places)] += _joint_covariance(sample, filled)
        return within / len(self.imputations)

    def _solve(self, imputation: int, layout: "_Layout", solver: Solver) -> list[Cell]:
        arrays = (
            self.request.arrays(self.study.data, imputation, layout.rows)
            if len(layout.rows)
            else ()
        )
        return [
            domain
            and (
                domain,
                solver(self.request, layout.sample, domain, [array[span] for array in arrays]),
            )
            for domain, span in zip(layout.domains, layout.spans, strict=True)
        ]


class _Layout:
    """The domains' rows end to end, so that one look-up of the data serves them all."""

    def __init__(self, sample: Sample, parts: Sequence[Ints]) -> None:
        self.sample, self.rows = sample, np.concatenate(parts)
        self.domains = [sample.domain(part) if len(part) else None for part in parts]
        ends = np.cumsum([len(part) for part in parts])
        self.spans = [slice(end - len(part), end) for part, end in zip(parts, ends, strict=True)]


class _Tally:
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
                    _variances(*cell),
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
            np.ma.masked_invalid(_design_effects(self.variances, self.simple))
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


def _variances(domain: Domain, solved: Solved) -> Floats:
    return np.where(np.isnan(solved.values) | domain.in_one_psu, np.nan, np.diag(solved.covariance))


def _design_effects(variances: Floats, simple: Floats) -> Floats:
    return variances / np.where(simple > 0, simple, np.nan)


def _joint_covariance(sample: Sample, cells: Sequence[tuple[Domain, Solved]]) -> Floats:
    deviations = [
        np.nan_to_num(solved.deviations) for _, solved in cells if solved.deviations is not None
    ]
    if len(deviations) < len(cells):
        raise SvymiError(
            "Covariances between domains need the design's variance: let the function take weights."
        )
    return sample.joint_covariance([domain for domain, _ in cells], deviations)


def _full_account(study: Study, request: Request, df: Floats, solver: Solver) -> Account:
    domains, account = request.domains, request.account
    title = account.title + (f", by {', '.join(domains.by)}" if domains.by else "")
    low, high = (f"{value:g}" for value in (df.min(), df.max()))
    design = f"{study.first_sample.describe()}{' by samplics' * (solver is solve_by_samplics)}; df "
    lines = [*account.lines, ("Design", design + (low if low == high else f"{low} to {high}"))]
    universe = None if isinstance(study.origin, Outside) else study.origin.specification.where
    conditions = dict.fromkeys(
        text for text in (universe, domains.where and domains.where.text) if text
    )
    lines += [("Rows", " and ".join(conditions))] if conditions else []
    notes = account.notes
    if study.looks_subsetted():
        notes += (
            "The frame's row numbers have gaps. If rows were dropped beforehand, whole PSUs may be gone "
            "and the SEs wrong: pass the whole file, and use where=.",
        )
    return replace(
        account, title=title, lines=(*lines, *study.describe(domains.sources)), notes=notes
    )
