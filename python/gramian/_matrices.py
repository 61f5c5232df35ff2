"""Gram matrices, and what can be done with a symmetric matrix."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _inputs, _memory
from ._isa import core
from ._kernels import Kernel, checked_kernel
from ._spectrum import Spectrum, diagnose
from ._types import EPS, Array, ArrayLike

#: A point whose residual is below this share of its variance is explained to rounding.
PIVOT_TOLERANCE = 64 * EPS


def gram(kernel: Kernel, X: ArrayLike, Y: ArrayLike | None = None) -> Array:
    """Evaluate a kernel on every pair of points.

    Parameters
    ----------
    kernel : Kernel
    X : array_like, shape (n, d) or (n,)
    Y : array_like, shape (m, d) or (m,), optional
        By default X, and the result is then exactly symmetric.

    Returns
    -------
    ndarray, shape (n, m)
    """
    kernel = checked_kernel(kernel)
    rows, columns = checked_pair(kernel, X, Y)
    n, m = len(rows), len(rows if columns is None else columns)
    _memory.require(n * m, "this Gram matrix")
    return kernel._compiled(rows.shape[1]).gram(rows, columns)


def checked_pair(kernel: Kernel, X: ArrayLike, Y: ArrayLike | None) -> tuple[Array, Array | None]:
    """The two sets of points of a Gram matrix. Without points, the kernel says how many columns."""
    rows = _inputs.points(X, "X")
    if not len(rows):
        rows = rows.reshape(0, max(rows.shape[1], kernel._fewest_columns()))
    if Y is None:
        return rows, None
    _inputs.column_names(Y, "Y", _inputs.column_names(X, "X"))
    columns = _inputs.points(Y, "Y", rows.shape[1] if len(rows) else None, "X")
    if len(rows):
        return rows, columns
    d = (columns if len(columns) else rows).shape[1]
    return rows.reshape(0, d), columns.reshape(len(columns), d)


def product(a: Array, b: Array) -> Array:
    """a b. NumPy is quicker to call, but for a large product it would wake its own threads."""
    return a.dot(b) if a.size * b.shape[1] < 4096 else core.product(a, b)


@dataclass(slots=True, eq=False)
class Cholesky:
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
        return self._solved(b, lower_only=False)

    def solve_lower(self, b: ArrayLike) -> Array:
        """Return L⁻¹ b, for b as in `solve`."""
        return self._solved(b, lower_only=True)

    def _solved(self, b: ArrayLike, lower_only: bool) -> Array:
        given, L = _inputs.floats(b, "b"), self.L
        if L.ndim == 2 and 0 < given.ndim < 3 and len(given) == len(L):
            return self._solve_columns(L, given, lower_only)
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
            return np.moveaxis(self._solve_columns(L, flat, lower_only).reshape(wide.shape), 0, -2)
        L, columns = (np.broadcast_to(a, stack + a.shape[-2:]) for a in (L, columns))
        solved = self._solve_columns(L, columns, lower_only)
        return solved[..., 0] if given.ndim == 1 else solved

    @staticmethod
    def _solve_columns(L: Array, b: Array, lower_only: bool) -> Array:
        solved = (core.solve_lower if lower_only else core.solve)(L, b)
        if not core.is_clean(solved):
            raise ValueError("the solution overflows float64: b is too large for this matrix")
        return solved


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


def sqrt_psd(K: ArrayLike, rtol: float | None = None) -> Array:
    """Return the symmetric M with M² = K, setting slightly negative eigenvalues to zero.

    A matrix of low numerical rank r takes O(n² r) time, not O(n³). Variables in very different
    units each keep their own accuracy.

    Parameters
    ----------
    K : array_like, shape (..., n, n)
        Symmetric to rounding.
    rtol : float, optional
        Eigenvalues down to -rtol times the largest are set to zero. By default max(n, 100) eps,
        with the eps of K's own type.

    Returns
    -------
    ndarray, shape (..., n, n)

    Raises
    ------
    NotPositiveDefiniteError
        If an eigenvalue is more negative than that.
    """
    array, eps = _inputs.matrices(K)
    _memory.require(array.size, "this square root")
    return core.sqrt_psd(array, eps, clipping_rtol(rtol, array.shape[-1], eps), 0.0, eigh)


def clipping_rtol(rtol: float | None, n: int, eps: float) -> float:
    """The checked `rtol`, or its default for a matrix of n rows and precision eps."""
    return max(n, 100) * eps if rtol is None else _inputs.number(rtol, "rtol", least=0)


def eigh(K: Array) -> tuple[Array, Array]:
    """LAPACK's eigenpairs, for the core to call on large matrices of full rank."""
    _memory.require(5 * K.size, "the eigendecomposition of a matrix of full rank")
    return np.linalg.eigh(K)


def spectrum(K: ArrayLike) -> Spectrum:
    """Diagnose a matrix from its eigenvalues. Print the result to read the diagnosis.

    Parameters
    ----------
    K : array_like, shape (n, n)
        Symmetric to rounding.

    Returns
    -------
    Spectrum
    """
    array, eps = _inputs.matrices(K, stacked=False)
    _memory.require(2 * array.size, "this spectrum")
    return diagnose(np.linalg.eigvalsh(core.symmetric(array, eps)), eps)


@dataclass(frozen=True, eq=False)
class Selection:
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
    kernel = checked_kernel(kernel)
    points = checked_pair(kernel, X, None)[0]
    n = len(points)
    wanted = n if count is None else min(n, _inputs.integer(count, "count"))
    tolerance = max(PIVOT_TOLERANCE, 0 if tol is None else _inputs.number(tol, "tol", least=0))
    return greedy(kernel, points, wanted, tolerance)


def greedy(kernel: Kernel, points: Array, wanted: int, tolerance: float) -> Selection:
    """`select_points` for checked arguments."""
    n = len(points)
    rank = affordable_rank(n, wanted)
    compiled = kernel._compiled(points.shape[1])
    indices, factor, residual, finished = compiled.select(points, rank, tolerance, False)
    if rank < wanted and not finished:
        raise MemoryError(
            f"the factor of {n} points has room for {rank} columns in memory, and that is not"
            " enough. Pass a smaller count or a larger tol"
        )
    return Selection(indices, factor.T, residual)


def affordable_rank(n: int, wanted: int) -> int:
    """How many of the wanted columns of length n memory can hold while their buffer grows."""
    return wanted if n * wanted < 2**24 else int(min(wanted, _memory.available() / (16 * n)))
