"""The estimates of several columns as one result. Each keeps its own rows and design effects."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints
from svymi.engine.loop import each_imputation
from svymi.engine.request import Fitted
from svymi.engine.run import Estimates
from svymi.engine.solve import solve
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
            low[places], high[places] = (
                limit[places] for limit in interval.limits(pooled, facts, alpha)
            )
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
    frames = [part.estimates.facts for part in parts]
    domains = len(parts[0].analysis.by_domain)
    order = np.argsort(
        np.concatenate([np.arange(len(frame)) * domains // len(frame) for frame in frames]),
        kind="stable",
    )
    facts = pd.concat(frames, keys=names, names=["variable"])
    facts = facts.reorder_levels(
        [*range(1, facts.index.nlevels - 1), 0, facts.index.nlevels - 1]
    ).iloc[order]
    if all(
        len(frame) == domains and frame.index.get_level_values(-1)[0] == name
        for frame, name in zip(frames, names, strict=True)
    ):
        facts = facts.droplevel(-2)
    each = [part.estimates.pooled.analyses for part in parts]
    estimates, within, noise, df = (
        np.hstack([getattr(analyses, name) for analyses in each])[..., order]
        for name in ("estimates", "within", "within_noise", "df_complete")
    )
    covariance = Deferred(
        lambda: _covariance(parts)[np.ix_(order, order)] * np.outer(0 * within + 1, 0 * within + 1)
    )
    analyses = CompleteDataAnalyses(
        estimates, within, noise, covariance, df, all(a.scattered for a in each)
    )
    pooled = parts[0].estimates.pooled.with_analyses(
        analyses, np.hstack([part.estimates.pooled.variance for part in parts])[order]
    )
    first, owners = (
        parts[0].estimates.traits,
        np.repeat(np.arange(len(parts)), [len(frame) for frame in frames])[order],
    )
    kinds = [part.estimates.traits.limits for part in parts]
    interval = JoinedIntervals(
        " or ".join(dict.fromkeys(kind.name for kind in kinds)),
        [(kind, np.flatnonzero(owners == k)) for k, kind in enumerate(kinds)],
    )
    lines = dict.fromkeys(line for part in parts for line in part.estimates.traits.method)
    traits = replace(
        first,
        title=first.title.replace(f" of {names[0]}", f" of {', '.join(names)}", 1),
        interval=interval,
        method=tuple(lines),
    )
    return Estimates(
        pooled,
        facts,
        traits,
        tuple(dict.fromkeys(note for part in parts for note in part.estimates.notes)),
    )


def _covariance(parts: Sequence[Fitted]) -> Floats:
    """W between all the parts' estimates, from a second pass over the imputations."""
    sample, total = (
        parts[0].sample,
        np.zeros((sum(len(part.estimates.facts) for part in parts),) * 2),
    )
    for found in zip(
        *(each_imputation(sample, part.analysis, solve, range(sample.data.m)) for part in parts),
        strict=True,
    ):
        cells = [
            (cell, len(part.analysis.estimator.terms))
            for part, each in zip(parts, found, strict=True)
            for cell in each.domains
        ]
        filled = np.flatnonzero(
            np.repeat([cell is not None for cell, _ in cells], [size for _, size in cells])
        )
        domains, deviations = zip(
            *((cell.domain, np.nan_to_num(cell.deviations)) for cell, _ in cells if cell),
            strict=True,
        )  # type: ignore[arg-type]
        total[np.ix_(filled, filled)] += found[0].sample.joint_covariance(domains, deviations)
    return total / sample.data.m
