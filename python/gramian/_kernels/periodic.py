"""The kernels that have a period."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._parameters import Param, per_column, positive
from .._types import Array, ArrayLike
from . import ranges
from .data_scales import DataScales
from .leaf import Dims, Leaf
from .ranges import DECADE, Range
from .spectral import FASTEST, NEARLY_NORMAL

_ON_THE_CIRCLE = Range(-4 * DECADE, 5 * DECADE, math.log(2), math.log(0.3))
_QUALITY = ranges.UNITLESS._replace(rough=math.log(16))

#: A `Periodic` kernel of this `peak_sharpness` is nearly a constant plus one cosine.
_ONE_HARMONIC = 0.25


class Cyclic(Leaf, abstract=True):
    """A stationary kernel with a hyperparameter named period."""

    smoothness = math.inf
    is_stationary = is_even = is_smooth_off_zero = has_spectrum = oscillates = True

    @property
    def period(self) -> Any:
        """The period, without any damping: a number, or an array with one for each column."""
        return self.values()["period"]

    def search_range(
        self, name: str, given: float, scales: DataScales, served: list[int], y: Array
    ) -> Range:
        return ranges.period(scales, served, y, given)

    def inverse_lengths(self, sample: Array, extents: Array) -> Array:
        return self._on_own_columns(len(extents), 2 * math.pi / self.period)

    def peak_sharpness(self) -> float:
        return _ONE_HARMONIC


class Periodic(Cyclic):
    """k = exp(-2 sum of sin²(pi difference / period) / length_scale²), summed over columns.

    Parameters
    ----------
    length_scale, dims
        As for `RBF`, but this length scale has no unit: it is measured around the circle.
    period : float, Param, or a sequence of them
        One for all columns, or one for each.
    """

    formula = "periodic"
    is_product_over_columns = True

    def __init__(
        self, length_scale: ArrayLike = 1.0, period: ArrayLike = 1.0, *, dims: Dims = None
    ) -> None:
        super().__init__(
            dims,
            length_scale=per_column(length_scale, "length_scale"),
            period=per_column(period, "period"),
        )

    def constants(self) -> Sequence[float]:
        lengths = self._parameters["length_scale"]
        return (len(lengths) if isinstance(lengths, list) else 1,)

    @property
    def length_scale(self) -> float | Array:
        """One number, or an array with one for each column."""
        return self.values()["length_scale"]  # type: ignore[no-any-return]

    def search_range(
        self, name: str, given: float, scales: DataScales, served: list[int], y: Array
    ) -> Range:
        return ranges.period(scales, served, y, given) if name == "period" else _ON_THE_CIRCLE

    def inverse_lengths(self, sample: Array, extents: Array) -> Array:
        return self._on_own_columns(len(extents), 2 * math.pi / self.period / self.length_scale)

    def peak_sharpness(self) -> float:
        return 1 / float(np.min(self.length_scale))

    def spectral_variables(self, d: int) -> int:
        return len(self.columns(d))

    def frequencies(
        self, shape: tuple[int, int, int], tails: Iterator[Array], rng: np.random.Generator
    ) -> Array:
        cycles = rng.choice([-1.0, 1.0], shape)
        for j, length in enumerate(np.broadcast_to(self.length_scale, shape[2]).tolist()):
            cycles[..., j] *= _harmonics(length, next(tails))
        return np.asarray(cycles / self.period)


class Cosine(Cyclic):
    """k = cos(2 pi difference / period), on one column.

    Parameters
    ----------
    period : float or Param
        In the units of the column.
    dims : int or str, optional
        The column to act on.
    """

    formula = "cosine"
    max_columns = 1

    def __init__(self, period: float | Param = 1.0, *, dims: Dims = None) -> None:
        super().__init__(dims, period=positive(period, "period"))

    def spectral_variables(self, d: int) -> int:
        return 0

    def frequencies(
        self, shape: tuple[int, int, int], tails: Iterator[Array], rng: np.random.Generator
    ) -> Array:
        return np.asarray(rng.choice([-1.0, 1.0], shape) / self.period)


class SHO(Cyclic):
    """A damped simple harmonic oscillator that is driven by white noise, on one column.

    With t = 2 pi |difference| / period, k solves k'' + k' / quality + k = 0 from k = 1 and k' = 0.

    Parameters
    ----------
    period : float or Param
        The period without damping, in the units of the column.
    quality : float or Param
        Above 1/2 it rings, for about this many periods. At 1/2 it is a Matérn 3/2 kernel, and
        below that it is overdamped.
    dims : int or str, optional
        The column to act on.
    """

    formula = "sho"
    max_columns = 1
    smoothness = 1.5

    def __init__(
        self, period: float | Param = 1.0, quality: float | Param = 1.0, *, dims: Dims = None
    ) -> None:
        super().__init__(
            dims, period=positive(period, "period"), quality=positive(quality, "quality")
        )

    @property
    def quality(self) -> float:
        """The quality factor."""
        return float(self.values()["quality"])

    def search_range(
        self, name: str, given: float, scales: DataScales, served: list[int], y: Array
    ) -> Range:
        return ranges.damped_period(scales, served, y) if name == "period" else _QUALITY

    def frequencies(
        self, shape: tuple[int, int, int], tails: Iterator[Array], rng: np.random.Generator
    ) -> Array:
        signs = rng.choice([-1.0, 1.0], shape)
        return np.asarray(signs * _resonances(self.quality, next(tails))[..., None] / self.period)


def _harmonics(length: float, u: Array) -> Array:
    """Whole numbers n >= 0, where ±n each has the probability exp(-c) I_n(c), c = 1 / length²."""
    from scipy.special import ive, ndtri

    if length < NEARLY_NORMAL**-0.5:
        return np.asarray(np.rint(-ndtri(u / 2) / max(length, 1 / FASTEST)))
    orders = np.arange(int(20 + 10 / length), 0, -1)
    beyond = np.cumsum(2 * ive(orders, length**-2))
    return (len(orders) - np.searchsorted(beyond, u)).astype(float)


def _resonances(quality: float, u: Array) -> Array:
    """Frequencies f > 0 with a density in proportion to 1 / ((1 - f²)² + f² / quality²).

    In v = f - 1 / f that is a Cauchy density over 1 + f², and a grid in arsinh v resolves both the
    resonance of a high quality and the many decades of a low one.
    """
    quality = min(max(quality, 1e-130), 1e20)
    reach = abs(math.log(quality)) + 20
    grid, width = np.linspace(reach, -reach, int(400 * reach)), min(1 / quality, 1) / 2

    def frequency(position: Array) -> Array:
        return np.asarray(np.exp(np.arcsinh(width * np.sinh(position))))

    cauchy = np.cosh(grid) / (1 + (2 * width * quality * np.sinh(grid)) ** 2)
    density = cauchy / (1 + frequency(grid) ** 2)
    beyond = np.cumsum(density) - density / 2
    return frequency(np.interp(u, beyond / beyond[-1], grid))
