"""A kernel that is a user's function, with parameters to fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from .. import _inputs
from .._errors import NotPositiveDefiniteError
from .._isa import core
from .._parameters import UserFunction, by_columns
from .._types import EPS, Array, ArrayLike
from .data_scales import DataScales
from .leaf import Dims, Leaf
from .ranges import DECADE, Range

#: The relative error that is granted to a Custom function. One that expands squared distances
#: loses about a quarter of its digits.
CUSTOM_ROUNDING = EPS**0.75

_PROBES = 64  # points from which a function's variance, lengths and sensitivities are judged
_DIAGONAL_BLOCK = 128  # points whose whole square is computed for its diagonal
#: How far a search may take a parameter: in decades if it is positive, and otherwise in its unit.
_REACH = 8 * DECADE, 1e4


class Custom(Leaf):
    """A kernel computed by a Python function, on the calling thread and in large blocks.

    Its parameters are named ``custom.NAME`` in a model. A fit multiplies it by an amplitude, so
    the function needs none of its own.

    Parameters
    ----------
    function : callable
        ``function(X, Y, **values)`` takes float64 arrays of shapes (n, d) and (m, d), and returns
        the (n, m) matrix. It must be symmetric in X and Y. Over row numbers, it can serve a
        matrix that is already computed. Its derivatives are central differences, unless it has
        these attributes, which take the same arguments: ``jacobian`` returns a dict of derivatives
        by the parameters' names, and ``gradient`` returns the (n, m, d) derivatives by Y. An
        attribute ``diagonal(X, **values)``, for the n variances, saves time.
    dims : int, str or a sequence of them, optional
        The columns that the function receives; by default all.
    **parameters : float, Param or a sequence of them
        The values from which a fit starts. Each may be any real number, unless its lower bound is
        zero or more: it is then searched as a logarithm. A sequence is passed as an array.
    """

    formula = "custom"
    python_calls = 1
    lists_are_per_column = False
    function: Callable[..., ArrayLike]

    def __init__(
        self, function: Callable[..., ArrayLike], dims: Dims = None, **parameters: Any
    ) -> None:
        super().__init__(dims)
        checked = UserFunction.checked(function, "X, Y", parameters)
        vars(self).update(function=function, _parameters=checked.parameters)

    @property
    def _call(self) -> UserFunction:
        return UserFunction(self.function, self._parameters)

    def tables(
        self,
        X: Array,
        Y: Array | None,
        values: Array,
        by_values: bool,
        by_y: bool,
        by_x: bool,
        known: Array | None = None,
    ) -> Iterator[Array]:
        """The answer to the core's `CustomRequest`. Without Y, that for the diagonal.

        The function is not asked again for a matrix that is `known`.
        """
        call = self._call.with_values(values)
        if Y is None:
            yield from (row[None] for row in _diagonals(call, X, by_values, by_y + by_x))
            return
        result = call(X, Y) if known is None else known
        yield _checked_matrix(result, X, Y) if known is None else known
        if by_values:
            yield from call.derivatives(result, X, Y)
        if by_y:
            yield from _by_second_points(call, X, Y)
        if by_x:
            yield from (table.T for table in _by_second_points(call, Y, X))

    def _probes(self, X: Array) -> Array:
        """A few of the points, in the columns that the function receives."""
        return X[:: 1 + len(X) // _PROBES].take(self.columns(X.shape[1]), axis=1)

    def log_variance(self, scales: DataScales, centred: bool) -> float:
        return math.log(np.abs(_variances(self._call, self._probes(scales.X))).mean() or 1)

    def search_ranges(self, scales: DataScales, y: Array) -> list[Range]:
        """Ranges around the given values. A real one's unit is the change that doubles K."""
        if not self._parameters:
            return []
        probes = self._probes(scales.X)
        result = self._call(probes, probes)
        size = float(np.abs(_checked_matrix(result, probes, probes)).max())
        derivatives = self._call.derivatives(result, probes, probes)
        ranges = []
        for parameter, derivative in zip(self.hyperparameters(), derivatives, strict=True):
            if parameter.is_real:
                given, slope = parameter.value, float(np.abs(derivative).max())
                unit = min(size / slope if slope else math.inf, max(abs(given), 1.0))
                reach = _REACH[1] * max(unit, abs(given))
                ranges.append(Range(given - reach, given + reach, given, given, unit=unit))
            else:
                given = math.log(parameter.value)
                bounds = given - _REACH[0], given + _REACH[0]
                ranges.append(Range(*bounds, given + DECADE, given - DECADE))
        return ranges

    def inverse_lengths(self, sample: Array, extents: Array) -> Array:
        """The rates of the RBF kernel that has the same correlations at steps along each column."""
        rates = np.zeros(len(extents))
        points = sample.take(columns := self.columns(len(extents)), axis=1)
        for j, column in enumerate(columns):
            if len(levels := np.unique(points[:, j])) > 1:
                rates[column] = _rate_of_fall(self._call, points, j, levels)
        return rates

    def _arguments(self) -> dict[str, Any]:
        return self._call.arguments(dims=self.dims)

    @classmethod
    def _from_arguments(cls, parameters: Iterable[tuple[str, Any]] = (), **arguments: Any) -> Any:
        return cls(**arguments, **dict(parameters))

    def _shown(self) -> dict[str, Any]:
        return {"function": self.function, "dims": self.dims, **self._parameters.given()}

    def __hash__(self) -> int:
        return hash((Custom, self.dims))  # a callable object need not have a hash


def _checked(result: ArrayLike, name: str, *shape: int) -> Array:
    """The result as an array. One that is not finite is no covariance, so a search turns back."""
    if isinstance(result, np.ndarray) and result.dtype.kind == "f" and result.shape == shape:
        try:
            return _inputs.floats(result, name)
        except ValueError as error:
            raise NotPositiveDefiniteError(str(error)) from None
    array = _inputs.floats(result, name)
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}, not {shape}")
    return array


def _checked_matrix(result: ArrayLike, X: Array, Y: Array) -> Array:
    name = "the matrix from a Custom kernel's function"
    K = _checked(result, name, len(X), len(Y))
    if X is not Y:
        return K
    try:
        return core.symmetric(K, max(_inputs.matrices(result)[1], CUSTOM_ROUNDING))
    except ValueError as error:
        raise ValueError(f"{name} must be symmetric. {error}") from None


def _variances(call: UserFunction, X: Array, values: dict[str, Any] | None = None) -> Array:
    """k(x, x) at each point, for the function's present `values` unless others are given."""
    function, values = call.function, values or call.parameters.numbers()
    if diagonal := getattr(function, "diagonal", None):
        name = "a Custom kernel's function.diagonal(X)"
        return _checked(diagonal(X.copy(), **values), name, len(X))
    variances = np.empty(len(X))
    for first in range(0, len(X), _DIAGONAL_BLOCK):
        block = X[first : first + _DIAGONAL_BLOCK]
        square = _checked_matrix(function(block.copy(), block.copy(), **values), block, block)
        variances[first : first + len(block)] = square.diagonal()
    return variances


def _diagonals(call: UserFunction, X: Array, by_values: bool, sides: int) -> Iterator[Array]:
    """The variances, then any derivatives by the parameters, then by so many `sides` of k."""

    def variances(points: Array, /, **values: Any) -> Array:
        return _variances(call, points, values)

    yield (result := _variances(call, X))
    if by_values:
        yield from UserFunction(variances, call.parameters).derivatives(result, X)
    if sides:  # k is symmetric, so either side gives half of the variance's derivative
        halves = by_columns(lambda points: _variances(call, points)[:, None], X)[..., 0].T / 2
        yield from [*halves] * sides


def _by_second_points(call: UserFunction, X: Array, Y: Array) -> Array:
    """(d, n, m): the derivatives of k(X, Y) by Y."""
    supplied = call.supplied("gradient", X, Y)
    if supplied is None:
        supplied = by_columns(lambda points: np.asarray(call(X, points)).T, Y).transpose(2, 0, 1)
    name = "a Custom kernel's function.gradient(X, Y)"
    return _checked(supplied, name, len(X), *Y.shape).transpose(2, 0, 1)


def _rate_of_fall(call: UserFunction, points: Array, j: int, levels: Array) -> float:
    """One over the length along column j, whose distinct values are the `levels`.

    Only those values are tried, since the function may not be defined between them.
    """
    lags = np.unique(np.geomspace(1, len(levels) - 1, 12).astype(int))
    rates, weights = [], []
    for point in points[:: 1 + len(points) // 8]:
        place = np.searchsorted(levels, point[j])
        others = np.concatenate([place - lags, place + lags])
        others = others[(others >= 0) & (others < len(levels))]
        line = np.tile(point, (1 + len(others), 1))
        line[1:, j] = levels[others]
        K = _checked_matrix(call(line, line), line, line)
        deviations = np.sqrt(np.abs(K.diagonal()))
        with np.errstate(all="ignore"):
            correlations = np.nan_to_num(K[0, 1:] / deviations[0] / deviations[1:], nan=1.0)
        correlations = correlations.clip(1e-9, 1)
        rates.append(np.sqrt(-2 * np.log(correlations)) / np.abs(levels[others] - point[j]))
        weights.append(correlations * (1 - correlations))  # the greatest near one length
    weight = np.concatenate(weights)
    return float(np.concatenate(rates) @ weight / weight.sum()) if weight.any() else 0.0
