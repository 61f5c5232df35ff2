"""What the eigenvalues of a Gram matrix say: its rank, its definiteness and their decay.

The eigenvalues of a kernel of smoothness nu fall as a power of their index, and those of an
analytic kernel exponentially (Widom, 1963 and 1964). Given the kernel, only the power is measured.
A bare matrix is given a class only if its eigenvalues follow that law closely and for long, and
never because the other fits worse. benchmarks/tuning/spectrum_decay.py scores the tolerances.
"""

from __future__ import annotations

import math
import textwrap
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from ._types import EPS, Array, ArrayLike
from ._value import Record

Decay = Literal["exponential", "power", "undetermined"]

# The least eigenvalue whose decay is judged, in units of eps times the largest. It is just above
# the usual rounding error, and so up to two decades below the clipping threshold.
_RESOLUTION = 20.0
# Beyond this condition number a solve keeps under six digits.
_ILL_CONDITIONED = 1e10

# A power law is fitted over this range of shares of the eigenvalues. Earlier ones reflect the shape
# of the region, and later ones the gaps between the points.
_POWER_WINDOW = (0.08, 0.4)
_POWER_MIN_COUNT = 50
_POWER_MAX_MISFIT = 0.025  # of any eigenvalue's index from the law, as a share
# A mixture of smooth kernels over all scales, such as a rational quadratic, mimics lower ones.
_POWER_MIN_EXPONENT = 1.7

# An exponential decay is followed down to rounding, over bands of log(largest / eigenvalue).
_BAND_EDGES = (4.0, 9.2, 14.4, 19.6, 24.8, 30.0)
_EXPONENTIAL_MIN_COUNT = 20  # fewer are those of polynomials, alike for every smooth kernel
# A band that holds much less than the one before has run out of distinct points.
_LEAST_BAND_RATIO = 0.75
_MOST_RESOLVED = 0.25  # the share of the eigenvalues above rounding, for the same reason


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
        How a kernel's eigenvalues fall: "exponential" includes ``exp(-c * i**(1 / d))`` and
        anything faster. For a bare matrix, the law that its own follow, between rounding level and
        the largest, and above any constant noise. Most follow neither closely, and are
        "undetermined".
    exponent : float or None
        For a power law, the p in ``eigenvalues[i] ~ i**-p``. It is indicative: a Matérn kernel
        approaches ``(2 * nu + d) / d`` only as the points become dense. It is None if they are
        too few or too far apart to show it.
    """

    eigenvalues: Array
    threshold: float
    rank: int
    n_negative: int
    condition: float
    _eps: float = EPS
    _smoothness: float = 0.0  # the kernel's, or zero if that is unknown

    @cached_property
    def decay(self) -> Decay:
        """How the eigenvalues fall."""
        return self._classified[0]

    @cached_property
    def exponent(self) -> float | None:
        """The exponent, if the eigenvalues fall as a power of their index."""
        return self._classified[1]

    @cached_property
    def _classified(self) -> tuple[Decay, float | None]:
        """The decay and its exponent, which take longer to find than a small matrix's spectrum."""
        if self._smoothness == math.inf:
            return "exponential", None
        n = len(self.eigenvalues)
        usable = n and self.eigenvalues[0] > 0 and not self._indefinite
        depth = _depths(self.eigenvalues, self._eps) if usable else np.empty(0)
        exponent, misfit = _power_law(depth)
        if self._smoothness:
            # A kernel's eigenvalues have a finite sum, so a slope under 1 is not their decay yet.
            return "power", exponent if exponent > 1 else None
        is_straight = len(depth) >= _POWER_MIN_COUNT and misfit < _POWER_MAX_MISFIT
        if is_straight and exponent > _POWER_MIN_EXPONENT:
            return "power", exponent
        return "exponential" if _is_exponential(depth, n) else "undetermined", None

    def __repr__(self) -> str:
        """Return the diagnosis."""
        n = len(self.eigenvalues)
        if n == 0:
            return f"Empty matrix: rank 0, decay {self.decay}.\nAdvice: no remedy is needed."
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
        count = f"{self.n_negative} negative eigenvalue{plural}, down to {self.eigenvalues[-1]:.2g}"
        if self._indefinite:
            return f"{count}: beyond rounding ({self.threshold:.2g}), so the matrix is indefinite."
        return f"{count}: within rounding ({self.threshold:.2g}), so zero for all purposes."

    def _describe_decay(self) -> str:
        if self.decay == "undetermined":
            return "Decay: undetermined from these eigenvalues. spectrum(kernel, X) can tell it."
        if self.decay == "exponential":
            cause = ", since the kernel is" if self._smoothness else ", as for a kernel that is"
            return (
                f"Decay: exponential{cause} infinitely smooth. Adding points in the same region "
                "hardly raises the rank."
            )
        if self.exponent is None:
            law = "power law, whose exponent these points are too few or too far apart to show"
        else:
            law = f"power law with exponent about {self.exponent:.1f}"
        if self._smoothness:
            return f"Decay: {law}. Samples are finitely smooth, with nu = {self._smoothness:g}."
        return f"Decay: {law}, as for a finitely smooth kernel such as Matern."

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


def rounding_level(n: int, eps: float) -> float:
    """The share of the largest of n eigenvalues that rounding may add to any of them."""
    return max(n, 100) * eps


def diagnose(eigenvalues: ArrayLike, eps: float, smoothness: float = 0.0) -> Spectrum:
    """Diagnose a symmetric matrix of precision `eps`, from all its eigenvalues in rising order.

    The `smoothness` is that of its kernel, or zero if that is unknown.
    """
    values = np.asarray(eigenvalues, np.float64)[::-1].copy()
    values.flags.writeable = False
    n = len(values)
    if n == 0:
        return Spectrum(values, 0.0, 0, 0, 1.0, eps, smoothness)

    if not np.isfinite(values).all():
        raise ValueError("an eigenvalue of K overflows")
    largest, smallest = float(values[0]), float(values[-1])
    threshold = rounding_level(n, eps) * max(largest, -smallest)
    return Spectrum(
        eigenvalues=values,
        threshold=threshold,
        rank=int(np.count_nonzero(np.abs(values) > threshold)),
        n_negative=int(np.count_nonzero(values < 0)),
        condition=largest / smallest if smallest > 0 else math.inf,
        _eps=eps,
        _smoothness=smoothness,
    )


def _depths(eigenvalues: Array, eps: float) -> Array:
    """log(largest / eigenvalue), for those that stand clear of rounding."""
    values, resolution = eigenvalues / eigenvalues[0], _RESOLUTION * eps
    # Noise shifts every eigenvalue alike. It is known only if it leaves a tail flat to rounding.
    if values[-1] > 0 and values[3 * len(values) // 4] - values[-1] < resolution:
        values = values - values[-1]
    values = values[values > resolution]
    return np.asarray(np.log(values[:1] / values))


def _power_law(depth: Array) -> tuple[float, float]:
    """The slope against log(index), and the largest misfit in log(index). No slope is zero."""
    first, last = (int(share * len(depth)) for share in _POWER_WINDOW)
    if last - first < 4:
        return 0.0, math.inf
    x, y = np.log(np.arange(first, last) + 1), depth[first:last]
    slope = float(np.polyfit(x, y, 1)[0])
    return slope, float(np.ptp(y - slope * x)) / 2 / slope if slope > 0 else math.inf


def _is_exponential(depth: Array, n: int) -> bool:
    """Whether no band holds more eigenvalues than the one before. Under a power law each does."""
    if not _EXPONENTIAL_MIN_COUNT <= len(depth) <= _MOST_RESOLVED * n:
        return False
    # Counted as the effective dimension, Σ λ / (λ + level), which equal eigenvalues leave smooth.
    counts = np.diff((1 / (1 + np.exp(depth - np.array(_BAND_EDGES)[:, None]))).sum(axis=1))
    ratios = counts[1:] / counts[:-1]
    return bool(((ratios > _LEAST_BAND_RATIO) & (ratios <= 1)).all())
