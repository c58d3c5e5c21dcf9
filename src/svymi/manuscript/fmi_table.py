"""The fraction of missing information of many columns, for an agency to publish."""

from collections.abc import Mapping

import pandas as pd

from svymi.information.graham import imputations_needed
from svymi.reporting.cells import fixed, interval
from svymi.reporting.frame import in_given_order
from svymi.reporting.table import Table

HEADERS = [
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
KEPT = (
    "estimate se p_missing deff_obs deff_com fmi fmi_low fmi_high fmi_he_obs fmi_he_com se_ratio "
    "m_needed"
)


def fmi_table(frames: Mapping[str, pd.DataFrame], m: int) -> Table:
    labels = [(name, term) for name, frame in frames.items() for term in frame.index]
    frame = pd.concat(frames.values()).set_axis(in_given_order(labels, ["variable", "term"]))
    frame["m_needed"] = imputations_needed(frame["fmi_high"].fillna(frame["fmi_he_com"]).fillna(0))
    rows = [
        [
            name if name == term else f"{name}: {term}",
            fixed(100 * row.p_missing, 1),
            fixed(row.deff_com, 1),
            fixed(row.fmi, 3),
            interval(row.fmi_low, row.fmi_high, 3),
            *(fixed(value, 3) for value in (row.fmi_he_obs, row.fmi_he_com, row.se_ratio)),
            fixed(row.m_needed, 0),
        ]
        for (name, term), row in zip(labels, frame.itertuples(), strict=True)
    ]
    return Table(
        f"Fraction of missing information of each mean and proportion, m = {m}",
        HEADERS,
        rows,
        frame[KEPT.split()],
    )
