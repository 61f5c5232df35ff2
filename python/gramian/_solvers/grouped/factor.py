"""The dense model's answers from a grouped matrix."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ... import _memory
from ..._isa import core
from ..._kernels import Kernel
from ..._types import Array, Indices
from ..base import Plan
from ..distributed import spans
from ..factor import Factor, System, contracted
from ..pivots import subsample
from ..residuals import ResidualMap
from .matrix import GroupedMatrix
from .queries import Queries

_ENTRIES_AT_ONCE = 2**21  # of the features of a block of queries
#: Further pivots for queries outside the data may raise a level's rank to this many times its own,
#: and by this many in any case.
_WIDENING, _LEAST_WIDENING = 4, 64
_JITTER_ROWS = 64  # over which the slope of the jitter is averaged


class GroupedFactor(Factor):
    """Queries that its pivots do not explain are served by another, with further pivots."""

    bandwidth = 200

    def __init__(self, plan: Plan, system: System, matrix: GroupedMatrix) -> None:
        super().__init__(plan, system)
        self._matrix, self._solution = matrix, matrix.solve(self.B)
        self.jitter, self.logdet = matrix.jitter, matrix.logdet
        self.quad_diag, self.quad_basis = core.inner_products(self.B, self.solved(), self.n_basis)

    @property
    def size(self) -> int:
        return int(self._matrix.layout.numbers) + 2 * (self._matrix.V.size + self.B.size)

    def with_columns(self, B: Array) -> Factor:
        return GroupedFactor(self.plan, self.system._replace(B=B), self._matrix)

    def solved(self) -> Array:
        return self._solution.alpha

    def solve(self, R: Array) -> Array:
        _memory.require(3 * R.size, f"a solve for {R.shape[1]} columns")
        return self._matrix.solve(R).alpha

    def inverse_diagonal(self) -> Array:
        return self._matrix.inverse_diagonal(repaired=True)

    def gradient(
        self, residuals: ResidualMap, weight: float, each_noise: bool = False
    ) -> tuple[Array, Array]:
        alpha = residuals(self.solved())
        by_kernel = self._matrix.pull_back(alpha, weight)
        diagonal = self._matrix.inverse_diagonal(repaired=each_noise)
        by_row = (np.einsum("ij,ij->i", alpha, alpha) - weight * diagonal) / 2
        if self.jitter:
            by_kernel += self.kernel.prepared(self.X).pull_back_diagonal(self.jitter * by_row)
        return by_kernel, (1 + self.jitter) * (by_row if each_noise else by_row.sum(keepdims=True))

    def derivative_products(self, v: Array) -> Array:
        products = np.column_stack([self._matrix.derivative_products(v), v])
        if self.jitter:  # which is a noise that moves with the kernel's variance
            sample = subsample(self.X, _JITTER_ROWS)
            slopes = self.kernel.prepared(sample).pull_back_diagonal(np.ones(len(sample)))
            products += np.outer(v, self.jitter * np.append(slopes / len(sample), 1.0))
        return products

    # Predictions

    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        summand = None if part is self.kernel else self.kernel.summands.index(part)
        means = np.empty((len(Q), self.B.shape[1]))
        variances = part.compiled(Q.shape[1]).diagonal(Q) if variance else np.empty(0)
        for rows, factor in self._serving(Q):
            queries = factor._queries
            [features] = queries.features(Q[rows], summand)
            means[rows] = features.means(factor._solution)
            if variance:
                whitened = queries.whitened(features)
                variances[rows] -= np.maximum(queries.paired(whitened, whitened), 0)
        return means, np.maximum(variances, 0)

    def input_gradients(
        self, Q: Array, residuals: ResidualMap, basis_weights: Array | None
    ) -> tuple[Array, Array]:
        d_columns, d_var = np.empty((*Q.shape, self.B.shape[1])), np.zeros(Q.shape)
        for rows, factor in self._serving(Q):
            queries = factor._queries
            slopes = queries.features(Q[rows], slopes=True)
            d_columns[rows] = np.stack([slope.means(factor._solution) for slope in slopes], axis=1)
            if basis_weights is not None:
                whitened = queries.whitened(*queries.features(Q[rows]))
                for j, slope in enumerate(slopes):
                    d_var[rows, j] = -2 * queries.paired(whitened, queries.whitened(slope))
        return contracted(d_columns, d_var, residuals, basis_weights)

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        both = Q if Q2 is None else np.concatenate([Q, Q2])
        width = self._query_width + self._matrix.elimination.crossed
        numbers = 2 * len(Q) * len(Q if Q2 is None else Q2) + len(both) * width
        _memory.require(numbers, "this covariance", "Ask for fewer points")
        outside = both[self._queries.unexplained(both)]
        queries = (self._widened(outside, len(outside)) if len(outside) else self)._queries
        left = queries.whitened(*queries.features(Q))
        right = left if Q2 is None else queries.whitened(*queries.features(Q2))
        C = self.evaluator.gram(Q, Q2) - queries.outer(left, right)
        return C if Q2 is not None else C / 2 + C.T / 2

    def _simulated_mean(self, Q: Array, f: Array, normals: Array) -> Array:
        return self.with_columns(self._with_noise(f, normals)).predict(Q, False, self.kernel)[0]

    @cached_property
    def _queries(self) -> Queries:
        return Queries(self._matrix)

    @property
    def _query_width(self) -> int:
        return self._matrix.layout.query_width + int(self._matrix.V.shape[1])

    def _serving(self, Q: Array) -> Iterator[tuple[Indices, GroupedFactor]]:
        """Blocks of the queries, each with a factor whose pivots explain it."""
        outside = []
        for span in spans(len(Q), 1 + _ENTRIES_AT_ONCE // self._query_width):
            rows = np.arange(len(Q))[span]
            failed = self._queries.unexplained(Q[span])
            outside.append(rows[failed])
            if len(failed) < len(rows):
                yield np.delete(rows, failed), self
        waiting = [np.concatenate(outside)] if any(map(len, outside)) else []
        while waiting:
            rows = waiting.pop()
            try:
                wider = self._widened(Q[rows], _LEAST_WIDENING)
            except _TooWideError:  # near queries share pivots, so each half is a region
                widest = np.ptp(Q[rows], axis=0).argmax()
                waiting += np.array_split(rows[np.argsort(Q[rows, widest], kind="stable")], 2)
                continue
            for span in spans(len(rows), 1 + _ENTRIES_AT_ONCE // wider._query_width):
                yield rows[span], wider

    def _widened(self, Q: Array, room: int) -> GroupedFactor:
        """The same factor with pivots that explain Q too. So many queries always succeed."""
        terms = []
        for term in self._matrix.terms:
            if term.is_truncated.any():
                mean_rank = term.gram.features // len(term.grouping)
                most = len(self.X) + len(Q) if len(Q) <= room else _WIDENING * mean_rank + room
                term = term._replace(gram=term.grouping.gram(term.form.kernel, most, Q))
                if not term.gram.finished:
                    raise _TooWideError
            terms.append(term)
        system = self.system._replace(min_jitter=self.jitter)
        return GroupedFactor(self.plan, system, GroupedMatrix(system, self._matrix.layout, terms))


class _TooWideError(Exception):
    """Some queries need too many pivots to be served together."""
