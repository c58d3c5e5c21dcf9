"""The library's one exception, and the phrases its messages share."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from numbers import Integral

import numpy as np


class SvymiError(ValueError):
    """Input that has no right answer. The message says what was found and what to do."""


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
