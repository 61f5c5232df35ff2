"""The map from columns to residuals as plain data, which can be sent to a cluster's workers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._isa import core
from .._types import Array
from .factor import Factor, ToResiduals


class ResidualMap(NamedTuple):
    """The `ToResiduals` of a gradient, in time and memory linear in the number of targets.

    Residual j is a multiple of target j plus a combination of the basis. Any further columns are
    combinations of the basis alone.
    """

    by_target: Array  # (t,)
    by_basis: Array  # (n_basis, t or more)

    @classmethod
    def of(cls, to_residuals: ToResiduals, factor: Factor, scale: float = 1.0) -> ResidualMap:
        """Read off from its values at a few rows, and multiplied by `scale`."""
        c, p = factor.B.shape[1], factor.n_basis
        probes = np.eye(1 + p, c, c - p - 1)
        probes[0, : c - p] = 1
        found = scale * to_residuals(probes)
        return cls(found[0, : c - p], found[1:])

    def __call__(self, M: Array) -> Array:
        t = len(self.by_target)
        if not len(self.by_basis):
            return M * self.by_target
        R = core.product(M[:, t:], self.by_basis)
        R[:, :t] += M[:, :t] * self.by_target
        return R


def residual_weights(to_residual: ToResiduals, factor: Factor) -> Array:
    """(c, 1): the weight of each column of B in the one residual of `Factor.information`."""
    c, p = factor.B.shape[1], factor.n_basis
    probes = np.eye(2 + p, c, c - p - 2)
    probes[0, : c - p], probes[1, : c - p] = 1, np.arange(c - p)
    found, weights = to_residual(probes), np.zeros((c, 1))
    weights[round(found[1, 0] / found[0, 0])], weights[c - p :] = found[0], found[2:]
    return weights
