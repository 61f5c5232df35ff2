"""The dense solver: the whole of K, factored."""

from __future__ import annotations

from .. import _memory
from .._isa import core
from .._kernels import Kernel
from .._types import Array
from .base import ExactSolver, Plan
from .distributed import Connection
from .factor import Factor, System, ToResiduals

LARGE_ADVICE = (
    "Pass solver=gm.Vecchia() for maps and rough kernels, or gm.Inducing() for smooth ones"
)

# Nanoseconds, as benchmarks/tuning/low_rank.py measures them.
_PER_ENTRY, _PER_ENTRY_AND_LEAF, _PER_ENTRY_AND_COLUMN, _PER_CUBE = 1.8, 0.33, 0.02, 0.0042

_NO_ROWS = core.Cholesky()


class Dense(ExactSolver):
    """The exact solver for any kernel: O(n³) time and one n by n array."""

    def plan(self, kernel: Kernel, X: Array, client: Connection | None = None) -> Plan:
        n, arrays = len(X), 2 + 2 * kernel.python_calls if kernel.python_calls else 1
        if n > 1000:
            _memory.require(arrays * n * (n + 500), f"a dense model of {n} points", LARGE_ADVICE)
        return DensePlan(self, X)

    def extend(self, factor: Factor, X: Array, client: Connection | None) -> Plan:
        n, added = len(X), len(X) - len(factor.X)
        if 2 * added > n or not isinstance(factor, DenseFactor):
            return self.plan(factor.kernel, X)
        _memory.require(added * n, f"a dense model of {n} points", LARGE_ADVICE)
        return DensePlan(self, X, factor.cholesky)

    def cost(self, kernel: Kernel, X: Array, columns: int) -> float:
        n = len(X)
        per_entry = _PER_ENTRY + _PER_ENTRY_AND_LEAF * kernel.leaf_count
        return n * n * (per_entry + _PER_ENTRY_AND_COLUMN * columns + _PER_CUBE * n)


class DensePlan(Plan):
    """Its first factor begins with the rows of `head`."""

    def __init__(self, solver: Dense, X: Array, head: core.Cholesky = _NO_ROWS) -> None:
        super().__init__(solver, X)
        self._head = head

    def factor_system(self, system: System) -> Factor:
        head, self._head = self._head, _NO_ROWS
        return DenseFactor(self, system, head)

    def is_dense(self, kernel: Kernel, columns: int) -> bool:
        return True


class DenseFactor(Factor):
    """The Cholesky factor of K."""

    def __init__(self, plan: Plan, system: System, head: core.Cholesky) -> None:
        super().__init__(plan, system)
        self._points = self.kernel.prepared(self.X)
        noise = self.noise.known + self.noise.common
        self.cholesky = core.dense_factor(head, self._points, noise, system.min_jitter)
        self.jitter = self.cholesky.jitter
        self.logdet = self.cholesky.logdet()
        self._whitened = white = self.cholesky.solve_lower(self.B)
        self._solved: Array | None = None
        self.quad_diag, self.quad_basis = core.inner_products(white, white, self.n_basis)

    def solved(self) -> Array:
        if self._solved is None:
            self._solved = self.cholesky.solve_upper(self._whitened)
        return self._solved

    def solve(self, R: Array) -> Array:
        return self.cholesky.solve(R)

    def gradient(self, to_residuals: ToResiduals, weight: float) -> Array:
        return core.dense_gradient(self.cholesky, self._points, to_residuals(self.solved()), weight)

    def derivative_products(self, v: Array) -> Array:
        return core.dense_derivative_products(self.cholesky, self._points, v)

    def inverse_diagonal(self) -> Array:
        return core.dense_inverse_diagonal(self.cholesky)

    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        points = self._points if part is self.kernel else part.prepared(self.X)
        return core.dense_predict(self.cholesky, points, Q, self.solved(), variance)

    def with_columns(self, B: Array) -> Factor:
        return DenseFactor(self.plan, self.system._replace(B=B), self.cholesky)

    def smooth(self, Q: Array, R: Array) -> Array:
        return core.dense_predict(self.cholesky, self._points, Q, self.solve(R), False)[0]

    def explain(self, Q: Array) -> tuple[Array, Array, Array]:
        return core.dense_explain(self.cholesky, self._points, Q, self.solved())

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        first = self.kernel.prepared(Q)
        second = first if Q2 is None else self.kernel.prepared(Q2)
        queries = len(Q) + (0 if Q2 is None else len(Q2))
        _memory.require(len(self.X) * queries, "this covariance", "Ask for fewer points")
        return core.dense_covariance(self.cholesky, self._points, first, second)

    def _variance_weights(self, Q: Array) -> Array:
        return self.explain(Q)[2]
