"""The Python edge: whatever users hold becomes a clean float64 array or a clear error."""

from .arrays import (
    column_names,
    floats,
    frozen,
    integer,
    matrices,
    number,
    points,
    refuse_masked,
    representable,
    variances,
)

__all__ = [
    "column_names",
    "floats",
    "frozen",
    "integer",
    "matrices",
    "number",
    "points",
    "refuse_masked",
    "representable",
    "variances",
]
