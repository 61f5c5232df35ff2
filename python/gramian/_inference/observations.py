"""Checked training data."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .. import _inputs
from .._types import Array, ArrayLike

_DWARFS = 100.0


class Observations(NamedTuple):
    """A model's own copy of its data."""

    X: Array  # (n, d)
    Y: Array  # (n, t)
    y_var: Array  # (n,)
    flat: bool  # whether y was (n,), so that results have no axis for the targets
    columns: tuple[str, ...] | None  # of a data frame

    def joined(self, later: Observations) -> Observations:
        """These observations followed by the later ones."""
        if len(self.X) == 0:
            return later
        X, Y, y_var = (np.concatenate(pair) for pair in zip(self[:3], later[:3], strict=True))
        return Observations(X, Y, y_var, self.flat, later.columns)

    def rows(self, which: slice | np.ndarray[tuple[int, ...], np.dtype[np.intp]]) -> Observations:
        """Some of the observations."""
        return Observations(
            self.X[which], self.Y[which], self.y_var[which], self.flat, self.columns
        )

    def trust(self) -> Array | None:
        """(n, 1): weights that shrink values whose known errors dwarf the data; None if none do.

        Such errors mark bad measurements, whose values may be as large and must set no scale.
        """
        if not np.count_nonzero(self.y_var) or self.y_var.max() / _DWARFS**2 <= self.y_var.min():
            return None
        errors = np.sqrt(self.y_var)
        small = np.partition(errors, len(errors) // 10)[len(errors) // 10]
        limit = _DWARFS * max(small, np.ptp(self.Y[errors <= small], axis=0).max())
        return limit / np.maximum(errors, limit)[:, None] if 0 < limit < errors.max() else None


def checked_points(X: ArrayLike, name: str, earlier: Observations | None) -> Array:
    """Points that agree in their columns with any earlier data."""
    if earlier is None or len(earlier.X) == 0:
        return _inputs.points(X, name)
    if earlier.columns is not None:
        _inputs.column_names(X, name, earlier.columns)
    return _inputs.points(X, name, earlier.X.shape[1])


def observe(
    X: ArrayLike,
    y: ArrayLike | None,
    y_var: ArrayLike | None,
    earlier: Observations | None = None,
    kept: bool = True,
) -> Observations:
    """Check data, which must agree with any earlier data. No y gives no columns.

    They are copied if they will be `kept` beyond the user's call.
    """
    points = checked_points(X, "X", earlier)
    n = len(points)
    targets = np.empty((n, 0)) if y is None else _inputs.floats(y, "y")
    flat = targets.ndim < 2
    if flat:
        targets = targets.reshape(-1, 1)
    if targets.ndim > 2 or len(targets) != n or (y is not None and targets.shape[1] == 0):
        shape = np.asarray(y).shape
        hint = ". A flat X is n points on a line" if np.ndim(X) == 1 and len(targets) == 1 else ""
        raise ValueError(
            f"X has {n} points, so y must have shape ({n},) or ({n}, t), not {shape}{hint}"
        )
    columns = _inputs.column_names(X, "X", earlier.columns if earlier else None)
    known = np.zeros(n) if y_var is None else _inputs.variances(y_var, "y_var", n)
    if kept:
        points, targets = points.copy(), targets.copy()
    return Observations(points, targets, known, flat, columns)


def required(y: ArrayLike | None) -> ArrayLike:
    """The y of a call that cannot do without it."""
    if y is None:
        raise TypeError("y must hold the observed values, not None")
    return y
