"""Local maximisation: the core's trust-region Newton method, and then L-BFGS-B if that stalls."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from .._blas_threads import one_blas_thread
from .._isa import core
from .._types import Array

_NEWTON_STEPS = 60
_LBFGSB_EVALUATIONS, _LBFGSB_CORRECTIONS = 500, 30
#: L-BFGS-B stops when a step gains less than this share of the tolerance.
_LBFGSB_TOLERANCE_SHARE = 0.1


class Optimum(NamedTuple):
    """Where a local search ended."""

    x: Array
    value: float
    converged: bool
    #: The last estimate of minus the Hessian, with which a similar function can be started.
    curvature: Array


class Start(NamedTuple):
    """What a local search is given."""

    #: A start in each row. The search takes the best, and centres any proximal term on the first.
    candidates: Array
    #: An estimate of minus the Hessian, used if the objective supplies none.
    curvature: Array | None = None


class Optimizer(NamedTuple):
    """An objective to maximise over a box, of arguments in which a step of one is a large step."""

    objective: core.Objective
    low: Array
    high: Array
    #: The precision of the objective's normal prior about the start of each search.
    proximal_precision: float = 0.0

    def value(self, x: Array) -> float:
        """The objective without any proximal term; minus infinity where it cannot be computed."""
        return self.objective.at(x, None, False)[0]

    def best(
        self, groups: Sequence[Array], tabu: tuple[float, float] = (0, 0)
    ) -> tuple[Array, Array]:
        """The best start in each group (starts, arguments), and its value.

        A start is first put within the bounds, and given its best scale. A value within the
        `tabu` interval counts as minus infinity.
        """
        starts, values = self.objective.profiled(np.concatenate(groups))
        values = np.where((tabu[0] < values) & (values < tabu[1]), -math.inf, values)
        edges = pairwise(accumulate(map(len, groups), initial=0))
        chosen = [first + values[first:last].argmax() for first, last in edges]
        return starts[chosen], values[chosen]

    def maximize(
        self,
        starts: Sequence[Start],
        tolerance: float,
        tries_bounds: bool = False,
        rival: float = -math.inf,
    ) -> list[Optimum]:
        """Search from each start, until no step would gain `tolerance`, or much on a `rival` value.

        If it `tries_bounds`, arguments whose supremum is at a bound are put on it. The values
        are without any proximal term.
        """
        ends = self.objective.maximize(starts, tolerance, _NEWTON_STEPS, tries_bounds, rival)
        optima = []
        for end, start in zip(map(Optimum._make, ends), starts, strict=True):
            centre = start.candidates[0]
            optimum = end if end.converged else self._lbfgsb(end, centre, tolerance)
            penalty = self.proximal_precision * math.dist(optimum.x, centre) ** 2 / 2
            optima.append(optimum._replace(value=optimum.value + penalty))
        return optima

    def _lbfgsb(self, start: Optimum, centre: Array, tolerance: float) -> Optimum:
        """L-BFGS-B, in units that make the start's curvature at most one along each axis."""
        from scipy.optimize import Bounds, minimize

        unit, best = 1 / np.sqrt(np.maximum(start.curvature.diagonal(), 1)), start

        def negated(z: Array) -> tuple[float, Array]:
            nonlocal best
            x = np.clip(start.x + unit * z, self.low, self.high)
            value, gradient = self.objective.at(x, centre, True)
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
                options={
                    "maxfun": _LBFGSB_EVALUATIONS,
                    "maxcor": _LBFGSB_CORRECTIONS,
                    "ftol": _LBFGSB_TOLERANCE_SHARE * tolerance,
                },
            )
        return best._replace(converged=result.status != 1)
