"""From an analysis to its pooled estimates."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from svymi.arrays import Floats, Mask
from svymi.checks.design import subset_doubts
from svymi.engine.analysis import Analysis
from svymi.engine.collect import Collector
from svymi.engine.loop import ImputationEstimates, distinct_imputations, each_imputation
from svymi.engine.sample import ImputedSample
from svymi.engine.solve import Solver, solve
from svymi.errors import SvymiError
from svymi.estimators.contract import Traits
from svymi.parallel import progress_bar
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
        self._kept: list[ImputationEstimates] | None = []
        self._numbers_kept = self._done = 0
        self._observed: tuple[Floats, Floats] | None = None

    def estimates(self, sample: ImputedSample) -> Estimates:
        collector, analysis = self._collector, self._collector.analysis.on(sample)
        imputed = sample.data.imputed_rows(analysis.domains.variables)
        imputations = distinct_imputations(sample, analysis)
        with progress_bar("Estimating", len(imputations) - self._done, "imputation") as bar:
            for found in each_imputation(sample, analysis, self._solver, imputations[self._done :]):
                collector.add(found, imputed)
                self._keep(found)
                bar.update()
        self._done = len(imputations)
        if not collector.terms:
            raise SvymiError("No row is left to analyse. Check where=.")
        facts = collector.facts()
        facts["deff_obs"], observed_df = self._observed_rows(sample, analysis, imputed)
        values, variances = (
            np.broadcast_to(part.reshape(len(part), -1), (sample.data.m, len(facts)))
            for part in (collector.stacked("values"), collector.variances())
        )
        own, kept = variances.mean(axis=0), self._kept and [*self._kept]
        values, variances = analysis.estimator.traits.limits.for_pooling(values, variances)
        factors = np.sqrt(np.divide(variances.mean(axis=0), own, out=0 * own + 1, where=own > 0))

        def within() -> Floats:
            each = kept or each_imputation(sample, analysis, self._solver, imputations)
            return self._covariance_sum(each) / len(imputations) * np.outer(factors, factors)

        df = np.repeat(collector.df, len(collector.terms))
        scattered = bool((observed_df >= collector.df).all())
        analyses = CompleteDataAnalyses.of(values, variances, Deferred(within), df, scattered)
        notes = tuple(
            f"{d.found} {d.remedy}" for d in subset_doubts(sample.data.frame, sample.design)
        )
        return Estimates(
            RubinsRules(analyses), facts, _described(sample, analysis, collector.df), notes
        )

    def _keep(self, found: ImputationEstimates) -> None:
        if len(found.domains) == 1:
            # One domain's covariance is all that is needed of it.
            only = found.domains[0] and replace(found.domains[0], deviations=None, domain=None)  # type: ignore[arg-type]
            found = replace(found, domains=[only])
        for each in filter(None, found.domains):
            parts = each.covariance, each.deviations, each.domain and each.domain.rows
            self._numbers_kept += sum(np.size(part) for part in parts if part is not None)
        self._kept = (
            None
            if self._kept is None or self._numbers_kept > MOST_NUMBERS_KEPT
            else [*self._kept, found]
        )

    def _observed_rows(
        self, sample: ImputedSample, analysis: Analysis, imputed: Mask
    ) -> tuple[Floats, Floats]:
        """Design effects and df of the rows with nothing imputed, as a domain of the design."""
        complete = self._collector
        if not imputed.any() or np.isnan(complete.design_effects()).all():
            return complete.design_effects(), complete.df * (not imputed.any())
        if self._observed is None:
            observed = Collector(analysis)
            observed.add(
                next(each_imputation(sample, analysis, solve, range(1), ~imputed)), imputed
            )
            deffs = pd.Series(observed.design_effects(), analysis.domains.index(observed.terms))
            if observed.terms != complete.terms:
                deffs = deffs.reindex(analysis.domains.index(complete.terms))
            self._observed = deffs.to_numpy(), observed.df
        return self._observed

    def _covariance_sum(self, imputations: Iterable[ImputationEstimates]) -> Floats:
        collector = self._collector
        size = len(collector.terms)
        total = np.zeros((size * len(collector.df),) * 2)
        for found in imputations:
            filled = [each for each in found.domains if each is not None]
            positions = enumerate(collector.positions(found))
            places = [domain * size + terms for domain, terms in positions if terms is not None]
            if len(filled) == 1:
                covariance = filled[0].covariance
                undefined = np.isnan(covariance.diagonal())
                if np.isnan(covariance[np.ix_(~undefined, ~undefined)]).any():
                    raise self._no_covariances()
                total[np.ix_(*places * 2)] += np.nan_to_num(covariance)
            elif filled:
                deviations = [
                    np.nan_to_num(each.deviations) for each in filled if each.deviations is not None
                ]
                if len(deviations) < len(filled):
                    raise self._no_covariances()
                joint = found.sample.joint_covariance([each.domain for each in filled], deviations)
                total[np.ix_(*[np.concatenate(places)] * 2)] += joint
        return total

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


def _described(sample: ImputedSample, analysis: Analysis, df: Floats) -> Traits:
    domains, traits = analysis.domains, analysis.estimator.traits
    low, high = (f"{value:g}" for value in (df.min(), df.max()))
    calibrated = [sample.calibration.describe()] if sample.calibration else []
    design = "; ".join(
        [sample.indexed.describe(), *calibrated, f"df {low if low == high else f'{low} to {high}'}"]
    )
    conditions = dict.fromkeys(
        filter(None, (sample.origin.where, domains.where and domains.where.text))
    )
    imputations = sample.origin.describe(
        sample.data.m, domains.sources, bool(sample.design.weights)
    )
    return replace(
        traits,
        title=traits.title + (f", by {', '.join(domains.by)}" if domains.by else ""),
        scope=(*traits.scope, *[("Rows", " and ".join(conditions))] * bool(conditions)),
        method=(*traits.method, ("Design", design), *imputations),
    )
