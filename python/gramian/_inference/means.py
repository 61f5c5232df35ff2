"""Means: known ones, and trends whose coefficients are estimated."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .. import _inputs
from .._isa import core
from .._matrices import product
from .._parameters import by_columns
from .._types import Array, ArrayLike
from .._value import Value
from .longitudes import Seamless
from .polynomial import Monomials, PolynomialTrend


class Trend(Value):
    """A mean that is an unknown combination of known functions.

    Parameters
    ----------
    basis : callable
        ``basis(X)`` takes points of shape (n, d) and returns (n, p). Columns that depend on
        earlier ones are dropped, with a `ModelWarning`. `predict_gradient` takes central
        differences of it, unless it has an attribute ``gradient``, a function of X that returns
        (n, d, p).
    """

    basis: Callable[[Array], ArrayLike]

    def __init__(self, basis: Callable[[Array], ArrayLike]) -> None:
        if not callable(basis):
            raise TypeError(f"basis must be callable as basis(X), not {basis!r:.60}")
        vars(self)["basis"] = basis

    def _arguments(self) -> dict[str, Any]:
        return {"basis": self.basis}


Mean: TypeAlias = (
    float | tuple[float, ...] | str | Trend | PolynomialTrend | Callable[[Array], ArrayLike] | None
)


def checked_mean(mean: Any) -> Mean:
    """The `mean` argument of a model."""
    if isinstance(mean, str):
        if mean not in ("constant", "linear"):
            raise ValueError(f"a mean given by name must be 'constant' or 'linear', not {mean!r}")
        return mean
    if mean is None or isinstance(mean, Trend | PolynomialTrend) or callable(mean):
        return mean  # type: ignore[no-any-return]
    array = _inputs.floats(mean, "mean")
    if array.ndim > 1:
        raise ValueError(f"mean must be a number, or one for each target, not shape {array.shape}")
    return tuple(array.tolist()) if array.ndim else float(array)


def is_trend(mean: Mean) -> bool:
    """Whether it has coefficients to estimate."""
    return isinstance(mean, (str, Trend, PolynomialTrend))


def known_mean(mean: Mean, X: Array, targets: int | None) -> Array | float:
    """The part of the mean that is given, in a shape that broadcasts to (n, targets)."""
    if isinstance(mean, float):
        return mean
    if mean is None or isinstance(mean, str | Trend | PolynomialTrend):
        return 0.0
    values = np.array([mean]) if isinstance(mean, tuple) else _columns_from(mean, X, "mean(X)")
    if targets is not None and values.shape[1] not in (1, targets):
        raise ValueError(f"the mean has {values.shape[1]} values a point, but y has {targets}")
    return values


def mean_of_target(mean: Mean, j: int, t: int) -> Mean:
    """The mean of one of t targets."""
    if isinstance(mean, tuple):
        return float(np.broadcast_to(known_mean(mean, np.empty((1, 0)), t), (1, t))[0, j])
    if not callable(mean):
        return mean
    return _OneTarget(mean, j, t)


@dataclass(frozen=True)
class _OneTarget:
    mean: Callable[[Array], ArrayLike]
    j: int
    t: int

    def __call__(self, X: Array) -> Array:
        return np.broadcast_to(known_mean(self.mean, X, self.t), (len(X), self.t))[:, self.j]

    def gradient(self, X: Array) -> Array:
        return np.broadcast_to(known_mean_gradients(self.mean, X), (*X.shape, self.t))[..., self.j]


def known_mean_gradients(mean: Callable[[Array], ArrayLike], X: Array) -> Array:
    """The derivative of a mean function, in a shape that broadcasts to (n, d, targets)."""
    return _gradient_of(mean, X, "mean")


def _columns_from(function: Callable[[Array], ArrayLike], X: Array, name: str) -> Array:
    return as_columns(function(X.copy()), len(X), name)


def as_columns(result: ArrayLike, n: int, name: str) -> Array:
    """(n, columns): the checked result of a user's function at n points."""
    values = _inputs.floats(result, name)
    if values.ndim == 0:
        return np.full((n, 1), values)
    if values.ndim > 2 or len(values) != n:
        raise ValueError(f"{name} must have a row for each of {n} points, not shape {values.shape}")
    return values[:, None] if values.ndim == 1 else values


def _gradient_of(function: Any, X: Array, name: str) -> Array:
    supplied = function.gradient(X.copy()) if hasattr(function, "gradient") else None
    return query_gradients(function, X, name, supplied)


def query_gradients(
    function: Callable[[Array], ArrayLike], X: Array, name: str, supplied: ArrayLike | None
) -> Array:
    """(n, d, columns): the derivatives by X that the user `supplied`, or central differences."""
    if supplied is None:
        shape = _columns_from(function, X, f"{name}(X)").shape

        def columns(points: Array) -> Array:
            result = np.asarray(function(points.copy()))
            return result.reshape(shape) if result.ndim else np.full(shape, result)

        supplied = by_columns(columns, X)
    values = _inputs.floats(supplied, f"{name}.gradient(X)")
    if values.shape[:2] != X.shape or values.ndim > 3:
        raise ValueError(f"{name}.gradient(X) has shape {values.shape}, but X has {X.shape}")
    return values if values.ndim == 3 else values[..., None]


class Basis:
    """A trend's functions, recombined to be orthonormal over the training points.

    Raw columns of map coordinates or timestamps are nearly parallel to a constant one, so if there
    is a constant they are centred first, which loses none of their digits.

    `globes` are the pairs of columns that hold longitude and latitude. A user's own basis gets them
    as they are, and the others get them without a seam.
    """

    #: (raw columns, p): takes coefficients of this basis to those of the user's.
    to_raw: Array
    _to_orthonormal: Array
    _seamless = Seamless()

    def __init__(self, trend: Mean, X: Array, globes: Sequence[Sequence[int]] = ()) -> None:
        #: None for "constant" and "linear".
        self._function = trend.basis if isinstance(trend, Trend) else None
        #: The number of points over which it is orthonormal.
        self.size = len(X)
        self.is_constant = trend == "constant"
        if self.is_constant:
            self._to_orthonormal = self.to_raw = np.array([[len(X) ** -0.5]])
            return
        d = X.shape[1]
        columns = trend.columns(d) if isinstance(trend, PolynomialTrend) else range(d)
        if globes and not isinstance(trend, Trend):
            self._seamless = Seamless.of(X, [pair for pair in globes if pair[0] in columns])
        if isinstance(trend, PolynomialTrend):
            X = self._seamless(X)
            self._function = monomials = Monomials(
                X, [*columns, *range(d, X.shape[1])], trend.degree
            )
            self._constant, self._centre = 0, np.zeros(len(monomials.rounding))
            self._to_orthonormal = core.orthonormaliser(monomials(X), monomials.rounding)
            with np.errstate(all="ignore"):  # only `Posterior.trend` needs it, and checks it
                self.to_raw = product(monomials.uncentring(), self._to_orthonormal)
            return
        raw = self._raw(X)
        low, high = raw.min(axis=0), raw.max(axis=0)
        constants = np.flatnonzero((low == high) & (low != 0))
        self._centre = np.zeros(raw.shape[1])
        #: Takes coefficients of the centred columns to coefficients of the raw ones.
        uncentre = np.eye(raw.shape[1])
        if len(constants):
            self._constant = first = constants[0]
            self._centre[first + 1 :] = (low / 2 + high / 2)[first + 1 :]
            self._centre /= low[first]
            uncentre[first] -= self._centre
        else:
            self._constant = 0
        self._to_orthonormal = core.orthonormaliser(self._centred(raw), np.maximum(-low, high))
        self.to_raw = uncentre @ self._to_orthonormal

    def suits(self, X: Array) -> bool:
        """Whether it spans what a new basis would, for training points that begin with its own."""
        globes = [longitude[:2] for longitude in self._seamless]
        return not self.dropped() and self._seamless == Seamless.of(X, globes)

    def dropped(self) -> list[int]:
        """The user's columns that depend on earlier ones over the training points."""
        kept = self._to_orthonormal
        return [] if kept.shape[1] == len(kept) else np.flatnonzero(~kept.any(axis=1)).tolist()

    def described(self, columns: Sequence[int], names: Sequence[str] | None) -> str:
        """Some of the user's columns in words, given the names of those of X."""
        names = names and [*names, *(f"sin({names[j]})" for j in self._seamless.split_columns())]
        if isinstance(self._function, Monomials):
            return f"the terms {[self._function.label(i, names) for i in columns]}"
        if self._function is not None:
            return f"the columns {list(columns)} of its basis"
        return f"the columns {[names[j - 1] if names else j - 1 for j in columns]} of X"

    def _raw(self, X: Array) -> Array:
        X = self._seamless(X)
        if isinstance(self._function, Monomials):
            return self._function(X)
        if self._function is not None:
            return _columns_from(self._function, X, "basis(X)")
        return np.concatenate([np.ones((len(X), 1)), X], axis=1)

    def _centred(self, raw: Array) -> Array:
        return raw - raw[..., self._constant, None] * self._centre if raw.shape[-1] > 1 else raw

    def __call__(self, X: Array) -> Array:
        """The (n, p) values."""
        return self._to_orthonormal.repeat(len(X), axis=0) if self.is_constant else self.rows(X)

    def rows(self, X: Array) -> Array:
        """The same, or one row if they are all alike."""
        if self.is_constant:
            return self._to_orthonormal
        raw = self._raw(X)
        if raw.shape[1] != len(self._to_orthonormal):
            raise ValueError(
                f"basis(X) has {raw.shape[1]} columns, but had {len(self._to_orthonormal)} before"
            )
        return product(self._centred(raw), self._to_orthonormal)

    def input_gradients(self, X: Array) -> Array:
        """The (n, d, p) derivatives, or (1, d, p) if they are the same everywhere."""
        mapped = self._seamless(X)
        if self._function is not None:
            raw = _gradient_of(self._function, mapped, "basis")
        else:
            raw = np.eye(mapped.shape[1], len(self._to_orthonormal), k=1)[None]
        return self._centred(self._seamless.pull_back(raw, X)) @ self._to_orthonormal
