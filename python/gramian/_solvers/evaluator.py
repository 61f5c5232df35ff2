"""A kernel's values and derivatives between fixed points and queries."""

from __future__ import annotations

from functools import cached_property

from .._isa import core
from .._kernels import Kernel
from .._types import Array


class Evaluator:
    """Computes in the core; the mirror has a subclass. k* is k(points, Q), for queries Q (m, d)."""

    def __init__(self, kernel: Kernel, points: Array) -> None:
        self.kernel, self.points = kernel, points

    def gram(self, Q: Array, Q2: Array | None) -> Array:
        """k(Q, Q2); exactly symmetric without Q2."""
        return self.kernel.compiled(Q.shape[1]).gram(Q, Q2)

    def cross(self, Q: Array) -> Array:
        """k* (n, m)."""
        return self.gram(self.points, Q)

    def cross_product(self, Q: Array, weights: Array) -> Array:
        """k*ᵀ weights (m, k), for weights (n, k)."""
        return core.inducing_cross_product(self._prepared, Q, weights)

    def variance(self, Q: Array) -> Array:
        """k** (m,), the prior variance."""
        return self.kernel.compiled(Q.shape[1]).diagonal(Q)

    def cross_gradients(self, Q: Array, common: Array, own: Array | None) -> tuple[Array, Array]:
        """By each query, of commonᵀk* (m, d, c), and of its own column of weights times k* (m, d).

        `common` is (n, c), and `own` (n, m).
        """
        return self._prepared.input_gradients(Q, common, own)

    def variance_gradients(self, Q: Array) -> Array:
        """(m, d): by each query, of k**."""
        return self.kernel.compiled(Q.shape[1]).diagonal_input_gradients(Q)

    @cached_property
    def _prepared(self) -> core.Points:
        return self.kernel.prepared(self.points)
