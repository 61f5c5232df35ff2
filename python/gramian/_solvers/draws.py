"""Posterior draws from prior ones, by Matheron's rule, and prior draws from a low-rank factor."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._isa import core
from .._kernels import Kernel
from .._matrices import PIVOT_TOLERANCE, affordable_rank
from .._types import Array
from .factor import Factor

#: With fewer queries than this, nothing beats a factor of their covariance.
FEWEST_QUERIES = 64
#: Kernels of at most this smoothness have no low numerical rank.
_ROUGH = 2
_LONGEST_SEARCH = 2e11  # flops spent on a low-rank factor, at most
_PIVOTING_COST = 10  # of a flop, beside one of a blocked factorisation


class PriorSampler(NamedTuple):
    """Joint draws from the prior: at the points of a factor's evaluator, and then at queries."""

    #: Takes a count, and gives (n + m, count).
    draw: Callable[[int], Array]
    #: The stream that it draws from.
    rng: np.random.Generator
    #: The most to draw at once.
    batch: int


def matheron(
    factor: Factor,
    sampler: PriorSampler,
    Q: Array,
    count: int,
    observe: Callable[[Factor, Array, Array], Array],
    errors: int,
) -> Array:
    """(count, m): f(Q) - k*ᵀK⁻¹(f(X) + e), which has the posterior's covariance.

    `observe` gives f(X) + e from f(X) and this many standard normal `errors` for each point.
    """
    n, batches = len(factor.evaluator.points), []
    for first in range(0, count, sampler.batch):
        size = min(sampler.batch, count - first)
        # How many numbers the prior takes may differ between machines, so it is drawn last.
        normals = sampler.rng.standard_normal((errors * n, size))
        prior = sampler.draw(size)
        if n > 0:
            prior[n:] -= factor.smooth(Q, observe(factor, prior[:n], normals))
        batches.append(prior[n:].T)
    if len(batches) == 1:
        return np.ascontiguousarray(batches[0])
    return np.concatenate([np.empty((0, len(Q))), *batches])


def low_rank_sampler(
    kernel: Kernel, X: Array, Q: Array, count: int, rng: np.random.Generator
) -> PriorSampler | None:
    """By a pivoted Cholesky factor of the prior, if that makes `count` draws cheaper.

    Its rank may differ on another machine, so it has a stream of its own, for which `rng` always
    gives two numbers.
    """
    seed = rng.bit_generator.random_raw(2) >> 1  # far quicker than rng.integers
    n, m = len(X), len(Q)
    direct = m**3 / 3 + n * m * (n + m)
    if m < FEWEST_QUERIES or 2 * n * n * count > direct or kernel.smoothness <= _ROUGH:
        return None
    budget = min(direct / _PIVOTING_COST, _LONGEST_SEARCH)
    rank = affordable_rank(n + m, int(math.sqrt(budget / (n + m))))
    joint = np.concatenate([X, Q]) if n else Q
    _, root, _, finished = kernel.compiled(Q.shape[1]).select(joint, rank, PIVOT_TOLERANCE, True)
    if not finished:
        return None
    own = np.random.default_rng(seed)

    def draw(size: int) -> Array:
        return core.product(own.standard_normal((len(root), size)).T, root).T

    return PriorSampler(draw, own, max(count, 1))
