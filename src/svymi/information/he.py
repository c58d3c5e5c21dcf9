"""He et al. (2016): the fraction of missing information in a clustered sample."""

from typing import Any

import numpy as np

from svymi.arrays import Floats
from svymi.errors import SvymiError, require_choice


def he_fmi(p_missing: Any, deff: Any, basis: str = "observed", cluster_size: Any = None) -> Any:
    """The fraction of missing information that a missing rate P and a design effect imply.

    He et al. (2016), Journal of Official Statistics 32(1), derive for the mean of equal clusters

    - (3) P / deff_obs, and
    - (4) P / ((1 − P) deff_com + P).

    Both are limits for large clusters. With n rows a cluster and r = n(1 − P) of them observed, the
    exact value is P (r − deff_obs) / ((r − 1) deff_obs), or P (n − deff_com) / (n − r + (r − 1)
    deff_com). Results are kept between 0 and 1.

    Args:
        p_missing: The unweighted share of rows that are missing. Arrays broadcast.
        deff: The design effect.
        basis: Whether `deff` is that of the `"observed"` rows or of the `"completed"` data.
        cluster_size: n, for the exact expression.

    Returns:
        The fraction of missing information, as a number or an array.

    Raises:
        SvymiError: If `p_missing` is not a share, `deff` is negative, or a cluster would have at
            most one observed row.

    Examples:
        >>> float(he_fmi(0.3, 2.0))
        0.15
        >>> round(float(he_fmi(0.3, 1 + 49 * 0.05, "completed", cluster_size=50)), 3)
        0.106
    """
    require_choice("basis", basis, ("observed", "completed"))
    p, deff = np.multiply(p_missing, 1.0), np.multiply(deff, 1.0)
    if np.any((p < 0) | (p > 1)) or np.any(deff < 0):
        raise SvymiError(
            "p_missing is a share from 0 to 1, not a percentage, and deff is not negative."
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        if cluster_size is None:
            fmi = p / deff if basis == "observed" else p / ((1 - p) * deff + p)
        else:
            n = np.multiply(cluster_size, 1.0)
            r = n * (1 - p)
            if np.any(r <= 1):
                raise SvymiError("The exact expression needs more than one observed row a cluster.")
            fmi = (
                p * (r - deff) / ((r - 1) * deff)
                if basis == "observed"
                else p * (n - deff) / (n - r + (r - 1) * deff)
            )
    return np.minimum(np.maximum(fmi, 0), 1)


def se_ratio(fmi: Any) -> Any:
    """The SE under multiple imputation over the SE under single imputation: 1/√(1 − FMI)."""
    with np.errstate(divide="ignore"):
        return 1 / np.sqrt(1 - fmi)


def he_approximations(
    p_missing: Floats, deff_obs: Floats, deff_com: Floats
) -> tuple[Floats, Floats]:
    """(3) and (4), which are 0 where nothing is missing whatever the design effect."""
    return (
        np.where(p_missing == 0, 0, he_fmi(p_missing, deff_obs, "observed")),
        np.where(p_missing == 0, 0, he_fmi(p_missing, deff_com, "completed")),
    )
