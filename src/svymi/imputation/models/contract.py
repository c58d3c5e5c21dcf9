"""The column-model contract: what the chain expects of whatever imputes one column."""

from collections.abc import Mapping
from typing import Protocol, TypeAlias

import numpy as np

from svymi.arrays import Floats
from svymi.errors import SvymiError
from svymi.imputation.predictors import Predictors

# Units to add to a number, or for a category, log odds to add to some levels, by their positions.
Shift: TypeAlias = float | Mapping[float, float]


class ColumnModel(Protocol):
    """The distribution of one column given the others. Subclass it, and give `update` and `draw`.

    Pass an instance as `Rule(method=)`. Each chain works on its own deep copy. Values are a
    column's numbers, or for a category, the positions of its levels.

    Examples:
        >>> import svymi
        >>> class HotDeck(svymi.ColumnModel):
        ...     def update(self, predictors, values, rng):
        ...         self.donors = rng.choice(values, len(values))
        ...
        ...     def draw(self, predictors, rng, shift=0):
        ...         return rng.choice(self.donors, len(predictors)) + shift
        >>> rules = {"bmi": svymi.Rule(method=HotDeck())}
        >>> survey = svymi.impute(
        ...     svymi.simulated.people(), svymi.simulated.DESIGN, ["bmi"], rules=rules, seed=1
        ... )
        >>> survey.diagnostics().loc["bmi", "model"]
        'HotDeck'
    """

    @property
    def name(self) -> str:
        """What summaries and `diagnostics()` call it."""
        return type(self).__name__

    @property
    def correlations(self) -> Floats | None:
        """The intraclass correlation at each level of the design; None if it ignores the design."""
        return None

    def update(self, predictors: Predictors, values: Floats, rng: np.random.Generator) -> None:
        """Draw new parameters from their posterior. A best fit would make the SEs too small.

        Args:
            predictors: Those of the rows where the column is observed.
            values: The column's value in each of those rows.
            rng: The source of every random number.
        """
        raise NotImplementedError

    def draw(self, predictors: Predictors, rng: np.random.Generator, shift: Shift = 0) -> Floats:
        """Draw values at the current parameters.

        Args:
            predictors: Those of the rows to impute.
            rng: The source of every random number.
            shift: That of the column's `Rule`: units to add to a number, or for a category, log
                odds to add to some levels, by their positions.

        Returns:
            A random value for each row.
        """
        raise NotImplementedError

    def redraw(self, rng: np.random.Generator) -> None:
        """Optional: draw the parameters again from what `update` last saw, if that is much quicker.

        Where few cells are missing, it then stands in for most calls of `update`.

        Args:
            rng: The source of every random number.
        """
        return

    def log_likelihood(self, predictors: Predictors, values: Floats) -> Floats:
        """Optional: how well some values fit their rows, at the current parameters.

        It is needed of the outcome of a regression whose incomplete covariate stands in a curve or
        an interaction.

        Args:
            predictors: Those of the rows.
            values: A value for each row.

        Returns:
            Each value's log density, up to a term that depends on the value alone.
        """
        raise SvymiError(
            f"{self.name} has no log_likelihood, so it cannot serve the outcome of an analysis "
            "with an incomplete variable in an interaction or a non-linear term.",
            "Leave that outcome to the built-in model, or pass strict=False.",
        )

    def widened(self) -> "ColumnModel":
        """Optional: the model with a wider spread, to propose values for extreme rows.

        Returns:
            A wider model with the same parameters, or by default this one.
        """
        return self
