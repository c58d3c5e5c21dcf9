"""The rows that each step of a study's exclusions leaves."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from svymi.arrays import Floats
from svymi.data.expressions import Expression
from svymi.engine.sample import ImputedSample
from svymi.errors import SvymiError
from svymi.reporting.cells import fixed
from svymi.reporting.summary import Footnotes
from svymi.reporting.table import Table

ALL, WEIGHTED, UNIVERSE = (
    "All rows in the file",
    "With a positive weight",
    "In the survey's universe",
)
HEADERS = ["Step", "Excluded", "Remaining", "Weighted\npopulation"]


def flow(sample: ImputedSample, steps: Mapping[str, str]) -> Table:
    if not isinstance(steps, Mapping) or not steps:
        raise SvymiError(
            "flow takes each step's name and the rows that it keeps, as in {'Adults': 'age >= 20'}."
        )
    data = sample.data
    conditions = [
        (str(name), sample.counted_rows.learn(Expression.parse(text, data.names)))
        for name, text in steps.items()
    ]
    used = [name for _, condition in conditions for name in condition.columns]
    imputations = range(data.m if sample.weights_vary or data.varies(used) else 1)
    # The survey's own two steps have no condition. The caller may have placed the first already.
    ordered: list[tuple[str, Expression | None]] = [(ALL, None), *conditions, (UNIVERSE, None)]
    ordered.insert(-1 if sample.design.weights in used else 1, (WEIGHTED, None))
    counts = np.array([_counts(sample, ordered, imputation) for imputation in imputations])
    names = pd.Index([name for name, _ in ordered], name="step")
    frame = pd.DataFrame(counts.mean(axis=0), names, ["n", "population", "unknown"])
    frame.insert(1, "excluded", frame["n"].shift() - frame["n"])
    asked = np.array([condition is not None for _, condition in ordered])
    frame = frame[asked | (frame["excluded"] != 0).to_numpy()]

    rows, footnotes = [], Footnotes()
    for place, step in enumerate(frame.itertuples()):
        note = ""
        if step.unknown:
            note = f"{step.unknown:,.0f} of those excluded lack a value that this step needs"
        elif step.Index == UNIVERSE and sample.origin.where:
            note = f"the rows that meet {sample.origin.where}"
        excluded = fixed(step.excluded, 0) if place else ""
        label = step.Index + footnotes.marks(note)
        rows.append([label, excluded, fixed(step.n, 0), fixed(step.population, 0)])
    notes = footnotes.lines
    if np.ptp(counts[:, :, 0], axis=0).any():
        notes.append(f"Counts that depend on imputed values are averages of {data.m} imputations.")
    return Table("Flow of participants", HEADERS, rows, frame, (), notes)


def _counts(
    sample: ImputedSample, steps: Sequence[tuple[str, Expression | None]], imputation: int
) -> Floats:
    """For each step: the rows that remain, their weight, and the rows for which it is unknown."""
    data, weights = sample.data, sample.sample(imputation).weights
    kept = np.ones(len(weights), dtype=bool)
    own = {ALL: kept, WEIGHTED: weights > 0, UNIVERSE: data.counted}
    counts = []
    for name, condition in steps:
        if condition is None:
            truth = own[name].astype(float)
        else:
            columns = {each: data.column(each, imputation) for each in condition.columns}
            truth = condition.holds(columns, may_match_nothing=False)
        unknown = np.count_nonzero(np.isnan(truth) & kept)
        kept = kept & (truth == 1)
        counts.append([kept.sum(), weights @ kept, unknown])
    return np.array(counts)
