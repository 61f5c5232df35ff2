"""The hyperparameters of scikit-learn's kernels, read and set without its slow introspection."""

from __future__ import annotations

from collections.abc import Iterator
from copy import deepcopy
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.gaussian_process import kernels as theirs

from .._types import Array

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


class Theta:
    """The logarithms of a kernel's free hyperparameters, as it stands when this is made."""

    def __init__(self, kernel: Any) -> None:
        self._slots = [slot for leaf in leaves(kernel) for slot in _slots(leaf)]
        self.values: Array = np.concatenate([np.empty(0), *(logs for _, _, logs in self._slots)])

    def bounds(self) -> Array:
        """The logarithms of the bounds, (size, 2)."""
        by_slot = (
            leaf.bounds if free is None else np.log(free.bounds)
            for leaf, free, logs in self._slots
            if len(logs)
        )
        return np.concatenate([np.empty((0, 2)), *by_slot])

    def assign(self, theta: Array) -> None:
        """Write these logarithms to the kernel."""
        check_size(theta, len(self.values))
        for leaf, free, logs in self._slots:
            share, theta = theta[: len(logs)], theta[len(logs) :]
            if free is None:
                leaf.theta = share
            else:
                setattr(leaf, free.name, np.exp(share if len(share) > 1 else share[0]))


def _slots(leaf: Any) -> Iterator[tuple[Any, Any, Array]]:
    """The leaf, each free hyperparameter and its logarithms. An unknown leaf has None for all."""
    if type(leaf) not in HYPERPARAMETERS:
        yield leaf, None, leaf.theta
    for name in HYPERPARAMETERS.get(type(leaf), ()):
        if not (free := getattr(leaf, "hyperparameter_" + name)).fixed:
            yield leaf, free, np.log(np.array(getattr(leaf, name), float, ndmin=1))
