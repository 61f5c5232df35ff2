"""Vecchia's plan: the conditioning sets of some points, and where their blocks are computed."""

from __future__ import annotations

from functools import partial

from ..._kernels import Kernel
from ..._types import Array
from ..base import Plan, Solver
from ..distributed import Blocks, Connection
from ..factor import Factor, System
from .blocks import LazyBlocks, SetBlock
from .conditioning import Conditioning
from .factor import VecchiaFactor, VecchiaPrior
from .neighbors import metric


class VecchiaPlan(Plan):
    """The conditioning sets, which a `chooser` finds again if a kernel weighs columns otherwise."""

    prior = VecchiaPrior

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
        return VecchiaFactor(self, system, self._conditioning)

    def renewed(self, kernel: Kernel) -> Plan:
        if self._chooser is None or (conditioning := self._conditioning) is None:
            return self
        weights, maps = metric(kernel, self.X[: conditioning.ends[1]])
        if weights == conditioning.weights and maps == conditioning.coordinates.maps:
            return self
        return self._chooser.plan(kernel, self.X, self._client)

    def arrange(self, known: Array, B: Array) -> Blocks[SetBlock]:
        assert self._conditioning is not None
        gather = partial(SetBlock.of, arrays=(self.X, known, B))
        return Blocks(LazyBlocks(gather, self._conditioning.sets), self._client)
