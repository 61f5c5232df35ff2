"""Forecasts of how much neighbours and inducing points would sharpen predictions.

A few of the data serve as probes, and each is kriged from the others. Inducing points are judged
by the variance that would be left if the function were known at them.
"""

from __future__ import annotations

import numpy as np

from ..._types import Array
from ..factor import System
from ..pivots import subsample
from .blocks import BlockModel, NeighborSets, SetBlock, krige
from .conditioning import NEIGHBORS_OF_A_QUERY, Conditioning
from .long_range import RIDGE, LongRange

#: The numbers of inducing points that are considered. Time grows with them, and later their square.
COUNTS = 256, 128, 64, 32, 0
#: There is at most one for so many data. More would be known too vaguely to help as forecast.
_DATA_PER_POINT = 8
#: One of so many data is a probe, within these limits on their number.
DATA_PER_PROBE = 512
_FEWEST_PROBES, _MOST_PROBES = 16, 64
#: A variance that is too large by this share does not matter. The mean is then off by about its
#: square root, in deviations. See benchmarks/tuning/vecchia_inducing.py.
_NEGLIGIBLE = 0.01
#: Screening is judged by doubling at most so many neighbours.
_MOST_SCREENING = 60


def most_inducing(n: int) -> int:
    """The most inducing points that so many data are given unasked."""
    return next(count for count in COUNTS if count * _DATA_PER_POINT <= n)


class Probes:
    """Some points of a system, each with up to `most_neighbors` of the nearest other data."""

    def __init__(self, system: System, conditioning: Conditioning, most_neighbors: int) -> None:
        self._system, self._conditioning, n = system, conditioning, conditioning.ends[1]
        count = int(np.clip(n // DATA_PER_PROBE, _FEWEST_PROBES, _MOST_PROBES))
        # A probe that was an inducing point would have no variance left, which no query can expect.
        inducing = conditioning.coarsest(most_inducing(n))
        self._Q = Q = system.X[subsample(np.delete(np.arange(len(system.X)), inducing), count)]
        #: (probes, neighbours + 1): rows of the data, of which the first is the probe itself.
        self.nearest = conditioning.tree.nearest(
            conditioning.coordinates(Q), min(most_neighbors + 1, n), None
        )
        self._floor = RIDGE * system.kernel.compiled(Q.shape[1]).diagonal(Q)

    def variances(self, neighbors: int, inducing: int = 0) -> Array:
        """The function's at each probe, given so many neighbours and inducing points."""
        system, Q = self._system, self._Q
        kernel, X, noise = system.kernel, system.X, system.noise
        sets = NeighborSets.of(len(X) + np.arange(len(Q)), self.nearest[:, 1 : neighbors + 1])
        long_range = LongRange.of(kernel, X[self._conditioning.coarsest(inducing)])
        model = BlockModel(kernel, noise.common, system.min_jitter, long_range)
        block = SetBlock.of(sets, (X, noise.known, X[:, :0]), Q)
        return krige(block, model).variances + self._floor


def excess(variances: Array, others: Array) -> float:
    """The mean logarithm of the ratio of some variances to others at the same probes."""
    ratios = np.divide(variances, others, out=np.ones(len(others)), where=others > 0)
    return float(np.log(ratios).mean())


def helpful_count(system: System, conditioning: Conditioning) -> int:
    """The fewest inducing points that predict as well as the most would.

    None are needed where a prediction's neighbours screen it from the other data.
    """
    n, neighbors = conditioning.ends[1], NEIGHBORS_OF_A_QUERY * conditioning.neighbors
    most = most_inducing(n)
    if neighbors >= n - 1 or not most:
        return 0
    screening = min(neighbors, _MOST_SCREENING)
    probes = Probes(system, conditioning, max(neighbors, 2 * screening))
    if excess(probes.variances(screening), probes.variances(2 * screening)) <= _NEGLIGIBLE:
        return 0
    # Even the mean of all the data has some variance, beside which a smaller one does not matter.
    of_mean = (system.noise.common + np.median(system.noise.known[probes.nearest])) / n
    least = probes.variances(neighbors, most) + of_mean
    for count in sorted(count for count in COUNTS if count < most):
        if excess(probes.variances(neighbors, count) + of_mean, least) <= _NEGLIGIBLE:
            return count
    return most
