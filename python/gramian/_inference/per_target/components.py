"""The passage from many targets to a few components, by least squares."""

from __future__ import annotations

import math

import numpy as np

from ..._matrices import product
from ..._types import Array
from ..observations import Observations


class Components:
    """y = centre + z @ loadings + errors of the `leftover` variances, for components z.

    The least squares take each target in the unit of its deviation when z is standard normal.
    """

    def __init__(self, loadings: Array, centre: Array, leftover: Array) -> None:
        self.loadings, self.centre, self.leftover = loadings, centre, leftover
        units = np.hypot.reduce(np.abs([*loadings, np.sqrt(leftover)]), axis=0)
        self._units = np.where(units > 0, units, 1.0)
        left, singular, right = np.linalg.svd(loadings / self._units, full_matrices=False)
        if np.linalg.matrix_rank(np.diag(singular)) < len(loadings):
            raise ValueError("the rows of the loadings must be linearly independent")
        #: (t, parts): z = (y - centre) @ projection.
        self.projection: Array = (right.T / singular) @ left.T / self._units[:, None]
        self._log_volume = float(np.log(singular).sum() + np.log(self._units).sum())
        # In those units, the density of what z leaves is isotropic in the remaining directions.
        self._directions = int(np.count_nonzero(units)) - len(loadings)
        self._variance = np.square(np.sqrt(leftover) / self._units).sum() / max(self._directions, 1)

    def observed(self, data: Observations) -> Observations:
        """The data as values of the components."""
        if data.y_var.any():
            raise ValueError(
                "a model of the targets' components takes no y_var, since it would correlate their"
                " errors. Give y_var to gm.fit, which then models each target"
            )
        Z = product(data.Y - self.centre, self.projection)
        return data._replace(Y=Z, y_var=np.zeros(len(Z)), target_names=None)

    def _residuals(self, Y: Array) -> Array:
        """What the components leave of these values, in the targets' units."""
        centred = Y - self.centre
        return (centred - product(product(centred, self.projection), self.loadings)) / self._units

    def log_density(self, Y: Array) -> float:
        """What the log density of these values has beyond that of their components."""
        total = -len(Y) * self._log_volume
        if self._variance and self._directions:
            total -= len(Y) * self._directions * math.log(2 * math.pi * self._variance) / 2
            total -= np.square(self._residuals(Y)).sum() / self._variance / 2
        return total

    def precision_weighted(self, Y: Array) -> Array | float:
        """Minus the derivative of `log_density` by the values."""
        has_density = self._variance and self._directions
        return self._residuals(Y) / self._variance / self._units if has_density else 0.0
