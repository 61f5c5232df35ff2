"""Central differences of users' functions, whose scale is unknown.

No fixed step will do: the centre of a dip may be 2,459,000 days and its width 0.01. So the step
moves until the error from the function's curvature is as small as that from its rounding.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from .._types import EPS, Array

_FIRST_STEP, _LONGEST_STEP = EPS ** (1 / 3), 0.1  # as shares of the argument, or of one
_TOLERANCE = 1e-8  # the estimated relative error at which a step is accepted
_MOST_STEPS = 5
#: The least and the greatest ratio of one trial step to the last.
_SHRINK, _GROW = 1e-4, 100.0


def central_difference(
    function: Callable[[Array], Array],
    at: Array,
    value: Array,
    limits: tuple[float, float] = (-math.inf, math.inf),
) -> Array:
    """The derivative of `function` at `at`, where its result is `value`.

    `at` is a number, or an array of independent ones that broadcasts to `value`. The function is
    called only between the `limits`.
    """
    magnitude = _largest(at)
    size = _largest(value)
    step, least_error = _FIRST_STEP * max(magnitude, 1), math.inf
    derivative = np.full(value.shape, math.nan)
    for _ in range(_MOST_STEPS):
        low, high = np.maximum(at - step, limits[0]), np.minimum(at + step, limits[1])
        with np.errstate(all="ignore"):
            before, after = function(low), function(high)
            rise = np.subtract(after, before, dtype=float)
            change = _largest(rise)
            quotient: Array = np.divide(rise, high - low, out=rise)
            bend = 2 * _largest(quotient * (at - low) + before - value)
        rounding = size * (float(np.finfo(after.dtype).eps) if after.dtype.kind == "f" else EPS)
        if change == bend == 0:
            return quotient if least_error == math.inf else derivative
        if math.isfinite(change + bend):
            change = max(change, bend)
            from_curvature = (max(bend - 4 * rounding, 0) / change) ** 2
            from_rounding = rounding / change
            # At a kink every step errs alike, and the first is the least rounded.
            if from_curvature + from_rounding < least_error / 2:
                derivative, least_error = quotient, from_curvature + from_rounding
            if least_error < _TOLERANCE:
                break
            ratio = (from_rounding / from_curvature) ** (1 / 3) if from_curvature else _GROW
        else:  # the step has left the function's domain
            ratio = _SHRINK
        if 0.5 < ratio < 2:
            break
        step *= min(max(ratio, _SHRINK), _GROW)
        step = min(max(step, 4 * EPS * magnitude), _LONGEST_STEP * max(magnitude, 1))
    return derivative


def _largest(array: Array) -> float:
    """The largest magnitude."""
    return max(float(array.max(initial=0)), -float(array.min(initial=0)))


def by_columns(function: Callable[[Array], Array], X: Array) -> Array:
    """(n, d, c): the derivatives of an (n, c) result, whose row i depends on X[i] alone."""

    def moved(j: int) -> Callable[[Array], Array]:
        return lambda column: function(np.hstack([X[:, :j], column, X[:, j + 1 :]]))

    value = function(X)
    columns = [central_difference(moved(j), X[:, j, None], value) for j in range(X.shape[1])]
    return np.stack(columns, axis=1)
