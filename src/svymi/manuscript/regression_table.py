"""Regressions side by side, as journals print them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import pandas as pd

from svymi.data.frames import Names, as_names
from svymi.errors import SvymiError, listing
from svymi.manuscript.model import FittedModel
from svymi.manuscript.regression_rows import Key, RegressionRows, Row, names_of
from svymi.manuscript.wording import capitalised
from svymi.reporting.frame import in_given_order
from svymi.reporting.labels import Labels, in_words
from svymi.reporting.summary import Footnotes
from svymi.reporting.table import Table

KINDS_IN_ORDER = ("heading", "level", "trend", "total")


def regression_table(
    models: Any, terms: Names = None, labels: Mapping[Any, Any] | None = None
) -> Table:
    """Regressions side by side, with odds, rate or hazard ratios where the models have them.

    A category gets a heading with its joint p-value, a row for each level with its unweighted cases
    and n, a reference row, and a p for trend if it has three or more levels in order. The models
    may come from different surveys or rows, so a complete-case fit can stand beside an imputed one.

    Args:
        models: The results of `glm`, `cox` or `fit`, by the headings of their columns; a list
            of them; or one result.
        terms: The terms to show, by their columns' names. The footnotes list the others as the
            adjustments. By default all are shown.
        labels: Display labels for columns and levels, as in `ImputedSurvey.table_one`.

    Returns:
        The table. Its `to_frame()` has the numbers by model, term and level, on the scale of the
        coefficients.

    Raises:
        SvymiError: If a result is of no regression, or no model has one of the `terms`.

    Examples:
        >>> import svymi
        >>> survey = svymi.simulated.survey()
        >>> models = {
        ...     "Crude": survey.glm("diabetes ~ education", "binomial"),
        ...     "Adjusted": survey.glm("diabetes ~ education + age + sex", "binomial"),
        ... }
        >>> table = svymi.regression_table(models, "education", {"education": "Education"})
        >>> [row[0].strip() for row in table.rows]
        ['Education', 'primary', 'secondary', 'college', 'p for trend', 'Total']
    """
    fitted, wanted, read = _named(models), as_names(terms, "terms"), Labels(labels)
    _require_terms(fitted, wanted)
    footnotes = Footnotes()
    parts = {name: RegressionRows(model, wanted, read, footnotes) for name, model in fitted.items()}
    row_labels = _row_labels([part.rows for part in parts.values()])
    headers, columns = [""], [list(row_labels.values())]
    counted: FittedModel | None = None
    for name, part in parts.items():
        rows = [part.rows.get(key, Row()) for key in row_labels]
        if counted is None or not _same_rows_and_outcome(counted, part.model):
            counted, counts = part.model, [""] * len(rows)
            headers.append("Cases / n" if any("cases" in row.numbers for row in rows) else "n")
            columns.append(counts)
        counts[:] = [earlier or row.count for earlier, row in zip(counts, rows, strict=True)]
        headers += [f"{name}\n{_abbreviation(part.model, read)} (95% CI)".strip(), "p"]
        columns += [[row.estimate for row in rows], [row.p for row in rows]]
    notes = [*footnotes.lines, *_notes(parts, read), _legend(parts, read)]
    cells = [list(row) for row in zip(*columns, strict=True)]
    return Table(_title(fitted, read), headers, cells, _numbers(parts), (), notes)


def _named(models: Any) -> dict[str, FittedModel]:
    if isinstance(models, list | tuple):
        models = {f"Model {number}": model for number, model in enumerate(models, 1)}
    named = models if isinstance(models, Mapping) else {"": models}
    if not named:
        raise SvymiError("regression_table needs at least one model.")
    return {
        str(name): FittedModel.of(result, "regression_table", whole=True)
        for name, result in named.items()
    }


def _require_terms(models: Mapping[str, FittedModel], wanted: Sequence[str]) -> None:
    known = [name for model in models.values() for f in model.factors for name in names_of(f)]
    known += [each.term for model in models.values() for each in model.coefficients()]
    if absent := [name for name in wanted if name not in known]:
        raise SvymiError(
            f"No model has the term {listing(absent)}; they have "
            f"{listing(dict.fromkeys(known), 12)}."
        )


def _row_labels(parts: Sequence[Mapping[Key, Row]]) -> dict[Key, str]:
    """The rows of all the models, with each term's together."""
    labels = {key: row.label for part in parts for key, row in part.items()}
    terms = list(dict.fromkeys(key.term for key in labels))

    def place(key: Key) -> tuple[bool, int, int]:
        return key.kind == "total", terms.index(key.term), KINDS_IN_ORDER.index(key.kind)

    return {key: labels[key] for key in sorted(labels, key=place)}


def _same_rows_and_outcome(first: FittedModel, second: FittedModel) -> bool:
    """Such models share a column of counts, though each may have had imputations of its own."""
    one, other = (model.fitted.sample for model in (first, second))
    if one.indexed is not other.indexed:
        return False
    # Two branches of one survey may give one name to different derived variables.
    if any(
        derivation is not other.data.derivations.get(name, derivation)
        for name, derivation in one.data.derivations.items()
    ):
        return False

    def rows_and_outcome(model: FittedModel) -> tuple[Any, ...]:
        skipping = {each.name for each in model.fitted.analysis.domains.variables if each.skips}
        regression = model.regression
        outcome = regression.formula.outcome.source, list(regression.equations)
        return model.fitted.request.where, skipping, outcome

    return rows_and_outcome(first) == rows_and_outcome(second)


def _abbreviation(model: FittedModel, labels: Labels) -> str:
    if not model.has_ratios:
        return "β"
    return "".join(word[0] for word in model.effect_name(labels).split()).upper()


def _numbers(parts: Mapping[str, RegressionRows]) -> pd.DataFrame:
    found = [
        ((name, key.term, key.level), row.numbers)
        for name, part in parts.items()
        for key, row in part.rows.items()
        if row.numbers
    ]
    index = in_given_order([label for label, _ in found], ["model", "term", "level"])
    return pd.DataFrame([dict(numbers) for _, numbers in found], index)


def _title(models: Mapping[str, FittedModel], labels: Labels) -> str:
    kinds = dict.fromkeys(f"{model.effect_name(labels)}s" for model in models.values())
    outcomes = dict.fromkeys(model.outcome_name(labels) for model in models.values())
    return capitalised(f"{in_words(list(kinds))} for {in_words(list(outcomes))}")


def _notes(parts: Mapping[str, RegressionRows], labels: Labels) -> Iterator[str]:
    """What holds for all the models, and then what is each one's own."""
    facts = {name: list(_facts(part, labels)) for name, part in parts.items()}
    first, *others = facts.values()
    common = [fact for fact in first if all(fact in own for own in others)]
    if common:
        yield " ".join(common)
    for name, own in facts.items():
        if particular := [fact for fact in own if fact not in common]:
            yield f"{name}. {' '.join(particular)}"


def _facts(part: RegressionRows, labels: Labels) -> Iterator[str]:
    model = part.model
    yield from (f"{name}: {text}." for name, text in model.scope(labels))
    shown = {factor for own in part.shown for each in own for factor, _ in each.parts}
    if adjustments := model.adjustments(shown, labels):
        yield f"Adjusted for {adjustments}."
    elif len(model.factors) == 1:
        yield "Unadjusted."
    share = model.result.estimates.facts["p_missing"].max()
    if share > 0:
        used = "One imputation" if model.result.m == 1 else f"{model.result.m} imputations"
        yield f"{used}, with a value imputed in {100 * share:.1f}% of rows."
    else:
        yield "No value was imputed."


def _legend(parts: Mapping[str, RegressionRows], labels: Labels) -> str:
    models = [part.model for part in parts.values()]
    kinds = dict.fromkeys(
        f"{_abbreviation(model, labels)}, {model.effect_name(labels)}" for model in models
    )
    sentences = [
        f"{'; '.join(kinds)}; CI, confidence interval.",
        "Estimates are weighted and allow for the design.",
        "Counts are unweighted, and averaged over any imputations.",
    ]
    rows = [(key, row) for part in parts.values() for key, row in part.rows.items()]
    if any(key.kind == "heading" and row.p and not row.estimate for key, row in rows):
        sentences.append("The p beside a heading tests all its coefficients together.")
    if any(key.kind == "trend" for key, _ in rows):
        sentences.append("The p for trend scores the levels 1, 2, 3 and so on.")
    return " ".join(sentences)
