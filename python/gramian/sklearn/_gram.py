"""k(X) and its derivatives at any `theta`, for a kernel that the core knows only in part.

Only the unknown leaves are called. The gradient is taken in reverse mode, so the n by n by p
derivatives of its sums and products are never formed.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.gaussian_process import kernels as theirs

from .. import _inputs
from .._errors import NotPositiveDefiniteError
from .._isa import core
from .._kernels import Constant
from .._types import Array
from ._theta import Theta, operands
from ._translation import Translation, translate_sklearn


class Gram(NamedTuple):
    """k(X) = matrix + white I. The matrix may be a called kernel's own, and is never written to."""

    #: One number, if all its entries are equal.
    matrix: Any
    white: float
    #: Takes weights W (n, n) to the gradient of Σ W ∘ k(X) by `theta`.
    pull_back: Callable[[Array], Array]

    def with_white(self, n: int) -> Any:
        """k(X) as one matrix, or one number."""
        return self.matrix + self.white * np.eye(n) if self.white else self.matrix


class GramFunction(NamedTuple):
    """A part of a kernel, over some points."""

    #: The length of its share of `theta`.
    size: int
    #: Takes that, and whether the pull-back will be used.
    evaluate: Callable[[Array, bool], Gram]


def gram_function(kernel: Any, X: Any, are_vectors: bool) -> GramFunction:
    """The kernel itself is left as it is."""
    if are_vectors and (translation := translate_sklearn(kernel, X.shape[1])):
        return GramFunction(
            translation.size, partial(_computed, translation, _inputs.floats(X, "X"))
        )
    parts = [gram_function(part, X, are_vectors) for part in operands(kernel)]
    if not parts:
        twin = clone(kernel)
        own = Theta(twin)
        return GramFunction(len(own.values), partial(_called, twin, own, X))
    if len(parts) == 1:
        return GramFunction(parts[0].size, partial(_raised, len(X), parts[0], kernel.exponent))
    left, right = parts
    join = _sum if type(kernel) is theirs.Sum else partial(_product, len(X))

    def evaluate(theta: Array, with_gradient: bool) -> Gram:
        first = left.evaluate(theta[: left.size], with_gradient)
        return join(first, right.evaluate(theta[left.size :], with_gradient))

    return GramFunction(left.size + right.size, evaluate)


def called_gram(kernel: Any, X: Any, with_gradient: bool = False) -> Gram:
    """kernel(X), as it stands."""
    derivatives: Any
    K, derivatives = kernel(X, eval_gradient=True) if with_gradient else (kernel(X), None)
    if np.shape(K) != (len(X), len(X)):
        raise ValueError(f"kernel(X) has shape {np.shape(K)}, not {(len(X), len(X))}")
    return Gram(np.asarray(K), 0.0, lambda W: W.ravel().dot(np.reshape(derivatives, (W.size, -1))))


def _called(kernel: Any, own: Theta, X: Any, theta: Array, with_gradient: bool) -> Gram:
    own.assign(theta)
    return called_gram(kernel, X, with_gradient)


def _computed(translation: Translation, X: Array, theta: Array, _: bool) -> Gram:
    values, white, by_theta = translation.at(theta)
    if isinstance(translation.kernel, Constant):
        return Gram(values[0], white, lambda W: by_theta(np.append(values * W.sum(), W.trace())))
    kernel = translation.kernel.compiled(X.shape[1]).with_parameters(values)

    def pull_back(W: Array) -> Array:
        return by_theta(np.append(core.Points(kernel, X).pull_back(W), W.trace()))

    try:
        return Gram(kernel.gram(X, None), white, pull_back)
    except ValueError as error:
        raise NotPositiveDefiniteError(str(error)) from None


def _sum(a: Gram, b: Gram) -> Gram:
    terms = [each.matrix for each in (a, b) if np.ndim(each.matrix) or each.matrix]
    left, right = a.pull_back, b.pull_back
    return Gram(
        sum(terms[1:], terms[0]) if terms else 0.0,
        a.white + b.white,
        lambda W: np.concatenate([left(W), right(W)]),
    )


def _product(n: int, a: Gram, b: Gram) -> Gram:
    A, B = a.with_white(n), b.with_white(n)

    def through(part: Gram, other: Any, W: Array) -> Array:
        return part.pull_back(W * other) if np.ndim(other) else part.pull_back(W) * other

    return Gram(A * B, 0.0, lambda W: np.concatenate([through(a, B, W), through(b, A, W)]))


def _raised(n: int, base: GramFunction, power: float, theta: Array, with_gradient: bool) -> Gram:
    gram = base.evaluate(theta, with_gradient)
    K = gram.with_white(n)
    return Gram(K**power, 0.0, lambda W: gram.pull_back(W * (power * K ** (power - 1))))
