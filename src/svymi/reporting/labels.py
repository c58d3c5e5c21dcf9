"""Display labels for columns and their levels."""

from collections.abc import Mapping
from typing import Any

from svymi.errors import SvymiError


class Labels:
    """From `{"sex": "Sex", ("sex", 1): "Male"}`, or with all of a column's levels, `{"sex": {1:
    "Male"}}`.
    """

    def __init__(self, given: Mapping[Any, Any] | None) -> None:
        if not isinstance(given, Mapping | None):
            raise SvymiError(
                "labels maps columns, and pairs of a column and a level, to text: {'sex': 'Sex', "
                "('sex', 1): 'Male'}."
            )
        self._given = dict(given or {})

    def column(self, name: Any) -> str:
        found = self._given.get(name)
        return found if isinstance(found, str) else str(name)

    def level(self, name: Any, level: Any) -> str:
        levels = self._given.get(name)
        found = self._given.get(
            (name, level), levels.get(level) if isinstance(levels, Mapping) else None
        )
        if found is not None:
            return str(found)
        if isinstance(level, bool):
            return "Yes" if level else "No"
        return f"{level:g}" if isinstance(level, float) and abs(level) < 1e6 else str(level)

    def group(self, name: Any, level: Any) -> str:
        """A level that stands alone. A label speaks for itself; a number or Yes does not."""
        text = self.level(name, level)
        bare = not any(map(str.isalpha, text)) or text.casefold() in ("yes", "no")
        return f"{self.column(name)}: {text}" if bare else text
