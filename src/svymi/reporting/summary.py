"""Laying out a result's frame as tables."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from svymi.engine.collect import MODEL_TERM
from svymi.engine.run import Estimates
from svymi.information.graham import imputations_wanted
from svymi.reporting.cells import (
    WITHHELD,
    Cell,
    Number,
    decimals_for,
    fixed,
    interval,
    p_value,
    ratio_decimals,
)
from svymi.reporting.frame import in_given_order
from svymi.reporting.grid import INDENT
from svymi.reporting.labels import Labels
from svymi.reporting.table import Table

# From a row of a result's frame to the text of a cell.
Column: TypeAlias = Callable[[Any], str]
Columns: TypeAlias = Mapping[str, Column]

COST_OF_MISSING_VALUES: Columns = {
    "P\nmiss": lambda row: fixed(row.p_missing, 2),
    "deff\nobs": lambda row: fixed(row.deff_obs, 1),
    "deff\ncom": lambda row: fixed(row.deff_com, 1),
    "FMI": lambda row: fixed(row.fmi, 3),
    "He\n(3)": lambda row: fixed(row.fmi_he_obs, 3),
    "He\n(4)": lambda row: fixed(row.fmi_he_com, 3),
}
LEGEND = (
    "P miss: share of rows imputed. deff: design effect of the observed rows and of the completed "
    "data. FMI: fraction of missing information. He (3), (4): the FMI that P and each deff predict "
    "(He et al. 2016)"
)


RELIABILITY = {
    "suppress": f"withheld ({WITHHELD}) under the NCHS standard",
    "review": "the NCHS standard asks for a review",
    "footnote": "under the NCHS standard",
}


def summary_table(frame: pd.DataFrame, estimates: Estimates, alpha: float) -> Table:
    """A regression's estimates come first, and how they were made after. Others have one table."""
    traits, pooled, level = estimates.traits, estimates.pooled, percent_of(alpha)
    columns = _estimate_columns(frame, level, traits.tests_zero)
    costs, legend = dict(COST_OF_MISSING_VALUES), []
    if frame["p_missing"].notna().any():
        legend = [
            LEGEND + ("." if traits.is_mean else "; derived for means, a rule of thumb here.")
        ]
    else:
        costs = {"FMI": costs["FMI"]}
    if frame["fmi"].isna().all():
        del costs["FMI"]
    df_name = pooled.df_name if pooled.analyses.m > 1 else "design"
    method = (
        *traits.method,
        ("Intervals", f"{level} {traits.limits.name}, on {df_name} df"),
        *_sufficiency(frame, pooled.analyses.m),
    )
    if not traits.model_terms:
        preamble, notes = (*traits.scope, *method), (*estimates.notes, *legend)
        return _table(traits.title, frame, columns | costs, preamble, notes)
    if traits.ratio_name:
        baseline = set(frame.index[estimates.facts[MODEL_TERM].isin(traits.baseline)])
        columns[traits.ratio_name.replace(" ", "\n")] = lambda row: (
            "" if row.Index in baseline else _ratio(row)[0]
        )
        columns[f"its {level} CI"] = lambda row: "" if row.Index in baseline else _ratio(row)[1]
    size = frame["n"].iloc[:: len(frame) // _domain_count(frame)].sum()
    preamble = (*traits.scope, ("n", f"{size:,.0f}"))
    first = _table(traits.title, frame, columns, preamble, estimates.notes)
    title = "How it was estimated, and what the missing values cost"
    return replace(first, continued=[_table(title, frame.assign(note=""), costs, method, legend)])


def _estimate_columns(frame: pd.DataFrame, level: str, with_p: bool) -> dict[str, Column]:
    names = {
        "estimate": "estimate",
        "SE": "se",
        "naive\nSE": "se_naive",
        "He's\nSE": "se_he",
        f"{level} CI\nlow": "ci_low",
        "high": "ci_high",
    }
    columns = {header: _like_the_se(name) for header, name in names.items() if name in frame}
    columns["df"] = _df
    if with_p:
        columns["p"] = lambda row: p_value(row.p_value)
    return columns


def estimates_table(
    frame: pd.DataFrame, estimates: Estimates, alpha: float, thousands: bool | None, labels: Labels
) -> Table:
    """The columns that a paper prints. It withholds what fails the NCHS standard."""
    traits = estimates.traits
    is_total = traits.on_empty_domain == 0
    if thousands is None:
        thousands = is_total and in_thousands(frame["se"])
    unit = 100 if traits.percent else 1e-3 if thousands else 1

    def decimals(row: Any) -> int:
        if traits.percent:
            return 1
        if traits.limits.null == 1:
            return ratio_decimals(row.ci_low, row.ci_high)
        if is_total:
            return decimals_for(unit * row.estimate, unit * row.se, 2) if row.se > 0 else 0
        return decimals_for(unit * row.estimate, unit * row.se)

    def published(cell: Callable[..., Cell], *names: str) -> Column:
        def text(row: Any) -> str:
            if getattr(row, "reliability", "") == "suppress":
                return Cell.of("{}", *[WITHHELD] * len(names))
            return cell(*(unit * getattr(row, name) for name in names), decimals(row))

        return text

    columns: dict[str, Column] = {}
    if frame["n"].notna().any():
        columns["n"] = lambda row: fixed(row.n, 0)
    heading = "%" if traits.percent else "Estimate,\nthousands" if thousands else "Estimate"
    columns[heading] = published(fixed, "estimate")
    columns["SE"] = published(fixed, "se")
    columns[f"{percent_of(alpha)} CI"] = published(interval, "ci_low", "ci_high")
    if traits.tests_zero:
        columns["p"] = lambda row: p_value(row.p_value)
    variable = traits.outcome.columns[0] if traits.outcome and traits.outcome.columns else None
    shown = frame.set_axis(_labelled(frame.index, variable, labels)) if labels else frame
    table = _table(traits.title, shown, columns, labels.scope(traits.scope), estimates.notes)
    return replace(table, numbers=frame)


def in_thousands(errors: pd.Series) -> bool:
    """Whether totals with these standard errors lose nothing by being shown in thousands."""
    return bool(errors[errors > 0].min() >= 1000)


def reliability_note(row: Any) -> str:
    verdict = getattr(row, "reliability", "show")
    if verdict == "show" or np.isnan(row.estimate):
        return ""
    return f"{RELIABILITY[verdict]}: {row.reliability_reason}"


def _labelled(index: pd.Index, variable: str | None, labels: Labels) -> pd.Index:
    """A term is a column's name, or a level of `variable` or of the row's own "variable"."""
    rows = []
    for row in index if index.nlevels > 1 else ((term,) for term in index):
        parts = dict(zip(index.names, row, strict=True))
        own, term = parts.get("variable", variable), row[-1]
        texts = [
            labels.column(part) if name == "variable" else labels.group(name, part)
            for name, part in zip(index.names, row[:-1], strict=False)
        ]
        rows.append((*texts, labels.level(own, term, otherwise=labels.column(term))))
    found = in_given_order(rows, index.names)
    return found if index.nlevels > 1 else found.get_level_values(0)


def ratios_table(frame: pd.DataFrame, estimates: Estimates, alpha: float) -> Table:
    """Exponentiated estimates, without the intercepts, which are no ratios."""
    traits = estimates.traits
    kept = (
        frame[~estimates.facts[MODEL_TERM].isin(traits.baseline).to_numpy()]
        if traits.model_terms
        else frame
    )
    columns: Columns = {
        traits.ratio_name.capitalize(): lambda row: _ratio(row)[0],
        f"{percent_of(alpha)} CI": lambda row: _ratio(row)[1],
        "p": lambda row: p_value(row.p_value),
    }
    with np.errstate(over="ignore"):
        ratios = np.exp(kept[["estimate", "ci_low", "ci_high"]]).assign(
            **kept[["p_value", "fmi", "note"]]
        )
    return replace(
        _table(traits.title, kept, columns, traits.scope, estimates.notes), numbers=ratios
    )


def percent_of(alpha: float) -> str:
    return f"{100 * (1 - alpha):g}%"


def domain_label(names: Sequence[Any], values: Sequence[Any]) -> str:
    # A label speaks for itself; a number or True does not.
    return ", ".join(
        v if isinstance(v, str) else f"{n} = {v}" for n, v in zip(names, values, strict=False)
    )


class Footnotes:
    """Numbers each note when it is first marked."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def marks(self, *notes: str) -> str:
        return "".join(
            f" [{self._numbers.setdefault(n, len(self._numbers) + 1)}]"
            for n in dict.fromkeys(notes)
            if n
        )

    @property
    def lines(self) -> list[str]:
        return [
            f"[{number}] {note[0].upper()}{note[1:].rstrip('.')}."
            for note, number in self._numbers.items()
        ]


def _table(
    title: str,
    frame: pd.DataFrame,
    columns: Columns,
    preamble: Sequence[tuple[str, str]],
    notes: Sequence[str],
) -> Table:
    """Rows under a heading for each domain, and the footnotes that their labels point to."""
    rows, footnotes = [], Footnotes()
    grouped = frame.index.nlevels > 1
    one_term = grouped and frame.index.get_level_values(-1).nunique() == 1
    heading: list[Any] = []
    for row in frame.itertuples():
        *domain, term = row.Index if grouped else (row.Index,)
        label = ", ".join(map(str, term)) if isinstance(term, tuple) else str(term)
        if one_term:
            label = domain_label(frame.index.names, domain)
        elif grouped:
            if heading != domain:
                heading = domain
                rows.append([domain_label(frame.index.names, domain), *[""] * len(columns)])
            label = INDENT + label
        marks = footnotes.marks(row.note, reliability_note(row))
        rows.append([label + marks, *(cell(row) for cell in columns.values())])
    return Table(title, ["", *columns], rows, frame, preamble, (*footnotes.lines, *notes))


def _like_the_se(name: str) -> Callable[[Any], str]:
    def text(row: Any) -> str:
        number = Number(getattr(row, name), decimals_for(row.estimate, row.se))
        return Cell.of("{}" if len(number.text()) <= 11 else f"{number.value:.4g}", number)

    return text


def _df(row: Any) -> str:
    return fixed(row.df, 1 if row.df < 100 else 0) if not row.df >= 1e5 else f"{row.df:.0e}"


def _ratio(row: Any) -> tuple[Cell, Cell]:
    with np.errstate(over="ignore"):
        estimate, low, high = np.exp([row.estimate, row.ci_low, row.ci_high])
    decimals = ratio_decimals(low, high)
    return fixed(estimate, decimals), interval(low, high, decimals)


def _domain_count(frame: pd.DataFrame) -> int:
    return len(frame.index.droplevel(-1).unique()) if frame.index.nlevels > 1 else 1


def _sufficiency(frame: pd.DataFrame, m: int) -> Iterator[tuple[str, str]]:
    if m > 1:
        wanted = imputations_wanted(frame["fmi_high"].to_numpy())
        top = frame["fmi_high"].fillna(0).max()
        verdict = f"yes, {wanted} would do" if m >= wanted else f"NO, use m = {wanted} or more"
        noise = (frame["mc_error"] / frame["se"]).fillna(0).max()
        yield (
            "Enough m",
            f"{verdict} for a power loss under 1% (FMI at most {top:.2f}); Monte Carlo error is at "
            f"most {noise:.0%} of an SE",
        )
