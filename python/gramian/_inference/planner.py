"""Where the plans for a model's factors come from: its solver, a file, or an earlier evaluation."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._kernels import Kernel
from .._solvers import Connection, Factor, Plan, Solver
from .._types import Array

MISCOUNTED = "there must be one jitter and one solver for each factor"


class Stage(NamedTuple):
    """What it takes to make a factor again, on any machine."""

    jitter: float
    solver: Solver


class Planner:
    """Gives a plan for each factor in turn: from the model's solver, unless it has stored `stages`.

    A `solver` that is given here takes the place of the model's.
    """

    def __init__(
        self,
        client: Connection | None = None,
        stages: Sequence[Stage] | None = None,
        solver: Solver | None = None,
    ) -> None:
        self.client, self._solver = client, solver
        self._stages = None if stages is None else deque(stages)
        self._given: list[tuple[Kernel, Array, Plan]] = []
        self._earlier: list[Plan] = []
        self._renews = False
        self._histories: list[deque[Any]] = []
        self._histories_given = 0

    @property
    def stages_left(self) -> int | None:
        """How many stored stages have not been used, if there were any."""
        return None if self._stages is None else len(self._stages)

    def plan(
        self, solver: Solver, kernel: Kernel, X: Array, head: Factor | None = None
    ) -> tuple[Plan, float]:
        """The next plan, and the least jitter of its factor. X begins with any `head`'s points."""
        if self._stages is not None:
            if not self._stages:
                raise ValueError(MISCOUNTED)
            jitter, stored = self._stages.popleft()
            return stored.plan(kernel, X), jitter
        if head is not None:
            return solver.plan(kernel, X, self.client, head), 0.0
        for earlier_kernel, points, plan in self._given:
            if earlier_kernel is kernel and points is X:  # another target at the same points
                return plan, 0.0
        if fitting := [plan for plan in self._earlier if plan.X.shape == X.shape]:
            self._earlier.remove(plan := fitting[0])
            plan = plan.renewed(kernel) if self._renews else plan
        else:
            plan = (self._solver or solver).plan(kernel, X, self.client)
        self._given.append((kernel, X, plan))
        return plan, 0.0

    def history(self, length: int) -> deque[Any]:
        """Where the next problem keeps its latest trials, which `again` hands to its successor."""
        if self._histories_given == len(self._histories):
            self._histories.append(deque(maxlen=length))
        self._histories_given += 1
        return self._histories[self._histories_given - 1]

    def again(self, renews: bool) -> Planner:
        """A planner that gives the same plans, or if it `renews`, those for kernels that moved."""
        planner = Planner(self.client, None, self._solver)
        planner._earlier, planner._renews = [plan for *_, plan in self._given], renews
        planner._histories = self._histories
        return planner
