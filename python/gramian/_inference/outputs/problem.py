"""The choice between the two forms of correlated outputs."""

from __future__ import annotations

from functools import cached_property

from ..._kernels import outputs
from ..._solvers import ExactSolver, Noise
from ..gaussian import Gaussian
from ..latent import Latent
from ..model import Model
from ..observations import Observations
from ..planner import Planner
from ..problem import EXACT, Effort, Problem
from ..regression import Design
from .rotated import Rotated, is_complete
from .rotation import Rotation
from .stacked import StackedProblem


class OutputsProblem(Problem):
    """Complete Gaussian data under one `Outputs` factor are rotated, and all others are stacked.

    Only under an exact solver is the answer for rotated outputs that for the outputs themselves.
    """

    def __init__(self, model: Model, data: Observations, planner: Planner) -> None:
        self._model, self._data, self._planner = model, data, planner
        t = data.Y.shape[1]
        # Stored stages say which form was taken, since rounding may decide that on another machine.
        may_rotate = (
            model.likelihood.is_gaussian
            and is_complete(data)
            and (model.solver is None or isinstance(model.solver, ExactSolver))
            and planner.stages_left in (None, t)
        )
        self._separated = outputs.separated(model.kernel) if may_rotate else None
        if self._separated is None:
            self.parts = [self._stacked]  # which refuses at once what is too large

    @cached_property
    def _stacked(self) -> StackedProblem:
        return StackedProblem(self._model, self._data, self._planner)

    def at(self, model: Model, effort: Effort = EXACT) -> Latent:
        data, separated = self._data, self._separated
        rotation = separated and Rotation(separated, model, data)
        if separated is None or rotation is None or not rotation.exists:
            return self._stacked.at(model, effort)
        parts = []
        for part, target in zip(rotation.models, rotation.rotated(data), strict=True):
            plan, jitter = self._planner.plan(part.chosen_solver, separated.rest, data.X)
            noise, jitter = Noise(part.noise.value, target.y_var), max(jitter, effort.min_jitter)
            regression = Design(part.mean, target).regress(plan, part.kernel, noise, jitter)
            parts.append(
                Gaussian(part, target, regression if effort.is_trial else regression.refined())
            )
        return Rotated(model, data, parts, rotation)
