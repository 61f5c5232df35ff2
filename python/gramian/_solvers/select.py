"""The solver of a model that names none: the cheapest of the exact ones.

The choice depends on the sizes, the kernel and the noise alone, never on the machine.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from .._kernels import Kernel
from .._types import Array
from .base import ExactSolver, NotApplicableError, Plan, Solver
from .dense import Dense
from .distributed import Connection
from .draws import FEWEST_QUERIES, PriorSampler
from .factor import Factor, System
from .state_space import StateSpace, sequential_sampler

#: Nothing is faster than a dense factor of fewer points than this.
FEWEST_POINTS = 64

_DENSE = Dense()
#: Those that may be cheaper than the dense solver, which serves where they do not.
_CANDIDATES: tuple[ExactSolver, ...] = (StateSpace(),)


class Automatic(Solver, abstract=True):
    """Its factors name the solver that it chose, so it never appears in a description."""

    def plan(self, kernel: Kernel, X: Array, client: Connection | None = None) -> Plan:
        return _DENSE.plan(kernel, X) if len(X) < FEWEST_POINTS else Choice(self, X, None)

    def extend(self, factor: Factor, X: Array, client: Connection | None) -> Plan:
        return Choice(self, X, factor)

    def prior_sampler(
        self, factor: Factor, Q: Array, count: int, rng: np.random.Generator
    ) -> PriorSampler | None:
        """Many queries are drawn along the line, however few the data."""
        own: Solver = factor.plan.solver
        if own == _DENSE and len(Q) >= FEWEST_QUERIES:
            sampler = sequential_sampler(factor.kernel, factor.X, Q, count, rng)
            if sampler is not None:
                return sampler
        return own.prior_sampler(factor, Q, count, rng)


class Choice(Plan):
    """Makes the plan of each exact solver when it is first the cheapest."""

    def __init__(self, solver: Solver, X: Array, earlier: Factor | None) -> None:
        super().__init__(solver, X)
        self._earlier = earlier
        self._plans: dict[type, Plan] = {}

    def factor_system(self, system: System) -> Factor:
        kernel = system.kernel
        solvers = self._cheaper_than_dense(kernel, system.B.shape[1])
        for solver in solvers:
            with suppress(NotApplicableError):
                return self._plan_of(solver, kernel).factor_system(system)
        return self._plan_of(_DENSE, kernel).factor_system(system)

    def is_dense(self, kernel: Kernel, columns: int) -> bool:
        if self._cheaper_than_dense(kernel, columns):
            return False
        return self._plan_of(_DENSE, kernel).is_dense(kernel, columns)

    def _cheaper_than_dense(self, kernel: Kernel, columns: int) -> list[ExactSolver]:
        """The candidates to try, from the cheapest."""
        if len(self.X) < FEWEST_POINTS:
            return []
        dense = _DENSE.cost(kernel, self.X, columns)
        costs = {solver: solver.cost(kernel, self.X, columns) for solver in _CANDIDATES}
        return sorted((solver for solver in costs if costs[solver] < dense), key=costs.__getitem__)

    def _plan_of(self, solver: ExactSolver, kernel: Kernel) -> Plan:
        if (plan := self._plans.get(type(solver))) is None:
            earlier = self._earlier
            plan = solver.extend(earlier, self.X, None) if earlier else solver.plan(kernel, self.X)
            self._plans[type(solver)] = plan
        return plan
