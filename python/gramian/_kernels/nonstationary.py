"""The linear kernel, whose variance differs from point to point."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._types import Array
from .base import Polynomial
from .data_scales import DataScales
from .leaf import Dims, Leaf


class Linear(Leaf):
    """k = x · y, whose samples are planes through the origin.

    Parameters
    ----------
    dims : int, str or a sequence of them, optional
        The columns to act on; by default all.
    """

    formula = "linear"
    smoothness = math.inf
    is_smooth_off_zero = has_spectrum = True

    def __init__(self, *, dims: Dims = None) -> None:
        super().__init__(dims)

    def log_variance(self, scales: DataScales, centred: bool) -> float:
        return scales.squared_norm(list(self.columns(len(scales.vary))), centred)

    def inverse_lengths(self, sample: Array, extents: Array) -> Array:
        return self._on_own_columns(len(extents), 1.0) / np.where(extents > 0, extents, np.inf)

    def expansion(self, d: int, stationary: dict[Any, int]) -> Polynomial:
        return {(column,): 1.0 for column in self.columns(d)}
