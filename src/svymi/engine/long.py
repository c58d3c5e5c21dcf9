"""A survey's data sets, stacked."""

import numpy as np
import pandas as pd

from svymi.data.external import UNIVERSE
from svymi.engine.sample import ImputedSample


def as_long(sample: ImputedSample) -> pd.DataFrame:
    """The observed data as number 0, then each imputation, with the weights that svymi uses."""
    data = sample.data
    frames = [data.observed(), *map(data.completed, range(data.m))]
    narrowed = (~data.counted & (sample.indexed.weights > 0)).any()
    if narrowed or sample.calibration:
        for number, frame in enumerate(frames):
            indexed = sample.sample(max(number - 1, 0))
            for name, weights in indexed.weight_columns(sample.design).items():
                frame[name] = weights * data.counted
            if narrowed:
                frame[UNIVERSE] = data.counted.astype(int)
    long = pd.concat(frames, ignore_index=True).drop(columns=[".imp", ".id"], errors="ignore")
    long.insert(0, ".id", np.tile(np.arange(1, len(data.frame) + 1), len(frames)))
    long.insert(0, ".imp", np.repeat(np.arange(len(frames)), len(data.frame)))
    return long
