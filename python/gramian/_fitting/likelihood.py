"""The likelihood of some data under any solver, as the core's objective asks for it."""

from __future__ import annotations

import numpy as np

from .._errors import NotPositiveDefiniteError
from .._inference.gaussian import Design, Regression, certain_points
from .._isa import core
from .._kernels import Kernel
from .._solvers import Solver
from .._types import Array


def source(
    solver: Solver, kernel: Kernel, noise: float, design: Design, floor: float, restricted: bool
) -> core.Source:
    """For kernels near this one. The core needs no help with a dense factor of uncertain points."""
    problem, kernel = design.problem, kernel._remembering()
    plan = solver._plan(kernel, problem)
    if solver._is_dense(kernel, problem) and not certain_points(kernel, noise, problem):
        return core.Source(kernel._compiled(problem.X.shape[1]), *problem[:4], floor, restricted)

    def regress(values: Array) -> Evaluation | None:
        try:
            factor = plan(kernel._with_values(values[:-1].copy()), values.item(-1), floor)
            return Evaluation(Regression(design, factor), restricted)
        except NotPositiveDefiniteError:
            return None

    return core.Source(regress)


class Evaluation:
    """A regression, with the interface of cpp/gramian/fitting/regression.hpp."""

    def __init__(self, regression: Regression, restricted: bool) -> None:
        self._regression, self._restricted = regression, restricted
        self.misfit = regression.misfit
        self.degrees, self.logdet = regression.degrees_and_logdet(restricted)

    def derivatives(self, scales: Array) -> tuple[Array, Array | None]:
        """The gradient, and the average information if the solver gives it."""
        regression, factor = self._regression, self._regression.factor
        gradient = regression.gradient(scales, self._restricted)
        gradient[-1] *= factor.noise
        return gradient, factor.information(lambda M: regression.residual(M) / np.sqrt(scales))
