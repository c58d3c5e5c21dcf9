"""Getting imputations from a user's own statsmodels chain."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.imputation.mice import MICEData

from svymi.adapters.mice_data import SurveyMICEData
from svymi.adapters.svy import as_design
from svymi.data.columns import blank_out
from svymi.data.completed import CompletedData
from svymi.data.external import UNIVERSE
from svymi.engine.request import Request
from svymi.engine.sample import ImputedSample
from svymi.engine.substantive import SubstantiveModel
from svymi.errors import SvymiError, require_count
from svymi.imputation.impute import MAX_IMPUTATIONS
from svymi.imputation.run import RunOptions

BURN_IN, THIN = 20, 5


class ChainDriver:
    """A plain `MICEData` is advanced on a fixed schedule.

    A `SurveyMICEData` serves svymi's own chains.

    Attributes:
        frame: The chain's data as they were before it filled them.
    """

    def __init__(
        self,
        chain: Any,
        design: Any,
        burn_in: int | None = None,
        thin: int | None = None,
        strict: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        if not isinstance(chain, MICEData):
            raise SvymiError(f"This takes a statsmodels MICEData; got a {type(chain).__name__}.")
        self._chain, self._strict, self.design = (
            chain,
            strict,
            as_design(design, chain.data.columns),
        )
        own = isinstance(chain, SurveyMICEData)
        burn_in = require_count(
            "burn_in", BURN_IN * (not own) if burn_in is None else burn_in, 0, 100_000
        )
        thin = require_count("thin", (1 if own else THIN) if thin is None else thin, 1, 100_000)
        self._options = RunOptions(n_jobs, burn_in, thin, chain.sweep_for_others() if own else None)
        if own and self.design != chain.design:
            raise SvymiError(f"The chain was made for {chain.design}.", "Pass the same design.")
        self.frame = chain.observed if own else self._observed_frame()

    def sample(self, m: int, request: Request | None = None) -> ImputedSample:
        """With a `request`, a `SurveyMICEData`'s model is made to hold that analysis."""
        chain = self._chain
        if not isinstance(chain, SurveyMICEData):
            chain.update_all(self._options.burn_in)
            return self.of_frames(self._frames(require_count("m", m, 2, MAX_IMPUTATIONS)))
        specification = chain.specification
        if request:
            observed = CompletedData(self.frame, 1, np.ones(len(self.frame), dtype=bool))
            specification = SubstantiveModel.of(observed, [request.estimator], request.by).added_to(
                specification
            )
        return ImputedSample.impute(
            self.frame.copy(), self.design, specification, m, self._strict, chain.rng, self._options
        )

    def extended(self, sample: ImputedSample, more: int) -> ImputedSample:
        if isinstance(self._chain, SurveyMICEData):
            return sample.extended(more, self._options)
        return self.of_frames(
            [*map(sample.data.completed, range(sample.data.m)), *self._frames(more)]
        )

    def of_frames(self, frames: Sequence[pd.DataFrame]) -> ImputedSample:
        """Completed frames of this chain, as imputations that are used as given."""
        options, observed = self._options, self.frame if len(frames) > 1 else None
        description = (
            f"from statsmodels' MICEData (burn-in {options.burn_in}, every {options.thin} sweeps). "
            "This chain ignores the design, so SEs may be too small"
        )
        if isinstance(self._chain, SurveyMICEData):
            description = "from a SurveyMICEData"
            frames = [
                frame.assign(**{UNIVERSE: self._chain.modelled_rows.astype(int)})
                for frame in frames
            ]
        return ImputedSample.of_frames(list(frames), self.design, observed, description)

    def _frames(self, m: int) -> list[pd.DataFrame]:
        """Copies of the chain's frame, which it overwrites at every step."""
        frames = []
        for _ in range(m):
            self._chain.update_all(self._options.thin)
            frames.append(self._chain.data.copy())
        return frames

    def _observed_frame(self) -> pd.DataFrame:
        chain, frame = self._chain, self._chain.data.copy()
        for name in self.design.columns(list(frame.columns)):
            if absent := len(chain.ix_miss[name]):
                raise SvymiError(
                    f"The design column {name!r} is missing in {absent:,} row(s), and MICEData "
                    "would impute it.",
                    "Correct those rows first.",
                )
        for name, rows in chain.ix_miss.items():
            frame[name] = blank_out(frame[name], np.asarray(rows))
        return frame
