"""Numbers that stand for a missing answer: a conventional digit pattern, apart from the rest."""

import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from svymi.arrays import Floats
from svymi.checks import gaps
from svymi.checks.gaps import Tally

# Gives the codes that the file's other columns use. It reads them all, so it is called last.
Convention: TypeAlias = Callable[[], Collection[float]]

# 6 to 9; 97, 998, 9999; 66, 777, 8888; 9994; 99900. With a decimal point too: 99.9.
CODE = re.compile(r"[6789]|9+[789]|6{2,}|7{2,}|8{2,}|999+[0-6]|99+0+")
# These are as often "never", "other", "unable" or "95 or more" as they are a missing answer.
SPECIAL = re.compile(r"9?9[3-6]|5{2,}")
# BRFSS writes "none" as 88. No "don't know" is so common.
EIGHTS, LEAST_SHARE_OF_NONE = re.compile(r"8{2,}"), 0.25
# In ESS 66 is "not applicable" and comes with 88. In NHANES, which has no 88, it is an answer.
SIXES = re.compile(r"6{2,}")
# MEPS counts its reasons down from -1 to -15, and most surveys' begin at -7.
LOWEST_SMALL_CODE, HIGHEST_DEEP_CODE = -15, -7
FEWEST_ROWS, GREATEST_SHARE_OF_A_RARE_CODE = 20, 0.02
# Beyond the codes of a scale this short, this many values may follow no pattern.
MOST_VALUES_OF_A_SCALE, MOST_STRANGERS = 31, 2


@dataclass(frozen=True)
class Suspects:
    """`codes` stand for no answer. `special` values stand for something, but not for an amount."""

    codes: tuple[Any, ...] = ()
    special: tuple[Any, ...] = ()

    def among(self, kept: Callable[[Any], bool]) -> "Suspects":
        return Suspects(tuple(filter(kept, self.codes)), tuple(filter(kept, self.special)))


def suspect_values(column: Floats, convention: Convention = tuple) -> Suspects:
    """The values of a numeric column that are no amounts."""
    tally = Tally.of(column)
    if tally.rows < FEWEST_ROWS:
        return Suspects()
    start = _codes_below(tally, convention)
    end = len(tally) - _codes_above(tally[start:], convention)
    heaped = gaps.spikes(tally[start:end], _is_unmistakable)
    suspects = sorted([*tally.values[:start], *heaped, *tally.values[end:]])

    def means_something(value: float) -> bool:
        digits = _digits(value)
        if not _is_conventional(value):
            return True
        if value > 0 and EIGHTS.fullmatch(digits):
            return bool(tally.counts[tally.values == value] > LEAST_SHARE_OF_NONE * tally.rows)
        if value > 0 and SIXES.fullmatch(digits):
            return int("8" * len(digits)) not in suspects and value not in convention()
        if value == 6:
            # Beside NHIS's 0 to 4 it is "does not do this", and beside ESS's 1 and 2 not asked.
            return tally.values[end - 1] > 3 and 6 not in convention()
        return bool(SPECIAL.fullmatch(digits))

    special = [value for value in suspects if means_something(value)]
    return Suspects(_as_typed(v for v in suspects if v not in special), _as_typed(special))


def _as_typed(values: Iterable[float]) -> tuple[float, ...]:
    return tuple(int(value) if value == int(value) else float(value) for value in values)


def _digits(value: float) -> str:
    """Without the sign and the decimal point. A measurement of 7.7 or 9.9 has no pattern."""
    whole, _, decimals = f"{abs(value):.12g}".partition(".")
    return whole + decimals if not decimals or len(whole + decimals) > 2 else ""


def _is_small_negative(value: float) -> bool:
    return LOWEST_SMALL_CODE <= value < 0 and value == int(value)


def _is_conventional(value: float) -> bool:
    digits = _digits(value)
    return _is_small_negative(value) or bool(CODE.fullmatch(digits) or SPECIAL.fullmatch(digits))


def _is_unmistakable(value: float) -> bool:
    """A code that no one would give as a round or a favourite answer."""
    digits = _digits(value)
    return _is_small_negative(value) or (
        abs(value) > 9 and bool(CODE.fullmatch(digits)) and not digits.endswith("0")
    )


def _run_at_the_top(tally: Tally, belongs: Callable[[float], bool]) -> int:
    """Where a run of positive values at the top begins. The lowest value is never in it."""
    first = len(tally)
    while first > 1 and tally.values[first - 1] > 0 and belongs(tally.values[first - 1]):
        first -= 1
    return first


def _codes_above(tally: Tally, convention: Convention) -> int:
    """How many of the highest values are no amounts."""
    first = _run_at_the_top(tally, _is_conventional)
    if tally.values[-1] > 9:
        # A column has room for one-digit codes only if it needs no wider ones.
        first = max(first, int(np.searchsorted(tally.values, 9, "right")))
    places = range(first, len(tally))
    end = next((p for p in places if _begin_at(tally, p, convention)), len(tally))
    end = next((p for p in range(first, end) if _follow_the_file(tally, p, end, convention)), end)
    return max(len(tally) - end, _far_from_a_scale(tally, 1))


def _begin_at(tally: Tally, place: int, convention: Convention) -> bool:
    """Whether there is a gap before this place, and codes after it."""
    answers, codes = tally[:place], tally[place:]
    if not gaps.stands_apart(answers, codes):
        return False
    if codes.values[0] == 6:
        # It is often one more answer, as in NHANES's races 1 to 4, 6 and 7.
        return len(codes) > (1 if answers.values[-1] <= 3 else 2) or 6 in convention()
    if list(tally.values[place - 1 :]) == [5, 7] and codes.rows > tally.rows / 10:
        return False  # Days of the week, where few say 6. No refusal is so common.
    # One answer and one code could as well be two answers.
    return len(tally) > 2 or codes.values[0] >= 900 or codes.values[0] in convention()


def _follow_the_file(tally: Tally, place: int, end: int, convention: Convention) -> bool:
    """With no gap to go by, the other columns decide: 7, 8 and 9 after a scale of 1 to 6."""
    last_answer, doubtful, known = tally.counts[place - 1], tally[place:end], tally[end:]
    rare = doubtful.counts.max() < GREATEST_SHARE_OF_A_RARE_CODE * tally.rows
    drops = last_answer >= max(10 * doubtful.counts[0], gaps.ROWS_AT_THE_END_OF_A_SCALE)
    like_the_known = doubtful.counts.max() <= 2 * known.rows
    if not (rare and (drops or like_the_known)):
        return False
    return all(value in convention() for value in doubtful.values)


def _far_from_a_scale(tally: Tally, sign: int) -> int:
    """How many values lie far above a short scale, if a code is among them: 1 to 5, 99, 500."""
    values = tally.values
    if not 2 < len(tally) <= MOST_VALUES_OF_A_SCALE + 10 or (values != values.round()).any():
        return 0
    for place in range(2, min(len(tally), MOST_VALUES_OF_A_SCALE + 1)):
        answers, beyond = tally[:place], tally[place:]
        far = beyond.values[0] - answers.values[-1] > 2 * np.ptp(answers.values)
        if far and beyond.values[0] > 0 and len(answers) > np.ptp(answers.values) / 2:
            known = [value for value in beyond.values if _is_unmistakable(sign * value)]
            strangers = [value for value in beyond.values if not _is_conventional(sign * value)]
            if len(strangers) <= min(len(known), MOST_STRANGERS) and known:
                return len(beyond) if gaps.stands_apart(answers, beyond) else 0
    return 0


def _codes_below(tally: Tally, convention: Convention) -> int:
    """How many of the lowest values are codes."""
    if tally.values[0] >= 0:
        return 0
    mirrored = tally.mirrored()
    first = _run_at_the_top(mirrored, lambda value: _is_conventional(-value))
    negatives = int(np.searchsorted(tally.values, 0))
    deep = _far_from_a_scale(mirrored, -1)
    for place in range(first, len(tally) - deep):
        # Nearer to zero, a value below a gap is as likely the end of a tail or a score's floor.
        is_deep = -mirrored.values[place] <= HIGHEST_DEEP_CODE
        if is_deep and gaps.stands_apart(mirrored[:place], mirrored[place:]):
            deep = len(tally) - place
            break
    small, answers = tally[deep:negatives], tally[negatives:]
    only_small = len(small) and len(answers) and all(map(_is_small_negative, small.values))
    if only_small and _are_no_part_of_the_scale(small, answers, bool(deep), convention):
        return negatives
    return deep


def _are_no_part_of_the_scale(
    negative: Tally, answers: Tally, has_other_codes: bool, convention: Convention
) -> bool:
    """Whether -1, -2 and so on are codes, or the steps of a scale that passes through zero."""

    def used_by_the_file() -> bool:
        return all(value in convention() for value in negative.values)

    below, above = answers.mirrored(), negative.mirrored()
    if answers.values[0] > 0:
        # Scales such as -1, 1 and -2, -1, 1, 2 have no zero.
        symmetric = np.array_equal(above.values, answers.values)
        if len(answers) == 1 or (symmetric and gaps.are_as_common(negative, answers)):
            return has_other_codes or used_by_the_file()
        return answers.values[0] - negative.values[-1] > 0.5 and gaps.stands_apart(below, above)
    if negative.values[-1] < -1 and gaps.stands_apart(below, above):
        return True
    reach = answers.values[-1] / -negative.values[0]
    heaped = negative.counts.max() > 3 * answers.counts[:4].max()
    if list(negative.values) == [-1]:
        floor = answers.counts[0] >= gaps.ROWS_AT_THE_END_OF_A_SCALE
        apart = heaped or (has_other_codes and reach > 1) or (floor and reach >= 8)
    else:
        apart = reach >= 2 and (heaped or _are_no_tail(negative, answers))
    return bool(apart) or used_by_the_file()


def _are_no_tail(negative: Tally, answers: Tally) -> bool:
    """A tail skips no value while it has many rows, and thins as it does from 0 to -1."""
    before_a_hole = negative.counts[:-1][np.diff(negative.values) > 1]
    if (before_a_hole >= gaps.ROWS_AT_THE_END_OF_A_SCALE).any():
        return True
    at_minus_one = negative.counts[negative.values == -1].sum() + 1
    rate = min(at_minus_one / max(answers.counts[:2].min(), 1), 1)
    expected = 2 * at_minus_one * rate ** (-negative.values - 1)
    return bool(gaps.chance_of(negative.counts, expected).min() < gaps.GREATEST_CHANCE**2)
