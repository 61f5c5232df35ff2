"""The symmetric square root of a semidefinite matrix, by its eigendecomposition."""

from __future__ import annotations

import numpy as np

from .. import _inputs, _memory
from .._isa import core
from .._spectrum import rounding_level
from .._types import Array, ArrayLike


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
    return rounding_level(n, eps) if rtol is None else _inputs.number(rtol, "rtol", least=0)


def eigh(K: Array) -> tuple[Array, Array]:
    """LAPACK's eigenpairs, for the core to call on large matrices of full rank."""
    _memory.require(5 * K.size, "the eigendecomposition of a matrix of full rank")
    return np.linalg.eigh(K)
