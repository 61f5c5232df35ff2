"""The dense model's answers from a certified compression, in the notation of `inducing.nystrom`.

A prediction from the pivots alone is exact where they explain the query too. Elsewhere its error
is only the square root of rounding, so such queries get further pivots or the dense formulas.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

import numpy as np

from ... import _memory
from ..._isa import core
from ..._kernels import Kernel
from ..._matrices import product
from ..._types import EPS, Array, Indices
from ..base import NotApplicableError, Plan
from ..distributed import add, spans
from ..factor import System, ToResiduals
from ..inducing import passes
from ..inducing.nystrom import NystromFactor
from ..inducing.passes import Rows, Statistics, in_blocks
from ..residuals import residual_weights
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

#: It bounds the steps of iterative refinement.
_SLOWEST_CONTRACTION = 0.01
#: The size of a block of V or of k*, and the fewest queries in one.
_ENTRIES_AT_ONCE, _FEWEST_QUERIES_AT_ONCE = 2**21, 64
#: Further pivots are tried if that could pay even at this multiple of the rank.
_LEAST_GROWTH = 1.5
#: Columns are combinations of others if no entry differs by more than this share of the largest.
_SAME_COLUMNS = 64 * EPS


class LowRankFactor(NystromFactor):
    """The likelihood, its gradient and predictions among the data need no n by r array."""

    _cancelled = 1e-3  # so that gradients and a trend's covariance keep the dense solver's digits

    def __init__(self, plan: Plan, system: System, compression: Compression) -> None:
        super().__init__(plan, system)
        self._model, self._sums = compression
        self._solved: Array | None = None
        self._kept: list[tuple[slice, Array]] | None = None
        self.jitter = core.least_jitter(self._model.jitter, self._attempt)

    @property
    def rank(self) -> int:
        """The number of pivots."""
        return len(self._model.Z)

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

    def information(self, to_residual: ToResiduals, trend_root: Array) -> Array | None:
        """Each ∂k(X, X) α is interpolated from Z, as Vᵀ L⁻¹ ∂k(Z, Z) β. Only the noise needs X."""
        model, L, (m, c) = self._model, self._model.L, self._whitened_mean.shape
        z, beta = self.kernel.prepared(model.Z), to_residual(self._beta)
        products = core.dense_derivative_products(core.Cholesky(L), z, beta[:, 0])[:, :-1]
        G = core.solve_lower(L, products)
        residual_map = residual_weights(to_residual, self)
        squares, projected, with_B = self._blocks.sum(
            passes.noise_information, model, residual_map, beta
        )
        a = core.solve_lower(L, projected)

        # The columns VᵀG and α, multiplied by each other and by B through K⁻¹.
        solved = core.solve(self._inner, np.hstack([product(self._S, G), a]))
        by_noise = np.append(G.T.dot(solved[:, -1]), squares - a[:, 0].dot(solved[:, -1]))
        twice = np.column_stack(
            [np.vstack([product(G.T, solved[:, :-1]), by_noise[:-1]]), by_noise]
        )
        cross = product(np.hstack([G, -a]).T, self._whitened_mean)
        cross[-1] += with_B[:, 0]
        along = product(cross[:, c - self.n_basis :], trend_root)
        twice -= along @ along.T

        # The jitter is a noise that moves with the kernel's variance.
        jacobian = np.eye(len(twice))
        jacobian[-1] += self.jitter * np.append(z.pull_back_diagonal(np.ones(m) / m), 1.0)
        return np.asarray(jacobian.T @ (twice + twice.T) @ jacobian / 4)

    # Solves

    def solved(self) -> Array:
        if self._solved is None:
            self._solved = self._woodbury(self.B, self._whitened_mean)
        return self._solved

    def solve(self, R: Array) -> Array:
        _memory.require(R.size, f"a solve for {R.shape[1]} columns")
        P = sum(product(V, R[rows] / self._noise[rows]) for rows, V in self._whitened_blocks())
        return self._woodbury(R, core.solve(self._inner, np.asarray(P)))

    def _woodbury(self, R: Array, values: Array) -> Array:
        """α = N⁻¹ (R - Vᵀu), from the values u = A⁻¹V N⁻¹R, and then refined until V α = u.

        The difference cancels, so without iterative refinement this is not backward stable. Each
        step multiplies the error by about eps times the condition number.
        """
        contraction = min(EPS * (1 + float(self._S.trace())), _SLOWEST_CONTRACTION)
        alpha, step = R / self._noise, values
        for left in range(max(1, int(math.log(EPS) / math.log(contraction))), -1, -1):
            mismatch = -values
            for rows, V in self._whitened_blocks():
                alpha[rows] -= product(V.T, step) / self._noise[rows]
                if left:
                    mismatch += product(V, alpha[rows])
            step = core.solve(self._inner, mismatch)
            values = values + step
        return alpha

    def inverse_diagonal(self) -> Array:
        return self._woodbury_diagonal()

    def _whitened_blocks(self) -> Iterable[tuple[slice, Array]]:
        """V by blocks of the data's rows, which are kept for the next solve if they are small."""
        if self._kept is not None:
            return self._kept
        (_, _, _, Z, L), n = self._model, len(self.X)
        each = spans(n, _ENTRIES_AT_ONCE // (1 + self.rank))
        blocks = ((s, core.solve_lower(L, self.evaluator.gram(Z, self.X[s]))) for s in each)
        if n * self.rank > cost.KEPT_ENTRIES:
            return blocks
        self._kept = list(blocks)
        return self._kept

    @cached_property
    def _noise(self) -> Array:
        return self.total_noise()[:, None]

    @cached_property
    def _points(self) -> core.Points:
        return self.kernel.prepared(self.X)

    # Predictions

    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        direct = cost.of_direct_prediction(len(self.X), self.rank, len(Q), variance)
        # The pivots explain the sum, and a summand only to the square root of rounding.
        if part is not self.kernel or direct < cost.of_query_check(self.rank, len(Q)):
            return self._predict_directly(Q, variance, part)
        means, variances = super().predict(Q, variance, part)
        if len(rows := self._unexplained(Q)):
            if (wider := self._widened(Q[rows], variance)) is None:
                means[rows], own = self._predict_directly(Q[rows], variance, part)
            else:
                means[rows], own = NystromFactor.predict(wider, Q[rows], variance, part)
            if variance:
                variances[rows] = own
        return means, variances

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        if (factor := self._explaining(Q if Q2 is None else np.concatenate([Q, Q2]))) is not None:
            return NystromFactor.covariance(factor, Q, Q2)
        C, other = self.evaluator.gram(Q, Q2), Q if Q2 is None else Q2
        for block in self._query_blocks(len(other)):
            C[:, block] -= self.smooth(Q, self.evaluator.cross(other[block]))
        return C if Q2 is not None else C / 2 + C.T / 2

    def smooth(self, Q: Array, R: Array) -> Array:
        return core.inducing_cross_product(self._points, Q, self.solve(R))

    def draw(self, Q: Array, count: int, rng: np.random.Generator) -> Array | None:
        """`Solver.draw`, from the posterior of the values at pivots that explain the queries."""
        if (factor := self._explaining(Q)) is None:
            return None
        model, normals = factor._model, rng.standard_normal((factor.rank, count))
        beta = core.solve_upper(model.L, core.solve_upper(factor._inner, normals))
        return np.ascontiguousarray(passes.fitted(Q, model, beta).T)

    def _predict_directly(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        points = self._points if part is self.kernel else part.prepared(self.X)
        means = core.inducing_cross_product(points, Q, self.solved())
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

    def _widened(self, Q: Array, variance: bool) -> LowRankFactor | None:
        """The same with pivots that are chosen afresh."""
        n, columns = self.B.shape
        budget = cost.of_direct_prediction(n, self.rank, len(Q), variance)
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
