"""The empirical semivariogram."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _inputs
from ._inference.observations import observe, required
from ._isa import core
from ._parameters import LARGEST, SMALLEST
from ._types import Array, ArrayLike
from ._value import Record

_MAX_BINS = 100_000


@dataclass(frozen=True, eq=False)
class Variogram(Record):
    """How much the values at two points differ, by the distance between them.

    In a bin that holds no pair, `distance` and `gamma` are NaN.

    Attributes
    ----------
    distance : ndarray, shape (bins,)
        The mean distance of each bin's pairs.
    gamma : ndarray, shape (bins,), or (bins, t) for t targets
        Half the mean of their squared differences.
    count : ndarray of int, shape (bins,)
        The number of pairs.
    """

    distance: Array
    gamma: Array
    count: Any


def variogram(X: ArrayLike, y: ArrayLike, bins: int = 15, cutoff: float | None = None) -> Variogram:
    """Estimate the semivariogram, by Matheron's method of moments.

    The bins are equally wide. Each holds its upper edge, and the first holds zero too. The time
    grows with the pairs that lie within the cutoff along the widest column; the memory, with n.

    Parameters
    ----------
    X : array_like, shape (n, d) or (n,)
        Distances are Euclidean, over all the columns.
    y : array_like, shape (n,) or (n, t)
    bins : int
    cutoff : float, optional
        The greatest distance; by default a third of the diagonal of the points' bounding box.

    Returns
    -------
    Variogram
    """
    data = observe(X, required(y), None, kept=False)
    bins = _inputs.integer(bins, "bins", 1, _MAX_BINS)
    if len(data.X) < 2:
        raise ValueError(f"a variogram needs at least two points, not {len(data.X)}")
    thirds = data.X.max(axis=0) / 3 - data.X.min(axis=0) / 3
    if cutoff is None:
        if not thirds.any():
            raise ValueError("all the points of X are the same, so they have no distances to bin")
        cutoff = float(np.hypot.reduce(thirds))
    width = _inputs.number(cutoff, "cutoff", bins * SMALLEST, LARGEST) / bins

    widest_first = np.argsort(-thirds, kind="stable")
    order = np.argsort(data.X[:, widest_first[0]], kind="stable")
    coordinates = data.X.T[np.ix_(widest_first, order)]
    sums = [core.variogram_sums(coordinates, column[order], width, bins) for column in data.Y.T]
    count, widths, _ = sums[0]
    squares = np.stack([each[2] for each in sums], axis=1)
    _inputs.representable(squares)
    pairs = np.where(count > 0, count, np.nan)
    gamma = squares / (2 * pairs[:, None])
    return Variogram(widths / pairs * width, gamma[:, 0] if data.flat else gamma, count.astype(int))
