"""Scores that tell the rows which lack an answer from those which gave it.

A domain's mean is unbiased if the residuals of its missing rows have a weighted sum of zero. A
slope that changes with the domain or the weight spoils that only along the direction in which
missing and observed rows differ. So crossing them with one score does the work of crossing them
with every predictor. The same holds for the terms of a regression.
"""

import numpy as np
from scipy import stats

from svymi.arrays import Floats, Ints, Mask

# A score needs this much evidence, or it would only add noise.
SIGNIFICANCE = 0.01
# In SDs. An outlier times a large weight would decide the slope alone.
FARTHEST_SCORE = 3.0


def propensity_score(
    predictors: Floats, scored: Mask, observed: Ints, missing: Ints
) -> Floats | None:
    """The standardised part that the `scored` predictors have in a linear fit of being missing.

    None if they add nothing to the other predictors, by an F test.
    """
    tested, spare = np.count_nonzero(scored), len(observed) + len(missing) - len(scored)
    if not tested or spare < 1:
        return None
    asked = predictors[np.concatenate([observed, missing])]
    # The ridge of one row's worth keeps collinear predictors harmless.
    gram, moment = asked.T @ asked + np.eye(len(scored)), predictors[missing].sum(axis=0)
    slopes = np.linalg.solve(gram, moment)
    without = np.linalg.solve(gram[np.ix_(~scored, ~scored)], moment[~scored])
    gained, left = moment @ slopes - moment[~scored] @ without, len(missing) - moment @ slopes
    if gained / tested <= left / spare * stats.f.isf(SIGNIFICANCE, tested, spare):
        return None
    direction = slopes * scored
    among_asked = asked @ direction
    if not np.ptp(among_asked):
        return None
    score = (predictors @ direction - among_asked.mean()) / among_asked.std()
    return score.clip(-FARTHEST_SCORE, FARTHEST_SCORE)
