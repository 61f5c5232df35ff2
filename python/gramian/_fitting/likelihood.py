"""The objective of a fit, with its best scale in closed form, and its average information."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from .. import _checks
from .._errors import NotPositiveDefiniteError
from .._isa import core
from .._models.regression import Design, Regression
from .._solvers import Factor, Plan
from .._types import Array
from .penalties import Penalty
from .search import Point
from .space import Space

_INFORMANTS = 3  # targets from which the information is estimated
_LEAST_MISFIT = 1e-100


@dataclass(frozen=True)
class Likelihood:
    """The log likelihood of some data and the log priors, as a function of a point in `space`."""

    space: Space
    design: Design
    plan: Plan
    floor: float
    restricted: bool
    #: Whether each target has its own scale.
    separate: bool
    penalties: Sequence[Penalty]
    count: Callable[[int], None]

    def regress(self, x: Array) -> Regression:
        """Factor K."""
        self.count(len(self.design.problem.X))
        return Regression(self.design, self.plan(*self.space.at(x), self.floor))

    def __call__(self, x: Array) -> Point:
        try:
            return Evaluation(self, x, self.regress(x))
        except NotPositiveDefiniteError:
            return _Failure(x)


class Evaluation(Point):
    """The objective at x, from a factor whose kernel and noise are smaller by `scale`."""

    def __init__(
        self, likelihood: Likelihood, x: Array, regression: Regression, scale: float = 1.0
    ) -> None:
        self.x = x
        self._likelihood, self._scale = likelihood, scale
        self._regression: Regression | None = regression
        self._derivatives: tuple[Array, Array | None] | None = None
        self._scales = scale * own_scales(regression, likelihood.separate)
        self._penalties = [penalty(x) for penalty in likelihood.penalties]
        value = regression.log_likelihood(self._scales, likelihood.restricted)
        value += sum(each[0] for each in self._penalties)
        self.value = value if math.isfinite(value) else -math.inf

    def improved(self) -> Point:
        """Scale the kernel and the noise together, by the best factor that their bounds allow."""
        space, regression = self._likelihood.space, self._regression
        if not space.scalable or regression is None or self.value == -math.inf:
            return self
        moved = space.gain > 0
        down = ((space.low - self.x)[moved] / space.gain[moved]).max(initial=-math.inf)
        up = ((space.high - self.x)[moved] / space.gain[moved]).min(initial=math.inf)
        if not moved.any() or min(-down, up) < 1e-9:
            return self  # what the search has put on a bound stays there
        degrees = max(regression.degrees(self._likelihood.restricted), 1)
        best = (regression.misfit / self._scales).sum() / (degrees * len(self._scales))
        change = min(max(math.log(best + _LEAST_MISFIT), down), up)
        x = np.minimum(np.maximum(self.x + change * space.gain, space.low), space.high)
        return Evaluation(self._likelihood, x, regression, self._scale * math.exp(change))

    def derivatives(self) -> tuple[Array, Array | None]:
        """Once they are known the factor is let go, so that a search holds only one at a time."""
        if self._derivatives is None:
            assert self._regression is not None
            regression, self._regression = self._regression, None
            gradient = self._by_logarithms(
                regression.gradient(self._scales, self._likelihood.restricted), regression
            )
            curvature = self._information(regression)
            for _, slope, bend in self._penalties:
                gradient += slope
                curvature = None if curvature is None else curvature + np.diag(bend)
            self._derivatives = _checks.representable(gradient), curvature
        return self._derivatives

    def _by_logarithms(self, derivatives: Array, regression: Regression) -> Array:
        derivatives[..., -1] *= regression.factor.noise
        return derivatives[..., self._likelihood.space.free]

    def _information(self, regression: Regression) -> Array | None:
        """½ VᵀPV, where V = dK α, and P is K⁻¹ less the trend's share.

        It is the mean of the observed and the expected information, and costs only O(n²).
        """
        factor, t = regression.factor, len(self._scales)
        if type(factor).derivative_products is Factor.derivative_products:
            return None  # before the solve, which can cost as much as the likelihood
        solved = factor.solved()
        alpha = regression.residual(solved) / np.sqrt(self._scales)
        parts = []
        for target in range(0, t, math.ceil(t / _INFORMANTS)):
            products = factor.derivative_products(np.ascontiguousarray(alpha[:, target]))
            if products is None:
                return None
            V = np.ascontiguousarray(self._by_logarithms(products, regression))
            parts.append(core.product(V.T, factor.solve(V)))
            if solved.shape[1] > t:
                U = core.product(V.T, solved[:, t:]) @ regression.root
                parts[-1] -= U @ U.T
        total = sum(parts[1:], parts[0])
        return (total + total.T) * (t / len(parts) / 4)


class _Failure(Point):
    def __init__(self, x: Array) -> None:
        self.x, self.value = x, -math.inf

    def derivatives(self) -> tuple[Array, Array | None]:
        return np.zeros_like(self.x), None


def own_scales(regression: Regression, separate: bool) -> Array:
    """(t,): the best scales for the targets, among those whose geometric mean is one."""
    if not separate:
        return np.ones(len(regression.misfit))
    logs = np.log(regression.misfit + _LEAST_MISFIT)
    return np.asarray(np.exp(logs - logs.mean()))
