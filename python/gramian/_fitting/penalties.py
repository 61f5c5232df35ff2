"""Log prior densities of the search's arguments, with their slopes and curvatures."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .._parameters import Param
from .._types import Array
from .space import Space

#: Gives a log density, its gradient, and the positive part of minus its second derivatives.
Penalty: TypeAlias = Callable[[Array], tuple[float, Array, Array]]

_STEP = 1e-4


def users_priors(space: Space) -> Penalty | None:
    """The sum of the distributions that the user gave, if there are any."""
    groups: dict[int, list[int]] = {}
    for i, entry in enumerate(space.entries):
        if isinstance(entry, Param) and entry.prior:
            groups.setdefault(id(entry.prior), []).append(i)
    parts = [_by_differences(space, group) for group in groups.values()]

    def penalty(x: Array) -> tuple[float, Array, Array]:
        values, slopes, bends = zip(*(part(x) for part in parts), strict=True)
        return sum(values), np.sum(slopes, axis=0), np.sum(bends, axis=0)

    return penalty if parts else None


def _by_differences(space: Space, group: list[int]) -> Penalty:
    prior = getattr(space.entries[group[0]], "prior")  # noqa: B009
    low, high = space.natural(space.low)[group], space.natural(space.high)[group]
    step = np.minimum(_STEP, (high - low) / 2)

    def penalty(x: Array) -> tuple[float, Array, Array]:
        logs = space.natural(x)[group]
        middle = np.clip(logs, low + step, high - step)
        stencil = np.array([logs, middle - step, middle, middle + step])
        here, before, between, after = prior.logpdf(np.exp(stencil)) + stencil
        slope, curvature = np.zeros((2, len(x)))
        slope[group] = (after - before) / (2 * step)
        curvature[group] = np.maximum(2 * between - before - after, 0) / step**2
        return float(here.sum()) if np.isfinite(slope).all() else -np.inf, slope, curvature

    return penalty
