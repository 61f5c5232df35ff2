"""The Pareto front of some outcomes, and the region that would improve on it."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._types import Array

#: With many aims or a long front, only so many of the largest boxes are kept.
_MOST_BOXES = 256


def front(Y: Array) -> Any:
    """The rows that no other is at least as low as in every column, once each, in sorted order."""
    remaining, kept = np.lexsort(Y.T[::-1]), []
    while len(remaining):
        kept.append(remaining[0])
        remaining = remaining[(Y[remaining] < Y[remaining[0]]).any(axis=1)]
    return np.array(kept, np.intp)


def undominated_boxes(points: Array, reference: Array) -> tuple[Array, Array]:
    """Disjoint boxes that cover what is below the reference and is not dominated by any point.

    Returns their lower and upper corners, a row each. A lower corner may hold minus infinity.
    """
    lower, upper = np.full((1, len(reference)), -np.inf), reference[None].copy()
    floor = points.min(axis=0) - (reference - points.min(axis=0)) / 2
    for point in points[front(points)]:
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
            largest = np.argsort(-(upper - np.maximum(lower, floor)).prod(axis=1))[:_MOST_BOXES]
            lower, upper = lower[largest], upper[largest]
    return lower, upper
