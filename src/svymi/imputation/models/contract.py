"""What the chain expects of a column model."""

from collections.abc import Callable
from typing import Protocol, TypeAlias

import numpy as np

from svymi.arrays import Floats
from svymi.imputation.regression import Layout
from svymi.imputation.training import Rows, Training


class ColumnModel(Protocol):
    """The distribution of one variable given the others, at one draw of its parameters."""

    @property
    def correlations(self) -> Floats:
        """The intraclass correlation at each level of the hierarchy."""

    def update(self, training: Training, rng: np.random.Generator) -> None:
        """Draw new parameters from their posterior."""

    def draw(self, rows: Rows, rng: np.random.Generator, widen: float = 1) -> Floats:
        """A value for each row. `widen` multiplies the residual SD, for proposals."""

    def log_likelihood(self, rows: Rows, values: Floats, widen: float = 1) -> Floats:
        """The log density of each value, up to a term that depends on the row alone."""


# A model with its data-dependent choices made, waiting for a chain to start it.
ModelFactory: TypeAlias = Callable[[Layout, np.random.Generator], ColumnModel]
