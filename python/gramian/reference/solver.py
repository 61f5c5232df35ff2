"""The textbook equations of Gaussian-process regression, as one more solver."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from .._inference.means import Mean
from .._kernels import Kernel
from .._models import gp
from .._parameters import Entry
from .._solvers import Factor, Mix, Plan, Problem, Solver
from .._types import Array
from . import kernels
from .matrices import Cholesky, clipped_root, jittered_cholesky


def GP(
    kernel: Kernel,
    noise: Entry | None = None,
    mean: Mean = None,
    solver: Solver | None = None,
    *,
    scales: Sequence[float] | None = None,
) -> gp.GP:
    """A `gramian.GP` that computes with the `Textbook` solver, in place of any other."""
    return gp.GP(kernel, noise, mean, Textbook(), scales=scales)


class Textbook(Solver):
    """Forms every matrix in full, in NumPy."""

    def _plan(self, kernel: Kernel, problem: Problem) -> Plan:
        return partial(TextbookFactor, self, problem)


class TextbookFactor(Factor):
    """L Lᵀ = K = k(X, X) + diag(noise), with jitter."""

    def __init__(
        self, solver: Solver, problem: Problem, kernel: Kernel, noise: float, floor: float
    ) -> None:
        super().__init__(solver, kernel, noise, problem)
        X, y_var, B, shared = problem[:4]
        K = self.gram(X, X) + np.diag(noise + y_var)
        L, self.jitter = jittered_cholesky(K, K.diagonal(), floor)
        self._cholesky = Cholesky(L, self.jitter)
        self.logdet = 2 * float(np.log(L.diagonal()[L.diagonal() > 0]).sum())
        whitened = self._cholesky.solve_lower(B)
        inner = whitened.T @ whitened
        self.squares, self.cross = inner.diagonal(), inner[:, len(inner) - shared :]

    def solve(self, R: Array) -> Array:
        return self._cholesky.solve(R)

    def inverse_diagonal(self) -> Array:
        return self.solve(np.eye(len(self.problem.X))).diagonal()

    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        """k*ᵀK⁻¹B, and k** - ‖L⁻¹k*‖²."""
        cross = kernels.evaluate(part, self.problem.X, Q)
        means = cross.T @ self.solved()
        if not variance:
            return means, np.empty(0)
        explained = (self._cholesky.solve_lower(cross) ** 2).sum(axis=0)
        return means, np.maximum(kernels.diagonal(part, Q) - explained, 0)

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        other = Q if Q2 is None else Q2
        V, V2 = (self._cholesky.solve_lower(self.gram(self.problem.X, P)) for P in (Q, other))
        C = self.gram(Q, other) - V.T @ V2
        return (C + C.T) / 2 if Q2 is None else C

    def gradient(self, mix: Mix, weight: float) -> Array:
        """½ Σ (ααᵀ - weight K⁻¹) ∘ dK."""
        alpha = mix(self.solved())
        W = alpha @ alpha.T - weight * self.solve(np.eye(len(alpha)))
        return np.array([(W * dK).sum() / 2 for dK in self._derivatives()])

    def information(self, mix: Mix) -> Array:
        """½ Σ VᵀPV over the targets, where V = dK α, and P is K⁻¹ less the trend's share."""
        B, inverse = self.problem.B, self.solve(np.eye(len(self.problem.X)))
        H = B[:, B.shape[1] - self.problem.shared :]
        P = inverse - inverse @ H @ np.linalg.pinv(H.T @ inverse @ H) @ H.T @ inverse
        V = np.stack([dK @ mix(self.solved()) for dK in self._derivatives()], axis=2)
        V[..., -1] *= self.noise
        return np.asarray(np.tensordot(V, np.tensordot(P, V, 1), ((0, 1), (0, 1))) / 2)

    def _derivatives(self) -> list[Array]:
        X = self.problem.X
        entries = range(len(self.kernel._entries()))
        plain = [
            *(kernels.parameter_derivative(self.kernel, X, i) for i in entries),
            np.eye(len(X)),
        ]
        return [dK + self.jitter * np.diag(dK.diagonal()) for dK in plain]

    def gram(self, X: Array, Y: Array) -> Array:
        return np.asarray(kernels.evaluate(self.kernel, X, Y))

    def prior_variance(self, Q: Array) -> Array:
        return kernels.diagonal(self.kernel, Q)

    def slopes(self, Q: Array, shared: Array, own: Array | None) -> tuple[Array, Array]:
        X, columns = self.problem.X, range(Q.shape[1])
        dk = np.stack([kernels.query_derivative(self.kernel, X, Q, j) for j in columns], axis=2)
        by_own = np.empty(0) if own is None else np.einsum("ijd,ij->jd", dk, own)
        return np.einsum("ijd,ic->jdc", dk, shared), by_own

    def prior_slopes(self, Q: Array) -> Array:
        each = (kernels.query_derivative(self.kernel, Q, Q, j) for j in range(Q.shape[1]))
        return np.stack([2 * dk.diagonal() for dk in each], axis=1)

    def colour(self, z: Array, C: Array, scale: Array, symmetric: bool) -> Array:
        root = (
            clipped_root(C, 1e-6, scale.max(initial=0))
            if symmetric
            else jittered_cholesky(C, scale, 0.0)[0].T
        )
        return z @ root
