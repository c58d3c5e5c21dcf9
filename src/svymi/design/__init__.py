"""Sample designs: each turns an estimator into a covariance and degrees of freedom."""

from typing import TypeAlias

from svymi.design.replicate import ReplicateDesign
from svymi.design.taylor import Design
from svymi.errors import SvymiError

AnyDesign: TypeAlias = Design | ReplicateDesign


def require_design(design: object) -> None:
    if not isinstance(design, Design | ReplicateDesign):
        raise SvymiError(
            "design must be a svymi.Design or svymi.ReplicateDesign, and it comes after the data; "
            f"got a {type(design).__name__}."
        )


__all__ = ["AnyDesign", "Design", "ReplicateDesign", "require_design"]
