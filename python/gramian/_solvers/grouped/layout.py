"""Which grouping gives the blocks, and what its factor costs in time and memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._types import Array
from ..groupings import Grouping

# Nanoseconds: for each level that is pivoted, each row, each entry that is stored or scattered, and
# each product within a block or within the factor of the crossed features.
_PER_LEVEL, _PER_ROW, _PER_ENTRY, _PER_BLOCK_PRODUCT, _PER_CUBE = 600.0, 40.0, 4.0, 0.06, 0.0042
#: A factor with its gradient holds so many arrays in the pattern of its blocks, and of its crossed
#: features squared.
_BLOCK_ARRAYS, _SQUARE_ARRAYS = 4, 2


class Layout(NamedTuple):
    """The blocks, and the positions of the local and the crossed terms among all."""

    blocks: Grouping
    local: list[int]
    crossed: list[int]
    #: Whether the blocks are dense matrices, rather than the noise plus a few features.
    is_whole: bool
    nanoseconds: float
    numbers: float
    #: Roughly how many features a query has, once its block is eliminated.
    query_width: int


def cheapest_layout(groupings: Sequence[Grouping], ranks: Sequence[int]) -> Layout:
    """For terms with these groupings, which have at most these ranks within a level."""
    grouped = [i for i, grouping in enumerate(groupings) if grouping.columns]
    features = {i: np.minimum(groupings[i].sizes, ranks[i]).astype(float) for i in grouped}
    candidates = {groupings[i].columns: groupings[i] for i in grouped}.values()
    layouts = (_layout(blocks, groupings, features) for blocks in candidates)
    return min(layouts, key=lambda layout: layout.nanoseconds)


def _layout(blocks: Grouping, groupings: Sequence[Grouping], features: dict[int, Array]) -> Layout:
    local = [i for i in features if groupings[i].lies_within(blocks)]
    crossed = [i for i in features if i not in local]
    rows, n = blocks.sizes.astype(float), len(blocks.X)
    local_features = np.zeros(len(blocks))
    for i in local:
        local_features += np.bincount(blocks.of_row[groupings[i].first_row], features[i])
    total = sum(features[i].sum() for i in crossed)
    in_a_row = sum(features[i] @ groupings[i].sizes for i in crossed) / n
    touched = np.minimum(rows * in_a_row, total)

    def entries(width: Array) -> float:
        return float(width @ (rows + touched))

    def block_cost(width: Array) -> float:
        products = width @ (width * (rows + width + touched) + touched * touched)
        return float(_PER_ENTRY * entries(width) + _PER_BLOCK_PRODUCT * products)

    def pivoting_cost(terms: list[int]) -> float:
        squares = sum(np.square(features[i]) @ groupings[i].sizes for i in terms)
        fixed = sum(_PER_LEVEL * len(groupings[i]) + _PER_ROW * n for i in terms)
        return float(fixed + 4 * _PER_BLOCK_PRODUCT * squares)

    evaluation = (_PER_ROW * n + _PER_ENTRY * rows @ rows) * len(local)
    whole = block_cost(rows) + float(evaluation)
    compressed = block_cost(local_features) + pivoting_cost(local)
    width = rows if whole <= compressed else local_features
    scattered = touched @ touched / 2 + n * in_a_row**2 + total**2 / 2
    of_crossed = pivoting_cost(crossed) + _PER_ENTRY * scattered + _PER_CUBE * total**3
    return Layout(
        blocks,
        local,
        crossed,
        whole <= compressed,
        min(whole, compressed) + of_crossed,
        float(_BLOCK_ARRAYS * (entries(width) + n * in_a_row) + _SQUARE_ARRAYS * total**2),
        int(rows @ (width + touched) / n) + 1,
    )
