"""A kernel with input maps, as one without them on points that have more columns.

Whatever goes by columns, such as neighbour searches and random features, then serves it too.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._types import Array
from .base import Kernel
from .leaf import Leaf
from .maps import Map


def unfolded(kernel: Kernel, d: int) -> tuple[Kernel, tuple[Map, ...]]:
    """The kernel that equals this one on `embedded` points, and the maps that embed them."""
    maps: dict[Map, range] = {}

    def moved(part: Kernel, frame: Sequence[int]) -> Kernel:
        def each(leaf: Leaf) -> Kernel:
            columns = [frame[j] for j in leaf.columns(len(frame))]
            if not isinstance(leaf, Map):
                return leaf.on_columns(columns)
            first = d + sum(map(len, maps.values()))
            own = maps.setdefault(leaf.bare(columns), range(first, first + leaf.width))
            return moved(leaf.kernel, own)

        return part.map_leaves(each)

    if not any(isinstance(leaf, Map) for leaf in kernel.leaves()):
        return kernel, ()
    return moved(kernel, range(d)), tuple(maps)


def embedded(X: Array, maps: Sequence[Map]) -> Array:
    """The points, followed by the coordinates of each map."""
    for each in maps:
        X = np.hstack([X, each.coordinates(X)])
    return X


def pulled_back(gradients: Array, Z: Array, maps: Sequence[Map]) -> Array:
    """The chain rule: from (c, columns, m) derivatives by m embedded points Z, to (c, d, m)."""
    for each in reversed(maps):
        gradients, own = gradients[:, : -each.width].copy(), gradients[:, -each.width :]
        columns = list(each.columns(gradients.shape[1]))
        gradients[:, columns] += np.einsum("ckm,mkj->cjm", own, each.jacobians(Z))
    return gradients
