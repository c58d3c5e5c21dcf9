"""The predictor matrix that all column models share.

A block is a product of encoders, so it is a main effect or an interaction. When a column is
imputed, only its blocks are computed again.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from svymi.arrays import Floats, blocks
from svymi.errors import SvymiError
from svymi.imputation.encoders import (
    PROPENSITY_TERMS,
    WEIGHT,
    Bend,
    Encoder,
    GroupWeight,
    Indicators,
    Propensity,
    Values,
)

MAX_FEATURES = 1500
# Normal priors, in residual SDs: wide for a slope, narrower where a cell may hold no data.
SLOPE_PRIOR_SD, CELL_PRIOR_SD = 10.0, 2.5
# Narrower still for terms that only refine a model, so that they cost a rare answer little.
GROUP_WEIGHT_PRIOR_SD, BEND_PRIOR_SD, PROPENSITY_PRIOR_SD = 1.0, 0.25, 0.25
# More curves, or more products with a score, share the prior variance of this many, or they would
# overfit a small sample.
TERMS_AT_FULL_PRIOR = 4


@dataclass(frozen=True, eq=False)
class Block:
    """The product of some encoders, and its place in the matrix."""

    encoders: frozenset[Encoder]
    ordered: tuple[Encoder, ...]
    span: slice

    @cached_property
    def columns(self) -> frozenset[str]:
        return frozenset(name for encoder in self.ordered for name in encoder.columns)

    def encode(self, values: Values) -> Floats:
        return reduce(_row_products, (encoder.encode(values) for encoder in self.ordered))


class Features:
    """An intercept, then the blocks. The first `settled` features use no `incomplete` column."""

    def __init__(self, products: Iterable[tuple[Encoder, ...]], incomplete: set[str]) -> None:
        def changes(encoders: tuple[Encoder, ...]) -> bool:
            return any(incomplete.intersection(encoder.columns) for encoder in encoders)

        self.blocks: list[Block] = []
        prior_sds, seen, counted = [SLOPE_PRIOR_SD], set(), 1
        for encoders in sorted(products, key=changes):
            width = int(np.prod([encoder.width for encoder in encoders], dtype=float))
            if width and frozenset(encoders) not in seen:
                # The user cannot foresee whether the data will call for a propensity's terms.
                counted += 0 if isinstance(encoders[0], PROPENSITY_TERMS) else width
                if counted > MAX_FEATURES:
                    raise SvymiError(
                        f"The imputation model would have over {MAX_FEATURES:,} predictor columns. "
                        "Use fewer columns or planned domains, or group the levels of large ones."
                    )
                seen.add(frozenset(encoders))
                span = slice(len(prior_sds), len(prior_sds) + width)
                self.blocks.append(Block(frozenset(encoders), encoders, span))
                prior_sds += [_prior_sd(encoders)] * width
        self.prior_sd = np.array(prior_sds)
        for kind in (Bend, Propensity):
            spans = [block.span for block in self.blocks if isinstance(block.ordered[0], kind)]
            for span in spans:
                self.prior_sd[span] /= np.sqrt(max(1, len(spans) / TERMS_AT_FULL_PRIOR))
        self.width = len(prior_sds)
        self.settled = next((b.span.start for b in self.blocks if changes(b.ordered)), self.width)

    def matrix(self, values: Values) -> Floats:
        size = len(values[WEIGHT])
        matrix = np.ones((size, self.width))
        for rows in blocks(size):
            part = {name: column[rows] for name, column in values.items()}
            for block in self.blocks:
                matrix[rows, block.span] = block.encode(part)
        return matrix

    def using(self, name: str) -> list[Block]:
        return [block for block in self.blocks if name in block.columns]


def _prior_sd(encoders: tuple[Encoder, ...]) -> float:
    match encoders:
        case (Bend(),):
            return BEND_PRIOR_SD
        case (GroupWeight(),):
            return GROUP_WEIGHT_PRIOR_SD
        case (first, *_) if isinstance(first, PROPENSITY_TERMS):
            return PROPENSITY_PRIOR_SD
        case (Indicators(),) | (_, _, *_):
            return CELL_PRIOR_SD
    return SLOPE_PRIOR_SD


def _row_products(left: Floats, right: Floats) -> Floats:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), left.shape[1] * right.shape[1])
