"""Vecchia's plan: the conditioning sets of some points, and how many inducing points they need."""

from __future__ import annotations

import copy
from functools import partial
from typing import Any, NamedTuple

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
#: Their help is forecast at one of so many data, but at no fewer and no more than these.
_DATA_PER_PROBE, _PROBES = 512, (16, 64)
#: A variance that is too large by this share does not matter. The mean is then off by about its
#: square root, in deviations. See benchmarks/tuning/vecchia_inducing.py.
_NEGLIGIBLE = 0.01
#: Screening is judged by doubling at most so many neighbours.
_MOST_SCREENING = 60
#: The help is forecast again once a likelihood's sites have become this many times noisier.
_NOISE_GROWTH = 1.5


class Forecast(NamedTuple):
    """A plan with a settled number of inducing points, and what that number was chosen for."""

    plan: VecchiaPlan
    kernel: Kernel
    known_noise: float  # the median


class VecchiaPlan(Plan):
    """The conditioning sets, which a `chooser` finds again if a kernel weighs columns otherwise.

    If its solver leaves the number of inducing points open, the first kernel's factors settle it,
    since it depends on the noise.
    """

    prior = VecchiaPrior
    solver: Any
    #: Whether a factor has been asked for a solve, as each is in a sweep over a likelihood's sites.
    expects_solves = False
    _forecast: Forecast | None = None
    #: That under the last kernel.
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
            return self._settled(system, self._conditioning).factor_system(system)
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

    def _settled(self, system: System, conditioning: Conditioning) -> VecchiaPlan:
        """This plan, with as many inducing points as help.

        A likelihood's first sites are often far more precise than those at which they settle.
        """
        last = self._forecast
        if last and (last.kernel is not system.kernel or last.plan.solver.inducing == _COUNTS[0]):
            return last.plan
        known_noise = float(np.median(subsample(system.noise.known, _DATA_PER_PROBE)))
        if last and known_noise <= _NOISE_GROWTH * last.known_noise:
            return last.plan
        count = helpful_count(system, conditioning)
        if last and count <= last.plan.solver.inducing:
            plan = last.plan
        else:
            self.arranged(system)  # so that the copy shares the blocks on a cluster
            plan = copy.copy(self)
            plan.solver, plan._forecast = copy.copy(self.solver), None
            vars(plan.solver)["inducing"] = count
        self._forecast = Forecast(plan, system.kernel, known_noise)
        return plan

    def renewed(self, kernel: Kernel) -> Plan:
        if self._chooser is None or (conditioning := self._conditioning) is None:
            return self
        weights, maps = metric(kernel, self.X[: conditioning.ends[1]])
        if weights != conditioning.weights or maps != conditioning.coordinates.maps:
            return self._chooser.plan(kernel, self.X, self._client)
        if self._forecast is None:
            return self
        unsettled = copy.copy(self)
        unsettled._forecast = None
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
    Q = subsample(X, int(np.clip(n // _DATA_PER_PROBE, *_PROBES)))
    screening = min(neighbors, _MOST_SCREENING)
    most = min(max(neighbors, 2 * screening) + 1, n)
    nearest = conditioning.tree.nearest(conditioning.coordinates(Q), most, None)
    floor = RIDGE * kernel.compiled(X.shape[1]).diagonal(Q)

    def variances(neighbors: int, count: int = 0) -> Array:
        """At the probes, each given so many of the other data."""
        sets = NeighborSets.of(len(X) + np.arange(len(Q)), nearest[:, 1 : neighbors + 1])
        long_range = LongRange(kernel, X[conditioning.coarsest(count)]) if count else None
        model = BlockModel(kernel, noise.common, system.min_jitter, _unless_empty(long_range))
        return krige(SetBlock.of(sets, (X, noise.known, X[:, :0]), Q), model).variances + floor

    def is_as_good(variances: Array, least: Array) -> bool:
        ratios = np.divide(variances, least, out=np.ones(len(Q)), where=least > 0)
        return bool(np.log(ratios).mean() <= _NEGLIGIBLE)

    if is_as_good(variances(screening), variances(2 * screening)):
        return 0
    # Even the mean of all the data has some variance, beside which a smaller one does not matter.
    of_mean = (noise.common + np.median(noise.known[nearest])) / n
    least = variances(neighbors, counts[0]) + of_mean
    enough = (c for c in counts[:0:-1] if is_as_good(variances(neighbors, c) + of_mean, least))
    return next(enough, counts[0])


def _unless_empty(long_range: LongRange | None) -> LongRange | None:
    """None, if the kernel has no variance at any of its points."""
    return long_range if long_range and len(long_range.Z) else None
