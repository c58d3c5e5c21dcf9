"""The test of independence between two categorical columns."""

import numpy as np

from svymi.analysis.agreement import checked
from svymi.analysis.domains import Domains
from svymi.analysis.engine import run
from svymi.analysis.outcomes import MAX_LEVELS, occurring
from svymi.analysis.request import Request
from svymi.analysis.study import Study
from svymi.arrays import Floats, Ints
from svymi.data.completed import CompletedData
from svymi.errors import SvymiError
from svymi.estimation.descriptive import indicators, mean
from svymi.pooling.association import rao_scott
from svymi.pooling.joint import FTest
from svymi.pooling.rubin import between_covariance
from svymi.reporting.summary import Account


def association(study: Study, a: str, b: str, where: str | None) -> FTest:
    domains = Domains.of(study.data, [a, b], None, where)
    levels = [occurring(study, domains, name) for name in (a, b)]
    shape = len(levels[0]), len(levels[1])
    if min(shape) < 2 or shape[0] * shape[1] > MAX_LEVELS or a == b:
        raise SvymiError(
            f"{a!r} by {b!r} is a {shape[0]} × {shape[1]} table here. The test needs two different "
            f"columns with two or more levels each, and at most {MAX_LEVELS} cells."
        )
    cells = np.arange(shape[0] * shape[1], dtype=float)

    def arrays(data: CompletedData, imputation: int, rows: Ints) -> tuple[Floats]:
        row, column = (
            np.searchsorted(found, data.variable(name).values(imputation).take(rows))
            for name, found in zip((a, b), levels, strict=True)
        )
        return (indicators((row * shape[1] + column).astype(float), cells),)

    request = Request(
        Account("proportion", "Cell proportions"), domains, cells.tolist(), arrays, mean
    )
    pooled = run(study, checked(study, request)).analyses
    if np.isnan(pooled.variance).any() or not pooled.df_complete[0]:
        raise SvymiError(f"The rows for {a!r} by {b!r} lie in too few PSUs for a test.")
    within, between = pooled.within_covariance.matrix, between_covariance(pooled.estimates)
    return rao_scott(
        pooled.estimate.reshape(shape),
        within,
        between,
        pooled.m,
        float(pooled.df_complete[0]),
        pooled.scattered,
    )
