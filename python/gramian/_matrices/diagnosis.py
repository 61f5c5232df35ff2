"""The spectrum of a user's matrix."""

from __future__ import annotations

import numpy as np

from .. import _inputs, _memory
from .._isa import core
from .._kernels import Kernel, checked_kernel
from .._spectrum import Spectrum, diagnose
from .._types import EPS, ArrayLike
from .gram_matrix import gram


def spectrum(K: ArrayLike | Kernel, X: ArrayLike | None = None) -> Spectrum:
    """Diagnose a matrix from its eigenvalues. Print the result to read the diagnosis.

    Parameters
    ----------
    K : array_like, shape (n, n), or Kernel
        A matrix that is symmetric to rounding, or a kernel, which knows the class of its decay.
    X : array_like, shape (n, d) or (n,), optional
        The points, if K is a kernel.

    Returns
    -------
    Spectrum
    """
    if (kernel := given_kernel(K, X)) is not None:
        _memory.require(2 * len(_inputs.read_points(X, "X")[0]) ** 2, "this spectrum")
        return diagnose(np.linalg.eigvalsh(gram(kernel, X)), EPS, kernel.smoothness)
    array, eps = _inputs.matrices(K, stacked=False)
    _memory.require(2 * array.size, "this spectrum")
    return diagnose(np.linalg.eigvalsh(core.symmetric(array, eps)), eps)


def given_kernel(K: object, X: ArrayLike | None) -> Kernel | None:
    """The kernel among the arguments of `spectrum`, or None if they are a bare matrix."""
    if X is None and isinstance(K, Kernel):
        raise TypeError("the spectrum of a kernel needs points: spectrum(kernel, X)")
    return None if X is None else checked_kernel(K)
