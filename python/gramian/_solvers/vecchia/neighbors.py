"""The distance in which neighbours are sought: scaled Vecchia (Katzfuss, Guinness and Lawrence)."""

from __future__ import annotations

import numpy as np

from ..._isa import core
from ..._kernels import Kernel, Map
from ..._kernels.embedding import embedded, unfolded
from ..._types import Array, Indices

#: Fills the entries of a set for which there are too few points.
ABSENT = -1

_STEPS_PER_OCTAVE = 8
_FARTHEST = 1e30  # times the extent of the data; the tree needs the range of a float32
_SAMPLE_ROWS = 1024  # from which the variances of a sum's terms are judged
_LARGEST = 1e300  # at which rates are cut off, short of overflow


def metric(kernel: Kernel, X: Array) -> tuple[tuple[float, ...], tuple[Map, ...]]:
    """The kernel's input maps, and before them the weights of the points that those embed."""
    plain, maps = unfolded(kernel, X.shape[1])
    maps = tuple(each.rounded() for each in maps)
    return column_weights(plain, embedded(X, maps)), maps


def require_lengths(kernel: Kernel, d: int) -> None:
    """Refuse a kernel without a `metric`. Leaves are asked alone, since a sum needs real points."""
    for leaf in kernel.leaves():
        metric(leaf, np.zeros((1, d)))


def column_weights(kernel: Kernel, X: Array) -> tuple[float, ...]:
    """What to multiply each column by, so that near points are the strongly correlated ones.

    Only the ratios matter. Where the kernel's numbers can move them they are rounded, by 4% at
    most, so that a small change in a length scale seldom changes any neighbour.
    """
    extents, sample = _extents(X), X[:: 1 + len(X) // _SAMPLE_ROWS]
    with np.errstate(over="ignore"):
        rates = np.minimum(kernel.inverse_lengths(sample, extents), _LARGEST)
        scaled_extents = np.minimum(rates * extents, _LARGEST)
    if kernel.is_isotropic() or not scaled_extents.any():
        return tuple((rates / (rates.max() or 1)).tolist())
    weights, shares = rates / scaled_extents.max(), scaled_extents / scaled_extents.max()
    varied = shares > 0
    octaves = np.round(_STEPS_PER_OCTAVE * np.log2(shares[varied])) / _STEPS_PER_OCTAVE
    weights[varied] = np.exp2(octaves) / extents[varied]
    return tuple(weights.tolist())


def _extents(X: Array) -> Array:
    return np.array([column.max() - column.min() for column in X.T])


class SearchCoordinates:
    """Maps points to the weighted coordinates in which neighbours are sought.

    The points X that it is made from get an extent of one, so that their unit never matters.
    """

    def __init__(self, weights: tuple[float, ...], X: Array, maps: tuple[Map, ...] = ()) -> None:
        self.maps, X = maps, embedded(X, maps)
        if len(weights) != X.shape[1]:
            raise ValueError(
                f"Vecchia has {len(weights)} weights, but the points have {X.shape[1]} column(s)"
            )
        given = np.array(weights)
        self._columns = np.flatnonzero(given) if given.any() else np.zeros(1, int)
        self._origin = X[0, self._columns]
        self._weights = given[self._columns] / ((given * _extents(X)).max() or 1)

    def __call__(self, X: Array) -> Array:
        Z = embedded(X, self.maps).take(self._columns, axis=1)
        with np.errstate(over="ignore"):
            Z -= self._origin
            Z *= self._weights
        return np.clip(Z, -_FARTHEST, _FARTHEST, out=Z)


def by_region(Z: Array) -> Indices:
    """The rows in an order in which each run is compact, and so shares its neighbours."""
    return core.NeighborTree(Z, len(Z)).by_leaf()
