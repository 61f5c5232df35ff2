"""Queries as features, from which means, variances and covariances follow without the data.

With the features f, z and v of a query under the local, crossed and common terms, k*ᵀK⁻¹k* is

    z·z + v·v ± h·h - g S⁻¹gᵀ - e A⁻¹eᵀ,    and f·f more if the blocks are not whole,

where (h, g) is the core's whitening of (f, z), the sign is + for whole blocks, and e is v less
k*₁ᵀK₁⁻¹V. The other symbols are those of `matrix` and of the core's elimination.hpp.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..._isa import core
from ..._matrices import product
from ..._types import Array, Indices
from ..low_rank import MOST_RESIDUAL
from .matrix import GroupedMatrix, Solution


class Features(NamedTuple):
    """Those of m queries, or their derivatives by one coordinate."""

    #: A sparse (m, unknowns) array.
    grouped: Any
    common: Array  # (m, r)

    def means(self, solution: Solution) -> Array:
        """k*ᵀK⁻¹R (m, c)."""
        means: Array = self.grouped @ solution.weights
        if self.common.size:
            means += product(self.common, solution.common_weights)
        return means


class Whitened(NamedTuple):
    """The vectors of the module's formula, with their sparse and their dense parts apart."""

    sparse: Any
    dense: Array
    crossed: Any  # g


class Queries:
    """Turns queries into the features of one matrix."""

    def __init__(self, matrix: GroupedMatrix) -> None:
        self._matrix = matrix
        self._local = matrix.elimination.unknowns - matrix.elimination.crossed
        self._unknowns = list(map(matrix.elimination.unknowns_of, range(len(matrix.grouped))))

    def features(
        self, Q: Array, summand: int | None = None, slopes: bool = False
    ) -> list[Features]:
        """One item or, with `slopes`, one for each column. Only the `summand` counts, if any."""
        matrix, (m, d) = self._matrix, Q.shape
        shape, count = (m, matrix.elimination.unknowns), d if slopes else 1
        grouped, common = [_sparse(shape)] * count, np.zeros((count, m, matrix.V.shape[1]))
        for term, unknowns in zip(matrix.grouped, self._unknowns, strict=True):
            if summand in (None, term.form.summand):
                levels = term.grouping.levels_of(Q)
                values, columns, starts = term.gram.query_features(Q, levels, slopes)
                added = (_sparse((row, unknowns[columns], starts), shape) for row in values)
                grouped = [total + part for total, part in zip(grouped, added, strict=True)]
        for term, span in zip(matrix.common, matrix.common_columns(), strict=True):
            if summand in (None, term.form.summand):
                values = term.gram.query_features(Q, np.zeros(m, np.intp), slopes)[0]
                common[:, :, span] = values.reshape(count, m, term.gram.features)
        return list(map(Features, grouped, common))

    def whitened(self, features: Features) -> Whitened:
        from scipy.sparse import hstack

        matrix, (grouped, v) = self._matrix, features
        reduced = grouped @ self._whitening
        explained = grouped[:, self._local :] if matrix.layout.is_whole else grouped
        e = core.solve_lower(matrix.inner, (v - grouped @ matrix.weights_of_V).T).T if v.size else v
        sparse = hstack([explained, reduced[:, : self._local]], format="csr")
        return Whitened(sparse, np.hstack([v, e]), reduced[:, self._local :])

    def paired(self, left: Whitened, right: Whitened) -> Array:
        """(m,): k*ᵀK⁻¹k*₂ for each query and the one in the same row of `right`."""
        sparse_signs, dense_signs = self._signs
        total: Array = left.sparse.multiply(right.sparse) @ sparse_signs
        total += np.einsum("ij,ij,j->i", left.dense, right.dense, dense_signs)
        g, g2 = ((a.data, a.indices, a.indptr) for a in (left.crossed, right.crossed))
        return total - core.sparse_row_forms(g, self._matrix.crossed_inverse, g2)

    def outer(self, left: Whitened, right: Whitened) -> Array:
        """(m, m₂): k*ᵀK⁻¹k*₂ for all pairs."""
        sparse_signs, dense_signs = self._signs
        signed = left.sparse.copy()
        signed.data *= sparse_signs[signed.indices]
        total: Array = (signed @ right.sparse.T).toarray()
        if left.dense.size and right.dense.size:
            total += product(left.dense * dense_signs, right.dense.T)
        if left.crossed.nnz:
            total -= left.crossed @ (right.crossed @ self._matrix.crossed_inverse).T
        return total

    def unexplained(self, Q: Array) -> Indices:
        """The queries whose covariances the pivots give only to the square root of rounding."""
        failed = np.zeros(len(Q), bool)
        for term in self._matrix.terms:
            if not (is_truncated := term.is_truncated).any():
                continue
            levels = term.grouping.levels_of(Q)
            rows = np.flatnonzero(np.append(is_truncated, False).take(levels, mode="clip"))
            values, _, starts = term.gram.query_features(Q[rows], levels[rows], False)
            explained = np.add.reduceat(np.square(values[0]), starts[:-1]) if len(rows) else 0
            variances = term.form.kernel.compiled(Q.shape[1]).diagonal(Q[rows])
            failed[rows] |= np.abs(variances - explained) > MOST_RESIDUAL * variances
        return np.flatnonzero(failed)

    @cached_property
    def _whitening(self) -> Any:
        elimination = self._matrix.elimination
        return _sparse(elimination.whitening(), (elimination.unknowns,) * 2)

    @cached_property
    def _signs(self) -> tuple[Array, Array]:
        """Those of the sparse and of the dense columns of a `Whitened`."""
        elimination, is_whole = self._matrix.elimination, self._matrix.layout.is_whole
        explained = elimination.crossed if is_whole else elimination.unknowns
        sparse = np.repeat([1.0, 1.0 if is_whole else -1.0], [explained, self._local])
        return sparse, np.repeat([1.0, -1.0], self._matrix.V.shape[1])


def _sparse(*arguments: Any) -> Any:
    from scipy.sparse import csr_array

    return csr_array(*arguments)
