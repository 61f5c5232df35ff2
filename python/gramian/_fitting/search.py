"""Climbs a smooth function within bounds, in few evaluations. It knows nothing of models."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np

from .._types import Array
from .threads import one_blas_thread

_FIRST_RADIUS, _LARGEST_RADIUS = 1.5, 6.0
_NEWTON_STEPS, _SCIPY_STEPS = 60, 500
_SECANTS = 4  # that correct a point's own curvature
_LEAST_CURVATURE = 1e-13
_THREADED_SIZE = 32  # from which BLAS may start threads for a matrix


class Point(ABC):
    """A function at one argument. The value is known; derivatives cost more, and wait."""

    x: Array
    #: Minus infinity where the function cannot be computed.
    value: float

    @abstractmethod
    def derivatives(self) -> tuple[Array, Array | None]:
        """The gradient, and if there is one, a semidefinite stand-in for minus the Hessian."""

    def improved(self) -> Point:
        """A point within the bounds that is at least as high, and costs nothing more."""
        return self


class Summit(NamedTuple):
    """Where a climb ended."""

    x: Array
    value: float
    converged: bool
    #: The last estimate of minus the Hessian, with which a similar function can be started.
    curvature: Array


class Search(NamedTuple):
    """A function to maximise over a box, of arguments in which a step of one is a large step."""

    function: Callable[[Array], Point]
    low: Array
    high: Array
    #: The gain that is not worth another step.
    tolerance: float
    #: Whether arguments that creep towards a bound, for ever smaller gains, are put on it.
    finishes: bool = False

    def at(self, x: Array) -> Point:
        """The function at the nearest argument within the bounds, improved."""
        return self.function(np.minimum(np.maximum(x, self.low), self.high)).improved()

    def climb(self, start: Point, curvature: Array | None = None) -> Summit:
        """Take Newton steps, and if their model of the function fails, hand over to SciPy.

        `curvature` serves where the points have none of their own.
        """
        with one_blas_thread() if len(start.x) >= _THREADED_SIZE else nullcontext():
            summit = self._newton(start, curvature)
        return summit if summit.converged else self._scipy(summit)

    def _newton(self, point: Point, given: Array | None) -> Summit:
        """Steps within a trust region, on a curvature that the latest steps correct."""
        gradient, own = point.derivatives()
        model = own if own is not None else given if given is not None else np.eye(len(gradient))
        radius, earlier = _FIRST_RADIUS, np.abs(gradient)
        secants: list[tuple[Array, Array]] = []
        for _ in range(_NEWTON_STEPS):
            step = _bounded_step(gradient, model, self.low - point.x, self.high - point.x, radius)
            length = math.sqrt(step @ step)
            promised = gradient @ step - step @ model @ step / 2
            # A slope that steepens along a long step is the edge of a plateau, not a summit.
            steepens = (np.abs(gradient) > 2 * earlier + _LEAST_CURVATURE) & (np.abs(step) > 0.5)
            if not promised > self.tolerance and not steepens.any():
                if self.finishes:
                    point = self._finished(point, gradient, model if own is None else own)
                return Summit(point.x, point.value, True, model)
            trial = self.at(point.x + step)
            gain = trial.value - point.value
            if gain < promised / 4:
                radius = length * (0.5 if gain > 0 else 0.25)
            elif gain > promised / 2:
                radius = min(max(radius, 2 * length), _LARGEST_RADIUS)
            if gain > 0:
                slope, own = trial.derivatives()
                secants.append((trial.x - point.x, gradient - slope))
                if own is None:
                    model = _corrected(model, secants[-1:])
                else:
                    model = _corrected(own, _nearby(secants[-_SECANTS:]))
                point, gradient, earlier = trial, slope, np.abs(gradient)
            del trial  # so that it is freed before the next is made
        return Summit(point.x, point.value, False, model)

    def _finished(self, point: Point, gradient: Array, curvature: Array) -> Point:
        """Tries the bound for each argument whose own Newton step would go far past a unit."""
        bound = np.where(gradient > 0, self.high, self.low)
        creeping = np.abs(gradient) > 10 * curvature.diagonal() + 100 * _LEAST_CURVATURE
        creeping &= bound != point.x
        if not creeping.any():
            return point
        trial = self.at(np.where(creeping, bound, point.x))
        return trial if trial.value > point.value else point

    def _scipy(self, start: Summit) -> Summit:
        """L-BFGS-B, in units that make the start's curvature at most one along each axis."""
        from scipy.optimize import Bounds, minimize

        unit, best = 1 / np.sqrt(np.maximum(start.curvature.diagonal(), 1)), start

        def negated(z: Array) -> tuple[float, Array]:
            nonlocal best
            point = self.function(np.clip(start.x + unit * z, self.low, self.high))
            if point.value > best.value:
                best = best._replace(x=point.x, value=point.value)
            if point.value == -math.inf:
                return 1.0, np.zeros_like(z)  # worse than the start, so the step is shortened
            return start.value - point.value, -unit * point.derivatives()[0]

        with one_blas_thread():
            result = minimize(
                negated,
                np.zeros_like(unit),
                jac=True,
                method="L-BFGS-B",
                bounds=Bounds((self.low - start.x) / unit, (self.high - start.x) / unit),
                options={"maxfun": _SCIPY_STEPS, "maxcor": 30, "ftol": self.tolerance / 10},
            )
        return best._replace(converged=result.status != 1)


def _nearby(secants: Sequence[tuple[Array, Array]]) -> Sequence[tuple[Array, Array]]:
    """The secants since the last one that was too long to tell the curvature at its end."""
    long = [i for i, (step, _) in enumerate(secants) if np.abs(step).max() > 1]
    return secants[long[-1] + 1 :] if long else secants


def _corrected(curvature: Array, secants: Sequence[tuple[Array, Array]]) -> Array:
    """BFGS updates by steps and the falls of the gradient along them, with Powell's damping."""
    for step, fall in secants:
        expected = curvature @ step
        modelled, found = step @ expected, step @ fall
        if not modelled > _LEAST_CURVATURE:
            continue
        if found < 0.2 * modelled:
            share = 0.8 * modelled / (modelled - found)
            fall, found = share * fall + (1 - share) * expected, 0.2 * modelled
        curvature = (
            curvature + fall[:, None] * (fall / found) - expected[:, None] * (expected / modelled)
        )
    return curvature


def _bounded_step(
    gradient: Array, curvature: Array, low: Array, high: Array, radius: float
) -> Array:
    """A step up the quadratic model. An argument that meets its bound stays on it."""
    step = np.zeros_like(gradient)
    free = np.flatnonzero(np.where(gradient > 0, high, -low) > 0)
    while len(free):
        here, rows = step[free], curvature[free]
        step[free] = 0
        aim = _round_step(gradient[free] - rows @ step, rows[:, free], radius)
        allowed = np.minimum(np.maximum(aim, low[free]), high[free])
        crossing = np.flatnonzero(allowed != aim)
        if not len(crossing):
            step[free] = aim
            break
        shares = (allowed - here)[crossing] / (aim - here)[crossing]
        first = crossing[~(shares > shares.min())]  # never empty, even for NaN
        step[free] = here + shares.min() * (aim - here)
        step[free[first]] = allowed[first]
        free = np.delete(free, first)
    return step


def _round_step(gradient: Array, curvature: Array, radius: float) -> Array:
    """The top of the model within a ball, by Moré and Sorensen's iteration on the damping."""
    diagonal = np.abs(curvature.diagonal())
    damping = max(_LEAST_CURVATURE, (np.abs(gradient) / radius - diagonal).max())
    for _ in range(30):
        try:
            root = np.linalg.inv(
                np.linalg.cholesky(curvature + np.diag(1e-12 * diagonal + damping))
            )
        except np.linalg.LinAlgError:
            damping *= 100
            continue
        step: Array = (root @ gradient) @ root
        length = math.sqrt(step @ step)
        if length <= 1.1 * radius:
            return step
        damping += length**2 / np.square(root @ step).sum() * (length / radius - 1)
    return gradient * (radius / (math.sqrt(gradient @ gradient) or 1))
