"""scikit-learn's kernels in gramian's terms. Only its exact types are known to mean what we do."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn.gaussian_process import kernels as theirs

from .. import _kernels as ours
from .._parameters import ParameterVector
from .._types import Array
from ._theta import HYPERPARAMETERS, check_size

_LARGEST_THETA = 700.0


#: The values of a kernel's hyperparameters, the white noise, and the map from a `Factor.gradient`
#: to the gradient by `theta`.
Translated: TypeAlias = tuple[Array, float, Callable[[Array], Array]]


class Translation(ABC):
    """An estimator's kernel as a gramian kernel and a white noise, which are functions of `theta`.

    The noise lies on the diagonal of k(X) but not of k(X, X), as that of a `WhiteKernel` does.
    """

    #: As it stands.
    kernel: ours.Kernel
    white = 0.0

    @abstractmethod
    def at(self, theta: Array) -> Translated:
        """At another `theta`, whose length is checked."""


class _Identity(Translation):
    """That of a gramian kernel, whose `theta` is that of its `GP`."""

    def __init__(self, kernel: ours.Kernel) -> None:
        self.kernel = kernel

    @cached_property
    def _vector(self) -> ParameterVector:
        return ParameterVector(kernel=self.kernel.hyperparameters())

    def at(self, theta: Array) -> Translated:
        vector = self._vector
        check_size(theta, len(vector))
        clipped = np.where(vector.is_real, theta, theta.clip(-_LARGEST_THETA, _LARGEST_THETA))
        return vector.moved(vector.untransformed(clipped)).values, 0.0, vector.pull_back


class SklearnTranslation(Translation):
    """That of a scikit-learn kernel, given all its hyperparameters' `values`, held ones too."""

    def __init__(self, values: list[float], free: Sequence[bool], part: _Subtree) -> None:
        self.kernel = part.kernel or ours.Constant(0.0)
        self._values, self._entries, self._noises = values, part.entries, part.noises
        self._free = [i for i, is_free in enumerate(free) if is_free]
        self.white = sum([math.prod([values[i] for i in term]) for term in part.noises], 0.0)
        #: The length of `theta`.
        self.size = len(self._free)

    def at(self, theta: Array) -> Translated:
        # There are few hyperparameters, for which loops over lists are quicker than arrays.
        check_size(theta, self.size)
        values, white = self._values.copy(), 0.0
        for i, x in zip(self._free, theta.tolist(), strict=True):
            values[i] = math.exp(math.copysign(_LARGEST_THETA, x) if abs(x) > _LARGEST_THETA else x)
        by_logarithm = [0.0] * len(values)  # the derivatives of the white noise
        for factors in self._noises:
            white += (term := math.prod(map(values.__getitem__, factors)))
            for i in factors:
                by_logarithm[i] += term

        def pull_back(gradient: Array) -> Array:
            given, total = gradient.tolist(), [0.0] * len(values)
            for (i, power), derivative in zip(self._entries, given, strict=False):
                total[i] = derivative * power
            return np.array([total[i] + given[-1] * by_logarithm[i] for i in self._free])

        own = [values[i] * values[i] if power == 2 else values[i] for i, power in self._entries]
        # Without entries, the kernel is the zero that stands beside pure noise.
        return np.array(own or [0.0]), white, pull_back


def translate(kernel: Any, d: int) -> Translation | None:
    """The kernel for points with d columns, or None if it has to be called."""
    return _Identity(kernel) if isinstance(kernel, ours.Kernel) else translate_sklearn(kernel, d)


def translate_sklearn(kernel: Any, d: int) -> SklearnTranslation | None:
    """A fitted estimator's kernel may be edited at any time, so it is read again on every call."""
    try:
        return _translated(_signature(kernel), d)
    except (TypeError, ValueError):  # scikit-learn then computes it, or says what is wrong with it
        return None


def _signature(kernel: Any) -> tuple[Any, ...]:
    """All that a kernel's values depend on, as nested tuples that begin with a type."""
    kind = type(kernel)
    if kind is theirs.Sum or kind is theirs.Product:
        return kind, _signature(kernel.k1), _signature(kernel.k2)
    if kind is theirs.Exponentiation:
        return kind, _signature(kernel.kernel), float(kernel.exponent)
    if kind not in HYPERPARAMETERS:
        raise TypeError
    signature: list[Any] = [kind, float(kernel.nu) if kind is theirs.Matern else None]
    for name in HYPERPARAMETERS[kind]:
        value, held = getattr(kernel, name), isinstance(getattr(kernel, name + "_bounds"), str)
        numbers = (
            (value,)
            if isinstance(value, float)
            else tuple(np.array(value, float, ndmin=1).tolist())
        )
        signature.append((numbers, held))
    return tuple(signature)


class _Subtree(NamedTuple):
    """A translated part of a kernel. Hyperparameters go by their positions in the one vector."""

    kernel: ours.Kernel | None  # None if it is all noise
    entries: list[tuple[int, int]]  # each entry of the kernel is a hyperparameter, or its square
    noises: list[tuple[int, ...]]  # the noise is a sum of products of hyperparameters
    variance: tuple[int, ...] | None  # k(x, x), if that is one such product and there is no noise


@lru_cache(maxsize=64)
def _translated(signature: tuple[Any, ...], d: int) -> SklearnTranslation:
    values: list[float] = []
    free: list[bool] = []

    def subtree(kind: type, first: Any, second: Any, *others: Any) -> _Subtree:
        if kind is theirs.Sum:
            return _sum(subtree(*first), subtree(*second))
        if kind is theirs.Product:
            return _product(subtree(*first), subtree(*second))
        if kind is theirs.Exponentiation:
            return _power(subtree(*first), second)
        start = len(values)
        for numbers, held in (second, *others):
            if len(numbers) != 1 and (len(numbers) != d or kind not in (theirs.RBF, theirs.Matern)):
                raise ValueError
            values.extend(numbers)
            free.extend([not held] * len(numbers))
        return _leaf(kind, first, values[start:], start, d)

    return SklearnTranslation(values, free, subtree(*signature))


def _leaf(kind: type, nu: float, values: list[float], start: int, d: int) -> _Subtree:
    entries = [(start + i, 1) for i in range(len(values))]
    scales = values if len(values) > 1 else values[0]
    if kind is theirs.RBF:
        return _Subtree(ours.RBF(scales), entries, [], ())
    if kind is theirs.Matern:
        return _Subtree(ours.Matern(scales, nu), entries, [], ())
    if kind is theirs.RationalQuadratic:
        return _Subtree(ours.RationalQuadratic(values[1], values[0]), entries[::-1], [], ())
    if kind is theirs.ExpSineSquared and d == 1:  # beyond that, theirs takes the sine of a distance
        return _Subtree(ours.Periodic(values[0], values[1]), entries, [], ())
    if kind is theirs.DotProduct:
        return _Subtree(
            ours.Constant(values[0] * values[0]) + ours.Linear(), [(start, 2)], [], None
        )
    if kind is theirs.ConstantKernel:
        return _Subtree(ours.Constant(values[0]), entries, [], (start,))
    if kind is theirs.WhiteKernel and 0 <= values[0] < math.inf:
        return _Subtree(None, [], [(start,)], None)
    raise ValueError


def _sum(a: _Subtree, b: _Subtree) -> _Subtree:
    kernel = a.kernel + b.kernel if a.kernel and b.kernel else a.kernel or b.kernel
    return _Subtree(kernel, a.entries + b.entries, a.noises + b.noises, None)


def _product(a: _Subtree, b: _Subtree) -> _Subtree:
    noises = []
    for noisy, other in (a, b), (b, a):
        for factors in noisy.noises:
            if other.variance is None:
                raise ValueError
            noises.append(factors + other.variance)
    if a.kernel is None or b.kernel is None:
        return _Subtree(None, [], noises, None)
    variance = None if a.variance is None or b.variance is None else a.variance + b.variance
    return _Subtree(a.kernel * b.kernel, a.entries + b.entries, noises, variance)


def _power(base: _Subtree, exponent: float) -> _Subtree:
    if base.kernel is None or base.noises or not exponent.is_integer():
        raise ValueError
    return _Subtree(base.kernel ** int(exponent), base.entries, [], None)
