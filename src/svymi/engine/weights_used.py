"""Refusing a statistic that ignores the weights, whose variance from the design would be wrong."""

import numpy as np

from svymi.data.rows import CompletedRows
from svymi.engine.analysis import Analysis
from svymi.engine.loop import ImputationEstimates
from svymi.engine.sample import ImputedSample
from svymi.engine.solve import Refits
from svymi.errors import SvymiError

MOST_TRIES = 10


def require_use_of_weights(
    sample: ImputedSample, analysis: Analysis, first: ImputationEstimates
) -> None:
    """The first imputation's estimates must move when the weights do and the rows stay the same.

    The calls that gave the variance have usually shown that. They cannot where the design only
    drops rows and scales the rest alike, as an unstratified jackknife does, since an unweighted
    mean moves then too. Only in that case is the estimator tried with other weights.
    """
    answered = [
        (estimator, found)
        for estimator, found in zip(analysis.by_domain, first.domains, strict=True)
        if found is not None and not np.isnan(found.values).all()
    ]
    if not answered or any(found.uses_weights for _, found in answered):
        return
    estimator, largest = max(answered, key=lambda pair: len(pair[1].domain.rows))
    rows = CompletedRows(sample.data, 0, largest.domain.rows, largest.domain.weights)
    refits = Refits(estimator, estimator.arrays(rows), largest.values, largest.terms)
    rng = np.random.default_rng(0)
    for _ in range(MOST_TRIES):
        # Even a median moves under factors as wild as these.
        refits(rows.weights * rng.lognormal(0, 3, len(rows.weights)))
        if refits.moved_by_weights:
            return
    raise SvymiError(
        "The function's result does not change with the weights, so the design cannot give its "
        "variance.",
        "Write it as function(frame, weights), as in lambda frame, weights: "
        "numpy.average(frame['y'], weights=weights).",
    )
