"""Timed jobs of estimation alone, on simulated data. They are used as those of workloads.py are.

    python benchmarks/estimation_workloads.py JOB [ARGUMENT ...]

prints one job's seconds.
"""

import sys
import time

import numpy as np
import pandas as pd
from workloads import DESIGN, FAY, PREDICTORS, fay_weights, imputations

from svymi import ImputedSurvey

MODEL = "event ~ " + " + ".join(PREDICTORS)


def replicated_survey(rows, m, domains=10):
    """Imputations of a sample of 80 pairs of PSUs, with 80 of Fay's replicate weights."""
    frames = imputations(int(rows), 160, int(domains), int(m))
    weights = fay_weights(frames[0])
    return ImputedSurvey.from_frames([pd.concat([each, weights], axis=1) for each in frames], FAY)


def replicate_model(rows=100_000, m=20):
    """A logistic model with five predictors, on 80 replicate weights."""
    survey = replicated_survey(rows, m)
    return lambda: survey.glm(MODEL, "binomial").to_frame(), 1


def margins(rows=100_000, m=20):
    """That model's predictive margins at 40 values of a predictor, on a design of 2,000 PSUs."""
    survey = ImputedSurvey.from_frames(imputations(int(rows), m=int(m)), DESIGN)
    at = np.linspace(-2, 2, 40).tolist()
    return lambda: survey.margins(MODEL, "x1", "binomial", at=at).to_frame(), 1


def replicate_margins(rows=20_000, m=2):
    """The same margins, on 80 replicate weights."""
    survey, at = replicated_survey(rows, m), np.linspace(-2, 2, 40).tolist()
    return lambda: survey.margins(MODEL, "x1", "binomial", at=at).to_frame(), 1


def unclustered(rows=400_000, domains=300, m=5):
    """Means by domain and the model, where each row is a PSU, in 2,000 strata."""
    frames = imputations(int(rows), int(rows), int(domains), int(m))
    frames = [each.assign(stratum=each["psu"] % 2000) for each in frames]
    return means_and_model(ImputedSurvey.from_frames(frames, DESIGN)), 1


def replicated(rows=300_000, domains=300, m=5):
    """Means by domain and the model, on 80 replicate weights."""
    return means_and_model(replicated_survey(rows, m, domains)), 1


def means_and_model(survey):
    return lambda: (
        survey.mean("y", by="domain").to_frame(),
        survey.glm(MODEL, "binomial").to_frame(),
    )


if __name__ == "__main__":
    job, multiplier = globals()[sys.argv[1]](*sys.argv[2:])
    start = time.perf_counter()
    job()
    print(multiplier * (time.perf_counter() - start))
