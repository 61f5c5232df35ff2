"""The data as the search sees them: without their mean, and of size one."""

from __future__ import annotations

import numpy as np

from .._inference.gaussian import Design
from .._inference.means import Mean
from .._inference.observations import Observations
from .._isa import core
from .._parameters import LARGEST, SMALLEST
from .._types import EPS, Array

_FLAT_SPREAD = 1e-8  # given to a target that is its mean, as a share of its size


class Targets:
    """Divides each target by its spread, so that no step of the search depends on its units."""

    def __init__(self, mean: Mean, data: Observations) -> None:
        design = Design(mean, data)
        n, t = data.Y.shape
        R, H = design.problem.B[:, :t], design.problem.B[:, t:]
        trust = data.trust()
        if H.size and trust is None:
            R = R - core.product(H, core.product(H.T, R))  # what rounding left of the trend
        weights = 1.0 if trust is None else trust
        size = np.abs(weights * data.Y).max(axis=0)
        peak = np.abs(weights * R).max(axis=0)
        flat = peak <= 8 * EPS * size
        R = np.where(flat, 0.0, R)
        spread = peak * np.sqrt(np.square(weights * R / np.where(flat, 1, peak)).mean(axis=0))
        fallback = np.where(size > 0, size, 1) * (_FLAT_SPREAD if n > H.shape[1] else 1)
        fallback = np.maximum(fallback, SMALLEST**0.5)
        has_errors = bool(data.y_var.any())
        known = float(np.median(weights * (weights * data.y_var[:, None]))) if has_errors else 0.0
        #: Whether each target has a scale of its own.
        self.separate = t > 1 and not has_errors
        if not self.separate:
            spread = np.full(t, max(spread.max(), known**0.5) or fallback.max())
        spread = np.where(spread > 0, spread, fallback)
        if not spread.max() < LARGEST**0.5 or (spread[~flat] < SMALLEST**0.5).any():
            raise ValueError(
                f"y has a spread of {spread[np.abs(np.log(spread)).argmax()]:.3g}, and float64"
                " cannot hold the square of that as a variance. Rescale y"
            )
        #: The targets that the search looks at. A scale of zero would fit the others perfectly.
        self.searched = ~flat if self.separate and not flat.all() else np.full(t, True)
        #: Whether y is all mean, so that it says nothing about the kernel.
        self.flat = bool(flat.all()) and not has_errors
        logs = 2 * np.log(spread)
        #: The logarithm of the variance that the search takes as one.
        self.unit = float(logs[self.searched].mean())
        #: (t,): the logarithm of each target's own, in that unit.
        self.relative: Array = logs - self.unit
        #: The trend, if there is one.
        self.mean = mean if design.basis else None
        #: How many coefficients it has.
        self.coefficients: int = H.shape[1]
        self.data = data._replace(
            Y=np.ascontiguousarray((R / spread)[:, self.searched]),
            y_var=data.y_var / spread[0] / spread[0],
        )
