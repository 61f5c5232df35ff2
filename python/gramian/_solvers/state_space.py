"""The state-space solver: a Kalman filter and smoother along a line."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .. import _appendable, _memory
from .._isa import core
from .._kernels import Kernel
from .._types import Array
from .base import ExactSolver, Plan, Solver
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
# The sequential filter beats the scan for a state of at least this size, and of so many times its
# largest tile. For a small one it is about so many times slower. The same script shows these.
_LARGE_STATE, _LEAST_TILES, _SCAN_SPEEDUP = 44, 10, 8


class StateForm(NamedTuple):
    """The sizes of a kernel's state-space form."""

    column: int  # of the points
    size: int  # of the state
    entries: int  # that need not be zero, in the transition matrix
    largest_tile: int  # on its diagonal
    variance: float


def state_form(kernel: Kernel, d: int) -> StateForm | None:
    """For points with d columns; None if the kernel has no state-space form."""
    return _form_of(kernel.compiled(d)) if kernel.is_stationary else None


@lru_cache(maxsize=1)  # since a cost and then a plan ask for it
def _form_of(compiled: core.Kernel) -> StateForm | None:
    found = core.state_space_form(compiled)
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
        size, entries = form.size, form.entries
        return size * (size * _SCAN_NS + len(X) * (_FILTER_NS * entries + _COLUMN_NS * columns))

    def prior_sampler(
        self, factor: Factor, Q: Array, count: int, rng: np.random.Generator
    ) -> PriorSampler | None:
        return sequential_sampler(factor.kernel, factor.X, Q, count, rng)


class StateSpacePlan(Plan):
    """The points in the order of their line. Its first factor continues the filter of `head`."""

    _line: Line | None = None

    def __init__(
        self, solver: Solver, X: Array, form: StateForm, head: StateSpaceFactor | None = None
    ) -> None:
        super().__init__(solver, X)
        self.form, self._head = form, head

    @property
    def line(self) -> Line:
        if self._line is None:
            self._line = Line(self.X[:, self.form.column])
        return self._line

    def factor_system(self, system: System) -> Factor:
        head, self._head, form, end = self._head, None, self.form, None
        kernel, X, noise, B, n_basis, min_jitter = system
        if head is not None and _appendable.begins_with(B, head.B):
            later = slice(len(head.X), None)
            line = Line(X[later, form.column])
            end = head.end.continued(
                line.times, line.sorted(noise.known[later]), line.sorted(B[later])
            )
        elif form.size >= max(_LARGE_STATE, _LEAST_TILES * form.largest_tile, B.shape[1]):
            compiled = kernel.compiled(X.shape[1])
            start = core.SequentialFilter(compiled, B.shape[1], n_basis, noise.common, min_jitter)
            end = start.continued(self.line.times, *self.arranged(system))
        return StateSpaceFactor(self, system, end)

    def arrange(self, known: Array, B: Array) -> tuple[Array, Array]:
        if self.line.was_sorted:
            return known, B
        return self.line.sorted(known) if known.any() else known, self.line.sorted(B)


class StateSpaceFactor(Factor):
    """The filter's state: at the end of the line, at chunk boundaries, and at every point.

    The first serves the likelihood and forecasts. Each of the others is found when it is needed.
    """

    _scan: core.Filter | None = None
    _sorted_B: Array
    _solved: Array | None = None

    def __init__(
        self, series: StateSpacePlan, system: System, end: core.SequentialFilter | None
    ) -> None:
        super().__init__(series, system)
        self._series, self._end, self.jitter = series, end, system.min_jitter
        self.jitter, self.logdet, self.quad_diag, self.quad_basis = (end or self._filter).summary()
        self._tables: dict[bool, core.Smoother] = {}

    @property
    def end(self) -> core.SequentialFilter:
        """The filter after the last point."""
        if self._end is None:
            self._end = self._filter.end()
        return self._end

    @property
    def _filter(self) -> core.Filter:
        if self._scan is None:
            compiled, times = self.kernel.compiled(self.X.shape[1]), self._series.line.times
            known, self._sorted_B = self._series.arranged(self.system)
            self._scan = core.Filter(
                compiled, times, known, self._sorted_B, self.n_basis, self.noise.common, self.jitter
            )
        return self._scan

    def continuation(self, X: Array) -> Plan | None:
        n, form = len(self.X), self._series.form
        later = X[n:, form.column]
        if not 0 < _SCAN_SPEEDUP * len(later) <= n or later.min() < self.end.time:
            return None
        return StateSpacePlan(self.plan.solver, X, form, self)

    def gradient(self, to_residuals: ToResiduals, weight: float) -> Array:
        boundaries = to_residuals(self._filter.boundaries())
        return self._filter.gradient(to_residuals(self._sorted_B), boundaries, weight)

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
        forecast = self.end.forecast(Q, summand, prior, variance)
        return forecast or self._table(variance).predict(Q, summand, prior, variance)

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
        n, c = (self.B if columns is None else columns).shape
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
