"""Several outputs as one target, at points whose last column is the number of the output."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..._inputs import Schema
from ..._solvers import Inducing, Solver
from ..._types import Array
from ..means import Basis, Mean, Trend, is_trend, known_mean, known_mean_gradients
from ..model import outputs_of
from ..observations import Observations


def stacked_points(X: Array, t: int) -> Array:
    """(n t, d + 1): each point, once for each output."""
    return np.column_stack([X.repeat(t, axis=0), np.tile(np.arange(t, dtype=float), len(X))])


def stacked(data: Observations, units: Array) -> Observations:
    """A row for each value that is not a gap, in its output's unit."""
    (n, d), t = data.X.shape, len(units)
    known = data.y_var if data.y_var.ndim > 1 else data.y_var[:, None]
    y, known = (data.Y / units).ravel(), (known / units / units).ravel()
    schema = Schema(d + 1, None, None, (*map(data.schema.levels_of, range(d)), tuple(range(t))))
    exposure = data.exposure if isinstance(data.exposure, float) else data.exposure.repeat(t)
    rows = Observations(stacked_points(data.X, t), y[:, None], known, True, schema, None, exposure)
    return rows.rows(np.flatnonzero(~np.isnan(y))) if n else rows


def unstacked(rows: Observations, like: Observations) -> Observations:
    """The inverse of `stacked` in units of one, for some rows of the data `like`."""
    X, outputs = rows.X[:, :-1], outputs_of(rows.X)
    is_first = np.r_[True, (outputs[1:] <= outputs[:-1]) | (X[1:] != X[:-1]).any(axis=1)]
    Y = np.full((np.count_nonzero(is_first), like.Y.shape[1]), np.nan)
    y_var, cells = np.zeros(Y.shape), (np.cumsum(is_first) - 1, outputs)
    Y[cells], y_var[cells] = rows.Y[:, 0], rows.y_var
    exposure = rows.rows(np.flatnonzero(is_first)).exposure
    known = y_var if y_var.any() else np.zeros(len(Y))
    return like._replace(X=X[is_first], Y=Y, y_var=known, exposure=exposure)


def stacked_solver(solver: Solver | None, t: int) -> Solver | None:
    """The solver for stacked points. A user's inducing points serve every output."""
    if isinstance(solver, Inducing) and not isinstance(solver.points, int):
        return Inducing(stacked_points(solver.points, t))
    return solver


def stacked_mean(mean: Mean, data: Observations, units: Array) -> Mean:
    """The mean of the stacked values. Under a trend, each output has its own coefficients."""
    if not is_trend(mean):
        return mean if mean is None else _KnownMean(mean, units)
    if not len(data.X):
        return None
    require_values(data)
    return Trend(OutputBasis(Basis(mean, data.X, data.schema.globes), len(units)))


def require_values(data: Observations) -> None:
    """Refuse an output that is all gaps."""
    if len(empty := np.flatnonzero(np.isnan(data.Y).all(axis=0))):
        raise ValueError(
            f"{data.output(int(empty[0]))} has no values, so it cannot be fitted and its trend is"
            " unknown. Leave it out, or condition a model that has a numeric mean"
        )


@dataclass(frozen=True, eq=False)
class _KnownMean:
    """The known mean of the outputs, at stacked points and in the outputs' units."""

    mean: Mean
    units: Array

    def __call__(self, points: Array) -> Array:
        values = known_mean(self.mean, points[:, :-1], len(self.units)) / self.units
        rows = np.arange(len(points))
        return np.broadcast_to(values, (len(rows), len(self.units)))[rows, outputs_of(points)]

    def gradient(self, points: Array) -> Array:
        slopes = np.zeros((*points.shape, len(self.units)))
        if callable(self.mean):
            slopes[:, :-1] = known_mean_gradients(self.mean, points[:, :-1].copy()) / self.units
        return slopes[np.arange(len(points)), :, outputs_of(points)]


class OutputBasis:
    """A trend's basis in a block of columns for each output, and zero in the other blocks."""

    def __init__(self, shared: Basis, t: int) -> None:
        self.shared, self.t = shared, t

    def __call__(self, points: Array) -> Array:
        return self._in_blocks(self.shared(np.ascontiguousarray(points[:, :-1])), points)

    def gradient(self, points: Array) -> Array:
        """(n, d + 1, t p)."""
        slopes = np.zeros((*points.shape, self.shared.to_raw.shape[1]))
        if not self.shared.is_constant:
            slopes[:, :-1] = self.shared.input_gradients(np.ascontiguousarray(points[:, :-1]))
        return self._in_blocks(slopes, points)

    def _in_blocks(self, values: Array, points: Array) -> Array:
        *leading, p = values.shape
        blocks = np.zeros((*leading, self.t, p))
        blocks[np.arange(len(points)), ..., outputs_of(points), :] = values
        return blocks.reshape(*leading, self.t * p)
