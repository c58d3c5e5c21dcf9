"""Binary and unordered answers, and amounts with a spike, as a sequence of yes-or-no steps."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import log_ndtr, ndtri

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

    A cluster's effects in the earlier steps predict its effects in the later ones. Were they
    independent, a cluster that sends many rows on would be imputed like one that sends few.
    """

    def __init__(
        self,
        layout: Layout,
        rng: np.random.Generator,
        *,
        steps: Sequence[float],
        rest: ModelFactory,
    ) -> None:
        later = replace(layout, follows=True)
        self.probits = {
            value: NestedRegression(later if place else layout, rng, PROBIT_PRIOR_SD)
            for place, value in enumerate(steps)
        }
        self.rest: ColumnModel = rest(later, rng)

    @property
    def correlations(self) -> Floats:
        return next(iter(self.probits.values())).correlations

    def update(self, training: Training, rng: np.random.Generator) -> None:
        effects, total = np.zeros(1), 0.0
        for value, probit in self.probits.items():
            _update_probit(probit, training, value, rng)
            pull = training.answers.derive(("pull", value), partial(_pull, value))
            effects, total = effects + pull * probit.effects, total + pull
            training = training.without(value, effects / total)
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


def _pull(value: float, answers: Floats) -> float:
    """How fast a step's effect lowers the log chance of going on: φ/(1 − Φ) at its share."""
    share = np.mean(answers == value)
    return float(np.exp(-(ndtri(share) ** 2) / 2) / np.sqrt(2 * np.pi) / (1 - share))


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
