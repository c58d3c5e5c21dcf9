"""What a GLM needs of statsmodels' families and links, with shortcuts for the usual ones."""

import numpy as np
from statsmodels.genmod import families

from svymi.arrays import Floats

CANONICAL_LINKS = {
    families.Gaussian: "identity",
    families.Binomial: "logit",
    families.Poisson: "log",
}


def link_name(family: families.Family) -> str:
    """By name, since statsmodels has each link under two, and its probit is a kind of logit."""
    return type(family.link).__name__.lower()


def is_canonical(family: families.Family) -> bool:
    """The variance function equals dμ/dη, so the log-likelihood is concave and simpler."""
    return CANONICAL_LINKS.get(type(family)) == link_name(family)


def possible_outcomes(family: families.Family) -> tuple[float, float]:
    """The least and greatest outcome that the family allows."""
    if isinstance(family, families.Binomial):
        return 0, 1
    if isinstance(family, families.Gamma | families.InverseGaussian):
        return np.finfo(float).tiny, np.inf
    if isinstance(family, families.Gaussian):
        return -np.inf, np.inf
    return 0, np.inf


def means_of(family: families.Family, predictor: Floats) -> Floats:
    """The mean μ at each value of the linear predictor η."""
    with np.errstate(over="ignore"):
        return family.link.inverse(predictor)


def slopes_of(family: families.Family, predictor: Floats, means: Floats) -> Floats:
    """dμ/dη. Most of a fit's time goes on exponentials, so the usual links reuse the means."""
    link = link_name(family)
    if link == "logit":
        return means * (1 - means)
    if link == "log":
        return means
    if link == "identity":
        return np.ones_like(means)
    return family.link.inverse_deriv(predictor)


def score_factors(
    family: families.Family, outcome: Floats, predictor: Floats, means: Floats
) -> Floats:
    """(y − μ) (dμ/dη) / V(μ), whose product with a row's predictors is its score.

    It is NaN where the family cannot have that mean.
    """
    if is_canonical(family):
        return outcome - means
    lowest, highest = possible_outcomes(family)
    factors = (outcome - means) * slopes_of(family, predictor, means) / family.variance(means)
    return np.where((means >= lowest) & (means <= highest), factors, np.nan)


def information_factors(family: families.Family, predictor: Floats, means: Floats) -> Floats:
    """(dμ/dη)² / V(μ), whose product with xxᵀ is a row's expected information."""
    slopes = slopes_of(family, predictor, means)
    return slopes if is_canonical(family) else slopes * slopes / family.variance(means)
