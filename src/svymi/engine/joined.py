"""The estimates of several columns as one result. Each keeps its own rows and design effects."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints
from svymi.engine.loop import each_imputation
from svymi.engine.progress import showing
from svymi.engine.request import Fitted
from svymi.engine.run import Estimates
from svymi.engine.solve import joint_covariance, solve
from svymi.estimators.contract import Traits
from svymi.pooling.analyses import CompleteDataAnalyses, Deferred
from svymi.pooling.intervals import Interval, Pair
from svymi.pooling.reliability import Verdicts
from svymi.pooling.variances import Pooled


@dataclass(frozen=True, eq=False)
class JoinedIntervals(Interval):
    """Each part's own kind of interval, since a count's is not a total's."""

    name: str = field()
    parts: Sequence[tuple[Interval, Ints]]

    def limits(self, pooled: Pooled, facts: pd.DataFrame, alpha: float) -> Pair:
        low, high = np.empty((2, len(facts)))
        for interval, places in self.parts:
            own_low, own_high = interval.limits(pooled, facts, alpha)
            low[places], high[places] = own_low[places], own_high[places]
        return low, high

    def reliability(self, pooled: Pooled, facts: pd.DataFrame) -> Verdicts | None:
        found = np.full((2, len(facts)), [["show"], [""]], dtype=object)
        judged = [
            (verdicts, places)
            for interval, places in self.parts
            if (verdicts := interval.reliability(pooled, facts))
        ]
        for verdicts, places in judged:
            found[:, places] = np.array(verdicts)[:, places]
        return (found[0].tolist(), found[1].tolist()) if judged else None


def joined(parts: Sequence[Fitted]) -> Estimates:
    """Domain by domain. If some column has levels, the index gains a level named "variable"."""
    names = [part.analysis.estimator.columns[0] for part in parts]
    sizes = [len(part.estimates.facts) for part in parts]
    domains = len(parts[0].analysis.by_domain)
    domain_of = np.concatenate([np.arange(size) * domains // size for size in sizes])
    order = np.argsort(domain_of, kind="stable")
    owners = np.repeat(np.arange(len(parts)), sizes)[order]

    facts = pd.concat([part.estimates.facts for part in parts], keys=names, names=["variable"])
    last = facts.index.nlevels - 1
    facts = facts.reorder_levels([*range(1, last), 0, last]).iloc[order]
    if all(list(p.analysis.estimator.terms) == [n] for p, n in zip(parts, names, strict=True)):
        facts = facts.droplevel(-2)

    notes = dict.fromkeys(note for part in parts for note in part.estimates.notes)
    return Estimates(_pooled(parts, order), facts, _traits(parts, names, owners), tuple(notes))


def _pooled(parts: Sequence[Fitted], order: Ints) -> Pooled:
    each = [part.estimates.pooled.analyses for part in parts]
    estimates, within, noise, df = (
        np.hstack([getattr(analyses, name) for analyses in each])[..., order]
        for name in ("estimates", "within", "within_noise", "df_complete")
    )

    def covariance() -> Floats:
        undefined = np.isnan(np.add.outer(within, within))
        return np.where(undefined, np.nan, _covariance(parts)[np.ix_(order, order)])

    scattered = all(analyses.scattered for analyses in each)
    analyses = CompleteDataAnalyses(estimates, within, noise, Deferred(covariance), df, scattered)
    variance = np.hstack([part.estimates.pooled.variance for part in parts])[order]
    return parts[0].estimates.pooled.with_analyses(analyses, variance)


def _traits(parts: Sequence[Fitted], names: Sequence[str], owners: Ints) -> Traits:
    """`owners` has the part that each estimate comes from."""
    each = [part.estimates.traits for part in parts]
    interval = JoinedIntervals(
        " or ".join(dict.fromkeys(traits.limits.name for traits in each)),
        [(traits.limits, np.flatnonzero(owners == k)) for k, traits in enumerate(each)],
    )
    title = each[0].title.replace(f" of {names[0]}", f" of {', '.join(names)}", 1)
    lines = dict.fromkeys(line for traits in each for line in traits.method)
    return replace(each[0], title=title, interval=interval, method=tuple(lines))


def _covariance(parts: Sequence[Fitted]) -> Floats:
    """W between all the parts' estimates, from a second pass over the imputations."""
    sample = parts[0].sample
    imputations = range(sample.data.m)
    # The number of estimates in each domain of each part.
    widths = [len(p.analysis.estimator.terms) for p in parts for _ in p.analysis.by_domain]
    total = np.zeros((sum(widths), sum(widths)))
    passes = [each_imputation(sample, part.analysis, solve, imputations) for part in parts]
    with showing("Covariances") as progress:
        for done, found in enumerate(zip(*passes, strict=True), 1):
            cells = [cell for each in found for cell in each.domains]
            places = np.flatnonzero(np.repeat([cell is not None for cell in cells], widths))
            filled = [cell for cell in cells if cell is not None]
            total[np.ix_(places, places)] += joint_covariance(found[0].sample, filled)
            progress.reach(done / len(imputations))
    return total / len(imputations)
