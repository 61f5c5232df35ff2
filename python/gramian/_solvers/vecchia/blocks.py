"""Vecchia's blocks, and the functions of one block that run here or on a cluster."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import _memory
from ..._isa import core
from ..._kernels import Kernel
from ..._types import Array, Indices
from ..distributed import spans
from ..residuals import ResidualMap

_ENTRIES_PER_BLOCK = 2**19  # of its sets


def block_rows(neighbors: int) -> int:
    """How many targets with this many neighbours make a block."""
    return 1 + _ENTRIES_PER_BLOCK // (neighbors + 1)


def block_spans(targets: int, neighbors: int) -> list[slice]:
    """Blocks of targets with this many neighbours each, if their factors have room."""
    need = 8 * (core.num_threads() + 1) * neighbors**2
    _memory.require(need, f"conditioning on {neighbors} neighbours", "Use fewer neighbors")
    return spans(targets, block_rows(neighbors))


class NeighborSets(NamedTuple):
    """Some targets and their neighbours. Rows past the data's n stand for queries."""

    members: Indices  # (r,): every row that is named
    local: Indices  # (k, neighbours + 1): positions in `members` or ABSENT; the target comes last

    @classmethod
    def of(cls, targets: Indices, *neighbors: Indices) -> NeighborSets:
        return cls(*core.renumber(np.column_stack([*neighbors, targets])))


class SetBlock(NamedTuple):
    """Some sets, with their members' rows. A query has no noise, and its row of B is zero."""

    X: Array  # (r, d)
    known: Array  # (r,)
    B: Array  # (r, c)
    observed: Any  # (r,) truth values, or True for all
    sets: Indices

    @classmethod
    def of(
        cls, sets: NeighborSets, arrays: tuple[Array, Array, Array], Q: Array | None = None
    ) -> SetBlock:
        """From all the rows of X, the known noise and B, and from any queries."""
        if Q is None:
            X, known, B = (array.take(sets.members, axis=0) for array in arrays)
            return cls(X, known, B, True, sets.local)
        observed = sets.members < len(arrays[0])
        X, known, B = (np.zeros((len(observed), *array.shape[1:])) for array in arrays)
        for own, array in zip((X, known, B), arrays, strict=True):
            own[observed] = array.take(sets.members[observed], axis=0)
        X[~observed] = Q.take(sets.members[~observed] - len(arrays[0]), axis=0)
        return cls(X, known, B, observed, sets.local)

    def points(self, kernel: Kernel) -> core.Points:
        return kernel.prepared(self.X)

    def inputs(self, kernel: Kernel, noise: float) -> tuple[core.Points, Array, Indices]:
        """The first arguments of the core's functions."""
        return self.points(kernel), self.known + noise * self.observed, self.sets


class LazyBlocks(Sequence[SetBlock]):
    """Blocks that are gathered as they are used: together they would repeat most rows."""

    def __init__(self, gather: Callable[[Any], SetBlock], keys: Sequence[Any]) -> None:
        self._gather, self._keys = gather, keys

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, i: int) -> SetBlock:  # type: ignore[override]
        return self._gather(self._keys[i])


class LikelihoodTerms(NamedTuple):
    """Some blocks' share of a factor. It counts only if all of them took the same jitter."""

    lowest_jitter: float
    highest_jitter: float
    logdet: float
    quad_diag: Array
    quad_basis: Array

    def joined(self, other: LikelihoodTerms) -> LikelihoodTerms:
        return LikelihoodTerms(
            min(self.lowest_jitter, other.lowest_jitter),
            max(self.highest_jitter, other.highest_jitter),
            self.logdet + other.logdet,
            self.quad_diag + other.quad_diag,
            self.quad_basis + other.quad_basis,
        )


def likelihood(
    block: SetBlock, kernel: Kernel, noise: float, min_jitter: float, n_basis: int
) -> LikelihoodTerms:
    """The block's share of a factor, on the lowest rung from `min_jitter` that holds in it."""
    jitter, logdet, white = core.vecchia_whiten(*block.inputs(kernel, noise), block.B, min_jitter)
    return LikelihoodTerms(jitter, jitter, logdet, *core.inner_products(white, white, n_basis))


def gradient(
    block: SetBlock,
    kernel: Kernel,
    noise: float,
    jitter: float,
    residuals: ResidualMap,
    weight: float,
    each_noise: bool,
) -> tuple[Array, Array]:
    """The block's share of `Factor.gradient`. That by `each_noise` is for its members."""
    inputs, R = block.inputs(kernel, noise), residuals(block.B)
    total, shares = core.vecchia_gradient(*inputs, R, weight, jitter, each_noise)
    if not each_noise:
        return total[:-1], total[-1:]
    present = block.sets >= 0
    return total[:-1], np.asarray(np.bincount(block.sets[present], shares[present], len(R)), float)


def information(
    block: SetBlock, kernel: Kernel, noise: float, jitter: float, residual: ResidualMap
) -> Array:
    """The block's share of `Factor.information`."""
    return core.vecchia_information(*block.inputs(kernel, noise), residual(block.B), jitter)


def krige(
    block: SetBlock, kernel: Kernel, noise: float, jitter: float, part: Kernel | None, weights: bool
) -> tuple[Array, Array, Array]:
    """Each target's k*ᵀK⁻¹B and variance from its neighbours alone, and if asked their weights."""
    summand = None if part is None else block.points(part)
    return core.vecchia_krige(*block.inputs(kernel, noise), block.B, jitter, summand, weights)


def input_gradients(block: SetBlock, kernel: Kernel, noise: float, jitter: float) -> Array:
    """(k, c + 1, d): the derivatives by each target of its k*ᵀK⁻¹B, and lastly of -k*ᵀK⁻¹k*."""
    flat = core.vecchia_input_gradients(*block.inputs(kernel, noise), block.B, jitter)
    return flat.reshape(len(flat), block.B.shape[1] + 1, block.X.shape[1])
