"""The growing subsets of the data on which a fit screens its starts cheaply."""

from __future__ import annotations

import numpy as np

from .._inference.observations import Observations
from .._isa import core
from .._kernels.data_scales import DataScales
from .._types import Array

# benchmarks/tuning/search.py measures what each of these is worth.
#: The most local searches on one subset, and how many more each further summand adds.
_SEARCHES, _SEARCHES_FOR_A_SUMMAND, _MOST_SUMMANDS = 6, 3, 3
#: Up to this many points, all those searches are affordable.
_CHEAP_POINTS = 200
#: Past this many points, the solver's time probably grows only linearly.
_DENSE_POINTS = 2500
#: A subset affords one search for each such factor by which it is smaller than the data.
_DENSE_RATIO, _LINEAR_RATIO = 4, 30
#: The factor from one size to the next; from `_LARGE_SIZE` points on it is the greater one.
_GROWTH, _LARGE_GROWTH, _LARGE_SIZE = 3, 10, 5000
#: A subset is worth a stage only if the next has this many times its points.
_LEAST_GROWTH = 1.5
#: So many clusters of neighbouring points hold this share of a subset.
_CLUSTERS, _CLUSTERED_SHARE = 4, 0.4


def sizes(X: Array, least: int, only_variances: bool = False) -> list[int]:
    """Rising sizes from about `least` to all of X, each of which costs little beside the next.

    A search for `only_variances` takes a few steps from any start, so small stages save it nothing.
    """
    stages = [len(X)]
    while stages[0] > _LEAST_GROWTH * least:
        smaller = stages[0] // (_GROWTH if stages[0] < _LARGE_SIZE else _LARGE_GROWTH)
        stages.insert(0, smaller if smaller > _LEAST_GROWTH * least else least)
    if only_variances:
        stages[1:-1] = [size for size in stages[1:-1] if size >= _LARGE_SIZE]
    if len(stages) > 2 and core.sample_has_repeats(X):
        distinct = len(core.number_sites(X)[1])  # all of X costs only what these points do
        stages[1:-1] = [size for size in stages[1:-1] if _LEAST_GROWTH * size < distinct]
    return stages


def searches(size: int, n: int, summands: int) -> float:
    """How many local searches on a subset cost little: in themselves, or beside one on n points.

    A sum has more optima than a single kernel, and is allowed more searches on all the data.
    """
    most = _SEARCHES + _SEARCHES_FOR_A_SUMMAND * (min(summands, _MOST_SUMMANDS) - 1) * (size == n)
    beside_whole = n / size / (_DENSE_RATIO if size <= _DENSE_POINTS else _LINEAR_RATIO)
    return min(max(most * (_CHEAP_POINTS / size) ** 3, beside_whole), most)


def subset(data: Observations, scales: DataScales, size: int) -> Observations:
    """Points from all over, which show long lengths, and a few clusters, which show short ones."""
    n = len(data.X)
    if size >= n:
        return data
    order = np.random.default_rng(0).permutation(n)
    chosen = np.zeros(n, bool)
    cluster_size = int(size * _CLUSTERED_SHARE / _CLUSTERS)
    units = np.exp(scales.deviation)
    for centre in data.X[order[:_CLUSTERS]]:
        # In single precision, distances that tie on a grid do so in any units.
        squares = np.square((data.X - centre) / units).sum(axis=1).astype(np.float32)[order]
        near = np.flatnonzero(squares <= np.partition(squares, cluster_size)[cluster_size])
        chosen[order[near[np.argsort(squares[near], kind="stable")[:cluster_size]]]] = True
    chosen[order[~chosen[order]][: size - chosen.sum()]] = True
    return data.rows(np.flatnonzero(chosen))
