"""The state-space solver: a Kalman filter and smoother along a line."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from .. import _appendable, _memory
from .._isa import core
from .._kernels import Kernel
from .._types import Array
from .base import ExactSolver, Plan, Solver
from .distributed import Connection
from .draws import PriorSampler
from .factor import Factor, System, contracted
from .line import Line
from .residuals import ResidualMap
from .state_form import StateForm, sequential_sampler, state_form

_WHOLE_KERNEL = -1  # in place of the number of a summand

# Rough nanoseconds for each unit of work; benchmarks/tuning/state_space_costs.py measures them.
_SCAN_NS, _FILTER_NS, _COLUMN_NS = 190, 0.5, 3
# The sequential filter beats the scan for a state of at least this size, and of so many times its
# largest tile. For a small one it is about so many times slower. The same script shows these.
_LARGE_STATE, _LEAST_TILES, _SCAN_SPEEDUP = 44, 10, 8
#: A smoother's table of more numbers than the first is not kept, but made for each call, in parts
#: of about the second.
_LARGEST_TABLE, _PART_OF_A_TABLE = 2**28, 2**26


class StateSpace(ExactSolver):
    """The exact solver for points on a line, in time and memory linear in their number.

    It serves `Matern` with nu of 0.5, 1.5 or 2.5, `SHO`, `Cosine`, `Seasonal` and `Constant`, and
    their sums, products and powers, all acting on the same column. A model without a solver takes
    it by itself where it is the faster, so name it only to insist on it.
    """

    def plan(
        self, kernel: Kernel, X: Array, client: Connection | None = None, head: Factor | None = None
    ) -> Plan:
        form = state_form(kernel, X.shape[1])
        if form is None:
            raise ValueError(
                f"{kernel!r:.200} has no state-space form on these points. That needs Matern with"
                " nu of 0.5, 1.5 or 2.5, SHO, Cosine, Seasonal or Constant, or sums, products and"
                " powers of them with a state of at most 128 numbers, all on one and the same"
                " column. Leave out solver=, or use gm.Dense()"
            )
        return StateSpacePlan(self, X, form)

    def cost(self, kernel: Kernel, X: Array, columns: int) -> float:
        if (form := state_form(kernel, X.shape[1])) is None or form.variance == 0:
            return math.inf
        size, entries = form.size, form.entries
        return size * (size * _SCAN_NS + len(X) * (_FILTER_NS * entries + _COLUMN_NS * columns))


class StateSpacePlan(Plan):
    """The points in the order of their line. Its first factor continues the filter of `head`."""

    _line: Line | None = None

    def __init__(
        self, solver: Solver, X: Array, form: StateForm, head: StateSpaceFactor | None = None
    ) -> None:
        super().__init__(solver, X)
        self.form, self._head, self.continues = form, head, head is not None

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
        """A plan that goes on filtering, if X adds a few points after this factor's last."""
        n, form = len(self.X), self._series.form
        later = X[n:, form.column]
        if not 0 < _SCAN_SPEEDUP * len(later) <= n or later.min() < self.end.time:
            return None
        return StateSpacePlan(self.plan.solver, X, form, self)

    def gradient(
        self, residuals: ResidualMap, weight: float, each_noise: bool = False
    ) -> tuple[Array, Array]:
        boundaries = residuals(self._filter.boundaries())
        gradient = self._filter.gradient(residuals(self._sorted_B), boundaries, weight)
        return self._split(gradient, residuals, weight, each_noise)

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
        return forecast or self._from_tables(
            Q, variance, lambda table, rows: table.predict(rows, summand, prior, variance)
        )

    def prior_sampler(self, Q: Array, count: int, rng: np.random.Generator) -> PriorSampler | None:
        return sequential_sampler(self.kernel, self.X, Q, count, rng)

    def _simulated_mean(self, Q: Array, f: Array, normals: Array) -> Array:
        table = self._smoothed(self._series.line.sorted(self._with_noise(f, normals)), False)
        return table.predict(Q, _WHOLE_KERNEL, 0.0, False)[0]

    def input_gradients(
        self, Q: Array, residuals: ResidualMap, basis_weights: Array | None
    ) -> tuple[Array, Array]:
        column = self._series.form.column
        smoothed, var = np.zeros((*Q.shape, self.B.shape[1])), np.zeros(Q.shape)
        smoothed[:, column], var[:, column] = self._from_tables(
            Q, True, core.Smoother.input_gradients
        )
        return contracted(smoothed, var, residuals, basis_weights)

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        queries = len(Q) + (0 if Q2 is None else len(Q2))
        _memory.require(2 * queries * (self._series.form.size + 1) ** 2, "this covariance")
        return self._filter.covariance(Q, Q2)

    def _from_tables(
        self,
        Q: Array,
        variances: bool,
        evaluate: Callable[[core.Smoother, Array], tuple[Array, Array]],
    ) -> tuple[Array, Array]:
        """Evaluate the queries on the whole table, or if that is too large, on parts of it."""
        form, times = self._series.form, self._series.line.times
        record = core.Smoother.record_size(form.size, self.B.shape[1], variances)
        if len(times) * record <= _LARGEST_TABLE:
            return evaluate(self._table(variances), Q)
        means, var = np.empty((len(Q), self.B.shape[1])), np.empty(len(Q) * variances)
        before, after = (times.searchsorted(Q[:, form.column], side) for side in ("left", "right"))
        parts = after * record // _PART_OF_A_TABLE
        for part in np.unique(parts):
            rows = np.flatnonzero(parts == part)
            table = self._filter.smooth(None, variances, before[rows].min(), after[rows].max())
            means[rows], var[rows[: len(var)]] = evaluate(table, Q[rows])
        return means, var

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
        return self._filter.smooth(columns, variances, 0, n)
