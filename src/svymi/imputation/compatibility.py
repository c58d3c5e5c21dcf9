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

    def outcomes_of(formula: Formula) -> list[str]:
        survival = SurvivalOutcome.of(formula.outcome)
        return [survival.key] if survival else drawn(formula.outcome.columns)

    guided: dict[Formula, list[str]] = {}
    for formula in analyses:
        columns = drawn(_nonlinear_columns(formula, always={*skewed, *inputs}))
        if names := [name for name in columns if name in incomplete]:
            guided[formula] = names
    outcomes = dict.fromkeys(name for formula in guided for name in outcomes_of(formula))
    order: TopologicalSorter[str] = TopologicalSorter({name: [] for name in outcomes})
    for formula in guided:
        own = outcomes_of(formula)
        earlier = [n for n in drawn(formula.predictors) if n in outcomes and n not in own]
        for name in own:
            order.add(name, *earlier)
    try:
        ordered = tuple(order.static_order())
    except CycleError as error:
        raise SvymiError(
            f"The analyses make {listing(dict.fromkeys(error.args[1]))} outcomes of each other, "
            "which no one imputation model can agree with.",
            "Leave one of them out of analyses=; it gets its own imputations when you run it.",
        ) from error
    covariates = {name: ordered for names in guided.values() for name in names}
    return covariates | {name: ordered[place + 1 :] for place, name in enumerate(ordered)}


def _nonlinear_columns(formula: Formula, always: Collection[str]) -> Sequence[str]:
    # No regression of a covariate agrees with proportional hazards, however plain its term.
    if SurvivalOutcome.of(formula.outcome):
        return formula.predictors
    return [
        name
        for term in formula.terms
        for factor in term
        for name in factor.columns
        if len(term) > 1 or not (factor.is_column or factor.is_category) or name in always
    ]
