"""The solver of a model that names none: the faster of the exact ones.

The choice depends on the sizes, the kernel and the noise alone, never on the machine.
"""

from __future__ import annotations

import numpy as np

from .._kernels import SHO, Cosine, Kernel
from .._types import Array
from .base import Factor, Plan, Problem, Solver
from .dense import Dense, DenseFactor
from .state_space import Layout, StateSpace, layout_of, walks_faster

#: No recursion is faster than a dense factor of fewer points than this.
FEWEST_POINTS = 64
#: With less noise than this share of the variance, a cosine's covariances lose digits...
LEAST_NOISE = 1e-8
#: ...and the dense solver is taken, up to this many points.
AFFORDABLE_POINTS = 5000
#: An oscillator of a higher quality than this is as delicate as a cosine.
MOST_QUALITY = 1e4

_DENSE, _STATE_SPACE = Dense(), StateSpace()


class Automatic(Solver):
    """Its factors name the solver that it chose, so it never appears in a description."""

    def _plan(self, kernel: Kernel, problem: Problem) -> Plan:
        if (layout := _faster_layout(kernel, problem)) is None:
            return _DENSE._plan(kernel, problem)
        along = _STATE_SPACE._along(layout, problem)

        def factor(kernel: Kernel, noise: float, floor: float) -> Factor:
            # Only a fit's search has a floor or moves the kernel, and it asks for no covariance.
            dense = not floor and _is_delicate(kernel, layout.variance, problem, noise)
            return (_DENSE._plan(kernel, problem) if dense else along)(kernel, noise, floor)

        return factor

    def _is_dense(self, kernel: Kernel, problem: Problem) -> bool:
        return _faster_layout(kernel, problem) is None

    def _extend(self, factor: Factor, problem: Problem) -> Factor:
        """A dense factor grows only while a fresh start would be dense too."""
        kernel = factor.kernel
        layout = _faster_layout(kernel, problem)
        if layout is None or _is_delicate(kernel, layout.variance, problem, factor.noise):
            return factor.extended(self, problem)
        return _STATE_SPACE._along(layout, problem)(kernel, factor.noise, 0.0)

    def _draw(self, factor: Factor, Q: Array, count: int, rng: np.random.Generator) -> Array | None:
        """Many queries are drawn along the line, however few the data."""
        kernel, problem = factor.kernel, factor.problem
        if isinstance(factor, DenseFactor) and len(Q) >= FEWEST_POINTS:
            layout = layout_of(kernel, Q.shape[1])
            if layout and walks_faster(layout.size, len(problem.X), len(Q), count):
                factor = _STATE_SPACE._along(layout, problem)(kernel, factor.noise, factor.jitter)
        return factor.draw(Q, count, rng)


def _faster_layout(kernel: Kernel, problem: Problem) -> Layout | None:
    """The kernel's, if the filter is the faster. Both sides are rough nanoseconds a point."""
    n, d = problem.X.shape
    if n < FEWEST_POINTS or (layout := layout_of(kernel, d)) is None:
        return None
    _, size, entries, _ = layout
    columns, terms = problem.B.shape[1], size * size / entries
    along = size * (size * 190 / n + 0.5 * entries + 3 * columns)
    return layout if along < n * (1.5 + 0.8 * terms + n / 250 + columns / 25) else None


def _is_delicate(kernel: Kernel, variance: float, problem: Problem, noise: float) -> bool:
    """Whether the dense solver is the safer, and affordable."""
    if noise > LEAST_NOISE * variance or len(problem.X) > AFFORDABLE_POINTS:
        return False
    quiet = noise + problem.y_var.min() < LEAST_NOISE * variance
    return variance == 0 or (quiet and any(map(_is_undamped, kernel._leaves())))


def _is_undamped(leaf: Kernel) -> bool:
    return isinstance(leaf, Cosine) or (isinstance(leaf, SHO) and leaf.quality > MOST_QUALITY)
