"""The table from which the core computes the Matérn kernel of any order.

With s = sqrt(2 nu) r, the derivative of -log k by log r² is R = s K_(nu-1)(s) / 2 K_nu(s). That
ratio never overflows and needs no gamma function, so it is interpolated and then integrated.
"""

import functools
import math

import numpy as np

from .._types import Array

_TERMS = 16  # of each polynomial, as the core expects
_BELOW, _ABOVE = 58, 15  # unit steps of log r² on either side of the kernel's bend
_MEMORY = 200  # steps after which the recurrence has forgotten its start


@functools.lru_cache(maxsize=128)
def table(nu: float) -> tuple[float, ...]:
    """The constants of cpp/gramian/kernels/formulas/matern.hpp."""
    power = min(nu, 1.0)
    bend = -round(math.log(power))
    nodes = np.cos(np.pi * (np.arange(_TERMS - 1) + 0.5) / (_TERMS - 1)) / 2
    centres = np.arange(-_BELOW, _ABOVE) + 0.5
    rates = _rate(nu, nu * math.exp(bend) / 2 * np.exp(centres) * np.exp(nodes)[:, None])

    heights = np.zeros((_TERMS, len(centres)))  # the lowest power first
    slopes = np.linalg.solve(np.vander(nodes, increasing=True), rates)
    heights[1:] = slopes / np.arange(1, _TERMS)[:, None]
    left, right = (np.polyval(heights[::-1], end) for end in (-0.5, 0.5))
    # Where the table starts, 1 - k is a power of r², so that k R = power (1 - k).
    start = math.log1p(np.polyval(slopes[::-1, 0], -0.5) / power)
    heights[0] = np.cumsum([start, *(right - left)[:-1]]) - left
    return (float(_BELOW - bend), power, *heights[::-1].T.ravel().tolist())


def _rate(nu: float, x: Array) -> Array:
    """R at x = s² / 4: from an order in (0, 1] upwards, by R(order + 1) = x / (R + order)."""
    from scipy.special import kve

    steps = math.ceil(nu) - 1
    first = nu - steps if nu < 2**52 else 1.0
    s = np.minimum(2 * np.sqrt(x), 1e6)  # SciPy gives up on much more
    rate: Array = s / 2 * kve(1 - first, s) / kve(first, s)
    for back in range(min(steps, _MEMORY), 0, -1):
        rate = x / (rate + (nu - back))
    return rate
