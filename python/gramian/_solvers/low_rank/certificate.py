"""Pivots that explain the kernel to rounding at every row, as its residual diagonal certifies.

The residual E = k(X, X) - VᵀV is semidefinite, so its diagonal bounds every entry, and the trace of
N⁻¹E bounds the relative error of K in every direction. The notation is that of `inducing.nystrom`.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ... import _memory
from ..._isa import core
from ..._kernels import Kernel
from ..._matrices import affordable_rank
from ..._types import Array
from ..base import NotApplicableError
from ..distributed import Blocks
from ..factor import System
from ..inducing import passes
from ..inducing.nystrom import SQUARE_ARRAYS
from ..inducing.passes import PassParameters, Rows, Statistics
from ..pivots import RESIDUAL_TOLERANCE, SAMPLE_ROWS, WORST_ROWS, subsample
from .cost import SEARCHED_ROWS

#: The most that any one residual may be, as a share of the variance at its point. Errors there
#: are in proportion to the geometric mean of this and the tolerance.
MOST_RESIDUAL = 1e-12

_MOST_SEARCHES = 8
_TINY = float(np.finfo(np.float64).tiny)

ADVICE = "Leave out solver=, or use gm.Dense()"


class Compression(NamedTuple):
    """Certified pivots, and the statistics of all rows under them."""

    model: PassParameters
    sums: Statistics


def compress(
    system: System, blocks: Blocks[Rows], most_rank: int, queries: Array | None = None
) -> Compression:
    """Choose pivots among a sample, and again with the rows that they fail, until none is left.

    They also explain any `queries`.
    """
    kernel, X = system.kernel, system.X
    candidates = _sample(X) if queries is None else np.concatenate([_sample(X), _sample(queries)])
    for _ in range(_MOST_SEARCHES):
        Z, L = _pivots(kernel, candidates, most_rank)
        model = PassParameters(kernel, system.noise.common, system.min_jitter, Z, L)
        sums, shares = checked_statistics(blocks, model, len(X), system.n_basis)
        asked = np.empty(0) if queries is None else residual_shares(model, queries)
        if is_certified(sums, shares) and not np.count_nonzero(asked > MOST_RESIDUAL):
            return Compression(model, sums)
        parts = [candidates, _worst(X, shares)]
        candidates = np.concatenate(parts if queries is None else [*parts, _worst(queries, asked)])
    raise NotApplicableError(
        f"the LowRank solver cannot bring the residual of {kernel!r:.200} to rounding level on"
        f" these points. {ADVICE}"
    )


def is_certified(sums: Statistics, shares: Array) -> bool:
    """Whether the residuals are at rounding level on average, and none is far above it."""
    return sums.unexplained <= RESIDUAL_TOLERANCE * sums.prior and shares.max() <= MOST_RESIDUAL


def checked_statistics(
    blocks: Blocks[Rows], model: PassParameters, n: int, n_basis: int
) -> tuple[Statistics, Array]:
    """The sum over the blocks, and `residual_shares` at their rows."""
    *sums, shares = blocks.sum(_checked_statistics, model, n, n_basis)
    return Statistics(*sums), np.concatenate(shares)


def residual_shares(model: PassParameters, Q: Array) -> Array:
    """The size of the residual at each point, as a share of its variance."""
    explained = core.inducing_explained_variances(model.kernel.prepared(model.Z), model.L, Q)
    return _shares(model.kernel.compiled(Q.shape[1]).diagonal(Q), explained)


def too_high(kernel: Kernel, most_rank: int) -> NotApplicableError:
    """The refusal of a kernel that needs too many pivots."""
    return NotApplicableError(
        f"the LowRank solver cannot serve {kernel!r:.200} on these points, where its numerical"
        f" rank is above {most_rank}: it is too rough, or its length scales are too short. {ADVICE}"
    )


def _sample(X: Array) -> Array:
    found: Array = X if len(X) <= SEARCHED_ROWS else subsample(X, SAMPLE_ROWS)
    return found


def _pivots(kernel: Kernel, candidates: Array, most_rank: int) -> tuple[Array, Array]:
    """Z and L. The search's own rows are L, since k(Z, Z) is too nearly singular to refactor."""
    rows, compiled = len(candidates), kernel.compiled(candidates.shape[1])
    rank = affordable_rank(rows, min(most_rank, rows))
    indices, F, _, finished = compiled.select(candidates, rank, RESIDUAL_TOLERANCE, True)
    if not finished:
        raise too_high(kernel, rank)
    _memory.require(SQUARE_ARRAYS * len(F) ** 2, f"a model of rank {len(F)}", ADVICE)
    return candidates.take(indices, axis=0), np.ascontiguousarray(F[:, indices].T)


def _checked_statistics(rows: Rows, *arguments: Any) -> tuple[Any, ...]:
    """The shares are in a list, so that a sum over blocks joins them."""
    sums, prior, explained = passes.statistics_and_variances(rows, *arguments)
    return *sums, [_shares(prior, explained)]


def _shares(prior: Array, explained: Array) -> Array:
    return np.asarray(np.abs(prior - explained) / np.maximum(prior, _TINY))


def _worst(X: Array, shares: Array) -> Array:
    failed = np.flatnonzero(shares > RESIDUAL_TOLERANCE)
    return X[failed[np.argsort(-shares[failed], kind="stable")[:WORST_ROWS]]]
