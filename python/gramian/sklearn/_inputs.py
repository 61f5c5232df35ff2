"""Inputs that scikit-learn's checks would pass as they are, which is far quicker to see.

Anything else gives None, and is left to those checks for its conversion or its error.
"""

from __future__ import annotations

import sys

import numpy as np

from .._isa import core
from .._types import Array, ArrayLike


def plain_array(value: ArrayLike) -> Array | None:
    """The finite float64 values of a vector or a matrix, from NumPy or pandas, if it has any."""
    if type(value) is not np.ndarray:
        pandas = sys.modules.get("pandas")
        if pandas is None or type(value) not in (pandas.DataFrame, pandas.Series):
            return None
        value = value.values
    if type(value) is not np.ndarray or value.dtype != np.float64 or value.ndim not in (1, 2):
        return None
    return value if value.size and core.is_clean(np.ascontiguousarray(value)) else None


def plain_points(X: ArrayLike) -> tuple[Array | None, list[str]]:
    """The same for a matrix alone, and the names of its columns if they are distinct texts."""
    points = plain_array(X)
    if points is None or points.ndim != 2:
        return None, []
    names = [] if points is X else X.columns.tolist()
    if len({name for name in names if type(name) is str}) < len(names):
        return None, []
    return points, names
