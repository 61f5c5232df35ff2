"""Vecchia's plan: the conditioning sets of some points, and where their blocks are computed."""

from __future__ import annotations

from functools import partial

from ..._kernels import Kernel
from ..._types import Array
from ..base import Plan, Solver
from ..distributed import Blocks, Connection
from ..factor import Factor, System
from .blocks import Block, OnDemand
from .conditioning import Layout
from .factor import VecchiaFactor
from .neighbors import metric


class VecchiaPlan(Plan):
    """The conditioning sets, which a `chooser` finds again if a kernel weighs columns otherwise."""

    def __init__(
        self,
        solver: Solver,
        X: Array,
        layout: Layout | None,
        client: Connection | None,
        chooser: Solver | None,
    ) -> None:
        super().__init__(solver, X)
        self._layout, self._client, self._chooser = layout, client, chooser

    def factor_system(self, system: System) -> Factor:
        assert self._layout is not None
        return VecchiaFactor(self, system, self._layout)

    def renewed(self, kernel: Kernel) -> Plan:
        if self._chooser is None or (layout := self._layout) is None:
            return self
        same = metric(kernel, self.X[: layout.ends[1]]) == (layout.weights, layout.space.maps)
        return self if same else self._chooser.plan(kernel, self.X, self._client)

    def arrange(self, known: Array, B: Array) -> Blocks[Block]:
        assert self._layout is not None
        gather = partial(Block.of, arrays=(self.X, known, B))
        return Blocks(OnDemand(gather, self._layout.sets), self._client)
