"""Titsias' collapsed bound for given inducing points Z, as sums over blocks of rows.

With L Lᵀ = k(Z, Z), V = L⁻¹ k(Z, X) and N the noise, K is replaced by VᵀV + N, and the trace of
N⁻¹ (k(X, X) - VᵀV) is added to its log determinant. All else follows from S = V N⁻¹ Vᵀ and
P = V N⁻¹ B, through A = I + S, the precision of the whitened values at Z.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ... import _memory
from ..._isa import core
from ..._kernels import Kernel
from ..._matrices import PIVOT_TOLERANCE, greedy
from ..._types import EPS, Array
from ..base import Plan
from ..distributed import Blocks, Connection, add, spans
from ..factor import Factor, System, ToResiduals

BLOCK_ROWS = 16384
#: How many m by m arrays a factor and its gradient hold at once, for m inducing points.
SQUARE_ARRAYS = 12

#: About the rounding of k(Z, Z), by which its diagonal is raised so that VᵀV stays below k(X, X).
_RIDGE = 2 * EPS
#: A difference that is a smaller share of its terms than this is computed in a slower, safe way.
_CANCELLED = 1e-7
#: Sizes of a pool whose whole Gram matrix is cheap to try.
_WORTH_CHECKING = range(128, 4096)


class Rows(NamedTuple):
    """A block of the data."""

    X: Array
    y_var: Array
    B: Array


class BoundTerms(NamedTuple):
    """What a block adds to the bound."""

    quad_diag: Array  # and `quad_basis`: of BᵀN⁻¹B
    quad_basis: Array
    S: Array  # its lower triangle, row by row
    P: Array
    logdet: float  # of N, with the trace term
    prior: float  # the mean of k(x, x), each block giving its share
    unexplained: float  # the same of k(x, x) - vᵀv
    unresolved: int  # rows whose noise is lost in rounding


class PassParameters(NamedTuple):
    """The parameters of one pass over the blocks."""

    kernel: Kernel
    noise: float
    jitter: float
    Z: Array
    L: Array

    def variances(self, rows: Rows) -> tuple[Array, Array]:
        """Each row's prior variance, and its noise with jitter."""
        prior = self.kernel.compiled(rows.X.shape[1]).diagonal(rows.X)
        noise = rows.y_var + self.noise
        if self.jitter:
            noise += self.jitter * (noise + prior)
        return prior, noise


def _sums(rows: Rows, model: PassParameters, n: int, n_basis: int) -> BoundTerms:
    prior, noise = model.variances(rows)
    # A rung that is going to fail must not overflow first.
    resolved = np.maximum(noise, core.smallest_eigenvalue * prior)
    z, whitened = model.kernel.prepared(model.Z), rows.B / np.sqrt(resolved)[:, None]
    quad_diag, quad_basis = core.inner_products(whitened, whitened, n_basis)
    share = 1 / max(n, 1)
    rest = core.inducing_sums(z, model.L, rows.X, rows.B, prior, noise, resolved, share)
    return BoundTerms(quad_diag, quad_basis, *rest)


def _misfit(rows: Rows, model: PassParameters, beta: Array, n_basis: int) -> tuple[Array, Array]:
    """`quad_diag` and `quad_basis` of RᵀN⁻¹R, for the residuals R = B - k(X, Z) beta."""
    residual = rows.B - _predict(rows.X, model, model.L, beta, False)[0]
    residual /= np.sqrt(model.variances(rows)[1])[:, None]
    return core.inner_products(residual, residual, n_basis)


def _pull_back(
    rows: Rows, model: PassParameters, mixing: Array, weight: float, *adjoint: Any
) -> tuple[Array, Array]:
    """The gradient through k(Z, X) and k(x, x), and by each noise. See the core for `adjoint`."""
    prior, noise = model.variances(rows)
    z, R = model.kernel.prepared(model.Z), core.product(rows.B, mixing)
    by_cross, residual_squares, explained = core.inducing_pull_back_rows(
        z, model.L, rows.X, R, noise, *adjoint
    )
    by_noise = (residual_squares + (weight * (prior / noise - 1) - explained) / noise) / 2
    by_prior = model.jitter * by_noise - weight / 2 / noise
    by_kernel = by_cross + model.kernel.prepared(rows.X).pull_back_diagonal(by_prior)
    return by_kernel, (1 + model.jitter) * by_noise


def _gradient(rows: Rows, *arguments: Any) -> Array:
    by_kernel, by_noise = _pull_back(rows, *arguments)
    return np.append(by_kernel, by_noise.sum())


def _predict(
    Q: Array, model: PassParameters, inner: Array, beta: Array, variance: bool
) -> tuple[Array, Array]:
    return core.inducing_predict(model.kernel.prepared(model.Z), model.L, inner, Q, beta, variance)


class CollapsedFactor(Factor):
    """The bound for those points of `pool` that the others do not explain to rounding.

    K's own inverse would answer for a model that the predictions do not come from, so all that
    needs it is refused.
    """

    is_bound = True
    inducing_points: Array
    unexplained: float

    def __init__(self, plan: Plan, system: System, pool: Array) -> None:
        super().__init__(plan, system)
        if self.noise.common == 0 and not self.noise.known.all():
            raise ValueError(
                "the Inducing solver needs a positive noise at every point, since its bound divides"
                " by it. Give the model a noise, or let fit estimate one. To interpolate, use"
                " solver=gm.Dense() or gm.Vecchia()"
            )
        self._blocks: Blocks[Rows] = plan.arranged(system)
        self.inducing_points = _needed(self.kernel, pool)
        m = len(self.inducing_points)
        _memory.require(SQUARE_ARRAYS * m * m, f"a model of {m} inducing points", "Use fewer")
        self.jitter = core.least_jitter(system.min_jitter, self._attempt)

    def _attempt(self, jitter: float) -> int | None:
        """Factor on one rung of the ladder, or return the pivot at which that failed."""
        Z, n, n_basis = self.inducing_points, len(self.X), self.n_basis
        # What is added at Z is left unexplained at X, so it is kept well below the jitter there,
        # and the first rung adds nothing.
        self._ridge = _RIDGE + max(jitter - 1e-12, 0) / 100
        z = self.kernel.prepared(Z)
        L, pivot = core.inducing_factor(z, self._ridge)
        if pivot is not None:
            return pivot
        model = self._model = PassParameters(self.kernel, self.noise.common, jitter, Z, L)
        sums = BoundTerms(*self._blocks.sum(_sums, model, n, n_basis))
        if sums.unresolved:
            return len(Z)
        S, inner, held = core.inducing_factor_inner(sums.S, len(Z))
        if not held:
            return len(Z)

        self._S, self._inner, self._prior = S, inner, sums.prior
        self.unexplained = sums.unexplained
        self.logdet = sums.logdet + 2 * math.fsum(map(math.log, inner.diagonal().tolist()))
        whitened = core.solve_lower(inner, sums.P)
        values = self._values = core.solve_upper(inner, whitened)
        self._beta = core.solve_upper(L, values)
        quad_diag, quad_basis = core.inner_products(whitened, whitened, n_basis)
        self.quad_diag, self.quad_basis = sums.quad_diag - quad_diag, sums.quad_basis - quad_basis
        if np.count_nonzero(self.quad_diag < _CANCELLED * sums.quad_diag):
            misfit = self._blocks.sum(_misfit, model, self._beta, n_basis)
            self.quad_diag, self.quad_basis = add(
                misfit, core.inner_products(values, values, n_basis)
            )
        return None

    @cached_property
    def _shrinkage(self) -> Array:
        """L⁻ᵀA⁻¹S. Unlike I - A⁻¹, A⁻¹S is small where the pivots of L are, to its last digits."""
        return core.solve_upper(self._model.L, core.solve(self._inner, self._S))

    def gradient(self, to_residuals: ToResiduals, weight: float) -> Array:
        unit, by_points, arguments = self._adjoints(to_residuals, weight)
        total = self._blocks.sum(_gradient, *arguments)
        z = self.kernel.prepared(self.inducing_points)
        total[:-1] -= z.pull_back(by_points) / 2
        return total / unit

    def noise_gradient(self, to_residuals: ToResiduals, weight: float) -> Array:
        unit, _, arguments = self._adjoints(to_residuals, weight)
        return np.concatenate([own for _, own in self._blocks.map(_pull_back, *arguments)]) / unit

    def _adjoints(
        self, to_residuals: ToResiduals, weight: float
    ) -> tuple[float, Array, tuple[Any, ...]]:
        """The unit of the derivatives, those by k(Z, Z), and the arguments of `_pull_back`."""
        model, S, L = self._model, self._S, self._model.L
        # Derivatives by a variance have its inverse for a unit. Half of that keeps them in range.
        unit = math.sqrt(self._prior) or 1.0
        mixing = math.sqrt(unit) * to_residuals(np.eye(self.B.shape[1]))
        weight *= unit
        beta = core.product(self._beta, mixing)
        T = weight * self._shrinkage
        by_points = core.solve_upper(L, core.product(S, T.T)) + core.product(beta, beta.T)
        np.einsum("ii->i", by_points)[...] *= 1 + self._ridge

        # Far from singularity the rows need no solve with L, which is a fifth of all the work.
        direct = core.solve_upper(L, T.T)
        growth = (direct.diagonal() / weight * self.evaluator.variance(model.Z)).max(initial=0)
        adjoint = direct, beta, beta, False
        if _CANCELLED * growth * (1 + S.trace() / (1 + len(self.X))) > 1:
            adjoint = T, core.product(self._values, mixing), beta, True
        return unit, by_points, (model, mixing, weight, *adjoint)

    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        return _predict(Q, self._model._replace(kernel=part), self._inner, self._beta, variance)

    def predict_on(
        self, client: Connection, Q: Array, variance: bool, part: Kernel
    ) -> tuple[Array, Array]:
        """`predict`, with the queries shared among the workers of a cluster."""
        queries = Blocks([Q[span] for span in spans(len(Q), BLOCK_ROWS)], client)
        model = self._model._replace(kernel=part)
        parts = queries.map(_predict, model, self._inner, self._beta, variance)
        means, variances = map(np.concatenate, zip(*parts, strict=True))
        return means, variances

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        model = self._model
        queries = len(Q) + (0 if Q2 is None else len(Q2))
        _memory.require(len(model.Z) * queries, "this covariance", "Ask for fewer points")
        first = model.kernel.prepared(Q)
        second = first if Q2 is None else model.kernel.prepared(Q2)
        z = model.kernel.prepared(model.Z)
        return core.inducing_covariance(z, model.L, self._inner, first, second)

    def weights(self, cross: Array) -> Array:
        return core.product(self._shrinkage, core.solve_lower(self._model.L, cross))

    def smooth(self, Q: Array, R: Array) -> Array:
        """R stands for the statistics P of other columns, as `statistics` gives them."""
        beta = core.solve_upper(self._model.L, core.solve(self._inner, R))
        return _predict(Q, self._model, self._inner, beta, False)[0]

    def statistics(self, f: Array, normals: Array) -> Array:
        """P for data from functions f at Z: S L⁻¹ f(Z), plus errors of variance S."""
        model, S, m = self._model, self._S, len(self._S)
        errors = core.product(core.cholesky(S, EPS, 1e-6, None)[0], normals[:m])
        ridge = np.sqrt(self._ridge * self.evaluator.variance(model.Z))[:, None]
        return core.product(S, core.solve_lower(model.L, ridge * normals[m:] + f)) + errors

    def _mean_weights(self) -> Array:
        return self._beta


def _needed(kernel: Kernel, pool: Array) -> Array:
    """The points that the others do not explain to rounding."""
    # Taking them one by one is several times slower than seeing that all are needed.
    if len(pool) in _WORTH_CHECKING and core.inducing_are_independent(kernel.prepared(pool)):
        return pool
    # What a dropped point leaves unexplained is an error, so only half the usual is let go.
    return pool.take(greedy(kernel, pool, len(pool), PIVOT_TOLERANCE / 2).indices, axis=0)
