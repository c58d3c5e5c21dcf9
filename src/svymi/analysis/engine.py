"""Running a request in every domain of every imputation."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from svymi.adapters import samplics
from svymi.analysis.request import Request
from svymi.analysis.solving import Cell, Solved, Solver, solve, solve_by_samplics
from svymi.analysis.study import Outside, Study
from svymi.analysis.tally import Tally, design_effects, usable_variances
from svymi.arrays import Floats, Ints, Mask
from svymi.design.contract import Domain, Sample
from svymi.errors import SvymiError
from svymi.information.he import se_ratio
from svymi.pooling.analyses import Analyses, Deferred
from svymi.reporting.result import PooledResult, he_approximations
from svymi.reporting.summary import Account

# These treat each column alike, so several imputations can stand side by side in one call.
COLUMNWISE = ("mean", "total", "proportion")
COLUMNS_AT_ONCE, CELLS_AT_ONCE = 64, 4_000_000


def run(study: Study, request: Request, solver: Solver = solve) -> PooledResult:
    runner, domains = _Runner(study, request, solver), request.domains
    imputed = study.data.imputed_rows(domains.variables)
    tally = Tally(len(runner.imputations), len(domains.labels), len(request.terms))
    for imputation, _, cells in runner.each_imputation():
        tally.add(imputation, cells, imputed)
    facts = tally.facts(domains.index(request.terms), request.account.statistic == "quantile")
    facts["deff_obs"], observed_df = (
        runner.observed_rows(imputed) if imputed.any() else (facts["deff_com"], tally.df)
    )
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
    analyses = replace(analyses, scattered=bool((observed_df >= tally.df).all()))
    return PooledResult(analyses, facts, _full_account(study, request, tally.df, solver))


class _Runner:
    def __init__(self, study: Study, request: Request, solver: Solver) -> None:
        self.study, self.request, self.solver = study, request, solver
        varies = study.weights_vary or study.data.varies(v.name for v in request.domains.variables)
        self.imputations = range(study.data.m if varies else 1)

    def each_imputation(self) -> Iterator[tuple[int, Sample, list[Cell]]]:
        domains, size = self.request.domains, len(self.request.terms)
        moving, step = domains.vary or self.study.weights_vary, 1
        if not moving and self.solver is solve and self.request.account.statistic in COLUMNWISE:
            step = max(min(COLUMNS_AT_ONCE, CELLS_AT_ONCE // len(self.study.data.frame)) // size, 1)
        for start in self.imputations[::step]:
            if moving or not start:
                sample = self.study.sample(start)
                layout = _Layout(sample, domains.partition(start, sample.weights))
            batch = self.imputations[start : start + step]
            cells = self._solve(batch, layout, self.solver)
            for place, imputation in enumerate(batch):
                yield (
                    imputation,
                    sample,
                    [c and (c[0], c[1].part(place * size, size)) for c in cells],
                )

    def observed_rows(self, imputed: Mask) -> tuple[Floats, Floats]:
        """Design effects and df of the rows with nothing imputed, as a domain of the design."""
        sample, size = self.study.first_sample, len(self.request.terms)
        parts = self.request.domains.partition(0, sample.weights)
        deffs, df = np.full((len(parts), size), np.nan), np.zeros(len(parts))
        if self.request.account.statistic != "apply":
            observed = _Layout(sample, [rows[~imputed[rows]] for rows in parts])
            for place, cell in enumerate(self._solve([0], observed, solve)):
                if cell is not None:
                    deffs[place] = design_effects(usable_variances(*cell), cell[1].simple_variance)
                    df[place] = cell[0].df
        return deffs.ravel(), df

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

    def _solve(self, batch: Sequence[int], layout: "_Layout", solver: Solver) -> list[Cell]:
        if not len(layout.rows):
            return [None] * len(layout.domains)
        each = [self.request.arrays(self.study.data, i, layout.rows) for i in batch]
        arrays = each[0] if len(each) == 1 else (np.vstack([values.T for (values,) in each]).T,)
        return [
            (domain, solver(self.request, layout.sample, domain, [a[span] for a in arrays]))
            if domain
            else None
            for domain, span in zip(layout.domains, layout.spans, strict=True)
        ]


class _Layout:
    """The domains' rows end to end, so that one look-up of the data serves them all."""

    def __init__(self, sample: Sample, parts: Sequence[Ints]) -> None:
        self.sample, self.rows = sample, np.concatenate(parts)
        self.domains = [sample.domain(part) if len(part) else None for part in parts]
        ends = np.cumsum([len(part) for part in parts])
        self.spans = [slice(end - len(part), end) for part, end in zip(parts, ends, strict=True)]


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
            "The frame's row numbers have gaps. If rows were dropped beforehand, whole PSUs may "
            "be gone and the SEs wrong: pass the whole file, and use where=.",
        )
    return replace(
        account, title=title, lines=(*lines, *study.describe(domains.sources)), notes=notes
    )
