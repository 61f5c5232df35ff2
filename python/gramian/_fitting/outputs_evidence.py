"""The evidence of correlated outputs, as the core's objective asks for it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from .._inference.observations import Observations
from .._inference.outputs import stacking
from .._inference.outputs.rotation import Rotation
from .._inference.regression import Design, Regression
from .._isa import core
from .._kernels import Kernel
from .._kernels.outputs import separated
from .._solvers import Connection, Noise, Plan, Solver
from .._types import Array
from .evidence import Evaluation, Trials, residual_of
from .outputs import OutputTargets
from .space import SearchSpace


class OutputsEvidence:
    """A `GaussianEvidence` of stacked outputs, rotated to independent ones where they can be."""

    def __init__(
        self,
        space: SearchSpace,
        targets: OutputTargets,
        data: Observations,
        solver: Solver,
        kernel: Kernel,
        client: Connection | None,
    ) -> None:
        self._parts, self._targets, self._data = space.vector.parts, targets, data
        self._kernel, self._planning = space.kernel.caching(), (solver, kernel, client)
        self._separated = separated(self._kernel) if targets.is_separable else None
        self._plan: Plan | None = None
        if self._separated is None:
            self._stacked_plan()  # refuses at once what is too large
        else:
            t = len(space.noises)
            X, Y = data.X[::t, :-1].copy(), data.Y.reshape(-1, t)
            self._unstacked = data._replace(X=X, Y=Y)
            self._unstacked_plan = solver.plan(self._separated.rest, X)

    def renew_plan(self, kernel: Kernel) -> None:
        """As for `GaussianEvidence`."""
        self._plan = self._plan and self._plan.renewed(kernel)

    def residual(self, values: Array, min_jitter: float) -> Array:
        """What the posterior mean leaves of each stacked value."""
        if (rotation := self._rotation(values)) is None:
            return residual_of(self._stacked(self._stacked_plan(), values, min_jitter))
        each = [residual_of(own) for own in self._rotated(rotation, min_jitter)]
        return core.product(np.column_stack(each), rotation.inverse).ravel()

    def function(self, min_jitter: float, restricted: bool) -> core.LikelihoodFunction:
        """As for `GaussianEvidence`."""
        plan = self._plan

        def evaluate(values: Array) -> Evaluation:
            if (rotation := self._rotation(values)) is not None:
                return _of_rotated(rotation, self._rotated(rotation, min_jitter), restricted)
            regression = self._stacked(plan or self._stacked_plan(), values, min_jitter)
            return _of_stacked(regression, values[self._parts["noise"]].copy(), restricted)

        return core.LikelihoodFunction(Trials(evaluate))

    def _rotation(self, values: Array) -> Rotation | None:
        if self._separated is None:
            return None
        own, noise = values[self._parts["kernel"]], values[self._parts["noise"]].copy()
        rotation = Rotation(self._separated, own, noise, self._unstacked.X)
        return rotation if rotation.exists else None

    def _rotated(self, rotation: Rotation, min_jitter: float) -> list[Regression]:
        each = zip(
            rotation.rotated(self._unstacked), rotation.kernels, rotation.noises, strict=True
        )
        return [
            Design(self._targets.trend, own).regress(
                self._unstacked_plan, kernel, Noise(float(noise), own.y_var), min_jitter
            )
            for own, kernel, noise in each
        ]

    def _stacked_plan(self) -> Plan:
        solver, kernel, client = self._planning
        self._plan = self._plan or solver.plan(kernel, self._data.X, client)
        return self._plan

    @cached_property
    def _design(self) -> Design:
        return Design(self._targets.mean, self._data)

    def _stacked(self, plan: Plan, values: Array, min_jitter: float) -> Regression:
        known = self._data.y_var + values[self._parts["noise"]][stacking.outputs_of(self._data.X)]
        kernel = self._kernel.with_values(values[self._parts["kernel"]].copy())
        return self._design.regress(plan, kernel, Noise(0.0, known), min_jitter)


def _of_stacked(regression: Regression, noise: Array, restricted: bool) -> Evaluation:
    def derivatives(scales: Array) -> tuple[Array, Array | None]:
        gradient = stacking.gradient(regression, noise, scales[0], restricted)
        return gradient, stacking.information(regression, noise, scales[0])

    degrees, logdet = regression.degrees_and_logdet(restricted)
    return Evaluation(-logdet / 2, derivatives, regression.misfit, degrees)


def _of_rotated(rotation: Rotation, each: list[Regression], restricted: bool) -> Evaluation:
    def derivatives(scales: Array) -> tuple[Array, Array | None]:
        return rotation.derivatives(each, scales[0], restricted, True)

    degrees, logdets = zip(*(own.degrees_and_logdet(restricted) for own in each), strict=True)
    constant = degrees[0] * rotation.logdet - sum(logdets) / 2
    return Evaluation(constant, derivatives, np.sum([own.misfit for own in each], 0), sum(degrees))
