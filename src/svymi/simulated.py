"""A small simulated health survey, for examples and for trying things out."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.special import expit

from svymi.api.imputing import impute
from svymi.design.taylor import Design
from svymi.survey.imputed import ImputedSurvey

DESIGN = Design(strata="stratum", psu="psu", weights="weight")
"""The design of `people()`."""


def people() -> pd.DataFrame:
    """1,200 simulated adults, in 12 strata of 3 PSUs.

    Returns:
        A frame with the design's `stratum`, `psu` and `weight`; `age`, `sex` and the number of
        `visits` to a doctor; `months` of follow-up and whether the person was `dead` by then; and,
        with values missing at random, `bmi`, `education` and `diabetes`.

    Examples:
        >>> import svymi
        >>> svymi.simulated.people().shape
        (1200, 11)
    """
    rng, size = np.random.default_rng(0), 1200
    unit = np.arange(size) * 36 // size
    shared, age, male = (
        rng.normal(size=36)[unit],
        rng.integers(20, 81, size),
        rng.random(size) < 0.48,
    )
    schooling = np.digitize(rng.normal(size=size) + 0.3 * shared - (age - 50) / 50, [-0.7, 0.5])
    bmi = np.exp(
        rng.normal(3.36 - ((age - 55) / 100) ** 2 - 0.03 * schooling + 0.03 * shared, 0.17)
    ).round(1)
    diabetes = rng.random(size) < expit(
        -2 + (bmi - 27) / 8 + (age - 50) / 25 - 0.2 * (schooling - 1)
    )
    lifetime = rng.exponential(700 * np.exp(-(age - 50) / 18 - 0.4 * male - (bmi - 27) / 25))
    followed = rng.uniform(100, 180, size)
    frame = pd.DataFrame(
        {
            "stratum": unit // 3 + 1,
            "psu": unit % 3 + 1,
            "weight": (rng.uniform(800, 3600, size) * np.where(age >= 65, 0.6, 1)).round(),
            "age": age,
            "sex": np.where(male, "male", "female"),
            "education": pd.Categorical.from_codes(
                schooling, ["primary", "secondary", "college"], ordered=True
            ),
            "bmi": bmi,
            "diabetes": np.where(diabetes, "Yes", "No"),
            "visits": rng.poisson(rng.gamma(2, np.exp((age - 30) / 60 + 0.5 * diabetes))),
            "months": np.ceil(np.minimum(lifetime, followed)).astype(int),
            "dead": (lifetime < followed).astype(int),
        }
    )
    rates = {"bmi": expit(-1.4 + (age - 50) / 40), "education": 0.06, "diabetes": 0.08}
    return frame.assign(
        **{name: frame[name].mask(rng.random(size) < rate) for name, rate in rates.items()}
    )


@cache
def survey() -> ImputedSurvey:
    """`people()` with 10 imputations.

    Returns:
        The imputed survey.

    Examples:
        >>> import svymi
        >>> svymi.simulated.survey()
        <ImputedSurvey: 1,200 of 1,200 rows, m = 10, imputed: education, diabetes, bmi>
    """
    return impute(people(), DESIGN, domains="sex", m=10, seed=1)
