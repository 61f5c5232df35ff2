"""Two repairs of Woodbury's identity, whose differences cancel where the noise is small.

The `condition` is that of its inner matrix, or a bound on it.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from .._types import EPS, Array

_SLOWEST_CONTRACTION = 0.01  # which bounds the steps of iterative refinement
#: The relative error that an entry of the inverse's diagonal may have from cancellation.
_TOLERANCE = 1e-6
_ENTRIES_AT_ONCE = 2**22


def refinement_steps(condition: float) -> int:
    """How many steps make a solve backward stable. Each multiplies the error by eps `condition`."""
    contraction = min(EPS * max(condition, 1), _SLOWEST_CONTRACTION)
    return max(1, int(math.log(EPS) / math.log(contraction)))


def with_isolated_rows_solved(
    difference: Array, minuend: Array, condition: float, solve: Callable[[Array], Array]
) -> Array:
    """The inverse's diagonal, from the `difference` that gives it as `minuend` (1 - leverage).

    At an isolated row the leverage is nearly one, and its error can pass what is left. Such a row
    takes a solve of its own. The leverages add up to less than the rank, so these rows are few.
    """
    least_share = min(EPS * condition / _TOLERANCE, 0.5)
    rows, n = np.flatnonzero(difference < least_share * minuend), len(difference)
    step = max(1, _ENTRIES_AT_ONCE // n)
    for first in range(0, len(rows), step):
        chosen = rows[first : first + step]
        entries = chosen, np.arange(len(chosen))
        units = np.zeros((n, len(chosen)))
        units[entries] = 1
        difference[chosen] = solve(units)[entries]
    return difference
