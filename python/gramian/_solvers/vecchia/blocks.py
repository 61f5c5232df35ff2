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

_ENTRIES_IN_A_BLOCK = 2**19  # of its sets


def block_rows(neighbors: int) -> int:
    """How many targets with this many neighbours make a block."""
    return 1 + _ENTRIES_IN_A_BLOCK // (neighbors + 1)


def block_spans(targets: int, neighbors: int) -> list[slice]:
    """Blocks of targets with this many neighbours each, if their factors have room."""
    need = 8 * (core.num_threads() + 1) * neighbors**2
    _memory.require(need, f"conditioning on {neighbors} neighbours", "Use fewer neighbors")
    return spans(targets, block_rows(neighbors))


class Sets(NamedTuple):
    """Some targets and their neighbours. Rows past the data's n stand for queries."""

    members: Indices  # (r,): every row that is named
    local: Indices  # (k, neighbours + 1): places in `members` or NOBODY; the target comes last

    @classmethod
    def of(cls, targets: Indices, *neighbors: Indices) -> Sets:
        return cls(*core.renumber(np.column_stack([*neighbors, targets])))


class Block(NamedTuple):
    """Sets, with their members' rows. A query has no noise, and its row of B is zero."""

    X: Array  # (r, d)
    y_var: Array  # (r,)
    B: Array  # (r, c)
    observed: Any  # (r,) truth values, or True for all
    sets: Indices

    @classmethod
    def of(cls, sets: Sets, arrays: tuple[Array, Array, Array], Q: Array | None = None) -> Block:
        """From all the rows of X, the known noise and B, and from any queries."""
        if Q is None:
            X, y_var, B = (array.take(sets.members, axis=0) for array in arrays)
            return cls(X, y_var, B, True, sets.local)
        observed = sets.members < len(arrays[0])
        X, y_var, B = (np.zeros((len(observed), *array.shape[1:])) for array in arrays)
        for own, array in zip((X, y_var, B), arrays, strict=True):
            own[observed] = array.take(sets.members[observed], axis=0)
        X[~observed] = Q.take(sets.members[~observed] - len(arrays[0]), axis=0)
        return cls(X, y_var, B, observed, sets.local)

    def points(self, kernel: Kernel) -> core.Points:
        return kernel.prepared(self.X)

    def inputs(self, kernel: Kernel, noise: float) -> tuple[core.Points, Array, Indices]:
        """The first arguments of the core's functions."""
        return self.points(kernel), self.y_var + noise * self.observed, self.sets


class OnDemand(Sequence[Block]):
    """Blocks that are gathered as they are used: together they would repeat most rows."""

    def __init__(self, gather: Callable[[Any], Block], keys: Sequence[Any]) -> None:
        self._gather, self._keys = gather, keys

    def __len__(self) -> int:
        return len(self._keys)

    def __getitem__(self, i: int) -> Block:  # type: ignore[override]
        return self._gather(self._keys[i])


class Sums(NamedTuple):
    """Some blocks' share of a factor. It counts only if all of them took the same jitter."""

    lowest: float
    highest: float
    logdet: float
    quad_diag: Array
    quad_basis: Array

    def joined(self, other: Sums) -> Sums:
        return Sums(
            min(self.lowest, other.lowest),
            max(self.highest, other.highest),
            self.logdet + other.logdet,
            self.quad_diag + other.quad_diag,
            self.quad_basis + other.quad_basis,
        )


def likelihood(block: Block, kernel: Kernel, noise: float, floor: float, n_basis: int) -> Sums:
    """The block's share of a factor, on the lowest rung from `floor` that holds in it."""
    jitter, logdet, white = core.vecchia_whiten(*block.inputs(kernel, noise), block.B, floor)
    return Sums(jitter, jitter, logdet, *core.inner_products(white, white, n_basis))


def gradient(
    block: Block, kernel: Kernel, noise: float, jitter: float, residuals: ResidualMap, weight: float
) -> Array:
    """The block's share of `Factor.gradient`."""
    R = residuals(block.B)
    return core.vecchia_gradient(*block.inputs(kernel, noise), R, weight, jitter, False)[0]


def gradients(
    block: Block, kernel: Kernel, noise: float, jitter: float, residuals: ResidualMap, weight: float
) -> tuple[Array, Array]:
    """The same, and its share of `Factor.noise_gradient` (r,) for its members."""
    R, present = residuals(block.B), block.sets >= 0
    total, shares = core.vecchia_gradient(*block.inputs(kernel, noise), R, weight, jitter, True)
    return total, np.asarray(np.bincount(block.sets[present], shares[present], len(block.X)), float)


def information(block: Block, kernel: Kernel, noise: float, jitter: float, weights: Array) -> Array:
    """The block's share of `Factor.information`, for the residual B weights."""
    residual = core.product(block.B, weights)
    return core.vecchia_information(*block.inputs(kernel, noise), residual, jitter)


def krige(
    block: Block, kernel: Kernel, noise: float, jitter: float, part: Kernel | None, weights: bool
) -> tuple[Array, Array, Array]:
    """Each target's k*ᵀK⁻¹B and variance from its neighbours alone, and if asked their weights."""
    summand = None if part is None else block.points(part)
    return core.vecchia_krige(*block.inputs(kernel, noise), block.B, jitter, summand, weights)


def slopes(block: Block, kernel: Kernel, noise: float, jitter: float) -> Array:
    """(k, c + 1, d): the derivatives by each target of its k*ᵀK⁻¹B, and lastly of -k*ᵀK⁻¹k*."""
    flat = core.vecchia_input_gradients(*block.inputs(kernel, noise), block.B, jitter)
    return flat.reshape(len(flat), block.B.shape[1] + 1, block.X.shape[1])
