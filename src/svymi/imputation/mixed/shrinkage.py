"""Normal priors on coefficients, of which some groups have a variance that the data decide."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from svymi.arrays import Floats, Ints

# A shrunken group's prior SD is half-Cauchy with this scale, in residual SDs.
SHRUNKEN_SD_SCALE = 0.25


def plausible_sds() -> Floats:
    """A grid over the bulk of that prior, on which a term's Bayes factor is averaged."""
    return SHRUNKEN_SD_SCALE * 2.5 ** np.arange(-3, 2, dtype=np.float32)


@dataclass(frozen=True)
class ShrunkenGroup:
    """The features of one term, a first guess at their coefficients' SD, and its prior's scale."""

    features: Ints
    sd: float
    scale: float = SHRUNKEN_SD_SCALE


class Priors:
    """The prior precisions of the `features`: first those with a `fixed_sd`, then each group's.

    A group's coefficients also have a normal prior with the `widest` SD, which keeps separation
    harmless (Piironen and Vehtari 2017).
    """

    def __init__(
        self, fixed: Ints, fixed_sd: Floats, groups: Sequence[ShrunkenGroup], widest: float
    ) -> None:
        self.features: Ints = np.concatenate([fixed, *(group.features for group in groups)])
        self._sizes = np.array([len(group.features) for group in groups], dtype=int)
        self._group = np.repeat(np.arange(len(groups)), self._sizes)
        self._variances = np.array([group.sd**2 for group in groups])
        self._rates = np.array([group.scale**-2 for group in groups])
        self._fixed, self._least = len(fixed), widest**-2.0
        self.precisions: Floats = np.concatenate([fixed_sd**-2.0, 1 / self._variances[self._group]])

    @property
    def unshrunk(self) -> Ints:
        return self.features[: self._fixed]

    def update(self, coefficients: Floats, rng: np.random.Generator) -> None:
        """Draw each group's variance, through Makalic and Schmidt's (2016) auxiliary variable."""
        if not len(self._sizes):
            return
        squares = np.bincount(self._group, np.square(coefficients[self._fixed :]))
        auxiliary = rng.standard_exponential(len(squares)) / (self._rates + 1 / self._variances)
        self._variances = (squares / 2 + auxiliary) / rng.standard_gamma((self._sizes + 1) / 2)
        self.precisions[self._fixed :] = self._least + 1 / self._variances[self._group]
