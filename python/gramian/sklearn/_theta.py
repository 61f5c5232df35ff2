"""The free hyperparameters of scikit-learn's kernels and of gramian's, behind one interface."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import kernels as theirs

from .._errors import warn
from .._kernels import Kernel
from .._parameters import LARGEST_LOGARITHM, Hyperparameter, ParameterVector
from .._types import Array

_DEFAULT_BOUNDS = 1e-5, 1e5  # scikit-learn's
_BOUND_MARGIN = 1e3  # the least ratio between a value and a default bound

#: The hyperparameters of each known kernel, in the order of its `theta`: alphabetical.
HYPERPARAMETERS = {
    theirs.ConstantKernel: ("constant_value",),
    theirs.DotProduct: ("sigma_0",),
    theirs.ExpSineSquared: ("length_scale", "periodicity"),
    theirs.Matern: ("length_scale",),
    theirs.RationalQuadratic: ("alpha", "length_scale"),
    theirs.RBF: ("length_scale",),
    theirs.WhiteKernel: ("noise_level",),
}


def operands(kernel: Any) -> tuple[Any, ...]:
    """The operands of a sum, a product or a power. Any other kernel, a subclass too, has none."""
    if type(kernel) in (theirs.Sum, theirs.Product):
        return kernel.k1, kernel.k2
    return (kernel.kernel,) if type(kernel) is theirs.Exponentiation else ()


def leaves(kernel: Any) -> list[Any]:
    """The leaves of a kernel, from left to right."""
    return [leaf for part in operands(kernel) for leaf in leaves(part)] or [kernel]


def copied(kernel: Any) -> Any:
    """As `sklearn.clone`. The attributes of a known kernel are its arguments."""
    if not (operands(kernel) or type(kernel) in HYPERPARAMETERS):
        return clone(kernel)
    copy = object.__new__(type(kernel))
    for name, value in vars(kernel).items():
        setattr(copy, name, copied(value) if isinstance(value, theirs.Kernel) else deepcopy(value))
    return copy


def check_size(theta: Array, size: int) -> None:
    """Refuse a `theta` that is not for this many hyperparameters."""
    if len(theta) != size:
        raise ValueError(f"theta has {len(theta)} entries, but the kernel has {size}")


class Theta(ABC):
    """The free hyperparameters of a kernel, as the vector that a search moves."""

    #: The kernel's `theta` when this object was made.
    values: Array
    #: What a search adds to the likelihood at a `theta`, and its gradient.
    log_prior: Callable[[Array], tuple[float, Array]] | None = None

    @cached_property
    @abstractmethod
    def bounds(self) -> Array:
        """(size, 2): the least `theta` and the greatest."""

    @abstractmethod
    def assigned(self, theta: Array) -> Any:
        """The kernel at `theta`. One of scikit-learn's is changed in place."""

    def warn_of_bounds(self, theta: Array) -> None:  # noqa: B027
        """Warn if a search has ended on a bound, where scikit-learn would."""


def theta_of(kernel: Any) -> Theta:
    """The free hyperparameters of a kernel of either kind."""
    return GramianTheta(kernel) if isinstance(kernel, Kernel) else SklearnTheta(kernel)


class SklearnTheta(Theta):
    """Reads and writes a scikit-learn kernel without its introspection, which is slow."""

    def __init__(self, kernel: Any) -> None:
        self._kernel = kernel
        self._slots = [slot for leaf in leaves(kernel) for slot in _slots(leaf)]
        self.values = np.concatenate([np.empty(0), *(logs for _, _, logs in self._slots)])

    @cached_property
    def bounds(self) -> Array:
        by_slot = (
            leaf.bounds if free is None else np.log(free.bounds)
            for leaf, free, logs in self._slots
            if len(logs)
        )
        return np.concatenate([np.empty((0, 2)), *by_slot])

    def assigned(self, theta: Array) -> Any:
        check_size(theta, len(self.values))
        for leaf, free, logs in self._slots:
            share, theta = theta[: len(logs)], theta[len(logs) :]
            if free is None:
                leaf.theta = share
            else:
                setattr(leaf, free.name, np.exp(share if len(share) > 1 else share[0]))
        return self._kernel

    def warn_of_bounds(self, theta: Array) -> None:
        """The words are scikit-learn's, since its users filter these warnings by their text."""
        at_bound = np.abs(self.bounds - theta[:, None]) <= 1e-8 + 1e-5 * np.abs(theta[:, None])
        if not at_bound.any():
            return
        parameters = [h for h in self._kernel.hyperparameters if not h.fixed]
        elements = [(h, i) for h in parameters for i in range(h.n_elements)]
        for row in np.flatnonzero(at_bound.any(axis=1)):
            (parameter, i), side = elements[row], at_bound[row].argmax()
            which, remedy = [("lower", "Decreasing"), ("upper", "Increasing")][side]
            warn(
                f"The optimal value found for dimension {i} of parameter {parameter.name} is close"
                f" to the specified {which} bound {parameter.bounds[i][side]}. {remedy} the bound"
                " and calling fit again may find a better value.",
                ConvergenceWarning,
            )


def _slots(leaf: Any) -> Iterator[tuple[Any, Any, Array]]:
    """The leaf, each free hyperparameter and its logarithms. An unknown leaf has None for all."""
    if type(leaf) not in HYPERPARAMETERS:
        yield leaf, None, leaf.theta
    for name in HYPERPARAMETERS.get(type(leaf), ()):
        if not (free := getattr(leaf, "hyperparameter_" + name)).fixed:
            yield leaf, free, np.log(np.array(getattr(leaf, name), float, ndmin=1))


class GramianTheta(Theta):
    """The `GP.theta` of a gramian kernel."""

    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self.vector = vector = ParameterVector(kernel=kernel.hyperparameters())
        self.values = vector.transformed(vector.parameters)
        if any(parameter.prior for parameter in vector.free):
            self.log_prior = lambda theta: vector.prior_derivatives(theta, *self.bounds.T)[:2]

    @cached_property
    def bounds(self) -> Array:
        limits = np.reshape(list(map(_limits, self.vector.free)), (-1, 2))
        return self.vector.transformed(limits.T).T

    def hyperparameters_at(self, theta: Array) -> Array:
        """The values of all the kernel's hyperparameters, within what float64 can hold."""
        check_size(theta, len(self.values))
        vector, clipped = self.vector, theta.clip(-LARGEST_LOGARITHM, LARGEST_LOGARITHM)
        return vector.values_at(vector.untransformed(np.where(vector.is_real, theta, clipped)))

    def assigned(self, theta: Array) -> Kernel:
        return self._kernel.with_values(self.hyperparameters_at(theta))


def _limits(parameter: Hyperparameter) -> tuple[float, float]:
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
