"""Numbers that stand for a missing answer: a conventional digit pattern, beyond a gap."""

import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np
from scipy.special import pdtrc

from svymi.arrays import Floats, Ints

# 7 to 9; 97, 998, 9999; 66, 777, 8888; 555; 9994; 99900. With a decimal point too: 99.9.
CODE = re.compile(r"[789]|9+[789]|6{2,}|7{2,}|8{2,}|5{3,}|999+[0-6]|99+0+")
# These are as often "never", "unable" or "95 or more" as they are a missing answer.
SPECIAL = re.compile(r"9?9[3-6]|55")
# BRFSS writes "none" and "never" in this way. No refusal is so common.
NONE, LEAST_SHARE_OF_NONE = re.compile(r"8{2,}|5{3,}"), 0.25
# MEPS counts its reasons down from -1.
LOWEST_SMALL_CODE = -15
FEWEST_ROWS, TAIL_ROWS, ROWS_AT_THE_END_OF_A_SCALE = 20, 30, 20
GREATEST_CHANCE = 1e-4


@dataclass(frozen=True)
class Suspects:
    """`codes` stand for no answer. `special` values stand for something, but not for an amount."""

    codes: tuple[float, ...] = ()
    special: tuple[float, ...] = ()


def suspect_values(values: Floats, convention: Callable[[], Collection[float]] = tuple) -> Suspects:
    """`convention` gives the codes that the file's other columns use, if that should matter."""
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    if not (_is_conventional(low) or _is_conventional(high)):
        return Suspects()
    distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    if counts.sum() < FEWEST_ROWS:
        return Suspects()
    start = _codes_below(distinct, counts, convention)
    end = start + _answers_before_codes(distinct[start:], counts[start:], convention)
    codes, special = list(distinct[:start]), []
    for value, count in zip(distinct[end:], counts[end:], strict=True):
        common = NONE.fullmatch(_digits(value)) and count > LEAST_SHARE_OF_NONE * counts.sum()
        # NHANES has 55 and 66 for answers that do not fit a scale.
        paired = value == 66 and 55 in distinct[-5:]
        (special if common or paired or SPECIAL.fullmatch(_digits(value)) else codes).append(value)
    return Suspects(
        *(tuple(int(v) if v == int(v) else float(v) for v in part) for part in (codes, special))
    )


def _digits(value: float) -> str:
    whole, _, decimals = f"{abs(value):.12g}".partition(".")
    return whole + decimals if not decimals or len(whole + decimals) > 2 else ""


def _is_conventional(value: float) -> bool:
    if LOWEST_SMALL_CODE <= value < 0 and value == int(value):
        return True
    return bool(CODE.fullmatch(_digits(value)) or SPECIAL.fullmatch(_digits(value)) or value == 6)


def _run_at_the_top(distinct: Floats, sign: int) -> int:
    """Where the conventional values at the top begin."""
    first = len(distinct)
    while first and distinct[first - 1] > 0 and _is_conventional(sign * distinct[first - 1]):
        first -= 1
    return first


def _answers_before_codes(
    distinct: Floats, counts: Ints, convention: Callable[[], Collection[float]]
) -> int:
    """How many of the values, from the lowest, are answers."""
    first = _run_at_the_top(distinct, 1)
    if first < len(distinct) and distinct[-1] > 9:
        # A column has room for one-digit codes only if it needs no wider ones.
        first = max(first, int(np.searchsorted(distinct, 9, "right")))
    end = len(distinct)
    for place in range(max(first, 1), len(distinct)):
        # 6 is a code only far from a short scale: beside 1 to 4 it is usually a fifth answer.
        if distinct[place] == 6 and distinct[place - 1] > 3:
            continue
        # One answer and one code could as well be two answers.
        lone = len(distinct) == 2 and distinct[place] < 900 and distinct[place] not in convention()
        if not lone and _stands_apart(distinct, counts, place):
            end = place
            break
    # With no gap to go by, the file's other columns decide: 7, 8 and 9 after a scale of 1 to 6.
    for place in range(max(first, 1), end):
        rare = counts[place:end].max() < 0.02 * counts.sum()
        drops = counts[place - 1] >= max(10 * counts[place], ROWS_AT_THE_END_OF_A_SCALE)
        like_the_rest = end < len(distinct) and counts[place:end].max() <= 2 * counts[end:].sum()
        if (
            rare
            and (drops or like_the_rest)
            and all(v in convention() for v in distinct[place:end])
        ):
            return place
    return end


def _codes_below(
    distinct: Floats, counts: Ints, convention: Callable[[], Collection[float]]
) -> int:
    """How many of the lowest values are codes."""
    mirrored, tallies = -distinct[::-1], counts[::-1]
    for place in range(max(_run_at_the_top(mirrored, -1), 1), len(distinct)):
        answers, codes = distinct[len(distinct) - place :], distinct[: len(distinct) - place]
        if codes[-1] == -1 and answers[0] >= 0:
            # -1 can be a real step of a scale that passes through zero, or the other of 1.
            if answers[0] > 0:
                apart = len(answers) > 1 and (tallies[place:].sum() > 1 or answers[0] >= 1)
                apart = apart and _stands_apart(mirrored, tallies, place)
            else:
                lopsided = (
                    len(answers) > 8 * len(codes)
                    and tallies[place - 1] >= ROWS_AT_THE_END_OF_A_SCALE
                )
                heaped = tallies[place] > 3 * tallies[max(place - 4, 0) : place].max()
                apart = (np.diff(codes) > 1).any() or (lopsided and len(codes) == 1) or heaped
            if apart or -1 in convention():
                return len(codes)
        # A floor of -1 or -2 under a continuous score has answers close above it.
        elif answers[0] - codes[-1] > 0.5 and _stands_apart(mirrored, tallies, place):
            return len(codes)
    return 0


def _stands_apart(distinct: Floats, counts: Ints, place: int) -> bool:
    """Whether the values from `place` on lie beyond a gap that the tail before them cannot
    explain.
    """
    answers, tallies = distinct[:place][-TAIL_ROWS:], counts[:place][-TAIL_ROWS:]
    step = min(np.diff(answers).min(initial=1), 1)
    if distinct[place] - answers[-1] < 1.5 * step:
        return False
    if tallies[-1] >= min(ROWS_AT_THE_END_OF_A_SCALE, counts[:place].sum() / 5):
        return True
    # Under a generalised Pareto tail, the chance of so many rows at just this value.
    tail = np.repeat(answers, np.minimum(tallies, TAIL_ROWS))[
        -min(TAIL_ROWS, tallies.sum() // 2 + 1) :
    ]
    scale = np.mean(tail - tail[0]) + step / 4
    expected = len(tail) * step / scale * (1 + 0.25 * (distinct[place:] - tail[0]) / scale) ** -5
    chances = pdtrc(counts[place:] - 1, expected)
    return bool(
        chances[0] < GREATEST_CHANCE or (chances[0] < 0.05 and chances.min() < GREATEST_CHANCE**2)
    )
