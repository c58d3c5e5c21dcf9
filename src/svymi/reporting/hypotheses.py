"""Reading the hypotheses that users pass to `t_test` and `wald_test`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import patsy

from svymi.arrays import Floats
from svymi.errors import SvymiError, listing, suggestion


def read_contrasts(hypothesis: Any, index: pd.Index) -> tuple[Floats, Floats, list[str]]:
    """The weights R, the constants q of Rθ = q, and a name for each row."""
    if isinstance(hypothesis, Mapping | pd.Series):
        hypothesis = [hypothesis]
    names = _short_names(index)
    if (
        isinstance(hypothesis, list)
        and hypothesis
        and all(isinstance(h, Mapping | pd.Series) for h in hypothesis)
    ):
        weights = np.zeros((len(hypothesis), len(index)))
        for row, by_label in zip(weights, hypothesis, strict=True):
            for label, weight in by_label.items():
                row[position(label, index)] += weight
        constants = np.zeros(len(weights))
    else:
        try:
            constraint = patsy.DesignInfo(names).linear_constraint(hypothesis)
        except (patsy.PatsyError, ValueError, TypeError) as error:
            raise SvymiError(
                f"Cannot read the hypothesis ({getattr(error, 'message', error)}). Give weights by "
                f"label, as in {{label: 1, other: -1}}; the labels are {listing(index)}. "
                "To test a whole term of a regression, use wald_test_terms()."
            ) from error
        weights, constants = constraint.coefs, constraint.constants.ravel()
    if not (np.isfinite(weights).all() and weights.any(axis=1).all()):
        raise SvymiError("Each contrast needs finite weights, and at least one that is not zero.")
    return (
        weights,
        constants,
        [_describe(row, q, names) for row, q in zip(weights, constants, strict=True)],
    )


def position(label: Any, index: pd.Index) -> int:
    """A full label; or the domain alone, where there is one term."""
    labels = list(index)
    if label in labels:
        return labels.index(label)
    if index.nlevels > 1:
        parts = label if isinstance(label, tuple) else (label,)
        found = [position for position, full in enumerate(labels) if full[:-1] == parts]
        if len(found) == 1:
            return found[0]
    raise SvymiError(
        f"No one estimate has the label {label!r}. The labels are {listing(labels)}."
        + suggestion(label, labels)
    )


def _short_names(index: pd.Index) -> list[str]:
    if index.nlevels > 1 and index.get_level_values(-1).nunique() == 1:
        index = index.droplevel(-1)
    return [
        ", ".join(map(str, label)) if isinstance(label, tuple) else str(label) for label in index
    ]


def _describe(weights: Floats, constant: float, names: list[str]) -> str:
    terms = [
        f"{'-' if weights[j] < 0 else '+'} "
        f"{'' if abs(weights[j]) == 1 else f'{abs(weights[j]):g} '}{names[j]}"
        for j in sorted(np.flatnonzero(weights), key=lambda j: weights[j] < 0)
    ]
    return " ".join(terms + [f"{-constant:+g}"] * bool(constant)).removeprefix("+ ")
