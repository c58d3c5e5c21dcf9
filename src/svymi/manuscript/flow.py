"""The rows that each step of a study's exclusions leaves."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from svymi.data.expressions import Expression
from svymi.engine.sample import ImputedSample
from svymi.errors import SvymiError
from svymi.reporting.cells import fixed
from svymi.reporting.summary import Footnotes
from svymi.reporting.table import Table


def flow(sample: ImputedSample, steps: Mapping[str, str]) -> Table:
    if not isinstance(steps, Mapping) or not steps:
        raise SvymiError(
            "flow takes each step's name and the rows that it keeps, as in {'Adults': 'age >= 20'}."
        )
    data, footnotes = sample.data, Footnotes()
    conditions = {
        str(name): sample.counted_rows.learn(Expression.parse(text, data.names))
        for name, text in steps.items()
    }
    varies = sample.weights_vary or data.varies(
        name for each in conditions.values() for name in each.columns
    )
    universe = (
        f"In the imputation's universe{f' ({sample.origin.where})' * bool(sample.origin.where)}"
    )
    names = ["All rows in the file", "With a positive weight", *conditions, universe]
    counts = np.zeros((data.m if varies else 1, len(names), 3))
    for imputation, own in enumerate(counts):
        weights = sample.sample(imputation).weights
        truths = [
            each.holds(
                {name: data.column(name, imputation) for name in each.columns},
                may_match_nothing=False,
            )
            for each in conditions.values()
        ]
        kept = np.ones(len(weights), dtype=bool)
        for row, truth in zip(
            own, [kept * 1.0, (weights > 0) * 1.0, *truths, data.counted * 1.0], strict=True
        ):
            unknown, kept = np.count_nonzero(np.isnan(truth) & kept), kept & (truth == 1)
            row[:] = kept.sum(), weights @ kept, unknown
    frame = pd.DataFrame(
        counts.mean(axis=0), pd.Index(names, name="step"), ["n", "population", "unknown"]
    )
    frame.insert(1, "excluded", -frame["n"].diff())
    # The two steps that the survey itself makes are shown only if they exclude someone.
    frame = frame[(frame["excluded"] != 0) | ~np.isin(np.arange(len(frame)), [1, len(frame) - 1])]
    rows = [
        [
            row.Index
            + footnotes.marks(
                f"{row.unknown:,.0f} of those excluded lack a value that this step needs"
                * bool(row.unknown)
            ),
            fixed(row.excluded, 0) if place else "",
            fixed(row.n, 0),
            fixed(row.population, 0),
        ]
        for place, row in enumerate(frame.itertuples())
    ]
    notes = [
        f"Counts that depend on imputed values are averaged over the {data.m} imputations."
    ] * bool(np.ptp(counts[:, :, 0], axis=0).any())
    return Table(
        "Flow of participants",
        ["Step", "Excluded", "Remaining", "Weighted\npopulation"],
        rows,
        frame,
        (),
        [*footnotes.lines, *notes],
    )
