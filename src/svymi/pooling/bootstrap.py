"""The variance from resampling first and imputing second (von Hippel and Bartlett 2021)."""

import numpy as np

from svymi.arrays import Floats


def mean_squares(resampled: Floats) -> tuple[Floats, Floats]:
    """The k × k mean squares between and within resamples, from resamples × imputations × k."""
    resamples, imputations, size = resampled.shape
    means = resampled.mean(axis=1)
    among = means - means.mean(axis=0)
    inside = (resampled - means[:, None]).reshape(-1, size)
    return (
        imputations * among.T @ among / (resamples - 1),
        inside.T @ inside / (resamples * (imputations - 1)),
    )


def sampling_covariance(resampled: Floats) -> tuple[Floats, Floats]:
    """The covariance at infinite m, (MSB − MSW)/imputations, and Satterthwaite's df.

    A variance that comes out negative, as it can when nearly all information is missing, is NaN.
    """
    resamples, imputations, _ = resampled.shape
    among, inside = mean_squares(resampled)
    difference = np.diag(among - inside)
    noise = np.diag(among) ** 2 / (resamples - 1) + np.diag(inside) ** 2 / (
        resamples * (imputations - 1)
    )
    df = np.divide(difference**2, noise, out=np.full(len(noise), np.inf), where=noise > 0)
    usable = np.where(difference < 0, np.nan, 1)
    return (among - inside) / imputations * np.outer(usable, usable), df
