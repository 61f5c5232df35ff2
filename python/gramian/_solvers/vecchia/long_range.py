"""The long range of a kernel: what its values at some inducing points Z explain.

With L Lᵀ = k(Z, Z), each point x has a row v = L⁻¹k(Z, x) of the matrix V, and the function is vᵀu
plus a remainder, for a standard normal u. The full-scale approximation (Gyger, Furrer and Sigrist)
keeps V Vᵀ whole, and applies Vecchia's approximation to the remainder and the noise.
"""

from __future__ import annotations

import weakref
from typing import Any, ClassVar

import numpy as np

from ..._isa import core
from ..._kernels import Kernel
from ..._types import Array, Indices
from ..evaluator import Evaluator

#: The share by which the diagonal of k(Z, Z) is raised. What that leaves passes to the remainder.
RIDGE = 1e-8
#: The most numbers that are kept, in the whole process, for the next pass under the same kernel.
_KEPT_NUMBERS = 2**26


class LongRange:
    """The inducing points under one kernel. It pickles without what it keeps."""

    #: A weak reference to the only instance that keeps anything, which bounds their memory.
    _keeper: ClassVar[Any] = None

    def __init__(self, kernel: Kernel, Z: Array) -> None:
        self.kernel, self.Z = kernel, Z
        self._kept: dict[int, tuple[Indices, Array, Array]] = {}
        self._ridge = core.least_jitter(RIDGE, self._attempt)

    @classmethod
    def of(cls, kernel: Kernel, points: Array) -> LongRange | None:
        """For those of the points at which the kernel has any variance; None if there are none."""
        Z = points[kernel.compiled(points.shape[1]).diagonal(points) > 0] if len(points) else points
        return cls(kernel, Z) if len(Z) else None

    def _attempt(self, ridge: float) -> int | None:
        self.L, pivot = core.inducing_factor(self.kernel.prepared(self.Z), ridge)
        return pivot

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_kept": None}

    def rows(self, X: Array, part: Kernel | None = None) -> Array:
        """V (n, m), for the values of the kernel's process or of one summand's."""
        return core.inducing_whitened_rows((part or self.kernel).prepared(self.Z), self.L, X)

    def row_slopes(self, Q: Array) -> Array:
        """(k, d, m): the derivatives of `rows` by each query."""
        unwhitening = core.solve_upper(self.L, np.eye(len(self.L)))
        return Evaluator(self.kernel, self.Z).cross_gradients(Q, unwhitening, None)[0]

    def times(self, X: Array, U: Array) -> Array:
        """V U, without forming V."""
        return Evaluator(self.kernel, self.Z).cross_product(X, core.solve_upper(self.L, U))

    def transposed_times(self, X: Array, R: Array) -> Array:
        """VᵀR, without forming V."""
        return core.solve_lower(self.L, Evaluator(self.kernel, X).cross_product(self.Z, R))

    def within_sets(self, X: Array, sets: Indices) -> tuple[Array, Array]:
        """V for the members of a block of the data, and V Vᵀ within each of its sets.

        These take most of a pass's time and do not depend on the noise, so they are kept for the
        gradient and for the next sweep over a likelihood's sites.
        """
        kept = self._kept
        if kept and (entry := kept.get(id(sets))):
            return entry[1:]
        V = self.rows(X)
        explained = core.vecchia_set_grams(sets, V)
        if kept is not None and (len(kept) + 1) * (V.size + explained.size) <= _KEPT_NUMBERS:
            self._become_keeper()
            kept[id(sets)] = sets, V, explained  # holding the sets keeps their id from being reused
        return V, explained

    def _become_keeper(self) -> None:
        keeper = LongRange._keeper and LongRange._keeper()
        if keeper is not None and keeper is not self:
            keeper.forget()
        LongRange._keeper = weakref.ref(self)

    def forget(self) -> None:
        """Free what `within_sets` has kept."""
        self._kept.clear()

    def member_rows(self, X: Array, members: Indices, sets: Indices) -> Array:
        """Only the V of `within_sets`, for these members among all the data X."""
        entry = self._kept.get(id(sets)) if self._kept else None
        return entry[1] if entry else self.rows(X.take(members, axis=0))

    def pull_back_rows(self, X: Array, adjoint: Array) -> Array:
        """The gradient of Σ adjoint ∘ V by the kernel's hyperparameters, through k(Z, X)."""
        return core.inducing_pull_back_whitened(self.kernel.prepared(self.Z), self.L, X, adjoint)

    def pull_back_root(self, M: Array) -> Array:
        """The rest of that gradient, through L, from the sum M of Vᵀadjoint over all blocks."""
        weights = core.solve_upper(self.L, core.solve_upper(self.L, M + M.T).T)
        np.einsum("ii->i", weights)[...] *= 1 + self._ridge
        return self.kernel.prepared(self.Z).pull_back(weights) / -4
