"""Vecchia's plan: the conditioning sets of some points, and how many inducing points they need."""

from __future__ import annotations

import copy
from functools import partial
from typing import Any

import numpy as np

from ... import _memory
from ..._kernels import Kernel
from ..._types import Array
from ..base import Plan, Solver
from ..distributed import Blocks, Connection
from ..factor import Factor, System
from ..inducing.nystrom import SQUARE_ARRAYS
from ..pivots import subsample
from .blocks import BlockModel, LazyBlocks, NeighborSets, SetBlock, krige
from .conditioning import Conditioning
from .factor import VecchiaFactor, VecchiaPrior
from .long_range import RIDGE, LongRange
from .neighbors import metric

#: The numbers of inducing points that are considered. Time grows with them, and later their square.
_COUNTS = 256, 128, 64, 32, 0
#: There is at most one for so many data. More would be known too vaguely to help as forecast.
_DATA_PER_POINT = 8
#: Their help is forecast at so many of the data.
_PROBES = 16
#: Neighbours screen a point from all other data if twice as many lower its variance by less than
#: this factor. No more than so many are tried. See benchmarks/tuning/vecchia_inducing.py.
_SCREENED, _MOST_SCREENING = 1.02, 60
#: Fewer inducing points will do if they leave at most this multiple of the least variance.
_TOLERATED = 1.05


class VecchiaPlan(Plan):
    """The conditioning sets, which a `chooser` finds again if a kernel weighs columns otherwise.

    If its solver leaves the number of inducing points open, the first factor settles it, since it
    depends on the noise.
    """

    prior = VecchiaPrior
    solver: Any
    #: Whether a factor has been asked for a solve, as each is in a sweep over a likelihood's sites.
    expects_solves = False
    #: The plan with that number settled, and the long range under the last kernel.
    _settled: VecchiaPlan | None = None
    _long_range: LongRange | None = None

    def __init__(
        self,
        solver: Solver,
        X: Array,
        conditioning: Conditioning | None,
        client: Connection | None,
        chooser: Solver | None,
    ) -> None:
        super().__init__(solver, X)
        self._conditioning, self._client, self._chooser = conditioning, client, chooser

    def factor_system(self, system: System) -> Factor:
        assert self._conditioning is not None
        if (count := self.solver.inducing) is None:
            if (settled := self._settled) is None:
                self.arranged(system)  # so that its copies share the blocks on a cluster
                settled = copy.copy(self)
                settled.solver = copy.copy(self.solver)
                vars(settled.solver)["inducing"] = helpful_count(system, self._conditioning)
                self._settled = settled
            return settled.factor_system(system)
        long_range = self._long_range
        if count and (long_range is None or long_range.kernel is not system.kernel):
            points = self.X[self._conditioning.coarsest(count)]
            purpose = f"a model of {len(points)} inducing points"
            need = (
                SQUARE_ARRAYS
                * len(points)
                * max(len(points), len(self._conditioning.first[0].local))
            )
            _memory.require(need, purpose, "Use fewer")
            long_range = self._long_range = LongRange(system.kernel, points)
        return VecchiaFactor(self, system, self._conditioning, _unless_empty(long_range))

    def renewed(self, kernel: Kernel) -> Plan:
        if self._chooser is None or (conditioning := self._conditioning) is None:
            return self
        weights, maps = metric(kernel, self.X[: conditioning.ends[1]])
        if weights != conditioning.weights or maps != conditioning.coordinates.maps:
            return self._chooser.plan(kernel, self.X, self._client)
        if self._settled is None:
            return self
        unsettled = copy.copy(self)
        unsettled._settled = None
        return unsettled

    def arrange(self, known: Array, B: Array) -> Blocks[SetBlock]:
        assert self._conditioning is not None
        gather = partial(SetBlock.of, arrays=(self.X, known, B))
        return Blocks(LazyBlocks(gather, self._conditioning.sets), self._client)


def helpful_count(system: System, conditioning: Conditioning) -> int:
    """How many inducing points are worth having, by how much they would sharpen predictions.

    None are, where a prediction's neighbours screen it from the other data. Elsewhere each number
    is judged by the variance that would be left if the function were known at the points.
    """
    kernel, X, noise = system[:3]
    n, neighbors = conditioning.ends[1], 2 * conditioning.neighbors
    counts = [count for count in _COUNTS if count * _DATA_PER_POINT <= n]
    if neighbors >= n - 1 or counts == [0]:
        return 0
    Q, screening = subsample(X, _PROBES), min(neighbors, _MOST_SCREENING)
    most = min(max(neighbors, 2 * screening) + 1, n)
    nearest = conditioning.tree.nearest(conditioning.coordinates(Q), most, None)
    floor = RIDGE * kernel.compiled(X.shape[1]).diagonal(Q)

    def variances(neighbors: int, count: int = 0) -> Array:
        """At the probes, each given so many of the other data."""
        sets = NeighborSets.of(len(X) + np.arange(len(Q)), nearest[:, 1 : neighbors + 1])
        long_range = LongRange(kernel, X[conditioning.coarsest(count)]) if count else None
        model = BlockModel(kernel, noise.common, system.min_jitter, _unless_empty(long_range))
        return krige(SetBlock.of(sets, (X, noise.known, X[:, :0]), Q), model).variances + floor

    if np.median(variances(screening) - _SCREENED * variances(2 * screening)) <= 0:
        return 0
    # Even the mean of all the data has some variance, beside which a smaller one does not matter.
    of_mean = (noise.common + np.median(noise.known[nearest])) / n
    tolerated = _TOLERATED * (variances(neighbors, counts[0]) + of_mean) - of_mean
    enough = (c for c in counts[:0:-1] if np.median(variances(neighbors, c) - tolerated) <= 0)
    return next(enough, counts[0])


def _unless_empty(long_range: LongRange | None) -> LongRange | None:
    """None, if the kernel has no variance at any of its points."""
    return long_range if long_range and len(long_range.Z) else None
