"""Binary and unordered answers, and amounts with a spike, as a sequence of yes-or-no steps."""

from collections.abc import Sequence

import numpy as np
from scipy.special import log_ndtr

from svymi.arrays import Floats
from svymi.imputation.models.contract import ColumnModel, ModelFactory
from svymi.imputation.regression import Layout, NestedRegression
from svymi.imputation.training import Rows, Training
from svymi.imputation.truncated import draw_below

# On the probit scale this already spans every rate, and it keeps separation harmless.
PROBIT_PRIOR_SD = 2.5


class ConstantModel:
    """The one value that is left."""

    def __init__(self, layout: Layout, rng: np.random.Generator, *, value: float) -> None:
        self.value = value
        self.correlations: Floats = np.zeros(len(layout.hierarchy.names))

    def update(self, training: Training, rng: np.random.Generator) -> None:
        """It has no parameters."""

    def draw(self, rows: Rows, rng: np.random.Generator, widen: float = 1) -> Floats:
        return np.full(len(rows.cluster), self.value)

    def log_likelihood(self, rows: Rows, values: Floats, widen: float = 1) -> Floats:
        return np.zeros(len(values))


class SequentialModel:
    """Is it the first of `steps`? If not, the second? What remains comes from `rest`.

    Each question is a probit with its own nested effects, drawn through latent normals (Albert and
    Chib 1993). With the commonest answer first, rare answers compete only with each other.
    """

    def __init__(
        self,
        layout: Layout,
        rng: np.random.Generator,
        *,
        steps: Sequence[float],
        rest: ModelFactory,
    ) -> None:
        self.probits = {value: NestedRegression(layout, rng, PROBIT_PRIOR_SD) for value in steps}
        self.rest: ColumnModel = rest(layout, rng)

    @property
    def correlations(self) -> Floats:
        return next(iter(self.probits.values())).correlations

    def update(self, training: Training, rng: np.random.Generator) -> None:
        for value, probit in self.probits.items():
            _update_probit(probit, training, value, rng)
            training = training.without(value)
        self.rest.update(training, rng)

    def draw(self, rows: Rows, rng: np.random.Generator, widen: float = 1) -> Floats:
        values = self.rest.draw(rows, rng, widen)
        for value, probit in reversed(self.probits.items()):
            values[probit.predict(rows) > widen * rng.standard_normal(len(values))] = value
        return values

    def log_likelihood(self, rows: Rows, values: Floats, widen: float = 1) -> Floats:
        total, undecided = np.zeros(len(values)), np.ones(len(values), dtype=bool)
        for value, probit in self.probits.items():
            total += undecided * log_ndtr(
                np.where(values == value, 1, -1) / widen * probit.predict(rows)
            )
            undecided &= values != value
        remaining = np.flatnonzero(undecided)
        total[remaining] += self.rest.log_likelihood(rows.take(remaining), values[remaining], widen)
        return total


def _update_probit(
    probit: NestedRegression, training: Training, value: float, rng: np.random.Generator
) -> None:
    side = training.answers.derive(
        ("side", value), lambda values: np.where(values == value, 1.0, -1.0)
    )
    means = probit.predict(training)
    residuals = -side * draw_below(side * means, rng)
    factor = probit.rescale(residuals, rng)
    probit.update(training, factor * (means + residuals), rng)
