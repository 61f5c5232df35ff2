"""A polynomial trend, and its basis of centred monomials."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from .. import _inputs, _memory
from .._kernels.leaf import Dims, checked_dims
from .._types import Array
from .._value import Value

#: Past this, the powers of one column are dependent to rounding on any points.
_MAX_DEGREE = 40


class PolynomialTrend(Value):
    """A mean that is an unknown polynomial in some columns.

    The columns are centred and scaled within, so dates and map coordinates can stay as they are.
    The coefficients in `Posterior.trend` are those of the columns as given, by rising degree: for
    two columns, of 1, x, y, x², xy, y² and so on. The longitudes of a `Sphere` are counted so that
    the trend has no jump at any meridian.

    Parameters
    ----------
    degree : int
        The highest total power, from 0 to 40.
    dims : int, str or a sequence of them, optional
        The columns, by position or by name; by default all.
    """

    degree: int
    dims: tuple[int | str, ...] | None
    _names: Sequence[str] | None = None  # of the points' columns

    def __init__(self, degree: int = 1, dims: Dims = None) -> None:
        degree = _inputs.integer(degree, "degree", 0, _MAX_DEGREE)
        vars(self).update(degree=degree, dims=checked_dims(dims))

    def for_columns(self, names: Sequence[str] | None) -> PolynomialTrend:
        """An equal trend, in which the names in ``dims=`` stand for positions among these."""
        trend = PolynomialTrend(self.degree, self.dims)
        vars(trend)["_names"] = names
        return trend

    def columns(self, d: int) -> Sequence[int]:
        """The positions of the columns that it acts on, out of d."""
        if self.dims is None:
            return range(d)
        owner = f"PolynomialTrend has dims={list(self.dims)}"
        if max(positions := _inputs.positions(self.dims, self._names, owner)) >= d:
            raise ValueError(f"{owner}, but the points have {d} column(s)")
        return positions

    def _arguments(self) -> dict[str, Any]:
        return {"degree": self.degree, "dims": self.dims}


class Monomials:
    """The products of u = (x - centre) / half, which spans -1 to 1 over the training points.

    It is a basis as `Trend` takes them. Each term is an earlier one times one more factor.
    """

    def __init__(self, X: Array, columns: Sequence[int], degree: int) -> None:
        self._columns = list(columns)
        count = math.comb(len(columns) + degree, degree)
        purpose, remedy = f"a trend of {count} terms", "Lower its degree, or give it dims="
        _memory.require(3 * count * (count + len(X)), purpose, remedy)
        low, high = X.min(axis=0), X.max(axis=0)
        self._centre, self._half = low / 2 + high / 2, np.where(high > low, high / 2 - low / 2, 1)
        #: The columns that each term multiplies.
        self._terms = [
            term
            for power in range(degree + 1)
            for term in combinations_with_replacement(self._columns, power)
        ]
        self._place = {term: i for i, term in enumerate(self._terms)}
        self._steps = [(self._place[term[:-1]], term[-1]) for term in self._terms[1:]]
        coarseness = (np.maximum(-low, high) / self._half).tolist()
        #: (p,): each term's rounding error in units of eps, from that of the points themselves.
        self.rounding = np.array([sum(coarseness[j] for j in term) or 1.0 for term in self._terms])

    def __call__(self, X: Array) -> Array:
        """(n, p)."""
        u, values = self._scaled(X), np.ones((len(self._terms), len(X)))
        with np.errstate(over="ignore", invalid="ignore"):  # such a result is refused by name
            for i, (earlier, j) in enumerate(self._steps, 1):
                values[i] = values[earlier] * u[j]
        return values.T

    def gradient(self, X: Array) -> Array:
        """(n, d, p)."""
        values, slopes = self(X), np.zeros((*X.shape, len(self._terms)))
        for i, term in enumerate(self._terms):
            for k, j in enumerate(term):
                slopes[:, j, i] += values[:, self._place[term[:k] + term[k + 1 :]]] / self._half[j]
        return slopes

    def uncentring(self) -> Array:
        """(p, p): takes coefficients of these terms to those of the products of x itself."""
        matrix, order = np.eye(len(self._terms)), self._columns.index
        lower = [term for term in self._terms if len(term) < len(self._terms[-1])]
        times = {
            j: [self._place[tuple(sorted((*term, j), key=order))] for term in lower]
            for j in self._columns
        }
        for i, (earlier, j) in enumerate(self._steps, 1):
            matrix[:, i] = -self._centre[j] / self._half[j] * matrix[:, earlier]
            matrix[times[j], i] += matrix[: len(lower), earlier] / self._half[j]
        return matrix

    def label(self, i: int, names: Sequence[str] | None) -> str:
        """The i-th term, as a user would write it."""
        return " * ".join(
            (names[j] if names else f"X[:, {j}]") + f"**{power}" * (power > 1)
            for j, power in Counter(self._terms[i]).items()
        )

    def _scaled(self, X: Array) -> dict[int, Array]:
        return {j: (X[:, j] - self._centre[j]) / self._half[j] for j in self._columns}
