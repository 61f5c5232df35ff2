"""The search for hyperparameters, of scikit-learn's kernels and of gramian's."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.optimize
from sklearn.exceptions import ConvergenceWarning

from .._blas_threads import one_blas_thread
from .._errors import warn
from .._kernels import Kernel
from .._parameters import Hyperparameter
from .._types import Array, ArrayLike
from ._theta import Theta
from ._translation import GramianTranslation

_DEFAULT_BOUNDS = 1e-5, 1e5  # scikit-learn's
_BOUND_MARGIN = 1e3  # between a value and a default bound
_TRUST_RADIUS = 2.0  # of theta, in each round that follows a stall
_ROUNDS = 12
_LINE_SEARCH_STEPS = 6  # in those rounds
_LEAST_GAIN = 1e-3  # of the log likelihood


def minimize(objective: Any, theta: Array, bounds: Array, tolerance: float) -> tuple[Array, float]:
    """L-BFGS-B as scikit-learn runs it, restarted while the projected gradient exceeds `tolerance`.

    A step may reach a corner of the bounds, where the enormous value can end the line search at its
    start. So the restarts are held within a trust region.
    """
    last_gradient = theta

    # SciPy asks for the gradient right after the value. Its own memo for the pair is slow.
    def value(theta: Array) -> Any:
        nonlocal last_gradient
        loss, last_gradient = objective(theta)
        return loss

    def run(start: Array, box: Array, **options: Any) -> tuple[Array, float, dict[str, Any]]:
        lbfgs: Any = scipy.optimize.fmin_l_bfgs_b
        return lbfgs(value, start, lambda _: last_gradient, bounds=box.tolist(), **options)  # type: ignore[no-any-return]

    low, high = bounds.T
    if (low == high).all():
        return low, objective(low)[0]
    theta, least, report = run(theta, bounds)
    for _ in range(_ROUNDS):
        if np.abs(np.clip(theta - report["grad"], low, high) - theta).max() <= tolerance:
            return theta, least
        box = np.stack(
            [np.maximum(low, theta - _TRUST_RADIUS), np.minimum(high, theta + _TRUST_RADIUS)],
            axis=1,
        )
        end = run(theta, box, maxls=_LINE_SEARCH_STEPS)
        gain = least - end[1]
        if gain > 0:
            theta, least, report = end
        if not gain > _LEAST_GAIN:
            break
    if report["warnflag"]:
        warn(
            f"lbfgs failed to converge ({report['task'].strip(': ')}). Rounding may hide the slope"
            " of the likelihood: raise alpha, add a WhiteKernel, or scale the data",
            ConvergenceWarning,
        )
    return theta, least


def search(
    parameters: SklearnParameters, likelihood: Any, optimize: Any, restarts: int, rng: Any
) -> Array:
    """The best `theta` from scikit-learn's starts: the kernel's own, and then random ones.

    `likelihood(theta, eval_gradient)` and `optimize(objective, start, bounds)` are an estimator's
    `log_marginal_likelihood` and `_constrained_optimization`.
    """
    if restarts > 0 and not np.isfinite(parameters.bounds).all():
        raise ValueError("n_restarts_optimizer > 0 requires that all bounds are finite")

    def objective(theta: ArrayLike, eval_gradient: bool = True) -> Any:
        theta = np.array(theta, dtype=float, ndmin=1)
        result = likelihood(theta, eval_gradient)
        if parameters.log_prior is not None:
            prior, gradient = parameters.log_prior(theta)
            result = (result[0] + prior, result[1] + gradient) if eval_gradient else result + prior
        return (-result[0], -result[1]) if eval_gradient else -result

    with one_blas_thread():
        ends = [optimize(objective, parameters.theta, parameters.bounds)]
        for _ in range(restarts):
            ends.append(optimize(objective, rng.uniform(*parameters.bounds.T), parameters.bounds))
    return np.array(ends[np.argmin([value for _, value in ends])][0], dtype=float, ndmin=1)


def free_parameters(kernel: Any) -> SklearnParameters:
    """The free parameters of a kernel of either kind."""
    return GramianParameters(kernel) if isinstance(kernel, Kernel) else SklearnParameters(kernel)


class SklearnParameters:
    """The `theta` and `bounds` of a scikit-learn kernel."""

    #: What the search adds to the likelihood at a `theta`, and its gradient.
    log_prior: Callable[[Array], tuple[float, Array]] | None = None

    def __init__(self, kernel: Any) -> None:
        self._kernel, self._slots = kernel, Theta(kernel)
        self.theta = self._slots.values
        self.bounds = self._slots.bounds()

    def fitted(self, theta: Array) -> Any:
        """The kernel at the end of the search."""
        self._slots.assign(theta)
        ends = theta[:, None]
        if (at_bound := np.abs(self.bounds - ends) <= 1e-8 + 1e-5 * np.abs(ends)).any():
            _warn_of_bounds(self._kernel, at_bound)
        return self._kernel


class GramianParameters(SklearnParameters):
    """The `theta` and `bounds` of a gramian kernel, in the order of `GP.theta`."""

    def __init__(self, kernel: Kernel) -> None:
        self._translation = GramianTranslation(kernel)
        vector = self._translation.vector
        self.theta = vector.transformed(vector.parameters)
        self.bounds = vector.transformed(np.reshape(list(map(_bounds, vector.free)), (-1, 2)).T).T
        if any(parameter.prior for parameter in vector.free):
            self.log_prior = lambda theta: vector.prior_derivatives(theta, *self.bounds.T)[:2]

    def fitted(self, theta: Array) -> Kernel:
        return self._translation.kernel.with_values(self._translation.at(theta)[0])


def _warn_of_bounds(kernel: Any, at_bound: Any) -> None:
    """Warn in scikit-learn's words, since its users filter these warnings by their text."""
    free = [(h, i) for h in kernel.hyperparameters if not h.fixed for i in range(h.n_elements)]
    for row in np.flatnonzero(at_bound.any(axis=1)):
        (parameter, i), side = free[row], at_bound[row].argmax()
        which, remedy = [("lower", "Decreasing"), ("upper", "Increasing")][side]
        warn(
            f"The optimal value found for dimension {i} of parameter {parameter.name} is close to"
            f" the specified {which} bound {parameter.bounds[i][side]}. {remedy} the bound and"
            " calling fit again may find a better value.",
            ConvergenceWarning,
        )


def _bounds(parameter: Hyperparameter) -> tuple[float, float]:
    """The user's bounds, within the support of any prior; or else the default ones, widened."""
    low, high = parameter.support()
    value = min(max(parameter.parameter, low), high)
    if parameter.is_real:
        limit = max(_DEFAULT_BOUNDS[1], abs(value) * _BOUND_MARGIN)
        return low if low > -math.inf else -limit, high if high < math.inf else limit
    return (
        low or min(_DEFAULT_BOUNDS[0], value / _BOUND_MARGIN),
        high if high < math.inf else max(_DEFAULT_BOUNDS[1], value * _BOUND_MARGIN),
    )
