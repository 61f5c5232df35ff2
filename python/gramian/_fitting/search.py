"""Climbs an objective by the core's Newton steps, and where their model of it fails, by SciPy's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._blas_threads import one_blas_thread
from .._isa import core
from .._types import Array

_NEWTON_STEPS, _SCIPY_STEPS = 60, 500


class Summit(NamedTuple):
    """Where a climb ended."""

    x: Array
    value: float
    converged: bool
    #: The last estimate of minus the Hessian, with which a similar function can be started.
    curvature: Array


class Route(NamedTuple):
    """What a climb is given."""

    #: A row each. It sets out from the highest, and any tether pulls it towards the first.
    starts: Array
    #: Serves where the objective has none of its own.
    curvature: Array | None = None


class Search(NamedTuple):
    """An objective to maximise over a box, of arguments in which a step of one is a large step."""

    objective: core.Objective
    low: Array
    high: Array

    def value(self, x: Array) -> float:
        """Without any tether; minus infinity where it cannot be computed."""
        return self.objective.at(x, None, False)[0]

    def best(self, groups: Array) -> tuple[Array, Array]:
        """The highest in each group of starts (groups, starts, arguments), and its value.

        A start is first put within the bounds, and given its best scale.
        """
        count, each, size = groups.shape
        starts, values = self.objective.improved(groups.reshape(-1, size))
        chosen = values.reshape(count, each).argmax(axis=1) + np.arange(0, len(values), each)
        return starts[chosen], values[chosen]

    def climb(
        self, routes: Sequence[Route], tolerance: float, finishes: bool = False
    ) -> list[Summit]:
        """Climb each route, until no step would gain `tolerance`.

        If it `finishes`, arguments that creep towards a bound for ever smaller gains are put on it.
        """
        ends = map(Summit._make, self.objective.climb(routes, tolerance, _NEWTON_STEPS, finishes))
        return [
            end if end.converged else self._scipy(end, route.starts[0], tolerance)
            for end, route in zip(ends, routes, strict=True)
        ]

    def _scipy(self, start: Summit, anchor: Array, tolerance: float) -> Summit:
        """L-BFGS-B, in units that make the start's curvature at most one along each axis."""
        from scipy.optimize import Bounds, minimize

        unit, best = 1 / np.sqrt(np.maximum(start.curvature.diagonal(), 1)), start

        def negated(z: Array) -> tuple[float, Array]:
            nonlocal best
            x = np.clip(start.x + unit * z, self.low, self.high)
            value, gradient = self.objective.at(x, anchor, True)
            if value > best.value:
                best = best._replace(x=x, value=value)
            if value == -math.inf:
                return 1.0, np.zeros_like(z)  # worse than the start, so the step is shortened
            return start.value - value, -unit * gradient

        with one_blas_thread():
            result = minimize(
                negated,
                np.zeros_like(unit),
                jac=True,
                method="L-BFGS-B",
                bounds=Bounds((self.low - start.x) / unit, (self.high - start.x) / unit),
                options={"maxfun": _SCIPY_STEPS, "maxcor": 30, "ftol": tolerance / 10},
            )
        return best._replace(converged=result.status != 1)
