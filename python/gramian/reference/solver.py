"""The textbook equations of Gaussian-process regression, as one more solver."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._inference.likelihoods import Likelihood
from .._inference.means import Mean
from .._kernels import Kernel
from .._models import gp
from .._parameters import Param
from .._solvers import Connection, Evaluator, Factor, Plan, ResidualMap, Solver, System
from .._types import Array
from . import kernels
from .matrices import Cholesky, clipped_root, jittered_cholesky


def GP(
    kernel: Kernel,
    noise: float | Param | None = None,
    mean: Mean = None,
    solver: Solver | None = None,
    likelihood: Likelihood | None = None,
    *,
    transform: str | None = None,
    scales: Sequence[float] | None = None,
) -> gp.GP:
    """A `gramian.GP` that computes with the `Textbook` solver, in place of any other."""
    return gp.GP(kernel, noise, mean, Textbook(), likelihood, transform=transform, scales=scales)


class TextbookEvaluator(Evaluator):
    """The kernel's formulas in NumPy, and their derivatives by the complex step."""

    def gram(self, Q: Array, Q2: Array | None) -> Array:
        return np.asarray(kernels.evaluate(self.kernel, Q, Q if Q2 is None else Q2))

    def cross_product(self, Q: Array, weights: Array) -> Array:
        return self.cross(Q).T @ weights

    def variance(self, Q: Array) -> Array:
        return kernels.diagonal(self.kernel, Q)

    def cross_gradients(self, Q: Array, common: Array, own: Array | None) -> tuple[Array, Array]:
        X, columns = self.points, range(Q.shape[1])
        dk = np.stack([kernels.query_derivative(self.kernel, X, Q, j) for j in columns], axis=2)
        by_own = np.empty(0) if own is None else np.einsum("ijd,ij->jd", dk, own)
        return np.einsum("ijd,ic->jdc", dk, common), by_own

    def variance_gradients(self, Q: Array) -> Array:
        each = (kernels.query_derivative(self.kernel, Q, Q, j) for j in range(Q.shape[1]))
        return np.stack([2 * dk.diagonal() for dk in each], axis=1)


class Textbook(Solver):
    """Forms every matrix in full, in NumPy."""

    evaluator = TextbookEvaluator
    merges_replicates = False

    def plan(
        self, kernel: Kernel, X: Array, client: Connection | None = None, head: Factor | None = None
    ) -> Plan:
        return TextbookPlan(self, X)


class TextbookFactor(Factor):
    """L Lᵀ = K = k(X, X) + diag(noise), with jitter."""

    def __init__(self, plan: Plan, system: System) -> None:
        super().__init__(plan, system)
        _, X, noise, B, n_basis, floor = system
        K = self.evaluator.gram(X, None) + np.diag(noise.common + noise.known)
        L, self.jitter = jittered_cholesky(K, K.diagonal(), floor)
        self._cholesky = Cholesky(L, self.jitter)
        self.logdet = 2 * float(np.log(L.diagonal()[L.diagonal() > 0]).sum())
        whitened = self._cholesky.solve_lower(B)
        inner = whitened.T @ whitened
        self.quad_diag, self.quad_basis = inner.diagonal(), inner[:, len(inner) - n_basis :]

    def draw(self, Q: Array, count: int, rng: np.random.Generator) -> None:
        return None

    def correlate(self, z: Array, C: Array, scale: Array, symmetric: bool) -> Array:
        if symmetric:
            return z @ clipped_root(C, 1e-6, scale.max(initial=0))
        return z @ jittered_cholesky(C, scale, 0.0)[0].T

    def solve(self, R: Array) -> Array:
        return self._cholesky.solve(R)

    def inverse_diagonal(self) -> Array:
        return self.solve(np.eye(len(self.X))).diagonal()

    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        """k*ᵀK⁻¹B, and k** - ‖L⁻¹k*‖²."""
        cross = kernels.evaluate(part, self.X, Q)
        means = cross.T @ self.solved()
        if not variance:
            return means, np.empty(0)
        explained = (self._cholesky.solve_lower(cross) ** 2).sum(axis=0)
        return means, np.maximum(kernels.diagonal(part, Q) - explained, 0)

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        other = Q if Q2 is None else Q2
        V, V2 = (self._cholesky.solve_lower(self.evaluator.cross(P)) for P in (Q, other))
        C = self.evaluator.gram(Q, other) - V.T @ V2
        return (C + C.T) / 2 if Q2 is None else C

    def gradient(
        self, residuals: ResidualMap, weight: float, each_noise: bool = False
    ) -> tuple[Array, Array]:
        """½ Σ (ααᵀ - weight K⁻¹) ∘ dK."""
        alpha = residuals(self.solved())
        W = alpha @ alpha.T - weight * self.solve(np.eye(len(alpha)))
        by_kernel = np.array([(W * dK).sum() / 2 for dK in self._derivatives()[:-1]])
        by_noise = (1 + self.jitter) * W.diagonal() / 2
        return by_kernel, by_noise if each_noise else by_noise.sum(keepdims=True)

    def derivative_products(self, v: Array) -> Array:
        return np.stack([dK @ v for dK in self._derivatives()], axis=1)

    def _derivatives(self) -> list[Array]:
        X = self.X
        entries = range(len(self.kernel.hyperparameters()))
        plain = [
            *(kernels.parameter_derivative(self.kernel, X, i) for i in entries),
            np.eye(len(X)),
        ]
        return [dK + self.jitter * np.diag(dK.diagonal()) for dK in plain]


class TextbookPlan(Plan):
    """There is nothing to choose."""

    prior = TextbookFactor

    def factor_system(self, system: System) -> Factor:
        return TextbookFactor(self, system)
