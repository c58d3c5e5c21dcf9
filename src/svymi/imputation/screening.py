"""Choosing a column's predictors on a wide file, and finding the columns that nearly repeat it."""

import copy
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

import numpy as np
from scipy.linalg import block_diag, eigh

from svymi.arrays import Floats, Ints

# A model has room for this many main effects' features, and for as many shrunken ones.
MOST_FEATURES = 100
# Columns that explain this share of what the others leave keep each other from moving.
PARTNERS_SHARE, PARTNER_SHARE = 0.5, 0.2


class PartialFit:
    """Cross-products of some predictors and a response, with chosen columns partialled out."""

    def __init__(self, features: Mapping[str, Floats], response: Floats) -> None:
        stacked = np.concatenate([*features.values(), response])
        stacked -= stacked.mean(axis=1, keepdims=True)
        self._gram = (stacked @ stacked.T).astype(float)
        # The ridge keeps a feature that repeats others from being chosen for its rounding error.
        self._ridge = 1e-3 * self._gram.diagonal() + 0.1
        ends = np.cumsum([0, *map(len, features.values())])
        self._spans = {
            name: slice(*pair) for name, pair in zip(features, pairwise(ends), strict=True)
        }
        self._response = slice(ends[-1], None)

    @property
    def residual(self) -> float:
        return max(float(np.trace(self._gram[self._response, self._response])), 1e-9)

    def gains(self, names: Sequence[str]) -> Floats:
        """About how much of the residual sum of squares each column would explain."""
        each = np.square(self._gram[:, self._response]).sum(axis=1) / (
            self._gram.diagonal() + self._ridge
        )
        running = np.append(0, np.cumsum(each))
        return np.array(
            [running[self._spans[name].stop] - running[self._spans[name].start] for name in names]
        )

    def narrow_response(self, names: Collection[str]) -> None:
        """Keep the one combination of a category's indicators that some columns explain best.

        A follow-up's "never" repeats the question before it, whatever its other answers do.
        """
        own, after = self._response, copy.deepcopy(self)
        after.add(names)
        # A level with a handful of rows can be explained by chance.
        before = self._gram[own, own] + np.eye(len(self._gram[own]))
        explained = self._gram[own, own] - after._gram[own, own]
        direction = eigh(explained, before, subset_by_index=[len(before) - 1] * 2)[1]
        change = block_diag(np.eye(own.start), direction * np.sqrt(self.residual))
        self._gram, self._ridge = change.T @ self._gram @ change, self._ridge[: own.start + 1]

    def add(self, names: Collection[str]) -> None:
        rows: Ints = np.r_[(slice(0, 0), *(self._spans[name] for name in names))].astype(int)
        block = self._gram[np.ix_(rows, rows)] + np.diag(self._ridge[rows])
        self._gram -= self._gram[:, rows] @ np.linalg.solve(block, self._gram[rows])


def best_predictors(
    features: Mapping[str, Floats], response: Floats, required: Collection[str]
) -> list[str]:
    """By forward selection, for as long as a column explains more than twice what chance would."""
    fit, chosen = PartialFit(features, response), [name for name in features if name in required]
    fit.add(chosen)
    left, room = [name for name in features if name not in required], MOST_FEATURES * 2 // 3
    while left and room > 0:
        widths = np.array([len(features[name]) for name in left])
        excess = (
            fit.gains(left) / (fit.residual / response.shape[1]) - 2 * widths - 2 / len(response)
        )
        if excess.max() <= 0:
            break
        chosen.append(left.pop(int(excess.argmax())))
        fit.add(chosen[-1:])
        room -= len(features[chosen[-1]])
    return chosen


def partners(
    features: Mapping[str, Floats], response: Floats, candidates: Sequence[str]
) -> set[str]:
    """Those of the candidates that nearly determine the response, given the other predictors."""
    fit, found, left = PartialFit(features, response), set[str](), list(candidates)
    fit.add([name for name in features if name not in candidates])
    fit.narrow_response(left)
    before = fit.residual
    while left:
        chance = np.array([len(features[name]) for name in left]) / response.shape[1]
        shares = fit.gains(left) / fit.residual - chance
        found |= {name for name, share in zip(left, shares, strict=True) if share > PARTNER_SHARE}
        best = left.pop(int(shares.argmax()))
        fit.add([best])
        if shares.max() < PARTNER_SHARE / 10:
            break
        # With the others' help it may matter more than it did alone, as weight does beside BMI.
        found |= (
            {best} if left and (fit.gains(left) / fit.residual).max() > PARTNERS_SHARE else set()
        )
    return found if fit.residual < (1 - PARTNERS_SHARE) * before else set()
