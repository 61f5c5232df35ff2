"""A mean function with parameters, as a search sees it: in the units of the standardised y."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .._inference.means import known_mean
from .._kernels.ranges import DECADE, Range
from .._parameters import Hyperparameter
from .._types import Array

#: How far a parameter may move from its start: a real one in its unit, and a logarithm.
_REAL_REACH, _LOG_REACH = 1e6, 12 * DECADE


@dataclass(frozen=True, eq=False)
class ScaledMean:
    """The user's `mean`, with each target's divided by its unit."""

    mean: Any
    units: Array

    def __call__(self, X: Array) -> Array:
        return np.asarray(known_mean(self.mean, X, len(self.units)) / self.units)

    def jacobian(self, X: Array) -> Array:
        """(n, t, hyperparameters)."""
        return np.asarray(self.mean.jacobian(X) / self.units[:, None])

    def hyperparameters(self) -> list[Hyperparameter]:
        """Those of the user's mean, whose values no unit changes."""
        return list(self.mean.hyperparameters())

    def labels(self) -> list[str]:
        """The name of each of the `hyperparameters`."""
        return list(self.mean.labels())

    def with_values(self, values: Array) -> ScaledMean:
        """The same mean with other values."""
        return replace(self, mean=self.mean.with_values(values))


def mean_ranges(mean: Any, X: Array) -> list[Range]:
    """Where to search a mean's parameters, which start from the user's values.

    The unit of a real one is the change that moves the mean by one somewhere among the points.
    """
    slopes, ranges = np.abs(mean.jacobian(X)).max(axis=(0, 1)), []
    for parameter, slope in zip(mean.hyperparameters(), slopes.tolist(), strict=True):
        if parameter.is_real:
            x = parameter.value
            unit = 1 / slope if 0 < slope < math.inf else max(abs(x), 1.0)
            ranges.append(Range(x - _REAL_REACH * unit, x + _REAL_REACH * unit, x, x, unit=unit))
        else:
            x = math.log(parameter.value or 1.0)
            ranges.append(Range(x - _LOG_REACH, x + _LOG_REACH, x, x))
    return ranges
