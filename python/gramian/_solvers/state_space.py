"""The state-space solver: a Kalman filter and smoother along a line."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .. import _memory
from .._isa import core
from .._kernels import Kernel
from .._types import Array
from .base import ExactSolver, Plan
from .distributed import Connection
from .draws import PriorSampler
from .factor import Factor, System, ToResiduals, contracted
from .line import Line

_NUMBERS_AT_ONCE = 2**24  # in the tables of one batch of draws
_WHOLE_KERNEL = -1  # in place of the number of a summand

# Rough nanoseconds for each unit of work; benchmarks/tuning/state_space_costs.py measures them.
_SCAN_NS, _FILTER_NS, _COLUMN_NS = 190, 0.5, 3
_SIMULATION_STEP_NS, _SIMULATION_ROOT_NS = 20, 2
_CHOLESKY_NS, _PRODUCT_NS, _ENTRY_NS, _ENTRY_STATE_NS, _NORMAL_NS = 0.01, 0.05, 3, 0.5, 10
_SIMULATION_CALL_NS = 2e4  # an allowance for its further Python calls


class StateForm(NamedTuple):
    """The sizes of a kernel's state-space form."""

    column: int  # of the points
    size: int  # of the state
    entries: int  # that need not be zero, in the transition matrix
    variance: float


def state_form(kernel: Kernel, d: int) -> StateForm | None:
    """For points with d columns; None if the kernel has no state-space form."""
    found = core.state_space_form(kernel.compiled(d))
    return None if found is None else StateForm(*found)


class StateSpace(ExactSolver):
    """The exact solver for points on a line, in time and memory linear in their number.

    It serves `Matern` with nu of 0.5, 1.5 or 2.5, `SHO`, `Cosine` and `Constant`, and their sums,
    products and powers, all acting on the same column. A model without a solver takes it by itself
    where it is the faster, so name it only to insist on it.
    """

    def plan(self, kernel: Kernel, X: Array, client: Connection | None = None) -> Plan:
        form = state_form(kernel, X.shape[1])
        if form is None:
            raise ValueError(
                f"{kernel!r:.200} has no state-space form on these points. That needs Matern with"
                " nu of 0.5, 1.5 or 2.5, SHO, Cosine or Constant, or sums, products and powers of"
                " them with a state of at most 128 numbers, all on one and the same column. Use"
                " solver=gm.Dense(), or for many points gm.Vecchia() or gm.Inducing()"
            )
        return StateSpacePlan(self, X, form)

    def cost(self, kernel: Kernel, X: Array, columns: int) -> float:
        if (form := state_form(kernel, X.shape[1])) is None or form.variance == 0:
            return math.inf
        _, size, entries, _ = form
        return size * (size * _SCAN_NS + len(X) * (_FILTER_NS * entries + _COLUMN_NS * columns))

    def prior_sampler(
        self, factor: Factor, Q: Array, count: int, rng: np.random.Generator
    ) -> PriorSampler | None:
        return sequential_sampler(factor.kernel, factor.X, Q, count, rng)


class StateSpacePlan(Plan):
    """The points in the order of their line."""

    def __init__(self, solver: StateSpace, X: Array, form: StateForm) -> None:
        super().__init__(solver, X)
        self.form = form
        self.line = Line(X[:, form.column])

    def factor_system(self, system: System) -> Factor:
        return StateSpaceFactor(self, system)

    def arrange(self, known: Array, B: Array) -> tuple[Array, Array]:
        if self.line.was_sorted:
            return known, B
        return self.line.sorted(known) if known.any() else known, self.line.sorted(B)


class StateSpaceFactor(Factor):
    """The filter's state at chunk boundaries, and from the first query on at every point."""

    def __init__(self, series: StateSpacePlan, system: System) -> None:
        super().__init__(series, system)
        self._series = series
        known, self._sorted_B = series.arranged(system)
        compiled, common = self.kernel.compiled(self.X.shape[1]), self.noise.common
        self._filter = core.Filter(
            compiled,
            series.line.times,
            known,
            self._sorted_B,
            self.n_basis,
            common,
            system.min_jitter,
        )
        self.jitter, self.logdet, self.quad_diag, self.quad_basis = self._filter.summary()
        self._solved: Array | None = None
        self._tables: dict[bool, core.Smoother] = {}

    def gradient(self, to_residuals: ToResiduals, weight: float) -> Array:
        return self._filter.gradient(
            to_residuals(self._sorted_B), to_residuals(self._filter.boundaries()), weight
        )

    def solved(self) -> Array:
        if self._solved is None:
            self._solved = self._series.line.unsorted(self._filter.solve(None))
        return self._solved

    def solve(self, R: Array) -> Array:
        return self._series.line.unsorted(self._filter.solve(self._series.line.sorted(R)))

    def inverse_diagonal(self) -> Array:
        return self._series.line.unsorted(self._filter.inverse_diagonal())

    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        summand = _WHOLE_KERNEL if part is self.kernel else self.kernel.summands.index(part)
        prior = part.compiled(Q.shape[1]).diagonal(Q[:1])[0] if variance and len(Q) else 0.0
        return self._table(variance).predict(Q, summand, prior, variance)

    def smooth(self, Q: Array, R: Array) -> Array:
        return self._smoothed(self._series.line.sorted(R), False).predict(
            Q, _WHOLE_KERNEL, 0.0, False
        )[0]

    def input_gradients(
        self, Q: Array, to_residuals: ToResiduals, basis_weights: Array | None
    ) -> tuple[Array, Array]:
        column = self._series.form.column
        smoothed, var = np.zeros((*Q.shape, self.B.shape[1])), np.zeros(Q.shape)
        smoothed[:, column], var[:, column] = self._table(True).input_gradients(Q)
        return contracted(smoothed, var, to_residuals, basis_weights)

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        queries = len(Q) + (0 if Q2 is None else len(Q2))
        _memory.require(2 * queries * (self._series.form.size + 1) ** 2, "this covariance")
        return self._filter.covariance(Q, Q2)

    def _table(self, variances: bool) -> core.Smoother:
        """The one that serves variances is several times the size, and serves the means too."""
        tables = self._tables
        if (table := tables.get(True) or tables.get(variances)) is None:
            table = self._smoothed(None, variances)
            self._tables = {variances: table}
        return table

    def _smoothed(self, columns: Array | None, variances: bool) -> core.Smoother:
        """The table for sorted columns, or else for B."""
        n, c = (self._sorted_B if columns is None else columns).shape
        numbers = n * core.Smoother.record_size(self._series.form.size, c, variances)
        _memory.require(numbers, f"predicting from {n} points", "Use a kernel with fewer terms")
        return self._filter.smooth(columns, variances)


def sequential_sampler(
    kernel: Kernel, X: Array, Q: Array, count: int, rng: np.random.Generator
) -> PriorSampler | None:
    """Simulates the state from each point to the next, if there is one and that is the cheaper."""
    form, n, m = state_form(kernel, Q.shape[1]), len(X), len(Q)
    if form is None or not simulation_is_cheaper(form.size, n, m, count):
        return None
    column, size = form[:2]
    line = Line(np.concatenate([X[:, column], Q[:, column]]))

    def draw(batch: int) -> Array:
        _memory.require(size * batch * (n + m), f"a draw at {n + m} points")
        normals = rng.standard_normal(((n + m) * size, batch))
        prior = core.state_space_draw(kernel.compiled(Q.shape[1]), line.times, normals)
        return line.unsorted(prior)

    return PriorSampler(draw, rng, 1 + _NUMBERS_AT_ONCE // (3 * size * (n + m)))


def simulation_is_cheaper(size: int, n: int, m: int, count: int) -> bool:
    """Whether draws at m queries are quicker along the line than from their covariance.

    Both sides are rough nanoseconds. `size` is that of the state, and n counts the data.
    """
    step = size * (_SIMULATION_STEP_NS * count + _SIMULATION_ROOT_NS * size)
    entry = _CHOLESKY_NS * m + _PRODUCT_NS * count + _ENTRY_NS + _ENTRY_STATE_NS * size
    return _SIMULATION_CALL_NS + (n + m) * step < m * (m * entry + _NORMAL_NS * count)
