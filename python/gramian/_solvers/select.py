"""The solver of a model that names none: the cheapest of the exact ones.

The choice depends on the points, the kernel and the noise, never on the speed of the machine.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from operator import itemgetter
from typing import TypeVar, cast

import numpy as np

from .._kernels import Kernel
from .._types import Array
from .base import ExactSolver, NotApplicableError, Plan, Solver
from .dense import Dense, DenseFactor
from .distributed import Connection
from .draws import FEWEST_QUERIES, PriorSampler
from .factor import Factor, System
from .hierarchical import Hierarchical
from .low_rank import LEAST_BUDGET, LowRank, LowRankPlan
from .state_space import StateSpace, sequential_sampler

_Result = TypeVar("_Result")

#: Nothing is faster than a dense factor of fewer points than this.
FEWEST_POINTS = 64

#: A fit looks for a low rank from this many points and this smoothness on. Below either, it gains
#: more from evaluating the dense likelihood within the core.
_FEWEST_FITTED, _LEAST_FITTED = 800, 5

_LOW_RANK = LowRank()
#: Those that may be cheaper than the dense solver, which serves where they do not.
_CANDIDATES: tuple[ExactSolver, ...] = (StateSpace(), Hierarchical())


class Automatic(Solver, abstract=True):
    """Its factors name the solver that it chose, so it never appears in a description."""

    #: What serves where no other does.
    dense = Dense()

    def plan(self, kernel: Kernel, X: Array, client: Connection | None = None) -> Plan:
        return self.dense.plan(kernel, X) if len(X) < FEWEST_POINTS else Choice(self, X, None)

    def extend(self, factor: Factor, X: Array, client: Connection | None) -> Plan:
        if len(X) < FEWEST_POINTS:
            return self.dense.extend(factor, X, None)
        return Choice(self, X, factor)

    def draw(self, factor: Factor, Q: Array, count: int, rng: np.random.Generator) -> Array | None:
        if isinstance(factor.plan, LowRankPlan):
            return _LOW_RANK.draw(factor, Q, count, rng)
        return super().draw(factor, Q, count, rng)

    def prior_sampler(
        self, factor: Factor, Q: Array, count: int, rng: np.random.Generator
    ) -> PriorSampler | None:
        """Many queries are drawn along the line, however few the data."""
        own: Solver = factor.plan.solver
        if len(Q) >= FEWEST_QUERIES and type(own) is type(self.dense):
            sampler = sequential_sampler(factor.kernel, factor.X, Q, count, rng)
            if sampler is not None:
                return sampler
        return own.prior_sampler(factor, Q, count, rng)


class Choice(Plan):
    """Tries the exact solvers from the cheapest, and makes the plan of each when it is needed.

    The cost of the low-rank solver shows only in its search, so it goes before each of the others,
    and may take as long as that one would.
    """

    def __init__(self, solver: Automatic, X: Array, earlier: Factor | None) -> None:
        super().__init__(solver, X)
        self._dense, self._earlier = solver.dense, earlier
        self._plans: dict[type, Plan] = {}

    def factor_system(self, system: System) -> Factor:
        kernel, columns = system.kernel, system.B.shape[1]
        dense = self._dense.cost(kernel, self.X, columns)
        for cost, solver in self._cheaper_than(dense, kernel, columns):
            if cost >= LEAST_BUDGET and (factor := self._low_rank(system, cost)):
                return factor
            try:
                return self._plan_of(solver, kernel).factor_system(system)
            except NotApplicableError:
                continue
        if dense < LEAST_BUDGET:
            return self._plan_of(self._dense, kernel).factor_system(system)
        if not self._extends_dense() and (factor := self._low_rank(system, dense)):
            return factor
        return self._last_resort(kernel, lambda plan: plan.factor_system(system))

    def is_dense(self, kernel: Kernel, columns: int) -> bool:
        may_compress = len(self.X) >= _FEWEST_FITTED and kernel.smoothness >= _LEAST_FITTED
        if may_compress or self._has_candidate(kernel, columns):
            return False
        return self._plan_of(self._dense, kernel).is_dense(kernel, columns)

    def require_affordable(self, system: System) -> None:
        if not self._has_candidate(system.kernel, system.B.shape[1]):
            self._last_resort(system.kernel, lambda plan: plan.require_affordable(system))

    def _has_candidate(self, kernel: Kernel, columns: int) -> bool:
        return bool(self._cheaper_than(self._dense.cost(kernel, self.X, columns), kernel, columns))

    def _cheaper_than(
        self, limit: float, kernel: Kernel, columns: int
    ) -> list[tuple[float, ExactSolver]]:
        """The candidates with their costs, from the cheapest."""
        found = []
        for solver in _CANDIDATES:
            if (cost := solver.cost(kernel, self.X, columns)) < limit:
                found.append((cost, solver))
        return sorted(found, key=itemgetter(0)) if len(found) > 1 else found

    def _low_rank(self, system: System, budget: float) -> Factor | None:
        kernel = system.kernel
        if budget < _LOW_RANK.cost(kernel, self.X, system.B.shape[1]):
            return None
        plan = cast(LowRankPlan, self._plan_of(_LOW_RANK, kernel))
        return plan.factor_within(system, budget)

    def _extends_dense(self) -> bool:
        """Whether a few rows are added to a dense factor, which is far cheaper than its `cost`.

        A growing model is judged afresh whenever it passes a power of two.
        """
        earlier, bits = self._earlier, len(self.X).bit_length()
        return isinstance(earlier, DenseFactor) and len(earlier.X).bit_length() == bits

    def _last_resort(self, kernel: Kernel, use: Callable[[Plan], _Result]) -> _Result:
        """Use the dense plan. If that cannot fit, a low rank serves however small the noise."""
        try:
            plan = self._plan_of(self._dense, kernel)
        except MemoryError as error:
            if _LOW_RANK.cost(kernel, self.X, 1) == math.inf:
                raise
            try:
                return use(self._plan_of(_LOW_RANK, kernel))
            except NotApplicableError as reason:
                raise error from reason
        return use(plan)

    def _plan_of(self, solver: ExactSolver, kernel: Kernel) -> Plan:
        if (plan := self._plans.get(type(solver))) is None:
            earlier = self._earlier
            plan = solver.extend(earlier, self.X, None) if earlier else solver.plan(kernel, self.X)
            self._plans[type(solver)] = plan
        return plan
