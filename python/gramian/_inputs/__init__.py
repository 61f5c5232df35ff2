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
from .class_labels import distinct_labels, holds_classes, labels
from .conversion import at, first, refuse_masked
from .disguised import refuse_disguised
from .holders import categorical_columns
from .levels import GAP, GAP_TEXT, Levels, checked_levels, require_known
from .novelties import checked_gaps
from .schema import Schema
from .tables import CheckedPoints, check_aligned, positions, read_points, read_targets

__all__ = [
    "GAP",
    "GAP_TEXT",
    "CheckedPoints",
    "Levels",
    "Schema",
    "at",
    "categorical_columns",
    "check_aligned",
    "checked_gaps",
    "checked_levels",
    "column_names",
    "distinct_labels",
    "first",
    "floats",
    "frozen",
    "holds_classes",
    "integer",
    "labels",
    "matrices",
    "number",
    "positions",
    "read_points",
    "read_targets",
    "refuse_disguised",
    "refuse_masked",
    "representable",
    "require_known",
    "variances",
]
