"""An estimator's `log_marginal_likelihood` on checked data."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._errors import NotPositiveDefiniteError, warn
from .._isa import core
from .._solvers import Plan, ResidualMap
from .._types import Array
from ._covariance import Covariance, KernelOnPoints
from ._structure import ADVICE

_NEAR = 1.0  # the distance in theta within which a search has ended beside another value


class Solution(Protocol):
    """The posterior under one covariance."""

    log_evidence: np.float64

    def gradient(self) -> Array:
        """The gradient of `log_evidence`, by the kernel's hyperparameters and its white noise."""


class GaussianSolution:
    """The posterior of targets Y (n, t), whose errors have known variances."""

    def __init__(self, noise: Array, Y: Array, covariance: Covariance) -> None:
        self.factor, self._t = covariance.factor(noise, Y), Y.shape[1]
        log_density = core.log_density(self.factor.quad_diag, None, len(Y), self.factor.logdet)
        self.log_evidence = np.float64(log_density)

    def gradient(self) -> Array:
        return np.concatenate(self.factor.gradient(ResidualMap.identity(self._t), self._t))


class Evidence:
    """A function of `theta`, which is minus infinity where K is not a covariance."""

    def __init__(
        self, kernel: KernelOnPoints, plan: Plan, solve: Callable[[Covariance], Solution]
    ) -> None:
        self._kernel, self._plan, self._solve = kernel, plan, solve
        self._last: tuple[Array, Solution] | None = None
        self._has_solved = False
        self._unaffordable: list[Array] = []

    def __call__(self, theta: Array, eval_gradient: bool) -> Any:
        self._last = None  # frees its factor first
        try:
            covariance = self._kernel.at(self._plan, theta, eval_gradient)
            solution = self._solve(covariance)
        except (NotPositiveDefiniteError, MemoryError) as error:
            if isinstance(error, MemoryError):  # a search turns back from needing a dense factor
                if not self._has_solved:
                    raise
                self._unaffordable.append(theta)
            value = np.float64(-np.inf)
            return (value, np.zeros(len(theta))) if eval_gradient else value
        self._last, self._has_solved = (theta, solution), True
        if not eval_gradient:
            return solution.log_evidence
        return solution.log_evidence, covariance.pull_back(solution.gradient())

    def final(self, theta: Array | None) -> Solution:
        """The solution at the end of a search, or without `theta` for the kernel as it stands."""
        if theta is not None:
            if any(np.abs(theta - other).max() < _NEAR for other in self._unaffordable):
                warn(
                    "the search ended near values that need a dense factor, which does not fit in"
                    f" memory, so better ones may lie beyond. {ADVICE}",
                    ConvergenceWarning,
                )
            if self._last is not None and np.array_equal(self._last[0], theta):
                return self._last[1]
        self._last = None
        return self._solve(self._kernel.at(self._plan, theta, False))
