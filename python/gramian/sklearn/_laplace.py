"""Laplace's approximation under the logistic link, as Gaussian sites.

A step of Newton's method is a regression on sites whose precisions W are the likelihood's
curvatures, and its factor then preconditions further steps. K̃ is K + W⁻¹, and α is K̃⁻¹ times the
sites' values. See Rasmussen and Williams (2006), sections 3.4 and 5.5.
"""

from __future__ import annotations

import math
from typing import cast

import numpy as np

from .._errors import ConvergenceError
from .._inference.observations import Observations
from .._inference.regression import Design
from .._inference.sites import LatentProcess, Marginals, Sites, Update, iterate
from .._inputs import Schema
from .._isa import core
from .._solvers import Noise, ResidualMap
from .._solvers.dense import DenseFactor
from .._types import EPS, Array
from ._covariance import Covariance, KernelOnPoints
from ._evidence import Evidence

#: How many steps of conjugate gradients one factor serves. See benchmarks/tuning/estimators.py.
CONJUGATE_STEPS = 30

_TOLERANCE = 1e-9
#: Steps of conjugate gradients are cheap, and an error of 1e-10 can derail a last line search.
_CONJUGATE_TOLERANCE = 1e-12
#: Rounding moves the mode by up to this times the largest variance and the norm of α.
_ROUNDING = 16 * EPS
_MOST_ROUNDING = 0.1  # at which probabilities are off by about 0.005
_CURVATURE_AT_ZERO = 0.25


class Mode:
    """The approximation under one covariance, for classes y of zero or one.

    The Newton steps start from some sites, or else from f = 0.
    """

    def __init__(
        self, covariance: Covariance, design: Design, start: Sites | None, most_steps: int
    ) -> None:
        self._y = design.data.Y[:, 0]
        self._variance = covariance.largest_variance()
        #: The best α so far, and its f = K α.
        self._point = np.zeros((2, len(self._y)))
        self._log_posterior = -math.inf
        if start is None:
            precisions = np.full((1, len(self._y)), _CURVATURE_AT_ZERO)
            start = Sites((self._y - 0.5) / precisions, precisions)
        nugget = Noise(covariance.white, design.data.y_var)
        process = LatentProcess(design, covariance.plan, covariance.kernel, nugget, self._variance)
        try:
            end = iterate([process], self._update, start, False, _TOLERANCE, most_steps, memory=0)
        except ConvergenceError:
            raise ConvergenceError(
                f"Newton's method has not found the posterior's mode in {most_steps} steps. Lower"
                " the kernel's amplitude, scale X, or raise max_iter_predict"
            ) from None
        self.sites = end.sites
        self.factor = cast(DenseFactor, end.marginals[0].regression.factor)
        #: The mode at the training points.
        self.latent: Array = self._point[1]
        logdet = self.factor.logdet + np.log(self.sites.precisions).sum()  # of I + K W
        self.log_evidence = np.float64(self._log_posterior - logdet / 2)

    def _update(self, marginals: list[Marginals]) -> Update:
        values, variances = marginals[0].site_values, marginals[0].site_variances
        factor = cast(DenseFactor, marginals[0].regression.factor)
        alpha, precisions = factor.solved()[:, 0], 1 / variances
        proposal = np.array([alpha, values - variances * alpha])
        self._log_posterior, self._point, sites = core.maximize_logistic(
            factor.cholesky,
            precisions,
            self._y,
            self._point,
            proposal,
            _CONJUGATE_TOLERANCE,
            CONJUGATE_STEPS,
        )
        self._rounding = _ROUNDING * self._variance * math.sqrt(np.einsum("i,i", alpha, alpha))
        if np.abs(sites[1] * variances - 1).max() <= self._rounding:
            sites = np.array([values, precisions])
        return Update(Sites(sites[:1], sites[1:]), 0.0)

    def require_resolved(self) -> None:
        """Refuse a mode that is mostly rounding. A search may still pass through one."""
        if max(self._rounding, self.factor.jitter * self._variance) > _MOST_ROUNDING:
            raise ConvergenceError(
                "float64 cannot resolve the posterior's mode beside a prior variance of"
                f" {self._variance:.3g}. Scale X, or lower the kernel's amplitude"
            )

    def gradient(self) -> Array:
        """`Solution.gradient`. The mode moves by W⁻¹K̃⁻¹ ∂K α, and log det follows it."""
        factor, precisions = self.factor, self.sites.precisions[0]
        alpha = factor.solved()[:, 0]
        by_kernel, by_noise = factor.gradient(ResidualMap.identity(1), 1, each_noise=True)
        inverse_diagonal = alpha**2 - 2 * by_noise / (1 + factor.jitter)
        by_mode = (1 - inverse_diagonal / precisions) * np.tanh(self.latent / 2) / 2
        adjoint = factor.solve((by_mode / precisions)[:, None])[:, 0]
        through_mode = np.einsum("i,ij->j", adjoint, factor.derivative_products(alpha))
        return np.asarray(np.append(by_kernel, by_noise.sum()) + through_mode)


def laplace_evidence(kernel: KernelOnPoints, y: Array, most_steps: int) -> Evidence:
    """The evidence of classes y. Each mode is sought from the sites of the last."""
    n = len(y)
    # The points are the plan's, and may be objects.
    data = Observations(np.empty((n, 0)), y[:, None], np.zeros(n), True, Schema(0, None, None))
    design, sites = Design(None, data), None

    def solve(covariance: Covariance) -> Mode:
        nonlocal sites
        mode = Mode(covariance, design, sites, most_steps)
        sites = mode.sites
        return mode

    return Evidence(kernel, kernel.plan(), solve)
