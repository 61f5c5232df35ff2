"""scikit-learn's kernels in gramian's terms.

Only its exact types are translated, since a subclass may compute anything. The others are called.
Within this module, a bare ValueError means that the kernel has to be called as a whole.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from sklearn.gaussian_process import kernels as theirs

from .. import _kernels as ours
from .._parameters import LARGEST_LOGARITHM
from .._types import Array
from ._called import Inputs
from ._theta import HYPERPARAMETERS, GramianTheta, check_size

#: The values of a kernel's hyperparameters, the white noise, and the map from a `Factor.gradient`
#: to the gradient by `theta`.
Translated: TypeAlias = tuple[Array, float, Callable[[Array], Array]]


class GramianTranslation:
    """A gramian kernel as a function of the `theta` of its `GP`."""

    white = 0.0

    def __init__(self, kernel: ours.Kernel) -> None:
        self.kernel = kernel

    @cached_property
    def _theta(self) -> GramianTheta:
        return GramianTheta(self.kernel)

    def at(self, theta: Array) -> Translated:
        """The kernel's numbers at another `theta`, whose length is checked."""
        return self._theta.hyperparameters_at(theta), 0.0, self._theta.vector.pull_back


class SklearnTranslation:
    """A scikit-learn kernel as a gramian `kernel` and a `white` noise, and both at any `theta`.

    The noise lies on the diagonal of k(X) but not of k(X, X), as that of a `WhiteKernel` does. The
    `values` are those of all the hyperparameters, held ones too; a called part's are logarithms.
    """

    def __init__(self, values: list[float], free: Sequence[bool], part: _Subtree) -> None:
        self.kernel, self._is_noise = part.kernel or ours.Constant(0.0), part.kernel is None
        self._values, self._entries, self._noises = values, part.entries, part.noises
        self._free = [i for i, is_free in enumerate(free) if is_free]
        self.white = sum([math.prod([values[i] for i in term]) for term in part.noises], 0.0)
        self._logarithms = {i for i, power in part.entries if power == 0}

    def at(self, theta: Array) -> Translated:
        """The kernel's numbers at another `theta`, whose length is checked."""
        # There are few hyperparameters, for which loops over lists are quicker than arrays.
        check_size(theta, len(self._free))
        values, white = self._values.copy(), 0.0
        for i, x in zip(self._free, theta.tolist(), strict=True):
            clipped = min(max(x, -LARGEST_LOGARITHM), LARGEST_LOGARITHM)
            values[i] = x if i in self._logarithms else math.exp(clipped)
        by_logarithm = [0.0] * len(values)  # the derivatives of the white noise
        for factors in self._noises:
            white += (term := math.prod(map(values.__getitem__, factors)))
            for i in factors:
                by_logarithm[i] += term

        def pull_back(gradient: Array) -> Array:
            given, total = gradient.tolist(), [0.0] * len(values)
            for (i, power), derivative in zip(self._entries, given, strict=False):
                total[i] = derivative * (power or 1)
            return np.array([total[i] + given[-1] * by_logarithm[i] for i in self._free])

        entries = [values[i] * values[i] if p == 2 else values[i] for i, p in self._entries]
        # Pure noise has a zero beside it, which is the kernel's only hyperparameter.
        return np.array([0.0] if self._is_noise else entries), white, pull_back


def translate(kernel: Any, d: int, inputs: Inputs) -> GramianTranslation | SklearnTranslation:
    """The kernel for inputs that are vectors of d columns, or are objects if d is zero.

    A fitted estimator's kernel may be edited at any time, so it is read again on every call.
    """
    if isinstance(kernel, ours.Kernel):
        return GramianTranslation(kernel)
    called: list[Any] = []
    try:
        signature = _signature(kernel, d, called)
        if not called:
            return _remembered(signature, d)
        return _translated(signature, d, [inputs.custom(leaf, d) for leaf in called])
    except (TypeError, ValueError):  # scikit-learn then computes it, or says what is wrong with it
        return _translated((ours.Custom, 0, None), d, [inputs.custom(kernel, d)])


def _signature(kernel: Any, d: int, called: list[Any]) -> tuple[Any, ...]:
    """All that a kernel's values depend on, as nested tuples that begin with a type.

    A leaf that the core does not know is added to those that are `called`.
    """
    kind = type(kernel)
    if kind is theirs.Sum or kind is theirs.Product:
        return kind, _signature(kernel.k1, d, called), _signature(kernel.k2, d, called)
    if kind is theirs.Exponentiation:
        return kind, _signature(kernel.kernel, d, called), float(kernel.exponent)
    on_objects = kind is theirs.ConstantKernel or kind is theirs.WhiteKernel
    # Beyond one column, `ExpSineSquared` takes the sine of a distance, which `Periodic` does not.
    if kind not in HYPERPARAMETERS or not (
        d == 1 if kind is theirs.ExpSineSquared else d or on_objects
    ):
        called.append(kernel)
        return ours.Custom, len(called) - 1, None
    signature: list[Any] = [kind, float(kernel.nu) if kind is theirs.Matern else None]
    for name in HYPERPARAMETERS[kind]:
        value, held = getattr(kernel, name), isinstance(getattr(kernel, name + "_bounds"), str)
        numbers = [value] if isinstance(value, float) else np.array(value, float, ndmin=1).tolist()
        signature.append((tuple(numbers), held))
    return tuple(signature)


class _Subtree(NamedTuple):
    """A translated part of a kernel. Hyperparameters go by their positions in the one vector."""

    kernel: ours.Kernel | None  # None if it is all noise
    #: Each hyperparameter of `kernel`, as a position and a power. The power is 2 for the sigma_0 of
    #: a `DotProduct`, 0 for a logarithm that a called part takes as it is, and otherwise 1.
    entries: list[tuple[int, int]]
    #: The white noise, as a sum of products of hyperparameters.
    noises: list[tuple[int, ...]]
    #: k(x, x), if that is one such product and there is no noise.
    variance: tuple[int, ...] | None


def _translated(
    signature: tuple[Any, ...], d: int, called: Sequence[ours.Kernel] = ()
) -> SklearnTranslation:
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
        if kind is ours.Custom:
            values.extend(parameter.value for parameter in called[first].hyperparameters())
            free.extend([True] * (len(values) - start))
            return _Subtree(called[first], [(i, 0) for i in range(start, len(values))], [], None)
        for numbers, held in (second, *others):
            if len(numbers) != 1 and (len(numbers) != d or kind not in (theirs.RBF, theirs.Matern)):
                raise ValueError
            values.extend(numbers)
            free.extend([not held] * len(numbers))
        return _leaf(kind, first, values[start:], start, range(d) if called else None)

    return SklearnTranslation(values, free, subtree(*signature))


_remembered = lru_cache(maxsize=64)(_translated)


def _leaf(kind: type, nu: float, values: list[float], start: int, dims: range | None) -> _Subtree:
    entries = [(start + i, 1) for i in range(len(values))]
    scales = values if len(values) > 1 else values[0]
    if kind is theirs.RBF:
        return _Subtree(ours.RBF(scales, dims=dims), entries, [], ())
    if kind is theirs.Matern:
        return _Subtree(ours.Matern(scales, nu, dims=dims), entries, [], ())
    if kind is theirs.RationalQuadratic:
        return _Subtree(
            ours.RationalQuadratic(values[1], values[0], dims=dims), entries[::-1], [], ()
        )
    if kind is theirs.ExpSineSquared:
        return _Subtree(ours.Periodic(values[0], values[1], dims=dims), entries, [], ())
    if kind is theirs.DotProduct:
        return _Subtree(
            ours.Constant(values[0] * values[0]) + ours.Linear(dims=dims), [(start, 2)], [], None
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
