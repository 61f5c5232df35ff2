"""K as its Nyström approximation from points Z, plus the noise, inverted by Woodbury's identity.

With L Lᵀ = k(Z, Z), V = L⁻¹ k(Z, X) and N the noise, K is replaced by VᵀV + N. All follows from
S = V N⁻¹ Vᵀ and P = V N⁻¹ B, through A = I + S, the precision of the whitened values at Z.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from ... import _memory
from ..._isa import core
from ..._kernels import Kernel
from ..._matrices import product
from ..._types import Array
from ..base import Plan
from ..distributed import Blocks, add, spans
from ..factor import Factor, System
from ..residuals import ResidualMap
from ..woodbury import refinement_steps
from . import passes
from .passes import PassParameters, Rows, Statistics

#: How many m by m arrays a factor and its gradient hold at once, for m inducing points.
SQUARE_ARRAYS = 12
#: The largest V that a factor keeps for its solves. Beyond it, each solve makes V afresh.
KEPT_ENTRIES = 2**25

_ENTRIES_AT_ONCE = 2**21  # in a block of V


class NystromFactor(Factor):
    """What the variational and the low-rank solvers share. Each chooses Z, and calls `_factorize`.

    The gradient is that of Titsias' bound, whose log determinant includes `Statistics.trace`.
    """

    #: The share by which the diagonal of k(Z, Z) was raised.
    _ridge = 0.0
    #: A difference that is a smaller share of its terms is computed in a slower, safe way.
    _cancelled = 1e-7
    _solved: Array | None = None
    _kept: list[tuple[slice, Array]] | None = None

    def __init__(self, plan: Plan, system: System) -> None:
        super().__init__(plan, system)
        self._blocks: Blocks[Rows] = plan.arranged(system)

    def _factorize(self, model: PassParameters, sums: Statistics) -> bool:
        """Finish the factor from the sums over all rows. Says whether their noise sufficed."""
        if sums.unresolved:
            return False
        S, inner, succeeded = core.inducing_factor_inner(sums.S, len(model.Z))
        if not succeeded:
            return False
        self._model, self._S, self._inner, self._prior = model, S, inner, sums.prior
        self.logdet = sums.logdet + 2 * math.fsum(map(math.log, inner.diagonal().tolist()))
        whitened, n_basis = core.solve_lower(inner, sums.P), self.n_basis
        values = self._whitened_mean = core.solve_upper(inner, whitened)
        self._beta = core.solve_upper(model.L, values)
        quad_diag, quad_basis = core.inner_products(whitened, whitened, n_basis)
        self.quad_diag, self.quad_basis = sums.quad_diag - quad_diag, sums.quad_basis - quad_basis
        if np.count_nonzero(self.quad_diag < self._cancelled * sums.quad_diag):
            misfit = self._blocks.sum(passes.misfit, model, self._beta, n_basis)
            penalty = core.inner_products(values, values, n_basis)
            self.quad_diag, self.quad_basis = add(misfit, penalty)
        return True

    @cached_property
    def _shrinkage(self) -> Array:
        """L⁻ᵀA⁻¹S. Unlike I - A⁻¹, A⁻¹S is small where the pivots of L are, to its last digits."""
        return core.solve_upper(self._model.L, core.solve(self._inner, self._S))

    def gradient(
        self, residuals: ResidualMap, weight: float, each_noise: bool = False
    ) -> tuple[Array, Array]:
        unit, by_points, arguments = self._adjoints(residuals, weight)
        by_kernel, by_noise = self._blocks.sum(passes.pull_back, each_noise, *arguments)
        by_kernel -= self.kernel.prepared(self._model.Z).pull_back(by_points) / 2
        return by_kernel / unit, np.hstack(by_noise) / unit

    def _adjoints(
        self, residuals: ResidualMap, weight: float
    ) -> tuple[float, Array, tuple[Any, ...]]:
        """The unit of the derivatives, those by k(Z, Z), and the arguments of `pull_back`."""
        model, S, L = self._model, self._S, self._model.L
        # Derivatives by a variance have its inverse for a unit. Half of that keeps them in range.
        unit = math.sqrt(self._prior) or 1.0
        residuals = residuals.times(math.sqrt(unit))
        weight *= unit
        beta = residuals(self._beta)
        T = weight * self._shrinkage
        by_points = core.solve_upper(L, core.product(S, T.T)) + core.product(beta, beta.T)
        np.einsum("ii->i", by_points)[...] *= 1 + self._ridge

        # Far from singularity the rows need no solve with L, which is a fifth of all the work.
        direct = core.solve_upper(L, T.T)
        growth = (direct.diagonal() / weight * self.evaluator.variance(model.Z)).max(initial=0)
        adjoint = direct, beta, beta, False
        if self._cancelled * growth * (1 + S.trace() / (1 + len(self.X))) > 1:
            adjoint = T, residuals(self._whitened_mean), beta, True
        return unit, by_points, (model, residuals, weight, *adjoint)

    def information(self, residual: ResidualMap, trend_root: Array) -> Array | None:
        """Each ∂k(X, X) α is interpolated from Z, as Vᵀ L⁻¹ ∂k(Z, Z) β. Only the noise needs X."""
        model, L, (m, c) = self._model, self._model.L, self._whitened_mean.shape
        z, beta = self.kernel.prepared(model.Z), residual(self._beta)
        products = core.dense_derivative_products(core.Cholesky(L), z, beta[:, 0])[:, :-1]
        G = core.solve_lower(L, products)
        squares, projected, with_B = self._blocks.sum(
            passes.noise_information, model, residual, beta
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

        The difference cancels, so without iterative refinement this is not backward stable.
        """
        alpha, step = R / self._noise, values
        for left in range(refinement_steps(1 + float(self._S.trace())), -1, -1):
            mismatch = -values
            for rows, V in self._whitened_blocks():
                alpha[rows] -= product(V.T, step) / self._noise[rows]
                if left:
                    mismatch += product(V, alpha[rows])
            step = core.solve(self._inner, mismatch)
            values = values + step
        return alpha

    def inverse_diagonal(self) -> Array:
        z, root = self.kernel.prepared(self._model.Z), core.product(self._model.L, self._inner)
        noise = self.total_noise()
        leverage = core.inducing_explained_variances(z, root, self.X) / noise
        return (1 - leverage) / noise

    def _whitened_blocks(self) -> Iterable[tuple[slice, Array]]:
        """V by blocks of the data's rows, which are kept for the next solve if they are small."""
        if self._kept is not None:
            return self._kept
        (_, _, _, Z, L), n = self._model, len(self.X)
        row_spans = spans(n, _ENTRIES_AT_ONCE // (1 + len(Z)))
        blocks = ((s, core.solve_lower(L, self.evaluator.gram(Z, self.X[s]))) for s in row_spans)
        if n * len(Z) > KEPT_ENTRIES:
            return blocks
        self._kept = list(blocks)
        return self._kept

    @cached_property
    def _noise(self) -> Array:
        return self.total_noise()[:, None]

    # Predictions

    def predict(self, Q: Array, variance: bool, part: Kernel) -> tuple[Array, Array]:
        model = self._model._replace(kernel=part)
        return passes.predict(Q, model, self._inner, self._beta, variance)

    def covariance(self, Q: Array, Q2: Array | None) -> Array:
        model = self._model
        queries = len(Q) + (0 if Q2 is None else len(Q2))
        _memory.require(len(model.Z) * queries, "this covariance", "Ask for fewer points")
        first = model.kernel.prepared(Q)
        second = first if Q2 is None else model.kernel.prepared(Q2)
        z = model.kernel.prepared(model.Z)
        return core.inducing_covariance(z, model.L, self._inner, first, second)
