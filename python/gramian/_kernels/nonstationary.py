"""The kernels whose variance may differ from point to point."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _inputs
from .._isa import core
from .._types import EPS, Array, ArrayLike
from .base import Kernel, Polynomial
from .data_scales import DataScales
from .leaf import Dims, Leaf

#: The relative error that is granted to a Custom function. One that expands squared distances
#: loses about a quarter of its digits.
CUSTOM_ROUNDING = EPS**0.75

_PROBES = 64  # points at which a Custom kernel's variance is measured


class Linear(Leaf):
    """k = x · y, whose samples are planes through the origin.

    Parameters
    ----------
    dims : int, str or a sequence of them, optional
        The columns to act on; by default all.
    """

    formula = "linear"
    smoothness = math.inf
    is_smooth_off_zero = has_spectrum = True

    def __init__(self, *, dims: Dims = None) -> None:
        super().__init__(dims)

    def log_variance(self, scales: DataScales, centred: bool) -> float:
        return scales.squared_norm(list(self.columns(len(scales.vary))), centred)

    def inverse_lengths(self, sample: Array, extents: Array) -> Array:
        return self._on_own_columns(len(extents), 1.0) / np.where(extents > 0, extents, np.inf)

    def expansion(self, d: int, stationary: dict[Any, int]) -> Polynomial:
        return {(column,): 1.0 for column in self.columns(d)}


class Custom(Leaf):
    """A kernel computed by a Python function, on the calling thread and in large blocks.

    Parameters
    ----------
    function : callable
        ``function(X, Y)`` takes float64 arrays of shapes (n, d) and (m, d), and returns the
        (n, m) matrix. It must be symmetric in its arguments. Over row numbers, it can serve a
        matrix that is already computed.
    dims : int, str or a sequence of them, optional
        The columns that the function receives; by default all.
    """

    formula = "custom"
    python_calls = 1
    _caches = False
    function: Callable[[Array, Array], ArrayLike]

    def __init__(self, function: Callable[[Array, Array], ArrayLike], *, dims: Dims = None) -> None:
        if not callable(function):
            raise TypeError(f"function must be callable as function(X, Y), not {function!r:.60}")
        super().__init__(dims)
        vars(self)["function"] = function

    def python_functions(self, d: int) -> list[Callable[[Array, Array], Array]]:
        function, columns = self.function, list(self.columns(d))

        def checked(X: Array, Y: Array) -> Array:
            result = function(X.take(columns, axis=1), Y.take(columns, axis=1))
            name = "the matrix from a Custom kernel's function"
            K = _inputs.floats(result, name)
            if K.shape != (len(X), len(Y)):
                raise ValueError(f"{name} has shape {K.shape}, not {(len(X), len(Y))}")
            if X is not Y:
                return K
            try:
                return core.symmetric(K, max(_inputs.matrices(result)[1], CUSTOM_ROUNDING))
            except ValueError as error:
                raise ValueError(f"{name} must be symmetric. {error}") from None

        return [_cached(checked) if self._caches else checked]

    def caching(self) -> Kernel:
        twin: Kernel = self._changed("_caches", True)
        return twin

    def log_variance(self, scales: DataScales, centred: bool) -> float:
        probes = np.ascontiguousarray(scales.X[:: 1 + len(scales.X) // _PROBES])
        return math.log(np.abs(self.compiled(probes.shape[1]).diagonal(probes)).mean() or 1)

    def _arguments(self) -> dict[str, Any]:
        return {"function": self.function, "dims": self.dims}

    def __hash__(self) -> int:
        return hash((Custom, self.dims))  # a callable object need not have a hash


def _cached(function: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    """A likelihood and its gradient ask for the same square, as does each step of a fit."""
    kept: list[Array] = []

    def caching(X: Array, Y: Array) -> Array:
        if X is not Y or (kept and len(X) < len(kept[0])):
            return function(X, Y)
        if not (kept and np.array_equal(X, kept[0])):
            kept[:] = X, function(X, X)
        return kept[1]

    return caching
