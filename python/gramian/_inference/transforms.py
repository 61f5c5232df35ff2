"""Transforms of y, and the moments of y that follow from a normal distribution of its transform.

y       an observation, in the user's units
z       its transform, which the process models: the function f plus a normal error
h(f)    E[y | f], the function that users are given
Normal  the mean of f, and the variance of z: that of f plus the noise
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from .. import _inputs
from .._parameters import SMALLEST
from .._types import Array

#: Terms of Mehler's expansion. The rest are under 0.02% of a variance, and that only near y = 0.
_HERMITE_TERMS = 20
#: A normal variable this many deviations above zero is positive, to rounding.
_SURELY_POSITIVE = 8.5
#: A zero stands for values up to half the least positive y, over which the square root has on
#: average the slope that it has at this share of that least y.
_ZERO_STANDS_AT = 1 / 8


class Normal(NamedTuple):
    """The distribution of z at some points."""

    mean: Array
    var: Any


class Transform(ABC):
    """A rising power of y. Arrays broadcast, and their last axis is that of the targets."""

    #: The user's argument.
    name: Any
    #: The slope dz/dy is proportional to y to this power, less one.
    power: Any

    @abstractmethod
    def forward(self, Y: Array) -> tuple[Array, Array]:
        """z and the slope dz/dy. Values that have no transform are refused."""

    @abstractmethod
    def expected(self, z: Normal) -> Array:
        """E[y]. If the variance is only the noise's, that is h at the mean."""

    @abstractmethod
    def slopes(self, z: Normal) -> tuple[Array, Array]:
        """The derivatives of `expected` by the mean and by the variance."""

    @abstractmethod
    def covariance(self, first: Normal, second: Normal, C: Array) -> Array:
        """The covariance of h at two points, between which f has the covariance C."""

    @abstractmethod
    def variance_slopes(self, z: Normal, var: Array) -> tuple[Array, Array]:
        """The derivatives of the variance of h, by the mean of f and by its variance `var`."""

    @abstractmethod
    def level(self, values: Array, noise: Any) -> Array:
        """The greatest f at which h is at most these values; minus infinity if there is none."""

    def _refuse(self, Y: Array, wrong: Any, wanted: str) -> None:
        if wrong.any():
            index = _inputs.first(wrong[:, 0] if Y.shape[1] == 1 else wrong)
            raise ValueError(
                f"transform={self.name!r} needs a y that is {wanted}, but y holds"
                f" {Y[wrong][0]:g}{_inputs.at(index)}"
            )


class Logarithm(Transform):
    """z = log y, so that y is log-normal."""

    name, power = "log", 0.0

    def forward(self, Y: Array) -> tuple[Array, Array]:
        self._refuse(Y, Y <= 0, 'positive ("sqrt" allows zeros)')
        return np.log(Y), 1 / Y

    def expected(self, z: Normal) -> Array:
        with np.errstate(over="ignore"):
            return np.asarray(np.exp(z.mean + z.var / 2))

    def slopes(self, z: Normal) -> tuple[Array, Array]:
        expected = self.expected(z)
        return expected, expected / 2

    def covariance(self, first: Normal, second: Normal, C: Array) -> Array:
        with np.errstate(over="ignore", invalid="ignore"):
            return np.asarray(self.expected(first) * self.expected(second) * np.expm1(C))

    def variance_slopes(self, z: Normal, var: Array) -> tuple[Array, Array]:
        variance = self.covariance(z, z, var)
        return 2 * variance, 2 * variance + self.expected(z) ** 2

    def level(self, values: Array, noise: Any) -> Array:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(np.maximum(values, 0)) - noise / 2)


class SquareRoot(Transform):
    """z = √y, and a negative z stands for y = 0. So zeros have a probability of their own."""

    name, power = "sqrt", 0.5

    def forward(self, Y: Array) -> tuple[Array, Array]:
        self._refuse(Y, Y < 0, "zero or positive")
        least = np.min(Y, axis=0, where=Y > 0, initial=np.inf)
        floor = np.where(least < np.inf, _ZERO_STANDS_AT * least, 1.0)
        return np.sqrt(Y), 0.5 / np.sqrt(np.maximum(Y, floor))

    def expected(self, z: Normal) -> Array:
        deviation, _, above, density = _standardised(z)
        return np.asarray((z.mean**2 + z.var) * above + z.mean * deviation * density).clip(0.0)

    def slopes(self, z: Normal) -> tuple[Array, Array]:
        deviation, _, above, density = _standardised(z)
        return 2 * (z.mean * above + deviation * density), above

    def covariance(self, first: Normal, second: Normal, C: Array) -> Array:
        """Mehler's expansion, in powers of the correlation of z."""
        left_deviation, left = _hermite_coefficients(first)
        right_deviation, right = (
            (left_deviation, left) if second is first else _hermite_coefficients(second)
        )
        correlation, total = C / left_deviation / right_deviation, np.zeros(C.shape)
        for k in reversed(range(min(len(left), len(right)) - 2)):
            total += left[k] * right[k]
            total *= correlation
        return total

    def variance_slopes(self, z: Normal, var: Array) -> tuple[Array, Array]:
        deviation, c = _hermite_coefficients(z)
        share = var / deviation**2
        by_mean, by_variance = np.zeros((2, *share.shape))
        for k in range(1, len(c) - 1):
            scaled = c[k - 1] * share ** (k - 1)
            by_mean += 2 * math.sqrt(k + 1) * scaled * share * c[k]
            by_variance += scaled * (math.sqrt((k + 1) * (k + 2)) * share * c[k + 1] + k * c[k - 1])
        return by_mean / deviation, by_variance / deviation**2

    def level(self, values: Array, noise: Any) -> Array:
        levels = np.sqrt(np.maximum(values - noise, 0))
        if np.any(noise):
            with np.errstate(divide="ignore", invalid="ignore"):
                ratios = np.log(np.maximum(values, 0) / noise)
                near = np.sqrt(noise) * np.interp(ratios, *_log_expected_table(), left=-np.inf)
            levels = np.where(levels < _SURELY_POSITIVE * np.sqrt(noise), near, levels)
        return np.where(values < 0, -np.inf, levels)


def _standardised(z: Normal) -> tuple[Array, Array, Array, Array]:
    """The deviation of z, its mean in that unit, and the normal cdf and density there."""
    from scipy.special import ndtr

    deviation = np.sqrt(np.maximum(z.var, SMALLEST))
    ratio = np.clip(z.mean, -40 * deviation, 40 * deviation) / deviation
    return deviation, ratio, ndtr(ratio), np.exp(-(ratio**2) / 2) / math.sqrt(2 * math.pi)


def _hermite_coefficients(z: Normal) -> tuple[Array, list[Array]]:
    """The deviation of z, and the coefficients of max(z, 0)² in the orthonormal Hermite basis.

    They begin with that of degree one, and two more are given than an expansion takes.
    """
    deviation, ratio, above, density = _standardised(z)
    coefficients = [2 * (z.mean * above + deviation * density) * deviation]
    coefficients.append(math.sqrt(2) * above * deviation**2)
    terms = 2 if (np.abs(ratio) > _SURELY_POSITIVE).all() else _HERMITE_TERMS
    hermite, previous = 2 * density * deviation**2, np.zeros(())
    for k in range(3, terms + 3):
        coefficients.append(hermite / math.sqrt(math.factorial(k)))
        hermite, previous = -ratio * hermite - (k - 3) * previous, hermite
    return deviation, coefficients


@cache
def _log_expected_table() -> tuple[Array, Array]:
    """log h under the square root and a noise of one, and the f at which it has those values."""
    levels = np.linspace(-_SURELY_POSITIVE, _SURELY_POSITIVE + 1, 20_001)
    return np.log(SquareRoot().expected(Normal(levels, 1.0))), levels


_BY_NAME = {"log": Logarithm(), "sqrt": SquareRoot()}


def checked_transform(name: Any) -> Transform | None:
    """The transform that a user's ``transform=`` names."""
    if name is not None and not (isinstance(name, str) and name in _BY_NAME):
        raise ValueError(f"transform must be None, 'sqrt' or 'log', not {name!r}")
    return None if name is None else _BY_NAME[name]
