"""What an imputed number that nobody gave must keep to."""

from dataclasses import dataclass

import numpy as np

from svymi.arrays import Floats
from svymi.data.columns import Column, as_decimals


@dataclass(frozen=True)
class Limits:
    """The least and greatest value, and the decimal places if the observed values are rounded."""

    low: float = -np.inf
    high: float = np.inf
    decimals: int | None = None
    single: bool = False

    @classmethod
    def of(cls, column: Column, observed: Floats, bounds: tuple[object, object] | None) -> "Limits":
        """Without stated `bounds`, amounts that always had one sign keep it."""
        # Above zero, not at it: the analysis may take logarithms.
        signed = (
            observed.min() / 10 if observed.min() >= 0 else -np.inf,
            0.0 if observed.max() <= 0 else np.inf,
        )
        ends = [
            stated if isinstance(stated, float) else own
            for stated, own in zip(bounds or (None, None), signed, strict=True)
        ]
        low, high = np.clip(ends, *column.capacity)
        rounded = (
            d
            for d in range(7)
            if all(np.array_equal(v, v.round(d)) for v in (observed[:50], observed))
        )
        decimals = 0 if column.integer else next(rounded, None)
        if decimals is not None:
            low, high = (
                np.ceil(low * 10**decimals) / 10**decimals,
                np.floor(high * 10**decimals) / 10**decimals,
            )
        return cls(float(low), float(high), decimals, column.single)

    def apply(self, values: Floats) -> Floats:
        if self.decimals is not None:
            values = values.round(self.decimals)
        values = values.clip(self.low, self.high)
        return as_decimals(values) if self.single else values
