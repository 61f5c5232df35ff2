"""The likelihood of some data under any solver, as the core's objective asks for it."""

from __future__ import annotations

import math

import numpy as np

from .._errors import NotPositiveDefiniteError
from .._isa import core
from .._kernels import Kernel
from .._models.regression import Design, Regression
from .._solvers import Factor, Solver
from .._types import Array


def source(
    solver: Solver, kernel: Kernel, noise: float, design: Design, floor: float, restricted: bool
) -> core.Source:
    """For kernels near this one. The core needs no help with a dense factor of uncertain points."""
    problem, kernel = design.problem, kernel._remembering()
    plan = solver._plan(kernel, problem)
    uncertain = noise > 0 or all(leaf._never_zero for leaf in kernel._leaves())
    if uncertain and solver._is_dense(kernel, problem):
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
        self.degrees = regression.degrees(restricted)

    def log_likelihood(self, scales: Array) -> float:
        """Target j has the covariance scales[j] K."""
        return self._regression.log_likelihood(scales, self._restricted)

    def derivatives(self, scales: Array) -> tuple[Array, Array | None]:
        """The gradient, and the average information if the solver can give it."""
        gradient = self._regression.gradient(scales, self._restricted)
        return self._by_logarithms(gradient), self._information(scales)

    def _by_logarithms(self, derivatives: Array) -> Array:
        derivatives[..., -1] *= self._regression.factor.noise
        return derivatives

    def _information(self, scales: Array) -> Array | None:
        """½ VᵀPV, where V = dK α, and P is K⁻¹ less the trend's share."""
        regression, t = self._regression, len(scales)
        factor = regression.factor
        if type(factor).derivative_products is Factor.derivative_products:
            return None  # before the solve, which can cost as much as the likelihood
        solved = factor.solved()
        alpha = regression.residual(solved) / np.sqrt(scales)
        parts = []
        for target in range(0, t, math.ceil(t / core.informants)):
            products = factor.derivative_products(np.ascontiguousarray(alpha[:, target]))
            if products is None:
                return None
            V = self._by_logarithms(products)
            parts.append(core.product(V.T, factor.solve(V)))
            if solved.shape[1] > t:
                U = core.product(core.product(V.T, solved[:, t:]), regression.root)
                parts[-1] -= core.product(U, U.T)
        total = sum(parts[1:], parts[0])
        return (total + total.T) * (t / len(parts) / 4)
