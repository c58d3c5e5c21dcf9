"""Driving a user's own statsmodels `MICEData` chain."""

import numpy as np
import pandas as pd
from statsmodels.imputation.mice import MICEData

from svymi.data.columns import blank_out
from svymi.design import AnyDesign
from svymi.errors import SvymiError, require_count

BURN_IN, THIN = 20, 5


def observed_frame(chain: MICEData, design: AnyDesign) -> pd.DataFrame:
    """The chain's data as they were before it filled them."""
    frame = chain.data.copy()
    for name in design.columns(list(frame.columns)):
        if absent := len(chain.ix_miss[name]):
            raise SvymiError(
                f"The design column {name!r} is missing in {absent:,} row(s), and MICEData would "
                "impute it. Correct those rows first."
            )
    for name, rows in chain.ix_miss.items():
        frame[name] = blank_out(frame[name], np.asarray(rows))
    return frame


def draw_frames(chain: MICEData, m: int, burn_in: int, thin: int) -> list[pd.DataFrame]:
    """Copies of the chain's frame, which it would otherwise overwrite at every step."""
    chain.update_all(require_count("burn_in", burn_in, 0, 100_000))
    frames = []
    for _ in range(m):
        chain.update_all(require_count("thin", thin, 1, 100_000))
        frames.append(chain.data.copy())
    return frames
