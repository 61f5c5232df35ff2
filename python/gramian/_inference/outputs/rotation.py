"""Complete outputs under one `Outputs` factor, as independent targets (Stegle and others, 2011).

k       the kernel of the points
B, W    the outputs' covariance, and its root: B = W Wᵀ
N       the diagonal matrix of the outputs' noises, so that Y has the covariance k ⊗ B + I ⊗ N
T       a matrix for which TᵀBT = diag(λ) and TᵀNT = diag(ν)
Y T     the rotated outputs, which are independent, with the covariances λⱼ k + νⱼ I
A       (n, t): K⁻¹(y - mean) for each rotated output
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..._kernels.outputs import Separated
from ..._matrices import product
from ..._parameters import Hyperparameter
from ..._types import Array
from ..means import is_trend, known_mean
from ..model import Model
from ..noise import NoiseVariances
from ..observations import Observations
from ..regression import Derivatives, Regression

#: Of a root of B + N with rows of length one. Below it, only a jitter across outputs can serve.
_LEAST_SINGULAR_VALUE = 1e-12
#: Stands for a λ of zero, whose logarithm would have no slope.
_LEAST_AMPLITUDE = 1e-100
_MOSTLY_NOISE = 0.5  # of a rotated output, whose variance is one


class Rotation:
    """T and the models of the rotated outputs, for a model whose kernel is `separated`."""

    T: Array
    inverse: Array
    #: log |det T|.
    logdet: float
    models: list[Model]

    def __init__(self, separated: Separated, model: Model, data: Observations) -> None:
        noise = np.full(data.Y.shape[1], model.noise.value)
        self._separated, self._noise, self._mean = separated, noise, model.mean
        self._rows, self._columns = separated.table.entries()
        self._W = W = np.zeros((len(noise), self._columns.max() + 1))
        W[self._rows, self._columns] = model.values[separated.entries]
        others, X = model.values[separated.others], data.X
        k = separated.rest.with_values(np.r_[1.0, others])
        variance = k.compiled(X.shape[1]).diagonal(X[:1]).sum() or 1.0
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
        noises = (np.square(T) * noise[:, None]).sum(axis=0).tolist()
        amplitudes = np.square(product(W.T, T)).sum(axis=0)
        self._amplitudes = np.maximum(amplitudes, _LEAST_AMPLITUDE / variance)
        self.models = [
            Model(
                separated.rest.with_values(np.r_[amplitude, others]),
                NoiseVariances((Hyperparameter(rotated_noise),)),
                model.mean if is_trend(model.mean) else None,
                model.solver,
            )
            for amplitude, rotated_noise in zip(self._amplitudes, noises, strict=True)
        ]

    def rotated(self, data: Observations) -> list[Observations]:
        """The independent targets, without any known mean."""
        Z = product(data.Y - known_mean(self._mean, data.X, len(self.T)), self.T)
        return [
            Observations(data.X, column[:, None].copy(), np.zeros(len(Z)), True, data.schema)
            for column in Z.T
        ]

    def derivatives(
        self,
        regressions: Sequence[Regression],
        scale: float,
        restricted: bool,
        with_information: bool,
    ) -> Derivatives:
        """The derivatives by the kernel's hyperparameters, and by each output's log noise.

        With T held, a change in B or N changes TᵀBT or TᵀNT. On their diagonals that is a change in
        one of the independent models. Off them it moves only the quadratic form.
        """
        (_, _, of_W, of_k), T, t = self._separated, self.T, len(regressions)
        A = np.hstack([each.residual(each.factor.solved()) for each in regressions])
        kA = np.hstack([_smoothed(each) for each in regressions]) / self._amplitudes
        scales = np.array([scale])
        slopes = [
            each.factor.gradient(each.weighted(scales, restricted), 1) for each in regressions
        ]
        by_kernel, by_noise = map(np.array, zip(*slopes, strict=True))
        by_B, by_N = product(A.T, kA) / (2 * scale), product(A.T, A) / (2 * scale)
        np.fill_diagonal(by_B, by_kernel[:, 0] / self._amplitudes)
        np.fill_diagonal(by_N, by_noise[:, 0])
        TW = product(T.T, self._W)
        gradient = np.empty(len(of_W) + len(of_k) + t)
        gradient[of_W] = product(T, product(by_B + by_B.T, TW))[self._rows, self._columns]
        gradient[of_k] = by_kernel[:, 1:].sum(axis=0)
        gradient[-t:] = (product(T, by_N) * T).sum(axis=1) * self._noise
        if not with_information or not all(each.factor.has_derivatives for each in regressions):
            return gradient, None

        # An entry of W changes TᵀBT by a bᵀ + b aᵀ, for a row a of T and a column b of TᵀW.
        a, b = T[self._rows].T, TW[:, self._columns]
        kAa, kAb, by_noise = product(kA, a), product(kA, b), product(A, T.T) * self._noise
        information, products = np.zeros((len(gradient),) * 2), np.empty((len(A), len(gradient)))
        for j, regression in enumerate(regressions):
            products[:, of_W] = kAa * b[j] + kAb * a[j]
            products[:, of_k] = regression.factor.derivative_products(A[:, j].copy())[:, 1:-1]
            products[:, -t:] = by_noise * T[:, j]
            information += regression.factor.information_of(products, regression.root) / scale
        return gradient, information


def _smoothed(regression: Regression) -> Array:
    """(n, 1): λ k K⁻¹r. As r - ν K⁻¹r it would cancel, where the noise is most of K."""
    factor = regression.factor
    if factor.noise.common > _MOSTLY_NOISE or factor.jitter:
        return regression.residual(factor.predict(factor.X, False, factor.kernel)[0])
    return regression.residual(factor.B - factor.noise.common * factor.solved())
