"""A search space as a unit cube: which points are allowed, and what a kernel sees of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from .dimensions import Choices, Dimension

#: The height of a choice's indicator, which puts two choices as far apart as two distant numbers.
_INDICATOR = 0.5
#: Positions that agree to so many decimals are the same point.
_DECIMALS = 10


class Condition(NamedTuple):
    """An input that exists only for some values of another input, its parent."""

    child: int
    parent: int
    #: Sorted positions of the parent, at which the child begins or ceases to exist.
    switches: Array
    exists_at_first: bool


class Space:
    """The product of some dimensions. Among the `conditions`, parents come before children."""

    def __init__(
        self, dimensions: Sequence[Dimension], conditions: Sequence[Condition] = ()
    ) -> None:
        self.dimensions, self._conditions = tuple(dimensions), conditions
        self.sizes = np.array([dimension.size for dimension in dimensions], float)
        self.size = math.prod(self.sizes.tolist())
        self.is_discrete = np.isfinite(self.sizes)
        self._choices = {j: kind for j, kind in enumerate(dimensions) if isinstance(kind, Choices)}
        self.is_choice = np.isin(np.arange(len(dimensions)), list(self._choices))
        #: The inputs whose positions are the first features.
        self.ordered = np.flatnonzero([getattr(kind, "is_ordered", True) for kind in dimensions])
        #: The number of features in each group that shares a length scale.
        self.groups = (1,) * len(self.ordered) + tuple(
            len(kind.choices) for kind in self._choices.values()
        )

    def __len__(self) -> int:
        return len(self.dimensions)

    def features(self, U: Array) -> Array:
        """The ordered inputs, followed by an indicator for each choice."""
        if not self._choices:
            return U
        indicators = [
            _INDICATOR * (kind.indices(U[:, j, None]) == np.arange(kind.size))
            for j, kind in self._choices.items()
        ]
        return np.hstack([U[:, self.ordered], *indicators])

    def exists(self, U: Array) -> Any:
        """Whether each input exists at each point."""
        mask = np.ones(U.shape, bool)
        for child, parent, switches, exists_at_first in self._conditions:
            is_switched = np.searchsorted(switches, U[:, parent]) % 2 == 1
            mask[:, child] = mask[:, parent] & (is_switched != exists_at_first)
        return mask

    def snapped(self, U: Array, exactly: bool = False) -> Array:
        """The nearest allowed points. An input that does not exist is put in the middle.

        With `exactly`, continuous inputs too are rounded as their values will be.
        """
        U = U.copy()
        for j, dimension in enumerate(self.dimensions):
            if exactly or self.is_discrete[j]:
                U[:, j] = dimension.encode(dimension.decode(U[:, j]))
        return np.where(self.exists(U), U, 0.5) if self._conditions else U

    def all_points(self) -> Array:
        """Every point of a discrete space."""
        axes = [dimension.all_positions() for dimension in self.dimensions]
        points = np.empty((1, 0))
        for axis in axes:
            points = np.c_[np.repeat(points, len(axis), axis=0), np.tile(axis, len(points))]
        return self.snapped(points)

    def first_new(self, ranked: Array, taken: Array) -> Array | None:
        """The first of some points that is not among those taken, if any."""
        seen = {row.tobytes() for row in taken.round(_DECIMALS) + 0.0}
        for part in ranked[:1], ranked[1:]:  # the first is nearly always new
            points = self.snapped(part, exactly=True)
            for point, rounded in zip(points, points.round(_DECIMALS) + 0.0, strict=True):
                if rounded.tobytes() not in seen:
                    return np.asarray(point)
        return None


def find_conditions(U: Array) -> list[Condition]:
    """Infer the conditions from points in which NaN marks an input that did not exist.

    An input's parent is the one whose value best tells where the input exists. An input that no
    other explains was added or removed at some time, so it exists if it did at the last point.
    """
    exists, conditions = ~np.isnan(U), []
    counts = exists.sum(axis=0)
    for child in np.argsort(-counts, kind="stable").tolist():
        candidates = []
        for parent in np.flatnonzero(counts > counts[child]).tolist():
            rows = np.flatnonzero(exists[:, parent])
            rows = rows[np.argsort(U[rows, parent], kind="stable")]
            positions, present = U[rows, parent], exists[rows, child]
            changes = np.flatnonzero(present[1:] != present[:-1])
            before, after = positions[changes], positions[changes + 1]
            distinct = len(np.unique(positions))
            # A parent with repeated values may switch at each; a continuous one, at most twice.
            is_plausible = len(changes) <= 2 or 2 * distinct <= len(rows)
            if present.sum() == counts[child] and (before < after).all() and is_plausible:
                condition = Condition(child, parent, (before + after) / 2, bool(present[0]))
                candidates.append((distinct * len(changes), parent, condition))
        if candidates:
            conditions.append(min(candidates)[-1])
        elif len(U) and not exists[-1, child]:
            conditions.append(Condition(child, child, np.empty(0), False))
    return conditions
