"""The dense model's answers from a certified compression, in the notation of `inducing.nystrom`.

A prediction from the pivots alone is exact where they explain the query too. Elsewhere its error
is only the square root of rounding, so such queries get further pivots or the dense formulas.
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np

from ... import _memory
from ..._isa import core
from ..._kernels import Kernel
from ..._matrices import product
from ..._types import EPS, Array, Indices
from ..base import NotApplicableError, Plan
from ..distributed import add, spans
from ..draws import FEWEST_QUERIES
from ..evaluator import Evaluator
from ..factor import System, contracted
from ..inducing import passes
from ..inducing.nystrom import NystromFactor
from ..inducing.passes import Rows, Statistics, in_blocks
from ..residuals import ResidualMap
from ..woodbury import with_isolated_rows_solved
from . import cost
from .certificate import (
    MOST_RESIDUAL,
    Compression,
    checked_statistics,
    compress,
    is_certified,
    residual_shares,
)

#: With a larger trace of N⁻¹E than this, rounding is no longer small beside the noise.
MOST_TRACE = 0.1

#: The size of a block of k*, and the fewest queries in one.
_ENTRIES_AT_ONCE, _FEWEST_QUERIES_AT_ONCE = 2**21, 64
#: Further pivots are tried if that could pay even at this multiple of the rank.
_LEAST_GROWTH = 1.5
#: A slope is explained if a point is that lies beside the query by this share of the data's span.
_STEP = 1e-3
#: Columns are combinations of others if no entry differs by more than this share of the largest.
_SAME_COLUMNS = 64 * EPS


class LowRankFactor(NystromFactor):
    """The likelihood, its gradient and predictions among the data need no n by r array."""

    _cancelled = 1e-3  # so that gradients and a trend's covariance keep the dense solver's digits

    def __init__(self, plan: Plan, system: System, compression: Compression) -> None:
        super().__init__(plan, system)
        self._model, self._sums = compression
        self.jitter = core.least_jitter(self._model.jitter, self._attempt)

    @property
    def rank(self) -> int:
        """The number of pivots."""
        return len(self._model.Z)

    @property
    def size(self) -> int:
        return 3 * self.rank**2 + self.B.size

    def _attempt(self, jitter: float) -> int | None:
        """Factor on one rung of the ladder, or return the pivot at which that failed."""
        if jitter > self._model.jitter:
            model = self._model = self._model._replace(jitter=jitter)
            sums = self._blocks.sum(passes.statistics, model, len(self.X), self.n_basis)
            self._sums = Statistics(*sums)
        resolved = self._sums.trace <= MOST_TRACE and self._factorize(self._model, self._sums)
        return None if resolved else self.rank

    def extended(self, system: System) -> Compression | None:
        """For a system whose leading rows are this one's, if the same pivots explain the rest."""
        head, n, model = len(self.X), len(system.X), self._model
        if head == n or (combination := _combination(self.B, system.B[:head])) is None:
            return None
        rest = Rows(system.X[head:], system.noise.known[head:], system.B[head:])
        added, shares = checked_statistics(in_blocks(rest, None), model, n, system.n_basis)
        whitened = system.B[:head] / np.sqrt(self.total_noise())[:, None]
        quad_diag, quad_basis = core.inner_products(whitened, whitened, system.n_basis)
        kept = self._sums._replace(
            quad_diag=quad_diag,
            quad_basis=quad_basis,
            P=product(self._sums.P, combination),
            prior=self._sums.prior * (head / n),
            unexplained=self._sums.unexplained * (head / n),
        )
        sums = Statistics(*add(kept, added))
        return Compression(model, sums) if is_certified(sums, shares) else None

    def inverse_diagonal(self) -> Array:
        diagonal, condition = super().inverse_diagonal(), 1 + float(self._S.trace())
        return with_isolated_rows_solved(diagonal, 1 / self.total_noise(), condition, self.solve)

    # Predictions

    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        direct = cost.of_direct_prediction(len(self.X), self.rank, len(Q), variance)
        if direct < cost.of_query_check(self.rank, len(Q)):
            return self._predict_directly(Q, variance, part)
        if part is not self.kernel:
            predicted = self._predict_summand(Q, variance, part, direct)
            return predicted or self._predict_directly(Q, variance, part)
        means, variances = super().predict(Q, variance, part)
        if len(rows := self._unexplained(Q)):
            if (wider := self._widened(Q[rows], variance)) is None:
                means[rows], left = self._predict_directly(Q[rows], variance, part)
            else:
                means[rows], left = NystromFactor.predict(wider, Q[rows], variance, part)
            if variance:
                variances[rows] = left
        return means, variances

    def input_gradients(
        self, Q: Array, residuals: ResidualMap, basis_weights: Array | None
    ) -> tuple[Array, Array]:
        """From pivots that explain each query, and a point beside it along each column."""
        (m, d), variance = Q.shape, basis_weights is not None
        direct = d * cost.of_direct_prediction(len(self.X), self.rank, m, variance)
        if direct < cost.of_query_check(self.rank, (d + 1) * m):
            return super().input_gradients(Q, residuals, basis_weights)
        steps = np.eye(d + 1, d, -1) * _STEP * np.ptp(self._model.Z, axis=0)
        outside = np.concatenate([(Q + step)[self._unexplained(Q + step)] for step in steps])
        factor = self._widened(outside, variance, m) if len(outside) else self
        if factor is None:
            return super().input_gradients(Q, residuals, basis_weights)
        (kernel, _, _, Z, L), beta = factor._model, factor._beta
        at_pivots, parts = Evaluator(kernel, Z), []
        for block in spans(m, _ENTRIES_AT_ONCE // (1 + len(Z))):
            by_query = None
            if variance:
                by_query = product(
                    factor._shrinkage, core.solve_lower(L, at_pivots.cross(Q[block]))
                )
            parts.append(at_pivots.cross_gradients(Q[block], beta, by_query))
        d_columns, d_var = map(np.concatenate, zip(*parts, strict=True))
        return contracted(d_columns, -2.0 * d_var, residuals, basis_weights)

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        if (factor := self._explaining(Q if Q2 is None else np.concatenate([Q, Q2]))) is not None:
            return NystromFactor.covariance(factor, Q, Q2)
        C, other = self.evaluator.gram(Q, Q2), Q if Q2 is None else Q2
        for block in self._query_blocks(len(other)):
            C[:, block] -= self.smooth(Q, self.solve(self.evaluator.cross(other[block])))
        return C if Q2 is not None else C / 2 + C.T / 2

    def draw(self, Q: Array, count: int, rng: np.random.Generator) -> Array | None:
        """From the posterior of the values at pivots that explain the queries, if there are any."""
        if len(Q) < FEWEST_QUERIES:
            return None
        # The rank may differ on another machine, so these draws have a stream of their own.
        seed = rng.bit_generator.random_raw(2)
        if (factor := self._explaining(Q)) is None:
            return super().draw(Q, count, rng)
        model, normals = (
            factor._model,
            np.random.default_rng(seed).standard_normal((factor.rank, count)),
        )
        beta = core.solve_upper(model.L, core.solve_upper(factor._inner, normals))
        return np.ascontiguousarray(passes.fitted(Q, model, beta).T)

    def _predict_summand(
        self, Q: Array, variance: bool, part: Kernel, budget: float
    ) -> tuple[Array, Array] | None:
        """By pivots of its own, since those of the sum give it only to the square root of rounding.

        With V its whitened k(Z, X), k* is Vᵀv for a query's v. None if that passes the budget.
        """
        most = min(cost.rank_within(budget, part, *self.B.shape), len(Q) // 2)
        if most < self.rank // 2:
            return None
        try:
            _, _, _, Z, L = compress(self.system._replace(kernel=part), self._blocks, most, Q).model
        except NotApplicableError:
            return None
        at_pivots = Evaluator(part, Z)
        row_blocks = spans(len(self.X), _ENTRIES_AT_ONCE // (1 + len(Z)))

        def whitened(points: Array) -> Array:
            return core.solve_lower(L, at_pivots.cross(points))

        _memory.require(2 * variance * len(Z) * len(self.X), "the variances of this component")
        V = np.hstack([whitened(self.X[rows]) for rows in row_blocks]) if variance else None
        weights = sum(product(whitened(self.X[rows]), self.solved()[rows]) for rows in row_blocks)
        means = at_pivots.cross_product(Q, core.solve_upper(L, np.asarray(weights)))
        if V is None:
            return means, np.empty(0)
        explained, variances = product(V, self.solve(V.T)), at_pivots.variance(Q)
        for block in spans(len(Q), _ENTRIES_AT_ONCE // (1 + len(Z))):
            v = whitened(Q[block])
            variances[block] -= np.maximum(np.einsum("ij,ij->j", v, product(explained, v)), 0)
        return means, np.maximum(variances, 0)

    def _predict_directly(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        evaluator = self.evaluator if part is self.kernel else Evaluator(part, self.X)
        means = evaluator.cross_product(Q, self.solved())
        if not variance:
            return means, np.empty(0)
        compiled = part.compiled(Q.shape[1])
        variances = compiled.diagonal(Q)
        for block in self._query_blocks(len(Q)):
            cross = compiled.gram(self.X, Q[block])
            variances[block] -= np.maximum(np.einsum("ij,ij->j", cross, self.solve(cross)), 0)
        return means, np.maximum(variances, 0)

    def _unexplained(self, Q: Array) -> Indices:
        """The rows at which the pivots leave more than they may at the data."""
        return np.flatnonzero(residual_shares(self._model, Q) > MOST_RESIDUAL)

    def _explaining(self, Q: Array) -> LowRankFactor | None:
        """A factor whose pivots explain all the queries, unless solves for them are cheaper."""
        return self._widened(Q, True) if len(self._unexplained(Q)) else self

    def _widened(self, Q: Array, variance: bool, queries: int = 0) -> LowRankFactor | None:
        """The same with fresh pivots, if they beat solves for Q, or for so many `queries`."""
        n, columns = self.B.shape
        budget = cost.of_direct_prediction(n, self.rank, queries or len(Q), variance)
        most = cost.rank_within(budget, self.kernel, n, columns)
        if most >= _LEAST_GROWTH * self.rank:
            system = self.system._replace(min_jitter=self.jitter)
            Q = np.concatenate([self._model.Z, Q])  # Z has the outliers that a sample of X misses
            with suppress(NotApplicableError):
                return LowRankFactor(self.plan, system, compress(system, self._blocks, most, Q))
        return None

    def _query_blocks(self, m: int) -> list[slice]:
        step = max(_FEWEST_QUERIES_AT_ONCE, _ENTRIES_AT_ONCE // len(self.X))
        return [slice(first, first + step) for first in range(0, max(m, 1), step)]


def _combination(old: Array, new: Array) -> Array | None:
    """C with old C = new to rounding, if there is one. More data move a trend's basis so."""
    if np.array_equal(old, new):
        return np.eye(old.shape[1])
    units = np.abs(old).max(axis=0)
    units[units == 0] = 1
    C = np.linalg.lstsq(old / units, new, rcond=None)[0] / units[:, None]
    errors = np.abs(product(old, C) - new).max(axis=0)
    return C if (errors <= _SAME_COLUMNS * np.abs(new).max(axis=0)).all() else None
