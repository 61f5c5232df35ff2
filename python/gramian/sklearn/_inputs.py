"""Quick recognition of inputs that scikit-learn's checks would pass unchanged.

Those checks take longer than a prediction at one point. The `plain_` functions give None for any
other input, which is left to the checks for a conversion or an error.
"""

from __future__ import annotations

import datetime
import sys
from typing import Any

import numpy as np
import scipy.sparse

from .. import _inputs
from .._inputs.holders import UNLABELLED, unpack
from .._isa import core
from .._types import Array, ArrayLike

_TEMPORAL = np.datetime64, np.timedelta64, datetime.date, datetime.time, datetime.timedelta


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


def plain_labels(y: ArrayLike) -> Any:
    """y, if it is a NumPy vector of integers, booleans or texts."""
    return y if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "iubU" else None


def plain_points(X: ArrayLike) -> tuple[Array | None, list[str]]:
    """The `plain_array` of a matrix, and the names of its columns, which must be distinct texts."""
    points = plain_array(X)
    if points is None or points.ndim != 2:
        return None, []
    names = [] if points is X else X.columns.tolist()
    if len({name for name in names if type(name) is str}) < len(names):
        return None, []
    return points, names


def are_vectors(X: Any) -> bool:
    """Whether checked points are rows of numbers, and not objects for a kernel of their own."""
    return isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "fiub"


def refuse_dates(value: ArrayLike, name: str) -> None:
    """Refuse dates, times and durations in a table, which would become counts of their own unit."""
    if isinstance(value, UNLABELLED) or scipy.sparse.issparse(value):
        return
    held = unpack(value, name)[0]
    for column in held if isinstance(held, list) else [held]:
        if column.size and isinstance(column.flat[0], _TEMPORAL):
            _inputs.floats(value, name)  # which says where they are
