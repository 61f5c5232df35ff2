"""Complete outputs under one `Outputs` factor, as independent targets (Stegle and others, 2011).

The covariance of Y is k ⊗ B + I ⊗ N, where N holds the outputs' noises. If TᵀBT = diag(λ) and
TᵀNT = diag(ν), the columns of Y T are independent, with the covariances λⱼ k + νⱼ I.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..._kernels import Kernel
from ..._kernels.outputs import Separated
from ..._matrices import product
from ..._types import Array
from ..observations import Observations
from ..regression import Regression

#: Of a root of B + N with rows of length one. Below it, only a jitter across outputs can serve.
_LEAST_SINGULAR_VALUE = 1e-12
#: Stands for a λ of zero, whose logarithm would have no slope.
_LEAST_AMPLITUDE = 1e-100
_MOSTLY_NOISE = 0.5  # of a rotated output, whose variance is one


class Rotation:
    """T and the independent models, for the `values` of the whole kernel's hyperparameters."""

    T: Array
    inverse: Array
    #: log |det T|.
    logdet: float
    kernels: list[Kernel]
    noises: Array

    def __init__(self, parts: Separated, values: Array, noise: Array, X: Array) -> None:
        self._parts, self._noise = parts, noise
        self._rows, self._columns = parts.table.entries()
        self._W = W = np.zeros((len(noise), self._columns.max() + 1))
        W[self._rows, self._columns] = values[parts.own]
        own = np.r_[1.0, values[parts.others]]
        variance = parts.rest.with_values(own).compiled(X.shape[1]).diagonal(X[:1]).sum() or 1.0
        root = np.hstack([np.sqrt(abs(variance)) * W, np.diag(np.sqrt(noise))])
        units = np.hypot.reduce(root, axis=1)
        #: Whether there is such a T, to rounding. If not, nothing else is set.
        self.exists = bool(np.isfinite(units).all() and units.all())
        if self.exists:
            axes, lengths, _ = np.linalg.svd(root / units[:, None], full_matrices=False)
            self.exists = lengths[-1] > _LEAST_SINGULAR_VALUE
        if not self.exists:
            return
        whitening = axes / lengths / units[:, None]
        turn = np.linalg.eigh(product(whitening.T * noise, whitening))[1]
        self.T = T = product(whitening, turn)
        self.inverse = product(turn.T, (axes * lengths * units[:, None]).T)
        self.logdet = -float(np.log(units).sum() + np.log(lengths).sum())
        self.noises = (np.square(T) * noise[:, None]).sum(axis=0)
        amplitudes = np.square(product(W.T, T)).sum(axis=0)
        self._amplitudes = np.maximum(amplitudes, _LEAST_AMPLITUDE / variance)
        self.kernels = [parts.rest.with_values(np.r_[each, own[1:]]) for each in self._amplitudes]

    def rotated(self, data: Observations) -> list[Observations]:
        """The independent targets."""
        Z = product(data.Y, self.T)
        return [
            Observations(data.X, column[:, None].copy(), np.zeros(len(Z)), True, data.schema)
            for column in Z.T
        ]

    def derivatives(
        self, each: Sequence[Regression], scale: float, restricted: bool, with_information: bool
    ) -> tuple[Array, Array | None]:
        """The gradient and the average information, by the kernel's and the log noises.

        With T held, a change in B or N changes TᵀBT or TᵀNT. On their diagonals that is a change in
        one of the independent models. Off them it moves only the quadratic form.
        """
        parts, T, t = self._parts, self.T, len(each)
        A = np.hstack([own.residual(own.factor.solved()) for own in each])
        KA = np.hstack([_smoothed(own) for own in each]) / self._amplitudes
        scales = np.array([scale])
        gradients = [own.factor.gradient(own.weighted(scales, restricted), 1) for own in each]
        by_kernel, by_noise = map(np.array, zip(*gradients, strict=True))
        by_B, by_N = product(A.T, KA) / (2 * scale), product(A.T, A) / (2 * scale)
        np.fill_diagonal(by_B, by_kernel[:, 0] / self._amplitudes)
        np.fill_diagonal(by_N, by_noise[:, 0])
        U = product(T.T, self._W)
        gradient = np.empty(len(parts.own) + len(parts.others) + t)
        gradient[parts.own] = product(T, product(by_B + by_B.T, U))[self._rows, self._columns]
        gradient[parts.others] = by_kernel[:, 1:].sum(axis=0)
        gradient[-t:] = (product(T, by_N) * T).sum(axis=1) * self._noise
        if not with_information or not all(own.factor.has_derivatives for own in each):
            return gradient, None

        # An entry of W changes TᵀBT by a bᵀ + b aᵀ, for a row a of T and a column b of U.
        a, b = T[self._rows].T, U[:, self._columns]
        Ka, Kb, by_noise = product(KA, a), product(KA, b), product(A, T.T) * self._noise
        information, V = np.zeros((len(gradient),) * 2), np.empty((len(A), len(gradient)))
        for j, own in enumerate(each):
            V[:, parts.own] = Ka * b[j] + Kb * a[j]
            V[:, parts.others] = own.factor.derivative_products(A[:, j].copy())[:, 1:-1]
            V[:, -t:] = by_noise * T[:, j]
            information += own.factor.information_of(V, own.root) / scale
        return gradient, information


def _smoothed(regression: Regression) -> Array:
    """(n, 1): λ k K⁻¹r. As r - ν K⁻¹r it would cancel, where the noise is most of K."""
    factor = regression.factor
    if factor.noise.common > _MOSTLY_NOISE or factor.jitter:
        return regression.residual(factor.predict(factor.X, False, factor.kernel)[0])
    return regression.residual(factor.B - factor.noise.common * factor.solved())
