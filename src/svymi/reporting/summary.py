"""Laying out a result's frame as tables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from svymi.information.graham import imputations_needed
from svymi.reporting.table import INDENT, Table, fixed, like_its_error, p_text


@dataclass(frozen=True)
class Account:
    """What a result says of how it was made.

    Attributes:
        statistic: "mean", "total", "proportion", "ratio", "quantile", "glm", "contrast" and so on.
        model_terms: For a regression, the positions of each term among a domain's coefficients.
        ratio_name: What the exponential of a coefficient is, if anything.
    """

    statistic: str
    title: str
    lines: tuple[tuple[str, str], ...] = ()
    notes: tuple[str, ...] = ()
    model_terms: Mapping[str, Sequence[int]] = field(default_factory=dict)
    ratio_name: str = ""

    @property
    def is_proportion(self) -> bool:
        return self.statistic.endswith("proportion")

    @property
    def scope(self) -> list[tuple[str, str]]:
        """The lines without which a published table could be misread."""
        return [line for line in self.lines if line[0] in ("Outcome", "Rows")]

    @property
    def tests_zero(self) -> bool:
        return bool(self.model_terms) or self.statistic in ("contrast", "pool", "apply")


def summary_table(
    frame: pd.DataFrame, account: Account, m: int, alpha: float, bootstrap: bool
) -> Table:
    level = f"{100 * (1 - alpha):g}%"
    columns: dict[str, Callable[[Any], str]] = {
        "estimate": lambda row: like_its_error(row.estimate, row.se),
        "SE": lambda row: like_its_error(row.se, row.se),
        "naive\nSE": lambda row: like_its_error(row.se_naive, row.se),
        f"{level} CI\nlow": lambda row: like_its_error(row.ci_low, row.se),
        "high": lambda row: like_its_error(row.ci_high, row.se),
        "df": lambda row: (
            fixed(row.df, 1 if row.df < 100 else 0) if row.df < 1e5 else f"{row.df:.0e}"
        ),
        "p": lambda row: p_text(row.p_value),
        "P\nmiss": lambda row: fixed(row.p_missing, 2),
        "deff\nobs": lambda row: fixed(row.deff_obs, 1),
        "deff\ncom": lambda row: fixed(row.deff_com, 1),
        "FMI": lambda row: fixed(row.fmi, 3),
        "He\n(3)": lambda row: fixed(row.fmi_he_obs, 3),
        "He\n(4)": lambda row: fixed(row.fmi_he_com, 3),
    }
    singly, has_he = "se_naive" in frame, frame["p_missing"].notna().any()
    omitted = ["FMI" if singly else "naive\nSE"] + ["p"] * (not account.tests_zero)
    omitted += (
        [] if has_he else [name for name in columns if name.startswith(("P\n", "deff", "He"))]
    )
    columns = {name: cell for name, cell in columns.items() if name not in omitted}
    df = "Satterthwaite" if bootstrap else "Barnard-Rubin" if m > 1 else "design"
    interval = f"{level} {'Korn-Graubard' if account.is_proportion else 't'}, on {df} df"
    lines = (*account.lines, ("Intervals", interval), *_sufficiency(frame, m))
    legend = []
    if has_he:
        legend.append(
            "P miss: share of rows imputed. deff: design effect of the observed rows and of the "
            "completed data. FMI: fraction of missing information. He (3), (4): the FMI that P and "
            "each deff predict (He et al. 2016)"
            + (
                "."
                if account.statistic in ("mean", "proportion")
                else "; derived for means, a rule of thumb here."
            )
        )
    rows, footnotes = labelled_rows(frame, lambda row: [cell(row) for cell in columns.values()])
    return Table(
        account.title, ["", *columns], rows, frame, lines, (*footnotes, *account.notes, *legend)
    )


def estimates_table(frame: pd.DataFrame, account: Account, alpha: float) -> Table:
    """The columns that a paper prints. Proportions are percentages, if they are reliable."""
    unit, first = 100 if account.is_proportion else 1, int(frame["n"].isna().all())

    def cells(row: Any) -> list[str]:
        if account.is_proportion and row.reliability == "suppress":
            return [f"{row.n:,.0f}", "*", "*", "*"]
        estimate, se, low, high = (
            fixed(unit * value, 1) if account.is_proportion else like_its_error(value, row.se)
            for value in (row.estimate, row.se, row.ci_low, row.ci_high)
        )
        return [
            f"{row.n:,.0f}",
            estimate,
            se,
            _span(low, high),
            *[p_text(row.p_value)] * account.tests_zero,
        ]

    headers = ["n", "%" if unit == 100 else "Estimate", "SE", f"{100 * (1 - alpha):g}% CI"]
    headers = ["", *headers[first:], *["p"] * account.tests_zero]
    rows, footnotes = labelled_rows(frame, lambda row: cells(row)[first:])
    return Table(account.title, headers, rows, frame, account.scope, (*footnotes, *account.notes))


def ratios_table(frame: pd.DataFrame, account: Account, alpha: float) -> Table:
    """Exponentiated coefficients, without the intercepts, which are no ratios."""
    baseline = {
        p for name in ("Intercept", "thresholds") for p in account.model_terms.get(name, ())
    }
    size = sum(map(len, account.model_terms.values())) or len(frame)
    kept = frame[[position % size not in baseline for position in range(len(frame))]]
    ratios = np.exp(kept[["estimate", "ci_low", "ci_high"]]).join(kept[["p_value", "fmi", "note"]])

    def cells(row: Any) -> list[str]:
        decimals = 2 if not row.ci_high - row.ci_low < 0.1 else 3
        estimate, low, high = (
            fixed(value, decimals) for value in (row.estimate, row.ci_low, row.ci_high)
        )
        return [estimate, _span(low, high), p_text(row.p_value)]

    rows, footnotes = labelled_rows(ratios, cells)
    headers = ["", account.ratio_name.capitalize(), f"{100 * (1 - alpha):g}% CI", "p"]
    return Table(account.title, headers, rows, ratios, account.scope, (*footnotes, *account.notes))


def labelled_rows(
    frame: pd.DataFrame, cells: Callable[[Any], list[str]]
) -> tuple[list[list[str]], list[str]]:
    """Rows under a heading for each domain, and the footnotes that their labels point to."""
    rows: list[list[str]] = []
    footnotes: dict[str, int] = {}
    grouped = frame.index.nlevels > 1
    one_term = grouped and frame.index.get_level_values(-1).nunique() == 1
    heading: list[Any] = []
    for row in frame.itertuples():
        *domain, term = row.Index if grouped else (row.Index,)
        texts = cells(row)
        label = str(term)
        if one_term:
            label = domain_label(frame.index.names, domain)
        elif grouped:
            if heading != domain:
                heading = domain
                rows.append([domain_label(frame.index.names, domain), *[""] * len(texts)])
            label = INDENT + label
        marks = "".join(
            f" [{footnotes.setdefault(note, len(footnotes) + 1)}]" for note in _remarks(row)
        )
        rows.append([label + marks, *texts])
    return rows, [f"[{number}] {note[0].upper()}{note[1:]}." for note, number in footnotes.items()]


def imputations_wanted(frame: pd.DataFrame) -> int:
    """The m that loses under 1% of power at the upper limit of the largest FMI."""
    return int(imputations_needed(frame["fmi_high"].fillna(0).max()))


def _sufficiency(frame: pd.DataFrame, m: int) -> Iterable[tuple[str, str]]:
    if m > 1:
        wanted, top = imputations_wanted(frame), frame["fmi_high"].fillna(0).max()
        verdict = f"yes, {wanted} would do" if m >= wanted else f"NO, use m = {wanted} or more"
        noise = (frame["mc_error"] / frame["se"]).fillna(0).max()
        yield (
            "Enough m",
            f"{verdict} for a power loss under 1% (FMI at most {top:.2f}); Monte Carlo error is at "
            f"most {noise:.0%} of an SE",
        )


def _remarks(row: Any) -> list[str]:
    flagged = getattr(row, "reliability", "show") != "show" and not np.isnan(row.estimate)
    remarks = [
        row.note,
        f"NCHS standard: {row.reliability} ({row.reliability_reason})" if flagged else "",
    ]
    return [remark for remark in remarks if remark]


def domain_label(names: Sequence[Any], values: Sequence[Any]) -> str:
    # A label speaks for itself; a number or True does not.
    return ", ".join(
        v if isinstance(v, str) else f"{n} = {v}" for n, v in zip(names, values, strict=False)
    )


def _span(low: str, high: str) -> str:
    return "-" if low == "-" else f"{low} to {high}"
