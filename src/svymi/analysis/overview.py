"""Tables that describe many columns at once."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from svymi.analysis.agreement import checked
from svymi.analysis.association import association
from svymi.analysis.descriptive import describe, quantiles
from svymi.analysis.engine import run
from svymi.analysis.outcomes import column_factor
from svymi.analysis.study import Study
from svymi.errors import SvymiError
from svymi.information.graham import imputations_needed
from svymi.pooling.joint import FTest
from svymi.reporting.result import PooledResult, as_row
from svymi.reporting.summary import domain_label
from svymi.reporting.table import INDENT, Table, fixed, like_its_error, p_text

OVERALL = "Overall"


def table_one(
    study: Study, columns: Sequence[str], by: str | None, where: str | None, medians: Sequence[str]
) -> Table:
    if not set(columns) - {by} or not (by is None or isinstance(by, str)):
        raise SvymiError("table_one takes a list of columns, and one column as by=.")
    rows, frames, notes = [], {}, dict[str, None]()
    for name in (name for name in columns if name != by):
        results = [
            _describe(study, name, group, where, name in medians)
            for group in dict.fromkeys([None, by])
        ]
        frame = pd.concat(
            [pd.concat({OVERALL: results[0].to_frame()}), *(r.to_frame() for r in results[1:])]
        )
        frame.index.names = ["group", "term"]
        test: dict[str, Any] = {"p_value": np.nan, "note": ""}
        if by is not None and name not in medians:
            numeric = study.data.variable(name).column.is_numeric
            test = as_row(
                partial(_equal_means, results[1])
                if numeric
                else partial(association, study, name, by, where)
            )
        notes |= dict.fromkeys(results[-1].account.notes)
        frames[name] = frame.assign(p_value=test["p_value"])
        rows += _rows(name, frames[name], len(results[0].params), name in medians, by is not None)
        notes |= {
            f"{name}: {note}.": None for note in (*frame["note"], test["note"].rstrip(".")) if note
        }
    groups = {
        name: frame.groupby(level=0, sort=False)["n"].first() for name, frame in frames.items()
    }
    sizes = pd.DataFrame(groups).max(axis=1)
    headers = [
        "",
        *(f"{domain_label([by], [group])}\nn = {n:,.0f}" for group, n in sizes.items()),
        "%\nimputed",
        *["p"] * (by is not None),
    ]
    legend = f"Weighted estimates, pooled over {study.data.m} data set(s); n counts rows."
    if by is not None:
        legend += " p: adjusted Wald test of equal means, or Rao-Scott test of association."
    if any("*" in row for row in rows):
        legend += " *: does not meet the NCHS standard for proportions."
    title = "Characteristics" + (f" by {by}" if by else "")
    scope = results[0].account.scope
    return Table(
        title, headers, rows, pd.concat(frames, names=["variable"]), scope, (*notes, legend)
    )


def fmi_table(study: Study, columns: Sequence[str], where: str | None) -> Table:
    frames = {name: _describe(study, name, None, where, False).to_frame() for name in columns}
    if not frames:
        raise SvymiError("No column was imputed.")
    frame = pd.concat(frames, names=["variable"])
    frame["m_needed"] = imputations_needed(frame["fmi_high"].fillna(frame["fmi_he_com"]).fillna(0))
    rows = [
        [
            name if name == term else f"{name}: {term}",
            fixed(100 * row.p_missing, 1),
            fixed(row.deff_com, 1),
            fixed(row.fmi, 3),
            f"{fixed(row.fmi_low, 3)} to {fixed(row.fmi_high, 3)}",
            fixed(row.fmi_he_obs, 3),
            fixed(row.fmi_he_com, 3),
            fixed(row.se_ratio, 3),
            str(row.m_needed),
        ]
        for (name, term), row in zip(frame.index, frame.itertuples(), strict=True)
    ]
    headers = [
        "",
        "%\nimputed",
        "deff",
        "FMI",
        "95% Monte Carlo\ninterval",
        "He (3)",
        "He (4)",
        "SE\nratio",
        "m\nneeded",
    ]
    kept = [
        "estimate",
        "se",
        "p_missing",
        "deff_obs",
        "deff_com",
        "fmi",
        "fmi_low",
        "fmi_high",
        "fmi_he_obs",
        "fmi_he_com",
        "se_ratio",
        "m_needed",
    ]
    return Table(
        f"Fraction of missing information of each mean and proportion, m = {study.data.m}",
        headers,
        rows,
        frame[kept],
    )


def _describe(
    study: Study, name: str, by: str | None, where: str | None, median: bool
) -> PooledResult:
    request = (
        quantiles(study, name, [0.5, 0.25, 0.75], by, where)
        if median
        else describe(study, None, column_factor(name), by, where)
    )
    return run(study, checked(study, request))


def _equal_means(means: PooledResult) -> FTest:
    present = np.flatnonzero(means.to_frame()["n"].to_numpy() > 0)
    if len(present) < 2:
        raise SvymiError("There is only one group to compare.")
    return means.wald_test(np.diff(np.eye(len(means.params))[present], axis=0))


def _rows(
    name: str, frame: pd.DataFrame, terms: int, median: bool, tested: bool
) -> list[list[str]]:
    records = list(frame.itertuples())
    tail = [fixed(100 * records[0].p_missing, 1), *[p_text(records[0].p_value)] * tested]
    if median:
        groups = zip(records[0::3], records[1::3], records[2::3], strict=True)
        cells = [
            [
                f"{quartile.estimate:.3g}"
                if abs(quartile.estimate) < 1000
                else fixed(quartile.estimate, 0)
                for quartile in group
            ]
            for group in groups
        ]
        return [
            [f"{name}, median (Q1, Q3)", *("{} ({}, {})".format(*cell) for cell in cells), *tail]
        ]
    if "reliability" not in frame:
        # One digit fewer than a summary gives, as is usual in a first table.
        unit = 10 * np.nanmax([0, *frame["se"]])
        return [
            [
                f"{name}, mean (SE)",
                *(
                    f"{like_its_error(r.estimate, unit)} ({like_its_error(r.se, unit)})"
                    for r in records
                ),
                *tail,
            ]
        ]
    levels = [
        [
            INDENT + str(records[k].Index[-1]),
            *map(_percentage, records[k::terms]),
            *[""] * len(tail),
        ]
        for k in range(terms)
    ]
    return [[f"{name}, % (SE)", *[""] * (len(records) // terms), *tail], *levels]


def _percentage(row: Any) -> str:
    return (
        "*"
        if row.reliability == "suppress"
        else f"{fixed(100 * row.estimate, 1)} ({fixed(100 * row.se, 1)})"
    )
