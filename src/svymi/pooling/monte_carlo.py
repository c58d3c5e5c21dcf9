"""How much a pooled result would change with another m imputations."""

import numpy as np
from scipy.special import chdtri

from svymi.arrays import Floats
from svymi.pooling.analyses import CompleteDataAnalyses


def estimate_error(analyses: CompleteDataAnalyses) -> Floats:
    """√(B/m)."""
    return np.sqrt(analyses.between / analyses.m)


def relative_se_error(analyses: CompleteDataAnalyses) -> Floats:
    """As a share of the SE, from var(T) = var(W) + 2((1 + 1/m)B)²/(m − 1) by the delta method."""
    fmi = analyses.fmi
    return np.sqrt((1 - fmi) ** 2 * analyses.within_noise + 2 * fmi**2 / max(analyses.m - 1, 1)) / 2


def fmi_interval(analyses: CompleteDataAnalyses) -> tuple[Floats, Floats]:
    """95% limits for the FMI. B/W is a scaled χ², on m − 1 df less what W's noise costs."""
    df = 1 / (1 / max(analyses.m - 1, 1) + analyses.within_noise / 2)
    fmi = analyses.fmi
    low, high = (fmi / (fmi + (1 - fmi) * chdtri(df, tail) / df) for tail in (0.025, 0.975))
    return low, high
