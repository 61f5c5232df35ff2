"""The radial kernels: functions of the distance in length scales."""

from __future__ import annotations

import functools
import math
import numbers
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._parameters import Hyperparameter, Param, per_column, positive
from .._types import Array, ArrayLike
from . import matern, ranges
from .data_scales import DataScales
from .leaf import Dims, Leaf
from .ranges import Range
from .spectral import FASTEST, NEARLY_NORMAL

_CLOSED_FORMS = {0.5: "matern12", 1.5: "matern32", 2.5: "matern52"}
_AS_SMOOTH_AS_RBF = 1e22  # a nu past which no digit differs
_RIPPLES = [-0.4], [0.4], [-0.8], [0.8]  # in the log of the range, about one and two ripples


class Radial(Leaf, abstract=True):
    """k = f(r²), with f(0) = 1. A subclass need only name its `formula`.

    That is enough for fitting and for Vecchia. With `smoothness` and `is_smooth_off_zero` more
    solvers serve it, and with `spectral_radii` and `has_spectrum` so does `sample_functions`.
    """

    is_stationary = is_even = True
    #: The dimension of the space in which its spectrum is given, if not the number of its columns.
    spectral_dimension: int | None = None

    def __init__(
        self, length_scale: ArrayLike = 1.0, *, dims: Dims = None, **shape: Hyperparameter
    ) -> None:
        super().__init__(dims, length_scale=per_column(length_scale, "length_scale"), **shape)

    @property
    def length_scale(self) -> float | Array:
        """One number, or an array with one for each column."""
        return self.values()["length_scale"]  # type: ignore[no-any-return]

    def search_range(
        self, name: str, given: float, scales: DataScales, served: list[int], y: Array
    ) -> Range:
        if name != "length_scale":
            return ranges.UNITLESS
        varying = scales.vary
        if self.dims is not None:
            varying = varying[list(self.columns(len(varying)))]
        return ranges.length(scales, served, int(np.count_nonzero(varying)))

    def inverse_lengths(self, sample: Array, extents: Array) -> Array:
        return self._on_own_columns(len(extents), 1 / self.length_scale)

    def frequencies(
        self, shape: tuple[int, int, int], tails: Iterator[Array], rng: np.random.Generator
    ) -> Array:
        dimension = self.spectral_dimension or shape[2]
        directions = rng.standard_normal((*shape[:2], dimension))
        fastest = FASTEST * (1 + rng.random(shape[:2]))
        radii = np.minimum(self.spectral_radii(dimension, tails), fastest)
        directions *= (radii / (2 * np.pi) / np.linalg.norm(directions, axis=-1))[..., None]
        return np.asarray(directions[..., : shape[2]] / self.length_scale)

    def spectral_radii(self, dimension: int, tails: Iterator[Array]) -> Array:
        """The lengths of angular frequencies, at a length scale of one."""
        raise NotImplementedError


class RBF(Radial):
    """k = exp(-r² / 2), whose samples are infinitely smooth.

    r is the Euclidean distance after dividing each coordinate difference by its length scale.

    Parameters
    ----------
    length_scale : float, Param, or a sequence of them
        One for all columns, or one for each.
    dims : int, str or a sequence of them, optional
        The columns to act on; by default all.
    """

    formula = "rbf"
    smoothness = math.inf
    is_smooth_off_zero = has_spectrum = is_product_over_columns = True

    def __init__(self, length_scale: ArrayLike = 1.0, *, dims: Dims = None) -> None:
        super().__init__(length_scale, dims=dims)

    def spectral_radii(self, dimension: int, tails: Iterator[Array]) -> Array:
        return np.sqrt(_chi_squared(dimension, next(tails)))


class Matern(Radial):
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
    is_smooth_off_zero = has_spectrum = True

    def __init__(
        self, length_scale: ArrayLike = 1.0, nu: float = 1.5, *, dims: Dims = None
    ) -> None:
        super().__init__(length_scale, dims=dims)
        if isinstance(nu, Param):
            raise TypeError(f"nu is never fitted, so it must be a plain number, not {nu!r}")
        infinite = isinstance(nu, numbers.Real) and nu == math.inf
        nu = math.inf if infinite else positive(nu, "nu").value
        kind = "rbf" if nu > _AS_SMOOTH_AS_RBF else _CLOSED_FORMS.get(nu, "matern")
        vars(self).update(nu=nu, formula=kind, smoothness=nu, is_product_over_columns=kind == "rbf")

    def constants(self) -> Sequence[float]:
        return matern.table(self.nu) if self.formula == "matern" else ()

    def _arguments(self) -> dict[str, Any]:
        return {**self._parameters.given(), "nu": self.nu, "dims": self.dims}

    def spectral_radii(self, dimension: int, tails: Iterator[Array]) -> Array:
        """The spectrum is Student's t."""
        from scipy.special import betaincinv

        if self.nu >= NEARLY_NORMAL:
            return np.sqrt(_chi_squared(dimension, next(tails)))
        share = np.maximum(betaincinv(self.nu, dimension / 2, next(tails)), 1e-300)
        return np.asarray(np.sqrt(2 * self.nu * (1 / share - 1)))


class RationalQuadratic(Radial):
    """k = (1 + r² / (2 alpha))^-alpha, a mixture of RBF kernels over many length scales.

    Parameters
    ----------
    length_scale, dims
        As for `RBF`.
    alpha : float or Param
        The larger it is, the narrower the mixture.
    """

    formula = "rational_quadratic"
    smoothness = math.inf
    is_smooth_off_zero = has_spectrum = True

    def __init__(
        self, length_scale: ArrayLike = 1.0, alpha: float | Param = 1.0, *, dims: Dims = None
    ) -> None:
        super().__init__(length_scale, dims=dims, alpha=positive(alpha, "alpha"))

    @property
    def alpha(self) -> float:
        """The shape of the mixture."""
        return float(self.values()["alpha"])

    def spectral_variables(self, d: int) -> int:
        return 2

    def spectral_radii(self, dimension: int, tails: Iterator[Array]) -> Array:
        """The spectrum is a gamma mixture of normal ones."""
        from scipy.special import gammainccinv

        squares = _chi_squared(dimension, next(tails))
        if self.alpha < NEARLY_NORMAL:
            squares *= gammainccinv(self.alpha, next(tails)) / self.alpha
        return np.sqrt(squares)


class Spherical(Radial):
    """k = 1 - 3r/2 + r³/2 for r < 1, and 0 beyond, on at most three columns.

    Parameters
    ----------
    length_scale, dims
        As for `RBF`. Geostatisticians call this length scale the range.
    """

    formula = "spherical"
    max_columns = 3
    smoothness = 0.5
    has_spectrum = True
    spectral_dimension = 3  # it is the overlap of two balls, on however few columns it acts

    def __init__(self, length_scale: ArrayLike = 1.0, *, dims: Dims = None) -> None:
        super().__init__(length_scale, dims=dims)

    def search_range(
        self, name: str, given: float, scales: DataScales, served: list[int], y: Array
    ) -> Range:
        """Its spectrum ripples, and so does the likelihood of its range (Mardia and Watkins)."""
        return super().search_range(name, given, scales, served, y)._replace(offsets=_RIPPLES)

    def spectral_radii(self, dimension: int, tails: Iterator[Array]) -> Array:
        return np.asarray(np.interp(next(tails), *_ball_table()))


def _chi_squared(degrees: int, tail: Array) -> Array:
    from scipy.special import chdtri

    return np.asarray(chdtri(degrees, tail))


@functools.cache
def _ball_table() -> tuple[Array, Array]:
    """Rising tail probabilities of the radius 2z, where z has the density 6 j₁(z)² / π."""
    from scipy.special import sici, spherical_jn

    z = np.geomspace(FASTEST, 1e-3, 8000)
    inside = sici(2 * z)[0] - z * (2 * spherical_jn(0, z) ** 2 + spherical_jn(1, z) ** 2)
    return np.maximum.accumulate(1 - 2 / np.pi * inside), 2 * z
