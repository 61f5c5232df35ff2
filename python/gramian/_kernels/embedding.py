"""A kernel with input maps, as one without them on points that have more columns.

Whatever goes by columns, such as neighbour searches and random features, then serves it too.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from .._inputs import GAP
from .._types import Array, Indices
from .._value import Record
from .base import Kernel
from .categorical import Categorical
from .clock import on_the_clock
from .leaf import Leaf
from .maps import Map
from .nonstationary import Linear
from .outputs import Outputs
from .seasonal import Seasonal
from .stationary import RBF


def unfolded(kernel: Kernel, d: int) -> tuple[Kernel, tuple[Map, ...]]:
    """The kernel that equals this one on `embedded` points, and the maps that embed them."""
    maps: dict[Map, range] = {}

    def moved(part: Kernel, frame: Sequence[int]) -> Kernel:
        def moved_leaf(leaf: Leaf) -> Kernel:
            columns = [frame[j] for j in leaf.columns(len(frame))]
            if not isinstance(leaf, Map):
                return leaf.on_columns(columns)
            first = d + sum(map(len, maps.values()))
            coordinates = maps.setdefault(leaf.bare(columns), range(first, first + leaf.width))
            return moved(leaf.kernel, coordinates)

        return part.map_leaves(moved_leaf)

    if not any(isinstance(leaf, Map) for leaf in kernel.leaves()):
        return kernel, ()
    return moved(kernel, range(d)), tuple(maps)


def gap_deviations(kernel: Kernel, X: Array) -> tuple[Indices, Array]:
    """The rows with gaps, and the standard deviation of the error that `Warped` adds at each.

    The `unfolded` kernel lacks these errors, which are independent between distinct points.
    """
    rows = np.flatnonzero((X == GAP).any(axis=1))
    if not len(rows):
        return rows, np.empty(0)
    plain, maps = unfolded(kernel, X.shape[1])
    filled = embedded(X[rows], maps)
    with_errors = kernel.compiled(X.shape[1]).diagonal(X[rows])
    return rows, np.sqrt((with_errors - plain.compiled(filled.shape[1]).diagonal(filled)).clip(0))


@dataclass(frozen=True, eq=False)
class LevelMap(Record):
    """Takes the level `codes[i]` in one column to the coordinates `rows[i]`, as a `Map` would.

    A further row, if there is one, serves all new levels.
    """

    column: int
    codes: Array
    rows: Array

    @property
    def width(self) -> int:
        """How many coordinates it makes."""
        return int(self.rows.shape[1])

    def columns(self, d: int) -> Sequence[int]:
        """The one column that it reads."""
        return (self.column,)

    def coordinates(self, X: Array) -> Array:
        """(n, width): the row for the level of each point."""
        is_level = X[:, self.column, None] == self.codes
        positions = np.c_[is_level, np.ones(len(X), bool)].argmax(axis=1)
        has_row = positions < len(self.rows)
        return np.asarray(self.rows.take(positions, axis=0, mode="clip") * has_row[:, None])

    def jacobians(self, X: Array) -> Array:
        """A level has no derivative."""
        return np.zeros((1, self.width, 1))


@dataclass(frozen=True, eq=False)
class ClockMap(Record):
    """Takes the dates in one column to the time on a zone's clock, as a `Map` would."""

    column: int
    zone: str
    width = 1

    def columns(self, d: int) -> Sequence[int]:
        """The one column that it reads."""
        return (self.column,)

    def coordinates(self, X: Array) -> Array:
        """(n, 1): the time on the clock."""
        return on_the_clock(X[:, [self.column]], self.zone)

    def jacobians(self, X: Array) -> Array:
        """Between its changes, a clock keeps pace with time."""
        return np.ones((1, 1, 1))


Embedding: TypeAlias = Map | LevelMap | ClockMap


def for_random_features(kernel: Kernel, d: int) -> tuple[Kernel, tuple[Embedding, ...]]:
    """As `unfolded`, and levels, outputs and the clocks of seasons become new columns too.

    The kernel of a level's columns is `Linear`. But levels of one correlation are all equally far
    apart there, so an `RBF` serves too, and keeps a product from multiplying out to a term for each
    set of levels.
    """
    kernel, input_maps = unfolded(kernel, d)
    maps: list[Embedding] = list(input_maps)

    def on_new_columns(leaf: Leaf) -> Kernel:
        first = d + sum(earlier.width for earlier in maps)
        if isinstance(leaf, Seasonal) and leaf.zone is not None:
            maps.append(ClockMap(leaf.columns(d)[0], leaf.zone))
            return Seasonal(leaf.period, leaf.harmonics, leaf.decay, dims=first)
        if not isinstance(leaf, Categorical | Outputs):
            return leaf.on_columns(leaf.columns(d)) if leaf.dims is None else leaf
        maps.append(LevelMap(leaf.columns(d)[0], *leaf.features()))
        columns = list(range(first, first + maps[-1].width))
        if isinstance(c := leaf.covariance, float) and 0 < c < 1:
            return RBF(math.sqrt((c - 1) / math.log(c)), dims=columns)
        return Linear(dims=columns)

    return kernel.map_leaves(on_new_columns), tuple(maps)


def embedded(X: Array, maps: Sequence[Embedding]) -> Array:
    """The points, followed by the coordinates of each map."""
    for input_map in maps:
        X = np.hstack([X, input_map.coordinates(X)])
    return X


def pulled_back(gradients: Array, Z: Array, maps: Sequence[Embedding]) -> Array:
    """The chain rule: from (c, columns, m) derivatives by m embedded points Z, to (c, d, m)."""
    for input_map in reversed(maps):
        gradients, by_coordinates = (
            gradients[:, : -input_map.width].copy(),
            gradients[:, -input_map.width :],
        )
        columns = list(input_map.columns(gradients.shape[1]))
        gradients[:, columns] += np.einsum("ckm,mkj->cjm", by_coordinates, input_map.jacobians(Z))
    return gradients
