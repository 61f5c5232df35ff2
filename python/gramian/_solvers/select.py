"""The solver of a model that names none: the cheapest of the exact ones.

The choice depends on the points, the kernel and the noise, never on the speed of the machine.
"""

from __future__ import annotations

import math
from bisect import insort
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TypeVar

import numpy as np

from .._errors import ModelWarning, warn
from .._isa import core
from .._kernels import Kernel
from .._types import Array
from .base import ExactSolver, NotApplicableError, Plan, Solver
from .dense import Dense, DenseFactor, alternative
from .distributed import Connection
from .factor import Factor, Noise, System
from .grouped import Grouped
from .hierarchical import Hierarchical
from .low_rank import LowRank
from .state_space import StateSpace

_Result = TypeVar("_Result")

#: Nothing is faster than a dense factor of fewer points than this.
FEWEST_POINTS = 64

#: A user is told of dense work that may take more nanoseconds than this.
_LONG_WAIT = 120e9

#: Those that may be cheaper than the dense solver, which serves where they do not.
_CANDIDATES: tuple[ExactSolver, ...] = (StateSpace(), Hierarchical(), Grouped(), LowRank())


class Automatic(Solver, abstract=True):
    """Its factors name the solver that it chose, so it never appears in a description.

    A fit says how many `expected_factors` it will take, so that the user hears of a long wait.
    """

    #: What serves where no other does.
    dense = Dense()
    expected_factors: int

    def __init__(self, expected_factors: int = 0) -> None:
        vars(self)["expected_factors"] = expected_factors

    def plan(
        self, kernel: Kernel, X: Array, client: Connection | None = None, head: Factor | None = None
    ) -> Plan:
        if len(X) < FEWEST_POINTS:
            return self.dense.plan(kernel, X, None, head)
        return Choice(self, X, head)


class Choice(Plan):
    """Tries the exact solvers from the cheapest, and makes the plan of each when it is needed.

    A solver that `searches` goes before each dearer one, and may take as long as that one would.
    """

    def __init__(self, solver: Automatic, X: Array, head: Factor | None) -> None:
        super().__init__(solver, X)
        self._dense, self._head = solver.dense, head
        self._plans: dict[type, Plan] = {}
        self._unannounced_factors = solver.expected_factors

    def factor_system(self, system: System) -> Factor:
        kernel, searching = system.kernel, list[ExactSolver]()

        def search(budget: float) -> Factor | None:
            factors = (self._plan_of(s, kernel).factor_within(system, budget) for s in searching)
            return next(filter(None, factors), None)

        dense_cost = self._dense.cost(kernel, self.X, system.B.shape[1])
        for cost, solver in self._cheaper_than(dense_cost, kernel, system.B.shape[1]):
            if solver.searches:
                searching.append(solver)
                continue
            with suppress(NotApplicableError):
                return search(cost) or self._plan_of(solver, kernel).factor_system(system)
        if searching and not self._extends_dense() and (factor := search(dense_cost)):
            return factor

        def factor_of(plan: Plan) -> Factor:
            if plan.solver is self._dense:
                self._announce_dense(kernel)
            return plan.factor_system(system)

        return self._last_resort(kernel, factor_of)

    def is_dense(self, kernel: Kernel, columns: int) -> bool:
        if any(s.may_speed_up_a_fit(kernel, len(self.X)) for s in self._rivals(kernel, columns)):
            return False
        plan = self._plan_of(self._dense, kernel)
        self._announce_dense(kernel)
        return plan.is_dense(kernel, columns)

    def require_affordable(self, system: System) -> None:
        if all(solver.searches for solver in self._rivals(system.kernel, system.B.shape[1])):
            self._last_resort(system.kernel, lambda plan: plan.require_affordable(system))

    def _announce_dense(self, kernel: Kernel) -> None:
        """Warn, before the first dense factor, if all the expected ones may take minutes."""
        factors, self._unannounced_factors = self._unannounced_factors, 0
        if factors and factors * self._dense.cost(kernel, self.X, 1) > _LONG_WAIT:
            warn(
                f"an exact fit of {len(self.X)} points under this kernel needs the dense solver,"
                f" and may take minutes or more. {alternative(kernel)}. With solver=gm.Dense() the"
                " fit goes ahead without this warning",
                ModelWarning,
            )

    def _rivals(self, kernel: Kernel, columns: int) -> list[ExactSolver]:
        """The candidates that may be cheaper than the dense solver."""
        dense_cost = self._dense.cost(kernel, self.X, columns)
        return [solver for _, solver in self._cheaper_than(dense_cost, kernel, columns)]

    def _cheaper_than(
        self, limit: float, kernel: Kernel, columns: int
    ) -> Iterator[tuple[float, ExactSolver]]:
        """The candidates with their costs, from the cheapest.

        A candidate's whole cost is found only once its `least_cost` is the lowest that is left.
        """
        arguments = kernel, self.X, columns
        queue = sorted((s.least_cost(*arguments), i, False) for i, s in enumerate(_CANDIDATES))
        while queue and queue[0][0] < limit:
            cost, i, is_whole = queue.pop(0)
            if is_whole:
                yield cost, _CANDIDATES[i]
            else:
                insort(queue, (_CANDIDATES[i].cost(*arguments), i, True))

    def _extends_dense(self) -> bool:
        """Whether a few rows are added to a dense factor, which is far cheaper than its `cost`.

        A growing model is judged afresh whenever it passes a power of two.
        """
        head, bits = self._head, len(self.X).bit_length()
        return isinstance(head, DenseFactor) and len(head.X).bit_length() == bits

    def _last_resort(self, kernel: Kernel, use: Callable[[Plan], _Result]) -> _Result:
        """Use the dense plan. If that cannot fit, a solver that searches has no budget to keep."""
        try:
            plan = self._plan_of(self._dense, kernel)
        except MemoryError as error:
            for solver in _CANDIDATES:
                if solver.searches and solver.cost(kernel, self.X, 1) < math.inf:
                    try:
                        return use(self._plan_of(solver, kernel))
                    except NotApplicableError as reason:
                        error.__cause__ = reason
            raise
        return use(plan)

    def _plan_of(self, solver: ExactSolver, kernel: Kernel) -> Plan:
        if (plan := self._plans.get(type(solver))) is None:
            plan = self._plans[type(solver)] = solver.plan(kernel, self.X, None, self._head)
        return plan


def exact_cost(kernel: Kernel, X: Array) -> float:
    """The most nanoseconds that the default takes for a factor, with repeated points merged."""
    if core.sample_has_repeats(X):
        X = X[core.number_sites(X)[1]]
    solvers = (Automatic.dense, *(solver for solver in _CANDIDATES if not solver.searches))
    return min(solver.cost(kernel, X, 1) for solver in solvers)


def has_structure(kernel: Kernel, X: Array, noise: Noise, budget: float) -> bool:
    """Whether a solver that `searches` finds an exact factor within so many nanoseconds."""
    system = System(kernel, X, noise, np.ones((len(X), 1)), 0, 0.0)
    return any(
        solver.plan(kernel, X).factor_within(system, budget)
        for solver in _CANDIDATES
        if solver.searches and solver.cost(kernel, X, 1) <= budget
    )
