"""scikit-learn's kernels in gramian's terms. Only its exact types are known to mean what we do."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from sklearn.gaussian_process import kernels as theirs

from .. import _kernels as ours
from .._types import Array
from ._trees import HYPERPARAMETERS, check_size

_LARGEST_THETA = 700.0


class Translation:
    """A gramian kernel and a white noise, as functions of one vector of hyperparameters.

    The noise lies on the diagonal of k(X) but not of k(X, X), as that of a `WhiteKernel` does.
    """

    def __init__(self, values: Sequence[float], free: Sequence[bool], part: _Part) -> None:
        self.kernel = part.kernel or ours.Constant(0.0)
        #: The hyperparameters as given, held ones too.
        self.values = np.array(values, dtype=float)
        self._free = np.flatnonzero(free)
        self._sources = np.array([source for source, _ in part.entries], dtype=np.intp)
        self._powers = np.array([power for _, power in part.entries], dtype=float)
        self._noises = part.noises
        self.noise = self.noise_at(self.values)

    @property
    def size(self) -> int:
        """The length of `theta`."""
        return len(self._free)

    def values_at(self, theta: Array) -> Array:
        """The hyperparameters, given the logarithms of the free ones."""
        check_size(theta, len(self._free))
        values = self.values.copy()
        values[self._free] = np.exp(np.minimum(np.maximum(theta, -_LARGEST_THETA), _LARGEST_THETA))
        return values

    def parameters_at(self, values: Array) -> Array:
        """Those of `kernel`."""
        if not len(self._sources):  # it has none, or is the zero that stands beside pure noise
            return np.zeros(len(self.kernel.hyperparameters()))
        return np.asarray(values[self._sources] ** self._powers)

    def noise_at(self, values: Array) -> float:
        """The variance of the white noise."""
        return sum([math.prod(map(values.item, factors)) for factors in self._noises], 0.0)

    def pull_back(self, values: Array, by_parameter: Array, by_noise: float) -> Array:
        """The gradient by `theta`, from those by the parameters' logarithms and by the noise."""
        total = np.zeros(len(values))
        total[self._sources] = by_parameter[: len(self._sources)] * self._powers
        for factors in self._noises:
            share = by_noise * math.prod(map(values.item, factors))
            for factor in factors:
                total[factor] += share
        return total[self._free]


def translate(kernel: Any, d: int) -> Translation | None:
    """The kernel for points with d columns, or None if it has to be called.

    A fitted estimator's kernel may be edited at any time, so it is read again on every call.
    """
    if isinstance(kernel, ours.Kernel):
        entries = kernel.hyperparameters()
        part = _Part(kernel, [(i, 1) for i in range(len(entries))], [], None)
        return Translation(
            [each.value for each in entries], [each.is_free for each in entries], part
        )
    try:
        return _translated(_outline(kernel), d)
    except (TypeError, ValueError):  # scikit-learn then computes it, or says what is wrong with it
        return None


def _outline(kernel: Any) -> tuple[Any, ...]:
    """All that a kernel's values depend on, as nested tuples that begin with a type."""
    kind = type(kernel)
    if kind is theirs.Sum or kind is theirs.Product:
        return kind, _outline(kernel.k1), _outline(kernel.k2)
    if kind is theirs.Exponentiation:
        return kind, _outline(kernel.kernel), float(kernel.exponent)
    if kind not in HYPERPARAMETERS:
        raise TypeError
    outline: list[Any] = [kind, float(kernel.nu) if kind is theirs.Matern else None]
    for name in HYPERPARAMETERS[kind]:
        value, held = getattr(kernel, name), isinstance(getattr(kernel, name + "_bounds"), str)
        numbers = (value,) if isinstance(value, float) else np.array(value, float, ndmin=1).tolist()
        outline.append((tuple(numbers), held))
    return tuple(outline)


class _Part(NamedTuple):
    """A translated branch. Hyperparameters are named by their positions in the one vector."""

    kernel: ours.Kernel | None  # None if the branch is all noise
    entries: list[tuple[int, int]]  # each entry of the kernel is a hyperparameter to a power
    noises: list[tuple[int, ...]]  # the noise is a sum of products of hyperparameters
    variance: tuple[int, ...] | None  # k(x, x), if that is one such product and there is no noise


@lru_cache(maxsize=64)
def _translated(outline: tuple[Any, ...], d: int) -> Translation:
    values: list[float] = []
    free: list[bool] = []

    def branch(kind: type, first: Any, second: Any, *others: Any) -> _Part:
        if kind is theirs.Sum:
            return _sum(branch(*first), branch(*second))
        if kind is theirs.Product:
            return _product(branch(*first), branch(*second))
        if kind is theirs.Exponentiation:
            return _power(branch(*first), second)
        start = len(values)
        for numbers, held in (second, *others):
            if len(numbers) != 1 and (len(numbers) != d or kind not in (theirs.RBF, theirs.Matern)):
                raise ValueError
            values.extend(numbers)
            free.extend([not held] * len(numbers))
        return _leaf(kind, first, values[start:], start, d)

    return Translation(values, free, branch(*outline))


def _leaf(kind: type, nu: float, values: list[float], start: int, d: int) -> _Part:
    entries = [(start + i, 1) for i in range(len(values))]
    scales = values if len(values) > 1 else values[0]
    if kind is theirs.RBF:
        return _Part(ours.RBF(scales), entries, [], ())
    if kind is theirs.Matern:
        return _Part(ours.Matern(scales, nu), entries, [], ())
    if kind is theirs.RationalQuadratic:
        return _Part(ours.RationalQuadratic(values[1], values[0]), entries[::-1], [], ())
    if kind is theirs.ExpSineSquared and d == 1:  # beyond that, theirs takes the sine of a distance
        return _Part(ours.Periodic(values[0], values[1]), entries, [], ())
    if kind is theirs.DotProduct:
        return _Part(ours.Constant(values[0] * values[0]) + ours.Linear(), [(start, 2)], [], None)
    if kind is theirs.ConstantKernel:
        return _Part(ours.Constant(values[0]), entries, [], (start,))
    if kind is theirs.WhiteKernel and 0 <= values[0] < math.inf:
        return _Part(None, [], [(start,)], None)
    raise ValueError


def _sum(a: _Part, b: _Part) -> _Part:
    kernel = a.kernel + b.kernel if a.kernel and b.kernel else a.kernel or b.kernel
    return _Part(kernel, a.entries + b.entries, a.noises + b.noises, None)


def _product(a: _Part, b: _Part) -> _Part:
    noises = []
    for noisy, other in (a, b), (b, a):
        for factors in noisy.noises:
            if other.variance is None:
                raise ValueError
            noises.append(factors + other.variance)
    if a.kernel is None or b.kernel is None:
        return _Part(None, [], noises, None)
    variance = None if a.variance is None or b.variance is None else a.variance + b.variance
    return _Part(a.kernel * b.kernel, a.entries + b.entries, noises, variance)


def _power(base: _Part, exponent: float) -> _Part:
    if base.kernel is None or base.noises or not exponent.is_integer():
        raise ValueError
    return _Part(base.kernel ** int(exponent), base.entries, [], None)
