"""The linear map from a factor's columns to residuals, as plain data that a cluster can take."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._matrices import product
from .._types import Array


class ResidualMap(NamedTuple):
    """A map M -> M C of any matrix with the columns of B = [Y, H], which takes B to residuals.

    Residual j is a multiple of the j-th of the `targets` plus a combination of the basis H. Any
    further residuals are combinations of the basis alone.
    """

    targets: slice
    #: (p, residuals); without rows if there is no basis.
    by_basis: Array = np.empty((0, 0))
    #: (targets,), or None for ones.
    by_target: Array | None = None

    @classmethod
    def identity(cls, targets: int) -> ResidualMap:
        """The map for targets without a trend, which are their own residuals."""
        return cls(slice(0, targets))

    def __call__(self, M: Array) -> Array:
        """M C, which may be a view of M."""
        Y = M[:, self.targets] if self.by_target is None else M[:, self.targets] * self.by_target
        if not len(self.by_basis):
            return Y
        R = product(M[:, -len(self.by_basis) :], self.by_basis)
        R[:, : Y.shape[1]] += Y
        return R

    def times(self, scale: float) -> ResidualMap:
        """The map whose residuals are this one's, multiplied by `scale`."""
        count = self.targets.stop - self.targets.start
        by_target = np.full(count, scale) if self.by_target is None else scale * self.by_target
        return ResidualMap(self.targets, scale * self.by_basis, by_target)
