"""Several outputs as one target, at points whose last column is the number of the output."""

from __future__ import annotations

import numpy as np

from ..._inputs import Schema
from ..._solvers import Inducing, Solver
from ..._types import Array, Indices
from ..means import Basis, Mean, Trend, is_trend
from ..observations import Observations
from ..regression import Regression


def stacked_points(X: Array, t: int) -> Array:
    """(n t, d + 1): each point, once for each output."""
    return np.column_stack([X.repeat(t, axis=0), np.tile(np.arange(t, dtype=float), len(X))])


def outputs_of(points: Array) -> Indices:
    """Which one each stacked point is for."""
    return points[:, -1].astype(np.intp)


def stacked(data: Observations, units: Array, noise: Array | float = 0.0) -> Observations:
    """A row for each value that is not a gap, in its output's unit. The noise counts as known."""
    n, t = len(data.X), len(units)
    known = np.broadcast_to(data.y_var if data.y_var.ndim > 1 else data.y_var[:, None], (n, t))
    known = ((known + noise) / units / units).ravel()
    Y = (data.Y / units).reshape(-1, 1) if data.Y.shape[1] else np.empty((n * t, 0))
    seen = ~np.isnan(Y).any(axis=1)
    points = stacked_points(data.X, t)[seen]
    return Observations(points, Y[seen], known[seen], True, Schema(points.shape[1], None, None))


def stacked_solver(solver: Solver | None, t: int) -> Solver | None:
    """A user's inducing points serve every output."""
    if isinstance(solver, Inducing) and not isinstance(solver.points, int):
        return Inducing(stacked_points(solver.points, t))
    return solver


def stacked_trend(mean: Mean, data: Observations) -> Trend | None:
    """The one in which each output has coefficients of its own, if the mean is a trend."""
    if not is_trend(mean) or not len(data.X):
        return None
    require_values(data)
    return Trend(OutputBasis(mean, data.X, data.Y.shape[1]))


def require_values(data: Observations) -> None:
    """Refuse an output that is all gaps."""
    if len(empty := np.flatnonzero(np.isnan(data.Y).all(axis=0))):
        raise ValueError(
            f"{data.output(int(empty[0]))} has no values, so it cannot be fitted and its trend is"
            " unknown. Leave it out, or condition a model that has a numeric mean"
        )


class OutputBasis:
    """A trend's basis in a block of columns for each output, and zero in the other blocks."""

    def __init__(self, trend: Mean, X: Array, t: int) -> None:
        self.shared, self.t = Basis(trend, X), t

    def __call__(self, points: Array) -> Array:
        return self._in_blocks(self.shared(np.ascontiguousarray(points[:, :-1])), points)

    def gradient(self, points: Array) -> Array:
        """(n, d + 1, t p)."""
        own = np.zeros((*points.shape, self.shared.to_raw.shape[1]))
        if not self.shared.is_constant:
            own[:, :-1] = self.shared.input_gradients(np.ascontiguousarray(points[:, :-1]))
        return self._in_blocks(own, points)

    def _in_blocks(self, values: Array, points: Array) -> Array:
        *leading, p = values.shape
        blocks = np.zeros((*leading, self.t, p))
        blocks[np.arange(len(points)), ..., outputs_of(points), :] = values
        return blocks.reshape(*leading, self.t * p)


def gradient(regression: Regression, noise: Array, scale: float, restricted: bool) -> Array:
    """`Regression.gradient`, with the logarithm of each output's noise in place of the common."""
    factor, residuals = regression.factor, regression.weighted(np.array([scale]), restricted)
    by_kernel, by_row = factor.gradient(residuals, 1, each_noise=True)
    return np.concatenate(
        [by_kernel, np.bincount(outputs_of(factor.X), by_row, len(noise)) * noise]
    )


def information(regression: Regression, noise: Array, scale: float) -> Array | None:
    """The average information, ordered as `gradient`, if the solver gives what it needs."""
    factor = regression.factor
    if not factor.has_derivatives:
        return None
    alpha = regression.residual(factor.solved())
    by_noise = alpha * np.diag(noise)[outputs_of(factor.X)]
    V = np.hstack([factor.derivative_products(alpha[:, 0])[:, :-1], by_noise])
    return factor.information_of(V, regression.root) / scale
