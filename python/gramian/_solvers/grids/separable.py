"""Draws axis by axis, for a kernel that is a product of one factor for each column.

Its covariance on a grid is the Kronecker product K₁ ⊗ K₂ ⊗ …, so with Kⱼ = RⱼᵀRⱼ a draw is an
array of normal numbers times Rⱼ along each axis j. The lines need not be evenly spaced. Each Rⱼ
also covers the coordinates of the other points, which may therefore lie anywhere.
"""

from __future__ import annotations

import math
import operator
from functools import reduce

import numpy as np

from ... import _memory
from ..._isa import core
from ..._kernels import Kernel
from ..._kernels.level_terms import level_terms
from ..._types import Array
from ..draws import low_rank_root
from .axes import exact_axis, flat_index
from .request import PER_FLOP, PER_NORMAL, PER_PIVOTING_FLOP, Field, Request


def separable_field(kernel: Kernel, request: Request, budget: float) -> Field | None:
    """None unless the kernel separates, and the draws take fewer nanoseconds than the budget."""
    X, Q, axes, count = request
    (n, d), m = X.shape, len(Q)
    if (factors := kernel.column_factors(d)) is None:
        return None
    columns = sorted({column for column, _ in factors if column is not None}) or [0]
    roots, axes = [], axes.copy()
    for column in columns:
        parts = [k for j, k in factors if (columns[0] if j is None else j) == column]
        own = reduce(operator.mul, parts)
        if own.has_levels:  # which are names: no rounding may move one, and none lies between two
            axes[column] = exact_axis(Q[:, column])
            if len(axes[column].lines) ** 2 > m and level_terms(own, d):
                return None  # many small groups are drawn one by one
        points = np.zeros((len(axes[column].lines) + n, d))
        points[:, column] = np.append(axes[column].lines, X[:, column])
        root = low_rank_root(own, [points], budget / PER_PIVOTING_FLOP / d)
        if root is None:
            return None
        roots.append(root)
    ranks, sizes = [len(root) for root in roots], [len(axes[j].lines) for j in columns]
    # The size of the array of one draw, before each product and after the last.
    stages = [math.prod(sizes[:j] + ranks[j:]) for j in range(len(columns) + 1)]
    flops = 2 * (n * stages[0] + sum(map(operator.mul, ranks, stages[1:])))
    if count * (PER_FLOP * flops + PER_NORMAL * stages[0]) > budget:
        return None
    numbers = 2 * max(stages) + n * math.prod(ranks[1:]) + 2 * m
    nodes = flat_index([axes[j].line_of for j in columns], sizes)

    def draw(rng: np.random.Generator, size: int) -> Array:
        _memory.require(numbers * size, "a draw on this grid", "Draw at fewer points")
        if 0 in ranks:
            return np.zeros((n + m, size))
        field = rng.standard_normal((stages[0], size))
        result = np.empty((size, n + m))
        if n:
            result[:, :n] = _at_points(field, [root[:, -n:] for root in roots]).T
        for root, lines in zip(roots, sizes, strict=True):  # the first axis becomes the last
            field = core.product(field.reshape(len(root), -1).T, root[:, :lines])
        result[:, n:] = field.reshape(size, -1).take(nodes, axis=1)
        return result.T

    return Field(draw, numbers)


def _at_points(normals: Array, roots: list[Array]) -> Array:
    """(n, count): the normals times the Kronecker product of each point's columns of the roots."""
    first, *others = roots
    values = core.product(first.T, normals.reshape(len(first), -1))
    for root in others:
        values = np.einsum("ri,irk->ik", root, values.reshape(len(values), len(root), -1))
    return values
