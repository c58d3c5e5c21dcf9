"""From an analysis to its pooled estimates."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import cast

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Ints, Mask
from svymi.checks.design import subset_doubts
from svymi.data.completed import NO_ROWS
from svymi.design.contract import Domain
from svymi.design.replicate_totals import SteadyRows
from svymi.engine.analysis import Analysis
from svymi.engine.collect import Collector
from svymi.engine.loop import ImputationEstimates, distinct_imputations, each_imputation
from svymi.engine.progress import Progress, showing
from svymi.engine.sample import ImputedSample
from svymi.engine.solve import Solver, joint_covariance, solve
from svymi.engine.weights_used import require_use_of_weights
from svymi.errors import SvymiError
from svymi.estimators.contract import Traits
from svymi.pooling.analyses import CompleteDataAnalyses, Deferred
from svymi.pooling.variances import Pooled, RubinsRules

# Past this many numbers, the covariances between domains take a second pass, if they are asked for.
MOST_NUMBERS_KEPT = 5_000_000


@dataclass(frozen=True, eq=False)
class Estimates:
    """Pooled estimates, and what is known of how they were made.

    Attributes:
        facts: A row for each estimate, with its label, `n`, design effects and note.
        traits: The estimator's, with the title and the lines of the whole analysis.
        notes: Remarks on all the estimates.
    """

    pooled: Pooled
    facts: pd.DataFrame
    traits: Traits
    notes: tuple[str, ...] = ()

    @property
    def p_values(self) -> Floats:
        """For the hypothesis that each estimate is zero, or that each ratio is 1."""
        return self.traits.limits.p_values(self.pooled)

    def with_method(self, *lines: tuple[str, str]) -> "Estimates":
        return replace(self, traits=replace(self.traits, method=(*self.traits.method, *lines)))

    def with_note(self, where: Mask, note: str) -> "Estimates":
        joined = self.facts["note"].str.cat([note] * len(where), "; ").str.removeprefix("; ")
        return replace(self, facts=self.facts.assign(note=self.facts["note"].mask(where, joined)))


class Run:
    """Analyses each imputation once, also when the sample comes again with more of them."""

    def __init__(self, analysis: Analysis, solver: Solver = solve) -> None:
        self._solver, self._collector = solver, Collector(analysis)
        self._done = 0
        self._first_rows: list[Ints] = []
        self._observed: Collector | None = None
        # What `_covariance` needs of each imputation, unless that is too much to keep.
        self._kept: list[ImputationEstimates] | None = []
        self._numbers_kept = 0

    def estimates(self, sample: ImputedSample, progress: Progress | None = None) -> Estimates:
        """Analyse the imputations that are new, and pool them all."""
        collector = self._collector
        analysis = collector.analysis.on(sample)
        imputations = distinct_imputations(sample, analysis)
        with showing("Estimating", progress) as bar:
            self._analyse(sample, analysis, imputations[self._done :], bar)
        if not collector.terms:
            raise SvymiError("No row is left to analyse. Check where=.")

        observed_deffs, observed_df = self._of_observed_rows()
        facts = collector.facts(deff_obs=observed_deffs)
        shape = sample.data.m, len(facts)
        values = np.broadcast_to(collector.stacked("values").reshape(-1, len(facts)), shape)
        variances = np.broadcast_to(collector.variances().reshape(-1, len(facts)), shape)
        before = variances.mean(axis=0)
        values, variances = analysis.estimator.traits.limits.for_pooling(values, variances)
        # Where pooling takes place on another scale, the covariances follow the variances.
        growth = np.divide(variances.mean(axis=0), before, out=0 * before + 1, where=before > 0)
        kept = list(self._kept or ())

        def within() -> Floats:
            with showing("Covariances") as bar:
                each = kept or each_imputation(
                    sample, analysis, self._solver, imputations, progress=bar
                )
                total = self._covariance_sum(each)
            return total / len(imputations) * np.sqrt(np.outer(growth, growth))

        df = collector.df
        scattered = bool((observed_df >= df).all())
        analyses = CompleteDataAnalyses.of(
            values, variances, Deferred(within), np.repeat(df, len(collector.terms)), scattered
        )
        doubts = subset_doubts(sample.data.frame, sample.design)
        notes = tuple(f"{doubt.found} {doubt.remedy}" for doubt in doubts)
        return Estimates(
            RubinsRules(analyses), facts, _with_method_lines(sample, analysis, df), notes
        )

    def _analyse(
        self, sample: ImputedSample, analysis: Analysis, new: range, progress: Progress
    ) -> None:
        """The new imputations, and once, as a domain of the design, the rows with none imputed."""
        collector, data = self._collector, sample.data
        # A derived column such as y - y.mean() varies in rows where nothing was imputed.
        imputed = data.imputed_rows(analysis.domains.variables)
        imputed &= data.imputed_rows(map(data.variable, analysis.domains.sources))
        passes = len(new) + bool(imputed.any())
        own = progress.part(0, max(passes, 1), len(new))
        steady = SteadyRows(~imputed)
        for found in each_imputation(sample, analysis, self._solver, new, None, own, steady):
            if not self._done:
                require_use_of_weights(sample, analysis, found)
                self._first_rows = [each.domain.rows if each else NO_ROWS for each in found.domains]
            collector.add(found, imputed)
            self._keep(found)
            self._done += 1
        if not imputed.any():
            self._observed = collector
        elif self._observed is None and not np.isnan(collector.design_effects()).all():
            self._observed = Collector(analysis)
            own = progress.part(len(new), passes)
            observed = [rows[~imputed.take(rows)] for rows in self._first_rows]
            (found,) = each_imputation(sample, analysis, solve, range(1), observed, own, steady)
            self._observed.add(found, imputed)
        if self._observed is not None:
            # A result keeps its run, and must not keep a number for every row with it.
            self._first_rows = []
        steady.forget()
        progress.reach()

    def _of_observed_rows(self) -> tuple[Floats, Floats]:
        """Each estimate's design effect and each domain's df in the rows with nothing imputed."""
        complete, observed = self._collector, self._observed
        if observed is None:
            return complete.design_effects(), np.zeros(len(complete.df))
        deffs = observed.design_effects()
        if observed.terms != complete.terms:
            index = complete.analysis.domains.index
            by_label = pd.Series(deffs, index(observed.terms))
            deffs = by_label.reindex(index(complete.terms)).to_numpy()
        return deffs, observed.df

    def _keep(self, found: ImputationEstimates) -> None:
        if self._kept is None:
            return
        if len(found.domains) == 1 and (only := found.domains[0]) is not None:
            # A lone domain's covariance is all that is needed of it.
            lean = replace(only, deviations=None, domain=cast(Domain, None))
            found = replace(found, domains=[lean])
        for each in filter(None, found.domains):
            self._numbers_kept += each.covariance.size
            if each.deviations is not None:
                self._numbers_kept += each.deviations.size + len(each.domain.rows)
        self._kept.append(found)
        if self._numbers_kept > MOST_NUMBERS_KEPT:
            self._kept = None

    def _covariance_sum(self, imputations: Iterable[ImputationEstimates]) -> Floats:
        """The sum over the imputations of the covariance of all the estimates."""
        collector = self._collector
        terms = len(collector.terms)
        size = terms * len(collector.df)
        total = np.zeros((size, size))
        for found in imputations:
            places = [
                domain * terms + own
                for domain, own in enumerate(collector.positions(found))
                if own is not None
            ]
            if places:
                cells = np.concatenate(places)
                total[np.ix_(cells, cells)] += self._covariance(found)
        return total

    def _covariance(self, found: ImputationEstimates) -> Floats:
        filled = [each for each in found.domains if each is not None]
        if len(filled) > 1:
            if any(each.deviations is None for each in filled):
                raise self._no_covariances()
            return joint_covariance(found.sample, filled)
        covariance = filled[0].covariance
        defined = ~np.isnan(covariance.diagonal())
        if np.isnan(covariance[np.ix_(defined, defined)]).any():
            raise self._no_covariances()
        return np.nan_to_num(covariance)

    def _no_covariances(self) -> SvymiError:
        if self._solver is solve:
            return SvymiError(
                "Covariances between domains need the design's variance: let the function take "
                "weights."
            )
        return SvymiError(
            f"engine={self._solver.__name__!r} cannot do covariances between domains or levels, "
            "which contrasts need. Use the default engine."
        )


def _with_method_lines(sample: ImputedSample, analysis: Analysis, df: Floats) -> Traits:
    """The estimator's traits, with the rows, the design and the imputations in words."""
    domains, traits = analysis.domains, analysis.estimator.traits
    design = [sample.indexed.describe()]
    if sample.calibration:
        design.append(sample.calibration.describe())
    least, most = df.min(), df.max()
    design.append(f"df {least:g}" if least == most else f"df {least:g} to {most:g}")

    conditions = [sample.origin.where, domains.where.text if domains.where else None]
    scope = list(traits.scope)
    if any(conditions):
        scope.append(("Rows", " and ".join(dict.fromkeys(filter(None, conditions)))))

    weighted = bool(sample.design.weights)
    imputations = sample.origin.describe(sample.data.m, domains.sources, weighted)
    return replace(
        traits,
        title=traits.title + (f", by {', '.join(domains.by)}" if domains.by else ""),
        scope=tuple(scope),
        method=(*traits.method, ("Design", "; ".join(design)), *imputations),
    )
