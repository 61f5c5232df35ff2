"""The conditioning sets of the data: each point's nearest earlier neighbours, batch after batch.

Files hold only the weights and where each batch began, so these choices are part of the format.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ... import _memory
from ..._isa import core
from ..._types import Array, Indices
from .blocks import NeighborSets, block_rows, block_spans
from .neighbors import ABSENT, SearchCoordinates

#: A prediction is made only once, so a query gets this many times the neighbours of the data.
NEIGHBORS_OF_A_QUERY = 2
_NUMBERS_PER_POINT = 8  # in the tree and the order, beside its set


class Conditioning(NamedTuple):
    """The sets of all rows. Each batch is in max-min order, after the earlier ones."""

    neighbors: int
    weights: tuple[float, ...]
    coordinates: SearchCoordinates
    #: Zero, and the row at which each batch ends.
    ends: tuple[int, ...] = (0,)
    #: The blocks of the first batch, and those that all later batches fill in turn.
    first: tuple[NeighborSets, ...] = ()
    later: tuple[NeighborSets, ...] = ()
    #: Over all the points.
    tree: Any = None
    #: The place of each point of the first batch in its max-min order.
    first_places: Any = None

    @property
    def sets(self) -> tuple[NeighborSets, ...]:
        """Every block."""
        return self.first + self.later

    def extended(self, X: Array, ends: Sequence[int]) -> Conditioning:
        """With batches of X up to each of these rising rows. Earlier rows keep their neighbours."""
        start, count = self.ends[-1], min(self.neighbors, len(X) - 1)
        purpose = f"a model of {len(X)} points with {count} neighbours"
        numbers = (len(X) - start) * (count + _NUMBERS_PER_POINT)
        _memory.require(numbers, purpose, "Use fewer neighbors")
        Z, first, later, tree = self.coordinates(X), self.first, self.later, self.tree
        first_places = self.first_places
        for tree, rows in _batches(Z, start, ends):
            count, places = min(self.neighbors, int(rows.max())), tree.places()
            first_places = places if first_places is None else first_places
            for targets in (rows[span] for span in block_spans(len(rows), count)):
                near = tree.nearest(Z.take(targets, axis=0), count, places[targets])
                if start == 0 and targets[0] < ends[0]:
                    first += (NeighborSets.of(targets, near),)
                else:
                    later = _appended(later, targets, near, block_rows(self.neighbors))
        return self._replace(
            ends=(*self.ends, *ends), first=first, later=later, tree=tree, first_places=first_places
        )

    def coarsest(self, count: int) -> Indices:
        """The first rows in the order, which cover the first batch evenly."""
        rows = np.flatnonzero(self.first_places < count)
        return rows[np.argsort(self.first_places[rows])]


def _batches(Z: Array, start: int, ends: Sequence[int]) -> Iterator[tuple[Any, Indices]]:
    """For each batch, a tree over the points up to its end, and its rows in a compact order.

    Batches of one point need no ordering, so a run of them shares a tree if its searches are exact.
    """
    for run in _runs(start, ends):
        tree = core.NeighborTree(Z[: run[-1]], run[-2] if len(run) > 1 else start)
        if len(run) == 1:
            rows = tree.by_leaf()
            yield tree, rows[rows >= start]
        elif tree.may_stop_early():
            yield from chain.from_iterable(_batches(Z, end - 1, [end]) for end in run)
        else:
            yield tree, np.arange(start, run[-1])
        start = run[-1]


def _runs(start: int, ends: Sequence[int]) -> list[list[int]]:
    """The ends, with those of consecutive one-point batches together. The first batch is alone."""
    runs: list[list[int]] = []
    was_single = False
    for end in ends:
        is_single = start > 0 and end == start + 1
        if is_single and was_single:
            runs[-1].append(end)
        else:
            runs.append([end])
        start, was_single = end, is_single
    return runs


def _appended(
    blocks: tuple[NeighborSets, ...], targets: Indices, near: Indices, rows: int
) -> tuple[NeighborSets, ...]:
    """The blocks with more sets, the last filled up to this many before another is begun."""
    if blocks and len(blocks[-1].local) < rows:
        blocks, (members, local) = blocks[:-1], blocks[-1]
        earlier = np.full((len(local), near.shape[1]), ABSENT)
        earlier[:, : local.shape[1] - 1] = np.append(members, ABSENT)[local[:, :-1]]
        targets, near = np.append(members[local[:, -1]], targets), np.vstack([earlier, near])
    starts = range(0, len(targets), rows)
    return blocks + tuple(
        NeighborSets.of(targets[i : i + rows], near[i : i + rows]) for i in starts
    )
