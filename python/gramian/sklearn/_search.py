"""The search for hyperparameters, of scikit-learn's kernels and of gramian's."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import scipy.optimize
from sklearn.exceptions import ConvergenceWarning

from .._errors import warn
from .._inference.model import Model
from .._kernels import Kernel
from .._parameters import Hyperparameter
from .._types import Array
from ._trees import Theta, check_size

_DEFAULT_BOUNDS = 1e-5, 1e5  # scikit-learn's
_LEAST_ROOM = 1e3  # between a value and a default bound
_REACH = 2.0  # of theta, in each round that follows a stall
_ROUNDS = 12
_WORTHWHILE = 1e-3  # of the log likelihood


def minimise(objective: Any, theta: Array, bounds: Array, steep: float) -> tuple[Array, float]:
    """L-BFGS-B as scikit-learn runs it, and then onwards while it stops on a `steep` slope.

    Its steps may leap to a corner of the bounds, and the enormous value there can end the search
    where it stands. So the later rounds keep near their start.
    """

    last_slope = theta

    # SciPy asks for the slope right after the value. Its own memo for the pair is slow.
    def value(theta: Array) -> Any:
        nonlocal last_slope
        found, last_slope = objective(theta)
        return found

    def run(start: Array, box: Array, **options: Any) -> Any:
        minimize: Any = scipy.optimize.minimize
        return minimize(
            value, start, (), "L-BFGS-B", lambda _: last_slope, bounds=box.tolist(), options=options
        )

    end, (low, high) = run(theta, bounds), bounds.T
    if (low == high).all():  # SciPy then reports no slope
        return end.x, objective(end.x)[0]
    for _ in range(_ROUNDS):
        slope = np.abs(np.clip(end.x - end.jac, low, high) - end.x).max()
        if slope <= steep:
            return end.x, end.fun
        box = np.stack([np.maximum(low, end.x - _REACH), np.minimum(high, end.x + _REACH)], axis=1)
        last, end = end, min(end, run(end.x, box, maxls=6), key=lambda result: result.fun)
        if not last.fun - end.fun > _WORTHWHILE:
            break
    if not end.success:
        warn(
            f"lbfgs failed to converge ({end.message.strip(': ')}). Rounding may hide the slope of"
            " the likelihood: raise alpha, add a WhiteKernel, or scale the data",
            ConvergenceWarning,
        )
    return end.x, end.fun


class Space:
    """The `theta` and `bounds` of a scikit-learn kernel."""

    def __init__(self, kernel: Any) -> None:
        self._kernel, self._own = kernel, Theta(kernel)
        self.theta = self._own.values
        self.bounds = self._own.bounds()

    def log_prior(self, theta: Array) -> tuple[float, Array | float]:
        """What the search adds to the likelihood, and its gradient."""
        return 0.0, 0.0

    def fitted(self, theta: Array) -> Any:
        """The kernel at the end of the search."""
        self._own.assign(theta)
        ends = theta[:, None]
        if (at_bound := np.abs(self.bounds - ends) <= 1e-8 + 1e-5 * np.abs(ends)).any():
            _warn_of_bounds(self._kernel, at_bound)
        return self._kernel


class OwnSpace(Space):
    """Those of a gramian kernel, in the order of `GP.theta`."""

    def __init__(self, kernel: Kernel) -> None:
        self._model = Model(kernel)
        self._vector = vector = self._model.vector
        self.theta = vector.transformed(vector.parameters)
        self.bounds = vector.transformed(np.reshape(list(map(_bounds, vector.free)), (-1, 2)).T).T

    def log_prior(self, theta: Array) -> tuple[float, Array | float]:
        return self._vector.prior_derivatives(theta, *self.bounds.T)[:2]

    def fitted(self, theta: Array) -> Kernel:
        check_size(theta, len(self._vector))
        return self._model.with_parameters(
            self._vector.untransformed(self._vector.checked(theta))
        ).kernel


def _warn_of_bounds(kernel: Any, at_bound: Any) -> None:
    """The words are scikit-learn's, since its users filter these warnings by their text."""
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
    return (
        low or min(_DEFAULT_BOUNDS[0], value / _LEAST_ROOM),
        high if high < math.inf else max(_DEFAULT_BOUNDS[1], value * _LEAST_ROOM),
    )
