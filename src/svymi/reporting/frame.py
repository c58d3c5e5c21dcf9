"""Pooled estimates as a frame with a row for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from svymi.engine.run import Estimates
from svymi.errors import SvymiError
from svymi.information.he import he_approximations

FACTS = ["n", "p_missing", "deff_obs", "deff_com"]
ORDER = [
    *("estimate", "se", "se_naive", "se_he", "df", "ci_low", "ci_high", "p_value", *FACTS),
    *("within", "between", "fmi", "fmi_low", "fmi_high", "fmi_he_obs", "fmi_he_com", "fmi_rubin"),
]


def require_alpha(alpha: float) -> float:
    if not 0 < alpha <= 0.5:
        raise SvymiError(f"alpha is the share outside the interval, 0.05 for 95%; got {alpha!r}.")
    return alpha


def confidence_limits(estimates: Estimates, alpha: float) -> pd.DataFrame:
    limits = estimates.traits.limits.limits(estimates.pooled, estimates.facts, require_alpha(alpha))
    return pd.DataFrame(dict(enumerate(limits)), index=estimates.facts.index)


def as_frame(estimates: Estimates, alpha: float) -> pd.DataFrame:
    pooled, facts, interval = estimates.pooled, estimates.facts, estimates.traits.limits
    columns: dict[str, Any] = {"estimate": pooled.estimate, "se": pooled.se, "df": pooled.df}
    columns["ci_low"], columns["ci_high"] = interval.limits(pooled, facts, require_alpha(alpha))
    columns |= {"p_value": estimates.p_values, **pooled.information()}
    known = {str(name): values.to_numpy() for name, values in facts.items() if name != "note"}
    columns["fmi_he_obs"], columns["fmi_he_com"] = he_approximations(*(known[n] for n in FACTS[1:]))
    columns |= {name: values for name, values in known.items() if not name.startswith("_")}
    if verdicts := interval.reliability(pooled, facts):
        columns["reliability"], columns["reliability_reason"] = verdicts
    names = [name for name in ORDER if name in columns]
    names += [name for name in columns if name not in ORDER]
    table = {name: np.asarray(columns[name]) for name in names}
    return pd.DataFrame({**table, "note": facts["note"].array}, facts.index)


def blank_facts(index: pd.Index) -> pd.DataFrame:
    return pd.DataFrame({**dict.fromkeys(FACTS, np.nan), "note": ""}, index=index)


def in_given_order(labels: Sequence[tuple[Any, ...]], names: Sequence[str]) -> pd.MultiIndex:
    """An index whose levels may mix text and numbers, and are not sorted."""
    parts = [
        pd.factorize(pd.Index(level, dtype=object, tupleize_cols=False))
        for level in zip(*labels, strict=True)
    ]
    return pd.MultiIndex([level for _, level in parts], [codes for codes, _ in parts], names=names)
