"""Checked training data."""

from __future__ import annotations

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from .. import _appendable, _inputs
from .._inputs import Schema
from .._types import Array, ArrayLike, Indices

_OUTLYING_ERROR = 100.0  # beside the other errors, and the range of their values


class Observations(NamedTuple):
    """A model's own copy of its data. Points that are only planned have no columns in Y."""

    X: Array  # (n, d)
    Y: Array  # (n, t)
    y_var: Array  # (n,), or (n, t) if the targets have their own
    flat: bool  # whether y was (n,), so that results have no axis for the targets
    schema: Schema  # of X
    target_names: tuple[str, ...] | None = None
    exposure: Array | float = 1.0  # (n,): what multiplies a count's mean, or the number of trials

    @classmethod
    def none(cls, schema: Schema, t: int) -> Observations:
        """No observations of t targets."""
        return cls(np.empty((0, schema.width)), np.empty((0, t)), np.empty(0), t == 1, schema)

    def joined(self, later: Observations) -> Observations:
        """These observations followed by the later ones."""
        if len(self.X) == 0:
            return later
        self.require_same_targets(later)
        variances = [self.y_var, later.y_var]
        if self.y_var.ndim != later.y_var.ndim:
            t = max(variances, key=np.ndim).shape[1]
            variances = [v if v.ndim > 1 else v[:, None].repeat(t, axis=1) for v in variances]
        X, Y = _appendable.appended(self.X, later.X), _appendable.appended(self.Y, later.Y)
        exposure: Array | float = 1.0
        if not (isinstance(self.exposure, float) and isinstance(later.exposure, float)):
            exposure = np.concatenate(
                [np.broadcast_to(o.exposure, len(o.X)) for o in (self, later)]
            )
        return Observations(
            X,
            Y,
            _appendable.appended(*variances),
            self.flat,
            later.schema,
            later.target_names,
            exposure,
        )

    def require_same_targets(self, later: Observations) -> None:
        """Refuse later observations of another number of targets."""
        if len(self.X) and (t := later.Y.shape[1]) != self.Y.shape[1]:
            raise ValueError(f"y has {t} target(s), but the model has {self.Y.shape[1]}")

    def y(self) -> Array:
        """A copy of the values, in the shape that they were given."""
        return (self.Y[:, 0] if self.flat else self.Y).copy()

    def output(self, j: int) -> str:
        """A column of y, for a message."""
        return f"output {self.target_names[j] if self.target_names else j!r}"

    def rows(self, which: slice | Indices) -> Observations:
        """Some of the observations."""
        exposure = self.exposure if isinstance(self.exposure, float) else self.exposure[which]
        return Observations(self.X[which], self.Y[which], self.y_var[which], *self[3:6], exposure)

    def target(self, j: int) -> Observations:
        """Those of one target."""
        y_var = self.y_var[:, j].copy() if self.y_var.ndim > 1 else self.y_var
        return Observations(
            self.X, self.Y[:, j : j + 1].copy(), y_var, True, self.schema, None, self.exposure
        )

    def without(self, X: Array) -> Observations:
        """These, less one at the same point for each row of X."""
        left = Counter(map(tuple, X[np.isin(X[:, 0], self.X[:, 0])].tolist()))
        kept = np.ones(len(self.X), bool)
        for i in np.flatnonzero(np.isin(self.X[:, 0], X[:, 0])).tolist():
            point = tuple(self.X[i].tolist())
            kept[i] = left[point] <= 0
            left[point] -= 1
        return self if kept.all() else self.rows(np.flatnonzero(kept))

    def robust_weights(self) -> Array | None:
        """(n, 1): weights that shrink values whose known errors dwarf the data; None if none do.

        Such errors mark bad measurements, whose values may be as large and must set no scale.
        """
        if (
            not np.count_nonzero(self.y_var)
            or self.y_var.max() / _OUTLYING_ERROR**2 <= self.y_var.min()
        ):
            return None
        errors = np.sqrt(self.y_var)
        small = np.partition(errors, len(errors) // 10)[len(errors) // 10]
        limit = _OUTLYING_ERROR * max(small, np.ptp(self.Y[errors <= small], axis=0).max())
        return limit / np.maximum(errors, limit)[:, None] if 0 < limit < errors.max() else None


def observe(
    X: ArrayLike,
    y: ArrayLike | None,
    y_var: ArrayLike | None,
    earlier: Observations | None = None,
    kept: bool = True,
    texts: bool = False,
    gaps: bool = False,
) -> Observations:
    """Check data, which must agree with any earlier data. No y gives no columns.

    They are copied if they will be `kept` beyond the user's call. X may hold `texts`, and y may
    have `gaps`, only if that is said.
    """
    points, schema = _inputs.read_points(X, "X", earlier.schema if earlier else None, texts=texts)
    n = len(points)
    names = earlier.target_names if earlier else None
    targets, names = (
        (np.empty((n, 0)), names) if y is None else _inputs.read_targets(y, names, gaps)
    )
    flat = targets.ndim < 2
    if flat:
        targets = targets[:, None] if targets.ndim else targets.reshape(1, 1)
    if targets.ndim > 2 or len(targets) != n or (y is not None and targets.shape[1] == 0):
        shape = np.asarray(y).shape
        hint = ". A flat X is n points on a line" if np.ndim(X) == 1 and len(targets) == 1 else ""
        raise ValueError(
            f"X has {n} points, so y must have shape ({n},) or ({n}, t), not {shape}{hint}"
        )
    if y_var is not None or type(y) is not np.ndarray:  # or else only X can have an index
        _inputs.check_aligned(X=X, y=y, y_var=y_var)
    if y_var is None:
        known = _appendable.new((n,), np.zeros) if kept else np.zeros(n)
    else:
        t = targets.shape[1] or (earlier.Y.shape[1] if earlier else 1)
        unseen = np.isnan(targets) if gaps and np.shape(y_var) == targets.shape else None
        known = known_variances(y_var, n, t, names, unseen)
        known = _appendable.copy(known) if kept else known
    if kept:
        points, targets = _appendable.copy(points), _appendable.copy(targets)
    return Observations(points, targets, known, flat, schema, names)


def known_variances(
    y_var: ArrayLike, n: int, t: int, names: tuple[str, ...] | None, gaps: Any = None
) -> Array:
    """(n,) or (n, t). A table's columns may have their own names, but not y's in another order.

    It may hold NaN where y has `gaps`, a mask of its shape.
    """
    own = _inputs.column_names(y_var, "y_var")
    if own and names and sorted(own) == sorted(names):
        _inputs.column_names(y_var, "y_var", names)
    if gaps is not None:
        given = _inputs.read_targets(y_var, None, True, "y_var")[0]
        y_var = np.where(gaps & np.isnan(given), 0.0, given)
    return _inputs.variances(y_var, "y_var", n, t)


def required(y: ArrayLike | None) -> ArrayLike:
    """The y of a call that cannot do without it."""
    if y is None:
        raise TypeError("y must hold the observed values, not None")
    return y
