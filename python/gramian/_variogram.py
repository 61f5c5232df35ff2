"""The empirical semivariogram."""

from __future__ import annotations

import math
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


def variogram(
    X: ArrayLike,
    y: ArrayLike,
    bins: int = 15,
    cutoff: float | None = None,
    angle: float | None = None,
    tolerance: float = 22.5,
    radius: float | None = None,
) -> Variogram:
    """Estimate the semivariogram, by Matheron's method of moments.

    The bins are equally wide. Each holds its upper edge, and the first holds zero too. The time
    grows with the pairs that lie within the cutoff along the widest column; the memory, with n.

    Parameters
    ----------
    X : array_like, shape (n, d) or (n,)
        Distances are Euclidean, over all the columns, unless there is a `radius`.
    y : array_like, shape (n,) or (n, t)
    bins : int
    cutoff : float, optional
        The greatest distance; by default a third of the diagonal of the points' bounding box.
    angle : float, optional
        Count only the pairs that lie along this direction, or its opposite. X must have two
        columns, and the angle is in degrees from the first's axis towards the second's, as in
        `Rotated`. On the globe it turns from east towards north, at each pair's midpoint.
    tolerance : float
        The degrees by which a pair's direction may differ from the `angle`, from 0 to 90.
    radius : float, optional
        X is then longitude and latitude, in degrees, on a globe of this radius: 6371 for the Earth
        in kilometres. Distance is the chord, as in `Sphere`.

    Returns
    -------
    Variogram
    """
    data = observe(X, required(y), None, kept=False)
    bins = _inputs.integer(bins, "bins", 1, _MAX_BINS)
    if len(data.X) < 2:
        raise ValueError(f"a variogram needs at least two points, not {len(data.X)}")
    if (angle is not None or radius is not None) and data.X.shape[1] != 2:
        needs = "angle needs the two columns of a map"
        needs = needs if radius is None else "radius needs columns of longitude and latitude"
        raise ValueError(f"a variogram's {needs}, but X has {data.X.shape[1]}")
    direction = None if angle is None else math.radians(_inputs.number(angle, "angle") % 180)
    spread = math.radians(_inputs.number(tolerance, "tolerance", 0, 90))
    points = data.X
    if radius is not None:
        points = core.embed_on_sphere(points, _inputs.number(radius, "radius", SMALLEST, LARGEST))
    thirds = points.max(axis=0) / 3 - points.min(axis=0) / 3
    if cutoff is None:
        if not thirds.any():
            raise ValueError("all the points of X are the same, so they have no distances to bin")
        cutoff = float(np.hypot.reduce(thirds))
    width = _inputs.number(cutoff, "cutoff", bins * SMALLEST, LARGEST) / bins

    widest = int(thirds.argmax())
    order = np.argsort(points[:, widest], kind="stable")
    coordinates = points.T.take(order, axis=1)
    sums = [
        core.variogram_sums(coordinates, widest, target[order], width, bins, direction, spread)
        for target in data.Y.T
    ]
    count, widths, _ = sums[0]
    squares = np.stack([of_target[2] for of_target in sums], axis=1)
    _inputs.representable(squares)
    pairs = np.where(count > 0, count, np.nan)
    gamma = squares / (2 * pairs[:, None])
    return Variogram(widths / pairs * width, gamma[:, 0] if data.flat else gamma, count.astype(int))
