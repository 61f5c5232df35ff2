"""What the eigenvalues of a Gram matrix say: its rank, its definiteness and their decay.

The *depth* of an eigenvalue is log(largest / eigenvalue), once any noise is subtracted. The
number of eigenvalues above a depth grows exponentially with that depth for a finitely smooth
kernel, and as a power of it for an infinitely smooth one. Few, clustered or repeated points bend
either curve towards the other, so each class is named only on its own evidence, never because the
other fits worse. The tolerances are empirical: they lie short of the nearest look-alikes among
RBF, periodic, rational quadratic, spherical and Matérn (nu <= 10.5) matrices in one to three
dimensions. benchmarks/tuning/spectrum_decay.py scores them.
"""

from __future__ import annotations

import math
import textwrap
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from ._types import EPS, Array, ArrayLike
from ._value import Record

Decay = Literal["exponential", "power", "undetermined"]

# In units of eps * largest eigenvalue. The clipping threshold bounds the rounding error, whereas
# this is just above its usual size, which leaves up to two more decades of the decay to look at.
_RESOLUTION = 20.0
# A spectrum that drops to rounding level from this many resolutions up is cut short by n.
_TRUNCATED_ABOVE = 400.0
# Beyond this condition number a solve keeps under six digits.
_ILL_CONDITIONED = 1e10

# Eigenvalues are counted at this many levels, which end this far above the last one's depth.
_LEVELS, _LEVEL_MARGIN = 24, 2.5

_POWER_MIN_COUNT = 20
_POWER_SPANS = (5, 8)  # the ratio of a window's last index to its first
_POWER_MAX_MISFIT = 0.0065  # root mean square misfit in log(index), over log(span) squared
# A smooth kernel with detail on every scale, such as a rational quadratic, mimics exponents up to
# this. Its last eigenvalues then steepen more, or less, than a rough kernel's on random points.
_SHALLOW_EXPONENT = 1.7
_ROUGH_TAIL_SLOPE_RATIO = (2.0, 3.0)

# A very smooth Matérn kernel has the spectrum of RBF for the first ten decades or so.
_EXPONENTIAL_MIN_DEPTH = 27.0
_EXPONENTIAL_START = 4.0  # the depth from which the growth is fitted

# A geometric decay adds as many eigenvalues with each unit of depth; a power law, ever more.
_GEOMETRIC_MIN_COUNT = 16
_GEOMETRIC_DEPTHS = 22  # the range of depths that is fitted, up from the last
_GEOMETRIC_MAX_SHARE = 0.3  # of the distinct points
_GEOMETRIC_SLOPE_RATIO = (0.6, 1.03)  # of the deeper half of the levels, over that of the shallower
_GEOMETRIC_MAX_MISFIT = 0.0018  # of a parabola to the count, as a share of its range


class _Growth(NamedTuple):
    """How the count grows for an infinitely smooth kernel in some number of dimensions.

    The growth rate is the slope of log(count) against log(depth). It is about half the dimension,
    and steady, where a power law's keeps rising.
    """

    min_count: int  # fewer belong to low-degree polynomials, alike for every smooth kernel
    min_rate: float  # the range of the rate over the shallower half of the depths
    max_rate: float
    max_rise: float  # how much higher it may be over the deeper half
    max_misfit: float  # of a cubic to log(count); clusters and gaps leave kinks


_EXPONENTIAL_GROWTH = (
    _Growth(min_count=12, min_rate=0.45, max_rate=0.80, max_rise=0.06, max_misfit=0.0016),
    _Growth(min_count=50, min_rate=1.05, max_rate=1.24, max_rise=0.20, max_misfit=0.0028),
    _Growth(min_count=200, min_rate=1.64, max_rate=1.71, max_rise=0.34, max_misfit=0.0036),
)


@dataclass(frozen=True, eq=False, repr=False)
class Spectrum(Record):
    """The eigenvalues of a symmetric matrix. Prints as a diagnosis that ends in advice.

    Attributes
    ----------
    eigenvalues : ndarray of shape (n,)
        Descending, as computed, unclipped. Read-only.
    threshold : float
        The clipping level, ``max(n, 100) * eps * max(abs(eigenvalues))``. An eigenvalue no
        further than this from zero may be nothing but rounding error.
    rank : int
        The number of eigenvalues whose magnitude exceeds `threshold`.
    n_negative : int
        The number of eigenvalues below zero, by however little.
    condition : float
        The largest eigenvalue over the smallest: infinite unless all are positive, and 1 for an
        empty matrix. Where ``rank < n``, rounding error decides its value.
    decay : {"exponential", "power", "undetermined"}
        How the eigenvalues fall, above any constant noise on the diagonal. "exponential" includes
        ``exp(-c * i**(1 / d))`` and anything faster. "undetermined" means that these eigenvalues
        do not tell the two apart, which is usual for float32, few points and clustered points.
    exponent : float or None
        For a power law, the p in ``eigenvalues[i] ~ i**-p``. It is indicative: a Matérn kernel
        approaches ``(2 * nu + d) / d`` only as the points become dense.
    """

    eigenvalues: Array
    threshold: float
    rank: int
    n_negative: int
    condition: float
    _eps: float = EPS

    @cached_property
    def decay(self) -> Decay:
        """How the eigenvalues fall."""
        return self._classified[0]

    @cached_property
    def exponent(self) -> float | None:
        """That of a power law."""
        return self._classified[1]

    @cached_property
    def _classified(self) -> tuple[Decay, float | None]:
        """Worked out when first asked for: it takes longer than a small matrix's eigenvalues."""
        if len(self.eigenvalues) == 0 or self.eigenvalues[0] <= 0 or self._indefinite:
            return "undetermined", None
        return _classify(self.eigenvalues / self.eigenvalues[0], self._eps)

    def __repr__(self) -> str:
        """Return the diagnosis."""
        n = len(self.eigenvalues)
        if n == 0:
            return "Empty matrix: rank 0, decay undetermined.\nAdvice: no remedy is needed."
        size = f"{n} x {n} matrix of numerical rank {self.rank}"
        if self.rank == n and self.n_negative == 0:
            size += f", condition number {self.condition:.2g}"
        parts = (f"{size}.", self._describe_sign(), self._describe_decay(), self._advise())
        return "\n".join(textwrap.fill(part, 88, subsequent_indent="  ") for part in parts)

    @property
    def _indefinite(self) -> bool:
        return bool(self.eigenvalues[-1] < -self.threshold)

    def _describe_sign(self) -> str:
        if self.n_negative == 0:
            return "No negative eigenvalues."
        plural = "s" if self.n_negative > 1 else ""
        found = f"{self.n_negative} negative eigenvalue{plural}, down to {self.eigenvalues[-1]:.2g}"
        if self._indefinite:
            return f"{found}: beyond rounding ({self.threshold:.2g}), so the matrix is indefinite."
        return f"{found}: within rounding ({self.threshold:.2g}), so zero for all purposes."

    def _describe_decay(self) -> str:
        if self.decay == "exponential":
            return (
                "Decay: exponential, as for RBF and periodic kernels. Samples are infinitely "
                "smooth, and adding points in the same region hardly raises the rank."
            )
        if self.exponent is not None:
            p = self.exponent
            return (
                f"Decay: power law with exponent about {p:.1f}, as for Matern kernels. Samples are "
                f"finitely smooth: nu is roughly {(p - 1) / 2:.1f} times the points' dimension."
            )
        return "Decay: undetermined. These eigenvalues do not show how smooth samples are."

    def _advise(self) -> str:
        n = len(self.eigenvalues)
        if self._indefinite:
            return (
                "Advice: this is not a covariance matrix. Check the kernel and its distance. If "
                "the entries were rounded, or are differences of larger numbers as in a posterior "
                "covariance, the error is expected: clip it by passing rtol to sqrt_psd."
            )
        if self.rank == n and self.condition > _ILL_CONDITIONED:
            return (
                "Advice: cholesky will factor this matrix, perhaps with jitter, but solving loses "
                f"about {math.log10(self.condition):.0f} digits; add noise if that is too many."
            )
        if self.rank == n:
            return "Advice: no remedy is needed; cholesky will factor this matrix."
        if self.rank == 0:
            return "Advice: every sample is zero; check the kernel's amplitude."
        advice = (
            "Advice: the matrix is singular in floating point. To solve with it, add noise or use "
            "cholesky, which adds jitter to the diagonal. To sample, use sqrt_psd, which clips "
            "negative eigenvalues"
        )
        return advice + (" and is fast at this low rank." if 4 * self.rank <= n else ".")


def diagnose(eigenvalues: ArrayLike, eps: float) -> Spectrum:
    """Diagnose a symmetric matrix from its eigenvalues.

    Parameters
    ----------
    eigenvalues : ndarray of shape (n,)
        All the eigenvalues, as `numpy.linalg.eigvalsh` returns them.
    eps : float
        The machine epsilon of the type that the matrix was given in.

    Returns
    -------
    Spectrum
        The diagnosis, with its own copy of the eigenvalues.
    """
    values = np.asarray(eigenvalues, np.float64)[::-1].copy()
    values.flags.writeable = False
    n = len(values)
    if n == 0:
        return Spectrum(values, 0.0, 0, 0, 1.0, eps)

    if not np.isfinite(values).all():
        raise ValueError("an eigenvalue of K overflows")
    largest, smallest = float(values[0]), float(values[-1])
    threshold = max(n, 100) * eps * max(largest, -smallest)
    return Spectrum(
        eigenvalues=values,
        threshold=threshold,
        rank=int(np.count_nonzero(np.abs(values) > threshold)),
        n_negative=int(np.count_nonzero(values < 0)),
        condition=largest / smallest if smallest > 0 else math.inf,
        _eps=eps,
    )


def _classify(values: Array, eps: float) -> tuple[Decay, float | None]:
    """Name the decay of descending eigenvalues, scaled so that the first is 1."""
    n = len(values)
    resolution = _RESOLUTION * eps

    # Noise shifts every eigenvalue alike, and shows as a flat tail: flat to rounding level, or
    # flatter than the roughest kernel leaves it (a factor of 2 over the second half, on a line).
    noise = float(values[-1])
    flat = values[3 * n // 4] - noise < resolution or values[n // 2] < 1.5 * noise
    signal = values - noise if noise > 0 and flat else values
    signal = signal[signal > resolution]
    if len(signal) == 0:
        return "undetermined", None
    depth = np.log(signal[0] / signal)

    # The last eigenvalues describe the gaps between the points more than they do the kernel.
    distinct = len(signal) if signal[-1] > _TRUNCATED_ABOVE * resolution else n
    exponent = _power_exponent(depth[: distinct // 2])
    if exponent is not None and (exponent > _SHALLOW_EXPONENT or _has_rough_tail(depth, exponent)):
        return "power", exponent
    if depth[-1] >= _EXPONENTIAL_MIN_DEPTH and (
        _is_exponential(depth, distinct) or _is_geometric(depth, distinct)
    ):
        return "exponential", None
    return "undetermined", None


def _power_exponent(depth: Array) -> float | None:
    """Return the slope of depth against log(index), if it ends in a long straight line."""
    count = len(depth)
    if count < _POWER_MIN_COUNT:
        return None
    for span in _POWER_SPANS:
        start = count // span
        index = np.arange(start + 1.0, count + 1.0)
        x, y = np.log(index), depth[start:]
        slope, offset = np.polyfit(x, y, 1, w=index**-0.5)  # every octave weighs the same
        misfit = math.sqrt(np.average((slope * x + offset - y) ** 2, weights=1 / index))
        # A kernel's eigenvalues have a finite sum, so a slope under 1 is not their decay yet.
        if slope > 1 and misfit < _POWER_MAX_MISFIT * slope * math.log(span) ** 2:
            return float(slope)
    return None


def _has_rough_tail(depth: Array, exponent: float) -> bool:
    """Tell whether the slope over the last quarter is that of a rough kernel with this exponent."""
    first, last = int(0.75 * len(depth)), int(0.95 * len(depth))
    slope = (depth[last] - depth[first]) / math.log((last + 1) / (first + 1))
    return bool(_ROUGH_TAIL_SLOPE_RATIO[0] < slope / exponent < _ROUGH_TAIL_SLOPE_RATIO[1])


def _effective_dimensions(depth: Array, start: float) -> tuple[Array, Array]:
    """Return levels from this depth to near the last, and how many eigenvalues lie above each."""
    # The count is the effective dimension, sum(value / (value + level)), which smooths
    # the steps that equal eigenvalues make.
    levels = np.linspace(start, depth[-1] - _LEVEL_MARGIN, _LEVELS)
    return levels, (1 / (1 + np.exp(depth - levels[:, None]))).sum(axis=1)


def _half_slopes(x: Array, y: Array) -> tuple[float, float]:
    """Return the slope over the first half of the points, and over the second."""
    half = len(x) // 2
    return np.polyfit(x[:half], y[:half], 1)[0], np.polyfit(x[half:], y[half:], 1)[0]


def _misfit(x: Array, y: Array, degree: int) -> float:
    return float(np.std(np.polyval(np.polyfit(x, y, degree), x) - y))


def _is_geometric(depth: Array, distinct: int) -> bool:
    """Tell whether the count grows no faster than the depth, over the deepest decades."""
    if not _GEOMETRIC_MIN_COUNT <= len(depth) < _GEOMETRIC_MAX_SHARE * distinct:
        return False
    levels, counts = _effective_dimensions(depth, depth[-1] - _GEOMETRIC_DEPTHS)
    shallow, deep = _half_slopes(levels, counts)
    steady = _GEOMETRIC_SLOPE_RATIO[0] * shallow < deep < _GEOMETRIC_SLOPE_RATIO[1] * shallow
    return bool(steady and _misfit(levels, counts, 2) < _GEOMETRIC_MAX_MISFIT * np.ptp(counts))


def _is_exponential(depth: Array, distinct: int) -> bool:
    """Tell whether the count grows as a steady power of the depth, down to rounding level."""
    x, y = np.log(_effective_dimensions(depth, _EXPONENTIAL_START))
    rate, deep_rate = _half_slopes(x, y)
    rise, misfit = deep_rate - rate, _misfit(x, y, 3)
    # Running out of points imitates a fast decay: the fewer to spare, the closer the fit must be.
    spare = 1 - len(depth) / distinct
    return any(
        len(depth) >= growth.min_count
        and growth.min_rate <= rate <= growth.max_rate
        and rise <= growth.max_rise
        and misfit < spare * growth.max_misfit
        for growth in _EXPONENTIAL_GROWTH
    )
