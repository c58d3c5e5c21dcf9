"""A frame that shows a chain's imputations, and takes the caller's changes to them."""

from typing import Any

import numpy as np
import pandas as pd

from svymi.arrays import Floats
from svymi.data.columns import read_column
from svymi.data.external import varying_cells
from svymi.errors import SvymiError, listing
from svymi.imputation.sampler import Sampler

REMEDY = "For a column that is computed from others, use Rule(equals=) or survey.assign."


class MirroredFrame:
    def __init__(self, observed: pd.DataFrame) -> None:
        self.frame, self._observed = observed.copy(), observed
        self._as_written, self._shown = observed.copy(), dict[str, Floats]()

    def write(self, sampler: Sampler) -> None:
        """Bring the frame up to date with the chain."""
        plan = sampler.plan
        for name, values in sampler.state.imputed.items():
            if self._shown.get(name) is not values:
                self._as_written[name] = plan.columns[name].write(
                    self._observed[name], plan.rows[plan.missing[name]], values
                )
                self.frame[name], self._shown[name] = self._as_written[name].copy(), values

    def read_back(self, sampler: Sampler) -> None:
        """Bring the chain up to date with what the caller wrote in the frame."""
        frame, plan = self.frame, sampler.plan
        if frame.equals(self._as_written):
            return
        if frame.shape != self._as_written.shape or not frame.columns.equals(
            self._as_written.columns
        ):
            raise SvymiError(
                "The chain's data have gained or lost rows or columns, and it cannot follow.",
                REMEDY,
            )
        for name in frame.columns:
            changed, rows = (
                varying_cells([self._as_written[name], frame[name]]),
                plan.rows[plan.missing.get(name, [])],
            )
            if np.count_nonzero(changed) > np.count_nonzero(changed[rows]):
                raise SvymiError(
                    f"Cells of {name!r} were changed in the chain's data that it does not impute.",
                    REMEDY,
                )
            if changed.any():
                sampler.store(name, self.as_values(sampler, name, frame[name].iloc[rows]))
        self.write(sampler)

    def as_values(self, sampler: Sampler, name: str, cells: Any) -> Floats:
        """Numbers, or the positions of levels. An array of floats is taken to be those already."""
        column = sampler.plan.columns[name]
        if isinstance(cells, np.ndarray) and cells.dtype == float:
            return cells.ravel()
        given = read_column(pd.Series(cells, name=name))
        values = given.values
        if not column.is_numeric:
            values = given.recode(
                [
                    column.labels.index(label) if label in column.labels else np.nan
                    for label in given.labels
                ]
            )
        if (
            given.is_numeric != column.is_numeric
            or (np.isnan(values) & ~np.isnan(sampler.state.imputed[name])).any()
        ):
            raise SvymiError(
                f"The imputed cells of {name!r} must each get "
                f"{listing(column.labels) or 'a number'}."
            )
        return values
