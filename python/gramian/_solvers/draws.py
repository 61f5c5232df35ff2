"""Joint draws from a prior, and how a low-rank factor of its covariance gives them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._isa import core
from .._kernels import Kernel
from .._matrices import PIVOT_TOLERANCE, affordable_rank
from .._types import Array
from .pivots import is_rough, subsample

#: With fewer queries than this, nothing beats a factor of their covariance.
FEWEST_QUERIES = 64
_LONGEST_SEARCH = 2e11  # flops spent on a low-rank factor, at most
_PIVOTING_COST = 10  # of a flop, beside one of a blocked factorisation
#: The rank is first sought on so many points, evenly spread, if there are so many times more.
_PROBE_POINTS, _PROBE_SHARE = 2048, 16
#: A search for a rank between these limits is not begun if an eighth of it, on a sample, forecasts
#: so many times more. See benchmarks/tuning/low_rank_draws.py.
_LEAST_FORECAST, _MOST_FORECAST, _FORECAST_MARGIN = 256, 1024, 4


class PriorSampler(NamedTuple):
    """Joint draws from the prior: at the points of a factor's evaluator, and then at queries."""

    #: Takes a count, and gives (n + m, count).
    draw: Callable[[int], Array]
    #: The stream that it draws from.
    rng: np.random.Generator
    #: The most to draw at once.
    batch: int


def low_rank_sampler(
    kernel: Kernel, X: Array, Q: Array, count: int, rng: np.random.Generator, bandwidth: float
) -> PriorSampler | None:
    """By a pivoted Cholesky factor of the prior, if that makes `count` draws cheaper.

    The solver's solves and covariances cost what those of a factor of this `bandwidth` would.
    """
    seed = own_seed(rng)
    n, m = len(X), len(Q)
    if not (flops := pivoting_budget(n, m, count, bandwidth)):
        return None
    rank = int(math.sqrt(flops / (n + m)))
    if _LEAST_FORECAST <= rank <= _MOST_FORECAST and not is_rough(kernel):
        compiled, joint = kernel.compiled(Q.shape[1]), np.concatenate([X, Q])
        if (
            core.forecast_rank(compiled, joint, rank // 8, PIVOT_TOLERANCE)
            > _FORECAST_MARGIN * rank
        ):
            return None
    root = low_rank_root(kernel, [X, Q], flops)
    return None if root is None else root_sampler(root, np.random.default_rng(seed), count)


def pivoting_budget(n: int, m: int, count: int, bandwidth: float) -> float:
    """The flops that a root of the prior may take, to beat the covariance of m queries; or zero."""
    width = min(n, bandwidth)
    direct = m**3 / 3 + width * m * (width + m)
    return 0.0 if m < FEWEST_QUERIES or 2 * n * width * count > direct else direct / _PIVOTING_COST


def rank_within(flops: float, n: int) -> int:
    """The most pivots among n points that so many flops find."""
    return min(n, int(math.sqrt(min(flops, _LONGEST_SEARCH) / n)))


def low_rank_root(kernel: Kernel, points: Sequence[Array], flops: float) -> Array | None:
    """R (r, n) with RᵀR = k to rounding, over these sets of points, if so many flops find it."""
    n, d = sum(map(len, points)), points[0].shape[1]
    rank = rank_within(flops, n)
    if rank == 0 or (rank < n and is_rough(kernel)):
        return None
    rank, select = affordable_rank(n, rank), kernel.compiled(d).select
    joint = np.concatenate(points) if len(points[-1]) < n else points[-1]
    # A subset's rank is no higher than the whole's, and far sooner found to be too high.
    if n > _PROBE_SHARE * (size := max(_PROBE_POINTS, 2 * rank)):
        subset = subsample(joint, size)
        if not select(subset, rank, PIVOT_TOLERANCE, True)[3]:
            return None
    _, root, _, finished = select(joint, rank, PIVOT_TOLERANCE, rank < n)
    return root if finished else None


def root_sampler(root: Array, rng: np.random.Generator, count: int) -> PriorSampler:
    """For the covariance RᵀR."""
    return PriorSampler(partial(draw_from_root, root, rng), rng, max(count, 1))


def draw_from_root(root: Array, rng: np.random.Generator, count: int) -> Array:
    """(n, count), with the covariance RᵀR."""
    return core.product(rng.standard_normal((len(root), count)).T, root).T


def own_seed(rng: np.random.Generator) -> Any:
    """For a stream whose use may differ between machines, as a rank does. It takes two numbers."""
    return rng.bit_generator.random_raw(2) >> 1  # far quicker than rng.integers
