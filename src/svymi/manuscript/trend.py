"""The p for trend: a regression again, with an ordered category as a number."""

import ast
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from svymi.data.coding import Factor
from svymi.data.expressions import Expression
from svymi.data.syntax import Function, constant
from svymi.errors import SvymiError, listing
from svymi.manuscript.model import FittedModel

if TYPE_CHECKING:
    from svymi.results.result import PooledResult

Scores: TypeAlias = Sequence[float] | Mapping[Any, float] | None
SCORES = "Scores"


def trend(model: FittedModel, name: str, scores: Scores = None) -> "PooledResult":
    factor = next((each for each in model.factors_of(name) if each.labels), None)
    if factor is None:
        raise SvymiError(
            f"{name!r} is a number in this model, so its own coefficient is the trend."
        )
    by_level = _scores_by_level(model, factor, scores)
    arguments = [factor.expression.tree, constant([*by_level]), constant([*by_level.values()])]
    scored = Expression(name, ast.Call(constant(Function("score")), arguments, []))
    terms = [
        tuple(scored if each.text == factor.expression.text else each for each in term)
        for term in model.regression.formula.terms
    ]
    result = model.again(model.with_terms(terms))
    line = f"{name}, with {', '.join(f'{level} = {x:g}' for level, x in by_level.items())}"
    traits = result.estimates.traits
    traits = replace(traits, scope=(*traits.scope, (SCORES, line)))
    return replace(result, estimates=replace(result.estimates, traits=traits))


def graded_levels(model: FittedModel, factor: Factor) -> list[Any] | None:
    """The levels from low to high, if they are surely grades. Races have an order of display too.

    A formula may list the levels in another order, to choose the reference.
    """
    levels, expression = factor.labels or [], factor.expression
    if not (expression.is_column or expression.is_category):
        return _by_their_numbers(levels) or (levels if factor.ordered else None)
    column = model.fitted.sample.data.variable(expression.columns[0]).column
    if column.is_numeric:  # Its values may be codes.
        return None
    if column.ordered:
        return [level for level in column.labels if level in levels]
    return _by_their_numbers(levels)


def _by_their_numbers(levels: Sequence[Any]) -> list[Any] | None:
    """For labels that differ in nothing but their numbers and signs: Q1 to Q4, or 20-39 to 60+."""
    texts = [str(level) for level in levels]
    numbers = [re.search(r"((?<![\w.])-)?\d[\d,]*(\.\d+)?", text) for text in texts]
    words = {"".join(filter(str.isalpha, text)) for text in texts}
    if not all(numbers) or len(words) > 1 or all(text.isdigit() for text in texts):
        return None
    # "<20" comes before "20-39", and ">60" after "60".
    keys = [
        (float(number[0].replace(",", "")), (">" in text) - ("<" in text or "≤" in text))
        for number, text in zip(numbers, texts, strict=True)
        if number
    ]
    if len(set(keys)) < len(keys):
        return None
    return [levels[place] for place in sorted(range(len(keys)), key=keys.__getitem__)]


def _in_order(model: FittedModel, factor: Factor) -> list[Any] | None:
    """For a trend that was asked for, codes and an order that someone chose will do as well."""
    levels = factor.labels or []
    if graded := graded_levels(model, factor):
        return graded
    texts = [str(level) for level in levels]
    ranks = [re.match(r"-?\d+(\.\d+)?(?=$|[_.:)]\D)", text) for text in texts]
    if all(ranks):
        keys = [float(rank[0]) for rank in ranks if rank]
        return [levels[place] for place in np.argsort(keys, kind="stable")]
    return levels if factor.ordered or len(levels) == 2 or texts != sorted(texts) else None


def _scores_by_level(model: FittedModel, factor: Factor, scores: Scores) -> dict[Any, float]:
    levels = factor.labels or []
    if scores is None:
        if (ordered := _in_order(model, factor)) is None:
            raise SvymiError(
                f"The levels of {factor.name!r} have no order but the alphabet's: "
                f"{listing(levels)}.",
                "Make it an ordered Categorical, or give scores={level: number}.",
            )
        return {level: score for score, level in enumerate(ordered, 1)}
    if hasattr(scores, "items"):
        numbers = np.array([dict(scores.items()).get(level) for level in levels])
    else:
        levels, numbers = _in_order(model, factor) or levels, np.array(scores)
    usable = numbers.shape == (len(levels),) and numbers.dtype.kind in "if"
    if not (usable and np.isfinite(numbers).all() and np.ptp(numbers) > 0):
        raise SvymiError(f"scores needs a number for each of {listing(levels)}, not all the same.")
    return dict(zip(levels, numbers.tolist(), strict=True))
