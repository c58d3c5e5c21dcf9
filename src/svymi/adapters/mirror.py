"""A frame that shows a chain's imputations, and takes the caller's changes to them."""

from typing import Any

import numpy as np
import pandas as pd

from svymi.arrays import Floats
from svymi.data.columns import read_column
from svymi.data.comparison import varying_cells
from svymi.errors import SvymiError, listing
from svymi.imputation.sampler import Sampler

REMEDY = "For a column that is computed from others, use Rule(equals=) or survey.assign."


class MirroredFrame:
    """It costs nothing until the caller first asks for the frame.

    Attributes:
        edits: How often the caller has changed imputed cells.
    """

    def __init__(self, observed: pd.DataFrame) -> None:
        self._observed, self._as_written = observed, observed.copy()
        self._written: dict[str, Floats] = {}
        self._frame: pd.DataFrame | None = None
        self.edits = 0

    def completed(self, sampler: Sampler) -> pd.DataFrame:
        """A copy, which later updates leave alone."""
        self._update(sampler)
        return self._as_written.copy()

    def shown(self, sampler: Sampler) -> pd.DataFrame:
        """The one frame that the caller may read and write."""
        if self._frame is None:
            self._frame = self.completed(sampler)
        return self._frame

    def replace(self, sampler: Sampler, frame: pd.DataFrame) -> None:
        self._update(sampler)
        self._frame = frame

    def write(self, sampler: Sampler) -> None:
        """Bring the caller's frame up to date with the chain."""
        if self._frame is not None:
            for name in self._update(sampler):
                self._frame[name] = self._as_written[name].copy()

    def read_back(self, sampler: Sampler) -> None:
        """Bring the chain up to date with what the caller wrote in the frame."""
        frame, written, plan = self._frame, self._as_written, sampler.plan
        if frame is None or frame.equals(written):
            return
        if not (frame.index.equals(written.index) and frame.columns.equals(written.columns)):
            raise SvymiError(
                "The chain's data have gained, lost or moved rows or columns.",
                REMEDY,
            )
        for name in frame.columns:
            changed = varying_cells([written[name], frame[name]])
            rows = plan.rows[plan.missing.get(name, [])]
            if np.count_nonzero(changed) > np.count_nonzero(changed[rows]):
                raise SvymiError(
                    f"Cells of {name!r} were changed in the chain's data that it does not impute.",
                    REMEDY,
                )
            if changed.any():
                sampler.store(name, as_values(sampler, name, frame[name].iloc[rows]))
                self.edits += 1
        self.write(sampler)

    def _update(self, sampler: Sampler) -> list[str]:
        """Write the columns that the sampler has drawn again, and name them."""
        plan, imputed = sampler.plan, sampler.state.imputed
        names = [name for name in imputed if self._written.get(name) is not imputed[name]]
        for name in names:
            rows = plan.rows[plan.missing[name]]
            self._as_written[name] = plan.columns[name].write(
                self._observed[name], rows, imputed[name]
            )
            self._written[name] = imputed[name]
        return names


def as_values(sampler: Sampler, name: str, cells: Any) -> Floats:
    """Numbers, or the positions of levels. An array of floats is taken to be those already."""
    column = sampler.plan.columns[name]
    if isinstance(cells, np.ndarray) and cells.dtype == float:
        return cells.ravel()
    given = read_column(pd.Series(cells, name=name))
    values = given.values
    if not column.is_numeric:
        positions = {label: place for place, label in enumerate(column.labels)}
        values = given.recode([positions.get(label, np.nan) for label in given.labels])
    emptied = np.isnan(values) & ~np.isnan(sampler.state.imputed[name])
    fractional = column.integer and (values % 1 > 0).any()
    if given.is_numeric != column.is_numeric or emptied.any() or fractional:
        wanted = listing(column.labels) or ("a whole number" if column.integer else "a number")
        raise SvymiError(f"The imputed cells of {name!r} must each get {wanted}.")
    return values
