"""Telling from replicate weights themselves whether they are what the design says they are."""

from collections.abc import Mapping

import numpy as np

from svymi.arrays import Floats
from svymi.errors import SvymiError, listing

# How far the variance may be off, as a factor: for exact weights, and at most for adjusted ones.
LEAST_TOLERANCE, MOST_TOLERANCE = 1.1, 1.75


def require_weights(replicates: Mapping[str, Floats], weights: Floats, weight_name: str) -> None:
    """Each replicate must estimate about the same population as the full sample."""
    sampled = weights > 0
    growth = {name: values.sum() / weights.sum() for name, values in replicates.items()}
    usual = float(np.median(list(growth.values())))
    constant = [name for name, values in replicates.items() if not np.ptp(values[sampled])]
    odd = [name for name, factor in growth.items() if not usual / 20 <= factor <= 20 * usual]
    odd += [n for n in constant if n not in odd and not np.array_equal(replicates[n], weights)]
    if odd:
        raise SvymiError(
            f"replicates= takes in {listing(odd)}, which is constant or on another scale than the "
            "other replicate weights.",
            r"List the columns, or end the pattern with \d+ in place of .* to match only numbers.",
        )
    if not 0.4 < usual < 2.5:
        raise SvymiError(
            f"The replicate weights sum to {usual:.3g} times the weight {weight_name!r}.",
            "If they are factors, multiply each by the weight first.",
        )


def require_method(method: str, rho: float | None, multipliers: Floats, factors: Floats) -> None:
    """Under every method, Σᵣ multiplierᵣ (factorᵣ − 1)² is about 1 for a row.

    That sum is the variance that the replicates give to the row's own contribution to a total, over
    its square. A wrong method scales it, and every variance with it.
    """
    sums = np.square(factors - 1) @ multipliers
    # The rows of a PSU taken with certainty keep their weight in every replicate.
    varied = sums > 0.1 * sums.mean()
    if not varied.any():
        return
    scaling = sums[varied].mean()
    low, middle, high = np.quantile(sums[varied], [0.25, 0.5, 0.75])
    # Adjusting each replicate adds to the sums, and shows in how they differ between rows.
    tolerance = min(LEAST_TOLERANCE + 4 * (high - low) / middle, MOST_TOLERANCE)
    if method == "jkn":
        tolerance *= 1.5  # Its rscales may hold a finite population correction.
    else:
        tolerance *= 1 + 1 / len(multipliers)  # Few replicates are uneven by chance.
    if not 1 / tolerance <= scaling <= tolerance:
        declared = f"method={method!r}" + (f" with rho={rho:g}" if rho else "")
        raise SvymiError(
            f"These replicates look like {_likely_method(factors[varied])}. With {declared}, "
            f"standard errors would be about {np.sqrt(scaling):.2g} times what they should be.",
            "Check the survey's documentation; to keep your own constant, pass scale=.",
        )


def _likely_method(factors: Floats) -> str:
    count, distances = factors.shape[1], np.abs(factors - 1)
    low, middle, high = np.quantile(distances, [0.1, 0.5, 0.9])
    squares = np.square(distances).sum(axis=1).mean()
    if middle > 0.15 and high - low < 0.6 * middle:
        return "method='brr'" if middle > 0.93 else f"method='fay' with rho={1 - middle:.1f}"
    if abs(squares * (count - 1) / count - 1) < 0.1 and (factors < 0.1).any(axis=1).all():
        return "method='jk1'"
    if squares < 3:
        return f"a jackknife within strata (method='jkn' with rscales={1 / squares:.2g})"
    for method, expected in (("sdr", count / 4), ("bootstrap", count - 1)):
        if abs(squares / expected - 1) < 0.25:
            return f"method={method!r}"
    return f"method='other' with scale={1 / squares:.2g}"
