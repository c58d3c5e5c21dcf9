"""Which covariates are drawn compatibly with the substantive model (Bartlett et al. 2015).

A regression of a covariate on the outcome contradicts an outcome model with its square or its
interactions, and a model on the normal-score scale contradicts a linear effect. Such a covariate is
drawn from p(x | others) p(outcomes | x, others) instead, with each outcome given those before it.
"""

from collections.abc import Collection, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from svymi.data.formulas import Formula
from svymi.data.survival import SurvivalOutcome
from svymi.errors import SvymiError, listing


def informing_outcomes(
    analyses: Sequence[Formula],
    incomplete: Collection[str],
    skewed: Collection[str],
    inputs: Mapping[str, Sequence[str]],
) -> dict[str, tuple[str, ...]]:
    """For each column that needs it, the outcomes whose likelihood weights its draws.

    `inputs` has the columns that each computed column comes from.
    """

    def drawn(names: Collection[str]) -> list[str]:
        return list(dict.fromkeys(source for name in names for source in inputs.get(name, [name])))

    curved = {
        formula: [
            n
            for n in drawn(
                formula.predictors
                if _hazard(formula)
                else _nonlinear_columns(formula, {*skewed, *inputs})
            )
            if n in incomplete
        ]
        for formula in analyses
    }
    involved = [formula for formula in analyses if curved[formula]]
    outcomes = dict.fromkeys(
        name for formula in involved for name in _hazard(formula) or drawn(formula.outcome.columns)
    )
    order: TopologicalSorter[str] = TopologicalSorter({name: [] for name in outcomes})
    for formula in involved:
        own = _hazard(formula) or drawn(formula.outcome.columns)
        for name in own:
            order.add(
                name, *(p for p in drawn(formula.predictors) if p in outcomes and p not in own)
            )
    try:
        ordered = tuple(order.static_order())
    except CycleError as error:
        raise SvymiError(
            f"The analyses make {listing(dict.fromkeys(error.args[1]))} outcomes of each other, "
            "which no one imputation model can agree with.",
            "Leave one of them out of analyses=; it gets its own imputations when you run it.",
        ) from error
    covariates = {name: ordered for formula in involved for name in curved[formula]}
    return covariates | {name: ordered[place + 1 :] for place, name in enumerate(ordered)}


def _hazard(formula: Formula) -> list[str]:
    """No regression of a covariate agrees with proportional hazards, however plain its term."""
    return [outcome.key] if (outcome := SurvivalOutcome.of(formula.outcome)) else []


def _nonlinear_columns(formula: Formula, always: Collection[str]) -> list[str]:
    return [
        name
        for term in formula.terms
        for factor in term
        for name in factor.columns
        if len(term) > 1 or not (factor.is_column or factor.is_category) or name in always
    ]
