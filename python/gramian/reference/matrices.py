"""Jittered Cholesky, the clipped root and the spectrum, straight from LAPACK."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from .. import _inputs, _matrices
from .._errors import NotPositiveDefiniteError
from .._kernels import Kernel
from .._matrices.diagnosis import given_kernel
from .._spectrum import Spectrum, diagnose
from .._types import EPS, Array, ArrayLike
from .kernels import gram

RUNGS = [float(f"1e{power}") for power in range(-12, 1)]


class Cholesky(_matrices.Cholesky, abstract=True):
    """As `gramian.Cholesky`, solving with SciPy."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.L, self.jitter)

    @staticmethod
    def _solve_columns(L: Array, b: Array, lower_only: bool) -> Array:
        x = np.zeros(b.shape)
        for i in np.ndindex(L.shape[:-2]):
            live = L[i].diagonal() > 0
            if live.any() and b.size:
                T = L[i][np.ix_(live, live)]
                half = scipy.linalg.solve_triangular(T, b[i][live], lower=True)
                x[i][live] = half if lower_only else scipy.linalg.solve_triangular(T.T, half)
        return x


def cholesky(K: ArrayLike, max_jitter: float | None = None) -> Cholesky:
    """L Lᵀ = K + jitter diag(K) with the least jitter that will do, as `gramian.cholesky`."""
    array, eps = _symmetric(K)
    ceiling = _matrices.jitter_ceiling(max_jitter, eps)
    L, jitter = np.empty_like(array), np.empty(array.shape[:-2])
    for i in np.ndindex(jitter.shape):
        L[i], jitter[i] = jittered_cholesky(array[i], array[i].diagonal(), 0.0, ceiling)
    return Cholesky(L, jitter if jitter.ndim else float(jitter))


def jittered_cholesky(
    K: Array, scale: Array, floor: float, ceiling: float = 1e-6
) -> tuple[Array, float]:
    """The factor of K + jitter diag(scale) on the first rung that holds, and that jitter."""
    live = K.any(axis=0)  # an all-zero row gives a zero row
    block = np.ix_(live, live)
    L, pivot = np.zeros_like(K), 0
    for jitter in sorted({floor, *(max(floor, min(rung, ceiling)) for rung in RUNGS)}):
        if not live.any():
            return L, jitter
        A = (K + jitter * np.diag(scale))[block]
        L[block], failed_at = scipy.linalg.lapack.dpotrf(A, lower=True)
        if failed_at:
            pivot = failed_at - 1
            continue
        # Completing is not enough: a singular matrix can do that by luck.
        unit = L[block] / np.sqrt(A.diagonal())[:, None]
        pivot = int(unit.diagonal().argmin())
        if unit[pivot, pivot] ** 2 > 1e-3 or _smallest_eigenvalue(unit) > 1e-13:
            return L, jitter
    raise NotPositiveDefiniteError(
        f"the matrix is not positive definite: Cholesky fails at pivot"
        f" {np.flatnonzero(live)[pivot]}, even with a jitter of {jitter:g} times the diagonal"
    )


def _smallest_eigenvalue(L: Array) -> float:
    """Of L Lᵀ, by two inverse iterations from Park and Miller's sequence."""
    v = np.array([pow(48271, i + 1, 2147483647) / 2147483647 - 0.5 for i in range(len(L))])
    for _ in range(2):
        v = scipy.linalg.cho_solve((L, True), v / np.linalg.norm(v))
    return float(1 / np.linalg.norm(v))


def sqrt_psd(K: ArrayLike, rtol: float | None = None) -> Array:
    """M = V sqrt(max(λ, 0)) Vᵀ, as `gramian.sqrt_psd`."""
    array, eps = _symmetric(K)
    return clipped_root(array, _matrices.clipping_rtol(rtol, array.shape[-1], eps), 0.0)


def clipped_root(K: Array, rtol: float, scale: float) -> Array:
    """The root, if no eigenvalue is below -rtol max(scale, max|λ|)."""
    values, V = np.linalg.eigh(K)
    largest = np.abs(values).max(axis=-1, initial=scale, keepdims=True)
    if (values < -rtol * largest).any():
        needed = (-values / np.where(largest > 0, largest, 1)).max()
        raise NotPositiveDefiniteError(
            f"the matrix is not positive semidefinite: it has the eigenvalue {values.min():.3g};"
            f" rtol={1.01 * needed:.3g} would set it to zero"
        )
    M = (V * np.sqrt(np.maximum(values, 0))[..., None, :]) @ V.swapaxes(-1, -2)
    return np.asarray((M + M.swapaxes(-1, -2)) / 2)


def spectrum(K: ArrayLike | Kernel, X: ArrayLike | None = None) -> Spectrum:
    """The eigenvalues and their diagnosis, as `gramian.spectrum`."""
    if (kernel := given_kernel(K, X)) is not None:
        return diagnose(np.linalg.eigvalsh(gram(kernel, X)), EPS, kernel.smoothness)
    array, eps = _symmetric(K, stacked=False)
    return diagnose(np.linalg.eigvalsh(array), eps)


def _symmetric(K: ArrayLike, stacked: bool = True) -> tuple[Array, float]:
    array, eps = _inputs.matrices(K, stacked)
    array = _inputs.floats(array, "K")
    mirrored = array.swapaxes(-1, -2)
    deviation = np.sqrt(np.abs(np.diagonal(array, axis1=-2, axis2=-1)))
    scale = np.maximum(deviation[..., None] * deviation[..., None, :], np.abs(array))
    tolerance = max(max(array.shape[-1], 100) * eps, eps ** (2 / 3))
    asymmetric = np.abs(array - mirrored) > tolerance * scale
    if asymmetric.any():
        raise ValueError(
            f"K is not symmetric at index {tuple(np.argwhere(asymmetric)[0].tolist())}"
        )
    return array + (mirrored - array) / 2, eps
