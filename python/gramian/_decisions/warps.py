"""Increasing maps of an output, under one of which it may look more like a Gaussian process.

Each family is in order of strength, so that a search can step from a warp to its neighbours.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from .._types import Array, Indices

#: Takes the data and some values. Gives the warped values, and the logarithm of the slope at each.
Warp: TypeAlias = Callable[[Array, Array], tuple[Array, Array]]


def unchanged(y: Array, values: Array) -> tuple[Array, Array]:
    """The identity."""
    return values, np.zeros(len(values))


def _log_above_least(offset: float, y: Array, values: Array) -> tuple[Array, Array]:
    """For a bowl with steep walls. The offset is a share of the median height above the least."""
    least = y.min()
    typical = np.partition(y, len(y) // 2)[len(y) // 2] - least or y[y > least].min() - least
    logs = np.log(np.maximum(values - least, 0) + offset * typical)
    return logs, -logs


def _log_below_greatest(offset: float, y: Array, values: Array) -> tuple[Array, Array]:
    """For wells in a plain. The offset is a share of the range."""
    greatest = y.max()
    logs = np.log(np.maximum(greatest - values, 0) + offset * (greatest - y.min()))
    return -logs, -logs


def _asinh(width: float, y: Array, values: Array) -> tuple[Array, Array]:
    """Keeps the detail near zero, within a share of the median magnitude."""
    magnitudes = np.abs(y[y != 0])
    scale = width * np.partition(magnitudes, len(magnitudes) // 2)[len(magnitudes) // 2]
    return np.arcsinh(values / scale), -np.log(np.hypot(values, scale))


FOR_AIMS: tuple[Warp, ...] = (
    *(partial(_log_below_greatest, offset) for offset in (0.1, 1.0)),
    unchanged,
    *(partial(_log_above_least, offset) for offset in (1.0, 0.1, 0.01)),
)
FOR_CONSTRAINTS: tuple[Warp, ...] = (
    unchanged,
    *(partial(_asinh, width) for width in (1.0, 0.1, 0.01)),
)
NONE: tuple[Warp, ...] = (unchanged,)


class Warped(NamedTuple):
    """An output that varies, after a warp and standardisation."""

    warp: Warp
    y: Array
    centre: float
    scale: float
    z: Array
    log_slopes: Array

    @classmethod
    def of(cls, warp: Warp, y: Array) -> Warped:
        """Apply a warp to data."""
        warped, log_slopes = warp(y, y)
        centre = float(warped.sum()) / len(y)
        scale = float(np.abs(warped - centre).max())
        z = (warped - centre) / scale
        deviation = math.sqrt(z @ z / len(y))
        scale *= deviation
        return cls(warp, y, centre, scale, z / deviation, log_slopes - math.log(scale))

    def __call__(self, values: Array) -> Array:
        """Other values of the output, on the scale of `z`."""
        return (self.warp(self.y, values)[0] - self.centre) / self.scale

    def log_jacobian(self, rows: slice | Indices) -> float:
        """What makes the restricted likelihoods of some rows comparable between warps.

        That likelihood has one degree of freedom fewer than rows. The steepest row is the one left
        out, since its slope grows without bound as a logarithm's offset falls.
        """
        log_slopes = self.log_slopes[rows]
        return float(log_slopes.sum() - log_slopes.max())
