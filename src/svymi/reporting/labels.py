"""Display labels for columns, their levels, and conditions."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from svymi.errors import SvymiError


class Labels:
    """The caller's `labels`, in which a key is a column, a condition, or a column and a level.

    A column's value may instead be a mapping of its levels: `{"sex": {1: "Male"}}`.
    """

    def __init__(self, given: Mapping[Any, Any] | None) -> None:
        if not isinstance(given, Mapping | None):
            raise SvymiError(
                "labels maps columns, and pairs of a column and a level, to text: {'sex': 'Sex', "
                "('sex', 1): 'Male'}."
            )
        self._given = dict(given or {})

    def __bool__(self) -> bool:
        return bool(self._given)

    def column(self, name: Any) -> str:
        found = self._given.get(name)
        return found if isinstance(found, str) else str(name)

    def level(self, name: Any, level: Any, otherwise: str | None = None) -> str:
        levels = self._given.get(name)
        if (name, level) in self._given:
            return str(self._given[name, level])
        if isinstance(levels, Mapping) and level in levels:
            return str(levels[level])
        if isinstance(level, bool | np.bool_):
            return "Yes" if level else "No"
        return f"{level:.10g}" if isinstance(level, float) else otherwise or str(level)

    def group(self, name: Any, level: Any) -> str:
        """A level that stands alone. A label speaks for itself; a number or Yes does not."""
        text = self.level(name, level)
        bare = not any(map(str.isalpha, text)) or text.casefold() in ("yes", "no")
        return f"{self.column(name)}: {text}" if bare else text

    def rows(self, condition: str) -> str:
        """The analysed rows, which may be the universe's condition "and" the analysis's own."""
        if condition not in self._given:
            for joint in re.finditer(" and ", condition):
                universe, own = condition[: joint.start()], condition[joint.end() :]
                if universe in self._given or own in self._given:
                    return f"{self.column(universe)}; {self.column(own)}"
        return self.column(condition)

    def scope(self, lines: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
        """A table's named lines, with the analysed rows in words if they have a label."""
        return [
            ("Sample", self.rows(text))
            if name == "Rows" and self.rows(text) != text
            else (name, text)
            for name, text in lines
        ]


def in_words(items: Sequence[str]) -> str:
    """As in "a, b and c", or with semicolons if the items hold commas or "and"."""
    if len(items) > 1 and any("," in item or " and " in item for item in items):
        return f"{'; '.join(items[:-1])}; and {items[-1]}"
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))
