"""From the `family` that a user names to the regression."""

import re
from typing import Any

from statsmodels.genmod import families

from svymi.data.formulas import Formula
from svymi.errors import SvymiError, require_choice
from svymi.estimators.categorical import Multinomial, Ordinal
from svymi.estimators.glm import GLM
from svymi.estimators.negative_binomial import NegativeBinomial
from svymi.estimators.regression import Regression

FAMILIES = {
    "gaussian": families.Gaussian,
    "binomial": families.Binomial,
    "poisson": families.Poisson,
    "gamma": families.Gamma,
    # Standard errors are design-based, so R's quasi- families are the same models.
    "quasibinomial": families.Binomial,
    "quasipoisson": families.Poisson,
}
OTHER_MODELS: dict[str, type[Multinomial | Ordinal]] = {
    "multinomial": Multinomial,
    "ordinal": Ordinal,
}


def regression(
    formula: Formula, family: Any, offset: str | None = None, exposure: str | None = None
) -> Regression:
    if isinstance(family, str):
        name = re.sub("[ _.-]", "", family.lower())
        require_choice("family", name, [*FAMILIES, *OTHER_MODELS, "negativebinomial"])
        if name == "negativebinomial":
            return NegativeBinomial(formula, offset=offset, exposure=exposure)
        if name in OTHER_MODELS:
            if offset or exposure:
                raise SvymiError(f"family={family!r} takes no offset or exposure.")
            return OTHER_MODELS[name](formula)
        family = FAMILIES[name]
    if isinstance(family, type) and issubclass(family, families.Family):
        family = family()
    if not isinstance(family, families.Family):
        raise SvymiError(
            f"family must be a name, such as 'binomial', or a statsmodels family; got {family!r}."
        )
    return GLM(formula, family=family, offset=offset, exposure=exposure)
