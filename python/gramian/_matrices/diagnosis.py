"""The spectrum of a user's matrix."""

from __future__ import annotations

import numpy as np

from .. import _inputs, _memory
from .._isa import core
from .._spectrum import Spectrum, diagnose
from .._types import ArrayLike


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
