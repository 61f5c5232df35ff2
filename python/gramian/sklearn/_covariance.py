"""An estimator's kernel at one `theta`, over its training points: its factors and gradients."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from .. import _inputs
from .._errors import NotPositiveDefiniteError
from .._kernels import Kernel
from .._matrices import jitter_ceiling
from .._solvers import Factor, Noise, Plan, ResidualMap, System
from .._solvers.dense import JitterRule
from .._types import Array
from ._called import CalledFactor, CalledPlan
from ._gram import Gram

#: Takes the gradient by each point's noise to a vector u. Each is (n,).
Adjoint: TypeAlias = Callable[[Array], Array]


class Covariance(ABC):
    """k(X) + white I."""

    plan: Plan
    kernel: Any
    white: float

    def factor(self, noise: Array, Y: Array) -> Factor:
        """With this noise added."""
        return self.plan.factor_system(
            System(self.kernel, self.plan.X, Noise(self.white, noise), Y, 0, 0.0)
        )

    @abstractmethod
    def largest_variance(self) -> float:
        """The largest entry of its diagonal."""

    @abstractmethod
    def gradient(self, factor: Any) -> Array:
        """By `theta`, of the log likelihood of the factor's columns."""

    @abstractmethod
    def total_gradient(self, factor: Any, adjoint: Adjoint) -> Array:
        """The same for one column y, plus each uᵀ ∂K K⁻¹y. K is inverted only once."""


class CoreCovariance(Covariance):
    """One that the core computes. `pull_back` takes a `Factor.gradient` to that by `theta`."""

    def __init__(
        self, plan: Plan, kernel: Kernel, white: float, pull_back: Callable[[Array], Array]
    ) -> None:
        self.plan, self.kernel, self.white, self._pull_back = plan, kernel, white, pull_back

    def factor(self, noise: Array, Y: Array) -> Factor:
        try:
            return super().factor(noise, Y)
        except ValueError as error:  # its variance may overflow
            raise NotPositiveDefiniteError(str(error)) from None

    def largest_variance(self) -> float:
        X = self.plan.X
        try:
            return float(self.kernel.compiled(X.shape[1]).diagonal(X).max()) + self.white
        except ValueError as error:
            raise NotPositiveDefiniteError(str(error)) from None

    def gradient(self, factor: Factor) -> Array:
        t = factor.B.shape[1]
        return self._pull_back(np.concatenate(factor.gradient(ResidualMap.identity(t), t)))

    def total_gradient(self, factor: Factor, adjoint: Adjoint) -> Array:
        by_kernel, by_noise = factor.gradient(ResidualMap.identity(1), 1, each_noise=True)
        gradient = np.append(by_kernel, by_noise.sum())
        products = factor.derivative_products(factor.solved()[:, 0])
        return self._pull_back(gradient + np.einsum("i,ij->j", adjoint(by_noise), products))


class CalledCovariance(Covariance):
    """One whose matrix has been computed by calling the kernel."""

    plan: CalledPlan

    def __init__(self, kernel: Any, X: Any, gram: Gram, rule: JitterRule) -> None:
        matrix, self.white, self._pull_back = gram
        K, eps = _inputs.matrices(matrix if np.ndim(matrix) else np.full((len(X), len(X)), matrix))
        self.kernel = kernel
        self.plan = CalledPlan(X, K, rule._replace(ceiling=jitter_ceiling(None, eps)))

    def largest_variance(self) -> float:
        largest = float(self.plan.gram.diagonal().max()) + self.white
        return largest if largest < math.inf else 0.0  # its factor says what is wrong

    def gradient(self, factor: CalledFactor) -> Array:
        t = factor.B.shape[1]
        return self._pull_back(factor.gradient_weights(ResidualMap.identity(t), t)) / 2

    def total_gradient(self, factor: CalledFactor, adjoint: Adjoint) -> Array:
        weights = factor.gradient_weights(ResidualMap.identity(1), 1)
        weights += factor.solved() * (2 * adjoint(weights.diagonal() / 2))
        return self._pull_back(weights) / 2
