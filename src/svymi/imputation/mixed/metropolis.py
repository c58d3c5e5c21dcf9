"""A Metropolis step with several proposals around one centre (Tjelmeland 2004)."""

from collections.abc import Callable

import numpy as np

from svymi.arrays import Floats

# Wherever a step chooses among the current value and fresh proposals, it has this many in all.
CANDIDATES = 8


def metropolis_step(
    current: Floats,
    stride: Floats,
    log_posterior: Callable[[Floats], Floats],
    rng: np.random.Generator,
) -> Floats:
    """The next value. `log_posterior` gets one candidate a row, the first of them `current`."""
    offsets = rng.standard_normal((CANDIDATES, len(current)))
    candidates = current + stride * (offsets - offsets[0])
    return candidates[np.argmax(log_posterior(candidates) + rng.gumbel(size=CANDIDATES))]
