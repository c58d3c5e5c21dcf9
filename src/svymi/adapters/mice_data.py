"""statsmodels' `MICEData`, with draws that know the survey design."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from svymi.adapters.imputers import MOST_DONORS, PERTURBATIONS, ChainWithImputers
from svymi.adapters.mice_plots import ChainWithPlots
from svymi.adapters.svy import as_design
from svymi.data.frames import Names, as_frame
from svymi.data.rules import Rule
from svymi.engine.declared import declare
from svymi.errors import SvymiError, require_choice, require_count
from svymi.imputation.specification import DomainNames, specify


class SurveyMICEData(ChainWithImputers, ChainWithPlots):
    """A statsmodels `MICEData` whose column models are svymi's, with the survey's nested effects.

    Use it in `SurveyMICE`, to give one column a statsmodels model, or to watch each sweep. It has
    every method and attribute of `MICEData`. Rows, index and dtypes are kept. You may overwrite
    imputed cells in `data`, and no others. Settings such as `conditional_formula` can be read, and
    are changed through `set_imputer`.

    Args:
        data: A pandas or polars frame of the whole sample. It is not changed.
        design: The sample design.
        columns: As in `impute`.
        where: As in `impute`.
        domains: As in `impute`.
        clusters: As in `impute`.
        rules: As in `impute`, but without `shift`.
        analyses: As in `impute`.
        perturbation_method: The default for columns that get a statsmodels model.
        k_pmm: The number of donors for those columns, and for `impute_pmm`.
        history_callback: Called with the chain after each `update_all`; results go to `history`.
        rng: A seed, a NumPy `Generator` or a `RandomState`.
        seed: Another name for `rng`.

    Attributes:
        ix_obs: For each column, the positions of the modelled rows where it is observed.
        ix_miss: For each column, the positions of the rows where the chain imputes it.
        models: Each column's latest model.
        results: Its latest fit. That of a nested model has only `model` and `params`.
        params: Its latest draw of the parameters. Those of a nested model belong to standardised
            predictors and to the model's own scale.
        history: What `history_callback` has returned.

    Raises:
        SvymiError: As `impute` does.

    Examples:
        >>> import svymi
        >>> chain = svymi.SurveyMICEData(
        ...     svymi.simulated.people(), svymi.simulated.DESIGN, ["bmi", "age"], rng=1
        ... )
        >>> int(chain.next_sample()["bmi"].isna().sum())
        0
    """

    def __init__(
        self,
        data: Any,
        design: Any,
        columns: Names = None,
        *,
        where: str | None = None,
        domains: DomainNames = None,
        clusters: Names = None,
        rules: Mapping[str, Rule] | None = None,
        analyses: str | Iterable[str] | None = None,
        perturbation_method: str = "gaussian",
        k_pmm: int = 20,
        history_callback: Callable[["SurveyMICEData"], Any] | None = None,
        rng: Any = None,
        seed: int | None = None,
    ) -> None:
        require_choice("perturbation_method", perturbation_method, PERTURBATIONS)
        self._perturbation_method = perturbation_method
        self._k_pmm = require_count("k_pmm", k_pmm, 1, MOST_DONORS)
        self._imputers = {}
        frame = as_frame(data).copy()
        design = as_design(design, frame.columns)
        specification = specify(list(frame.columns), design, columns, where, clusters, rules)
        specification = declare(frame, design, specification, domains, analyses)
        if any(rule.shift for rule in specification.rules.values()):
            raise SvymiError(
                "A SurveyMICEData cannot shift its imputations.", "Pass the rule to impute or fit."
            )
        if isinstance(rng, np.random.RandomState):
            rng = rng.randint(2**31, size=4)
        generator = np.random.default_rng(seed if rng is None else rng)
        super().__init__(frame, design, specification, history_callback, generator)
