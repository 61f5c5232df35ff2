"""The dense solver: the whole of K, factored."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from .. import _memory
from .._isa import core
from .._kernels import Kernel
from .._matrices import PIVOT_TOLERANCE, affordable_rank
from .._types import Array
from .base import Factor, Mix, Plan, Problem, Solver

LARGE_ADVICE = (
    "Pass solver=gm.Vecchia() for maps and rough kernels, or gm.Inducing() for smooth ones"
)

_NO_ROWS = core.Cholesky()
_LONGEST_SEARCH = 2e11  # flops spent on a low-rank factor, at most


class Dense(Solver):
    """The exact solver for any kernel: O(n³) time and one n by n array."""

    def _plan(self, kernel: Kernel, problem: Problem) -> Plan:
        n = len(problem.X)
        if n > 1000:
            arrays = 2 + 2 * kernel._calls if kernel._calls else 1
            _memory.require(arrays * n * (n + 500), f"a dense model of {n} points", LARGE_ADVICE)
        return partial(DenseFactor, self, problem)

    def _is_dense(self, kernel: Kernel, problem: Problem) -> bool:
        return True


class DenseFactor(Factor):
    """The Cholesky factor of K, which begins with the rows of `head`."""

    def __init__(
        self,
        solver: Solver,
        problem: Problem,
        kernel: Kernel,
        noise: float,
        floor: float,
        head: core.Cholesky = _NO_ROWS,
    ) -> None:
        super().__init__(solver, kernel, noise, problem)
        self._points = self._prepared(kernel, problem.X)
        self.cholesky = core.dense_factor(head, self._points, problem.y_var + noise, floor)
        self.jitter = self.cholesky.jitter
        self.logdet = self.cholesky.logdet()
        self._whitened = self.cholesky.solve_lower(problem.B)
        self._solved: Array | None = None
        self.squares, self.cross = core.inner_products(
            self._whitened, self._whitened, problem.shared
        )

    @staticmethod
    def _prepared(kernel: Kernel, X: Array) -> core.Points:
        return core.Points(kernel._compiled(X.shape[1]), X)

    def solved(self) -> Array:
        if self._solved is None:
            self._solved = self.cholesky.solve_upper(self._whitened)
        return self._solved

    def solve(self, R: Array) -> Array:
        return self.cholesky.solve(R)

    def gradient(self, mix: Mix, weight: float) -> Array:
        return core.dense_gradient(self.cholesky, self._points, mix(self.solved()), weight)

    def inverse_diagonal(self) -> Array:
        return core.dense_inverse_diagonal(self.cholesky)

    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        points = self._points if part is self.kernel else self._prepared(part, self.problem.X)
        solved = self.solved() if self._solved is None else self._solved
        return core.dense_predict(self.cholesky, points, Q, solved, variance)

    def explain(self, Q: Array) -> tuple[Array, Array, Array]:
        return core.dense_explain(self.cholesky, self._points, Q, self.solved())

    def variance_coefficients(self, Q: Array) -> Array:
        return self.explain(Q)[2]

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        first = self._prepared(self.kernel, Q)
        second = first if Q2 is None else self._prepared(self.kernel, Q2)
        queries = len(Q) + (0 if Q2 is None else len(Q2))
        _memory.require(len(self.problem.X) * queries, "this covariance", "Ask for fewer points")
        return core.dense_covariance(self.cholesky, self._points, first, second)

    def extended(self, solver: Solver, problem: Problem) -> Factor:
        n, added = len(problem.X), len(problem.X) - len(self.problem.X)
        if 2 * added > n:
            return super().extended(solver, problem)
        _memory.require(added * n, f"a dense model of {n} points", LARGE_ADVICE)
        return DenseFactor(self.solver, problem, self.kernel, self.noise, 0.0, self.cholesky)

    def draw(self, Q: Array, count: int, rng: np.random.Generator) -> Array | None:
        """Matheron's rule on a low-rank factor of the prior: f(Q) - k*ᵀK⁻¹(f(X) + noise)."""
        X = self.problem.X
        if (found := low_rank_prior(self.kernel, X, Q, count, rng)) is None:
            return None
        n, (factor, rng) = len(X), found
        # The number of columns may differ between machines, so their weights are drawn last.
        errors = rng.standard_normal((n, count)) * np.sqrt(self.total_noise())[:, None]
        prior = core.product(rng.standard_normal((len(factor), count)).T, factor)
        if n == 0:
            return prior
        weights = self.solve(prior[:, :n].T + errors)
        return (
            prior[:, n:] - core.dense_predict(self.cholesky, self._points, Q, weights, False)[0].T
        )


def low_rank_prior(
    kernel: Kernel, X: Array, Q: Array, count: int, rng: np.random.Generator
) -> tuple[Array, np.random.Generator] | None:
    """F with FᵀF the prior covariance of X and then Q, if that makes `count` draws cheaper.

    Its rank may differ on another machine, so it comes with a stream of its own, for which `rng`
    always gives two numbers.
    """
    seed = rng.bit_generator.random_raw(2) >> 1  # far quicker than rng.integers
    n, m = len(X), len(Q)
    direct = m**3 / 3 + n * m * (n + m)
    if m < 64 or 2 * n * n * count > direct or not all(k._smooth for k in kernel._leaves()):
        return None
    # Pivoting runs at a tenth of the speed of a factorisation.
    rank = affordable_rank(n + m, int(math.sqrt(min(direct / 10, _LONGEST_SEARCH) / (n + m))))
    joint = np.concatenate([X, Q]) if n else Q
    compiled = kernel._compiled(Q.shape[1])
    _, factor, _, finished = compiled.select(joint, rank, PIVOT_TOLERANCE, True)
    return (factor, np.random.default_rng(seed)) if finished else None
