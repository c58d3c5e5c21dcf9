"""The library's one exception, and the phrases its messages share."""

from collections.abc import Callable, Collection, Iterable, Sequence
from difflib import get_close_matches
from numbers import Integral
from typing import Any

import numpy as np


class SvymiError(ValueError):
    """Input that has no right answer. The message says what was found and what to do.

    Args:
        found: What is wrong, with the name of the column.
        remedy: What to do about it.

    Examples:
        >>> import svymi
        >>> try:
        ...     svymi.Design(lonely_psu="drop")
        ... except svymi.SvymiError as error:
        ...     print(str(error)[:31])
        lonely_psu='drop' is not known.
    """

    def __init__(self, found: str, remedy: str = "") -> None:
        super().__init__(f"{found} {remedy}".rstrip())
        self.found, self.remedy = found, remedy
        self.parts: Sequence[SvymiError] = ()


def raise_together(errors: Sequence[SvymiError], advice: str = "") -> None:
    """Raise one error that lists them all, if there are any."""
    if len(errors) == 1:
        raise errors[0]
    if errors:
        lines = "".join(f"\n- {error}" for error in errors)
        together = SvymiError(f"There are {len(errors)} things to mend:{lines}\n{advice}")
        together.parts = errors
        raise together


def all_or_errors(*steps: Callable[[], Any]) -> list[Any]:
    """The result of each step, or one error for all that fail."""
    results, errors = [], []
    for step in steps:
        try:
            results.append(step())
        except SvymiError as error:
            errors.append(error)
    raise_together(errors)
    return results


def undefined(instance: object, method: str) -> SvymiError:
    """For a subclass of one of the protocols that lacks a method which has no default."""
    return SvymiError(f"{type(instance).__name__} must define {method}.")


def listing(values: Iterable[object], most: int = 8) -> str:
    """Quote the first few values for a message."""
    items = [value.item() if isinstance(value, np.generic) else value for value in values]
    shown = ", ".join(repr(item)[:60] for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def suggestion(name: object, known: Iterable[object]) -> str:
    """' Did you mean ...?' where a known name is close, or else an empty string."""
    by_folded = {str(candidate).strip().casefold(): candidate for candidate in known}
    close = get_close_matches(str(name).strip().casefold(), by_folded, n=1, cutoff=0.75)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""


def require_choice(argument: str, value: object, choices: Collection[str]) -> None:
    """Refuse a value that is not one of an argument's named options."""
    if not isinstance(value, str) or value not in choices:
        raise SvymiError(
            f"{argument}={value!r} is not known. Use one of {listing(choices, 12)}."
            + suggestion(value, choices)
        )


def require_count(argument: str, value: object, least: int, most: int) -> int:
    """Refuse anything but a whole number in a range."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not least <= int(value) <= most
    ):
        raise SvymiError(
            f"{argument} must be a whole number from {least} to {most:,}; got {value!r}."
        )
    return int(value)
