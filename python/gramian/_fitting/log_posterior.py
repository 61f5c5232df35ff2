"""The density that outside samplers explore."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .._errors import ConvergenceError
from .._inference.dispatch import infer
from .._inference.gaussian import Gaussian
from .._inference.model import Model
from .._inference.observations import Observations
from .._solvers import Noise
from .._types import Array, ArrayLike


class LogPosterior:
    """The log density of `theta` given some data, up to a constant: see `GP.log_posterior`.

    It can be pickled, and shared between threads.
    """

    def __init__(self, model: Model, data: Observations, restricted: bool) -> None:
        self._given = model, data, restricted
        model = model.for_data(data)
        self._model, self._plan = model.caching(), None
        try:  # This refuses what no theta would mend, such as a kernel for other columns.
            latent = infer(self._model, data, warns=False)
        except ConvergenceError:
            return
        # Plain regression keeps its plan and designs, which can cost more than a factor does.
        if type(latent) is Gaussian:
            self._plan = model.chosen_solver.plan(model.kernel, data.X)
            self._groups = [
                (group.observed.design, group.observed.factor.noise.known, group.scales)
                for group in latent.groups
            ]

    def __call__(self, theta: ArrayLike) -> float:
        """Return the log density, which is minus infinity for an impossible `theta`."""
        return self._at(self._checked(theta), False)[0]

    def value_and_gradient(self, theta: ArrayLike) -> tuple[float, Array]:
        """Return the log density and its gradient, which is zero for an impossible `theta`."""
        checked = self._checked(theta)
        value, gradient = self._at(checked, True)
        return value, np.zeros(len(checked)) if gradient is None else gradient

    def __reduce__(self) -> tuple[Any, ...]:
        return LogPosterior, self._given

    def _checked(self, theta: ArrayLike) -> Array:
        array = np.asarray(theta, float)
        if array.shape != (len(self._model.vector),):
            raise ValueError(
                f"theta has shape {array.shape}, but the parameters are {self._model.names()}"
            )
        return array

    def _at(self, theta: Array, with_gradient: bool) -> tuple[float, Array | None]:
        vector = self._model.vector
        if not (prior := vector.log_prior(theta)) > -math.inf:
            return -math.inf, None
        try:
            with np.errstate(all="ignore"):
                value, gradient = self._evidence(vector.untransformed(theta), with_gradient)
                if gradient is not None:
                    gradient = vector.pull_back(gradient)
                    gradient += vector.prior_derivatives(theta, *vector.transformed_support)[1]
        except (ConvergenceError, ValueError):  # an overflow, or a matrix that is not definite
            return -math.inf, None
        value += prior
        is_finite = math.isfinite(value) and (gradient is None or np.isfinite(gradient).all())
        return (value, gradient) if is_finite else (-math.inf, None)

    def _evidence(self, parameters: Array, with_gradient: bool) -> tuple[float, Array | None]:
        (_, data, restricted), model = self._given, self._model
        if self._plan is None:
            latent = infer(model.with_parameters(parameters), data, warns=False)
            gradient = latent.gradient(restricted) if with_gradient else None
            return latent.log_evidence(restricted), gradient
        values, parts = model.vector.values_at(parameters), model.vector.parts
        kernel, noise = model.kernel.with_values(values[parts["kernel"]]), values[parts["noise"]]
        plan, value, gradient = self._plan.renewed(kernel), 0.0, None
        for design, known, scales in self._groups:
            regression = design.regress(plan, kernel, Noise(noise.item(), known)).refined()
            value += regression.log_likelihood(scales, restricted)
            if with_gradient:
                own = regression.gradient(scales, restricted)
                gradient = own if gradient is None else gradient + own
        return value, gradient
