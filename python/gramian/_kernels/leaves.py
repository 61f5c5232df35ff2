"""The named kernels. Each has one formula in the core and one in the mirror."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from .. import _inputs
from .._isa import core
from .._parameters import Entry, Param, per_column, scalar, value_of
from .._types import EPS, Array, ArrayLike
from . import matern
from .expression import Leaf

Dims: TypeAlias = int | Sequence[int] | None

_CLOSED_FORMS = {0.5: "matern12", 1.5: "matern32", 2.5: "matern52"}
_AS_SMOOTH_AS_RBF = 1e22  # a nu past which no digit differs


class Scaled(Leaf):
    """A kernel with length scales."""

    def __init__(self, length_scale: ArrayLike, dims: Dims, **others: Entry | tuple[Entry, ...]):
        super().__init__(dims, length_scale=per_column(length_scale, "length_scale"), **others)

    @property
    def length_scale(self) -> float | Array:
        """One number, or an array with one for each column."""
        return self._value("length_scale")  # type: ignore[no-any-return]


class RBF(Scaled):
    """k = exp(-r² / 2), whose samples are infinitely smooth.

    r is the Euclidean distance after dividing each coordinate difference by its length scale.

    Parameters
    ----------
    length_scale : float, Param, or a sequence of them
        One for all columns, or one for each.
    dims : int or sequence of int, optional
        The columns to act on; by default all.
    """

    _kind = "rbf"

    def __init__(self, length_scale: ArrayLike = 1.0, *, dims: Dims = None) -> None:
        super().__init__(length_scale, dims)


class Matern(Scaled):
    """The Matérn kernel, whose samples have ceil(nu) - 1 derivatives.

    k = 2^(1 - nu) / Gamma(nu) s^nu K_nu(s), with s = sqrt(2 nu) r.

    Parameters
    ----------
    length_scale, dims
        As for `RBF`.
    nu : float
        The smoothness: any positive number, which is never fitted. 0.5, 1.5 and 2.5 are the
        fastest, and infinity gives `RBF`.
    """

    nu: float

    def __init__(
        self, length_scale: ArrayLike = 1.0, nu: float = 1.5, *, dims: Dims = None
    ) -> None:
        super().__init__(length_scale, dims)
        if isinstance(nu, Param):
            raise TypeError(f"nu is never fitted, so it must be a plain number, not {nu!r}")
        infinite = isinstance(nu, numbers.Real) and nu == math.inf
        nu = math.inf if infinite else value_of(scalar(nu, "nu"))
        kind = "rbf" if nu > _AS_SMOOTH_AS_RBF else _CLOSED_FORMS.get(nu, "matern")
        vars(self).update(nu=nu, _kind=kind, _smooth=nu > 2)

    def _constants(self) -> Sequence[float]:
        return matern.table(self.nu) if self._kind == "matern" else ()

    def _arguments(self) -> dict[str, Any]:
        return {**self._parameters, "nu": self.nu, "dims": self.dims}


class RationalQuadratic(Scaled):
    """k = (1 + r² / (2 alpha))^-alpha, a mixture of RBF kernels over many length scales.

    Parameters
    ----------
    length_scale, dims
        As for `RBF`.
    alpha : float or Param
        The larger it is, the narrower the mixture.
    """

    _kind = "rational_quadratic"

    def __init__(
        self, length_scale: ArrayLike = 1.0, alpha: Entry = 1.0, *, dims: Dims = None
    ) -> None:
        super().__init__(length_scale, dims, alpha=scalar(alpha, "alpha"))

    @property
    def alpha(self) -> float:
        """The shape of the mixture."""
        return float(self._value("alpha"))


class Spherical(Scaled):
    """k = 1 - 3r/2 + r³/2 for r < 1, and 0 beyond, on at most three columns.

    Parameters
    ----------
    length_scale, dims
        As for `RBF`. Geostatisticians call this length scale the range.
    """

    _kind = "spherical"
    _max_columns = 3
    _smooth = False

    def __init__(self, length_scale: ArrayLike = 1.0, *, dims: Dims = None) -> None:
        super().__init__(length_scale, dims)


class Periodic(Scaled):
    """k = exp(-2 sum of sin²(pi difference / period) / length_scale²), summed over columns.

    Parameters
    ----------
    length_scale, dims
        As for `RBF`, but this length scale has no unit: it is measured around the circle.
    period : float, Param, or a sequence of them
        One for all columns, or one for each.
    """

    _kind = "periodic"

    def __init__(
        self, length_scale: ArrayLike = 1.0, period: ArrayLike = 1.0, *, dims: Dims = None
    ) -> None:
        super().__init__(length_scale, dims, period=per_column(period, "period"))

    @property
    def period(self) -> float | Array:
        """One number, or an array with one for each column."""
        return self._value("period")  # type: ignore[no-any-return]

    def _constants(self) -> Sequence[float]:
        lengths = self._parameters["length_scale"]
        return (len(lengths) if isinstance(lengths, tuple) else 1,)


class Cosine(Leaf):
    """k = cos(2 pi difference / period), on one column.

    Parameters
    ----------
    period : float or Param
        In the units of the column.
    dims : int, optional
        The column to act on.
    """

    _kind = "cosine"
    _max_columns = 1

    def __init__(self, period: Entry = 1.0, *, dims: Dims = None) -> None:
        super().__init__(dims, period=scalar(period, "period"))

    @property
    def period(self) -> float:
        """The period."""
        return float(self._value("period"))


class SHO(Leaf):
    """A damped simple harmonic oscillator that is driven by white noise, on one column.

    With t = 2 pi |difference| / period, k solves k'' + k' / quality + k = 0 from k = 1 and k' = 0.

    Parameters
    ----------
    period : float or Param
        The period without damping, in the units of the column.
    quality : float or Param
        Above 1/2 it rings, for about this many periods. At 1/2 it is a Matérn 3/2 kernel, and
        below that it is overdamped.
    dims : int, optional
        The column to act on.
    """

    _kind = "sho"
    _max_columns = 1
    _smooth = False

    def __init__(self, period: Entry = 1.0, quality: Entry = 1.0, *, dims: Dims = None) -> None:
        super().__init__(dims, period=scalar(period, "period"), quality=scalar(quality, "quality"))

    @property
    def period(self) -> float:
        """The period without damping."""
        return float(self._value("period"))

    @property
    def quality(self) -> float:
        """The quality factor."""
        return float(self._value("quality"))


class Linear(Leaf):
    """k = x · y, whose samples are planes through the origin.

    Parameters
    ----------
    dims : int or sequence of int, optional
        The columns to act on; by default all.
    """

    _kind = "linear"

    def __init__(self, *, dims: Dims = None) -> None:
        super().__init__(dims)


class Custom(Leaf):
    """A kernel computed by a Python function, on the calling thread and in large blocks.

    Parameters
    ----------
    function : callable
        ``function(X, Y)`` takes float64 arrays of shapes (n, d) and (m, d), and returns the
        (n, m) matrix. It must be symmetric in its arguments. Over row numbers, it can serve a
        matrix that is already computed.
    dims : int or sequence of int, optional
        The columns that the function receives; by default all.
    """

    _kind = "custom"
    _smooth = False  # as far as is known
    _calls = 1
    function: Callable[[Array, Array], ArrayLike]

    def __init__(self, function: Callable[[Array, Array], ArrayLike], *, dims: Dims = None) -> None:
        if not callable(function):
            raise TypeError(f"function must be callable as function(X, Y), not {function!r:.60}")
        super().__init__(dims)
        vars(self)["function"] = function

    def _function(self, d: int) -> Callable[[Array, Array], Array]:
        function, columns = self.function, list(self._columns(d))

        def checked(X: Array, Y: Array) -> Array:
            result = function(X.take(columns, axis=1), Y.take(columns, axis=1))
            name = "the matrix from a Custom kernel's function"
            K = _inputs.floats(result, name)
            if K.shape != (len(X), len(Y)):
                raise ValueError(f"{name} has shape {K.shape}, not {(len(X), len(Y))}")
            if X is not Y:
                return K
            try:
                # Functions that expand squared distances are symmetric to half their digits.
                return core.symmetric(K, max(_inputs.matrices(result)[1], EPS**0.75))
            except ValueError as error:
                raise ValueError(f"{name} must be symmetric. {error}") from None

        return _remembered(checked) if self._remembers else checked

    def _arguments(self) -> dict[str, Any]:
        return {"function": self.function, "dims": self.dims}

    def __hash__(self) -> int:
        return hash((Custom, self.dims))  # a callable object need not have a hash


def _remembered(function: Callable[[Array, Array], Array]) -> Callable[[Array, Array], Array]:
    """A likelihood and its gradient ask for the same square, as does each step of a fit."""
    kept: list[Array] = []

    def remembering(X: Array, Y: Array) -> Array:
        if X is not Y or (kept and len(X) < len(kept[0])):
            return function(X, Y)
        if not (kept and np.array_equal(X, kept[0])):
            kept[:] = X, function(X, X)
        return kept[1]

    return remembering
