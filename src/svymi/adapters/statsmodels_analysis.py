"""From the arguments of statsmodels' `MICE` to the design-based estimator of the same model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod import families

from svymi.data.expressions import quote
from svymi.data.formulas import Formula
from svymi.errors import SvymiError, listing
from svymi.estimators.contract import Estimator
from svymi.estimators.cox import Cox
from svymi.estimators.families import regression

# The family that does what each of statsmodels' classes does.
FAMILIES = {
    "OLS": "gaussian",
    "WLS": "gaussian",
    "GLM": "gaussian",
    "Logit": "binomial",
    "Probit": families.Binomial(families.links.Probit()),
    "Poisson": "poisson",
    "NegativeBinomial": "negative_binomial",
    "MNLogit": "multinomial",
    "OrderedModel": "ordinal",
}
# These steer statsmodels' optimiser or its covariance, neither of which is used.
UNUSED_FIT_KEYWORDS = {
    *("disp", "full_output", "maxiter", "method", "start_params", "tol"),
    *("cov_kwds", "cov_type", "groups", "scale", "use_t"),
}
WEIGHT_KEYWORDS = ("weights", "var_weights", "freq_weights")


def as_estimator(
    formula: str,
    model_class: Any,
    init_kwds: Mapping[str, Any],
    fit_kwds: Mapping[str, Any],
    frame: pd.DataFrame,
    weights: str | None,
) -> Estimator:
    """Each keyword is taken out of `init_kwds` as it is used, and any left over is refused."""
    name, keywords = getattr(model_class, "__name__", model_class), dict(init_kwds)
    keywords.pop("missing", None)
    for key in WEIGHT_KEYWORDS:
        if key in keywords and not (weights and _is_column(keywords.pop(key), weights, frame)):
            raise SvymiError(
                f"{key} must be the design's weights, which SurveyMICE always uses.",
                f"Leave {key} out.",
            )
    if name == "PHReg":
        estimator = _cox(formula, keywords, frame)
    else:
        estimator = _regression(formula, name, keywords, frame)
    if unknown := [*keywords, *sorted(fit_kwds.keys() - UNUSED_FIT_KEYWORDS)]:
        raise SvymiError(f"SurveyMICE cannot give {name} the keyword(s) {listing(unknown)}.")
    return estimator


def _regression(
    formula: str, name: str, keywords: dict[str, Any], frame: pd.DataFrame
) -> Estimator:
    known = name in FAMILIES
    if name == "OrderedModel":
        known = keywords.pop("distr", "probit") == "logit"
    if name == "NegativeBinomial":
        known = keywords.pop("loglike_method", "nb2") == "nb2"
    if not known:
        raise SvymiError(
            f"svymi has no design-based form of this {name}. It has "
            f"{listing([*FAMILIES, 'PHReg'], 12)}; OrderedModel needs distr='logit', and "
            "NegativeBinomial loglike_method='nb2'.",
            "For any other, use ImputedSurvey.from_mice(...).apply(...).",
        )
    family = keywords.pop("family", None) if name == "GLM" else None
    offset, exposure = (_take_column(keywords, key, frame) for key in ("offset", "exposure"))
    parsed = Formula.parse(formula, list(frame.columns))
    return regression(parsed, family or FAMILIES[name], offset, exposure)


def _cox(formula: str, keywords: dict[str, Any], frame: pd.DataFrame) -> Estimator:
    time, _, terms = formula.partition("~")
    entry, status, strata = (
        _take_column(keywords, k, frame) for k in ("entry", "status", "strata")
    )
    # Without a status, PHReg takes every time to be an event.
    parts = [time, quote(status) if status else f"{time} >= 0"]
    if entry:
        parts.insert(0, quote(entry))
    parsed = Formula.parse(f"Surv({', '.join(parts)}) ~ {terms}", list(frame.columns))
    return Cox.of(parsed, (strata,) if strata else (), keywords.pop("ties", "breslow"))


def _take_column(keywords: dict[str, Any], key: str, frame: pd.DataFrame) -> str | None:
    """The column that a keyword names or equals. A Series keeps its name through `np.log`."""
    given = keywords.pop(key, None)
    if given is None:
        return None
    for name in frame.columns:
        if _is_column(given, name, frame):
            return name
    remedy = "Add it to the frame as a column, and give that column's name."
    if key == "offset":
        remedy += " For the log of a column, give the column as the exposure."
    raise SvymiError(f"{key} is neither a column of the data nor a column's name.", remedy)


def _is_column(given: Any, name: str, frame: pd.DataFrame) -> bool:
    if isinstance(given, str):
        return given == name
    if np.shape(given) != (len(frame),):
        return False
    values, column = pd.Series(np.asarray(given)), frame[name].reset_index(drop=True)
    present = values.notna()
    return present.equals(column.notna()) and values[present].tolist() == column[present].tolist()
