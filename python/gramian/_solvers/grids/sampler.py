"""Chooses the cheapest exact way to draw each term of a kernel on a grid."""

from __future__ import annotations

import math
import operator
from functools import partial, reduce

import numpy as np

from ..._kernels import Kernel
from ..._kernels.scale_mixtures import factors_of
from ..._types import Array
from ..draws import PriorSampler, draw_from_root, low_rank_root, own_seed, root_sampler
from .axes import grid_axes
from .circulant import embeddings
from .mixture import mixture_field
from .request import PER_FLOP, PER_NORMAL, PER_PIVOTING_FLOP, Field, Request
from .separable import separable_field

# Nanoseconds, from benchmarks/tuning/grid_draws.py: a draw on the smallest grid, the least for each
# further cell and draw, and an entry of a covariance that is formed.
_SETUP, _PER_CELL, _PER_ENTRY = 9e5, 30.0, 2.0

#: The share of a budget that the search for a low rank may take, since it may fail.
_SEARCH_SHARE = 0.25
#: Factors are tried before an embedding, and again once a larger one costs so many times more.
_RETRY_FROM = 4.0
#: The highest rank of a factor that multiplies stationary fields.
_MOST_MODULATIONS = 32
_NUMBERS_AT_ONCE = 2**23  # in one batch of draws


def grid_sampler(
    kernel: Kernel,
    X: Array,
    Q: Array,
    count: int,
    rng: np.random.Generator,
    budget: float = math.inf,
) -> PriorSampler | None:
    """Prior draws at X and Q, if Q lies on a grid and they beat forming its covariance.

    They must also take fewer nanoseconds than the `budget`. Otherwise `rng` is left as it was.
    """
    n, m = len(X), len(Q)
    direct = PER_FLOP * m * (m * m / 3 + n * (n + m) + m * count) + _PER_ENTRY * m * m
    budget = min(budget, direct - 2 * PER_FLOP * count * n * (n + m)) - _SETUP
    if budget < _PER_CELL * m * count or m < 2 or kernel.python_calls:
        return None
    # On a line a very low rank is common, and as quick to find as a grid.
    quick = (_SETUP + _PER_CELL * m) / PER_PIVOTING_FLOP
    if Q.shape[1] == 1 and (root := low_rank_root(kernel, [X, Q], quick)) is not None:
        return root_sampler(root, np.random.default_rng(own_seed(rng)), count)
    if (axes := grid_axes(Q)) is None:
        return None
    if (fields := _fields(kernel, Request(X, Q, axes, count), budget)) is None:
        return None
    # SFC64 is NumPy's quickest generator, and normal numbers are the largest part of a draw.
    own = np.random.Generator(np.random.SFC64(own_seed(rng)))

    def draw(size: int) -> Array:
        return reduce(operator.iadd, (field.draw(own, size) for field in fields))

    numbers = max(field.numbers for field in fields)
    return PriorSampler(draw, own, 2 * max(1, _NUMBERS_AT_ONCE // (2 * numbers)))


def _fields(kernel: Kernel, request: Request, budget: float) -> list[Field] | None:
    """Independent fields that add up to the kernel's.

    Terms of a very low rank, such as constants, are drawn alone, since they never decay. The others
    share one embedding if they can.
    """
    if len(kernel.summands) == 1:
        return None if (whole := _field(kernel, request, budget)) is None else [whole]
    fields, others = [], []
    least = min(budget, _SETUP + _PER_CELL * len(request.Q) * request.draws)
    for term in kernel.summands:
        if field := _factored(term, request, least):
            fields.append(field)
        else:
            others.append(term)
    if len(others) > 1 and (field := _field(reduce(operator.add, others), request, budget)):
        return [*fields, field]
    for term in others:
        if (field := _field(term, request, budget / len(others))) is None:
            return None
        fields.append(field)
    return fields


def _field(kernel: Kernel, request: Request, budget: float) -> Field | None:
    """On the smallest torus that serves, unless factors are cheaper."""
    cost_of_mixture, mixture = mixture_field(kernel, request) or (math.inf, None)
    if cost_of_mixture > budget:
        mixture = None
    tried, budget = 0.0, min(budget, cost_of_mixture)
    if field := _modulated(kernel, request, budget):
        return field
    for cost, attempt in embeddings(kernel, request, budget):
        if cost > _RETRY_FROM * tried and (field := _factored(kernel, request, tried := cost)):
            return field
        if field := attempt():
            return field
    return _factored(kernel, request, budget) or mixture


def _modulated(kernel: Kernel, request: Request, budget: float) -> Field | None:
    """For a stationary kernel times one of a low rank, such as that between outputs.

    Each row of the second's root multiplies an independent field of the first.
    """
    X, Q, _, count = request
    stationary = [factor for factor in factors_of(kernel) if factor.is_stationary]
    others = [factor for factor in factors_of(kernel) if not factor.is_stationary]
    if not (stationary and others) or kernel.column_factors(Q.shape[1]) is not None:
        return None
    flops = _MOST_MODULATIONS**2 * (len(X) + len(Q))
    if (root := low_rank_root(reduce(operator.mul, others), [X, Q], flops)) is None:
        return None
    shared = reduce(operator.mul, stationary)
    if (field := _field(shared, request._replace(draws=count * len(root)), budget)) is None:
        return None

    def draw(rng: np.random.Generator, size: int) -> Array:
        fields = field.draw(rng, len(root) * size).reshape(root.shape[1], len(root), size)
        return np.asarray(np.einsum("ri,irk->ik", root, fields))

    return Field(draw, max(len(root), 1) * field.numbers)


def _factored(kernel: Kernel, request: Request, budget: float) -> Field | None:
    """From a root for each axis, or else from one of low rank for all the points."""
    X, Q, _, count = request
    if kernel.column_factors(Q.shape[1]) is not None:
        return separable_field(kernel, request, budget)
    root = low_rank_root(kernel, [X, Q], _SEARCH_SHARE * budget / PER_PIVOTING_FLOP)
    points = len(X) + len(Q)
    if root is None or count * len(root) * (PER_NORMAL + 2 * PER_FLOP * points) > budget:
        return None
    return Field(partial(draw_from_root, root), points)
