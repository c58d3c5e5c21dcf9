"""The variables of the code that called the library."""

import inspect
import sys
from collections import ChainMap
from collections.abc import Mapping
from typing import Any


def caller_variables() -> Mapping[str, Any]:
    """Locals and globals of the nearest frame outside this package and the standard library."""
    frame, libraries = inspect.currentframe(), {"svymi", *sys.stdlib_module_names}
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in libraries:
        frame = frame.f_back
    return ChainMap(dict(frame.f_locals), frame.f_globals) if frame else {}
