"""Rows grouped by the levels of some columns, and prior draws that are made level by level."""

from __future__ import annotations

import operator
from functools import reduce

import numpy as np

from .._isa import core
from .._kernels import Kernel
from .._kernels.level_terms import level_terms
from .._matrices import affordable_rank
from .._types import Array, Indices
from .draws import PriorSampler, own_seed, pivoting_budget, rank_within
from .pivots import RESIDUAL_TOLERANCE

_NUMBERS_AT_ONCE = 2**23  # in one batch of draws


class Grouping:
    """The levels of some columns of X, numbered as they first appear. No columns give one level."""

    def __init__(self, X: Array, columns: tuple[int, ...]) -> None:
        self.X, self.columns = X, columns
        self.of_row, self.first_row = core.number_sites(X.take(columns, axis=1))
        self.sizes = np.bincount(self.of_row)
        self.compiled = core.Levels(self.of_row)

    def __len__(self) -> int:
        return len(self.first_row)

    def lies_within(self, other: Grouping) -> bool:
        """Whether each of its levels is part of a single level of the other."""
        if set(other.columns) <= set(self.columns):
            return True
        return len(self) >= len(other) and np.array_equal(
            other.of_row[self.first_row][self.of_row], other.of_row
        )

    def levels_of(self, Q: Array) -> Indices:
        """The level of each query. Those that X lacks are numbered after its own."""
        points = np.concatenate([self.X[self.first_row], Q]).take(self.columns, axis=1)
        return core.number_sites(points)[0][len(self) :]

    def gram(self, kernel: Kernel, max_rank: int, extra: Array | None = None) -> core.LevelGram:
        """A kernel within each level, by pivots that also explain the `extra` points.

        A `max_rank` of zero keeps each level's matrix whole.
        """
        X = self.X
        Q, levels = (X[:0], self.of_row[:0]) if extra is None else (extra, self.levels_of(extra))
        compiled = kernel.compiled(X.shape[1])
        return core.LevelGram(compiled, X, self.compiled, Q, levels, max_rank, RESIDUAL_TOLERANCE)


def level_sampler(
    kernel: Kernel, X: Array, Q: Array, count: int, rng: np.random.Generator, bandwidth: float
) -> PriorSampler | None:
    """By a root for each level of each term, if that is cheaper than forming the covariance.

    The arguments are those of `low_rank_sampler`.
    """
    if kernel.python_calls or not (terms := level_terms(kernel, Q.shape[1])):
        return None
    stream, total = np.random.default_rng(own_seed(rng)), len(X) + len(Q)
    flops = pivoting_budget(len(X), len(Q), count, bandwidth)
    if not flops or not (most := affordable_rank(total, rank_within(flops, total))):
        return None
    points, roots = np.concatenate([X, Q]), []
    for term in terms:
        roots.append(Grouping(points, term.columns).gram(term.kernel, most))
        if not roots[-1].finished:
            return None

    def draw(size: int) -> Array:
        fields = (root.expand(stream.standard_normal((root.features, size))) for root in roots)
        return reduce(operator.iadd, fields)

    return PriorSampler(draw, stream, max(1, _NUMBERS_AT_ONCE // total))
