"""Resampling PSUs and imputing each resample, for a variance that needs no agreement of models."""

from dataclasses import replace

import numpy as np
import pandas as pd

from svymi.analysis.question import Question
from svymi.analysis.study import Study
from svymi.arrays import Floats
from svymi.design.resampling import require_resampling, resample
from svymi.errors import SvymiError
from svymi.imputation.impute import complete
from svymi.imputation.plan import make_plan
from svymi.imputation.run import draw_pair
from svymi.parallel import choose_workers, progress_bar, run_tasks
from svymi.reporting.result import PooledResult

RESAMPLES_A_TASK = 10
UNDEFINED = "no standard error: a resample has no estimate, or the bootstrap variance is negative"


def with_bootstrap_variance(
    study: Study, question: Question, result: PooledResult, resamples: int, n_jobs: int | None
) -> PooledResult:
    record = study.imputation
    if not record.runs:
        return result
    seeds = np.random.SeedSequence(record.entropy, spawn_key=(1,)).spawn(resamples)
    batches = [
        seeds[start : start + RESAMPLES_A_TASK] for start in range(0, resamples, RESAMPLES_A_TASK)
    ]
    sweeps = resamples * (record.runs[0].burn_in + record.runs[0].thin)
    cost = record.plan(study.data.frame, study.first_sample).seconds_per_sweep
    workers = choose_workers(n_jobs, len(batches), sweeps * cost)
    estimates = []
    with progress_bar("Bootstrap", resamples, "resample") as bar:
        for batch in run_tasks(
            _analyse_resamples, ((study, question, b) for b in batches), workers
        ):
            estimates += batch
            bar.update(len(batch))
    analyses = replace(result.analyses, resampled=np.array(estimates))
    lost = np.isnan(analyses.variance) & ~np.isnan(result.analyses.variance)
    facts = result.facts.assign(note=np.where(lost, UNDEFINED, result.facts["note"]))
    line = (
        "Variance",
        f"{resamples} Rao-Wu bootstrap resamples of PSUs, each imputed twice, in place of Rubin's "
        "rules",
    )
    return PooledResult(
        analyses, facts, replace(result.account, lines=(*result.account.lines, line))
    )


def _analyse_resamples(
    study: Study, question: Question, seeds: list[np.random.SeedSequence]
) -> list[Floats]:
    record, sample = study.imputation, require_resampling(study.first_sample)
    # patsy's codings cannot be pickled, so each task builds the request again.
    request = question.request(study)
    frame, results = _with_fixed_levels(study), []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        drawn = resample(sample, rng)
        rows = frame.iloc[drawn.rows].reset_index(drop=True)
        estimates = np.full((2, len(request.domains.labels), len(request.terms)), np.nan)
        results.append(estimates.reshape(2, -1))
        try:
            plan = make_plan(rows, drawn, record.specification, resampled=True)
        except SvymiError:  # This resample has no rows, or no answers, to impute from.
            continue
        data = complete(rows, plan, draw_pair(plan, record.runs[0], rng), 2)
        domains = replace(request.domains, data=data)
        for imputation in range(2):
            for place, members in enumerate(domains.partition(imputation, drawn.weights)):
                if len(members):
                    arrays = request.arrays(data, imputation, members)
                    estimates[imputation, place] = request.estimator(
                        *arrays, drawn.weights[members]
                    ).values
                elif request.account.statistic == "total":
                    estimates[imputation, place] = 0
    return results


def _with_fixed_levels(study: Study) -> pd.DataFrame:
    """The frame with text as Categoricals, so that every resample has the same codes."""
    frame = study.data.frame.copy()
    for name in study.imputation.specification.columns:
        column = study.data.variable(name).column
        if not column.is_numeric:
            frame[name] = column.as_series(column.values).array
    return frame
