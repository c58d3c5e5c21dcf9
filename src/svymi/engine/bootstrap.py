"""Resampling PSUs and imputing each resample, for a variance that needs no agreement of models."""

from dataclasses import replace

import numpy as np

from svymi.arrays import Floats
from svymi.data.derived import derive_all
from svymi.design.resampling import require_resampling, resample
from svymi.engine.analysis import Analysis
from svymi.engine.collect import Collector
from svymi.engine.loop import each_imputation
from svymi.engine.run import Estimates
from svymi.engine.sample import ImputedSample
from svymi.engine.solve import values_only
from svymi.errors import SvymiError
from svymi.imputation.impute import impute_twice
from svymi.parallel import progress_bar, run_tasks
from svymi.pooling.variances import Bootstrap

RESAMPLES_A_TASK = 10
UNDEFINED = "no standard error: a resample has no estimate, or the bootstrap variance is negative"


def with_bootstrap_variance(
    sample: ImputedSample,
    analysis: Analysis,
    estimates: Estimates,
    resamples: int,
    n_jobs: int | None,
) -> Estimates:
    record = sample.record
    if not record.runs:
        return estimates
    seeds = np.random.SeedSequence(record.entropy, spawn_key=(1,)).spawn(resamples)
    batches = [
        seeds[start : start + RESAMPLES_A_TASK] for start in range(0, resamples, RESAMPLES_A_TASK)
    ]
    tasks = [(sample, analysis, batch) for batch in batches]
    seconds = resamples * (0.02 + 2e-6 * sample.data.frame.size)
    resampled = []
    with progress_bar("Bootstrap", resamples, "resample") as bar:
        for batch in run_tasks(_analyse_resamples, tasks, n_jobs, seconds):
            resampled += batch
            bar.update(len(batch))
    pooled = Bootstrap(estimates.pooled.analyses, np.array(resampled))
    lost = np.isnan(pooled.variance) & ~np.isnan(estimates.pooled.variance)
    line = (
        f"{resamples} Rao-Wu bootstrap resamples of PSUs, each imputed twice, in place of Rubin's "
        "rules"
    )
    estimates = replace(estimates, pooled=pooled)
    return estimates.with_note(lost, UNDEFINED).with_method(("Variance", line))


def _analyse_resamples(
    sample: ImputedSample, analysis: Analysis, seeds: list[np.random.SeedSequence]
) -> list[Floats]:
    """For each seed, the estimates from two imputations of one resample."""
    data, indexed, results = sample.data, require_resampling(sample.indexed), []
    frame = data.underived().frame
    for name in sample.record.specification.columns:
        # As Categoricals, labels have the same codes in every resample.
        if not (column := data.variable(name).column).is_numeric:
            frame[name] = column.as_series(column.values).array
    for rng in map(np.random.default_rng, seeds):
        drawn, collector = resample(indexed, rng), Collector(analysis)
        try:
            completed = impute_twice(
                frame.iloc[drawn.rows].reset_index(drop=True), drawn, sample.record, rng
            )
        except SvymiError:  # This resample has no rows, or no answers, to impute from.
            results.append(np.full((2, len(analysis.by_domain) * len(collector.terms)), np.nan))
            continue
        other = replace(sample, data=derive_all(completed, data.derivations), indexed=drawn)
        for found in each_imputation(other, analysis.on(other), values_only, range(2)):
            collector.add(found, other.data.counted)
        results.append(collector.stacked("values").reshape(2, -1))
    return results
