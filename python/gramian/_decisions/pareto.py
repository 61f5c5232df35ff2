"""The Pareto front of some outcomes, and for standardised ones the region that improves on it."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._types import Array

#: With many aims or a long front, only so many of the largest boxes are kept.
_MOST_BOXES = 256
#: Hypervolume counts beyond the front by this share of its extent, or of the least extent.
_MARGIN, _LEAST_EXTENT = 0.3, 0.1
_ON_FLOOR = 0.02


def front(Y: Array) -> Any:
    """The rows that no other is at least as low as in every column, once each, in sorted order."""
    remaining, kept = np.lexsort(Y.T[::-1]), []
    while len(remaining):
        kept.append(remaining[0])
        remaining = remaining[(Y[remaining] < Y[remaining[0]]).any(axis=1)]
    return np.array(kept, np.intp)


def snapped_to_floors(points: Array, floors: Array) -> Array:
    """The points, with each value that is on its floor, but for a model's error, put on it."""
    return np.where(points < floors + _ON_FLOOR, floors, points)


def undominated_boxes(points: Array, floors: Array) -> tuple[Array, Array]:
    """Disjoint boxes that cover what no point dominates, from the floors to beyond the front.

    Returns their lower and upper corners, a row each. A floor may be minus infinity.
    """
    points = points[front(points)]
    reference = points.max(axis=0) + _MARGIN * np.maximum(np.ptp(points, axis=0), _LEAST_EXTENT)
    lower, upper = floors[None].copy(), reference[None].copy()
    plausible = points.min(axis=0) - (reference - points.min(axis=0)) / 2
    for point in points:
        is_cut = (point < upper).all(axis=1)
        lowers, uppers = [lower[~is_cut]], [upper[~is_cut]]
        lower, upper = lower[is_cut], upper[is_cut]
        for aim, level in enumerate(point):
            is_below = lower[:, aim] < level
            lowers.append(lower[is_below])
            uppers.append(upper[is_below])
            uppers[-1][:, aim] = level
            lower[is_below, aim] = level
        lower, upper = np.concatenate(lowers), np.concatenate(uppers)
        if len(lower) > _MOST_BOXES:
            largest = np.argsort(-(upper - np.maximum(lower, plausible)).prod(axis=1))[:_MOST_BOXES]
            lower, upper = lower[largest], upper[largest]
    return lower, upper
