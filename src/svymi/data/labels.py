"""Telling a column of category labels from one that was misread."""

import re
import unicodedata
from collections import defaultdict
from typing import Any

from svymi.errors import SvymiError, listing

NUMBER_AS_TEXT = re.compile(r"[-+−(]?[$€£]?\s?(\d[\d\s.,']*|[.,]\d+)([eE][-+]?\d+)?\s?[%€)]?")
MISSING_MARKER = re.compile(r"\.[a-z]?|na|nan|<na>|null|#n/a|#null!|-(9+|8|7)", re.IGNORECASE)

# The open end or the span of a grouped count: "3+", "<1", "5-9", "10 or more".
RANGE = re.compile(
    r"[<>≤≥]=?\s?\d+|\d+\s?(\+|(-|–|to)\s?\d+|(or|and) \w+)|((less|more) than|under|over) \d+|none",
    re.IGNORECASE,
)
MOST_GROUPS_OF_A_COUNT = 25


def as_label(level: Any) -> Any:
    """A stored level as text where it is bytes, as pandas.read_sas returns it."""
    return level.decode(errors="backslashreplace") if isinstance(level, bytes) else level


def composed(label: Any) -> Any:
    """Text with its accents stored in one way, whichever the keyboard or the file chose."""
    return unicodedata.normalize("NFC", label) if isinstance(label, str) else label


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
            "for a partly labelled variable.",
            "Replace each label with its number or with NaN, then use .astype(float).",
        )
    check_spellings(name, labels)


def check_spellings(name: str, labels: list[Any]) -> None:
    spellings = defaultdict(list)
    for label in labels:
        if isinstance(label, str):
            visible = "".join(c for c in composed(label) if unicodedata.category(c) != "Cf")
            spellings[" ".join(visible.casefold().split())].append(label)
    if clashes := [label for same in spellings.values() if len(same) > 1 for label in same]:
        raise SvymiError(
            f"Column {name!r} has labels that differ only in case, spaces or how their accents "
            f"are stored: {listing(clashes)}.",
            "Make them the same, for instance with .str.normalize('NFC').str.strip().str.title().",
        )


def _refuse_numbers_and_markers(name: str, labels: list[str]) -> None:
    numbers = [label for label in labels if NUMBER_AS_TEXT.fullmatch(label.strip())]
    markers = [label for label in labels if MISSING_MARKER.fullmatch(label.strip())]
    ranges = [label for label in labels if RANGE.fullmatch(label.strip())]
    grouped = ranges and len(labels) <= MOST_GROUPS_OF_A_COUNT and all(map(str.isdigit, numbers))
    if 2 * len(numbers) > len(labels) - len(markers) and not grouped:
        telling = sorted(labels, key=lambda label: label.replace(".", "", 1).isdigit())
        others = sorted(set(labels) - set(numbers))
        raise SvymiError(
            f"Column {name!r} holds numbers stored as text: "
            f"{listing(dict.fromkeys(others[:3] + telling), 6)}.",
            "Convert them (read_csv takes decimal=',', thousands= and na_values=), or use "
            ".astype('category') if they are codes.",
        )
    if markers:
        raise SvymiError(
            f"Column {name!r} has the label(s) {listing(markers)}, which look like missing values.",
            "Replace them with None, or use .astype('category') if they are answers.",
        )
