"""Telling a column of category labels from one that was misread."""

import re
from collections import defaultdict
from typing import Any

from svymi.errors import SvymiError, listing

NUMBER_AS_TEXT = re.compile(r"[-+−(]?[$€£]?\s?(\d[\d\s.,']*|[.,]\d+)([eE][-+]?\d+)?\s?[%€)]?")
MISSING_MARKER = re.compile(r"\.[a-z]?|na|nan|<na>|null|#n/a|#null!|-(9+|8|7)", re.IGNORECASE)


def as_label(level: Any) -> Any:
    """A stored level as text where it is bytes, as pandas.read_sas returns it."""
    return level.decode(errors="backslashreplace") if isinstance(level, bytes) else level


def is_blank(level: Any) -> bool:
    return isinstance(level, str | bytes) and not level.strip()


def check_labels(name: str, labels: list[Any], declared: bool) -> None:
    """Refuse labels that are really numbers, missing-value markers or spellings of one label.

    A Categorical dtype is the user's word that number-like labels are categories.
    """
    if not declared:
        _refuse_numbers_and_markers(name, labels)
    elif (text := [x for x in labels if isinstance(x, str)]) and len(labels) > len(text) + 10:
        raise SvymiError(
            f"Column {name!r} mixes numbers with the label(s) {listing(text)}, as read_stata gives "
            "for a partly labelled variable. Replace each label with its number or with NaN, then "
            "use .astype(float)."
        )
    check_spellings(name, labels)


def check_spellings(name: str, labels: list[Any]) -> None:
    spellings = defaultdict(list)
    for label in labels:
        if isinstance(label, str):
            spellings[" ".join(label.casefold().split())].append(label)
    if clashes := [label for same in spellings.values() if len(same) > 1 for label in same]:
        raise SvymiError(
            f"Column {name!r} has labels that differ only in case or spaces: {listing(clashes)}. "
            "Make them the same, for instance with .str.strip().str.title()."
        )


def _refuse_numbers_and_markers(name: str, labels: list[str]) -> None:
    numbers = [label for label in labels if NUMBER_AS_TEXT.fullmatch(label.strip())]
    markers = [label for label in labels if MISSING_MARKER.fullmatch(label.strip())]
    if 2 * len(numbers) > len(labels) - len(markers):
        telling = sorted(labels, key=lambda label: label.replace(".", "", 1).isdigit())
        others = sorted(set(labels) - set(numbers))
        raise SvymiError(
            f"Column {name!r} holds numbers stored as text: "
            f"{listing(dict.fromkeys(others[:3] + telling), 6)}. Convert them (read_csv takes "
            "decimal=',', thousands= and na_values=), or use .astype('category') if they are codes."
        )
    if markers:
        raise SvymiError(
            f"Column {name!r} has the label(s) {listing(markers)}, which look like missing values. "
            "Replace them with None, or use .astype('category') if they are answers."
        )
