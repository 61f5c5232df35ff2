"""The Python edge: whatever users hold becomes a clean float64 array or a clear error."""

from .arrays import (
    column_names,
    floats,
    frozen,
    integer,
    matrices,
    number,
    representable,
    variances,
)
from .conversion import refuse_masked
from .tables import CheckedPoints, Schema, check_aligned, positions, read_points, read_targets

__all__ = [
    "CheckedPoints",
    "Schema",
    "check_aligned",
    "column_names",
    "floats",
    "frozen",
    "integer",
    "matrices",
    "number",
    "positions",
    "read_points",
    "read_targets",
    "refuse_masked",
    "representable",
    "variances",
]
