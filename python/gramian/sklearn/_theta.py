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
    """Those of exactly a sum, a product or a power. Any other kernel is a leaf, and has none."""
    if type(kernel) in (theirs.Sum, theirs.Product):
        return kernel.k1, kernel.k2
    return (kernel.kernel,) if type(kernel) is theirs.Exponentiation else ()


def leaves(kernel: Any) -> list[Any]:
    """From left to right."""
    return [leaf for part in operands(kernel) for leaf in leaves(part)] or [kernel]


def copied(kernel: Any) -> Any:
    """As `sklearn.clone`. The attributes of a known kernel are its arguments."""
    if not (operands(kernel) or type(kernel) in HYPERPARAMETERS):
        return clone(kernel)
    twin = object.__new__(type(kernel))
    for name, value in vars(kernel).items():
        setattr(twin, name, copied(value) if isinstance(value, theirs.Kernel) else deepcopy(value))
    return twin


def named_hyperparameters(kernel: Any, prefix: str = "") -> list[tuple[str, Any]]:
    """Each of `kernel.hyperparameters` as its leaf has it, after the name that the kernel gives."""
    if parts := operands(kernel):
        pairs = zip(("k1", "k2") if len(parts) > 1 else ("kernel",), parts, strict=True)
        return [each for key, k in pairs for each in named_hyperparameters(k, f"{prefix}{key}__")]
    names = HYPERPARAMETERS.get(type(kernel))
    own = (
        [getattr(kernel, "hyperparameter_" + n) for n in names] if names else kernel.hyperparameters
    )
    return [(prefix + each.name, each) for each in own]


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
        """(size, 2)."""
        each = (
            leaf.bounds if free is None else np.log(free.bounds)
            for leaf, free, logs in self._slots
            if len(logs)
        )
        return np.concatenate([np.empty((0, 2)), *each])

    def assign(self, theta: Array) -> None:
        """Write to the kernel."""
        check_size(theta, len(self.values))
        for leaf, free, logs in self._slots:
            own, theta = theta[: len(logs)], theta[len(logs) :]
            if free is None:
                leaf.theta = own
            else:
                setattr(leaf, free.name, np.exp(own if len(own) > 1 else own[0]))


def _slots(leaf: Any) -> Iterator[tuple[Any, Any, Array]]:
    """The leaf, each free hyperparameter and its logarithms. An unknown leaf has None for all."""
    if type(leaf) not in HYPERPARAMETERS:
        yield leaf, None, leaf.theta
    for name in HYPERPARAMETERS.get(type(leaf), ()):
        if not (free := getattr(leaf, "hyperparameter_" + name)).fixed:
            yield leaf, free, np.log(np.array(getattr(leaf, name), float, ndmin=1))
