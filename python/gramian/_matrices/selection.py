"""Greedy choice of points by partial pivoted Cholesky (Harbrecht, Peters and Schneider, 2012)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _inputs, _memory
from .._kernels import Kernel
from .._types import EPS, Array, ArrayLike
from .._value import Record
from .gram_matrix import checked_pair

#: A point whose residual is below this share of its variance is explained to rounding.
PIVOT_TOLERANCE = 64 * EPS


@dataclass(frozen=True, eq=False)
class Selection(Record):
    """Points chosen by `select_points`, and the low-rank factor that they give.

    Attributes
    ----------
    indices : ndarray of int, shape (r,)
        Rows of X, in the order chosen.
    factor : ndarray, shape (n, r)
        F, with K ≈ F Fᵀ.
    residual : ndarray, shape (n,)
        Each point's variance once the chosen ones are known: the diagonal of K - F Fᵀ.
    """

    indices: np.ndarray[Any, np.dtype[np.intp]]
    factor: Array
    residual: Array


def select_points(
    kernel: Kernel, X: ArrayLike, count: int | None = None, tol: float | None = None
) -> Selection:
    """Choose, one at a time, the point whose variance the earlier ones leave largest.

    This is pivoted Cholesky on columns of the kernel: O(n r²) time and O(n r) memory.

    Parameters
    ----------
    kernel : Kernel
    X : array_like, shape (n, d) or (n,)
    count : int, optional
        The most points to choose.
    tol : float, optional
        Stop once every point's residual is at most this share of its own variance. The default,
        which is also the least that is honoured, is rounding level: 64 eps.

    Returns
    -------
    Selection
    """
    kernel, points, _ = checked_pair(kernel, X, None)
    n = len(points)
    wanted = n if count is None else min(n, _inputs.integer(count, "count"))
    tolerance = max(PIVOT_TOLERANCE, 0 if tol is None else _inputs.number(tol, "tol", least=0))
    return greedy(kernel, points, wanted, tolerance)


def greedy(kernel: Kernel, points: Array, wanted: int, tolerance: float) -> Selection:
    """`select_points` for checked arguments."""
    n = len(points)
    rank = affordable_rank(n, wanted)
    compiled = kernel.compiled(points.shape[1])
    indices, factor, residual, finished = compiled.select(points, rank, tolerance, False)
    if rank < wanted and not finished:
        raise MemoryError(
            f"the factor of {n} points has room for {rank} columns in memory, and that is not"
            " enough. Pass a smaller count or a larger tol"
        )
    return Selection(indices, factor.T, residual)


def affordable_rank(n: int, wanted: int) -> int:
    """How many of the wanted columns of length n memory can hold while their buffer grows."""
    per_column = 2 * n  # numbers, in the old buffer and the new
    if wanted * per_column < _memory.CHECKED_FROM:
        return wanted
    return int(min(wanted, _memory.available() / (8 * per_column)))
