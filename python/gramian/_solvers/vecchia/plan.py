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
from .blocks import LazyBlocks, SetBlock
from .conditioning import Conditioning
from .factor import VecchiaFactor, VecchiaPrior
from .long_range import LongRange
from .neighbors import metric
from .probes import COUNTS, DATA_PER_PROBE, helpful_count

#: The inducing points are counted again once a likelihood's sites are this many times noisier.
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
    #: The inducing points under the last kernel.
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
        long_range = self._long_range_under(system.kernel, self._conditioning, count)
        return VecchiaFactor(self, system, self._conditioning, long_range)

    def _long_range_under(
        self, kernel: Kernel, conditioning: Conditioning, count: int
    ) -> LongRange | None:
        """Factors under the same kernel share it, and so share what it keeps."""
        if count and (self._long_range is None or self._long_range.kernel is not kernel):
            points = self.X[conditioning.coarsest(count)]
            m, block_rows = len(points), len(conditioning.first[0].local)
            need = SQUARE_ARRAYS * m * max(m, block_rows)
            _memory.require(need, f"a model of {m} inducing points", "Use fewer")
            self._long_range = LongRange.of(kernel, points)
        return self._long_range

    def _settled(self, system: System, conditioning: Conditioning) -> VecchiaPlan:
        """This plan, with as many inducing points as help.

        A likelihood's first sites are often far more precise than those at which they settle.
        """
        last = self._forecast
        if last and (last.kernel is not system.kernel or last.plan.solver.inducing == COUNTS[0]):
            return last.plan
        known_noise = float(np.median(subsample(system.noise.known, DATA_PER_PROBE)))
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
