"""The growing subsets of the data on which a fit screens its starts cheaply."""

from __future__ import annotations

import numpy as np

from .._inference.observations import Observations
from .._isa import core
from .._kernels.data_scales import DataScales
from .._types import Array

# Found by benchmarks/tuning/search.py.
_SEARCHES, _SEARCHES_FOR_A_SUMMAND, _MOST_SUMMANDS = 6, 3, 3
_CHEAP_POINTS = 200
# By how much a subset must be smaller than the data for each search. Past `_DENSE_POINTS`, the
# solver's time probably grows only linearly.
_DENSE_POINTS, _DENSE_RATIO, _LINEAR_RATIO = 2500, 4, 30
_CLUSTERS = 4
_CLUSTERED_SHARE = 0.4


def sizes(X: Array, least: int) -> list[int]:
    """Rising sizes from about `least` to all of X, each of which costs little beside the next."""
    n = len(X)
    found = [n]
    while found[0] > 1.5 * least:
        smaller = found[0] // (3 if found[0] < 5000 else 10)
        found.insert(0, smaller if smaller > 1.5 * least else least)
    if len(found) > 2 and core.sample_has_repeats(X):  # all of X then costs what its sites do
        sites = len(core.number_sites(X)[1])
        found[1:-1] = [size for size in found[1:-1] if 1.5 * size < sites]
    return found


def searches(size: int, n: int, summands: int) -> float:
    """How many local searches on a subset cost little: in themselves, or beside one on n points.

    A sum has more optima than a single kernel, and is allowed more on all the data.
    """
    most = _SEARCHES + _SEARCHES_FOR_A_SUMMAND * (min(summands, _MOST_SUMMANDS) - 1) * (size == n)
    beside = n / size / (_DENSE_RATIO if size <= _DENSE_POINTS else _LINEAR_RATIO)
    return min(max(most * (_CHEAP_POINTS / size) ** 3, beside), most)


def subset(data: Observations, scales: DataScales, size: int) -> Observations:
    """Points from all over, which show long lengths, and a few clusters, which show short ones."""
    n = len(data.X)
    if size >= n:
        return data
    order = np.random.default_rng(0).permutation(n)
    chosen = np.zeros(n, bool)
    each = int(size * _CLUSTERED_SHARE / _CLUSTERS)
    units = np.exp(scales.deviation)
    for centre in data.X[order[:_CLUSTERS]]:
        # In single precision, distances that tie on a grid do so in any units.
        squares = np.square((data.X - centre) / units).sum(axis=1).astype(np.float32)[order]
        near = np.flatnonzero(squares <= np.partition(squares, each)[each])
        chosen[order[near[np.argsort(squares[near], kind="stable")[:each]]]] = True
    chosen[order[~chosen[order]][: size - chosen.sum()]] = True
    return data.rows(np.flatnonzero(chosen))
