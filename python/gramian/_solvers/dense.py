"""The dense solver: the whole of K, factored."""

from __future__ import annotations

from typing import NamedTuple

from .. import _memory
from .._isa import core
from .._kernels import Kernel
from .._kernels.level_terms import has_random_effects
from .._matrices import jitter_ceiling
from .._types import EPS, Array
from .base import ExactSolver, Plan
from .distributed import Connection
from .factor import Factor, System
from .residuals import ResidualMap

LARGE_ADVICE = "Approximate it with solver=gm.Vecchia(), or call gm.fit, which does so by itself"
#: An approximation can lose a random effect, whose rows are not neighbours under the other terms.
GROUPS_ADVICE = (
    "gm.Grouped() serves many groups exactly, if there is some noise, if the terms that all groups"
    " share are smooth, as RBF is, and if only one column has tens of thousands of levels or a"
    " curve for each"
)

# Nanoseconds, as benchmarks/tuning/low_rank.py measures them.
_PER_ENTRY, _PER_ENTRY_AND_LEAF, _PER_ENTRY_AND_COLUMN, _PER_CUBE = 1.8, 0.33, 0.02, 0.0042

NO_ROWS = core.Cholesky()


def alternative(kernel: Kernel) -> str:
    """What to tell a user whose data are too many for the dense solver."""
    return GROUPS_ADVICE if has_random_effects(kernel) else LARGE_ADVICE


class JitterRule(NamedTuple):
    """Where the jitter ladder ends, and when one of its rungs holds."""

    ceiling: float = jitter_ceiling(None, EPS)
    #: Whether a noise under `core.smallest_eigenvalue` will do, as long as it survives rounding.
    trusts_noise: bool = False


_DEFAULT_RULE = JitterRule()


class Dense(ExactSolver):
    """The exact solver for any kernel: O(n³) time and one n by n array."""

    def plan(
        self, kernel: Kernel, X: Array, client: Connection | None = None, head: Factor | None = None
    ) -> Plan:
        n, purpose = len(X), f"a dense model of {len(X)} points"
        advice = alternative(kernel)
        if isinstance(head, DenseFactor) and 2 * len(head.X) >= n:
            _memory.require((n - len(head.X)) * n, purpose, advice)
            return DensePlan(self, X, head.cholesky)
        if n > 1000:
            arrays = 2 + 2 * kernel.python_tables() if kernel.python_calls else 1
            _memory.require(arrays * n * (n + 500), purpose, advice)
        return DensePlan(self, X)

    def cost(self, kernel: Kernel, X: Array, columns: int) -> float:
        n = len(X)
        per_entry = _PER_ENTRY + _PER_ENTRY_AND_LEAF * kernel.leaf_count
        return n * n * (per_entry + _PER_ENTRY_AND_COLUMN * columns + _PER_CUBE * n)


class DensePlan(Plan):
    """Its first factor begins with the rows of `head`."""

    def __init__(
        self,
        solver: Dense,
        X: Array,
        head: core.Cholesky = NO_ROWS,
        rule: JitterRule = _DEFAULT_RULE,
    ) -> None:
        super().__init__(solver, X)
        self._head, self._rule = head, rule

    def factor_system(self, system: System) -> DenseFactor:
        head, self._head = self._head, NO_ROWS
        return DenseFactor(self, system, head, self._rule)

    def is_dense(self, kernel: Kernel, columns: int) -> bool:
        return True


class DenseFactor(Factor):
    """The Cholesky factor of K."""

    cholesky: core.Cholesky
    _solved: Array | None = None

    def __init__(
        self, plan: Plan, system: System, head: core.Cholesky, rule: JitterRule = _DEFAULT_RULE
    ) -> None:
        super().__init__(plan, system)
        self._points = self.kernel.prepared(self.X)
        parts = core.dense_factor_system(head, self._points, *system[2:], rule)
        self.cholesky, self.jitter, self.logdet, self._whitened, self.quad_diag, self.quad_basis = (
            parts
        )

    @classmethod
    def restored(
        cls, plan: Plan, kernel: Kernel, cholesky: core.Cholesky, solved: Array
    ) -> DenseFactor:
        """From the L and K⁻¹B that were kept of an earlier one. It only solves and predicts."""
        factor = object.__new__(cls)
        factor.plan, factor.kernel, factor.X = plan, kernel, plan.X
        factor.cholesky, factor._solved = cholesky, solved
        factor._points = kernel.prepared(plan.X)
        return factor

    @property
    def size(self) -> int:
        return len(self.X) ** 2 // 2 + self.B.size

    def solved(self) -> Array:
        if self._solved is None:
            self._solved = self.cholesky.solve_upper(self._whitened)
        return self._solved

    def solve(self, R: Array) -> Array:
        return self.cholesky.solve(R)

    def gradient(
        self, residuals: ResidualMap, weight: float, each_noise: bool = False
    ) -> tuple[Array, Array]:
        alpha = residuals(self.solved())
        gradient, by_noise = core.dense_gradient(self.cholesky, self._points, alpha, weight)
        return gradient[:-1], by_noise if each_noise else gradient[-1:]

    def derivative_products(self, v: Array) -> Array:
        return core.dense_derivative_products(self.cholesky, self._points, v)

    def inverse_diagonal(self) -> Array:
        return core.dense_inverse_diagonal(self.cholesky)

    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        points = self._points if part is self.kernel else part.prepared(self.X)
        return core.dense_predict(self.cholesky, points, Q, self.solved(), variance)

    def dense_arrays(self) -> tuple[core.Cholesky, core.Points, Array]:
        return self.cholesky, self._points, self.solved()

    def with_columns(self, B: Array) -> Factor:
        return DenseFactor(self.plan, self.system._replace(B=B), self.cholesky)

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
