"""The two ways to compute with an estimator's kernel: in the core, or by calling it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from .. import _inputs, _memory
from .._errors import NotPositiveDefiniteError, warn
from .._isa import core
from .._kernels import Kernel
from .._matrices import jitter_ceiling
from .._types import Array
from ._branches import Branch, branch, called, diagonal
from ._translation import Translation, translate
from ._trees import check_size, leaves

_ADVICE = "gramian.GP, with solver=gm.Vecchia() or gm.Inducing(), takes far more points"
_ENTRIES_AT_ONCE = 2**18  # of k(Q, X) from a called kernel, so that they stay in cache


class Solution(NamedTuple):
    """The training data under one kernel."""

    factor: core.Cholesky
    alpha: Array  # (n, t)
    log_likelihood: float
    gradient: Array  # by theta; empty unless it was asked for


class Engine(ABC):
    """A kernel over the training points X, which may be none."""

    _last: tuple[Array, Solution] | None = None

    @abstractmethod
    def solve(self, theta: Array | None, noise: Array, Y: Array, with_gradient: bool) -> Solution:
        """Factor k(X) + diag(noise), at `theta` or else as the kernel stands."""

    @abstractmethod
    def predict(
        self, factor: core.Cholesky, alpha: Array, Q: Any, with_variance: bool
    ) -> tuple[Array, Array]:
        """The mean (m, t), and if asked the variance (m,), which includes any white noise."""

    @abstractmethod
    def covariance(self, factor: core.Cholesky, Q: Any) -> Array:
        """k(Q) less what X explains of it, as a new array."""

    @abstractmethod
    def prior_variance(self, Q: Any) -> Array:
        """The diagonal of k(Q)."""

    def likelihood(self, theta: Array, noise: Array, Y: Array, with_gradient: bool) -> Any:
        """What `log_marginal_likelihood` returns: minus infinity where K is not a covariance."""
        self._last = None  # frees its factor first
        try:
            self._last = theta, self.solve(theta, noise, Y, with_gradient)
            _, _, value, gradient = self._last[1]
        except NotPositiveDefiniteError:
            value, gradient = -np.inf, np.zeros(len(theta))
        return (np.float64(value), gradient) if with_gradient else np.float64(value)

    def recall(self, theta: Array) -> Solution | None:
        """The solution behind the last `likelihood`, if that was at this `theta`."""
        last, self._last = self._last, None
        return last[1] if last is not None and np.array_equal(last[0], theta) else None


def engine_for(kernel: Any, X: Any, Q: Any = None) -> Engine:
    """The faster engine that can serve the training points and the queries."""
    numeric = isinstance(kernel, Kernel) or (_are_vectors(X) and (Q is None or _are_vectors(Q)))
    translation = translate(kernel, X.shape[1]) if numeric else None
    return Compiled(translation, _inputs.floats(X, "X")) if translation else Called(kernel, X)


def _are_vectors(X: Any) -> bool:
    return isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "fiub"


class Compiled(Engine):
    """A kernel that the core knows, on the dense solver."""

    def __init__(self, translation: Translation, X: Array) -> None:
        self._translation = translation
        self._X = X
        self._kernel = translation.kernel.compiled(X.shape[1])

    def solve(self, theta: Array | None, noise: Array, Y: Array, with_gradient: bool) -> Solution:
        translation, n = self._translation, len(Y)
        _memory.require(2 * n * (n + 500), f"an estimator of {n} points", _ADVICE)
        values = translation.values if theta is None else translation.values_at(theta)
        parameters, white = translation.parameters_at(values), translation.noise_at(values)
        try:
            factor, alpha, value, gradient = core.estimator_solve(
                self._kernel, parameters, self._X, noise, white, Y, with_gradient
            )
        except ValueError as error:
            raise NotPositiveDefiniteError(str(error)) from None
        if with_gradient:
            gradient = translation.pull_back(values, gradient, gradient[-1])
        return Solution(factor, alpha, value, gradient)

    def predict(
        self, factor: core.Cholesky, alpha: Array, Q: Any, with_variance: bool
    ) -> tuple[Array, Array]:
        points = core.Points(self._kernel, self._X)
        mean, var = core.dense_predict(factor, points, Q, alpha, with_variance)
        var += self._translation.noise
        return mean, var

    def covariance(self, factor: core.Cholesky, Q: Any) -> Array:
        points, queries = core.Points(self._kernel, self._X), core.Points(self._kernel, Q)
        C = core.dense_covariance(factor, points, queries, queries)
        variance = np.einsum("ii->i", C)
        variance[...] = np.maximum(variance, 0) + self._translation.noise
        return C

    def prior_variance(self, Q: Any) -> Array:
        return self._kernel.diagonal(Q) + self._translation.noise


class Called(Engine):
    """Any scikit-learn kernel, on any inputs. It fills the matrices, and the core factors them.

    Neither the kernel nor what it returns is ever written to.
    """

    def __init__(self, kernel: Any, X: Any) -> None:
        self._kernel = kernel
        self._X = X
        self._root: Branch | None = None

    def solve(self, theta: Array | None, noise: Array, Y: Array, with_gradient: bool) -> Solution:
        n, arrays = len(Y), 1 + 2 * len(leaves(self._kernel))
        arrays += with_gradient * (0 if theta is None else len(theta))
        _memory.require(arrays * n * n, f"calling this kernel on {n} points", _ADVICE)
        if theta is None:
            filled = called(self._kernel, self._X)
        else:
            self._root = self._root or branch(self._kernel, self._X, _are_vectors(self._X))
            check_size(theta, self._root.size)
            filled = self._root.fill(theta, with_gradient)
        K, eps = _inputs.matrices(
            filled.matrix if np.ndim(filled.matrix) else np.full((n, n), filled.matrix)
        )
        noise = noise + filled.white
        if not (core.is_clean(K) and core.is_clean(noise)):
            raise NotPositiveDefiniteError("its matrix holds NaN or infinity")
        factor, alpha, value = core.estimator_solve_filled(K, noise, Y, jitter_ceiling(None, eps))
        if not with_gradient:
            return Solution(factor, alpha, value, np.empty(0))
        weights = core.estimator_gradient_weights(factor, alpha)
        return Solution(factor, alpha, value, filled.pull_back(weights) / 2)

    def predict(
        self, factor: core.Cholesky, alpha: Array, Q: Any, with_variance: bool
    ) -> tuple[Array, Array]:
        step = max(256, _ENTRIES_AT_ONCE // (1 + len(alpha)))
        blocks = [
            core.estimator_predict_filled(
                factor, self._cross(Q[i : i + step]), alpha, with_variance
            )
            for i in range(0, len(Q), step)
        ]
        mean, explained = map(np.concatenate, zip(*blocks, strict=True))
        if not with_variance:
            return mean, np.empty(0)
        return mean, _remaining(self.prior_variance(Q), explained)

    def covariance(self, factor: core.Cholesky, Q: Any) -> Array:
        whitened = factor.solve_lower(self._cross(Q).T)
        prior = _filled(self._kernel(Q), "kernel(X)", len(Q), len(Q))
        C = core.product(whitened.T, whitened)
        variance = _remaining(prior.diagonal(), C.diagonal())
        np.subtract(prior, C, out=C)
        np.einsum("ii->i", C)[...] = variance
        return C

    def prior_variance(self, Q: Any) -> Array:
        return _filled(diagonal(self._kernel, Q), "kernel.diag(X)", len(Q))

    def _cross(self, Q: Any) -> Array:
        if len(self._X) == 0:
            return np.empty((len(Q), 0))
        return _filled(self._kernel(Q, self._X), "kernel(X, Y)", len(Q), len(self._X))


def _filled(result: Any, name: str, *shape: int) -> Array:
    array = _inputs.floats(result, name)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, not {shape}")
    return array


def _remaining(prior: Array, explained: Array) -> Array:
    """The variance. Nothing proves a called kernel valid, so more than rounding is reported."""
    variance = prior - explained
    if len(wrong := np.flatnonzero(variance < -1e-3 * prior)):
        warn(
            f"Predicted variances smaller than 0, such as {variance[wrong[0]]:.3g} at index"
            f" {wrong[0]}, are set to 0. The kernel is not positive semidefinite at these points",
            UserWarning,
        )
    return np.maximum(variance, 0)
