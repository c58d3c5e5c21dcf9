"""Choosing a column's model from its observed values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import takewhile

import numpy as np

from svymi.arrays import Floats, Ints
from svymi.data.columns import Column
from svymi.errors import SvymiError
from svymi.imputation.models.contract import ModelFactory
from svymi.imputation.models.limits import Limits, natural_bounds, tail_bounds
from svymi.imputation.models.normal import NormalModel
from svymi.imputation.models.ordered import OrderedModel
from svymi.imputation.models.scale import Scale
from svymi.imputation.models.sequential import ConstantModel, SequentialModel

MOST_CODES = 10
LEAST_HEAP_SHARE = 0.05
MOST_HEAPS = 3


@dataclass(frozen=True)
class Choice:
    """A model and its name.

    Attributes:
        equations: How many regressions it has, counted by their share of the rows.
        curved: It needs a curve in each number. One level against several others is curved in x
            even where each pair of levels is not, and so is a count or amount on its latent scale.
    """

    name: str
    start: ModelFactory
    equations: float = 1.0
    curved: bool = False


def looks_coded(observed: Floats, distinct: Floats) -> bool:
    """Whether numbers are a few whole values, each common enough to be a category of its own."""
    few = len(distinct) <= min(MOST_CODES, len(observed) / 10)
    return few and bool((distinct == distinct.round()).all())


def choose_model(
    column: Column,
    method: str | None,
    bounds: tuple[float, float] | None,
    residuals: Callable[[], Floats],
) -> Choice:
    """The model that `method` names, or the one that suits the data.

    `residuals` gives those of a plain linear fit, and is called only if the choice turns on them.
    """
    observed = column.values[~np.isnan(column.values)]
    distinct, counts = np.unique(observed, return_counts=True)
    if not column.is_numeric and method in ("normal", "two_part"):
        raise SvymiError(f"method={method!r} is for numbers, but {column.name!r} holds categories.")
    method = (
        method
        or _method_for_codes(column, observed, distinct)
        or _method_for_amounts(observed, counts, residuals)
    )
    if method == "categorical":
        return _categorical(observed, in_order=column.ordered)
    if method == "normal" and len(distinct) > 1:
        limits = Limits.of(column, bounds or natural_bounds(observed))
        start = partial(NormalModel, centre=observed.mean(), spread=observed.std(), limits=limits)
        return Choice("normal", start)
    limits = Limits.of(column, bounds or tail_bounds(observed))
    if method == "two_part" and len(distinct) > 1:
        steps = _heaps(observed)[: len(distinct) - 1] or [0.0]
        if steps[0] in distinct:
            rest = observed[~np.isin(observed, steps)]
            amount = _ordered(rest, replace(limits, low=rest.min()))
            parts = partial(SequentialModel, steps=steps, rest=amount.start)
            return Choice("two_part", parts, len(steps) + 2, curved=len(distinct) > 2)
    return _ordered(observed, limits)


def _method_for_codes(column: Column, observed: Floats, distinct: Floats) -> str | None:
    # read_stata marks every labelled column as ordered, so the mark cannot justify one slope.
    if not column.is_numeric or len(distinct) <= 2:
        return "categorical"
    if looks_coded(observed, distinct):
        # Codes from 1 may be unordered, and the categorical model is right either way.
        return "ordered" if distinct[0] <= 0 else "categorical"
    return None


def _method_for_amounts(observed: Floats, counts: Ints, residuals: Callable[[], Floats]) -> str:
    if _heaps(observed):
        return "two_part"
    untied = len(counts) >= len(observed) / 2 and counts.max() <= max(3, len(observed) / 100)
    return "normal" if untied and look_normal(residuals()) else "ordered"


def _heaps(observed: Floats) -> list[float]:
    """Zero, or a lowest value of 1, and the next whole numbers to the median, while each is common.

    Each gets its own probit, because a count's lowest values follow a predictor at rates of their
    own. The upper half is left for the ordered model to learn from.
    """
    first, least = float(observed.min() == 1), max(LEAST_HEAP_SHARE * len(observed), 5)
    last = max(first, float(np.median(observed)))
    candidates = (first + step for step in range(MOST_HEAPS) if first + step <= last)
    return list(takewhile(lambda value: np.count_nonzero(observed == value) >= least, candidates))


def _categorical(observed: Floats, in_order: bool = False) -> Choice:
    """Steps go from the commonest level down, or `in_order`: a continuation-ratio model."""
    distinct, counts = np.unique(observed, return_counts=True)
    in_order = in_order and len(distinct) > 2
    order = np.arange(len(distinct)) if in_order else np.argsort(-counts, kind="stable")
    *steps, last = distinct[order].tolist()
    rest = partial(ConstantModel, value=last)
    if not steps:
        return Choice("constant", rest, 0)
    equations = float(counts[order] @ np.arange(1, len(order) + 1) / len(observed))
    name = "binary" if len(steps) == 1 else "ordered categories" if in_order else "categorical"
    start = partial(SequentialModel, steps=steps, rest=rest)
    return Choice(name, start, equations, curved=len(steps) > 1)


def _ordered(observed: Floats, limits: Limits) -> Choice:
    if len(np.unique(observed)) <= 2:
        return _categorical(observed)
    start = partial(OrderedModel, scale=Scale.of(observed, limits))
    return Choice("ordered", start, 2, curved=True)


def look_normal(values: Floats) -> bool:
    """Skewness and excess kurtosis are small, give or take two standard errors."""
    if len(values) < 8 or values.std() == 0:
        return True
    standard = (values - values.mean()) / values.std()
    squares = standard * standard
    skewness, kurtosis = np.mean(squares * standard), np.mean(squares * squares) - 3
    error = np.sqrt(6 / len(values))
    return bool(abs(skewness) < 0.1 + 2 * error and abs(kurtosis) < 0.2 + 4 * error)
