"""The state-space solver: a Kalman filter and smoother along a line."""

from __future__ import annotations

from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from .. import _memory
from .._isa import core
from .._kernels import Kernel
from .._types import Array
from .base import Factor, Mix, Plan, Problem, Solver

_NUMBERS_AT_ONCE = 2**24  # in the tables of one batch of draws


class Layout(NamedTuple):
    """How a kernel lies along a line."""

    column: int  # of the points
    size: int  # of the state
    entries: int  # that need not be zero, in the matrix that moves the state
    variance: float


def layout_of(kernel: Kernel, d: int) -> Layout | None:
    """For points with d columns; None if the kernel has no state-space form."""
    found = core.state_space_layout(kernel._compiled(d))
    return None if found is None else Layout(*found)


class StateSpace(Solver):
    """The exact solver for points on a line, in time and memory linear in their number.

    It serves `Matern` with nu of 0.5, 1.5 or 2.5, `SHO`, `Cosine` and `Constant`, and their sums,
    products and powers, all acting on the same column. A model without a solver takes it by itself
    where it is the faster, so name it only to insist on it.
    """

    def _plan(self, kernel: Kernel, problem: Problem) -> Plan:
        layout = layout_of(kernel, problem.X.shape[1])
        if layout is None:
            raise ValueError(
                f"{kernel!r:.200} has no state-space form on these points. That needs Matern with"
                " nu of 0.5, 1.5 or 2.5, SHO, Cosine or Constant, or sums, products and powers of"
                " them with a state of at most 128 numbers, all on one and the same column. Use"
                " solver=gm.Dense(), or for many points gm.Vecchia() or gm.Inducing()"
            )
        return self._along(layout, problem)

    def _along(self, layout: Layout, problem: Problem) -> Plan:
        return partial(StateSpaceFactor, self, Series(problem, layout))


class Series:
    """A problem in the order of its line."""

    def __init__(self, problem: Problem, layout: Layout) -> None:
        self.problem, self.layout = problem, layout
        self.times, self._order = core.in_order(problem.X[:, layout.column])
        self.y_var, self.B = problem.y_var, self.sorted(problem.B)
        if self._order is not None and self.y_var.any():
            self.y_var = self.sorted(self.y_var)

    def sorted(self, rows: Array) -> Array:
        """Rows in the order of the problem, put in that of the line."""
        return rows if self._order is None else rows.take(self._order, axis=0)

    def unsorted(self, rows: Array) -> Array:
        """The inverse of `sorted`."""
        return rows if self._order is None else rows.take(self._ranks, axis=0)

    @cached_property
    def _ranks(self) -> np.ndarray[Any, np.dtype[np.intp]]:
        return _inverse(self._order)


class StateSpaceFactor(Factor):
    """The filter's state at the edges of chunks, and from the first query on at every point."""

    def __init__(
        self, solver: Solver, series: Series, kernel: Kernel, noise: float, floor: float
    ) -> None:
        problem = series.problem
        super().__init__(solver, kernel, noise, problem)
        self._series = series
        self._compiled = kernel._compiled(problem.X.shape[1])
        self._filter = core.Filter(
            self._compiled, series.times, series.y_var, series.B, problem.shared, noise, floor
        )
        self.jitter, self.logdet, self.squares, self.cross = self._filter.summary()
        self._solved: Array | None = None
        self._tables: dict[bool, core.Smoother] = {}

    def gradient(self, mix: Mix, weight: float) -> Array:
        return self._filter.gradient(mix(self._series.B), mix(self._filter.edges()), weight)

    def solved(self) -> Array:
        if self._solved is None:
            self._solved = self._series.unsorted(self._filter.solve(None))
        return self._solved

    def solve(self, R: Array) -> Array:
        return self._series.unsorted(self._filter.solve(self._series.sorted(R)))

    def inverse_diagonal(self) -> Array:
        return self._series.unsorted(self._filter.inverse_diagonal())

    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        summand = -1 if part is self.kernel else self.kernel.summands.index(part)
        prior = part._compiled(Q.shape[1]).diagonal(Q[:1])[0] if variance and len(Q) else 0.0
        return self._table(variance).predict(Q, summand, prior, variance)

    def predict_slopes(self, Q: Array) -> tuple[Array, Array]:
        column = self._series.layout.column
        smoothed, var = np.zeros((*Q.shape, self.problem.B.shape[1])), np.zeros(Q.shape)
        smoothed[:, column], var[:, column] = self._table(True).slopes(Q)
        return smoothed, var

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        queries = len(Q) + (0 if Q2 is None else len(Q2))
        _memory.require(queries * (self._series.layout.size + 2) ** 2, "this covariance")
        return self._table(True).covariance(Q, Q2)

    def draw(self, Q: Array, count: int, rng: np.random.Generator) -> Array | None:
        """Matheron's rule, f(Q) - k*ᵀK⁻¹(f(X) + noise), with f drawn step by step."""
        series = self._series
        (column, size, *_), n, m = series.layout, len(series.times), len(Q)
        if not walks_faster(size, n, m, count):
            return None
        times, order = core.in_order(np.concatenate([series.times, Q[:, column]]))
        ranks = None if order is None else _inverse(order)
        deviations = np.sqrt(series.sorted(self.total_noise()))[:, None] if n else 0.0
        draws = np.empty((count, m))
        step = 1 + _NUMBERS_AT_ONCE // (3 * size * (n + m))
        for first in range(0, count, step):
            batch = draws[first : first + step]
            _memory.require(size * len(batch) * (n + m), f"a draw at {n + m} points")
            normals = rng.standard_normal(((n + m) * size, len(batch)))
            prior = core.state_space_draw(self._compiled, times, normals)
            if ranks is not None:
                prior = prior.take(ranks, axis=0)
            batch[...] = prior[n:].T
            if n > 0:
                observed = prior[:n] + deviations * rng.standard_normal((n, len(batch)))
                batch -= self._smoothed(observed, False).predict(Q, -1, 0.0, False)[0].T
        return draws

    def _table(self, variances: bool) -> core.Smoother:
        """The one that serves variances is several times the size, and serves the means too."""
        tables = self._tables
        if (table := tables.get(True) or tables.get(variances)) is None:
            table = self._smoothed(None, variances)
            self._tables = {variances: table}
        return table

    def _smoothed(self, columns: Array | None, variances: bool) -> core.Smoother:
        """The table for sorted columns, or else for B."""
        n, c = (self._series.B if columns is None else columns).shape
        numbers = n * core.Smoother.record_size(self._series.layout.size, c, variances)
        _memory.require(numbers, f"predicting from {n} points", "Use a kernel with fewer terms")
        return self._filter.smooth(columns, variances)


def walks_faster(size: int, n: int, m: int, count: int) -> bool:
    """Whether draws at m queries are quicker along the line than from their covariance.

    Both sides are rough nanoseconds. `size` is that of the state, and n counts the data.
    """
    along = 2e4 + (n + m) * size * (20 * count + 2 * size)
    return along < m * (m * (m / 100 + count / 20 + 3 + size / 2) + 10 * count)


def _inverse(order: Any) -> np.ndarray[Any, np.dtype[np.intp]]:
    """The permutation that undoes this one."""
    ranks = np.empty(len(order), np.intp)
    ranks[order] = np.arange(len(order))
    return ranks
