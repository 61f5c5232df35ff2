"""Cholesky factors with the least jitter that they need."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from .. import _inputs, _memory
from .._isa import core
from .._types import EPS, Array, ArrayLike
from .._value import Record


@dataclass(slots=True, eq=False)
class Cholesky(Record):
    """The factor in L Lᵀ = K + jitter diag(K), or a stack of them.

    Attributes
    ----------
    L : ndarray, shape (..., n, n)
        Lower triangular.
    jitter : float, or ndarray of shape (...)
        The share of each diagonal entry that had to be added to it.
    """

    L: Array
    jitter: Any

    @property
    def logdet(self) -> Any:
        """The logarithm of the determinant of L Lᵀ; minus infinity if a row is all zero."""
        with np.errstate(divide="ignore"):
            return 2 * np.log(np.diagonal(self.L, axis1=-2, axis2=-1)).sum(axis=-1)

    def solve(self, b: ArrayLike) -> Array:
        """Return (L Lᵀ)⁻¹ b, with zeros where a row of L is all zero.

        Parameters
        ----------
        b : array_like, shape (n,) or (..., n, c)
            As in `numpy.linalg.solve`, it is broadcast against a stack.
        """
        return self._broadcast(partial(self._solve_columns, lower_only=False), b)

    def solve_lower(self, b: ArrayLike) -> Array:
        """Return L⁻¹ b, for b as in `solve`."""
        return self._broadcast(partial(self._solve_columns, lower_only=True), b)

    @staticmethod
    def _solve_columns(L: Array, b: Array, lower_only: bool) -> Array:
        """The arithmetic, which the mirror replaces."""
        return core.solve_lower(L, b) if lower_only else core.solve(L, b)

    def _broadcast(self, solve: Callable[[Array, Array], Array], b: ArrayLike) -> Array:
        given, L = _inputs.floats(b, "b"), self.L
        if L.ndim == 2 and 0 < given.ndim < 3 and len(given) == len(L):
            return _finite(solve(L, given))
        columns = given[:, None] if given.ndim == 1 else given
        try:
            stack = np.broadcast_shapes(L.shape[:-2], columns.shape[:-2])
        except ValueError:
            stack = None
        if stack is None or columns.shape[-2:-1] != L.shape[-1:]:
            raise ValueError(
                f"b has shape {given.shape}, but L has {L.shape}: b must be (n,) or (..., n, c)"
            )
        if L.ndim == 2:  # one factor for all: solve for every column at once
            wide = np.moveaxis(columns, -2, 0)
            flat = wide.reshape(len(L), math.prod(wide.shape[1:]))
            return np.moveaxis(_finite(solve(L, flat)).reshape(wide.shape), 0, -2)
        L, columns = (np.broadcast_to(a, stack + a.shape[-2:]) for a in (L, columns))
        solved = _finite(solve(L, columns))
        return solved[..., 0] if given.ndim == 1 else solved


def _finite(solution: Array) -> Array:
    if not core.is_clean(solution):
        raise ValueError("the solution overflows float64: b is too large for this matrix")
    return solution


def cholesky(K: ArrayLike, max_jitter: float | None = None) -> Cholesky:
    """Factor a positive semidefinite matrix, adding as little jitter as will do.

    The jitter is 0, then 1e-12 and its tenfold multiples, relative to each diagonal entry.

    Parameters
    ----------
    K : array_like, shape (..., n, n)
        Symmetric to rounding. Each matrix of a stack gets its own jitter.
    max_jitter : float, optional
        At most 1. By default 1e-6, or 1e-3 for float32 input.

    Returns
    -------
    Cholesky

    Raises
    ------
    NotPositiveDefiniteError
        If `max_jitter` is not enough.
    """
    array, eps = _inputs.matrices(K)
    _memory.require(array.size, "this Cholesky factor")
    L, jitter = core.cholesky(array, eps, jitter_ceiling(max_jitter, eps), None)
    return Cholesky(L, jitter if jitter.ndim else float(jitter))


def jitter_ceiling(max_jitter: float | None, eps: float) -> float:
    """The checked `max_jitter`, or its default for a matrix of precision eps."""
    if max_jitter is None:
        return 1e-6 if eps == EPS else 1e-3
    return _inputs.number(max_jitter, "max_jitter", 0, 1)
