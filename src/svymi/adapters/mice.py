"""Getting imputations from a user's own statsmodels chain."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.imputation.mice import MICEData

from svymi.adapters.mice_data import SurveyMICEData
from svymi.adapters.statsmodels_model import StatsmodelsModel
from svymi.adapters.svy import as_design
from svymi.arrays import Floats
from svymi.data.columns import blank_out
from svymi.data.completed import CompletedData
from svymi.data.expressions import Expression
from svymi.data.external import merge_frames
from svymi.design.contract import SurveyDesign
from svymi.engine.request import Request
from svymi.engine.sample import ExternalImputations, ImputedSample
from svymi.engine.substantive import SubstantiveModel
from svymi.errors import SvymiError, require_count
from svymi.imputation.impute import MAX_IMPUTATIONS, complete
from svymi.imputation.run import RunOptions
from svymi.imputation.sampler import Sampler
from svymi.imputation.specification import Specification
from svymi.imputation.start import start_chain

BURN_IN, THIN, MOST_SWEEPS = 20, 5, 100_000
FROM_A_SURVEY_CHAIN = ExternalImputations("from a SurveyMICEData")
CALLERS_DRAWS = (
    "Your subclass or callback took part in these imputations, so svymi cannot draw more like "
    "them. Call from_mice again."
)


class Driver(ABC):
    """Turns a chain into an `ImputedSample`.

    Attributes:
        frame: The chain's data as they were before it filled them.
    """

    design: SurveyDesign
    frame: pd.DataFrame

    @abstractmethod
    def sample(self, m: int, request: Request | None = None) -> ImputedSample:
        """m imputations, which suit the `request` if the chain can be made to."""

    @abstractmethod
    def extended(self, sample: ImputedSample, more: int) -> ImputedSample: ...

    @abstractmethod
    def next_sample(self, request: Request) -> ImputedSample:
        """Advance the chain itself by `thin` sweeps, and give its one imputation."""

    def require_resampling(self) -> None:
        """Refuse a bootstrap, unless svymi can run the same chain on other rows."""
        raise SvymiError(
            "variance='bootstrap' imputes each resample, which it cannot do with a plain MICEData, "
            "a statsmodels model, a subclass or a callback.",
            "Pass the frame, or use Rubin's rules.",
        )


def drive(
    chain: Any,
    design: Any,
    burn_in: int | None = None,
    thin: int | None = None,
    strict: bool = True,
    n_jobs: int | None = None,
) -> Driver:
    if not isinstance(chain, MICEData):
        raise SvymiError(f"This takes a statsmodels MICEData; got a {type(chain).__name__}.")
    burn_in = None if burn_in is None else require_count("burn_in", burn_in, 0, MOST_SWEEPS)
    thin = None if thin is None else require_count("thin", thin, 1, MOST_SWEEPS)
    if isinstance(chain, SurveyMICEData):
        return SurveyDriver(chain, design, RunOptions(n_jobs, burn_in or 0, thin or 1), strict)
    return PlainDriver(chain, design, BURN_IN if burn_in is None else burn_in, thin or THIN)


class PlainDriver(Driver):
    """statsmodels' own chain, advanced on a fixed schedule."""

    def __init__(self, chain: MICEData, design: Any, burn_in: int, thin: int) -> None:
        self._chain, self._burn_in, self._thin = chain, burn_in, thin
        self.design, self.frame = as_design(design, chain.data.columns), chain.data.copy()
        for name in self.design.columns(list(self.frame.columns)):
            if absent := len(chain.ix_miss[name]):
                raise SvymiError(
                    f"The design column {name!r} is missing in {absent:,} row(s), and MICEData "
                    "would impute it.",
                    "Correct those rows first.",
                )
        for name, rows in chain.ix_miss.items():
            self.frame[name] = blank_out(self.frame[name], np.asarray(rows))

    def sample(self, m: int, request: Request | None = None) -> ImputedSample:
        m = require_count("m", m, 2, MAX_IMPUTATIONS)
        self._chain.update_all(self._burn_in)
        return self._of_frames([self._next_frame() for _ in range(m)])

    def extended(self, sample: ImputedSample, more: int) -> ImputedSample:
        earlier = [sample.data.completed(i) for i in range(sample.data.m)]
        return self._of_frames(earlier + [self._next_frame() for _ in range(more)])

    def next_sample(self, request: Request) -> ImputedSample:
        completed = self._next_frame()
        sample = ImputedSample.of_frames([completed], self.design, None, self._description)
        frame, stored = merge_frames([completed], self.frame, sample.data.counted)
        return replace(sample, data=replace(sample.data, frame=frame, stored=stored))

    def _next_frame(self) -> pd.DataFrame:
        self._chain.update_all(self._thin)
        return self._chain.data.copy()

    def _of_frames(self, frames: list[pd.DataFrame]) -> ImputedSample:
        return ImputedSample.of_frames(frames, self.design, self.frame, self._description)

    @property
    def _description(self) -> str:
        return (
            f"from statsmodels' MICEData (burn-in {self._burn_in}, every {self._thin} sweeps). "
            "This chain ignores the design, so SEs may be too small"
        )


class SurveyDriver(Driver):
    """A `SurveyMICEData` lends its model to svymi's own chains, which run until they converge.

    If it has a callback or is of a subclass, each of their sweeps goes through it.
    """

    def __init__(
        self, chain: SurveyMICEData, design: Any, options: RunOptions, strict: bool
    ) -> None:
        self.design, self.frame = as_design(design, chain.observed.columns), chain.observed
        if self.design != chain.design:
            raise SvymiError(f"The chain was made for {chain.design}.", "Pass the same design.")
        self._is_subclass = type(chain) is not SurveyMICEData
        has_callers_code = self._is_subclass or chain.history_callback is not None
        self._options = replace(options, sweep=self._sweep if has_callers_code else None)
        self._chain, self._strict, self._edits_before = chain, strict, chain._mirror.edits
        self._prepared: Sampler | None = None

    def sample(self, m: int, request: Request | None = None) -> ImputedSample:
        specification, rng = self._holding(request), self._chain.rng
        sample = ImputedSample.impute(
            self.frame.copy(), self.design, specification, m, self._strict, rng, self._options
        )
        if self._options.sweep is None:
            self._catch_up(sample)
        return self._marked(sample)

    def extended(self, sample: ImputedSample, more: int) -> ImputedSample:
        unmarked = replace(sample, origin=replace(sample.record, obstacle=""))
        return self._marked(unmarked.extended(more, self._options))

    def next_sample(self, request: Request) -> ImputedSample:
        chain = self._chain
        if chain._sampler is not self._prepared:
            chain._rebuild(self._holding(request))
            self._prepared = chain._sampler
            # The models' parameters have started afresh, so they need a burn-in.
            chain.update_all(BURN_IN)
        chain.update_all(self._options.thin)
        plan, imputed = chain._sampler.plan, chain._sampler.state.imputed
        draws = {name: imputed[name][None].copy() for name in plan.filled}
        data = complete(chain._observed, plan, draws, 1)
        answers = _answers(chain.specification)
        return ImputedSample(data, self.design, chain._indexed, FROM_A_SURVEY_CHAIN, answers)

    def require_resampling(self) -> None:
        methods = [rule.method for rule in self._chain.specification.rules.values()]
        if self._options.sweep or any(isinstance(each, StatsmodelsModel) for each in methods):
            super().require_resampling()

    def _holding(self, request: Request | None) -> Specification:
        """The chain's imputation model, with the analysis in it."""
        if request is None:
            return self._chain.specification
        known = list(self.frame.columns)
        conditions = Expression.parse(request.where, known).conjuncts() if request.where else []
        observed = CompletedData(self.frame, 1, self._chain.modelled_rows)
        model = SubstantiveModel.of(observed, [request.estimator], request.by, conditions)
        return model.added_to(self._chain.specification)

    def _sweep(self, sampler: Sampler) -> None:
        if sampler is not self._chain._sampler:
            self._chain._attach(sampler)
        self._chain.update_all(1)

    def _catch_up(self, sample: ImputedSample) -> None:
        """Leave the chain at the last imputation, as statsmodels' `MICE.fit` does."""
        chain, plan = self._chain, self._chain._sampler.plan
        last = {name: sample.data.stored[name].draws[-1].astype(float) for name in plan.filled}
        chain._attach(Sampler(plan, start_chain(plan, chain.rng, last)))
        for name in chain._cycle_order:
            chain.perturb_params(name)

    def _marked(self, sample: ImputedSample) -> ImputedSample:
        """Where the caller's code shaped the draws, svymi's own must not quietly replace them."""
        if not self._is_subclass and self._chain._mirror.edits == self._edits_before:
            return sample
        return replace(sample, origin=replace(sample.record, strict=False, obstacle=CALLERS_DRAWS))


def separately(sample: ImputedSample) -> list[ImputedSample]:
    """Each imputation as a sample of its own."""
    if not isinstance(sample.origin, ExternalImputations):
        answers = _answers(sample.record.specification)
        sample = replace(sample, origin=FROM_A_SURVEY_CHAIN, answers=answers)
    stored = sample.data.stored
    return [
        _with_draws(sample, 1, {name: each.draws[[i]] for name, each in stored.items()})
        for i in range(sample.data.m)
    ]


def together(samples: Sequence[ImputedSample]) -> ImputedSample:
    """Single imputations from one chain as one sample."""
    first = samples[0]
    draws = {
        name: np.concatenate([sample.data.stored[name].draws for sample in samples])
        for name in first.data.stored
    }
    return _with_draws(first, len(samples), draws)


def _with_draws(sample: ImputedSample, m: int, draws: Mapping[str, Floats]) -> ImputedSample:
    stored = {name: replace(each, draws=draws[name]) for name, each in sample.data.stored.items()}
    return replace(sample, data=replace(sample.data, m=m, stored=stored))


def _answers(specification: Specification) -> dict[str, Sequence[Any]]:
    return {name: rule.answers for name, rule in specification.rules.items() if rule.answers}
