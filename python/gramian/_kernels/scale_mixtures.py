"""Kernels as weighted sums of RBF kernels of many length scales, to rounding.

The Matérn and rational quadratic kernels are means of exp(-r² / (2 s²)), over a gamma distribution
of s² and of 1 / s². The trapezoidal rule in its logarithm converges exponentially.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._types import EPS, Array
from .algebra import Product
from .base import Kernel
from .stationary import RBF, Matern, Radial, RationalQuadratic

#: The rule's error is the gamma function's transform at 2π / step. It is at rounding level from the
#: frequency whose square is the first of these plus the second times the shape.
_FREQUENCY_SQUARED, _PER_SHAPE = 24.0**2, 100.0
#: A gamma distribution of a smaller shape spans too many length scales.
_LEAST_SHAPE = 0.2
_TAIL = 40.0  # the fall of the log density at which the rule ends


class ScaleMixture(NamedTuple):
    """The sum of `weights` times `component(stretch)`, over the rising `stretches`."""

    weights: Array
    stretches: Array
    radial: Radial
    #: The other factors of the kernel.
    others: tuple[Kernel, ...]

    def rbf(self, stretch: float, d: int) -> Kernel:
        """The RBF kernel whose length scales are the radial factor's, times `stretch`."""
        return RBF(stretch * self.radial.length_scale, dims=list(self.radial.columns(d)))

    def component(self, stretch: float, d: int) -> Kernel:
        """That kernel, times the other factors."""
        return Product([self.rbf(stretch, d), *self.others])


def factors_of(kernel: Kernel) -> tuple[Kernel, ...]:
    """The parts of a product, or else the kernel alone."""
    return kernel.parts if isinstance(kernel, Product) else (kernel,)


def scale_mixture(kernel: Kernel, d: int) -> ScaleMixture | None:
    """For a product of which all factors separate by columns, but for one such mixture."""
    factors = factors_of(kernel)
    joint = [factor for factor in factors if factor.column_factors(d) is None]
    if len(joint) != 1 or not isinstance(radial := joint[0], Matern | RationalQuadratic):
        return None
    shape, power = (radial.nu, 0.5) if isinstance(radial, Matern) else (radial.alpha, -0.5)
    if shape < _LEAST_SHAPE:
        return None
    step = 2 * math.pi / math.sqrt(_FREQUENCY_SQUARED + _PER_SHAPE * shape)
    reach = math.ceil((_TAIL / shape + math.sqrt(2 * _TAIL / shape)) / step)
    logs = step * np.arange(-reach, reach + 1)
    weights = np.exp(shape * (logs - np.expm1(logs)))
    weights /= weights.sum()
    kept = np.flatnonzero(weights > EPS / 8)[:: 1 if power > 0 else -1]
    others = tuple(factor for factor in factors if factor is not radial)
    return ScaleMixture(weights[kept], np.exp(power * logs[kept]), radial, others)
