"""A model's terms in a reader's words: never "q[T.Q2]"."""

import re
from collections.abc import Mapping
from typing import Any

from svymi.data.coding import Coefficient, Factor
from svymi.estimators.regression import Regression
from svymi.reporting.labels import Labels

SPLINES = ("rcs", "bs", "cr", "cc")


def level_of(factor: Factor, part: str) -> Any:
    """The level that a coefficient's part, such as "T.Q2", names; or None under other contrasts."""
    by_text = {str(level): level for level in factor.labels or ()}
    return by_text.get(part.removeprefix("T."), by_text.get(part))


def coefficient_name(coefficient: Coefficient, labels: Labels) -> str:
    """Its levels, and the names of its numbers."""
    texts = []
    for factor, part in coefficient.parts:
        name, level = factor_name(factor, labels), level_of(factor, part)
        if level is not None:
            alone = len(coefficient.parts) == 1
            texts.append((labels.level if alone else labels.group)(factor.name, level))
        elif factor.labels is None and factor.width == 1:
            texts.append(name)
        else:
            texts.append(f"{name}, term {int(part) + 1 if part.isdigit() else part.lstrip('.')}")
    return " × ".join(texts)


def coefficient_names(model: Regression, labels: Labels) -> dict[str, str]:
    """For each effect's label in a result, a name that needs no heading above it."""
    names: dict[str, str] = {}
    for each in model.coding.coefficients:
        name = coefficient_name(each, labels)
        if len(each.parts) == 1 and level_of(*each.parts[0]) is not None:
            name = f"{factor_name(each.parts[0][0], labels)}: {name}"
        if name:
            names |= {prefix + each.name: prefix + name for prefix in model.equations.values()}
    return names


def factor_name(factor: Factor, labels: Labels) -> str:
    """The caller's label, or else the expression without the formula's own syntax."""
    return expression_name(factor.name, factor.expression.columns, labels)


def expression_name(text: str, columns: tuple[str, ...], labels: Labels) -> str:
    if text in columns or labels.column(text) != text:
        return labels.column(text)
    function = text.partition("(")[0]
    if len(columns) == 1 and function in ("cut", "qcut", *SPLINES):
        return labels.column(columns[0]) + (" (spline)" if function in SPLINES else "")
    text = re.sub(r"^I\((.*)\)$", r"\1", text)
    text = re.sub(r"\bnp\.", "", text).replace(" == ", " = ")
    text = with_words(text, {name: labels.column(name) for name in columns})
    return re.sub(r" \*\* ([23])(?![\d.])", lambda power: "²³"[int(power[1]) - 2], text)


def with_words(text: str, words: Mapping[str, str]) -> str:
    """The text with some whole words or phrases replaced, in one pass."""
    if not (known := sorted(filter(None, words), key=len, reverse=True)):
        return text
    pattern = rf"(?<!\w)({'|'.join(map(re.escape, known))})(?!\w)"
    return re.sub(pattern, lambda found: words[found[0]], text)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]
