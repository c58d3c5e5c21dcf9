"""patsy's contrasts, which unlike its own can be pickled with a result or sent to a worker."""

from typing import Any

import patsy


class _Picklable:
    def __getstate__(self) -> dict[str, Any]:
        return vars(self)


class ContrastMatrix(_Picklable, patsy.ContrastMatrix):
    pass


class Diff(_Picklable, patsy.Diff):
    pass


class Helmert(_Picklable, patsy.Helmert):
    pass


class Poly(_Picklable, patsy.Poly):
    pass


class Sum(_Picklable, patsy.Sum):
    pass


class Treatment(_Picklable, patsy.Treatment):
    pass
