"""Regressions side by side, as journals print them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from svymi.data.coding import Coefficient, Factor
from svymi.data.frames import Names, as_names
from svymi.errors import SvymiError, listing
from svymi.manuscript.counts import cases_and_rows
from svymi.manuscript.model import FittedModel, display_name, is_ordered, level_of, readable
from svymi.pooling.joint import as_row
from svymi.reporting.cells import count_of, effect, fixed, p_value
from svymi.reporting.frame import in_given_order
from svymi.reporting.grid import INDENT
from svymi.reporting.labels import Labels
from svymi.reporting.summary import Footnotes
from svymi.reporting.table import Table

ABBREVIATIONS = {"odds ratio": "OR", "rate ratio": "RR", "hazard ratio": "HR", "": "β"}
TREND = "p for trend"


@dataclass
class _Row:
    """One model's part of a row. `numbers` go into the table's frame."""

    count: str = ""
    estimate: str = ""
    p: str = ""
    numbers: Mapping[str, Any] = field(default_factory=dict)


def regression_table(
    models: Any, terms: Names = None, labels: Mapping[Any, Any] | None = None
) -> Table:
    """Regressions side by side, with odds, rate or hazard ratios where the models have them.

    A category gets a heading with its joint p-value, a row for each level with its unweighted cases
    and n, a reference row, and a p for trend if it has three or more levels in order. The models
    may come from different surveys or rows, so a complete-case fit can stand beside an imputed one.

    Args:
        models: The results of `glm`, `cox` or `fit`, by the headings of their columns; or one
            result.
        terms: The terms to show, by their columns' names. The footnotes list the others as the
            adjustments. By default all are shown.
        labels: Display labels for columns and levels, as in `ImputedSurvey.table_one`.

    Returns:
        The table. Its `to_frame()` has the numbers on the scale of the coefficients.

    Raises:
        SvymiError: If a result is of no regression, or no model has one of the `terms`.

    Examples:
        >>> import svymi
        >>> survey = svymi.simulated.survey()
        >>> models = {
        ...     "Crude": survey.glm("diabetes ~ education", "binomial"),
        ...     "Adjusted": survey.glm("diabetes ~ education + age + sex", "binomial"),
        ... }
        >>> table = svymi.regression_table(
        ...     models, terms="education", labels={"education": "Education"}
        ... )
        >>> [row[0].strip() for row in table.rows]
        ['Education', 'primary', 'secondary', 'college', 'p for trend', 'All rows']
    """
    if isinstance(models, list | tuple):
        models = {f"Model {number}": model for number, model in enumerate(models, 1)}
    named = models if isinstance(models, Mapping) else {"": models}
    fitted = {
        str(name): FittedModel.of(result, "regression_table", whole=True)
        for name, result in named.items()
    }
    wanted, read, footnotes = as_names(terms, "terms"), Labels(labels), Footnotes()
    present = [
        name
        for model in fitted.values()
        for f in model.regression.coding.factors.values()
        for name in _names(f)
    ]
    if not fitted or (
        absent := [
            name
            for name in wanted
            if name not in present
            and not any(name in m.regression.coding.terms for m in fitted.values())
        ]
    ):
        raise SvymiError(
            f"No model has the term {listing(absent if fitted else wanted)}; they have "
            f"{listing(dict.fromkeys(present), 12)}."
        )
    parts = {name: dict(_rows(model, wanted, read, footnotes)) for name, model in fitted.items()}
    keys = _in_order([key for part in parts.values() for key in part])
    for name, model in fitted.items():
        cases, rows = cases_and_rows(model)
        parts[name]["", "All rows"] = _Row(count_of(None if cases is None else cases[0], rows[0]))
    keys.append(("", "All rows"))
    headers, columns, last = (
        [""],
        [[INDENT * bool(term and label != term) + label for term, label in keys]],
        [""] * len(keys),
    )
    for name, part in parts.items():
        cells = [part.get(key, _Row()) for key in keys]
        counts = [cell.count for cell in cells]
        # Models of the same rows share one column of counts.
        if any(
            new and old and new != old for new, old in zip(counts, last, strict=True)
        ) or not any(last):
            headers.append("Cases / n" if "/" in counts[-1] else "n")
            columns.append(last := counts)
        else:
            last[:] = [old or new for new, old in zip(counts, last, strict=True)]
        kind = ABBREVIATIONS[fitted[name].result.estimates.traits.ratio_name]
        headers += [f"{name}\n{kind} (95% CI)".strip(), "p"]
        columns += [[cell.estimate for cell in cells], [cell.p for cell in cells]]
    numbers = {
        (name, *key): row.numbers
        for name, part in parts.items()
        for key, row in part.items()
        if row.numbers
    }
    frame = pd.DataFrame(
        list(numbers.values()),
        in_given_order(list(numbers), ["model", "term", "level"]) if numbers else None,
    )
    return Table(
        _title(fitted, read),
        headers,
        [list(row) for row in zip(*columns, strict=True)],
        frame,
        (),
        [*footnotes.lines, *_notes(fitted, wanted, read, keys)],
    )


def _names(factor: Factor) -> tuple[str, ...]:
    return factor.name, factor.expression.text, *factor.expression.columns


def _shown(model: FittedModel, wanted: Sequence[str]) -> Iterator[list[Coefficient]]:
    """Each term's coefficients, in the order asked for, or else the formula's."""
    order = [":".join(f.text for f in term) for term in model.regression.formula.terms]
    terms = sorted(
        dict.fromkeys(each.term for each in model.coefficients()),
        key=lambda term: order.index(term) if term in order else len(order),
    )
    for name in wanted or [None]:
        for term in list(terms):
            own = model.coefficients(term)
            if name in (None, term) or (
                any(name in _names(f) for f, _ in own[0].parts)
                and all({*_names(f)} & {*wanted} for f, _ in own[0].parts)
            ):
                terms.remove(term)
                yield own


def _rows(
    model: FittedModel, wanted: Sequence[str], labels: Labels, footnotes: Footnotes
) -> Iterator[tuple[tuple[str, str], _Row]]:
    """Each row by its term's heading and its own label."""
    result, frame = model.result, model.result.to_frame()
    ratio, records = (
        bool(result.estimates.traits.ratio_name),
        {row.Index: row for row in frame.itertuples()},
    )
    trends: dict[Factor, pd.DataFrame] = {}

    def estimated(label: str, count: str = "") -> _Row:
        row, kept = (
            records[label],
            frame.loc[label, ["estimate", "se", "df", "ci_low", "ci_high", "p_value", "fmi"]],
        )
        cell = effect(row, ratio)
        return _Row(
            count,
            cell + footnotes.marks(row.note) if np.isnan(row.se) else cell,
            p_value(row.p_value),
            kept.to_dict(),
        )

    for outcome, prefix in model.regression.equations.items():
        for own in _shown(model, wanted):
            factors = [factor for factor, _ in own[0].parts]
            heading = f"{labels.level(model.regression.outcome.name, outcome)}: " * bool(
                prefix
            ) + " × ".join(display_name(f, labels) for f in factors)
            if len(own) == 1 and not any(factor.labels for factor in factors):
                yield (heading, heading), estimated(prefix + own[0].name)
                continue
            places = frame.index.get_indexer([prefix + each.name for each in own]).tolist()
            p = as_row(lambda places=places: result.estimates.pooled.test_some(places))["p_value"]  # type: ignore[misc]
            yield (
                (heading, heading),
                _Row(p=p_value(p), numbers={"p_value": p}) if len(own) > 1 else _Row(),
            )
            factor, by_level = factors[0], {level_of(*each.parts[0]): each for each in own}
            if len(factors) > 1 or None in by_level:
                # A spline's own coefficients mean nothing to a reader.
                for each in own if all(f.width == 1 for f in factors) else ():
                    yield (
                        (heading, readable(each, labels, with_names=False)),
                        estimated(prefix + each.name),
                    )
                continue
            cases, rows = cases_and_rows(model, factor)
            for place, level in enumerate(factor.labels or ()):
                count = count_of(None if cases is None else cases[place], rows[place])
                reference = _Row(
                    count, f"{fixed(ratio, 2 * ratio)} (reference)", numbers={"estimate": 0.0}
                )
                yield (
                    (heading, labels.level(factor.name, level)),
                    estimated(prefix + by_level[level].name, count)
                    if level in by_level
                    else reference,
                )
            alone = sum(
                factor in (f for f, _ in each.parts) for each in model.coefficients()
            ) == len(own)
            if len(rows) > 2 and alone and is_ordered(factor) and _is_graded(factor, model):
                if factor not in trends:
                    trends[factor] = model.trend(factor.expression.text).to_frame()
                p = trends[factor].loc[prefix + factor.expression.text, "p_value"]
                yield (heading, TREND), _Row(p=p_value(p), numbers={"p_value": p})


def _is_graded(factor: Factor, model: FittedModel) -> bool:
    """A trend that nobody asked for needs more than an order of display: races have that, and
    codes.
    """
    column = model.fitted.sample.data.variable(factor.expression.columns[0]).column
    if factor.expression.is_column or factor.expression.is_category:
        return column.ordered or (
            not column.is_numeric
            and all(any(map(str.isdigit, str(label))) for label in factor.labels or ())
        )
    return factor.ordered


def _in_order(keys: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    terms = list(dict.fromkeys(term for term, _ in keys))
    return sorted(dict.fromkeys(keys), key=lambda key: (terms.index(key[0]), key[1] == TREND))


def _title(models: Mapping[str, FittedModel], labels: Labels) -> str:
    kinds = dict.fromkeys(
        model.result.estimates.traits.ratio_name or "coefficient" for model in models.values()
    )
    outcomes = dict.fromkeys(
        labels.column(model.regression.outcome_name) for model in models.values()
    )
    return f"{' and '.join(f'{kind}s' for kind in kinds).capitalize()} for {' and '.join(outcomes)}"


def _notes(
    models: Mapping[str, FittedModel],
    wanted: Sequence[str],
    labels: Labels,
    keys: Sequence[tuple[str, str]],
) -> Iterator[str]:
    scopes = {
        name: [f"{key}: {text}." for key, text in model.result.estimates.traits.scope]
        for name, model in models.items()
    }
    common = [
        line for line in next(iter(scopes.values())) if all(line in own for own in scopes.values())
    ]
    yield from common
    for name, model in models.items():
        shown = {factor for own in _shown(model, wanted) for factor, _ in own[0].parts}
        others = dict.fromkeys(
            display_name(f, labels)
            for f in model.regression.coding.factors.values()
            if f not in shown
        )
        share = model.result.estimates.facts["p_missing"].max()
        facts = [f"adjusted for {', '.join(others)}"] * bool(others)
        facts.append(
            f"{model.result.m} imputations, with a value imputed in {100 * share:.1f}% of rows"
            if share > 0
            else "no value imputed"
        )
        line = "; ".join(facts)
        yield " ".join(
            [
                f"{name}: {line}." if name else f"{line[0].upper()}{line[1:]}.",
                *(own for own in scopes[name] if own not in common),
            ]
        )
    kinds = dict.fromkeys(model.result.estimates.traits.ratio_name for model in models.values())
    legend = "; ".join(f"{ABBREVIATIONS[kind]}, {kind or 'coefficient'}" for kind in kinds)
    trend = " The p for trend scores the levels 1, 2, 3 and so on." * any(
        label == TREND for _, label in keys
    )
    yield (
        f"{legend}; CI, confidence interval. Estimates are weighted and allow for the design. "
        "Counts are "
        "unweighted, and averaged over any imputations. A heading's p tests all its rows "
        f"together.{trend}"
    )
