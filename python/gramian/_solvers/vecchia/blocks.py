"""Vecchia's blocks, and the functions of one block that run here or on a cluster.

| Symbol | Meaning |
|---|---|
| V, u | The long range is V u, as in `long_range`. Without inducing points, V is None. |
| U | Sparse, with a row for each set. UᵀU is the inverse covariance of the remainder and noise. |
| W | U V |
| A | I + WᵀW, the posterior precision of u |
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ... import _memory
from ..._isa import core
from ..._kernels import Kernel
from ..._matrices import product
from ..._types import Array, Indices
from ..distributed import add, spans
from ..residuals import ResidualMap
from .long_range import LongRange
from .neighbors import ABSENT

_ENTRIES_PER_BLOCK = 2**19  # of its sets
_NUMBERS_AT_ONCE = 2**23  # in any further array for a block of queries


def block_rows(neighbors: int) -> int:
    """How many targets with this many neighbours make a block."""
    return 1 + _ENTRIES_PER_BLOCK // (neighbors + 1)


def block_spans(targets: int, neighbors: int, numbers: int = 1) -> list[slice]:
    """Blocks of targets with this many neighbours, and further `numbers`, if there is room."""
    need = 8 * (core.num_threads() + 1) * neighbors**2
    _memory.require(need, f"conditioning on {neighbors} neighbours", "Use fewer neighbors")
    return spans(targets, min(block_rows(neighbors), 1 + _NUMBERS_AT_ONCE // numbers))


class NeighborSets(NamedTuple):
    """Some targets and their neighbours. Rows past the data's n stand for queries."""

    members: Indices  # (r,): every row that is named
    local: Indices  # (k, neighbours + 1): positions in `members` or ABSENT; the target comes last

    @classmethod
    def of(cls, targets: Indices, *neighbors: Indices) -> NeighborSets:
        return cls(*core.renumber(np.column_stack([*neighbors, targets])))

    def in_rows(self) -> Indices:
        """`local`, with rows of the data in place of positions."""
        return np.append(self.members, ABSENT).astype(np.int32).take(self.local)


class BlockModel(NamedTuple):
    """What is the same for every block."""

    kernel: Kernel
    noise: float = 0.0
    jitter: float = 0.0
    long_range: LongRange | None = None


class LongRangePosterior(NamedTuple):
    """The distribution of u, given some columns of data."""

    means: Array  # (m, c)
    root: Array  # (m, m): the Cholesky factor of A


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
        for rows, array in zip((X, known, B), arrays, strict=True):
            rows[observed] = array.take(sets.members[observed], axis=0)
        X[~observed] = Q.take(sets.members[~observed] - len(arrays[0]), axis=0)
        return cls(X, known, B, observed, sets.local)

    def inputs(self, model: BlockModel, part: Kernel | None = None) -> tuple[Any, Array | None]:
        """The first argument of the core's functions, and V. Queries are values of any `part`."""
        V = explained = None
        if (long_range := model.long_range) and self.observed is True:
            V, explained = long_range.within_sets(self.X, self.sets)
        elif long_range:
            V = long_range.rows(self.X)
            if part is not None:
                V[~self.observed] = long_range.rows(self.X[~self.observed], part)
            explained = core.vecchia_set_grams(self.sets, V)
        noise = self.known + model.noise * self.observed
        return (model.kernel.prepared(self.X), noise, self.sets, explained), V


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
    #: log det (UᵀU)⁻¹, the `quad_diag` and `quad_basis` of U B, and then any WᵀW and WᵀU B.
    sums: tuple[Any, ...]
    #: Each block's rows of U and of any W, if they are to be kept.
    rows: list[tuple[Array, Array | None]]

    def joined(self, other: LikelihoodTerms) -> LikelihoodTerms:
        return LikelihoodTerms(
            min(self.lowest_jitter, other.lowest_jitter),
            max(self.highest_jitter, other.highest_jitter),
            add(self.sums, other.sums),
            self.rows + other.rows,
        )


def likelihood(block: SetBlock, model: BlockModel, n_basis: int, keep: bool) -> LikelihoodTerms:
    """The block's share of a factor, on the lowest rung from the model's that holds in it."""
    (inputs, V), W = block.inputs(model), None
    jitter, logdet, white, U = core.vecchia_whiten(
        inputs, block.B, model.jitter, keep or V is not None
    )
    sums: tuple[Any, ...] = logdet, *core.inner_products(white, white, n_basis)
    if V is not None:
        W = core.vecchia_sparse_product(block.sets, U, V)
        sums += core.inducing_column_products(W), product(white.T, W).T
    return LikelihoodTerms(jitter, jitter, sums, [(U, W)] if keep else [])


def inverse_root(block: SetBlock, model: BlockModel) -> Array:
    """The block's rows of U, with an entry for each member of a set."""
    return core.vecchia_whiten(block.inputs(model)[0], block.B[:, :0], model.jitter, True)[3]


def gradient(
    block: SetBlock,
    model: BlockModel,
    posterior: LongRangePosterior | None,
    residuals: ResidualMap,
    weight: float,
    each_noise: bool,
) -> tuple[Array, Any, Array | float]:
    """The block's share of `Factor.gradient`, and of the argument of `LongRange.pull_back_root`.

    With `each_noise`, the derivatives by its members' noises come in a list, which a sum joins.
    """
    (inputs, V), R, sets, jitter = block.inputs(model), residuals(block.B), block.sets, model.jitter
    by_root: Array | float = 0.0
    if V is None or posterior is None or model.long_range is None:
        total, U, dual = core.vecchia_gradient(inputs, R, None, weight, jitter, each_noise)
    else:
        # The misfit is least at the mean of u, so that mean can be held fixed. The derivative of
        # log det A by W is 2 W A⁻¹.
        means = residuals(posterior.means)
        R = R - product(V, means)
        _, _, white, U = core.vecchia_whiten(inputs, R, jitter, True)
        W = core.vecchia_sparse_product(sets, U, V)
        pull = product(W, core.solve(posterior.root, weight * np.eye(len(means))))
        further = core.vecchia_member_dots(sets, pull, V)
        total, U, dual = core.vecchia_gradient(inputs, R, further, weight, jitter, True)
        # V acts through W, through the residuals, and through each set's covariance.
        pull += core.vecchia_sparse_product(sets, dual, V)
        pull -= product(white, means.T)
        by_V = np.zeros(V.shape)
        core.vecchia_add_transposed_product(sets, -U, pull, by_V)
        core.vecchia_add_transposed_product(sets, -dual, W, by_V)
        total[:-1] += model.long_range.pull_back_rows(block.X, by_V)
        by_root = product(V.T, by_V)
    if not each_noise:
        return total[:-1], total[-1:], by_root
    return total[:-1], [(1 + jitter) * member_totals(sets, U * dual, len(R))], by_root


def member_totals(sets: Indices, entries: Array, members: int) -> Array:
    """(members,): the sum of each one's entries in the sets."""
    totals = np.zeros((members, 1))
    core.vecchia_add_transposed_product(sets, entries, np.ones((len(sets), 1)), totals)
    return totals[:, 0]


def information(block: SetBlock, model: BlockModel, residual: ResidualMap) -> Array:
    """The block's share of `Factor.information`, as it would be without the long range."""
    inputs = block.inputs(model._replace(long_range=None))[0]
    return core.vecchia_information(inputs, residual(block.B), model.jitter)


class Kriging(NamedTuple):
    """The prediction of some targets from their neighbours, and from any long range."""

    means: Array  # (k, c)
    variances: Array  # (k,)
    weights: Array  # (k, neighbours), if they were asked for
    #: (k, m): each target's row of V, less the weighted rows of its neighbours.
    left: Array | None = None


def krige(
    block: SetBlock,
    model: BlockModel,
    posterior: LongRangePosterior | None = None,
    part: Kernel | None = None,
    with_weights: bool = False,
) -> Kriging:
    """Predict the block's targets, which are values of the kernel's process or of one `part`."""
    inputs, V = block.inputs(model, part)
    summand = None if part is None else part.prepared(block.X)
    with_weights |= V is not None
    means, var, weights = core.vecchia_krige(inputs, block.B, model.jitter, summand, with_weights)
    if V is None or posterior is None:
        return Kriging(means, var, weights)
    left = core.vecchia_sparse_product(block.sets, error_weights(weights), V)
    means += product(left, posterior.means)
    return Kriging(means, var + core.inducing_solved_squares(posterior.root, left), weights, left)


def predict(block: SetBlock, *arguments: Any) -> tuple[Array, Array]:
    """Only the means and variances of `krige`, which is all that a cluster need send back."""
    return krige(block, *arguments)[:2]


def error_weights(weights: Array) -> Array:
    """The weight of each member of a set in its target's error, from those in its prediction."""
    return np.column_stack([-weights, np.ones(len(weights))])


def input_gradients(
    block: SetBlock, model: BlockModel, posterior: LongRangePosterior | None
) -> tuple[Array, Array]:
    """By each target, of its means (k, d, c), and of its variance less the prior one (k, d)."""
    (inputs, V), (k, _), d = block.inputs(model), block.sets.shape, block.X.shape[1]
    sets, targets = block.sets.repeat(d, axis=0), block.sets[:, -1]
    if V is None or posterior is None or model.long_range is None:
        d_weights, d_explained = core.vecchia_input_gradients(inputs, model.jitter, None)
        d_means = core.vecchia_sparse_product(sets, d_weights, block.B)
        return d_means.reshape(k, d, block.B.shape[1]), -d_explained
    d_rows = model.long_range.row_slopes(block.X[targets])
    flat = d_rows.reshape(k * d, V.shape[1])
    of_explained = core.vecchia_member_dots(sets, flat, V)
    d_weights, d_explained = core.vecchia_input_gradients(inputs, model.jitter, of_explained)
    d_left = flat - core.vecchia_sparse_product(sets, d_weights, V)
    d_means = core.vecchia_sparse_product(sets, d_weights, block.B)
    d_means += product(d_left, posterior.means)
    weights = core.vecchia_krige(inputs, block.B[:, :0], model.jitter, None, True)[2]
    left = core.vecchia_sparse_product(block.sets, error_weights(weights), V)
    d_var = np.einsum(
        "kdm,mk->kd", d_left.reshape(d_rows.shape), core.solve(posterior.root, left.T)
    )
    d_var -= np.einsum("kdm,km->kd", d_rows, V[targets])
    return d_means.reshape(k, d, block.B.shape[1]), 2 * d_var - d_explained
