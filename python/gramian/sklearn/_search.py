"""scikit-learn's search for hyperparameters, with restarts where L-BFGS-B stalls."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.optimize
from sklearn.exceptions import ConvergenceWarning

from .._blas_threads import one_blas_thread
from .._errors import warn
from .._types import Array, ArrayLike
from ._theta import Theta

_TRUST_RADIUS = 2.0  # of theta, in each round that follows a stall
_ROUNDS = 12
_LINE_SEARCH_STEPS = 6  # in each of those rounds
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
        box = np.c_[np.maximum(low, theta - _TRUST_RADIUS), np.minimum(high, theta + _TRUST_RADIUS)]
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


def search(parameters: Theta, likelihood: Any, optimize: Any, restarts: int, rng: Any) -> Array:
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
        ends = [optimize(objective, parameters.values, parameters.bounds)]
        for _ in range(restarts):
            ends.append(optimize(objective, rng.uniform(*parameters.bounds.T), parameters.bounds))
    return np.array(ends[np.argmin([value for _, value in ends])][0], dtype=float, ndmin=1)
