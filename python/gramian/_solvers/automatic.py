"""The solver of a model that names none: the faster of the exact ones.

The choice depends on the sizes, the kernel and the noise alone, never on the machine.
"""

from __future__ import annotations

import numpy as np

from .._kernels import Kernel
from .._types import Array
from .dense import Dense, DenseFactor
from .seam import Factor, Plan, Problem, Solver
from .state_space import StateSpace, layout_of, walks_faster

#: No recursion is faster than a dense factor of fewer points than this.
FEWEST_POINTS = 64
#: With less noise than this share of the variance, rounding takes the two solvers apart...
LEAST_NOISE = 1e-8
#: ...and the dense one is taken, up to this many points.
AFFORDABLE_POINTS = 5000

_DENSE, _STATE_SPACE = Dense(), StateSpace()


class Automatic(Solver):
    """Its factors name the solver that it chose, so it never appears in a description."""

    def _plan(self, kernel: Kernel, problem: Problem) -> Plan:
        if self._is_dense(kernel, problem):
            return _DENSE._plan(kernel, problem)
        along = _STATE_SPACE._plan(kernel, problem)
        if len(problem.X) > AFFORDABLE_POINTS:
            return along

        def factor(kernel: Kernel, noise: float, floor: float) -> Factor:
            quiet = _is_quiet(kernel, problem, noise)
            return (_DENSE._plan(kernel, problem) if quiet else along)(kernel, noise, floor)

        return factor

    def _is_dense(self, kernel: Kernel, problem: Problem) -> bool:
        return len(problem.X) < FEWEST_POINTS or not _filters_faster(kernel, problem)

    def _extend(self, factor: Factor, problem: Problem) -> Factor:
        """A dense factor grows only while a fresh start would be dense too."""
        kernel, n = factor.kernel, len(problem.X)
        if (
            n < FEWEST_POINTS
            or not _filters_faster(kernel, problem)
            or (n <= AFFORDABLE_POINTS and _is_quiet(kernel, problem, factor.noise))
        ):
            return factor.extended(self, problem)
        return _STATE_SPACE._plan(kernel, problem)(kernel, factor.noise, 0.0)

    def _draw(self, factor: Factor, Q: Array, count: int, rng: np.random.Generator) -> Array | None:
        """Many queries are drawn along the line, however few the data."""
        kernel, problem = factor.kernel, factor.problem
        if isinstance(factor, DenseFactor) and len(Q) >= FEWEST_POINTS:
            layout = layout_of(kernel, Q.shape[1])
            if layout and walks_faster(layout.size, len(problem.X), len(Q), count):
                factor = _STATE_SPACE._plan(kernel, problem)(kernel, factor.noise, factor.jitter)
        return factor.draw(Q, count, rng)


def _filters_faster(kernel: Kernel, problem: Problem) -> bool:
    """Both sides are rough nanoseconds a point."""
    n, d = problem.X.shape
    layout = layout_of(kernel, d)
    if layout is None:
        return False
    columns = problem.B.shape[1]
    along = layout.size * (2 * layout.size + 0.6 * layout.entries + 6 * columns)
    return bool(along < n * (2 + n / 250 + columns / 25))


def _is_quiet(kernel: Kernel, problem: Problem, noise: float) -> bool:
    variance = kernel._compiled(problem.X.shape[1]).diagonal(problem.X[:1])[0]
    return bool(noise + problem.y_var.min() < LEAST_NOISE * variance or variance == 0)
